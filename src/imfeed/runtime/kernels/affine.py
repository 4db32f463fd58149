"""Warps of a planar image as torchvision does them on tensors, in place.

The image is first copied with each pixel's channels in one 32-bit word, so that one look-up serves them all. A word
holds only one float, so floats are warped plane by plane. Everything but the look-ups is a vector loop over a row.
"""

from typing import Any

import numpy as np

from imfeed.runtime.kernels.codes import NO_FILL
from imfeed.runtime.kernels.levels import clamped, nearest_value
from imfeed.runtime.kernels.memory import copy_bytes, float32_at, helper, uint8_at, uint32_at
from imfeed.runtime.kernels.warp_points import write_points
from imfeed.runtime.kernels.working_type import IS_FLOAT, VALUE_BYTES, value_at


@helper
def warp_bytes(height: int, width: int) -> int:
    return 4 * (height * width + 1 + 9 * width)


@helper
def _byte(word: Any, channel: int) -> Any:
    return np.uint8(np.uint32(word) >> np.uint32(8 * channel & 31))


@helper
def _value_in(words: int, at: int, channel: int) -> Any:
    return float32_at(words)[at] if IS_FLOAT else _byte(uint32_at(words)[at], channel)


@helper
def fill_value(fill: int, channel: int) -> Any:
    if fill == NO_FILL:
        return np.float32(0)
    return np.float32(float32_at(fill)[0] if IS_FLOAT else _byte(fill, channel))


@helper
def pack(image: int, count: int, area: int, channels: int, target: int) -> None:
    """Pack each pixel into a 32-bit word. Channels that the image lacks repeat its last channel."""
    last = channels - 1
    first, second = uint8_at(image), uint8_at(image + min(1, last) * area)
    third, fourth = uint8_at(image + min(2, last) * area), uint8_at(image + last * area)
    for at in range(count):
        uint32_at(target)[at] = first[at] | second[at] << 8 | third[at] << 16 | fourth[at] << 24


@helper
def _look_up(
    words: int, height: int, width: int, parameters: int, points: int, nudges: tuple[Any, ...], target: int
) -> None:
    """For each pixel of the row, the word at `floor(point + nudge)`, moved down and across by the other nudges.

    A point outside the source reads the word that follows the image's last pixel.
    """
    f, found, xs, ys = float32_at(parameters), uint32_at(target), float32_at(points), float32_at(points + 4 * width)
    rows, columns = np.uint32(min(int(f[6]), height)), np.uint32(min(int(f[7]), width))
    nudge, down, across = nudges
    farthest = np.float32(1 << 22)
    for at in range(width):
        x = np.uint32(np.int32(clamped(xs[at] + nudge, farthest)) + across)
        y = np.uint32(np.int32(clamped(ys[at] + nudge, farthest)) + down)
        found[at] = np.uint32(y * width + x) if (x < columns) & (y < rows) else np.uint32(height * width)
    for at in range(width):
        found[at] = uint32_at(words)[found[at]]


@helper
def _weigh(width: int, parameters: int, points: int, fill: int, target: int) -> None:
    """Write three rows: each point's distance from the pixels left of and above it, and the image's weight there."""
    f, weights, xs, ys = float32_at(parameters), float32_at(target), float32_at(points), float32_at(points + 4 * width)
    one, two, farthest = np.float32(1), np.float32(2), np.float32(1 << 22)
    bottom, right = f[6] + two, f[7] + two
    for at in range(width):
        x, y = clamped(xs[at] + two, farthest), clamped(ys[at] + two, farthest)
        weights[at], weights[width + at] = x - np.float32(np.int32(x)), y - np.float32(np.int32(y))
        cover = clamped(x - one, clamped(right - x, one)) * clamped(y - one, clamped(bottom - y, one))
        weights[2 * width + at] = one if fill == NO_FILL else cover


@helper
def _blend(corners: int, weights: int, width: int, channel: int, fill: Any, target: int) -> None:
    shares = float32_at(weights)
    for at in range(width):
        a, b = np.float32(_value_in(corners, at, channel)), np.float32(_value_in(corners, width + at, channel))
        c, d = (
            np.float32(_value_in(corners, 2 * width + at, channel)),
            np.float32(_value_in(corners, 3 * width + at, channel)),
        )
        upper, lower = a + (b - a) * shares[at], c + (d - c) * shares[at]
        value = upper + (lower - upper) * shares[width + at]
        value_at(target)[at] = nearest_value((value - fill) * shares[2 * width + at] + fill)


@helper
def warp(
    image: int, height: int, width: int, channels: int, parameters: int, fill: int, bilinear: bool, words: int
) -> None:
    area = height * width
    corners = words + 4 * (area + 1)
    weights, points = corners + 16 * width, corners + 28 * width
    if IS_FLOAT:
        copy_bytes(image, words, 4 * area)
        float32_at(words)[area] = 0 if bilinear else fill_value(fill, 0)
    else:
        pack(image, area, area, channels, words)
        uint32_at(words)[area] = 0 if bilinear or fill == NO_FILL else fill
    # Points are moved by 2, so that dropping the fraction rounds down wherever the image shows.
    nudge = np.float32(2 if bilinear else 2.5)
    for row in range(height):
        write_points(parameters, row, width, points)
        for corner in range(4 if bilinear else 1):
            nudges = nudge, corner // 2 - 2, corner % 2 - 2
            _look_up(words, height, width, parameters, points, nudges, corners + 4 * corner * width)
        if bilinear:
            _weigh(width, parameters, points, fill, weights)
        for channel in range(channels):
            line = image + (channel * area + row * width) * VALUE_BYTES
            if bilinear:
                _blend(corners, weights, width, channel, fill_value(fill, channel), line)
            else:
                for at in range(width):
                    value_at(line)[at] = _value_in(corners, at, channel)
