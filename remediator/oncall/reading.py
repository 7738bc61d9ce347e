"""The picture as the command line gets it: from the cluster alone, under the caller's own credentials."""

import asyncio
from collections.abc import AsyncGenerator, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from remediator.clients.cache import Cache
from remediator.clients.kubernetes import Forbidden, Invalid, Kube, KubeError, NotFound
from remediator.clients.lease import TROUBLE_ANNOTATION
from remediator.config.policies import Policies
from remediator.config.published import policies_from
from remediator.controller.kube import objects, records
from remediator.controller.kube.nodechecks import CHECKS
from remediator.controller.kube.roles import LEASE_NAME
from remediator.core.limits.breaker import Member
from remediator.core.model.cluster import Node
from remediator.core.model.fleet import FLEET_NAME, FleetControl
from remediator.core.model.nodecheck import CheckPhase, NodeCheck
from remediator.core.model.record import JOB_DOWN, Phase, Repair
from remediator.core.model.values import format_time
from remediator.oncall import commands
from remediator.oncall.details import node_detail
from remediator.oncall.models import NodeDetail
from remediator.oncall.picture import Picture

OPEN_ONLY = ",".join(f"status.phase!={phase}" for phase in Phase if phase.ended)

# A leader renews every two seconds. The rest allows for this machine's clock.
_LEADER_GONE = timedelta(minutes=1)
_LEASE_SECONDS = 10
_BATCHING_SECONDS = 0.2


async def picture_of(kube: Kube, nodes: Iterable[Node] = (), repairs: Collection[Repair] = ()) -> Picture:
    control = await commands.fleet_control(kube)
    return _picture(control, {node.name: node for node in nodes}, repairs, *await _leader(kube, control))


async def all_nodes(kube: Kube) -> list[Node]:
    return [objects.node_from(raw) async for raw in kube.list(objects.NODES)]


async def whole_fleet(kube: Kube) -> Picture:
    found = [await commands.repairs_where(kube, fields) for fields in (OPEN_ONLY, f"status.{JOB_DOWN}=true")]
    repairs = {repair.name: repair for some in found for repair in some}.values()
    return replace(await picture_of(kube, await all_nodes(kube), repairs), checks=await _open_checks(kube))


async def repairs_with_jobs(kube: Kube) -> list[Repair]:
    listed = kube.list(objects.REPAIRS)
    return [records.repair_from(raw) async for raw in listed if (raw.get("status") or {}).get("stoppedJobs")]


async def one_node(kube: Kube, name: str) -> tuple[Picture, NodeDetail]:
    node, held, repairs = await commands.node_and_timeline(kube, name)
    picture = await picture_of(kube, [node] if node else [], repairs)
    return picture, node_detail(replace(picture, checks=await _open_checks(kube)), name, node, held, repairs)


async def follow(kube: Kube, node: str | None = None) -> AsyncGenerator[tuple[Picture, Mapping[str, Repair]]]:
    """A picture and every repair, of the fleet or of one node: at once, and after each change."""
    news = asyncio.Event()

    def changed(*_: object) -> None:
        news.set()

    by_name, by_node = (f"metadata.name={node}", f"spec.nodeName={node}") if node else (None, None)
    try:
        # Asked first so that a refusal ends the command: a cache would only go on retrying.
        await anext(kube.pages(objects.REPAIRS, field_selector=by_node))
    except Invalid:
        by_node = None
    await anext(kube.pages(objects.NODES, field_selector=by_name))
    leader = await _leader(kube, await commands.fleet_control(kube))
    nodes = Cache(kube, objects.NODES, objects.node_from, changed, None, by_name, changed)
    repairs = Cache(kube, objects.REPAIRS, records.repair_from, changed, None, by_node, changed)
    fleets = Cache(kube, objects.FLEETS, records.fleet_from, changed, None, None, changed)
    caches: list[Cache[Any]] = [nodes, repairs, fleets]
    tasks = [asyncio.create_task(cache.run()) for cache in caches]
    clock = asyncio.get_running_loop().time
    try:
        for cache in caches:
            await cache.wait_synced()
        asked_at = clock()
        while True:
            news.clear()
            control = fleets.items.get(FLEET_NAME, FleetControl())
            stale = next((f"This is not live: {cache.problem}." for cache in caches if cache.problem), None)
            if not stale and clock() >= asked_at + _LEASE_SECONDS:
                with suppress(KubeError):
                    leader, asked_at = await _leader(kube, control), clock()
            yield _picture(control, nodes.items, repairs.items.values(), leader[0], stale or leader[1]), repairs.items
            with suppress(TimeoutError):
                await asyncio.wait_for(news.wait(), _LEASE_SECONDS)
            await asyncio.sleep(_BATCHING_SECONDS)
    finally:
        for task in tasks:
            task.cancel()


async def _open_checks(kube: Kube) -> tuple[NodeCheck, ...]:
    ended = {phase for phase in CheckPhase if phase.ended}
    with suppress(Forbidden, NotFound):
        raws = (raw async for raw in kube.list(CHECKS) if (raw.get("status") or {}).get("phase") not in ended)
        return tuple([records.check_from(raw) async for raw in raws])
    return ()


def _picture(
    control: FleetControl,
    nodes: Mapping[str, Node],
    repairs: Collection[Repair],
    leader: str | None,
    problem: str | None,
) -> Picture:
    published = control.status.published
    policies, problems = policies_from(published), [problem] if problem else []
    if published and policies is None:
        problems.append("The controller's policy is not shown: it is too large, or another version wrote it.")
    members = {name: member for name, node in nodes.items() if (member := _member(policies, node))}
    still_open = {repair.name: repair for repair in repairs if not repair.status.phase.ended}
    return Picture(policies, nodes, members, still_open, control, tuple(problems), leader, known=repairs)


def _member(policies: Policies | None, node: Node) -> Member | None:
    if policies is None:
        return Member(node) if any(node.capacity.values()) else None
    return Member(node, policies.pool_of(node)) if policies.manages(node) else None


async def _leader(kube: Kube, control: FleetControl) -> tuple[str | None, str | None]:
    """Who leads, and why nothing moves, if that is so."""
    if (published := control.status.published) is None:
        return None, "No controller has run in this cluster yet, so no fault is noticed."
    try:
        lease = await kube.get(f"/apis/coordination.k8s.io/v1/namespaces/{published.namespace}/leases/{LEASE_NAME}")
    except Forbidden:
        return None, None
    except NotFound:
        lease = {"metadata": {}}
    spec, trouble = lease.get("spec", {}), lease["metadata"].get("annotations", {}).get(TROUBLE_ANNOTATION)
    renewed = datetime.fromisoformat(spec["renewTime"]) if spec.get("renewTime") else None
    if spec.get("holderIdentity") and renewed and objects.now() - renewed < _LEADER_GONE:
        return spec["holderIdentity"], trouble and f"The leader cannot act: {trouble}. Its log has the whole error."
    since = f" since {format_time(renewed)}" if renewed else ""
    return None, f"No controller is running: none has held the Lease in {published.namespace}{since}. Nothing moves."
