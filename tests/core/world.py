"""The in-memory world as the scenarios use it: small, in steps of one scrape, with a controller that can die.

Every effect is checked against the promises as it happens, so each scenario tests them as well as its own point.
"""

import json
from datetime import UTC, datetime, timedelta
from functools import cache

from remediator.analysis.world import world
from remediator.analysis.world.controller import Controller
from remediator.analysis.world.hardware import Machine
from remediator.config.model import Config
from remediator.config.policies import Policies
from remediator.core.evidence.handled import unanswered
from remediator.core.evidence.verdicts import HISTORY
from remediator.core.model.cluster import Owner, Pod
from remediator.core.model.faults import WITHDRAWN_FAULT, ActionName, FaultKind
from remediator.core.model.fleet import Order
from remediator.core.model.values import parse_duration
from remediator.core.repair.following import OwnerStatus, Sighting
from tests.core.faults import ScrapedFault, strike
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


class Crash(Exception):
    pass


class Driver(Controller):
    """Does everything in every round, where the live controller waits to be woken."""

    def __init__(self, world):
        super().__init__(world, lambda: None)
        self.results = self._cluster.results

    def round(self):
        """Poll, admit, sweep, and one pass over each repair. False if nothing at all changed."""
        world, cluster, claims = self._world, self._cluster, self._claims
        before = world.writes, dict(claims.requests), dict(cluster.questions), set(cluster.watching)
        cluster.snapshot = world.monitoring.snapshot(world.machines, cluster.questions.values(), world.now)
        claims.grants = dict(self._admit(world.machines, world.open_repairs(), world.policies.fleet))
        self._sweep()
        for name in [*(claims.requests.keys() - world.open.keys()), *world.open]:
            self._reconcile(name)
        return before != (world.writes, claims.requests, cluster.questions, cluster.watching)


class World(world.World):
    def __init__(self, nodes=3, labels=lambda index: {}, **config):
        self.now, self.config = START, {}
        self.promises = Promises(self)
        self.configure(**{"mode": "enforce", **config})
        self.fleet = [Machine.new(f"n{at}", START - timedelta(days=30), labels(at)) for at in range(nodes)]
        super().__init__(self.policies, self.fleet, Monitoring(self.policies.catalog, START), START, self.promises)
        self.webhook_up, self.crash_before = True, None
        self.driver = Driver(self)
        self._delivered = {}
        self.run("30s")

    def pause(self, paused: bool = True) -> None:
        self._order(paused=Order(by="ana", at=self.now, reason="an incident") if paused else None)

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
        self.advance(self.machines.values())
        self.monitoring.evaluate(self.machines.values(), self.now)
        self.promises.ticked()
        self._deliver_alerts()
        for name in list(self.repairs) if self.driver else ():
            self.follow_jobs(name, self.sighting)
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

    def sighting(self, job):
        """Unless a scenario says otherwise, there is room elsewhere, and the job's controller uses it at once."""
        successor = Pod(job.namespace, "successor", "successor", Owner("Job", job.name), {job.gang_key: job.name})
        return Sighting([successor] if job.owner else [], job.owner and OwnerStatus(job.owner, size=1))

    # The controller's process

    def configure(self, **config):
        self.config |= config
        self.policies = policies(**self.config)
        self.promises.configured()

    def write(self):
        if self.writes == self.crash_before:
            raise Crash
        super().write()

    def stop(self):
        self.driver, self.crash_before = None, None

    def restart(self):
        self.driver = Driver(self)
        verifying = any(map(unanswered, self.open_repairs()))
        self.monitoring.forget(self.now, HISTORY if verifying else timedelta(hours=1))

    # The records

    def delete_record(self, repair):
        """Its Jobs and NodeChecks go with it, as their owner."""
        node = repair.spec.node_name
        self.index(self.repairs.pop(repair.name), None)
        for job in [job for job in self.jobs_on(node) if job.job.repair == repair.name]:
            self._jobs_by_node[node].remove(self.jobs.pop(job.job.name))
        self.checks[node] = {
            name: it for name, it in self.checks.get(node, {}).items() if it.spec.repair != repair.name
        }
        self.observer.deleted(repair)

    def story(self, machine):
        return "\n".join(entry.message for entry in self.status(machine).timeline)

    def reminders(self):
        return [event for _, _, event in self.events if event.reason == "Reminder"]

    # Faults and alerts

    def inject(self, machine, name, gpu=0, signal="gauge", cured_by="reset-gpu", **facts):
        state = self.policies.catalog.remedy(name).kind is FaultKind.STATE
        uuid = None if gpu is None else machine.uuids[gpu]
        fault = ScrapedFault(name, uuid, "state" if state else signal, cured_by and ActionName(cured_by), **facts)
        fault = machine.faults.setdefault(fault.key, fault)
        strike(machine, fault, self.now)
        for work in machine.work.values():
            work.hit |= uuid in work.uuids
        return fault

    def ladder(self, machine, fault):
        """The runbook's actions for this fault, lightest first."""
        return self.policies.remedy(fault, machine.node.labels, self.policies.pool_of(machine.node)).ladder

    def clear(self, fault):
        fault.active = fault.showing = False
        fault.recurs_in = None
        for machine in self.machines.values():
            if machine.faults.get(WITHDRAWN_FAULT) is fault:
                machine.stop_plugin(self.now)  # nothing else ends that one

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
                    self.promises.alerted(machine, fault)
                    self.alert(machine, fault.name, fault.uuid, since)

    # People

    def reset_breaker(self):
        self.promises.breaker_reset()
        super().reset_breaker()

    def delete(self, machine):
        del self.machines[machine.name]

    def recreate(self, machine):
        labels = {key: value for key, value in machine.node.labels.items() if key in ("pool", "rack")}
        self.machines[machine.name] = Machine.new(machine.name, self.now, labels)
        return self.machines[machine.name]
