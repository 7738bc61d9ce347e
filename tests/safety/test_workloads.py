"""Idleness and draining, against the real scheduler, disruption controller and Eviction API."""

from datetime import datetime, timedelta

from remediator.controller.kube.objects import pod_from
from remediator.install.manifests import NAME
from remediator.lab import workloads
from tests.e2e.support import cli, cordoned, operations
from tests.lab.audit import audited
from tests.safety.support import (
    AUTO,
    DOMAIN,
    MILD_FAULT,
    Stories,
    edit_node,
    leader_runs_on,
    name_of,
    now,
    reaches,
    removals,
    returns,
    run_job,
    timeline,
)

DEADLINE = f"{DOMAIN}/drain-deadline"
NO_WAIT = {"idle": {"wait": False}}

story = Stories()


def path_of(pod):
    return f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods/{name_of(pod)}"


async def annotations(lab, pod):
    return (await lab.kube.get(path_of(pod)))["metadata"].get("annotations", {})


async def annotate(lab, pod, key, value):
    await lab.kube.patch(path_of(pod), {"metadata": {"annotations": {f"{DOMAIN}/{key}": value}}})


async def told_deadline(lab, pod):
    async def told():
        return (await annotations(lab, pod)).get(DEADLINE)

    return datetime.fromisoformat(await lab.wait_until(told, f"{name_of(pod)} is told the deadline"))


async def uids(lab, app):
    pods = await lab.pods(selector=f"app={app}")
    return {pod["metadata"]["uid"] for pod in pods if "deletionTimestamp" not in pod["metadata"]}


def succeeded(writes):
    return [(each.resource, each.name) for each in writes if each.code < 300]


async def guard(lab, app, healthy):
    """A budget of maxUnavailable: 0. Kubernetes takes that form only for a controller that has a scale."""
    budget = await lab.create(workloads.budget(workloads.pod(app), max_unavailable=0))
    path = f"/apis/policy/v1/namespaces/default/poddisruptionbudgets/{name_of(budget)}"

    async def counted():
        return (await lab.kube.get(path))["status"]["currentHealthy"] == healthy

    await lab.wait_until(counted, f"the budget of {app} has counted its pods")
    return path


async def run_guarded_ranks(lab, app, node):
    """Two ranks of 4 GPUs each; the first has GPU 0."""
    template = workloads.pod(app, node=node, gpus=4, labels={"training.kubeflow.org/job-name": app})
    ranks = workloads.deployment(template) | {"kind": "StatefulSet"}
    pods = await lab.run(ranks)
    budget = await guard(lab, app, healthy=2)
    await lab.wait_scraped(node, times=3)
    return sorted(pods, key=name_of), budget


@story()
async def guarded_job_is_touched_only_by_separate_consent(lab, node):
    (dead, alive), budget = await run_guarded_ranks(lab, "guarded", node)
    before = await uids(lab, "guarded")
    lab.inject(node, "xid-79", gpu=0)
    asked = await reaches(lab, node, "AwaitingApproval")
    first_asked = next(entry["message"] for entry in asked["timeline"] if entry["phase"] == "AwaitingApproval")
    assert "disruption budget guarded" in first_asked
    assert removals(lab, "guarded") == []

    await cli(lab, "approve", node, "--now")
    await reaches(lab, node, "Draining", saying="--delete-dead-pods")
    # Although that is now the question, a plain yes is no answer to it.
    assert "would change nothing" in (await cli(lab, "approve", node, expect=1)).err
    since = now()
    await lab.wait_until(lambda: [each for each in removals(lab, name_of(dead)) if each.at > since], "it tries again")
    assert {(each.resource, each.code) for each in removals(lab, "guarded")} == {("pods/eviction", 429)}
    assert await uids(lab, "guarded") == before

    await cli(lab, "approve", node, "--delete-dead-pods", "--reason", "the job hangs")
    [deleted] = await lab.wait_until(lambda: [each for each in removals(lab, "guarded") if each.code < 300], "it goes")
    await lab.wait_until(lambda: removals(lab, name_of(alive))[-1].at > deleted.at, "the other rank is tried again")
    assert succeeded(removals(lab, "guarded")) == [("pods", name_of(dead))]
    assert alive["metadata"]["uid"] in await uids(lab, "guarded")
    assert operations(lab, node) == []

    await lab.kube.delete(budget)
    status = await returns(lab, node, "reboot")
    assert "lab-admin approved reboot (also allowing delete-dead-pods): the job hangs" in timeline(status)


@story(AUTO, NO_WAIT, {"drain": {"deadline": "3s"}})
async def auto_consent_never_passes_a_budget_and_asks_at_the_deadline(lab, node):
    await run_guarded_ranks(lab, "stubborn", node)
    before = await uids(lab, "stubborn")
    lab.inject(node, "xid-79", gpu=0)
    status = await reaches(lab, node, "NeedsAttention", held_by="drain")
    assert "default/stubborn-0" in status["reason"]
    assert "disruption budget stubborn" in status["reason"]
    assert {(each.resource, each.code) for each in removals(lab, "stubborn")} == {("pods/eviction", 429)}
    assert await uids(lab, "stubborn") == before
    assert await cordoned(lab, node)
    assert operations(lab, node) == []


@story(AUTO)
async def job_is_told_the_deadline_and_answers(lab, node):
    saver, agreer = await run_job(lab, "polite", node, pods=2)
    lab.inject(node, MILD_FAULT)
    waiting = await reaches(lab, node, "WaitingForIdle")
    deadline = datetime.fromisoformat(waiting["idle"]["deadline"]).replace(microsecond=0)
    assert await told_deadline(lab, saver) == await told_deadline(lab, agreer) == deadline

    await annotate(lab, agreer, "safe-to-evict", "true")
    await reaches(lab, node, "WaitingForIdle", saying=f"for default/{name_of(saver)} (working), and then")
    assert removals(lab, "polite") == []
    await annotate(lab, saver, "last-checkpoint", now().isoformat())
    await returns(lab, node, "reboot")
    assert sorted(succeeded(removals(lab, "polite"))) == sorted(("pods/eviction", name_of(p)) for p in (saver, agreer))


@story(AUTO)
async def healthy_neighbour_is_waited_for_and_the_dead_pod_is_not(lab, node):
    [dead] = await run_job(lab, "victim", node)
    [neighbour] = await run_job(lab, "neighbour", node)
    lab.inject(node, "xid-79", gpu=0)
    waiting = await reaches(lab, node, "WaitingForIdle")
    standings = {each["pod"]: each["standing"] for each in waiting["workloads"]}
    assert standings == {f"default/{name_of(dead)}": "dead", f"default/{name_of(neighbour)}": "working"}

    await lab.kube.patch(path_of(neighbour), {"metadata": {"annotations": {workloads.RUNS_FOR: "0"}}})
    await returns(lab, node, "reboot")
    assert removals(lab, "neighbour") == []
    assert (await lab.kube.get(path_of(neighbour)))["status"]["phase"] == "Succeeded"


@story(AUTO, {"idle": {"deadline": "3s"}})
async def idle_deadline_asks(lab, node):
    await run_job(lab, "endless", node)
    lab.inject(node, MILD_FAULT)
    await reaches(lab, node, "AwaitingApproval", held_by="busy")
    assert removals(lab, "endless") == []
    await cli(lab, "approve", node)
    await returns(lab, node, "reboot")


@story(AUTO, {"idle": {"deadline": "5s", "onDeadline": "proceed"}})
async def idle_deadline_proceeds(lab, node):
    await run_job(lab, "overdue", node)
    lab.inject(node, MILD_FAULT)
    status = await returns(lab, node, "reboot")
    assert removals(lab, "overdue")[0].at >= datetime.fromisoformat(status["idle"]["deadline"])


@story(AUTO)
async def replicas_are_not_waited_for_and_daemons_stay(lab, node):
    replicas = await lab.run(workloads.deployment(workloads.pod("serving", node=node)))
    daemons = workloads.deployment(workloads.pod("daemon", node=node, gpus=0)) | {"kind": "DaemonSet"}
    del daemons["spec"]["replicas"]
    [daemon] = await lab.run(daemons)
    mirror = workloads.pod("mirror", gpus=0, annotations={"kubernetes.io/config.mirror": "1"})
    mirror["spec"]["nodeName"] = node
    await lab.run(mirror)
    lab.inject(node, MILD_FAULT)
    status = await returns(lab, node, "reboot")
    assert "WaitingForIdle" not in {entry["phase"] for entry in status["timeline"]}
    assert {each.name for each in removals(lab, "serving")} == set(map(name_of, replicas))
    assert removals(lab, "daemon") == removals(lab, "mirror") == []
    assert await uids(lab, "daemon") == {daemon["metadata"]["uid"]}


@story()
async def approval_shows_the_whole_gang_and_its_checkpoint(lab, node):
    gang = {"jobset.sigs.k8s.io/jobset-name": "llm"}
    saved = {f"{DOMAIN}/last-checkpoint": "2025-03-01T12:00:00Z"}
    for rank in range(3):
        elsewhere = workloads.pod(f"rank-{rank}", gpus=8, labels=gang)
        elsewhere["spec"]["nodeName"] = f"elsewhere-{rank}"
        await lab.create(elsewhere)
    await run_job(lab, "rank-here", node, gpus=8, labels=gang, annotations=saved)
    lab.inject(node, "xid-79")
    status = await reaches(lab, node, "AwaitingApproval")
    assert "job llm has 32 GPUs" in status["reason"]
    assert "last checkpoint 2025-03-01T12:00:00Z" in status["reason"]


@story(AUTO)
async def mig_shared_and_claimed_gpus_are_work(lab, node):
    limits = {"mig": "nvidia.com/mig-1g.10gb", "sliced": "nvidia.com/gpu.shared", "claimed": None, "plain": None}
    for name, resource in limits.items():
        pod = workloads.pod(name, gpus=0)
        pod["spec"]["nodeName"] = node
        [container] = pod["spec"]["containers"]
        if resource:
            container["resources"] = {"limits": {resource: "1"}}
        elif name == "claimed":
            pod["spec"]["resourceClaims"] = [{"name": "gpu", "resourceClaimName": "a-gpu"}]
            container["resources"] = {"claims": [{"name": "gpu"}]}
        await lab.run(pod)
    lab.inject(node, MILD_FAULT)
    status = await reaches(lab, node, "WaitingForIdle")
    standings = {each["pod"].removeprefix("default/"): each["standing"] for each in status["workloads"]}
    assert standings == {"mig": "working", "sliced": "working", "claimed": "working", "plain": "no-gpu"}


@story(AUTO, {"idle": {"inactiveFor": "3s", "activityBelow": 0.1}})
async def gpus_without_activity_are_idle(lab, node):
    await run_job(lab, "notebook", node, gpus=8)
    lab.inject(node, MILD_FAULT)
    await reaches(lab, node, "WaitingForIdle")
    await leader_runs_on(lab)
    assert removals(lab, "notebook") == []
    lab.inject(node, "job-starved")  # SM activity falls, and GPU_UTIL stays high
    await lab.wait_until(lambda: operations(lab, node), "the node reboots")


@story(AUTO)
async def slurm_worker_is_idle_when_slurm_says_so(lab, node):
    async def slurm_says(state):
        pod = await lab.kube.get(path_of(worker))
        kept = [each for each in pod["status"]["conditions"] if not each["type"].startswith("Slurm")]
        conditions = [*kept, {"type": f"SlurmNodeState{state}", "status": "True"}]
        await lab.kube.patch(f"{path_of(worker)}/status", {"status": {"conditions": conditions}})

    [worker] = await run_job(lab, "slurmd", node, gpus=8, labels={"nodeset.slinky.slurm.net/name": "gpu"})
    await slurm_says("Allocated")
    lab.inject(node, "xid-79")
    await reaches(lab, node, "WaitingForIdle")
    assert removals(lab, "slurmd") == []
    await slurm_says("Idle")
    await returns(lab, node, "reboot")


@story(AUTO, NO_WAIT, {"drain": {"emptyDir": "ask"}})
async def what_would_be_lost_for_good_is_asked_about(lab, node):
    await lab.run(workloads.pod("bare", node=node, gpus=0))
    scratch = workloads.pod("scratch", node=node, gpus=0)
    scratch["spec"]["volumes"] = [{"name": "data", "emptyDir": {}}]
    await lab.run(workloads.job(scratch))
    lab.inject(node, MILD_FAULT)
    status = await reaches(lab, node, "AwaitingApproval")
    assert "Nothing will recreate default/bare" in status["reason"]
    assert "emptyDir data of default/scratch" in status["reason"]
    assert removals(lab, "bare") == removals(lab, "scratch") == []
    await cli(lab, "approve", node)
    await returns(lab, node, "reboot")


@story(AUTO, NO_WAIT)
async def grace_period_ends_before_the_reboot(lab, node):
    await run_job(lab, "slow", node, stops_in=8)
    lab.inject(node, MILD_FAULT)
    await returns(lab, node, "reboot")
    [reboot], eviction = lab.machine(node).record, removals(lab, "slow")[0]
    gone = next(each for each in audited(lab.control_plane) if (each.verb, each.name) == ("delete", eviction.name))
    assert eviction.at + timedelta(seconds=7) <= gone.at <= reboot.at  # the deadline is stored in whole seconds


@story(AUTO, NO_WAIT, {"drain": {"gracePeriod": "2s"}})
async def grace_period_can_be_overridden(lab, node):
    await run_job(lab, "sluggish", node, stops_in=3600)
    lab.inject(node, MILD_FAULT)
    await returns(lab, node, "reboot")


@story(AUTO)
async def xid_94_evicts_only_the_pod_that_it_hit(lab, node):
    [hit] = await run_job(lab, "hit", node)
    await run_job(lab, "missed", node)
    lab.inject(node, "xid-94", gpu=0)
    await lab.wait_until(lambda: removals(lab, "hit"), "the pod is evicted")
    await leader_runs_on(lab)
    assert succeeded(removals(lab, "hit")) == [("pods/eviction", name_of(hit))]
    assert removals(lab, "missed") == []
    assert not await cordoned(lab, node)


def unreachable(then):
    return {"drain": {"gracePeriod": "1s", "unreachable": {"after": "1s", "then": then}}}


async def strand(lab, node, app):
    """The node drops off the network after its fault is confirmed, and then the drain is approved."""
    [pod] = await run_job(lab, app, node, gpus=8)
    lab.inject(node, "xid-79")
    await reaches(lab, node, "AwaitingApproval")
    lab.inject(node, "node-gone")
    await cli(lab, "approve", node, "--now")
    return pod


@story(unreachable("ask"))
async def unreachable_node_asks_and_names_its_pods(lab, node):
    pod = await strand(lab, node, "left")
    status = await reaches(lab, node, "AwaitingApproval", held_by="drain")
    assert name_of(pod) in status["reason"]
    assert not status["attempts"]
    await cli(lab, "approve", node)
    await reaches(lab, node, "Repairing")
    assert succeeded(removals(lab, "left")) == [("pods/eviction", name_of(pod))]
    assert "deletionTimestamp" in (await lab.kube.get(path_of(pod)))["metadata"]


@story(unreachable("force-delete"))
async def force_delete_is_opted_into(lab, node):
    pod = await strand(lab, node, "forced")
    await reaches(lab, node, "Repairing")
    assert succeeded(removals(lab, "forced"))[:2] == [("pods/eviction", name_of(pod)), ("pods", name_of(pod))]


@story(unreachable("out-of-service"))
async def out_of_service_taint_needs_a_confirmed_power_off(lab, node):
    async def taints():
        return (await lab.node(node))["spec"].get("taints", [])

    async def fenced():
        return any(taint["key"] == "node.kubernetes.io/out-of-service" for taint in await taints())

    async def unfenced():
        return not await fenced()

    await strand(lab, node, "fenced")
    await reaches(lab, node, "AwaitingApproval", saying="not known to be powered off")
    assert not await fenced()
    off = {"key": "node.cloudprovider.kubernetes.io/shutdown", "effect": "NoSchedule"}
    await edit_node(lab, node, {"spec": {"taints": [*await taints(), off]}})
    await lab.wait_until(fenced, "the node is tainted out-of-service")
    lab.clear(node, "node-gone")
    await lab.wait_until(unfenced, "the taint is gone once the node is back")


def controller_pod(name, **options):
    labels = {"app.kubernetes.io/name": "gpu-remediator", "app.kubernetes.io/component": "controller"}
    return workloads.pod(name, gpus=0, labels=labels, **options)


@story(AUTO, NO_WAIT, {"drain": {"unmanaged": "evict"}})
async def own_pod_is_evicted_last(lab, node):
    own = controller_pod("a-controller", namespace=NAME)
    own["spec"]["nodeName"] = node
    await lab.run(own)
    await run_job(lab, "tenant", node, pods=2)
    lab.inject(node, MILD_FAULT)
    await returns(lab, node, "reboot")
    assert removals(lab, "tenant")[-1].at < removals(lab, name_of(own))[0].at


@story(AUTO)
async def own_pod_with_nowhere_else_to_run_stops_the_repair(lab, node):
    await lab.run(workloads.deployment(controller_pod("pinned", node=node, namespace=NAME), replicas=1))
    lab.inject(node, MILD_FAULT)
    await reaches(lab, node, "NeedsAttention", saying="no other node could take it")
    assert removals(lab, "pinned") == []
    assert operations(lab, node) == []


@story(AUTO)
async def a_tenants_pod_with_our_labels_is_drained(lab, node):
    await lab.run(workloads.deployment(controller_pod("lookalike", node=node), replicas=1))
    lab.inject(node, MILD_FAULT)
    await returns(lab, node, "reboot")
    assert succeeded(removals(lab, "lookalike"))


@story(AUTO)
async def launcher_is_waited_for_and_a_job_without_gpus_is_not(lab, node):
    gang = {"training.kubeflow.org/job-name": "mpi"}
    worker = workloads.pod("mpi-worker", gpus=8, labels=gang)
    worker["spec"]["nodeName"] = "elsewhere"
    await lab.create(worker)
    [launcher] = await run_job(lab, "launcher", node, gpus=0, labels=gang)
    [report] = await run_job(lab, "report", node, gpus=0)
    lab.inject(node, MILD_FAULT)
    status = await reaches(lab, node, "WaitingForIdle")
    standings = {each["pod"].removeprefix("default/"): each["standing"] for each in status["workloads"]}
    assert standings == {name_of(launcher): "working", name_of(report): "no-gpu"}


@story(AUTO, NO_WAIT, {"drain": {"deadline": "3s"}})
async def endless_grace_period_is_put_to_a_person_at_the_deadline(lab, node):
    await run_job(lab, "immortal", node, stops_in=1_000_000_000)
    lab.inject(node, MILD_FAULT)
    await reaches(lab, node, "NeedsAttention", saying="is still terminating")
    assert operations(lab, node) == []
    await cli(lab, "approve", node)
    await returns(lab, node, "reboot")


@story()
async def pods_are_dated_by_the_api_server_whatever_the_nodes_clock_says(lab, node):
    for app, skew in (("behind", -3600), ("ahead", 3600)):
        lab.machine(node).clock_skew, before = skew, now().replace(microsecond=0)
        [pod] = await run_job(lab, app, node)
        assert before <= pod_from(await lab.kube.get(path_of(pod))).started <= now()


running, test_workloads = story.as_test()
