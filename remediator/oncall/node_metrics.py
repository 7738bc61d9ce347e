"""What Prometheus and Alertmanager know of one node's faults, now."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from math import isfinite

from remediator.catalog import Catalog
from remediator.catalog.compiler import CHECK, later_names
from remediator.catalog.entries import is_own
from remediator.catalog.fault import Fault, Scope
from remediator.catalog.needs import needs, source_of
from remediator.catalog.promql import either, narrow, one_of, quote, with_label
from remediator.catalog.thresholds import Threshold, thresholds
from remediator.catalog.xids import XID_CHECK, check_behind, code_of
from remediator.clients.prometheus import Prometheus, PrometheusError, Series

_QUERIES_AT_ONCE = 4
_TAG = "asked_for"


@dataclass(slots=True)
class Seen:
    """Of one fault."""

    fault: Fault  # as the rules tune it for this node
    override: int | None
    evaluated: bool = False
    failing: list[Series] = field(default_factory=list)
    alerts: list[Series] = field(default_factory=list)  # the value is when each began to pend
    held: bool = False
    would_fail: bool = False
    lacks: Sequence[str] = ()  # metrics
    readings: list[tuple[Threshold, Series]] = field(default_factory=list)
    error: str | None = None


class NodeMetrics:
    def __init__(self, prometheus: Prometheus, catalog: Catalog, node: str) -> None:
        self._prometheus, self._catalog, self._node = prometheus, catalog, node
        self._compiler, self._queries = catalog.compiler, catalog.queries
        self._asking = asyncio.Semaphore(_QUERIES_AT_ONCE)

    async def read(self, only: str | None) -> dict[str, Seen]:
        """By default of every fault of a node, but of Xids only those that show or are counted."""
        own = f"node={quote(self._node)}"
        found = await self._ask(self._compiler.finish(f'{CHECK}{{{own}}} or {CHECK}{{node=""}}'))
        failing = _by(found, "fault")
        cluster = [f"{label}={quote(value)}" for label, value in self._compiler.telemetry.cluster.items()]
        alerts = _by(await self._ask(narrow(f"ALERTS_FOR_STATE{{{one_of('node', [self._node])}}}", *cluster)), "fault")
        names = [only] if only else self._worth_asking([*failing, *alerts])
        entries = {name: entry for name in names if (entry := self._catalog.entry(name))}
        seen = await self._as_tuned(entries)
        evaluated = _by(failing[""], "check")
        for name, one in seen.items():
            one.evaluated, one.failing, one.alerts = check_behind(name) in evaluated, failing[name], alerts[name]
        watched = {name: one for name, one in seen.items() if one.fault.enabled and one.fault.scope is not Scope.FLEET}
        shipped = {name: one for name, one in watched.items() if not is_own(name, one.fault)}
        await self._find_lacks(shipped)
        await asyncio.gather(*(self._look_closer(name, one) for name, one in watched.items() if not one.lacks))
        return seen

    def _worth_asking(self, showing: Iterable[str]) -> list[str]:
        faults = self._catalog.faults
        counted = (name for name, it in faults.items() if not code_of(name) or float(it.parameters["times"]) > 1)
        of_nodes = [name for name in counted if faults[name].scope is not Scope.FLEET]
        return list(dict.fromkeys([*of_nodes, *(name for name in showing if code_of(name))]))

    async def _as_tuned(self, entries: Mapping[str, Fault]) -> dict[str, Seen]:
        """By the labels that the rules see, which need not be the Node's."""
        nodes = self._compiler.overrides.nodes
        covering = await self._having(nodes(override) for it in entries.values() for override in it.overrides)
        seen = {}
        for name, entry in entries.items():
            at = next((at for at, override in enumerate(entry.overrides) if nodes(override) in covering), None)
            seen[name] = Seen(entry.variants[-1 if at is None else at], at)
        return seen

    async def _having(self, queries: Iterable[str]) -> set[str]:
        """Those of these queries by node that have this one."""
        asked = list(dict.fromkeys(queries))
        tagged = either(with_label(f"group by (node) ({it})", _TAG, str(at)) for at, it in enumerate(asked))
        found = await self._ask(self._queries.only([self._node], tagged)) if asked else []
        return {asked[int(series.labels[_TAG])] for series in found}

    async def _find_lacks(self, seen: Mapping[str, Seen]) -> None:
        shared = self._catalog.faults[XID_CHECK]
        wanted = {name: needs(self._catalog, shared if code_of(name) else one.fault) for name, one in seen.items()}
        asked = {(metric, need.scope) for each in wanted.values() for need in each for metric in need.metrics}
        of_gpus = sorted(metric for metric, _ in asked if source_of(metric) == "dcgm")
        there = await self._exported(of_gpus) if of_gpus else set()
        kept = ", ".join((*self._compiler.telemetry.host_labels, "instance"))
        for scope in (Scope.NODE, Scope.HOST):
            if names := sorted(metric for metric, its in asked if its is scope and metric not in of_gpus):
                tagged = either(with_label(f"group by ({kept}) ({name})", _TAG, name) for name in names)
                there |= await self._tags(scope, tagged)
        for name, each in wanted.items():
            seen[name].lacks = [need.metrics[0] for need in each if there.isdisjoint(need.metrics)]

    async def _exported(self, fields: Iterable[str]) -> set[str]:
        """One selector for all of dcgm-exporter's, and one metric to show that this exporter is believed."""
        names = {name: field for field in fields for name in (field, *later_names(field))}
        selector = f"{{{one_of('__name__', names)}, {one_of('job', self._compiler.telemetry.jobs_of('dcgm'))}}}"
        named = f'label_replace({selector}, "{_TAG}", "$1", "__name__", "(.+)")'
        found = await self._tags(Scope.GPU, f"{named} or {with_label('$readings', _TAG, 'believed')}")
        return {names[name] for name in found if name in names} if "believed" in found else set()

    async def _tags(self, scope: Scope, query: str) -> set[str]:
        return set(_by(await self._ask(self._queries.on_nodes([self._node], scope, query, _TAG)), _TAG))

    async def _look_closer(self, name: str, seen: Seen) -> None:
        """One fault's query that Prometheus refuses must not hide the others."""
        fault, nodes, compiler, queries = seen.fault, [self._node], self._compiler, self._queries
        try:
            for threshold in thresholds(name, fault, compiler):
                found = await self._ask(queries.readings(nodes, fault, threshold))
                seen.readings += [(threshold, series) for series in found if isfinite(series.value)]
            if is_own(name, fault) and not await self._ask(compiler.finish(queries.seen(name, nodes))):
                seen.lacks = queries.metrics_of(name)
            if fault.held_back and (await self._having([compiler.expand(fault.held_back, fault.parameters)])):
                seen.held, seen.would_fail = True, bool(await self._having([compiler.results(fault)]))
        except PrometheusError as error:
            seen.error = str(error)

    async def _ask(self, query: str) -> list[Series]:
        async with self._asking:
            return (await self._prometheus.query(query)).series


def _by(found: Iterable[Series], label: str) -> dict[str, list[Series]]:
    grouped: dict[str, list[Series]] = defaultdict(list)
    for series in found:
        grouped[series.labels.get(label, "")].append(series)
    return grouped
