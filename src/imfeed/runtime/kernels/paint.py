"""Paints holes into finished images. It copies values from a palette, so it knows only their size, not their type."""

import numpy as np

from imfeed.runtime.kernels.codes import DONE
from imfeed.runtime.kernels.memory import helper, uint8_at, uint16_at, uint32_at
from imfeed.runtime.kernels.scramble import scrambled
from imfeed.runtime.kernels.strided import COLUMN_BYTES, number_at

_HOLE_BYTES = 8 * COLUMN_BYTES


@helper
def _copy_value(source: int, index: int, target: int, place: int, value_bytes: int) -> None:
    if value_bytes == 4:
        uint32_at(target)[place] = uint32_at(source)[index]
    elif value_bytes == 2:
        uint16_at(target)[place] = uint16_at(source)[index]
    else:
        uint8_at(target)[place] = uint8_at(source)[index]


@helper
def _pick(pattern: np.uint64, place: int, channel: int, entries: int) -> int:
    word = scrambled(pattern + np.uint64(place) * np.uint64(0x9E3779B97F4A7C15))
    return channel * entries + (int(np.int64(word) >> 16 * (channel % 4)) & entries - 1)


def paint(
    count: int, target: int, columns: int, first: int, holes: int, channels: int, planar: int, value_bytes: int
) -> int:
    """The images lie back to back at `target`. Return DONE, or the first sample with a hole that reaches outside it.

    The plan's columns are the height and width, and for each hole its top, left, height, width and pattern, the
    address and length of its palette, and whether it has one colour.
    """
    for sample in range(first, first + count):
        height, width = number_at(columns, sample), number_at(columns + COLUMN_BYTES, sample)
        column_step, channel_step = (1, height * width) if planar else (channels, 1)
        for number in range(holes):
            hole = columns + 2 * COLUMN_BYTES + number * _HOLE_BYTES
            top, left = number_at(hole, sample), number_at(hole + COLUMN_BYTES, sample)
            rows, across = number_at(hole + 2 * COLUMN_BYTES, sample), number_at(hole + 3 * COLUMN_BYTES, sample)
            pattern = np.uint64(number_at(hole + 4 * COLUMN_BYTES, sample))
            palette, entries = number_at(hole + 5 * COLUMN_BYTES, sample), number_at(hole + 6 * COLUMN_BYTES, sample)
            is_plain = entries == 1 or number_at(hole + 7 * COLUMN_BYTES, sample) != 0
            if top < 0 or left < 0 or top + rows > height or left + across > width:
                return sample - first
            for row in range(rows):
                for channel in range(channels):
                    start = ((top + row) * width + left) * column_step + channel * channel_step
                    if is_plain:
                        pick = _pick(pattern, channel // 4, channel, entries)
                        for column in range(across):
                            _copy_value(palette, pick, target, start + column * column_step, value_bytes)
                        continue
                    for column in range(across):
                        place = row * across + column + channel // 4 * rows * across  # a word serves four channels
                        pick = _pick(pattern, place, channel, entries)
                        _copy_value(palette, pick, target, start + column * column_step, value_bytes)
        target += height * width * channels * value_bytes
    return DONE
