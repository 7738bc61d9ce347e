"""Turns a catalog entry's query into PromQL for one site: its labels, its cluster, every exporter generation."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial

from remediator.catalog import library, trust
from remediator.catalog.fault import Fault, Scope, parameter_promql
from remediator.catalog.overrides import Overrides, PoolName
from remediator.catalog.promql import (
    NOTHING,
    Selection,
    either,
    first_label,
    labels_made,
    narrow,
    one_of,
    quote,
    rewrite,
)
from remediator.catalog.telemetry import Telemetry, kube_label
from remediator.catalog.template import Deferred, Macro, Names, expand, unknown
from remediator.catalog.xids import XID_CHECK, code_of
from remediator.core.model.cluster import JOBS_NAMESPACE
from remediator.core.model.faults import FaultKind
from remediator.core.model.values import parse_duration

RECORDED = "gpu_remediator:"
CHECK = f"{RECORDED}check"
IDENTITY = {Scope.GPU: ("node", "gpu", "uuid"), Scope.NODE: ("node",), Scope.HOST: ("node",), Scope.FLEET: ()}

_UNITLESS = frozenset({"timestamp", "changes", "resets", "count_over_time", "present_over_time"})
_NEW_NAME = re.compile(r"DCGM_\w+")


def highest(query: str, labels: Iterable[str]) -> str:
    return f"max by ({', '.join(dict.fromkeys(labels))}) ({query})"


class Compiler:
    def __init__(self, telemetry: Telemetry, faults: Mapping[str, Fault], pools: Sequence[PoolName] = ()) -> None:
        self.telemetry, self.overrides = telemetry, Overrides(pools)
        self._faults = faults

    def expand(self, template: str, parameters: Mapping[str, float | str] = {}) -> str:
        return expand(template, self.names | _as_names(parameters))

    def finish(self, query: str, *, in_rule: bool = False, any_target: bool = False) -> str:
        """Confines every selector to this cluster's exporters, and adds each metric's other names."""
        telemetry = self.telemetry
        cluster = [f"{label}={quote(value)}" for label, value in telemetry.cluster.items()]
        raw = [] if in_rule and telemetry.cluster_is_external else cluster

        def confine(selection: Selection) -> object:
            if selection.metric.startswith(RECORDED):
                return selection.narrowed(trust.RECORDED_HERE if in_rule else trust.RECORDED_ANYWHERE, *cluster)
            # The exporters' job and namespace say nothing about the controller's own series.
            ours = trust.exporter_of(selection.metric, telemetry) == "controller"

            def write(one: Selection) -> object:
                return _every_spelling(one.narrowed(*raw, *([] if ours else telemetry.target_matchers)))

            return write(selection) if any_target else trust.believed(selection, telemetry, write)

        return rewrite(query, confine)

    def attribute(self, scope: Scope, query: str, *labels: str) -> str:
        """One series for each GPU, node or host, whatever the exporters call it and however often they repeat it."""
        if scope is Scope.FLEET:
            return highest(query, labels)
        if scope is Scope.HOST:
            return self._per_host(query, labels)
        query = first_label(query, "node", dict.fromkeys((*self.names_nodes(query), *self.telemetry.host_labels)))
        if scope is Scope.NODE:
            return highest(query, ("node", *labels))
        query = highest(first_label(query, "uuid", ("UUID", "uuid", "gpu_uuid")), (*IDENTITY[scope], *labels))
        return self._passed_through(query, labels) if self.telemetry.guests else query

    def names_nodes(self, query: str) -> list[str]:
        """The host labels that the query makes itself."""
        made = labels_made(query)
        return [label for label in self.telemetry.host_labels if label in made]

    def results(self, fault: Fault) -> str:
        """What one variant's check finds, before anything is held back."""
        query = self.expand(fault.check, fault.parameters)
        labels = (*fault.labels, "source") if fault.kind is FaultKind.EVENT else fault.labels
        if fault.labelled:
            return highest(query, (*IDENTITY[fault.scope], *labels))
        return self.attribute(fault.scope, query, *labels)

    def unless_held_back(self, query: str, fault: Fault) -> str:
        if not fault.held_back:
            return query
        return f"(({query}) unless on (node) ({self.expand(fault.held_back, fault.parameters)}))"

    def by_host_label(self, matcher: Callable[[str], str]) -> list[list[str]]:
        """For each host label, the matchers for series that take their node from it."""
        labels = self.telemetry.host_labels
        return [[*(f'{earlier}=""' for earlier in labels[:at]), matcher(label)] for at, label in enumerate(labels)]

    def _per_host(self, query: str, labels: Sequence[str]) -> str:
        sources = [label for label in self.telemetry.host_labels if label.lower() != "hostname"]  # that is dcgm's
        unnamed = ", ".join(f'{label}=""' for label in sources)
        names = f"topk by (instance) (1, node_uname_info{{{unnamed}}})"
        by_uname = f"* on (instance) group_left (nodename) {names}"
        if made := self.names_nodes(query):
            named = f"({query}) {by_uname} or on (instance) ({query})"
        else:
            # Each branch selects its own series, so that a site pays only for the labelling it has.
            labelled = (narrow(query, f'{label}!=""') for label in sources)
            named = either([*(f"({each})" for each in labelled), f"({narrow(query, unnamed)}) {by_uname}"])
        hosts = highest(first_label(named, "node", dict.fromkeys((*made, *sources, "nodename"))), ("node", *labels))
        if not self.telemetry.guests:
            return hosts
        beneath = highest(f'label_replace({hosts}, "hypervisor", "$1", "node", "(.+)")', ["hypervisor"])
        guests = f"group by (node, hypervisor) ({self.telemetry.guests})"
        return highest(f"{hosts} or {guests} * on (hypervisor) group_left () {beneath}", ("node", *labels))

    def _passed_through(self, gpus: str, labels: Sequence[str]) -> str:
        """What a hypervisor says about a GPU belongs to the guest that holds it."""
        guests = f'label_replace(group by (node, uuid) ({self.telemetry.guests}), "guest", "$1", "node", "(.+)")'
        holders = f"(topk by (uuid) (1, {guests}) unless on (uuid) vector(1))"
        moved = first_label(f"{gpus} * on (uuid) group_left (guest) {holders}", "node", ("guest", "node"))
        return highest(f"{moved} or ({gpus} unless on (uuid) {holders})", (*IDENTITY[Scope.GPU], *labels))

    @cached_property
    def names(self) -> dict[str, str | Macro | Deferred]:
        telemetry = self.telemetry
        names: dict[str, str | Macro | Deferred] = {
            f"per_{scope}": partial(self.attribute, scope) for scope in (Scope.GPU, Scope.NODE, Scope.HOST)
        }
        names |= {
            "failing": self._failing,
            "alerting": self._alerting,
            "tuned": Deferred(self._tuned),
            "only_warned": self._only_warned,
            "jobs_namespace": quote(JOBS_NAMESPACE),
            "seconds": lambda duration: f"{parse_duration(duration).total_seconds():.0f}",
            "host_labels": ", ".join(telemetry.host_labels),
            "no_host": ", ".join(f'{label}=""' for label in telemetry.host_labels),
            "rack_label": quote(kube_label(telemetry.rack_label)),
            "domain_label": quote(kube_label(telemetry.nvlink_domain_label)),
            "step_time": telemetry.step_time_metric,
            "nccl_timeouts": telemetry.nccl_timeout_metric,
            "or_extra_readings": "".join(f" or {metric}" for metric in telemetry.extra_readings),
            "dcgm_job": ", ".join(trust.target_matchers("dcgm", telemetry)),
            "in_monitoring": ", ".join(trust.namespace_matchers("kubeStateMetrics", telemetry)),
            "critical_faults": lambda: one_of("fault", self._critical()),
        }
        for signature, body in library.shared().macros.items():
            name, *arguments = re.findall(r"\w+", signature)
            names[name] = partial(self._shared_macro, body, arguments)
        return names

    def _shared_macro(self, body: str, names: list[str], *values: str) -> str:
        if len(names) != len(values):
            raise TypeError
        return expand(body, self.names | dict(zip(names, values, strict=True)))

    def _failing(self, *faults: str) -> str:
        for fault in faults:
            if fault not in self._faults and not code_of(fault):
                raise ValueError(unknown("fault", fault, self._faults))
        if faults == (XID_CHECK,):
            return f'{CHECK}{{check="{XID_CHECK}", fault!=""}}'
        return f"{CHECK}{{{one_of('fault', faults)}}}"

    def _alerting(self, fault: str) -> str:
        """Like `$failing`, but empty for a fault that tells nobody: such a one must not hold another back."""
        failing, entry = self._failing(fault), self._faults.get(fault)
        return failing if entry is None or any(variant.alerts for variant in entry.variants) else NOTHING

    def _tuned(self, names: Names, fault: str, template: str) -> str:
        """A query by node, with the parameters that this fault has on each, and empty where it is not enabled."""
        if (entry := self._faults.get(fault := expand(fault, names))) is None:
            raise ValueError(unknown("fault", fault, self._faults))
        queries = [
            expand(template, {**names, **_as_names(it.parameters)}) if it.enabled else None for it in entry.variants
        ]
        return f"({self.overrides.together(entry, queries)})"

    def _only_warned(self, fault: str) -> str:
        """The GPU nodes on which this fault's ladder touches neither the node nor its pods."""
        if (entry := self._faults.get(fault)) is None:
            raise ValueError(unknown("fault", fault, self._faults))
        acts = (any(action.disrupts or action.takes_node_out for action in it.ladder) for it in entry.variants)
        return f"({self.overrides.together(entry, [None if it else f'{RECORDED}gpus_expected' for it in acts])})"

    def _critical(self) -> list[str]:
        """Faults of a node's hardware, rather than of its readiness, that take it out of service."""
        return [
            name
            for name, fault in self._faults.items()
            if fault.enabled and any(action.takes_node_out for action in fault.ladder)
            if "$not_ready" not in fault.check
        ]


def _as_names(parameters: Mapping[str, float | str]) -> dict[str, str]:
    return {name: parameter_promql(value) for name, value in parameters.items()}


def later_names(metric: str) -> list[str]:
    return [name for spelling in library.spellings().get(metric, ()) for name in _NEW_NAME.findall(spelling)]


def _every_spelling(selection: Selection) -> object:
    spellings = library.spellings().get(selection.metric)
    if not spellings or (selection.range and not selection.function):
        return selection

    def spelt(spelling: str) -> str:
        if selection.function in _UNITLESS:
            spelling = _NEW_NAME.findall(spelling)[0]
        # Filtering each spelling first spares `or` from matching every healthy series.
        return (
            _NEW_NAME.sub(lambda name: str(replace(selection, metric=name[0], filters="")), spelling)
            + selection.filters
        )

    return f"({either(dict.fromkeys([str(selection), *map(spelt, spellings)]))})"
