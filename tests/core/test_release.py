"""A pod that has lost its GPU leaves without waiting for what protects capacity, and for nothing less than that."""

from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from remediator.controller.metrics import overdue
from remediator.core.model.cluster import HOLD_LABEL
from remediator.core.model.record import HeldBy, JobState, Permission, Phase
from tests.core.world import AUTO, World

FREEZE = {"freezes": [{"from": "2027-03-01", "to": "2027-03-09"}]}
BUDGET = "Cannot evict pod as it would violate the pod's disruption budget"
GANG = {"labels": {"batch.kubernetes.io/job-name": "llm"}}
NO_SLOT = {"maxUnavailable": 0}


def training(world, machine, **facts):
    return machine.start_pod("llm-0", world.now, gpus=range(4), gang_gpus=32, **{"pod": GANG, **facts})


def strike(world, machine, work, *, crashes=False, withdrawn=False, fault="xid-79"):
    machine.plugin_sees_xids = withdrawn
    world.inject(machine, fault)
    if crashes:
        work.change(conditions=frozenset(), fails_to_run=True)


def stalled(facts=None, how=None, before=lambda world, machine: None, wait="5m", **config):
    world = World(**{"consent": AUTO, **config})
    machine = world.fleet[0]
    work = training(world, machine, **(facts or {}))
    world.run("5m", step="1m")
    before(world, machine)
    strike(world, machine, work, **(how or {}))
    world.run(wait)
    return world, machine


def job_of(world, machine):
    (job,) = world.status(machine).stopped_jobs
    return job


@pytest.mark.parametrize(
    ("config", "held_by"),
    [
        ({"maintenance": FREEZE}, HeldBy.WINDOW),
        ({"limits": {"actionsPerHour": 0}}, HeldBy.RATE),
        ({"limits": NO_SLOT}, HeldBy.LIMIT),
        ({"consent": {**AUTO, "actions": {"reboot": "approve"}}}, HeldBy.CONSENT),
    ],
)
def test_it_leaves_while_its_repair_waits(config, held_by):
    world, machine = stalled(how={"withdrawn": True}, wait="30m", **config)
    assert (machine.evicted, machine.actions, world.status(machine).held_by) == (["llm-0"], [], held_by)
    assert (world.status(machine).workloads, [it.pod for it in world.status(machine).lost]) == ((), ["team/llm-0"])
    job = job_of(world, machine)
    assert (job.key, job.gpus, job.state, job.page_at) == ("team/llm", 32, JobState.RUNNING, None)


def test_it_does_not_wait_for_its_living_neighbour():
    world = World(consent=AUTO)
    machine = world.fleet[0]
    hit, _ = (machine.start_pod(name, world.now, gpus=[gpu]) for gpu, name in enumerate(("hit", "lives")))
    world.run("5m", step="1m")
    strike(world, machine, hit)
    world.run("10m")
    assert (machine.evicted, world.status(machine).phase) == (["hit"], Phase.WAITING_FOR_IDLE)


def test_it_does_not_wait_for_the_cooldown():
    world, machine = stalled()
    world.reach(machine, Phase.SUCCEEDED)
    work = training(world, machine)
    world.run("3m")
    strike(world, machine, work, fault="xid-48")
    world.run("3m")
    assert (len(machine.evicted), world.status(machine).held_by) == (2, HeldBy.COOLDOWN)


def hold(world, machine):
    machine.label(HOLD_LABEL, "true")


def silence(world, machine):
    world.silences.append({"node": machine.name})


def pause(world, _):
    world.pause()


def lose_alertmanager(world, _):
    world.alertmanager_up = False


def protected(key):
    return {"facts": {"pod": GANG | {"annotations": {key: "true"}}}}


STAYS = {
    "hold": ({"before": hold}, "on hold", "remediator release n0"),
    "pause": ({"before": pause}, "paused", "remediator resume"),
    "silence": ({"before": silence}, "a silence", "remediator explain n0"),
    "alertmanager": ({"before": lose_alertmanager}, "cannot be read", "remediator explain n0"),
    "approval": ({"consent": {}}, "needs approval", "remediator approve n0"),
    "restart": (
        {"consent": {**AUTO, "actions": {"reboot": "approve", "restart-workload": "approve"}}},
        "needs approval",
        "remediator approve n0",
    ),
    "budget": ({"facts": {"budget": BUDGET}}, "disruption budget", "remediator approve n0 --delete-dead-pods"),
    "never": (
        {"facts": {"budget": BUDGET}, "drain": {"deadPodsPastBudget": "never"}},
        "disruption budget",
        "kubectl -n team delete pod llm-0",
    ),
    "asks": (protected("gpu-remediator.io/do-not-disrupt"), "not to be disrupted", "remediator approve n0 --now"),
    "pinned": ({"idle": {"neverEvict": [{"namespace": "team"}]}}, "neverEvict", "kubectl -n team delete pod llm-0"),
    "data": (
        {"facts": {"pod": GANG | {"has_local_data": True}}, "drain": {"emptyDir": "ask"}},
        "lose something",
        "remediator approve n0",
    ),
    "no cordon": ({"limits": NO_SLOT, "how": {"crashes": True}}, "being cordoned", "kubectl cordon n0"),
    "tolerates": (
        {"facts": {"pod": GANG | {"tolerates_cordon": True}}, "how": {"crashes": True}},
        "freeze",
        "remediator approve n0 --outside-window",
    ),
}


@pytest.mark.parametrize(("setup", "cause", "command"), STAYS.values(), ids=STAYS)
def test_a_pod_that_has_to_stay_pages_with_its_cause_and_command(setup, cause, command):
    world, machine = stalled(**{"how": {"crashes": True, "withdrawn": True}, "maintenance": FREEZE, **setup})
    job = job_of(world, machine)
    assert machine.evicted == machine.deleted == []
    assert (job.pages(world.now), job.command, world.status(machine).pages) == (True, command, False)
    assert cause in job.cause


def test_the_cordon_that_the_page_names_releases_it():
    world, machine = stalled(limits=NO_SLOT)
    machine.cordon()
    world.run("20s")
    assert machine.evicted == ["llm-0"]


def test_a_gpu_that_was_withdrawn_before_is_no_sign_that_the_broken_one_is():
    def withdraw_another(world, machine):
        world.inject(machine, "gpu-withdrawn", gpu=None, cured_by="restart-plugin")
        world.run("4m")

    _, machine = stalled(before=withdraw_another, limits=NO_SLOT)
    assert machine.evicted == []


def test_one_approval_releases_it_past_its_budget_during_a_freeze():
    world, machine = stalled({"budget": BUDGET}, consent={}, maintenance=FREEZE)
    status = world.status(machine)
    assert "A budget blocks team/llm-0" in status.reason
    assert "`remediator approve n0 --delete-dead-pods`" in status.reason
    assert job_of(world, machine).command == "remediator approve n0 --delete-dead-pods"
    world.approve(machine, Permission.DELETE_DEAD_PODS)
    world.think()
    assert (machine.deleted, machine.actions) == (["llm-0"], [])


@pytest.mark.parametrize(
    ("crashes", "ready", "early"), [(True, True, True), (False, True, False), (True, False, False)]
)
def test_only_its_kubelets_word_skips_the_settle_time(crashes, ready, early):
    world, machine = stalled({"budget": BUDGET}, {"crashes": crashes}, wait="0s", unattended=True)
    machine.set_ready(ready, world.now)
    world.until(lambda: machine.cordoned or not ready)
    assert machine.deleted == ["llm-0"] * early
    assert list(world.control.status.early_releases) == ["n0"] * early


def storm(crashing, gap, nodes=20):
    """Two fifths of the fleet, one after the other."""
    world = World(nodes=nodes, unattended=True, limits={"maxUnavailable": "100%"})
    hit = [(machine, training(world, machine)) for machine in world.fleet[: nodes * 2 // 5]]
    world.run("5m", step="1m")
    for at, (machine, work) in enumerate(hit):
        strike(world, machine, work, crashes=at in crashing)
        world.run(f"{gap}s")
    world.run("5m", step="30s")
    return world, {at for at, (machine, _) in enumerate(hit) if machine.evicted}


@settings(max_examples=10, deadline=None, derandomize=True)
@given(crashing=st.sets(st.integers(0, 15)), gap=st.sampled_from((0, 10)))
def test_a_storm_evicts_nothing_that_is_alive_and_few_that_are_not(crashing, gap):
    world, evicted = storm(crashing, gap, nodes=40)
    assert world.control.status.breaker == "open"
    assert evicted <= crashing
    assert len(evicted) <= 3


def test_past_the_cap_on_early_releases_a_pod_waits_for_the_settle_time():
    world = World(nodes=40, unattended=True, maintenance=FREEZE, limits={"maxUnavailable": "100%"})
    hit = [(machine, training(world, machine)) for machine in world.fleet[:5]]
    world.run("5m", step="1m")
    for machine, work in hit:
        strike(world, machine, work, crashes=True)
    world.run("1m")
    assert sum(bool(machine.evicted) for machine, _ in hit) == 3
    assert sum("minNodes have had pods released early" in world.status(machine).reason for machine, _ in hit) == 2
    world.run("1m")
    assert all(machine.evicted for machine, _ in hit)


def test_early_releases_count_towards_the_breaker_although_their_fault_would_not():
    world = World(nodes=4, unattended=True, maintenance=FREEZE)
    hit = [(machine, machine.start_pod("train", world.now, gpus=[0])) for machine in world.fleet]
    world.run("5m", step="1m")
    for machine, work in hit:
        strike(world, machine, work, crashes=True, withdrawn=True, fault="xid-94")
        world.run("20s")
    assert ([len(machine.evicted) for machine, _ in hit], world.control.status.breaker) == ([1, 1, 1, 0], "open")
    world.run("3m")
    assert job_of(world, world.fleet[3]).command == "remediator breaker reset"


def test_a_page_lasts_through_new_causes_until_the_job_runs():
    world, machine = stalled({"budget": BUDGET}, consent={})
    began = job_of(world, machine).page_at
    assert began == job_of(world, machine).noticed_at + timedelta(minutes=2)
    world.approve(machine)
    world.run("1m")
    assert (job_of(world, machine).page_at, job_of(world, machine).pages(world.now)) == (began, True)
    assert (world.status(machine).is_stuck, overdue(world.status(machine), world.now)) == (True, None)
    world.approve(machine, Permission.DELETE_DEAD_PODS)
    world.run("1m")
    assert (job_of(world, machine).state, job_of(world, machine).pages(world.now)) == (JobState.RUNNING, False)


def test_a_rejection_ends_the_page():
    world, machine = stalled(consent={})
    world.decide(machine, "reject")
    world.run("1m")
    assert (job_of(world, machine).state, machine.evicted) == (JobState.UNKNOWN, [])


@pytest.mark.parametrize(("ago", "jobs"), [(0, 1), (10, 0)])
def test_a_pod_that_failed_by_itself_is_followed_unless_that_was_before_the_fault(ago, jobs):
    world = World(consent=AUTO)
    machine = world.fleet[0]
    work = training(world, machine)
    world.run("15m", step="1m")
    world.inject(machine, "xid-79")
    work.change(phase="Failed", conditions=frozenset(), ended=world.now - timedelta(minutes=ago))
    assert [job.state for job in world.reach(machine, Phase.SUCCEEDED).stopped_jobs] == [JobState.RUNNING] * jobs


def test_a_job_that_our_drain_stopped_is_followed_too():
    world = World(consent=AUTO, idle={"wait": False})
    machine = world.fleet[0]
    machine.start_pod("train", world.now, gpus=[3])
    world.run("5m", step="1m")
    world.inject(machine, "xid-79")
    (job,) = world.reach(machine, Phase.SUCCEEDED).stopped_jobs
    assert (job.key, job.by_fault, job.state) == ("team/train", False, JobState.RUNNING)


@pytest.mark.parametrize(("facts", "phase"), [({}, Phase.SUCCEEDED), (GANG, Phase.WAITING_FOR_IDLE)])
def test_a_placeholder_is_not_waited_for_and_a_job_of_its_priority_is(facts, phase):
    world = World(consent=AUTO)
    machine = world.fleet[0]
    machine.start_pod(
        "spare", world.now, gpus=[3], owner="Job" if facts else "ReplicaSet", pod=facts | {"priority": -1}
    )
    world.inject(machine, "xid-79")
    world.run("15m")
    assert (world.status(machine).phase, world.status(machine).stopped_jobs) == (phase, ())


@pytest.mark.parametrize("maintenance", [FREEZE, {}])
def test_a_storm_that_reaches_a_waiting_repair_first_evicts_no_live_pod_there(maintenance):
    world = World(nodes=20, unattended=True, maintenance=maintenance, limits={"maxUnavailable": "100%"})
    first = world.fleet[0]
    first.start_pod("lives", world.now, gpus=[1])
    world.run("5m", step="1m")
    world.inject(first, "xid-79")
    world.run("5m", step="1m")
    world.inject(first, "xid-79", gpu=1)
    world.run("30s")
    for machine in world.fleet[1:8]:
        world.inject(machine, "xid-79")
    world.run("3m", step="30s")
    assert (first.evicted, world.control.status.breaker) == ([], "open")


def test_a_pod_that_comes_back_in_spite_of_the_cordon_is_not_released_again():
    world, machine = stalled(how={"crashes": True}, maintenance=FREEZE, wait="1m")
    again = training(world, machine)
    again.hit = True
    again.change(conditions=frozenset(), fails_to_run=True, restarts=1)
    world.run("5m")
    assert machine.evicted == ["llm-0"]


def test_a_plugin_that_is_restarting_has_withdrawn_nothing():
    world, machine = stalled(limits=NO_SLOT)
    machine.change(allocatable={"nvidia.com/gpu": 0})
    world.run("1m")
    assert machine.evicted == []


def test_the_page_names_no_flag_that_would_evict_a_neighbour():
    world = World(consent=AUTO)
    machine = world.fleet[0]
    hit = machine.start_pod("hit", world.now, gpus=[0], pod={"annotations": {"karpenter.sh/do-not-disrupt": "true"}})
    machine.start_pod("lives", world.now, gpus=[1])
    world.run("5m", step="1m")
    strike(world, machine, hit)
    world.run("5m")
    assert job_of(world, machine).command == "kubectl -n team delete pod hit"


def test_a_pod_that_dies_after_the_repair_has_given_up_pages():
    world = World(consent=AUTO)
    machine = world.fleet[0]
    world.inject(machine, "xid-79", cured_by="replace", signal="agent")
    world.reach(machine, Phase.NEEDS_ATTENTION)
    work = machine.start_pod("late", world.now, gpus=[1])
    world.run("5m")
    world.inject(machine, "xid-48", gpu=1)
    work.change(conditions=frozenset())
    world.run("5m")
    assert (job_of(world, machine).pages(world.now), job_of(world, machine).command) == (True, "remediator explain n0")


@pytest.mark.parametrize(("restarts", "jobs"), [(2, 1), (40, 0)])
def test_under_a_fault_that_need_not_kill_work_only_a_new_crash_loop_is_a_stall(restarts, jobs):
    world = World()
    machine = world.fleet[0]
    work = training(world, machine)
    world.inject(machine, "host-memory-failed", gpu=None)
    work.change(conditions=frozenset(), fails_to_run=True, restarts=restarts)
    assert len(world.reach(machine, Phase.AWAITING_APPROVAL).stopped_jobs) == jobs
