"""One module per action. A rung that is not listed here has no provider, and is skipped."""

from collections.abc import Mapping

from remediator.actions import reboot, reset_gpu
from remediator.actions.drain_only import DrainOnly
from remediator.core.action import Action, Scope
from remediator.core.faults import ActionName

ACTIONS: Mapping[ActionName, Action] = {
    ActionName.RESTART_WORKLOAD: DrainOnly(Scope.POD, "the pod was evicted"),
    ActionName.RESET_GPU: reset_gpu,
    ActionName.REBOOT: reboot,
    ActionName.QUARANTINE: DrainOnly(Scope.NODE, "the node was drained"),
}
