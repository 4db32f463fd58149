"""The fused kernel: gather, crop, pad, flip, change layout, normalise and cast, in one pass over memory.

Each image is assembled band by band in a small tile, in the output's layout, and then converted in one run.
So geometry and number formats do not multiply into variants, and only the tile is accessed twice.
"""

from imfeed.runtime.kernels.blocks import copy_block
from imfeed.runtime.kernels.codes import (
    BAND_BYTES,
    CONSTANT,
    DONE,
    EDGE,
    FLOAT32,
    NO_BORDER,
    PATTERN_BYTES,
    PATTERN_VALUES,
    REFLECT,
    WRAP,
)
from imfeed.runtime.kernels.convert import bytes_in, convert, pattern_count
from imfeed.runtime.kernels.lookahead import image_ahead
from imfeed.runtime.kernels.memory import (
    copy_bytes,
    drain,
    helper,
    int64_at,
    large_helper,
    repeat_pattern,
    stack_memory,
    widened,
)
from imfeed.runtime.kernels.strided import AXIS_BYTES, AxisRow, Strided, axis_at, covered, fits, window_of
from imfeed.runtime.kernels.widening import widen_block
from imfeed.runtime.kernels.working_type import IS_FLOAT

_copy_to_tile = widen_block if IS_FLOAT else copy_block
_band_memory = stack_memory(BAND_BYTES + PATTERN_BYTES)


@helper
def _run(axis: AxisRow, index: int, end: int, border: int) -> tuple[int, int, int]:
    """The outputs from `index` that read the window at a steady step: their first position, the step, their count."""
    position, direction, length = axis.shift + axis.direction * index, axis.direction, axis.length
    count = end - index
    if not 0 <= position < length:
        if border <= EDGE:
            if (position < 0) == (direction > 0):
                count = min(count, -position if position < 0 else position - length + 1)
            return (0 if position < 0 else length - 1), 0, count
        period = length if border == WRAP else max(2 * length - 2, 1) if border == REFLECT else 2 * length
        position %= period
        if position >= length:
            position, direction = period - position - (border != REFLECT), -direction
    return position, direction, min(count, length - position if direction > 0 else position + 1)


@large_helper
def _assemble(
    window: Strided,
    y: AxisRow,
    x: AxisRow,
    top: int,
    bottom: int,
    border: int,
    tile: Strided,
    channels: int,
    dtype: int,
) -> None:
    row, end, left, right = top, bottom, widened(0), x.size
    if border == CONSTANT:  # the border is filled separately, which leaves a single block
        (row, end), (left, right) = covered(y), covered(x)
        row, end = max(row, top), min(end, bottom)
    while row < end:
        source_row, row_step, rows = _run(y, row, end, border)
        column = left
        while column < right:
            source_column, column_step, columns = _run(x, column, right, border)
            origin = window.address + source_row * window.row + source_column * window.column
            goal = tile.address + (row - top) * tile.row + column * tile.column
            source = Strided(origin, window.row * row_step, window.column * column_step, window.channel)
            _copy_to_tile(source, Strided(goal, tile.row, tile.column, tile.channel), rows, columns, channels, dtype)
            column += columns
        row += rows


@helper
def _paint_border(y: AxisRow, x: AxisRow, target: int, pixel_bytes: int, pattern: int, length: int) -> None:
    (top, bottom), (left, right) = covered(y), covered(x)
    for row in range(y.size):
        line = target + row * x.size * pixel_bytes
        before, after = (left, right) if top <= row < bottom else (x.size, x.size)
        repeat_pattern(pattern, length, line, before * pixel_bytes)
        repeat_pattern(pattern, length, line + after * pixel_bytes, (x.size - after) * pixel_bytes)


def gather(
    count: int,
    target: int,
    addresses: int,
    layouts: int,
    layout_stride: int,
    columns: int,
    first: int,
    scratch: int,
    channels: int,
    planes: int,
    source_dtype: int,
    target_dtype: int,
    affine: int,
    border: int,
    fill: int,
    fill_is_final: int,
) -> int:
    """Render `count` images back to back at `target`. Return DONE, or the first sample whose row does not fit it.

    They are the samples from `first` on in the plan's `columns`.
    `planes` is `channels` for planar output and 1 for interleaved. `affine` and `fill` hold a pattern for each plane.
    `scratch` has room for one row of the tile and a pattern. It is 0 where BAND_BYTES are enough.
    """
    scratch = scratch if scratch else _band_memory()
    tile_dtype = FLOAT32 if IS_FLOAT else source_dtype
    value_bytes, target_bytes, depth = bytes_in(tile_dtype), bytes_in(target_dtype), channels // planes
    patterns = pattern_count(depth)
    for sample in range(count):
        y, x = axis_at(columns, first + sample), axis_at(columns + AXIS_BYTES, first + sample)
        layout = layouts + sample * layout_stride
        if not (fits(y, int64_at(layout)[0]) and fits(x, int64_at(layout)[1])):
            return sample
        if border > CONSTANT and (y.length == 0 or x.length == 0):
            return sample
        window = window_of(int64_at(addresses)[sample], layout, y, x)
        ahead = image_ahead(
            addresses, sample, count, int64_at(layout)[0] * int64_at(layout)[1] * channels * bytes_in(source_dtype)
        )
        line = x.size * depth
        ready = (
            not IS_FLOAT
            and border == NO_BORDER
            and (y.size, y.direction, x.size, x.direction) == (y.length, 1, x.length, 1)
            and (window.row, window.column) == (line * value_bytes, depth * value_bytes)
            and (depth == 1 or window.channel == value_bytes)
        )
        band = (
            y.size
            if ready or y.size * line * planes * value_bytes <= BAND_BYTES
            else max(BAND_BYTES // (line * planes * value_bytes), 1)
        )
        if IS_FLOAT and 4 < band < y.size:
            band -= band % 4  # so that more widths fill whole cache lines, which can be streamed
        top = widened(0)
        while top < y.size:
            bottom = min(top + band, y.size)
            values = (bottom - top) * line
            tile = window
            if not ready:
                tile = Strided(
                    scratch, line * value_bytes, depth * value_bytes, (values if planes > 1 else 1) * value_bytes
                )
                if border == CONSTANT and not fill_is_final:
                    for plane in range(planes):
                        # Whole patterns: the excess is overwritten by the next plane, or lands in spare room.
                        for at in range(0, values * value_bytes, PATTERN_BYTES):
                            pattern = fill + (plane + at // PATTERN_BYTES % patterns) * PATTERN_BYTES
                            copy_bytes(pattern, scratch + plane * tile.channel + at, PATTERN_BYTES)
                _assemble(window, y, x, top, bottom, border, tile, channels, source_dtype)
            for plane in range(planes):
                at = (plane * y.size + top) * line
                factors = affine + plane * 2 * PATTERN_VALUES * 4
                origin, goal = tile.address + plane * tile.channel, target + at * target_bytes
                later = ahead + at * bytes_in(source_dtype)
                convert(origin, tile_dtype, goal, target_dtype, values, factors, patterns, later)
            top = bottom
        for plane in range(planes):
            if fill_is_final:
                _paint_border(
                    y, x, target, depth * target_bytes, fill + plane * PATTERN_BYTES, patterns * PATTERN_BYTES
                )
            target += y.size * line * target_bytes
    drain(0)
    return DONE
