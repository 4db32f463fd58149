"""Vector routines for resampling: weighted sums and transposition, of sixteen bytes or eight floats at a time."""

from itertools import cycle
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from imfeed.runtime.kernels.codes import WEIGHT_BITS
from imfeed.runtime.kernels.memory import F32, I8, I32, I64, instructions, load, offset, pick, smaller, store
from imfeed.runtime.kernels.working_type import IS_FLOAT, VALUE_BYTES

LANES = 8 if IS_FLOAT else 16
VECTOR_BYTES = LANES * VALUE_BYTES
_VALUES, _WORDS = ir.VectorType(F32 if IS_FLOAT else I8, LANES), ir.VectorType(I32, LANES)


def _all(number: int) -> Any:
    return ir.Constant(_WORDS, [number] * LANES)


def _emit_weighing(
    builder: Any, sources: list[Any], targets: list[Any], tap_stride: Any, weights: list[Any], taps: Any
) -> None:
    start = ir.Constant(_VALUES, None) if IS_FLOAT else _all(1 << WEIGHT_BITS - 1)
    add, multiply = (builder.fadd, builder.fmul) if IS_FLOAT else (builder.add, builder.mul)
    sums = [cgutils.alloca_once_value(builder, start) for _ in sources]
    with cgutils.for_range(builder, taps) as tap:
        one = ir.VectorType(start.type.element, 1)
        spread = [
            pick(builder, [load(builder, offset(builder, each, tap.index, 4), one)], [0] * LANES) for each in weights
        ]
        for source, total, weight in zip(sources, sums, cycle(spread)):
            values = load(builder, offset(builder, source, tap.index, tap_stride), _VALUES)
            values = values if IS_FLOAT else builder.zext(values, _WORDS)
            builder.store(add(builder.load(total), multiply(values, weight)), total)
    for target, total in zip(targets, sums, strict=True):
        store(builder, target, builder.load(total) if IS_FLOAT else _as_levels(builder, builder.load(total)))


def _as_levels(builder: Any, sums: Any) -> Any:
    levels = builder.ashr(sums, _all(WEIGHT_BITS))
    levels = builder.select(builder.icmp_signed("<", levels, _all(0)), _all(0), levels)
    return builder.trunc(smaller(builder, levels, _all(255)), _VALUES)


@instructions
def weigh(builder: Any, source: Any, source_step: Any, target: Any, target_step: Any, count: Any, *taps: Any) -> None:
    """For each of `count` vectors, store the sum of its taps, which for 8 bits is rounded and clamped.

    `taps` are their stride in bytes, the address of their weights, and their number.
    """

    def emit(first: Any, together: int) -> None:
        indices = [builder.add(first, I64(part)) for part in range(together)]
        sources = [offset(builder, source, index, source_step) for index in indices]
        targets = [offset(builder, target, index, target_step) for index in indices]
        _emit_weighing(builder, sources, targets, taps[0], [taps[1]], taps[2])

    # Three at a time share their weights, and are a pixel's colours.
    triples = builder.mul(builder.sdiv(count, I64(3)), I64(3))
    with cgutils.for_range_slice(builder, I64(0), triples, I64(3)) as (index, _):
        emit(index, 3)
    with cgutils.for_range_slice(builder, triples, count, I64(1)) as (index, _):
        emit(index, 1)


@instructions
def weigh_outputs(
    builder: Any, source: Any, source_step: Any, target: Any, target_step: Any, count: Any, table: Any, taps: Any
) -> None:
    """As `weigh`, for outputs that each have a row of a `Taps` table. Four at a time do not wait for each other."""
    last, row_bytes = builder.sub(count, I64(1)), offset(builder, I64(4), taps, 4)
    with cgutils.for_range_slice(builder, I64(0), count, I64(4)) as (first, _):
        outputs = [smaller(builder, builder.add(first, I64(part)), last) for part in range(4)]
        rows = [offset(builder, table, output, row_bytes) for output in outputs]
        sources = [offset(builder, source, builder.sext(load(builder, row, I32), I64), source_step) for row in rows]
        targets = [offset(builder, target, output, target_step) for output in outputs]
        _emit_weighing(builder, sources, targets, source_step, [offset(builder, row, 4) for row in rows], taps)


@instructions
def transpose(builder: Any, source: Any, source_stride: Any, last_row: Any, target: Any, target_stride: Any) -> None:
    """Turn a square of vectors from rows into columns. Rows beyond `last_row` are not read."""
    starts = [offset(builder, source, smaller(builder, I64(row), last_row), source_stride) for row in range(LANES)]
    for index, column in enumerate((_float_columns if IS_FLOAT else _byte_columns)(builder, starts)):
        store(builder, offset(builder, target, index, target_stride), column)


def _float_columns(builder: Any, starts: list[Any]) -> list[Any]:
    """Shuffles across the halves of a register are slow, so the loads put each half in its place."""
    return [
        column
        for at in (0, 16)
        for column in four_columns(builder, [offset(builder, each, at) for each in starts], F32)
    ]


def four_columns(builder: Any, starts: list[Any], element: Any) -> list[Any]:
    """The four 32-bit values at each of eight addresses, as a vector of the first ones and so on."""
    fours = [load(builder, start, ir.VectorType(element, 4)) for start in starts]
    a, b, c, d = (pick(builder, [fours[lane], fours[lane + 4]], list(range(8))) for lane in range(4))
    halves = [
        [pick(builder, pair, [half + lane for lane in (0, 8, 1, 9, 4, 12, 5, 13)]) for pair in ([a, b], [c, d])]
        for half in (0, 2)
    ]
    return [pick(builder, pair, [half + at for at in (0, 1, 8, 9, 4, 5, 12, 13)]) for pair in halves for half in (0, 2)]


def _byte_columns(builder: Any, starts: list[Any]) -> list[Any]:
    rows, half = [load(builder, start, _VALUES) for start in starts], LANES // 2
    for _ in range(half.bit_length()):  # each perfect shuffle moves one bit of the row number into the column number
        rows = [
            pick(builder, [rows[row], rows[row + half]], [start + i // 2 + i % 2 * LANES for i in range(LANES)])
            for row in range(half)
            for start in (0, half)
        ]
    return rows
