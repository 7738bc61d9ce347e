"""The circuit breaker: many casualties at once mean a bad rule, a bad driver or a facility, not bad GPUs.

It counts managed nodes that newly have a critical fault, had a pod released early, or went NotReady, within its window,
whether or not an alert has arrived. Trips are stored, so they survive restarts. It cannot undo cordons made before the
storm showed in full.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from remediator.core.evidence.unhealthy_since import unhealthy_since
from remediator.core.model.cluster import Node
from remediator.core.model.faults import WITHDRAWN_FAULT, FaultKind
from remediator.core.model.fleet import FleetControl, FleetStatus, Trip
from remediator.core.model.record import Repair
from remediator.core.model.snapshot import Observation
from remediator.core.model.text import listed
from remediator.core.model.values import format_duration
from remediator.core.policy.resolved import FleetPolicy, Policy
from remediator.core.policy.settings import BreakerSettings

MAX_TRIPS = 100

TripScope = Literal["fleet", "pool", "domain", "fault"]


@dataclass(frozen=True, slots=True)
class Member:
    """A managed node."""

    node: Node
    pool: str | None = None


@dataclass(frozen=True, slots=True)
class Onset:
    at: datetime
    critical: bool = True  # one that only restarts pods counts just towards the trip for its own fault


@dataclass(frozen=True, slots=True)
class Fleet:
    control: FleetControl
    members: Mapping[str, Member]
    faults: Mapping[str, Mapping[str, Onset]]  # by node, then fault
    ours_down: frozenset[str] = frozenset()  # nodes that we are acting on, whose symptoms are expected
    nodes: Mapping[str, Node] = field(default_factory=dict)  # those that we do not manage, too


def onsets(
    observations: Sequence[Observation], policy: Policy, now: datetime, acting_since: datetime | None = None
) -> dict[str, Onset]:
    """When each of one node's faults that lead to disruption last began. What shows while we act on it is expected."""
    found: dict[str, Onset] = {}
    for seen in observations:
        remedy = policy.heeded(seen.fault)
        if remedy is None or not any(rung.disrupts for rung in remedy.ladder):
            continue
        began = max(seen.began, unhealthy_since(seen, observations, policy) + remedy.sustained)
        if (seen.failing or remedy.kind is FaultKind.EVENT) and began <= (acting_since or now):
            latest = max(began, found[seen.fault].at) if seen.fault in found else began
            found[seen.fault] = Onset(latest, remedy.critical)
    return found


def with_external_evidence(
    faults: Mapping[str, Mapping[str, Onset]], repairs: Iterable[Repair]
) -> dict[str, Mapping[str, Onset]]:
    """Adds what detectors and failed checks have reported, which no observation shows."""
    merged = dict(faults)
    for repair in repairs:
        acted = repair.status.attempts[0].started_at if repair.status.attempts else None
        hints = (hint for hint in repair.spec.findings if hint.source in ("detector", "check"))
        if found := {hint.fault: Onset(hint.received_at) for hint in hints if not acted or hint.received_at < acted}:
            merged[repair.spec.node_name] = {**merged.get(repair.spec.node_name, {}), **found}
    return merged


def judge(fleet: Fleet, policy: FleetPolicy, now: datetime) -> FleetStatus:
    status, reset = fleet.control.status, fleet.control.spec.breaker_reset
    trips = {(trip.scope, trip.name): trip for trip in status.trips}
    if reset and reset.at != status.reset_seen:
        # Resetting a closed breaker must not make it forget a storm that is building.
        status = status.replace(reset_seen=reset.at, counts_from=now if trips else status.counts_from)
        trips = {}
    active = set()
    for found in _within_cap(_trips(fleet, policy, status.counts_from, set(trips), now), set(trips)):
        key = found.scope, found.name
        active.add(key)
        if key not in trips or (trips[key].cause, found.cause) == ("not-ready", "faults"):
            trips[key] = found
        elif trips[key].cause == "not-ready":
            trips[key] = trips[key].replace(last_casualty_at=max(found.last_casualty_at, trips[key].last_casualty_at))
    still_open = tuple(
        trip
        for key, trip in trips.items()
        if _settings(trip, policy).enabled
        and (trip.cause == "faults" or key in active or now < trip.last_casualty_at + _settings(trip, policy).calm)
    )
    open_keys = {(trip.scope, trip.name) for trip in still_open}
    if closed := tuple(trip for trip in status.trips if (trip.scope, trip.name) not in open_keys):
        status = status.replace(closed_at=now, last_closed=closed)
    return status.replace(trips=still_open, breaker="open" if still_open else "closed")


def _within_cap(found: Iterable[Trip], tripped: Iterable[tuple[TripScope, str]]) -> Iterator[Trip]:
    """A trip that the record has no room for must still hold its nodes, so it opens the breaker for the fleet."""
    kept = {key for key in tripped if key[0] != "fleet"}
    for trip in found:
        if trip.scope != "fleet" and len(kept) < MAX_TRIPS:
            kept.add((trip.scope, trip.name))
        if trip.scope == "fleet" or (trip.scope, trip.name) in kept:
            yield trip
        else:
            yield trip.replace(scope="fleet", name="", reason=f"{MAX_TRIPS} trips are open, and {trip.reason}")


def applies(trip: Trip, member: Member, faults: Sequence[str]) -> bool:
    if trip.scope == "domain":
        label, _, value = trip.name.partition("=")
        return member.node.own_labels.get(label) == value
    if (trip.scope, trip.name) == ("fault", WITHDRAWN_FAULT):
        return set(faults) == {WITHDRAWN_FAULT}  # it also comes along with nearly every real Xid
    return trip.scope == "fleet" or trip.name in (faults if trip.scope == "fault" else [member.pool])


def _settings(trip: Trip, policy: FleetPolicy) -> BreakerSettings:
    return (policy.pools.get(trip.name, policy.limits) if trip.scope == "pool" else policy.limits).breaker


def _trips(
    fleet: Fleet, policy: FleetPolicy, counts_from: datetime | None, tripped: set[tuple[TripScope, str]], now: datetime
) -> Iterator[Trip]:
    def start(settings: BreakerSettings) -> datetime:
        return max(now - settings.window, counts_from or now - settings.window)

    for scope, name, members, settings in _groups(fleet, policy):
        faulty, down = _casualties(fleet, members, start(settings))
        threshold = max(settings.min_nodes, settings.threshold.of(len(members)))
        hit = faulty | down
        if len(hit) >= threshold:
            # Nodes that recover must not turn a trip by NotReady into one that needs a person.
            by_not_ready = len(faulty) < threshold and (len(down) >= threshold or (scope, name) in tripped)
            yield Trip(
                scope=scope,
                name=name,
                cause="not-ready" if by_not_ready else "faults",
                reason=f"{len(hit)} of {len(members)} nodes in {name or 'the fleet'} failed within "
                f"{format_duration(settings.window)} ({len(faulty)} with a critical fault, {len(down)} NotReady; it "
                f"opens at {threshold}): {listed(sorted(hit))}",
                opened_at=now,
                last_casualty_at=max(hit.values()),
            )
    if policy.limits.breaker.enabled:
        yield from _same_fault_trips(fleet, policy.limits.breaker, start(policy.limits.breaker), now)


def _groups(fleet: Fleet, policy: FleetPolicy) -> Iterator[tuple[TripScope, str, list[Member], BreakerSettings]]:
    everyone = list(fleet.members.values())
    if policy.limits.breaker.enabled:
        yield "fleet", "", everyone, policy.limits.breaker
        domains = defaultdict(list)
        all_limits = [policy.limits, *policy.pools.values()]
        named = {label for limits in all_limits for label in limits.breaker.domains}
        for label in sorted(named | {domain.label for limits in all_limits for domain in limits.domains}):
            for member in everyone:
                if label in member.node.own_labels:
                    domains[f"{label}={member.node.own_labels[label]}"].append(member)
        for name, members in domains.items():
            yield "domain", name, members, policy.limits.breaker
    for pool, limits in policy.pools.items():
        if "breaker" in limits.model_fields_set and limits.breaker.enabled:
            yield "pool", pool, [member for member in everyone if member.pool == pool], limits.breaker


def _casualties(
    fleet: Fleet, members: list[Member], since: datetime
) -> tuple[dict[str, datetime], dict[str, datetime]]:
    faulty, down, released = {}, {}, fleet.control.status.early_releases
    for member in members:
        node = member.node
        if node.ready and node.name not in fleet.faults and node.name not in released:
            continue
        # One job's bug can have a GPU withdrawn on each of its nodes.
        faults = (onset for fault, onset in fleet.faults.get(node.name, {}).items() if fault != WITHDRAWN_FAULT)
        began = max([released.get(node.name, since), *(onset.at for onset in faults if onset.critical)])
        if began > since:
            faulty[node.name] = began
        expected = node.name in fleet.ours_down or node.leaving
        if not node.ready and node.ready_changed and node.ready_changed > since and not expected:
            down[node.name] = node.ready_changed
    return faulty, down


def _same_fault_trips(fleet: Fleet, settings: BreakerSettings, since: datetime, now: datetime) -> Iterator[Trip]:
    nodes: dict[str, dict[str, datetime]] = defaultdict(dict)
    for node, faults in fleet.faults.items():
        for fault, onset in faults.items():
            if onset.at > since and node in fleet.members:
                nodes[fault][node] = onset.at
    for fault, hit in sorted(nodes.items()):
        if len(hit) >= settings.same_fault:
            yield Trip(
                scope="fault",
                name=fault,
                cause="faults",
                reason=f"{len(hit)} nodes got {fault} within {format_duration(settings.window)} (it opens at "
                f"{settings.same_fault}): {listed(sorted(hit))}",
                opened_at=now,
                last_casualty_at=max(hit.values()),
            )
