"""People's orders, written straight to the cluster: by the command line as themselves, or by the API for them."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime

from pydantic import ValidationError

from remediator.clients.kubernetes import Conflict, Invalid, Json, Kube, NotFound, retry_on_conflict
from remediator.controller.kube import objects, records
from remediator.core.model.cluster import DOMAIN, HOLD_LABEL, Node
from remediator.core.model.fleet import FLEET_NAME, FleetControl, Order
from remediator.core.model.record import MAX_DECISIONS, Decision, Repair, RepairSpec, RepairStatus
from remediator.core.model.text import MAX_NAME, clip, derived_name
from remediator.core.repair.refusals import refusal_of
from remediator.oncall.node_report import names_in

HELD_BY_ANNOTATION = f"{DOMAIN}/held-by"

_POLL_SECONDS = 0.2


class Refused(Exception):
    """The order makes no sense as things stand. The message says why."""


class Missing(Refused):
    """The node or the repair does not exist."""


async def author(kube: Kube) -> str:
    return clip(await kube.whoami(), MAX_NAME)


async def signed(kube: Kube, reason: str) -> Order:
    return Order(by=await author(kube), at=objects.now(), reason=reason)


def timeline_in(repairs: Iterable[Repair], node_name: str, *, gone: bool = False) -> list[Repair]:
    """Oldest first, but an open one last. A Node that is gone also has the repair that went on with its successor."""
    own = {it.name: it for it in repairs if it.spec.node_name == node_name or (gone and node_name in names_in(it))}
    return sorted(own.values(), key=timeline_order)


def timeline_order(repair: Repair) -> tuple[bool, datetime, int]:
    return not repair.status.phase.ended, repair.created, repair.sequence


async def repairs_where(kube: Kube, fields: str | None) -> list[Repair]:
    """Before Kubernetes 1.31 custom resources have no field selectors, so the caller must also filter."""
    with suppress(Invalid):
        return [records.repair_from(raw) async for raw in kube.list(objects.REPAIRS, field_selector=fields)]
    return [records.repair_from(raw) async for raw in kube.list(objects.REPAIRS)]


async def node_and_hold(kube: Kube, node_name: str) -> tuple[Node | None, Order | None]:
    try:
        raw = await kube.get(f"{objects.NODES}/{node_name}")
    except NotFound:
        return None, None
    node = objects.node_from(raw)
    with suppress(ValidationError, OverflowError):
        order = Order.model_validate_json((raw["metadata"].get("annotations") or {}).get(HELD_BY_ANNOTATION, ""))
        # With kubectl, the label may have been removed and set again while the annotation stayed.
        return node, order if node.labels.get(HOLD_LABEL) == _hold_value(order) else None
    return node, None


async def node_and_timeline(kube: Kube, node_name: str) -> tuple[Node | None, Order | None, list[Repair]]:
    node, held = await node_and_hold(kube, node_name)
    found = await repairs_where(kube, f"spec.nodeName={node_name}")
    if node is None:
        found += await repairs_where(kube, "status.successor.name!=")
    repairs = timeline_in(found, node_name, gone=node is None)
    if node is None and not repairs:
        raise Missing(f"there is no Node named {node_name}")
    return node, held, repairs


async def open_repair(kube: Kube, node_name: str) -> Repair:
    _, _, repairs = await node_and_timeline(kube, node_name)
    repair = repairs[-1] if repairs else None
    if repair is None or repair.status.phase.ended:
        raise Refused(f"{node_name} has no open repair" + (f"; the last is {repair.status.phase}" if repair else ""))
    if repair.spec.node_name != node_name:
        raise Refused(f"{node_name} is gone, and its repair goes on with {repair.spec.node_name}")
    return repair


async def decide(kube: Kube, name: str, decision: Decision) -> Repair:
    """Appends the decision, if it still fits the record at the moment of the write."""

    async def write() -> Repair:
        return await _append(kube, await kube.get(f"{objects.REPAIRS}/{name}"), decision)

    return await retry_on_conflict(write, Refused(f"{name} kept changing; try again"))


async def request(kube: Kube, node: Node, known: Iterable[Repair], decision: Decision) -> Repair:
    """Joins the node's open repair, or opens its next. `known` may be behind: the names say what follows it."""
    if refusal := refusal_of(decision, RepairStatus()):
        raise Refused(refusal)
    newest = max((it for it in known if it.spec.node_uid == node.uid), key=lambda it: it.sequence, default=None)
    # A record that has gone on with a successor still has its old node's name.
    name, number = (newest.name, newest.sequence) if newest else (derived_name(node.name, node.uid, 1), 1)
    spec = RepairSpec(node_name=node.name, node_uid=node.uid, decisions=(decision,)).to_json()

    async def write() -> Repair:
        nonlocal name, number
        try:
            raw = await kube.get(f"{objects.REPAIRS}/{name}")
        except NotFound:
            name = derived_name(node.name, node.uid, number)
            return records.repair_from(await kube.create(objects.REPAIRS, objects.new_object("NodeRepair", name, spec)))
        if not records.repair_from(raw).status.phase.ended:
            return await _append(kube, raw, decision)
        number += 1
        name = derived_name(node.name, node.uid, number)
        raise Conflict("that repair has ended")

    return await retry_on_conflict(write, Refused(f"the repair of {node.name} kept changing; try again"))


async def hold(kube: Kube, node_name: str, order: Order | None) -> Json:
    """None releases the node."""
    metadata = {
        "labels": {HOLD_LABEL: order and _hold_value(order)},
        "annotations": {HELD_BY_ANNOTATION: order and order.model_dump_json(by_alias=True)},
    }
    try:
        return await kube.patch(f"{objects.NODES}/{node_name}", {"metadata": metadata})
    except NotFound:
        raise Missing(f"there is no Node named {node_name}") from None


async def answer_to(kube: Kube, decided: Repair, patience: float) -> Repair | None:
    """The record once the controller has taken in its last decision; None if it has not done so in time."""
    taken_in = None
    with suppress(TimeoutError):
        async with asyncio.timeout(patience):
            while True:
                repair = records.repair_from(await kube.get(f"{objects.REPAIRS}/{decided.name}"))
                if repair.status.decisions_seen >= len(decided.spec.decisions):
                    # The old reason can stand for a moment longer, while the evidence is read again.
                    if repair.status.reason != decided.status.reason or not decided.status.waits_on_person:
                        return repair
                    taken_in = repair
                await asyncio.sleep(_POLL_SECONDS)
    return taken_in


async def fleet_control(kube: Kube) -> FleetControl:
    try:
        return records.fleet_from(await kube.get(f"{objects.FLEETS}/{FLEET_NAME}"))
    except NotFound:
        return FleetControl()


async def order_fleet(kube: Kube, key: str, order: Order | None) -> Json:
    """Works before the controller has ever run, so that it can be installed paused."""
    spec: Json = {key: order.to_json() if order else None}
    with suppress(NotFound):
        return await kube.patch(f"{objects.FLEETS}/{FLEET_NAME}", {"spec": spec})
    with suppress(Conflict):
        await kube.create(objects.FLEETS, objects.new_object("FleetControl", FLEET_NAME, {}))
    return await kube.patch(f"{objects.FLEETS}/{FLEET_NAME}", {"spec": spec})


def _hold_value(order: Order) -> str:
    return order.at.astimezone(UTC).strftime("%Y-%m-%dT%H.%M.%SZ")


async def _append(kube: Kube, raw: Json, decision: Decision) -> Repair:
    repair = records.repair_from(raw)
    _check(repair, decision)
    # The earlier ones go back exactly as they were stored, or the admission policy would see an edit.
    patch = {
        "metadata": {"resourceVersion": raw["metadata"]["resourceVersion"]},
        "spec": {"decisions": [*raw["spec"].get("decisions", ()), decision.to_json()]},
    }
    return records.repair_from(await kube.patch(f"{objects.REPAIRS}/{repair.name}", patch))


def _check(repair: Repair, decision: Decision) -> None:
    status, stopping = repair.status, decision.verb in ("reject", "cancel")
    if status.phase.ended:
        raise Refused(f"{repair.name} has ended: {status.reason}")
    if isinstance(repair, records.UnreadableRepair):
        raise Refused(status.reason)
    if refusal := refusal_of(decision, status):
        raise Refused(f"{refusal}. {status.reason}")
    # The last places are kept free, so that a repair can always be stopped.
    if len(repair.spec.decisions) >= MAX_DECISIONS - 2 * (not stopping):
        raise Refused(f"{repair.name} holds as many decisions as it can")
