"""A state machine throws faults, outages, crashes and people at the world. The world checks the promises."""

import os
from datetime import timedelta

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

from remediator.analysis.world.hardware import EXPORTER_LABEL
from remediator.core.cluster import HOLD_LABEL, KURED_ANNOTATION
from remediator.core.record import MAX_DECISIONS, Permission, Phase
from tests.core.world import TICK, World

NODES = 5
HANDS_OFF = ("hold", "silence", "pause", "kured")
OUTAGES = ("prometheus", "alertmanager", "webhook", "exporter", "kubelet", "images", "patches")

# Most of the action is on one node, so that things collide.
nodes = st.sampled_from([0, 0, 0, 0, 1, 2])
faults = st.fixed_dictionaries(
    {
        "name": st.sampled_from(["xid-48", "xid-79", "remap-pending", "driver-asks-reboot", "remap-failed", "xid-94"]),
        "gpu": st.sampled_from([0, 1]),
        "signal": st.sampled_from(["gauge", "sticky", "blip", "agent"]),
        "cured_by": st.sampled_from(["reset-gpu", "reboot", None]),
    }
)
pods = st.fixed_dictionaries(
    {
        "gpus": st.sampled_from([(0,), (3,), (), (1, 2)]),
        "owner": st.sampled_from(["Job", "Job", None, "DaemonSet"]),
        "budget": st.sampled_from([None, None, "the budget training allows no disruption"]),
        "replicas": st.sampled_from([None, None, 3]),
    }
)
consents = st.sampled_from(
    [
        {"default": "auto"},
        {"default": "approve"},
        {"default": "auto", "actions": {"reboot": "approve"}},
        {"default": "auto", "xids": {"79": "approve", "48": "notify"}, "faults": {"remap-pending": "ignore"}},
    ]
)
limits = st.sampled_from(
    [
        {"maxUnavailable": 2, "settle": "20s", "cooldown": "1m"},
        {"maxUnavailable": 1},
        {"maxUnavailable": 3, "settle": "20s", "maxDisrupting": 1, "actionsPerHour": 2, "maxAttempts": 2},
    ]
)
phases = st.sampled_from([Phase.QUEUED, Phase.DRAINING, Phase.REPAIRING, Phase.VALIDATING])
idles = st.sampled_from([{"deadline": "3m"}, {"deadline": "3m", "onDeadline": "proceed"}, {"wait": False}])
# What happens after each rule: no time at all, a controller that gets in only a round or two, or a good while.
pauses = st.sampled_from([(3, None), (0, None), (1, 1), (1, 2), (1, None), (6, None), (15, None)])


class Fleet(RuleBasedStateMachine):
    @initialize(
        consent=consents,
        limit=limits,
        idle=idles,
        work=st.lists(pods, min_size=1, max_size=3),
        fault=faults,
        then=pauses,
    )
    def install(self, consent, limit, idle, work, fault, then):
        self.world = World(NODES, consent=consent, limits=limit, idle=idle)
        for pod in work:
            self.start_pod(0, pod, (1, None))
        self.fault(0, fault, then)

    def machine(self, index):
        return self.world.machines.get(f"n{index}") or self.world.recreate(self.world.fleet[index])

    def open_repair(self, index):
        repairs = [
            repair for repair in self.world.open_repairs() if repair.spec.node_uid == self.machine(index).node.uid
        ]
        return next((repair for repair in repairs if len(repair.spec.decisions) < MAX_DECISIONS), None)

    def go_on(self, then):
        ticks, rounds = then
        for _ in range(ticks):
            self.world.tick(rounds=rounds)

    @rule(node=nodes, fault=faults, then=pauses)
    def fault(self, node, fault, then):
        self.world.inject(self.machine(node), **fault)
        self.go_on(then)

    @rule(fault=faults, then=pauses)
    def storm(self, fault, then):
        for index in range(1, 4):
            self.world.inject(self.machine(index), **fault)
        self.go_on(then)

    @rule(node=nodes, then=pauses)
    def states_end(self, node, then):
        for fault in self.machine(node).faults.values():
            if fault.signal == "state":
                self.world.clear(fault)
        self.go_on(then)

    @rule(node=nodes, name=st.sampled_from(["xid-79", "remap-pending", "gpu-hot"]), then=pauses)
    def false_alert(self, node, name, then):
        self.world.alert(self.machine(node), name)
        self.go_on(then)

    @rule(node=nodes, pod=pods, then=pauses)
    def start_pod(self, node, pod, then):
        machine = self.machine(node)
        taken = {uuid for work in machine.work.values() for uuid in work.uuids}
        if not taken & {machine.uuids[index] for index in pod["gpus"]}:
            # A second later, so that it is newer than whatever came before.
            self.world.tick(timedelta(seconds=1), rounds=1)
            machine.start_pod(f"pod-{self.world.now:%H%M%S}", self.world.now + timedelta(seconds=0.5), **pod)
            self.world.tick(timedelta(seconds=1), rounds=1)
        self.go_on(then)

    @rule(node=nodes, then=pauses)
    def work_ends(self, node, then):
        self.machine(node).work.clear()
        self.go_on(then)

    @rule(minutes=st.sampled_from([2, 12, 35]))
    def time_passes(self, minutes):
        self.world.run(timedelta(minutes=minutes), step=TICK * min(minutes, 12))

    @rule(phase=phases, fault=faults, pod=pods, what=st.sampled_from(HANDS_OFF + OUTAGES), minutes=st.integers(1, 4))
    def interrupt_for_a_while(self, phase, fault, pod, what, minutes):
        self.help_along_to(phase, fault, pod, None)
        switch = self.set_hands_off if what in HANDS_OFF else self.set_outage
        switch(what, True, self.machine(0))
        self.world.run(timedelta(minutes=minutes))
        switch(what, False, self.machine(0))

    @rule(phase=phases, fault=faults, pod=pods, rounds=st.sampled_from([1, None]))
    def help_along_to(self, phase, fault, pod, rounds):
        """Without this, few runs would be disturbed in the middle of an attempt."""
        if self.open_repair(0) is None:
            self.start_pod(0, pod, (0, None))
            self.fault(0, fault, (1, None))
        for _ in range(30):
            repair = self.open_repair(0)
            if repair is None or repair.status.phase is phase:
                return
            if repair.status.phase in (Phase.AWAITING_APPROVAL, Phase.WAITING_FOR_IDLE):
                self.world.approve(self.machine(0), Permission.INTERRUPT)
            self.world.tick(rounds=rounds)

    @rule(part=st.sampled_from(OUTAGES), down=st.booleans(), then=pauses)
    def outage(self, part, down, then):
        self.set_outage(part, down, self.machine(0))
        self.go_on(then)

    def set_outage(self, part, down, machine):
        world = self.world
        if part == "kubelet":
            if machine.booting_since is None:
                machine.set_ready(not down, world.now)
            return
        owner, switch, value = {
            "prometheus": (world.monitoring, "up", not down),
            "alertmanager": (world, "alertmanager_up", not down),
            "webhook": (world, "webhook_up", not down),
            "exporter": (machine, "exporter_up", not down),
            "images": (machine, "starts_jobs", not down),
            "patches": (world, "node_writes_fail", down),
        }[part]
        setattr(owner, switch, value)

    @rule(writes=st.integers(0, 4), down_for=st.sampled_from([0, 2, 20]), then=pauses)
    def crash(self, writes, down_for, then):
        self.world.crash_before = self.world.writes + writes
        for _ in range(12):
            if self.world.driver:
                self.world.tick()
        self.world.stop()
        self.world.run(TICK * down_for)
        self.world.restart()
        self.go_on(then)

    @rule(
        node=nodes,
        allows=st.sets(st.sampled_from([Permission.INTERRUPT, Permission.DELETE_DEAD_PODS])),
        action=st.sampled_from([None, None, None, "reboot", "reset-gpu", "quarantine", "replace"]),
        then=pauses,
    )
    def approve(self, node, allows, action, then):
        if self.open_repair(node):
            self.world.approve(self.machine(node), *allows, action=action)
        self.go_on(then)

    @rule(node=nodes, verb=st.sampled_from(["reject", "cancel"]), lift=st.booleans(), then=pauses)
    def stop(self, node, verb, lift, then):
        if self.open_repair(node):
            self.world.decide(self.machine(node), verb, lift_cordon=lift)
        self.go_on(then)

    @rule(node=nodes, edit=st.sampled_from(["uncordon", "cordon", "reboot", "delete", "recreate"]), then=pauses)
    def by_hand(self, node, edit, then):
        world, machine = self.world, self.machine(node)
        {
            "uncordon": lambda: world.uncordon(machine),
            "cordon": machine.cordon,
            "reboot": lambda: machine.reboot(world.now),
            "delete": lambda: world.delete(machine),
            "recreate": lambda: world.recreate(machine),
        }[edit]()
        self.go_on(then)

    @rule(what=st.sampled_from(HANDS_OFF), on=st.booleans(), then=pauses)
    def hands_off(self, what, on, then):
        self.set_hands_off(what, on, self.machine(0))
        self.go_on(then)

    def set_hands_off(self, what, on, machine):
        if what == "hold":
            machine.label(HOLD_LABEL, "yes" if on else None)
        elif what == "silence":
            self.world.silences = [{"node": machine.name}] if on else []
        elif what == "pause":
            self.world.pause(on)
        else:
            others = {key: value for key, value in machine.node.annotations.items() if key != KURED_ANNOTATION}
            machine.change(annotations=others | ({KURED_ANNOTATION: "now"} if on else {}))

    @precondition(lambda self: self.world.control.status.trips)
    @rule(then=pauses)
    def reset_breaker(self, then):
        self.world.reset_breaker()
        self.go_on(then)

    @rule(
        change=st.one_of(
            st.fixed_dictionaries({"mode": st.sampled_from(["shadow", "enforce"])}),
            st.fixed_dictionaries({"consent": consents}),
            st.fixed_dictionaries({"limits": limits}),
        ),
        then=pauses,
    )
    def reconfigure(self, change, then):
        self.world.configure(**change)
        self.go_on(then)

    def teardown(self):
        """Once everything works again and people answer, every repair ends, and leaves nothing behind."""
        if not hasattr(self, "world"):
            return
        world = self.world
        world.configure(mode="enforce", consent={"default": "auto"}, limits={"maxUnavailable": NODES, "cooldown": "0"})
        for machine in map(self.machine, range(NODES)):
            for part in OUTAGES:
                self.set_outage(part, False, machine)
            for what in HANDS_OFF:
                self.set_hands_off(what, False, machine)
            machine.work.clear()
            for fault in machine.faults.values():
                world.clear(fault)
        for _ in range(60):
            world.tick(TICK * 6)
            if not world.open_repairs():
                break
            if world.control.status.trips:
                world.reset_breaker()
            for index in range(NODES):
                if (repair := self.open_repair(index)) and repair.status.waits_on_person:
                    world.approve(self.machine(index))
        assert {repair.status.phase for repair in world.open_repairs()} <= {Phase.WATCHING}, [
            repair.status.reason for repair in world.open_repairs()
        ]
        assert not world.control.status.slots
        for machine in world.machines.values():
            assert machine.node.ledger is None
            assert machine.node.labels[EXPORTER_LABEL] == "true"
            assert not machine.node.annotations


TestFleet = Fleet.TestCase
TestFleet.settings = settings(max_examples=int(os.environ.get("MACHINE_EXAMPLES", "100")), stateful_step_count=20)
