"""The config's mistakes, as the period's data show them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import accumulate

from remediator.analysis.backtest.evaluation import Evaluation
from remediator.analysis.backtest.history import Past
from remediator.analysis.backtest.samples import Sampler
from remediator.analysis.backtest.spans import Span, Window, union
from remediator.analysis.output.document import Cells, Table, tabulate, text
from remediator.catalog import Catalog
from remediator.catalog.mistakes import Fleet, Mistake, Store, in_override, in_own_faults, written_overrides
from remediator.catalog.overrides import Labels

_LOOKS = 24


def find(
    catalog: Catalog, fleet: Fleet, sampler: Sampler, past: Past, evaluation: Evaluation | None = None
) -> list[Mistake]:
    """Only the config's own `evaluation` can tell that a check matches most of the fleet."""

    def ask(query: str) -> list[Labels] | None:
        refused = len(sampler.refusals)
        found: list[Labels] = [dict(labels) for labels in sampler.evenly(query, _LOOKS)]
        return found if found or len(sampler.refusals) == refused else None

    store = Store(ask, lambda: past.metrics, lambda name: _most_at_once(evaluation, name, past) if evaluation else ())
    unused = (one for name, at, _ in written_overrides(catalog) for one in in_override(catalog, name, at, fleet))
    return [*in_own_faults(catalog, fleet, store), *unused]


def _most_at_once(evaluation: Evaluation, check: str, past: Past) -> list[str]:
    failing: dict[str, list[Span]] = defaultdict(list)
    for series in (series for rule, series in evaluation.spans.items() if rule.check == check):
        for labels, spans in series.items():
            failing[dict(labels).get("node", "")] += [span for span in spans if span.end > past.window[0]]
    windows: list[tuple[str, Window]] = [(node, window) for node, spans in failing.items() for window in union(spans)]
    changes = Counter(start for _, (start, _) in windows)
    changes.subtract(end for _, (_, end) in windows)
    times = sorted(changes)
    _, worst = max(zip(accumulate(changes[at] for at in times), times, strict=True), default=(0, 0))
    return [node for node, (start, end) in windows if start <= worst < end]


def table(found: Sequence[Mistake]) -> Table:
    cells: Cells[Mistake] = {
        text("fault", "Fault"): lambda it: it.fault,
        text("kind", "Kind"): lambda it: it.kind,
        text("severity", "Severity"): lambda it: "problem" if it.grave else "warning",
        text("summary", "Mistake"): lambda it: it.summary,
        text("fix", "Fix"): lambda it: it.fix,
        text("nodes", "Nodes"): lambda it: " ".join(sorted(it.nodes)),
    }
    return tabulate("mistakes", "Mistakes in the config", found, cells)
