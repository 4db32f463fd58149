"""CRC-32C of TFRecord payloads, many in one call and without the GIL."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from imfeed.runtime.kernels.memory import I64, helper, int64_at, load, prefetch, uint8_at, widened
from imfeed.runtime.native import has_crc_instruction

_INSTRUCTION = "llvm.x86.sse42.crc32.64.64"
_AHEAD = 1024  # the processor's own prefetching stops at the end of each page


@helper
def little_endian(address: int, size: int) -> int:
    value = 0
    for index in range(size):
        value |= widened(uint8_at(address)[index]) << 8 * index
    return value


@helper
def _bit_by_bit(crc: int, address: int, size: int) -> int:
    for index in range(size):
        crc ^= widened(uint8_at(address)[index])
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 & -(crc & 1)
    return crc


def _with_instruction(_: Any, crc: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        step = cgutils.get_or_insert_function(builder.module, ir.FunctionType(I64, [I64] * 2), _INSTRUCTION)
        return builder.call(step, [values[0], load(builder, values[1], I64)])

    return types.int64(types.int64, types.int64), generate


def _without_instruction(crc: int, address: int) -> int:
    return _bit_by_bit(crc, address, widened(8))


_eight_bytes = intrinsic(_with_instruction) if has_crc_instruction() else helper(_without_instruction)


@helper
def matches_its_crc(start: int, size: int) -> bool:
    """Whether the four bytes after these are their masked CRC."""
    crc, whole = widened(0xFFFFFFFF), size & ~7
    for at in range(start, start + whole, 8):
        prefetch(at + _AHEAD)
        crc = _eight_bytes(crc, at)
    crc = _bit_by_bit(crc, start + whole, size - whole) ^ 0xFFFFFFFF
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF == little_endian(start + size, widened(4))


def checksums(addresses: int, lengths: int, count: int, valid: int) -> int:
    """Set one byte of `valid` for each payload."""
    for index in range(count):
        uint8_at(valid)[index] = matches_its_crc(int64_at(addresses)[index], int64_at(lengths)[index])
    return 0
