"""Jobs that one eviction would end, on a real API server with the real Job controller. The test is the kubelet."""

import asyncio
import json
import shlex
from itertools import count
from types import SimpleNamespace

import pytest
import pytest_asyncio
from typer.testing import CliRunner

from remediator.cli import app
from remediator.clients.kubernetes import BudgetRefused, Invalid, KubeError, connect
from remediator.config import Config
from remediator.controller.kube import objects
from remediator.controller.kube.writer import Writer
from remediator.core.model.effects import DeletePod
from remediator.doctor import job_risks, jobs
from remediator.install import access
from remediator.lab import workloads
from remediator.lab.configuration import merged
from remediator.lab.objects import collection_path
from remediator.lab.stack.controlplane import ControlPlane
from remediator.lab.stack.programs import find_programs
from tests.e2e.support import run
from tests.install.chart import NAME
from tests.install.cluster import acting_as, kubeconfig_of
from tests.install.test_policies import PODS, until

pytestmark = pytest.mark.asyncio(loop_scope="module")

SETTINGS = access.LEAST_CONFIG | {"mode": "enforce"}
VERSIONS = {
    "JobSet": "jobset.x-k8s.io/v1alpha2",
    "TrainJob": "trainer.kubeflow.org/v1alpha1",
    "ClusterTrainingRuntime": "trainer.kubeflow.org/v1alpha1",
    "PyTorchJob": "kubeflow.org/v1",
    "MPIJob": "kubeflow.org/v2beta1",
    "RayJob": "ray.io/v1",
    "Job": "batch.volcano.sh/v1alpha1",
}
ANYTHING = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
DISRUPTION = {"onPodConditions": [{"type": "DisruptionTarget"}]}
IGNORE = {"action": "Ignore", **DISRUPTION}
NUMBERS = count()


def crd(kind, api_version):
    group, version = api_version.split("/")
    frozen = ANYTHING | {"x-kubernetes-validations": [{"rule": "self == oldSelf"}]}
    policy = frozen | {"properties": {"maxRestarts": {"type": "integer"}}}
    schema = ANYTHING | {"properties": {"spec": ANYTHING | {"properties": {"failurePolicy": policy}}}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.lower()}s.{group}"},
        "spec": {
            "group": group,
            "scope": "Cluster" if kind.startswith("Cluster") else "Namespaced",
            "names": {"kind": kind, "plural": f"{kind.lower()}s"},
            "versions": [{"name": version, "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}],
        },
    }


def collection(raw):
    where = f"/namespaces/{namespace}" if (namespace := raw["metadata"].get("namespace")) else ""
    return f"/apis/{raw['apiVersion']}{where}/{raw['kind'].lower()}s"


class Cluster(SimpleNamespace):
    async def create(self, manifest):
        made = await self.admin.create(collection(manifest), manifest)
        self.made.append(f"{collection(made)}/{made['metadata']['name']}")
        return made

    async def doctor(self, kubeconfig=None):
        words = ["doctor", "--only", "jobs", "-o", "json", "--config", str(self.config)]
        words += ["--kubeconfig", str(kubeconfig or self.plane.kubeconfig)]
        ran = await asyncio.to_thread(CliRunner().invoke, app, words, catch_exceptions=False)
        assert ran.exit_code == 0, ran.output
        return json.loads(ran.stdout)["findings"][1:]

    async def warnings(self):
        site = SimpleNamespace(kube=self.admin, running=lambda: asyncio.sleep(0, SimpleNamespace(gpu_pods=[])))
        found = [it async for it in jobs.jobs(site)]
        assert [it for it in found if it.status == "skipped"] == []
        return [it for it in found if it.status == "warning"]

    async def kubectl(self, line, manifest=None):
        (file := self.plane.directory / "manifest.json").write_text(json.dumps(manifest))
        words = [{"FILE": file, "yaml": "json"}.get(it, it) for it in shlex.split(line)[1:]]
        flags = "--kubeconfig", self.plane.kubeconfig, "--cache-dir", self.plane.directory / "kubectl"
        ran = await run(find_programs("kubectl")["kubectl"], *flags, *words)
        assert ran.code == 0, ran.err
        return ran.out

    async def clear(self):
        while self.made:
            await self.admin.delete(self.made.pop())


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def started(tmp_path_factory):
    async with ControlPlane(tmp_path_factory.mktemp("plane")) as plane, connect(plane.kubeconfig) as admin:
        (config := plane.directory / "config.json").write_text(json.dumps(SETTINGS))
        for manifest in (*(crd(*it) for it in VERSIONS.items()), *access.for_config(Config.model_validate(SETTINGS))):
            await admin.create(collection_path(manifest), manifest)

        async def serving():
            try:
                for kind, version in VERSIONS.items():
                    await admin.get(f"/apis/{version}/{kind.lower()}s")
                return await admin.get("/api/v1/namespaces/default/serviceaccounts/default")
            except KubeError:
                return False

        await until(serving)
        yield Cluster(plane=plane, admin=admin, config=config, made=[])


@pytest_asyncio.fixture(loop_scope="module")
async def cluster(started):
    yield started
    await started.clear()


def template(restart="Never", gpus=8, **more):
    container = {"name": "main", "image": "images.invalid/workload", "resources": {"limits": {"nvidia.com/gpu": gpus}}}
    return {"spec": {"restartPolicy": restart, "containers": [container], **more}}


def manifest(kind, spec, *, version=None, owner=None, **more):
    metadata = {"name": f"job-{next(NUMBERS)}", "namespace": "default"}
    if owner:
        reference = {key: owner[key] for key in ("apiVersion", "kind")} | {"controller": True}
        metadata["ownerReferences"] = [reference | {key: owner["metadata"][key] for key in ("name", "uid")}]
    return {"apiVersion": version or VERSIONS[kind], "kind": kind, "metadata": metadata, "spec": spec, **more}


def job_spec(*rules, pods=1, **more):
    policy = {"podFailurePolicy": {"rules": list(rules)}} if rules else {}
    gang = {"parallelism": pods, "completions": pods, "completionMode": "Indexed"}
    return {"template": template(), **gang, **policy, **more}


def job(*rules, owner=None, **more):
    return manifest("Job", job_spec(*rules, **{"suspend": True} | more), version="batch/v1", owner=owner)


def cron_job(spec):
    return manifest("CronJob", {"schedule": "0 0 30 2 *", "jobTemplate": {"spec": spec}}, version="batch/v1")


def job_set(spec, policy=None, replicas=1, **more):
    parts = {"replicatedJobs": [{"name": "node", "replicas": replicas, "template": {"spec": spec}}]}
    return manifest("JobSet", parts | ({"failurePolicy": policy} if policy else {}), **more)


def pytorch(restart=None, workers=3, gpus=8, limit=None, **more):
    replica = {"replicas": workers, "template": template(gpus=gpus)} | ({"restartPolicy": restart} if restart else {})
    policy = {} if limit is None else {"runPolicy": {"backoffLimit": limit}}
    return manifest("PyTorchJob", {"pytorchReplicaSpecs": {"Worker": replica}, **policy}, **more)


def mpi(**policy):
    replicas = {"Launcher": {"template": template(gpus=0)}, "Worker": {"replicas": 2, "template": template()}}
    return manifest("MPIJob", {"mpiReplicaSpecs": replicas, "runPolicy": policy})


def ray(head=0, status=None, **more):
    cluster = {"headGroupSpec": {"template": template(gpus=head)}, "workerGroupSpecs": [{"template": template()}]}
    return manifest("RayJob", {"rayClusterSpec": cluster, **more}, status=status or {})


def volcano(*policies, pods=1, own=(), status=None, **more):
    tasks = [{"replicas": pods, "template": template(), "policies": list(own)}]
    return manifest("Job", {"tasks": tasks, "policies": list(policies), **more}, status=status or {})


def exit_codes(action, operator, *values):
    return {"action": action, "onExitCodes": {"operator": operator, "values": list(values)}}


def on(event, action):
    return {"event": event, "action": action}


FAIL = {"action": "FailJob", **DISRUPTION}
GANG = {"pods": 4, "template": template(subdomain="ranks")}
FREE_RESTART = {"action": "RestartJobSetAndIgnoreMaxRestarts", "onJobFailureReasons": ["PodFailurePolicy"]}
NOW, LATER, BOTH = (True, False), (False, True), (True, True)
# What is said of each, and whether the running object and its manifest have a patch.
EXPOSED = {
    "no retries": (job(backoffLimit=0), "(8 GPUs): backoffLimit is 0", BOTH),
    "restarts in place": (job(backoffLimit=0, template=template("OnFailure")), "): backoffLimit is 0", BOTH),
    "fails on disruption": (job(FAIL), "): a rule of podFailurePolicy says FailJob", LATER),
    "an earlier rule wins": (job(exit_codes("FailJob", "NotIn", 42), IGNORE), "says FailJob", LATER),
    "no retries by index": (job(backoffLimitPerIndex=0), "backoffLimitPerIndex is 0", LATER),
    "a gang": (job(IGNORE, backoffLimit=0, **GANG), "(32 GPUs) if its other pods crash: backoffLimit is 0", BOTH),
    "a gang's errors": (job(IGNORE, exit_codes("FailJob", "In", 1), **GANG), "crash: a rule", LATER),
    "a CronJob": (cron_job(job_spec(backoffLimit=0)), "the CronJob default/", NOW),
    "a set": (job_set(job_spec(backoffLimit=0), replicas=2), "(16 GPUs): backoffLimit is 0, and there is no", BOTH),
    "a set's gang": (job_set(job_spec(pods=2, template=template(""))), "crash: backoffLimit is 6, and there", BOTH),
    "a set's last restart": (
        job_set(job_spec(backoffLimit=0), {"maxRestarts": 2}, status={"restartsCountTowardsMax": 2}),
        "no restart is left of maxRestarts 2",
        LATER,
    ),
    "a set's rule": (
        job_set(job_spec(FAIL), {"maxRestarts": 9, "rules": [{"action": "FailJobSet"}]}),
        "FailJobSet",
        LATER,
    ),
    "a set's peers": (job_set(job_spec(FAIL, pods=3), {"rules": [FREE_RESTART]}), "other pods crash", LATER),
    "PyTorch never": (pytorch("Never"), "(24 GPUs): Worker has restartPolicy Never", NOW),
    "PyTorch by exit code": (pytorch("ExitCode"), "crash: Worker has restartPolicy ExitCode", NOW),
    "PyTorch's limit": (pytorch(limit=3), "crash: runPolicy.backoffLimit is 3", NOW),
    "MPI": (mpi(backoffLimit=1), "(16 GPUs): mpirun fails with a worker, and backoffLimit is 1", NOW),
    "Ray": (ray(), "crash: backoffLimit is 0", NOW),
    "Ray's head": (
        ray(1, {"failed": 2}, backoffLimit=2),
        "(9 GPUs): its head has a GPU, and backoffLimit is 2 with",
        NOW,
    ),
    "Volcano's task": (volcano(own=[on("PodEvicted", "TerminateJob")]), "its policy is TerminateJob", LATER),
    "Volcano's third": (
        volcano(on("*", "RestartJob"), status={"retryCount": 2}),
        "restart 3 reaches maxRetry 3",
        LATER,
    ),
    "Volcano's gang": (volcano(pods=2), "crash: no policy restarts", LATER),
}


@pytest.mark.parametrize("case", EXPOSED)
async def test_an_exposed_job_is_named_and_each_printed_patch_mends_it(cluster, case):
    exposed, cause, patches = EXPOSED[case]
    await cluster.create(exposed)
    [finding] = await cluster.warnings()
    assert f"default/{exposed['metadata']['name']} " in finding.summary
    assert cause in finding.summary
    now = [it for it in finding.fix.splitlines() if it.startswith("kubectl -n")]
    later = [it for it in finding.fix.splitlines() if it.startswith("kubectl patch --local")]
    assert (bool(now), bool(later)) == patches
    assert ("cannot be changed now" in finding.fix) == (not now)
    for line in now:
        await cluster.kubectl(line)
        assert await cluster.warnings() == []
    for line in later:
        mended = json.loads(await cluster.kubectl(line, exposed))
        if not now and exposed["apiVersion"] == "batch/v1":
            with pytest.raises(Invalid, match="immutable"):
                await cluster.admin.patch(cluster.made[-1], {"spec": mended["spec"]})
        await cluster.clear()
        await cluster.create(merged(mended, {"metadata": {"name": f"job-{next(NUMBERS)}"}}))
        assert await cluster.warnings() == []


async def test_jobs_that_survive_have_ended_or_use_no_gpu_are_passed_over(cluster):
    failed = {"conditions": [{"type": "Failed", "status": "True"}]}
    for safe in (
        job(),
        job(pods=50),
        job(IGNORE, backoffLimit=0),
        job(exit_codes("Ignore", "In", 137, 143), backoffLimit=0),
        job(exit_codes("FailJob", "In", 42)),
        job(backoffLimitPerIndex=1),
        job(backoffLimit=0, template=template(gpus=0)),
        cron_job(job_spec()),
        job_set(job_spec()),
        job_set(job_spec(backoffLimit=0, pods=8), {"maxRestarts": 1}),
        job_set(job_spec(FAIL), {"rules": [FREE_RESTART]}),
        job_set(job_spec(FAIL), {"maxRestarts": 1, "rules": [{"action": "FailJobSet", "targetReplicatedJobs": ["a"]}]}),
        job_set(job_spec(backoffLimit=0), status=failed),
        pytorch(),
        pytorch("ExitCode", workers=1),
        pytorch("Never", gpus=0),
        pytorch("Never", status=failed),
        mpi(backoffLimit=20),
        ray(backoffLimit=1),
        ray(status={"jobDeploymentStatus": "Complete"}),
        volcano(),
        volcano(on("PodEvicted", "RestartJob"), pods=2),
        volcano(on("*", "AbortJob"), status={"state": {"phase": "Aborted"}}),
    ):
        await cluster.create(safe)
    assert [it["status"] for it in await cluster.doctor()] == ["ok"]


async def test_a_train_job_is_named_once_with_patches_for_its_set_and_its_runtime(cluster):
    runtime = manifest("ClusterTrainingRuntime", {}) | {"metadata": {"name": "torch"}}
    await cluster.create(runtime)
    train = await cluster.create(manifest("TrainJob", {"runtimeRef": {"name": "torch"}}))
    its_set = await cluster.create(job_set(job_spec(backoffLimit=0), owner=train))
    await cluster.create(job(backoffLimit=0, owner=its_set))
    [finding] = await cluster.warnings()
    assert f"the TrainJob default/{train['metadata']['name']} " in finding.summary
    for line in finding.fix.splitlines()[:2]:
        await cluster.kubectl(line)
    assert await cluster.warnings() == []
    assert (await cluster.admin.get(cluster.made[0]))["spec"]["template"]["spec"]["failurePolicy"]["maxRestarts"] > 0


@pytest.mark.parametrize("owner", [mpi(backoffLimit=0), cron_job(job_spec(backoffLimit=0))], ids=lambda it: it["kind"])
async def test_a_job_that_its_owner_has_made_already_is_patched_itself(cluster, owner):
    child = await cluster.create(job(backoffLimit=0, owner=await cluster.create(owner)))
    [finding] = await cluster.warnings()
    assert f"the {owner['kind']} " in finding.summary
    assert f"patch job.batch/{child['metadata']['name']} " in finding.fix
    for line in (it for it in finding.fix.splitlines() if it.startswith("kubectl -n")):
        await cluster.kubectl(line)
    assert await cluster.warnings() == []


async def test_retries_that_are_used_up_count():
    assert job_risks.job(job() | {"status": {"failed": 5}}) is None
    risk = job_risks.job(job() | {"status": {"failed": 6}})
    assert (risk.why, risk.live[0][1]) == ("backoffLimit is 6 with 6 used", {"spec": {"backoffLimit": 12}})


async def test_a_shared_ray_cluster_and_an_old_mpi_job_get_advice_and_no_patch():
    shared = manifest("RayJob", ray()["spec"]["rayClusterSpec"])
    guest = manifest("RayJob", {"clusterSelector": {"ray.io/cluster": shared["metadata"]["name"]}})
    assert job_risks.ray_job(guest, []) is None
    risks = job_risks.ray_job(guest, [shared]), job_risks.mpi_job(mpi() | {"apiVersion": "kubeflow.org/v1"}, [])
    assert [(it.gpus, it.live, it.manifest) for it in risks] == [(8, (), None), (16, (), None)]


async def test_no_patch_is_offered_that_the_controller_would_refuse(cluster):
    await cluster.create(ray(submissionMode="InteractiveMode"))
    [finding] = await cluster.warnings()
    assert finding.fix.startswith("KubeRay allows no backoffLimit with InteractiveMode")


async def test_what_a_jobs_author_wrote_stays_one_word_on_one_line(cluster):
    train = await cluster.create(manifest("TrainJob", {"runtimeRef": {"name": "a'; $(b)\n--all"}}))
    await cluster.create(job_set(job_spec(backoffLimit=0), owner=train))
    [finding] = await cluster.warnings()
    words = shlex.split(finding.fix.splitlines()[1])
    assert words[2:4] == ["clustertrainingruntime.trainer.kubeflow.org/a'; $(b) --all", "--type"]


async def test_bare_pods_are_named_and_an_odd_spec_hides_nothing(cluster):
    await cluster.create(manifest("PyTorchJob", {"pytorchReplicaSpecs": [1]}, status={"conditions": 1}))
    await cluster.admin.create(PODS, merged(workloads.pod("bare"), {"spec": {"nodeName": "a"}}))
    await cluster.admin.patch(f"{PODS}/bare/status", {"status": {"phase": "Running"}})
    pod, odd = await cluster.doctor()
    await cluster.admin.delete(f"{PODS}/bare", grace_seconds=0)
    assert "the Pod default/bare (1 GPU): nothing recreates it" in pod["summary"]
    assert (odd["status"], "PyTorchJob default/job-" in odd["summary"]) == ("skipped", True)


async def test_the_controllers_account_says_which_installed_kinds_it_could_not_list(cluster):
    [finding] = await cluster.doctor(await kubeconfig_of(cluster.plane, NAME, NAME))
    kinds = "CronJobs, JobSets, Jobs, MPIJobs, PyTorchJobs, RayJobs, TrainJobs, Volcano Jobs"
    assert (finding["status"], f"may not list {kinds} in all" in finding["summary"]) == ("skipped", True)


async def test_of_thousands_the_largest_are_shown_and_the_rest_counted():
    class Crowded:
        async def get(self, _):
            return {"groups": [{"name": "batch", "versions": [{"groupVersion": "batch/v1"}]}]}

        async def list(self, path):
            for n in range(3000 if path.endswith("/jobs") else 0):
                yield job(backoffLimit=0, pods=2 if n == 2500 else 1)

    site = SimpleNamespace(kube=Crowded(), running=lambda: asyncio.sleep(0, SimpleNamespace(gpu_pods=[])))
    found = [it async for it in jobs.jobs(site)]
    assert len(found) == jobs.MOST_JOBS + 1
    assert "(16 GPUs)" in found[0].summary
    assert found[-1].summary == "One eviction could end 2980 more GPU jobs: 2980 Jobs in default."


@pytest.mark.parametrize(("deletion", "survives"), [("ours", True), ("plain", False)])
async def test_a_job_that_ignores_disruptions_survives_only_our_delete_past_its_budget(cluster, deletion, survives):
    admin, pod = cluster.admin, merged(workloads.pod(f"guarded-{deletion}"), {"spec": {"nodeName": "a"}})
    policy = {"backoffLimit": 0, "podFailurePolicy": {"rules": [IGNORE]}}
    await cluster.create(merged(workloads.job(pod), {"spec": policy}))
    its_job = cluster.made[-1]
    await cluster.create(workloads.budget(pod, max_unavailable=0))

    async def pods():
        return [it async for it in admin.list(PODS, f"app=guarded-{deletion}")]

    await until(pods)
    first = objects.pod_from((await pods())[0])
    path, ready = objects.pod_path(first), [{"type": "Ready", "status": "True"}]
    await admin.patch(f"{path}/status", {"status": {"phase": "Running", "conditions": ready}})

    async def counted():
        return (await admin.get(cluster.made[-1]))["status"].get("conditions")

    await until(counted)
    async with acting_as(cluster.plane, NAME, NAME) as account:
        with pytest.raises(BudgetRefused):
            await account.evict(first.namespace, first.name, first.uid)
        if deletion == "ours":
            await Writer(account, lambda: True).delete_pod(DeletePod(first, None))
        else:
            await account.delete(path, first.uid)
    # An ending long ago spares the test the Job controller's back-off.
    ended = {"name": "main", "state": {"terminated": {"exitCode": 143, "finishedAt": "2020-01-01T00:00:00Z"}}}
    await admin.patch(f"{path}/status", {"status": {"phase": "Failed", "containerStatuses": [ended]}})

    async def failure():
        return {it["reason"] for it in (await admin.get(its_job))["status"].get("conditions", ())}

    async def replaced():
        return any(it["metadata"]["uid"] != first.uid for it in await pods())

    await until(replaced if survives else failure)
    assert await failure() == (set() if survives else {"BackoffLimitExceeded"})
    assert await replaced() == survives
