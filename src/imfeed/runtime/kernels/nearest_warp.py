"""Nearest-neighbour warps of a planar image, in place. Everything but the look-ups is a vector loop over a row."""

import numpy as np

from imfeed.runtime.kernels.codes import NO_FILL
from imfeed.runtime.kernels.levels import clamped
from imfeed.runtime.kernels.memory import float32_at, helper, uint32_at
from imfeed.runtime.kernels.pixel_words import byte_of, fill_value, pack
from imfeed.runtime.kernels.warp_points import write_points
from imfeed.runtime.kernels.working_type import IS_FLOAT, VALUE_BYTES, value_at


@helper
def nearest_warp(image: int, height: int, width: int, channels: int, parameters: int, fill: int, words: int) -> None:
    f, area = float32_at(parameters), height * width
    rows, columns = np.uint32(min(int(f[6]), height)), np.uint32(min(int(f[7]), width))
    pack(image, area, area, channels, words)
    # A point outside the source reads the word that follows the last pixel.
    if IS_FLOAT:
        float32_at(words)[area] = fill_value(fill, 0)
    else:
        uint32_at(words)[area] = 0 if fill == NO_FILL else fill
    table = words + 4 * (area + 1)
    xs, ys = float32_at(table + 4 * width), float32_at(table + 8 * width)
    # Points are moved by 2, so that dropping the fraction rounds down wherever the image shows.
    found, nudge, farthest = uint32_at(table), np.float32(2.5), np.float32(1 << 22)
    for row in range(height):
        write_points(parameters, row, width, table + 4 * width)
        for at in range(width):
            x = np.uint32(np.int32(clamped(xs[at] + nudge, farthest)) - 2)
            y = np.uint32(np.int32(clamped(ys[at] + nudge, farthest)) - 2)
            found[at] = np.uint32(y * width + x) if (x < columns) & (y < rows) else np.uint32(area)
        for at in range(width):
            found[at] = uint32_at(words)[found[at]]
        for channel in range(channels):
            line = value_at(image + (channel * area + row * width) * VALUE_BYTES)
            for at in range(width):
                line[at] = float32_at(table)[at] if IS_FLOAT else byte_of(found[at], channel)
