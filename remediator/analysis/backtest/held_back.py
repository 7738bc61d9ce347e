"""What would have raised an alert, had nothing held it back."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from remediator.analysis.backtest.episodes import Episode, lasting
from remediator.analysis.backtest.evaluation import Evaluation
from remediator.analysis.backtest.history import Past
from remediator.analysis.backtest.rules import Rule, matches
from remediator.analysis.backtest.spans import Span, Window, union
from remediator.analysis.output.document import Cells, Column, Table, Unit, tabulate, text
from remediator.catalog import Catalog
from remediator.catalog.compiler import CHECK, RECORDED
from remediator.core.evidence.observations import moment
from remediator.core.model.text import listed


@dataclass(frozen=True, slots=True)
class Held:
    """The part of a failure during which a hold stood."""

    episode: Episode
    start: int
    end: int
    by: Sequence[str]


def held_back(evaluation: Evaluation, past: Past, catalog: Catalog) -> list[Held]:
    found = []
    for rule in evaluation.book.rules:
        if rule.during is None or not evaluation.spans[rule]:
            continue
        holds: dict[str, list[Span]] = defaultdict(list)
        for labels, spans in evaluation.spans[rule.during].items():
            holds[dict(labels).get("node", "")] += spans
        causes = _Causes(rule.during, evaluation, catalog, own=catalog.queries.is_own(rule.labels["fault"]))
        for episode in lasting([evaluation.spans[rule]], evaluation, past, catalog):
            for first, last in union(holds[episode.node]):
                if (start := max(first, episode.start, past.window[0])) < (end := min(last, episode.end)):
                    found.append(Held(episode, start, end, causes.of(episode.node, (start, end))))
    return sorted(found, key=lambda it: (it.start, it.episode.node, it.episode.remedy.fault, it.episode.about))


class _Causes:
    def __init__(self, hold: Rule, evaluation: Evaluation, catalog: Catalog, *, own: bool) -> None:
        self._catalog = catalog
        read = [(it.metric, series) for it in evaluation.book.reads[hold] for series in evaluation.spans[it].items()]
        self._failing = [
            (dict(labels), spans)
            for metric, (labels, spans) in read
            if metric == CHECK
            and any(it.metric == CHECK and matches(it.matchers, dict(labels)) for it in hold.selections)
        ]
        infos = sorted((it for metric, it in read if metric == f"{RECORDED}node_info"), key=lambda it: it[1][-1].end)
        self._places = {dict(labels).get("node", ""): dict(labels) for labels, _ in infos}
        booted = any("boot_time" in it.metric for it in hold.selections) and not own
        self._otherwise = "a recent boot" if booted else "its heldBack"

    def of(self, node: str, window: Window) -> list[str]:
        return sorted(set(self._faults(node, window))) or [self._otherwise]

    def _faults(self, node: str, window: Window) -> Iterator[str]:
        here = self._places.get(node, {})
        for labels, spans in self._failing:
            if not any(span.start < window[1] and window[0] < span.end for span in spans):
                continue
            if other := labels.get("node"):
                if other == node or here.get("domain", "") == self._places.get(other, {}).get("domain"):
                    yield f"{labels['fault']} on {other}"
            elif entry := self._catalog.entry(labels["fault"]):
                place = [name for name in ("rack", "domain") if name in entry.labels]
                if all(labels.get(name) == here.get(name) for name in place):
                    yield " ".join([labels["fault"], *(f"{name}={labels[name]}" for name in place if name in labels)])


def table(found: Sequence[Held]) -> Table:
    cells: Cells[Held] = {
        text("at", "When"): lambda it: moment(it.start),
        text("node", "Node"): lambda it: it.episode.node,
        text("fault", "Fault"): lambda it: it.episode.remedy.fault,
        text("about", "About"): lambda it: it.episode.about,
        text("severity", "Severity"): lambda it: it.episode.remedy.severity,
        Column("hours", "Held for", Unit.HOURS): lambda it: (it.end - it.start) / 3600,
        text("by", "By"): lambda it: listed(list(it.by)),
    }
    return tabulate("heldBack", "Held back", found, cells)
