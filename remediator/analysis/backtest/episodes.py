"""Applies each alert's `for` to what the checks would have recorded."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from math import ceil

from remediator.analysis.backtest.evaluation import Evaluation
from remediator.analysis.backtest.history import Past
from remediator.analysis.backtest.spans import Span, Spans, union
from remediator.catalog import Catalog
from remediator.catalog.rules import severity
from remediator.core.model.faults import ActionName, FaultKind, Remedy


@dataclass(frozen=True, slots=True)
class Episode:
    """One unbroken failure of a check that lasted long enough to raise its alert."""

    alert: int
    node: str  # empty for a fault of no single node
    remedy: Remedy
    uuid: str | None
    about: str
    start: int
    end: int


def episodes(evaluation: Evaluation, past: Past, catalog: Catalog) -> list[Episode]:
    return lasting((series for rule, series in evaluation.spans.items() if rule.check), evaluation, past, catalog)


def lasting(checks: Iterable[Spans], evaluation: Evaluation, past: Past, catalog: Catalog) -> list[Episode]:
    failing: dict[tuple[str, str, str, str], list[Span]] = defaultdict(list)
    gpus: dict[str, str] = {}
    for series in checks:
        for labels, spans in series.items():
            named = dict(labels)
            entry = catalog.entry(named["fault"])
            # The alert of each port or job is one of its own.
            about = " ".join(
                f"{name}={named[name]}" for name in (entry.labels if entry else ()) if name in named.keys() - {"xid"}
            )
            failing[named.get("node", ""), named["fault"], named.get("uuid", ""), about] += spans
            gpus |= {named["uuid"]: named["gpu"]} if {"uuid", "gpu"} <= named.keys() else {}
    found, event_hold = [], int(catalog.settings.alerts.event_hold.total_seconds())
    for (node, fault, uuid, about), spans in failing.items():
        remedy = catalog.remedy(fault, past.labels.get(node, {}))
        if remedy is None or remedy.ladder == (ActionName.NONE,):
            continue
        wait = ceil(_sustained(remedy, catalog, evaluation.book.sustained).total_seconds() / past.step) * past.step
        about = f"GPU {gpus.get(uuid, uuid)} {about}".strip() if uuid else about
        found += [
            Episode(max(start + wait, past.window[0]), node, remedy, uuid or None, about, start, end)
            for start, end in union(spans, event_hold if remedy.kind is FaultKind.EVENT else 0)
            if max(start + wait, past.window[0]) < end
        ]
    return sorted(found, key=lambda episode: (episode.alert, episode.node, episode.remedy.fault, episode.about))


def _sustained(remedy: Remedy, catalog: Catalog, edited: Mapping[str, timedelta]) -> timedelta:
    if remedy.fault not in edited:
        return remedy.sustained
    entry = catalog.entry(remedy.fault)
    # Overrides have alerts of their own only where some differ in what an alert holds.
    apart = entry is not None and len({(severity(it), it.sustained) for it in entry.ruled}) > 1
    overridden = apart and remedy is not catalog.remedy(remedy.fault)
    return remedy.sustained if overridden else edited[remedy.fault]
