"""The remediator's own metrics. Gauges about the fleet come from the leader alone, so that sums are right."""

from collections import Counter as Tally
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from prometheus_client import Counter, Gauge
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from remediator.controller.objects import now
from remediator.controller.state import State
from remediator.core.record import HeldBy, Phase, Repair, RepairStatus

ALERTS = Counter("gpu_remediator_webhook_alerts", "Alerts received, by what became of them.", ["result"])
REQUESTS = Counter("gpu_remediator_webhook_requests", "Webhook requests, by status code.", ["code"])
ENDED = Counter("gpu_remediator_repairs_ended", "Repairs that ended, by phase.", ["phase"])
ATTEMPTS = Counter("gpu_remediator_attempts", "Finished attempts.", ["action", "outcome"])
PASS_ERRORS = Counter("gpu_remediator_pass_errors", "Passes over a repair that failed and were retried.")
LEADER = Gauge("gpu_remediator_leader", "1 on the replica that holds the Lease.")
CONFIG_OK = Gauge("gpu_remediator_config_valid", "0 while the config file is refused and the last good one applies.")
EVIDENCE_OK = Gauge("gpu_remediator_evidence_available", "0 while the leader gets no usable answer from Prometheus.")


def count_progress(repair: Repair, status: RepairStatus) -> None:
    if status.phase.ended:
        ENDED.labels(status.phase).inc()
    finished = sum(attempt.outcome is not None for attempt in repair.status.attempts)
    for attempt in status.attempts[finished:]:
        if attempt.outcome:
            ATTEMPTS.labels(attempt.action, attempt.outcome).inc()


class FleetCollector(Collector):
    def __init__(self, state: State, leading: Callable[[], bool]) -> None:
        self._state, self._leading = state, leading

    def collect(self) -> Iterable[Metric]:
        state, fleet = self._state, self._state.fleet
        if not self._leading() or state.problem or fleet is None:
            return
        repairs = list(state.open.values())
        phases = Tally(repair.status.phase for repair in repairs)
        held = Tally(repair.status.held_by for repair in repairs)
        out = [repair for repair in repairs if repair.name in fleet.status.slots]
        yield _gauge("repairs", "Open repairs.", ["phase"], {(p,): phases[p] for p in Phase if not p.ended})
        yield _gauge("repairs_held", "Open repairs, by what holds them.", ["by"], {(by,): held[by] for by in HeldBy})
        yield _gauge("managed_nodes", "Nodes that the config covers.", [], {(): len(state.members)})
        yield _gauge("slots_used", "Nodes that we hold out of service.", [], {(): len(fleet.status.slots)})
        waiting = sum(repair.status.waits_on_person for repair in out)
        yield _gauge("slots_waiting_on_people", "Of those, the ones that wait for a person.", [], {(): waiting})
        yield _gauge("paused", "1 while paused.", [], {(): fleet.spec.paused is not None})
        trips = {(trip.scope, trip.name, trip.cause): 1.0 for trip in fleet.status.trips}
        yield _gauge("breaker_open", "1 for each open trip of the breaker.", ["scope", "name", "cause"], trips)
        overdue = {
            (repair.spec.node_name, status.phase, str(_is_urgent(status)).lower()): (now() - since).total_seconds()
            for repair in repairs
            if (since := (status := repair.status).waiting_since) and (_is_urgent(status) or status.reminded_at)
        }
        text = "Time spent waiting, for each repair that is stuck (urgent) or has had a reminder."
        yield _gauge("repair_overdue_seconds", text, ["repair_node", "phase", "urgent"], overdue)


def _is_urgent(status: RepairStatus) -> bool:
    stuck_draining = status.held_by is HeldBy.DRAIN and status.waits_on_person
    return status.phase is Phase.NEEDS_ATTENTION or status.held_by is HeldBy.STUCK or stuck_draining


def _gauge(name: str, text: str, labels: list[str], values: Mapping[Any, float]) -> Metric:
    family = GaugeMetricFamily(f"gpu_remediator_{name}", text, labels=labels)
    for label_values, value in values.items():
        family.add_metric(label_values, value)
    return family
