"""Manifests of GPU workloads for the simulated kubelet, which runs no container but reads these annotations."""

from collections.abc import Mapping

from remediator.clients.kubernetes import Json
from remediator.lab.objects import GPU

RUNS_FOR = "lab.gpu-remediator.io/runs-for"  # seconds until it succeeds; without it, a pod runs for ever
SLOW_TO_STOP = "lab.gpu-remediator.io/slow-to-stop"  # "true": it uses its whole grace period
CRASHES = "lab.gpu-remediator.io/crashes"  # "true": it exits when its GPU fails; without it, it hangs and stays Ready


def pod(
    name: str,
    *,
    node: str | None = None,
    gpus: int = 1,
    runs_for: float | None = None,
    stops_in: int | None = None,
    crashes: bool = False,
    labels: Mapping[str, str] | None = None,
    annotations: Mapping[str, str] | None = None,
    namespace: str = "default",
) -> Json:
    """A bare pod. With `node` it is scheduled only there; `stops_in` is a grace period that it uses in full."""
    notes = dict(annotations or {})
    container: Json = {"name": "main", "image": "images.invalid/workload"}
    spec: Json = {"restartPolicy": "Never", "containers": [container]}
    if gpus:
        container["resources"] = {"limits": {GPU: str(gpus)}}
    if node:
        spec["nodeSelector"] = {"kubernetes.io/hostname": node}
    if runs_for is not None:
        notes[RUNS_FOR] = str(runs_for)
    if stops_in is not None:
        notes[SLOW_TO_STOP] = "true"
        spec["terminationGracePeriodSeconds"] = stops_in
    if crashes:
        notes[CRASHES] = "true"
    metadata = {"name": name, "namespace": namespace, "labels": {"app": name, **(labels or {})}, "annotations": notes}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def job(template: Json, pods: int = 1, *, restart: str = "Never") -> Json:
    """A Job of `pods` parallel copies of a pod; evicted ones are replaced."""
    spec = {"parallelism": pods, "completions": pods, "backoffLimit": 1000}
    return _owner("batch/v1", "Job", template, spec, restart)


def deployment(template: Json, replicas: int = 2) -> Json:
    spec = {"replicas": replicas, "selector": _selector(template)}
    return _owner("apps/v1", "Deployment", template, spec, "Always")


def budget(template: Json, max_unavailable: int) -> Json:
    """A PodDisruptionBudget over the copies of a pod."""
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": _identity(template),
        "spec": {"maxUnavailable": max_unavailable, "selector": _selector(template)},
    }


def _owner(version: str, kind: str, template: Json, spec: Json, restart: str) -> Json:
    copy = {
        "metadata": {key: template["metadata"][key] for key in ("labels", "annotations")},
        "spec": template["spec"] | {"restartPolicy": restart},
    }
    return {"apiVersion": version, "kind": kind, "metadata": _identity(template), "spec": spec | {"template": copy}}


def _identity(template: Json) -> Json:
    return {key: template["metadata"][key] for key in ("name", "namespace")}


def _selector(template: Json) -> Json:
    return {"matchLabels": {"app": template["metadata"]["labels"]["app"]}}
