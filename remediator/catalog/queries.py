"""What the controller asks Prometheus. Every query is for many nodes at once."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta

from remediator.catalog import library
from remediator.catalog.compiler import CHECK, IDENTITY, RECORDED, Compiler, highest
from remediator.catalog.entries import is_own
from remediator.catalog.fault import Fault, Scope, Supporting
from remediator.catalog.inputs import Inputs, sample_times
from remediator.catalog.promql import NOTHING, either, escape_regex, narrow, one_of, quote, selections, with_label
from remediator.catalog.thresholds import Threshold
from remediator.catalog.xids import XID_CHECK, code_of
from remediator.core.model.cluster import JOBS_NAMESPACE
from remediator.core.model.values import format_duration

_COVERAGE_STEPS = 30
_LONGEST_NODE_LIST = 1200  # every selector repeats the names; for more characters, it is cheaper to filter afterwards


@dataclass(frozen=True, slots=True)
class SupportingQuery:
    name: str
    query: str
    rules_out: str | None = None  # what an empty answer for the node rules out


class Queries:
    def __init__(self, faults: Mapping[str, Fault], compiler: Compiler) -> None:
        self._faults = faults
        self._compiler = compiler
        self._inputs = Inputs(faults, compiler)

    def checks(self) -> str:
        """A bare selector of the failing checks, and of each rule's proof that it was evaluated."""
        # These name no node, and a pod could make so many of them that no answer would be small enough to read.
        left_out = (f"fault!={quote(name)}" for name, fault in self._faults.items() if self._is_any_pods_word(fault))
        return self._compiler.finish(narrow(CHECK, *left_out))

    def _is_any_pods_word(self, fault: Fault) -> bool:
        if fault.scope is not Scope.FLEET:
            return False
        read = {one.metric for one in selections(self._compiler.expand(fault.check, fault.parameters))}
        return not read.isdisjoint(self._compiler.telemetry.workload_metrics)

    def reporting(self, nodes: Iterable[str]) -> str:
        """A bare selector of the number of GPUs with readings."""
        return self._compiler.finish(f"{RECORDED}gpus_reporting{{{one_of('node', sorted(nodes))}}}")

    def fleet_reporting(self) -> str:
        return self._compiler.finish(f"{RECORDED}gpus_reporting")

    def gpus(self, nodes: Iterable[str]) -> str:
        """Per node and uuid with readings, the time of the newest."""
        readings = self._compiler.expand("$readings")
        times = f"({sample_times([readings])}) and ({readings})"
        return self._compiler.finish(highest(self._on(sorted(nodes), Scope.GPU, times), ("node", "uuid")))

    def inputs(self, fault: str, nodes: Iterable[str]) -> str:
        """Per node, and uuid for a GPU's fault, the time of the newest sample that the fault's check reads."""
        entry, names = self._entry(fault), sorted(nodes)
        return self._compiler.finish(self._compiler.unless_held_back(self.seen(fault, names), entry))

    def seen(self, fault: str, nodes: Sequence[str] | None = None) -> str:
        """Like `inputs`, but on nodes that are held back too, by default on all, and still to be finished."""
        query = highest(self._scraped(fault, nodes), ("node", "uuid"))
        return query + "".join(
            f" and on (node) ({self._scraped(fault, nodes, needed)})" for needed in self._entry(fault).also_needs
        )

    def oldest_inputs(self, fault: str, nodes: Iterable[str]) -> str:
        """Like `inputs`, but the oldest: a series that ended while Prometheus was down is read for five minutes."""
        negated = self._scraped(fault, sorted(nodes), form="(0 - ({}))")
        return self._compiler.finish(f"0 - {highest(negated, ('node', 'uuid'))}")

    def evaluated(self, check: str) -> str:
        """Empty unless the check's rule was evaluated at the very time for which this is asked."""
        return self._compiler.finish(f'{CHECK}{{check={quote(check)}, fault=""}} > time() - 0.1')

    def pods(self, nodes: Iterable[str]) -> str:
        """Per node, uuid, namespace and pod, when the GPU's latest workload was last seen on it."""
        seen = self._on(sorted(nodes), Scope.GPU, self._compiler.expand("$pods_seen"), "namespace", "pod")
        # The exporter's own pod is also the one that Prometheus scrapes.
        exporters = self._compiler.expand('last_over_time(up{pod!="", $dcgm_job}[10m])')
        our_checks = with_label("vector(1)", "namespace", JOBS_NAMESPACE)
        named = highest(seen, ("node", "uuid", "namespace", "pod"))
        pods = f"({named} unless on (namespace, pod) {exporters} unless on (namespace) {our_checks})"
        return self._compiler.finish(f"{pods} >= on (node, uuid) group_left () {highest(pods, ('node', 'uuid'))}")

    def active(self, nodes: Iterable[str], window: timedelta) -> str:
        """Per node and uuid, the highest SM activity in the window, where there is data throughout it."""
        names, seconds = sorted(nodes), max(1, round(window.total_seconds()))
        step = max(1, seconds // _COVERAGE_STEPS)

        def activity(form: str) -> str:
            # The graphics engine's activity is exported by default, and is never below the SMs'.
            metrics = ("DCGM_FI_PROF_SM_ACTIVE", "DCGM_FI_PROF_GR_ENGINE_ACTIVE")
            return highest(self._on(names, Scope.GPU, either(map(form.format, metrics))), ("node", "uuid"))

        span = format_duration(timedelta(seconds=seconds))
        return self._compiler.finish(
            f"{activity(f'max_over_time({{}}[{span}])')} <= 1"
            f" and {activity('{}')} and {activity(f'{{}} offset {span}')}"
            f" and count_over_time({activity('{}')}[{span}:{step}s]) >= {seconds // step}"
        )

    def supporting(self, fault: str, nodes: Iterable[str]) -> list[SupportingQuery]:
        entry, names = self._entry(fault), sorted(nodes)
        queries = (library.shared().supporting[one] if isinstance(one, str) else one for one in entry.supporting)
        return [self._supporting(one, entry, names) for one in queries]

    def on_nodes(self, nodes: Sequence[str], scope: Scope, template: str, *labels: str) -> str:
        """Any query over raw series, for these nodes."""
        return self._compiler.finish(self._on(nodes, scope, self._compiler.expand(template), *labels))

    def only(self, nodes: Sequence[str], query: str) -> str:
        """Any expanded query by node, for these."""
        return self._compiler.finish(_only(nodes, query))

    def readings(self, nodes: Sequence[str], fault: Fault, threshold: Threshold) -> str:
        """The worst of what each GPU, port or node reads."""
        sign = "-" * threshold.is_floor
        query = f"{sign}{threshold.query}"
        if len(selections(query)) == 1:
            return self._compiler.finish(f"{sign}({self._on(nodes, fault.scope, query, *fault.labels)})")
        # It may compare a node with others.
        return self.only(nodes, f"{sign}({self._compiler.attribute(fault.scope, query, *fault.labels)})")

    def is_own(self, fault: str) -> bool:
        return is_own(self._check(fault), self._entry(fault))

    def metrics_of(self, fault: str) -> list[str]:
        """Those that `seen` reads."""
        found = selections(self._inputs.times(self._check(fault)) or "")
        metrics = [one.metric for one in found if one.function == "timestamp"]
        return list(dict.fromkeys([*metrics, *self._entry(fault).also_needs]))

    def checkpoints(self) -> str | None:
        """Per namespace and pod, the time of the last checkpoint."""
        metric = self._compiler.telemetry.checkpoint_metric
        return self._compiler.finish(highest(metric, ("namespace", "pod"))) if metric else None

    def _entry(self, fault: str) -> Fault:
        return self._faults[self._check(fault)]

    def _check(self, fault: str) -> str:
        return fault if fault in self._faults and not code_of(fault) else XID_CHECK

    def _supporting(self, supporting: Supporting, fault: Fault, nodes: Sequence[str]) -> SupportingQuery:
        query = self._compiler.expand(supporting.query, fault.parameters)
        if supporting.labelled:
            query = _only(nodes, highest(query, (*IDENTITY[supporting.scope], *supporting.labels)))
        else:
            query = self._on(nodes, supporting.scope, query, *supporting.labels)
        return SupportingQuery(supporting.name, self._compiler.finish(query), supporting.rules_out)

    def _scraped(self, fault: str, nodes: Sequence[str] | None, needed: str | None = None, form: str = "{}") -> str:
        """By node, the times of the samples that the fault's check reads, or of one that it also needs."""
        scope, times = self._entry(fault).scope, self._inputs.times(self._check(fault), needed)
        return self._on(nodes, Scope.NODE if needed and scope is Scope.GPU else scope, form.format(times or NOTHING))

    def _on(self, nodes: Sequence[str] | None, scope: Scope, query: str, *labels: str) -> str:
        """Attributes a query over raw series, selecting only these nodes' series where their labels allow it."""
        if nodes is None:
            return self._compiler.attribute(scope, query, *labels)
        named_later = scope is Scope.HOST or self._compiler.telemetry.guests or self._compiler.names_nodes(query)
        if named_later or len(one_of("", nodes)) > _LONGEST_NODE_LIST:
            return _only(nodes, self._compiler.attribute(scope, query, *labels))
        branches = self._compiler.by_host_label(lambda label: one_of(label, nodes))
        return self._compiler.attribute(scope, either(f"({narrow(query, *each)})" for each in branches), *labels)


def _only(nodes: Sequence[str], query: str) -> str:
    labelled = f'label_replace({query}, "wanted", "yes", "node", {quote("|".join(map(escape_regex, nodes)))})'
    return f"max without (wanted) ({labelled} and on (wanted) {with_label('vector(1)', 'wanted', 'yes')})"
