"""What node_exporter, our agent and kube-state-metrics would serve for the simulated fleet."""

from collections import defaultdict
from collections.abc import Iterable

from remediator.clients.kubernetes import Json
from remediator.lab.machine import LogLine, Machine
from remediator.lab.objects import GPU

_SWITCH_BUS_ID = "00000000:06:00.0"


def port(metric: str, device: int = 0) -> str:
    return f'node_infiniband_{metric}{{device="mlx5_{device}",port="1"}}'


def disk(metric: str) -> str:
    return f'node_filesystem_{metric}{{device="/dev/nvme0n1p1",fstype="ext4",mountpoint="/"}}'


def nvme(state: str) -> str:
    return f'node_nvme_info{{device="nvme0",state="{state}"}}'


def memory(kind: str) -> str:
    return f'node_edac_{kind}_errors_total{{controller="0"}}'


def nic(metric: str) -> str:
    return f'node_network_{metric}{{device="eth0"}}'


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
    nic("carrier_changes_total"): 0,
    nic("receive_errs_total"): 0,
    nic("transmit_errs_total"): 0,
}


def node_exporter(machine: Machine) -> str | None:
    if not machine.reachable:
        return None
    readings = machine.readings(None, _HEALTHY_HOST) | {"node_boot_time_seconds": int(machine.booted_at)}
    return "".join(f"{series} {value}\n" for series, value in readings.items())


def agent(machine: Machine) -> str | None:
    if not machine.reachable:
        return None
    node = f'node="{machine.name}"'
    times: dict[tuple[str, str], list[float]] = defaultdict(list)
    for line in machine.kernel_log:
        times[line.logged.kind, f"{node},{_agent_labels(line)}"].append(line.at)
    lines = [f"gpu_remediator_agent_up{{{node}}} 1\n", f"gpu_remediator_agent_log_overruns_total{{{node}}} 0\n"]
    for (kind, labels), moments in times.items():
        lines.append(f"gpu_remediator_agent_{kind}_total{{{labels}}} {len(moments)}\n")
        lines.append(f"gpu_remediator_agent_{kind}_last_timestamp_seconds{{{labels}}} {moments[-1]}\n")
    return "".join(lines)


def _agent_labels(line: LogLine) -> str:
    logged, gpu = line.logged, line.gpu
    where = (
        f'uuid="{gpu.uuid}",pci_bus_id="{gpu.pci_bus_id}"' if logged.kind == "xid" else f'pci_bus_id="{_SWITCH_BUS_ID}"'
    )
    return f'{logged.kind}="{logged.code}",detail="{logged.detail}",{where}'


def kube_state_metrics(nodes: Iterable[Json]) -> str:
    lines = []
    for raw in nodes:
        node, status = f'node="{raw["metadata"]["name"]}"', raw["status"]
        ready = next((each["status"] for each in status["conditions"] if each["type"] == "Ready"), "Unknown").lower()
        lines += [
            f'kube_node_status_condition{{{node},condition="Ready",status="{value}"}} {int(value == ready)}\n'
            for value in ("true", "false", "unknown")
        ]
        lines += [
            f'kube_node_status_{kind}{{{node},resource="nvidia_com_gpu",unit="integer"}} {status[kind][GPU]}\n'
            for kind in ("capacity", "allocatable")
        ]
        lines.append(f"kube_node_spec_unschedulable{{{node}}} {int(raw['spec']['unschedulable'])}\n")
        lines.append(f"kube_node_info{{{node}}} 1\n")
    return "".join(lines)
