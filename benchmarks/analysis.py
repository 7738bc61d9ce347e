"""The time and memory of `remediator simulate` and `remediator backtest`, each run as a user runs it.

    .venv/bin/python -m benchmarks.analysis trace FILE
    .venv/bin/python -m benchmarks.analysis year
    .venv/bin/python -m benchmarks.analysis backtest [DIRECTORY]
    .venv/bin/python -m benchmarks.analysis pools DIRECTORY

`pools` serves a week of a fleet of three pools until it is interrupted, for trying the backtest by hand.
The backfill takes some minutes and 1 GB of disk. It is kept for the next run if a directory is given.
"""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from random import Random

import httpx

from tests.analysis.backfill import Past
from tests.analysis.pools import VALUES, three_pools

START, DAY = 1_767_225_600, 86_400  # 2026-01-01
FATAL_XIDS, HOT_GPUS = 20, 10


def measure(*arguments: str, seconds: float, megabytes: float = float("inf")) -> tuple[dict, bool]:
    began = time.monotonic()
    command = [sys.executable, "-m", "remediator", *arguments, "-o", "json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    wall, peak = time.monotonic() - began, usage.ru_maxrss * 1024 / 1e6
    if status:
        sys.exit("the command failed")
    print(f"{os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}")
    print(f"wall {wall:.1f} s (budget {seconds:g}), CPU {usage.ru_utime + usage.ru_stime:.1f} s, peak {peak:.0f} MB")
    return json.loads(output), wall < seconds and peak < megabytes


def simulate(*arguments: str, seconds: float) -> bool:
    result, in_budget = measure("simulate", *arguments, seconds=seconds)
    print(f"{result['nodes']} nodes, {result['days']:g} days, {result['faults']} faults")
    return in_budget


def week() -> Past:
    past, random = Past(START, START + 7 * DAY, nodes=100), Random(1)
    for number, node in enumerate(random.sample(range(past.nodes), FATAL_XIDS + HOT_GPUS)):
        at = START + 7200 + number * 19_000
        name, value = ("XID_ERRORS", random.choice([48, 79])) if number % 3 else ("GPU_TEMP", 90)
        past.set(node, random.randrange(past.gpus), name, value, at, at + random.randrange(1800, 9000))
    past.silences.append((None, past.end - 4 * 3600, past.end - 2 * 3600))
    return past


def cpu_seconds(url: str) -> float:
    metrics = httpx.get(f"{url}/metrics", trust_env=False).text
    return next(float(line.split()[1]) for line in metrics.splitlines() if line.startswith("process_cpu_seconds_total"))


async def backtest(directory: Path) -> bool:
    past = week()
    async with past.prometheus(directory) as prometheus:
        period = ("--from", str(past.start), "--to", str(past.end))
        result, in_budget = measure("backtest", "--prometheus", prometheus.url, *period, seconds=120, megabytes=300)
        spent = cpu_seconds(prometheus.url)
    print(f"Prometheus' CPU {spent:.1f} s, {result['queries']} queries")
    print(f"{result['nodes']} nodes, {len(result['findings'])} findings, {len(result['gaps'])} gaps")
    return in_budget and len(result["findings"]) >= FATAL_XIDS + HOT_GPUS


async def pools(directory: Path) -> bool:
    past = three_pools(hours=7 * 24)
    async with past.prometheus(directory) as prometheus:
        (values := directory / "values.yaml").write_text(VALUES)
        period = f"--from {past.start} --to {past.end}"
        print(f"remediator backtest --config {values} --prometheus {prometheus.url} {period}", flush=True)
        return await asyncio.Event().wait()


def main() -> bool:
    match sys.argv[1:]:
        case ["trace", file]:
            return simulate("--trace", file, seconds=10)
        case ["year"]:
            return simulate("--nodes", "10000", "--days", "365", seconds=120)
        case ["backtest", *kept] if len(kept) <= 1:
            with tempfile.TemporaryDirectory() as scratch:
                return asyncio.run(backtest(Path(kept[0] if kept else scratch)))
        case ["pools", directory]:
            with suppress(KeyboardInterrupt):
                asyncio.run(pools(Path(directory).resolve()))
            return True
    sys.exit(__doc__)


if __name__ == "__main__":
    sys.exit(not main())
