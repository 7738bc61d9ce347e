"""Whether the real exporters' targets are believed, and whether anyone else could be."""

from collections.abc import AsyncIterator, Iterator
from contextlib import suppress

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from remediator.catalog.compiler import Compiler
from remediator.catalog.mistakes import target_text
from remediator.catalog.promql import selections
from remediator.catalog.telemetry import Exporter, Telemetry
from remediator.catalog.trust import exporter_of, names_its_job
from remediator.catalog.xids import code_of
from remediator.clients.endpoint import EndpointError
from remediator.clients.kubernetes import Json
from remediator.core.model.text import excerpt, listed
from remediator.doctor.report import Finding, ok, problem, warning
from remediator.doctor.site import Site

# Something that each always exports.
_SIGNS: dict[Exporter, str] = {
    "dcgm": "DCGM_FI_DEV_FB_USED{0} or DCGM_FI_DEV_GPU_TEMP{0} or DCGM_FI_DEV_XID_ERRORS{0}",
    "agent": "gpu_remediator_agent_up{0}",
    "nodeExporter": "node_boot_time_seconds{0}",
    "kubeStateMetrics": "kube_node_created{0}",
    "bmc": "ipmi_chassis_power_state{0}",
    "controller": "gpu_remediator_leader{0}",
}
_ANY_JOB = '{job=~".*"}'
_TARGET = "job, instance"


async def targets(site: Site) -> AsyncIterator[Finding]:
    findings = [finding for exporter in _SIGNS if (finding := await ignored(site, exporter))]
    if site.enforcing:
        findings += [finding async for finding in _open_doors(site)]
        findings += _unconfined_faults(site)
    for finding in findings or [ok("Every exporter's target is believed.")]:
        yield finding


async def ignored(site: Site, exporter: Exporter) -> Finding | None:
    """Why some of what looks like this exporter is not believed. A problem if that leaves a node, or all, unseen."""
    shown, believed = _SIGNS[exporter].format(_ANY_JOB), _SIGNS[exporter].format("")
    strangers = f"(({shown}) unless on ({_TARGET}) ({believed}))"
    # With honorLabels only `up` has the target's namespace.
    named = f"group by (job, namespace) (up and on ({_TARGET}) {strangers} or {strangers} unless on ({_TARGET}) up)"
    found = await site.scraped(named)
    if not found:
        return None if await site.scraped(f"group({believed})") else await _lacks_the_cluster(site, exporter)
    where = listed(sorted(target_text(one.labels) for one in found))
    summary = f"The {exporter} series of {where} are not believed."
    fix = (
        f"If that is your exporter, name it in `telemetry.jobs.{exporter}` and `telemetry.namespaces.{exporter}`, and "
        "render the rules again. If it is not, a pod is posing as one."
    )
    if not await site.scraped(f"group({believed})"):
        return problem(summary, fix)
    if exporter == "dcgm":
        unseen = await site.nodes_with(strangers) - await site.nodes_with(believed)
        if unseen := unseen & {member.node.name for member in await site.members() if not member.node.cordoned_by_us}:
            return problem(summary, fix).on(unseen)
    return warning(summary, fix)


async def _lacks_the_cluster(site: Site, exporter: Exporter) -> Finding | None:
    telemetry = site.config.telemetry
    if not telemetry.cluster:
        return None
    anywhere = Compiler(Telemetry(jobs=telemetry.jobs, namespaces=telemetry.namespaces), {})
    lacking = (_SIGNS[exporter].format(f'{{{label}=""}}') for label in telemetry.cluster)
    if not await site.query(anywhere.finish(f"group({' or '.join(lacking)})")):
        return None
    return problem(
        f"The {exporter} series lack the label {listed(list(telemetry.cluster))} of `telemetry.selector`.",
        "Relabel it onto the target. For a label that only a remote store adds, set `telemetry.clusterIsExternal`.",
    )


async def _open_doors(site: Site) -> AsyncIterator[Finding]:
    label = site.config.telemetry.host_labels[0]
    if await site.scraped(site.catalog.compiler.expand(f'group(up{{$dcgm_job, {label}=""}})')):
        yield warning(
            "dcgm-exporter's targets name no node, so root on one GPU node could report a fault for another.",
            f"Relabel `__meta_kubernetes_pod_node_name` to `{label}` in the exporter's ServiceMonitor.",
        )
    if jobs := honouring_any_pod(await _scrape_configs(site)):
        yield warning(
            f"The scrape job {listed(jobs)} lets any pod choose its labels, and pose as an exporter.",
            "Turn its `honor_labels` off, or have it drop `DCGM_.*|gpu_remediator.*|node_.*|kube_.*|ipmi_.*|up`.",
        )
    if await site.scraped('group(push_time_seconds{job=~".*", exported_job=""})'):
        yield warning(
            "Whoever can reach the Pushgateway chooses its series' labels, and can pose as an exporter or a rule.",
            "Have its scrape job drop `DCGM_.*|gpu_remediator.*|node_.*|kube_.*|ipmi_.*|up`.",
        )


async def _scrape_configs(site: Site) -> list[Json]:
    """Empty where the store does not show its config."""
    with suppress(EndpointError, YAMLError, LookupError, TypeError):
        reply = await (await site.prometheus_api()).request("/api/v1/status/config", {})
        return list(YAML(typ="safe").load(reply["data"]["yaml"])["scrape_configs"])
    return []


def honouring_any_pod(jobs: list[Json]) -> list[str]:
    """A job that drops metrics is taken to drop the right ones."""

    def in_any_namespace(discovery: Json) -> bool:
        return discovery.get("role") != "node" and not any((discovery.get("namespaces") or {}).values())

    return [
        excerpt(job["job_name"], 80)
        for job in jobs
        if job.get("honor_labels") and any(map(in_any_namespace, job.get("kubernetes_sd_configs", ())))
        if not any(rule.get("action") in ("drop", "keep") for rule in job.get("metric_relabel_configs", ()))
    ]


def _unconfined_faults(site: Site) -> Iterator[Finding]:
    compiler, telemetry = site.catalog.compiler, site.config.telemetry
    confined = "other" in telemetry.jobs or "other" in telemetry.namespaces

    def anyones(metric: str) -> bool:
        return metric in telemetry.workload_metrics or (exporter_of(metric, telemetry) == "other" and not confined)

    exposed = [
        name
        for name, fault in site.catalog.faults.items()
        if not code_of(name) and any(action.disrupts for variant in fault.variants for action in variant.ladder)
        if any(
            anyones(one.metric) and not names_its_job(one)
            for one in selections(compiler.expand(fault.check, fault.parameters))
        )
    ]
    if exposed:
        yield warning(
            f"Any scraped pod can export what {listed(exposed)} reads, and have a node disrupted.",
            "Name its exporter's namespace in `telemetry.namespaces.other`. Let a job's own metrics only notify.",
        )
