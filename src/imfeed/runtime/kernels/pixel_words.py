"""What the warps share. They copy each pixel's channels into one 32-bit word, so that one look-up serves them all.

A word holds only one float, so floats are warped plane by plane.
"""

from typing import Any

import numpy as np
from llvmlite import ir

from imfeed.runtime.kernels.codes import NO_FILL
from imfeed.runtime.kernels.memory import F32, I32, copy_bytes, float32_at, helper, uint8_at, uint32_at
from imfeed.runtime.kernels.working_type import IS_FLOAT

LANES, MARGIN = 8, 2
FLOATS, _WORDS = ir.VectorType(F32, LANES), ir.VectorType(I32, LANES)


@helper
def warp_bytes(height: int, width: int) -> int:
    """Scratch for the words with their margin, and for a table of eight rows."""
    return 4 * ((height + 2 * MARGIN) * (width + 2 * MARGIN) + 8 * (width + LANES))


@helper
def byte_of(word: Any, channel: int) -> Any:
    return np.uint8(np.uint32(word) >> np.uint32(8 * channel & 31))


def emit_value(builder: Any, words: Any, channel: int) -> Any:
    if IS_FLOAT:
        return builder.bitcast(words, FLOATS)
    shifted = builder.lshr(words, _WORDS([8 * channel] * LANES))
    return builder.sitofp(builder.and_(shifted, _WORDS([255] * LANES)), FLOATS)


@helper
def fill_value(fill: int, channel: int) -> Any:
    if fill == NO_FILL:
        return np.float32(0)
    return np.float32(float32_at(fill)[0] if IS_FLOAT else byte_of(fill, channel))


@helper
def pack(image: int, count: int, area: int, channels: int, target: int) -> None:
    """Channels that the image lacks repeat its last channel."""
    if IS_FLOAT:
        copy_bytes(image, target, 4 * count)
        return
    last = channels - 1
    first, second = uint8_at(image), uint8_at(image + min(1, last) * area)
    third, fourth = uint8_at(image + min(2, last) * area), uint8_at(image + last * area)
    for at in range(count):
        uint32_at(target)[at] = first[at] | second[at] << 8 | third[at] << 16 | fourth[at] << 24
