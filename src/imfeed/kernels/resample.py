"""The fused resize: gather, crop, resample, crop again, flip, change layout, normalise and cast.

The arithmetic is that of Pillow: first along the width, then along the height, with fixed-point weights and 8 bits in
between. The first pass works on strips of sixteen rows, transposed, so that both passes are sums of whole vectors.
"""

from typing import NamedTuple

from imfeed.kernels.codes import BICUBIC, BILINEAR_ALIASED, DONE, NEAREST, PATTERN_VALUES, UINT8, WEIGHT_BITS
from imfeed.kernels.convert import bytes_in, convert
from imfeed.kernels.memory import helper, int32_at, int64_at, large_helper, prefetch, uint8_at, widened
from imfeed.kernels.strips import LANES, transpose, weigh
from imfeed.kernels.views import AXIS_BYTES, COLUMN_BYTES, Axis, View, axis_at, fits, number_at, window_of


class Taps(NamedTuple):
    """For each output, a row of int32: its first position in the window, then `each` weights."""

    address: int
    each: int
    low: int
    high: int
    """The outputs read the window's positions low..high-1."""


@helper
def _filter(distance: float, kind: int) -> float:
    x = abs(distance)
    if kind != BICUBIC:
        return max(1.0 - x, 0.0)
    return (1.5 * x - 2.5) * x * x + 1.0 if x < 1.0 else (((x - 5.0) * x + 8.0) * x - 4.0) * -0.5 if x < 2.0 else 0.0


@helper
def _reach(length: int, scaled: int, kind: int) -> tuple[float, float, int]:
    """How much the filter is widened, its radius, and the taps that an output needs at most."""
    widening = 1.0 if kind == BILINEAR_ALIASED else max(length / scaled, 1.0)
    radius = widening * (2.0 if kind == BICUBIC else 1.0)
    whole = int(2.0 * radius)
    return widening, radius, 1 if kind == NEAREST else min(whole + (whole < 2.0 * radius), length)


@helper
def _nearest_taps(axis: Axis, scaled: int, address: int) -> None:
    # Pillow adds up the step as it goes, which decides the ties.
    step = axis.length / scaled
    centre = step * 0.5
    for position in range(scaled):
        output = (position - axis.shift) * axis.direction
        if 0 <= output < axis.size:
            int32_at(address)[2 * output] = min(int(centre), axis.length - 1)
            int32_at(address)[2 * output + 1] = 1 << WEIGHT_BITS
        centre += step


@helper
def _taps(axis: Axis, scaled: int, kind: int, address: int) -> Taps:
    """Every output gets the same number of taps, some of weight 0, so that the loops over them are predictable."""
    widening, radius, count = _reach(axis.length, scaled, kind)
    table = int32_at(address)
    if kind == NEAREST:
        _nearest_taps(axis, scaled, address)
    for output in range(0 if kind == NEAREST else axis.size):
        centre = (axis.shift + axis.direction * output + 0.5) * (axis.length / scaled)
        first = min(max(int(centre - radius + 0.5), 0), axis.length - count)
        total, narrowing = 0.0, 1.0 / widening
        for tap in range(count):
            total += _filter((first + tap - centre + 0.5) * narrowing, kind)
        table[output * (count + 1)] = first
        for tap in range(count):
            weight = _filter((first + tap - centre + 0.5) * narrowing, kind) / total * (1 << WEIGHT_BITS)
            table[output * (count + 1) + 1 + tap] = int(weight + (0.5 if weight >= 0.0 else -0.5))
    ends = widened(table[0]), widened(table[(axis.size - 1) * (count + 1)])
    return Taps(address, count, min(ends), max(ends) + count)


@large_helper
def _read_strip(window: View, top: int, rows: int, across: Taps, channels: int, strip: int) -> View:
    """Transpose some rows into vectors, one for each value. Return where the vector of each position and channel is."""
    width, packed = across.high - across.low, abs(window.column) == channels and window.channel == 1
    planes, run = (1, width * channels) if packed else (channels, width)
    first = window.address + top * window.row
    if (packed or abs(window.column) == 1) and run >= LANES:
        lowest = across.low if window.column > 0 else across.high - 1
        for plane in range(planes):
            source, target = first + lowest * window.column + plane * window.channel, strip + plane * run * LANES
            for block in range((run + LANES - 1) // LANES):
                at = min(block * LANES, run - LANES)
                for row in range(4):  # the next strip, a cache line of each row for every four blocks
                    prefetch(source + (LANES + block % 4 * 4 + row) * window.row + at)
                transpose(source + at, window.row, rows - 1, target + at * LANES, LANES)
        step = window.column * LANES
        return View(strip - lowest * step, 0, step, LANES if packed else run * LANES)
    for value in range(width * channels):
        source = first + (across.low + value // channels) * window.column + value % channels * window.channel
        for row in range(rows):
            uint8_at(strip)[value * LANES + row] = uint8_at(source)[row * window.row]
    return View(strip - across.low * channels * LANES, 0, channels * LANES, LANES)


@helper
def _inside(axis: Axis, scaled: int) -> bool:
    last = axis.shift + axis.direction * (axis.size - 1)
    return axis.length > 0 and axis.size > 0 and 0 <= axis.shift < scaled and 0 <= last < scaled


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
    kind: int,
) -> int:
    """Render 8-bit images as `gather` does. The two columns after the axes hold the height and width scaled to.

    Return DONE, the first sample whose row does not fit it, or minus the bytes of scratch that a sample needs.
    """
    target_bytes, depth = bytes_in(target_dtype), channels // planes
    for sample in range(count):
        y, x = axis_at(columns, first + sample), axis_at(columns + AXIS_BYTES, first + sample)
        height = number_at(columns + 2 * AXIS_BYTES, first + sample)
        width = number_at(columns + 2 * AXIS_BYTES + COLUMN_BYTES, first + sample)
        layout = layouts + sample * layout_stride
        if not (
            fits(y, int64_at(layout)[0]) and fits(x, int64_at(layout)[1]) and _inside(y, height) and _inside(x, width)
        ):
            return sample
        window = window_of(int64_at(addresses)[sample], layout, y, x)

        pitch = _padded(x.size * channels)
        across_at = _padded(scratch) + _padded(4 * y.size * (_reach(y.length, height, kind)[2] + 1))
        strip = across_at + _padded(4 * x.size * (_reach(x.length, width, kind)[2] + 1))
        narrowed = strip + _padded(x.length * channels * LANES)
        between = narrowed + pitch * LANES
        needed = between + pitch * (y.length + LANES) - scratch
        if needed > scratch_bytes:
            return -needed
        down, across = _taps(y, height, kind, _padded(scratch)), _taps(x, width, kind, across_at)

        for number in range((down.high - down.low + LANES - 1) // LANES):
            top = down.low + number * LANES
            vectors = _read_strip(window, top, min(LANES, down.high - top), across, channels, strip)
            for column in range(x.size):
                row = across.address + 4 * column * (across.each + 1)
                source = vectors.address + int32_at(row)[0] * vectors.column
                goal, step = narrowed + column * depth * LANES, LANES if planes == 1 else x.size * LANES
                weigh(source, vectors.channel, goal, step, channels, vectors.column, row + 4, across.each)
            for block in range((x.size * channels + LANES - 1) // LANES):
                goal = between + number * LANES * pitch + block * LANES
                transpose(narrowed + block * LANES * LANES, LANES, LANES - 1, goal, pitch)

        line = x.size * depth
        for output in range(y.size):
            row = down.address + 4 * output * (down.each + 1)
            source = between + (int32_at(row)[0] - down.low) * pitch
            weigh(source, LANES, narrowed, LANES, (x.size * channels + LANES - 1) // LANES, pitch, row + 4, down.each)
            for plane in range(planes):
                goal = target + (plane * y.size + output) * line * target_bytes
                factors = affine + plane * 2 * PATTERN_VALUES * 4
                convert(narrowed + plane * line, UINT8, goal, target_dtype, line, factors, narrowed)
        target += y.size * x.size * channels * target_bytes
    return DONE
