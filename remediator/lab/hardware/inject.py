"""The faults that the lab can inject, under the catalog's names."""

from functools import cache

from remediator.catalog import Catalog
from remediator.catalog.xids import code_of, fault_name
from remediator.core.model.faults import ActionName
from remediator.lab.errors import BadRequest, suggestion
from remediator.lab.hardware.faults import FAULTS
from remediator.lab.hardware.machine import Gpu, Injection, Machine
from remediator.lab.hardware.silent_faults import SILENT_FAULTS
from remediator.lab.hardware.symptoms import Logged, Symptoms

NEVER, NOW = "never", "now"
CURES = tuple(action for action in ActionName if action.disrupts and action is not ActionName.QUARANTINE)


def inject(machine: Machine, typed: str, gpu: int | None = None, fixed_by: str | None = None) -> Injection:
    fault = fault_name(typed)
    return machine.inject(fault, _symptoms(fault), _gpu(machine, gpu), _cure(fault, fixed_by))


def mend(machine: Machine, typed: str) -> str:
    """As a technician would."""
    if (fault := fault_name(typed)) not in (injection.fault for injection in machine.injections):
        raise BadRequest(f"{machine.name} does not have {fault[:80]!r}")
    machine.clear(fault)
    return f"no {fault}"


def _symptoms(fault: str) -> Symptoms:
    if symptoms := FAULTS.get(fault) or SILENT_FAULTS.get(fault):
        return symptoms
    if code := code_of(fault):
        return Symptoms(logs=(Logged(code),))
    raise BadRequest(f"the lab cannot inject {fault[:80]!r}; {suggestion(fault, [*FAULTS, *SILENT_FAULTS])}")


def _gpu(machine: Machine, index: int | None) -> Gpu:
    if index is None:
        return next((gpu for gpu in machine.gpus if gpu.workload), machine.gpus[0])
    if not 0 <= index < len(machine.gpus):
        raise BadRequest(f"{machine.name} has GPUs 0 to {len(machine.gpus) - 1}, not {index}")
    return machine.gpus[index]


def _cure(fault: str, fixed_by: str | None) -> ActionName | None:
    if fixed_by is None:
        return SILENT_FAULTS[fault].usual_cure if fault in SILENT_FAULTS else _usual_cure(fault)
    if fixed_by == NEVER:
        return None
    if fixed_by not in CURES:
        raise BadRequest(f"a fault is fixed by {', '.join(CURES)}, {NOW} or {NEVER}, not {fixed_by[:80]!r}")
    return ActionName(fixed_by)


@cache
def _usual_cure(fault: str) -> ActionName:
    """The first rung of the shipped ladder: a user's tuning does not change the hardware."""
    remedy = Catalog().remedy(fault)
    ladder = remedy.ladder if remedy else ()
    return next((action for action in ladder if action.disrupts), ActionName.NONE)
