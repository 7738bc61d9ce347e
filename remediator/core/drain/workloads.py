"""Which pods an action displaces, and whether each holds work that would be lost."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from enum import StrEnum

from remediator.core.drain.gpu_pods import spared
from remediator.core.lifecycle.context import Context
from remediator.core.lifecycle.states import Drain
from remediator.core.model.cluster import DOMAIN, JOBS_NAMESPACE, Pod, is_forgotten
from remediator.core.model.faults import ActionName, FaultKind
from remediator.core.model.observed import Peers
from remediator.core.model.other_controllers import LONGEST_UPGRADE, upgrades_its_node
from remediator.core.model.record import MAX_WORKLOADS, Baseline, Eviction, Evidence, Plan, Workload
from remediator.core.model.snapshot import PIPELINE_LAG, Question, Topic
from remediator.core.model.text import clip
from remediator.core.model.values import parse_duration
from remediator.core.policy.action import Scope

DEADLINE_ANNOTATION = f"{DOMAIN}/drain-deadline"
MOVE_ANNOTATION = f"{DOMAIN}/move-suggested"
SAFE_ANNOTATION = f"{DOMAIN}/safe-to-evict"
CHECKPOINT_ANNOTATION = f"{DOMAIN}/last-checkpoint"
REPAIR_LABEL = f"{DOMAIN}/repair"

_DO_NOT_DISRUPT = (f"{DOMAIN}/do-not-disrupt", "karpenter.sh/do-not-disrupt")
_AUTOSCALER_SAFE = "cluster-autoscaler.kubernetes.io/safe-to-evict"
# People set these, to say that the pods are of no use one without the other. Schedulers put the rest on any pod.
_ALL_OR_NOTHING = (
    "scheduling.x-k8s.io/pod-group",
    "pod-group.scheduling.sigs.k8s.io",
    "pod-group.scheduling.sigs.k8s.io/name",
)
_GANG_KEYS = (
    "training.kubeflow.org/job-name",
    "mpi-job-name",
    "jobset.sigs.k8s.io/jobset-name",
    "kueue.x-k8s.io/pod-group-name",
    "scheduling.k8s.io/group-name",
    *_ALL_OR_NOTHING,
    "leaderworkerset.sigs.k8s.io/group-key",
    "ray.io/cluster",
    "dask.org/cluster-name",
    "spark-app-selector",
    "kueue.x-k8s.io/workload",
    "pod-group-name",  # KAI Scheduler
    "batch.kubernetes.io/job-name",
)
# The Pod cache drops every annotation that is neither ours nor one of these.
POD_ANNOTATIONS = frozenset({*_DO_NOT_DISRUPT, _AUTOSCALER_SAFE, *_GANG_KEYS, "kubernetes.io/config.mirror"})

_FASTEST_REPLACEMENT = timedelta(seconds=5)

# KAI Scheduler holds a shared GPU with a pod of its own. It deletes that pod after the last sharer, and if the pod goes
# first, it deletes the sharers, past any budget.
_KAI_RESERVATIONS = ("kai-resource-reservation", "runai-reservation")
_KAI_GPU_LABEL = "runai-gpu-group"

_SLINKY_LABELS = "nodeset.slinky.slurm.net/"
_SLURM = "SlurmNodeState"
_SLURM_BUSY = {f"{_SLURM}{state}" for state in ("Allocated", "Mixed", "Completing")}
_SLURM_FREE = {f"{_SLURM}{state}" for state in ("Idle", "Down", "Drain")}


class PodState(StrEnum):
    NEVER_EVICT = "never-evict"
    DO_NOT_DISRUPT = "do-not-disrupt"
    WORKING = "working"
    DEAD = "dead"
    PLACEHOLDER = "placeholder"
    SERVING = "serving"
    CHECKPOINTED = "checkpointed"
    INACTIVE = "inactive"
    NOT_RUNNING = "not-running"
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
    """Any pod can have these labels. Without a look at the namespace, they may earn it no more than to leave last."""
    name, component = pod.labels.get("app.kubernetes.io/name"), pod.labels.get("app.kubernetes.io/component")
    return name == "gpu-remediator" and component == "controller"


def runs_our_job(pod: Pod) -> bool:
    return pod.namespace == JOBS_NAMESPACE and REPAIR_LABEL in pod.labels


def movable(ctx: Context) -> list[Pod]:
    pods = (pod for pod in ctx.known_pods if pod.namespace not in _KAI_RESERVATIONS)
    return [pod for pod in pods if not (pod.finished or pod.belongs_to_node or runs_our_job(pod))]


def ends_every_pod(ctx: Context, plan: Plan) -> bool:
    action = ctx.policy.actions[plan.action]
    return action.SCOPE is Scope.NODE and action.CURES


def protected_in_place(ctx: Context, plan: Plan) -> list[Pod]:
    """DaemonSet and static pods that no drain moves, but that the action would harm, and that must not be harmed.

    Without a GPU only our own annotation counts: the other protections cover many a node's agents by the way.
    """
    pods = ctx.pods_in_place
    if ends_every_pod(ctx, plan):
        pods = [pod for pod in pods if pod.gpus or _DO_NOT_DISRUPT[0] in pod.annotations]
    elif ctx.policy.actions[plan.action].SCOPE is Scope.GPUS:
        pods = [pod for pod in pods if pod.gpus and pod.uid not in spared(ctx, plan)]
    else:
        return []
    return [pod for pod in pods if pod_state(ctx, plan, pod) in (PodState.NEVER_EVICT, PodState.DO_NOT_DISRUPT)]


def displaced(ctx: Context, plan: Plan) -> list[Pod]:
    """The pods that must be gone before the plan's action starts."""
    pods, scope = movable(ctx), ctx.policy.actions[plan.action].SCOPE
    if plan.action is ActionName.REBOOT:  # the kubelet brings it back, and it goes on from the record
        pods = [pod for pod in pods if not (ctx.observed.stranded.get(pod.uid) and _is_idle(ctx, plan, pod))]
    if scope is Scope.NODE:
        return [pod for pod in pods if not (came_back(ctx, pod) and _is_idle(ctx, plan, pod))]
    holders = [pod for pod in pods if pod.gpus]
    if scope is Scope.GPUS:
        elsewhere = spared(ctx, plan)
        return [pod for pod in holders if pod.uid not in elsewhere]
    # With shared GPUs the exporter names just one of a GPU's pods, and not necessarily the one that was hit.
    baseline = ctx.record.baseline
    shared = (
        baseline is None or is_forgotten(baseline.resources) or sum(baseline.resources.values()) > (baseline.gpus or 0)
    )
    if len(holders) > 1 and (shared or any(pod.gpus_inexact for pod in holders)):
        return []
    hits = [item for item in ctx.answered_by(plan) if item.uuid and len(item.pods or ()) == 1]
    return [pod for pod in holders if any(pod.key in (item.pods or ()) and _ran_through(pod, item) for item in hits)]


def _is_idle(ctx: Context, plan: Plan, pod: Pod) -> bool:
    """It has no GPU and no protection."""
    return pod_state(ctx, plan, pod) is PodState.NO_GPU


def pod_state(ctx: Context, plan: Plan, pod: Pod) -> PodState:
    if pod.namespace == JOBS_NAMESPACE:  # a check of ours, which gives way
        return PodState.STOPPING if pod.gpus else PodState.NO_GPU
    if any(match.matches(pod) for match in ctx.settings.idle.never_evict):
        return PodState.NEVER_EVICT
    if pod.gone_by:
        return PodState.STOPPING
    if _asks_not_to_be_disrupted(ctx, pod):
        return PodState.DO_NOT_DISRUPT
    if _is_slurm_worker(pod) and not pod.runs_nothing:
        free = pod.conditions & _SLURM_FREE and not pod.conditions & _SLURM_BUSY
        return PodState.INACTIVE if free else PodState.WORKING
    if not pod.gpus and not _serves_gpus_elsewhere(ctx, pod):
        return PodState.NO_GPU
    if is_placeholder(pod):
        return PodState.PLACEHOLDER
    if is_dead(ctx, plan, pod):
        return PodState.DEAD
    if pod.runs_nothing:
        return PodState.NOT_RUNNING
    if (ctx.observed.peers.get(pod.uid, Peers()).replicas or 0) > 1 and pod.labels.keys().isdisjoint(_ALL_OR_NOTHING):
        return PodState.SERVING
    if _has_answered(ctx, pod):
        return PodState.CHECKPOINTED
    return PodState.INACTIVE if pod.gpus and _gpus_inactive(ctx) else PodState.WORKING


def is_placeholder(pod: Pod) -> bool:
    """It holds a warm spare, and any pod may preempt it. A job of negative priority still has work to lose."""
    return pod.priority < 0 and (is_replica(pod) or gang_of(pod) is None)


def is_replica(pod: Pod) -> bool:
    """It runs without its siblings, whatever group a scheduler has put it in."""
    return pod.owner is not None and pod.owner.kind == "ReplicaSet" and pod.labels.keys().isdisjoint(_ALL_OR_NOTHING)


def _serves_gpus_elsewhere(ctx: Context, pod: Pod) -> bool:
    """A launcher or head takes its job along. The job's pods on this node speak for themselves."""
    peers, gang = ctx.observed.peers.get(pod.uid, Peers()), gang_of(pod)
    if not peers.gang_gpus:
        return peers.unknown
    mates = (it for it in ctx.known_pods if it.namespace == pod.namespace and not it.finished)
    return peers.gang_gpus > sum(it.gpus for it in mates if gang and gang_of(it) == gang)


def _is_slurm_worker(pod: Pod) -> bool:
    """It runs whether or not it has jobs, and one lost GPU does not end them all."""
    labelled = any(key.startswith(_SLINKY_LABELS) for key in pod.labels)
    return labelled or any(name.startswith(_SLURM) for name in pod.conditions)


def is_dead(ctx: Context, plan: Plan, pod: Pod) -> bool:
    return bool(killed_by(ctx, plan, pod))


def killed_by(ctx: Context, plan: Plan, pod: Pod) -> list[Evidence]:
    if not pod.gpus or _is_slurm_worker(pod):
        return []
    killers = []
    baseline = ctx.record.baseline or Baseline()
    all_gpus = max(sum(baseline.resources.values()), baseline.gpus or 0)  # the capacity may already lack the lost one
    if is_forgotten(baseline.resources):  # the pod's GPUs may be shares of a few
        all_gpus = 0
    for item in ctx.answered_by(plan):
        remedy = ctx.policy.remedy(item.fault)
        had_it = not _known_as(ctx, pod).isdisjoint(item.pods or ()) if item.uuid else not ctx.node.ready
        hit = had_it or (0 < all_gpus <= pod.gpus and not pod.gpus_inexact)
        if remedy and remedy.kills_work and hit and (_ran_through(pod, item) or _is_down(ctx, pod, item)):
            killers.append(item)
    return killers


def _is_down(ctx: Context, pod: Pod, item: Evidence) -> bool:
    """One that came after the fault, and has not crashed, may only be starting up."""
    later = pod.scheduled is not None and item.occurred_at is not None and pod.scheduled > item.occurred_at
    starting = later and ctx.node.ready and not (pod.restarts or pod.runs_nothing)
    return "Ready" not in pod.conditions and not starting


def _known_as(ctx: Context, pod: Pod) -> set[str]:
    """The names that the exporter may give for this pod's GPUs."""
    gpu = pod.labels.get(_KAI_GPU_LABEL)
    reservations = (it for it in ctx.known_pods if it.namespace in _KAI_RESERVATIONS) if gpu else ()
    return {pod.key, *(it.key for it in reservations if it.labels.get(_KAI_GPU_LABEL) == gpu)}


def later_step(plan: Plan) -> Plan | None:
    """The heaviest of the steps that share the plan's approval."""
    return plan.replace(action=plan.then[-1], gpus=()) if plan.then else None


def record_workloads(ctx: Context, plan: Plan) -> Context:
    """Keep in the record what an approver, and later a reader, must know. Pods that have left stay listed."""
    record = ctx.record
    earlier = {workload.pod: workload.replace(blocked_by=None) for workload in record.workloads}
    seen = dict(earlier) if ctx.drain else {}
    for pod in _harmed(ctx, plan):
        if pod.gone_by and pod.key in earlier:
            seen[pod.key] = earlier[pod.key]
            continue
        seen[pod.key] = workload = _workload(ctx, plan, pod)
        at_work = pod.gpus and workload.standing in (PodState.WORKING, PodState.INACTIVE)
        if at_work and (window := ctx.settings.idle.inactive_for):
            ctx = ctx.asking(Question(Topic.ACTIVITY, window=window))
    later = later_step(plan)
    also = [_workload(ctx, later, pod) for pod in _harmed(ctx, later) if pod.key not in seen] if later else []
    ctx = ctx.updated(later_workloads=_ranked(also))
    if record.attempts and not seen:
        return ctx
    ended = (it for it in record.workloads if it.standing == PodState.DEAD and it.pod not in seen)
    lost = (it.replace(left_at=ctx.now) for it in ended if not record.attempts)
    return ctx.updated(lost=(*record.lost, *lost)[:MAX_WORKLOADS], workloads=_ranked(seen.values()))


def _harmed(ctx: Context, plan: Plan) -> list[Pod]:
    return [pod for pod in (*displaced(ctx, plan), *protected_in_place(ctx, plan)) if pod.namespace != JOBS_NAMESPACE]


def _workload(ctx: Context, plan: Plan, pod: Pod) -> Workload:
    gang, answer = gang_of(pod), ctx.observed.evictions.get(pod.uid)
    return Workload(
        pod=pod.key,
        gpus=pod.gpus,
        standing=pod_state(ctx, plan, pod),
        gang=clip(gang.name, 253) if gang else None,
        gang_gpus=ctx.observed.peers.get(pod.uid, Peers()).gang_gpus,
        checkpoint_at=last_checkpoint(ctx, pod),
        blocked_by=clip(answer.budget, 300) if answer and answer.budget else None,
    )


def _ranked(workloads: Iterable[Workload]) -> tuple[Workload, ...]:
    return tuple(sorted(workloads, key=lambda it: (not it.blocked_by, -it.gpus, not it.gang_gpus, it.pod)))[
        :MAX_WORKLOADS
    ]


def with_eviction(ctx: Context, drain: Drain, pod: Pod) -> Drain:
    """Remembers a pod whose replacement may land here. One that came in spite of the cordon may name its node."""
    came_since = pod.created is not None and pod.created >= drain.since.replace(microsecond=0)
    is_new = all(eviction.uid != pod.uid for eviction in drain.evictions)
    if not (ctx.node.cordoned_by_us and (pod.tolerates_cordon or came_since) and pod.owner and is_new):
        return drain
    eviction = Eviction(uid=pod.uid, owner=_owner_of(pod), at=ctx.now)
    return replace(drain, evictions=(*drain.evictions, eviction)[:MAX_WORKLOADS])


def came_back(ctx: Context, pod: Pod) -> bool:
    """Whether it replaces a pod that this drain has evicted, so that evicting it would never end."""
    drain, answer = ctx.drain, ctx.observed.evictions.get(pod.uid)
    if drain is None or not drain.evictions or pod.created is None or pod.gone_by or (answer and answer.budget):
        return False
    running = {other.uid for other in ctx.known_pods if other.gone_by is None}
    return any(
        # The API server keeps whole seconds.
        eviction.owner == _owner_of(pod) and eviction.at.replace(microsecond=0) <= pod.created
        for eviction in drain.evictions
        if eviction.uid not in running
    )


def _owner_of(pod: Pod) -> str:
    return clip(f"{pod.namespace}/{pod.owner.kind}/{pod.owner.name}", 400) if pod.owner else ""


def _ran_through(pod: Pod, item: Evidence) -> bool:
    """Whether the process that runs now is the one that the fault hit."""
    if pod.started is None or item.occurred_at is None:
        return False
    if item.kind is FaultKind.EVENT and item.quiet_until is None:
        # A gauge that was already there when we first looked may be weeks older than the pod.
        return "Ready" not in pod.conditions
    started = max(pod.started, pod.created or pod.started)
    # We learn of a fault late, so a restart or a replacement shortly "before" it may really be its result.
    if pod.restarts:
        return started <= item.occurred_at - PIPELINE_LAG
    return started <= min(item.occurred_at, (item.quiet_until or item.occurred_at) + _FASTEST_REPLACEMENT)


def _asks_not_to_be_disrupted(ctx: Context, pod: Pod) -> bool:
    for value in (pod.annotations[key] for key in _DO_NOT_DISRUPT if key in pod.annotations):
        if value.lower() != "false" and ((until := _protected_until(pod, value)) is None or ctx.now < until):
            return True
    return pod.annotations.get(_AUTOSCALER_SAFE, "").lower() == "false"


def _protected_until(pod: Pod, value: str) -> datetime | None:
    """If the annotation's value is a duration."""
    since = pod.scheduled or pod.created
    try:
        return since and since + parse_duration(value)
    except (ValueError, OverflowError):
        return None


def expiries(ctx: Context) -> Iterator[datetime | None]:
    """When time alone changes what a pod means: its protection ends, or its upgrade of the node has taken too long."""
    for pod in ctx.known_pods:
        yield from (_protected_until(pod, pod.annotations[key]) for key in _DO_NOT_DISRUPT if key in pod.annotations)
        if pod.scheduled and upgrades_its_node(pod):
            yield pod.scheduled + LONGEST_UPGRADE


def _has_answered(ctx: Context, pod: Pod) -> bool:
    if pod.annotations.get(SAFE_ANNOTATION, "").lower() == "true":
        return True
    saved, wait = last_checkpoint(ctx, pod), ctx.record.idle
    if saved is None or wait is None or saved in wait.postdated:
        return False
    return wait.since < saved <= ctx.now + PIPELINE_LAG


def last_checkpoint(ctx: Context, pod: Pod) -> datetime | None:
    snapshot = ctx.observed.snapshot
    exported = snapshot.checkpoints.get(pod.key) if snapshot else None
    return max(filter(None, [exported, annotated_checkpoint(pod)]), default=None)


def annotated_checkpoint(pod: Pod) -> datetime | None:
    try:
        written = datetime.fromisoformat(pod.annotations.get(CHECKPOINT_ANNOTATION, ""))
    except ValueError:
        return None
    return written if written.tzinfo and 2000 <= written.year < 3000 else None


def _gpus_inactive(ctx: Context) -> bool:
    idle, snapshot, baseline = ctx.settings.idle, ctx.observed.snapshot, ctx.record.baseline
    if idle.inactive_for is None or snapshot is None or baseline is None or baseline.gpus is None:
        return False
    activity = snapshot.activity.get(ctx.node.name, {})
    # Only a GPU that is known to be broken is excused from reporting.
    broken = {item.uuid for item in ctx.record.confirmed if item.uuid and item.severity == "critical"}
    complete = bool(activity) and len(activity.keys() | broken) >= baseline.gpus
    return complete and all(level < idle.activity_below for level in activity.values())
