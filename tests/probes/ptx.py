"""An interpreter for the PTX instructions that our kernels use, by their definitions in NVIDIA's PTX ISA.

Registers hold bits. Floating point is done in exact fractions and rounded once, so it shares nothing with `reference`.
"""

import math
import operator
import re
import struct
from fractions import Fraction
from functools import cache

FLOATS = {"f32": (23, 127), "f64": (52, 1023)}
INTEGER = {
    "add": operator.add,
    "sub": operator.sub,
    "div": operator.floordiv,
    "xor": operator.xor,
    "or": operator.or_,
    "shr": operator.rshift,
    "popc": int.bit_count,
    "mov": int,
    "cvt": int,
    "cvta.to.global": int,
    "mul.lo": operator.mul,
    "mul.wide": operator.mul,
    "mad.lo": lambda a, b, c: a * b + c,
    "mad.wide": lambda a, b, c: a * b + c,
    "mad.hi": lambda a, b, c: (a * b >> 32) + c,
    "bfe": lambda a, start, length: a >> start & (1 << length) - 1,
    "shf.l.wrap": lambda a, b, n: b << n % 32 | a >> 32 - n % 32,
    "setp.lt": operator.lt,
    "setp.ge": operator.ge,
    "cvt.u64": int,
}
FLOAT = {
    "add.rn": operator.add,
    "mul.rn": operator.mul,
    "div.rn": operator.truediv,
    "fma.rn": lambda a, b, c: a * b + c,
    # Half a unit far below the last bit keeps an inexact root off a tie.
    "sqrt.rn": lambda a: Fraction(2 * math.isqrt(int(a * 4**200)) + 1, 2**201),
}


def to_fraction(bits, kind):
    word, number = ("I", "f") if kind == "f32" else ("Q", "d")
    return Fraction(struct.unpack(number, struct.pack(word, bits))[0])


def to_bits(value, kind):
    digits, bias = FLOATS[kind]
    if not value:
        return 0
    size = abs(Fraction(value))
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    exponent -= size < Fraction(2) ** exponent
    sign = (value < 0) << (31 if kind == "f32" else 63)
    return sign + (exponent + bias - 1 << digits) + round(size * Fraction(2) ** (digits - exponent))


@cache
def decode_tile(raw, kind):
    if kind == "bf16":
        return struct.unpack("<256f", b"".join(b"\0\0" + raw[n : n + 2] for n in range(0, 512, 2)))
    return struct.unpack("<256e" if kind == "f16" else "<256b", raw)


@cache
def multiply(a, b, c):
    """A by rows, B by columns, C and the result by rows."""
    return tuple(
        c[16 * m + n] + sum(a[16 * m + k] * b[16 * n + k] for k in range(16)) for m in range(16) for n in range(16)
    )


class Program:
    def __init__(self, text):
        self.code, self.labels = [], {}
        for statement in text[text.index("{") + 1 : text.rindex("}")].split(";"):
            *labels, statement = (part.strip() for part in statement.split(":"))
            self.labels |= dict.fromkeys(labels, len(self.code))
            if statement and not statement.startswith("."):
                guard, name, operands = re.fullmatch(r"(@%p )?(\S+)\s*(.*)", statement).groups()
                self.code.append((guard, name, re.findall(r"\{.*?\}|[^,\s]+", operands)))

    def launch(self, memory, blocks, threads, parameters):
        for block in range(blocks):
            shared = Shared()
            special = {"%ctaid.x": block, "%nctaid.x": blocks, "tiles": 0}
            running = [Thread(memory, shared, special | {"%tid.x": n}, parameters).run(self) for n in range(threads)]
            while running:  # each thread runs to its next barrier
                running = [thread for thread in running if next(thread, False)]


class Shared:
    def __init__(self):
        self.words = {}

    def read(self, address, _):
        return self.words[address]

    def write(self, address, data):
        assert 0 <= address < 8192
        self.words[address] = data


class Thread:
    def __init__(self, memory, shared, registers, parameters):
        self.memory, self.shared, self.registers, self.parameters = memory, shared, registers, parameters

    def run(self, program):
        at = 0
        while (name := (instruction := program.code[at])[1]) != "ret":
            guard, _, operands = instruction
            at += 1
            if guard and not self.registers["%p"]:
                continue
            if name == "bra":
                at = program.labels[operands[0]]
            elif name == "bar.sync":
                yield True
            elif name.startswith("wmma"):
                self.matrix(name, operands)
            else:
                self.scalar(*name.rsplit(".", 1), *operands)

    def value(self, operand):
        if operand in self.registers:
            return self.registers[operand]
        if operand[0] == "[":
            return sum(map(self.value, operand[1:-1].split("+")))
        if operand[0] == "{":
            low, high = map(self.value, operand[1:-1].split(", "))
            return high << 32 | low
        return int(operand.replace("0f", "0x"), 0)  # a register that was never written fails here

    def scalar(self, name, kind, target, *sources):
        bits = 64 if name.endswith(".wide") else int(kind[1:])
        space = self.shared if name.endswith("shared") else self.memory
        if name.startswith("st."):
            space.write(self.value(target), self.value(sources[0]).to_bytes(bits // 8, "little"))
            return
        if name == "ld.param":
            result = self.parameters[int(sources[0][2])]
        elif name.startswith("ld."):
            result = int.from_bytes(space.read(self.value(sources[0]), bits // 8), "little")
        elif name in FLOAT:
            result = to_bits(FLOAT[name](*(to_fraction(self.value(each), kind) for each in sources)), kind)
        else:
            result = INTEGER[name](*map(self.value, sources)) % 2**bits
        if target[0] == "{":
            self.registers |= zip(target[1:-1].split(", "), (result % 2**32, result >> 32), strict=True)
        else:
            self.registers[target] = result

    def matrix(self, name, operands):
        """A fragment's layout is opaque, so here its first register holds the whole matrix."""
        kind, firsts = name.rsplit(".", 1)[1], [operand.strip("{}").split(",")[0] for operand in operands]
        if name.startswith(("wmma.load.a.sync.aligned.row", "wmma.load.b.sync.aligned.col")):
            address = self.value(operands[1])
            assert (address % 32, operands[2]) == (0, "16")
            self.registers[firsts[0]] = decode_tile(self.memory.read(address, 256 if kind == "s8" else 512), kind)
        elif name.startswith("wmma.mma.sync.aligned.row.col"):
            a, b, c = map(self.value, firsts[1:])
            if not isinstance(c, tuple):
                assert not any(map(self.value, operands[3][1:-1].split(", ")))
            self.registers[firsts[0]] = multiply(a, b, c or (0,) * 256)
        else:
            assert name.startswith("wmma.store.d.sync.aligned.row.m16n16k16.shared")
            for index in range(self.registers["%tid.x"] % 32, 256, 32):  # not the ones that this thread reads back
                number = self.value(firsts[1])[index]
                word = struct.pack("<f", number) if kind == "f32" else struct.pack("<i", int(number))
                self.shared.write(self.value(operands[0]) + 4 * index, word)
