"""What the core knows about a fault: its remedy. How a fault is detected is the catalog's business."""

from dataclasses import dataclass
from datetime import timedelta
from enum import StrEnum

# The `fault` label of the alert that always fires.
HEARTBEAT_FAULT = "remediator-heartbeat"
# The kubelet does not say which GPU, so a reset for this one is of them all.
WITHDRAWN_FAULT = "gpu-withdrawn"


class ActionName(StrEnum):
    """Lightest first."""

    NONE = "none"
    NOTIFY = "notify"
    RESTART_WORKLOAD = "restart-workload"
    RESTART_PLUGIN = "restart-plugin"
    RESET_GPU = "reset-gpu"
    REBOOT = "reboot"
    REPROVISION = "reprovision"
    REPLACE = "replace"
    QUARANTINE = "quarantine"

    @property
    def weight(self) -> int:
        return _WEIGHTS[self]

    @property
    def disrupts(self) -> bool:
        return self.weight > ActionName.NOTIFY.weight

    @property
    def takes_node_out(self) -> bool:
        return self.weight > ActionName.RESTART_WORKLOAD.weight

    @property
    def treats_hardware(self) -> bool:
        """A tenant's bug can call for the lighter ones day after day, so they are not held against a machine."""
        return self.weight > ActionName.RESTART_PLUGIN.weight


_WEIGHTS = {action: weight for weight, action in enumerate(ActionName)}


class FaultKind(StrEnum):
    STATE = "state"  # true while its check fails; may end by itself
    EVENT = "event"  # happened once, and stays true until a repair handles it


class Source(StrEnum):
    """Whose word a piece of evidence is."""

    PROMETHEUS = "prometheus"
    REQUEST = "request"  # a person's
    DETECTOR = "detector"  # a label, condition or taint on the Node
    CHECK = "check"


@dataclass(frozen=True, slots=True)
class Remedy:
    fault: str
    title: str
    check: str  # the `check` label of the recording rule that finds it
    alert: str  # the alert's name, which a silence may match
    kind: FaultKind
    ladder: tuple[ActionName, ...]
    sustained: timedelta = timedelta()  # the alert's `for`
    lookback: timedelta = timedelta()  # how long the check can go on failing after the cause is gone
    kills_work: bool = False  # whatever ran on that GPU is already lost
    always_ask: bool = False  # only a person may approve, whatever the consent says
    companion: bool = False  # usually another sign of an Xid, whose own consent then speaks for both
    avoid: bool = False  # make the node less preferred, and offer its pods a move
    source: Source = Source.PROMETHEUS
    enabled: bool = True  # otherwise its check is empty, whatever the node's health

    @property
    def critical(self) -> bool:
        return any(action.takes_node_out for action in self.ladder)

    @property
    def severity(self) -> str:
        return "critical" if self.critical else "warning"
