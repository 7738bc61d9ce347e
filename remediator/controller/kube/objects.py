"""Between Kubernetes' JSON and the core's types. Only what decisions need is kept, so that caches stay small."""

import sys
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta

from pydantic import ValidationError

from remediator.clients.kubernetes import Json
from remediator.controller.kube import pod_facts
from remediator.controller.kube.pod_facts import time_from
from remediator.core.drain.workloads import POD_ANNOTATIONS, REPAIR_LABEL
from remediator.core.model import cluster
from remediator.core.model.cluster import (
    CHANGES_ANNOTATION,
    DOMAIN,
    KUBELET_CONDITIONS,
    NODE_ANNOTATIONS,
    UNREADABLE_PREFIX,
    Condition,
    Job,
    Node,
    Owner,
    Pod,
    RecordedChanges,
)
from remediator.core.model.effects import ChangeNode
from remediator.core.model.record import Repair
from remediator.core.model.text import clip

API_VERSION = f"{DOMAIN}/v1alpha1"
REPAIRS = f"/apis/{API_VERSION}/noderepairs"
FLEETS = f"/apis/{API_VERSION}/fleetcontrols"
NODES = "/api/v1/nodes"
JOBS_NAMESPACE = cluster.JOBS_NAMESPACE
JOBS = f"/apis/batch/v1/namespaces/{JOBS_NAMESPACE}/jobs"
FIELD_MANAGER = "gpu-remediator"

# A node that is NotReady from so soon after its creation has never been Ready: it is joining, not failing.
_JOINING = timedelta(seconds=30)
_DAEMON_SETS = ("apps/v1", "apps.kruise.io/v1alpha1", "apps.kruise.io/v1beta1")
_NOT_READY = ("node.kubernetes.io/not-ready", "NoSchedule")
_FAR_OFF = datetime(9000, 1, 1, tzinfo=UTC)


def now() -> datetime:
    return datetime.now(UTC)


def node_from(raw: Json, known: Node | None = None) -> Node:
    metadata, spec, status = raw["metadata"], raw.get("spec") or {}, raw.get("status") or {}
    created = datetime.fromisoformat(metadata["creationTimestamp"])
    condition: Json = next((item for item in status.get("conditions") or () if item["type"] == "Ready"), {})
    ready, changed = condition.get("status") == "True", time_from(condition.get("lastTransitionTime"))
    known = known if known and known.uid == metadata["uid"] else None
    if known:
        changed = known.ready_changed if known.ready == ready else now()
    elif ready:
        changed = changed and changed + max(clock_behind(raw) or timedelta(), timedelta())
    else:
        changed = _tainted_not_ready(spec) or changed
        changed = changed if changed and changed >= created + _JOINING else None
    annotations = {key: value for key, value in (metadata.get("annotations") or {}).items() if key in NODE_ANNOTATIONS}
    unschedulable, info = spec.get("unschedulable", False), status.get("nodeInfo") or {}
    return Node(
        name=metadata["name"],
        uid=metadata["uid"],
        created=created,
        boot_id=info.get("bootID", ""),
        ready=ready,
        ready_changed=changed,
        unschedulable=unschedulable,
        cordoned_by_other=any(
            entry.get("manager") != FIELD_MANAGER
            and "f:unschedulable" in (entry.get("fieldsV1") or {}).get("f:spec", {})
            for entry in metadata.get("managedFields") or ()
        ),
        deleting="deletionTimestamp" in metadata,
        labels={sys.intern(key): sys.intern(value) for key, value in (metadata.get("labels") or {}).items()},
        annotations=annotations,
        taints=tuple(spec.get("taints") or ()),
        capacity=_gpus(status.get("capacity")),
        allocatable=_gpus(status.get("allocatable")),
        other_gpus=pod_facts.has_other_gpus(status.get("allocatable") or {}),
        our_changes=_our_changes(annotations.get(CHANGES_ANNOTATION), metadata["name"], unschedulable),
        machine_id=info.get("systemUUID") or spec.get("providerID", ""),
        os_image=sys.intern(info.get("osImage", "")),
        conditions={
            sys.intern(item["type"]): _condition(item, known)
            for item in status.get("conditions") or ()
            if item["type"] not in KUBELET_CONDITIONS
        },
        volumes=len({*(it["name"] for it in status.get("volumesAttached") or ()), *(status.get("volumesInUse") or ())}),
    )


def new_object(kind: str, name: str, spec: Json) -> Json:
    return {"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec}


def node_patch(change: ChangeNode, version: str | None) -> Json:
    before, after = change.before, change.after
    spec: Json = {}
    if after.unschedulable != before.unschedulable:
        spec["unschedulable"] = after.unschedulable or None
    if after.taints != before.taints:
        spec["taints"] = list(after.taints)
    metadata = {
        "resourceVersion": version,
        "labels": _difference(before.labels, after.labels),
        "annotations": _difference(before.annotations, after.annotations),
    }
    return {"metadata": metadata, "spec": spec}


def pod_from(raw: Json) -> Pod:
    metadata, spec, status = raw["metadata"], raw["spec"], raw.get("status") or {}
    owner = next((item for item in metadata.get("ownerReferences") or () if item.get("controller")), None)
    containers = status.get("containerStatuses") or ()
    states = [container.get("state") or {} for container in containers]
    first = [container.get("state") or {} for container in status.get("initContainerStatuses") or ()]
    waiting = [state["waiting"] for state in (*first, *states) if "waiting" in state]
    if status.get("reason"):
        waiting.insert(0, status)  # the kubelet would not admit it
    terminated: Json = next((state["terminated"] for state in states if "terminated" in state), {})
    gpus, inexact = pod_facts.gpus(raw)
    has_begun, fails_to_run = pod_facts.progress(raw)
    return Pod(
        namespace=metadata["namespace"],
        name=metadata["name"],
        uid=metadata["uid"],
        owner=_owner(owner) if owner else None,
        labels=metadata.get("labels") or {},
        annotations={
            key: clip(value, 253)
            for key, value in (metadata.get("annotations") or {}).items()
            if key in POD_ANNOTATIONS or key.startswith(f"{DOMAIN}/")
        },
        gpus=gpus,
        selects=frozenset(spec.get("nodeSelector") or ()),
        phase=pod_facts.phase(raw),
        conditions=frozenset(item["type"] for item in status.get("conditions") or () if item["status"] == "True"),
        created=time_from(metadata["creationTimestamp"]),
        started=pod_facts.started(raw),
        ended=time_from(terminated.get("finishedAt")),
        restarts=sum(container.get("restartCount", 0) for container in containers),
        gone_by=_gone_by(metadata.get("deletionTimestamp")),
        grace=pod_facts.grace(raw),
        has_local_data=any(
            "emptyDir" in volume and volume["emptyDir"].get("medium") != "Memory"
            for volume in spec.get("volumes") or ()
        ),
        waiting=clip(": ".join(filter(None, map(waiting[0].get, ("reason", "message")))), 300) if waiting else "",
        last_words=terminated.get("message", ""),
        scheduled=pod_facts.scheduled(raw),
        gpus_inexact=inexact,
        has_begun=has_begun,
        fails_to_run=fails_to_run,
        claims=pod_facts.claims(spec),
        critical=pod_facts.is_critical(spec),
        priority=spec.get("priority", 0),
        unschedulable=pod_facts.is_unschedulable(status),
        tolerates_cordon=pod_facts.tolerates(spec),
        host_pid=spec.get("hostPID", False),
        waits_for=pod_facts.waits_for(status),
    )


def pod_path(pod: Pod) -> str:
    return f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}"


def job_from(raw: Json, owner_label: str = REPAIR_LABEL) -> Job:
    true = {item["type"] for item in (raw.get("status") or {}).get("conditions") or () if item["status"] == "True"}
    return Job(
        name=raw["metadata"]["name"],
        repair=raw["metadata"]["labels"][owner_label],
        suspend_asked=raw["spec"].get("suspend", False),
        suspended="Suspended" in true,
        succeeded="Complete" in true,
        failed="Failed" in true,
    )


def repair_from(raw: Json) -> Repair:
    metadata = raw["metadata"]
    identity = {"name": metadata["name"], "uid": metadata["uid"], "created": metadata["creationTimestamp"]}
    return Repair.model_validate({**identity, "spec": raw["spec"], "status": raw.get("status") or {}})


def clock_behind(raw: Json) -> timedelta | None:
    """The kubelet dates each heartbeat by the node's clock, and the API server dates that write by its own."""
    conditions = (raw.get("status") or {}).get("conditions") or ()
    beat = next((time_from(it.get("lastHeartbeatTime")) for it in conditions if it["type"] == "Ready"), None)
    for entry in raw["metadata"].get("managedFields") or ():
        owned = (entry.get("fieldsV1") or {}).get("f:status", {}).get("f:conditions", {}).get('k:{"type":"Ready"}', {})
        if beat and "f:lastHeartbeatTime" in owned and (written := time_from(entry.get("time"))):
            return written - beat
    return None


def _tainted_not_ready(spec: Json) -> datetime | None:
    """The kubelet dates Ready=False by the node's clock, and the node controller dates its taint by its own."""
    taints = (it for it in spec.get("taints") or () if (it["key"], it.get("effect")) == _NOT_READY)
    return next((time_from(taint.get("timeAdded")) for taint in taints), None)


def _owner(reference: Json) -> Owner:
    """A pod names its own owner. Only in a group that exists is a made-up DaemonSet garbage-collected."""
    kind, version = reference["kind"], reference.get("apiVersion", "apps/v1")
    made_up = kind == "DaemonSet" and version not in _DAEMON_SETS
    return Owner(f"{kind} of {version}" if made_up else kind, reference["name"], version)


def _gone_by(text: str | None) -> datetime | None:
    """A pod is terminating however far off the end of its grace period is."""
    return (time_from(text) or _FAR_OFF) if text else None


def _condition(raw: Json, known: Node | None) -> Condition:
    status, reason, message = (sys.intern(clip(raw.get(key) or "", 300)) for key in ("status", "reason", "message"))
    since, before = time_from(raw.get("lastTransitionTime")), known.conditions.get(raw["type"]) if known else None
    if before and (before.status, before.since) == (status, since):
        return Condition(status, reason, message, since, before.noticed)
    return Condition(status, reason, message, since, now() if known and since else None)


def _gpus(resources: Mapping[str, str] | None) -> dict[str, int]:
    return {sys.intern(name): count for name, count in pod_facts.devices(resources).items()}


def _our_changes(text: str | None, node_name: str, cordoned: bool) -> RecordedChanges | None:
    try:
        return RecordedChanges.model_validate_json(text) if text else None
    except ValidationError:
        return RecordedChanges(repair=UNREADABLE_PREFIX + node_name, isolated=cordoned)


def _difference(before: Mapping[str, str], after: Mapping[str, str]) -> dict[str, str | None]:
    return {key: after.get(key) for key in before.keys() | after.keys() if before.get(key) != after.get(key)}
