"""What a fault means to the owner of a pod that it hit: the hardware or their code, and which checkpoint to trust."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from remediator.core.drain.workloads import PodState
from remediator.core.model.faults import Source
from remediator.core.model.record import Evidence, RepairStatus
from remediator.core.model.snapshot import PIPELINE_LAG
from remediator.core.model.values import format_time


class Blame(StrEnum):
    """Weakest first. The value is the Event's reason."""

    UNCLEAR = "GpuFaultOfUnknownCause"
    WORKLOAD = "GpuWorkloadFault"
    HARDWARE = "GpuHardwareFault"
    CORRUPTION = "GpuMemoryFault"


_RANKS = {blame: rank for rank, blame in enumerate(Blame)}
# Any other critical fault is the hardware's. Any other warning says too little to blame either.
_KNOWN: dict[str, Blame | None] = {
    **dict.fromkeys(("xid-13", "xid-31", "xid-43"), Blame.WORKLOAD),
    **dict.fromkeys(
        (
            *(f"xid-{code}" for code in (48, 64, 80, 94, 95, 140, 171, 172)),
            *("ecc-double-bit", "rows-remapped", "remap-pending", "remap-failed", "memory-exhausted"),
            *("host-memory-failed", "check-known-answer", "check-ecc"),
        ),
        Blame.CORRUPTION,
    ),
    **dict.fromkeys(
        (
            *("ecc-spike", "gpu-suspect", "gpu-hot", "gpu-power-abnormal", "gpu-slow", "straggler-hot"),
            *("straggler-link", "nvlink-degraded", "nvswitch-errors", "fabric-degraded", "pcie-replays"),
            *("pcie-degraded", "ib-degraded", "ib-pcie-degraded", "ib-gid-wrong", "host-memory-errors", "nic-faulty"),
            *("psu-failed", "fan-failed", "driver-failed", "nvlink-unusable", "adapter-failed"),
        ),
        Blame.HARDWARE,
    ),
    # Routine when a job is killed, or about the monitoring and not about the job.
    **dict.fromkeys(("xid-45", "telemetry-missing", "telemetry-frozen", "gpu-missing")),
}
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


def blame_of(item: Evidence) -> Blame | None:
    if item.source == Source.REQUEST:
        return None
    if item.fault == "gpu-suspect" and not (item.uuid or item.gpu):
        return Blame.UNCLEAR  # only a count of failed pods
    return _KNOWN.get(item.fault, Blame.HARDWARE if item.severity == "critical" else Blame.UNCLEAR)


def hits(status: RepairStatus, confirmed_after: datetime) -> list[Hit]:
    """One for each pod, with its gravest fault: failing hardware also raises the Xids of faulty code."""
    # The exporter may not have named the pod before its GPU was lost.
    dead = [workload.pod for workload in status.workloads if workload.standing == PodState.DEAD]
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
