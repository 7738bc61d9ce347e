"""How long the real Prometheus takes to evaluate every rule on a large, healthy, busy fleet, and what they record.

    .venv/bin/python benchmarks/rules.py [--nodes 1000] [--fields default|counters|all]

History is written by remote write, so that it lies in the head block as scraped samples do. It needs about 2 GB.
"""

import argparse
import asyncio
import os
import re
import statistics
import struct
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice
from pathlib import Path

import httpx

from remediator.lab.stack.monitoring import Prometheus

RULES = Path(__file__).parent.parent / "rules/gpu.yaml"
GPUS, OTHER_PODS, SCRAPE, EVALUATIONS = 8, 10, 15, 5
BUDGET_SECONDS, BUDGET_SERIES = 3, 3
RAW_HISTORY, RECORDED_HISTORY, AHEAD = 15 * 60, 3600, 8 * 60

# Each is (value, rise per second). These are all the fields that the rules read on a busy H100.
GPU_FIELDS = {
    "DEV_GPU_TEMP": (64, 0),
    "DEV_MEMORY_TEMP": (70, 0),
    "DEV_SHUTDOWN_TEMP": (92, 0),
    "DEV_POWER_USAGE": (620, 0),
    "DEV_POWER_MGMT_LIMIT": (700, 0),
    "DEV_TOTAL_ENERGY_CONSUMPTION": (1e12, 620_000),
    "DEV_SM_CLOCK": (1900, 0),
    "DEV_GPU_UTIL": (99, 0),
    "DEV_FB_USED": (72_000, 0),
    "DEV_ECC_SBE_VOL_TOTAL": (3, 0),
    "DEV_ECC_DBE_VOL_TOTAL": (0, 0),
    "DEV_ROW_REMAP_PENDING": (0, 0),
    "DEV_ROW_REMAP_FAILURE": (0, 0),
    "DEV_UNCORRECTABLE_REMAPPED_ROWS": (1, 0),
    "DEV_THRESHOLD_SRM": (0, 0),
    "DEV_MEMORY_UNREPAIRABLE_FLAG": (0, 0),
    "DEV_CLOCKS_EVENT_REASONS": (4, 0),
    "DEV_PCIE_REPLAY_COUNTER": (7, 0),
    "DEV_PCIE_LINK_WIDTH": (16, 0),
    "DEV_PCIE_LINK_GEN": (5, 0),
    "DEV_NVLINK_ERROR_DL_CRC": (12, 0),
    "DEV_NVLINK_ERROR_DL_RECOVERY": (0, 0),
    "DEV_FABRIC_MANAGER_STATUS": (3, 0),
    "DEV_FABRIC_HEALTH_MASK": (426, 0),
    "DEV_FABRIC_HEALTH_SUMMARY": (1, 0),
    "DEV_GET_GPU_RECOVERY_ACTION": (0, 0),
    "PROF_SM_ACTIVE": (0.88, 0),
    "PROF_PIPE_TENSOR_ACTIVE": (0.55, 0),
    "PROF_DRAM_ACTIVE": (0.35, 0),
}
DEFAULT_FIELDS = re.compile(
    r"DCGM_FI_(DEV_(\w+Y_TEMP|GPU_\w+|POWER_USAGE|TOTAL_\w+|SM_CLOCK|FB_USED|XID_ERRORS|"
    r"ROW_REMAP_FAILURE|UNCORR\w+|PCIE_REPLAY\w+)|PROF_(PIPE|DRAM)\w+)|(?!DCGM_|node_infiniband).*"
)
FIELDS = {"default": DEFAULT_FIELDS, "counters": re.compile(r"(?!node_infiniband).*"), "all": re.compile(r".*")}
PORT_FIELDS = {
    "state_id": 4,
    "physical_state_id": 5,
    "link_downed_total": 0,
    "symbol_error_total": 0,
    "port_errors_received_total": 0,
    "rate_bytes_per_second": 5e10,
}
BASELINES = {
    86_400: ("DCGM_FI_DEV_SM_CLOCK", "node_infiniband_rate_bytes_per_second"),
    3600: ("DCGM_FI_DEV_PCIE_LINK_WIDTH",),
}

Series = tuple[str, dict[str, str], float, float]


def node_series(number: int) -> Iterator[Series]:
    node, address = f"gpu-node-{number:04}", f"10.0.{number // 250}.{number % 250}"
    job = {"namespace": "training", "pod": f"job{number // 16}-worker-{number % 16}"}
    exporter = {
        "job": "nvidia-dcgm-exporter",
        "instance": f"{address}:9400",
        "namespace": "gpu-operator",
        "pod": f"dcgm-exporter-{number}",
    }
    host = {"job": "node-exporter", "instance": f"{address}:9100", "namespace": "monitoring"}
    for gpu in range(GPUS):
        labels = exporter | {f"exported_{key}": value for key, value in job.items()}
        labels |= {"gpu": str(gpu), "UUID": f"GPU-{number:08x}-0000-4000-8000-{gpu:012x}", "device": f"nvidia{gpu}"}
        labels |= {"Hostname": node, "modelName": "NVIDIA H100 80GB HBM3", "pci_bus_id": f"00000000:{gpu}B:00.0"}
        labels |= {"DCGM_FI_DRIVER_VERSION": "580.105.08", "exported_container": "main", "container": "exporter"}
        yield from ((f"DCGM_FI_{field}", labels, *reading) for field, reading in GPU_FIELDS.items())
        yield "DCGM_FI_DEV_XID_ERRORS", labels | {"err_code": "0", "err_msg": "No Error"}, 0, 0
        yield "DCGM_EXP_XID_ERRORS_COUNT", labels | {"window_size_in_ms": "300000"}, 0, 0
        yield "DCGM_EXP_CLOCK_EVENTS_COUNT", labels | {"clock_event": "power_cap"}, 10, 0
        port = host | {"device": f"mlx5_{gpu}", "port": "1"}
        yield from ((f"node_infiniband_{field}", port, value, 0) for field, value in PORT_FIELDS.items())
    for index in range(2):
        yield "node_edac_correctable_errors_total", host | {"controller": str(index)}, 0, 0
        yield "node_edac_uncorrectable_errors_total", host | {"controller": str(index)}, 0, 0
        yield "node_network_receive_errs_total", host | {"device": f"eth{index}"}, 0, 0
        yield "node_network_carrier_down_changes_total", host | {"device": f"eth{index}"}, 1, 0
        yield "node_nvme_info", host | {"device": f"nvme{index}", "state": "live"}, 1, 0
    yield "node_filesystem_readonly", host | {"mountpoint": "/", "fstype": "ext4"}, 0, 0
    yield "node_uname_info", host | {"nodename": node}, 1, 0
    yield "node_boot_time_seconds", host, 1.7e9, 0
    yield "up", exporter, 1, 0
    named = {"node": node}
    yield "gpu_remediator_agent_up", named | {"job": "gpu-remediator-agent"}, 1, 0
    yield "training_step_duration_seconds", named | job, 2, 0
    yield "nccl_watchdog_timeouts_total", named | job, 0, 0
    named = named | {"job": "kube-state-metrics", "namespace": "monitoring"}
    yield "kube_node_created", named, 1.7e9, 0
    yield "kube_node_labels", named | {"label_topology_kubernetes_io_rack": f"r{number // 8}"}, 1, 0
    yield "kube_node_status_condition", named | {"condition": "Ready", "status": "true"}, 1, 0
    for metric in ("capacity", "allocatable"):
        yield f"kube_node_status_{metric}", named | {"resource": "nvidia_com_gpu"}, GPUS, 0
    # As kube-prometheus-stack scrapes them, with honorLabels. The older exporters list every reason for every pod.
    of_pods = {"job": "kube-state-metrics", "instance": "10.1.0.1:8080"}
    limit = {"container": "main", "node": node, "resource": "nvidia_com_gpu"}
    yield "kube_pod_container_resource_limits", of_pods | job | limit, GPUS, 0
    for pod in (job, *({"namespace": "system", "pod": f"daemon{at}-{number}"} for at in range(OTHER_PODS))):
        yield "kube_pod_status_reason", of_pods | pod | {"reason": "Evicted"}, 0, 0
    if number == 0:
        yield "up", of_pods | {"namespace": "monitoring"}, 1, 0


def as_exported(series: Iterable[Series]) -> list[Series]:
    """An exporter lists a metric's series together, so they lie together in Prometheus's memory."""
    return sorted(series, key=lambda one: (one[1].get("job", ""), one[0]))


def recorded_series(number: int) -> Iterator[Series]:
    for name in ("gpus_reporting", "gpus_expected"):
        yield f"gpu_remediator:{name}", {"node": f"gpu-node-{number:04}"}, GPUS, 0


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number: int, content: bytes) -> bytes:
    return bytes([number << 3 | 2]) + varint(len(content)) + content


@cache
def label(name: str, value: str) -> bytes:
    return field(1, field(1, name.encode()) + field(2, value.encode()))


@cache
def samples(value: float, rise: float, times: range) -> bytes:
    points = ((value + rise * (at - times.start), at * 1000) for at in times)
    return b"".join(field(2, b"\x09" + struct.pack("<d", point) + b"\x10" + varint(at)) for point, at in points)


async def write(client: httpx.AsyncClient, series: Iterable[Series], times: range) -> int:
    """Remote write: protobuf, in a snappy block of one literal."""
    remaining, count = iter(series), 0
    while batch := list(islice(remaining, 2000)):
        message = b"".join(
            field(
                1,
                b"".join(label(*pair) for pair in sorted([("__name__", name), *labels.items()]))
                + samples(*reading, times),
            )
            for name, labels, *reading in batch
        )
        body = varint(len(message)) + b"\xfc" + struct.pack("<I", len(message) - 1) + message
        headers = {"Content-Encoding": "snappy", "Content-Type": "application/x-protobuf"}
        (await client.post("/api/v1/write", content=body, headers=headers)).raise_for_status()
        count += len(batch)
    return count


async def backfill(client: httpx.AsyncClient, nodes: int, fields: str) -> int:
    def fleet() -> Iterator[Series]:
        every = (series for number in range(nodes) for series in as_exported(node_series(number)))
        return (series for series in every if FIELDS[fields].fullmatch(series[0]))

    now = int(time.time())
    # Oldest first: the head takes nothing from more than an hour before its newest sample.
    for age, metrics in BASELINES.items():
        await write(client, (one for one in fleet() if one[0] in metrics), range(now - age, now - age + AHEAD, SCRAPE))
    recorded = (series for number in range(nodes) for series in recorded_series(number))
    await write(client, recorded, range(now - RECORDED_HISTORY + SCRAPE, now, SCRAPE))
    return await write(client, fleet(), range(now - RAW_HISTORY, now + AHEAD, SCRAPE))


async def bare_read(client: httpx.AsyncClient, fields: str) -> float:
    """The seconds that Prometheus takes to read each series once and keep none: a gauge of the machine's speed."""
    metrics = {series[0] for series in node_series(0) if FIELDS[fields].fullmatch(series[0])}

    async def read(metric: str) -> float:
        reply = await client.post("/api/v1/query", data={"query": f"{metric} < 0", "stats": "all"})
        return reply.json()["data"]["stats"]["timings"]["execTotalTime"]

    return statistics.median([sum([await read(metric) for metric in metrics]) for _ in range(EVALUATIONS)])


async def evaluations(client: httpx.AsyncClient) -> list[dict]:
    seen: dict[str, dict] = {}
    while len(seen) < EVALUATIONS:
        await asyncio.sleep(2)
        groups = (await client.get("/api/v1/rules")).json()["data"]["groups"]
        checks = max(groups, key=lambda group: len(group["rules"]))
        if checks["evaluationTime"]:
            seconds = sum(group["evaluationTime"] for group in groups)
            rules = [rule for group in groups for rule in group["rules"]]
            seen.setdefault(checks["lastEvaluation"], {"evaluationTime": seconds, "rules": rules})
    return list(seen.values())


async def main(nodes: int, fields: str) -> int:
    with tempfile.TemporaryDirectory() as directory:
        # A long block keeps the day-old baseline from starting a compaction during the measurement.
        flags = ["--web.enable-remote-write-receiver", "--storage.tsdb.min-block-duration=48h"]
        async with (
            Prometheus(Path(directory, "prometheus"), interval="10s", flags=flags) as prometheus,
            httpx.AsyncClient(base_url=prometheus.url, timeout=300, trust_env=False) as client,
        ):
            written = await backfill(client, nodes, fields)
            reading = await bare_read(client, fields)
            prometheus.rule_files = [RULES]
            await prometheus.reload()
            groups = await evaluations(client)
            version = (await client.get("/api/v1/status/buildinfo")).json()["data"]["version"]
            added = await prometheus.query('count by (node) ({__name__=~"gpu_remediator:.*|ALERTS.*", node!=""})')
            failing = await prometheus.query('gpu_remediator:check{fault!=""}')
    seconds = [group["evaluationTime"] for group in groups]
    print(f"Prometheus {version}, {os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}")
    print(f"{nodes} nodes, {nodes * GPUS} GPUs, {fields} fields, {written} series, {len(groups[0]['rules'])} rules")
    print(f"one evaluation: median {statistics.median(seconds):.2f} s, {min(seconds):.2f} to {max(seconds):.2f} s")
    print(f"reading each series once: median {reading:.2f} s")
    most = max(count for _, count in added)
    print(f"series added to each node: {most:.0f}; failing checks: {len(failing)}")
    costs = [
        (
            statistics.median(run["evaluationTime"] for run in runs),
            runs[0].get("labels", {}).get("check", runs[0]["name"]),
        )
        for runs in zip(*(group["rules"] for group in groups), strict=True)
    ]
    print("slowest:", ", ".join(f"{name} {cost * 1000:.0f} ms" for cost, name in sorted(costs, reverse=True)[:12]))
    errors = {rule["lastError"] for group in groups for rule in group["rules"] if rule.get("lastError")}
    print(*errors, sep="\n", end="")
    sound = len(added) == nodes and not errors and not failing
    return 0 if sound and statistics.median(seconds) < BUDGET_SECONDS and most <= BUDGET_SERIES else 1


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=1000)
    parser.add_argument(
        "--fields", choices=FIELDS, default="default", help="counters: our counters file; all: also InfiniBand"
    )
    sys.exit(asyncio.run(main(**vars(parser.parse_args()))))
