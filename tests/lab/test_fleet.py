"""The simulated kubelet and hardware against the real control plane, without the controller."""

import asyncio
import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from remediator.clients.kubernetes import BudgetRefused
from remediator.core.model.values import format_time
from remediator.lab import workloads
from remediator.lab.errors import BadRequest, LabError
from remediator.lab.hardware.machine import DEVICE_PLUGIN, Profile
from remediator.lab.objects import GPU, OPERANDS
from tests.lab.audit import audited
from tests.lab.driven import Lab

JOBS = "gpu-remediator-jobs"


@pytest.mark.long
async def test_fleet_behaves_like_real_nodes(tmp_path):
    """One stack, with each scenario on a node of its own, side by side: starting a stack is what costs."""
    scenarios = (
        reset_needs_the_operands_paused,
        reboot_runs_once_although_its_pod_starts_twice,
        after_a_boot_there_is_no_gpu_until_the_plugin_runs_and_gpu_pods_are_rejected,
        slow_pod_gets_its_grace_period,
        budget_refuses_an_eviction,
        unreachable_node_finishes_no_deletion,
        suspended_job_stops_and_a_short_one_succeeds,
        replaced_node_is_another_machine,
        pod_hangs_backs_off_or_fails_with_its_gpu,
    )
    async with Lab(tmp_path, nodes=len(scenarios), replicas=0) as lab:
        assert 12_000 < len(json.dumps(await lab.node("gpu-1"))) < 20_000
        async with asyncio.TaskGroup() as group:
            for scenario, node in zip(scenarios, lab.nodes, strict=True):
                group.create_task(scenario(lab, node))
        await kubelet_catches_up_after_an_outage(lab, "gpu-1")


async def node_command(lab, node, name, *arguments):
    """Runs `remediator node ...` as the controller's Jobs do, and returns its result."""
    deadline = format_time(datetime.now(UTC) + timedelta(minutes=10))
    guards = ["--attempt", name, "--boot-id", lab.machine(node).boot_id, "--deadline", deadline]
    variables = {"HOST_ROOT": "/host", "HOST_ENTRY": "chroot", "RESULT_FILE": "/dev/termination-log"}
    pod = workloads.pod(name, gpus=0, namespace=JOBS)
    pod["spec"]["nodeName"] = node
    pod["spec"]["containers"][0] |= {
        "command": ["remediator"],
        "args": ["node", *arguments, *guards],
        "env": [{"name": f"REMEDIATOR_{key}", "value": value} for key, value in variables.items()],
    }
    await lab.create(workloads.job(pod))

    async def termination():
        states = [
            each["state"]
            for pod in await lab.pods(JOBS, f"app={name}")
            for each in pod["status"].get("containerStatuses", [])
        ]
        return next((state["terminated"] for state in states if "terminated" in state), None)

    result = json.loads((await lab.wait_until(termination, f"{name} ends"))["message"])
    await lab.kube.delete(f"/apis/batch/v1/namespaces/{JOBS}/jobs/{name}")
    return result


async def wait_allocatable(lab, node, count):
    async def reached():
        return (await lab.node(node))["status"]["allocatable"][GPU] == str(count)

    await lab.wait_until(reached, f"{node} has {count} GPUs allocatable")


async def wait_ready(lab, node, status):
    async def condition():
        ready = next(each for each in (await lab.node(node))["status"]["conditions"] if each["type"] == "Ready")
        return ready if ready["status"] == status else None

    return await lab.wait_until(condition, f"{node} is Ready={status}")


async def wait_gone(lab, app):
    async def gone():
        return not await lab.pods(selector=f"app={app}")

    await lab.wait_until(gone, f"{app} is gone")


async def reset_needs_the_operands_paused(lab, node):
    machine = lab.machine(node)
    uuid = lab.inject(node, "xid-48", gpu=3).gpu.uuid
    gauge = f'DCGM_FI_DEV_XID_ERRORS{{UUID="{uuid}"}} == 48'
    await lab.wait_until(lambda: lab.prometheus.query(gauge), "the gauge says 48")
    refused = await node_command(lab, node, "early-reset", "reset-gpu", "--gpu", uuid)
    assert refused["outcome"] == "failed"
    assert "In use by another client" in refused["detail"]
    assert machine.record == []

    await lab.kube.patch(f"/api/v1/nodes/{node}", {"metadata": {"labels": dict.fromkeys(OPERANDS.values(), "false")}})
    await wait_allocatable(lab, node, 0)
    await lab.wait_until(lambda: not machine.operands, "the operands stop")
    await lab.wait_until(lambda: lab.prometheus.query(f'up{{instance="{node}:9400"}} == 0'), "the exporter is down")
    assert (await node_command(lab, node, "reset", "reset-gpu", "--gpu", uuid))["outcome"] == "done"
    assert [(each.action, each.gpus) for each in machine.record] == [("reset-gpu", (uuid,))]

    await lab.kube.patch(f"/api/v1/nodes/{node}", {"metadata": {"labels": dict.fromkeys(OPERANDS.values(), "true")}})
    await wait_allocatable(lab, node, 8)
    await lab.wait_scraped(node, times=4)
    assert await lab.prometheus.query(gauge) == []
    assert machine.gpus[3].persistence


async def reboot_runs_once_although_its_pod_starts_twice(lab, node):
    before = (await lab.node(node))["status"]["nodeInfo"]["bootID"]
    lab.machine(node).forgets_containers = True
    went_down = asyncio.create_task(wait_ready(lab, node, "Unknown"))
    await node_command(lab, node, "reboot", "reboot")
    down = await went_down
    up = await wait_ready(lab, node, "True")
    await wait_allocatable(lab, node, 8)
    assert up["lastTransitionTime"] > down["lastTransitionTime"]
    assert before != (await lab.node(node))["status"]["nodeInfo"]["bootID"] == lab.machine(node).boot_id
    assert [each.action for each in lab.machine(node).record] == ["reboot"]


async def after_a_boot_there_is_no_gpu_until_the_plugin_runs_and_gpu_pods_are_rejected(lab, node):
    await lab.run(workloads.pod("left-behind", node=node))
    plugin = OPERANDS[DEVICE_PLUGIN]
    await lab.kube.patch(f"/api/v1/nodes/{node}", {"metadata": {"labels": {plugin: "false"}}})
    await wait_allocatable(lab, node, 0)
    assert (await lab.node(node))["status"]["capacity"][GPU] == "8"
    lab.reboot(node)

    async def rejected():
        (pod,) = await lab.pods(selector="app=left-behind")
        return pod["status"].get("reason") == "UnexpectedAdmissionError"

    await lab.wait_until(rejected, "its pod is rejected")
    assert (await lab.node(node))["status"]["capacity"][GPU] == "0"
    await lab.kube.patch(f"/api/v1/nodes/{node}", {"metadata": {"labels": {plugin: "true"}}})
    await wait_allocatable(lab, node, 8)


async def slow_pod_gets_its_grace_period(lab, node):
    [pod] = await lab.run(workloads.pod("slow", node=node, gpus=2, stops_in=3))
    await lab.wait_until(
        lambda: lab.prometheus.query('count(DCGM_FI_DEV_GPU_TEMP{exported_pod="slow"}) == 2'), "its GPUs name the pod"
    )
    await lab.kube.evict("default", "slow", pod["metadata"]["uid"])
    await wait_gone(lab, "slow")
    writes = [each for each in audited(lab.control_plane) if each.name == "slow"]
    [evicted] = [each for each in writes if each.resource == "pods/eviction"]
    deleted = next(each for each in writes if each.verb == "delete")
    assert deleted.at - evicted.at >= timedelta(seconds=2)  # the deadline is stored in whole seconds
    assert not any(gpu.workload for gpu in lab.machine(node).gpus)


async def budget_refuses_an_eviction(lab, node):
    template = workloads.pod("guarded", node=node)
    await lab.create(workloads.budget(template, max_unavailable=0))
    pods = await lab.run(workloads.deployment(template, replicas=2))
    with pytest.raises(BudgetRefused):
        await lab.kube.evict("default", pods[0]["metadata"]["name"], pods[0]["metadata"]["uid"])


async def pod_hangs_backs_off_or_fails_with_its_gpu(lab, node):
    await lab.run(workloads.pod("hangs", node=node))
    await lab.run(workloads.job(workloads.pod("backs-off", node=node, crashes=True), restart="OnFailure"))
    await lab.run(workloads.pod("fails", node=node, crashes=True))
    await lab.run(workloads.pod("unharmed", node=node, crashes=True))

    async def wait_shown(app, *wanted):
        async def shown():
            [pod] = await lab.pods(selector=f"app={app}")
            status = pod["status"]
            [container] = status["containerStatuses"]
            [ready] = (each["status"] for each in status["conditions"] if each["type"] == "Ready")
            [state] = container["state"].values()
            return (status["phase"], ready, state.get("reason"), container["restartCount"]) == wanted

        await lab.wait_until(shown, f"{app} shows {wanted}")

    for gpu, fault in enumerate(("xid-79", "xid-48", "xid-79", "xid-13")):
        lab.inject(node, fault, gpu=gpu)
    await wait_shown("fails", "Failed", "False", "Error", 0)
    await wait_shown("backs-off", "Running", "False", "CrashLoopBackOff", 1)
    assert [bool(gpu.workload) for gpu in lab.machine(node).gpus[:4]] == [True, True, False, True]
    await wait_shown("hangs", "Running", "True", None, 0)
    await wait_shown("unharmed", "Running", "True", None, 0)
    lab.clear(node, "xid-48")
    await wait_shown("backs-off", "Running", "True", None, 2)


async def unreachable_node_finishes_no_deletion(lab, node):
    await lab.run(workloads.pod("stranded", node=node))
    lab.inject(node, "node-gone")
    await wait_ready(lab, node, "Unknown")
    await lab.kube.delete("/api/v1/namespaces/default/pods/stranded")
    await lab.wait_scraped("gpu-4", times=3)
    assert await lab.pods(selector="app=stranded")
    with pytest.raises(LabError, match=f"(?s)waiting until it is back.*{node}: Ready Unknown"):
        await lab.wait_until(lambda: lab.fleet.in_service(node), "it is back", timeout=0.1)
    lab.clear(node)
    await wait_gone(lab, "stranded")


async def suspended_job_stops_and_a_short_one_succeeds(lab, node):
    await lab.run(workloads.job(workloads.pod("long", node=node, gpus=8)))
    await lab.kube.patch("/apis/batch/v1/namespaces/default/jobs/long", {"spec": {"suspend": True}})
    await wait_gone(lab, "long")
    await lab.run(workloads.job(workloads.pod("short", node=node, gpus=8, runs_for=1)))

    async def succeeded():
        return (await lab.kube.get("/apis/batch/v1/namespaces/default/jobs/short"))["status"].get("succeeded")

    assert await lab.wait_until(succeeded, "the short Job succeeds") == 1


async def kubelet_catches_up_after_an_outage(lab, node):
    await lab.control_plane.stop()
    lab.inject(node, "kubelet-not-ready")
    await lab.wait_until(lab.fleet.problems, "the kubelet cannot report")
    await lab.control_plane.start()
    assert (await wait_ready(lab, node, "False"))["reason"] == "KubeletNotReady"


async def replaced_node_is_another_machine(lab, node):
    before = await lab.node(node)
    with pytest.raises(BadRequest, match="already has a node"):
        await lab.add_node(node)
    await lab.delete_node(node)
    await lab.add_node(node, replace(Profile(), gpus=4), {"pool": "small"})
    after = await lab.node(node)
    assert after["metadata"]["uid"] != before["metadata"]["uid"]
    assert (after["metadata"]["labels"]["pool"], after["status"]["allocatable"][GPU]) == ("small", "4")
