"""Takes what we left on a Node off it again, with no controller running."""

from contextlib import suppress

from remediator.clients.kubernetes import Kube, NotFound, StrategicPatch, retry_on_conflict
from remediator.controller.kube import objects, records
from remediator.controller.kube.nodechecks import CHECKS
from remediator.core.model.cluster import Node
from remediator.core.model.effects import ChangeNode
from remediator.core.model.nodecheck import HOLDER_PREFIX
from remediator.core.node import probation
from remediator.core.node.condition import CONDITION
from remediator.core.node.patch import WantedChanges, with_changes
from remediator.oncall.commands import Refused


def has_traces(node: Node) -> bool:
    return node.our_changes is not None or CONDITION in node.conditions or probation.ends_at(node) is not None


async def restore(kube: Kube, node_name: str, *, lift_cordon: bool) -> Node | None:
    """The node as it is afterwards. None if there was nothing to undo."""
    path = f"{objects.NODES}/{node_name}"

    async def write() -> Node | None:
        raw = await kube.get(path)
        node = after = objects.node_from(raw)
        if not has_traces(node):
            return None
        if problem := records.changes_problem(node):
            raise Refused(problem)
        if node.our_changes:
            await _refuse_if_open(kube, node_name, node.our_changes.repair)
            after = with_changes(node, node.our_changes.repair, WantedChanges(hand_over=not lift_cordon))
        if (after := probation.lifted(after)) != node:
            await kube.patch(path, objects.node_patch(ChangeNode(node, after), raw["metadata"]["resourceVersion"]))
        if CONDITION in node.conditions:
            removal = StrategicPatch(status={"conditions": [{"type": CONDITION, "$patch": "delete"}]})
            await kube.patch(f"{path}/status", removal)
        return after

    return await retry_on_conflict(write, Refused(f"{node_name} kept changing; try again"))


async def _refuse_if_open(kube: Kube, node_name: str, holder: str) -> None:
    name = holder.removeprefix(HOLDER_PREFIX)
    with suppress(NotFound):
        if name == holder:
            what, resource = "repair", "noderepair"
            ended = records.repair_from(await kube.get(f"{objects.REPAIRS}/{name}")).status.phase.ended
        else:
            what, resource = "burn-in", "nodecheck"
            ended = records.check_from(await kube.get(f"{CHECKS}/{name}")).status.phase.ended
        if not ended:
            raise Refused(
                f"{node_name} has the open {what} {name}: cancel it or, if no controller runs any more, "
                f"`kubectl delete {resource} {name}` first"
            )
