"""Whether what stopped a tool lies outside the GPU. In doubt it does not, and the node stays out."""

import re

from remediator.node.host import Run

_NOT_RUNNABLE = (126, 127)  # the shell's and the loader's exit codes
_MISSING = re.compile(
    r"(?i)cannot open (library|shared object)|not in this container|NVML doesn't exist|cannot load NVML"
    r"|(unable to detect|unsupported) cuda version|NVVS binary was not found|driver version is insufficient"
    r"|module of DCGM that is not currently loaded|permission|persistence mode|out of memory"
)


def is_outside(words: str) -> bool:
    return _MISSING.search(words) is not None


def ended_outside(run: Run, last_words: str = "") -> bool:
    """A tool that had to be killed has hung, whatever it said before."""
    return run.code is not None and (run.code in _NOT_RUNNABLE or is_outside(last_words or run.output[-300:]))
