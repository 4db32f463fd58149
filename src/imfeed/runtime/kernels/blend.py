"""MixUp and CutMix, in place on a rendered batch."""

import numpy as np

from imfeed.runtime.kernels.memory import copy_bytes, float32_at, int64_at, uint8_at


def blend(
    count: int, images: int, shares: int, boxes: int, planes: int, height: int, width: int, depth: int, value_bytes: int
) -> int:
    """Blend each image but the first with the one before it. It goes backwards, so every partner is still unchanged.

    `shares` holds a float32 for each image, and `boxes` its top, left, bottom and right. Values are uint8 or float32.
    """
    values = planes * height * width * depth
    for back in range(count - 1):
        sample = count - 1 - back
        own = images + sample * values * value_bytes
        partner = own - values * value_bytes
        share = float32_at(shares)[sample]
        rest = np.float32(1) - share
        if share != 1 and value_bytes == 4:
            for at in range(values):
                float32_at(own)[at] = float32_at(own)[at] * share + float32_at(partner)[at] * rest
        elif share != 1:
            for at in range(values):
                mixed = np.float32(uint8_at(own)[at]) * share + np.float32(uint8_at(partner)[at]) * rest
                uint8_at(own)[at] = np.int32(mixed + np.float32(0.5))
        box = int64_at(boxes + 32 * sample)
        for plane in range(planes):
            for row in range(box[0], box[2]):
                at = ((plane * height + row) * width + box[1]) * depth * value_bytes
                copy_bytes(partner + at, own + at, (box[3] - box[1]) * depth * value_bytes)
    return 0
