"""What becomes of a stopped job, and when it pages. This goes on after its repair has ended."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from remediator.core.drain.workloads import gang_of
from remediator.core.model.cluster import Pod
from remediator.core.model.record import JobOwner, JobState, Record, StoppedJob
from remediator.core.model.snapshot import PIPELINE_LAG

_PAGES_IF_A_PERSON_IS_NEEDED = timedelta(minutes=2)
# Time for a back-off, an image pull, or a node from an autoscaler.
_PAGES_WHATEVER_THE_CAUSE = timedelta(minutes=15)
_FOLLOWED_FOR = timedelta(days=1)
# A controller that restarts a gang deletes its pods, and often their owners, before it makes new ones.
_MADE_AGAIN_WITHIN = timedelta(minutes=10)
# A container that keeps crashing is Ready in between.
_STAYS_UP_FOR = timedelta(minutes=1)


@dataclass(frozen=True, slots=True)
class OwnerStatus:
    owner: JobOwner
    standing: Literal["active", "suspended", "finished", "failed", "deleted"] = "active"
    size: int | None = None  # how many pods it wants, if they are all of the job's
    gang: str | None = None  # the name that its pods have now, if a retry changes that


@dataclass(frozen=True, slots=True)
class Sighting:
    """None is unknown."""

    pods: Sequence[Pod] | None = None  # of its namespace, its own among them
    owner: OwnerStatus | None = None


def has_left(job: StoppedJob, status: Record) -> bool:
    """Until then its repair knows more than a list of its pods would show."""
    return job.left_at is not None or status.phase.ended


def follow(job: StoppedJob, seen: Sighting, status: Record, node: str, now: datetime) -> StoppedJob:
    if job.ended_at:
        return job
    if seen.owner:
        job = job.replace(owner=seen.owner.owner)
    standing = seen.owner.standing if seen.owner else None
    if job.owner and standing in ("failed", "finished"):
        state = JobState.LOST if standing == "failed" else JobState.FINISHED
        job = ended(job, state, f"its {job.owner.kind} has {standing}", now)
    elif has_left(job, status):
        job = job if job.left_at else left(job, now)
        job = job if seen.pods is None else _by_its_pods(job, seen, status, node, now)
        if job.ended_at is None and job.left_at and now >= job.left_at + _FOLLOWED_FOR:
            job = ended(job, JobState.UNKNOWN, "it was not whole again within a day", now)
    return timed(job, status, now)


def left(job: StoppedJob, now: datetime) -> StoppedJob:
    return _restarting(job.replace(left_at=now), "no new pod has been made yet")


def ended(job: StoppedJob, state: JobState, cause: str, now: datetime) -> StoppedJob:
    return job.replace(state=state, cause=cause, command="", ended_at=now)


def timed(job: StoppedJob, status: Record, now: datetime) -> StoppedJob:
    """A page that has begun lasts until the job's end, so that a new cause is not a new page."""
    if job.page_at and job.page_at <= (job.ended_at or now):
        return job
    heard = job.ended_at is None and status.mode == "enforce"
    # A job that we moved with consent may queue like any other, unless its node is not coming back.
    if not heard or not (job.by_fault or (job.state is JobState.WAITING_FOR_CAPACITY and status.is_parked)):
        return job.replace(page_at=None)
    needs_a_person = job.state is JobState.STOPPED and job.command
    patience = _PAGES_IF_A_PERSON_IS_NEEDED if needs_a_person else _PAGES_WHATEVER_THE_CAUSE
    return job.replace(page_at=job.noticed_at + patience)


def _by_its_pods(job: StoppedJob, seen: Sighting, status: Record, node: str, now: datetime) -> StoppedJob:
    owner = seen.owner
    members = [pod for pod in seen.pods or () if _belongs(pod, job, (owner and owner.gang) or job.name)]
    alive = [pod for pod in members if not pod.finished and pod.gone_by is None]
    # Pods that were queueing before the stop show that the others ran without them.
    if any(pod.unschedulable and pod.created and pod.created < job.stopped_at - PIPELINE_LAG for pod in alive):
        job = job.replace(together=False, gpus=job.gpus_here)
    if job.together:
        job = job.replace(gpus=max(job.gpus, sum(pod.gpus for pod in alive)))
    if _is_whole(job, alive, owner.size if owner else None, now):
        return ended(job, JobState.RUNNING, "", now)
    pending = min((pod.name for pod in alive if pod.unschedulable), default=None)
    if pending or (owner and owner.standing == "suspended"):
        parked = f", and {node} is parked" if status.is_parked else ""
        why = f"kubectl -n {job.namespace} {f'describe pod {pending}' if pending else 'get events'}"
        command = f"remediator explain {node}" if parked else why
        return job.replace(state=JobState.WAITING_FOR_CAPACITY, cause=f"it waits for capacity{parked}", command=command)
    if any(pod.uid in job.pods and pod.gone_by and not pod.finished for pod in members) and not _new(job, alive):
        return _restarting(job, "its old pod is still terminating")
    if not alive and (owner is None or owner.standing == "deleted"):
        if job.owner is None and job.gang_key is None:
            return ended(job, JobState.LOST, "nothing recreates its pod", now)
        if members and all(pod.phase == "Succeeded" for pod in members):
            return ended(job, JobState.FINISHED, "its pods have succeeded", now)
        if now >= (job.left_at or now) + _MADE_AGAIN_WITHIN:
            return ended(job, JobState.LOST, "it was deleted" if owner else "no pod of it is left", now)
    if any("Ready" not in pod.conditions for pod in alive):
        return _restarting(job, "not all of its pods are Ready")
    return _restarting(job, "no new pod has been made yet")


def _restarting(job: StoppedJob, cause: str) -> StoppedJob:
    return job.replace(state=JobState.RESTARTING, cause=cause, command=f"kubectl -n {job.namespace} get pods")


def _belongs(pod: Pod, job: StoppedJob, name: str) -> bool:
    if job.gang_key:
        return (gang := gang_of(pod)) is not None and (gang.key, gang.name) == (job.gang_key, name)
    return (pod.owner.name if pod.owner else pod.name) == name


def _is_whole(job: StoppedJob, alive: Sequence[Pod], size: int | None, now: datetime) -> bool:
    """A gang needs all of its pods. A replica only needs its successor."""
    restarts = (pod.started for pod in alive if pod.uid in job.pods)
    if not all(at and at > job.stopped_at and now >= max(at, job.left_at or now) + _STAYS_UP_FOR for at in restarts):
        return False
    ready = [pod for pod in alive if "Ready" in pod.conditions]
    if job.together and len(ready) < len(alive):
        return False
    if size is not None and (job.together or len(ready) >= size):
        return len(ready) >= size
    new = _new(job, ready)
    return bool(new) and sum(pod.gpus for pod in new) >= job.gpus_here


def _new(job: StoppedJob, pods: Sequence[Pod]) -> list[Pod]:
    since = job.noticed_at if job.by_fault else job.stopped_at
    if job.by_fault and job.left_at == job.noticed_at:
        since = job.stopped_at - PIPELINE_LAG  # it had ended, and may have been replaced, before we learnt of the fault
    return [pod for pod in pods if pod.uid in job.pods or (pod.created and pod.created >= since.replace(microsecond=0))]
