"""Every write that only the leader may make. Each checks the Lease first: a frozen process wakes up none the wiser."""

from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta

from remediator.clients.kubernetes import Conflict, Json, Kube, NotFound, StrategicPatch, Unavailable
from remediator.controller.kube import objects
from remediator.controller.kube.events import post_event
from remediator.controller.kube.jobs import job_manifest
from remediator.core.model.cluster import Condition, Node
from remediator.core.model.effects import AnnotatePod, Announce, ChangeNode, DeletePod, Evict, RunJob
from remediator.core.model.record import Repair, Stored, Successor
from remediator.core.model.values import Selector, format_time
from remediator.core.node.condition import CONDITION
from remediator.core.policy.settings import JobSettings

DISRUPTION_TARGET, DELETION_REASON = "DisruptionTarget", "DeletionByGpuRemediator"


class Writer:
    def __init__(self, kube: Kube, leading: Callable[[], bool]) -> None:
        self._unchecked, self.leading = kube, leading

    @property
    def _kube(self) -> Kube:
        if not self.leading():
            raise Unavailable("this replica no longer holds the Lease")
        return self._unchecked

    async def follow_successor(self, repair: Repair, successor: Successor) -> Json:
        spec = {"nodeName": successor.name, "nodeUID": successor.uid}
        return await self._kube.patch(
            f"{objects.REPAIRS}/{repair.name}", {"metadata": {"uid": repair.uid}, "spec": spec}
        )

    async def create(self, collection: str, body: Json) -> Json:
        return await self._kube.create(collection, body)

    async def status(self, kind: str, collection: str, name: str, version: str | None, status: Stored) -> Json:
        metadata = {"name": name, "resourceVersion": version}
        body = {"apiVersion": objects.API_VERSION, "kind": kind, "metadata": metadata, "status": status.to_json()}
        return await self._kube.replace(f"{collection}/{name}/status", body)

    async def delete(self, path: str, uid: str) -> None:
        with suppress(NotFound, Conflict):
            await self._kube.delete(path, uid)

    async def suspend_job(self, name: str) -> Json:
        return await self._kube.patch(f"{objects.JOBS}/{name}", {"spec": {"suspend": True}})

    async def change_node(self, change: ChangeNode, version: str | None) -> Json:
        patch = objects.node_patch(change, version)
        return await self._kube.patch(f"{objects.NODES}/{change.before.name}", patch)

    async def set_condition(self, node: Node, condition: Condition) -> Json:
        at, before = format_time(objects.now()), node.conditions.get(CONDITION)
        entry = {
            "type": CONDITION,
            "status": condition.status,
            "reason": condition.reason,
            "message": condition.message,
        }
        entry["lastHeartbeatTime"] = at
        if before is None or before.status != condition.status:
            entry["lastTransitionTime"] = at
        patch = StrategicPatch(metadata={"uid": node.uid}, status={"conditions": [entry]})
        return await self._kube.patch(f"{objects.NODES}/{node.name}/status", patch)

    async def evict(self, eviction: Evict) -> None:
        pod = eviction.pod
        with suppress(NotFound, Conflict):
            await self._kube.evict(pod.namespace, pod.name, pod.uid, _seconds(eviction.grace), eviction.dry_run)

    async def delete_pod(self, deletion: DeletePod) -> None:
        path, uid = objects.pod_path(deletion.pod), deletion.pod.uid
        with suppress(NotFound, Conflict):
            raw = await self._kube.get(path)
            if raw["metadata"]["uid"] != uid:
                return
            # An eviction sets this by itself. Without it, a Job takes the deletion for a failure of its own.
            if not _is_disrupted(raw):
                await self._kube.patch(f"{path}/status", _disruption(uid))
            await self._kube.delete(path, uid, _seconds(deletion.grace))

    async def annotate_pod(self, change: AnnotatePod) -> Json:
        metadata = {"uid": change.pod.uid, "annotations": dict(change.annotations)}
        return await self._kube.patch(objects.pod_path(change.pod), {"metadata": metadata})

    async def run_job(self, job: RunJob, repair: Repair, settings: JobSettings, managed: Selector | None) -> Json:
        try:
            return await self._kube.create(objects.JOBS, job_manifest(job, repair, settings, managed))
        except Conflict:
            return await (self.suspend_job(job.name) if job.suspend else self._kube.get(f"{objects.JOBS}/{job.name}"))

    async def announce(self, event: Announce, node: Node) -> None:
        about = {"apiVersion": "v1", "kind": "Node", "name": node.name, "uid": node.uid}
        await post_event(self._kube, about, f"GpuRepair{event.reason}", event.message, warning=event.warning)


def _is_disrupted(pod: Json) -> bool:
    conditions = (pod.get("status") or {}).get("conditions") or ()
    return any((it["type"], it["status"]) == (DISRUPTION_TARGET, "True") for it in conditions)


def _disruption(uid: str) -> StrategicPatch:
    entry = {
        "type": DISRUPTION_TARGET,
        "status": "True",
        "reason": DELETION_REASON,
        "message": "gpu-remediator: deleting the pod to repair its node",
        "lastTransitionTime": format_time(objects.now()),
    }
    return StrategicPatch(metadata={"uid": uid}, status={"conditions": [entry]})


def _seconds(grace: timedelta | None) -> int | None:
    return None if grace is None else round(grace.total_seconds())
