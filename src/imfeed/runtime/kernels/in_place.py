"""Operations that change images in place, each sample by its own operations and parameters.

A sample goes through all of its steps at once, while it is in the cache. Channels after the first `colours` are
alpha: they are blurred and warped, but keep their levels.
"""

import numpy as np

from imfeed.runtime.kernels import operations as op
from imfeed.runtime.kernels.codes import DONE, NO_FILL
from imfeed.runtime.kernels.colours import exchange, mean_luma, saturate, to_grey, turn_hue
from imfeed.runtime.kernels.convolutions import blur, blur_bytes, sharpen
from imfeed.runtime.kernels.hard_warp import hard_warp
from imfeed.runtime.kernels.intensities import add_noise, standardize
from imfeed.runtime.kernels.levels import HISTOGRAM_BYTES, equalize, extremes, invert_from, keep_bits, lift, stretch
from imfeed.runtime.kernels.memory import float32_at, helper, int64_at
from imfeed.runtime.kernels.mixtures import mix, mixture_bytes
from imfeed.runtime.kernels.nearest_warp import nearest_warp
from imfeed.runtime.kernels.pixel_words import warp_bytes
from imfeed.runtime.kernels.soft_warp import soft_warp
from imfeed.runtime.kernels.strided import COLUMN_BYTES, number_at
from imfeed.runtime.kernels.working_type import IS_FLOAT, VALUE_BYTES

_STEP_BYTES = 6 * COLUMN_BYTES


@helper
def _change_levels(operation: int, image: int, area: int, colours: int, parameters: int, scratch: int) -> None:
    amount, zero, one = float32_at(parameters)[0], np.float32(0), np.float32(1)
    bias = zero
    for channel in range(colours):
        plane = image + channel * area * VALUE_BYTES
        if operation == op.CONTRAST and (colours != 3 or not channel):  # bands have no luma, so each has its own mean
            bias = mean_luma(plane, area, colours if colours == 3 else 1) * (one - amount)
        if operation == op.EQUALIZE:
            equalize(plane, area, scratch)
        elif operation == op.POSTERIZE:
            keep_bits(plane, area, int(amount))
        elif operation in (op.INVERT, op.SOLARIZE):
            invert_from(plane, area, np.float32(-np.inf) if operation == op.INVERT else amount)
        elif operation == op.SOLARIZE_ADD:
            lift(plane, area, amount)
        elif operation == op.PERMUTE_COLOURS:
            exchange(image, area, colours - 1 - channel, int(float32_at(parameters)[colours - 1 - channel]))
        elif operation == op.AUTOCONTRAST:
            low, high = extremes(plane, area)
            if IS_FLOAT:
                stretch(plane, area, low if low < high else zero, one / (high - low) if low < high else one, zero)
            elif low < high:  # the bias is below any true fraction, and above the error of the product
                stretch(plane, area, np.float32(low), np.float32(255 / (high - low)), np.float32(1 / 512))
        else:
            stretch(plane, area, zero, amount, bias)


@helper
def _change_floats(
    operation: int, image: int, area: int, channels: int, parameters: int, table: int, scratch: int
) -> None:
    if operation == op.NOISE:
        add_noise(image, area * channels, float32_at(parameters), table)
    elif operation == op.CLIP:
        stretch(image, area * channels, np.float32(0), np.float32(1), np.float32(0))
    else:
        parts = channels if float32_at(parameters)[0] else 1
        for part in range(parts):
            standardize(image + 4 * part * area, area * channels // parts, scratch)


def in_place(
    count: int,
    addresses: int,
    layouts: int,
    layout_stride: int,
    columns: int,
    first: int,
    steps: int,
    channels: int,
    colours: int,
    scratch: int,
    scratch_bytes: int,
) -> int:
    """The images are planar and contiguous. Return DONE or, before any is changed, minus the bytes of scratch needed.

    Each step has six of the plan's columns: the operation, the address and stride of the parameters, the fill or the
    table, and the reach along the height and the width.
    """
    needed, kept = HISTOGRAM_BYTES, 0
    for sample in range(count):
        layout = int64_at(layouts + sample * layout_stride)
        for step in range(columns, columns + steps * _STEP_BYTES, _STEP_BYTES):
            rows, across = number_at(step + 4 * COLUMN_BYTES, 0), number_at(step + 5 * COLUMN_BYTES, 0)
            needed = max(needed, blur_bytes(layout[0], layout[1], rows, across), warp_bytes(layout[0], layout[1]))
            if number_at(step, first + sample) == op.MIX_START:
                kept = max(kept, mixture_bytes(layout[0] * layout[1] * channels))
    needed += HISTOGRAM_BYTES * IS_FLOAT
    if needed + kept > scratch_bytes:
        return -needed - kept

    for sample in range(count):
        layout, image = int64_at(layouts + sample * layout_stride), int64_at(addresses)[sample]
        height, width, area = layout[0], layout[1], layout[0] * layout[1]
        for step in range(columns, columns + steps * _STEP_BYTES, _STEP_BYTES):
            operation = number_at(step, first + sample)
            parameters = number_at(step + COLUMN_BYTES, 0) + (first + sample) * number_at(step + 2 * COLUMN_BYTES, 0)
            amount, fill = float32_at(parameters)[0], number_at(step + 3 * COLUMN_BYTES, 0)
            if operation >= op.WARP_NEAREST:
                together = 1 if IS_FLOAT else channels
                for channel in range(channels // together):
                    plane, own = image + 4 * channel * area, fill + 4 * channel * (fill != NO_FILL)
                    if operation >= op.WARP_HARD_BILINEAR:
                        is_cubic = operation == op.WARP_BICUBIC
                        hard_warp(plane, height, width, together, parameters, own, is_cubic, scratch)
                    elif operation == op.WARP_BILINEAR:
                        soft_warp(plane, height, width, together, parameters, own, scratch)
                    else:
                        nearest_warp(plane, height, width, together, parameters, own, scratch)
            elif IS_FLOAT and operation >= op.CLIP:
                _change_floats(operation, image, area, channels, parameters, fill, scratch)
            elif operation >= op.MIX_START:
                mix(operation, image, area * channels, amount, scratch + needed)
            elif operation >= op.BLUR:
                rows, across = number_at(step + 4 * COLUMN_BYTES, 0), number_at(step + 5 * COLUMN_BYTES, 0)
                is_box = operation == op.BOX_BLUR
                for turn in range(channels * (3 if is_box else 1)):
                    plane = image + turn % channels * area * VALUE_BYTES
                    blur(plane, height, width, parameters, rows, across, is_box, scratch)
            elif operation == op.SHARPNESS:
                for channel in range(colours):
                    sharpen(image + channel * area * VALUE_BYTES, height, width, amount, scratch)
                if IS_FLOAT:  # the outermost pixels too
                    stretch(image, area * colours, np.float32(0), np.float32(1), np.float32(0))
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
