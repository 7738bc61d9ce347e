import json
import os
import subprocess
import sys
import time
from pathlib import Path

BOOT_ID = "0b7e1c52-5d0f-4f6e-9a38-2f1c6f0d7a11"
GPU_A = "GPU-aaaaaaaa-0000-1111-2222-333333333333"
GPU_B = "GPU-bbbbbbbb-0000-1111-2222-333333333333"
FUTURE = "2999-01-01T00:00:00Z"
REMEDIATOR = [sys.executable, "-m", "remediator"]


def corpus(name):
    """The captured file as a list of one, or an empty list where there is no corpus."""
    return [Path(directory) / name] if (directory := os.environ.get("REMEDIATOR_CORPUS")) else []


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return found


class StandInHost:
    """A host root in a temporary directory, whose programs are shell scripts that record their calls."""

    def __init__(self, directory):
        self.root = directory / "host"
        self.result_file = directory / "termination-log"
        self._calls = directory / "calls"
        self._calls.touch()
        self.environment = {"REMEDIATOR_HOST_ROOT": str(self.root), "REMEDIATOR_RESULT_FILE": str(self.result_file)}
        self.boot(BOOT_ID)

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def boot(self, boot_id):
        return self.write("proc/sys/kernel/random/boot_id", f"{boot_id}\n")

    def install(self, name, script=""):
        self.write(name, f'#!/bin/sh\necho "{Path(name).name} $*" >> "{self._calls}"\n{script}\n').chmod(0o755)

    def calls(self):
        return self._calls.read_text().splitlines()

    def marker(self, attempt="repair-1"):
        return json.loads((self.root / f"var/lib/gpu-remediator/attempts/{attempt}.json").read_text())

    def start(self, *arguments, **options):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("REMEDIATOR_")}
        environment = inherited | self.environment
        return subprocess.Popen([*REMEDIATOR, *arguments], env=environment, text=True, **options)
