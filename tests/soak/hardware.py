"""Breaks the simulated machines, and keeps their own record of faults and of what was done to them, for the checker."""

import json
import time
from collections import defaultdict
from dataclasses import asdict, replace
from functools import partial

from tests.soak.history import Fault, Operation, Request

WARNINGS = ("xid-13", "xid-31", "xid-43", "xid-63", "xid-92")
NEED_RESET = ("xid-48", "xid-95", "ecc-double-bit", "remap-pending", "log-asks-reset")
NEED_REBOOT = ("xid-79", "xid-119", "log-asks-reboot", "driver-asks-reboot")
PASSING = "driver-asks-reset"  # a state, which can end by itself
NEEDS_REPLACING = "remap-failed"
UNSEEN = "slow-memory"  # no metric shows it, only a check
WITHDRAWN = "gpu-withdrawn"  # never injected: it follows most Xids, warnings too
NOT_READY = "kubelet-not-ready"  # no reason for a repair, but it leaves a reboot to the BMC


class Hardware:
    def __init__(self, lab, network, skew):
        """`skew` gives each new machine's clock its error."""
        self._lab, self._network, self._skew = lab, network, skew
        self._injections, self._ended_at = defaultdict(list), {}
        self._under_load, self._first_seen_as, self._withdrawals = {}, {}, defaultdict(list)
        for machine in lab.fleet.machines.values():
            machine.clock_skew = skew()
            self._watch(machine)
        lab.fleet.replace = partial(self._replace, lab.fleet.replace)

    @property
    def count(self):
        return sum(map(len, self._injections.values()))

    def strike(self, node, fault, gpu, fixed_by=None):
        """Not if the node has this fault, or has ever had this warning: one record could then stand for both."""
        earlier = self._injections[node] if fault in WARNINGS else self._lab.machine(node).injections
        if new := all(each.fault != fault for each in earlier):
            self._injections[node].append(self._lab.inject(node, fault, gpu=gpu, fixed_by=fixed_by))
        return new

    def critical(self, node):
        return [each.fault for each in self._lab.machine(node).injections if each.fault not in WARNINGS]

    def write(self, path):
        faults, operations = [], []
        for node, machine in self._lab.fleet.machines.items():
            self._changed(machine, lambda: None)
            faults += [
                Fault(node, each.fault, each.fault not in WARNINGS, each.at.timestamp(), self._ended_at.get(each))
                for each in self._injections[node]
                if each.fault != NOT_READY
            ]
            faults += self._withdrawals[node]
            operations += [
                Operation(node, str(each.action), each.at.timestamp(), self._under_load[each])
                for each in machine.record
                if not each.by_hand
            ]
        cloud = self._lab.datacenter.cloud
        posted = (name for method, name in cloud.asked if method == "POST" and name in cloud.tickets)
        requests = [Request(cloud.tickets[name].request["node"]["name"], name) for name in posted]
        record = {"faults": faults, "operations": operations, "requests": requests}
        path.write_text(json.dumps(record, default=asdict))

    def _watch(self, machine):
        machine.on_change = partial(self._changed, machine, machine.on_change)
        machine.successor = partial(self._successor, machine, machine.successor)

    def _successor(self, old, make, name):
        new = make(name)
        new.clock_skew = self._skew()
        self._under_load[new.record[-1]] = any(gpu.workload for gpu in old.gpus)
        for kept in new.injections:
            original = next(it for it in old.injections if (it.fault, it.gpu.index) == (kept.fault, kept.gpu.index))
            self._first_seen_as[kept] = self._first_seen_as.get(original, original)
        self._changed(new, lambda: None)
        return new

    async def _replace(self, replace_machine, name):
        async with self._network.writing():  # the lab's cloud does not outlive a restart of the API server
            self._watch(new := await replace_machine(name))
        return new

    def _changed(self, machine, wake_kubelet):
        standing = [self._first_seen_as.get(each, each) for each in machine.injections]
        for injection in self._injections[machine.name]:
            if injection not in standing:
                self._ended_at.setdefault(injection, time.time())
        self._follow_withdrawals(machine)
        for operation in machine.record:
            hit = (gpu for gpu in machine.gpus if gpu.uuid in operation.gpus or not operation.gpus)
            self._under_load.setdefault(operation, any(gpu.workload for gpu in hit))
        wake_kubelet()

    def _follow_withdrawals(self, machine):
        spells = self._withdrawals[machine.name]
        standing = bool(spells) and spells[-1].ended_at is None
        if machine.withdrawn and not standing:
            spells.append(Fault(machine.name, WITHDRAWN, True, time.time()))
        elif standing and not machine.withdrawn:
            spells[-1] = replace(spells[-1], ended_at=time.time())
