"""Resetting named GPUs with nvidia-smi, and leaving their persistence mode as it was."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from remediator.node.attempt import Attempt, Outcome, Result
from remediator.node.host import Host, Run
from remediator.node.messages import UUID

# nvidia-smi can hang for ever on a sick GPU.
QUERY_SECONDS = 60
RESET_SECONDS = 240
MOST_GPUS = 64
EXIT_UNSUPPORTED = 3
EXIT_NOT_FOUND = 6
DRIVER_CONTAINER = "/run/nvidia/driver"

_UUID = re.compile(UUID)
_QUERY = ("--query-gpu=uuid,persistence_mode", "--format=csv,noheader")
_HEALTHY_MODES = ("Enabled", "Disabled", "N/A", "[N/A]", "[Not Supported]")


def parse_uuids(values: Sequence[str]) -> list[str]:
    """nvidia-smi would take an index too, but indexes change across boots; and with no GPU named it resets all."""
    if not 0 < len(values) <= MOST_GPUS:
        raise ValueError(f"name between 1 and {MOST_GPUS} GPUs with --gpu")
    uuids = [value[:4] + value[4:].lower() for value in values]
    for uuid in uuids:
        if not _UUID.fullmatch(uuid):
            raise ValueError(f"--gpu must be a whole GPU's UUID as `nvidia-smi -L` shows it, not {uuid[:60]!r}")
    return list(dict.fromkeys(uuids))


def persistence_modes(output: str) -> dict[str, str]:
    rows = (line.partition(",") for line in output.splitlines())
    return {uuid.strip(): mode.strip() for uuid, _, mode in rows if _UUID.fullmatch(uuid.strip())}


def find_nvidia_smi(host: Host) -> tuple[Host, str] | None:
    """The root to run it in, and its path there. It works only beside the libraries of the driver that is loaded."""
    ready = dict(re.findall(r'(?m)^(\w+)="?([^"\s]*)', host.read("/run/nvidia/validations/driver-ready") or ""))
    container = host.within(ready.get("NVIDIA_DRIVER_ROOT") or DRIVER_CONTAINER)
    # Without /usr/bin, as on GKE, the driver's directory is no root file system, and its programs run on the host.
    places = [(host, host.find("nvidia-smi")), (container, container.find("nvidia-smi", ["/usr/bin"]))]
    if ready.get("IS_HOST_DRIVER") == "false":
        places.reverse()
    return next(((root, program) for root, program in places if program), None)


@dataclass(frozen=True, slots=True)
class _NvidiaSmi:
    attempt: Attempt
    root: Host
    program: str

    def __call__(self, *options: str, gpus: Sequence[str], seconds: float, always: bool = False) -> Run:
        arguments = (*options, "-i", ",".join(parse_uuids(gpus)))
        run = self.root.run(
            self.program, *arguments, seconds=seconds, give_up=lambda: self.attempt.stopping and not always
        )
        self.attempt.note(f"nvidia-smi {' '.join(arguments)} {run}")
        return run


def reset_gpus(attempt: Attempt, gpus: Sequence[str], with_all: bool = False) -> Result:
    found = find_nvidia_smi(attempt.host)
    if not found:
        return Result(Outcome.UNSUPPORTED, f"nvidia-smi is neither on the host nor under {DRIVER_CONTAINER}")
    smi = _NvidiaSmi(attempt, *found)
    attempt.host.share_sysfs(smi.root)
    if with_all:
        gpus = list(dict.fromkeys((*gpus, *_all_gpus(smi))))
    if not gpus:
        return Result(Outcome.FAILED, "nothing was reset: nvidia-smi lists no GPU")
    before = smi(*_QUERY, gpus=gpus, seconds=QUERY_SECONDS)
    # Other errors are what a GPU in need of a reset may well answer.
    if before.code in (None, EXIT_NOT_FOUND):
        return Result(Outcome.FAILED, f"nothing was reset: asked about the GPUs, nvidia-smi {before}")
    modes = persistence_modes(before.output)
    persistent = [gpu for gpu in gpus if modes.get(gpu) == "Enabled"]
    try:
        if persistent:
            smi("-pm", "0", gpus=persistent, seconds=QUERY_SECONDS)  # If this fails and it matters, the reset says so.
        result = attempt.refusal() or _reset(smi, gpus)
    finally:
        restored = smi("-pm", "1", gpus=persistent, seconds=QUERY_SECONDS, always=True) if persistent else None
    if result.outcome is Outcome.DONE:
        result = _check(smi, gpus) or result
    if restored and restored.code != 0:
        return Result(result.outcome, f"{result.detail}; persistence mode was not restored: nvidia-smi {restored}")
    return result


def _all_gpus(smi: _NvidiaSmi) -> list[str]:
    """If one does not answer, the reset is refused for want of it, and says so."""
    run = smi.root.run(smi.program, *_QUERY, seconds=QUERY_SECONDS, give_up=lambda: smi.attempt.stopping)
    smi.attempt.note(f"nvidia-smi {' '.join(_QUERY)} {run}")
    return list(persistence_modes(run.output))[: MOST_GPUS // 2]


def _reset(smi: _NvidiaSmi, gpus: Sequence[str]) -> Result:
    run = smi("--gpu-reset", gpus=gpus, seconds=RESET_SECONDS)
    smi.attempt.took_effect()
    outcomes: dict[int | None, Outcome] = {0: Outcome.DONE, EXIT_UNSUPPORTED: Outcome.UNSUPPORTED}
    stopped = "told to stop; " if run.code is None and smi.attempt.stopping else ""
    return Result(outcomes.get(run.code, Outcome.FAILED), f"{stopped}nvidia-smi --gpu-reset {run}")


def _check(smi: _NvidiaSmi, gpus: Sequence[str]) -> Result | None:
    after = smi(*_QUERY, gpus=gpus, seconds=QUERY_SECONDS)
    modes = persistence_modes(after.output)
    if after.code == 0 and all(modes.get(gpu) in _HEALTHY_MODES for gpu in gpus):
        return None
    return Result(Outcome.FAILED, f"the reset ran, but not every GPU answers after it: nvidia-smi {after}")
