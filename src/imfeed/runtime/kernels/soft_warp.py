"""Bilinear warps as torchvision does them on tensors, in place: the image fades into the fill over its outermost pixel.

The image is first copied into a margin of zeros, with each pixel in one 32-bit word. A point's two neighbours in a row
are then one load that needs no check, and eight points are blended at once.
"""

from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir

from imfeed.runtime.kernels.codes import NO_FILL
from imfeed.runtime.kernels.levels import clamped, nearest_value
from imfeed.runtime.kernels.memory import (
    I32,
    I64,
    branch_on,
    float32_at,
    helper,
    instructions,
    load,
    offset,
    pick,
    store,
    uint32_at,
)
from imfeed.runtime.kernels.pixel_words import FLOATS, LANES, MARGIN, emit_value, fill_value, pack
from imfeed.runtime.kernels.warp_points import write_points
from imfeed.runtime.kernels.working_type import IS_FLOAT, VALUE_BYTES, value_at


@helper
def _copy_into_zeros(image: int, area: int, width: int, rows: int, columns: int, channels: int, target: int) -> None:
    pitch, words = columns + 2 * MARGIN, uint32_at(target)
    for at in range(MARGIN * pitch):
        words[at] = words[(rows + MARGIN) * pitch + at] = 0
    for row in range(rows):
        line = target + 4 * ((row + MARGIN) * pitch + MARGIN)
        pack(image + row * width * VALUE_BYTES, columns, area, channels, line)
        words = uint32_at(line)
        words[-2] = words[-1] = words[columns] = words[columns + 1] = 0


def _emit_pair(builder: Any, corners: list[Any], down: Any) -> list[Any]:
    """The two words at each corner, as a vector of the left ones and a vector of the right ones."""
    twos = [load(builder, builder.add(corner, down), ir.VectorType(I32, 2)) for corner in corners]
    # In this order, the last shuffles stay within each half of a register.
    parts = [pick(builder, [twos[first + lane] for lane in (0, 1, 4, 5)], list(range(LANES))) for first in (0, 2)]
    return [pick(builder, parts, [side + lane for lane in (0, 2, 8, 10, 4, 6, 12, 14)]) for side in (0, 1)]


@instructions
def _blend_eight(builder: Any, source: Any, pitch: Any, table: Any, stride: Any, channels: Any) -> None:
    """The table's rows are each point's first word and its distances across and down, and then get its values."""
    rows = [offset(builder, table, row, stride) for row in range(7)]
    across, down = (load(builder, row, FLOATS) for row in rows[1:3])
    places = (builder.zext(load(builder, offset(builder, rows[0], lane, 4), I32), I64) for lane in range(LANES))
    corners = [offset(builder, source, place, 4) for place in places]
    pairs = [_emit_pair(builder, corners, step) for step in (I64(0), pitch)]

    def between(ends: list[Any], share: Any) -> Any:
        return builder.fadd(ends[0], builder.fmul(builder.fsub(ends[1], ends[0]), share))

    def emit(count: int) -> None:
        for channel in range(count):
            lines = [between([emit_value(builder, words, channel) for words in pair], across) for pair in pairs]
            store(builder, rows[3 + channel], between(lines, down))

    branch_on(builder, channels, {count: partial(emit, count) for count in ((1,) if IS_FLOAT else (1, 3, 4))})


@helper
def _lesser(first: Any, second: Any) -> Any:
    return first if first < second else second


@helper
def soft_warp(image: int, height: int, width: int, channels: int, parameters: int, fill: int, copy: int) -> None:
    f, one, two, area = float32_at(parameters), np.float32(1), np.float32(MARGIN), height * width
    rows, columns = min(int(f[6]), height), min(int(f[7]), width)
    padded = (width + LANES - 1) // LANES * LANES
    pitch, stride = columns + 2 * MARGIN, 4 * padded
    _copy_into_zeros(image, area, width, rows, columns, channels, copy)
    table = copy + 4 * pitch * (rows + 2 * MARGIN)
    corners, across, down = uint32_at(table), float32_at(table + stride), float32_at(table + 2 * stride)
    covers, bottom, right = float32_at(table + 7 * stride), f[6] + two, f[7] + two
    lowest, farthest = np.float32(rows + MARGIN), np.float32(columns + MARGIN)
    for at in range(padded):
        covers[at] = one
    for row in range(height):
        write_points(parameters, row, padded, table + stride)
        for at in range(0 if fill == NO_FILL else padded):
            x, y = across[at] + two, down[at] + two
            covers[at] = clamped(_lesser(x - one, right - x), one) * clamped(_lesser(y - one, bottom - y), one)
        for at in range(padded):
            x, y = clamped(across[at] + two, farthest), clamped(down[at] + two, lowest)
            left, top = np.int32(x), np.int32(y)
            corners[at], across[at], down[at] = top * pitch + left, x - np.float32(left), y - np.float32(top)
        for at in range(0, width, LANES):
            _blend_eight(copy, 4 * pitch, table + 4 * at, stride, channels)
        for channel in range(channels):
            line = value_at(image + (channel * area + row * width) * VALUE_BYTES)
            values, colour = float32_at(table + (3 + channel) * stride), fill_value(fill, channel)
            for at in range(width):
                line[at] = nearest_value((values[at] - colour) * covers[at] + colour)
