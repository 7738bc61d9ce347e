"""The little of each record that a report needs, so that ten thousand of them fit in memory."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from remediator.core.model.faults import Source
from remediator.core.model.record import (
    MAX_TIMELINE,
    Attempt,
    Decision,
    JobState,
    MachineFacts,
    Outcome,
    Phase,
    Repair,
    Workload,
)
from remediator.core.repair.cleaning_up import NODE_DELETED

# A fault that returns this soon was not fixed.
COMES_BACK_WITHIN = timedelta(days=7)

# A record keeps no plan once it is dismissed, but its timeline does.
_SHADOW_PLAN = re.compile(r"Shadow mode: the plan is ([\w-]+).*, with consent (\w+) ")


@dataclass(frozen=True, slots=True)
class Symptom:
    fault: str
    uuid: str | None
    critical: bool
    at: datetime
    offender: bool


@dataclass(frozen=True, slots=True)
class Stay:
    phase: Phase
    start: datetime
    end: datetime | None  # None while it lasts


@dataclass(frozen=True, slots=True)
class Stop:
    """Of one job, on one node."""

    namespace: str
    job: str
    node: str
    start: datetime
    end: datetime | None  # None while it lasts
    gpus: int
    gpus_here: int = 0
    state: JobState | None = None  # None for an estimate


@dataclass(slots=True)
class Case:
    name: str
    node: str
    machine: MachineFacts
    gpus: int
    began: datetime
    cordoned: datetime | None
    ended: datetime | None
    phase: Phase
    symptoms: list[Symptom]
    stays: list[Stay]
    attempts: list[Attempt]
    workloads: tuple[Workload, ...]
    stops: list[Stop]
    approved: bool
    overruled: bool  # rejected, cancelled, uncordoned, or given another action
    needed_a_person: bool
    parked: bool
    abridged: bool  # its timeline has lost its middle
    shadow_plan: tuple[str, str] | None  # the action and its consent
    came_back: bool = False

    @property
    def failed(self) -> bool:
        return any(symptom.critical for symptom in self.symptoms)

    @property
    def faults(self) -> list[str]:
        return sorted({symptom.fault for symptom in self.symptoms})

    @property
    def treated(self) -> list[Symptom]:
        """What its actions were for. A warning beside a critical fault only came along."""
        return [symptom for symptom in self.symptoms if symptom.critical or not self.failed]

    def hardware(self, symptom: Symptom) -> str:
        return symptom.uuid or self.machine.id


def case_of(repair: Repair) -> Case:
    status, decisions, began = repair.status, repair.spec.decisions, _aware(repair.created)
    machine = status.machine or MachineFacts(id=repair.spec.node_uid)
    attempts = [attempt for attempt in status.attempts if attempt.outcome is not Outcome.WITHDRAWN]
    stays = _stays(repair)
    plans = (plan for entry in reversed(status.timeline) if (plan := _SHADOW_PLAN.match(entry.message)))
    shadow = next(((plan[1], plan[2]) for plan in plans), None)
    if status.mode == "shadow" and status.plan and not attempts:
        shadow = status.plan.action, status.plan.consent
    return Case(
        name=repair.name,
        node=repair.spec.node_name,
        machine=machine,
        gpus=(status.baseline and status.baseline.gpus) or len(machine.gpus),
        began=began,
        cordoned=status.cordoned_at and _aware(status.cordoned_at),
        ended=_aware(status.ended_at or stays[-1].start) if status.phase.ended else None,
        phase=status.phase,
        symptoms=[
            Symptom(
                item.fault,
                item.uuid,
                item.severity == "critical",
                min(_aware(item.occurred_at or item.confirmed_at), _aware(item.confirmed_at)),
                bool(item.recurrence and item.recurrence.offender),
            )
            for item in status.evidence
            if item.confirmed_at and item.source is not Source.REQUEST
        ],
        stays=stays,
        attempts=attempts,
        workloads=(*status.workloads, *status.lost),
        stops=[
            Stop(
                job.namespace,
                job.name,
                repair.spec.node_name,
                _aware(job.stopped_at),
                job.ended_at and _aware(job.ended_at),
                job.gpus,
                job.gpus_here,
                job.state,
            )
            for job in status.stopped_jobs
        ],
        approved=any(attempt.consent.startswith("approved by") for attempt in attempts),
        overruled=(status.phase is Phase.CANCELLED and status.reason != NODE_DELETED)
        or any(decision.verb in ("reject", "cancel") or _chose_otherwise(decision) for decision in decisions),
        needed_a_person=any(stay.phase is Phase.NEEDS_ATTENTION for stay in stays),
        parked=status.parked_at is not None and not status.phase.ended,
        abridged=len(status.timeline) >= MAX_TIMELINE,
        shadow_plan=shadow,
    )


def mark_comebacks(cases: Iterable[Case]) -> None:
    last: dict[tuple[str, str], Case] = {}
    for case in sorted(cases, key=lambda case: case.began):
        for key in {(case.hardware(symptom), symptom.fault) for symptom in case.treated}:
            if (before := last.get(key)) and before.ended and case.began - before.ended <= COMES_BACK_WITHIN:
                before.came_back = True
            last[key] = case


def _chose_otherwise(decision: Decision) -> bool:
    """A plan's id holds its action."""
    return decision.verb == "approve" and decision.action is not None and f"-{decision.action}-" not in decision.plan


def _stays(repair: Repair) -> list[Stay]:
    stays = [Stay(Phase.VERIFYING, _aware(repair.created), None)]
    for entry in repair.status.timeline:
        if entry.phase is not stays[-1].phase:
            at = max(_aware(entry.at), stays[-1].start)
            stays[-1:] = replace(stays[-1], end=at), Stay(entry.phase, at, None)
    return stays


def _aware(moment: datetime) -> datetime:
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
