"""Which pods an action displaces, and whether each holds work that would be lost."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum

from remediator.core.action import Scope
from remediator.core.cluster import DOMAIN, JOBS_NAMESPACE, Pod
from remediator.core.faults import FaultKind
from remediator.core.observed import Peers
from remediator.core.record import MAX_WORKLOADS, Evidence, Plan, Workload
from remediator.core.snapshot import PIPELINE_LAG, Question, Topic
from remediator.core.tenancy import spared
from remediator.core.text import clip
from remediator.core.turn import Turn
from remediator.core.values import parse_duration

DEADLINE_ANNOTATION = f"{DOMAIN}/drain-deadline"
MOVE_ANNOTATION = f"{DOMAIN}/move-suggested"
SAFE_ANNOTATION = f"{DOMAIN}/safe-to-evict"
CHECKPOINT_ANNOTATION = f"{DOMAIN}/last-checkpoint"
REPAIR_LABEL = f"{DOMAIN}/repair"

_DO_NOT_DISRUPT = (f"{DOMAIN}/do-not-disrupt", "karpenter.sh/do-not-disrupt")
_AUTOSCALER_SAFE = "cluster-autoscaler.kubernetes.io/safe-to-evict"
_GANG_KEYS = (
    "training.kubeflow.org/job-name",
    "jobset.sigs.k8s.io/jobset-name",
    "kueue.x-k8s.io/pod-group-name",
    "scheduling.k8s.io/group-name",
    "scheduling.x-k8s.io/pod-group",
    "leaderworkerset.sigs.k8s.io/group-key",
    "ray.io/cluster",
    "kueue.x-k8s.io/workload",
    "batch.kubernetes.io/job-name",
)
# The Pod cache drops every annotation that is neither ours nor one of these.
POD_ANNOTATIONS = frozenset({*_DO_NOT_DISRUPT, _AUTOSCALER_SAFE, *_GANG_KEYS, "kubernetes.io/config.mirror"})

_FASTEST_REPLACEMENT = timedelta(seconds=5)

_SLURM = "SlurmNodeState"
_SLURM_BUSY = {f"{_SLURM}{state}" for state in ("Allocated", "Mixed", "Completing")}
_SLURM_FREE = {f"{_SLURM}{state}" for state in ("Idle", "Down", "Drain")}


class Standing(StrEnum):
    NEVER_EVICT = "never-evict"
    DO_NOT_DISRUPT = "do-not-disrupt"
    WORKING = "working"
    DEAD = "dead"
    SERVING = "serving"
    CHECKPOINTED = "checkpointed"
    INACTIVE = "inactive"
    NO_GPU = "no-gpu"
    STOPPING = "stopping"


@dataclass(frozen=True, slots=True)
class Gang:
    key: str
    name: str
    in_label: bool


def gang_of(pod: Pod) -> Gang | None:
    for key in _GANG_KEYS:
        if name := pod.labels.get(key) or pod.annotations.get(key):
            return Gang(key, name, in_label=key in pod.labels)
    return None


def is_controller(pod: Pod) -> bool:
    labels = pod.labels
    return (labels.get("app.kubernetes.io/name"), labels.get("app.kubernetes.io/component")) == (
        "gpu-remediator",
        "controller",
    )


def movable(turn: Turn) -> list[Pod]:
    pods = turn.pods() or ()
    return [pod for pod in pods if not (pod.finished or pod.belongs_to_node or REPAIR_LABEL in pod.labels)]


def displaced(turn: Turn, plan: Plan) -> list[Pod]:
    """The pods that must be gone before the plan's action starts."""
    pods, scope = movable(turn), turn.policy.actions[plan.action].SCOPE
    if scope is Scope.NODE:
        return [pod for pod in pods if not _came_back(turn, plan, pod)]
    holders = [pod for pod in pods if pod.gpus]
    if scope is Scope.GPUS:
        elsewhere = spared(turn, plan)
        return [pod for pod in holders if pod.uid not in elsewhere]
    # With shared GPUs the exporter names just one of a GPU's pods, and not necessarily the one that was hit.
    baseline = turn.status.baseline
    if len(holders) > 1 and (baseline is None or sum(baseline.resources.values()) > (baseline.gpus or 0)):
        return []
    hits = [item for item in turn.answered_by(plan) if item.uuid and len(item.pods or ()) == 1]
    return [pod for pod in holders if any(pod.key in (item.pods or ()) and _ran_through(pod, item) for item in hits)]


def standing(turn: Turn, plan: Plan, pod: Pod) -> Standing:
    if pod.namespace == JOBS_NAMESPACE:  # a check of ours, which gives way
        return Standing.STOPPING if pod.gpus else Standing.NO_GPU
    if any(match.matches(pod) for match in turn.settings.idle.never_evict):
        return Standing.NEVER_EVICT
    if pod.gone_by:
        return Standing.STOPPING
    if _asks_not_to_be_disrupted(turn, pod):
        return Standing.DO_NOT_DISRUPT
    if _is_slurm_worker(pod):
        free = pod.conditions & _SLURM_FREE and not pod.conditions & _SLURM_BUSY
        return Standing.INACTIVE if free else Standing.WORKING
    if not pod.gpus:
        return Standing.NO_GPU
    if is_dead(turn, plan, pod):
        return Standing.DEAD
    if (turn.observed.peers.get(pod.uid, Peers()).replicas or 0) > 1:
        return Standing.SERVING
    if _has_answered(turn, pod):
        return Standing.CHECKPOINTED
    return Standing.INACTIVE if _gpus_inactive(turn) else Standing.WORKING


def _is_slurm_worker(pod: Pod) -> bool:
    """It runs whether or not it has jobs, and one lost GPU does not end them all."""
    return "nodeset.slinky.slurm.net/name" in pod.labels or any(name.startswith(_SLURM) for name in pod.conditions)


def is_dead(turn: Turn, plan: Plan, pod: Pod) -> bool:
    if _is_slurm_worker(pod):
        return False
    all_gpus = sum(turn.status.baseline.resources.values()) if turn.status.baseline else 0
    for item in turn.answered_by(plan):
        remedy = turn.policy.remedy(item.fault)
        had_it = pod.key in (item.pods or ()) if item.uuid else not turn.node.ready
        hit = pod.gpus > 0 and (had_it or 0 < all_gpus <= pod.gpus)
        if remedy and remedy.kills_work and hit and (_ran_through(pod, item) or "Ready" not in pod.conditions):
            return True
    return False


def record_workloads(turn: Turn, plan: Plan) -> None:
    """Keep in the record what an approver, and later a reader, must know. Pods that have left stay listed."""
    seen = {workload.pod: workload for workload in turn.status.workloads} if turn.status.drain_since else {}
    for pod in displaced(turn, plan):
        if pod.namespace == JOBS_NAMESPACE or (pod.gone_by and pod.key in seen):
            continue
        gang, answer = gang_of(pod), turn.observed.evictions.get(pod.uid)
        seen[pod.key] = Workload(
            pod=pod.key,
            gpus=pod.gpus,
            standing=standing(turn, plan, pod),
            gang=clip(gang.name, 253) if gang else None,
            gang_gpus=turn.observed.peers.get(pod.uid, Peers()).gang_gpus,
            checkpoint_at=_last_checkpoint(turn, pod),
            blocked_by=clip(answer.budget, 300) if answer and answer.budget else None,
        )
    ranked = sorted(seen.values(), key=lambda workload: (not workload.blocked_by, -workload.gpus, workload.pod))
    if ranked or not turn.status.attempts:
        ended = (it for it in turn.status.workloads if it.standing == Standing.DEAD and it.pod not in seen)
        lost = (it.but(left_at=turn.now) for it in ended if not turn.status.attempts)
        turn.set(lost=(*turn.status.lost, *lost)[:MAX_WORKLOADS])
        turn.set(workloads=tuple(ranked[:MAX_WORKLOADS]))


def _came_back(turn: Turn, plan: Plan, pod: Pod) -> bool:
    """A pod that is put on the node during its drain tolerates the cordon, so evicting it would never end."""
    since = turn.status.drain_since
    if since is None or pod.created is None or pod.created <= since or pod.owner is None:
        return False
    return standing(turn, plan, pod) is Standing.NO_GPU


def _ran_through(pod: Pod, item: Evidence) -> bool:
    """Whether the process that runs now is the one that the fault hit."""
    if pod.started is None or item.occurred_at is None:
        return False
    if item.kind is FaultKind.EVENT and item.quiet_until is None:
        # A gauge that was already there when we first looked may be weeks older than the pod.
        return "Ready" not in pod.conditions
    # We learn of a fault late, so a restart or a replacement shortly "before" it may really be its result.
    if pod.restarts:
        return pod.started <= item.occurred_at - PIPELINE_LAG
    return pod.started <= min(item.occurred_at, (item.quiet_until or item.occurred_at) + _FASTEST_REPLACEMENT)


def _asks_not_to_be_disrupted(turn: Turn, pod: Pod) -> bool:
    for value in (pod.annotations[key] for key in _DO_NOT_DISRUPT if key in pod.annotations):
        try:
            if pod.started is None or not turn.passed(pod.started + parse_duration(value)):
                return value.lower() != "false"
        except ValueError:
            if value.lower() != "false":
                return True
    return pod.annotations.get(_AUTOSCALER_SAFE, "").lower() == "false"


def _has_answered(turn: Turn, pod: Pod) -> bool:
    if pod.annotations.get(SAFE_ANNOTATION, "").lower() == "true":
        return True
    saved, wait = _last_checkpoint(turn, pod), turn.status.idle
    return saved is not None and wait is not None and wait.since < saved <= turn.now + PIPELINE_LAG


def _last_checkpoint(turn: Turn, pod: Pod) -> datetime | None:
    snapshot = turn.observed.snapshot
    times = [snapshot.checkpoints[pod.key]] if snapshot and pod.key in snapshot.checkpoints else []
    return max(filter(None, [*times, annotated_checkpoint(pod)]), default=None)


def annotated_checkpoint(pod: Pod) -> datetime | None:
    try:
        written = datetime.fromisoformat(pod.annotations.get(CHECKPOINT_ANNOTATION, ""))
    except ValueError:
        return None
    return written if written.tzinfo and 2000 <= written.year < 3000 else None


def _gpus_inactive(turn: Turn) -> bool:
    idle, snapshot, baseline = turn.settings.idle, turn.observed.snapshot, turn.status.baseline
    if idle.inactive_for is None or snapshot is None or baseline is None or baseline.gpus is None:
        return False
    turn.questions.add(Question(Topic.ACTIVITY, window=idle.inactive_for))
    activity = snapshot.activity.get(turn.node.name, {})
    # Only a GPU that is known to be broken is excused from reporting.
    broken = {item.uuid for item in turn.status.confirmed if item.uuid and item.severity == "critical"}
    complete = bool(activity) and len(activity.keys() | broken) >= baseline.gpus
    return complete and all(level < idle.activity_below for level in activity.values())
