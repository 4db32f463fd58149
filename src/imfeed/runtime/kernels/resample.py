"""The fused resize: gather, crop, resample, crop again, flip, change layout, normalise and cast.

There is one pass for each axis. For 8-bit pixels the arithmetic is Pillow's, with fixed-point weights and 8 bits in
between. The pass along the width works on strips of rows, transposed, so that both passes are sums of whole vectors.
"""

from imfeed.runtime.kernels.codes import DONE, PATTERN_VALUES, WEIGHT_BITS
from imfeed.runtime.kernels.convert import bytes_in, convert, pattern_count
from imfeed.runtime.kernels.memory import drain, helper, int32_at, int64_at, large_helper, prefetch, uint8_at
from imfeed.runtime.kernels.strided import (
    AXIS_BYTES,
    COLUMN_BYTES,
    AxisRow,
    Strided,
    axis_at,
    fits,
    number_at,
    window_of,
)
from imfeed.runtime.kernels.strips import LANES, VECTOR_BYTES, transpose, weigh, weigh_outputs
from imfeed.runtime.kernels.taps import Taps, reach, taps_for
from imfeed.runtime.kernels.widening import widen_block
from imfeed.runtime.kernels.working_type import IS_FLOAT, VALUE_BYTES, WORKING_DTYPE


@helper
def _runs(window: Strided, across: Taps, channels: int) -> tuple[int, int, int]:
    """A row's needed bytes as runs: how many (0 if none fills a vector), their length, and their lowest column."""
    width, packed = across.high - across.low, abs(window.column) == channels and window.channel == 1
    planes, run = (1, width * channels) if packed else (channels, width)
    usable = (packed or abs(window.column) == 1) and run >= LANES
    return planes if usable else 0, run, across.low if window.column > 0 else across.high - 1


@helper
def _shorten(window: Strided, down: Taps, rows: int, across: Taps, channels: int, target: int) -> Strided:
    """The pass along the height, where it comes first. Return the result, which has the window's columns."""
    planes, run, lowest = _runs(window, across, channels)
    values = (across.high - across.low) * channels
    for output in range(rows):
        row = int32_at(down.address + 4 * output * (down.each + 1))
        first, weights = window.address + row[0] * window.row, down.address + 4 * output * (down.each + 1) + 4
        for plane in range(planes):
            source, goal = (
                first + lowest * window.column + plane * window.channel,
                target + output * values + plane * run,
            )
            for tail in range(2):  # all whole vectors, then one that overlaps them
                at, vectors = (run - LANES, 1) if tail else (0, run // LANES)
                weigh(source + at, LANES, goal + at, LANES, vectors, window.row, weights, down.each)
        for value in range(0 if planes else values):
            source = first + (across.low + value // channels) * window.column + value % channels * window.channel
            total = 1 << WEIGHT_BITS - 1
            for tap in range(down.each):
                total += uint8_at(source)[tap * window.row] * row[1 + tap]
            uint8_at(target)[output * values + value] = min(max(total >> WEIGHT_BITS, 0), 255)
    if planes:
        return Strided(target - lowest * window.column, values, window.column, 1 if planes == 1 else run)
    return Strided(target - across.low * channels, values, channels, 1)


@large_helper
def _read_strip(window: Strided, top: int, rows: int, across: Taps, channels: int, strip: int) -> Strided:
    """Transpose some rows into vectors, one for each value. Return where the vector of each position and channel is."""
    planes, run, lowest = _runs(window, across, channels)
    first = window.address + top * window.row
    if planes:
        for plane in range(planes):
            source, target = first + lowest * window.column + plane * window.channel, strip + plane * run * LANES
            for block in range((run + LANES - 1) // LANES):
                at = min(block * LANES, run - LANES)
                for row in range(4):  # the next strip, a cache line of each row for every four blocks
                    prefetch(source + (LANES + block % 4 * 4 + row) * window.row + at)
                transpose(source + at, window.row, rows - 1, target + at * LANES, LANES)
        step = window.column * LANES
        return Strided(strip - lowest * step, 0, step, LANES if planes == 1 else run * LANES)
    for value in range((across.high - across.low) * channels):
        source = first + (across.low + value // channels) * window.column + value % channels * window.channel
        for row in range(rows):
            uint8_at(strip)[value * LANES + row] = uint8_at(source)[row * window.row]
    return Strided(strip - across.low * channels * LANES, 0, channels * LANES, LANES)


@large_helper
def _widen_strip(
    window: Strided, top: int, rows: int, across: Taps, channels: int, strip: int, dtype: int, floats: int
) -> Strided:
    """As `_read_strip`, by way of floats that lie in the source's own order, which is the quickest to copy."""
    width, direction = across.high - across.low, 1 if window.column > 0 else -1
    lowest, pitch = across.low if direction > 0 else across.high - 1, _padded(4 * width * channels)
    column, channel = (4, 4 * width) if abs(window.column) == bytes_in(dtype) else (4 * channels, 4)
    first = window.address + top * window.row + lowest * window.column
    source = Strided(first, window.row, window.column * direction, window.channel)
    widen_block(source, Strided(floats, pitch, column, channel), rows, width, channels, dtype)
    # The next strip's rows, a little with each square, so that the transposing hides the wait for them.
    size, below = bytes_in(dtype), first + LANES * window.row
    is_packed = abs(window.column) == size * channels
    for at in range(0, 4 * width * channels, VECTOR_BYTES):
        square = at // VECTOR_BYTES
        for row in range(square % 2 * 4, square % 2 * 4 + 4 * is_packed):
            prefetch(below + row * window.row + square * LANES * size)
        transpose(floats + at, pitch, rows - 1, strip + at * LANES, VECTOR_BYTES)
    step = column * direction * LANES
    return Strided(strip - lowest * step, 0, step, channel * LANES)


@helper
def _inside(axis: AxisRow, scaled: int) -> bool:
    last = axis.shift + axis.direction * (axis.size - 1)
    return axis.length > 0 and axis.size > 0 and 0 <= axis.shift < scaled and 0 <= last < scaled


@helper
def _is_present(axis: AxisRow, taps: Taps, extent: int) -> bool:
    """Only what the outputs read has to lie in the image, so that the rest of the window need not be decoded."""
    return fits(AxisRow(axis.start + axis.step * taps.low, axis.step, taps.high - taps.low, 0, 1, 1), extent)


@helper
def _padded(count: int) -> int:
    return (count + 63) // 64 * 64


def resample(
    count: int,
    target: int,
    addresses: int,
    layouts: int,
    layout_stride: int,
    columns: int,
    first: int,
    scratch: int,
    scratch_bytes: int,
    channels: int,
    planes: int,
    target_dtype: int,
    affine: int,
    source_dtype: int,
) -> int:
    """Render images as `gather` does. After the axes come the height and width scaled to, the insets and the filter.

    Return DONE, the first sample whose row does not fit it, or minus the bytes of scratch that a sample needs.
    """
    target_bytes, depth = bytes_in(target_dtype), channels // planes
    for sample in range(count):
        y, x = axis_at(columns, first + sample), axis_at(columns + AXIS_BYTES, first + sample)
        height = number_at(columns + 2 * AXIS_BYTES, first + sample)
        width = number_at(columns + 2 * AXIS_BYTES + COLUMN_BYTES, first + sample)
        kind = number_at(columns + 2 * AXIS_BYTES + 6 * COLUMN_BYTES, first + sample)
        layout = layouts + sample * layout_stride
        if not (_inside(y, height) and _inside(x, width)):
            return sample
        window = window_of(int64_at(addresses)[sample], layout, y, x)

        pitch, vectors_in_row = _padded(x.size * channels * VALUE_BYTES), (x.size * channels + LANES - 1) // LANES
        across_at = _padded(scratch) + _padded(4 * y.size * (reach(y.length, height, kind, 0.0)[2] + 1))
        strip = across_at + _padded(4 * x.size * (reach(x.length, width, kind, 0.0)[2] + 1))
        narrowed = strip + _padded((x.length * channels + LANES * IS_FLOAT) * VECTOR_BYTES)
        between = narrowed + pitch * LANES
        # Bicubic results are clamped between the passes, so their order shows. This is Pillow's choice.
        height_first = not IS_FLOAT and y.length - height > max(2 * (x.length - width), 0)
        shortened = between + pitch * ((y.size if height_first else y.length) + LANES)
        further = LANES * _padded(4 * x.length * channels) if IS_FLOAT else height_first * y.size * x.length * channels
        needed = shortened + further - scratch
        if needed > scratch_bytes:
            return -needed
        insets = columns + 2 * AXIS_BYTES + 2 * COLUMN_BYTES
        down = taps_for(y, height, kind, _padded(scratch), insets, first + sample)
        across = taps_for(x, width, kind, across_at, insets + 2 * COLUMN_BYTES, first + sample)
        if not (_is_present(y, down, int64_at(layout)[0]) and _is_present(x, across, int64_at(layout)[1])):
            return sample

        low, high = (0, y.size) if height_first else (down.low, down.high)
        if not IS_FLOAT and height_first:
            window = _shorten(window, down, y.size, across, channels, shortened)

        for number in range((high - low + LANES - 1) // LANES):
            top = low + number * LANES
            rows = min(LANES, high - top)
            if IS_FLOAT:
                vectors = _widen_strip(window, top, rows, across, channels, strip, source_dtype, shortened)
            else:
                vectors = _read_strip(window, top, rows, across, channels, strip)
            step, pixel = (1 if planes == 1 else x.size) * VECTOR_BYTES, depth * VECTOR_BYTES
            if IS_FLOAT:  # with few bands, a call for each column would cost more than its sums
                for channel in range(channels):
                    source, goal = vectors.address + channel * vectors.channel, narrowed + channel * step
                    weigh_outputs(source, vectors.column, goal, pixel, x.size, across.address, across.each)
            else:
                for column in range(x.size):
                    row = across.address + 4 * column * (across.each + 1)
                    source, goal = vectors.address + int32_at(row)[0] * vectors.column, narrowed + column * pixel
                    weigh(source, vectors.channel, goal, step, channels, vectors.column, row + 4, across.each)
            for block in range(vectors_in_row):
                goal = between + number * LANES * pitch + block * VECTOR_BYTES
                transpose(narrowed + block * LANES * VECTOR_BYTES, VECTOR_BYTES, LANES - 1, goal, pitch)

        line = x.size * depth
        for output in range(y.size):
            finished = between + output * pitch if height_first else narrowed
            if not height_first:
                row = down.address + 4 * output * (down.each + 1)
                source = between + (int32_at(row)[0] - low) * pitch
                weigh(source, VECTOR_BYTES, finished, VECTOR_BYTES, vectors_in_row, pitch, row + 4, down.each)
            for plane in range(planes):
                goal = target + (plane * y.size + output) * line * target_bytes
                factors = affine + plane * 2 * PATTERN_VALUES * 4
                origin = finished + plane * line * VALUE_BYTES
                convert(origin, WORKING_DTYPE, goal, target_dtype, line, factors, pattern_count(depth), finished)
        target += y.size * x.size * channels * target_bytes
    drain(0)
    return DONE
