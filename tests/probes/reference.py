"""What one block of each kernel must give, computed on the CPU from the kernel's description and not from its PTX."""

import math
import struct
from array import array
from functools import cache
from operator import mul

from remediator.checks.gpu.kernels import tiles

WORD = 2**32 - 1


def draws(seed):
    x = seed * 0x9E3779B1 + 1
    while True:
        x = (x * 1664525 + 1013904223) & WORD
        yield x ^ x >> 15


def fold(h, words):
    for word in words:
        h = (h ^ word) * 0x85EBCA6B & WORD
        h = (h << 13 | h >> 19) & WORD
    return h


def integer(h, draw):
    a, b = draw(), draw()
    ones, square = a.bit_count(), (a * b) ** 2
    shifted = (b << 32 | a) << ones % 32 >> 32
    return [word & WORD for word in ((a * b >> 32) + h, shifted, b // (ones | 1), square, square >> 32)]


def fp32(_, draw):
    """In doubles, which hold a*b+c exactly and are wide enough that rounding twice is rounding once."""
    a, b, c = (1 + (draw() >> 9) / 2**23 for _ in range(3))
    steps = array("f", [a * b + c])
    steps.append(steps[0] * a)
    steps.append(steps[1] + b)
    steps.append(steps[2] / c)
    steps.append(math.sqrt(steps[3]))
    return array("I", steps.tobytes())


def fp64(_, draw):
    x, y, z = (draw() | draw() >> 12 << 32 | 2**52 for _ in range(3))
    a, b, c = x / 2**52, y / 2**52, z / 2**52
    fused = (x * y + (z << 52)) / 2**104  # Python rounds the quotient of two integers correctly
    quotient = (fused * a + b) / c
    return array("I", array("d", [fused, fused * a, fused * a + b, quotient, math.sqrt(quotient)]).tobytes())


@cache
def product(left, right):
    numbers = array("b", tiles("b"))
    rows, columns = ([numbers[256 * tile + 16 * n :][:16] for n in range(16)] for tile in (left, right))
    return [sum(map(mul, row, column)) for row in rows for column in columns]


@cache
def sums(warp, rounds):
    draw = draws(warp).__next__
    chains = ([draw() for _ in range(8)] for _ in range(rounds))
    return [list(map(sum, zip(*(product(x >> 28, x >> 24 & 15) for x in chain), strict=True))) for chain in chains]


@cache
def tensor(rounds, number_format):
    hashes = list(range(256))
    for warp in range(8):
        for tile in sums(warp, rounds):
            words = array("I", array(number_format, tile).tobytes())
            for lane in range(32):
                hashes[32 * warp + lane] = fold(hashes[32 * warp + lane], words[8 * lane : 8 * lane + 8])
    return hashes


def block(unit, rounds):
    if unit == "memory":
        hashes = [fold(lane, (0, 0)) for lane in range(256)]  # no bit differs from what was written
    elif unit.startswith("tensor"):
        hashes = tensor(rounds, "i" if unit == "tensor-int8" else "f")
    else:
        step, hashes = {"integer": integer, "fp32": fp32, "fp64": fp64}[unit], list(range(256))
        for lane in range(256):
            draw = draws(lane).__next__
            for _ in range(rounds):
                hashes[lane] = fold(hashes[lane], step(hashes[lane], draw))
    return struct.pack("<256I", *hashes)
