"""What a fault means to the owner of a pod that it hit: the hardware or their code, and which checkpoint to trust."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from remediator.core.drain.workloads import PodState
from remediator.core.evidence.blame import Blame, blame_of
from remediator.core.model.faults import Source
from remediator.core.model.record import Evidence, RepairStatus
from remediator.core.model.snapshot import PIPELINE_LAG
from remediator.core.model.values import format_time

_RANKS = {blame: rank for rank, blame in enumerate(Blame)}
_VERDICTS = {
    Blame.UNCLEAR: "This alone does not tell whether the hardware or your code is the cause.",
    Blame.WORKLOAD: "This is almost always a bug in the workload, not the hardware; compute-sanitizer finds most.",
    Blame.HARDWARE: "This is the node's hardware or driver, not your code.",
    Blame.CORRUPTION: "This is the node's hardware, not your code, and it can have corrupted data.",
}


@dataclass(frozen=True, slots=True)
class Hit:
    pod: str  # namespace/name
    blame: Blame
    evidence: Evidence

    @property
    def occurred(self) -> datetime:
        return self.evidence.occurred_at or self.evidence.observed_at

    @property
    def trusted_until(self) -> datetime:
        """We learn of a fault late, so a checkpoint from shortly "before" it may have been written after it."""
        latest = self.occurred - PIPELINE_LAG
        return min(latest, self.evidence.quiet_until or latest)


def hits(status: RepairStatus, confirmed_after: datetime) -> list[Hit]:
    """One for each pod, with its gravest fault: failing hardware also raises the Xids of faulty code."""
    # The exporter may not have named the pod before its GPU was lost.
    dead = [workload.pod for workload in (*status.workloads, *status.lost) if workload.standing == PodState.DEAD]
    found = [
        Hit(pod, blame, item)
        for item in status.evidence
        if item.confirmed_at and (blame := blame_of(item))
        for pod in item.pods or (dead if item.severity == "critical" else ())
    ]
    found.sort(key=lambda hit: (_RANKS[hit.blame], -hit.occurred.timestamp()))
    gravest = {hit.pod: hit for hit in found}.values()
    return [hit for hit in gravest if (hit.evidence.confirmed_at or confirmed_after) > confirmed_after]


def message(hit: Hit, node: str, checkpoints: Iterable[datetime]) -> str:
    item = hit.evidence
    text = f"{item.label} of node {node} at {format_time(hit.occurred)}: {item.title}. {_VERDICTS[hit.blame]}"
    if hit.blame is not Blame.CORRUPTION:
        return text
    if item.source == Source.CHECK:
        return f"{text} Nothing shows since when, so resume from a checkpoint written before the job came to this node."
    until = format_time(hit.trusted_until)
    if trusted := max((at for at in checkpoints if at <= hit.trusted_until), default=None):
        text += f" The last known checkpoint from before the fault is that of {format_time(trusted)}."
        text += f" Distrust any written after {until}."
    else:
        text += f" Resume from a checkpoint written before {until}; we know of none."
    if item.quiet_until is None:
        text += " The GPU was not seen healthy just before, so the fault may be older."
    return text
