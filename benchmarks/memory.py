"""The controller's peak memory on a large cluster, from its start until it has cordoned some faulty nodes.

    .venv/bin/python benchmarks/memory.py [--nodes 2000] [--pods 50000]

Only the faulty nodes are simulated machines. The other Nodes, and the pods, are objects in the real API server that
nothing runs or scrapes. It needs Linux, and about 6 GB for the control plane.
"""

import argparse
import asyncio
import json
import os
import re
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from remediator.clients.kubernetes import Json
from remediator.lab import workloads
from remediator.lab.lab import Lab
from remediator.lab.machine import Machine, Profile
from remediator.lab.objects import node_object

FAULTY = 8
BUDGET_MIB = 200
_CREATED_AT_ONCE = 16


def idle_node(name: str) -> Json:
    node = node_object(Machine(name, Profile()), {})
    node["status"] |= {"allocatable": node["status"]["capacity"], "conditions": [{"type": "Ready", "status": "True"}]}
    return node


def bound_pod(number: int, node: str) -> Json:
    pod = workloads.pod(f"pod-{number}", gpus=0)
    pod["spec"]["nodeName"] = node
    return pod


async def create_all(lab: Lab, manifests: Iterator[Json]) -> None:
    async def work() -> None:
        for manifest in manifests:
            await lab.create(manifest)

    await asyncio.gather(*(work() for _ in range(_CREATED_AT_ONCE)))


def peak_mib(pid: int) -> float:
    [kilobytes] = re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(kilobytes) / 1024


async def measure(lab: Lab, nodes: int, pods: int) -> float:
    # Nothing is scheduled here, and each would keep its own copy of every pod.
    for name in ("kube-controller-manager", "kube-scheduler"):
        lab.control_plane.children.pop(name).kill()
    others = [f"idle-{number}" for number in range(nodes - FAULTY)]
    names = [*lab.nodes, *others]
    await create_all(lab, map(idle_node, others))
    await create_all(lab, (bound_pod(number, names[number % nodes]) for number in range(pods)))
    size = len(json.dumps(await lab.node(names[-1]), separators=(",", ":")))
    print(f"{os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}")
    print(f"{nodes} Nodes of {size / 1000:.0f} kB, {pods} pods")

    started = time.monotonic()
    await lab.new_replica().start()
    assert lab.controller.child
    pid = lab.controller.child.pid
    print(f"ready after {time.monotonic() - started:.1f} s; peak RSS {peak_mib(pid):.0f} MiB")

    async def all_cordoned() -> bool:
        asking = [each for each in await lab.repairs() if each.get("status", {}).get("phase") == "AwaitingApproval"]
        return len(asking) == FAULTY and all(
            [(await lab.node(node))["spec"].get("unschedulable") for node in lab.nodes]
        )

    started = time.monotonic()
    for node in lab.nodes:
        lab.inject(node, "xid-79")
    await lab.wait_until(all_cordoned, "the faulty nodes are cordoned, and their pods weighed")
    peak = peak_mib(pid)
    print(f"{FAULTY} faulty nodes cordoned and awaiting approval after {time.monotonic() - started:.1f} s")
    print(f"peak RSS {peak:.0f} MiB; the budget is {BUDGET_MIB} MiB")
    return peak


async def main(nodes: int, pods: int) -> int:
    with tempfile.TemporaryDirectory() as directory:
        settings = {"limits": {"maxUnavailable": FAULTY, "breaker": {"minNodes": FAULTY + 1}}}
        async with Lab(Path(directory), nodes=FAULTY, config=settings, replicas=0, operand_pods=False) as lab:
            return 0 if await measure(lab, nodes, pods) <= BUDGET_MIB else 1


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=2000)
    parser.add_argument("--pods", type=int, default=50_000)
    arguments = parser.parse_args()
    if arguments.nodes < FAULTY or arguments.pods < 0:
        parser.error(f"give at least {FAULTY} nodes, and no fewer than 0 pods")
    sys.exit(asyncio.run(main(arguments.nodes, arguments.pods)))
