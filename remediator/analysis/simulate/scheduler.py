"""Puts the gangs on the world's machines. Only a troubled machine is given a pod, since only there does anyone look."""

from collections.abc import Callable
from datetime import timedelta
from functools import partial
from random import Random

from remediator.analysis.simulate.assumptions import Assumptions
from remediator.analysis.simulate.gangs import Gang, Gangs
from remediator.analysis.simulate.trace import Trace
from remediator.analysis.world.engine import Engine
from remediator.analysis.world.hardware import Machine, Work
from remediator.analysis.world.world import World
from remediator.core.model.cluster import Pod
from remediator.core.model.record import StoppedJob
from remediator.core.repair.following import OwnerStatus, Sighting

_PASS = timedelta(seconds=10)
_RUNNING_FOR = timedelta(minutes=10)


class Scheduler:
    def __init__(self, world: World, engine: Engine, assumed: Assumptions, trace: Trace, random: Random) -> None:
        self._world, self._engine, self._assumed, self._start = world, engine, assumed.jobs, trace.start
        self.gangs = Gangs(list(world.machines), assumed, (trace.end - trace.start).total_seconds(), random)
        self._pods: dict[Gang, dict[str, Work]] = {}
        self._gang_of: dict[str, Gang] = {}  # by the name of each pod that it has had
        self._out_since: dict[str, float] = {}
        self._out = 0.0
        self._pass_due = False

    @property
    def _now(self) -> float:
        return (self._world.now - self._start).total_seconds()

    def seconds_out(self) -> float:
        """Summed over the nodes: neither in use nor fit for it."""
        return self._out + sum(self._now - since for since in self._out_since.values())

    def sighting(self, job: StoppedJob) -> Sighting:
        """One pod stands for the gang. It is Ready once it has its nodes, and before it makes progress."""
        gang = self._gang_of[job.name]
        waits = gang in self.gangs.waiting
        conditions = frozenset(() if waits or gang.hung_at is not None else ("Ready",))
        pod = Pod(job.namespace, job.name, "", conditions=conditions, unschedulable=waits)
        return Sighting([pod], OwnerStatus(job.owner, size=1) if job.owner else None)

    def strike(self, machine: Machine, *, stops_work: bool) -> None:
        if (gang := self.gangs.on.get(machine.name)) is None:
            return
        self._give_pod(gang, machine)
        self.gangs.strike(gang, self._now, stops=stops_work)
        for wait in (self._assumed.timeout, self._assumed.moves_after) if stops_work else ():
            self._engine.at(self._world.now + wait, partial(self._review, gang))

    def evict(self, machine: Machine) -> None:
        """By hand."""
        if gang := self.gangs.on.get(machine.name):
            self._give_pod(gang, machine)
            self._move(gang)

    def notice(self, machine: Machine) -> None:
        name, usable = machine.name, is_usable(machine)
        if gang := self.gangs.on.get(name):
            if not usable:
                self._give_pod(gang, machine)
            self._review(gang)
            return
        self.gangs.offer(name, usable)
        if not usable:
            self._out_since.setdefault(name, self._now)
        elif name in self._out_since:
            self._out += self._now - self._out_since.pop(name)
            if self.gangs.waiting and not self._pass_due:
                self._pass_due = True
                self._engine.at(self._world.now + _PASS, self._schedule)

    def _review(self, gang: Gang) -> None:
        pods, machines = self._pods.get(gang, {}), self._world.machines
        if any(work.pod.gone_by or not machines[name].node.ready for name, work in pods.items()):
            self._move(gang)
        elif gang.hung_at is not None:
            retries_there = any(not (machines[name].cordoned or is_usable(machines[name])) for name in pods)
            patience = self._assumed.moves_after if retries_there else self._assumed.timeout
            if self._now - gang.hung_at >= patience.total_seconds():
                self._move(gang)

    def _give_pod(self, gang: Gang, machine: Machine) -> None:
        if gang not in self._pods:
            self._pods[gang] = {}
            self._at(self.gangs.job_ends(gang, self._now), partial(self._move, between_jobs=True), gang)
            if self._assumed.reports_checkpoints:
                self._at(self.gangs.next_checkpoint(gang, self._now), self._checkpointed, gang)
        if machine.name not in self._pods[gang]:
            name, gpus = f"{gang.name}-{machine.name}", range(len(machine.uuids))
            work = machine.start_pod(name, self._world.now - _RUNNING_FOR, gpus, gang_gpus=gang.gpus)
            self._pods[gang][machine.name], self._gang_of[name] = work, gang

    def _at(self, seconds: float | None, event: Callable[[Gang], None], gang: Gang) -> None:
        """Unless the gang stops or moves before then."""
        pods = self._pods[gang]

        def happen() -> None:
            if self._pods.get(gang) is pods and gang.since is not None:
                event(gang)

        if seconds is not None:
            self._engine.at(self._start + timedelta(seconds=seconds), happen)

    def _checkpointed(self, gang: Gang) -> None:
        for name, work in self._pods[gang].items():
            work.checkpoint = self._world.now
            self._engine.touch(name)
        self._at(self.gangs.next_checkpoint(gang, self._now), self._checkpointed, gang)

    def _move(self, gang: Gang, *, between_jobs: bool = False) -> None:
        pods, machines = self._pods.pop(gang, {}), self._world.machines
        for name, work in pods.items():
            if work.pod.gone_by is None:
                machines[name].finish(work)
            self._engine.touch(name)
        unfit = [name for name in pods if not is_usable(machines[name])]
        self.gangs.move(gang, unfit, self._now, between_jobs=between_jobs)
        self.gangs.schedule(self._now, spared=self._pods)

    def _schedule(self) -> None:
        self._pass_due = False
        self.gangs.schedule(self._now, spared=self._pods)


def is_usable(machine: Machine) -> bool:
    """No new job is put on a node that shows a real fault, cordoned or not."""
    broken = any(fault.showing and fault.real for fault in machine.faults.values())
    return machine.node.ready and not machine.cordoned and not broken
