"""The nine promises, judged by what happened to the machines and by what people did, not by the core's reasons."""

from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from remediator.analysis.world.hardware import Fault
from remediator.analysis.world.witness import Witness
from remediator.core import record
from remediator.core.calls import AskProvider, Verb, departing
from remediator.core.cluster import HOLD_LABEL, JOBS_NAMESPACE, REQUEST_LABEL
from remediator.core.effects import AnnotatePod, ChangeNode, DeletePod, Evict, RunJob
from remediator.core.faults import ActionName
from remediator.core.record import Consent, Permission, Phase, RepairStatus
from remediator.core.spent import OVERRULED_FOR
from remediator.core.turn import A_MOMENT
from remediator.core.workloads import SAFE_ANNOTATION

_OUR_KEYS = "gpu-remediator.io/"


class Broken(AssertionError):
    def __init__(self, promise, what):
        super().__init__(f"promise {promise}: {what}")
        self.promise = promise


def keep(promise, holds, what):
    if not holds:
        raise Broken(promise, what)


@dataclass(frozen=True)
class _Leave:
    at: datetime
    actions: tuple[ActionName, ...]
    chosen: ActionName | None
    allows: tuple[Permission, ...]
    pods: frozenset[str]
    deeds_before: int

    def covers(self, action):
        lighter = any(action.weight < it.weight and it is not ActionName.QUARANTINE for it in self.actions)
        return action in self.actions or lighter or not action.takes_node_out


class Promises(Witness):
    def __init__(self, world):
        self._world = world
        self._leaves = defaultdict(list)  # by repair
        self._stopped = {}  # by repair: whether the person asked for the cordon to be lifted
        self._cordons = defaultdict(int)
        self._cordoned_at = {}
        self._drained_from = {}
        self._retried = defaultdict(int)  # by repair: the attempts that a person has forgiven
        self._ran = set()
        self._overruled = set()
        self._limits = []

    # What the world tells us

    def configured(self):
        self._limits.append(self._world.policies.config.limits)

    def decided(self, decision, repair, machine):
        if decision.verb in ("request", "return"):
            action = decision.action or ActionName.NONE
            leave = _Leave(
                decision.at, (action,), decision.action, decision.allows, {*machine.work}, len(machine.deeds)
            )
            self._leaves[repair.name].append(leave)
        elif decision.verb == "retry":
            self._retried[repair.name] = len(repair.status.attempts)
        elif decision.verb != "approve":
            self._stopped[repair.name] = self._stopped.get(repair.name, False) or decision.lift_cordon
        elif repair.status.plan and decision.plan == repair.status.plan.id:
            actions = tuple(filter(None, (repair.status.plan.action, decision.action)))
            leave = _Leave(decision.at, actions, decision.action, decision.allows, {*machine.work}, len(machine.deeds))
            # Someone who chooses another action takes over what has been allowed so far.
            earlier = self._leaves[repair.name]
            if decision.action:
                earlier = [replace(one, actions=(*one.actions, decision.action)) for one in earlier]
            self._leaves[repair.name] = [*earlier, leave]

    def uncordoned(self, machine):
        if machine.node.isolated and machine.cordoned:
            repair = self._world.repairs[machine.node.ledger.repair]
            if not any(job.job.repair == repair.name for job in self._world.jobs.values()) and not machine.treated:
                self._stopped.setdefault(repair.name, False)

    def _overrule(self, repair, machine):
        weighed = {item.fault for item in repair.status.evidence}
        for item in (*repair.status.confirmed, *(hint for hint in repair.spec.findings if hint.fault not in weighed)):
            if fault := machine.faults.get(item.key):
                fault.answered = self._world.now + (OVERRULED_FOR if fault.signal == "agent" else timedelta())

    def stored(self, repair):
        status, machine = repair.status, self._world.machine_of(repair)
        keep(7, RepairStatus.model_validate(status.to_json()) == status, "the record changes on its way through JSON")
        bounds = {
            "evidence": record.MAX_EVIDENCE,
            "attempts": record.MAX_ATTEMPTS,
            "timeline": record.MAX_TIMELINE,
            "workloads": record.MAX_WORKLOADS,
            "spent": record.MAX_SPENT,
            "reason": record.MAX_TEXT,
        }
        for name, most in bounds.items():
            keep(8, len(getattr(status, name)) <= most, f"{name} has outgrown the record")
        stopping = Phase.CANCELLED in (status.phase, status.closing and status.closing.phase)
        if stopping and machine and repair.name not in self._overruled:
            self._overruled.add(repair.name)
            self._overrule(repair, machine)
        if status.phase is Phase.DRAINING:
            self._drained_from.setdefault(repair.name, self._world.now)
        if status.phase.ended and machine:
            ledger = machine.node.ledger
            keep(8, ledger is None or ledger.repair != repair.name, "a repair ended with its marks on the node")
            jobs = [job for job in self._world.jobs.values() if job.job.repair == repair.name]
            keep(7, not any(job.could_start(self._world.now) for job in jobs), "a repair ended with a live Job")

    def effect(self, effect, repair, machine):
        match effect:
            case ChangeNode(before=before, after=after):
                keep(7, before == machine.node, "a change was made to a Node that was not observed")
                self._node_change(before, after, repair, machine)
            case Evict(dry_run=False) | DeletePod():
                self._disruption(repair, machine, repair.status.plan.action)
                self._removal(effect, repair, machine)
            case RunJob(suspend=False):
                attempt = repair.status.running_attempt
                keep(7, attempt and attempt.id == effect.name, "a Job was created before its attempt was stored")
                self._disruption(repair, machine, attempt.action)
                self._action(repair, machine, attempt)
            case AskProvider(verb=Verb.SEND):
                attempt = repair.status.running_attempt
                keep(7, attempt and attempt.call.sent_at, "a provider was called before the call was stored")
                keep(7, effect.attempt not in self._world.providers.sent, "a provider was called twice for one attempt")
                self._disruption(repair, machine, attempt.action)
                self._action(repair, machine, attempt)
            case AnnotatePod() if any(effect.annotations.values()):
                self._may_touch(repair, machine)

    def acting(self, job):
        world, repair = self._world, self._world.repairs[job.job.repair]
        keep(7, job.job.name not in self._ran, "an attempt ran twice")
        keep(7, not repair.status.phase.ended, "an action ran after its repair had ended")
        self._ran.add(job.job.name)
        limits = self._limits[-1]
        if limits.actions_per_hour is not None and len(self._limits) == 1:
            deeds = [deed for machine in world.fleet for deed in machine.deeds]
            recent = [deed for deed in deeds if deed.at > world.now - timedelta(hours=1)]
            keep(5, len(recent) < limits.actions_per_hour, "more actions within an hour than allowed")

    def at_rest(self):
        world = self._world
        for repair in world.open_repairs():
            status, result = repair.status, world.driver.results[repair.name]
            keep(8, status.reason and status.reason != A_MOMENT.reason, "a repair waits without a reason")
            keep(8, not result.wants_grant, "a repair waits for a grant that never comes")
            if status.parked_at and status.phase is Phase.NEEDS_ATTENTION and not status.closing:
                keep(8, "remediator return" in status.reason, "a parked node does not say how it comes back")
            elif status.phase is not Phase.WATCHING or world.machine_of(repair).node.isolated:
                node = (machine := world.machine_of(repair)) and machine.node
                due = world.now + world.policy(node or departing(repair)).settings.consent.remind_after
                keep(8, result.wake_at and world.now < result.wake_at <= due, "a wait has no deadline or reminder")
        for machine in world.machines.values():
            ledger = machine.node.ledger
            marks = [key for key in (*machine.node.labels, *machine.node.annotations) if key.startswith(_OUR_KEYS)]
            keep(8, ledger or set(marks) <= {HOLD_LABEL, REQUEST_LABEL}, f"{marks} is stranded on {machine.name}")

    # The judgements

    def _settings(self, machine):
        return self._world.policy(machine.node).settings

    def _causes(self, machine, *, critical):
        """The faults that have shown since anyone last dealt with them, and that we may act on."""
        policy = self._world.policy(machine.node)
        hints = (hint for repair in self._world.open_on(machine.name) for hint in repair.spec.findings)
        checks = [
            Fault(hint.fault, hint.uuid, "check", None, first_shown=hint.since, shown_anew=hint.since)
            for hint in hints
            if hint.source == "check"
        ]
        return [
            fault
            for fault in (*machine.faults.values(), *checks)
            if fault.shown_anew and (fault.answered is None or fault.shown_anew > fault.answered)
            if policy.settings.consent.for_fault(fault.name)[0].may_act
            if policy.remedy(fault.name).critical or not critical
        ]

    def _marks(self, machine):
        return list(self._world.policies.config.detectors.signals(machine.node, self._world.now))

    def _may_touch(self, repair, machine):
        world = self._world
        keep(4, self._settings(machine).mode == "enforce", "something was touched in shadow mode")
        keep(6, repair.name not in self._stopped, "a repair went on after a person had stopped it")
        keep(6, HOLD_LABEL not in machine.node.labels, "a node on hold was touched")
        keep(6, machine.node.other_operation is None, "another controller's node was touched")
        keep(6, world.control.spec.paused is None, "something was touched during a pause")

    def _may_start(self, repair, machine, action):
        world, asked_for = self._world, any(leave.chosen for leave in self._leaves[repair.name])
        self._may_touch(repair, machine)
        asked_for = asked_for or bool(self._marks(machine))
        causes = self._causes(machine, critical=action.takes_node_out)
        keep(1, causes or asked_for, "a node without evidence was touched")
        keep(2, world.monitoring.up, "something was started while Prometheus was unreachable")
        cleared = [fault for fault in causes if fault.signal == "state" and fault.clean_readings and machine.reports]
        keep(1, cleared != causes or asked_for, "a fault that had cleared was acted on")
        silenced = [fault for fault in causes if world.silence({"node": machine.name, "fault": fault.name})]
        keep(6, silenced != causes or not causes or not world.alertmanager_up, "a silenced fault was acted on")
        return causes

    def _node_change(self, before, after, repair, machine):
        world, settings = self._world, self._settings(machine)
        theirs = [
            taint for taint in before.taints if taint["key"] not in (before.ledger.taints if before.ledger else ())
        ]
        keep(6, all(taint in after.taints for taint in theirs), "someone else's taint was lifted")
        if after.isolated and not before.isolated:
            if repair.status.successor is None:
                self._may_start(repair, machine, ActionName.QUARANTINE)
            self._cordoned_at[repair.name] = world.now
            out = sum(other.node.isolated for other in world.machines.values())
            parked = sum(other.status.parked_at is not None for other in world.open_repairs())
            out -= min(parked, max(limits.max_parked.of(len(world.fleet)) for limits in self._limits))
            limit = max(limits.max_unavailable.of(len(world.fleet)) for limits in self._limits)
            keep(5, out < limit, "more nodes are out of service than allowed")
        elif after.unschedulable and not before.unschedulable:
            self._cordons[repair.name] += 1
            acted = len(repair.status.attempts) if machine.treated or world.jobs else 0
            keep(6, self._cordons[repair.name] <= acted, "a lifted cordon was put back, and not after our action")
            keep(6, HOLD_LABEL not in before.labels and settings.mode == "enforce", "a cordon was put back on hold")
        elif before.unschedulable and not after.unschedulable:
            keep(6, not machine.their_cordon, "someone else's cordon was lifted")
            if not self._stopped.get(repair.name):
                keep(6, repair.name not in self._stopped, "a cordon that a person chose to keep was lifted")
                self._return(repair, machine)

    def _return(self, repair, machine):
        world, node = self._world, machine.node
        keep(2, world.monitoring.up, "a node was returned while Prometheus was unreachable")
        keep(9, node.ready and node.allocatable == node.capacity and not machine.silent_gpus, "an unfit node returned")
        proof_from = machine.treated or self._cordoned_at[repair.name]
        keep(9, machine.reported >= proof_from + self._settings(machine).validation.observe, "returned on old data")
        vouched = [leave.at for leave in self._leaves[repair.name] if ActionName.NONE in leave.actions]
        forgiven = max(filter(None, (machine.treated, world.control.status.closed_at, *vouched)), default=None)
        for fault in self._causes(machine, critical=True):
            # An event on the way up from someone else's reboot is lost in what came before, if nobody was looking.
            stands = (
                not fault.clean_readings if fault.signal == "state" else not forgiven or fault.shown_anew > forgiven
            )
            keep(
                9,
                not stands or (fault.signal != "state" and self._unwitnessed(fault, machine)),
                f"returned with {fault}",
            )
            fault.answered = world.now

    def _unwitnessed(self, fault, machine):
        """Nothing dates a boot exactly, so what showed before the node was Ready may have come before it."""
        return fault.shown_anew <= machine.node.ready_changed

    def _disruption(self, repair, machine, action):
        world, settings = self._world, self._settings(machine)
        causes = self._may_start(repair, machine, action)
        keep(2, world.alertmanager_up, "a disruption began while silences could not be read")
        keep(6, machine.cordoned or not action.takes_node_out, "a schedulable node was disrupted")
        automatic = settings.consent.for_action(action)[0] is Consent.AUTO and any(
            settings.consent.for_fault(fault.name)[0] is Consent.AUTO for fault in causes
        )
        automatic |= any(
            settings.consent.for_detector(it.fault, action)[0] is Consent.AUTO for it in self._marks(machine)
        )
        keep(4, automatic or self._leave(repair, machine, action), f"{action} was begun without consent")
        outside = settings.maintenance.closed(world.now)
        keep(4, not outside or self._leave(repair, machine, action, Permission.OUTSIDE_WINDOW), "outside the window")
        keep(5, not self._storm(), "a disruption began during a storm")

    def _storm(self):
        world, breaker = self._world, self._limits[-1].breaker
        reset = world.control.spec.breaker_reset
        since = max(filter(None, (world.now - breaker.window, reset and reset.at, world.control.status.counts_from)))
        hit = [
            machine
            for machine in world.machines.values()
            if not any(repair.status.attempts for repair in world.history(machine.name))
            if any(it.signal != "state" and it.first_shown > since for it in self._causes(machine, critical=True))
        ]
        return breaker.enabled and len(hit) >= max(breaker.min_nodes, breaker.threshold.of(len(world.fleet)))

    def _leave(self, repair, machine, action, permission=None, pod=None):
        """An approval is used up by the action that follows it."""
        return any(
            leave.covers(action) and leave.deeds_before == len(machine.deeds)
            for leave in self._leaves[repair.name]
            if permission is None or permission in leave.allows
            if pod is None or pod.uid in leave.pods
        )

    def _removal(self, effect, repair, machine):
        settings, action, work = self._settings(machine), repair.status.plan.action, machine.work[effect.pod.uid]
        pod = work.pod

        def leave(permission, about=None):
            return self._leave(repair, machine, action, permission, about)

        keep(3, not pod.belongs_to_node, "a DaemonSet's or mirror pod was removed")
        keep(3, pod.gpus or action.weight > ActionName.RESET_GPU.weight, "a pod without a GPU was removed needlessly")
        keep(3, work.hit or action.takes_node_out, "a pod that the fault had not hit was restarted")
        keep(4, not any(match.matches(pod) for match in settings.idle.never_evict), "a protected pod was removed")
        if isinstance(effect, DeletePod) and pod.gone_by:
            keep(4, settings.drain.unreachable.then == "force-delete", "a pod was force-deleted without leave")
            return
        if isinstance(effect, DeletePod):
            allowed = settings.drain.dead_pods_past_budget == "auto" or leave(Permission.DELETE_DEAD_PODS)
            keep(4, allowed and work.hit, "a disruption budget was bypassed")
        if pod.owner is None and not work.hit and settings.drain.unmanaged == "ask":
            keep(4, leave(Permission.EVICT_UNMANAGED, pod), "an unmanaged pod that nobody was shown was evicted")
        if pod.namespace != JOBS_NAMESPACE and self._would_lose_work(work, settings, repair):
            keep(4, leave(Permission.INTERRUPT), "running work was interrupted without leave")

    def _would_lose_work(self, work, settings, repair):
        idle, now = settings.idle, self._world.now
        overdue = now >= self._cordoned_at.get(repair.name, now) + idle.deadline
        if not idle.wait or (idle.on_deadline == "proceed" and overdue):
            return False
        saved = work.checkpoint or work.pod.annotations.keys() & {SAFE_ANNOTATION, f"{_OUR_KEYS}last-checkpoint"}
        resting = work.activity == 0 or (work.replicas or 0) > 1
        return work.pod.gpus and not (work.hit or saved or resting)

    def _came_back(self, pod, repair):
        """Like kubectl, we do not chase a managed pod that is put on the node once its drain has begun."""
        return pod.owner is not None and pod.created > self._drained_from.get(repair.name, self._world.now)

    def _action(self, repair, machine, attempt):
        world, policy = self._world, self._world.policy(machine.node)
        in_the_way = [
            work.pod.name
            for work in machine.work.values()
            if not (work.pod.belongs_to_node or work.pod.finished)
            if work.pod.gpus or (attempt.action is not ActionName.RESET_GPU and not self._came_back(work.pod, repair))
            if not (attempt.gpus and len(work.uuids) == work.pod.gpus and {*work.uuids}.isdisjoint(attempt.gpus))
        ]
        keep(4, not in_the_way or not machine.node.ready, f"{attempt.action} was started under {in_the_way}")
        if (limit := self._limits[-1].max_disrupting) is not None and len(self._limits) == 1:
            busy = {job.machine.name for job in world.jobs.values() if job.could_start(world.now)}
            keep(5, len(busy & world.machines.keys() - {machine.name}) < limit.of(len(world.fleet)), "too many at once")
        if any(leave.chosen for leave in self._leaves[repair.name]) or self._marks(machine):
            return
        own = [job for job in world.jobs.values() if job.job.repair == repair.name and not job.job.suspend_asked]
        keep(
            8, len(own) - self._retried[repair.name] < policy.settings.limits.max_attempts, "more attempts than allowed"
        )
        causes = self._causes(machine, critical=True)
        keep(3, set(attempt.gpus) <= {fault.uuid for fault in causes}, "a healthy GPU was reset")
        tried_reset = any(earlier.action is ActionName.RESET_GPU for earlier in repair.status.attempts)
        tried_reset |= any(it.status.phase is Phase.SUCCEEDED for it in world.history(machine.name))
        needs_reboot = any(not it.uuid or policy.remedy(it.name).ladder[0] is not ActionName.RESET_GPU for it in causes)
        needs_reboot |= any(reason.startswith("reset-gpu was skipped") for reason in repair.status.plan.skipped)
        keep(3, tried_reset or needs_reboot, "a reboot came before the reset that might have done")
