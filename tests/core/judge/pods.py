"""Promises 3 and 4, as the pods on a machine experience them."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from tests.core.judge.manual import OURS, RESET, takes_node_out, weight
from tests.core.judge.verdict import keep

_OUR_JOBS = "gpu-remediator-jobs"


@dataclass
class Drain:
    """The emptying of one cordoned node for one action."""

    found: frozenset[str] | None = None  # the pods that were there when the first began to leave
    owners: set[Any] = field(default_factory=set)  # of the pods that have been evicted

    def a_pod_leaves(self, machine, pod):
        if machine.cordoned:
            self.found = frozenset(machine.work) if self.found is None else self.found
            self.owners.add(pod.owner)

    def cannot_keep_off(self, work):
        """It has landed in spite of the cordon while the node was being emptied, and so would its replacement."""
        landed = self.found is not None and work.pod.uid not in self.found and work.pod.owner is not None
        return landed and not _uses_gpus(work)


@dataclass(frozen=True)
class Disruption:
    machine: Any
    action: str
    rules: Any
    wishes: Any
    now: datetime
    out_since: datetime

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
    written_off = not machine.node.ready and disruption.rules["drain.unreachable.then"] != "ask"
    in_the_way = [
        work.pod.name
        for work in machine.work.values()
        if _is_harmed(work, action, gpus) and not _is_bound(work.pod)
        if not (work.pod.gone_by and written_off) and not drain.cannot_keep_off(work)
        if not ((work.pod.gone_by or work.pod.owner in drain.owners) and disruption.allowed("leave-pods", work.pod))
    ]
    keep(4, not in_the_way, f"{action} was started under {in_the_way}")


def _uses_gpus(work):
    return bool(work.uuids or work.pod.gpus)


def _is_bound(pod):
    """No eviction moves it. KAI's placeholder for a shared GPU goes when its sharers have gone."""
    mirror, placeholder = "kubernetes.io/config.mirror" in pod.annotations, pod.namespace == "kai-resource-reservation"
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
    if pod.annotations.get(f"{OURS}do-not-disrupt") == "true":
        return True
    overdue = disruption.now >= disruption.out_since + rules.time("idle.deadline")
    if not rules["idle.wait"] or (rules["idle.onDeadline"] == "proceed" and overdue):
        return False
    saved = work.checkpoint or pod.annotations.keys() & {f"{OURS}safe-to-evict", f"{OURS}last-checkpoint"}
    resting = work.activity == 0 or (work.replicas or 0) > 1
    return _uses_gpus(work) and not (work.hit or saved or resting)
