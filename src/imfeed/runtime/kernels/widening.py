"""Copies a rectangle of pixels of any type and layout to float32, for the kernels that work in floats."""

from functools import partial
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from imfeed.runtime.kernels.codes import FLOAT32, INT16, UINT8, UINT16
from imfeed.runtime.kernels.convert import bytes_in
from imfeed.runtime.kernels.memory import (
    F32,
    I8,
    I16,
    I32,
    I64,
    branch_on,
    helper,
    instructions,
    load,
    offset,
    pick,
    smaller,
    store,
)
from imfeed.runtime.kernels.strided import Strided

LANES = 8
_TYPES = {UINT8: (I8, 1), UINT16: (I16, 2), INT16: (I16, 2), FLOAT32: (F32, 4)}
_BY_VALUE, _FORWARD, _BACKWARD, _STRIDED = range(4)


def _as_floats(builder: Any, dtype: int, values: Any) -> Any:
    if dtype == FLOAT32:
        return values
    words = (builder.sext if dtype == INT16 else builder.zext)(values, ir.VectorType(I32, values.type.count))
    return builder.sitofp(words, ir.VectorType(F32, values.type.count))


def _emit_run(
    builder: Any, dtype: int, way: int, source: Any, source_step: Any, target: Any, target_step: Any, count: Any
) -> None:
    element, size = _TYPES[dtype]
    if way == _BY_VALUE:
        with cgutils.for_range(builder, count) as loop:
            value = load(builder, offset(builder, source, loop.index, source_step), ir.VectorType(element, 1))
            store(builder, offset(builder, target, loop.index, target_step), _as_floats(builder, dtype, value))
        return
    vector, last = ir.VectorType(element, LANES), builder.sub(count, I64(LANES))
    with cgutils.for_range_slice(builder, I64(0), count, I64(LANES)) as (index, _):
        index = smaller(builder, index, last)  # the last vector overlaps, so that nothing outside the run is touched
        first = offset(builder, source, index, source_step)
        if way == _FORWARD:
            values = load(builder, first, vector)
        elif way == _BACKWARD:
            values = pick(
                builder, [load(builder, offset(builder, first, 1 - LANES, size), vector)], [*range(LANES)][::-1]
            )
        else:
            values = ir.Constant(vector, None)
            for lane in range(LANES):
                value = load(builder, offset(builder, first, lane, source_step), element)
                values = builder.insert_element(values, value, I32(lane))
        store(builder, offset(builder, target, index, 4), _as_floats(builder, dtype, values))


@instructions
def _widen_run(builder: Any, case: Any, *run: Any) -> None:
    cases = {4 * dtype + way: partial(_emit_run, builder, dtype, way, *run) for dtype in _TYPES for way in range(4)}
    branch_on(builder, case, dict(cases))


@helper
def widen_block(source: Strided, target: Strided, rows: int, columns: int, channels: int, dtype: int) -> None:
    """The target is planar or interleaved and runs forward; the source may have any strides."""
    size = bytes_in(dtype)
    lines, run = (channels, source.channel, target.channel), (columns, source.column, target.column)
    if (target.column, source.column, source.channel) == (4 * channels, size * channels, size):
        lines, run = (1, 0, 0), (columns * channels, size, 4)
    elif target.column != 4 and channels >= LANES:
        lines, run = run, lines
    count, step, target_step = run
    way = _FORWARD if step == size else _BACKWARD if step == -size else _STRIDED
    case = 4 * dtype + (way if count >= LANES and target_step == 4 else _BY_VALUE)
    for row in range(rows):
        origin, goal = source.address + row * source.row, target.address + row * target.row
        for line in range(lines[0]):
            _widen_run(case, origin + line * lines[1], step, goal + line * lines[2], target_step, count)
