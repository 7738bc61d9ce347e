"""What the controller of a job says of it: the topmost of its owners whose kind we know."""

from typing import Literal
from urllib.parse import quote

from remediator.clients.kubernetes import Forbidden, Json, Kube, NotFound
from remediator.core.model.job_kinds import JOB_KINDS
from remediator.core.model.record import JobOwner
from remediator.core.repair.following import OwnerStatus

# A pod's Job, its JobSet and that one's TrainJob. An owner may also name itself.
_DEEPEST = 4
_FAILED, _FINISHED = {"Failed", "Aborted", "Terminated"}, {"Complete", "Completed", "Succeeded"}


async def owner_status(kube: Kube, namespace: str, owner: JobOwner) -> OwnerStatus | None:
    """None if its kind is unknown, or we may not read it."""
    for _ in range(_DEEPEST):
        if (path := _path(namespace, owner)) is None:
            return None
        try:
            raw = await kube.get(path)
        except NotFound:
            return OwnerStatus(owner, "deleted")
        except Forbidden:
            return None
        parents = (
            JobOwner(api_version=it["apiVersion"], kind=it["kind"], name=it["name"])
            for it in raw["metadata"].get("ownerReferences") or ()
            if it.get("controller")
        )
        if (parent := next((it for it in parents if _path(namespace, it)), None)) is None:
            gang = (raw.get("status") or {}).get("rayClusterName")
            return OwnerStatus(owner, _standing(raw), _size(owner, raw), gang or None)
        owner = parent
    return None


def _path(namespace: str, owner: JobOwner) -> str | None:
    group, _, version = owner.api_version.partition("/")
    if (resource := JOB_KINDS.get((group, owner.kind))) is None or not version.isalnum():
        return None
    return f"/apis/{group}/{version}/namespaces/{namespace}/{resource}/{quote(owner.name, safe='')}"


def _standing(raw: Json) -> Literal["active", "suspended", "finished", "failed", "deleted"]:
    spec, status = raw.get("spec") or {}, raw.get("status") or {}
    # Most have conditions. A RayJob and a Volcano Job each have a field instead, and a RayCluster's state is a word.
    state = status.get("state")
    words = {status.get("jobDeploymentStatus"), state.get("phase") if isinstance(state, dict) else None}
    words |= {it.get("type") for it in status.get("conditions") or () if it.get("status") == "True"}
    if words & _FAILED:
        return "failed"
    if words & _FINISHED:
        return "finished"
    if raw["metadata"].get("deletionTimestamp"):
        return "deleted"
    return "suspended" if spec.get("suspend") or (spec.get("runPolicy") or {}).get("suspend") else "active"


def _size(owner: JobOwner, raw: Json) -> int | None:
    spec = raw.get("spec") or {}
    if owner.kind == "ReplicaSet":
        return int(spec.get("replicas", 1))
    if owner.api_version != "batch/v1":
        return None
    parallelism, done = spec.get("parallelism", 1), (raw.get("status") or {}).get("succeeded", 0)
    return int(max(1, min(parallelism, spec.get("completions", parallelism) - done)))
