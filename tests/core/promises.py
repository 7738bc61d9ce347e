"""The nine promises, judged by what happened to the machines and their pods, and by what people did.

Neither this file nor `judge/` imports anything of the product, so the two cannot share a mistake. Of a record they
read only what a person was shown, and the action that a drain is announced for, which then has to be justified.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from tests.core.judge import others, pods, records
from tests.core.judge.faults import WITHDRAWN, Faults
from tests.core.judge.limits import STATE, Limits
from tests.core.judge.manual import (
    OURS,
    PLUGIN,
    QUARANTINE,
    REBOOT,
    RESET,
    RESTART,
    Rules,
    selects,
    share,
    takes_node_out,
    weight,
)
from tests.core.judge.people import Wishes
from tests.core.judge.verdict import keep

_HOLD = f"{OURS}hold"
_EXPORTER = "nvidia.com/gpu.deploy.dcgm-exporter"
_PLUGIN = "nvidia.com/gpu.deploy.device-plugin"
_COMES_UP_WITHIN = timedelta(minutes=2)
_FOUND_AGAIN_WITHIN = timedelta(minutes=5)
_RIGHT_AFTER = timedelta(minutes=15)


@dataclass
class _Case:
    """What has been said and done in the name of one repair."""

    wishes: Wishes = field(default_factory=Wishes)
    drain: pods.Drain = field(default_factory=pods.Drain)
    found_down: bool | None = None  # the node was not up when the repair began, as if in the middle of a reboot
    out_since: datetime | None = None
    kured_was_waiting: bool = False  # when we cordoned the node
    found_cordoned: bool = False  # by someone who will lift that cordon when their own work is done
    cordons_put_back: int = 0
    uncordoned_by_hand: bool = False
    overruled: bool = False
    calls: list = field(default_factory=list)  # the UID of the Node for which each call to a provider was made
    jobs_forgiven: int = 0


@dataclass
class _Life:
    """What has happened to one machine, whichever repair did it."""

    tried: set = field(default_factory=set)  # the actions that were begun, or that the cluster would not let begin
    labels: dict = field(default_factory=dict)  # the Node's, when we took it out
    disturbed_at: datetime | None = None
    down_at: datetime | None = None
    unfit_at: datetime | None = None
    visits: list = field(default_factory=list)  # for each spell of another controller's work, when it was last seen
    visited: bool = False
    lost_since: datetime | None = None


class Promises:
    def __init__(self, world):
        self._world = world
        self._faults, self._limits = Faults(world), Limits(world)
        self._cases, self._lives = defaultdict(_Case), defaultdict(_Life)
        self._ran, self._rules_by_labels = set(), {}
        self._storms_from = None  # the last reset of the breaker, or when a controller first could have seen it
        self._reset_unseen = False

    # What the world tells us

    def configured(self):
        self._rules_by_labels.clear()
        self._limits.configured()

    def ticked(self):
        world = self._world
        for machine in world.machines.values():
            ill = any(fault.signal == "state" and fault.failed for fault in machine.faults.values())
            life, visited = self._life(machine), others.may_uncordon(machine)
            if ill or not _is_fit(machine):
                life.unfit_at = world.now
            if not machine.node.ready:
                life.down_at = world.now
            if visited:
                life.visits = [*(life.visits[:-1] if life.visited else life.visits), world.now]
            life.visited = visited
            if our_changes := machine.node.our_changes:
                self._watch(self._cases[our_changes.repair], machine)

    def decided(self, decision, repair, machine):
        case, shown = self._cases[repair.name], repair.status.plan
        case.wishes.hear(decision, repair.status, machine)
        if decision.verb == "retry":
            case.jobs_forgiven = len(self._jobs(repair))
        nothing_to_do = decision.verb == "approve" and shown and shown.action == "none" and not decision.action
        if decision.verb == "return" or (nothing_to_do and decision.plan == shown.id):
            self._faults.vouch(machine)
            self._limits.sent_back(machine)

    def uncordoned(self, machine):
        if STATE in machine.node.labels and machine.cordoned:
            repair = self._world.repairs[machine.node.our_changes.repair]
            case = self._cases[repair.name]
            case.uncordoned_by_hand = True
            # After a reset or a reboot, nobody can tell a person's uncordon from the GPU Operator's.
            case.wishes.stopped |= not self._jobs(repair) and not self._restarts(repair, machine)

    def breaker_reset(self):
        """Whoever resets an open breaker says that the storm's events were no faults of the machines."""
        self._reset_unseen = True
        if self._world.control.status.trips:
            for machine in self._world.machines.values():
                self._faults.vouch(machine)

    def alerted(self, machine, fault):
        self._faults.alerted(fault, self._rules(machine))

    def deleted(self, repair):
        self._cases.pop(repair.name, None)
        self._ran = {job for job in self._ran if job.repair != repair.name}
        if machine := self._world.machine_of(repair):
            self._faults.forget(machine)

    def stored(self, repair):
        status, machine, case = repair.status, self._world.machine_of(repair), self._cases[repair.name]
        records.stored(self._world, repair, machine)
        if machine is None:
            return
        if case.found_down is None:
            down_at = self._life(machine).down_at
            lately = repair.created - _COMES_UP_WITHIN - abs(machine.skew)
            case.found_down = not _is_fit(machine) or (down_at is not None and down_at >= lately)
        self._watch(case, machine)
        stopping = "Cancelled" in (status.phase, status.closing and status.closing.phase)
        if stopping and not case.overruled and (case.wishes.stopped or case.uncordoned_by_hand):
            case.overruled, weighed = True, {item.fault for item in status.evidence}
            shown = [*status.confirmed, *(hint for hint in repair.spec.findings if hint.fault not in weighed)]
            self._faults.overrule(machine, {(item.fault, item.uuid) for item in shown})

    def effect(self, effect, repair, machine):
        world, attempt = self._world, repair.status.running_attempt
        match type(effect).__name__:
            case "ChangeNode":
                keep(7, effect.before == machine.node, "a change was made to a Node that was not observed")
                self._node_change(effect.before, effect.after, repair, machine)
            case "Evict" if not effect.dry_run:
                self._removal(machine.work[effect.pod.uid], repair, machine, by_force=False)
            case "DeletePod":
                self._removal(machine.work[effect.pod.uid], repair, machine, by_force=True)
            case "RunJob" if not effect.suspend:
                keep(7, attempt and attempt.id == effect.name, "a Job was created before its attempt was stored")
                gpus = [effect.args[at + 1] for at, word in enumerate(effect.args) if word == "--gpu"]
                self._action(repair, machine, effect.args[1], gpus)
            case "AskProvider":
                keep(7, attempt and attempt.call.sent_at, "a provider was called before the call was stored")
                keep(7, effect.attempt not in world.providers.sent, "a provider was called twice for one attempt")
                self._action(repair, machine, attempt.action, ())
                self._cases[repair.name].calls.append(machine.node.uid)
                self._carried_out(repair, machine)
            case "AnnotatePod" if any(effect.annotations.values()):
                self._may_touch(repair, machine)

    def acting(self, job):
        repair = self._world.repairs[job.job.repair]
        keep(7, all(job.job.name != it.name for it in self._ran), "an attempt ran twice")
        keep(7, repair.status.phase not in records.ENDED, "an action ran after its repair had ended")
        self._ran.add(job.job)
        self._limits.acting()
        self._carried_out(repair, job.machine)

    def at_rest(self):
        if self._reset_unseen:
            self._storms_from, self._reset_unseen = self._world.now, False
        records.at_rest(self._world)
        for machine in self._world.machines.values():
            self._no_fault_lost(machine)

    # What is known

    def _life(self, machine):
        return self._lives[id(machine)]

    def _labels(self, machine):
        """The site's own: a repair adds labels, and pauses the operands that keep NVIDIA's."""
        now, before = machine.node.labels, self._life(machine).labels
        if STATE not in now or not before:
            return now
        unshaken = {key: value for key, value in now.items() if not key.startswith((OURS, "nvidia.com/"))}
        return unshaken | {key: value for key, value in before.items() if key.startswith("nvidia.com/")}

    def _rules(self, machine):
        labels = frozenset(self._labels(machine).items())
        if labels not in self._rules_by_labels:
            self._rules_by_labels[labels] = Rules(self._world.config, dict(labels))
        return self._rules_by_labels[labels]

    def _jobs(self, repair):
        return [job for job in self._world.jobs.values() if job.job.repair == repair.name]

    def _restarts(self, repair, machine):
        """How often a program may have uncordoned the node while we held it: after a restart, or its own work."""
        case = self._cases[repair.name]
        since = (case.out_since or self._world.now) - _RIGHT_AFTER
        outside = [
            performed for performed in machine.treatments if performed.at >= since and performed not in machine.deeds
        ]
        visits = max(sum(at >= since for at in self._life(machine).visits), others.may_uncordon(machine))
        ours = len(case.calls) + sum(job.pod is not None for job in self._jobs(repair))
        return ours + max(len(outside), bool(case.found_down)) + visits + case.found_cordoned

    def _watch(self, case, machine):
        if not machine.cordoned:
            case.drain = pods.Drain()
            if STATE in machine.node.labels and (repair := self._world.repairs.get(machine.node.our_changes.repair)):
                life, now = self._life(machine), self._world.now
                restarted = machine.treated and now <= machine.treated + _RIGHT_AFTER
                fresh = restarted or (life.visits and now <= life.visits[-1] + _COMES_UP_WITHIN)
                fresh = fresh or (case.found_cordoned and not case.cordons_put_back)
                case.uncordoned_by_hand |= not fresh or case.cordons_put_back >= self._restarts(repair, machine)
        if self._world.node_writes_fail or machine.node.labels.get(_EXPORTER) == "false":
            self._life(machine).tried.add(RESET)

    def _carried_out(self, repair, machine):
        """Whoever chooses a lighter action than the runbook's says that it is enough."""
        if self._cases[repair.name].wishes.chosen:
            self._faults.vouch(machine)

    def _causes(self, machine, action):
        signs = self._faults.open(machine, self._rules(machine))
        return [sign for sign in signs if sign.critical or not takes_node_out(action)]

    def _asked_for(self, repair, machine):
        return self._cases[repair.name].wishes.chosen or self._rules(machine).signals(machine.node, self._world.now)

    # The judgements

    def _no_fault_lost(self, machine):
        """A fault whose alert has arrived stays somebody's business until it is dealt with."""
        world, life, rules = self._world, self._life(machine), self._rules(machine)
        lost = [] if world.open_on(machine.name) else self._faults.announced_and_unresolved(machine, rules)
        watched = world.monitoring.up and machine.reports and machine.node.ready
        life.lost_since = (life.lost_since or world.now) if lost and watched else None
        overdue = life.lost_since and world.now > life.lost_since + _FOUND_AGAIN_WITHIN
        keep(9, not overdue, f"no repair is left for {', '.join(map(str, lost))}")

    def _may_touch(self, repair, machine):
        rules, case = self._rules(machine), self._cases[repair.name]
        keep(4, rules["mode"] == "enforce", "something was touched in shadow mode")
        keep(4, selects(rules["nodes.selector"] or {}, self._labels(machine)), "an unmanaged node was touched")
        keep(6, not case.wishes.stopped, "a repair went on after a person had stopped it")
        keep(6, _HOLD not in machine.node.labels, "a node on hold was touched")
        theirs = others.at_work(machine, kured_was_waiting=case.kured_was_waiting)
        keep(6, not theirs, "another controller's node was touched")
        keep(6, self._world.control.spec.paused is None, "something was touched during a pause")

    def _may_start(self, repair, machine, action):
        world, asked_for = self._world, self._asked_for(repair, machine)
        self._may_touch(repair, machine)
        causes = self._causes(machine, action) + self._faults.forgotten(machine, self._rules(machine))
        keep(1, causes or asked_for, "a node without evidence was touched")
        keep(2, world.monitoring.up, "something was started while Prometheus was unreachable")
        cleared = all(sign.is_state and not sign.showing for sign in causes) and machine.reports
        keep(1, not cleared or asked_for, "a fault that had cleared was acted on")
        silenced = causes and all(world.silence({"node": machine.name, "fault": sign.name}) for sign in causes)
        keep(6, not silenced or not world.alertmanager_up, "a silenced fault was acted on")

    def _node_change(self, before, after, repair, machine):
        case = self._cases[repair.name]
        theirs = [
            it for it in before.taints if it["key"] not in (before.our_changes.taints if before.our_changes else ())
        ]
        theirs = [it for it in theirs if it["key"] != f"{OURS}probation"]
        keep(6, all(taint in after.taints for taint in theirs), "someone else's taint was lifted")
        paused = {key for key, value in after.labels.items() if (before.labels.get(key), value) == ("true", "false")}
        if paused == {_PLUGIN} and after.labels.get(_EXPORTER) == "true":
            self._disruption(repair, machine, PLUGIN)
        cordons = after.unschedulable and not before.unschedulable
        if cordons:
            case.kured_was_waiting = others.KURED in before.annotations
        if STATE not in before.labels and (cordons or STATE in after.labels):
            if all(uid == machine.node.uid for uid in case.calls):  # or else it succeeds a node that we removed
                self._may_start(repair, machine, QUARANTINE)
            self._limits.taken_out(machine)
            case.found_cordoned = before.unschedulable
            case.out_since, case.drain, self._life(machine).labels = self._world.now, pods.Drain(), before.labels
        elif cordons:
            case.cordons_put_back += 1
            explained = case.cordons_put_back <= self._restarts(repair, machine)
            keep(6, explained, "a lifted cordon was put back, and no restart or other controller explains its loss")
            may = _HOLD not in before.labels and self._rules(machine)["mode"] == "enforce"
            keep(6, may, "a cordon was put back on hold")
        elif before.unschedulable and not after.unschedulable:
            keep(6, not machine.their_cordon, "someone else's cordon was lifted")
            if not case.wishes.lift_cordon:
                keep(6, not case.wishes.stopped, "a cordon that a person chose to keep was lifted")
                self._return(case, machine)

    def _return(self, case, machine):
        rules = self._rules(machine)
        keep(2, self._world.monitoring.up, "a node was returned while Prometheus was unreachable")
        keep(9, _is_fit(machine), "an unfit node returned")
        proof_from = machine.treated or case.out_since
        keep(9, machine.reported >= proof_from + rules.time("validation.observe"), "returned on old data")
        unresolved = self._faults.unresolved(machine, rules)
        keep(9, not unresolved, f"returned with {', '.join(map(str, unresolved))}")
        self._faults.returned(machine, rules)

    def _disruption(self, repair, machine, action):
        world, rules, case = self._world, self._rules(machine), self._cases[repair.name]
        self._may_start(repair, machine, action)
        keep(2, world.alertmanager_up, "a disruption began while silences could not be read")
        keep(6, machine.cordoned or not takes_node_out(action), "a schedulable node was disrupted")
        if not case.wishes.allow(machine, action):
            self._unasked(machine, action)
        outside = case.wishes.allow(machine, action, "outside-window")
        keep(4, rules.allows_disruption_at(world.now) or outside, "outside the window")
        keep(5, not self._storm(), "a disruption began during a storm")
        life = self._life(machine)
        life.disturbed_at = life.disturbed_at or world.now
        out_since = case.out_since or world.now
        return pods.Disruption(machine, action, rules, case.wishes, world.now, out_since, world.stranded)

    def _release(self, repair, machine, action):
        """Of a pod that has lost its GPU, and whose successor cannot get that GPU. No window holds it."""
        world, rules, case = self._world, self._rules(machine), self._cases[repair.name]
        self._may_start(repair, machine, action)
        keep(2, world.alertmanager_up, "a pod was released while silences could not be read")
        if not case.wishes.allow(machine, action):
            self._unasked(machine, RESTART if rules.needs_no_person(RESTART) else action)
        keep(5, not self._storm(), "a pod was released during a storm")
        return pods.Disruption(machine, action, rules, case.wishes, world.now, case.out_since or world.now, {})

    def _unasked(self, machine, action):
        rules, causes = self._rules(machine), self._causes(machine, action)
        signals = rules.signals(machine.node, self._world.now)
        consents = [rules.written_consent(signal) or rules[f"consent.requests.{action}"] for signal in signals]
        consents += [rules.consent(sign.name) for sign in causes]
        keep(4, "auto" in consents and rules.needs_no_person(action), f"{action} was begun without consent")
        gone = all(sign.gone or (sign.name == WITHDRAWN and not sign.fault.active) for sign in causes)
        if takes_node_out(action) and not signals and machine.node.ready and gone:
            unfit_at = self._life(machine).unfit_at
            came_back_ill = unfit_at and unfit_at > machine.treated + _COMES_UP_WITHIN
            unwell = came_back_ill or self._faults.fails_a_check(machine, rules)
            keep(1, unwell, f"{action} was begun on a machine that had been cured")

    def _storm(self):
        world, rules = self._world, Rules(self._world.config)
        if self._reset_unseen or not rules["limits.breaker.enabled"]:
            return False
        since = max(filter(None, (world.now - rules.time("limits.breaker.window"), self._storms_from)))

        def newly_hit(machine):
            events = [sign for sign in self._causes(machine, QUARANTINE) if not sign.is_state]
            firsts = [sign.fault.occurrences[0].at if sign.fault else sign.shown for sign in events]
            return not self._life(machine).disturbed_at and any(first > since for first in firsts)

        enough = max(rules["limits.breaker.minNodes"], share(rules["limits.breaker.threshold"], len(world.fleet)))
        return sum(map(newly_hit, world.machines.values())) >= enough

    def _removal(self, work, repair, machine, *, by_force):
        action, node = repair.status.plan.action, machine.node
        withdrawn = sum(node.allocatable.values()) < len(machine.uuids)
        if work.hit and (withdrawn or (machine.cordoned and not work.pod.tolerates_cordon)):
            disruption = self._release(repair, machine, action)
        else:
            disruption = self._disruption(repair, machine, action)
        pods.removed(work, disruption, by_force=by_force)
        if by_force or not work.budget:
            self._cases[repair.name].drain.evicted(machine, work.pod)

    def _action(self, repair, machine, action, gpus):
        case, rules, life = self._cases[repair.name], self._rules(machine), self._life(machine)
        pods.acted_under(gpus, case.drain, self._disruption(repair, machine, action))
        self._limits.started(machine, action)
        if not self._asked_for(repair, machine):
            made = sum(not job.job.suspend_asked for job in self._jobs(repair)[case.jobs_forgiven :])
            keep(8, made < rules["limits.maxAttempts"], "more attempts than allowed")
            causes = self._causes(machine, action) + self._faults.forgotten(machine, rules)
            keep(3, set(gpus) <= {sign.uuid for sign in causes}, "a healthy GPU was reset")
            lighter = [self._untried(machine, sign, action) for sign in causes]
            keep(3, not all(lighter), f"{action} came before the {lighter[0]} that might have done")
        life.tried.add(action)

    def _untried(self, machine, sign, action):
        """A lighter way that the node itself has of curing this fault, and that nobody has tried."""
        world, node = self._world, machine.node
        earlier = [performed for it in world.fleet if it is machine or sign.uuid in it.uuids for performed in it.deeds]
        tried = max(map(weight, (*self._life(machine).tried, *(performed.action for performed in earlier))), default=0)
        possible = [REBOOT] if node.boot_id else []
        if node.boot_id and self._rules(machine)["reset.enabled"] and _can_be_reset(node, sign.uuid):
            possible.append(RESET)
        return next((rung for rung in sign.ladder if rung in possible and tried < weight(rung) < weight(action)), None)


def _is_fit(machine):
    return machine.node.ready and machine.node.allocatable == machine.node.capacity and not machine.silent_gpus


def _can_be_reset(node, uuid):
    labels = node.labels
    passed_through = labels.get("nvidia.com/gpu.workload.config", "").startswith("vm-")
    virtual = passed_through or labels.get("nvidia.com/vgpu.present") == "true"
    partitioned = any("mig-" in name.lower() for name in (*node.capacity, labels.get("nvidia.com/gpu.product", "")))
    return str(uuid).startswith("GPU-") and not virtual and not partitioned
