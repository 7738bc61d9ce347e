"""Breaks the simulated machines, and keeps their own record of faults, resets and reboots for the checker."""

import json
import time
from collections import defaultdict
from dataclasses import asdict
from functools import partial

from tests.soak.history import Fault, Operation

WARNINGS = ("xid-13", "xid-31", "xid-43", "xid-63", "xid-92")
NEED_RESET = ("xid-48", "xid-95", "xid-119", "ecc-double-bit", "remap-pending", "log-asks-reset")
NEED_REBOOT = ("xid-79", "log-asks-reboot", "driver-asks-reboot")
PASSING = "driver-asks-reset"  # a state, which can end by itself


class Hardware:
    def __init__(self, lab):
        self._lab = lab
        self._injections, self._ended_at = defaultdict(list), {}
        self._under_load = {}
        for machine in lab.fleet.machines.values():
            machine.on_change = partial(self._changed, machine, machine.on_change)

    @property
    def count(self):
        return sum(map(len, self._injections.values()))

    def strike(self, node, fault, gpu, fixed_by=None):
        """Not if the node has this fault, or has ever had this warning: one record could then stand for both."""
        earlier = self._injections[node] if fault in WARNINGS else self._lab.machine(node).injections
        if all(each.fault != fault for each in earlier):
            self._injections[node].append(self._lab.inject(node, fault, gpu=gpu, fixed_by=fixed_by))

    def critical(self, node):
        return [each.fault for each in self._lab.machine(node).injections if each.fault not in WARNINGS]

    def write(self, path):
        faults, operations = [], []
        for node, machine in self._lab.fleet.machines.items():
            self._changed(machine, lambda: None)
            faults += [
                Fault(node, each.fault, each.fault not in WARNINGS, each.at.timestamp(), self._ended_at.get(each))
                for each in self._injections[node]
            ]
            operations += [
                Operation(node, str(each.action), each.at.timestamp(), self._under_load[each])
                for each in machine.record
                if not each.by_hand
            ]
        path.write_text(json.dumps({"faults": [*map(asdict, faults)], "operations": [*map(asdict, operations)]}))

    def _changed(self, machine, wake_kubelet):
        for injection in self._injections[machine.name]:
            if injection not in machine.injections:
                self._ended_at.setdefault(injection, time.time())
        for operation in machine.record:
            hit = (gpu for gpu in machine.gpus if gpu.uuid in operation.gpus or not operation.gpus)
            self._under_load.setdefault(operation, any(gpu.workload for gpu in hit))
        wake_kubelet()
