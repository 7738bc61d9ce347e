"""Stopped jobs, through the command line and the API."""

import json
from datetime import timedelta

from remediator.controller.kube import objects
from remediator.core.model.record import JobState, Phase, StoppedJob, Workload
from tests.api.test_cli import words


def job(minutes_ago, **facts):
    at = objects.now() - timedelta(minutes=minutes_ago)
    known = {"namespace": "ml", "name": "llm", "gpus": 64, "gpus_here": 8, "stopped_at": at, "noticed_at": at}
    return StoppedJob(**known | facts)


async def test_a_job_stays_in_sight_after_its_repair_and_fails_the_check_once_it_pages(cli, cluster, replica):
    await cluster.lead()
    soon = objects.now() + timedelta(hours=1)
    waits = job(9, state=JobState.WAITING_FOR_CAPACITY, cause="no room\x1b[2J\nforged", page_at=soon)
    over = job(90, name="over", state=JobState.LOST, ended_at=objects.now(), page_at=waits.stopped_at)
    await cluster.repair("gpu-1", Phase.SUCCEEDED, stopped_jobs=(waits, over))
    await cluster.repair("gpu-1", Phase.WATCHING, number=2)
    told = await cli("viewer", "status", "--check")
    assert "ml/llm 64 WaitingForCapacity 9m gpu-1 no room [2J forged" in words(told)
    node = await cli("viewer", "explain", "node/gpu-1")
    assert "Stopped jobs Job ml/llm (64 GPUs) has been down since" in words(node)
    assert not any(part in told.output + node.output for part in ("\x1b", "\nforged", "ml/over"))

    await cluster.repair("gpu-2", Phase.SUCCEEDED, stopped_jobs=(waits.replace(page_at=waits.stopped_at),))
    status = json.loads((await cli("viewer", "status", "--check", "-o", "json", expect=4)).stdout)
    assert (status["jobsDown"], [it["node"] for it in status["stoppedJobs"]]) == (1, ["gpu-2", "gpu-1"])
    await replica.sees(nodes=2, repairs=3)
    assert (await replica.get("/summary"))["stoppedJobs"] == status["stoppedJobs"]
    assert (await replica.get("/nodes/gpu-1"))["stoppedJobs"] == status["stoppedJobs"][1:]


async def test_explain_takes_a_job_or_its_pod_and_suggests_it_for_a_bare_name(cli, cluster):
    ran = job(90, state=JobState.RUNNING, by_fault=False)
    ran = ran.replace(ended_at=ran.stopped_at + timedelta(minutes=4))
    down = job(5, cause="it waits for approval", command="remediator approve gpu-2")
    pods = (Workload(pod="ml/w-0", standing="dead", gang="llm"), Workload(pod="ml/web-a-1", standing="dead"))
    await cluster.repair("gpu-1", Phase.SUCCEEDED, fault="xid-48", stopped_jobs=(ran,))
    await cluster.repair("gpu-2", stopped_jobs=(down, job(5, name="web"), job(5, name="web-a")), workloads=pods)
    _, newest, oldest = (" ".join(it.split()) for it in (await cli("viewer", "explain", "ml/llm")).output.split("\n\n"))
    for part in ("by the fault on gpu-2", "fault xid-79", "state Stopped", down.cause, f"command {down.command}"):
        assert part in newest
    for part in ("by the drain on gpu-1", "fault xid-48", "state Running", "down for 4m"):
        assert part in oldest
    for name, key, nodes in (
        ("ml/w-0", "ml/llm", ["gpu-2", "gpu-1"]),
        ("ml/web-a-1", "ml/web-a", ["gpu-2"]),
        ("other/llm", "other/llm", []),
    ):
        history = json.loads((await cli("viewer", "explain", name, "-o", "json")).stdout)
        assert (history["job"], [it["node"] for it in history["stops"]]) == (key, nodes)
    for line, code, answer in (
        ("other/llm", 0, "No repair on record has stopped a job named other/llm."),
        ("ml/llm-3-x7k2p", 0, "Job ml/llm"),
        ("llm", 1, "no Node named llm. For the job, run `remediator explain ml/llm`"),
        ("w-0", 1, "`remediator explain ml/llm`"),
        ("ml/", 2, "is not NAMESPACE/JOB"),
        ("ml/llm --fault gpu-hot", 2, "are for a node"),
    ):
        assert answer in words(await cli("viewer", "explain", *line.split(), expect=code))
