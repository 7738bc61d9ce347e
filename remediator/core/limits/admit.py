"""Limits, queue order and the breaker: decided once for the whole fleet.

The result holds only after its FleetStatus has been stored by a conditional write. That write, not the Lease, is what
keeps two controllers from handing out the same room twice.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from typing import Literal

from remediator.core.limits.breaker import Fleet, Member, applies, judge
from remediator.core.model.cluster import Node
from remediator.core.model.faults import ActionName
from remediator.core.model.fleet import MAX_SLOTS, Disruption, FleetStatus
from remediator.core.model.observed import Denial, Grant
from remediator.core.model.record import HeldBy, Request
from remediator.core.model.values import Share
from remediator.core.policy.resolved import FleetPolicy
from remediator.core.policy.settings import LimitSettings

# How many nodes with a latched fault may still be cordoned under one trip by NotReady alone.
EXCUSED_PER_TRIP = 3

_CONTROL_PLANE = tuple(
    f"node-role.kubernetes.io/{role}" for role in ("control-plane", "controlplane", "master", "etcd")
)
_TAKES_MACHINE_DOWN = (ActionName.REBOOT, ActionName.REPROVISION, ActionName.REPLACE)
_HOUR, _DAY = timedelta(hours=1), timedelta(days=1)
_Group = tuple[str | None, str, str | None]  # pool, domain label, the label's value


@dataclass(frozen=True, slots=True)
class Claim:
    repair: str
    member: Member
    request: Request
    spare: int = 0  # for a new node: how many such may be held beside the limits


@dataclass(frozen=True, slots=True)
class Loan:
    """A check's request for nodes that stay in service. It gets slots for all or none, and only those left over."""

    holder: str
    members: tuple[Member, ...]
    request: Request
    running: bool = False

    @property
    def key(self) -> str:
        return f"{self.holder}/{'+'.join(member.node.name for member in self.members)}"


@dataclass(frozen=True, slots=True)
class Admission:
    status: FleetStatus
    grants: Mapping[str, Grant]
    loans: Mapping[str, Denial | None]


def admit(
    requests: list[Claim], fleet: Fleet, policy: FleetPolicy, now: datetime, loans: Sequence[Loan] = ()
) -> Admission:
    """`requests` must hold every open repair that asks for anything: what is not asked for is released."""
    allocator = _Allocator(requests, fleet, policy, now)
    grants = {}
    for claim in sorted(requests, key=_queue_position):
        request = claim.request
        no_cordon = allocator.cordon(claim) if request.cordon else None
        no_disruption = no_cordon or (allocator.disrupt(claim, request.action) if request.action else None)
        no_release = allocator.release(claim) if request.release else None
        grants[claim.repair] = Grant(request, no_cordon, no_disruption, no_release)
    running_first = sorted(loans, key=lambda it: (not it.running, it.request.since, it.holder))
    lent = {loan.key: allocator.lend(loan) for loan in running_first}
    return Admission(allocator.status(), grants, lent)


def _queue_position(claim: Claim) -> tuple[bool, bool, datetime, str]:
    return not claim.request.cordon, not claim.request.work_lost, claim.request.since, claim.repair


@dataclass(slots=True)
class _NodeCounts:
    size: Counter[_Group] = field(default_factory=Counter)
    ours: Counter[_Group] = field(default_factory=Counter)
    others: Counter[_Group] = field(default_factory=Counter)  # out of service, and not by us


class _Allocator:
    """Who holds what, while the queue is served."""

    def __init__(self, claims: list[Claim], fleet: Fleet, policy: FleetPolicy, now: datetime) -> None:
        self._fleet, self._policy, self._now = fleet, policy, now
        self._judged = judge(fleet, policy, now)
        self._trips = list(self._judged.trips)
        self._early = self._judged.early_releases

        held = fleet.control.status.slots
        self._slots = {c.repair: c.member.node.name for c in claims if c.request.cordon and c.repair in held}
        members = {**{claim.member.node.name: claim.member for claim in claims}, **fleet.members}
        # The Nodes have the last word: our cordon counts until it is gone, with or without a record.
        for name, member in members.items():
            if member.node.our_changes and member.node.cordoned_by_us:
                self._slots[member.node.our_changes.repair] = name
        out = set(self._slots.values())
        # Nodes that wait weeks for an RMA must not starve the repairs. Past their own budget, they count again.
        waiting = sorted((c.request.since, c.member.node.name) for c in claims if c.request.parked)
        aside = {name for _, name in waiting[: policy.limits.max_parked.of(len(members))]}
        self._joining = [holder for holder in fleet.control.status.joining if holder in self._slots]
        counted = {name for holder, name in self._slots.items() if holder not in self._joining}
        aside |= {self._slots[holder] for holder in self._joining} - counted
        self._lent: set[str] = set()
        self._members, self._out, self._aside = members, out, aside

        asked = {(c.repair, c.request.attempt, c.request.action) for c in claims}
        charges = {(item.repair, item.attempt, item.action): item for item in fleet.control.status.disruptions}
        self._disruptions = {
            key: item if item.ended_at or key in asked else item.replace(ended_at=now) for key, item in charges.items()
        }

    @cached_property
    def _node_counts(self) -> _NodeCounts:
        """A pass over the whole fleet, and so made only when someone asks for a new slot."""
        labels = sorted({domain.label for _, _, limits in self._all_limits() for domain in limits.domains})
        alike: dict[object, list[Member]] = defaultdict(list)
        for member in self._members.values():
            alike[(member.pool, *map(member.node.own_labels.get, labels)) if labels else member.pool].append(member)
        counts = _NodeCounts()
        for some in alike.values():
            ours = sum(1 for member in some if member.node.name in self._out and member.node.name not in self._aside)
            others = sum(1 for member in some if not _in_service(member) and member.node.name not in self._out)
            for group, _, _ in self._budgets(some[0]):
                counts.size[group] += len(some)
                counts.ours[group] += ours
                counts.others[group] += others
        return counts

    @cached_property
    def _pool_sizes(self) -> Counter[str | None]:
        sizes = Counter(member.pool for member in self._fleet.members.values())
        sizes[None] = len(self._fleet.members)
        return sizes

    def status(self) -> FleetStatus:
        hourly = any(limits.actions_per_hour is not None for _, _, limits in self._all_limits())
        kept = tuple(
            item
            for item in self._disruptions.values()
            if item.ended_at is None
            or (hourly and self._counts(item, _HOUR))
            or (item.action is ActionName.REPLACE and self._counts(item, _DAY))
        )
        return self._judged.replace(
            trips=tuple(self._trips),
            slots=self._slots,
            joining=tuple(self._joining),
            disruptions=kept,
            early_releases=self._early,
        )

    def cordon(self, claim: Claim) -> Denial | None:
        if claim.member.node.cordoned_by_us:
            return None
        if paused := self._paused():
            return paused
        if claim.repair not in self._slots and len(self._joining) < claim.spare and len(self._slots) < MAX_SLOTS:
            self._joining.append(claim.repair)
            self._slots[claim.repair] = claim.member.node.name
        if claim.repair in self._joining:
            return None  # it has never served, so its cordon takes nothing away, and a storm is no time to trust it
        if stop := self._stop(claim, excusable=claim.request.latched):
            return stop
        if claim.repair not in self._slots:
            if full := self._no_room(claim):
                return full
            self._count(claim, 1)
        self._trips = [
            trip.replace(excused=(*trip.excused, claim.repair))
            if applies(trip, claim.member, claim.request.faults) and claim.repair not in trip.excused
            else trip
            for trip in self._trips
        ]
        return None

    def lend(self, loan: Loan) -> Denial | None:
        names = [member.node.name for member in loan.members]
        if engaged := self._lent.intersection(names):
            return Denial(HeldBy.LIMIT, f"Another check has {min(engaged)}.")
        taken: list[Claim] = []
        for member in loan.members:
            claim = Claim(f"{loan.holder}/{member.node.name}", member, loan.request)
            needs_slot = not member.node.cordoned_by_us  # a node that a repair holds has its slot
            if denial := self._stop(claim, excusable=False) or (self._no_room(claim) if needs_slot else None):
                for one in taken:
                    self._count(one, -1)
                if taken and denial.by is HeldBy.LIMIT:
                    return Denial(denial.by, f"{denial.reason} A group of {len(names)} needs a slot for each.")
                return denial
            if needs_slot:
                self._count(claim, 1)
                taken.append(claim)
        self._lent.update(names)
        return None

    def _count(self, claim: Claim, slots: Literal[1, -1]) -> None:
        if slots > 0:
            self._slots[claim.repair] = claim.member.node.name
        else:
            del self._slots[claim.repair]
        for group, _, _ in self._budgets(claim.member):
            self._node_counts.ours[group] += slots
            self._node_counts.others[group] -= slots * (not _in_service(claim.member))

    def disrupt(self, claim: Claim, action: ActionName) -> Denial | None:
        if stop := self._stop(claim, excusable=False):
            return stop
        node, pool = claim.member.node.name, claim.member.pool
        attempt, charge = claim.request.attempt, (claim.repair, claim.request.attempt, action)
        if charge in self._disruptions and self._disruptions[charge].ended_at is None:
            return self._risks_quorum(claim, action, ())
        # An attempt that was interrupted and resumes is charged once.
        others = [item for other, item in self._disruptions.items() if other != charge]
        if denial := self._risks_quorum(claim, action, others):
            return denial
        for scope, key, limits in self._all_limits():
            if scope in (None, pool) and (denial := self._over_rate(action, others, scope, key, limits)):
                return denial
        self._disruptions[charge] = Disruption(
            repair=claim.repair, node=node, pool=pool, attempt=attempt, action=action
        )
        return None

    def release(self, claim: Claim) -> Denial | None:
        """A storm may not have shown yet, so no more nodes lose a pod early than it takes to open the breaker."""
        if (stop := self._stop(claim, excusable=False)) or claim.request.release != "early":
            return stop
        node = claim.member.node.name
        breakers = {pool: it.breaker for pool, _, it in self._all_limits() if "breaker" in it.model_fields_set}
        breakers[None] = self._policy.limits.breaker
        if node in self._early and self._early[node] > self._now - breakers[None].window:
            return None
        for pool in breakers.keys() & {None, claim.member.pool}:
            lately = [name for name, at in self._early.items() if at > self._now - breakers[pool].window]
            pools = [member.pool if (member := self._members.get(name)) else None for name in lately]
            if sum(pool in (None, theirs) for theirs in pools) >= breakers[pool].min_nodes:
                return Denial(HeldBy.SETTLE, "As many nodes as limits.breaker.minNodes have had pods released early.")
        oldest = self._now - max(breaker.window for breaker in breakers.values())
        self._early = {**{name: at for name, at in self._early.items() if at > oldest}, node: self._now}
        return None

    def _risks_quorum(self, claim: Claim, action: ActionName, others: Sequence[Disruption]) -> Denial | None:
        """etcd needs most of its members, so those that still run go down one at a time."""
        node = claim.member.node
        if action not in _TAKES_MACHINE_DOWN or not (node.ready and _is_control_plane(node)):
            return None
        going = {item.node for item in others if item.ended_at is None and item.action in _TAKES_MACHINE_DOWN}
        known = {**self._fleet.nodes, **{name: member.node for name, member in self._members.items()}}
        for name, peer in known.items():
            if name != node.name and _is_control_plane(peer) and (name in going or not peer.ready):
                state = "under repair" if name in going else "not Ready"
                return Denial(HeldBy.LIMIT, f"Control-plane nodes go down one at a time, and {name} is {state}.")
        return None

    def _paused(self) -> Denial | None:
        order = self._fleet.control.spec.paused
        return Denial(HeldBy.PAUSE, order.as_pause()) if order else None

    def _stop(self, claim: Claim, *, excusable: bool) -> Denial | None:
        if paused := self._paused():
            return paused
        for trip in self._trips:
            room = claim.repair in trip.excused or len(trip.excused) < EXCUSED_PER_TRIP
            excused = excusable and trip.cause == "not-ready" and room
            if not excused and applies(trip, claim.member, claim.request.faults):
                return Denial(
                    HeldBy.BREAKER, f"The breaker is open: {trip.reason}. `remediator breaker reset` closes it."
                )
        return None

    def _no_room(self, claim: Claim) -> Denial | None:
        if len(self._slots) >= MAX_SLOTS:
            return Denial(HeldBy.LIMIT, f"{MAX_SLOTS} nodes are out of service, which is the most we ever hold.")
        still_works = _in_service(claim.member) and not claim.request.work_lost
        for group, share, key in self._budgets(claim.member):
            limit = share.of(self._node_counts.size[group])
            if self._node_counts.ours[group] >= limit:
                return Denial(HeldBy.LIMIT, f"{key} allows {limit} out of service, and that many are.")
            if still_works and self._node_counts.ours[group] + self._node_counts.others[group] >= limit:
                return Denial(
                    HeldBy.LIMIT,
                    f"{key} allows {limit} out of service. This node still works, so those that are NotReady or "
                    "cordoned by others count too.",
                )
        return None

    def _over_rate(
        self, action: ActionName, others: list[Disruption], pool: str | None, key: str, limits: LimitSettings
    ) -> Denial | None:
        charged = [item for item in others if pool in (None, item.pool)]
        if limits.max_disrupting is not None:
            limit = limits.max_disrupting.of(self._pool_sizes[pool])
            if sum(item.ended_at is None for item in charged) >= limit:
                return Denial(HeldBy.RATE, f"{key}.maxDisrupting allows {limit} at a time, and that many are running.")
        hourly = limits.actions_per_hour
        if hourly is not None and sum(self._counts(item, _HOUR) for item in charged) >= hourly:
            return Denial(HeldBy.RATE, f"{key}.actionsPerHour ({hourly}) is used up.")
        if action is ActionName.REPLACE and (pool is None or "replacements_per_day" in limits.model_fields_set):
            replaced = sum(item.action is action and self._counts(item, _DAY) for item in charged)
            if replaced >= limits.replacements_per_day:
                return Denial(HeldBy.RATE, f"{key}.replacementsPerDay ({limits.replacements_per_day}) is used up.")
        return None

    def _counts(self, item: Disruption, period: timedelta) -> bool:
        return item.ended_at is None or item.ended_at > self._now - period

    def _all_limits(self) -> Iterator[tuple[str | None, str, LimitSettings]]:
        yield None, "limits", self._policy.limits
        for pool, limits in self._policy.pools.items():
            yield pool, f"pool {pool}'s limits", limits

    def _budgets(self, member: Member) -> Iterator[tuple[_Group, Share, str]]:
        for pool, key, limits in self._all_limits():
            if pool not in (None, member.pool):
                continue
            if pool is None or "max_unavailable" in limits.model_fields_set:
                yield (pool, "", ""), limits.max_unavailable, f"{key}.maxUnavailable"
            for domain in limits.domains:
                value, share = member.node.own_labels.get(domain.label), domain.max_unavailable
                if value is None:
                    # They may all be in one domain, and a percentage of one whose size is unknown is one node.
                    share = Share.parse(share.of(1))
                named = f"nodes without {domain.label}" if value is None else f"{domain.label}={value}"
                yield (pool, domain.label, value), share, f"{key}.domains ({named})"


def _is_control_plane(node: Node) -> bool:
    return any(node.labels.get(label, "false") != "false" for label in _CONTROL_PLANE)


def _in_service(member: Member) -> bool:
    return member.node.ready and not member.node.unschedulable
