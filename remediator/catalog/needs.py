"""The metrics without which a shipped fault cannot show."""

from collections.abc import Iterable
from dataclasses import dataclass

from remediator.catalog.catalog import Catalog
from remediator.catalog.compiler import RECORDED
from remediator.catalog.fault import Fault, Scope
from remediator.catalog.promql import selections
from remediator.catalog.telemetry import Telemetry
from remediator.catalog.trust import exporter_of

_AGENT_UP = "gpu_remediator_agent_up"


@dataclass(frozen=True, slots=True)
class Need:
    """Any one of these metrics will do."""

    metrics: tuple[str, ...]
    scope: Scope


def needs(catalog: Catalog, fault: Fault) -> list[Need]:
    def read(templates: Iterable[str]) -> tuple[str, ...]:
        found = (one.metric for it in templates for one in selections(catalog.compiler.expand(it, fault.parameters)))
        # The agent has a series for a code only once that has occurred.
        raw = (_AGENT_UP if source_of(it) == "agent" else it for it in found if it and not it.startswith(RECORDED))
        return tuple(dict.fromkeys(metric for metric in raw if metric != "node_uname_info"))

    inputs = read(fault.inputs or [fault.check])
    # These inputs only prove that the GPU reports. What the check looks for is in the fields that it reads.
    if "$readings" in fault.inputs:
        inputs = tuple(it for it in read([fault.check]) if source_of(it) in ("dcgm", "agent")) or inputs
    of_jobs = {catalog.settings.telemetry.step_time_metric, catalog.settings.telemetry.nccl_timeout_metric}
    groups = [inputs, *(read([needed]) for needed in fault.also_needs)]
    return [Need(group, _scope(group[0], fault)) for group in groups if group and not of_jobs & set(group)]


def source_of(metric: str) -> str | None:
    return None if (exporter := exporter_of(metric, Telemetry())) == "other" else exporter


def _scope(metric: str, fault: Fault) -> Scope:
    source = source_of(metric)
    on_host = source in ("nodeExporter", "bmc") or (source is None and fault.scope is Scope.HOST)
    return Scope.HOST if on_host else Scope.NODE
