"""How a fault shows on a simulated machine. `faults.py` has one of these for each fault."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Rising:
    """A counter that climbs while the fault lasts."""

    per_second: float


@dataclass(frozen=True, slots=True)
class Logged:
    """A line in the kernel log."""

    code: int
    detail: str = ""  # as the agent labels it
    kind: str = "xid"


def failure(name: str, times: int = 1) -> tuple[Logged, ...]:
    """A driver's message that has no code."""
    return (Logged(0, name, "message"),) * times


Reading = float | Rising | None  # None takes the series away


@dataclass(frozen=True, slots=True)
class Symptoms:
    logs: tuple[Logged, ...] = ()
    gpu: Mapping[str, Reading] = field(default_factory=dict)  # by the field's old name, in its old unit
    host: Mapping[str, Reading] = field(default_factory=dict)  # by series, as node_exporter writes it
    every_gpu: bool = False
    gpu_lost: bool = False  # its series vanish
    gpu_withdrawn: bool = False  # the device plugin stops offering it
    driver_hung: bool = False  # every GPU's polled series vanish
    exporter_down: bool = False
    not_ready: bool = False
    unreachable: bool = False

    @property
    def silences_exporter(self) -> bool:
        return self.exporter_down or self.unreachable

    @property
    def on_gpu(self) -> bool:
        on_some = self.gpu or self.gpu_lost or self.gpu_withdrawn or any(logged.kind == "xid" for logged in self.logs)
        return bool(on_some) and not self.every_gpu


# The host's series, as its exporters write them.
STEP_TIME, NCCL_TIMEOUTS = "training_step_duration_seconds", "nccl_watchdog_timeouts_total"
POWER_SUPPLY = 'ipmi_sensor_state{id="1",name="PSU1",type="Power Supply"}'
FAN = 'ipmi_fan_speed_state{id="2",name="FAN1"}'
FAN_SPEED = 'ipmi_fan_speed_rpm{id="2",name="FAN1"}'
AGENT = "gpu_remediator_agent_"


def port(metric: str, device: int = 0) -> str:
    return f'node_infiniband_{metric}{{device="mlx5_{device}",port="1"}}'


def port_problem(problem: str) -> dict[str, Reading]:
    """The agent's verdict."""
    return {f'{AGENT}rdma_problem{{device="mlx5_0",port="1",problem="{problem}"}}': 1, f"{AGENT}rdma_ports": 3}


def disk(metric: str) -> str:
    return f'node_filesystem_{metric}{{device="/dev/nvme0n1p1",fstype="ext4",mountpoint="/"}}'


def nvme(state: str) -> str:
    return f'node_nvme_info{{device="nvme0",state="{state}"}}'


def memory(kind: str) -> str:
    return f'node_edac_{kind}_errors_total{{controller="0"}}'


def nic(metric: str) -> str:
    return f'node_network_{metric}{{device="eth0"}}'
