"""What the checks can reach from inside their pod: nvidia-smi, the GPUs, the host's files and the tools' output."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from remediator.node.host import ROOT_VARIABLE, Host, HostError, Run, execute
from remediator.node.reset import QUERY_SECONDS, find_nvidia_smi

TOOL_OUTPUT_VARIABLE = "REMEDIATOR_TOOL_OUTPUT"
GPU_PROGRAM_VARIABLE = "REMEDIATOR_GPU_PROGRAM"  # the lab's stand-in for our GPU code, under the host root
LONGEST_TOOL_OUTPUT = 2**20

_INJECTED = "/usr/local/nvidia"  # where GKE puts the driver in a container; the NVIDIA runtime uses /usr
_KILLED = 137


@dataclass(frozen=True, slots=True)
class Bench:
    host: Host  # the container's own root, for a preflight
    environment: Mapping[str, str]

    @classmethod
    def in_container(cls) -> Self:
        return cls(Host.from_environment() if ROOT_VARIABLE in os.environ else Host(Path("/")), os.environ)

    def nvidia_smi(self, *arguments: str, seconds: float = QUERY_SECONDS) -> Run:
        """Only ever asked to read."""
        if self.host.is_own_root:
            if not (program := self.host.find("nvidia-smi", ["/usr/bin", f"{_INJECTED}/bin"])):
                raise HostError("nvidia-smi is not in this container; does it ask for GPUs?")
            return execute([program, *arguments], self._with_driver(), seconds)
        if not (found := find_nvidia_smi(self.host)):
            raise HostError("nvidia-smi is neither on the host nor in a driver container")
        self.host.share_sysfs(found[0])
        return found[0].run(found[1], *arguments, seconds=seconds)

    def load(self, check: str, effort: str, device: str, seconds: float) -> Run:
        if program := self.environment.get(GPU_PROGRAM_VARIABLE):
            return self.host.run(program, check, effort, device, seconds=seconds)
        command = [sys.executable, "-m", "remediator.checks.gpu", check, effort, device]
        return execute(command, self._with_driver(), seconds)

    def tool_output(self, check: str) -> Run:
        """The end of what the check's tool printed."""
        if not (directory := self.environment.get(TOOL_OUTPUT_VARIABLE)):
            raise HostError(f"{TOOL_OUTPUT_VARIABLE} is not set; it names the directory with the tool's output")
        try:
            output, code = (_tail(Path(directory, f"{check}.{kind}")) for kind in ("out", "code"))
        except OSError as error:
            raise HostError(f"its tool left no output ({error.strerror})") from error
        status = int(code) if code.strip().isdecimal() and len(code) < 6 else _KILLED
        return Run(None if status == _KILLED else status, output)

    def _with_driver(self) -> dict[str, str]:
        libraries = filter(None, (self.environment.get("LD_LIBRARY_PATH"), f"{_INJECTED}/lib64"))
        return {**self.environment, "LD_LIBRARY_PATH": ":".join(libraries)}


def _tail(path: Path) -> str:
    # A user's container writes here too, and a link would have us read the host's files for it.
    with os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        file.seek(max(0, os.fstat(file.fileno()).st_size - LONGEST_TOOL_OUTPUT))
        return file.read(LONGEST_TOOL_OUTPUT).decode(errors="replace")
