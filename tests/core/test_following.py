"""What becomes of a stopped job, by its pods and by what its controller says."""

from datetime import timedelta

import pytest

from remediator.clients.kubernetes import Forbidden, NotFound
from remediator.controller.kube.job_owners import owner_status
from remediator.core.model.cluster import Owner, Pod
from remediator.core.model.record import JobOwner, JobState, Phase, RepairStatus, StoppedJob
from remediator.core.repair.following import OwnerStatus, Sighting, follow
from tests.core.world import START

MINUTE = timedelta(minutes=1)
KEY = "jobset.sigs.k8s.io/jobset-name"
SET = JobOwner(api_version="jobset.x-k8s.io/v1alpha2", kind="JobSet", name="llm")
JOB = StoppedJob(
    namespace="ml",
    name="llm",
    gang_key=KEY,
    owner=SET,
    pods=("dead",),
    gpus=16,
    gpus_here=8,
    state=JobState.RESTARTING,
    stopped_at=START,
    noticed_at=START,
    left_at=START + MINUTE,
)
OPEN = RepairStatus(phase=Phase.REPAIRING, mode="enforce")
NOT_READY = {"conditions": frozenset()}


def pod(uid, created=START - 60 * MINUTE, gang="llm", **facts):
    return Pod(
        "ml", uid, uid, Owner("Job", "x"), {KEY: gang}, gpus=8, **{"created": created, "started": created} | facts
    )


OLD, NEW = pod("old"), pod("new", START + MINUTE)
PENDING = pod("new", START + MINUTE, unschedulable=True, **NOT_READY)


def followed(pods, standing="active", minutes=2, job=JOB, status=OPEN, size=None):
    owner = standing and OwnerStatus(SET, standing, size)
    return follow(job, Sighting(pods, owner), status, "gpu-2", START + minutes * MINUTE)


@pytest.mark.parametrize(
    ("pods", "standing", "minutes", "state"),
    [
        ([OLD, NEW], "active", 2, "Running"),
        ([OLD, NEW, pod("dead", gone_by=START)], None, 2, "Running"),
        ([OLD], "active", 2, "Restarting"),
        ([OLD, pod("other", START + MINUTE, "another")], "active", 2, "Restarting"),
        ([pod("old", **NOT_READY), NEW], "active", 2, "Restarting"),
        ([OLD, pod("dead", started=START + 1.5 * MINUTE)], "active", 2, "Restarting"),
        ([OLD, pod("dead", started=START + 1.5 * MINUTE)], "active", 3, "Running"),
        ([OLD, pod("dead")], "active", 9, "Restarting"),
        ([OLD, PENDING], "active", 2, "WaitingForCapacity"),
        ([], "suspended", 60, "WaitingForCapacity"),
        ([OLD], "failed", 2, "Lost"),
        ([], "finished", 2, "Finished"),
        ([], "deleted", 2, "Restarting"),
        ([], "deleted", 11, "Lost"),
        ([], None, 11, "Lost"),
        ([pod("dead", gone_by=START)], None, 60, "Restarting"),
        ([OLD, NEW, pod("queued", unschedulable=True, **NOT_READY)], "active", 2, "Running"),
        ([], "active", 60, "Restarting"),
        (None, None, 60, "Restarting"),
        ([OLD, PENDING], "active", 1441, "Unknown"),
    ],
)
def test_its_state(pods, standing, minutes, state):
    job = followed(pods, standing, minutes)
    assert (job.state, job.ended_at) == (state, START + minutes * MINUTE if JobState(state).ended else None)


def test_each_lost_pod_needs_its_successor():
    both = JOB.replace(pods=("dead", "also dead"), gpus_here=16)
    states = [followed(pods, job=both).state for pods in ([OLD, NEW], [OLD, NEW, pod("newer", START + MINUTE)])]
    assert states == [JobState.RESTARTING, JobState.RUNNING]


def test_a_drained_job_may_be_whole_before_it_is_recorded():
    assert (
        followed([OLD, NEW], job=JOB.replace(by_fault=False, noticed_at=START + 2 * MINUTE)).state is JobState.RUNNING
    )


def test_a_controller_that_counts_its_pods_is_believed():
    assert [followed([OLD, NEW], size=size).state for size in (2, 3)] == [JobState.RUNNING, JobState.RESTARTING]


@pytest.mark.parametrize(
    ("by_fault", "status", "pages"),
    [
        (True, OPEN, True),
        (True, OPEN.replace(phase=Phase.SUCCEEDED), True),
        (True, OPEN.replace(mode="shadow"), False),
        (False, OPEN, False),
        (False, OPEN.replace(phase=Phase.NEEDS_ATTENTION, parked_at=START), True),
    ],
)
def test_who_is_paged_for_capacity(by_fault, status, pages):
    job = followed([OLD, PENDING], job=JOB.replace(by_fault=by_fault), status=status)
    assert [job.pages(START + minutes * MINUTE) for minutes in (14, 15)] == [False, pages]
    assert ("gpu-2 is parked" in job.story) == status.is_parked
    assert job.command == ("remediator explain gpu-2" if status.is_parked else "kubectl -n ml describe pod new")


class Objects:
    """These kinds' controllers cannot run here."""

    def __init__(self, **by_resource):
        self._by_resource = by_resource

    async def get(self, path):
        found = self._by_resource.get(path.split("/")[-2], NotFound("gone"))
        if isinstance(found, Exception):
            raise found
        return {"metadata": {}} | found


def under(api_version, kind):
    parent = {"apiVersion": api_version, "kind": kind, "name": "llm", "controller": True}
    return {"metadata": {"ownerReferences": [parent]}}


def condition(kind, status="True"):
    return {"status": {"conditions": [{"type": kind, "status": status}]}}


IN_A_SET = under(SET.api_version, "JobSet") | condition("Failed")
RAY = {"rayclusters": under("ray.io/v1", "RayJob") | {"status": {"state": "ready"}}}


@pytest.mark.parametrize(
    ("direct", "objects", "expected"),
    [
        ("batch/v1 Job", {"jobs": IN_A_SET, "jobsets": condition("Failed", "False")}, ("JobSet", "active", None)),
        ("batch/v1 Job", {"jobs": IN_A_SET, "jobsets": condition("Completed")}, ("JobSet", "finished", None)),
        ("batch/v1 Job", {"jobs": IN_A_SET, "jobsets": Forbidden("no")}, None),
        ("batch/v1 Job", {"jobs": under("batch/v1", "CronJob") | condition("Failed")}, ("Job", "failed", 1)),
        ("batch/v1 Job", {"jobs": {"spec": {"parallelism": 8, "completions": 4}}}, ("Job", "active", 4)),
        ("batch/v1 Job", {"jobs": under("batch/v1", "Job")}, None),
        ("batch/v1 Job", {}, ("Job", "deleted", None)),
        ("batch/../v1 Job", {"jobs": {}}, None),
        (
            "batch.volcano.sh/v1alpha1 Job",
            {"jobs": {"status": {"state": {"phase": "Aborted"}}}},
            ("Job", "failed", None),
        ),
        (
            "kubeflow.org/v2beta1 MPIJob",
            {"mpijobs": {"spec": {"runPolicy": {"suspend": True}}}},
            ("MPIJob", "suspended", None),
        ),
        (
            "ray.io/v1 RayCluster",
            RAY | {"rayjobs": {"status": {"jobDeploymentStatus": "Failed"}}},
            ("RayJob", "failed", None),
        ),
        ("argoproj.io/v1alpha1 Workflow", {}, None),
    ],
)
async def test_the_topmost_known_owner_speaks_for_the_job(direct, objects, expected):
    api_version, kind = direct.split()
    found = await owner_status(Objects(**objects), "ml", JobOwner(api_version=api_version, kind=kind, name="llm"))
    assert (found and (found.owner.kind, found.standing, found.size)) == expected
