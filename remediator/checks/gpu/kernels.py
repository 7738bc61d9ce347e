"""The known-answer kernels, in PTX, which the driver compiles for whatever GPU it has.

Every block of a kernel computes the same 256 words, so one answer serves a GPU of any size, and blocks check each
other. Each operation has one right result: integers wrap, floats round to nearest as IEEE 754 defines, and the tensor
cores, whose rounding nobody defines, get whole numbers so small that nothing is ever rounded.
"""

import struct
from dataclasses import dataclass
from textwrap import dedent

THREADS = 256
ROUNDS = 512
TILES = 16  # of 16 x 16 numbers
CHAIN = 8  # products summed in the tensor cores: at most 8 * 16 * 127**2, which is under 2**21


@dataclass(frozen=True, slots=True)
class Kernel:
    """Its entry is `run(answers, data, size, pattern)`."""

    unit: str
    capability: int  # the oldest GPU that has its instructions
    body: str
    answer: str  # the digest of one block's words after ROUNDS; the tests compute it on the CPU
    tile_format: str = ""

    def ptx(self, capability: int) -> str:
        return _FRAME.format(target=min(capability, 80), body=dedent(self.body))


_FRAME = """\
.version 7.0
.target sm_{target}
.address_size 64
.visible .entry run(.param .u64 p0, .param .u64 p1, .param .u64 p2, .param .u64 p3)
{{
.reg .pred %p;
.reg .b32 %lane, %block, %blocks, %x, %h, %r<32>;
.reg .f32 %f<8>;
.reg .f64 %d<8>;
.reg .b64 %answers, %data, %size, %pattern, %thread, %i, %w<8>;
ld.param.u64 %answers, [p0];
ld.param.u64 %data, [p1];
ld.param.u64 %size, [p2];
ld.param.u64 %pattern, [p3];
cvta.to.global.u64 %answers, %answers;
cvta.to.global.u64 %data, %data;
mov.u32 %lane, %tid.x;
mov.u32 %block, %ctaid.x;
mov.u32 %blocks, %nctaid.x;
mad.lo.u32 %r0, %block, 256, %lane;
cvt.u64.u32 %thread, %r0;
mad.lo.u32 %x, %lane, 0x9E3779B1, 1;
mov.u32 %h, %lane;
mov.u64 %i, 0;
{body}
mad.lo.u64 %w0, %thread, 4, %answers;
st.global.u32 [%w0], %h;
ret;
}}
"""


def _draw(register: str) -> str:
    """The thread's next pseudo-random word."""
    return f"""
        mad.lo.u32 %x, %x, 1664525, 1013904223;
        shr.u32 {register}, %x, 15;
        xor.b32 {register}, {register}, %x;
    """


def _fold(*registers: str) -> str:
    """One to one in both the hash and the word, so no later step can undo a single wrong bit."""
    step = "xor.b32 %h, %h, {}; mul.lo.u32 %h, %h, 0x85EBCA6B; shf.l.wrap.b32 %h, %h, %h, 13;\n"
    return "".join(map(step.format, registers))


def _rounds(body: str) -> str:
    return f"again:\n{body}\nadd.u64 %i, %i, 1; setp.lt.u64 %p, %i, %size; @%p bra again;"


def _each_word(body: str, first: str = "mov.u64 %i, %thread;") -> str:
    """%w1 is the word's address, and %w2 what belongs there: no two words are alike, so a wrong address shows too."""
    return f"""
        mul.wide.u32 %w4, %blocks, 256;
        {first}
        again:
        setp.ge.u64 %p, %i, %size;
        @%p bra done;
        mad.lo.u64 %w1, %i, 8, %data;
        mul.lo.u64 %w2, %i, 0x1E3779B97F4A7C15;
        xor.b64 %w2, %w2, %pattern;
        {body}
        add.u64 %i, %i, %w4;
        bra again;
        done:
    """


_INTEGER = f"""
    {_draw("%r1")}{_draw("%r2")}
    mad.hi.u32 %r3, %r1, %r2, %h;
    popc.b32 %r4, %r1;
    shf.l.wrap.b32 %r5, %r1, %r2, %r4;
    or.b32 %r6, %r4, 1;
    div.u32 %r6, %r2, %r6;
    mul.wide.u32 %w1, %r1, %r2;
    mul.lo.u64 %w1, %w1, %w1;
    mov.b64 {{%r7, %r8}}, %w1;
    {_fold("%r3", "%r5", "%r6", "%r7", "%r8")}
"""


def _arithmetic(r: str, kind: str) -> str:
    """On three numbers from 1 to 2, so that nothing is ever subnormal, infinite or NaN."""
    return f"""
        fma.rn.{kind} {r}3, {r}0, {r}1, {r}2;
        mul.rn.{kind} {r}4, {r}3, {r}0;
        add.rn.{kind} {r}5, {r}4, {r}1;
        div.rn.{kind} {r}6, {r}5, {r}2;
        sqrt.rn.{kind} {r}7, {r}6;
    """


_SINGLE = (
    "".join(f"{_draw('%r1')} shr.u32 %r1, %r1, 9; or.b32 %r1, %r1, 0x3F800000; mov.b32 %f{n}, %r1;" for n in range(3))
    + _arithmetic("%f", "f32")
    + "".join(f"mov.b32 %r1, %f{n}; {_fold('%r1')}" for n in range(3, 8))
)
_DOUBLE = (
    "".join(
        f"{_draw('%r1')}{_draw('%r2')} shr.u32 %r2, %r2, 12; or.b32 %r2, %r2, 0x3FF00000; mov.b64 %d{n}, {{%r1, %r2}};"
        for n in range(3)
    )
    + _arithmetic("%d", "f64")
    + "".join(f"mov.b64 {{%r1, %r2}}, %d{n}; {_fold('%r1', '%r2')}" for n in range(3, 8))
)


def _tensor(kind: str, registers: int, width: int) -> str:
    """Each warp sums CHAIN products of tiles. The sum goes through shared memory, where its layout is defined."""
    whole = kind == "s8"
    total = "s32" if whole else "f32"
    sums = [f"%r{24 + n}" if whole else f"%f{n}" for n in range(8)]
    a, b, d = (
        "{" + ", ".join(names) + "}"
        for names in ([f"%r{8 + n}" for n in range(registers)], [f"%r{16 + n}" for n in range(registers)], sums)
    )
    types = "f32.f32" if kind == "f16" else f"{total}.{kind}.{kind}.{total}"
    product = f"""
        {_draw("%r3")}
        shr.u32 %r4, %r3, 28;
        bfe.u32 %r5, %r3, 24, 4;
        mad.wide.u32 %w1, %r4, {256 * width}, %data;
        mad.wide.u32 %w2, %r5, {256 * width}, %data;
        wmma.load.a.sync.aligned.row.m16n16k16.global.{kind} {a}, [%w1], 16;
        wmma.load.b.sync.aligned.col.m16n16k16.global.{kind} {b}, [%w2], 16;
        wmma.mma.sync.aligned.row.col.m16n16k16.{types} {d}, {a}, {b}, {d};
    """
    # Adding zero makes a negative zero positive, and changes nothing else.
    read = "ld.shared.u32 %r3, [%r2+{}];" if whole else "ld.shared.f32 %f0, [%r2+{}]; {}"
    as_word = "add.rn.f32 %f0, %f0, 0f00000000; mov.b32 %r3, %f0;"
    one_round = (
        "".join(f"mov.b32 {name}, 0;" for name in sums)
        + product * CHAIN
        + f"wmma.store.d.sync.aligned.row.m16n16k16.shared.{total} [%r1], {d}, 16; bar.sync 0;\n"
        + "".join(read.format(4 * n, as_word) + _fold("%r3") for n in range(8))
        + "bar.sync 0;"
    )
    return f"""
        .shared .align 128 .b8 tiles[8192];
        shr.u32 %r3, %lane, 5;
        mad.lo.u32 %x, %r3, 0x9E3779B1, 1;
        mov.u32 %r0, tiles;
        mad.lo.u32 %r1, %r3, 1024, %r0;
        mad.lo.u32 %r2, %lane, 32, %r0;
        {_rounds(one_round)}
    """


def tiles(tile_format: str) -> bytes:
    """The same whole numbers from -127 to 127 in each format, all of which hold them exactly."""
    numbers = [(index * index * 40503 + index * 2654435761 >> 7) % 255 - 127 for index in range(TILES * 256)]
    if tile_format == "bfloat16":
        return b"".join(struct.pack("<f", number)[2:] for number in numbers)
    return struct.pack(f"<{len(numbers)}{tile_format}", *numbers)


# Each word is read back by another block than the one that wrote it.
_READ_BACK = _each_word(
    "ld.volatile.global.u64 %w3, [%w1]; xor.b64 %w3, %w3, %w2; or.b64 %w5, %w5, %w3;",
    first="mov.u64 %w5, 0; sub.u64 %i, %w4, %thread; sub.u64 %i, %i, 1;",
)

WRITE_MEMORY = Kernel("memory", 50, _each_word("st.global.u64 [%w1], %w2;"), "")
MEMORY = Kernel("memory", 50, f"{_READ_BACK} mov.b64 {{%r1, %r2}}, %w5; {_fold('%r1', '%r2')}", "e22486c7d9d1f3e5")
ARITHMETIC = (
    Kernel("integer", 50, _rounds(_INTEGER), "bafa898f66ee232d"),
    Kernel("fp32", 50, _rounds(_SINGLE), "38350905cd464220"),
    Kernel("fp64", 50, _rounds(_DOUBLE), "edccfb6f2b7e6201"),
    Kernel("tensor-fp16", 70, _tensor("f16", 8, 2), "87d94df5b71aa7cf", "e"),
    Kernel("tensor-int8", 72, _tensor("s8", 2, 1), "f8c8198a336a96bd", "b"),
    Kernel("tensor-bf16", 80, _tensor("bf16", 4, 2), "87d94df5b71aa7cf", "bfloat16"),
)
ANSWERS = {kernel.unit: kernel.answer for kernel in (MEMORY, *ARITHMETIC)}
