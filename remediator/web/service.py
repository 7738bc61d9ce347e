"""Everything that the API and the console offer, for an identity that has been established. Any replica serves it.

Each method checks the caller's access itself, and raises only `Problem`. Lists come from the caches; a single record
and every order go to the API server, so they are never stale.
"""

import asyncio
import re
from contextlib import suppress
from typing import Literal

import structlog

from remediator.clients.kubernetes import Forbidden, NotFound
from remediator.controller.kube import objects, records
from remediator.controller.kube.state import State
from remediator.core.model.cluster import Node
from remediator.core.model.faults import ActionName
from remediator.core.model.fleet import FLEET_NAME, FleetControl, Order
from remediator.core.model.record import Decision, Repair
from remediator.core.policy.plan import unsupported
from remediator.oncall import commands
from remediator.oncall.details import node_detail, repair_detail
from remediator.oncall.models import (
    NodeDetail,
    NodePage,
    PolicyView,
    Preview,
    RepairDetail,
    RepairPage,
    Summary,
)
from remediator.oncall.picture import Picture
from remediator.oncall.policy import policy_view
from remediator.oncall.preview import preview
from remediator.oncall.requests import OBJECT_NAME, Ask, Because, NodeFilter, RepairFilter
from remediator.web.auth import CONTROL, DECIDE, HOLD, REQUEST, VIEW, Authenticator, Identity
from remediator.web.changes import Changes
from remediator.web.problems import Problem, as_problems, unavailable

Verb = Literal["approve", "reject", "cancel", "retry", "return"]

_RESYNC_SECONDS = 10

log = structlog.get_logger()


class Service:
    def __init__(self, state: State) -> None:
        self.state = state
        self.auth = Authenticator(state)
        self.changes = Changes()
        self._summary: tuple[int, Summary] | None = None
        state.listeners.append(self.changes.note)

    async def picture(self, who: Identity) -> Picture:
        """Use it before the next `await`: it looks straight into the caches."""
        await self.auth.require(who, VIEW)
        return await self._picture()

    async def summary(self, who: Identity) -> Summary:
        return self._summarise(await self.picture(who))

    async def if_enforced(self, who: Identity) -> Preview:
        return preview(await self.picture(who), self.state.policies, objects.now())

    async def policy(self, who: Identity) -> PolicyView:
        await self.auth.require(who, VIEW)
        return policy_view(self.state.policies)

    async def nodes(self, who: Identity, wanted: NodeFilter) -> NodePage:
        return (await self.picture(who)).node_page(wanted)

    async def repairs(self, who: Identity, wanted: RepairFilter) -> RepairPage:
        picture, state = await self.picture(who), self.state
        among = state.open if wanted.open or wanted.waiting else state.repairs.items
        return picture.repair_page(state.history(wanted.node) if wanted.node else among.values(), wanted)

    async def node(self, who: Identity, name: str) -> NodeDetail:
        await self.auth.require(who, VIEW)
        return await self._node(name)

    async def repair(self, who: Identity, name: str) -> RepairDetail:
        await self.auth.require(who, VIEW)
        repair = await self._whole(name)
        return repair_detail(await self._picture(), repair)

    async def decide(self, who: Identity, name: str, verb: Verb, order: Because) -> RepairDetail:
        """`order` is an Approve for approve, and a Stop for reject and cancel."""
        await self.auth.require(who, DECIDE)
        picture = await self._picture()
        decision = Decision(verb=verb, by=who.author, at=objects.now(), **order.choice())
        with as_problems():
            try:
                repair = await commands.decide(self.state.kube, _named(name, "repair"), decision)
            except NotFound:
                raise _missing(name, "repair") from None
        _audit(who, verb, repair=name, reason=order.reason)
        return repair_detail(picture, repair)

    async def request(self, who: Identity, node_name: str, order: Ask) -> RepairDetail:
        for need in (REQUEST, DECIDE):
            await self.auth.require(who, need)
        picture, node = await self._picture(), await self._managed(node_name)
        # Only the controller can tell whether a reset is possible, once it has found the GPUs.
        policy = self.state.policies.for_node(node)
        if order.action is not ActionName.RESET_GPU and (why := unsupported(order.action, node, (), policy)):
            raise Problem(409, f"{order.action} is not possible: {why}")
        decision = Decision(verb="request", by=who.author, at=objects.now(), **order.choice())
        with as_problems():
            repair = await commands.request(self.state.kube, node, self.state.history(node_name), decision)
        _audit(who, "request", repair=repair.name, action=order.action, reason=order.reason)
        return repair_detail(picture, repair)

    async def hold(self, who: Identity, node_name: str, order: Because | None) -> NodeDetail:
        """None releases the node."""
        await self.auth.require(who, HOLD)
        verb = "hold" if order else "release"
        instead = f"`remediator {verb} {node_name}` does it under your own credentials"
        if not self.state.policies.for_node(await self._managed(node_name)).enforcing:
            raise Problem(409, f"{node_name} is in shadow mode, where the remediator changes no Node; {instead}")
        with as_problems():
            try:
                self.state.nodes.absorb(await commands.hold(self.state.kube, node_name, _signed(who, order)))
            except Forbidden:
                raise Problem(409, f"the remediator's account may not change Nodes; {instead}") from None
        _audit(who, verb, node=node_name, reason=order.reason if order else "")
        return await self._node(node_name)

    async def pause(self, who: Identity, order: Because | None) -> Summary:
        """None resumes."""
        await self.auth.require(who, CONTROL)
        with as_problems():
            self.state.fleets.absorb(await commands.order_fleet(self.state.kube, "paused", _signed(who, order)))
        _audit(who, "pause" if order else "resume", reason=order.reason if order else "")
        # The kill switch must work, and say so, also while the caches do not.
        return self._summarise(self._last_known())

    async def reset_breaker(self, who: Identity, order: Because) -> Summary:
        await self.auth.require(who, CONTROL)
        with as_problems():
            if not (await commands.fleet_control(self.state.kube)).status.trips:
                raise Problem(409, "the breaker is already closed")
            self.state.fleets.absorb(await commands.order_fleet(self.state.kube, "breakerReset", _signed(who, order)))
        _audit(who, "reset-breaker", reason=order.reason)
        return self._summarise(self._last_known())

    async def _picture(self) -> Picture:
        if self._staleness():
            # A broken watch is usually mended within a moment.
            with suppress(TimeoutError):
                async with asyncio.timeout(_RESYNC_SECONDS):
                    for cache in (self.state.nodes, self.state.repairs, self.state.fleets):
                        await cache.wait_synced()
        if problem := self._staleness():
            raise unavailable(problem)
        return self._last_known()

    def _last_known(self) -> Picture:
        state, problem = self.state, self._staleness()
        control = state.fleets.items.get(FLEET_NAME, FleetControl())
        problems, checks = (problem,) if problem else (), tuple(state.checks.open.values())
        return Picture(
            state.policies,
            state.nodes.items,
            state.members,
            state.open,
            control,
            problems,
            checks=checks,
            known=state.repairs.items.values(),
        )

    def _staleness(self) -> str | None:
        state = self.state
        return state.problem or (
            None if state.fleets.synced else state.fleets.problem or "the caches are still filling"
        )

    def _summarise(self, picture: Picture) -> Summary:
        """It walks the whole fleet, so every live client shares one for each change."""
        if picture.problems:
            return picture.summary()
        if self._summary is None or self._summary[0] != self.changes.generation:
            self._summary = self.changes.generation, picture.summary()
        return self._summary[1]

    async def _managed(self, name: str) -> Node:
        await self._picture()
        if name not in self.state.nodes.items:
            raise _missing(name, "Node")
        if name not in self.state.members:
            raise Problem(409, f"{name} is not a managed node")
        return self.state.members[name].node

    async def _node(self, name: str) -> NodeDetail:
        with as_problems():
            node, held = await commands.node_and_hold(self.state.kube, _named(name, "Node"))
        among = self.state.history(name) if node else self.state.repairs.items.values()
        repairs = commands.timeline_in(among, name, gone=node is None)
        if node is None and not repairs:
            raise _missing(name, "Node")
        if repairs and repairs[-1].status.phase.ended:
            repairs[-1] = await self._whole(repairs[-1].name)
        return node_detail(await self._picture(), name, node, held, repairs)

    async def _whole(self, name: str) -> Repair:
        with as_problems():
            raw = await self.state.refresh(self.state.repairs, objects.REPAIRS, _named(name, "repair"))
        if raw is None:
            raise _missing(name, "repair")
        return records.repair_from(raw)


def _named(name: str, kind: str) -> str:
    """A name becomes part of a path on the API server."""
    if not re.fullmatch(OBJECT_NAME, name):
        raise _missing(name, kind)
    return name


def _missing(name: str, kind: str) -> Problem:
    return Problem(404, f"there is no {kind} named {name[:80]!r}")


def _signed(who: Identity, order: Because | None) -> Order | None:
    return Order(by=who.author, at=objects.now(), reason=order.reason) if order else None


def _audit(who: Identity, verb: str, **facts: str) -> None:
    """The cluster's audit log sees only the controller's account."""
    log.info("order taken", verb=verb, by=who.user, **facts)
