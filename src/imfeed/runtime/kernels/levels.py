"""Operations that map each 8-bit value independently, in place.

In all parts of `in_place`, loops are flat, free of branches and in float32, so that LLVM vectorises them.
"""

from typing import Any

import numpy as np

from imfeed.runtime.kernels.memory import helper, uint8_at, uint32_at

HISTOGRAM_BYTES = 2 * 256 * 4


@helper
def clamped(value: Any, highest: Any) -> Any:
    value = value if value > np.float32(0) else np.float32(0)
    return value if value < highest else highest


@helper
def level(value: Any) -> Any:
    """Clamp, and drop the fraction."""
    return np.int32(clamped(value, np.float32(255)))


@helper
def stretch(address: int, count: int, low: Any, scale: Any, bias: Any) -> None:
    values = uint8_at(address)
    for at in range(count):
        values[at] = level((np.float32(values[at]) - low) * scale + bias)


@helper
def extremes(address: int, count: int) -> tuple[Any, Any]:
    values, low, high = uint8_at(address), np.uint8(255), np.uint8(0)
    for at in range(count):
        low, high = min(low, values[at]), max(high, values[at])
    return low, high


@helper
def invert_from(address: int, count: int, least: int) -> None:
    values, threshold = uint8_at(address), np.uint8(least)
    for at in range(count):
        values[at] = np.uint8(255 - values[at]) if values[at] >= threshold else values[at]


@helper
def keep_bits(address: int, count: int, bits: int) -> None:
    values = uint8_at(address)
    for at in range(count):
        values[at] &= 0xFF00 >> bits


@helper
def equalize(address: int, count: int, scratch: int) -> None:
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
