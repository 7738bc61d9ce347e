"""A fleet, its monitoring, its people and a controller, in memory and in simulated time.

Every effect is checked against the promises as it happens, so each scenario tests them as well as its own point.
"""

import json
from datetime import UTC, datetime, timedelta
from functools import cache

from remediator.config.model import Config
from remediator.config.policies import Policies
from remediator.core.evidence import HISTORY
from remediator.core.faults import ActionName, FaultKind
from remediator.core.findings import is_repeat
from remediator.core.fleet import FleetControl, Order
from remediator.core.record import Decision, Finding, Permission, Repair, RepairSpec, derived_name
from remediator.core.spent import unanswered
from remediator.core.values import parse_duration
from tests.core.driver import Crash, Driver
from tests.core.hardware import Fault, Machine
from tests.core.monitoring import Monitoring
from tests.core.promises import Promises

START = datetime(2027, 3, 1, 12, tzinfo=UTC)  # a Monday
TICK = timedelta(seconds=10)
AUTO = {"default": "auto"}

_ADDRESSES = {"prometheus": {"url": "http://127.0.0.1:9090"}, "webhook": {"tokenFile": "token"}}
_ALERTS_REPEAT = timedelta(minutes=10)
_MOST_ROUNDS = 40


@cache
def _policies(config):
    return Policies(Config.model_validate(_ADDRESSES | json.loads(config)))


def policies(**config):
    return _policies(json.dumps(config, sort_keys=True))


class World:
    def __init__(self, nodes=3, labels=lambda index: {}, **config):
        self.now, self.config = START, {}
        self.promises = Promises(self)
        self.configure(**{"mode": "enforce", **config})
        self.fleet = [Machine.new(f"n{at}", START - timedelta(days=30), labels(at)) for at in range(nodes)]
        self.machines = {machine.name: machine for machine in self.fleet}
        self.monitoring = Monitoring(self.policies.catalog, START)
        self.control = FleetControl()
        self.repairs, self.jobs, self.events = {}, {}, []
        self.silences, self.stranded = [], set()
        self.alertmanager_up, self.webhook_up, self.node_writes_fail = True, True, False
        self.writes, self.crash_before = 0, None
        self.driver = Driver(self)
        self._delivered = {}
        self.run("30s")

    # The passing of time

    def run(self, duration, step=TICK):
        until = self.now + parse_duration(duration)
        while self.now < until:
            self.tick(parse_duration(step))

    def until(self, condition, within="30m", step=TICK, rounds=None):
        deadline = self.now + parse_duration(within)
        while not condition():
            assert self.now < deadline, [(r.name, r.status.phase, r.status.reason) for r in self.repairs.values()]
            self.tick(parse_duration(step), rounds)

    def reach(self, machine, phase, within="30m", step=TICK):
        """Runs until the machine's newest repair is in this phase, and returns its status."""
        self.until(lambda: self.history(machine.name) and self.status(machine).phase == phase, within, step)
        return self.status(machine)

    def tick(self, step=TICK, rounds=None):
        self.now += step
        for machine in self.machines.values():
            machine.advance(self.now)
        for job in self.jobs.values():
            if self.machines.get(job.machine.name) is job.machine:
                job.advance(self.now, self.promises.acting)
        self.monitoring.evaluate(self.machines.values(), self.now)
        self._deliver_alerts()
        self.think(rounds)

    def think(self, rounds=None):
        """Lets the controller work until it has nothing left to do, or for so many rounds."""
        try:
            for _ in range(rounds or _MOST_ROUNDS):
                if self.driver is None:
                    return
                if not self.driver.round():
                    self.promises.at_rest()
                    return
            assert rounds, "the controller never comes to rest"
        except Crash:
            self.stop()

    # The controller's process

    def configure(self, **config):
        self.config |= config
        self.policies = policies(**self.config)
        self.promises.configured()

    def policy(self, node):
        return self.policies.for_node(node)

    def write(self):
        if self.writes == self.crash_before:
            raise Crash
        self.writes += 1

    def stop(self):
        self.driver, self.crash_before = None, None

    def restart(self):
        self.driver = Driver(self)
        verifying = any(map(unanswered, self.open_repairs()))
        self.monitoring.forget(self.now, HISTORY if verifying else timedelta(hours=1))

    # The records

    def history(self, name):
        return [repair for repair in self.repairs.values() if repair.spec.node_name == name]

    def repair(self, machine):
        return self.history(machine.name)[-1]

    def status(self, machine):
        return self.repair(machine).status

    def story(self, machine):
        return "\n".join(entry.message for entry in self.status(machine).timeline)

    def open_repairs(self):
        return [repair for repair in self.repairs.values() if not repair.status.phase.ended]

    def last_ended(self, name):
        return next((repair.status for repair in reversed(self.history(name)) if repair.status.phase.ended), None)

    def machine_of(self, repair):
        machine = self.machines.get(repair.spec.node_name)
        return machine if machine and machine.node.uid == repair.spec.node_uid else None

    def reminders(self):
        return [event for _, _, event in self.events if event.reason == "Reminder"]

    def record(self, machine, findings):
        own = [repair for repair in self.history(machine.name) if repair.spec.node_uid == machine.node.uid]
        if own and not own[-1].status.phase.ended:
            repair = own[-1]
        else:
            name = derived_name(machine.name, machine.node.uid, len(own) + 1)
            spec = RepairSpec(node_name=machine.name, node_uid=machine.node.uid)
            repair = Repair(name=name, uid=name, created=self.now, spec=spec)
        held = repair.spec.findings
        if new := [finding for finding in findings if all(finding.key != old.key for old in held)]:
            self.writes += 1
            self.repairs[repair.name] = repair.but(spec=repair.spec.but(findings=(*held, *new)))

    # Faults and alerts

    def inject(self, machine, name, gpu=0, signal="gauge", cured_by="reset-gpu", **facts):
        state = self.policies.catalog.remedy(name).kind is FaultKind.STATE
        uuid = None if gpu is None else machine.uuids[gpu]
        fault = Fault(name, uuid, "state" if state else signal, cured_by and ActionName(cured_by), **facts)
        fault = machine.faults.setdefault(fault.key, fault)
        fault.occur(self.now)
        for work in machine.work.values():
            work.hit |= uuid in work.uuids
        return fault

    def clear(self, fault):
        fault.active = fault.showing = False
        fault.recurs_in = None

    def alert(self, machine, fault, uuid=None, since=None):
        finding = Finding(fault=fault, uuid=uuid, since=since or self.now, received_at=self.now)
        ended = [repair for repair in self.history(machine.name) if repair.status.phase.ended]
        if self.policy(machine.node).heeded(fault) and not is_repeat(finding, ended):
            self.record(machine, [finding])

    def silence(self, labels):
        return next(("by ana" for matchers in self.silences if matchers.items() <= labels.items()), None)

    def _deliver_alerts(self):
        if not (self.driver and self.webhook_up and self.alertmanager_up and self.monitoring.up):
            return
        for machine in self.machines.values():
            for fault in machine.faults.values():
                if machine.reported != self.now or fault.clean_readings or not self.policies.manages(machine.node):
                    continue
                since = fault.shown_anew + self.policies.catalog.remedy(fault.name).sustained
                alert = machine.name, fault.key, since
                silenced = self.silence({"node": machine.name, "fault": fault.name})
                if self._delivered.get(alert, since) <= self.now and not silenced:
                    self._delivered[alert] = self.now + _ALERTS_REPEAT
                    self.alert(machine, fault.name, fault.uuid, since)

    # People

    def decide(self, machine, verb, by="ana", **choice):
        repair = self.repair(machine)
        shown = repair.status.plan
        decision = Decision(**{"plan": shown.id if shown else "", **choice}, verb=verb, by=by, at=self.now)
        self.promises.decided(decision, repair, machine)
        self.repairs[repair.name] = repair.but(spec=repair.spec.but(decisions=(*repair.spec.decisions, decision)))

    def approve(self, machine, *allows, **choice):
        """As the command does it: whatever is being asked, except to break a budget."""
        asked = set(self.status(machine).asks) - {Permission.DELETE_DEAD_PODS}
        self.decide(machine, "approve", allows=sorted({*asked, *allows}), **choice)

    def uncordon(self, machine):
        self.promises.uncordoned(machine)
        machine.uncordon()

    def pause(self, paused=True):
        self._order(paused=Order(by="ana", at=self.now, reason="an incident") if paused else None)

    def reset_breaker(self):
        self._order(breaker_reset=Order(by="ana", at=self.now))

    def _order(self, **change):
        self.control = self.control.but(spec=self.control.spec.but(**change))

    def delete(self, machine):
        del self.machines[machine.name]

    def recreate(self, machine):
        labels = {key: value for key, value in machine.node.labels.items() if key in ("pool", "rack")}
        self.machines[machine.name] = Machine.new(machine.name, self.now, labels)
        return self.machines[machine.name]
