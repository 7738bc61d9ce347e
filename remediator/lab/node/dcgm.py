"""What dcgm-exporter would serve for a simulated machine, in the manner of its version."""

import random
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from remediator.lab.errors import BadRequest
from remediator.lab.hardware.machine import DRIVER_VERSION, EXPORTER, MODEL, ExporterRun, Gpu, Machine, Profile
from remediator.lab.objects import OPERATOR_NAMESPACE

Version = tuple[int, ...]
XID_WINDOW_SECONDS = 300
_MIB, _MEGA, _PERCENT = 2**20, 1e6, 0.01
_CLOCK_EVENTS = {
    1: "gpu_idle",
    4: "power_cap",
    8: "hw_slowdown",
    32: "sw_thermal",
    64: "hw_thermal",
    128: "hw_power_brake",
}
_HEALTH_WATCHES = ("PCIE", "NVLINK", "MEM", "THERMAL", "POWER", "DRIVER")
_HEALTH_BY_XID = dict.fromkeys((48, 74, 79, 95, 119, 120, 140), ("ALL", 20)) | {
    64: ("MEM", 20),
    94: ("ALL", 10),
    31: ("ALL", 10),
    43: ("ALL", 10),
    62: ("THERMAL", 10),
}


@dataclass(frozen=True, slots=True)
class _Field:
    idle: float
    busy: float | None = None
    new_name: str | None = None
    scale: float = 1  # from the old unit to the new
    since: Version | None = ()  # the first version that can export it; None if it is on by default
    jitter: int = 0


_FIELDS = {
    "GPU_TEMP": _Field(33, 62, "GPU_TEMP_CELSIUS", since=None, jitter=1),
    "MEMORY_TEMP": _Field(38, 68, "MEMORY_TEMP_CELSIUS", since=None, jitter=1),
    "POWER_USAGE": _Field(75, 620, "BOARD_POWER_WATTS", since=None, jitter=5),
    "TOTAL_ENERGY_CONSUMPTION": _Field(0, None, "GPU_ENERGY_JOULES_TOTAL", 0.001, since=None),
    "SM_CLOCK": _Field(345, 1980, "SM_CLOCK_HERTZ", _MEGA, since=None),
    "MEM_CLOCK": _Field(2619, None, "MEMORY_CLOCK_HERTZ", _MEGA, since=None),
    "GPU_UTIL": _Field(0, 99, "GPU_UTIL_RATIO", _PERCENT, since=None),
    "FB_USED": _Field(0, 72000, "FB_USED_BYTES", _MIB, since=None),
    "PCIE_REPLAY_COUNTER": _Field(0, None, "PCIE_REPLAY_TOTAL", since=None),
    "ROW_REMAP_FAILURE": _Field(0, None, "ROW_REMAP_FAILED", since=None),
    "UNCORRECTABLE_REMAPPED_ROWS": _Field(1, None, "ROW_REMAP_UNCORRECTABLE_TOTAL", since=None),
    "CORRECTABLE_REMAPPED_ROWS": _Field(2, None, "ROW_REMAP_CORRECTABLE_TOTAL", since=None),
    "PROF_GR_ENGINE_ACTIVE": _Field(0, 0.97, "PROF_GR_ENGINE_UTIL_RATIO", since=None),
    "PROF_PIPE_TENSOR_ACTIVE": _Field(0, 0.55, "PROF_TENSOR_UTIL_RATIO", since=None),
    "PROF_DRAM_ACTIVE": _Field(0, 0.35, "PROF_DRAM_UTIL_RATIO", since=None),
    "PROF_SM_ACTIVE": _Field(0, 0.88, "PROF_SM_UTIL_RATIO"),
    "ECC_DBE_VOL_TOTAL": _Field(0),
    "ECC_SBE_VOL_TOTAL": _Field(0),
    "ROW_REMAP_PENDING": _Field(0),
    "SLOWDOWN_TEMP": _Field(89, None, "GPU_TEMP_SLOWDOWN_CELSIUS"),
    "PCIE_LINK_GEN": _Field(5),
    "PCIE_LINK_WIDTH": _Field(16),
    "PCIE_MAX_LINK_WIDTH": _Field(16),
    "CLOCKS_EVENT_REASONS": _Field(1, 4),
    "FABRIC_MANAGER_STATUS": _Field(3, since=(4, 0, 1)),
    "NVLINK_ERROR_DL_CRC": _Field(0, None, "NVLINK_CRC_ERROR_TOTAL", since=(4, 0, 1)),
    "NVLINK_ERROR_DL_RECOVERY": _Field(0, None, "NVLINK_RECOVERY_TOTAL", since=(4, 0, 1)),
    "GPU_TEMP_LIMIT": _Field(54, 25, "GPU_TEMP_MARGIN_CELSIUS", since=(4, 0, 3)),
    "THRESHOLD_SRM": _Field(0, None, "SRAM_EXCEEDED", since=(4, 5, 0)),
    "FABRIC_HEALTH_MASK": _Field(426, since=(4, 7, 1)),
    "GET_GPU_RECOVERY_ACTION": _Field(0, None, "GPU_RECOVERY_ACTION", since=(4, 8, 0)),
}
_IDLE = {name: field.idle for name, field in _FIELDS.items()}
_BUSY = {name: field.idle if field.busy is None else field.busy for name, field in _FIELDS.items()}


def gpu_readings(machine: Machine, gpu: Gpu) -> dict[str, float]:
    millijoules = int((time.time() - machine.booted_at) * 300_000)
    return machine.readings(gpu, (_BUSY if gpu.workload else _IDLE) | {"TOTAL_ENERGY_CONSUMPTION": millijoules})


@cache
def version_of(profile: Profile) -> Version:
    parts = profile.exporter.split(".")
    if len(parts) != 3 or not all(part.isdecimal() for part in parts):
        raise BadRequest(f"{profile.exporter!r} is not a version of dcgm-exporter, like 4.8.2")
    return tuple(map(int, parts))


def scrape(machine: Machine) -> str | None:
    """None while the exporter is down.

    The text also has the labels that Prometheus would add from the exporter's pod, and is scraped with honor_labels:
    the stored series are the same, without waiting for service discovery each time that pod is replaced.
    """
    run = machine.exporter
    if not run or any(symptoms.silences_exporter for symptoms in machine.showing()):
        return None
    machine.scraped()
    hung = any(symptoms.driver_hung for symptoms in machine.showing())
    hung |= run.gave_up and version_of(machine.profile) >= (3, 6, 0) and not machine.sticky_gauge
    lines: list[str] = []
    for gpu in machine.gpus:
        labels = _labels(machine, run, gpu)
        if not (hung or machine.is_lost(gpu)):
            lines += _polled(machine, gpu, labels)
        lines += _xids(machine.profile, run, gpu, labels)
    return "".join(lines)


def _polled(machine: Machine, gpu: Gpu, labels: str) -> Iterator[str]:
    readings = gpu_readings(machine, gpu)
    for field, (metric, scale, jitter) in _exported(machine.profile).items():
        if field in readings:
            value = readings[field] + (random.randint(-jitter, jitter) if jitter else 0)
            yield f"{metric}{{{labels}}} {value * scale}\n"
    if machine.profile.extra_fields and version_of(machine.profile) >= (3, 4, 0):
        for bit, event in _CLOCK_EVENTS.items():
            if int(readings["CLOCKS_EVENT_REASONS"]) & bit:
                window = f'window_size_in_ms="{XID_WINDOW_SECONDS}000"'
                yield f'DCGM_EXP_CLOCK_EVENTS_COUNT{{{labels},clock_event="{event}",{window}}} 10\n'


def _xids(profile: Profile, run: ExporterRun, gpu: Gpu, labels: str) -> Iterator[str]:
    version = version_of(profile)
    seen = [line for line in run.xids if line.gpu is gpu]
    if version < (3, 5, 0):  # its DCGM does not read the kernel log
        seen = [line for line in seen if line.logged.code not in (79, 119, 120)]
    if seen or version < (4, 5, 2):
        code = seen[-1].logged.code if seen else 0
        described = (
            f',err_code="{code}",err_msg="{f"Xid {code}" if code else "No Error"}"' if version >= (3, 4, 2) else ""
        )
        yield f"DCGM_FI_DEV_{'XID_ERROR' if _has_new_names(profile) else 'XID_ERRORS'}{{{labels}{described}}} {code}\n"
    if not profile.extra_fields or version < (3, 4, 0):
        return
    windowed = f'DCGM_EXP_XID_ERRORS_COUNT{{{labels},window_size_in_ms="{XID_WINDOW_SECONDS}000"'
    recent = Counter(line.logged.code for line in seen if line.at > time.time() - XID_WINDOW_SECONDS)
    yield from [f'{windowed},xid="{code}"}} {count}\n' for code, count in recent.items()] or [f"{windowed}}} 0\n"]
    totals = Counter(line.logged.code for line in seen)
    if version >= (4, 8, 3):
        yield from (f'DCGM_EXP_XID_ERRORS_TOTAL{{{labels},xid="{code}"}} {count}\n' for code, count in totals.items())
    if version >= (4, 0, 1):
        verdicts = dict(sorted(_HEALTH_BY_XID[code] for code in totals if code in _HEALTH_BY_XID))
        for watch in _HEALTH_WATCHES + (("ALL",) if version >= (4, 8, 2) else ()):
            error = "DCGM_FR_XID_ERROR" if watch in verdicts else "DCGM_FR_OK"
            health = f'health_watch="{watch}",health_error_code="{error}"'
            yield f"DCGM_EXP_GPU_HEALTH_STATUS{{{labels},{health}}} {verdicts.get(watch, 0)}\n"


def _labels(machine: Machine, run: ExporterRun, gpu: Gpu) -> str:
    profile, version = machine.profile, version_of(machine.profile)
    labels = {
        "gpu": str(gpu.index),
        "UUID": gpu.uuid,
        "device": f"nvidia{gpu.index}",
        "modelName": MODEL,
        "hostname" if version >= (4, 8, 3) else "Hostname": machine.name,
        "DCGM_FI_SYSTEM_DRIVER_VERSION" if _has_new_names(profile) else "DCGM_FI_DRIVER_VERSION": DRIVER_VERSION,
        "namespace": OPERATOR_NAMESPACE,
        "pod": run.pod,
        "container": EXPORTER,
    }
    if version >= (3, 5, 0):
        labels["pci_bus_id"] = gpu.pci_bus_id
    if work := gpu.workload:
        prefix = "" if profile.honor_labels else "exported_"
        labels |= {f"{prefix}namespace": work.namespace, f"{prefix}pod": work.pod, f"{prefix}container": work.container}
    return ",".join(f'{name}="{value}"' for name, value in labels.items())


def _has_new_names(profile: Profile) -> bool:
    return version_of(profile) >= (4, 9, 0) if profile.new_names is None else profile.new_names


@cache
def _exported(profile: Profile) -> dict[str, tuple[str, float, int]]:
    """The metric's name, its scale and its jitter, for each field that this exporter serves."""
    version, exported = version_of(profile), {}
    for old_name, field in _FIELDS.items():
        if field.since is None or (profile.extra_fields and version >= field.since):
            name = (_has_new_names(profile) and field.new_name) or old_name
            if name == "CLOCKS_EVENT_REASONS" and version < (4, 0, 1):
                name = "CLOCK_THROTTLE_REASONS"
            # Before 4.9.0 a new name is only an alias, and keeps the old unit.
            scale = field.scale if name != old_name and version >= (4, 9, 0) else 1
            exported[old_name] = (f"DCGM_FI_{'' if name.startswith('PROF_') else 'DEV_'}{name}", scale, field.jitter)
    return exported
