"""The leader's chores: making good lost webhooks, ending probations, and cleaning up after deleted and old records."""

import asyncio
from collections.abc import Iterable, Set
from datetime import datetime

import structlog

from remediator.clients.kube_errors import warn_on_failure
from remediator.config.model import RetentionSettings
from remediator.controller.admission import Admission
from remediator.controller.kube import objects
from remediator.controller.kube.state import State
from remediator.controller.kube.writer import Writer
from remediator.controller.orphans import Orphans
from remediator.controller.reconciler import Reconciler
from remediator.core.model.effects import ChangeNode
from remediator.core.model.record import Phase, Repair
from remediator.core.model.values import format_time
from remediator.core.node import probation

_DELETIONS_PER_ROUND = 200

log = structlog.get_logger()


class Housekeeping:
    def __init__(self, state: State, writer: Writer, reconciler: Reconciler, admission: Admission) -> None:
        self._state, self._writer, self._reconciler, self._admission = state, writer, reconciler, admission

    async def run(self) -> None:
        orphans = Orphans(self._state, self._writer)
        while True:
            await orphans.look_after()
            for chore in (self._sweep, self._review_probations, self._collect):
                with warn_on_failure("housekeeping failed", chore=chore.__name__.strip("_")):
                    if self._state.problem is None:
                        await chore()
            await asyncio.sleep(self._state.policies.config.evidence.interval.total_seconds())

    async def _sweep(self) -> None:
        if (view := self._admission.view) and view.snapshot:
            for name in view.snapshot.observations:
                if member := self._state.members.get(name):
                    await self._reconciler.sweep(member.node, view.snapshot)

    async def _review_probations(self) -> None:
        """Of every Node, since one may have stopped being ours."""
        nodes = self._state.nodes.items
        for name in [name for name, node in nodes.items() if node.has_taint(probation.KEY)]:
            with warn_on_failure("cannot end or extend a probation", node=name):
                await self._review_probation(name)

    async def _review_probation(self, name: str) -> None:
        state = self._state
        if (node := state.nodes.items.get(name)) is None:
            return
        after = probation.reviewed(node, state.history(name), state.fleet, state.policies.for_node(node), objects.now())
        if after == node:
            return
        write = self._writer.change_node(ChangeNode(node, after), state.nodes.version(name))
        if await state.store(state.nodes, name, write):
            end = probation.ends_at(after)
            log.info("probation moved" if end else "probation ended", node=name, until=end and format_time(end))

    async def _collect(self) -> None:
        state = self._state
        live = {node.uid for node in state.nodes.items.values()}
        old = expired(state.repairs.items.values(), live, state.policies.config.retention, objects.now())
        for repair in old[:_DELETIONS_PER_ROUND]:
            await self._writer.delete(f"{objects.REPAIRS}/{repair.name}", repair.uid)


def expired(repairs: Iterable[Repair], live_nodes: Set[str], keep: RetentionSettings, now: datetime) -> list[Repair]:
    """A live node's newest record always stays: it numbers the next one, and remembers what has been answered."""
    newest: dict[str, Repair] = {}
    ended = []
    for repair in repairs:
        known = newest.get(repair.spec.node_uid)
        if repair.spec.node_uid in live_nodes and (known is None or repair.sequence > known.sequence):
            newest[repair.spec.node_uid] = repair
        if repair.status.phase.ended:
            ended.append(repair)

    def age_limit(repair: Repair) -> datetime:
        period = keep.dismissed if repair.status.phase is Phase.DISMISSED else keep.ended
        return (repair.status.ended_at or repair.created) + period

    candidates = sorted((repair for repair in ended if newest.get(repair.spec.node_uid) is not repair), key=age_limit)
    surplus = len(ended) - keep.max_records
    return [repair for index, repair in enumerate(candidates) if index < surplus or age_limit(repair) <= now]
