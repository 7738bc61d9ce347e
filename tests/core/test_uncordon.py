"""Who lifted our cordon: a person overrules the repair, and another controller does not."""

import pytest

from remediator.core.model.cluster import HOLD_LABEL
from remediator.core.model.record import Phase
from tests.core.world import World

UPGRADE = "nvidia.com/gpu-driver-upgrade-state"


def waiting(fault="remap-failed", cured_by=None, **config):
    world = World(**config)
    machine = world.fleet[0]
    injected = world.inject(machine, fault, cured_by=cured_by)
    world.reach(machine, Phase.AWAITING_APPROVAL)
    return world, machine, injected


def reboot_and_uncordon(world, machine):
    """The GPU Operator uncordons as its driver starts."""
    machine.reboot(world.now)
    world.until(lambda: machine.node.ready)
    machine.uncordon()
    world.tick()


def test_the_gpu_operators_uncordon_after_an_outside_reboot_does_not_mute_a_fault():
    world, machine, fault = waiting()
    reboot_and_uncordon(world, machine)
    world.run("6h", step="1m")
    assert (fault.showing, machine.cordoned, len(world.repairs)) == (True, True, 1)


def test_each_outside_reboot_gets_its_own_put_back_and_a_second_uncordon_is_a_persons():
    world, machine, _ = waiting()
    for _ in range(3):
        reboot_and_uncordon(world, machine)
        assert machine.cordoned
    world.uncordon(machine)
    world.reach(machine, Phase.CANCELLED)
    assert not machine.cordoned


def test_a_reboot_and_an_uncordon_while_the_controller_is_away_are_put_back_just_once():
    world, machine, _ = waiting()
    world.stop()
    reboot_and_uncordon(world, machine)
    world.restart()
    world.tick()
    assert machine.cordoned
    world.uncordon(machine)
    world.reach(machine, Phase.CANCELLED)
    assert not machine.cordoned


def test_a_node_that_an_outside_reboot_cured_returns_by_validation_and_not_by_the_uncordon():
    world, machine, _ = waiting("xid-79", "reboot")
    reboot_and_uncordon(world, machine)
    assert machine.cordoned
    world.reach(machine, Phase.DISMISSED)
    assert (machine.cordoned, machine.actions) == (False, [])


def test_a_technicians_reboot_does_not_return_a_node_whose_ladder_is_exhausted():
    world, machine, _ = waiting("xid-79")
    world.approve(machine)
    world.reach(machine, Phase.NEEDS_ATTENTION)
    reboot_and_uncordon(world, machine)
    world.run("30m")
    assert (machine.cordoned, world.status(machine).phase) == (True, Phase.NEEDS_ATTENTION)


@pytest.mark.parametrize(("after", "put_back"), [(None, True), ("0", True), ("1m", True), ("5m", False)])
def test_an_uncordon_that_ends_another_controllers_work_is_put_back(after, put_back):
    world, machine, _ = waiting()
    machine.label(UPGRADE, "uncordon-required")
    world.run("10m")
    if after:
        machine.label(UPGRADE, "upgrade-done")
        world.run(after)
    machine.uncordon()
    world.tick()
    machine.label(UPGRADE, "upgrade-done")
    world.run("10m")
    assert (machine.cordoned, world.status(machine).phase.ended) == (put_back, not put_back)


def test_the_uncordon_after_our_reboot_is_put_back_although_validation_has_already_failed():
    world, machine, _ = waiting("xid-79")
    world.approve(machine)
    world.reach(machine, Phase.NEEDS_ATTENTION)
    machine.uncordon()
    world.run("10m")
    assert (machine.cordoned, world.status(machine).phase) == (True, Phase.NEEDS_ATTENTION)


def test_the_uncordon_is_put_back_if_the_repair_opened_on_the_nodes_way_up():
    world = World()
    machine = world.fleet[0]
    machine.reboot(world.now)
    world.run("50s")
    world.inject(machine, "remap-failed", cured_by=None)
    world.until(lambda: machine.cordoned and machine.node.ready)
    machine.uncordon()
    world.run("10m")
    assert machine.cordoned
    world.uncordon(machine)
    world.reach(machine, Phase.CANCELLED)


def test_the_uncordon_is_put_back_if_the_fault_showed_just_as_the_node_was_up():
    world = World()
    machine = world.fleet[0]
    machine.reboot(world.now)
    world.until(lambda: machine.node.ready)
    world.inject(machine, "xid-48")
    world.until(lambda: machine.cordoned)
    machine.uncordon()
    world.run("1m")
    assert machine.cordoned


@pytest.mark.parametrize("hands_off", ["shadow", "hold"])
def test_an_uncordon_that_we_may_not_put_back_does_not_mute_the_fault(hands_off):
    world, machine, _ = waiting()
    if hands_off == "shadow":
        world.configure(mode="shadow")
    else:
        machine.label(HOLD_LABEL, "true")
    reboot_and_uncordon(world, machine)
    world.run("15m", step="30s")
    assert (machine.cordoned, len(world.repairs), len(world.open_repairs())) == (False, 2, 1)


def test_an_uncordon_after_a_restart_of_the_plugin_is_a_persons():
    world = World(consent={"default": "auto"})
    machine = world.fleet[0]
    world.inject(machine, "gpu-withdrawn", gpu=None, cured_by="restart-plugin")
    world.reach(machine, Phase.VALIDATING)
    world.uncordon(machine)
    world.reach(machine, Phase.CANCELLED)
    assert not machine.cordoned


def test_an_uncordon_long_after_an_outside_reboot_is_a_persons():
    world, machine, _ = waiting()
    machine.reboot(world.now)
    world.run("1h", step="20s")
    world.uncordon(machine)
    world.reach(machine, Phase.CANCELLED)
    assert not machine.cordoned


def test_whoever_lifts_their_own_cordon_ends_their_work_and_not_the_repair():
    world = World()
    machine = world.fleet[0]
    machine.cordon()
    world.inject(machine, "xid-79", cured_by=None)
    world.reach(machine, Phase.AWAITING_APPROVAL)
    world.run("1h", step="1m")
    world.uncordon(machine)
    world.run("1h", step="1m")
    assert (machine.cordoned, world.status(machine).phase) == (True, Phase.AWAITING_APPROVAL)
    world.uncordon(machine)
    world.reach(machine, Phase.CANCELLED)
    assert not machine.cordoned
