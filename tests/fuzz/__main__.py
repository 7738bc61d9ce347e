"""`make fuzz`: a coverage-guided run of each target. Inputs that reach new code, or fail, are kept under .fuzz/."""

import argparse
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["remediator"]):
    from tests.fuzz.targets import SEEDS, spoilt

TARGETS = {target.__name__: target for target in SEEDS}


def mutate(data, most, seed):
    if seed % 2:
        return atheris.Mutate(data, most)
    return spoilt(data.decode(errors="replace"), random.Random(seed)).encode()[:most]


def fuzz(name, seconds):
    home = Path(".fuzz") / name
    (corpus := home / "corpus").mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(SEEDS[TARGETS[name]]):
        (corpus / f"seed-{number}").write_text(seed)
    flags = {"max_total_time": seconds, "timeout": 20, "max_len": 16384, "artifact_prefix": f"{home}/"}
    with tempfile.TemporaryDirectory(dir=home) as scratch:
        arguments = [name, str(corpus), "-verbosity=0", "-print_final_stats=1"]
        atheris.Setup(
            [*arguments, *(f"-{flag}={value}" for flag, value in flags.items())],
            lambda data: TARGETS[name](data, Path(scratch) / "input"),
            custom_mutator=mutate,
        )
        atheris.Fuzz()


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("--target", choices=TARGETS, help="by default, each in turn")
    parser.add_argument("--seconds", type=int, default=60, help="for each target (%(default)s)")
    options = parser.parse_args()
    if options.target:
        fuzz(options.target, options.seconds)
    # libFuzzer ends its process, so each target needs one.
    command = [sys.executable, "-m", "tests.fuzz", *sys.argv[1:], "--target"]
    if failed := [name for name in TARGETS if subprocess.run([*command, name], check=False).returncode]:
        sys.exit(f"failed: {', '.join(failed)}; the inputs are under .fuzz/")


main()
