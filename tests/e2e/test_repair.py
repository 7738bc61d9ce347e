"""From a GPU's fault to its node's return, with the shipped rules, route and RBAC, and through outages."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest
import pytest_asyncio

from remediator.lab import workloads
from remediator.lab.configuration import merged
from remediator.lab.hardware.machine import Profile
from remediator.lab.objects import operands_of
from remediator.lab.stack.monitoring import NO_RECEIVER
from tests.e2e.stories import Stories
from tests.e2e.support import (
    ENDED,
    NO_LIMITS,
    actions,
    alert,
    assert_untouched,
    cli,
    cordoned,
    get,
    logs,
    metric,
    operations,
    payload,
    post,
    wait_phase,
    wait_status,
    writes,
)

pytestmark = pytest.mark.asyncio(loop_scope="module")

CONFIG = {
    "limits": NO_LIMITS,
    # No sweep, so that whatever is handled here came by the webhook.
    "evidence": {"sweep": "1h"},
    "pools": [
        {"name": "auto", "selector": "pool=auto", "consent": {"default": "auto"}},
        {"name": "narrow", "selector": "pool=narrow", "limits": {"maxUnavailable": 1}},
    ],
}
stories = Stories()


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def running(request, tmp_path_factory):
    async with stories.running(request, tmp_path_factory.mktemp("lab"), CONFIG, spare_nodes=3) as running:
        yield running


@pytest_asyncio.fixture(loop_scope="module")
async def lab(running):
    """The lab once the stories are over, for the tests that take a part of it down."""
    lab, tasks = running
    await asyncio.gather(*tasks.values(), return_exceptions=True)
    return lab


def own_marks(node):
    metadata = node["metadata"]
    return {key for key in (*metadata["labels"], *metadata["annotations"]) if key.startswith("gpu-remediator.io/")}


# Without the agent, which could report the Xid before the exporter has it among the readings.
@stories.add(pool="auto", profile=Profile(agent=False))
async def xid_79_reboots_once(lab, node):
    [pod] = await lab.run(workloads.job(workloads.pod("training", node=node, gpus=8)))
    await lab.wait_scraped(node, times=7)  # the pods of a lost GPU are looked up in steps of 5 s
    before = await lab.node(node)
    uuid = lab.inject(node, "xid-79", gpu=5).gpu.uuid
    status = await wait_phase(lab, node, "Succeeded", number=1)

    assert actions(status) == operations(lab, node) == ["reboot"]
    [evidence] = status["evidence"]
    assert (evidence["fault"], evidence["uuid"], evidence["gpu"], evidence["xid"]) == ("xid-79", uuid, "5", "79")
    assert node in evidence["query"]
    assert float(evidence["value"]) > 0
    assert evidence["pods"] == [f"default/{pod['metadata']['name']}"]
    assert any("79" in value for reading in evidence["readings"] for value in reading["values"])
    assert all(reading["query"] and reading["at"] for reading in evidence["readings"])

    [eviction] = [each for each in writes(lab, "pods", name=pod["metadata"]["name"]) if not each.dry_run]
    assert (eviction.resource, eviction.code) == ("pods/eviction", 201)
    assert writes(lab, "nodes", name=node)[0].at < eviction.at < lab.machine(node).record[0].at

    after = await lab.node(node)
    assert after["status"]["nodeInfo"]["bootID"] != before["status"]["nodeInfo"]["bootID"]
    assert not after["spec"].get("unschedulable")
    assert own_marks(after) == set()
    await lab.wait_until(lambda: all(gpu.workload for gpu in lab.machine(node).gpus), "the job runs there again")

    # As from an Alertmanager that restarted, or its twin: the alert outlasts the repair.
    [repair] = await lab.repairs(node)
    [finding] = repair["spec"]["findings"]
    late = payload(alert(node, "xid-79", uuid=uuid, starts_at=datetime.fromisoformat(finding["since"])))
    written = writes(lab, "noderepairs", name=repair["metadata"]["name"])
    assert await asyncio.gather(*(post(lab, late) for _ in range(20))) == [(200, {"repeat": 1})] * 20
    assert await lab.repairs(node) == [repair]
    assert writes(lab, "noderepairs", name=repair["metadata"]["name"]) == written


@stories.add()
async def xid_48_resets_that_gpu_once_approved(lab, node):
    labels = (await lab.node(node))["metadata"]["labels"]
    uuid = lab.inject(node, "xid-48", gpu=3).gpu.uuid
    status = await wait_phase(lab, node, "AwaitingApproval")
    assert (status["plan"]["action"], status["plan"]["gpus"]) == ("reset-gpu", [uuid])
    await lab.wait_until(lambda: cordoned(lab, node), "the node is cordoned")
    assert operations(lab, node) == []

    await cli(lab, "approve", node, "--reason", "seen in the BMC log")
    status = await wait_phase(lab, node, "Succeeded", number=1)
    assert [(each.action, each.gpus) for each in lab.machine(node).record] == [("reset-gpu", (uuid,))]
    told = "lab-admin approved reset-gpu, then reboot if that fails: seen in the BMC log"
    assert any(told in each["message"] for each in status["timeline"])
    assert (await lab.node(node))["metadata"]["labels"] == labels
    assert lab.machine(node).operands.keys() == operands_of(lab.machine(node))
    assert not await cordoned(lab, node)


@stories.add(pool="auto")
async def xid_13_is_only_recorded(lab, node):
    await lab.run(workloads.pod("buggy", node=node))
    await lab.wait_scraped(node)
    lab.inject(node, "xid-13")
    await wait_status(lab, node, lambda status: any(each.get("pods") for each in status["evidence"]), "names the pod")
    status = await wait_phase(lab, node, "Watching")
    assert [(each["fault"], each["verdict"]) for each in status["evidence"]] == [("xid-13", "Confirmed")]
    await lab.wait_scraped(node, times=8)  # well past the settle time
    assert_untouched(lab, node)
    assert writes(lab, "pods", name="buggy") == []


@stories.add()
async def a_rejected_plan_never_runs(lab, node):
    lab.inject(node, "xid-79")
    await wait_phase(lab, node, "AwaitingApproval")
    await lab.wait_until(lambda: cordoned(lab, node), "the node is cordoned")
    await cli(lab, "reject", node, "--reason", "the vendor wants to look")
    status = await wait_phase(lab, node, "Cancelled", number=1)
    assert "Rejected by lab-admin: the vendor wants to look" in status["reason"]
    refused = await cli(lab, "approve", node, expect=1)
    assert node in refused.err
    assert operations(lab, node) == []
    assert await cordoned(lab, node)
    assert own_marks(await lab.node(node)) == set()
    assert len(await lab.repairs(node)) == 1


@stories.add(pool="auto", nodes=4)
async def an_alert_without_evidence_is_dismissed(lab, plain, made_up, old, early):
    now = datetime.now(UTC)
    alerts = (
        alert(plain, "xid-79", uuid=lab.machine(plain).gpus[0].uuid),
        alert(made_up, "xid-48", uuid="GPU-00000000-dead-beef-0000-000000000000"),
        alert(old, "xid-79", starts_at=now - timedelta(days=400)),
        alert(early, "remap-failed", starts_at=now + timedelta(days=1)),
    )
    assert await post(lab, payload(*alerts)) == (200, {"recorded": 4})
    for node in (plain, made_up, old, early):
        status = await wait_phase(lab, node, "Dismissed", number=1)
        assert [each["verdict"] for each in status["evidence"]] == ["Refuted"]
        assert "No evidence" in status["reason"]
        assert_untouched(lab, node)


@stories.add(pool="auto")
async def a_foreign_cordon_stays(lab, node):
    await lab.kube.patch(f"/api/v1/nodes/{node}", {"spec": {"unschedulable": True}})
    lab.inject(node, "xid-48")
    status = await wait_phase(lab, node, "Succeeded", number=1)
    assert operations(lab, node) == ["reset-gpu"]
    assert "Someone else's cordon stays" in status["reason"]
    assert await cordoned(lab, node)
    assert own_marks(await lab.node(node)) == set()


@stories.add(pool="narrow", nodes=2)
async def max_unavailable_holds_the_second_node_until_the_first_is_back(lab, first, second):
    lab.inject(first, "xid-48")
    await lab.wait_until(lambda: cordoned(lab, first), "the first is cordoned")
    lab.inject(second, "xid-48")
    status = await wait_phase(lab, second, "Queued", held_by="limit")
    assert "maxUnavailable" in status["reason"]

    await wait_phase(lab, first, "AwaitingApproval")
    await cli(lab, "approve", first)
    await wait_phase(lab, first, "Succeeded", number=1)
    [cordon, *_] = await lab.wait_until(lambda: writes(lab, "nodes", name=second), "the second is cordoned")
    released = [each for each in writes(lab, "nodes", name=first) if each.resource == "nodes"][-1]
    assert released.at < cordon.at
    await lab.wait_until(lambda: cordoned(lab, second), "the cordon shows")


@stories.each()
async def test_story(running, story):
    await running[1][story]


async def test_the_shipped_roles_allow_every_write(lab):
    """Before the outage: an API server that is starting refuses everything until it has read the roles."""
    assert [each for each in lab.controller_writes() if each.code == 403] == []


async def test_with_kubernetes_unreachable_the_webhook_says_503_and_alertmanager_retries(lab):
    node = "gpu-1"
    await lab.control_plane.stop()
    lab.inject(node, "xid-79")
    earlier = len(lab.deliveries)
    await lab.wait_until(lambda: 503 in lab.deliveries[earlier:], "Alertmanager is refused")
    status, reply = await post(lab, payload(alert(node, "xid-79")))
    assert status == 503
    assert "not stored" in reply["error"]
    assert (await get(lab.controller, "/healthz"))[0] == 200
    assert (await get(lab.controller, "/readyz"))[0] == 503

    await lab.control_plane.start()
    await lab.wait_until(lambda: cordoned(lab, node), "the node is cordoned")
    [repair] = await lab.repairs(node)
    [finding] = repair["spec"]["findings"]
    assert (finding["source"], finding["labels"]["xid"]) == ("alert", "79")

    # Each watch, and the Lease, comes back on its own next try.
    async def ready():
        return await get(lab.controller, "/readyz") == (200, "ok\n")

    await lab.wait_until(ready, "the controller is ready again")


async def test_with_prometheus_down_it_waits_and_says_so(lab):
    node = "gpu-2"
    await lab.prometheus.stop()
    uuid = lab.inject(node, "xid-48").gpu.uuid
    assert await post(lab, payload(alert(node, "xid-48", uuid=uuid))) == (200, {"recorded": 1})
    await wait_status(lab, node, lambda status: "connection refused" in status["reason"], "names the cause")
    status = await wait_phase(lab, node, "Verifying", held_by="evidence")
    assert "Prometheus" in status["reason"]
    assert status["reason"] in " ".join((await cli(lab, "explain", node)).out.split())
    assert await metric(lab.controller, "evidence_available") == 0
    assert_untouched(lab, node)

    await lab.prometheus.start()
    await lab.wait_until(lambda: cordoned(lab, node), "the node is cordoned")
    assert await metric(lab.controller, "evidence_available") == 1
    assert len(await lab.repairs(node)) == 1


async def test_the_sweep_makes_good_a_lost_notification(lab):
    node = "gpu-3"
    await lab.alertmanager.stop()
    lab.alertmanager.config = NO_RECEIVER
    await lab.alertmanager.start()
    await lab.configure(merged(CONFIG, {"evidence": {"sweep": "1s"}}))
    before = len(await lab.repairs())
    lab.inject(node, "xid-48")
    await lab.wait_until(lambda: cordoned(lab, node), "the node is cordoned")
    # What was repaired or rejected earlier still shows in Prometheus, and is not swept up again.
    assert len(await lab.repairs()) == before + 1
    [repair] = await lab.repairs(node)
    assert [(each["fault"], each["source"]) for each in repair["spec"]["findings"]] == [("xid-48", "sweep")]


async def test_it_counts_what_it_did_logs_json_and_stops_cleanly(lab):
    async def counted():
        phases = [repair.get("status", {}).get("phase") for repair in await lab.repairs()]
        counts = [await metric(lab.controller, "repairs_ended_total", phase=phase) for phase in ENDED]
        return all(counts) and counts == [phases.count(phase) for phase in ENDED]

    await lab.wait_until(counted, "each ended repair is counted")
    assert await metric(lab.controller, "managed_nodes") == len(lab.nodes)
    assert await metric(lab.controller, "leader") == 1

    assert await lab.controller.terminate() == 0
    lines = logs(lab.controller)
    assert all({"event", "level", "timestamp"} <= line.keys() for line in lines)
    assert "stopping" in [line["event"] for line in lines]
    assert [line for line in lines if "exception" in line] == []
    assert lab.token not in lab.controller.log.read_text()
    lease = await lab.kube.get("/apis/coordination.k8s.io/v1/namespaces/gpu-remediator/leases/gpu-remediator")
    assert not lease["spec"].get("holderIdentity")
