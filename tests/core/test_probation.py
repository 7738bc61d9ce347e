"""Which returned nodes go on probation, what extends it, and how it ends."""

from datetime import timedelta

import pytest

from remediator.core.lifecycle.context import Context
from remediator.core.model.cluster import HOLD_LABEL
from remediator.core.model.faults import ActionName
from remediator.core.model.observed import Observed
from remediator.core.model.record import Phase, Successor
from remediator.core.model.values import format_time
from remediator.core.node import probation
from remediator.core.node.desired import AVOID_TAINT
from tests.core import world as worlds
from tests.core.world import AUTO

PERIOD = timedelta(hours=2)


class World(worlds.World):
    """With the leader's chore, which the reconciler does not run."""

    def tick(self, *args):
        super().tick(*args)
        for machine in self.machines.values() if self.driver else ():
            node = machine.node
            machine.node = probation.reviewed(node, self.history(node.name), self.control, self.policy(node), self.now)


def one_machine(**config):
    world = World(1, **{"consent": AUTO, "validation": {"probation": "2h"}, **config})
    return world, world.fleet[0]


def returned(**config):
    world, machine = one_machine(**config)
    world.inject(machine, "xid-48")
    world.reach(machine, Phase.SUCCEEDED)
    return world, machine, world.now + PERIOD


def end_of(machine):
    return probation.ends_at(machine.node)


def wait(world, duration):
    world.run(duration, step="2m")


def test_it_is_off_by_default():
    _, machine, _ = returned(validation={})
    assert (machine.node.taints, probation.note(machine.node)) == ((), None)


def test_it_begins_with_the_uncordon_outlasts_the_record_and_the_process_and_ends_on_time():
    world, machine = one_machine()
    world.inject(machine, "xid-48")
    world.until(lambda: machine.cordoned)
    world.until(lambda: not machine.cordoned or machine.node.taints, rounds=1)
    end = world.now + PERIOD
    assert (machine.cordoned, end_of(machine), machine.node.our_changes) == (False, end, None)
    status = world.reach(machine, Phase.SUCCEEDED)
    assert status.request is None
    assert all(f"on probation until {format_time(end)}" in it for it in (status.reason, probation.note(machine.node)))
    world.stop()
    world.delete_record(world.repair(machine))
    world.restart()
    world.until(lambda: not machine.node.taints, "3h", step="2m")
    assert end <= world.now < end + timedelta(minutes=2)


def test_a_plugin_restart_earns_none():
    world, machine = one_machine()
    world.inject(machine, "xid-63")
    assert [it.action for it in world.reach(machine, Phase.SUCCEEDED).attempts] == ["restart-plugin"]
    assert machine.node.taints == ()


@pytest.mark.parametrize("ending", ["cleared", "cancelled", "rebooted by hand"])
def test_of_the_repairs_in_which_we_did_nothing_only_a_reboot_by_hand_earns_one(ending):
    world, machine = one_machine(consent={"default": "approve"})
    fault = world.inject(machine, "remap-pending" if ending == "cleared" else "xid-48")
    world.reach(machine, Phase.AWAITING_APPROVAL)
    assert machine.cordoned
    if ending == "cleared":
        world.clear(fault)
    elif ending == "cancelled":
        world.decide(machine, "cancel", lift_cordon=True)
    else:
        machine.reboot(world.now)
    world.until(lambda: not machine.cordoned)
    assert bool(end_of(machine)) == (ending == "rebooted by hand")


def test_a_node_that_a_person_returns_gets_one():
    world, machine = one_machine()
    fault = world.inject(machine, "xid-79", cured_by=None)
    world.reach(machine, Phase.NEEDS_ATTENTION, "2h")
    world.clear(fault)
    world.decide(machine, "return")
    world.until(lambda: not machine.cordoned, "2h")
    assert end_of(machine) == world.now + PERIOD


@pytest.mark.parametrize(("action", "marked"), [(ActionName.REPLACE, False), (ActionName.REPROVISION, True)])
def test_a_successor_gets_one_unless_it_is_a_replacement(action, marked):
    world, machine = one_machine()
    world.inject(machine, "xid-48")
    status, node = world.reach(machine, Phase.VALIDATING), machine.node
    status = status.replace(
        attempts=(status.attempts[0].replace(action=action),),
        successor=Successor(name=node.name, uid=node.uid, cordon=True),
    )
    repair = world.repair(machine).replace(status=status)
    ctx = Context.of(repair, node, Observed(node=node), None, world.policy(node), world.now)
    assert bool(probation.ends_at(probation.begun(ctx, node))) == marked


@pytest.mark.parametrize(("meanwhile", "marked"), [("pause", True), ("shadow", False)])
def test_a_return_during_a_pause_gets_one_and_none_in_shadow_mode(meanwhile, marked):
    world, machine = one_machine(checks={"enabled": False})
    world.inject(machine, "xid-48")
    world.reach(machine, Phase.VALIDATING)
    HANDS_OFF[meanwhile](world, machine)
    world.until(lambda: not machine.cordoned)
    assert bool(end_of(machine)) == marked


@pytest.mark.parametrize(("fault", "extends"), [("xid-94", True), ("xid-13", False), ("xid-45", False)])
def test_a_warning_extends_it_to_the_full_time_only_if_it_blames_the_hardware(fault, extends):
    world, machine, end = returned()
    wait(world, "30m")
    world.inject(machine, fault, gpu=1)
    world.run("3m")
    (item,) = (it for it in world.status(machine).evidence if it.fault == fault and it.confirmed_at)
    assert (end_of(machine), machine.cordoned) == (item.occurred_at + PERIOD if extends else end, False)


def test_a_false_alarm_extends_nothing():
    world, machine, end = returned()
    wait(world, "10m")
    world.alert(machine, "xid-79")
    world.reach(machine, Phase.DISMISSED)
    assert end_of(machine) == end


def test_a_lasting_fault_keeps_it_with_few_writes_and_the_degraded_taint_comes_and_goes_beside_it():
    world, machine, end = returned(faults={"gpu-slow": {"avoid": True}})
    fault, ends = world.inject(machine, "gpu-slow"), set()
    while world.now < end + timedelta(minutes=30):
        wait(world, "2m")
        ends.add(end_of(machine))
    assert (None in ends, len(ends) <= 3, AVOID_TAINT in machine.node.taints) == (False, True, True)
    world.clear(fault)
    world.until(lambda: AVOID_TAINT not in machine.node.taints, step="1m")
    end = world.now + PERIOD
    world.reach(machine, Phase.DISMISSED, "2h", step="2m")
    assert end_of(machine) == end


def test_a_second_repair_starts_it_afresh():
    world, machine, _ = returned()
    wait(world, "1h")
    world.inject(machine, "xid-79", gpu=1)
    world.until(lambda: machine.cordoned)
    world.until(lambda: not machine.cordoned)
    assert (end_of(machine), len(machine.node.taints)) == (world.now + PERIOD, 1)


def test_a_taint_that_a_person_removed_is_not_put_back():
    world, machine, _ = returned()
    machine.change(taints=())
    world.inject(machine, "xid-94", gpu=1)
    world.run("3m")
    assert (len(world.history(machine.name)), machine.node.taints) == (2, ())


@pytest.mark.parametrize("form", [{}, {"value": "mine"}, {"value": "20200101T000000Z", "effect": "NoSchedule"}])
def test_a_persons_taint_with_our_key_is_neither_lifted_nor_doubled(form):
    world, machine = one_machine()
    machine.change(taints=(theirs := {"key": probation.KEY, "effect": probation.EFFECT} | form,))
    world.inject(machine, "xid-48")
    world.reach(machine, Phase.SUCCEEDED)
    assert machine.node.taints == (theirs,)


HANDS_OFF = {
    "pause": lambda world, machine: world.pause(),
    "hold": lambda world, machine: machine.label(HOLD_LABEL, "true"),
    "shadow": lambda world, machine: world.configure(mode="shadow"),
    "unmanaged": lambda world, machine: world.configure(nodes={"selector": "pool=other"}),
}


@pytest.mark.parametrize("why", HANDS_OFF)
def test_it_comes_off_on_time_where_nothing_else_is_touched(why):
    world, machine, _ = returned(validation={"probation": "10m"})
    end = end_of(machine)
    HANDS_OFF[why](world, machine)
    world.until(lambda: not machine.node.taints, step="1m")
    assert world.now == end


@pytest.mark.parametrize(("why", "kept"), [("pause", True), ("hold", True), ("shadow", False)])
def test_an_extension_waits_for_a_pause_or_a_hold_and_shadow_mode_has_none(why, kept):
    world, machine, end = returned()
    HANDS_OFF[why](world, machine)
    wait(world, "110m")
    world.inject(machine, "xid-94", gpu=1)
    wait(world, "14m")
    assert end_of(machine) == (end if kept else None)
    world.pause(False)
    machine.label(HOLD_LABEL, None)
    world.tick()
    assert ((end_of(machine) or end) > world.now + timedelta(minutes=100)) == kept


@pytest.mark.parametrize("minutes", [0, 5])
def test_a_shorter_setting_cuts_it_short(minutes):
    world, machine, _ = returned()
    world.configure(validation={"probation": f"{minutes}m"})
    world.tick()
    assert end_of(machine) == (world.now + timedelta(minutes=minutes) if minutes else None)
