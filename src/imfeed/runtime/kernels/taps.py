"""The weights with which each output of a resize reads its source."""

import math
from typing import NamedTuple

from imfeed.runtime.kernels.codes import BICUBIC, BILINEAR_ALIASED, LANCZOS, NEAREST, WEIGHT_BITS
from imfeed.runtime.kernels.memory import float32_at, helper, int32_at, widened
from imfeed.runtime.kernels.strided import COLUMN_BYTES, AxisRow, number_at
from imfeed.runtime.kernels.working_type import IS_FLOAT


class Taps(NamedTuple):
    """For each output, its first position in the window as an int32, then `each` weights: fixed-point or float32."""

    address: int
    each: int
    low: int
    high: int
    """The outputs read the window's positions low..high-1."""


@helper
def _sinc(x: float) -> float:
    """sin(pi x) / (pi x) for x >= 0, by its series about the nearest whole number. Kernels cannot call libm."""
    whole = int(x + 0.5)
    square, total = (math.pi * (x - whole)) * (math.pi * (x - whole)), 1.0
    for term in range(10, 0, -1):
        total = 1.0 - total * square * (1.0 / (2 * term * (2 * term + 1)))
    return total * (1 - whole % 2 * 2) * (x - whole) / x if whole else total


@helper
def _filter(distance: float, kind: int) -> float:
    x = abs(distance)
    if kind == LANCZOS:
        return _sinc(x) * _sinc(x / 3.0) if x < 3.0 else 0.0
    if kind != BICUBIC:
        return max(1.0 - x, 0.0)
    return (1.5 * x - 2.5) * x * x + 1.0 if x < 1.0 else (((x - 5.0) * x + 8.0) * x - 4.0) * -0.5 if x < 2.0 else 0.0


@helper
def reach(length: int, scaled: int, kind: int, inset: float) -> tuple[float, float, int]:
    """How much the filter is widened, its radius, and the taps that an output needs at most."""
    widening = 1.0 if kind == BILINEAR_ALIASED else max((length - inset) / scaled, 1.0)
    radius = widening * (3.0 if kind == LANCZOS else 2.0 if kind == BICUBIC else 1.0)
    whole = int(2.0 * radius)
    return widening, radius, 1 if kind == NEAREST else min(whole + (whole < 2.0 * radius), length)


@helper
def _set_weight(address: int, weight: float) -> None:
    if IS_FLOAT:
        float32_at(address)[0] = weight
    else:
        int32_at(address)[0] = int(weight * (1 << WEIGHT_BITS) + (0.5 if weight >= 0.0 else -0.5))


@helper
def _nearest_taps(axis: AxisRow, scaled: int, address: int) -> None:
    # Pillow adds up the step as it goes, which decides the ties.
    step = axis.length / scaled
    centre = step * 0.5
    for position in range(scaled):
        output = (position - axis.shift) * axis.direction
        if 0 <= output < axis.size:
            int32_at(address)[2 * output] = min(int(centre), axis.length - 1)
            _set_weight(address + 8 * output + 4, 1.0)
        centre += step


@helper
def taps_for(axis: AxisRow, scaled: int, kind: int, address: int, insets: int, sample: int) -> Taps:
    """Every output gets the same number of taps, some of weight 0, so that the loops over them are predictable."""
    before = number_at(insets, sample) / 8
    inset = before + number_at(insets + COLUMN_BYTES, sample) / 8
    widening, radius, count = reach(axis.length, scaled, kind, inset)
    table = int32_at(address)
    if kind == NEAREST:
        _nearest_taps(axis, scaled, address)
    for output in range(0 if kind == NEAREST else axis.size):
        centre = before + (axis.shift + axis.direction * output + 0.5) * ((axis.length - inset) / scaled)
        first = min(max(int(centre - radius + 0.5), 0), axis.length - count)
        total, narrowing = 0.0, 1.0 / widening
        for tap in range(count):
            total += _filter((first + tap - centre + 0.5) * narrowing, kind)
        table[output * (count + 1)] = first
        for tap in range(count):
            weight = _filter((first + tap - centre + 0.5) * narrowing, kind) / total
            _set_weight(address + 4 * (output * (count + 1) + 1 + tap), weight)
    ends = widened(table[0]), widened(table[(axis.size - 1) * (count + 1)])
    return Taps(address, count, min(ends), max(ends) + count)
