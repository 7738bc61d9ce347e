"""What the cluster holds, and what people can do to it. Whoever owns a World moves its clock."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, Protocol

from remediator.analysis.world.hardware import Machine
from remediator.analysis.world.jobs import NodeJob
from remediator.analysis.world.observer import Observer
from remediator.analysis.world.providers import Providers
from remediator.config.policies import Policies
from remediator.controller.index import RepairIndex
from remediator.core.evidence.findings import is_repeat
from remediator.core.model.cluster import Node
from remediator.core.model.effects import Announce
from remediator.core.model.fleet import FleetControl, Order
from remediator.core.model.nodecheck import NodeCheck
from remediator.core.model.record import Decision, Finding, Permission, Repair, RepairStatus, StoppedJob
from remediator.core.model.snapshot import Question, Snapshot
from remediator.core.policy.resolved import Policy
from remediator.core.repair.following import Sighting, follow

Asked = tuple[str, frozenset[Question]]  # a node, and what its repair wants to know


class Telemetry(Protocol):
    def snapshot(
        self, machines: Mapping[str, Machine], questions: Iterable[Asked], now: datetime
    ) -> Snapshot | None: ...


class World(RepairIndex):
    def __init__(
        self, policies: Policies, machines: Iterable[Machine], monitoring: Telemetry, now: datetime, observer: Observer
    ) -> None:
        super().__init__()
        self.policies, self.monitoring, self.now, self.observer = policies, monitoring, now, observer
        self.machines = {machine.name: machine for machine in machines}
        self.control = FleetControl()
        self.repairs: dict[str, Repair] = {}
        self.jobs: dict[str, NodeJob] = {}
        self.checks: dict[str, dict[str, NodeCheck]] = {}  # by node, then name
        self.events: list[tuple[datetime, str, Announce]] = []
        self.silences: list[Mapping[str, str]] = []
        self.stranded: dict[str, bool] = {}
        self.alertmanager_up, self.node_writes_fail = True, False
        self.providers = Providers()
        self.writes = 0
        self._jobs_by_node: dict[str, list[NodeJob]] = defaultdict(list)

    def policy(self, node: Node | None) -> Policy:
        return self.policies.for_node(node)

    def write(self) -> None:
        """Called before each of the controller's writes, where a test may kill it."""
        self.writes += 1

    def advance(self, machines: Iterable[Machine]) -> None:
        """Lets these machines, and their Jobs, catch up with the clock."""
        for machine in machines:
            machine.advance(self.now)
            for job in self.jobs_on(machine.name):
                if job.machine is machine:
                    job.advance(self.now, self.observer.acting)

    def start(self, job: NodeJob) -> NodeJob:
        self.jobs[job.job.name] = job
        self._jobs_by_node[job.machine.name].append(job)
        return job

    def jobs_on(self, name: str) -> Sequence[NodeJob]:
        return self._jobs_by_node.get(name, ())

    def collect_jobs(self, name: str) -> None:
        self.checks.pop(name, None)
        for job in self._jobs_by_node.pop(name, ()):
            del self.jobs[job.job.name]

    # The records

    def store(self, repair: Repair) -> None:
        self.index(self.repairs.get(repair.name), repair)
        self.repairs[repair.name] = repair

    def repair(self, machine: Machine) -> Repair:
        return self.history(machine.name)[-1]

    def status(self, machine: Machine) -> RepairStatus:
        return self.repair(machine).status

    def open_repairs(self) -> list[Repair]:
        return list(self.open.values())

    def machine_of(self, repair: Repair) -> Machine | None:
        machine = self.machines.get(repair.spec.node_name)
        return machine if machine and machine.node.uid == repair.spec.node_uid else None

    def record(self, machine: Machine, findings: Sequence[Finding]) -> None:
        repair, new = self.place(machine.node, findings, self.now)
        if new:
            self.writes += 1
            self.store(repair.replace(spec=repair.spec.replace(findings=(*repair.spec.findings, *new))))

    def follow_jobs(self, name: str, look: Callable[[StoppedJob], Sighting]) -> Repair:
        repair = self.repairs[name]
        status, node = repair.status, repair.spec.node_name
        jobs = tuple(follow(job, look(job), status, node, self.now) for job in status.stopped_jobs)
        if jobs != status.stopped_jobs:
            self.store(repair := repair.replace(status=status.replace(stopped_jobs=jobs)))
        return repair

    # Alerts

    def alert(self, machine: Machine, fault: str, uuid: str | None = None, since: datetime | None = None) -> None:
        finding = Finding(fault=fault, uuid=uuid, since=since or self.now, received_at=self.now)
        ended = [repair for repair in self.history(machine.name) if repair.status.phase.ended]
        if self.policy(machine.node).heeded(fault) and not is_repeat(finding, ended):
            self.record(machine, [finding])

    def silence(self, labels: Mapping[str, str]) -> str | None:
        return next(("by ana" for matchers in self.silences if matchers.items() <= labels.items()), None)

    # People

    def decide(self, machine: Machine, verb: str, by: str = "ana", **choice: Any) -> None:
        """As the commands do it, a request or a return opens a repair if the machine has none."""
        repair = self.open_or_next(machine.node, self.now) if verb in ("request", "return") else self.repair(machine)
        shown = repair.status.plan
        decision = Decision(**{"plan": shown.id if shown else "", **choice, "verb": verb}, by=by, at=self.now)
        self.observer.decided(decision, repair, machine)
        self.store(repair.replace(spec=repair.spec.replace(decisions=(*repair.spec.decisions, decision))))

    def approve(self, machine: Machine, *allows: Permission, **choice: Any) -> None:
        """As the command does it: whatever is being asked, except to break a budget."""
        asked = set(self.status(machine).asks) - {Permission.DELETE_DEAD_PODS}
        self.decide(machine, "approve", allows=sorted({*asked, *allows}), **choice)

    def uncordon(self, machine: Machine) -> None:
        self.observer.uncordoned(machine)
        machine.uncordon()

    def reset_breaker(self) -> None:
        self._order(breaker_reset=Order(by="ana", at=self.now))

    def _order(self, **change: Order | None) -> None:
        self.control = self.control.replace(spec=self.control.spec.replace(**change))
