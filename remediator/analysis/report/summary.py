"""The report on one period."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, timedelta
from statistics import median

from remediator.analysis.inputs import Period
from remediator.analysis.output.document import Cells, Column, Document, Fact, Row, Table, Unit, tabulate, text
from remediator.analysis.report import actions
from remediator.analysis.report.losses import losses
from remediator.analysis.report.records import Records
from remediator.analysis.report.reliability import job_risk, offenders, yearly_rate
from remediator.analysis.report.repairs import Case, mark_comebacks
from remediator.analysis.report.stalls import job_stalls, stalls_in
from remediator.core.model.record import Phase
from remediator.core.model.text import listed
from remediator.core.model.values import format_time

TABLES = (
    "byFault",
    "byModel",
    "byRack",
    "phases",
    "actions",
    "offenders",
    "gpuHours",
    "jobStalls",
    "jobRisk",
    "auto",
    "shadow",
)

_UNKNOWN = "(unknown)"


def summarise(records: Records, period: Period, gpus: int | None, jobs: Sequence[int], length: timedelta) -> Document:
    every = sorted(records.cases.values(), key=lambda case: (case.began, case.name))
    mark_comebacks(every)
    covered, gpus = _covered(records, every, period), gpus or records.gpus.total()
    cases = [case for case in every if covered.start <= case.began < covered.end]
    failures = sum(case.failed for case in cases)
    rate = yearly_rate(failures, gpus, covered.length)
    stalls = stalls_in(every, covered)
    lost, by_namespace = losses(every, stalls, covered)
    tables = [
        _counts("byFault", "fault", "Fault", cases, lambda case: case.faults),
        _by_model(cases, records.gpus, covered.length),
        _counts("byRack", "rack", "Rack", cases, lambda case: [case.machine.rack or _UNKNOWN]),
        _phases(cases, covered),
        actions.actions(cases),
        offenders(cases, [case for case in every if case.parked and case.began < period.end]),
        by_namespace,
        job_stalls(stalls, covered),
        job_risk(rate, jobs, length),
        actions.earned_auto(cases, _known_until(records, every, period)),
        actions.shadow(cases),
    ]
    facts: list[Fact] = [
        (text("from", "From"), period.start),
        (text("to", "To"), period.end),
        (Column("coverage", "Covered by the records", Unit.SHARE), covered.length / period.length),
        (Column("records", "Records"), len(cases)),
        (Column("failures", "Failures"), failures),
        (Column("gpus", "GPUs"), gpus or None),
        (Column("yearlyFailuresPerGpu", "Failures per GPU and year", Unit.SHARE), rate),
        (Column("gpuHoursLost", "GPU-hours lost"), lost),
    ]
    return Document("GPU faults and repairs", facts, tables, _notes(records, cases, period, covered, gpus))


def _covered(records: Records, every: Sequence[Case], period: Period) -> Period:
    """From the installation, unless records have been deleted since; until they were read."""
    starts = [case.began for case in every[:1]]
    starts += [records.installed] if records.installed else []
    starts = [since] if (since := records.complete_since) else starts
    last = _known_until(records, every, period)
    start = min(period.end, max(period.start, min(starts, default=period.end)))
    # The very last record still falls inside.
    return Period(start, max(start, min(period.end, last + timedelta(seconds=1))))


def _known_until(records: Records, every: Sequence[Case], period: Period) -> datetime:
    jobs = (stop.end or stop.start for case in every for stop in case.stops)
    return records.read_at or max([records.heartbeat or period.start, *(case.stays[-1].start for case in every), *jobs])


def _notes(records: Records, cases: Sequence[Case], period: Period, covered: Period, gpus: int) -> list[str]:
    notes = []
    if not covered.length:
        notes.append("The records cover none of this period. That is not the same as having had no faults.")
    elif covered != period:
        notes.append(
            f"The records cover only {format_time(covered.start)} to {format_time(covered.end)}, and rates are for "
            f"that time.{'' if records.read_at else ' A file is taken to end with its last entry or heartbeat.'}"
        )
    if records.collected:
        notes.append(f"At least {records.collected} records, of whatever age, have been deleted or left out.")
    if records.unreadable:
        notes.append(f"Left out, as they cannot be read: {listed(records.unreadable)}.")
    if not gpus:
        notes.append("The fleet's size is unknown, so there is no failure rate: give --gpus, or include the Nodes.")
    if abridged := sum(case.abridged for case in cases):
        notes.append(f"{abridged} records have lost the middle of their timeline, so their phases are approximate.")
    notes.append(
        "A failure is a record with a confirmed critical fault. The rate takes today's fleet for the whole period, and "
        "a job's risk takes failures to be independent. Faults that no check sees are not in it."
    )
    return notes


def _counts(key: str, by: str, title: str, cases: Sequence[Case], groups: Callable[[Case], Iterable[str]]) -> Table:
    grouped: dict[str, list[Case]] = defaultdict(list)
    for case in cases:
        for name in groups(case) if case.symptoms else ():
            grouped[name].append(case)
    cells: Cells[str] = {
        text(by, title): lambda name: name,
        Column("records", "Records", chart=True): lambda name: len(grouped[name]),
        Column("failures", "Failures"): lambda name: sum(case.failed for case in grouped[name]),
        Column("nodes", "Nodes"): lambda name: len({case.node for case in grouped[name]}),
    }
    names = sorted(grouped, key=lambda name: (-len(grouped[name]), name))
    return tabulate(key, f"Faults by {'kind' if by == 'fault' else by}", names, cells)


def _by_model(cases: Sequence[Case], gpus: Counter[str | None], covered: timedelta) -> Table:
    table = _counts("byModel", "model", "Model", cases, lambda case: [case.machine.model or _UNKNOWN])
    failures = Counter(case.machine.model for case in cases if case.failed)
    rows: list[Row] = []
    for row in table.rows:
        model = None if row["model"] == _UNKNOWN else str(row["model"])
        rows.append({**row, "gpus": gpus[model] or None, "rate": yearly_rate(failures[model], gpus[model], covered)})
    more = [Column("gpus", "GPUs"), Column("rate", "Failures per GPU and year", Unit.SHARE, chart=True)]
    return Table(table.key, table.title, [*table.columns, *more], rows)


def _phases(cases: Sequence[Case], covered: Period) -> Table:
    hours: dict[Phase, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for case in cases:
        for stay in case.stays:
            hours[stay.phase][case.name] += covered.overlap(stay.start, stay.end or covered.end) / timedelta(hours=1)
    cells: Cells[Phase] = {
        text("phase", "Phase"): lambda phase: phase,
        Column("records", "Records"): lambda phase: len(hours[phase]),
        Column("medianHours", "Median", Unit.HOURS, chart=True): lambda phase: median(hours[phase].values()),
        Column("longestHours", "Longest", Unit.HOURS): lambda phase: max(hours[phase].values()),
        Column("hours", "Total", Unit.HOURS, chart=True): lambda phase: sum(hours[phase].values()),
    }
    return tabulate("phases", "Time in each phase", (it for it in Phase if it in hours and not it.ended), cells)
