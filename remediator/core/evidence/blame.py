"""Whether a fault is the hardware's or the workload's."""

from enum import StrEnum

from remediator.core.model.faults import Source
from remediator.core.model.record import Evidence


class Blame(StrEnum):
    """Weakest first. The value is the Event's reason."""

    UNCLEAR = "GpuFaultOfUnknownCause"
    WORKLOAD = "GpuWorkloadFault"
    HARDWARE = "GpuHardwareFault"
    CORRUPTION = "GpuMemoryFault"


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
            *("psu-failed", "fan-failed", "driver-failed", "nvlink-unusable", "adapter-failed", "xid-63", "xid-92"),
        ),
        Blame.HARDWARE,
    ),
    # Routine when a job is killed, or about the monitoring and not about the job.
    **dict.fromkeys(("xid-45", "telemetry-missing", "telemetry-frozen", "gpu-missing")),
}


def blame_of(item: Evidence) -> Blame | None:
    if item.source == Source.REQUEST:
        return None
    if item.fault == "gpu-suspect" and not (item.uuid or item.gpu):
        return Blame.UNCLEAR  # only a count of failed pods
    return _KNOWN.get(item.fault, Blame.HARDWARE if item.severity == "critical" else Blame.UNCLEAR)


def blames_hardware(item: Evidence) -> bool:
    return item.confirmed_at is not None and blame_of(item) in (Blame.HARDWARE, Blame.CORRUPTION)
