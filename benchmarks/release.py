"""Our share of a job's stall: from the alert's arrival at the webhook to the release of the pod that lost its GPU.

    .venv/bin/python -m benchmarks.release [--gang 4x8] [--rounds 5]

A Job runs behind a budget that allows no eviction, under `unattended` and the default waits. Each round gives one of
its pods an Xid 79, on which it crashes and backs off. The release is when a watch shows its deletionTimestamp. The Job
controller, the scheduler, Prometheus and Alertmanager are real; the nodes are simulated, and start a pod at once.
"""

import argparse
import asyncio
import math
import random
import re
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from benchmarks.stack import DEFAULTS, GPUS, machine_line
from remediator.clients.cache import Cache
from remediator.clients.kubernetes import Json
from remediator.lab import configuration, workloads
from remediator.lab.objects import collection_path
from tests.lab.driven import Lab

INTERVAL_SECONDS = 5
TARGET_SECONDS = 5
GANGS = ((4, 8), (256, 1))
_PATIENCE_SECONDS = 300


@dataclass
class Gang:
    """When a watch first showed each pod Ready, and terminating, by name."""

    ready_at: dict[str, float] = field(default_factory=dict)
    released_at: dict[str, float] = field(default_factory=dict)

    def note(self, old: Json | None, new: Json | None) -> None:
        pod = new or old
        name = pod["metadata"]["name"]
        if new is None or "deletionTimestamp" in pod["metadata"]:
            self.released_at.setdefault(name, time.time())
        elif any((it["type"], it["status"]) == ("Ready", "True") for it in pod["status"].get("conditions", ())):
            self.ready_at.setdefault(name, time.time())


async def one_round(lab: Lab, gang: Gang, job: Json, pause: float) -> tuple[float, float, float]:
    """The seconds from the Xid to the alert, and from the alert to the release and to a Ready replacement."""
    whole = len(gang.ready_at) + job["spec"]["parallelism"]
    await lab.create(job)
    await lab.wait_until(lambda: len(gang.ready_at) == whole, "the gang runs", _PATIENCE_SECONDS)
    machines = (it for it in lab.fleet.machines.values() if it.name not in lab.alerted_at)
    node = next(it.name for it in machines if any(gpu.workload for gpu in it.gpus))
    await lab.wait_scraped(node, times=3)
    await asyncio.sleep(pause)
    before, struck = set(gang.ready_at), time.time()
    pod = lab.inject(node, "xid-79").gpu.workload.pod
    [new] = await lab.wait_until(lambda: gang.ready_at.keys() - before, "the pod is replaced", _PATIENCE_SECONDS)
    alerted = await lab.wait_until(lambda: lab.alerted_at.get(node), "the alert has come")
    [repair] = await lab.repairs(node)
    if (source := repair["spec"]["findings"][0]["source"]) != "alert":
        raise SystemExit(f"the {source} found the fault before its alert came")
    return alerted - struck, gang.released_at[pod] - alerted, gang.ready_at[new] - alerted


async def remove(lab: Lab, job: Json) -> None:
    """Each round has a new Job, because its controller doubles the delay of 10 s with each pod that it replaces."""
    await lab.kube.delete(f"{collection_path(job)}/{job['metadata']['name']}")

    async def gone() -> bool:
        return not await lab.pods()

    await lab.wait_until(gone, "the gang is gone", _PATIENCE_SECONDS)


async def measure(pods: int, gpus: int, rounds: int) -> None:
    # The breaker is on, and lets every round's node go early. No sweep finds a fault ahead of its alert.
    breaker = {"enabled": True, "minNodes": rounds + 1, "sameFault": rounds + 1}
    overlay = {"unattended": True, "evidence": {"sweep": "1h"}, "limits": {"breaker": breaker}}
    config, interval = configuration.merged(DEFAULTS, overlay), f"{INTERVAL_SECONDS}s"
    nodes = math.ceil(pods / (GPUS // gpus)) + rounds
    with tempfile.TemporaryDirectory() as directory:
        async with Lab(Path(directory), nodes=nodes, config=config, interval=interval) as lab:
            gang, template = Gang(), workloads.pod("train", gpus=gpus, crashes=True)
            watch = Cache(lab.kube, "/api/v1/namespaces/default/pods", lambda pod: pod, gang.note)
            watching = asyncio.create_task(watch.run())
            await lab.create(workloads.budget(template, max_unavailable=0))
            job, took, chance = workloads.job(template, pods, restart="OnFailure"), [], random.Random(1)
            for _ in range(rounds):
                # At any moment of `evidence.interval`.
                took.append(await one_round(lab, gang, job, chance.uniform(0, 2 * INTERVAL_SECONDS)))
                print("  Xid to alert {:.2f} s; then released {:.2f} s, Ready {:.2f} s".format(*took[-1]), flush=True)
                await remove(lab, job)
            watching.cancel()
    _, released, ready = (
        f"median {median(each):.2f} s ({min(each):.2f} to {max(each):.2f})" for each in zip(*took, strict=True)
    )
    print(f"{pods} pods x {gpus} GPUs on {nodes} nodes, {rounds} rounds, from the alert's arrival at the webhook:")
    print(f"  to the release: {released}; the target is {TARGET_SECONDS} s")
    print(f"  to a Ready replacement: {ready}", flush=True)


def shape(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(rf"([1-9]\d*)x([1-{GPUS}])", text)):
        raise argparse.ArgumentTypeError(f"give pods, and each one's GPUs up to {GPUS}, as in 4x8")
    return int(match[1]), int(match[2])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--gang", type=shape, action="append", help="pods x the GPUs of each; by default 4x8 and 256x1")
    parser.add_argument("--rounds", type=int, default=5)
    given = parser.parse_args()
    if given.rounds < 1:
        parser.error("give at least one round")
    print(f"{machine_line()}; scrapes and evaluations every {INTERVAL_SECONDS} s", flush=True)
    for pods, gpus in given.gang or GANGS:
        asyncio.run(measure(pods, gpus, given.rounds))
