"""Our state as a Node condition. It changes seldom, since each change is a write to the Node."""

from dataclasses import replace

from remediator.core.cluster import HOLD_LABEL, Condition, Node
from remediator.core.record import HeldBy, Phase, Repair

CONDITION = "GpuRepair"


def wanted_condition(node: Node, newest: Repair | None, *, enforcing: bool) -> Condition | None:
    """None if what the Node says is right already, or is not ours to write."""
    current = node.conditions.get(CONDITION)
    stands = current is not None and current.status == "True"
    if newest and _is_under_repair(node, newest):
        if not enforcing or (HOLD_LABEL in node.labels and not stands):
            return None
        wanted = Condition("True", _reason(newest), f"NodeRepair {newest.name}; see `remediator explain {node.name}`")
    elif stands:
        ended = newest is not None and newest.status.phase.ended
        wanted = Condition("False", newest.status.phase if newest and ended else "NoRepair", "No repair is under way")
    else:
        return None
    return None if current and replace(current, since=None) == wanted else wanted


def _is_under_repair(node: Node, repair: Repair) -> bool:
    status = repair.status
    planned = status.plan is not None and status.plan.action.takes_node_out and status.phase is not Phase.WATCHING
    return not status.phase.ended and (node.isolated or planned)


def _reason(repair: Repair) -> str:
    status = repair.status
    if status.phase is Phase.NEEDS_ATTENTION or status.held_by is HeldBy.STUCK:
        return "Parked" if status.parked_at else "NeedsAttention"
    return "AwaitingApproval" if status.phase is Phase.AWAITING_APPROVAL else "InProgress"
