"""The shipped faults with a user's tuning laid over them, and the user's own."""

from collections.abc import Mapping
from datetime import timedelta

from remediator.catalog.compiler import Compiler
from remediator.catalog.fault import Fault, Override
from remediator.catalog.library import shipped_faults
from remediator.catalog.promql import longest_range
from remediator.catalog.xids import check_behind, code_of, fault_name, known_xids, xid_fault
from remediator.core.model.faults import ActionName, Remedy
from remediator.core.model.values import parse_duration

UNKNOWN_XID_ALERT = "GpuXidUnknown"
XID_ALERT = "GpuXid"
RACK_HOT = "rack-hot"
# A stored config may have faults of its own by these names, which were free in v1alpha1. Those take their place.
_ONCE_FREE = frozenset(
    {
        *("gpu-not-started", "driver-failed", "nvlink-unusable", "adapter-failed"),
        *("ib-port-missing", "ib-pcie-degraded", "ib-gid-wrong", "fan-failed"),
    }
)


def shipped(name: str) -> Fault | None:
    code = code_of(name)
    return xid_fault(code) if code else shipped_faults().get(name)


def tuned_by(name: str, entry: Fault) -> Fault | None:
    """The shipped fault, or None if the config's entry is a fault of the user's own."""
    return None if entry.check and name in _ONCE_FREE else shipped(name)


def is_own(name: str, fault: Fault) -> bool:
    return (like := shipped(name)) is None or like.check != fault.check


def merge(configured: Mapping[str, Fault]) -> dict[str, Fault]:
    faults = shipped_faults() | {f"xid-{code}": xid_fault(code) for code in known_xids()}
    for key, entry in configured.items():
        name = fault_name(key)
        if not (base := tuned_by(name, entry)):
            faults.pop(name, None)  # own faults are evaluated last, in the config's order
        faults[name] = base.tuned(entry) if base else entry
    rack, gpu = faults[RACK_HOT], faults["gpu-hot"]
    # What is normal for a GPU does not make its rack hot.
    least = {"limit": max(rack.parameters["limit"], gpu.parameters["limit"], key=_amount)}
    parameters = rack.parameters | least | (configured[RACK_HOT].parameters if RACK_HOT in configured else {})
    followed = {"parameters": parameters, "overrides": (*rack.overrides, *_limits(gpu))}
    return faults | {RACK_HOT: rack.model_copy(update=followed)}


def _amount(value: float | str) -> float:
    """Text is refused later, at its own key."""
    return 0 if isinstance(value, str) else value


def _limits(gpu_hot: Fault) -> list[Override]:
    """A node counts towards a hot rack from the limit that an override gives its GPUs."""
    limits = [
        Override(pool=it.pool, selector=it.selector, model=it.model, parameters=limit)
        for it in gpu_hot.overrides
        for limit in [{name: value for name, value in it.parameters.items() if name == "limit"}]
    ]
    return limits if any(one.parameters for one in limits) else []


def alert_name(name: str, faults: Mapping[str, Fault]) -> str:
    if code_of(name):
        return XID_ALERT if name in faults else UNKNOWN_XID_ALERT
    return name.title().replace("-", "")


def lookback(fault: Fault, compiler: Compiler) -> timedelta:
    if fault.lookback is None:
        return longest_range(compiler.expand(fault.check, fault.parameters))
    return parse_duration(compiler.expand(fault.lookback, fault.parameters))


def remedy(name: str, fault: Fault, faults: Mapping[str, Fault], compiler: Compiler) -> Remedy:
    check = check_behind(name)
    return Remedy(
        fault=name,
        title=fault.title or name,
        check=check,
        alert=alert_name(name, faults),
        kind=fault.kind,
        ladder=fault.ladder if fault.enabled else (ActionName.NONE,),
        enabled=fault.enabled,
        sustained=fault.sustained,
        lookback=lookback(faults[check] if code_of(name) else fault, compiler),
        kills_work=fault.kills_work,
        always_ask=fault.always_ask,
        companion=fault.companion,
        avoid=fault.avoid,
    )
