"""The views as text, for a person who has a minute."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from itertools import zip_longest
from textwrap import wrap

from remediator.core.model.faults import Source
from remediator.core.model.record import Evidence, RepairStatus, Workload
from remediator.core.model.text import printable
from remediator.core.model.values import format_duration, format_time
from remediator.oncall.models import (
    Breaker,
    Explanation,
    FaultState,
    JobHistory,
    JobStop,
    NodeDetail,
    NodeState,
    Preview,
    RepairRow,
    Standing,
    Standings,
    Summary,
)

MOST_IN_STATUS = 20


def explanation(detail: NodeDetail, now: datetime, *, queries: bool = False) -> str:
    name, repair, advice = detail.name, detail.repair, detail.guidance
    status = repair.status if repair else RepairStatus()
    faults = detail.faults if isinstance(detail, Explanation) else Standings()
    if repair is None and any(it.state is not FaultState.BLIND for it in faults.items):
        headline = [f"{name} has no repair on record."]
    elif repair is None:
        headline = [f"{name} has no repair on record: no usable alert has named it, and no sweep has found a fault."]
    elif repair.phase.ended:
        headline = [f"{name} has no open repair. The last ({repair.name}) is {repair.phase}:", repair.reason]
    else:
        headline = [f"{name} is {repair.phase}, for {age(repair.since, now)} ({repair.name})", repair.reason]
    notes, held = list(advice.notes), detail.hold
    if held:
        notes.append(f"Held by {held.by} since {format_time(held.at)}{f': {held.reason}' if held.reason else ''}.")
    sections = {
        "Note": notes,
        "Evidence": [line for item in status.evidence for line in _evidence(item, queries)],
        "Faults": list(_standings(detail, faults)),
        "Plan": list(_plan(status)),
        "Workloads": [_workload(workload, now) for workload in status.workloads],
        "Only if a later step runs": [_workload(it, now) for it in status.later_workloads if repair and repair.then],
        "Stopped jobs": [printable(stop.story) for stop in detail.stopped_jobs],
        "Policy": columns((f"{line.key}: {line.value}", f"({line.source})") for line in advice.policy),
        "Timeline": columns((format_time(entry.at), entry.phase, entry.message) for entry in status.timeline),
        "Earlier": columns(
            (format_time(row.created), row.name, row.faults, row.action or "-", row.phase) for row in detail.earlier
        ),
        # Last, so that they are what is left on the screen.
        "Next": [advice.next] if advice.next else [],
        "You can": columns((move.command, f"# {move.does}") for move in advice.moves),
    }
    blocks = ["\n".join([title, *(f"  {line}" for line in lines)]) for title, lines in sections.items() if lines]
    return "\n\n".join(["\n".join(headline), *blocks])


def job_text(history: JobHistory, now: datetime) -> str:
    if not history.stops:
        return printable(
            f"No repair on record has stopped a job named {history.job}. `remediator status` lists those that are down."
        )
    # An earlier stop that still lasts matters more than a later one that is over.
    current = next((stop for stop in history.stops if stop.ended_at is None), history.stops[0])
    blocks = [[current.story], *(_stop(stop, now) for stop in history.stops)]
    return "\n\n".join("\n".join(map(printable, block)) for block in blocks)


def _stop(stop: JobStop, now: datetime) -> list[str]:
    by = "the fault" if stop.by_fault else "the drain"
    down = timedelta(seconds=max(0, round(((stop.ended_at or now) - stop.stopped_at).total_seconds())))
    facts = {
        "fault": stop.faults,
        "gpus": f"{stop.gpus_here} of its {stop.gpus} were on this node",
        "state": stop.state,
        "left": format_time(stop.left_at) if stop.left_at else "",
        "ended": format_time(stop.ended_at) if stop.ended_at else "",
        "down for": format_duration(down),
        "cause": stop.cause,
        "command": stop.command,
    }
    title = f"{format_time(stop.stopped_at)}: stopped by {by} on {stop.node} ({stop.repair})"
    return [title, *(f"  {line}" for line in columns(fact for fact in facts.items() if fact[1]))]


def one_fault(faults: Standings) -> str:
    return "\n".join([*faults.problems, *(line for one in faults.items for line in _standing(one))])


def status_text(summary: Summary, repairs: Sequence[RepairRow], now: datetime, *, wide: bool = False) -> str:
    """`repairs` are the open ones."""
    states = ", ".join(f"{count} {state}" for state, count in summary.states.items())
    limit = "" if summary.max_unavailable is None else f"; limits.maxUnavailable allows {summary.max_unavailable}"
    others = [f"{pool.name}: {pool.mode}" for pool in summary.pools if pool.mode != summary.mode]
    paused, parked = summary.paused, summary.states.get(NodeState.PARKED)
    facts = [
        ("Mode", (summary.mode or "unknown") + (f" ({', '.join(others)})" if others else "")),
        ("Leader", summary.leader or ("none" if summary.problems else "unknown")),
        ("Paused", f"since {format_time(paused.at)}. {paused.as_pause()}" if paused else "no"),
        ("Breaker", summary.breaker.state),
        *(("", trip.reason) for trip in summary.breaker.trips),
        ("Nodes", f"{summary.nodes}, with {summary.gpus} GPUs" + (f": {states}" if states else "")),
        ("Out of service", f"{summary.out_of_service}{f', {parked} of them parked' if parked else ''}{limit}"),
        ("Open repairs", f"{len(repairs)}, of which {summary.waiting_on_people} waiting for a person"),
        *([("Jobs down", str(summary.jobs_down))] if summary.jobs_down else []),
    ]
    blocks = [[*summary.problems, *summary.warnings], columns(facts)]
    if wide:
        pools = ((pool.name or "-", pool.mode, str(pool.nodes), str(pool.out_of_service)) for pool in summary.pools)
        blocks.append(columns([("POOL", "MODE", "NODES", "OUT"), *pools]))
    blocks.append(_jobs_down(summary, now, wide))
    urgent = sorted(repairs, key=lambda row: (not row.waits_on_person, row.since))
    shown = urgent if wide else urgent[:MOST_IN_STATUS]
    more = [f"and {len(urgent) - len(shown)} more: `remediator repairs`"] * (len(urgent) > len(shown))
    blocks.append([*columns(repair_cells(shown, now, wide=wide)), *more] if shown else [])
    return "\n\n".join("\n".join(block) for block in blocks if block)


def _jobs_down(summary: Summary, now: datetime, wide: bool) -> list[str]:
    stops = summary.stopped_jobs if wide else summary.stopped_jobs[:MOST_IN_STATUS]
    rows = [
        (
            stop.key,
            str(stop.gpus),
            stop.state + " (pages)" * stop.pages(now),
            age(stop.stopped_at, now),
            stop.node,
            stop.cause + (f". Run `{stop.command}`." if stop.command else ""),
        )
        for stop in stops
    ]
    lines = columns([("JOB", "GPUS", "STATE", "DOWN", "NODE", "CAUSE"), *rows]) if rows else []
    more = summary.jobs_down - len({stop.key for stop in stops})
    return [*lines, f"and {counted(more, 'more job')}"] if more else lines


def preview_text(preview: Preview) -> str:
    if not preview.items:
        return "Shadow mode holds no repair, so enforcing would cordon nothing now."
    rows = ((it.node, "yes" if it.cordon else "no", it.faults, it.action, it.why) for it in preview.items)
    return "\n".join(
        [
            f"Enforcing now would cordon {preview.cordons} of the {len(preview.items)} nodes that have a plan.",
            "A silence, or evidence that has cleared by then, can only make that fewer.",
            "",
            *columns([("NODE", "CORDON", "FAULTS", "PLAN", "WHY"), *rows]),
        ]
    )


def breaker_text(breaker: Breaker) -> str:
    trips = (f"  since {format_time(trip.opened_at)}: {trip.reason}" for trip in breaker.trips)
    return "\n".join([f"The breaker is {breaker.state}.", *trips])


def repair_cells(rows: Iterable[RepairRow], now: datetime, *, wide: bool) -> Iterator[tuple[str, ...]]:
    """The heading first."""
    more = ("NAME", "POOL", "HELD-BY", "DISPLACES") if wide else ()
    yield "NODE", "PHASE", "FOR", "FAULTS", "ACTION", *more, "REASON"
    for row in rows:
        if wide:
            more = (row.name, row.pool or "-", row.held_by or "-", counted(row.displaced_gpus, "GPU"))
        steps = ", then ".join((row.action or "-", *row.then))
        yield row.node, row.phase, age(row.since, now), row.faults or "-", steps, *more, row.reason


def columns(rows: Iterable[Sequence[str]], at_least: Sequence[int] = ()) -> list[str]:
    cells = [[" ".join(cell.split()) for cell in row] for row in rows]
    widths = column_widths(cells, at_least)
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def column_widths(rows: Sequence[Sequence[str]], at_least: Sequence[int]) -> list[int]:
    widest = (max(map(len, column)) for column in zip(*rows, strict=True))
    return [max(pair) for pair in zip_longest(widest, at_least, fillvalue=0)]


def age(since: datetime, now: datetime) -> str:
    """As kubectl writes it: the largest unit of which there are at least two."""
    seconds = max(0, int((now - since).total_seconds()))
    unit, size = next((pair for pair in (("d", 86400), ("h", 3600), ("m", 60)) if seconds >= 2 * pair[1]), ("s", 1))
    return f"{seconds // size}{unit}"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" + "s" * (count != 1)


def _evidence(item: Evidence, queries: bool) -> Iterator[str]:
    occurred = f", occurred {format_time(item.occurred_at)}" if item.occurred_at else ""
    yield f"{item.label}: {item.title} [{item.verdict}, {item.severity}{occurred}]"
    if item.uuid:
        yield f"  gpu        {item.uuid}"
    if item.source is Source.PROMETHEUS:
        yield f"  check      {item.query} = {item.value or 'empty'} at {format_time(item.observed_at)}"
    else:
        yield f"  source     {item.query}{f': {item.value}' if item.value else ''}"
    if (before := item.recurrence) and (before.repairs or before.after):
        back = f"; it came back after {before.after}" if before.after else ""
        yield f"  history    earlier repairs of this hardware: {before.repairs}{back}"
    for reading in item.readings:
        yield f"  reading    {reading.name}: {'; '.join(reading.values) or 'no series'}"
        if queries:
            yield f"             {' '.join(reading.query.split())} at {format_time(reading.at)}"
    for explanation_ruled_out in item.ruled_out:
        yield f"  ruled out  {explanation_ruled_out}"
    if item.pods:
        yield f"  pods       {', '.join(item.pods)}"


def _standings(detail: NodeDetail, faults: Standings) -> Iterator[str]:
    """Not those that fire and are the open repair's evidence, and of the blind ones only the names."""
    repair = detail.repair if detail.repair and not detail.repair.phase.ended else None
    told = {item.fault for item in repair.status.evidence} if repair else set()
    yield from faults.problems
    for one in faults.items:
        if one.state is not FaultState.BLIND and not (one.state is FaultState.FIRING and one.fault in told):
            yield from _standing(one)
    if blind := ", ".join(one.fault for one in faults.items if one.state is FaultState.BLIND):
        yield from wrap(
            f"blind: {blind}. `--fault NAME` says why.", 116, subsequent_indent="  ", break_on_hyphens=False
        )


def _standing(one: Standing) -> Iterator[str]:
    yield f"{one.fault}: {one.title} [{one.state}]"
    yield f"  {one.because}"
    yield from (f"  reading    {reading}" for reading in one.readings)
    if one.override:
        yield f"  tuned by   {one.override}"


def _plan(status: RepairStatus) -> Iterator[str]:
    if plan := status.plan:
        target = f" on {', '.join(plan.gpus)}" if plan.gpus else ""
        later = plan.steps.removeprefix(plan.action)
        yield f"{plan.action}{target}{later}; consent {plan.consent} ({plan.because}); id {plan.id}"
        yield from plan.skipped
    for attempt in status.attempts:
        result = f"{attempt.outcome}, {attempt.detail}" if attempt.outcome else "running"
        yield f"attempt {attempt.number}: {attempt.action}, {attempt.consent}: {result}"


def _workload(workload: Workload, now: datetime) -> str:
    facts = [counted(workload.gpus, "GPU"), workload.standing]
    if workload.gang:
        size = f", which has {counted(workload.gang_gpus, 'GPU')}" if workload.gang_gpus else ""
        facts.append(f"part of {workload.gang}{size}")
    if workload.checkpoint_at:
        ago = timedelta(seconds=max(0, round((now - workload.checkpoint_at).total_seconds())))
        facts.append(f"last checkpoint {format_duration(ago)} ago")
    if workload.blocked_by:
        facts.append(f"blocked: {workload.blocked_by}")
    return f"{workload.pod}: {'; '.join(facts)}"
