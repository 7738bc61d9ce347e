"""Runs `admit` for the fleet, and hands out its grants only once they are stored."""

import asyncio
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import datetime

import structlog

from remediator.clients.kubernetes import Conflict, KubeError, NotFound
from remediator.controller.claims import Claims, acting_since, onsets_by_node
from remediator.controller.kube import objects
from remediator.controller.kube.objects import FLEETS
from remediator.controller.kube.state import State
from remediator.controller.kube.writer import Writer
from remediator.controller.nodecheck.slots import Slots
from remediator.controller.prometheus.feed import View
from remediator.core.limits.admit import Claim, Loan, admit
from remediator.core.limits.breaker import Fleet, Onset, with_external_evidence
from remediator.core.model.fleet import FLEET_NAME, FleetControl, FleetStatus
from remediator.core.model.observed import Denial, Grant
from remediator.core.model.record import HeldBy

_RETRY_SECONDS = 2
_AFTER_CONFLICT_SECONDS = 0.05
_CHEAP_SECONDS = 0.005
_LONGEST_BATCHING_SECONDS = 0.4
# Time for a new finding to get its cordon, before every other repair looks at the same view.
_HEAD_START_SECONDS = 0.1

log = structlog.get_logger()


class Admission:
    def __init__(self, state: State, writer: Writer, wake: Callable[[str], None]) -> None:
        self._state, self._writer, self._wake = state, writer, wake
        # Repairs see a view only after the breaker has seen it, so none can act on the first sign of a storm.
        self.view: View | None = None
        self.claims = Claims(self.poke)
        self.slots = Slots(state, self.poke)
        self._next_view: View | None = None
        self._due = asyncio.Event()
        self._problem: str | None = None
        self._onsets: dict[str, dict[str, Onset]] = {}
        self._onsets_from: object = None

    def poke(self) -> None:
        self._due.set()

    def show(self, view: View) -> None:
        self._next_view = view
        self.poke()

    async def run(self) -> None:
        while True:
            await self._due.wait()
            self._due.clear()
            began = time.monotonic()
            if self._next_view and self._state.problem is None:
                await self._decide(self._next_view)
            # A decision costs more as the fleet and the queue grow, and then more requests are gathered for the next.
            took = time.monotonic() - began
            pause = min(3 * took, _LONGEST_BATCHING_SECONDS) if took > _CHEAP_SECONDS else 0
            await asyncio.sleep(_LONGEST_BATCHING_SECONDS if self._state.rush.on else pause)

    async def _decide(self, view: View) -> None:
        burn_ins, loans, asked = self.slots.requests()
        state, problem = self._state, None
        repairs = self.claims.of(state.open.values(), state.nodes.items, state.members, state.policies.pool_of)
        claims = [*repairs, *burn_ins]
        try:
            grants, lent = await self._admit(claims, loans, view)
        except Conflict:
            with suppress(KubeError):
                await self._state.refresh(self._state.fleets, objects.FLEETS, FLEET_NAME)
            await asyncio.sleep(_AFTER_CONFLICT_SECONDS)
            self.poke()
            return
        except KubeError as error:
            problem = str(error)
            denial = Denial(HeldBy.UNKNOWN, f"The fleet's limits cannot be checked: {problem}.")
            grants = {claim.repair: Grant(claim.request, denial, denial, denial) for claim in claims}
            lent = {loan.key: denial for loan in loans}
            asyncio.get_running_loop().call_later(_RETRY_SECONDS, self.poke)
        if problem and problem != self._problem:
            log.warning("cannot store the FleetControl", cause=problem)
        self._problem = problem

        self.slots.answer(asked, {**lent, **{claim.repair: grants[claim.repair].no_cordon for claim in burn_ins}})
        for check in self._state.checks.open.values() if view is not self.view else ():
            if check.spec.purpose.burns_in:
                self._state.checks.wake(check.name)
        # A request that was withdrawn meanwhile, even if it has been made again, may have lost its slot.
        grants = {name: grant for name, grant in grants.items() if self.claims.requests.get(name) is grant.request}
        answered = [name for name in self._state.open if grants.get(name) != self.claims.grants.get(name)]
        is_new, self.view, self.claims.grants = view is not self.view, view, grants
        self._wake_each(answered)
        if is_new:
            unjudged = [name for name, repair in self._state.open.items() if repair.status.mode is None]
            self._wake_each(unjudged)
            head_start = _HEAD_START_SECONDS if unjudged else 0
            asyncio.get_running_loop().call_later(head_start, self._wake_each, self._state.open)

    def _wake_each(self, names: Iterable[str]) -> None:
        for name in names:
            self._wake(name)

    async def _admit(
        self, claims: list[Claim], loans: list[Loan], view: View
    ) -> tuple[dict[str, Grant], dict[str, Denial | None]]:
        state, control, now = self._state, self._state.fleet, objects.now()
        if control is None:
            raise KubeError(state.fleets.problem or "the FleetControl cannot be read")
        version = state.fleets.version(FLEET_NAME)
        admission = admit(claims, self._fleet(control, view, now), state.policies.fleet, now, loans)
        if version is None:
            state.fleets.absorb(await self._writer.create(FLEETS, objects.new_object("FleetControl", FLEET_NAME, {})))
            raise Conflict("the FleetControl is new")
        status = admission.status.replace(
            published=state.published, burn_in_since=self.slots.burn_in_since(control.status, now)
        )
        if status != control.status:
            try:
                state.fleets.absorb(await self._writer.status("FleetControl", FLEETS, FLEET_NAME, version, status))
            except NotFound as error:
                raise Conflict("the FleetControl was deleted") from error
            _log_breaker(control.status, admission.status)
        return dict(admission.grants), dict(admission.loans)

    def _fleet(self, control: FleetControl, view: View, now: datetime) -> Fleet:
        state, acting = self._state, acting_since(self._state.open.values())
        # A burst asks for many decisions on one view, and dating every fault is most of a decision's cost.
        inputs = view, state.policies, acting, len(state.members)
        if inputs != self._onsets_from:
            self._onsets = onsets_by_node(view.snapshot, state.members, acting, state.policies.for_node, now)
            self._onsets_from = inputs
        casualties = with_external_evidence(self.slots.with_failures(self._onsets), state.open.values())
        return Fleet(control, state.members, casualties, frozenset(acting), state.nodes.items)


def _log_breaker(before: FleetStatus, after: FleetStatus) -> None:
    for trip in after.trips:
        if not any((old.scope, old.name, old.cause) == (trip.scope, trip.name, trip.cause) for old in before.trips):
            log.error("breaker opened", scope=trip.scope, name=trip.name, reason=trip.reason)
    if after.closed_at != before.closed_at:
        log.info("breaker closed", scopes=[trip.name or trip.scope for trip in after.last_closed])
