"""Whose series count. Any pod that Prometheus scrapes can export any name with any labels but its target's."""

import re
from collections.abc import Callable
from dataclasses import replace

from remediator.catalog.promql import STRING, Selection, escape_regex, one_of, quote
from remediator.catalog.telemetry import Exporter, Telemetry

# Every scraped series has both labels, and what the rules record has neither.
RECORDED_HERE = 'job=""'
RECORDED_ANYWHERE = 'instance=""'  # federation adds its own `job`; this matcher is dearer, for its many values
# The names under which a check records these two labels, if its fault keeps them.
RENAMED = {"job": "target_job", "instance": "target_instance"}

_PREFIXES: dict[str, Exporter] = {
    "DCGM_": "dcgm",
    "gpu_remediator_agent_": "agent",
    "gpu_remediator_": "controller",
    "node_": "nodeExporter",
    "kube_": "kubeStateMetrics",
    "ipmi_": "bmc",
}
# With honorLabels, the other series may carry a workload's namespace in place of their target's.
_ABOUT_NO_POD = ("gpu_remediator_", "node_", "kube_node_", "ipmi_")
_JOB_MATCHER = re.compile(r"\bjob\s*[=!]")


def exporter_of(metric: str, telemetry: Telemetry) -> Exporter | None:
    """None for what comes from no exporter: `up`, a rule's result, or a workload's own metric."""
    if ":" in metric or metric == "up" or metric in telemetry.workload_metrics:
        return None
    return next((exporter for prefix, exporter in _PREFIXES.items() if metric.startswith(prefix)), "other")


def names_its_job(selection: Selection) -> bool:
    return bool(_JOB_MATCHER.search(re.sub(STRING, "", selection.matchers)))


def target_matchers(exporter: Exporter, telemetry: Telemetry) -> list[str]:
    jobs = telemetry.jobs_of(exporter)
    return [*([one_of("job", jobs)] if jobs else []), *namespace_matchers(exporter, telemetry)]


def namespace_matchers(exporter: Exporter, telemetry: Telemetry) -> list[str]:
    """Prometheus' older example configs, which let a pod's labels set its job, use the second name."""
    namespaces = _namespaces(exporter, telemetry)
    return [f"{label}=~{namespaces}" for label in ("namespace", "kubernetes_namespace") if namespaces]


def believed(selection: Selection, telemetry: Telemetry, write: Callable[[Selection], object]) -> object:
    """The selection, from its exporter's targets alone. One that names a job has made its own choice."""
    exporter = exporter_of(selection.metric, telemetry)
    if exporter is None or names_its_job(selection):
        return write(selection)
    matchers, namespaces = target_matchers(exporter, telemetry), _namespaces(exporter, telemetry)
    plainly = write(selection.narrowed(*matchers))
    if not namespaces or selection.metric.startswith(_ABOUT_NO_POD) or (selection.range and not selection.function):
        return plainly
    # `up` has the target's own labels, whatever the exporter says.
    up = Selection("up", ", ".join(matchers), selection.range, selection.offset)
    targets = write(replace(up, function="last_over_time") if up.range else up)
    elsewhere = write(selection.narrowed(f"namespace!~{namespaces}"))
    # The two share no namespace, and comparing one label is far cheaper than comparing all.
    return f"({plainly} or on (namespace) {elsewhere} and on (job, instance) {targets})"


def _namespaces(exporter: Exporter, telemetry: Telemetry) -> str | None:
    """A target without a namespace was not discovered as anyone's pod, so it counts too."""
    names = dict.fromkeys(telemetry.namespaces_of(exporter))
    return quote("".join(f"{escape_regex(name)}|" for name in names)) if names else None
