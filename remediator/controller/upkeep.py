"""Looks up what has been done to a machine, for the few events whose handling depends on it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from math import ceil, isfinite

from remediator.catalog import Queries
from remediator.catalog.fault import Scope
from remediator.clients.prometheus import Prometheus
from remediator.controller.history import Checks, batches
from remediator.core.evidence import ALERT_LAG
from remediator.core.sightings import moment
from remediator.core.snapshot import Sighting
from remediator.core.spent import OLD
from remediator.core.upkeep import Upkeep, gaps_in

# Both readings are by the node's clock, so their difference does not depend on it.
_BOOTED = "timestamp(node_time_seconds) - (node_time_seconds - node_boot_time_seconds) > 0 < time()"
_CORDONED = "timestamp(kube_node_spec_unschedulable) * (kube_node_spec_unschedulable == bool 1)"
_MOST_STEPS = 240


async def with_upkeep(
    prometheus: Prometheus,
    queries: Queries,
    checks: Checks,
    stale_after: timedelta,
    matters: Callable[[str, Sighting], bool],
) -> Mapping[str, tuple[Sighting, ...]]:
    # Nothing can have been done about an event that has only just shown, and its cordon must not wait.
    latest = moment(checks.at - 2 * checks.interval)
    since = {
        node: min(times)
        for node, sightings in checks.sightings.items()
        if (times := [seen.occurred for seen in sightings if seen.occurred < latest and matters(node, seen)])
    }
    found = dict(checks.sightings)
    for nodes in batches(sorted(since)):
        age = min(moment(checks.at) - min(since[node] for node in nodes), OLD)
        for node, upkeep in (await _read(prometheus, queries, nodes, checks, age, stale_after)).items():
            found[node] = tuple(replace(seen, upkeep=upkeep) for seen in found[node])
    return found


async def _read(
    prometheus: Prometheus,
    queries: Queries,
    nodes: Sequence[str],
    checks: Checks,
    age: timedelta,
    stale_after: timedelta,
) -> dict[str, Upkeep]:
    async def times(scope: Scope, template: str) -> dict[str, float]:
        answer = await prometheus.query(queries.on_nodes(nodes, scope, template), checks.at)
        return {one.labels.get("node", ""): one.value for one in answer.series if isfinite(one.value)}

    fresh = f"timestamp(node_time_seconds) > time() - {stale_after.total_seconds():.0f}"
    booted = await times(Scope.HOST, f"({_BOOTED}) and ({fresh})")
    seconds = ceil(age.total_seconds())
    step = ceil(max(checks.interval, seconds / _MOST_STEPS))
    cordoned = await times(Scope.NODE, f"max_over_time(({_CORDONED})[{seconds}s:{step}s])")
    # The gap of a reboot can come before the event, too.
    reporting = (
        await prometheus.query(f"{queries.reporting(nodes)}[{seconds + ALERT_LAG.seconds}s]", checks.at)
    ).series
    # Of two replicas' series, the fuller one is kept.
    readings = {
        one.labels["node"]: [moment(at) for at, gpus in one.samples if gpus > 0]
        for one in sorted(reporting, key=lambda one: len(one.samples))
    }
    return {
        node: Upkeep(
            booted=moment(booted[node]) if node in booted else None,
            cordoned=moment(cordoned[node]) if node in cordoned else None,
            gaps=gaps_in(readings.get(node, ())),
        )
        for node in nodes
    }
