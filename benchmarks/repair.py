"""What one repair costs: its API calls, the writes while nothing happens, and the time from an Xid to its cordon.

    .venv/bin/python -m benchmarks.repair

The calls are counted in the API server's audit log. The nodes are the lab's simulated ones.
"""

import asyncio
import json
import random
import tempfile
import time
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

from benchmarks.stack import DEFAULTS, machine_line
from remediator.lab import configuration, workloads
from remediator.lab.lab import CONTROLLER_USER, Lab

INTERVAL_SECONDS = 5
XIDS = 8
_UNATTENDED = {"consent": {"default": "auto"}}
_READS_TOO = [{"level": "Metadata", "users": [CONTROLLER_USER]}]


def calls(lab: Lab, since: datetime) -> Counter[str]:
    """Whatever the controller asked, but for the renewals of watches that it holds in any case."""
    entries = map(json.loads, (lab.control_plane.directory / "audit.log").read_text().splitlines())
    found: Counter[str] = Counter()
    watched = set()
    for entry in sorted(entries, key=lambda entry: entry["requestReceivedTimestamp"]):
        if entry["user"].get("username") != CONTROLLER_USER:
            continue
        target = entry.get("objectRef", {})
        resource = "/".join(target[part] for part in ("resource", "subresource") if part in target)
        renewal = entry["verb"] == "watch" and resource in watched
        watched |= {resource} if entry["verb"] == "watch" else set()
        if datetime.fromisoformat(entry["requestReceivedTimestamp"]) >= since and not renewal:
            found[f"{entry['verb']} {resource}"] += 1
    return found


async def phase_is(lab: Lab, node: str, phase: str) -> None:
    async def there() -> bool:
        return any(repair.get("status", {}).get("phase") == phase for repair in await lab.repairs(node))

    await lab.wait_until(there, f"{node} is {phase}", 900)


async def one_repair(lab: Lab, node: str) -> None:
    await lab.run(workloads.job(workloads.pod("train", node=node, gpus=8)))
    await lab.wait_scraped(node, times=3)
    since = datetime.now(UTC)
    lab.inject(node, "xid-79")
    await phase_is(lab, node, "Succeeded")
    await asyncio.sleep(5)  # for the Node's condition
    aside = ("leases", "events", "eviction")
    counted = {call: count for call, count in calls(lab, since).items() if not call.endswith(aside)}
    print(f"one unattended reboot: {sum(counted.values())} API calls, the Lease, Events and evictions aside")
    print("".join(f"  {count} {call}\n" for call, count in sorted(counted.items())), end="", flush=True)


async def xid_to_cordon(lab: Lab, nodes: list[str]) -> None:
    took, chance = [], random.Random(1)
    for node in nodes:
        await asyncio.sleep(chance.uniform(0, INTERVAL_SECONDS))
        began = time.monotonic()
        lab.inject(node, "xid-48")
        while not (await lab.node(node))["spec"].get("unschedulable"):  # noqa: ASYNC110 - polled finely, to time it
            await asyncio.sleep(0.05)
        took.append(time.monotonic() - began)
    bound = 2 * INTERVAL_SECONDS + 2
    print(f"Xid to cordon, {len(took)} times: {min(took):.1f} to {max(took):.1f} s; the bound is {bound} s", flush=True)


async def nothing_happens(lab: Lab, nodes: list[str]) -> None:
    for node in nodes:
        await phase_is(lab, node, "AwaitingApproval")
    await asyncio.sleep(60)  # for the diagnostics
    since, delivered = datetime.now(UTC), len(lab.deliveries)
    await asyncio.sleep(330)  # past Alertmanager's repeat_interval
    writes = Counter(write.resource for write in lab.controller_writes() if write.at >= since)
    print(f"writes in 330 s, with {len(lab.deliveries) - delivered} notifications repeated: {dict(writes)}")


async def main() -> None:
    print(f"{machine_line()}; scrapes and evaluations every {INTERVAL_SECONDS} s", flush=True)
    pools = {"pools": [{"name": "unattended", "selector": "kubernetes.io/hostname=gpu-1", **_UNATTENDED}]}
    with tempfile.TemporaryDirectory() as directory:
        config, interval = configuration.merged(DEFAULTS, pools), f"{INTERVAL_SECONDS}s"
        async with Lab(Path(directory), nodes=1 + XIDS, config=config, interval=interval, audit=_READS_TOO) as lab:
            first, *others = lab.nodes
            await one_repair(lab, first)
            await xid_to_cordon(lab, others)
            await nothing_happens(lab, others)


if __name__ == "__main__":
    asyncio.run(main())
