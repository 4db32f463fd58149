"""Operations that weigh each pixel's neighbours, on one plane. They read a copy of it in scratch memory."""

from typing import Any

import numpy as np

from imfeed.runtime.kernels.levels import level, nearest_value
from imfeed.runtime.kernels.memory import copy_bytes, float32_at, helper
from imfeed.runtime.kernels.working_type import IS_FLOAT, VALUE_BYTES, value_at


@helper
def sharpen(plane: int, height: int, width: int, factor: Any, scratch: int) -> None:
    """Blend with a smoothed copy. One loop runs over the ends of the rows, which are put back afterwards."""
    pitch = width * VALUE_BYTES
    copy_bytes(plane, scratch, height * pitch)
    above, here, below = value_at(scratch), value_at(scratch + pitch), value_at(scratch + 2 * pitch)
    result = value_at(plane + pitch)
    for at in range(1, (height - 2) * width - 1):
        around = above[at - 1] + above[at] + above[at + 1] + below[at - 1] + below[at] + below[at + 1]
        total, value = around + here[at - 1] + here[at + 1] + np.uint8(5) * here[at], np.float32(here[at])
        smooth = total / np.float32(13) if IS_FLOAT else np.uint16(np.uint16(total + np.uint8(6)) // np.uint16(13))
        result[at] = level(value + (np.float32(smooth) - value) * (np.float32(1) - factor))
    for row in range(height - 2):
        result[row * width], result[row * width + width - 1] = here[row * width], here[row * width + width - 1]


@helper
def _shown(position: int, length: int, repeats_edge: bool) -> int:
    if repeats_edge:
        return min(max(position, 0), length - 1)
    while not 0 <= position < length:
        position = 0 if length == 1 else -position if position < 0 else 2 * length - 2 - position
    return position


@helper
def _needed_reach(weights: int, reach: int) -> int:
    while reach and float32_at(weights)[reach] == 0:
        reach -= 1
    return reach


@helper
def blur_bytes(height: int, width: int, rows: int, columns: int) -> int:
    return 4 * (height + 2 * rows + 1) * (width + 2 * columns)


@helper
def blur(
    plane: int, height: int, width: int, weights: int, rows: int, columns: int, repeats_edge: bool, scratch: int
) -> None:
    """`rows` and `columns` are the reach of the weights. The image is reflected at its edges, unless they repeat."""
    across = weights + 4 * (rows + 1)
    rows, columns = _needed_reach(weights, rows), _needed_reach(across, columns)
    pitch = width + 2 * columns
    for row in range(height + 2 * rows):
        source = value_at(plane + _shown(row - rows, height, repeats_edge) * width * VALUE_BYTES)
        line = float32_at(scratch + 4 * (row * pitch + columns))
        for at in range(width):
            line[at] = np.float32(source[at])
        for at in range(1, columns + 1):
            line[-at] = line[_shown(-at, width, repeats_edge)]
            line[width - 1 + at] = line[_shown(width - 1 + at, width, repeats_edge)]
    tall = scratch + 4 * (height + 2 * rows) * pitch
    for row in range(height):
        # Down into the spare row, then across into the padded image's top row, which is no longer needed.
        finished = scratch + 4 * row * pitch
        for second in range(2):
            centre, goal, count, stride, taps, reach = (
                (tall + 4 * columns, finished, width, 4, across, columns)
                if second
                else (finished + 4 * rows * pitch, tall, pitch, 4 * pitch, weights, rows)
            )
            sums, weight = float32_at(goal), float32_at(taps)[0]
            for at in range(count):
                sums[at] = float32_at(centre)[at] * weight
            for tap in range(1, reach + 1):
                before, after = float32_at(centre - tap * stride), float32_at(centre + tap * stride)
                weight = float32_at(taps)[tap]
                for at in range(count):
                    sums[at] += (before[at] + after[at]) * weight
        for at in range(width):
            value_at(plane + row * width * VALUE_BYTES)[at] = nearest_value(float32_at(finished)[at])
