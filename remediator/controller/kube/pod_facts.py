"""What a Pod's JSON says about its GPUs, its containers and their age."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timedelta

from remediator.clients.kubernetes import Json
from remediator.core.model.cluster import NOT_A_COUNT, ON_ITS_WAY, OPERAND_LABELS, Node

GPU_RESOURCES = ("nvidia.com/gpu", "nvidia.com/mig-", "amd.com/gpu")  # prefixes: sharing gives GPUs longer names
_VOLCANO_DEVICES = ("volcano.sh/vgpu-number", "volcano.sh/gpu-number")
_PART_OF_A_GPU = re.compile(r".+/.*(gpu|cuda).*")
KAI_SHARES = ("gpu-fraction", "gpu-memory")
_CORDON = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}
_CRITICAL_PRIORITY = 2_000_000_000
_LONGEST_GRACE = 10**10  # seconds that a date can still take


def time_from(text: str | None) -> datetime | None:
    """Kubernetes stores the years 0 to 9999. Python cannot read the first, and overflows beside either end."""
    return datetime.fromisoformat(text) if text and "1000" <= text < "9000" else None


def devices(resources: Mapping[str, str] | None, also: tuple[str, ...] = ()) -> dict[str, int]:
    # The API server writes 1000 as "1k".
    return {
        name: int(amount.replace("k", "000"))
        for name, amount in (resources or {}).items()
        if (_is_device(name) or name in also) and amount.removesuffix("k").isdecimal()
    }


def has_other_gpus(resources: Mapping[str, str]) -> bool:
    """Only by names that are known: `nvidia.com/hostdev`, for one, is a network card."""
    return any(resources.get(name, "0") != "0" for name in _VOLCANO_DEVICES)


def gpus(raw: Json) -> tuple[int, bool]:
    """How many the pod uses, and whether that is only a guess or counts shares of a GPU."""
    spec = raw["spec"]
    apps, inits = spec.get("containers") or [], spec.get("initContainers") or []
    together = [*apps, *filter(_is_sidecar, inits)]
    counted = max([sum(map(_counted, together)), *map(_counted, inits)])
    names = [name for container in (*apps, *inits) for name in _limits(container)]
    shares = any(_PART_OF_A_GPU.fullmatch(name) and not _is_device(name) for name in names)
    shares |= any(key in (raw["metadata"].get("annotations") or ()) for key in KAI_SHARES)
    owners = {owner["kind"] for owner in raw["metadata"].get("ownerReferences") or ()}
    # The node's own agents see every GPU this way, and do no work on them.
    shares |= not counted and owners.isdisjoint(("DaemonSet", "Node")) and any(map(_takes_gpus_unasked, together))
    # The GPU Operator's own pods claim the GPUs just to watch them.
    operand = "DaemonSet" in owners and any(key.startswith(OPERAND_LABELS) for key in spec.get("nodeSelector") or ())
    claims = 0 if operand else len(spec.get("resourceClaims") or ())
    # A claim, or a resource that was renamed, may be any device; taking it for a GPU only makes us wait.
    guessed = max(claims, int(shares or any(map(_may_be_a_gpu, names))))
    return max(counted, guessed), shares or guessed > counted


def progress(raw: Json) -> tuple[bool, bool]:
    """Whether any of its work has begun, and whether the containers that do the work have all ended or fail to run."""
    spec, status = raw["spec"], raw.get("status") or {}
    sidecars = {container["name"] for container in spec.get("initContainers") or () if _is_sidecar(container)}
    inits = [it for it in status.get("initContainerStatuses") or () if it.get("name") not in sidecars]
    apps = status.get("containerStatuses") or []
    begun = any((it.get("state") or {}).keys() & {"running", "terminated"} for it in (*inits, *apps))
    # A proxy or a log shipper runs on beside a trainer that keeps crashing.
    containers = (*(spec.get("containers") or ()), *(spec.get("initContainers") or ()))
    users = {it.get("name") for it in containers if any(map(_may_be_a_gpu, _limits(it)))}
    beside = [it for it in status.get("initContainerStatuses") or () if it.get("name") in sidecars & users]
    workers = [it for it in apps if it.get("name") in users] or ([] if beside else apps)
    stopped = [_fails_to_run(it) or _has_ended(it, spec.get("restartPolicy")) for it in workers]
    stopped += map(_fails_to_run, beside)
    return begun, any(map(_fails_to_run, inits)) or (bool(stopped) and all(stopped))


def waits_for(status: Json) -> str:
    """Init containers run in turn, and then the others."""
    every = (*(status.get("initContainerStatuses") or ()), *(status.get("containerStatuses") or ()))
    due: Json = next((it for it in every if not _has_ended(it, "OnFailure")), {})
    return str(due.get("name", "")) if "waiting" in (due.get("state") or {}) else ""


def scheduled(raw: Json) -> datetime | None:
    conditions = (raw.get("status") or {}).get("conditions") or ()
    bound = [it.get("lastTransitionTime") for it in conditions if it["type"] == "PodScheduled"]
    return max(filter(None, map(time_from, (raw["metadata"]["creationTimestamp"], *bound))), default=None)


def started(raw: Json) -> datetime | None:
    """When its newest container started, by the control plane's clock, and in doubt too late. None is unknown.

    The kubelet dates a start by the node's clock. The API server dates the binding before it and the report after it.
    """
    status, bound = raw.get("status") or {}, scheduled(raw)
    containers = status.get("containerStatuses") or ()
    reported = _reported(raw)
    if bound is None or any(container.get("restartCount") for container in containers):
        return reported  # the node's clock may have been set since the binding
    admitted = time_from(status.get("startTime")) or bound
    starts = [time_from((it.get("state") or {}).get("running", {}).get("startedAt")) for it in containers]
    behind = max(bound - admitted, timedelta())
    corrected = max(bound, max(filter(None, starts), default=admitted) + behind)
    return min(corrected, reported or corrected)


def grace(raw: Json) -> timedelta:
    """That of its deletion."""
    return timedelta(seconds=min(raw["metadata"].get("deletionGracePeriodSeconds") or 0, _LONGEST_GRACE))


def phase(raw: Json) -> str:
    """A kubelet that cannot take a deleted pod's network down reports it Running, though its containers have ended."""
    status = raw.get("status") or {}
    gone_by, told = time_from(raw["metadata"].get("deletionTimestamp")), str(status.get("phase", "Pending"))
    # An older report may be of a container that has been restarted since.
    if told != "Running" or not (gone_by and (reported := _reported(raw)) and reported >= gone_by - grace(raw)):
        return told
    every = (*(status.get("containerStatuses") or ()), *(status.get("initContainerStatuses") or ()))
    endings = [(container.get("state") or {}).get("terminated") for container in every]
    if not (endings and all(endings)):
        return told
    return "Failed" if any(ending and ending.get("exitCode") for ending in endings) else "Succeeded"


def claims(spec: Json) -> frozenset[str]:
    """Its persistent volumes, by the name of the claim or of the ephemeral volume."""
    volumes = (it for it in spec.get("volumes") or () if it.keys() & {"persistentVolumeClaim", "ephemeral"})
    return frozenset(it.get("persistentVolumeClaim", {}).get("claimName") or it["name"] for it in volumes)


def is_critical(spec: Json) -> bool:
    return bool(spec.get("priority", 0) >= _CRITICAL_PRIORITY)


def is_unschedulable(status: Json) -> bool:
    return any((it["type"], it["status"]) == ("PodScheduled", "False") for it in status.get("conditions") or ())


def tolerates(spec: Json, taint: Mapping[str, str] = _CORDON) -> bool:
    return any(
        (one.get("key") or taint["key"], one.get("effect") or taint["effect"]) == (taint["key"], taint["effect"])
        and (one.get("operator") == "Exists" or one.get("value", "") == taint.get("value", ""))
        for one in spec.get("tolerations") or ()
    )


def fits(spec: Json, node: Node) -> bool:
    """By the pod's node selector, required node affinity and tolerations. Whether there is room is not known."""
    affinity = (spec.get("affinity") or {}).get("nodeAffinity") or {}
    required = affinity.get("requiredDuringSchedulingIgnoredDuringExecution")
    return (
        (spec.get("nodeSelector") or {}).items() <= node.labels.items()
        and (not required or any(_matches(term, node) for term in required["nodeSelectorTerms"]))
        and all(taint["effect"] == "PreferNoSchedule" or tolerates(spec, taint) for taint in node.taints)
    )


def _matches(term: Json, node: Node) -> bool:
    subjects = {"matchExpressions": node.labels, "matchFields": {"metadata.name": node.name}}
    verdicts = [_holds(it, known.get(it["key"])) for key, known in subjects.items() for it in term.get(key) or ()]
    return bool(verdicts) and all(verdicts)


def _holds(requirement: Json, value: str | None) -> bool:
    operator, values = requirement["operator"], requirement.get("values") or []
    if operator in ("Gt", "Lt"):
        with suppress(ValueError):
            return int(value or "") > int(values[0]) if operator == "Gt" else int(value or "") < int(values[0])
        return False
    found = value in values if operator in ("In", "NotIn") else value is not None
    return found == (operator in ("In", "Exists"))


def _reported(raw: Json) -> datetime | None:
    """When the kubelet last wrote of its containers, by the control plane's clock."""
    reports = (
        time_from(entry.get("time"))
        for entry in raw["metadata"].get("managedFields") or ()
        if "f:containerStatuses" in (entry.get("fieldsV1") or {}).get("f:status", {})
    )
    return max(filter(None, reports), default=None)


def _is_device(resource: str) -> bool:
    return resource.startswith(GPU_RESOURCES) and not NOT_A_COUNT.search(resource)


def _limits(container: Json) -> dict[str, str]:
    limits = (container.get("resources") or {}).get("limits") or {}
    return {name: amount for name, amount in limits.items() if amount != "0"}


def _counted(container: Json) -> int:
    return sum(devices(_limits(container), _VOLCANO_DEVICES).values())


def _may_be_a_gpu(resource: str) -> bool:
    return resource.startswith("nvidia.com/") or _PART_OF_A_GPU.fullmatch(resource) is not None


def _takes_gpus_unasked(container: Json) -> bool:
    """NVIDIA's runtime obeys this variable, whatever the scheduler has counted."""
    values = (it.get("value") for it in container.get("env") or () if it.get("name") == "NVIDIA_VISIBLE_DEVICES")
    return any(value not in (None, "", "none", "void") for value in values)


def _is_sidecar(container: Json) -> bool:
    return container.get("restartPolicy") == "Always"


def _has_ended(container: Json, restart_policy: str | None) -> bool:
    ended = (container.get("state") or {}).get("terminated")
    return ended is not None and (
        restart_policy == "Never" or (restart_policy == "OnFailure" and not ended.get("exitCode"))
    )


def _fails_to_run(container: Json) -> bool:
    reason = (container.get("state") or {}).get("waiting", {}).get("reason")
    return bool(reason) and reason not in ON_ITS_WAY
