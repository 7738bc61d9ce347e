"""The enforcing account is held to the managed nodes and to our own fields, on a real API server."""

from contextlib import nullcontext
from copy import deepcopy
from dataclasses import replace
from datetime import timedelta
from itertools import count
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest
import pytest_asyncio

from remediator.checks.pods import check_jobs
from remediator.clients.kubernetes import Forbidden, KubeError, StrategicPatch, connect
from remediator.clients.s3 import Keys, presign
from remediator.config import Config
from remediator.controller.kube import objects
from remediator.controller.kube.jobs import job_manifest
from remediator.controller.kube.writer import DELETION_REASON, Writer
from remediator.core.model.cluster import KEEP_NODE, Node
from remediator.core.model.effects import ChangeNode, DeletePod, RunJob
from remediator.core.model.job_kinds import JOB_KINDS
from remediator.core.model.record import Repair, RepairSpec
from remediator.core.node.desired import AVOID_TAINT, OUT_OF_SERVICE_TAINT
from remediator.core.node.patch import WantedChanges, with_changes
from remediator.install import access
from remediator.lab.node.affinity import may_run
from remediator.lab.objects import collection_path
from remediator.lab.stack.controlplane import ControlPlane
from tests.install.chart import NAME
from tests.install.cluster import acting_as, refusal, try_create
from tests.install.test_policies import NOW, PODS, WORK, pod_of, until
from tests.providers import clusters

pytestmark = pytest.mark.asyncio(loop_scope="module")

PLUGIN, STATE, LEDGER = "nvidia.com/gpu.deploy.device-plugin", "gpu-remediator.io/state", "gpu-remediator.io/changes"
PRESENT = {"nvidia.com/gpu.present": "true"}
BUCKET = "https://S3.example.com:443/captures/site=a"
SETTINGS = {
    "mode": "enforce",
    "diagnostics": {"directory": "/mnt/captures"},
    "providers": [clusters.CLUSTER_API, clusters.KARPENTER],
    "pools": [{"name": "a", "selector": "pool=a", "diagnostics": {"s3": {"url": BUCKET, "credentialsFile": "k"}}}],
}
CORDON, NOT_MANAGED = {"spec": {"unschedulable": True}}, "only the Nodes that it manages"
IN_REPAIR = WantedChanges(
    True, labels={STATE: "repairing", PLUGIN: "false"}, annotations=KEEP_NODE, taints=(AVOID_TAINT,)
)
THEIR_TAINT = {"key": "theirs", "effect": "NoSchedule"}
READY = {"type": "Ready", "status": "True"}
NUMBERS = count()


class Cluster(SimpleNamespace):
    config = selector = None

    async def select(self, selector):
        """A label and an image that only this config names show when its policies are in force."""
        if self.config and selector == self.selector:
            return
        self.switch = f"example.com/monitor-{next(NUMBERS)}"
        own = {"reset": {"pauseLabels": [self.switch]}, "jobs": {"image": self.switch}}
        own |= {"nodes": {"selector": selector}} if selector else {}
        first, self.config = self.config is None, Config.model_validate(access.LEAST_CONFIG | SETTINGS | own)
        self.selector = selector
        for manifest in access.for_config(self.config):
            if first:
                await self.admin.create(collection_path(manifest), manifest)
            elif manifest["kind"] == "ValidatingAdmissionPolicy":
                path = f"{collection_path(manifest)}/{manifest['metadata']['name']}"
                await self.admin.patch(path, {"spec": manifest["spec"]})
        if not first:
            await self.in_force()

    async def in_force(self):
        node = await self.node({self.switch: "true"}, annotations={LEDGER: "{}"})

        async def both():
            paused = await self.tries(node, {"metadata": {"labels": {self.switch: "false"}}})
            return paused is None and await try_create(self.account, self.job("reboot")) is None

        await until(both)

    async def node(self, labels, *, annotations=None, capacity=None, taints=(), conditions=()):
        metadata = {"name": f"node-{next(NUMBERS)}", "labels": labels, "annotations": annotations or {}}
        status = {"capacity": capacity or {"cpu": "8"}, "conditions": [READY, *conditions]}
        spec = {"taints": [THEIR_TAINT, *taints]}
        await self.admin.create(objects.NODES, {"metadata": metadata, "spec": spec, "status": status})
        return f"{objects.NODES}/{metadata['name']}"

    async def tries(self, path, patch):
        return await refusal(self.account.patch(f"{path}?dryRun=All", patch))

    async def mark(self, path, wanted):
        raw = await self.admin.get(path)
        change = ChangeNode(node := objects.node_from(raw), with_changes(node, "repair", wanted))
        return await self.account.patch(path, objects.node_patch(change, raw["metadata"]["resourceVersion"]))

    def job(self, command, *args):
        repair = Repair(name="r", uid="u", created=NOW, spec=RepairSpec(node_name="gpu-1", node_uid="u"))
        run = RunJob("job", ("node", command, *args), timedelta(minutes=1))
        return deepcopy(job_manifest(run, repair, self.config.jobs, self.config.nodes.selector))

    def check(self, **options):
        members = {"check": Node("gpu-1", "u", NOW, capacity={"nvidia.com/gpu": 8}, allocatable={"nvidia.com/gpu": 8})}
        options |= {"labels": {}, "owner": None, "managed": self.config.nodes.selector}
        return deepcopy(check_jobs(["ecc", "nccl"], members, self.config.checks, self.config.jobs, **options)[0])


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def started(tmp_path_factory):
    async with (
        ControlPlane(tmp_path_factory.mktemp("plane"), workloads=False) as plane,
        connect(plane.kubeconfig) as admin,
    ):
        for crd in clusters.CRDS:
            await admin.create(collection_path(crd), crd)
        await admin.create("/api/v1/namespaces/default/serviceaccounts", {"metadata": {"name": "default"}})
        await (cluster := Cluster(admin=admin)).select(None)
        async with acting_as(plane, NAME, NAME) as cluster.account:

            async def last_policy_refuses():
                job = cluster.job("reboot")
                pod_of(job)["hostIPC"] = True
                try:
                    await admin.get(clusters.MACHINES), await admin.get(clusters.NODE_CLAIMS)
                except KubeError:
                    return False
                return "ValidatingAdmissionPolicy" in (await try_create(cluster.account, job) or "")

            await until(last_policy_refuses)
            await cluster.in_force()
            yield cluster


@pytest_asyncio.fixture(loop_scope="module")
async def cluster(started):
    await started.select(None)
    return started


def condition(kind, status, **more):
    return StrategicPatch(status={"conditions": [{"type": kind, "status": status, **more}]})


@pytest.mark.parametrize(
    ("labels", "capacity", "managed"),
    [
        (PRESENT, None, True),
        ({}, {"nvidia.com/gpu": "8"}, True),
        ({}, {"nvidia.com/mig-1g.10gb": "1k"}, True),
        ({}, {"amd.com/gpu": "8"}, True),
        ({}, None, False),
        ({"nvidia.com/gpu.present": "false"}, {"nvidia.com/gpu": "0"}, False),
        ({STATE: "cordoned"}, {"example.com/fpga": "1"}, False),
    ],
)
async def test_by_default_only_a_node_with_gpus_can_be_cordoned(cluster, labels, capacity, managed):
    refused = await cluster.tries(await cluster.node(labels, capacity=capacity), CORDON)
    assert refused is None if managed else NOT_MANAGED in refused


@pytest.mark.parametrize("part", ["", "/status"])
async def test_no_write_makes_a_node_managed(cluster, part):
    node = await cluster.node({}) + part
    patches = [{"metadata": {"labels": labels}} for labels in (PRESENT, {STATE: "cordoned"})]
    patches.append({"metadata": {"annotations": {LEDGER: '{"repair":"r"}'}}})
    patches += [{"status": {"capacity": {"nvidia.com/gpu": "8"}}}, condition("GpuRepair", "True")]
    for patch in patches:
        assert NOT_MANAGED in (await cluster.tries(node, patch) or "admitted"), patch
        assert await refusal(cluster.admin.patch(f"{node}?dryRun=All", patch)) is None


def with_taints(*taints):
    return {"spec": {"taints": list(taints)}}


OWNER = {"apiVersion": "v1", "kind": "Node", "name": "gone", "uid": "gone"}
FORGED = '{"repair":"r","labels":{"theirs":{"old":"true","ours":"false"}}}'
NOT_OURS = {
    "a new label": ("", {"metadata": {"labels": {"node-role.kubernetes.io/control-plane": ""}}}, "labels"),
    "a label's value": ("", {"metadata": {"labels": {"theirs": "true"}}}, "labels"),
    "a label's removal": ("", {"metadata": {"labels": {"theirs": None}}}, "labels"),
    "a label through the status": ("/status", {"metadata": {"labels": {"theirs": None}}}, "labels"),
    "the driver's label": ("", {"metadata": {"labels": {"nvidia.com/gpu.deploy.driver": "false"}}}, "labels"),
    "more than a pause": ("", {"metadata": {"labels": {PLUGIN: None}}}, "labels"),
    "a ledger that claims a label": ("", {"metadata": {"annotations": {LEDGER: FORGED}}}, "labels"),
    "an annotation": ("", {"metadata": {"annotations": {"cluster.x-k8s.io/machine": "other"}}}, "annotations"),
    "a new taint": ("", with_taints(THEIR_TAINT, {"key": "a", "effect": "NoExecute"}), "taints"),
    "a taint's removal": ("", with_taints(), "taints"),
    "our taint, harder": ("", with_taints(THEIR_TAINT, AVOID_TAINT | {"effect": "NoExecute"}), "taints"),
    "out of service while running": ("", with_taints(THEIR_TAINT, OUT_OF_SERVICE_TAINT), "taints"),
    "the provider's ID": ("", {"spec": {"providerID": "aws:///other"}}, "cordon"),
    "an owner": ("", {"metadata": {"ownerReferences": [OWNER]}}, "cordon"),
    "a finalizer": ("", {"metadata": {"finalizers": ["example.com/a"]}}, "cordon"),
    "Ready": ("/status", condition("Ready", "False"), "only GpuRepair"),
    "a detector's condition": ("/status", condition("AcceleratedHardwareReady", "False"), "only GpuRepair"),
    "the capacity": ("/status", {"status": {"capacity": {"cpu": "1"}}}, "only GpuRepair"),
}


@pytest.mark.parametrize("change", NOT_OURS)
async def test_on_a_managed_node_only_our_fields_change(cluster, change):
    part, patch, cause = NOT_OURS[change]
    node = await cluster.node(PRESENT | {"theirs": "false", PLUGIN: "true", "nvidia.com/gpu.deploy.driver": "true"})
    assert cause in (await cluster.tries(node + part, patch) or "admitted").partition("denied request")[2]


async def test_a_node_that_is_powered_off_can_be_tainted_out_of_service(cluster):
    node = await cluster.node(
        PRESENT, taints=[{"key": "node.cloudprovider.kubernetes.io/shutdown", "effect": "NoSchedule"}]
    )
    assert (
        OUT_OF_SERVICE_TAINT
        in (await cluster.mark(node, WantedChanges(taints=(OUT_OF_SERVICE_TAINT,))))["spec"]["taints"]
    )


async def test_a_node_that_loses_its_gpus_in_a_repair_is_restored_and_then_out_of_reach(cluster):
    node = await cluster.node({PLUGIN: "true"}, capacity={"nvidia.com/gpu": "8"})
    before = await cluster.admin.get(node)
    await cluster.mark(node, IN_REPAIR)
    await cluster.account.patch(f"{node}/status", condition("GpuRepair", "True"))
    await cluster.admin.patch(f"{node}/status", {"status": {"capacity": {"nvidia.com/gpu": "0"}}})
    after = await cluster.mark(node, WantedChanges())
    assert (after["spec"], after["metadata"]["labels"]) == (before["spec"], before["metadata"]["labels"])
    assert NOT_MANAGED in await cluster.tries(node, CORDON)
    await cluster.account.patch(f"{node}/status", condition("GpuRepair", "False"))
    assert NOT_MANAGED in await cluster.tries(f"{node}/status", condition("GpuRepair", "True"))


@pytest.mark.parametrize("reason", ["LeftCordoned", "RecordDeleted"])
async def test_what_we_said_of_a_cordon_is_taken_back_on_a_node_that_is_no_longer_managed(cluster, reason):
    node = await cluster.node({}, conditions=[{"type": "GpuRepair", "status": "False", "reason": reason}]) + "/status"
    assert NOT_MANAGED in await cluster.tries(node, condition("GpuRepair", "True"))
    await cluster.account.patch(node, condition("GpuRepair", "False", reason="NoRepair"))
    assert NOT_MANAGED in await cluster.tries(node, condition("GpuRepair", "False", reason=reason))


REBOOT_ANYWHERE = {
    "none": lambda pod: pod.pop("affinity"),
    "only preferred": lambda pod: pod.update(affinity={"nodeAffinity": {}}),
    "another way in": lambda pod: terms(pod).append({"matchExpressions": [{"key": "a", "operator": "DoesNotExist"}]}),
    "by name": lambda pod: terms(pod).append(
        {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["a"]}]}
    ),
    "more values": lambda pod: terms(pod)[0]["matchExpressions"][0]["values"].append("false"),
    "the opposite": lambda pod: terms(pod)[1]["matchExpressions"][0].update(operator="DoesNotExist"),
}


def terms(pod):
    return pod["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]


@pytest.mark.parametrize("affinity", REBOOT_ANYWHERE)
@pytest.mark.parametrize("command", ["reboot", "reset-gpu", "capture"])
async def test_a_job_that_could_run_on_any_node_is_refused(cluster, command, affinity):
    job = cluster.job(command)
    assert await try_create(cluster.account, job) is None
    REBOOT_ANYWHERE[affinity](pod_of(job))
    assert "does not hold it to the managed nodes" in (await try_create(cluster.account, job) or "admitted")


@pytest.mark.parametrize("yielding", [False, True])
async def test_a_check_cannot_run_on_any_node_or_crowd_one_out(cluster, yielding):
    job = cluster.check(yielding=yielding)
    assert await try_create(cluster.account, job) is None
    assert [may_run(job["spec"]["template"], it) for it in (PRESENT, {STATE: "repairing"}, {})] == [True, True, False]
    del pod_of(job)["affinity"]
    assert "does not hold it to the managed nodes" in await try_create(cluster.account, job)
    pod_of(job := cluster.check())["containers"][0]["resources"] = {"requests": {"memory": "1Ti"}}
    assert "nothing but GPUs" in await try_create(cluster.account, job)


async def test_a_job_from_before_the_affinity_can_still_be_suspended(cluster):
    pod = pod_of(job := cluster.job("reboot"))
    del pod["affinity"], pod["hostNetwork"], pod["dnsPolicy"]
    await cluster.admin.create(objects.JOBS, job)
    assert (await cluster.account.patch(f"{objects.JOBS}/job", {"spec": {"suspend": True}}))["spec"]["suspend"]
    await cluster.admin.delete(f"{objects.JOBS}/job")


@pytest.mark.parametrize("command", ["reboot", "reset-gpu", "capture"])
async def test_a_repairs_job_needs_no_pod_network(cluster, command):
    pod = pod_of(
        await cluster.account.create(f"{objects.JOBS}?dryRun=All", cluster.job(command) | {"metadata": {"name": "a"}})
    )
    assert (pod["hostNetwork"], pod["dnsPolicy"]) == (True, "ClusterFirstWithHostNet")


def signed(url):
    return presign("PUT", url, "us-east-1", Keys("access", "secret"), timedelta(minutes=5))


@pytest.mark.parametrize(
    ("where", "allowed"),
    [
        ((), True),
        (("--directory", "/mnt/captures"), True),
        (("--upload", signed(f"{BUCKET}/gpu-1.example.com/gpu-1-capture.tar")), True),
        (("--directory", "/etc/cron.d"), False),
        (("--directory", "/mnt/captures/../../etc"), False),
        (("--directory=/etc", "--seconds=5"), False),
        (("--seconds", "5", "--directory", "/etc"), False),
        (("--upload", signed("https://example.org/captures/site=a/gpu-1/a.tar")), False),
        (("--upload", signed(f"{BUCKET}b/gpu-1/a.tar")), False),
        (("--upload", signed(f"{BUCKET}/../a.tar")), False),
    ],
)
async def test_a_capture_goes_only_where_the_config_says(cluster, where, allowed):
    usual = ("--name", "a", "--node", "gpu-1", "--boot-id", "b", "--deadline", "2030-01-01T00:00:00Z", "--seconds", "9")
    refused = await try_create(cluster.account, cluster.job("capture", *usual, *where))
    assert refused is None if allowed else "a capture goes only" in refused


@pytest.mark.parametrize(
    ("container", "annotations", "allowed"),
    [
        ({"resources": {"limits": {"nvidia.com/gpu": "1"}}}, {}, True),
        ({}, {"gpu-fraction": "0.5"}, True),
        ({"resources": {"limits": {"cpu": "1"}}}, {}, False),
    ],
)
async def test_only_a_pod_with_a_device_or_on_its_way_out_is_deleted_past_its_budget(
    cluster, container, annotations, allowed
):
    metadata = {"name": f"pod-{next(NUMBERS)}", "annotations": annotations}
    await cluster.admin.create(
        PODS, {"metadata": metadata, "spec": {"containers": [WORK | container], "nodeName": "a"}}
    )
    path = f"{PODS}/{metadata['name']}"
    refused = await refusal(cluster.account.delete(path))
    assert refused is None if allowed else "deletes only a Pod that has a device" in refused
    await cluster.account.evict(
        "default", metadata["name"], (await cluster.admin.get(path))["metadata"]["uid"], None, False
    )
    await cluster.account.delete(path, grace_seconds=0)


async def running_pod(cluster, *conditions, gpus=1, name=None):
    metadata = {"name": name or f"pod-{next(NUMBERS)}", "labels": {"app": "a"}}
    container = WORK | ({"resources": {"limits": {"nvidia.com/gpu": str(gpus)}}} if gpus else {})
    await cluster.admin.create(PODS, {"metadata": metadata, "spec": {"containers": [container], "nodeName": "a"}})
    path, status = f"{PODS}/{metadata['name']}", {"phase": "Running", "conditions": [READY, *conditions]}
    return path, objects.pod_from(await cluster.admin.patch(f"{path}/status", {"status": status}))


async def delete(cluster, pod):
    await Writer(cluster.account, lambda: True).delete_pod(DeletePod(pod, None))


DISRUPTED = {"type": "DisruptionTarget", "status": "True", "reason": DELETION_REASON}
EVICTED = DISRUPTED | {"reason": "EvictionByEvictionAPI"}


@pytest.mark.parametrize(
    ("before", "after"), [([], DISRUPTED), ([EVICTED | {"status": "False"}], DISRUPTED), ([EVICTED], EVICTED)]
)
async def test_a_deleted_pod_is_a_disruption_target(cluster, before, after):
    path, pod = await running_pod(cluster, *before)
    await delete(cluster, pod)
    raw = await cluster.admin.get(path)
    conditions = {it["type"]: it for it in raw["status"]["conditions"]}
    assert "deletionTimestamp" in raw["metadata"]
    assert conditions.keys() == {"Ready", "DisruptionTarget"}
    assert after.items() <= conditions["DisruptionTarget"].items()


async def test_a_pod_without_a_device_is_marked_only_on_its_way_out(cluster):
    path, pod = await running_pod(cluster, gpus=0)
    assert "marks no other" in await refusal(delete(cluster, pod))
    assert len((await cluster.admin.get(path))["status"]["conditions"]) == 1
    await cluster.admin.delete(path)
    await delete(cluster, pod)
    assert len((await cluster.admin.get(path))["status"]["conditions"]) == 2


@pytest.mark.parametrize("when", ["before the read", "after the read"])
async def test_a_pods_successor_is_neither_marked_nor_deleted(cluster, monkeypatch, when):
    path, pod = await running_pod(cluster)
    read = await cluster.admin.get(path)
    await cluster.admin.delete(path, grace_seconds=0)
    await delete(cluster, pod)
    await running_pod(cluster, name=pod.name)
    successor = await cluster.admin.get(path)
    if when == "after the read":
        monkeypatch.setattr(cluster.account, "get", AsyncMock(return_value=read))
    with pytest.raises(KubeError) if when == "after the read" else nullcontext():
        await delete(cluster, pod)
    assert await cluster.admin.get(path) == successor


async def test_a_pod_that_cannot_be_marked_is_not_deleted(cluster, monkeypatch):
    path, pod = await running_pod(cluster)
    monkeypatch.setattr(cluster.account, "patch", AsyncMock(side_effect=Forbidden("no pods/status")))
    assert await refusal(delete(cluster, pod))
    assert "deletionTimestamp" not in (await cluster.admin.get(path))["metadata"]


def disrupting(*conditions, metadata=None, **status):
    return StrategicPatch(metadata=metadata or {}, status={"conditions": [DISRUPTED, *conditions], **status})


MORE_THAN_A_MARK = {
    "the phase": disrupting(phase="Succeeded"),
    "the address": disrupting(podIP="192.0.2.1"),
    "Ready": disrupting(READY | {"status": "False"}),
    "a new condition": disrupting({"type": "example.com/gate", "status": "True"}),
    "a condition's removal": {"status": {"conditions": [DISRUPTED]}},
    "the mark's removal": {"status": {"conditions": [READY]}},
    "the mark's denial": condition("DisruptionTarget", "False", reason=DELETION_REASON),
    "another's reason": condition("DisruptionTarget", "True", reason="PreemptionByScheduler"),
    "a label": disrupting(metadata={"labels": {"app": "b"}}),
    "an annotation": disrupting(metadata={"annotations": {"a": "b"}}),
    "a finalizer": disrupting(metadata={"finalizers": ["example.com/a"]}),
}


@pytest.mark.parametrize("change", MORE_THAN_A_MARK)
async def test_of_a_pods_status_only_the_disruption_changes(cluster, change):
    path, _ = await running_pod(cluster, EVICTED)
    assert await cluster.tries(f"{path}/status", disrupting()) is None
    assert "only to set DisruptionTarget" in (await cluster.tries(f"{path}/status", MORE_THAN_A_MARK[change]) or "")


async def test_a_jobs_owner_can_be_read_and_no_more(cluster):
    async def may(verb, group, resource):
        spec = {"resourceAttributes": {"verb": verb, "group": group, "resource": resource, "namespace": "default"}}
        review = await cluster.account.create("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", {"spec": spec})
        return review["status"]["allowed"]

    for (group, _), resource in JOB_KINDS.items():
        assert [verb for verb in ("get", "list", "patch", "delete") if await may(verb, group, resource)] == ["get"]


def annotated(key):
    return {"metadata": {"annotations": {key: "a"}}}


@pytest.mark.parametrize(
    ("options", "patch", "cause"),
    [
        ({}, annotated(clusters.REMEDIATE), None),
        ({"owner": "KubeadmControlPlane"}, annotated(clusters.SKIP), None),
        ({"owner": "KubeadmControlPlane"}, annotated(clusters.REMEDIATE), "only a MachineSet's"),
        ({"cluster": "another"}, annotated(clusters.REMEDIATE), "clusters that the config names"),
        ({}, annotated("cluster.x-k8s.io/paused"), "only a Machine's"),
        ({}, {"spec": {"bootstrap": {"dataSecretName": "a"}}}, "only a Machine's"),
        ({}, {"metadata": {"ownerReferences": None}}, "only a Machine's"),
    ],
)
async def test_a_machine_is_only_annotated(cluster, options, patch, cause):
    await cluster.admin.create(clusters.MACHINES, clusters.machine(name := f"m-{next(NUMBERS)}", "a", "a", **options))
    refused = await cluster.tries(f"{clusters.MACHINES}/{name}", patch)
    assert cause in refused if cause else refused is None


async def claim(cluster, pool, capacity):
    made = clusters.node_claim(name := f"claim-{next(NUMBERS)}", "a", pool)
    await cluster.admin.create(clusters.NODE_CLAIMS, made | {"status": {"capacity": capacity}})
    return f"{clusters.NODE_CLAIMS}/{name}"


async def test_only_a_node_claim_with_gpus_is_deleted(cluster):
    assert "with GPUs" in await refusal(cluster.account.delete(await claim(cluster, "a", {"cpu": "8"})))
    path = await claim(cluster, "a", {"cpu": "8", "nvidia.com/gpu": "8"})
    assert "only a NodeClaim's" in await cluster.tries(path, {"metadata": {"finalizers": None}})
    await cluster.account.delete(path)


async def test_a_selector_of_every_kind_of_term_holds_nodes_jobs_and_claims(started):
    await started.select(f"{PLUGIN}=true,karpenter.sh/nodepool in (a,b),zone!=x,rack,!spare")
    inside = {PLUGIN: "true", "karpenter.sh/nodepool": "b", "rack": ""}
    outside = [
        inside | it for it in ({"karpenter.sh/nodepool": "In"}, {"zone": "x"}, {"spare": "1"}, {PLUGIN: "false"})
    ]
    outside += [{key: value for key, value in inside.items() if key != lost} for lost in inside]
    jobs = [started.job("reboot"), started.check(), started.check(yielding=True)]
    for labels in (inside, inside | {"zone": "y"}, *outside):
        refused = await started.tries(await started.node(PRESENT | labels), CORDON)
        assert NOT_MANAGED in (refused or "admitted") if labels in outside else refused is None, labels
        assert [may_run(job["spec"]["template"], PRESENT | labels) for job in jobs] == [labels not in outside] * 3
    for job in jobs:
        assert await try_create(started.account, job) is None
        terms(pod_of(job))[0]["matchExpressions"].pop()
        assert "does not hold it" in await try_create(started.account, job)
    await started.account.delete(await claim(started, "a", {"nvidia.com/gpu": "8"}))
    with pytest.raises(Forbidden, match="nodes that it manages"):
        await started.account.delete(await claim(started, "c", {"nvidia.com/gpu": "8"}))


async def test_a_node_is_reset_and_restored_though_its_pause_and_a_new_config_unselect_it(started):
    await started.select(f"{PLUGIN}=true")
    node = await started.node(labels := {PLUGIN: "true", started.switch: "true"})
    paused = await started.mark(node, replace(IN_REPAIR, labels=IN_REPAIR.labels | {started.switch: "false"}))
    assert may_run(started.job("reset-gpu")["spec"]["template"], paused["metadata"]["labels"])
    await started.select("pool=other")
    assert (await started.mark(node, WantedChanges()))["metadata"]["labels"] == labels
    assert NOT_MANAGED in await started.tries(node, CORDON)
