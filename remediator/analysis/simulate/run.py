"""One policy, one seed: failures strike the world, the real core answers, and people do the rest."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial
from random import Random

from remediator.analysis.inputs import enforcing
from remediator.analysis.simulate.alerts import Alerts
from remediator.analysis.simulate.assumptions import UNDETECTED, Assumptions
from remediator.analysis.simulate.failures import Failure
from remediator.analysis.simulate.on_call import OnCall
from remediator.analysis.simulate.outcome import Outcome
from remediator.analysis.simulate.scheduler import Scheduler, is_usable
from remediator.analysis.simulate.symptoms import Symptoms
from remediator.analysis.simulate.trace import Trace
from remediator.analysis.world.engine import Engine
from remediator.analysis.world.hardware import Fault, Machine
from remediator.analysis.world.observer import Observer
from remediator.analysis.world.world import World
from remediator.config import Config
from remediator.config.policies import Policies
from remediator.core.model.faults import ActionName
from remediator.core.model.fleet import Trip
from remediator.core.model.record import HeldBy, Phase, Repair, RepairStatus

_HOUR = timedelta(hours=1)
_IN_SERVICE_FOR = timedelta(days=30)
_SHOWS_AGAIN = timedelta(seconds=30)  # an uncured event that validation will catch
_TO_DECIDE = timedelta(minutes=1)  # after its alert, it is clear whether the policy will act on a fault
_LOOK_AGAIN = timedelta(minutes=15)


@dataclass(slots=True)
class _Case:
    """One node's troubles, until it is back in service with none left."""

    ailments: dict[str, tuple[Failure, Fault]] = field(default_factory=dict)
    struck: list[datetime] = field(default_factory=list)
    relapses: int = 0
    paged: bool = False
    hands_on_since: datetime | None = None
    booting: bool = False  # the work by hand is done


class Simulation(Observer):
    def __init__(self, config: Config, assumed: Assumptions, trace: Trace, seed: int, *, narrow: bool = True) -> None:
        self._assumed, self._trace = assumed, trace
        policies, fleet = Policies(enforcing(config)), assumed.fleet
        created, labels = trace.start - _IN_SERVICE_FOR, fleet.labels
        self._fleet = [Machine.new(f"node-{at}", created, labels, fleet.gpus_per_node) for at in range(trace.nodes)]
        for machine in self._fleet:
            machine.boot_takes = fleet.boot
        self.world = World(policies, self._fleet, Symptoms(policies.catalog, trace.start), trace.start, self)
        self.engine = Engine(self.world, self._notice, narrow=narrow)
        self._scheduler = Scheduler(self.world, self.engine, assumed, trace, Random(f"jobs {seed}"))
        self._staff = OnCall(assumed.people, self.engine, Random(f"people {seed}"))
        self._cases: dict[str, _Case] = {}
        self._alerts = Alerts(self.world, self.engine, self._scheduler, self)
        self._outcome = Outcome()

    def run(self, failures: list[Failure]) -> Outcome:
        for failure in failures:
            self.engine.at(failure.at, partial(self._strike, failure))
        self.engine.run(self._trace.end)
        outcome, gangs, hours = self._outcome, self._scheduler.gangs, (self._trace.end - self._trace.start) / _HOUR
        gangs.close()
        outcome.faults = sum(failure.real for failure in failures)
        outcome.planned_gpu_hours, outcome.useful_gpu_hours = gangs.planned_gpus * hours, gangs.useful / 3600
        outcome.gpu_hours_out = self._scheduler.seconds_out() / 3600 * self._assumed.fleet.gpus_per_node
        outcome.job_stops, outcome.jobs, outcome.jobs_hit = gangs.stops, gangs.started, gangs.hit
        outcome.pages, outcome.night_pages = self._staff.pages, self._staff.night_pages
        outcome.tickets = self._staff.tickets
        outcome.still_out = sum(len(case.struck) for case in self._cases.values())
        outcome.actions.update(action for machine in self._fleet for action in machine.actions)
        outcome.repairs = len(self.world.repairs)
        return outcome

    # Faults

    def _strike(self, failure: Failure) -> None:
        machine, now = self._fleet[failure.node], self.world.now
        case = self._cases.setdefault(machine.name, _Case())
        case.struck += [now] if failure.real else []
        name = f"{UNDETECTED}-{len(case.ailments)}" if failure.fault == UNDETECTED else failure.fault
        uuid = None if failure.gpu is None else machine.uuids[failure.gpu]
        signal = "gauge" if self.world.policies.catalog.is_event(name) else "state"
        fault = Fault(name, uuid, signal, failure.cure, real=failure.real)
        if (known := case.ailments.get(fault.key)) and known[1].active and _gravity(known[0]) >= _gravity(failure):
            failure, fault = known
        elif failure.cure is None:
            self.engine.at(now + failure.takes, partial(self._pass_off, machine, fault))
        machine.faults[fault.key], case.ailments[fault.key] = fault, (failure, fault)
        self._show(machine, failure, fault)

    def _relapse(self, machine: Machine, case: _Case, failure: Failure, fault: Fault) -> None:
        if not fault.active or machine.faults.get(fault.key) is not fault or case.hands_on_since:
            return
        self._show(machine, failure, fault)
        # A policy without a memory would reboot broken hardware for ever.
        case.relapses += 1
        if case.relapses >= self._assumed.people.step_in_after:
            self._call_for_hands(machine)

    def _show(self, machine: Machine, failure: Failure, fault: Fault) -> None:
        now, engine = self.world.now, self.engine
        fault.occur(now)
        if failure.real:
            self._scheduler.strike(machine, stops_work=failure.stops_work)
        engine.touch(machine.name)
        if remedy := self.world.policy(machine.node).remedy(fault.name):
            engine.at(now + remedy.sustained + self._assumed.fleet.detection, partial(self._alert, machine, fault, now))
        else:
            engine.at(now + self._assumed.people.notices, partial(self._call_for_hands, machine))

    def _alert(self, machine: Machine, fault: Fault, occurred: datetime) -> None:
        if fault.showing and fault.occurred == occurred:
            self.world.alert(machine, fault.name, fault.uuid)
            self.engine.casualty(machine.name)
            self.engine.at(self.world.now + _TO_DECIDE, partial(self._call_if_left_alone, machine))

    def _pass_off(self, machine: Machine, fault: Fault) -> None:
        fault.active = fault.showing = False
        self.engine.touch(machine.name)

    def _notice(self, machine: Machine) -> None:
        if case := self._cases.get(machine.name):
            self._follow(machine, case)
        self._scheduler.notice(machine)

    def _follow(self, machine: Machine, case: _Case) -> None:
        now = self.world.now
        for failure, fault in case.ailments.values():
            if fault.recurs_in is not None and machine.node.ready and machine.reports:
                fault.recurs_in = None
                self.engine.at(
                    now + (failure.hides_for or _SHOWS_AGAIN), partial(self._relapse, machine, case, failure, fault)
                )
        if case.booting and machine.node.ready:
            self._hand_back(machine, case)
        elif case.hands_on_since:
            machine.cordon()
        idle = not (case.paged or case.hands_on_since or any(fault.active for _, fault in case.ailments.values()))
        if idle and is_usable(machine):
            self._outcome.hours_to_return += [(now - at) / _HOUR for at in case.struck]
            del self._cases[machine.name]
            machine.faults.clear()

    # People

    def stored(self, repair: Repair) -> None:
        self._alerts.stored(repair)
        if repair.status.phase.ended and (node := repair.spec.node_name) in self._cases:
            self.engine.at(self.world.now + _TO_DECIDE, partial(self._call_if_left_alone, self.world.machines[node]))

    def page(self, repairs: Callable[[], list[str]]) -> None:
        def answer() -> None:
            for name in repairs():
                self._see_to(name)

        self._staff.page(self.world.now, answer)

    def ticket(self, repair: str) -> None:
        status = self.world.repairs[repair].status
        if not (status.pages or status.job_will_page):
            self._staff.ticket(self.world.now, partial(self._see_to, repair))
        else:  # it has a page coming, unless its job recovers first
            self.engine.at(self.world.now + _LOOK_AGAIN, partial(self._ticket_if_unanswered, repair, status))

    def _ticket_if_unanswered(self, repair: str, then: RepairStatus) -> None:
        status = self.world.repairs[repair].status
        if status.waits_on_person and status.decisions_seen == then.decisions_seen and not status.pages:
            self._staff.ticket(self.world.now, partial(self._see_to, repair))

    def breaker(self, before: tuple[Trip, ...], after: tuple[Trip, ...]) -> None:
        self._outcome.breaker_trips += not before
        if any(trip.cause == "faults" for trip in after) and not any(trip.cause == "faults" for trip in before):
            self._staff.page(self.world.now, self._reset_breaker)
        elif not before:
            self.page(list)  # it closes by itself

    def _reset_breaker(self) -> None:
        faults = (fault for case in self._cases.values() for _, fault in case.ailments.values())
        if any(fault.showing and not fault.real for fault in faults):
            self.engine.at(self.world.now + _LOOK_AGAIN, self._reset_breaker)
        else:
            self.world.reset_breaker()
            self.engine.readmit()

    def _see_to(self, name: str) -> None:
        repair = self.world.repairs[name]
        status, machine = repair.status, self.world.machines[repair.spec.node_name]
        if status.held_by is HeldBy.STUCK:
            self._turn_up(machine, self._cases.setdefault(machine.name, _Case()))
        elif status.waits_on_person:
            self.world.approve(machine)
            self._outcome.approvals += 1
            self.engine.touch(machine.name)

    def _call_if_left_alone(self, machine: Machine) -> None:
        """For a fault that the policy ignores or only tells of."""
        watching = all(repair.status.phase is Phase.WATCHING for repair in self.world.open_on(machine.name))
        case, policy = self._cases.get(machine.name), self.world.policy(machine.node)
        if not (watching and case and (shown := [it for it, fault in case.ailments.values() if fault.showing])):
            return
        # The service sends no page for a warning. What a policy leaves to people pages them, as it would without it.
        if all(policy.actionable(failure.fault) and not failure.stops_work for failure in shown):
            self._staff.ticket(self.world.now, partial(self._turn_up, machine, case))
        else:
            self._call_for_hands(machine)

    def _turn_up(self, machine: Machine, case: _Case) -> None:
        if self._cases.get(machine.name) is case and not case.hands_on_since:
            case.paged = True
            self._take_over(machine, case)

    def _call_for_hands(self, machine: Machine) -> None:
        case = self._cases.setdefault(machine.name, _Case())
        if (self._is_broken(case) or self._is_stuck(machine) or _alarmed(case)) and not (
            case.paged or case.hands_on_since
        ):
            case.paged = True
            self._staff.page(self.world.now, partial(self._take_over, machine, case))

    def _take_over(self, machine: Machine, case: _Case) -> None:
        if not case.paged:  # someone else was quicker
            return
        case.paged = False
        self.engine.touch(machine.name)
        if self._is_broken(case):
            self._outcome.by_hand += 1
            case.hands_on_since = self.world.now
            machine.cordon()
            self._scheduler.evict(machine)
            self._work_on(machine, case, self.world.now)
        elif _alarmed(case) and self._is_stuck(machine):
            case.paged = True
            self.engine.at(self.world.now + _LOOK_AGAIN, partial(self._take_over, machine, case))
        else:
            self._hand_back(machine, case)

    def _work_on(self, machine: Machine, case: _Case, since: datetime) -> None:
        """They mend whatever is wrong with it, also what goes wrong meanwhile."""
        now, reboot = self.world.now, self._assumed.people.reboot
        left = [(failure, fault) for failure, fault in case.ailments.values() if fault.active and failure.cure]
        ends = (max(since, it.at) + (it.takes if it.cure is ActionName.REPLACE else reboot) for it, _ in left)
        if (done := max(ends, default=now)) > now:
            self.engine.at(done, partial(self._work_on, machine, case, since))
            return
        for failure, fault in left:
            fault.active = fault.showing = False
            if failure.cure is ActionName.REPLACE and fault.uuid:
                machine.swap(fault.uuid)
        case.booting = True
        machine.reboot(now)
        self.engine.casualty(machine.name)

    def _hand_back(self, machine: Machine, case: _Case) -> None:
        case.hands_on_since, case.booting = None, False
        if self._is_broken(case):
            self._call_for_hands(machine)
        elif self._is_stuck(machine) and self.world.status(machine).phase is Phase.NEEDS_ATTENTION:
            self.world.decide(machine, "return")
        if machine.their_cordon:
            self.world.uncordon(machine)

    def _is_broken(self, case: _Case) -> bool:
        return any(fault.active and failure.cure for failure, fault in case.ailments.values())

    def _is_stuck(self, machine: Machine) -> bool:
        return any(repair.status.held_by is HeldBy.STUCK for repair in self.world.open_on(machine.name))


def _alarmed(case: _Case) -> bool:
    return any(fault.showing for _, fault in case.ailments.values())


def _gravity(failure: Failure) -> tuple[bool, int, timedelta]:
    return failure.real, failure.cure.weight if failure.cure else 0, failure.takes
