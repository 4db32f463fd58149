"""Vector routines for resampling: weighted sums of sixteen bytes at a time, and 16×16 transposition."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils

from imfeed.runtime.kernels.codes import WEIGHT_BITS
from imfeed.runtime.kernels.memory import I8, I32, I64, instructions, load, offset, pick, smaller, store

LANES = 16
_OCTETS, _WORDS = ir.VectorType(I8, LANES), ir.VectorType(I32, LANES)


def _all(number: int) -> Any:
    return ir.Constant(_WORDS, [number] * LANES)


def _emit_weighing(
    builder: Any, sources: list[Any], targets: list[Any], tap_stride: Any, weights: Any, taps: Any
) -> None:
    sums = [cgutils.alloca_once_value(builder, _all(1 << WEIGHT_BITS - 1)) for _ in sources]
    with cgutils.for_range(builder, taps) as tap:
        weight = pick(
            builder, [load(builder, offset(builder, weights, tap.index, 4), ir.VectorType(I32, 1))], [0] * LANES
        )
        for source, total in zip(sources, sums, strict=True):
            values = builder.zext(load(builder, offset(builder, source, tap.index, tap_stride), _OCTETS), _WORDS)
            builder.store(builder.add(builder.load(total), builder.mul(values, weight)), total)
    for target, total in zip(targets, sums, strict=True):
        levels = builder.ashr(builder.load(total), _all(WEIGHT_BITS))
        levels = builder.select(builder.icmp_signed("<", levels, _all(0)), _all(0), levels)
        store(builder, target, builder.trunc(smaller(builder, levels, _all(255)), _OCTETS))


@instructions
def weigh(builder: Any, source: Any, source_step: Any, target: Any, target_step: Any, count: Any, *taps: Any) -> None:
    """For each of `count` vectors, store the rounded and clamped sum of its taps.

    `taps` are their stride in bytes, the address of their fixed-point weights, and their number.
    """

    def emit(first: Any, together: int) -> None:
        indices = [builder.add(first, I64(part)) for part in range(together)]
        sources = [offset(builder, source, index, source_step) for index in indices]
        _emit_weighing(builder, sources, [offset(builder, target, index, target_step) for index in indices], *taps)

    # Three at a time share their weights, and are a pixel's colours.
    triples = builder.mul(builder.sdiv(count, I64(3)), I64(3))
    with cgutils.for_range_slice(builder, I64(0), triples, I64(3)) as (index, _):
        emit(index, 3)
    with cgutils.for_range_slice(builder, triples, count, I64(1)) as (index, _):
        emit(index, 1)


@instructions
def transpose(builder: Any, source: Any, source_stride: Any, last_row: Any, target: Any, target_stride: Any) -> None:
    """Turn sixteen rows of sixteen bytes into columns. Rows beyond `last_row` are not read."""
    rows = [
        load(builder, offset(builder, source, smaller(builder, I64(row), last_row), source_stride), _OCTETS)
        for row in range(LANES)
    ]
    half = LANES // 2
    for _ in range(4):  # each perfect shuffle moves one bit of the row number into the column number
        rows = [
            pick(builder, [rows[row], rows[row + half]], [start + i // 2 + i % 2 * LANES for i in range(LANES)])
            for row in range(half)
            for start in (0, half)
        ]
    for index, column in enumerate(rows):
        store(builder, offset(builder, target, index, target_stride), column)
