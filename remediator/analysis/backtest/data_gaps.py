"""When and where history does not say, which is not the same as saying that all was well."""

from collections import defaultdict
from collections.abc import Sequence

from remediator.analysis.backtest.evaluation import Evaluation
from remediator.analysis.backtest.history import Past, reporting
from remediator.analysis.backtest.reader import Gap
from remediator.analysis.backtest.rules import REPORTING
from remediator.analysis.backtest.spans import Span, Window, union, without
from remediator.analysis.output.document import Column, Row, Table, Unit, text
from remediator.catalog import Catalog
from remediator.catalog.compiler import RECORDED
from remediator.catalog.entries import is_own
from remediator.catalog.fault import Scope
from remediator.catalog.mistakes import Fleet, enabled_on
from remediator.catalog.promql import selections
from remediator.core.evidence.observations import moment
from remediator.core.model.text import listed

# These only give a series its node, so they do not make a check see anything.
_NAMING = ("node_uname_info", "kube_node_labels", RECORDED)


def fleet_silences(evaluation: Evaluation, past: Past) -> list[Window]:
    heard = union(span for spans in reporting(evaluation).values() for span in spans)
    return [(span.start, span.end) for span in without([Span(*past.window)], heard)]


def gaps(evaluations: Sequence[Evaluation], past: Past) -> Table:
    unread: dict[str, dict[str, list[Gap]]] = defaultdict(lambda: defaultdict(list))
    of_rules = [(rule.name, found) for one in evaluations for rule, found in one.gaps.items()]
    for name, found in (("the nodes' state", past.gaps), *of_rules):
        for gap in found:
            unread[gap.cause][name].append(gap)
    missing: dict[tuple[Window, str], list[str]] = defaultdict(list)
    for cause, by_rule in unread.items():
        for name, windows in by_rule.items():
            for window in union(windows):
                missing[window, cause].append(name.removeprefix(RECORDED))
    silences = fleet_silences(evaluations[0], past)
    unanswered = union(gap for rule, found in evaluations[0].gaps.items() if rule.metric == REPORTING for gap in found)
    for span in without((Span(*window) for window in silences), unanswered):
        missing[span[:2], "Prometheus holds no GPU readings"].append("every node")
    for node, spans in sorted(reporting(evaluations[0]).items()):
        for span in without([Span(*past.window)], union([*spans, *silences])):
            missing[span[:2], "no GPU readings from the node"].append(node)
    rows: list[Row] = [
        {
            "from": moment(start),
            "to": moment(end),
            "hours": (end - start) / 3600,
            "of": listed(names, 5),
            "cause": cause,
        }
        for ((first, end), cause), names in sorted(missing.items())
        if (start := max(first, past.window[0])) < end
    ]
    rows.sort(key=lambda row: row["cause"] == "no GPU readings from the node")
    columns = [
        text("from", "From"),
        text("to", "To"),
        Column("hours", "Length", Unit.HOURS),
        text("of", "Of"),
        text("cause", "Cause"),
    ]
    return Table("gaps", "Gaps in the data, in which a fault would go unseen", columns, rows)


def blind_checks(evaluation: Evaluation, past: Past, catalog: Catalog, fleet: Fleet) -> list[str]:
    """Those of whose inputs Prometheus has no metric at all. The user's own are judged more closely elsewhere."""
    blind = []
    for rule in evaluation.book.rules:
        if (entry := catalog.faults.get(rule.check or "")) is None or is_own(rule.name, entry):
            continue
        if fleet and not enabled_on(catalog, entry, fleet):
            continue
        query = rule.expr if entry.scope is Scope.FLEET else catalog.compiler.finish(catalog.queries.seen(rule.name))
        metrics = {one.metric for one in selections(query) if not one.metric.startswith(_NAMING)}
        if metrics and not metrics & past.metrics:
            blind.append(rule.name)
    return blind
