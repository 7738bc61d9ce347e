"""What each pool can do to a node, and which jobs nothing protects from a drain."""

from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from urllib.parse import quote

from remediator.checks.pods import NVIDIA_RUNTIME_CLASS
from remediator.clients.kubernetes import Json
from remediator.controller.kube.objects import now
from remediator.controller.nodecheck.runtime import has_nvidia_class
from remediator.core.drain.workloads import REPAIR_LABEL, gang_of
from remediator.core.limits.unmatched import unmatched_settings
from remediator.core.model.cluster import JOBS_NAMESPACE, Node, Pod
from remediator.core.model.faults import ActionName, FaultKind
from remediator.core.model.record import Evidence, Verdict
from remediator.core.model.text import listed
from remediator.core.model.values import Selector
from remediator.core.policy.plan import unsupported
from remediator.core.policy.settings import PodMatch
from remediator.doctor.report import Finding, ok, problem, warning
from remediator.doctor.site import Site
from remediator.oncall.text import counted

_RUNGS = [action for action in ActionName if action.disrupts]
_NEED_A_PROVIDER = (ActionName.REPROVISION, ActionName.REPLACE)


async def pools(site: Site) -> AsyncIterator[Finding]:
    members: dict[str | None, list[Node]] = {pool.name: [] for pool in site.config.pools}
    for member in await site.members():
        members.setdefault(member.pool, []).append(member.node)
    for pool, nodes in members.items():
        if nodes:
            for finding in _rungs(site, pool, nodes):
                yield finding
        else:
            fix = "Correct its selector. A node belongs to the first pool that matches."
            yield warning(f"The pool {pool} has no managed node.", fix)
    if any(pool.checks.enabled and not pool.checks.runtime_class_name for pool in site.pools):
        yield ok(f"Checks reach GPUs that are shared, busy or from DRA {await _way_to_gpus(site)}.")


async def _way_to_gpus(site: Site) -> str:
    if await has_nvidia_class(site.kube):
        return f"through the RuntimeClass {NVIDIA_RUNTIME_CLASS}"
    return (
        f"by NVIDIA_VISIBLE_DEVICES and a CDI annotation, since there is no RuntimeClass {NVIDIA_RUNTIME_CLASS}.\n"
        f"With the GPU Operator's NRI plugin, add {JOBS_NAMESPACE} to its NRI_MANAGEMENT_CDI_DEVICE_NAMESPACES"
    )


async def limits(site: Site) -> AsyncIterator[Finding]:
    members = await site.members()
    unmatched = unmatched_settings(site.policies.fleet, members)
    for sentence in unmatched:
        yield problem(sentence, "Correct the setting, or label the nodes.")
    for pool, settings in [(None, site.policies.fleet.limits), *site.policies.fleet.pools.items()]:
        nodes = [member.node for member in members if pool in (None, member.pool)]
        for label in (domain.label for domain in settings.domains):
            if 0 < len(without := [node.name for node in nodes if label not in node.own_labels]) < len(nodes):
                summary = f"The label {label} of limits.domains is missing from {counted(len(without), 'node')}."
                yield warning(summary, "Label them. Until then they count as one domain.").on(without)
    for match in dict.fromkeys(match for pool in site.pools for match in pool.idle.never_evict):
        if not await _protects_a_pod(site, match):
            named = " and ".join(str(part) for part in (match.namespace, match.selector) if part)
            yield warning(f"idle.neverEvict names {named}, which matches no pod.", "Correct it, unless none runs now.")
    if not unmatched:
        yield ok("Every label that the limits and the breaker name is on some node.")


async def _protects_a_pod(site: Site, match: PodMatch) -> bool:
    path = f"/api/v1/namespaces/{quote(match.namespace, safe='')}/pods" if match.namespace else "/api/v1/pods"
    async for _ in site.kube.list(path, str(match.selector) if match.selector else None):
        return True
    return False


def _rungs(site: Site, pool: str | None, nodes: list[Node]) -> Iterator[Finding]:
    name = f"Pool {pool}" if pool else "Outside the pools" if site.config.pools else "The fleet"
    policy, fault = site.policies.for_node(nodes[0]), [_any_gpu_fault()]
    cannot: dict[tuple[ActionName, str], list[str]] = defaultdict(list)
    for action in _RUNGS:
        for node in nodes:
            if why := unsupported(action, node, fault, policy):
                cannot[action, why].append(node.name)
    nowhere = {action: why for (action, why), names in cannot.items() if len(names) == len(nodes)}
    unconfigured = [f"\n{action} is skipped: {why}." for action, why in nowhere.items() if action in _NEED_A_PROVIDER]
    able = ", ".join(action for action in _RUNGS if action not in nowhere)
    yield ok(f"{name} ({counted(len(nodes), 'node')}, {policy.settings.mode}) can {able}.{''.join(unconfigured)}")
    for (action, why), names in cannot.items():
        if not (action in nowhere and action in _NEED_A_PROVIDER):
            fix = "Mend that, or faults on these nodes go on to the next rung of their ladder."
            yield warning(f"{name}: {action} is skipped, since {why}.", fix).on(names)


def _any_gpu_fault() -> Evidence:
    return Evidence(
        fault="any",
        uuid="GPU-any",
        pods=(),
        verdict=Verdict.CONFIRMED,
        title="",
        kind=FaultKind.EVENT,
        severity="critical",
        query="",
        observed_at=now(),
    )


async def budgets(site: Site) -> AsyncIterator[Finding]:
    selectors: dict[str, list[Json]] = defaultdict(list)
    async for raw in site.kube.list("/apis/policy/v1/poddisruptionbudgets"):
        if (selector := raw["spec"].get("selector")) is not None:
            selectors[raw["metadata"]["namespace"]].append(selector)
    jobs: dict[str, bool] = {}
    for pod in (await site.running()).gpu_pods:
        if (gang := gang_of(pod)) and REPAIR_LABEL not in pod.labels:
            key = f"{pod.namespace}/{gang.name}"
            jobs[key] = jobs.get(key, True) and any(_covers(it, pod) for it in selectors[pod.namespace])
    if exposed := sorted(job for job, covered in jobs.items() if not covered):
        yield warning(
            f"No PodDisruptionBudget covers {counted(len(exposed), 'training job')}: {listed(exposed, 5)}.",
            "A repair waits for running work until `idle.deadline`; after an approval or with `idle.wait: false`, only "
            "a budget stops the eviction. Give each a budget with its number of pods as `minAvailable`; Kubernetes "
            "cannot work out `maxUnavailable` or a percentage for a Job. It also holds pods that a fault "
            "has killed, which `drain.deadPodsPastBudget` decides about.",
        )
    else:
        yield ok(f"A budget covers every training job that runs on GPUs ({len(jobs)}).")


def _covers(selector: Json, pod: Pod) -> bool:
    return not any(selector.values()) or Selector.parse(selector).matches(pod.labels)
