"""Changing the config repairs no hardware, so it returns no node."""

import pytest

from remediator.core.model.record import Phase
from tests.core.world import World

FAN = {"title": "A fan has stopped", "scope": "node", "check": "node_hwmon_fan_rpm < 5", "ladder": ["reboot"]}
DETECTOR = {"name": "fan", "label": "example.com/fan=stopped", "ladder": ["reboot"]}
CHANGES = {
    "disabled": {"faults": {"fan": FAN | {"enabled": False}}},
    "removed": {"faults": {}},
    "no-ladder": {"faults": {"fan": FAN | {"ladder": ["none"]}}},
    "ignored": {"consent": {"faults": {"fan": "ignore"}}},
    "detector-removed": {"detectors": {}},
}


def changed(how, phase=Phase.AWAITING_APPROVAL):
    world = World(faults={"fan": FAN}, detectors={"rules": [DETECTOR]})
    machine = world.fleet[0]
    if how == "detector-removed":
        machine.label("example.com/fan", "stopped")
        world.alert(machine, "detector-fan")
    else:
        world.inject(machine, "fan", gpu=None, cured_by=None)
    world.reach(machine, Phase.AWAITING_APPROVAL)
    if phase is Phase.VALIDATING:
        world.approve(machine)
        world.reach(machine, phase)
    world.configure(**CHANGES[how])
    if how in ("removed", "disabled"):
        del machine.faults["fan"]  # its rule goes too
    world.run("20m")
    return world, machine


@pytest.mark.parametrize("how", CHANGES)
@pytest.mark.parametrize("phase", [Phase.AWAITING_APPROVAL, Phase.VALIDATING])
def test_a_fault_that_the_config_drops_keeps_its_node_out_and_says_so(how, phase):
    world, machine = changed(how, phase)
    status = world.status(machine)
    assert (machine.cordoned, status.phase) == (True, Phase.NEEDS_ATTENTION)
    assert ("removed from the config" if "removed" in how else "no longer lets us act") in status.reason
    assert "cleared" not in world.story(machine)


@pytest.mark.parametrize("how", CHANGES)
@pytest.mark.parametrize(("verb", "choice"), [("return", {}), ("cancel", {"lift_cordon": True})])
def test_a_person_can_return_it(how, verb, choice):
    world, machine = changed(how)
    world.decide(machine, verb, **choice)
    world.until(lambda: not machine.cordoned)


def test_a_fault_that_we_were_never_to_act_on_does_not_keep_a_repaired_node_out():
    world = World(faults={"fan": FAN}, consent={"default": "auto", "faults": {"fan": "notify"}})
    machine = world.fleet[0]
    world.inject(machine, "fan", gpu=None, cured_by=None)
    world.inject(machine, "xid-79")
    world.run("15m")
    assert (machine.actions, machine.cordoned) == (["reboot"], False)


def test_a_warning_that_the_config_made_critical_and_then_dropped_has_not_cleared():
    world = World(faults={"fan": FAN | {"ladder": ["notify"]}})
    machine = world.fleet[0]
    world.inject(machine, "fan", gpu=None, cured_by=None)
    world.reach(machine, Phase.WATCHING)
    world.configure(faults={"fan": FAN})
    world.reach(machine, Phase.AWAITING_APPROVAL)
    world.configure(faults={})
    del machine.faults["fan"]
    world.run("20m")
    assert (machine.cordoned, "removed from the config" in world.status(machine).reason) == (True, True)


def test_a_fault_that_is_only_recorded_and_comes_back_with_the_boot_stays_on_record():
    world = World(consent={"default": "notify"})
    machine = world.fleet[0]
    world.inject(machine, "xid-48", signal="agent", cured_by=None, recurs_after=0)
    world.run("5m")
    machine.reboot(world.now)
    world.run("10m")
    assert [item.fault for it in world.open_repairs() for item in it.status.confirmed][:1] == ["xid-48"]
