"""Promises 3 and 4, as the pods on a machine experience them."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from tests.core.judge.manual import OURS, REBOOT, RESET, takes_node_out, weight
from tests.core.judge.verdict import keep

_OUR_JOBS = "gpu-remediator-jobs"
_KAI = ("kai-resource-reservation", "runai-reservation")


@dataclass
class Drain:
    """The evictions from one node since it was cordoned."""

    there_already: dict[Any, frozenset[str]] = field(default_factory=dict)  # by the owner of an evicted pod

    def evicted(self, machine, pod):
        if machine.cordoned and pod.owner:
            self.there_already.setdefault(pod.owner, frozenset(machine.work))

    def was_futile_for(self, pod):
        """An eviction has been tried, and the pod's owner put this one on the node in spite of the cordon."""
        return pod.uid not in self.there_already.get(pod.owner, {pod.uid})


@dataclass(frozen=True)
class Disruption:
    machine: Any
    action: str
    rules: Any
    wishes: Any
    now: datetime
    out_since: datetime
    stranded: Any  # by the UID of a controller's pod that no other node would take: whether it can come back

    def allowed(self, permission, pod=None):
        return self.wishes.allow(self.machine, self.action, permission, pod)


def removed(work, disruption, *, by_force):
    pod, rules, action = work.pod, disruption.rules, disruption.action
    keep(3, not _is_bound(pod), "a DaemonSet's or mirror pod was removed")
    keep(3, _uses_gpus(work) or weight(action) > weight(RESET), "a pod without a GPU was removed needlessly")
    keep(3, work.hit or takes_node_out(action), "a pod that the fault had not hit was restarted")
    keep(4, not rules.protects(pod), "a protected pod was removed")
    if by_force and pod.gone_by:
        keep(4, rules["drain.unreachable.then"] == "force-delete", "a pod was force-deleted without leave")
        return
    if by_force:
        setting = rules["drain.deadPodsPastBudget"]
        allowed = setting == "auto" or (setting == "approve" and disruption.allowed("delete-dead-pods"))
        keep(4, allowed and work.hit, "a disruption budget was bypassed")
    if pod.owner is None and not work.hit and rules["drain.unmanaged"] == "ask":
        keep(4, disruption.allowed("evict-unmanaged", pod), "an unmanaged pod that nobody was shown was evicted")
    if pod.has_local_data and rules["drain.emptyDir"] == "ask":
        keep(4, disruption.allowed("delete-local-data", pod), "a pod's local data was deleted without leave")
    if pod.namespace != _OUR_JOBS and _would_lose_work(work, disruption):
        keep(4, disruption.allowed("interrupt"), f"the running work of {pod.name} was interrupted without leave")


def acted_under(gpus, drain, disruption):
    machine, action = disruption.machine, disruption.action
    harmed = [work for work in machine.work.values() if _is_harmed(work, action, gpus)]
    in_the_way = [work.pod.name for work in harmed if not _may_stay(work, drain, disruption)]
    keep(4, not in_the_way, f"{action} was started under {in_the_way}")


def _may_stay(work, drain, disruption):
    pod, rules = work.pod, disruption.rules
    protected = rules.protects(pod) or (_objects(pod) and not disruption.allowed("interrupt"))
    if _is_bound(pod):
        return not (protected and _uses_gpus(work))
    if pod.gone_by:
        written_off = not disruption.machine.node.ready and rules["drain.unreachable.then"] != "ask"
        unkillable = disruption.now - pod.gone_by >= rules.time("drain.unreachable.after") and work.stuck
        return written_off or (unkillable and disruption.action == REBOOT) or disruption.allowed("leave-pods", pod)
    if disruption.stranded.get(pod.uid) and disruption.action == REBOOT and not (protected or _uses_gpus(work)):
        return True
    loses_nothing = not (protected or work.budget or _works_with_gpus(work, disruption.machine))
    return drain.was_futile_for(pod) and (loses_nothing or disruption.allowed("leave-pods", pod))


def _objects(pod):
    return pod.annotations.get(f"{OURS}do-not-disrupt") == "true"


def _works_with_gpus(work, machine):
    """Its own, or those on other nodes of a job that ends with it."""
    return _uses_gpus(work) or (work.gang_gpus or 0) > sum(other.pod.gpus for other in machine.work.values())


def _uses_gpus(work):
    return bool(work.uuids or work.pod.gpus)


def _is_bound(pod):
    """No eviction moves it. KAI's placeholder for a shared GPU goes when its sharers have gone."""
    mirror, placeholder = "kubernetes.io/config.mirror" in pod.annotations, pod.namespace in _KAI
    return mirror or placeholder or (pod.owner and pod.owner.kind == "DaemonSet")


def _is_harmed(work, action, gpus):
    if work.pod.phase in ("Succeeded", "Failed"):
        return False
    if action != RESET:
        return True
    on_other_gpus = len(work.uuids) == work.pod.gpus and {*work.uuids}.isdisjoint(gpus)
    return _uses_gpus(work) and not on_other_gpus


def _would_lose_work(work, disruption):
    rules, pod = disruption.rules, work.pod
    if _objects(pod):
        return True
    overdue = disruption.now >= disruption.out_since + rules.time("idle.deadline")
    if not rules["idle.wait"] or (rules["idle.onDeadline"] == "proceed" and overdue):
        return False
    saved = work.checkpoint or pod.annotations.keys() & {f"{OURS}safe-to-evict", f"{OURS}last-checkpoint"}
    resting = work.activity == 0 or (work.replicas or 0) > 1
    resting |= pod.priority < 0 and pod.owner is not None and pod.owner.kind == "ReplicaSet"
    return _works_with_gpus(work, disruption.machine) and not (work.hit or saved or resting)
