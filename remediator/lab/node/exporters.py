"""What node_exporter, our agent and kube-state-metrics would serve for the simulated fleet."""

import time
from collections import defaultdict
from collections.abc import Iterable

from remediator.catalog.telemetry import kube_label
from remediator.clients.kubernetes import Json
from remediator.core.model.cluster import STATE_LABEL
from remediator.lab.hardware.machine import LogLine, Machine
from remediator.lab.hardware.symptoms import (
    AGENT,
    FAN,
    FAN_SPEED,
    NCCL_TIMEOUTS,
    POWER_SUPPLY,
    STEP_TIME,
    disk,
    memory,
    nic,
    nvme,
    port,
)
from remediator.lab.objects import GPU

_SWITCH_BUS_ID = "00000000:06:00.0"
_HEALTHY_WORKLOAD = {STEP_TIME: 2.0, NCCL_TIMEOUTS: 0}
_ALLOWED_NODE_LABELS = (
    "topology.kubernetes.io/rack",
    "topology.kubernetes.io/zone",
    "nvidia.com/gpu.clique",
    "pool",
    STATE_LABEL,
)


_PORT_ERRORS = dict.fromkeys(("link_downed_total", "link_error_recovery_total", "symbol_error_total"), 0)
_CABLED = {"state_id": 4, "physical_state_id": 5, "rate_bytes_per_second": 5e10} | _PORT_ERRORS
_UNCABLED = {"state_id": 1, "physical_state_id": 3, "rate_bytes_per_second": 1.25e9} | _PORT_ERRORS
_HEALTHY_HOST: dict[str, float] = {
    **{port(metric, device): value for device in range(3) for metric, value in _CABLED.items()},
    **{port(metric, 3): value for metric, value in _UNCABLED.items()},
    memory("uncorrectable"): 0,
    memory("correctable"): 0,
    nvme("live"): 1,
    disk("readonly"): 0,
    disk("device_error"): 0,
    disk("size_bytes"): 7e12,
    disk("avail_bytes"): 4e12,
    nic("up"): 1,
    nic("carrier_down_changes_total"): 0,
    nic("receive_errs_total"): 0,
    POWER_SUPPLY: 0,
    FAN: 0,
    FAN_SPEED: 9000,
    "ipmi_chassis_power_state": 1,
}


def host_readings(machine: Machine) -> dict[str, float]:
    return machine.readings(None, _HEALTHY_HOST | _HEALTHY_WORKLOAD)


def node_exporter(machine: Machine) -> str | None:
    """With the BMC's readings and the workloads' own metrics, to spare Prometheus more targets."""
    if not machine.reachable:
        return None
    readings = host_readings(machine)
    readings["node_boot_time_seconds"] = int(machine.booted_at + machine.clock_skew)
    readings["node_time_seconds"] = time.time() + machine.clock_skew
    for metric in _HEALTHY_WORKLOAD:
        value, workloads = readings.pop(metric), (gpu.workload for gpu in machine.gpus if gpu.workload)
        readings |= {f'{metric}{{namespace="{each.namespace}",pod="{each.pod}"}}': value for each in workloads}
    # As a BMC that is scraped from afar has it: under its own name, and without its node's.
    readings[f'{FAN_SPEED[:-1]},instance="{machine.name}-bmc:623",node=""}}'] = readings.pop(FAN_SPEED)
    return "".join(f"{series} {value}\n" for series, value in readings.items() if not series.startswith(AGENT))


def agent(machine: Machine) -> str | None:
    if not machine.reachable:
        return None
    node = f'node="{machine.name}"'
    times: dict[tuple[str, str], list[float]] = defaultdict(list)
    for line in machine.kernel_log:
        times[line.logged.kind, f"{node},{_agent_labels(line)}"].append(line.at + machine.clock_skew)
    lines = [f"gpu_remediator_agent_up{{{node}}} 1\n", f"gpu_remediator_agent_log_overruns_total{{{node}}} 0\n"]
    for (kind, labels), moments in times.items():
        lines.append(f"gpu_remediator_agent_{kind}_total{{{labels}}} {len(moments)}\n")
        lines.append(f"gpu_remediator_agent_{kind}_last_timestamp_seconds{{{labels}}} {moments[-1]}\n")
    for series, value in host_readings(machine).items():
        name, _, own = series.removesuffix("}").partition("{")
        lines += [f"{name}{{{node},{own}}} {value}\n"] if name.startswith(AGENT) else []
    return "".join(lines)


def _agent_labels(line: LogLine) -> str:
    logged, gpu = line.logged, line.gpu
    if logged.kind == "message":
        return f'message="{logged.detail}",pci_bus_id=""'
    where = (
        f'uuid="{gpu.uuid}",pci_bus_id="{gpu.pci_bus_id}"' if logged.kind == "xid" else f'pci_bus_id="{_SWITCH_BUS_ID}"'
    )
    return f'{logged.kind}="{logged.code}",detail="{logged.detail}",{where}'


def kube_state_metrics(nodes: Iterable[tuple[Machine, Json]]) -> str:
    lines = []
    for machine, raw in nodes:
        node, status, labels = f'node="{machine.name}"', raw["status"], raw["metadata"]["labels"]
        ready = next((each["status"] for each in status["conditions"] if each["type"] == "Ready"), "Unknown").lower()
        lines += [
            f'kube_node_status_condition{{{node},condition="Ready",status="{value}"}} {int(value == ready)}\n'
            for value in ("true", "false", "unknown")
        ]
        lines += [
            f'kube_node_status_{kind}{{{node},resource="nvidia_com_gpu",unit="integer"}} {status[kind][GPU]}\n'
            for kind in ("capacity", "allocatable")
            if not machine.profile.dra
        ]
        lines.append(f"kube_node_spec_unschedulable{{{node}}} {int(raw['spec']['unschedulable'])}\n")
        lines.append(f"kube_node_created{{{node}}} {int(machine.joined_at)}\n")
        allowed = "".join(f',{kube_label(key)}="{labels[key]}"' for key in _ALLOWED_NODE_LABELS if key in labels)
        lines.append(f"kube_node_labels{{{node}{allowed}}} 1\n")
    return "".join(lines)
