"""A job that lost a GPU runs again, with the real Job controller, disruption controller and scheduler."""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import aiohttp
import pytest
import pytest_asyncio
from ruamel.yaml import YAML

from remediator.clients.kubernetes import Conflict
from remediator.lab import workloads
from remediator.lab.configuration import merged
from remediator.lab.hardware.machine import Profile
from tests.e2e.stories import Stories
from tests.e2e.support import (
    NO_LIMITS,
    cli,
    cordoned,
    label,
    metric,
    operations,
    wait_phase,
    wait_status,
    writes,
)
from tests.lab.driven import Lab

pytestmark = pytest.mark.asyncio(loop_scope="module")

RACK = "topology.kubernetes.io/rack"
FREEZE = {"from": "2000-01-01", "to": "2100-01-01", "reason": "a launch"}
CONFIG = {
    "unattended": True,
    # Even with the breaker off, pods leave early from no more nodes than its minNodes.
    "limits": merged(NO_LIMITS, {"breaker": {"minNodes": 100}}),
    "pools": [
        {"name": "frozen", "selector": "pool=frozen", "maintenance": {"freezes": [FREEZE]}},
        {"name": "racked", "selector": "pool=racked", "limits": {"domains": [{"label": RACK, "maxUnavailable": 1}]}},
        {"name": "attended", "selector": "pool=attended", "unattended": False},
        # Longer than any test, so that what leaves here has not waited for it.
        {"name": "settling", "selector": "pool=settling", "limits": {"settle": "1h"}},
    ],
}
# A gang's pod fills one of these. The spare nodes, which have the pool `default`, take four such pods each.
SMALL = Profile(gpus=2)
SPARES = 4  # for eight gangs, each with a peer and a replacement
# Whether the container exits when its GPU fails, and the pod's restartPolicy.
BEHAVIOURS = {"hangs": (False, "Never"), "backs-off": (True, "OnFailure"), "fails": (True, "Never")}
CRITICAL = 'alertname=~"GpuRemediator.*",severity="critical"'
# These concern the fleet, and are pending while the lab starts or a story keeps a rack's slot taken.
OF_THE_FLEET = "GpuRemediator(Down|CannotAct|SettingMatchesNothing|QueueBlocked|QueueStarved)"
PAGES = (
    f'ALERTS{{{CRITICAL},alertstate="firing"}}',
    f'ALERTS{{{CRITICAL},alertname!~"{OF_THE_FLEET}"}}',
    'gpu_remediator_stalled_gpus{urgent="true"}',
)
stories, long_stories = Stories(), Stories()


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def running(request, tmp_path_factory):
    async with stories.running(request, tmp_path_factory.mktemp("lab"), CONFIG, spare_nodes=SPARES) as running:
        yield running


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def running_long(request, tmp_path_factory):
    async with long_stories.running(request, tmp_path_factory.mktemp("lab"), CONFIG, spare_nodes=SPARES) as running:
        yield running


def for_each_behaviour(always=BEHAVIOURS, **options):
    """The behaviours beyond `always` are left to the long run, since every node costs the lab its scrapes."""

    def register(tell):
        for behaviour in BEHAVIOURS:
            variant = partial(tell, behaviour)
            variant.__name__ = f"{tell.__name__}-{behaviour}"
            (stories if behaviour in always else long_stories).add(profile=SMALL, **options)(variant)
        return tell

    return register


def named(*nodes):
    return {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": nodes}]}


async def start_gang(lab, node, behaviour="hangs", *, others=None, pods=2, by_count=False, **spec):
    """A Job behind a budget, with one pod on `node` and the rest on `others` or the spare nodes. Returns that pod."""
    crashes, restart = BEHAVIOURS[behaviour]
    template = workloads.pod(f"on-{node}", gpus=len(lab.machine(node).gpus), crashes=crashes)
    elsewhere = lab.nodes[:SPARES] if others is None else others
    template["spec"]["affinity"] = {
        "nodeAffinity": {
            "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [named(node, *elsewhere)]},
            "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": named(node)}],
        }
    }
    job = workloads.job(template, pods, restart=restart)
    job["spec"] |= spec
    budget = workloads.budget(template, max_unavailable=0)
    if by_count:  # as the doctor advises
        budget["spec"] = {"minAvailable": pods, "selector": budget["spec"]["selector"]}
    await lab.create(budget)
    [pod] = (pod for pod in await lab.run(job) if pod["spec"]["nodeName"] == node)
    await lab.wait_scraped(node, times=3)
    return pod


async def job_status(lab, node):
    return (await lab.kube.get(f"/apis/batch/v1/namespaces/default/jobs/on-{node}"))["status"]


async def ready_on(lab, app):
    """The nodes of the Ready pods."""
    return [
        pod["spec"]["nodeName"]
        for pod in await lab.pods(selector=f"app={app}")
        if any((it["type"], it["status"]) == ("Ready", "True") for it in pod["status"].get("conditions", ()))
    ]


async def wait_job(lab, node, state):
    """The record's entry for the gang, once it is in that state. Fails at once if it ends in another."""

    def accept(status):
        jobs = status.get("stoppedJobs", ())
        assert all(job["state"] == state for job in jobs if "endedAt" in job), jobs
        return any(job["state"] == state for job in jobs)

    [job] = (await wait_status(lab, node, accept, f"has a job that is {state}", number=1))["stoppedJobs"]
    assert (job["namespace"], job["name"]) == ("default", f"on-{node}")
    return job


def removals(lab, pod):
    """The controller's evictions and deletions of the pod that the API server accepted."""
    made = (it for it in writes(lab, "pods", name=pod["metadata"]["name"]) if it.code < 300 and not it.dry_run)
    return [it for it in made if it.verb == "delete" or it.resource == "pods/eviction"]


async def assert_nobody_was_asked(lab, node):
    [repair] = await lab.repairs(node)
    assert not repair["spec"].get("decisions")
    for series in PAGES:
        seen = await lab.prometheus.query(f"count_over_time({series}[1h])")
        # A page that names no node is the fleet's, and counts against every story.
        pages = [labels for labels, _ in seen if labels.get("repair_node", node) == node]
        assert not pages, str(pages)


async def runs_again_by_itself(lab, node, behaviour):
    pod = await start_gang(lab, node, behaviour)
    struck = lab.inject(node, "xid-79").at
    job = await wait_job(lab, node, "Running")

    stopped, ended = (datetime.fromisoformat(job[key]) for key in ("stoppedAt", "endedAt"))
    # The fault is dated by a step of its history, which may begin before it.
    assert struck - timedelta(seconds=15) <= stopped <= ended <= datetime.now(UTC)
    assert ended >= struck.replace(microsecond=0)
    assert (job["pods"], job["gpus"], job["gpusHere"]) == ([pod["metadata"]["uid"]], 4, 2)
    assert len(await ready_on(lab, f"on-{node}")) == 2
    # A pod that has failed holds nothing, and keeps its logs.
    assert [it.verb for it in removals(lab, pod)] == ([] if behaviour == "fails" else ["delete"])
    await assert_nobody_was_asked(lab, node)


@for_each_behaviour(pool="plain")
async def a_gang_runs_again_and_its_node_is_repaired(behaviour, lab, node):
    await runs_again_by_itself(lab, node, behaviour)
    await wait_phase(lab, node, "Succeeded", number=1)
    assert operations(lab, node) == ["reboot"]
    await assert_nobody_was_asked(lab, node)


@for_each_behaviour(always=["hangs"], pool="frozen")
async def a_freeze_holds_the_reboot_and_not_the_gang(behaviour, lab, node):
    await runs_again_by_itself(lab, node, behaviour)
    await wait_phase(lab, node, "Queued", held_by="window")
    await lab.wait_scraped(node, times=5)  # past the settle time
    assert await cordoned(lab, node)
    assert operations(lab, node) == []


@for_each_behaviour(always=["backs-off"], pool="racked", nodes=2)
async def a_taken_slot_holds_the_cordon_and_not_the_gang(behaviour, lab, node, neighbour):
    for each in (node, neighbour):
        await label(lab, each, {RACK: node})
    # The neighbour keeps the rack's slot while it waits for the work on its other GPU.
    await lab.run(workloads.pod(f"busy-{neighbour}", node=neighbour))
    lab.inject(neighbour, "xid-79", gpu=1)
    await lab.wait_until(lambda: cordoned(lab, neighbour), "the neighbour is cordoned")

    await runs_again_by_itself(lab, node, behaviour)
    await wait_phase(lab, node, "Queued", held_by="limit")
    assert not await cordoned(lab, node)
    assert operations(lab, node) == []
    assert await ready_on(lab, f"busy-{neighbour}") == [neighbour]


@stories.add(pool="settling", nodes=2, profile=SMALL)
async def only_a_pod_that_is_not_ready_leaves_before_the_fleet_has_settled(lab, crashed, hung):
    pod = await start_gang(lab, hung, others=(), pods=1)
    lab.inject(hung, "xid-79")
    await runs_again_by_itself(lab, crashed, "backs-off")
    await wait_phase(lab, hung, "Queued", held_by="settle")
    assert removals(lab, pod) == []


@stories.add(pool="attended", profile=SMALL)
async def one_approval_does_it_all(lab, node):
    pod = await start_gang(lab, node, by_count=True)
    lab.inject(node, "xid-79")
    await wait_phase(lab, node, "AwaitingApproval")
    status = await wait_status(lab, node, lambda it: "--delete-dead-pods" in it["reason"], "names the flag")
    assert status["phase"] == "AwaitingApproval"
    assert "budget" in status["reason"]
    assert f"on-{node}" in status["reason"].replace(pod["metadata"]["name"], "")
    assert removals(lab, pod) == []

    await cli(lab, "approve", node, "--delete-dead-pods")
    await wait_job(lab, node, "Running")
    await wait_phase(lab, node, "Succeeded", number=1)
    assert operations(lab, node) == ["reboot"]
    [repair] = await lab.repairs(node)
    assert len(repair["spec"]["decisions"]) == 1


@stories.add(pool="attended", profile=SMALL)
async def an_approval_that_changes_nothing_is_refused(lab, node):
    pod = await start_gang(lab, node, others=(), pods=1)
    lab.inject(node, "xid-79")
    await wait_phase(lab, node, "AwaitingApproval")
    await cli(lab, "approve", node)
    await wait_status(lab, node, lambda it: "approval" in it and it.get("heldBy") == "drain", "meets the budget")

    refused = await cli(lab, "approve", node, expect=1)
    assert "approve --delete-dead-pods deletes it anyway" in refused.err
    [repair] = await lab.repairs(node)
    assert len(repair["spec"]["decisions"]) == 1
    assert removals(lab, pod) == []


@stories.add(pool="plain", nodes=2, profile=SMALL)
async def without_a_spare_the_gang_is_followed_past_the_repair(lab, node, other):
    await start_gang(lab, node, others=[other])
    # Somebody else's cordon keeps the replacement off the node until the repair has ended.
    path = f"/api/v1/nodes/{node}"
    await lab.kube.patch(path, {"spec": {"unschedulable": True}})
    lab.inject(node, "xid-79")
    await wait_job(lab, node, "WaitingForCapacity")
    status = await wait_phase(lab, node, "Succeeded", number=1)
    assert [job["state"] for job in status["stoppedJobs"]] == ["WaitingForCapacity"]

    await lab.kube.patch(path, {"spec": {"unschedulable": False}})
    job = await wait_job(lab, node, "Running")
    assert sorted(await ready_on(lab, f"on-{node}")) == sorted([node, other])
    assert datetime.fromisoformat(job["endedAt"]) > lab.machine(node).record[0].at
    await assert_nobody_was_asked(lab, node)


@stories.add(pool="frozen", profile=SMALL)
async def a_job_without_retries_is_lost(lab, node):
    await start_gang(lab, node, others=(), pods=1, backoffLimit=0)
    lab.inject(node, "xid-79")
    job = await wait_job(lab, node, "Lost")
    assert job["owner"] == {"apiVersion": "batch/v1", "kind": "Job", "name": f"on-{node}"}
    assert "BackoffLimitExceeded" in [it["reason"] for it in (await job_status(lab, node))["conditions"]]


@stories.add(pool="frozen", profile=SMALL)
async def a_job_without_retries_survives_if_it_ignores_disruptions(lab, node):
    policy = {"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]}
    pod = await start_gang(lab, node, backoffLimit=0, podFailurePolicy=policy, podReplacementPolicy="Failed")
    lab.inject(node, "xid-79")
    await wait_job(lab, node, "Running")
    assert [it.verb for it in removals(lab, pod)] == ["delete"]
    assert not (await job_status(lab, node)).get("failed")


async def hold_a_dead_pod(lab, node):
    pod = await start_gang(lab, node, "backs-off", others=(), pods=1)
    await label(lab, node, {"gpu-remediator.io/hold": "true"})
    lab.inject(node, "xid-79")
    await wait_phase(lab, node, "Queued", held_by="hold")
    return pod


@stories.add(pool="plain", profile=SMALL)
async def a_hold_keeps_the_dead_pod(lab, node):
    pod = await hold_a_dead_pod(lab, node)
    job = await wait_job(lab, node, "Stopped")
    assert "hold" in job["cause"]
    assert node in job["command"]
    await lab.wait_scraped(node, times=5)  # past the settle time
    assert await metric(lab.controller, "stalled_gpus", workload=f"default/on-{node}") == 2
    assert removals(lab, pod) == []


async def keep_warm(lab, node):
    """Applies the example in a namespace of its own, with the selector that it asks for, and returns its pod."""
    priority, deployment = YAML(typ="safe").load_all(Path(__file__).parents[2] / "examples/warm-spares.yaml")
    deployment["metadata"]["namespace"] = node
    deployment["spec"]["template"]["spec"]["nodeSelector"] = {"kubernetes.io/hostname": node}
    await lab.kube.create("/api/v1/namespaces", {"metadata": {"name": node}})
    with suppress(Conflict):
        await lab.create(priority)
    [pod] = await lab.run(deployment)
    return pod


@stories.add(pool="frozen", nodes=3)
async def the_replacement_preempts_a_warm_spare(lab, node, other, spare):
    await keep_warm(lab, spare)
    await start_gang(lab, node, others=[other, spare])
    assert [pod["status"]["phase"] for pod in await lab.pods(spare)] == ["Running"]

    lab.inject(node, "xid-79")
    await wait_job(lab, node, "Running")
    assert sorted(await ready_on(lab, f"on-{node}")) == sorted([other, spare])
    assert "Running" not in [pod["status"]["phase"] for pod in await lab.pods(spare)]
    await assert_nobody_was_asked(lab, node)


@stories.add(pool="plain")
async def a_placeholder_is_not_waited_for(lab, node):
    pod = await keep_warm(lab, node)
    lab.inject(node, "remap-pending")  # it kills no work, so any other pod would be waited for
    await lab.wait_until(lambda: removals(lab, pod), "the placeholder is evicted")
    status = await wait_phase(lab, node, "Repairing", "Validating", "Succeeded", number=1)
    assert not status.get("stoppedJobs")


@stories.each()
async def test_story(running, story):
    await running[1][story]


@pytest.mark.long
@long_stories.each()
async def test_long_story(running_long, story):
    await running_long[1][story]


async def test_the_shipped_roles_allow_every_write(running):
    lab, tasks = running
    await asyncio.gather(*tasks.values(), return_exceptions=True)
    assert [each for each in lab.controller_writes() if each.code == 403] == []


@pytest.mark.long
async def test_a_job_that_stays_stalled_pages_by_name(tmp_path):
    async with Lab(tmp_path, nodes=1, config={"unattended": True}, profiles=[SMALL]) as lab:
        [node] = lab.nodes
        pod = await hold_a_dead_pod(lab, node)

        async def paged():
            async with aiohttp.request("GET", f"{lab.alertmanager.url}/api/v2/alerts") as reply:
                return [it for it in await reply.json() if it["labels"]["alertname"] == "GpuRemediatorWorkStalled"]

        [page] = await lab.wait_until(paged, "the job pages", 330)
        job = await wait_job(lab, node, "Stopped")
        assert (page["labels"]["severity"], page["labels"]["workload"]) == ("critical", f"default/on-{node}")
        assert datetime.fromisoformat(page["startsAt"]) >= datetime.fromisoformat(job["pageAt"])
        text = " ".join(page["annotations"].values())
        assert all(part and part in text for part in (f"default/on-{node}", job["cause"], job["command"])), text
        assert removals(lab, pod) == []
        # What the other stories must not see.
        with pytest.raises(AssertionError, match="GpuRemediatorWorkStalled"):
            await assert_nobody_was_asked(lab, node)
