"""Warps as Pillow does them, in place: the image's edge is hard, and neighbours beyond it repeat the last pixel.

The image is first copied with a margin, with each pixel in one 32-bit word. A point's four
neighbours in a row are then one load, and eight points are weighed at once.
"""

from functools import partial
from typing import Any

import numpy as np

from imfeed.runtime.kernels.levels import nearest_value
from imfeed.runtime.kernels.memory import (
    I32,
    I64,
    branch_on,
    float32_at,
    helper,
    instructions,
    int32_at,
    load,
    offset,
    store,
    uint32_at,
)
from imfeed.runtime.kernels.pixel_words import FLOATS, LANES, MARGIN, emit_value, fill_value, pack
from imfeed.runtime.kernels.strips import four_columns
from imfeed.runtime.kernels.warp_points import write_points
from imfeed.runtime.kernels.working_type import IS_FLOAT, VALUE_BYTES, value_at


@helper
def _copy_with_margin(image: int, area: int, width: int, rows: int, columns: int, channels: int, target: int) -> None:
    for row in range(rows + 2 * MARGIN):
        source = image + min(max(row - MARGIN, 0), rows - 1) * width * VALUE_BYTES
        line = target + 4 * (row * (columns + 2 * MARGIN) + MARGIN)
        pack(source, columns, area, channels, line)
        words = uint32_at(line)
        words[-2] = words[-1] = words[0]
        words[columns] = words[columns + 1] = words[columns - 1]


def _emit_weights(builder: Any, t: Any, is_cubic: Any) -> list[Any]:
    """Of four neighbours, for a point `t` past the second. Pillow's warps use a sharper cubic than its resizes."""
    s, times, zero = builder.fsub(FLOATS([1] * LANES), t), builder.fmul, FLOATS(None)
    first, last = times(times(t, s), s), times(times(t, t), s)
    cubic = builder.fneg(first), builder.fadd(s, first), builder.fadd(t, last), builder.fneg(last)
    return [builder.select(is_cubic, *pair) for pair in zip(cubic, (zero, s, t, zero), strict=True)]


@instructions
def _weigh_eight(builder: Any, source: Any, pitch: Any, table: Any, stride: Any, channels: Any, is_cubic: Any) -> None:
    """The table's rows are each point's first word and its distances across and down, and then get its values."""
    rows = [offset(builder, table, row, stride) for row in range(7)]
    is_cubic = builder.icmp_signed("!=", is_cubic, I64(0))
    across, down = (_emit_weights(builder, load(builder, row, FLOATS), is_cubic) for row in rows[1:3])
    places = (builder.zext(load(builder, offset(builder, rows[0], lane, 4), I32), I64) for lane in range(LANES))
    corners = [offset(builder, source, place, 4) for place in places]

    def emit(count: int) -> None:
        sums = [FLOATS(None)] * count
        for i in range(4):
            for j, words in enumerate(
                four_columns(builder, [offset(builder, corner, i, pitch) for corner in corners], I32)
            ):
                weight = builder.fmul(down[i], across[j])
                terms = (builder.fmul(weight, emit_value(builder, words, channel)) for channel in range(count))
                sums = list(map(builder.fadd, sums, terms))
        for row, total in zip(rows[3:], sums, strict=False):
            store(builder, row, total)

    branch_on(builder, channels, {count: partial(emit, count) for count in ((1,) if IS_FLOAT else (1, 3, 4))})


@helper
def hard_warp(
    image: int, height: int, width: int, channels: int, parameters: int, fill: int, is_cubic: bool, copy: int
) -> None:
    f, half, area = float32_at(parameters), np.float32(0.5), height * width
    rows, columns = min(int(f[6]), height), min(int(f[7]), width)
    pitch, stride = columns + 2 * MARGIN, 4 * (width + LANES)
    _copy_with_margin(image, area, width, rows, columns, channels, copy)
    table = copy + 4 * pitch * (rows + 2 * MARGIN)
    corners, across, down = uint32_at(table), float32_at(table + stride), float32_at(table + 2 * stride)
    shows, bottom, right = int32_at(table + 7 * stride), np.float32(rows) - half, np.float32(columns) - half
    for row in range(height):
        write_points(parameters, row, width + LANES, table + stride)
        for at in range(width + LANES):
            x, y = across[at], down[at]
            inside = (x >= -half) & (x < right) & (y >= -half) & (y < bottom)
            x, y = x if inside else half, y if inside else half
            left, top = np.int32(np.int32(x) - (x < 0)), np.int32(np.int32(y) - (y < 0))
            corners[at], shows[at] = (top + 1) * pitch + left + 1, inside
            across[at], down[at] = x - np.float32(left), y - np.float32(top)
        for at in range(0, width, LANES):
            _weigh_eight(copy, 4 * pitch, table + 4 * at, stride, channels, is_cubic)
        for channel in range(channels):
            line = value_at(image + (channel * area + row * width) * VALUE_BYTES)
            values, colour = float32_at(table + (3 + channel) * stride), fill_value(fill, channel)
            for at in range(width):
                value = values[at]
                line[at] = nearest_value(value if shows[at] else colour)
