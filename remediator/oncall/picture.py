"""The fleet as rows and totals, from a replica's caches or from what the command line has just listed."""

import heapq
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from remediator.config.policies import Policies
from remediator.controller.kube.records import UnreadableCheck, UnreadableFleet, UnreadableRepair, changes_problem
from remediator.core.limits.breaker import Member
from remediator.core.limits.unmatched import unmatched_settings
from remediator.core.model.cluster import HOLD_LABEL, RACK_LABEL, Node
from remediator.core.model.fleet import FleetControl
from remediator.core.model.nodecheck import NodeCheck
from remediator.core.model.record import Phase, Repair
from remediator.core.model.values import format_time
from remediator.core.node.condition import left_cordoned
from remediator.oncall.jobs import still_down
from remediator.oncall.models import (
    Breaker,
    JobStop,
    NodePage,
    NodeRow,
    NodeState,
    PoolSummary,
    RepairPage,
    RepairRow,
    Summary,
)
from remediator.oncall.requests import NodeFilter, RepairFilter

_MOST_WARNINGS = 10
_MOST_STOPS = 50
_STATE_OF_PHASE = {
    Phase.NEEDS_ATTENTION: NodeState.NEEDS_ATTENTION,
    Phase.DRAINING: NodeState.REPAIRING,
    Phase.REPAIRING: NodeState.REPAIRING,
    Phase.VALIDATING: NodeState.REPAIRING,
    Phase.VERIFYING: NodeState.WATCHING,
    Phase.WATCHING: NodeState.WATCHING,
}


@dataclass(frozen=True)
class Picture:
    """Good for one answer: it remembers what it has worked out."""

    policies: Policies | None  # None if the command line finds none published
    nodes: Mapping[str, Node]
    members: Mapping[str, Member]
    open: Mapping[str, Repair]
    control: FleetControl
    problems: tuple[str, ...] = ()
    leader: str | None = None
    checks: tuple[NodeCheck, ...] = ()  # at least the open ones that cannot be read
    known: Collection[Repair] = ()  # at least the ended ones whose jobs are still down

    @cached_property
    def stops(self) -> list[JobStop]:
        """Of the jobs that are down now."""
        return still_down([*self.open.values(), *(repair for repair in self.known if repair.status.phase.ended)])

    @cached_property
    def open_by_uid(self) -> dict[str, Repair]:
        return {repair.spec.node_uid: repair for repair in self.open.values()}

    @cached_property
    def _modes(self) -> dict[str | None, str]:
        if self.policies is None:
            return {}
        pools = [*(pool.name for pool in self.policies.config.pools), None]
        return {pool: self.policies.settings_of(pool).mode for pool in pools}

    def pool_of(self, node_name: str) -> str | None:
        return member.pool if (member := self.members.get(node_name)) else None

    def rack_of(self, node: Node) -> str | None:
        return node.own_labels.get(self.policies.config.rack_label if self.policies else RACK_LABEL)

    def state_of(self, node: Node) -> NodeState:
        if repair := self.open_by_uid.get(node.uid):
            if repair.status.parked_at and repair.status.phase is Phase.NEEDS_ATTENTION:
                return NodeState.PARKED
            state = _STATE_OF_PHASE.get(repair.status.phase)
            if repair.status.waits_on_person and state is not NodeState.NEEDS_ATTENTION:
                return NodeState.AWAITING_APPROVAL
            return state or NodeState.QUEUED
        if self.policies and node.name not in self.members:
            return NodeState.UNMANAGED
        if not node.ready:
            return NodeState.NOT_READY
        if HOLD_LABEL in node.labels:
            return NodeState.HELD
        return NodeState.CORDONED if node.unschedulable else NodeState.OK

    def node_row(self, node: Node) -> NodeRow:
        repair, member = self.open_by_uid.get(node.uid), self.members.get(node.name)
        ours = node.our_changes is not None and node.our_changes.cordon_is_ours
        return NodeRow(
            name=node.name,
            state=self.state_of(node),
            pool=member.pool if member else None,
            rack=self.rack_of(node),
            mode=self._modes.get(member.pool) if member else None,
            gpus=_gpus(node),
            product=node.own_labels.get("nvidia.com/gpu.product"),
            ready=node.ready,
            cordoned="no" if not node.unschedulable else "by-us" if ours else "by-others",
            held=HOLD_LABEL in node.labels,
            repair=repair.name if repair else None,
            phase=repair.status.phase if repair else None,
            faults=repair.status.summary if repair else "",
        )

    def repair_row(self, repair: Repair) -> RepairRow:
        status, ended = repair.status, repair.status.phase.ended
        plan, tried = None if ended else status.plan, status.attempts[-1].action if status.attempts else None
        holders = [] if ended else [workload for workload in status.workloads if workload.gpus]
        jobs: Counter[str] = Counter()
        for workload in holders:
            job = workload.gang or workload.pod
            jobs[job] = workload.gang_gpus or jobs[job] + workload.gpus
        return RepairRow(
            name=repair.name,
            node=repair.spec.node_name,
            pool=self.pool_of(repair.spec.node_name),
            phase=status.phase,
            reason=status.reason,
            faults=status.summary,
            action=plan.action if plan else tried,
            then=plan.then if plan else (),
            plan=plan.id if plan else None,
            held_by=status.held_by,
            asks=status.asks,
            waits_on_person=status.waits_on_person,
            displaced_pods=len(holders),
            displaced_gpus=jobs.total(),
            later_pods=tuple(workload.pod for workload in status.later_workloads) if plan and plan.then else (),
            created=repair.created,
            since=status.ended_at or status.phase_since or repair.created,
        )

    def repair_rows(self, repairs: Iterable[Repair]) -> tuple[RepairRow, ...]:
        return tuple(map(self.repair_row, sorted(repairs, key=place_of, reverse=True)))

    def warnings_about(self, node: Node) -> Iterator[str]:
        if problem := changes_problem(node):
            yield problem
        if left := left_cordoned(node):
            yield f"{node.name} is still cordoned. {left.message}"
        yield from (it.status.reason for it in self._unreadable_checks if node.name in it.spec.names)

    @cached_property
    def _unreadable_checks(self) -> list[NodeCheck]:
        return [check for check in self.checks if isinstance(check, UnreadableCheck)]

    def _warnings(self) -> tuple[str, ...]:
        found = [self.control.problem] if isinstance(self.control, UnreadableFleet) else []
        found += [it.status.reason for it in self.open.values() if isinstance(it, UnreadableRepair)]
        found += [it.status.reason for it in self._unreadable_checks]
        found += unmatched_settings(self.policies.fleet, self.members.values()) if self.policies else []
        touched = (node for node in self.nodes.values() if node.our_changes or node.unschedulable)
        found = list(dict.fromkeys([*found, *(text for node in touched for text in self.warnings_about(node))]))
        more = len(found) - _MOST_WARNINGS
        return (*found[:_MOST_WARNINGS], *([f"And {more} more."] if more > 0 else []))

    def summary(self) -> Summary:
        members, status = self.members.values(), self.control.status
        sizes = Counter(member.pool for member in members)
        out = Counter(member.pool for member in members if member.node.cordoned_by_us)
        states = Counter(self.state_of(member.node) for member in members)
        phases = Counter(repair.status.phase for repair in self.open.values())
        limits = self.policies.config.limits if self.policies else None
        return Summary(
            mode=self._modes.get(None) or (status.published.mode if status.published else None),
            leader=self.leader,
            problems=self.problems,
            warnings=self._warnings(),
            paused=self.control.spec.paused,
            breaker=breaker_of(self.control),
            nodes=len(members),
            gpus=sum(_gpus(member.node) for member in members),
            states={state: states[state] for state in NodeState if states[state]},
            out_of_service=out.total(),
            max_unavailable=limits.max_unavailable.of(len(members)) if limits else None,
            phases={phase: phases[phase] for phase in Phase if phases[phase]},
            waiting_on_people=sum(repair.status.waits_on_person for repair in self.open.values()),
            jobs_down=len({stop.key for stop in self.stops}),
            stopped_jobs=tuple(self.stops[:_MOST_STOPS]),
            pools=tuple(
                PoolSummary(name=pool, mode=mode, nodes=sizes[pool], out_of_service=out[pool])
                for pool, mode in self._modes.items()
                if pool or sizes[pool]
            ),
        )

    def node_page(self, wanted: NodeFilter) -> NodePage:
        found = [
            name
            for name, member in self.members.items()
            if wanted.pool in (None, member.pool)
            and (wanted.search or "") in name
            and (wanted.rack is None or wanted.rack == self.rack_of(member.node))
            and (not wanted.state or self.state_of(member.node) in wanted.state)
        ]
        names = heapq.nsmallest(wanted.limit + 1, (name for name in found if name > (wanted.after or "")))
        rows = tuple(self.node_row(self.members[name].node) for name in names[: wanted.limit])
        return NodePage(items=rows, total=len(found), next=rows[-1].name if len(names) > len(rows) else None)

    def repair_page(self, repairs: Iterable[Repair], wanted: RepairFilter) -> RepairPage:
        """The cursor is a place in the order, so that records which come and go do not shift the pages."""
        found = {place_of(repair): repair for repair in repairs if self.matches(repair, wanted)}
        places = heapq.nlargest(wanted.limit + 1, (at for at in found if wanted.after is None or at < wanted.after))
        rows = tuple(self.repair_row(found[at]) for at in places[: wanted.limit])
        return RepairPage(items=rows, total=len(found), next=places[-2] if len(places) > len(rows) else None)

    def matches(self, repair: Repair, wanted: RepairFilter) -> bool:
        status = repair.status
        return (
            wanted.node in (None, repair.spec.node_name)
            and wanted.open in (None, not status.phase.ended)
            and wanted.waiting in (None, status.waits_on_person)
            and (not wanted.phase or status.phase in wanted.phase)
            and (wanted.pool is None or wanted.pool == self.pool_of(repair.spec.node_name))
            and (
                wanted.fault is None
                or any(it.fault == wanted.fault for it in (*repair.spec.findings, *status.evidence))
            )
        )


def breaker_of(control: FleetControl) -> Breaker:
    return Breaker(state=control.status.breaker, trips=control.status.trips)


def place_of(repair: Repair) -> str:
    return f"{format_time(repair.created)}_{repair.sequence:06}_{repair.name}"


def _gpus(node: Node) -> int:
    """Physical GPUs where the node says so: capacity counts MIG slices and time shares."""
    counted = node.own_labels.get("nvidia.com/gpu.count", "")
    return int(counted) if counted.isdecimal() else sum(node.capacity.values())
