"""Routine progress waits in the leader's memory for the record's next write, instead of costing one of its own.

A draft never holds an intent, a phase, a hold or a person's decision: only what a new leader observes again.
Losing one is like having been away since the last write.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from remediator.core.model.effects import Announce, Effect, RunJob
from remediator.core.model.nodecheck import StartCheck
from remediator.core.model.record import Repair, RepairStatus

# The furthest that a record falls behind. It spans the default settle time and a reading of the evidence.
LONGEST = timedelta(minutes=2)


@dataclass(frozen=True, slots=True)
class Draft:
    """Exists while a repair is in a routine wait, and its record says so."""

    stored: RepairStatus
    status: RepairStatus
    due: datetime | None = None  # unset while the two are the same

    def continues(self, repair: Repair) -> bool:
        """A draft is void once anyone else has written the status."""
        return self.stored == repair.status


def drafted(earlier: Draft | None, status: RepairStatus, effects: Sequence[Effect], now: datetime) -> Draft:
    """For a step that ends in a routine wait. Its `stored` is what the record must say before the effects run."""
    if earlier and status != earlier.stored:
        stored, due = earlier.stored, earlier.due or now + LONGEST
        if now < due and _only_adds_detail(stored, status) and all(_is_harmless(it, stored) for it in effects):
            return Draft(stored, status, due)
    return Draft(status, status)


def _only_adds_detail(stored: RepairStatus, status: RepairStatus) -> bool:
    # An observation that was interrupted must not look whole to the next leader.
    clean_since = stored.validation and stored.validation.clean_since
    unbroken = clean_since is None or status.validation == stored.validation
    return unbroken and _essence(stored) == _essence(status)


def _essence(status: RepairStatus) -> RepairStatus:
    """Names what may wait, so that a field which is added later is written at once."""
    return status.replace(
        reason="",
        timeline=(),
        workloads=(),
        later_workloads=(),
        lost=(),
        tenants=(),
        machine=None,
        evidence=tuple(
            item.replace(gpu=None, pods=None, readings=(), ruled_out=(), recurrence=None) for item in status.evidence
        ),
        baseline=status.baseline and status.baseline.replace(gpus=None),
        captures=tuple(capture.replace(report=None) for capture in status.captures),
        request=status.request and status.request.replace(action=None, attempt=0),
        validation=status.validation and status.validation.replace(clean_since=None),
    )


def _is_harmless(effect: Effect, stored: RepairStatus) -> bool:
    """Whatever changes a node or its pods follows a write, which also proves that no decision has been missed."""
    if isinstance(effect, RunJob):
        return any(capture.name == effect.name for capture in stored.captures)
    return isinstance(effect, Announce | StartCheck)
