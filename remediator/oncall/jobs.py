"""The jobs that repairs have stopped. Several repairs can name one job, and it can stay down after they have ended."""

from collections.abc import Collection, Iterable, Iterator

from remediator.core.model.record import Repair, StoppedJob
from remediator.oncall.models import JobHistory, JobStop


def stops_in(repair: Repair) -> list[JobStop]:
    return [_stop(repair, job) for job in repair.status.stopped_jobs]


def still_down(repairs: Iterable[Repair]) -> list[JobStop]:
    """Those that page come first, and then the largest."""
    stops = (_stop(repair, job) for repair in repairs for job in repair.status.stopped_jobs if job.ended_at is None)
    return sorted(stops, key=lambda it: (not it.page_at, it.page_at or 0, -it.gpus, it.key, it.repair))


def job_history(repairs: Collection[Repair], name: str) -> JobHistory:
    """`name` is NAMESPACE/JOB, or else NAMESPACE/POD."""
    known = {job.key for repair in repairs for job in repair.status.stopped_jobs}
    recorded = (key for repair in repairs for pod, key in _jobs_of(repair) if pod == name)
    # Its other pods are in no record, and their names start with its own.
    by_name = max((key for key in known if name.startswith(f"{key}-")), key=len, default=name)
    key = name if name in known else next(recorded, by_name)
    stops = (_stop(repair, job) for repair in repairs for job in repair.status.stopped_jobs if job.key == key)
    return JobHistory(job=key, stops=tuple(sorted(stops, key=lambda it: (it.stopped_at, it.repair), reverse=True)))


def jobs_called(repairs: Collection[Repair], bare: str) -> list[str]:
    """In any namespace, by their own name or a pod's."""
    own = {job.key for repair in repairs for job in repair.status.stopped_jobs if job.name == bare}
    return sorted(own or {key for repair in repairs for pod, key in _jobs_of(repair) if pod.partition("/")[2] == bare})


def _jobs_of(repair: Repair) -> Iterator[tuple[str, str]]:
    """Each recorded pod with its job. Outside a gang, only its name tells: it starts with its owner's."""
    keys = sorted((job.key for job in repair.status.stopped_jobs), key=len, reverse=True)
    for workload in (*repair.status.workloads, *repair.status.lost):
        gang = f"{workload.pod.partition('/')[0]}/{workload.gang}" if workload.gang else None
        fitting = (key for key in keys if (key == gang if gang else f"{workload.pod}-".startswith(f"{key}-")))
        if key := next(fitting, None):
            yield workload.pod, key


def _stop(repair: Repair, job: StoppedJob) -> JobStop:
    return JobStop(**dict(job), node=repair.spec.node_name, repair=repair.name, faults=repair.status.summary)
