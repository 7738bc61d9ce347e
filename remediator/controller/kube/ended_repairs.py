"""What stays in memory of an ended repair. There may be ten thousand, and the whole record is one GET away."""

import sys
from datetime import UTC, datetime
from typing import Any

from remediator.core.model.record import Repair, RepairStatus, Stored


def abridged(repair: Repair) -> Repair:
    """Only what the next repair, the webhook's filter for repeats and a list need."""
    status = repair.status
    kept = repair.replace(
        spec=repair.spec.replace(
            findings=tuple(item.replace(labels={}) for item in repair.spec.findings), decisions=()
        ),
        status=RepairStatus(
            phase=status.phase,
            reason=sys.intern(status.reason),
            summary=status.summary,
            evidence=tuple(
                item.replace(title=sys.intern(item.title), readings=(), ruled_out=(), query="")
                for item in status.evidence
            ),
            attempts=tuple(
                item.replace(detail="", call=item.call and item.call.replace(labels={})) for item in status.attempts
            ),
            cordoned_at=status.cordoned_at,
            machine=status.machine,
            stopped_jobs=status.stopped_jobs,
            spent=status.spent,
            last_disrupted_at=status.last_disrupted_at,
            ended_at=status.ended_at,
            left_cordoned=status.left_cordoned,
        ),
    )
    return kept.replace(**_compact_fields(kept))


def _compact_fields(model: Stored) -> dict[str, Any]:
    return {name: _compact(value) for name, value in vars(model).items() if value}


def _compact(value: Any) -> object:
    """An equal value, without the set that pydantic gives each model and the time zone that it gives each time."""
    if isinstance(value, datetime):
        return value.astimezone(UTC)
    if isinstance(value, tuple):
        return tuple(map(_compact, value))
    return value.replace(**_compact_fields(value)) if isinstance(value, Stored) else value
