"""A node returns only if what was done could cure its fault, and nothing says that it did not. No clock is trusted."""

import re
from copy import deepcopy
from dataclasses import replace
from datetime import timedelta

import pytest

from remediator.analysis.world.hardware import EXPORTER_LABEL
from remediator.core.evidence.signals import SignalWatch
from remediator.core.model.cluster import REQUEST_LABEL, Condition
from remediator.core.model.record import Phase
from remediator.node.attempt import Outcome, Result
from tests.core.faults import ScrapedFault
from tests.core.world import AUTO, World

SKEWS = pytest.mark.parametrize("skew", [-1800, -180, -40, 0, 40, 180, 480])


def failing(name, skew=0, config=None, **fault):
    world = World(**{"consent": AUTO, **(config or {})})
    machine = world.fleet[0]
    machine.skew = timedelta(seconds=skew)
    return world, machine, world.inject(machine, name, **fault)


def reboot_by_hand(world, machine):
    machine.reboot(world.now)
    world.run("15m")


@pytest.mark.parametrize(
    ("cured_by", "actions", "phase"),
    [
        ("reset-gpu", ["reset-gpu"], Phase.SUCCEEDED),
        ("reboot", ["reset-gpu", "reboot"], Phase.SUCCEEDED),
        (None, ["reset-gpu", "reboot"], Phase.NEEDS_ATTENTION),
    ],
)
def test_a_count_from_a_new_exporter_process_is_a_new_occurrence(cured_by, actions, phase):
    world, machine, _ = failing("xid-48", signal="count", cured_by=cured_by, recurs_after=0)
    world.run("30m")
    assert (machine.actions, world.status(machine).phase) == (actions, phase)


@pytest.mark.parametrize(("signal", "cured_by"), [("gauge", "reboot"), ("sticky", "reboot"), ("sticky", "reset-gpu")])
def test_a_gauge_that_may_be_old_or_new_neither_returns_the_node_nor_reboots_it_unasked(signal, cured_by):
    world, machine, _ = failing("xid-48", signal=signal, cured_by=cured_by, recurs_after=0)
    world.run("2h", step="30s")
    status = world.status(machine)
    assert (machine.actions, machine.cordoned) == (["reset-gpu"], True)
    assert (status.phase, status.plan.action) == (Phase.AWAITING_APPROVAL, "reboot")
    assert "nothing tells whether that is new" in world.story(machine)


def test_a_gauge_that_shows_only_in_the_first_scrape_after_the_reset_keeps_the_node_out():
    world, machine, fault = failing("xid-48", cured_by="reboot", recurs_after=0)
    world.until(lambda: machine.deeds and machine.reported == world.now)
    fault.showing = False  # the next Xid overwrites it
    world.run("30m")
    assert (machine.actions, world.status(machine).phase) == (["reset-gpu"], Phase.AWAITING_APPROVAL)


@pytest.mark.parametrize("signal", ["blip", "gauge", "count"])
def test_an_xid_in_the_first_scrape_after_a_reboot_keeps_the_node_out(signal):
    world, machine, _ = failing("xid-79", signal=signal, cured_by=None, recurs_after=0)
    world.run("20m")
    assert (machine.actions, machine.cordoned) == (["reboot"], True)


@pytest.mark.parametrize("signal", ["gauge", "count", "agent"])
@pytest.mark.parametrize("fixed", [True, False])
def test_a_persons_word_does_not_return_a_node_whose_xid_came_back_with_their_reboot(signal, fixed):
    world, machine, fault = failing("xid-79", signal=signal, cured_by=None, recurs_after=0)
    world.reach(machine, Phase.NEEDS_ATTENTION)
    fault.active = not fixed
    reboot_by_hand(world, machine)
    world.decide(machine, "return")
    world.run("15m")
    assert machine.cordoned != fixed


@pytest.mark.parametrize("guests", [False, True])
@pytest.mark.parametrize(
    ("swapped", "counting", "stays"), [(True, 0, True), (True, None, False), (False, 0, True), (False, 1, False)]
)
def test_a_gpu_that_boots_with_a_double_bit_error_keeps_its_node_out_although_it_is_a_new_one(
    swapped, counting, stays, guests
):
    world, machine, _ = failing("ecc-double-bit", config={"consent": {}}, signal="blip", cured_by="reboot")
    world.monitoring.guests = guests
    world.reach(machine, Phase.AWAITING_APPROVAL)
    if swapped:
        machine.uuids = ("GPU-new-0", *machine.uuids[1:])
    if counting is not None:
        world.monitoring.counting.add(machine.uuids[counting])
    reboot_by_hand(world, machine)
    assert machine.cordoned == stays, world.story(machine)


@pytest.mark.parametrize("node_exporter", [True, False])
def test_the_repair_goes_on_with_the_gpu_that_was_swapped_in(node_exporter):
    world, machine, _ = failing("ecc-double-bit", config={"consent": {}}, signal="blip", cured_by="reboot")
    world.monitoring.node_exporter = node_exporter
    world.reach(machine, Phase.AWAITING_APPROVAL)
    machine.uuids = ("GPU-new-0", *machine.uuids[1:])
    world.monitoring.counting.add("GPU-new-0")
    reboot_by_hand(world, machine)
    assert (machine.cordoned, world.status(machine).plan.gpus) == (True, ("GPU-new-0",))


def test_a_gpu_that_reports_late_is_not_taken_for_swapped():
    world, machine, _ = failing("ecc-double-bit", config={"consent": {}}, gpu=3, signal="blip", cured_by="reboot")
    world.reach(machine, Phase.AWAITING_APPROVAL)
    world.monitoring.counting |= {machine.uuids[0], machine.uuids[3]}
    machine.reboot(world.now)
    machine.silent_gpus = 1
    world.run("5m")
    machine.silent_gpus = 0
    world.run("5m")
    assert world.status(machine).plan.gpus == (machine.uuids[3],)


@pytest.mark.parametrize("node_exporter", [True, False])
@pytest.mark.parametrize("cured_by", ["reboot", None])
def test_an_xid_early_in_a_boot_that_we_did_not_watch_is_a_relapse_although_the_exporter_is_slow(
    cured_by, node_exporter
):
    world, machine, _ = failing("xid-79", signal="agent", cured_by=cured_by, recurs_after=1)
    world.monitoring.node_exporter = node_exporter
    world.until(lambda: machine.actions)
    world.stop()
    old_boot = machine.node.boot_id
    world.until(lambda: machine.node.boot_id != old_boot)
    world.monitoring.hung.add(machine.node.boot_id)
    world.run("6m")
    world.monitoring.hung.clear()
    world.run("1m")
    world.restart()
    world.run("12m")
    assert machine.cordoned == (cured_by is None)


def test_a_relapse_is_seen_although_the_boot_has_set_the_clock_back():
    world, machine, _ = failing("xid-79", 300, signal="agent", cured_by=None, recurs_after=0)
    world.until(lambda: machine.actions)
    machine.skew = timedelta()
    world.run("25m")
    assert machine.cordoned


def test_an_xid_between_the_reset_and_the_end_of_its_command_is_a_relapse():
    world, machine, fault = failing("xid-48", signal="agent", cured_by="reboot", recurs_after=10**6)
    world.until(lambda: any(job.args[1] == "reset-gpu" for job in world.jobs.values()))
    world.stop()
    world.until(lambda: machine.actions)
    [job] = [job for job in world.jobs.values() if job.args[1] == "reset-gpu"]
    said = Result(Outcome.DONE, "reset", seconds_ago=4).line()
    world.tick(timedelta(seconds=2))
    fault.occur(world.now)
    world.tick(timedelta(seconds=2))
    job.pod = replace(job.pod, ended=world.now, last_words=said)
    world.restart()
    world.run("20m")
    assert machine.actions == ["reset-gpu", "reboot"]


def test_the_approved_reboot_settles_a_gauge_that_was_in_doubt():
    world, machine, _ = failing("xid-48", cured_by="reboot", recurs_after=0)
    world.reach(machine, Phase.AWAITING_APPROVAL)
    world.approve(machine)
    world.reach(machine, Phase.SUCCEEDED)
    assert machine.actions == ["reset-gpu", "reboot"]


def test_a_count_is_not_taken_for_new_if_we_did_not_restart_the_exporter():
    world, machine, _ = failing("xid-48", signal="count", cured_by="reboot", recurs_after=0)
    machine.label(EXPORTER_LABEL, None)
    world.reach(machine, Phase.AWAITING_APPROVAL)
    assert machine.actions == ["reset-gpu"]


def test_an_event_does_not_pass_for_cured_because_another_fault_failed_the_validation():
    world, machine, _ = failing("xid-48", cured_by=None, recurs_after=0)
    world.until(lambda: machine.deeds)
    world.inject(machine, "xid-119", gpu=1, signal="agent")
    world.run("30m")
    assert machine.cordoned, world.story(machine)


@SKEWS
@pytest.mark.parametrize("name", ["xid-48", "xid-79"])
def test_a_cure_is_one_action_whatever_the_nodes_clock_says(name, skew):
    world, machine, _ = failing(name, skew, signal="agent")
    world.reach(machine, Phase.SUCCEEDED)
    world.monitoring.wipe()
    world.run("30s")
    world.restart()
    world.run("20m")
    assert (len(machine.actions), len(world.repairs), machine.cordoned) == (1, 1, False)


@SKEWS
@pytest.mark.parametrize("name", ["xid-48", "xid-79"])
@pytest.mark.parametrize("away", [False, True])
def test_a_relapse_fails_validation_whatever_the_nodes_clock_says(name, skew, away):
    world, machine, _ = failing(name, skew, signal="agent", cured_by=None, recurs_after=1)
    world.until(lambda: world.jobs)
    if away:
        world.stop()
        machine.label(EXPORTER_LABEL, "true")
        world.run("5m")
        world.restart()
    world.run("5m")
    assert world.status(machine).attempts[0].validated is False


@pytest.mark.parametrize("ours", [True, False])
@pytest.mark.parametrize("cured_by", ["reboot", None])
def test_xids_logged_while_the_exporter_hung_are_not_blamed_on_the_reboot_that_ends_the_hang(cured_by, ours):
    world, machine, fault = failing("xid-79", config={"consent": {}}, signal="agent", cured_by=cured_by)
    world.monitoring.node_exporter = False  # so only the gap in the readings dates the boot
    world.reach(machine, Phase.AWAITING_APPROVAL)
    world.monitoring.hung.add(machine.node.boot_id)
    world.run("20m")
    fault.occur(world.now)
    world.run("2m")
    world.approve(machine) if ours else machine.reboot(world.now)
    world.run("15m")
    assert machine.cordoned == (cured_by is None)


@SKEWS
def test_an_xid_just_before_the_reset_is_not_blamed_on_it_although_prometheus_learns_of_it_later(skew):
    world, machine, fault = failing("xid-48", skew, signal="agent")
    world.until(lambda: world.jobs)
    fault.occur(world.now)  # the exporters are paused
    world.run("30m")
    assert (machine.actions, len(world.repairs), machine.cordoned) == (["reset-gpu"], 1, False)


def acted_between_two_scrapes(name, **fault):
    """Validation has begun, and the rules still read the scrape from before the action."""
    world, machine, fault = failing(name, **fault)
    machine.boot_takes = timedelta(seconds=3)
    world.until(lambda: machine.cordoned)
    scrape = world.monitoring.last_scrape[machine.name] = deepcopy(machine)
    scrape.label(EXPORTER_LABEL, "true")
    world.reach(machine, Phase.VALIDATING)
    return world, machine, fault


def evaluate_a_last_xid_48(world, machine, signal):
    fault = ScrapedFault("xid-48", machine.uuids[0], signal, None)
    world.monitoring.last_scrape[machine.name].faults.setdefault(fault.key, fault).occur(world.now)
    world.tick()


def lose_scrapes(world, machine, duration="30s"):
    world.monitoring.last_scrape.clear()
    machine.exporter_up = False
    world.run(duration)
    machine.exporter_up = True


@pytest.mark.parametrize("node_exporter", [True, False])
@pytest.mark.parametrize("signal", ["count", "gauge", "agent"])
@pytest.mark.parametrize("undated", [False, True])
def test_an_xid_in_the_last_scrape_before_a_reboot_is_not_blamed_on_it(undated, signal, node_exporter):
    world, machine, _ = acted_between_two_scrapes("xid-79", cured_by="reboot")
    world.monitoring.node_exporter, world.monitoring.agents = node_exporter, True
    if undated:
        world.stop()
        world.monitoring.wipe()
    evaluate_a_last_xid_48(world, machine, signal)
    lose_scrapes(world, machine)
    if undated:
        world.run("30s")
        world.restart()
    world.run("20m")
    assert "Prometheus confirms xid-48" in world.story(machine)
    assert (machine.actions, len(world.repairs), machine.cordoned) == (["reboot"], 1, False), world.story(machine)


@pytest.mark.parametrize(("first", "action"), [("xid-48", "reset-gpu"), ("xid-79", "reboot")])
def test_without_the_agents_word_a_person_decides_about_an_xid_in_the_last_scrape(first, action):
    world, machine, _ = acted_between_two_scrapes(first, signal="count", cured_by=action)
    evaluate_a_last_xid_48(world, machine, "count")
    lose_scrapes(world, machine)
    world.run("20m")
    assert (machine.actions, world.status(machine).waits_on_person) == ([action], True), world.story(machine)


@pytest.mark.parametrize("signal", ["count", "blip", "agent"])
@pytest.mark.parametrize("gap_before", [False, True])
@pytest.mark.parametrize("silent_for", ["0s", "30s", "10m"])
def test_an_xid_just_after_a_quick_reboot_is_a_relapse(silent_for, gap_before, signal):
    world, machine, _ = acted_between_two_scrapes("xid-79", cured_by="reboot")
    lose_scrapes(world, machine, "10s" if gap_before else "0s")
    if not gap_before:
        world.run("10s")
    world.inject(machine, "xid-48", signal=signal)
    world.tick()
    lose_scrapes(world, machine, silent_for)
    world.run("5m")
    assert re.search("xid-48 on GPU .* showed after the reboot", world.status(machine).attempts[0].detail)


def test_an_xid_that_the_agent_reports_before_the_readings_resume_is_a_relapse():
    world, machine, _ = acted_between_two_scrapes("xid-79", cured_by="reboot")
    world.monitoring.last_scrape.clear()
    world.monitoring.hung.add(machine.node.boot_id)
    world.inject(machine, "xid-48", signal="agent")
    world.run("30s")
    world.monitoring.hung.clear()
    world.run("10s")
    assert world.status(machine).attempts[0].validated is False


def test_a_gauge_that_shows_only_in_the_first_scrape_after_a_quick_reboot_keeps_the_node_out():
    world, machine, fault = acted_between_two_scrapes("xid-79", cured_by=None, recurs_after=0)
    world.tick()
    lose_scrapes(world, machine)
    world.tick()
    fault.showing = False  # the next Xid overwrites it
    world.run("20m")
    assert (world.status(machine).attempts[0].validated, machine.cordoned) == (False, True)


def test_a_gap_excuses_nothing_if_the_reboot_did_not_restart_the_exporter():
    world, machine, _ = acted_between_two_scrapes("xid-79", cured_by="reboot")
    world.monitoring.guests = True
    world.monitoring.last_scrape.clear()
    world.inject(machine, "xid-48", signal="blip")
    world.tick()
    lose_scrapes(world, machine)
    world.run("5m")
    assert re.search("xid-48 on GPU .* showed after the reboot", world.status(machine).attempts[0].detail)


@pytest.mark.parametrize("skew", [-480, 480])
@pytest.mark.parametrize("raised_again", [False, True])
def test_a_condition_fails_validation_only_if_it_is_raised_again_whatever_the_nodes_clock_says(skew, raised_again):
    rule = {"name": "hang", "condition": {"type": "Hang"}, "ladder": ["reboot"]}
    world = World(consent={**AUTO, "requests": {"reboot": "auto"}}, detectors={"rules": [rule]})
    machine = world.fleet[0]
    machine.skew = timedelta(seconds=skew)
    machine.change(conditions={"Hang": Condition("True", since=machine.clock(world.now))})
    world.record(machine, SignalWatch().findings(machine.node, (), world.policy(machine.node), world.now))
    world.reach(machine, Phase.VALIDATING)
    if raised_again:
        machine.change(conditions={"Hang": Condition("True", since=machine.clock(world.now))})
    world.run("20m")
    assert (machine.actions, machine.cordoned) == (["reboot"], raised_again)


def test_an_outside_reboot_does_not_clear_a_fault_that_needs_a_new_machine():
    world, machine, fault = failing("host-memory-failed", config={"consent": {}}, gpu=None, cured_by="replace")
    asked = world.reach(machine, Phase.AWAITING_APPROVAL).plan
    machine.reboot(world.now)
    fault.recurs_in = None  # nothing touches the bad memory for a while
    world.run("15m")
    status = world.status(machine)
    assert (machine.cordoned, status.phase, status.plan) == (True, Phase.AWAITING_APPROVAL, asked)
    assert "host-memory-failed needs more than a reboot that was not ours" in world.story(machine)


def test_an_outside_reboot_clears_a_fault_that_a_reboot_can_cure():
    world, machine, _ = failing("xid-48", config={"consent": {}})
    world.reach(machine, Phase.AWAITING_APPROVAL)
    reboot_by_hand(world, machine)
    assert (machine.cordoned, machine.actions, world.open_repairs()) == (False, [], [])


def test_an_outside_reboot_does_not_clear_a_fault_that_has_outlasted_our_own():
    config = {"faults": {"xid-79": {"ladder": ["reboot", "quarantine"]}}}
    config["consent"] = {**AUTO, "actions": {"quarantine": "approve"}}
    world, machine, fault = failing("xid-79", config=config, cured_by=None)
    world.reach(machine, Phase.AWAITING_APPROVAL)
    machine.reboot(world.now)
    fault.recurs_in = None
    world.run("15m")
    assert (machine.cordoned, world.status(machine).phase) == (True, Phase.AWAITING_APPROVAL)


def test_an_outside_reboot_does_not_serve_a_label_that_asks_for_more():
    world = World()
    machine = world.fleet[0]
    machine.label(REQUEST_LABEL, "quarantine")
    world.record(machine, SignalWatch().findings(machine.node, (), world.policy(machine.node), world.now))
    world.reach(machine, Phase.AWAITING_APPROVAL)
    reboot_by_hand(world, machine)
    assert (machine.cordoned, world.status(machine).phase) == (True, Phase.AWAITING_APPROVAL)


@pytest.mark.parametrize(("ladder", "stays"), [(["quarantine"], True), (["reboot", "quarantine"], False)])
def test_a_condition_that_its_detector_forgets_in_a_reboot_stands_if_it_asks_for_more(ladder, stays):
    world = World(detectors={"rules": [{"name": "dimm", "condition": {"type": "BadDimm"}, "ladder": ladder}]})
    machine = world.fleet[0]
    machine.change(conditions={"BadDimm": Condition("True", since=world.now)})
    world.record(machine, SignalWatch().findings(machine.node, (), world.policy(machine.node), world.now))
    world.reach(machine, Phase.AWAITING_APPROVAL)
    machine.reboot(world.now)
    world.until(lambda: machine.node.ready)
    machine.change(conditions={"BadDimm": Condition("False", since=world.now)})
    world.run("15m")
    assert machine.cordoned == stays
