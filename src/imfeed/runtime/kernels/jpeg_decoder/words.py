"""Loads, stores and shifts on plain 64-bit integers. Numba would give each width a type of its own."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from imfeed.runtime.kernels.memory import I8, I16, I32, I64, computed, helper, instructions, load, offset, pick, store


def _at(builder: Any, address: Any, distance: Any, kind: Any) -> Any:
    """As an offset from a pointer, which lets LLVM fold both into one instruction."""
    start = builder.inttoptr(address, I8.as_pointer())
    return builder.bitcast(builder.gep(start, [distance], source_etype=I8), kind.as_pointer())


def _reader(kind: Any, widen: str) -> Callable[[int, int], int]:
    def read(builder: Any, address: Any, distance: Any) -> Any:
        return getattr(builder, widen)(builder.load(_at(builder, address, distance, kind), align=1, typ=kind), I64)

    return computed(read)


def _writer(kind: Any) -> Callable[[int, int, int], None]:
    def write(builder: Any, address: Any, distance: Any, value: Any) -> None:
        builder.store(builder.trunc(value, kind), _at(builder, address, distance, kind), align=1)

    return instructions(write)


# Each takes an address and an offset in bytes.
u8, u16, u32, i64 = (_reader(kind, "zext") for kind in (I8, I16, I32, I64))
s8, s16 = (_reader(kind, "sext") for kind in (I8, I16))
set8, set16, set32, set64 = map(_writer, (I8, I16, I32, I64))


@helper
def big_endian16(address: int, at: int) -> int:
    return u8(address, at) << 8 | u8(address, at + 1)


@computed
def bits_at(builder: Any, bit: Any) -> Any:
    """At least 57 bits of a stream, at the top of a word. `bit` is eight times an address, plus 0 to 7."""
    word = builder.bswap(load(builder, builder.lshr(bit, I64(3)), I64))
    return builder.shl(word, builder.and_(bit, I64(7)))


@computed
def shifted_right(builder: Any, word: Any, count: Any) -> Any:
    """Without the sign, and by the count modulo 64, so that -n keeps the top n bits."""
    return builder.lshr(word, builder.and_(count, I64(63)))


@helper
def extended(word: int, size: int) -> int:
    """The coefficient that the top `size` bits stand for. JPEG writes negative ones with a leading 0."""
    return shifted_right(shifted_right(word, 1), 63 - size) - ((1 << size) - 1) * (word >= 0)


@computed
def unlikely(builder: Any, flag: Any) -> Any:
    expect = cgutils.get_or_insert_function(builder.module, ir.FunctionType(I64, [I64, I64]), "llvm.expect.i64")
    return builder.call(expect, [flag, I64(0)])


@instructions
def clear(builder: Any, address: Any, count: Any) -> None:
    cgutils.memset(builder, builder.inttoptr(address, I8.as_pointer()), count, 0)


@instructions
def fill32(builder: Any, address: Any, count: Any, value: Any) -> None:
    """Store copies of a 32-bit value. Their count is a power of two."""
    value = builder.trunc(value, I32)
    with builder.if_else(builder.icmp_signed("<", count, I64(8))) as (few, many):
        with few, cgutils.for_range(builder, count) as entry:
            store(builder, offset(builder, address, entry.index, 4), value)
        with many, cgutils.for_range_slice(builder, I64(0), count, I64(8)) as (entry, _):
            copies = pick(builder, [builder.bitcast(value, ir.VectorType(I32, 1))], [0] * 8)
            store(builder, offset(builder, address, entry, 4), copies)
