"""Renders masks and depth maps: each output is a copy of one value of the source, or the fill.

Crops, pads, flips and resizes act on each axis alone, so any run of them folds into a table of rows and one of columns.
A warp ends such a leg and begins the next. An output is traced back through all legs, with no image in between.
"""

from typing import Any

import numpy as np
from llvmlite import ir

from imfeed.runtime.kernels import codes
from imfeed.runtime.kernels.memory import (
    I32,
    I64,
    copy_bytes,
    drain,
    float32_at,
    float64_at,
    helper,
    instructions,
    int32_at,
    int64_at,
    load,
    stream,
    uint8_at,
    uint16_at,
    widened,
)

_OUTSIDE = -1 << 62
_MOVE_BYTES = 8 * codes.MOVE_VALUES


@helper
def _beyond_the_edge(position: int, length: int, border: int) -> int:
    if border == codes.EDGE or (border == codes.REFLECT and length == 1):
        return min(max(position, 0), length - 1)
    if border == codes.WRAP:
        return position % length
    if border == codes.REFLECT:
        position %= 2 * length - 2
        return position if position < length else 2 * length - 2 - position
    if border == codes.SYMMETRIC:
        position %= 2 * length
        return position if position < length else 2 * length - 1 - position
    return -1


@helper
def _move_axis(table: int, length: int, spare: int, move: int, axis: int) -> None:
    """Change a table, which has the source position of each position so far or -1, to what it is after a move."""
    values, old, new = float64_at(move), int32_at(table), int32_at(spare)
    code, size, amount = int(values[0]), int(values[1 + axis]), int(values[3 + axis])
    step = length / size
    centre = step * 0.5
    for output in range(size):
        if code == codes.REFRAME:
            position = output + amount
            if position < 0 or position >= length:
                position = _beyond_the_edge(position, length, int(values[5]))
        elif code == codes.FLIP:
            position = length - 1 - output if amount else output
        elif amount:  # as the image's own nearest filter does, which decides ties by adding up the step
            position = min(int(centre), length - 1)
            centre += step
        else:
            position = (2 * output + 1) * length // (2 * size)
        new[output] = old[position] if 0 <= position < length else -1
    copy_bytes(spare, table, 4 * size)


@helper
def _begin_leg(tables: int, table_bytes: int, height: int, width: int) -> None:
    for position in range(height):
        int32_at(tables)[position] = position
    for position in range(width):
        int32_at(tables + table_bytes)[position] = position


@helper
def _trace_warp(move: int, tables: int, table_bytes: int, ys: int, xs: int, width: int) -> None:
    """Take a row's positions back through a warp and the leg before it, rounding as the image's warp does."""
    values, rows, columns = float64_at(move), int32_at(ys), int32_at(xs)
    a, b, c = np.float32(values[4]), np.float32(values[5]), np.float32(values[6])
    d, e, f = np.float32(values[7]), np.float32(values[8]), np.float32(values[9])
    bottom, right = np.float32(min(values[10], values[1]) + 2), np.float32(min(values[11], values[2]) + 2)
    g, h = np.float32(values[12]), np.float32(values[13])
    for output in range(width):
        row, column = np.float32(rows[output]), np.float32(columns[output])
        x, y = column * a + (row * b + c), column * d + (row * e + f)
        if g != 0 or h != 0:
            divisor = column * g + (row * h + np.float32(1))
            x, y = x / divisor, y / divisor
        x, y = x + np.float32(2.5), y + np.float32(2.5)
        if row >= 0 and column >= 0 and 2 <= x < right and 2 <= y < bottom:
            rows[output], columns[output] = int32_at(tables)[int(y) - 2], int32_at(tables + table_bytes)[int(x) - 2]
        else:
            rows[output] = -1


@helper
def _fetch(source: int, offsets: int, width: int, dtype: int, fill: int, line: int) -> None:
    places, values = int64_at(offsets), int32_at(line)
    if dtype == codes.MAP_UINT8:
        for at in range(width):
            values[at] = fill if places[at] == _OUTSIDE else widened(uint8_at(source + places[at])[0])
    elif dtype == codes.MAP_UINT16:
        for at in range(width):
            values[at] = fill if places[at] == _OUTSIDE else widened(uint16_at(source + places[at])[0])
    else:
        for at in range(width):
            values[at] = fill if places[at] == _OUTSIDE else widened(int32_at(source + places[at])[0])


@instructions
def _stream_four(builder: Any, line: Any, target: Any) -> None:
    stream(builder, target, builder.sext(load(builder, line, ir.VectorType(I32, 4)), ir.VectorType(I64, 4)))


@helper
def _store(line: int, width: int, source_dtype: int, dtype: int, target: int) -> int:
    """Return where the next row begins."""
    values = int32_at(line)
    if dtype == codes.MAP_UINT8:
        for at in range(width):
            uint8_at(target)[at] = values[at]
        return target + width
    if dtype == codes.MAP_FLOAT32:
        if source_dtype == codes.MAP_FLOAT32:
            copy_bytes(line, target, 4 * width)
        else:
            for at in range(width):
                float32_at(target)[at] = values[at]
        return target + 4 * width
    first = min(-target % 32 // 8, width) if dtype == codes.MAP_STREAMED else width
    end = first + (width - first) // 4 * 4
    for at in range(first):
        int64_at(target)[at] = values[at]
    for at in range(first, end, 4):
        _stream_four(line + 4 * at, target + 8 * at)
    for at in range(end, width):
        int64_at(target)[at] = values[at]
    return target + 8 * width


def remap(
    count: int,
    target: int,
    addresses: int,
    layouts: int,
    layout_stride: int,
    owners: int,
    moves: int,
    move_count: int,
    source_dtype: int,
    target_dtype: int,
    fill: int,
    scratch: int,
    longest: int,
) -> int:
    """Write the results back to back. Return DONE, or the first map with a side above `longest`, which must be even.

    `owners` has the sample of each map, and `moves` has `move_count` rows for each sample.
    The `fill` of floats is their bits. `scratch` takes `8 * move_count + 4 * longest * (2 * move_count + 8)` bytes.
    """
    table_bytes = 4 * longest
    warps, offsets = scratch, scratch + 8 * move_count
    line, ys, xs, spare = (
        offsets + 2 * table_bytes,
        offsets + 3 * table_bytes,
        offsets + 4 * table_bytes,
        offsets + 5 * table_bytes,
    )
    for index in range(count):
        layout, source = int64_at(layouts + index * layout_stride), int64_at(addresses)[index]
        height, width, legs, tables = layout[0], layout[1], widened(0), spare + table_bytes
        if max(height, width) > longest:
            return index
        _begin_leg(tables, table_bytes, height, width)
        for number in range(move_count):
            move = moves + (int64_at(owners)[index] * move_count + number) * _MOVE_BYTES
            values = float64_at(move)
            is_warp, new_height, new_width = values[0] == codes.WARP, int(values[1]), int(values[2])
            if max(new_height, new_width) > longest or (is_warp and (new_height != height or new_width != width)):
                return index
            if not is_warp:
                for axis in range(2):
                    _move_axis(tables + axis * table_bytes, width if axis else height, spare, move, axis)
                height, width = new_height, new_width
            elif values[3]:
                int64_at(warps)[legs] = move
                legs, tables = legs + 1, tables + 2 * table_bytes
                _begin_leg(tables, table_bytes, height, width)

        for row in range(height):
            if legs or not row:
                copy_bytes(tables + table_bytes, xs, 4 * width)
                for at in range(width):
                    int32_at(ys)[at] = int32_at(tables)[row] if legs else 0
                for back in range(1, legs + 1):
                    _trace_warp(
                        int64_at(warps)[legs - back], tables - 2 * back * table_bytes, table_bytes, ys, xs, width
                    )
                for at in range(width):
                    y, x = widened(int32_at(ys)[at]), widened(int32_at(xs)[at])
                    int64_at(offsets)[at] = _OUTSIDE if y < 0 or x < 0 else y * layout[2] + x * layout[3]
            source_row = 0 if legs else widened(int32_at(tables)[row])
            if source_row < 0:
                for at in range(width):
                    int32_at(line)[at] = fill
            elif legs or not row or source_row != int32_at(tables)[row - 1]:
                _fetch(source + source_row * layout[2], offsets, width, source_dtype, fill, line)
            target = _store(line, width, source_dtype, target_dtype, target)
    drain(0)
    return codes.DONE
