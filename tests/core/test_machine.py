"""A state machine throws faults, outages, crashes and people at the world. The world checks the promises."""

from dataclasses import replace
from datetime import timedelta

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule, run_state_machine_as_test

from remediator.analysis.world.hardware import EXPORTER_LABEL
from remediator.core.model.cluster import HOLD_LABEL, KURED_ANNOTATION
from remediator.core.model.record import MAX_DECISIONS, Permission, Phase
from tests.core.world import TICK, World

NODES = 5
OTHER_FAULTS = ["remap-pending", "driver-asks-reboot", "remap-failed", "xid-94", "host-memory-failed"]
HANDS_OFF = ("hold", "silence", "pause", "kured")
OUTAGES = ("prometheus", "alertmanager", "webhook", "exporter", "kubelet", "images", "patches")

# Most of the action is on one node, so that things collide.
nodes = st.sampled_from([0, 0, 0, 0, 1, 2])
faults = st.fixed_dictionaries(
    {
        "name": st.sampled_from(2 * ["xid-48", "xid-79"] + OTHER_FAULTS),
        "gpu": st.sampled_from([0, 1]),
        "signal": st.sampled_from(["gauge", "count", "sticky", "blip", "agent"]),
        "cured_by": st.sampled_from(["reset-gpu", "reboot", None]),
        "recurs_after": st.sampled_from([3, 0, 60]),
    }
).map(lambda fault: fault | {"gpu": None} if fault["name"] == "host-memory-failed" else fault)
pods = st.fixed_dictionaries(
    {
        "gpus": st.sampled_from([(0,), (3,), (), (), (1, 2)]),
        "owner": st.sampled_from(["Job", "Job", None, "DaemonSet"]),
        "budget": st.sampled_from([None, None, "the budget training allows no disruption"]),
        "replicas": st.sampled_from([None, None, 3]),
        "grace": st.sampled_from([20, 20, 120]).map(lambda seconds: timedelta(seconds=seconds)),
        "gang_gpus": st.sampled_from([None, None, None, 64]),
    }
).map(lambda pod: pod | {"pod": {"labels": {"ray.io/cluster": "train"}}} if pod["gang_gpus"] else pod)
skews = st.sampled_from([0, 0, -45, 180, -600, 5]).map(lambda seconds: timedelta(seconds=seconds))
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
AT_WORK = [Phase.QUEUED, Phase.DRAINING, Phase.REPAIRING, Phase.VALIDATING]
phases = st.sampled_from(2 * AT_WORK + [phase for phase in Phase if not phase.ended])
# A second fault changes the plan, and matters most if a pod has landed under the first.
mishaps = st.lists(
    st.tuples(st.just("second_fault"), faults)
    | st.tuples(st.just("pod_lands"), pods)
    | st.tuples(st.just("outside_reboot"), st.booleans())
    | st.tuples(st.just("exporter_restarts"), st.sampled_from([0, 3]))
    | st.tuples(st.just("kubelet_blinks"), st.booleans()),
    min_size=1,
    max_size=3,
    unique_by=lambda mishap: mishap[0],
)
idles = st.sampled_from([{"deadline": "3m"}, {"deadline": "3m", "onDeadline": "proceed"}, {"wait": False}])
FREEZE = {"maintenance": {"freezes": [{"from": "2027-03-01", "to": "2027-03-01T12:15"}]}}
others = st.sampled_from([{}, {}, {"unattended": True}, FREEZE, FREEZE | {"unattended": True}])
# What happens after each rule: no time at all, a controller that gets in only a round or two, or a good while.
pauses = st.sampled_from([(3, None), (0, None), (1, 1), (1, 2), (1, None), (6, None), (15, None)])


class Fleet(RuleBasedStateMachine):
    @initialize(
        consent=consents,
        limit=limits,
        idle=idles,
        other=others,
        work=st.lists(pods, min_size=1, max_size=3),
        skew=skews,
        fault=faults,
        phase=phases,
        mishaps=st.just([]) | mishaps,
        then=pauses,
    )
    def install(self, consent, limit, idle, other, work, skew, fault, phase, mishaps, then):
        self.world = World(NODES, consent=consent, limits=limit, idle=idle, **other)
        self.machine(0).skew = skew
        for pod in work:
            self.start_pod(0, pod, (1, None))
        self.fault(0, fault, (1, None) if mishaps else then)
        if mishaps:
            self.disturb(phase, fault, work[0], mishaps, then)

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

    @rule(node=nodes, turns=st.integers(2, 6), ticks=st.sampled_from([2, 8]))
    def faults_alternate(self, node, turns, ticks):
        """The node is ill without a break, for a reason that keeps changing."""
        fault = None
        for turn in range(turns):
            if fault:
                self.world.clear(fault)
            fault = self.world.inject(self.machine(node), ("remap-pending", "driver-asks-reboot")[turn % 2])
            self.go_on((ticks, None))

    @rule(phase=phases, fault=faults, pod=pods, mishaps=mishaps, then=pauses)
    def disturb(self, phase, fault, pod, mishaps, then):
        self.help_along_to(phase, fault, pod, None)
        for what, detail in mishaps:
            getattr(self, what)(self.machine(0), detail)
        self.go_on(then)

    def second_fault(self, machine, fault):
        self.world.inject(machine, **fault)

    def pod_lands(self, machine, pod):
        self.start_pod(0, pod, (0, None))

    def outside_reboot(self, machine, operator_uncordons):
        machine.reboot(self.world.now)
        if operator_uncordons:
            self.world.until(lambda: machine.node.ready)
            machine.uncordon()

    def exporter_restarts(self, machine, down_for):
        machine.exporter_up = False
        self.go_on((down_for, None))
        machine.restart_exporter(self.world.now)
        machine.exporter_up = True

    def kubelet_blinks(self, machine, unwatched):
        if unwatched:
            self.world.stop()
        for down in (True, False):
            self.set_outage("kubelet", down, machine)
            self.go_on((2, None))
        if unwatched:
            self.world.restart()

    @rule(node=nodes, then=pauses)
    def evicted_pods_come_back(self, node, then):
        """Their replacements tolerate the cordon."""
        machine = self.machine(node)
        for work in [work for work in machine.work.values() if work.pod.gone_by and work.pod.owner]:
            machine.finish(work)
            self.world.tick(timedelta(seconds=1), rounds=1)
            gpus = [machine.uuids.index(uuid) for uuid in work.uuids]
            new = machine.start_pod(f"{work.pod.name}-again", self.world.now, gpus, replicas=work.replicas)
            new.pod = replace(new.pod, owner=work.pod.owner)
        self.go_on(then)

    @rule(node=nodes, then=pauses)
    def hit_pods_crash(self, node, then):
        for work in self.machine(node).work.values():
            if work.hit:
                work.change(conditions=frozenset())
        self.go_on(then)

    @rule(node=nodes, skew=skews, then=pauses)
    def clock_is_set(self, node, skew, then):
        self.machine(node).skew = skew
        self.go_on(then)

    @rule(node=nodes, restart=st.booleans(), then=pauses)
    def ended_records_are_deleted(self, node, restart, then):
        for repair in self.world.history(self.machine(node).name):
            if repair.status.phase.ended:
                self.world.delete_record(repair)
        if restart:
            self.world.restart()
        self.go_on(then)

    @rule(node=nodes, then=pauses)
    def mend(self, node, then):
        """A technician fixes a node that we have given up on, sees its readings clean, and asks for its return."""
        if (repair := self.open_repair(node)) and repair.status.stuck:
            for fault in self.machine(node).faults.values():
                self.world.clear(fault)
            self.go_on((2, None))
            self.world.decide(self.machine(node), "return")
        self.go_on(then)

    @rule(pod=pods, fault=faults, then=pauses)
    def restart_becomes_a_repair(self, pod, fault, then):
        """The plan changes while the pod that was hit is still stopping, and the node still takes work."""
        machine = self.machine(1)
        self.start_pod(1, {"gpus": (0,), "grace": timedelta(minutes=2)}, (1, None))
        self.fault(1, {"name": "xid-94", "signal": "agent"}, (1, None))
        for _ in range(12):
            if not machine.evicted:
                self.world.tick()
        self.start_pod(1, pod, (0, None))
        self.fault(1, fault, then)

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
            elif repair.status.stuck:
                self.mend(0, (0, None))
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
        world.run("4m", step="20s")  # so that the last move has its consequences
        world.configure(mode="enforce", consent={"default": "auto"}, limits={"maxUnavailable": NODES, "cooldown": "0"})
        for machine in map(self.machine, range(NODES)):
            for part in OUTAGES:
                self.set_outage(part, False, machine)
            for what in HANDS_OFF:
                self.set_hands_off(what, False, machine)
            machine.work.clear()
            machine.skew = timedelta()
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
            assert machine.node.our_changes is None
            assert machine.node.labels[EXPORTER_LABEL] == "true"
            assert not machine.node.annotations


@pytest.mark.parametrize("runs", [70, pytest.param(1000, marks=[pytest.mark.long, pytest.mark.timeout(1800)])])
def test_the_promises_hold_whatever_happens(runs):
    run_state_machine_as_test(Fleet, settings=settings(max_examples=runs, stateful_step_count=20))
