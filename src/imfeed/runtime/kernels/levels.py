"""Operations that map each value independently, in place.

In all parts of `in_place`, loops are flat, free of branches and in float32, so that LLVM vectorises them.
"""

from typing import Any

import numpy as np

from imfeed.runtime.kernels.memory import helper, uint8_at, uint32_at
from imfeed.runtime.kernels.working_type import IS_FLOAT, value_at

HISTOGRAM_BYTES = 2 * 256 * 4


@helper
def clamped(value: Any, highest: Any) -> Any:
    value = value if value > np.float32(0) else np.float32(0)
    return value if value < highest else highest


@helper
def level(value: Any) -> Any:
    """Clamp to black and white. 8-bit values drop the fraction."""
    return clamped(value, np.float32(1)) if IS_FLOAT else np.int32(clamped(value, np.float32(255)))


@helper
def nearest_value(value: Any) -> Any:
    """What can be stored. Floats may lie beyond black and white."""
    return value if IS_FLOAT else level(value + np.float32(0.5))


@helper
def stretch(address: int, count: int, low: Any, scale: Any, bias: Any) -> None:
    values = value_at(address)
    for at in range(count):
        values[at] = level((np.float32(values[at]) - low) * scale + bias)


@helper
def extremes(address: int, count: int) -> tuple[Any, Any]:
    values = value_at(address)
    low = high = values[0]
    for at in range(count):
        low, high = min(low, values[at]), max(high, values[at])
    return low, high


@helper
def invert_from(address: int, count: int, least: Any) -> None:
    values = value_at(address)
    threshold = least if IS_FLOAT else np.uint8(level(least) + (level(least) < least))
    for at in range(count):
        inverse = np.float32(1) - values[at] if IS_FLOAT else np.uint8(255 - values[at])
        values[at] = inverse if values[at] >= threshold else values[at]


@helper
def lift(address: int, count: int, amount: Any) -> None:
    """Add to the levels of the darker half."""
    values, middle = value_at(address), np.float32(0.5 if IS_FLOAT else 128)
    for at in range(count):
        value = np.float32(values[at])
        values[at] = level(value + amount if value < middle else value)


@helper
def keep_bits(address: int, count: int, bits: int) -> None:
    values, steps = value_at(address), np.float32(1 << bits)
    for at in range(count):
        if IS_FLOAT:
            values[at] = np.float32(np.int32(clamped(values[at] * steps, steps - np.float32(1)))) / steps
        else:
            values[at] &= 0xFF00 >> bits


@helper
def equalize(address: int, count: int, scratch: int) -> None:
    """Floats are first rounded to 256 levels, as in torchvision."""
    levels = scratch + HISTOGRAM_BYTES if IS_FLOAT else address
    for at in range(count if IS_FLOAT else 0):
        uint8_at(levels)[at] = np.int32(clamped(value_at(address)[at] * np.float32(255.999), np.float32(255)))
    _equalize_levels(levels, count, scratch)
    for at in range(count if IS_FLOAT else 0):
        value_at(address)[at] = uint8_at(levels)[at] / 255


@helper
def _equalize_levels(address: int, count: int, scratch: int) -> None:
    """Neighbours are often equal, so they are counted in two tables, and neither count waits for the other."""
    values, counts = uint8_at(address), uint32_at(scratch)
    for at in range(512):
        counts[at] = 0
    for at in range(count // 2):
        counts[values[2 * at]] += 1
        counts[256 + values[2 * at + 1]] += 1
    counts[values[count - 1]] += count % 2
    highest = 255
    while counts[highest] + counts[256 + highest] == 0:
        highest -= 1
    step = (count - int(np.int64(counts[highest] + counts[256 + highest]))) // 255
    if step:
        # Half a count more keeps the product with the reciprocal clear of whole numbers, so it rounds as division does.
        below, reciprocal = step // 2, 1 / step
        for at in range(highest + 1):
            here = np.int64(counts[at] + counts[256 + at])
            counts[at] = min(int((below + 0.5) * reciprocal), 255)
            below += int(here)
        for at in range(count):
            values[at] = counts[values[at]]
