"""Step 6: from coefficients to pixels, in the arithmetic of libjpeg's accurate integer method, or at reduced size."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils

from imfeed.runtime.kernels.jpeg_decoder.markers import COMPONENT
from imfeed.runtime.kernels.jpeg_decoder.vectors import (
    INTS,
    SHORTS,
    multiply_pairs,
    pack_bytes,
    pack_shorts,
    repeated_pair,
)
from imfeed.runtime.kernels.jpeg_decoder.words import i64
from imfeed.runtime.kernels.jpeg_layout import (
    BETWEEN,
    BLOCKS,
    MATRIX,
    OVERFLOW,
    QUANTISERS,
    REDUCING_WEIGHTS,
    ROW_PAIRS,
)
from imfeed.runtime.kernels.memory import I64, helper, instructions, load, offset, pick, store

# A row of BLOCKS goes on with where the first MCU's block goes, the bytes from one row of pixels to the next, the size
# of the block's result, and the bytes from one MCU to the next, down and across.
TARGET, PITCH, SIZES, STEP_DOWN, STEP_ACROSS = 24, 32, 40, 48, 56

_FIRST_SHIFT, _SECOND_SHIFT = 11, 18
_FIRST_BIAS, _SECOND_BIAS = 1 << _FIRST_SHIFT - 1, (1 << _SECOND_SHIFT - 1) + (128 << _SECOND_SHIFT)
_ROWS = ir.VectorType(I64, 4)


def _dequantised(builder: Any, block: Any, quantiser: Any) -> list[Any]:
    """The block's pairs of rows. It is left zeroed, for the next chunk."""
    pairs = []
    for at in range(0, 128, 32):
        pairs.append(builder.mul(*(load(builder, offset(builder, each, at), SHORTS) for each in (block, quantiser))))
        store(builder, offset(builder, block, at), SHORTS(0))
    return pairs


def _first_pass(builder: Any, pairs: list[Any]) -> list[Any]:
    def term(pair: int, row: int) -> Any:
        return multiply_pairs(builder, pairs[pair], SHORTS(MATRIX[row, ROW_PAIRS[pair]].tolist() * 8))

    rows: list[Any] = [None] * 8
    for row in range(4):
        outer = min(row, 3 - row)
        even = (builder.add if row < 2 else builder.sub)(builder.add(term(0, outer), INTS(_FIRST_BIAS)), term(1, outer))
        odd = builder.add(term(2, row), term(3, row))
        rows[row], rows[7 - row] = (
            builder.ashr(join(even, odd), INTS(_FIRST_SHIFT)) for join in (builder.add, builder.sub)
        )
    return [pack_shorts(builder, *rows[row : row + 2]) for row in range(0, 8, 2)]


def _weighted_row(builder: Any, addresses: list[Any], weights: list[Any], bias: int, shift: int) -> Any:
    total = INTS(bias)
    for address, weight in zip(addresses, weights, strict=True):
        total = builder.add(total, multiply_pairs(builder, repeated_pair(builder, address), weight))
    return builder.ashr(total, INTS(shift))


@instructions
def _exact(builder: Any, work: Any, block: Any, quantiser: Any, target: Any, pitch: Any) -> None:
    overflow = load(builder, offset(builder, work, OVERFLOW), SHORTS)
    for number, rows in enumerate(_first_pass(builder, _dequantised(builder, block, quantiser))):
        store(builder, offset(builder, work, BETWEEN + 32 * number), rows)
        # Beyond 15 bits, which no real image reaches, libjpeg's own variants disagree.
        overflow = builder.or_(overflow, builder.add(rows, SHORTS(1 << 14)))
    store(builder, offset(builder, work, OVERFLOW), overflow)
    # The second pass repeats values from memory, which needs no transposition. This 0 keeps LLVM from undoing that.
    between = builder.add(offset(builder, work, BETWEEN), builder.lshr(pitch, I64(62)))
    weights = [SHORTS(MATRIX[:, pair : pair + 2].ravel().tolist()) for pair in range(0, 8, 2)]
    lines = []
    for row in range(8):
        addresses = [offset(builder, between, 32 * (row // 2) + 8 * (row % 2) + at) for at in (0, 4, 16, 20)]
        lines.append(_weighted_row(builder, addresses, weights, _SECOND_BIAS, _SECOND_SHIFT))
    for first in (0, 4):
        levels = pack_bytes(builder, *(pack_shorts(builder, *lines[row : row + 2]) for row in (first, first + 2)))
        levels = builder.bitcast(pick(builder, [builder.bitcast(levels, INTS)], [0, 4, 1, 5, 2, 6, 3, 7]), _ROWS)
        for row in range(4):
            store(builder, offset(builder, target, first + row, pitch), builder.extract_element(levels, I64(row)))


@instructions
def _reduced(
    builder: Any, work: Any, block: Any, quantiser: Any, target: Any, pitch: Any, rows: Any, columns: Any
) -> None:
    """It writes eight bytes in each row, of which the next block overwrites those beyond `columns`."""
    pairs, between = _dequantised(builder, block, quantiser), offset(builder, work, BETWEEN)
    down, across = (offset(builder, offset(builder, work, REDUCING_WEIGHTS), size, 256) for size in (rows, columns))
    weights = [load(builder, offset(builder, across, 128 + 32 * pair), SHORTS) for pair in range(4)]
    with cgutils.for_range(builder, rows) as row:
        addresses = [offset(builder, offset(builder, down, row.index, 16), 4 * pair) for pair in range(4)]
        line = _weighted_row(builder, addresses, pairs, _FIRST_BIAS, _FIRST_SHIFT)
        store(builder, between, pack_shorts(builder, line, line))
        addresses = [offset(builder, builder.add(between, builder.lshr(pitch, I64(62))), at) for at in (0, 4, 16, 20)]
        line = _weighted_row(builder, addresses, weights, _SECOND_BIAS, _SECOND_SHIFT)
        levels = builder.bitcast(pack_bytes(builder, *[pack_shorts(builder, line, line)] * 2), INTS)
        store(builder, offset(builder, target, row.index, pitch), pick(builder, [levels], [0, 4]))


@helper
def transform_mcus(
    work: int, coefficients: int, count: int, blocks: int, row: int, column: int, reduction: int
) -> None:
    """Write `count` MCUs from this row and column of the tiles on."""
    for mcu in range(column, column + count):
        for block in range(work + BLOCKS, work + BLOCKS + 64 * blocks, 64):
            target = i64(block, TARGET) + row * i64(block, STEP_DOWN) + mcu * i64(block, STEP_ACROSS)
            quantiser, pitch = work + QUANTISERS + 128 * i64(block, COMPONENT), i64(block, PITCH)
            if reduction == 1:
                _exact(work, coefficients, quantiser, target, pitch)
            else:
                _reduced(work, coefficients, quantiser, target, pitch, i64(block, SIZES) >> 8, i64(block, SIZES) & 255)
            coefficients += 128


@helper
def has_overflowed(work: int) -> bool:
    signs = i64(work, OVERFLOW) | i64(work, OVERFLOW + 8) | i64(work, OVERFLOW + 16) | i64(work, OVERFLOW + 24)
    return (signs >> 15) & 0x0001000100010001 != 0
