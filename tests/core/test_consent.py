"""Who may allow what, what an approval covers, and what a refusal leaves behind."""

import pytest

from remediator.core.model.record import HeldBy, Permission, Phase
from tests.core.world import AUTO, World


def asking(fault="xid-79", **config):
    world = World(**config)
    machine = world.fleet[0]
    world.inject(machine, fault)
    world.reach(machine, Phase.AWAITING_APPROVAL)
    return world, machine


def test_by_default_a_critical_fault_is_cordoned_and_then_waits_for_a_person():
    world, machine = asking()
    world.run("30m")
    assert (machine.cordoned, machine.actions) == (True, [])
    world.approve(machine, reason="go on")
    status = world.reach(machine, Phase.SUCCEEDED)
    assert (machine.cordoned, machine.actions) == (False, ["reboot"])
    assert status.attempts[0].consent == "approved by ana"


@pytest.mark.parametrize(
    ("consent", "phase"),
    [
        ({"default": "auto"}, Phase.SUCCEEDED),
        ({"faults": {"xid-79": "auto"}}, Phase.SUCCEEDED),
        ({"faults": {"xid-48": "auto"}}, Phase.AWAITING_APPROVAL),
        ({"faults": {"xid-79": "notify"}, "xids": {"79": "auto"}}, Phase.SUCCEEDED),
        ({"default": "auto", "xids": {"79": "approve"}}, Phase.AWAITING_APPROVAL),
        ({"default": "auto", "actions": {"reboot": "approve"}}, Phase.AWAITING_APPROVAL),
        ({"default": "auto", "actions": {"reset-gpu": "approve"}}, Phase.SUCCEEDED),
        ({"actions": {"reboot": "auto"}}, Phase.AWAITING_APPROVAL),
        ({"default": "notify"}, Phase.WATCHING),
    ],
)
def test_an_xid_beats_its_fault_which_beats_the_default_and_an_action_only_tightens(consent, phase):
    world = World(consent=consent)
    machine = world.fleet[0]
    world.inject(machine, "xid-79")
    world.run("10m")
    assert world.status(machine).phase is phase
    assert machine.cordoned == (phase is Phase.AWAITING_APPROVAL)


def test_an_ignored_fault_leaves_no_record():
    world = World(consent={"xids": {"79": "ignore"}})
    world.inject(world.fleet[0], "xid-79")
    world.run("5m")
    assert not world.repairs


@pytest.mark.parametrize("consent", ["notify", "ignore"])
@pytest.mark.parametrize(("gpu", "cordoned"), [(0, False), (1, True)], ids=["same-gpu", "another-gpu"])
def test_an_xid_that_may_not_cordon_does_not_do_so_through_its_companion(consent, gpu, cordoned):
    world = World(consent={"xids": {"48": consent}})
    machine = world.fleet[0]
    world.inject(machine, "xid-48")
    world.inject(machine, "remap-pending", gpu=gpu)
    world.run("10m")
    assert machine.cordoned is cordoned
    assert len(world.repairs) == 1


def test_a_pool_has_its_own_consent():
    pools = [{"name": "batch", "selector": "pool=batch", "consent": AUTO}]
    world = World(2, lambda at: {"pool": ["batch", "serving"][at]}, pools=pools, limits={"maxUnavailable": 2})
    for machine in world.fleet:
        world.inject(machine, "xid-79")
    world.run("10m")
    assert [machine.actions for machine in world.fleet] == [["reboot"], []]


@pytest.mark.parametrize(
    ("other", "consent", "actions"),
    [("xid-48", "approve", []), ("xid-48", "auto", ["reboot"]), ("xid-13", "approve", ["reboot"])],
)
def test_of_several_findings_the_strictest_that_asks_for_anything_decides(other, consent, actions):
    world = World(consent={"default": "auto", "faults": {other: consent}})
    machine = world.fleet[0]
    world.inject(machine, "xid-79")
    world.inject(machine, other, gpu=1)
    world.run("10m")
    assert machine.actions == actions


def test_a_finding_that_may_only_notify_does_not_make_the_plan_heavier():
    world = World(consent={"default": "auto", "xids": {"79": "notify"}})
    machine = world.fleet[0]
    world.inject(machine, "xid-79", gpu=1)
    world.inject(machine, "xid-48")
    world.run("10m")
    assert [(performed.action, performed.gpus) for performed in machine.deeds] == [("reset-gpu", machine.uuids[:1])]


@pytest.mark.parametrize(
    ("verb", "choice", "told"),
    [
        ("approve", {}, "bo approved reset-gpu, then reboot if that fails: ticket 7."),
        (
            "approve",
            {"allows": ["interrupt"], "action": "reset-gpu"},
            "bo approved reset-gpu (also allowing interrupt): ticket 7.",
        ),
        ("approve", {"action": "reboot"}, "bo approved reboot: ticket 7."),
        ("reject", {}, "Rejected by bo: ticket 7."),
        ("cancel", {}, "Cancelled by bo: ticket 7."),
    ],
)
def test_each_decision_records_who_when_and_why(verb, choice, told):
    world, machine = asking("xid-48")
    world.decide(machine, verb, by="bo", reason="ticket 7", **choice)
    world.think()
    assert {entry.at for entry in world.status(machine).timeline if entry.message.startswith(told)} == {world.now}


@pytest.mark.parametrize(("fault", "instead"), [("xid-48", "reboot"), ("driver-asks-reboot", "reset-gpu")])
def test_an_approver_may_choose_another_action(fault, instead):
    world, machine = asking(fault)
    world.approve(machine, action=instead)
    world.reach(machine, Phase.SUCCEEDED)
    assert machine.actions == [instead]


@pytest.mark.parametrize(
    ("choice", "why"),
    [({"plan": "1-reboot-old"}, "the plan is now"), ({"action": "replace"}, "no provider"), ({"action": "notify"}, "")],
)
def test_an_approval_that_does_not_fit_is_not_applied(choice, why):
    world, machine = asking()
    world.approve(machine, **choice)
    world.run("5m")
    assert machine.actions == []
    assert "A decision was not applied" in world.story(machine)
    assert why in world.story(machine)


@pytest.mark.parametrize(
    ("later", "gpu", "actions"), [("xid-79", 0, []), ("xid-48", 1, []), ("xid-95", 0, ["reset-gpu"])]
)
def test_an_approval_covers_a_later_finding_only_if_the_plan_stays_the_same(later, gpu, actions):
    world, machine = asking("xid-48")
    world.approve(machine)
    world.inject(machine, later, gpu=gpu)
    world.run("10m")
    assert machine.actions == actions


def test_an_approval_covers_a_plan_that_has_become_lighter():
    world = World()
    machine = world.fleet[0]
    world.inject(machine, "xid-48")
    passing = world.inject(machine, "driver-asks-reboot")
    assert world.reach(machine, Phase.AWAITING_APPROVAL).plan.action == "reboot"
    world.approve(machine)
    world.clear(passing)
    world.reach(machine, Phase.SUCCEEDED)
    assert machine.actions == ["reset-gpu"]


def test_approving_a_quarantine_does_not_approve_a_reboot():
    world = World()
    machine = world.fleet[0]
    world.inject(machine, "xid-79")
    passing = world.inject(machine, "remap-failed")
    assert world.reach(machine, Phase.AWAITING_APPROVAL).plan.action == "quarantine"
    world.approve(machine)
    world.clear(passing)
    world.run("10m")
    assert (machine.actions, world.status(machine).phase) == ([], Phase.AWAITING_APPROVAL)


@pytest.mark.parametrize(("heavier", "evicted"), [(False, ["train"]), (True, [])])
def test_leave_to_interrupt_does_not_outlive_its_plan(heavier, evicted):
    world = World(consent=AUTO)
    machine = world.fleet[0]
    machine.start_pod("train", world.now, gpus=(3,))
    world.inject(machine, "xid-48")
    world.reach(machine, Phase.WAITING_FOR_IDLE)
    world.approve(machine, Permission.INTERRUPT)
    if heavier:
        world.inject(machine, "xid-79")
    world.run("10m")
    assert machine.evicted == evicted


@pytest.mark.parametrize("verb", ["reject", "cancel"])
@pytest.mark.parametrize("lift", [False, True])
def test_stopping_leaves_the_cordon_to_the_person_unless_they_lift_it(verb, lift):
    world, machine = asking()
    world.decide(machine, verb, lift_cordon=lift)
    status = world.reach(machine, Phase.CANCELLED)
    assert (machine.cordoned, machine.node.our_changes, machine.actions) == (not lift, None, [])
    assert ("is now yours" in status.reason) == (not lift)
    assert not world.control.status.slots


@pytest.mark.parametrize("lift", [False, True])
def test_the_first_of_two_stops_decides_the_cordon_and_both_are_recorded(lift):
    world, machine = asking()
    world.decide(machine, "cancel", lift_cordon=lift)
    world.decide(machine, "reject", by="bo", lift_cordon=not lift)
    world.reach(machine, Phase.CANCELLED)
    assert machine.cordoned == (not lift)
    assert "Cancelled by ana" in world.story(machine)
    assert "rejected by bo" in world.story(machine)


def test_a_cancel_during_a_reboot_is_not_forgotten_when_the_node_comes_back():
    world = World(consent=AUTO)
    machine = world.fleet[0]
    world.inject(machine, "xid-79")
    world.until(lambda: machine.deeds)
    world.decide(machine, "cancel")
    world.node_writes_fail = True
    world.run("5m")
    world.node_writes_fail = False
    status = world.reach(machine, Phase.CANCELLED)
    assert (machine.cordoned, status.attempts[0].validated) == (True, None)


def overrule(world, machine, how):
    world.uncordon(machine) if how == "uncordon" else world.decide(machine, how, lift_cordon=True)
    world.reach(machine, Phase.CANCELLED)


@pytest.mark.parametrize("how", ["reject", "cancel", "uncordon"])
@pytest.mark.parametrize("fault", ["xid-79", "remap-pending"])
def test_an_overruled_finding_does_not_come_back_with_a_repeat_a_sweep_or_a_restart(how, fault):
    world, machine = asking(fault)
    overrule(world, machine, how)
    for _ in range(2):
        world.run("90m", step="1m")
        world.restart()
    world.run("5m")
    _, *later = world.repairs.values()
    assert not machine.cordoned
    # The GPU that the Xid left withdrawn alerts after ten minutes, and is overruled with it.
    expected = [("gpu-withdrawn", "Spent")] * (fault == "xid-79")
    assert [(item.fault, item.verdict) for repair in later for item in repair.status.evidence] == expected


@pytest.mark.parametrize(("fault", "gpu"), [("xid-48", 0), ("xid-79", 1)])
def test_a_new_fault_does_come_back_after_a_rejection(fault, gpu):
    world, machine = asking()
    overrule(world, machine, "reject")
    world.inject(machine, fault, gpu=gpu)
    status = world.reach(machine, Phase.AWAITING_APPROVAL)
    assert [item.key for item in status.confirmed] == [f"{fault}/{machine.uuids[gpu]}"]


def reset_beside_an_overruled_state(fault):
    world, machine = asking("driver-asks-reboot", consent={"faults": {fault: "auto"}})
    overrule(world, machine, "uncordon")
    world.run("5m")
    world.inject(machine, fault, gpu=1)
    world.reach(machine, Phase.VALIDATING)
    world.run("6m")
    return world, machine


@pytest.mark.parametrize("fault", ["remap-pending", "xid-95"])
def test_an_overruled_state_that_outlasts_another_repair_goes_to_a_person_at_once(fault):
    world, machine = reset_beside_an_overruled_state(fault)
    status = world.status(machine)
    assert status.phase is Phase.NEEDS_ATTENTION
    assert "driver-asks-reboot still stands" in status.reason
    assert "overruled" in status.reason
    world.run("1h", step="1m")
    assert (machine.cordoned, machine.actions) == (True, ["reset-gpu"])


@pytest.mark.parametrize("away", ["controller", "prometheus"])
def test_an_outage_past_the_validations_deadline_does_not_start_the_overruled_reboot(away):
    world, machine = asking("driver-asks-reboot", consent={"faults": {"xid-95": "auto"}})
    overrule(world, machine, "uncordon")
    world.run("5m")
    world.inject(machine, "xid-95", gpu=1)
    world.reach(machine, Phase.VALIDATING)
    world.run("30s")
    world.stop() if away == "controller" else setattr(world.monitoring, "up", False)
    world.run("40m", step="30s")
    world.monitoring.up = True
    world.restart()
    world.run("20m", step="30s")
    assert (world.status(machine).phase, machine.actions) == (Phase.NEEDS_ATTENTION, ["reset-gpu"])


@pytest.mark.parametrize("fault", ["driver-asks-reset", "xid-95"])
def test_the_reset_that_we_then_offer_is_for_the_overruled_states_gpu(fault):
    world, machine = asking("remap-pending", consent={"faults": {fault: "auto"}})
    overrule(world, machine, "uncordon")
    world.run("5m")
    world.inject(machine, fault, gpu=1)
    assert "--action reset-gpu" in world.reach(machine, Phase.NEEDS_ATTENTION).reason
    world.approve(machine, action="reset-gpu")
    world.reach(machine, Phase.SUCCEEDED)
    assert [performed.gpus for performed in machine.deeds] == [(machine.uuids[1],), (machine.uuids[0],)]


@pytest.mark.parametrize("signal", ["gauge", "count"])
def test_an_xid_that_is_back_after_the_reboot_that_cured_an_overruled_state_is_not_returned(signal):
    world, machine = reset_beside_an_overruled_state("xid-95")
    (xid,) = (fault for fault in machine.faults.values() if fault.name == "xid-95")
    xid.signal, xid.active, xid.cured_by, xid.recurs_after = signal, True, None, 0
    machine.reboot(world.now)
    world.run("5m")
    world.decide(machine, "return")
    world.run("15m")
    assert machine.cordoned


def repaired_beside_an_overruled_event(event, signal, fault="remap-pending", gpu=1):
    world = World(consent={"faults": {fault: "auto"}})
    machine = world.fleet[0]
    world.inject(machine, event, signal=signal, cured_by=world.ladder(machine, event)[0])
    world.reach(machine, Phase.AWAITING_APPROVAL)
    overrule(world, machine, "cancel")
    world.run("5m")
    world.inject(machine, fault, gpu=gpu)
    world.run("30m", step="30s")
    return world, machine


@pytest.mark.parametrize("signal", ["agent", "gauge", "blip"])
@pytest.mark.parametrize(("event", "action"), [("xid-79", "reboot"), ("xid-95", "reset-gpu")])
def test_a_node_is_not_called_healthy_while_an_overruled_event_has_had_no_cure(event, action, signal):
    world, machine = repaired_beside_an_overruled_event(event, signal)
    status = world.status(machine)
    assert (status.phase, machine.cordoned, machine.actions) == (Phase.NEEDS_ATTENTION, True, ["reset-gpu"])
    assert f"--action {action}" in status.reason
    world.approve(machine, action=action)
    world.reach(machine, Phase.SUCCEEDED)
    assert not any(fault.active for fault in machine.faults.values())


@pytest.mark.parametrize(("fault", "gpu"), [("remap-pending", 0), ("driver-asks-reboot", 1)])
def test_another_faults_repair_that_also_cures_an_overruled_event_returns_the_node(fault, gpu):
    world, machine = repaired_beside_an_overruled_event("xid-95", "agent", fault, gpu)
    assert (world.status(machine).phase, machine.cordoned) == (Phase.SUCCEEDED, False)


def test_the_person_can_return_the_node_as_it_is_once_more():
    world, machine = repaired_beside_an_overruled_event("xid-79", "agent")
    overrule(world, machine, "cancel")
    world.run("30m", step="30s")
    assert (len(world.repairs), machine.cordoned) == (2, False)


def test_to_say_that_an_overruled_state_is_fixed_is_no_consent_to_its_repair():
    world, machine = reset_beside_an_overruled_state("xid-95")
    world.configure(consent={"default": "auto"})
    world.decide(machine, "return")
    world.run("30m", step="30s")
    assert (world.status(machine).phase, machine.actions) == (Phase.AWAITING_APPROVAL, ["reset-gpu"])


@pytest.mark.parametrize("fault", ["remap-pending", "xid-95"])
def test_the_person_can_then_have_the_overruled_state_repaired(fault):
    world, machine = reset_beside_an_overruled_state(fault)
    assert "--action reboot" in world.status(machine).reason
    world.approve(machine, action="reboot")
    world.reach(machine, Phase.SUCCEEDED)
    assert (machine.cordoned, machine.actions) == (False, ["reset-gpu", "reboot"])


@pytest.mark.parametrize(("after", "cordoned"), [("5m", False), ("40m", True)])
def test_an_overruled_xid_that_is_logged_again_is_new_only_after_half_an_hour(after, cordoned):
    world = World()
    machine = world.fleet[0]
    fault = world.inject(machine, "xid-79", signal="agent")
    world.reach(machine, Phase.AWAITING_APPROVAL)
    overrule(world, machine, "reject")
    world.run(after, step="1m")
    fault.occur(world.now)
    world.run("5m")
    assert machine.cordoned == cordoned


def test_an_unanswered_approval_reminds_every_hour_and_not_sooner():
    world, _ = asking()
    world.run("59m", step="1m")
    assert not world.reminders()
    world.restart()
    world.run("2h2m", step="1m")
    assert ["needs approval" in event.message for event in world.reminders()] == [True] * 3


def test_flapping_between_phases_does_not_put_the_reminder_off():
    world, _ = asking()
    for _ in range(7):
        world.monitoring.up = not world.monitoring.up
        world.run("10m", step="1m")
    assert len(world.reminders()) == 1


def test_shadow_mode_records_the_plan_and_changes_nothing():
    world = World(mode="shadow", consent=AUTO)
    machine = world.fleet[0]
    pod = machine.start_pod("train", world.now, gpus=(0,)).pod
    world.inject(machine, "xid-79")
    node = machine.node
    world.inject(machine, "gpu-slow")
    world.run("2h", step="1m")
    status = world.status(machine)
    assert (status.held_by, status.plan.action, status.mode) == (HeldBy.SHADOW, "reboot", "shadow")
    assert (machine.node, machine.work[pod.uid].pod, world.jobs, world.events) == (node, pod, {}, [])


@pytest.mark.parametrize(("fault", "actions"), [("xid-79", []), ("driver-asks-reboot", ["reboot"])])
def test_after_shadow_mode_a_latched_event_needs_approval_and_a_standing_state_does_not(fault, actions):
    world = World(mode="shadow", consent=AUTO)
    machine = world.fleet[0]
    world.inject(machine, fault)
    world.run("10m")
    world.configure(mode="enforce")
    world.run("80s")
    assert not world.jobs
    world.run("10m")
    assert machine.actions == actions


def test_what_cleared_unseen_in_shadow_mode_is_not_cordoned_on_enforce():
    world = World(mode="shadow", consent=AUTO)
    machine = world.fleet[0]
    fault = world.inject(machine, "remap-pending")
    world.reach(machine, Phase.WATCHING)
    world.clear(fault)
    world.configure(mode="enforce")
    assert world.reach(machine, Phase.DISMISSED).cordoned_at is None


def test_a_node_without_gpus_is_never_touched():
    world = World(consent=AUTO)
    machine = world.fleet[0]
    machine.change(labels={}, capacity={}, allocatable={})
    world.inject(machine, "disk-read-only", gpu=None)
    world.alert(machine, "disk-read-only")
    world.run("10m")
    assert not machine.cordoned


def test_an_action_that_may_only_notify_is_neither_cordoned_for_nor_asked_about():
    world = World(consent={**AUTO, "actions": {"reboot": "notify"}})
    machine = world.fleet[0]
    world.inject(machine, "xid-79")
    world.run("10m")
    assert (world.status(machine).phase, machine.cordoned) == (Phase.WATCHING, False)


def test_a_reset_chosen_for_one_gpu_does_not_cover_another():
    world = World()
    machine = world.fleet[0]
    machine.start_pod("train", world.now, gpus=(0,))
    world.inject(machine, "xid-94")
    world.reach(machine, Phase.AWAITING_APPROVAL)
    world.approve(machine, action="reset-gpu")
    world.inject(machine, "xid-48", gpu=1)
    world.run("5m")
    assert (world.status(machine).phase, machine.actions) == (Phase.AWAITING_APPROVAL, [])


@pytest.mark.parametrize(("fleet", "pool"), [("auto", "approve"), ("approve", "auto")])
def test_of_the_fleets_word_on_an_xid_and_a_pools_on_its_fault_the_stricter_holds(fleet, pool):
    pools = [{"name": "prod", "selector": "pool=prod", "consent": {"faults": {"xid-79": pool}}}]
    world = World(labels=lambda _: {"pool": "prod"}, consent={"xids": {79: fleet}}, pools=pools)
    world.inject(machine := world.fleet[0], "xid-79")
    world.run("10m")
    assert (world.status(machine).phase, machine.actions) == (Phase.AWAITING_APPROVAL, [])
