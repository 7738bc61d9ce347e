"""A node's latest repair as text, for a person who has a minute."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from remediator.core.cluster import HOLD_LABEL, Node
from remediator.core.fleet import FleetControl
from remediator.core.record import Evidence, Repair, RepairStatus, Workload
from remediator.core.values import format_duration, format_time


def explanation(
    name: str, node: Node | None, repair: Repair | None, fleet: FleetControl, now: datetime, *, queries: bool = False
) -> str:
    if repair is None:
        headline = [f"{name} has no repair on record: no usable alert has named it, and no sweep has found a fault."]
        sections = {}
    else:
        status = repair.status
        headline = [f"{name} is {status.phase} ({repair.name})", status.reason]
        sections = {
            "Evidence": [line for item in status.evidence for line in _evidence(item, queries)],
            "Plan": list(_plan(status)),
            "Workloads": [_workload(workload, now) for workload in status.workloads],
            "Timeline": [f"{format_time(entry.at)}  {entry.phase:<16}  {entry.message}" for entry in status.timeline],
        }
    sections = {"Also": list(_circumstances(node, fleet)), **sections}
    blocks = ["\n".join([title, *(f"  {line}" for line in lines)]) for title, lines in sections.items() if lines]
    return "\n\n".join(["\n".join(headline), *blocks])


def _circumstances(node: Node | None, fleet: FleetControl) -> Iterator[str]:
    if node is None:
        yield "The Node no longer exists."
    elif HOLD_LABEL in node.labels:
        yield f"The node has the label {HOLD_LABEL}."
    if node and node.unschedulable and not (node.ledger and node.ledger.cordon_is_ours):
        yield "The node's cordon is not ours, and we will not lift it."
    if fleet.spec.paused:
        yield fleet.spec.paused.as_pause()
    for trip in fleet.status.trips:
        yield f"The breaker is open: {trip.reason}."


def _evidence(item: Evidence, queries: bool) -> Iterator[str]:
    occurred = f", occurred {format_time(item.occurred_at)}" if item.occurred_at else ""
    yield f"{item.label}: {item.title} [{item.verdict}, {item.severity}{occurred}]"
    if item.uuid:
        yield f"  gpu        {item.uuid}"
    yield f"  check      {item.query} = {item.value or 'empty'} at {format_time(item.observed_at)}"
    for reading in item.readings:
        yield f"  reading    {reading.name}: {'; '.join(reading.values) or 'no series'}"
        if queries:
            yield f"             {' '.join(reading.query.split())} at {format_time(reading.at)}"
    for explanation_ruled_out in item.ruled_out:
        yield f"  ruled out  {explanation_ruled_out}"
    if item.pods:
        yield f"  pods       {', '.join(item.pods)}"


def _plan(status: RepairStatus) -> Iterator[str]:
    if plan := status.plan:
        target = f" on {', '.join(plan.gpus)}" if plan.gpus else ""
        yield f"{plan.action}{target}; consent {plan.consent} ({plan.because}); id {plan.id}"
        yield from plan.skipped
    for attempt in status.attempts:
        result = f"{attempt.outcome}, {attempt.detail}" if attempt.outcome else "running"
        yield f"attempt {attempt.number}: {attempt.action}, {attempt.consent}: {result}"


def _workload(workload: Workload, now: datetime) -> str:
    facts = [f"{workload.gpus} GPUs", workload.standing]
    if workload.gang:
        facts.append(
            f"part of {workload.gang}" + (f", which has {workload.gang_gpus} GPUs" if workload.gang_gpus else "")
        )
    if workload.checkpoint_at:
        age = timedelta(seconds=max(0, round((now - workload.checkpoint_at).total_seconds())))
        facts.append(f"last checkpoint {format_duration(age)} ago")
    if workload.blocked_by:
        facts.append(f"blocked: {workload.blocked_by}")
    return f"{workload.pod}: {'; '.join(facts)}"
