"""GPU-hours that faults cost: the node's own while it was out, and those of the gangs that stalled on it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from itertools import pairwise

from remediator.analysis.inputs import Period
from remediator.analysis.output.document import Cells, Column, Table, tabulate, text
from remediator.analysis.report.repairs import Case
from remediator.analysis.report.stalls import Stall, namespace_of
from remediator.core.model.record import Phase

NO_WORKLOAD = "(no workload)"

_HOUR = timedelta(hours=1)

Span = tuple[datetime, datetime]


def losses(cases: Iterable[Case], stalls: Iterable[Stall], period: Period) -> tuple[float, Table]:
    own: dict[str, float] = defaultdict(float)
    out: dict[str, list[Span]] = defaultdict(list)
    for case in cases:
        spans, held = _times_out(case, period), Counter[str]()
        hours = sum(period.overlap(*span) / _HOUR for span in spans)
        out[case.node] += spans
        for workload in case.workloads:
            held[namespace_of(workload.pod)] += workload.gpus
        # Slices of shared GPUs add up to more than the cards.
        whole = max(case.gpus, held.total(), 1)
        for namespace, gpus in {**held, NO_WORKLOAD: whole - held.total()}.items():
            own[namespace] += hours * case.gpus * gpus / whole
    stalled: dict[str, float] = defaultdict(float)
    for stall in stalls:
        stalled[stall.stops[0].namespace] += _gpu_hours(stall, out, period)
    totals = {name: own[name] + stalled[name] for name in sorted({*own, *stalled})}
    cells: Cells[str] = {
        text("namespace", "Namespace"): lambda name: name,
        Column("total", "GPU-hours lost", chart=True): lambda name: totals[name],
        Column("node", "On the node"): lambda name: own[name],
        Column("gang", "In stalled jobs"): lambda name: stalled[name],
    }
    names = sorted((name for name in totals if totals[name]), key=lambda name: -totals[name])
    return sum(totals.values()), tabulate("gpuHours", "GPU-hours lost", names, cells)


def _times_out(case: Case, period: Period) -> list[Span]:
    """Running work still uses a node that waits for idle."""
    if (cordoned := case.cordoned) is None:
        return []
    stays = (stay for stay in case.stays if stay.phase is not Phase.WAITING_FOR_IDLE and not stay.phase.ended)
    return [(max(stay.start, cordoned), stay.end or period.end) for stay in stays]


def _gpu_hours(stall: Stall, out: Mapping[str, list[Span]], period: Period) -> float:
    """The whole gang's, less its GPUs on a node that is out just then, which that node has counted."""
    spans = {
        stop.node: [it for it in out[stop.node] if it[0] < stall.end and it[1] > stall.start] for stop in stall.stops
    }
    edges = {edge for stop in stall.stops for edge in (stop.start, stop.end or stall.end)}
    edges |= {edge for own in spans.values() for span in own for edge in span}
    total = 0.0
    for start, end in pairwise(sorted({min(edge, stall.end) for edge in edges})):
        if down := [stop for stop in stall.stops if stop.start <= start < (stop.end or stall.end)]:
            counted = {it.node: it.gpus_here for it in down if any(a <= start < b for a, b in spans[it.node])}
            total += period.overlap(start, end) / _HOUR * max(0, down[0].gpus - sum(counted.values()))
    return total
