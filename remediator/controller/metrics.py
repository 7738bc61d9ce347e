"""The remediator's own metrics. Gauges about the fleet come from the leader alone, so that sums are right."""

import time
from collections import Counter as Tally
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import product
from typing import Any

from prometheus_client import Counter, Gauge, Histogram, disable_created_metrics
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from remediator.controller.kube.objects import now
from remediator.controller.kube.records import UnreadableCheck, UnreadableFleet, UnreadableRepair
from remediator.controller.kube.state import State
from remediator.core.limits.unmatched import unmatched_settings
from remediator.core.model.cluster import Node
from remediator.core.model.faults import ActionName
from remediator.core.model.fleet import FleetControl
from remediator.core.model.record import HeldBy, JobState, Outcome, Phase, Repair, RepairStatus
from remediator.core.node.condition import left_cordoned

PREFIX = "gpu_remediator_"
STAGES = ("detect", "isolate", "recover", "return")

_MOST_BLIND_NAMED = 50
_LONGEST_SCRAPE_GAP_SECONDS = 300
_STAGE_BUCKETS = (5, 15, 30, 60, 120, 300, 600, 1200, 1800, 3600, 7200, 14400, 43200, 86400, 259200, 604800)

disable_created_metrics()  # type: ignore[no-untyped-call]

ALERTS = Counter(f"{PREFIX}webhook_alerts", "Alerts received, by what became of them.", ["result"])
REQUESTS = Counter(f"{PREFIX}webhook_requests", "Webhook requests, by status code.", ["code"])
HEARTBEAT = Gauge(f"{PREFIX}heartbeat_timestamp_seconds", "When this replica last got the heartbeat alert, or 0.")
ENDED = Counter(f"{PREFIX}repairs_ended", "Repairs that ended, by phase.", ["phase"])
ATTEMPTS = Counter(f"{PREFIX}attempts", "Attempts whose action is over, by whether it ran.", ["action", "outcome"])
RESULTS = Counter(
    f"{PREFIX}attempt_results",
    "Attempts by their effect: `cured` once the node passed validation, `failed` if that or the action failed.",
    ["action", "result"],
)
STAGE_SECONDS = Histogram(
    f"{PREFIX}repair_stage_seconds",
    "Time from a critical fault's first sample to its confirmation (`detect`), the cordon (`isolate`), "
    "the end of the action that cured it (`recover`), and the node's return to service (`return`).",
    ["stage"],
    buckets=_STAGE_BUCKETS,
)
STALL_SECONDS = Histogram(
    f"{PREFIX}job_stall_seconds",
    "Time from a job's stop until it was `Running` again, `Finished`, `Lost`, or given up as `Unknown`.",
    ["outcome"],
    buckets=_STAGE_BUCKETS,
)
OUT_OF_SERVICE = Counter(
    f"{PREFIX}out_of_service_gpu_seconds", "`gpus_out_of_service` over time, added up by the leader when it is scraped."
)
NOTIFICATIONS = Counter(f"{PREFIX}notifications", "Messages `sent`, and tries that `failed`.", ["receiver", "result"])
PASS_ERRORS = Counter(f"{PREFIX}pass_errors", "Passes over a repair that failed and were retried.")
LEADER = Gauge(f"{PREFIX}leader", "1 on the replica that holds the Lease.")
CONFIG_OK = Gauge(f"{PREFIX}config_valid", "0 while the config file is refused and the last good one applies.")
EVIDENCE_OK = Gauge(f"{PREFIX}evidence_available", "0 while the leader gets no usable answer from Prometheus.")
# Since when, on the monotonic clock, each managed node has had no GPU readings.
BLIND_SINCE: dict[str, float] = {}

# Prometheus cannot see the first rise of a series that begins at 1.
_ACTIONS = [action for action in ActionName if action.disrupts]
for _metric, _values in (
    (ENDED, product(phase for phase in Phase if phase.ended)),
    (ATTEMPTS, product(_ACTIONS, Outcome)),
    (RESULTS, product(_ACTIONS, ("cured", "failed"))),
    (STAGE_SECONDS, product(STAGES)),
    (STALL_SECONDS, product(state for state in JobState if state.ended)),
):
    for _labels in _values:
        _metric.labels(*_labels)


def count_progress(repair: Repair, status: RepairStatus) -> None:
    before = repair.status
    over = {(job.key, job.stopped_at) for job in before.stopped_jobs if job.ended_at}
    for job in status.stopped_jobs:
        if job.ended_at and (job.key, job.stopped_at) not in over:
            STALL_SECONDS.labels(job.state).observe(max(0, (job.ended_at - job.stopped_at).total_seconds()))
    if before.phase.ended:
        return
    if status.phase.ended:
        ENDED.labels(status.phase).inc()
    earlier = {attempt.id: attempt for attempt in before.attempts}
    for attempt in status.attempts:
        old = earlier.get(attempt.id)
        if attempt.outcome and not (old and old.outcome):
            ATTEMPTS.labels(attempt.action, attempt.outcome).inc()
            if attempt.outcome is Outcome.FAILED:
                RESULTS.labels(attempt.action, "failed").inc()
        if attempt.validated is not None and (old is None or old.validated is None) and attempt.outcome is Outcome.DONE:
            RESULTS.labels(attempt.action, "cured" if attempt.validated else "failed").inc()
    passed = stage_times(before)
    for stage, seconds in stage_times(status).items():
        if stage not in passed:
            STAGE_SECONDS.labels(stage).observe(seconds)


def stage_times(status: RepairStatus) -> dict[str, float]:
    faults = [item for item in status.evidence if item.confirmed_at and item.severity == "critical"]
    # An event's `occurred_at` moves on when it happens again.
    onsets = [min(item.occurred_at or item.confirmed_at, item.confirmed_at) for item in faults if item.confirmed_at]
    if not onsets:
        return {}
    returned = status.phase is Phase.SUCCEEDED
    moments: tuple[datetime | None, ...] = (
        min(item.confirmed_at for item in faults if item.confirmed_at),
        status.cordoned_at,
        status.attempts[-1].finished_at if returned and status.attempts else None,
        status.ended_at if returned else None,
    )
    return {stage: max(0, (at - min(onsets)).total_seconds()) for stage, at in zip(STAGES, moments, strict=True) if at}


@dataclass(frozen=True, slots=True)
class FleetGauge:
    text: str
    labels: tuple[str, ...] = ()

    def family(self, name: str, values: float | Mapping[Any, float]) -> Metric:
        """`values` is one number, or one for each tuple of label values."""
        family = GaugeMetricFamily(PREFIX + name, self.text, labels=self.labels)
        for labels, value in values.items() if isinstance(values, Mapping) else [((), values)]:
            family.add_metric(labels, value)
        return family


FLEET_GAUGES = {
    "cannot_act": FleetGauge(
        "1 for each thing that keeps the leader from acting, or a second installation from leading.", ("cause",)
    ),
    "unreadable": FleetGauge("1 for each open record, Node or Job that cannot be read.", ("kind", "name")),
    "left_cordoned": FleetGauge("1 for each node that is still cordoned after its repair is over.", ("repair_node",)),
    "repairs": FleetGauge("Open repairs.", ("phase",)),
    "repairs_held": FleetGauge("Open repairs, by what holds them.", ("by",)),
    "repair_info": FleetGauge("1 for each open repair.", ("repair_node", "phase", "faults", "action", "held_by")),
    "repair_overdue_seconds": FleetGauge(
        "Time spent waiting, for each repair that is stuck or has had a reminder. `urgent` is `true` if it pages, and "
        "`ticket` if it is parked, or stuck after its fault's one page.",
        ("repair_node", "phase", "urgent"),
    ),
    "stalled_gpus": FleetGauge(
        "GPUs of each job that a fault or a drain has stopped, until it runs again. `urgent` ones page.",
        ("repair_node", "workload", "state", "cause", "command", "urgent"),
    ),
    "managed_nodes": FleetGauge("Nodes that the config covers."),
    "managed_gpus": FleetGauge("Their GPUs, by their pool's mode.", ("pool", "mode")),
    "gpus_out_of_service": FleetGauge("GPUs on the nodes that we have cordoned, parked ones included.", ("pool",)),
    "parked_nodes": FleetGauge("Nodes that are drained and wait for their vendor."),
    "parked_limit": FleetGauge("How many `limits.maxParked` allows."),
    "slots_used": FleetGauge("Nodes that we hold out of service."),
    "slots_limit": FleetGauge("How many `limits.maxUnavailable` allows."),
    "slots_waiting_on_people": FleetGauge("Nodes that use a slot and wait for a person."),
    "blind_nodes": FleetGauge("Managed nodes that are Ready and not under repair, and have no GPU readings."),
    "node_blind_seconds": FleetGauge(f"For how long, for the {_MOST_BLIND_NAMED} longest.", ("repair_node",)),
    "unmatched_settings": FleetGauge("Safety settings that match no node, or miss some. `status` names them."),
    "paused": FleetGauge("1 while paused."),
    "breaker_open": FleetGauge("1 for each open trip of the breaker.", ("scope", "name", "cause")),
    "breaker_trips": FleetGauge("The number of open trips; 0 while the breaker is closed."),
}

Readings = Iterator[tuple[str, float | Mapping[Any, float]]]


class FleetCollector(Collector):
    def __init__(self, state: State, leading: Callable[[], bool]) -> None:
        self._state, self._leading = state, leading
        self._scraped_at: float | None = None

    def collect(self) -> Iterable[Metric]:
        state, fleet = self._state, self._state.fleet
        last, self._scraped_at = self._scraped_at, None
        if self._leading() or state.other_installation:
            yield FLEET_GAUGES["cannot_act"].family("cannot_act", {(cause,): 1 for cause in state.cannot_act})
            yield FLEET_GAUGES["unreadable"].family("unreadable", dict.fromkeys(_unreadable(state), 1))
        if not self._leading() or state.problem or fleet is None:
            return
        repairs, self._scraped_at = list(state.open.values()), time.monotonic()
        jobs = _of_jobs(state.repairs.items.values(), now())
        for name, values in (*_of_repairs(repairs), *jobs, *_of_nodes(state), *_of_limits(state, fleet, repairs)):
            yield FLEET_GAUGES[name].family(name, values)
        if last is not None:
            out = sum(_gpu_count(member.node) for member in state.members.values() if member.node.cordoned_by_us)
            OUT_OF_SERVICE.inc(out * min(self._scraped_at - last, _LONGEST_SCRAPE_GAP_SECONDS))


def _unreadable(state: State) -> Iterator[tuple[str, str]]:
    yield from (("NodeRepair", name) for name, it in state.open.items() if isinstance(it, UnreadableRepair))
    yield from (("NodeCheck", name) for name, it in state.checks.open.items() if isinstance(it, UnreadableCheck))
    yield from (("FleetControl", name) for name, it in state.fleets.items.items() if isinstance(it, UnreadableFleet))
    yield from (
        ("Node", name) for name, it in state.nodes.items.items() if it.our_changes and it.our_changes.unreadable
    )
    caches = {"NodeRepair": state.repairs.unreadable, "NodeCheck": state.checks.records.unreadable}
    caches |= {"Node": state.nodes.unreadable, "Job": state.jobs.unreadable | state.checks.jobs.unreadable}
    yield from ((kind, name) for kind, names in caches.items() for name in names)


def _of_repairs(repairs: list[Repair]) -> Readings:
    statuses = [(repair.spec.node_name, repair.status) for repair in repairs]
    phases, held = Tally(status.phase for _, status in statuses), Tally(status.held_by for _, status in statuses)
    yield "repairs", {(phase,): phases[phase] for phase in Phase if not phase.ended}
    yield "repairs_held", {(by,): held[by] for by in HeldBy}
    yield (
        "repair_info",
        {(node, it.phase, it.summary, it.plan.action if it.plan else "", it.held_by or ""): 1 for node, it in statuses},
    )
    yield (
        "repair_overdue_seconds",
        {
            (
                node,
                status.phase,
                "true" if status.pages else "ticket" if status.is_stuck else "false",
            ): waited.total_seconds()
            for node, status in statuses
            if (waited := overdue(status, now())) is not None
        },
    )
    yield "parked_nodes", sum(status.is_parked for _, status in statuses)


def _of_jobs(repairs: Iterable[Repair], at: datetime) -> Readings:
    yield (
        "stalled_gpus",
        {
            (repair.spec.node_name, job.key, job.state, job.cause, job.command, str(job.pages(at)).lower()): job.gpus
            for repair in repairs
            for job in repair.status.stopped_jobs
            if job.ended_at is None
        },
    )


def overdue(status: RepairStatus, at: datetime) -> timedelta | None:
    if status.is_stuck and not status.is_parked and status.job_will_page:
        return None  # the job's page speaks for it
    since = status.parked_at if status.is_parked else status.waiting_since
    return at - since if since and (status.is_stuck or status.reminded_at) else None


def _of_nodes(state: State) -> Readings:
    gpus: Tally[tuple[str, str]] = Tally()
    out: Tally[tuple[str]] = Tally()
    modes: dict[str | None, str] = {}
    for member in state.members.values():
        node, pool = member.node, member.pool
        if pool not in modes:
            modes[pool] = state.policies.for_node(node).settings.mode
        count = _gpu_count(node)
        gpus[pool or "", modes[pool]] += count
        out[(pool or "",)] += count * node.cordoned_by_us
    yield "left_cordoned", {(name,): 1 for name, node in state.nodes.items.items() if left_cordoned(node)}
    yield "managed_nodes", len(state.members)
    yield "managed_gpus", gpus
    yield "gpus_out_of_service", out
    longest = sorted(BLIND_SINCE.items(), key=lambda item: item[1])[:_MOST_BLIND_NAMED]
    yield "blind_nodes", len(BLIND_SINCE)
    yield "node_blind_seconds", {(node,): time.monotonic() - since for node, since in longest}


def _gpu_count(node: Node) -> int:
    """The label counts cards, and outlasts a reboot. Capacity counts slices, and drops with the device plugin."""
    label = node.own_labels.get("nvidia.com/gpu.count", "")
    return int(label) if label.isdecimal() and len(label) < 5 else sum(node.capacity.values())


def _of_limits(state: State, fleet: FleetControl, repairs: list[Repair]) -> Readings:
    slots, trips = fleet.status.slots, fleet.status.trips
    yield "slots_used", len(slots)
    yield "slots_limit", state.policies.fleet.limits.max_unavailable.of(len(state.members))
    yield "parked_limit", state.policies.fleet.limits.max_parked.of(len(state.members))
    yield "slots_waiting_on_people", sum(repair.status.waits_on_person for repair in repairs if repair.name in slots)
    yield "unmatched_settings", len(unmatched_settings(state.policies.fleet, state.members.values()))
    yield "paused", fleet.spec.paused is not None
    yield "breaker_open", {(trip.scope, trip.name, trip.cause): 1 for trip in trips}
    yield "breaker_trips", len(trips)
