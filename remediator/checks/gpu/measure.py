"""Loads one GPU and says what came out. What that means is decided elsewhere, with its siblings' answers at hand."""

import hashlib
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from remediator.checks.gpu import kernels
from remediator.checks.gpu.driver import Attribute, Device
from remediator.checks.gpu.kernels import THREADS, Kernel

GIB = 2**30
_BLOCK_BYTES = 4 * THREADS
_PATTERNS = (0x5555_5555_5555_5555, 0xAAAA_AAAA_AAAA_AAAA)  # so that every bit holds both values
_COPIES, _TIMINGS = 10, 5
_MOST_DIGESTS = 8


@dataclass(frozen=True, slots=True)
class Effort:
    seconds: float  # for each unit, which runs at least twice
    memory: int  # at most this many bytes, and four fifths of what is free
    rounds: int = kernels.ROUNDS
    blocks_per_multiprocessor: int = 16


THOROUGH, QUICK = Effort(2, 1024 * GIB), Effort(0, GIB)


def digest(words: bytes) -> str:
    return hashlib.sha256(words).hexdigest()[:16]


def bandwidth(device: Device, effort: Effort) -> dict[str, Any]:
    """GB/s, counting bytes read and written. The copies are far larger than any cache, and the best timing counts."""
    size = min(2 * GIB, effort.memory, device.free_bytes() // 4) // 4096 * 4096
    source, target = device.allocate(size), device.allocate(size)
    device.fill(source, 0x5A5AA5A5, size)

    def copy() -> None:
        for _ in range(_COPIES):
            device.copy(target, source, size)

    copy()  # An idle GPU needs a moment to raise its clocks.
    fastest = min(device.seconds_for(copy) for _ in range(_TIMINGS))
    return {"bandwidth": round(2 * size * _COPIES / max(fastest, 1e-6) / 1e9, 1), "bytes": size}


def known_answer(device: Device, effort: Effort) -> dict[str, Any]:
    """For each unit, how many blocks gave each answer."""
    capability = device.capability
    blocks = device.attribute(Attribute.MULTIPROCESSOR_COUNT) * effort.blocks_per_multiprocessor
    answers = device.allocate(blocks * _BLOCK_BYTES)

    def compiled(kernel: Kernel) -> Callable[..., Counter[str]]:
        function = device.compile(kernel.ptx(capability), "run")

        def run(data: int, size: int, pattern: int = 0) -> Counter[str]:
            device.fill(answers, 0, blocks * _BLOCK_BYTES)  # Or a kernel that did nothing would repeat the last answer.
            device.launch(function, blocks, THREADS, (answers, data, size, pattern))
            return _tally(device.download(answers, blocks * _BLOCK_BYTES))

        return run

    # An integrated GPU's memory is the host's.
    most = min(effort.memory, GIB) if device.attribute(Attribute.INTEGRATED) else effort.memory
    words = min(most, device.free_bytes() * 4 // 5) // 8
    memory, write, read = device.allocate(8 * words), compiled(kernels.WRITE_MEMORY), compiled(kernels.MEMORY)

    def write_and_read() -> Counter[str]:
        seen: Counter[str] = Counter()
        for pattern in _PATTERNS:
            write(memory, words, pattern)
            seen += read(memory, words, pattern)
        return seen

    units = {kernels.MEMORY.unit: _repeat(write_and_read, effort.seconds)}
    device.free(memory)
    for kernel in kernels.ARITHMETIC:
        if kernel.capability <= capability:
            data = device.upload(kernels.tiles(kernel.tile_format)) if kernel.tile_format else 0
            units[kernel.unit] = _repeat(partial(compiled(kernel), data, effort.rounds), effort.seconds)
    return {"units": units, "bytes": 8 * words}


def _repeat(run: Callable[[], Counter[str]], seconds: float) -> dict[str, int]:
    end, seen = time.monotonic() + seconds, run() + run()
    while time.monotonic() < end and len(seen) == 1:
        seen += run()
    return dict(seen.most_common(_MOST_DIGESTS))


def _tally(words: bytes) -> Counter[str]:
    first, blocks = words[:_BLOCK_BYTES], len(words) // _BLOCK_BYTES
    if words == first * blocks:
        return Counter({digest(first): blocks})
    return Counter(digest(words[start : start + _BLOCK_BYTES]) for start in range(0, len(words), _BLOCK_BYTES))
