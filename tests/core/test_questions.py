"""People are asked once, paged once, and told when their word would change nothing."""

import pytest

from remediator.core.model.record import HeldBy, Permission, Phase
from tests.core.test_consent import asking
from tests.core.test_release import BUDGET, FREEZE, stalled
from tests.core.world import AUTO, World

REPLACING = [{"name": "cloud", "actions": ["replace"], "webhook": {"url": "http://127.0.0.1:1", "secretFile": "s"}}]


def needing_a_reboot(before=lambda world, machine: None, cured_by="reboot", signal="agent", **config):
    world = World(**config)
    machine = world.fleet[0]
    before(world, machine)
    world.inject(machine, "xid-48", cured_by=cured_by, signal=signal)
    world.reach(machine, Phase.AWAITING_APPROVAL)
    return world, machine


def test_one_approval_covers_the_steps_and_the_pods_that_it_shows():
    world, machine = needing_a_reboot(lambda world, machine: machine.start_pod("web", world.now))
    status = world.status(machine)
    assert "(then reboot if that fails) needs approval" in status.reason
    assert "The reboot would also displace team/web" in status.reason
    world.approve(machine)
    status = world.reach(machine, Phase.SUCCEEDED)
    assert (machine.actions, machine.evicted) == (["reset-gpu", "reboot"], ["web"])
    assert [attempt.consent for attempt in status.attempts] == ["approved by ana"] * 2


def approve_only_the_reset(world, machine):
    world.approve(machine, action="reset-gpu")


def approve_as_the_released_version_did(world, machine):
    repair = world.repair(machine)
    world.store(repair.replace(status=repair.status.replace(plan=repair.status.plan.replace(then=()))))
    world.approve(machine)


def let_a_pod_come(world, machine):
    world.approve(machine)
    world.run("10s")
    machine.start_pod("late", world.now, pod={"tolerates_cordon": True})


@pytest.mark.parametrize(
    ("answer", "config"),
    [
        (approve_only_the_reset, {}),
        (approve_as_the_released_version_did, {}),
        (let_a_pod_come, {}),
        (World.approve, {"consent": {"actions": {"reboot": "approve"}}}),
    ],
)
def test_a_step_or_a_pod_that_was_not_shown_asks_again(answer, config):
    world, machine = needing_a_reboot(**config)
    answer(world, machine)
    world.run("20m")
    status = world.status(machine)
    assert (machine.actions, machine.evicted) == (["reset-gpu"], [])
    assert (status.phase, status.plan.action) == (Phase.AWAITING_APPROVAL, "reboot")
    world.approve(machine)
    world.reach(machine, Phase.SUCCEEDED)


def test_a_step_that_needs_its_own_approval_ends_the_shared_ones():
    world = World(consent={"actions": {"reset-gpu": "approve"}})
    machine = world.fleet[0]
    world.inject(machine, "gpu-withdrawn", gpu=None, cured_by="reboot")
    assert world.reach(machine, Phase.AWAITING_APPROVAL).plan.steps == "restart-plugin"


def test_a_reset_that_failed_under_a_daemon_set_asks_again():
    world, machine = needing_a_reboot(lambda world, machine: machine.start_pod("agent", world.now, [3], "DaemonSet"))
    machine.refuses_reset = True
    world.approve(machine)
    world.run("20m")
    assert "needs approval, since the reset" in world.status(machine).reason
    assert "reboot" not in machine.actions


def test_a_replacement_still_asks():
    world, machine = needing_a_reboot(cured_by="replace", providers=REPLACING)
    world.approve(machine)
    world.run("30m")
    assert (machine.actions, world.status(machine).phase) == (["reset-gpu", "reboot"], Phase.AWAITING_APPROVAL)


def test_leave_to_interrupt_does_not_reach_the_later_step():
    hopper = {"nvidia.com/gpu.compute.major": "9", "nvidia.com/gpu.compute.minor": "0"}

    def neighbour(world, machine):
        machine.start_pod("train", world.now, gpus=[3])
        world.run("5m", step="1m")

    world, machine = needing_a_reboot(neighbour, labels=lambda _: hopper)
    world.approve(machine, Permission.INTERRUPT)
    world.run("20m")
    assert (machine.actions, world.status(machine).phase) == (["reset-gpu"], Phase.WAITING_FOR_IDLE)


def test_a_plan_that_gains_a_step_is_another_plan():
    one, two = (asking("xid-48", consent={"actions": actions}) for actions in ({"reboot": "approve"}, {}))
    one[0].configure(consent={})
    shown = one[0].status(one[1]).plan
    one[0].run("10s")
    assert (shown.then, two[0].status(two[1]).plan.then) == ((), ("reboot",))
    assert one[0].status(one[1]).plan.id != shown.id


@pytest.mark.parametrize(
    ("facts", "config", "flag"),
    [
        ({"budget": BUDGET}, {}, "--delete-dead-pods"),
        ({}, {"maintenance": FREEZE}, "--outside-window"),
        ({"pod": {"annotations": {"karpenter.sh/do-not-disrupt": "true"}}}, {}, None),
    ],
)
def test_an_approval_that_would_change_nothing_names_the_flag_and_leaves_the_deadline(facts, config, flag):
    world, machine = stalled(facts, **config)
    since = world.status(machine).drain_since
    world.approve(machine)
    world.think()
    refusals = [it.message for it in world.status(machine).timeline if "would change nothing" in it.message]
    assert [flag in message for message in refusals] == [True] * bool(flag)
    assert flag is None or (world.status(machine).drain_since, world.status(machine).approval) == (since, None)


def test_a_drain_that_a_budget_has_stopped_takes_no_approval_and_goes_on_by_itself():
    world = World(consent=AUTO)
    machine = world.fleet[0]
    work = machine.start_pod("web", world.now, budget=BUDGET)
    world.inject(machine, "xid-79")
    world.reach(machine, Phase.NEEDS_ATTENTION, within="40m", step="30s")
    for verb, allows in (("approve", []), ("approve", ["delete-dead-pods", "interrupt"]), ("retry", [])):
        world.decide(machine, verb, allows=allows)
        world.run("10s")
        assert world.status(machine).phase is Phase.NEEDS_ATTENTION
        assert "no flag passes it" in world.status(machine).timeline[-1].message
    work.budget = None
    world.reach(machine, Phase.SUCCEEDED)


def pages(world, machine, duration):
    """How often a page began."""
    count, before = 0, False
    for _ in range(duration * 2):
        world.run("30s")
        status = world.status(machine)
        paging = status.pages + sum(job.pages(world.now) for job in status.stopped_jobs)
        assert paging <= 1
        count, before = count + (paging and not before), paging
        if paging and status.phase is Phase.AWAITING_APPROVAL:
            world.approve(machine)
    return count


@pytest.mark.parametrize("gpus", [[0], []])
def test_a_fault_that_nothing_cures_pages_once_whatever_people_try(gpus):
    world = World(**({} if gpus else {"consent": AUTO}))
    machine = world.fleet[0]
    machine.start_pod("train", world.now, gpus=gpus)
    world.run("5m", step="1m")
    world.inject(machine, "xid-48", cured_by="replace", signal="agent")
    assert pages(world, machine, 25) == 1
    assert (machine.actions, world.status(machine).held_by) == (["reset-gpu", "reboot"], HeldBy.STUCK)
    world.decide(machine, "retry")
    assert pages(world, machine, 20) == 0


def test_an_earlier_faults_page_is_not_held_against_the_next_one_in_the_same_record():
    world = World(consent={"xids": {"79": "auto"}})
    machine = world.fleet[0]
    machine.plugin_sees_xids = False
    machine.start_pod("train", world.now, gpus=[1])
    world.inject(machine, "gpu-hot", gpu=2)
    world.run("15m", step="1m")
    world.inject(machine, "xid-94", gpu=1)
    assert pages(world, machine, 5) == 1
    world.inject(machine, "xid-79", cured_by="replace", signal="agent")
    assert (pages(world, machine, 15), len(world.repairs)) == (1, 1)


@pytest.mark.parametrize(
    ("config", "phase", "parked"),
    [
        ({}, Phase.NEEDS_ATTENTION, True),
        ({"providers": REPLACING}, Phase.NEEDS_ATTENTION, True),
        ({"providers": REPLACING, "consent": {"actions": {"replace": "approve"}}}, Phase.AWAITING_APPROVAL, False),
    ],
)
def test_unattended_goes_up_to_a_reboot_and_then_parks_the_node_without_a_page(config, phase, parked):
    world = World(unattended=True, **config)
    machine = world.fleet[0]
    machine.start_pod("train", world.now, gpus=[0], budget=BUDGET)
    world.run("5m", step="1m")
    world.inject(machine, "xid-48", cured_by="replace", signal="agent")
    assert pages(world, machine, 25) == 0
    assert (machine.deleted, machine.actions) == (["train"], ["reset-gpu", "reboot"])
    assert (world.status(machine).phase, world.status(machine).is_parked) == (phase, parked)


def test_unattended_waits_for_live_work():
    world = World(unattended=True)
    machine = world.fleet[0]
    machine.start_pod("train", world.now, gpus=[3])
    world.inject(machine, "xid-79")
    world.run("11h", step="1h")
    assert (machine.evicted, world.status(machine).phase) == ([], Phase.WAITING_FOR_IDLE)


def test_unattended_does_not_park_a_node_for_a_job_that_never_ran():
    world = World(unattended=True)
    machine = world.fleet[0]
    machine.starts_jobs = False
    world.inject(machine, "xid-79")
    status = world.reach(machine, Phase.NEEDS_ATTENTION, within="3h", step="1m")
    assert (status.is_parked, status.pages) == (False, True)
