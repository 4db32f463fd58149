"""Operations that change 8-bit images in place, each sample by its own operations and parameters.

A sample goes through all of its steps at once, while it is in the cache. A fourth channel counts as alpha: it is
blurred and warped, but keeps its levels.
"""

import numpy as np

from imfeed.runtime.kernels import operations as op
from imfeed.runtime.kernels.affine import warp, warp_bicubic, warp_bytes
from imfeed.runtime.kernels.codes import DONE
from imfeed.runtime.kernels.colours import exchange, mean_luma, saturate, to_grey, turn_hue
from imfeed.runtime.kernels.convolutions import blur, blur_bytes, sharpen
from imfeed.runtime.kernels.levels import HISTOGRAM_BYTES, equalize, extremes, invert_from, keep_bits, level, stretch
from imfeed.runtime.kernels.memory import float32_at, helper, int64_at
from imfeed.runtime.kernels.strided import COLUMN_BYTES, number_at

_STEP_BYTES = 6 * COLUMN_BYTES


@helper
def _change_levels(operation: int, image: int, area: int, colours: int, parameters: int, scratch: int) -> None:
    amount, zero = float32_at(parameters)[0], np.float32(0)
    bias = mean_luma(image, area, colours) * (np.float32(1) - amount) if operation == op.CONTRAST else zero
    for channel in range(colours):
        plane = image + channel * area
        if operation == op.EQUALIZE:
            equalize(plane, area, scratch)
        elif operation == op.POSTERIZE:
            keep_bits(plane, area, int(amount))
        elif operation in (op.INVERT, op.SOLARIZE):
            invert_from(plane, area, 0 if operation == op.INVERT else level(amount) + (level(amount) < amount))
        elif operation == op.AUTOCONTRAST:
            low, high = extremes(plane, area)
            if low < high:  # the bias is below any true fraction, and above the error of the product
                stretch(plane, area, np.float32(low), np.float32(255 / (high - low)), np.float32(1 / 512))
        else:
            stretch(plane, area, zero, amount, bias)


def in_place(
    count: int,
    addresses: int,
    layouts: int,
    layout_stride: int,
    columns: int,
    first: int,
    steps: int,
    channels: int,
    scratch: int,
    scratch_bytes: int,
) -> int:
    """The images are planar and contiguous. Return DONE or, before any is changed, minus the bytes of scratch needed.

    Each step has six of the plan's columns: the operation, the address and stride of the parameters, the fill, and the
    reach along the height and the width.
    """
    needed = HISTOGRAM_BYTES
    for sample in range(count):
        layout = int64_at(layouts + sample * layout_stride)
        for step in range(columns, columns + steps * _STEP_BYTES, _STEP_BYTES):
            rows, across = number_at(step + 4 * COLUMN_BYTES, 0), number_at(step + 5 * COLUMN_BYTES, 0)
            needed = max(needed, blur_bytes(layout[0], layout[1], rows, across), warp_bytes(layout[0], layout[1]))
    if needed > scratch_bytes:
        return -needed

    colours = min(channels, 3)
    for sample in range(count):
        layout, image = int64_at(layouts + sample * layout_stride), int64_at(addresses)[sample]
        height, width, area = layout[0], layout[1], layout[0] * layout[1]
        for step in range(columns, columns + steps * _STEP_BYTES, _STEP_BYTES):
            operation = number_at(step, first + sample)
            parameters = number_at(step + COLUMN_BYTES, 0) + (first + sample) * number_at(step + 2 * COLUMN_BYTES, 0)
            amount = float32_at(parameters)[0]
            if operation == op.WARP_BICUBIC:
                warp_bicubic(image, height, width, channels, parameters, number_at(step + 3 * COLUMN_BYTES, 0), scratch)
            elif operation >= op.WARP_NEAREST:
                fill = number_at(step + 3 * COLUMN_BYTES, 0)
                warp(image, height, width, channels, parameters, fill, operation == op.WARP_BILINEAR, scratch)
            elif operation == op.BLUR:
                rows, across = number_at(step + 4 * COLUMN_BYTES, 0), number_at(step + 5 * COLUMN_BYTES, 0)
                for channel in range(channels):
                    blur(image + channel * area, height, width, parameters, rows, across, scratch)
            elif operation == op.SHARPNESS:
                for channel in range(colours):
                    sharpen(image + channel * area, height, width, amount, scratch)
            elif operation == op.GREY:
                to_grey(image, area * (colours == 3))
            elif operation == op.SATURATION:
                saturate(image, area * (colours == 3), amount)
            elif operation == op.HUE:
                turn_hue(image, area * (colours == 3), amount)
            elif operation == op.SHUFFLE_COLOURS:
                exchange(image, area * (colours == 3), 2, int(amount) // 2)
                exchange(image, area * (colours == 3), 1, int(amount) % 2)
            elif operation != op.NOTHING:
                _change_levels(operation, image, area, colours, parameters, scratch)
    return DONE
