"""One controller process. It drives the core in the controller's order, and forgets everything when it dies."""

from collections import defaultdict
from dataclasses import replace

from remediator.core.admit import Claim, admit
from remediator.core.breaker import Fleet, Member, onsets
from remediator.core.cluster import Job
from remediator.core.effects import AnnotatePod, Announce, ChangeNode, DeletePod, Evict, RunJob
from remediator.core.findings import left_over, missed
from remediator.core.observed import EvictionAnswer, Observed, Peers
from remediator.core.step import step
from tests.core.jobs import NodeJob


class Crash(Exception):
    pass


class Driver:
    def __init__(self, world):
        self._world = world
        self._snapshot = None
        self._grants = {}
        self._requests = {}
        self._questions = {}
        self._watching = set()
        self._evictions = defaultdict(dict)
        self._errors = defaultdict(dict)
        self.results = {}

    def round(self):
        """Poll, admit, sweep, and one pass over each repair. False if nothing at all changed."""
        world = self._world
        before = world.writes, dict(self._requests), dict(self._questions), set(self._watching)
        self._snapshot = world.monitoring.snapshot(world.machines, self._questions.values(), world.now)
        self._admit()
        self._sweep()
        for repair in world.open_repairs():
            self._pass(repair)
        return before != (world.writes, self._requests, self._questions, self._watching)

    def _admit(self):
        world, policies = self._world, self._world.policies
        members = {
            name: Member(machine.node, policies.pool_of(machine.node))
            for name, machine in world.machines.items()
            if policies.manages(machine.node)
        }
        claims, acting = [], {}
        for repair in world.open_repairs():
            status, machine = repair.status, world.machine_of(repair)
            if (request := self._requests.setdefault(repair.name, status.request)) and machine:
                claims.append(Claim(repair.name, members.get(machine.name) or Member(machine.node), request))
            if status.running_attempt or (status.validation and status.validation.attempt):
                acting[repair.spec.node_name] = status.attempts[-1].started_at
        faults = {
            name: onsets(sightings, world.policy(members[name].node), world.now, acting.get(name))
            for name, sightings in (self._snapshot.sightings if self._snapshot else {}).items()
            if name in members
        }
        admission = admit(claims, Fleet(world.control, members, faults, frozenset(acting)), policies.fleet, world.now)
        if admission.status != world.control.status:
            world.write()
            world.control = world.control.but(status=admission.status)
        self._grants = dict(admission.grants)

    def _sweep(self):
        world = self._world
        busy = {repair.spec.node_name for repair in world.open_repairs()}
        for name, sightings in (self._snapshot.sightings if self._snapshot else {}).items():
            machine, last = world.machines.get(name), world.last_ended(name)
            if machine and name not in busy and world.policies.manages(machine.node):
                spent = last.spent if last else ()
                world.record(machine, missed(machine.node, sightings, spent, world.policy(machine.node), world.now))

    def _pass(self, repair):
        world, name, machine = self._world, repair.name, self._world.machine_of(repair)
        policy = world.policy(machine.node if machine else None)
        result = step(repair, self._observe(repair, machine), self._grants.get(name), policy, world.now)
        self.results[name] = result
        self._questions[name] = repair.spec.node_name, result.questions
        self._requests[name] = result.status.request
        if result.wants_pods:
            self._watching.add(name)
        if result.wants_grant:
            return
        if result.status != repair.status:
            world.write()
            repair = world.repairs[name] = repair.but(status=result.status)
            world.promises.stored(repair)
        self._errors[name].clear()
        for effect in result.effects:
            if isinstance(effect, Announce):
                world.events.append((world.now, name, effect))
            elif not self._errors[name]:
                self._perform(effect, repair, machine)
        if repair.status.phase.ended:
            del self._questions[name]
            if machine:
                world.record(machine, left_over(repair, world.now))

    def _observe(self, repair, machine):
        world = self._world
        observed = Observed(
            node_gone=machine is None,
            fleet=world.control,
            snapshot=self._snapshot,
            blind="Prometheus is unreachable",
            previous=world.last_ended(repair.spec.node_name),
            evictions=self._evictions[repair.name],
            jobs={name: one.job for name, one in world.jobs.items()},
            errors=dict(self._errors[repair.name]),
            silence=world.silence if world.alertmanager_up else None,
            node=machine.node if machine else None,
        )
        if machine is None or repair.name not in self._watching:
            return observed
        ours = [one.pod for one in world.jobs.values() if one.machine is machine and one.pod]
        return replace(
            observed,
            pods=(*(work.pod for work in machine.work.values()), *ours),
            peers={uid: Peers(work.replicas, work.gang_gpus) for uid, work in machine.work.items()},
            stranded=frozenset(world.stranded),
        )

    def _perform(self, effect, repair, machine):
        world = self._world
        if isinstance(effect, ChangeNode) and world.node_writes_fail:
            self._errors[repair.name]["node"] = "an admission webhook denied the request"
            return
        world.write()
        world.promises.effect(effect, repair, machine)
        match effect:
            case ChangeNode(after=after):
                machine.node = replace(after, cordoned_by_other=after.cordoned_by_other and after.unschedulable)
            case AnnotatePod(pod=pod):
                machine.work[pod.uid].annotate(effect.annotations)
            case RunJob(name=name) if machine:
                held = world.jobs.setdefault(name, NodeJob(Job(name, repair.name), machine, effect.args))
                held.job = replace(held.job, suspend_asked=held.job.suspend_asked or effect.suspend)
            case Evict() | DeletePod():
                self._evictions[repair.name][effect.pod.uid] = self._remove(effect, machine)

    def _remove(self, effect, machine):
        now, work, evicting = self._world.now, machine.work[effect.pod.uid], isinstance(effect, Evict)
        answer = EvictionAnswer(now, evicting and effect.dry_run, work.budget)
        if evicting and (work.budget or effect.dry_run):
            return answer
        (machine.evicted if evicting else machine.deleted).append(work.pod.name)
        grace = work.grace if effect.grace is None else effect.grace
        work.change(gone_by=work.pod.gone_by or now + grace)
        if not grace:
            machine.finish(work)
        return answer
