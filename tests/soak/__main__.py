"""`make soak`. Exits 1 if a promise was broken, and then keeps the lab's directory."""

import argparse
import asyncio
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.soak.checker import FEATURES, most_out
from tests.soak.sabotage import GATES
from tests.soak.storm import Options, soak


def _options():
    parser = argparse.ArgumentParser(prog="python -m tests.soak", description=__doc__)
    for name, least, meaning in (
        ("seed", 0, "decides the dice, though not the timing"),
        ("nodes", 12, "the size of the fleet"),
        ("faults", 1, "at least so many are injected"),
        ("seconds", 1, "the length of the storm"),
        ("rounds", 0, "how often each mishap happens"),
        ("interval", 1, "seconds between scrapes"),
        ("skew", 0, "the most seconds by which a node's clock is ahead or behind"),
    ):

        def number(text, least=least):
            if int(text) < least:
                raise argparse.ArgumentTypeError(f"must be at least {least}")
            return int(text)

        parser.add_argument(f"--{name}", type=number, default=getattr(Options, name), help=f"{meaning} (%(default)s)")
    parser.add_argument("--without", nargs="+", choices=GATES, default=(), help="gates to remove from the controller")
    meaning = "what to switch on. Each check and capture is a process, so this halves the default nodes and faults"
    parser.add_argument("--with", dest="features", nargs="+", choices=FEATURES, default=(), help=meaning)
    if parser.parse_args().features:
        parser.set_defaults(nodes=Options.nodes // 2, faults=Options.faults // 2)
    return Options(**vars(parser.parse_args()))


def _counted(counts):
    return ", ".join(f"{what} {count}" for what, count in sorted(counts.items()))


def main():
    options, directory, began = _options(), Path(tempfile.mkdtemp(prefix="soak-")), time.monotonic()
    print(f"{options} in {directory}", flush=True)
    outcome = asyncio.run(soak(directory, options))
    history = outcome.history
    critical = sum(fault.critical for fault in history.faults)
    print(f"\n{len(history.faults)} faults, {critical} of them critical, in {time.monotonic() - began:.0f} s")
    print("repairs:", _counted(Counter({it.repair: it.phase for it in history.statuses}.values())))
    print("actions:", _counted(Counter(it.action for it in history.operations) + Counter(evict=len(history.evictions))))
    if options.features:
        calls = sum(job.by_provider for job in history.jobs)
        print("also:", _counted(Counter(it.verb for it in history.looks) + Counter({"provider call": calls})))
    print(f"most nodes out at once: {most_out(history)} of {options.limits.fleet} allowed")
    print("chaos:", _counted(outcome.tally))
    if outcome.violations:
        print(*outcome.violations, sep="\n")
        sys.exit(f"{len(outcome.violations)} violations; the logs and the audit log are in {directory}")
    print("Every promise held.")
    shutil.rmtree(directory)


main()
