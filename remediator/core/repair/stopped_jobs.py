"""Which jobs the fault or our drain has stopped, and what keeps their pods on the node. `following` does the rest."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from remediator.core.drain.workloads import PodState, displaced, gang_of, is_placeholder, is_replica, killed_by, movable
from remediator.core.lifecycle.context import PODS, Context
from remediator.core.model.cluster import JOBS_NAMESPACE, Pod
from remediator.core.model.faults import ActionName
from remediator.core.model.observed import Peers
from remediator.core.model.record import MAX_STOPPED_JOBS, Evidence, JobOwner, JobState, Plan, StoppedJob
from remediator.core.model.snapshot import PIPELINE_LAG
from remediator.core.model.text import clip
from remediator.core.repair import release
from remediator.core.repair.following import ended, left, timed

_AT_WORK = (PodState.WORKING, PodState.CHECKPOINTED, PodState.DO_NOT_DISRUPT)
_TEMPLATE_HASH = "pod-template-hash"
_MOST_PODS = 64
_LOOKS_FOR = timedelta(minutes=10)
# The kubelet restarts a crashing container so often before its back-off has grown to the longest.
_QUICK_RESTARTS, _LONGEST_BACK_OFF = 6, timedelta(minutes=5)


def note(ctx: Context) -> Context:
    record, plan = ctx.record, ctx.record.plan
    # A repair that has given up does not watch its pods, though a later fault may hit one that a reset had spared.
    news = ctx.gave_up and any(ctx.now < (it.confirmed_at or ctx.now) + _LOOKS_FOR for it in ctx.critical)
    if news or any(job.state is JobState.STOPPED for job in record.stopped_jobs):
        ctx = ctx.needing(PODS)
    if ctx.observed.pods is None or (plan and not release.knows_its_pods(ctx, plan)):
        return ctx
    jobs = record.stopped_jobs
    hit = dict(_hit(ctx, plan)) if plan and ctx.policy.enforcing and not _is_over(ctx) else {}
    for pod in ctx.known_pods:
        if pod.uid in hit:
            jobs = _with_pod(ctx, jobs, pod, hit[pod.uid], by_fault=True)
    at_work = {it.pod for it in record.workloads if it.standing in _AT_WORK}
    for answer in ctx.observed.evictions.values():
        if answer.removed and answer.pod.key in at_work and all(answer.pod.uid not in job.pods for job in jobs):
            jobs = _with_pod(ctx, jobs, answer.pod, answer.at, by_fault=False)
    jobs = tuple(timed(_as_it_stands(ctx, job, hit), record, ctx.now) for job in jobs)
    return ctx if jobs == record.stopped_jobs else ctx.updated(stopped_jobs=jobs)


def _hit(ctx: Context, plan: Plan) -> Iterator[tuple[str, datetime]]:
    """The pods that a fault has stopped, and when. One that had failed before the fault was not among them."""
    failed = (pod for pod in ctx.known_pods if pod.phase == "Failed" and not pod.belongs_to_node)
    # Which pod a workload's restart is for is often not certain.
    running = displaced(ctx, plan) if plan.action is ActionName.RESTART_WORKLOAD else movable(ctx)
    for pod in (*running, *failed):
        if not pod.gpus or pod.namespace == JOBS_NAMESPACE or is_placeholder(pod):
            continue
        causes = killed_by(ctx, plan, pod) or [it for it in ctx.critical if _fails_under(pod, it, ctx.now)]
        times = [item.occurred_at for item in causes if item.occurred_at]
        if pod.finished:
            times = [at for at in times if pod.ended and pod.ended >= at - PIPELINE_LAG]
        if times:
            # A fault can be older than the pod that it stops.
            yield pod.uid, min(ctx.now, max(min(times), pod.scheduled or min(times)))


def _fails_under(pod: Pod, item: Evidence, now: datetime) -> bool:
    """For a fault that need not end the work, such as a port that is down, it takes Kubernetes' word."""
    exposed = item.uuid is None or pod.key in (item.pods or ())
    since_the_fault = _QUICK_RESTARTS + (now - (item.occurred_at or now)) / _LONGEST_BACK_OFF
    return exposed and (pod.finished or (pod.fails_to_run and 0 < pod.restarts <= since_the_fault))


def _with_pod(
    ctx: Context, jobs: Sequence[StoppedJob], pod: Pod, since: datetime, *, by_fault: bool
) -> tuple[StoppedJob, ...]:
    new = _job_of(ctx, pod, since, by_fault=by_fault)
    known = next((job for job in jobs if pod.uid in job.pods), None)
    if known and not (_stays(pod) and known.state not in (JobState.LOST, JobState.FINISHED)):
        return tuple(jobs)
    job = known or next((job for job in jobs if job.key == new.key and job.ended_at is None), None)
    if job is None:
        past = next((job for job in jobs if job.ended_at and job.ended_at < since), None)
        room = [job for job in jobs if job is not past] if len(jobs) >= MAX_STOPPED_JOBS else jobs
        return (*room, new)[:MAX_STOPPED_JOBS]
    again = job.replace(state=JobState.STOPPED, left_at=None, ended_at=None, by_fault=job.by_fault or by_fault)
    if known is None:
        here = job.gpus_here + pod.gpus * (job.left_at is None or not by_fault)  # or else it took a lost pod's place
        again = again.replace(pods=(*job.pods, pod.uid)[-_MOST_PODS:], gpus_here=here, gpus=max(job.gpus, here))
    return tuple(again if it is job else it for it in jobs)


def _job_of(ctx: Context, pod: Pod, since: datetime, *, by_fault: bool) -> StoppedJob:
    gang, owner = None if is_replica(pod) else gang_of(pod), pod.owner
    narrowing = [gang.key] if gang else [_TEMPLATE_HASH]
    return StoppedJob(
        namespace=pod.namespace,
        name=clip(gang.name if gang else owner.name if owner else pod.name, 253),
        gang_key=gang.key if gang else None,
        selector=next((f"{key}={pod.labels[key]}" for key in narrowing if key in pod.labels), None),
        owner=JobOwner(api_version=owner.api_version, kind=owner.kind, name=owner.name) if owner else None,
        pods=(pod.uid,),
        together=gang is not None,
        gpus=max((gang and ctx.observed.peers.get(pod.uid, Peers()).gang_gpus) or 0, pod.gpus),
        gpus_here=pod.gpus,
        by_fault=by_fault,
        stopped_at=since,
        noticed_at=ctx.now,
    )


def _as_it_stands(ctx: Context, job: StoppedJob, hit: dict[str, datetime]) -> StoppedJob:
    if job.state is not JobState.STOPPED:
        return job
    here = [pod for pod in ctx.known_pods if pod.uid in job.pods and _stays(pod)] if job.by_fault else []
    if (plan := ctx.record.plan) and (pod := next((pod for pod in here if pod.uid in hit), None)):
        if not ctx.gave_up and plan.action in ctx.policy.actions and release.is_released(ctx, plan, pod):
            obstacle = release.in_the_way(ctx, plan, pod) or release.Obstacle.of(ctx, None)
        else:
            obstacle = release.Obstacle.of(ctx, ctx.record.held_by)
        return job.replace(cause=obstacle.cause, command=obstacle.command)
    if not _is_over(ctx) and all(pod.restarts and pod.started and pod.started > job.stopped_at for pod in here):
        return left(job, ctx.now)
    return ended(job, JobState.UNKNOWN, "its pod was left in place", ctx.now) if here else left(job, ctx.now)


def _is_over(ctx: Context) -> bool:
    return ctx.closing is not None or ctx.record.phase.ended


def _stays(pod: Pod) -> bool:
    return not pod.finished and pod.gone_by is None
