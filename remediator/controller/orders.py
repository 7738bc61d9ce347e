"""People's orders, written straight to the cluster under their own credentials. No replica has to be running."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from remediator.actions import ACTIONS
from remediator.clients.kubernetes import Conflict, Json, Kube, NotFound
from remediator.controller import objects
from remediator.core.cluster import Node
from remediator.core.effects import ChangeNode
from remediator.core.fleet import FLEET_NAME, FleetControl, Order
from remediator.core.marks import Marks, marked
from remediator.core.people import refusal_of
from remediator.core.record import MAX_DECISIONS, Decision, Repair

_TRIES = 8
_POLL_SECONDS = 0.2


class Refused(Exception):
    """The order makes no sense as things stand. The message says why."""


@dataclass(frozen=True, slots=True)
class Story:
    node: Node | None
    repair: Repair | None  # the open one, or else the latest


async def story_of(kube: Kube, node_name: str) -> Story:
    node = None
    with suppress(NotFound):
        node = objects.node_from(await kube.get(f"{objects.NODES}/{node_name}"))
    # A server-side selector would miss records that were written without our help.
    raws = [raw async for raw in kube.list(objects.REPAIRS) if raw["spec"]["nodeName"] == node_name]
    repairs = map(objects.repair_from, raws)
    latest = max(repairs, key=lambda it: (not it.status.phase.ended, it.created, it.sequence), default=None)
    if node is None and latest is None:
        raise Refused(f"there is no Node named {node_name}")
    return Story(node, latest)


async def open_repair(kube: Kube, node_name: str) -> Repair:
    repair = (await story_of(kube, node_name)).repair
    if repair is None or repair.status.phase.ended:
        raise Refused(f"{node_name} has no open repair" + (f"; the last is {repair.status.phase}" if repair else ""))
    return repair


async def decide(kube: Kube, name: str, decision: Decision) -> Repair:
    """Appends the decision, if it still fits the record at the moment of the write."""
    if decision.action and decision.action.takes_node_out and decision.action not in ACTIONS:
        raise Refused(f"{decision.action} has no provider")
    for _ in range(_TRIES):
        raw = await kube.get(f"{objects.REPAIRS}/{name}")
        repair = objects.repair_from(raw)
        _check(repair, decision)
        patch = {
            "metadata": {"resourceVersion": raw["metadata"]["resourceVersion"]},
            "spec": {"decisions": [item.to_json() for item in (*repair.spec.decisions, decision)]},
        }
        with suppress(Conflict):
            return objects.repair_from(await kube.patch(f"{objects.REPAIRS}/{name}", patch))
    raise Refused(f"{name} kept changing; try again")


async def answer_to(kube: Kube, decided: Repair, patience: float) -> Repair | None:
    """The record once the controller has taken in its last decision; None if it has not done so in time."""
    taken_in = None
    with suppress(TimeoutError):
        async with asyncio.timeout(patience):
            while True:
                repair = objects.repair_from(await kube.get(f"{objects.REPAIRS}/{decided.name}"))
                if repair.status.decisions_seen >= len(decided.spec.decisions):
                    # The old reason can stand for a moment longer, while the evidence is read again.
                    if repair.status.reason != decided.status.reason or not decided.status.waits_on_person:
                        return repair
                    taken_in = repair
                await asyncio.sleep(_POLL_SECONDS)
    return taken_in


async def fleet_control(kube: Kube) -> FleetControl:
    try:
        return objects.fleet_from(await kube.get(f"{objects.FLEETS}/{FLEET_NAME}"))
    except NotFound:
        return FleetControl()


async def order_fleet(kube: Kube, key: str, order: Order | None) -> None:
    """Works before the controller has ever run, so that it can be installed paused."""
    spec: Json = {key: order.to_json() if order else None}
    with suppress(Conflict):
        await kube.create(objects.FLEETS, objects.new_object("FleetControl", FLEET_NAME, {}))
    await kube.patch(f"{objects.FLEETS}/{FLEET_NAME}", {"spec": spec})


async def restore(kube: Kube, node_name: str, *, lift_cordon: bool) -> Node | None:
    """Undoes what we changed on a node. None if there was nothing."""
    path = f"{objects.NODES}/{node_name}"
    for _ in range(_TRIES):
        raw = await kube.get(path)
        node = objects.node_from(raw)
        if node.ledger is None:
            return None
        with suppress(NotFound):
            if not objects.repair_from(await kube.get(f"{objects.REPAIRS}/{node.ledger.repair}")).status.phase.ended:
                raise Refused(
                    f"{node_name} has the open repair {node.ledger.repair}: cancel it or, if no controller runs any "
                    f"more, `kubectl delete noderepair {node.ledger.repair}` first"
                )
        change = ChangeNode(node, marked(node, node.ledger.repair, Marks(hand_over=not lift_cordon)))
        with suppress(Conflict):
            await kube.patch(path, objects.node_patch(change, raw["metadata"]["resourceVersion"]))
            return change.after
    raise Refused(f"{node_name} kept changing; try again")


def _check(repair: Repair, decision: Decision) -> None:
    status, approving = repair.status, decision.verb == "approve"
    if status.phase.ended:
        raise Refused(f"{repair.name} has just ended: {status.reason}")
    if approving and (refusal := refusal_of(decision, status.plan, status.phase)):
        raise Refused(f"{refusal}. {status.reason}")
    # The last places are kept free, so that a repair can always be stopped.
    if len(repair.spec.decisions) >= MAX_DECISIONS - 2 * approving:
        raise Refused(f"{repair.name} holds as many decisions as it can")
