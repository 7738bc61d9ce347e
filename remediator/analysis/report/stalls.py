"""The times that jobs were down. Two nodes that fail under one gang stall it once."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from statistics import median

from remediator.analysis.inputs import Period
from remediator.analysis.output.document import Cells, Column, Table, Unit, tabulate, text
from remediator.analysis.report.repairs import Case, Stop
from remediator.core.drain.workloads import PodState
from remediator.core.model.record import JobState, Phase

_ALL, _STILL_DOWN = "(all)", "(still down)"
_EVICTED_BY = (Phase.DRAINING, Phase.REPAIRING, Phase.VALIDATING)


@dataclass(slots=True)
class Stall:
    stops: list[Stop]  # they overlap, and the earliest is first
    end: datetime
    outcome: JobState | None  # None while it lasts, and for an estimate

    @property
    def start(self) -> datetime:
        return self.stops[0].start


def stalls_in(cases: Iterable[Case], period: Period) -> list[Stall]:
    jobs: dict[tuple[str, str], list[Stop]] = defaultdict(list)
    for case in cases:
        for stop in case.stops or _estimated(case):
            jobs[stop.namespace, stop.job].append(stop)
    return [stall for stops in jobs.values() for stall in _merged(stops, period)]


def _merged(stops: list[Stop], period: Period) -> Iterator[Stall]:
    stall = None
    for stop in sorted(stops, key=lambda it: (it.start, it.end or period.end, it.gpus)):
        over = stop.end is not None and stop.end <= period.end
        end, outcome = (stop.end, stop.state) if stop.end and over else (period.end, None)
        if stall is None or stop.start >= stall.end:
            yield from [stall] if stall else []
            stall = Stall([stop], max(stop.start, end), outcome)
            continue
        stall.stops.append(stop)
        # A lost job waits for nothing, whatever another node's record still says.
        if outcome is JobState.LOST:
            stall.end, stall.outcome = min(stall.end, end) if stall.outcome is outcome else end, outcome
        elif stall.outcome is not JobState.LOST and end > stall.end:
            stall.end, stall.outcome = end, outcome
    yield from [stall] if stall else []


def _estimated(case: Case) -> Iterable[Stop]:
    """Earlier releases followed no job. From the fault until its dead pod left, for the gang's GPUs elsewhere."""
    start = min((symptom.at for symptom in case.symptoms), default=case.began)
    drained = next((stay.start for stay in case.stays if stay.phase in _EVICTED_BY), case.ended)
    here: Counter[tuple[str, str]] = Counter()
    for workload in case.workloads:
        here[namespace_of(workload.pod), workload.gang or ""] += workload.gpus
    stops = {}
    for workload in case.workloads:
        if workload.standing == PodState.DEAD and workload.gang_gpus:
            gang = namespace_of(workload.pod), workload.gang or ""
            end = min(filter(None, (drained, workload.left_at)), default=None)
            stops[gang] = Stop(*gang, case.node, start, end, max(0, workload.gang_gpus - here[gang]))
    return stops.values()


def namespace_of(pod: str) -> str:
    return pod.partition("/")[0]


def job_stalls(stalls: Iterable[Stall], period: Period) -> Table:
    """Those that began in the period. An estimate does not know how its job fared, and is left out."""
    hours: dict[str, list[float]] = defaultdict(list)
    for stall in stalls:
        if period.start <= stall.start < period.end and any(stop.state for stop in stall.stops):
            for row in (_ALL, stall.outcome or _STILL_DOWN):
                hours[row].append((stall.end - stall.start) / timedelta(hours=1))
    cells: Cells[str] = {
        text("outcome", "Outcome"): lambda row: row,
        Column("stalls", "Stalls"): lambda row: len(hours[row]),
        Column("medianHours", "Median", Unit.HOURS, chart=True): lambda row: median(hours[row]),
        Column("longestHours", "Longest", Unit.HOURS): lambda row: max(hours[row]),
    }
    rows = (row for row in (_ALL, *JobState, _STILL_DOWN) if row in hours)
    return tabulate("jobStalls", "Time that jobs were down", rows, cells)
