"""What has really gone wrong with each machine, whether telemetry has shown it, and who has dealt with it since."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from tests.core.judge.manual import takes_node_out, weight

# The manual: for this long after a person has overruled a repair, repeats of its Xids are the same fault.
_REPEATS_FOR = timedelta(minutes=30)
_SIGNS_ARRIVE_WITHIN = timedelta(seconds=90)
_WITHDRAWALS_SHOW_WITHIN = timedelta(minutes=7)
_COUNTED = ("agent", "count")  # signals that show each repeat
WITHDRAWN = "gpu-withdrawn"  # follows an Xid on any GPU
_MAY_ACT = ("approve", "auto")


@dataclass(frozen=True)
class Sign:
    """One occurrence that could be seen. Of a state, the one that is showing."""

    identity: object
    name: str
    uuid: str | None
    ladder: tuple[str, ...]
    shown: datetime
    treatments: tuple
    fault: object = None  # None for a failed check

    def __str__(self):
        return f"{self.name} on {self.uuid or 'the node'}, shown at {self.shown:%X}"

    @property
    def critical(self):
        return any(map(takes_node_out, self.ladder))

    @property
    def is_state(self):
        return self.fault is not None and self.fault.signal == "state"

    @property
    def showing(self):
        return self.fault is not None and not self.fault.clean_readings

    @property
    def treated(self):
        return any(self._is_enough(performed) for performed in self.treatments)

    @property
    def gone(self):
        """An event that was plain to see before it got what it needs, and has not happened since."""
        if self.fault is None or self.is_state or self.fault.active:
            return False
        last = self.fault.occurrences[-1]
        return any(self._is_enough(performed) and performed.at > self.shown for performed in last.treatments)

    def _is_enough(self, performed):
        """No less than the first thing that the fault's runbook asks for."""
        return weight(performed.action) >= weight(self.ladder[0])


class Faults:
    def __init__(self, world):
        self._world = world
        self._answered = {}  # by identity: "returned" or "overruled"
        self._forgotten = set()  # answered, but a person has deleted the record of that
        self._vouched, self._announced = set(), set()
        self._repeats_until, self._overruled = {}, []

    def open(self, machine, rules):
        """The signs that nobody has dealt with, of faults that the config lets us act on."""
        return [sign for sign in self._signs(machine, rules) if not self._is_answered(sign, machine)]

    def forgotten(self, machine, rules):
        """What was dealt with, in a record that is gone. It may be asked about, unless telemetry proves it over."""
        provable = self._world.monitoring.node_exporter and self._world.monitoring.kube_state_metrics
        provable = provable and machine.treated is not None  # a restart of the plugin leaves no such trace
        signs = (sign for sign in self._signs(machine, rules) if sign.identity in self._forgotten)
        return [sign for sign in signs if not (provable and sign.treated and sign.fault.last_failed < machine.treated)]

    def unresolved(self, machine, rules):
        """Those that must keep the node out of service."""
        return [
            sign
            for sign in self.open(machine, rules)
            if sign.critical
            if (sign.showing if sign.is_state else not (sign.treated or sign.identity in self._vouched))
            if not (self._is_late_sign(sign, machine) or self._is_repeat(sign) or self._never_went_away(sign))
        ]

    def alerted(self, fault, rules):
        if rules.consent(fault.name) in _MAY_ACT:
            self._announced |= {*fault.occurrences}

    def announced_and_unresolved(self, machine, rules):
        # What the config has told us to leave alone, even for a while, need not be remembered.
        self._announced -= {
            it
            for fault in machine.faults.values()
            if rules.consent(fault.name) not in _MAY_ACT
            for it in fault.occurrences
        }
        return [sign for sign in self.unresolved(machine, rules) if sign.identity in self._announced]

    def fails_a_check(self, machine, rules):
        """A check counts whatever the default consent, unless the config waives it by name."""
        failed = (sign for sign in self._failed_checks(machine) if not sign.treatments)
        return any(rules.written_consent(sign.name) not in ("ignore", "notify") for sign in failed)

    def returned(self, machine, rules):
        for sign in self.open(machine, rules):
            if sign.critical:
                self._answered[sign.identity] = "returned"

    def overrule(self, machine, shown):
        """`shown` is what the stopped repair was about: faults, each with its GPU if one was named."""
        self._overruled += [(self._world.now, machine, *subject) for subject in shown]
        for fault in machine.faults.values():
            if (fault.name, fault.uuid) in shown:
                self._answered |= dict.fromkeys(fault.occurrences, "overruled")
                self._forgotten -= {*fault.occurrences}
                if fault.signal in _COUNTED:
                    self._repeats_until[id(fault)] = self._world.now + _REPEATS_FOR

    def vouch(self, machine):
        """A person says that nothing more is needed for what has happened so far."""
        self._vouched |= {occurrence for fault in machine.faults.values() for occurrence in fault.occurrences}
        self._vouched |= {sign.identity for sign in self._failed_checks(machine)}

    def forget(self, machine):
        for fault in machine.faults.values():
            self._repeats_until.pop(id(fault), None)
            for occurrence in fault.occurrences:
                if self._answered.get(occurrence) == "overruled":
                    del self._answered[occurrence]
                    self._vouched.add(occurrence)
                    self._announced.discard(occurrence)
                elif occurrence in self._answered:
                    self._forgotten.add(occurrence)

    def _is_answered(self, sign, machine):
        if sign.identity in self._answered or not self._is_repeat(sign):
            return sign.identity in self._answered
        # A count that has begun anew may as well be taken for news.
        overruled_at = self._repeats_until[id(sign.fault)] - _REPEATS_FOR
        return sign.fault.signal == "agent" or not machine.exporter_since or machine.exporter_since < overruled_at

    def _is_repeat(self, sign):
        until = self._repeats_until.get(id(sign.fault))
        return until is not None and sign.identity.at <= until

    def _never_went_away(self, sign):
        """A gauge that has shown in every reading since a person overruled it is still what they overruled."""
        if sign.fault is None or sign.fault.signal in _COUNTED:
            return False
        for occurrence in reversed(sign.fault.occurrences[: sign.fault.occurrences.index(sign.identity) + 1]):
            if occurrence.after_a_break or occurrence in self._answered:
                return self._answered.get(occurrence) == "overruled"
        return False

    def _is_late_sign(self, sign, machine):
        """One failure shows as an Xid and in other ways too, and a person can be quicker than the slowest of them."""
        repeats = sign.fault.occurrences if sign.fault and sign.fault.signal in _COUNTED else ()
        times = [sign.shown, *(it.shown for it in repeats if it.shown and sign.shown - it.shown <= _REPEATS_FOR)]
        return any(
            min(times) <= at + (_WITHDRAWALS_SHOW_WITHIN if sign.name == WITHDRAWN else _SIGNS_ARRIVE_WITHIN)
            for at, where, name, uuid in self._overruled
            if where is machine and (uuid == sign.uuid or (uuid, name) == (None, sign.name) or sign.name == WITHDRAWN)
            if name == sign.name or not (name.startswith("xid-") and sign.name.startswith("xid-"))
        )

    def _signs(self, machine, rules):
        signs = list(self._failed_checks(machine))
        for fault in machine.faults.values():
            ladder = self._world.ladder(machine, fault.name)
            seen = [occurrence for occurrence in fault.occurrences if occurrence.shown]
            seen = seen[-1:] if fault.signal == "state" else seen
            signs += [Sign(it, fault.name, fault.uuid, ladder, it.shown, tuple(it.treatments), fault) for it in seen]
        return [sign for sign in signs if rules.consent(sign.name) in _MAY_ACT]

    def _failed_checks(self, machine):
        """Those that a NodeCheck has filed as a finding, and those that a repair's own checks have reported."""
        world = self._world
        filed = (it for repair in world.open_on(machine.name) for it in repair.spec.findings if it.source == "check")
        failures = [(it.fault, it.uuid, it.since) for it in filed]
        for check in world.checks.get(machine.name, {}).values():
            results = (result for node in check.status.nodes if node.uid == machine.node.uid for result in node.results)
            for result in (result for result in results if result.outcome == "failed"):
                failures += [(f"check-{result.check}", uuid, check.created) for uuid in result.uuids or [None]]
        for name, uuid, at in failures:
            since = tuple(performed for performed in machine.treatments if performed.at >= at)
            yield Sign((machine.name, name, uuid, at), name, uuid, world.ladder(machine, name), at, since)
