"""The ray and the colour of any pixel of a scene, from its camera and its 8-bit image."""

import math

import numpy as np

from imfeed.runtime.kernels.codes import CAMERA_VALUES, VIEW_WORDS
from imfeed.runtime.kernels.memory import float32_at, float64_at, helper, int64_at, prefetch, stack_memory, uint8_at

BLOCK = 128
NEWTON_STEPS = 60
# On the plane at depth 1, so a millionth of a pixel at a focal length of 1,000.
TOLERANCE = 1e-9
FIRST_PIXEL, WIDTH, FIRST_BYTE, CHANNELS = range(VIEW_WORDS)
# A camera's row starts with its 3×4 pose.
PER_FX, PER_FY, CX, CY, PER_WIDTH, K1, K2, K3, K4, P1, P2 = range(12, CAMERA_VALUES)

_block_memory = stack_memory(4 * 8 * BLOCK)


@helper
def _camera(cameras: int, number: int) -> int:
    return cameras + 8 * CAMERA_VALUES * number


@helper
def _undistorted(seen_x: float, seen_y: float, camera_address: int) -> tuple[float, float, bool]:
    """Invert OpenCV's lens model by Newton's method. The flag is false where the lens sends no ray to this point."""
    camera = float64_at(camera_address)
    k1, k2, k3, k4, p1, p2 = camera[K1], camera[K2], camera[K3], camera[K4], camera[P1], camera[P2]
    x, y, best_x, best_y, least_miss = seen_x, seen_y, 0.0, 0.0, math.inf
    for _ in range(NEWTON_STEPS):
        r = x * x + y * y
        gain = 1 + r * (k1 + r * (k2 + r * (k3 + r * k4)))
        miss_x = x * gain + 2 * p1 * x * y + p2 * (r + 2 * x * x) - seen_x
        miss_y = y * gain + 2 * p2 * x * y + p1 * (r + 2 * y * y) - seen_y
        slope = 2 * (k1 + r * (2 * k2 + r * (3 * k3 + r * 4 * k4)))
        xx = gain + slope * x * x + 2 * p1 * y + 6 * p2 * x
        yy = gain + slope * y * y + 2 * p2 * x + 6 * p1 * y
        xy = slope * x * y + 2 * p1 * x + 2 * p2 * y
        determinant = xx * yy - xy * xy
        miss = abs(miss_x) + abs(miss_y)
        if not (gain > 0 and determinant > 0 and miss < least_miss):  # the step overshot, or crossed a fold
            x, y = (x + best_x) / 2, (y + best_y) / 2
            continue
        if miss < TOLERANCE:
            return x, y, True
        best_x, best_y, least_miss = x, y, miss
        x, y = x - (miss_x * yy - miss_y * xy) / determinant, y - (miss_y * xx - miss_x * xy) / determinant
    return seen_x, seen_y, False


def rays(
    views: int,
    cameras: int,
    buckets: int,
    bucket_bits: int,
    pixels: int,
    palette: int,
    is_distorted: int,
    pixel_centers: int,
    normalize: int,
    ids: int,
    count: int,
    origins: int,
    directions: int,
    colors: int,
    alphas: int,
    view_numbers: int,
) -> int:
    """Write the float32 rays of `count` int64 pixel ids, and return how many the lens has no ray for.

    The last three outputs may be 0, and `alphas` is written only with `colors`. `buckets` gives the view of every
    2**bucket_bits-th pixel, which spares a search among views of different sizes. `palette` holds the float32 of
    each 8-bit level, then the background's colour.
    """
    memory = _block_memory()
    sources, numbers = int64_at(memory), int64_at(memory + 8 * BLOCK)
    xs, ys = float64_at(memory + 16 * BLOCK), float64_at(memory + 24 * BLOCK)
    levels, behind = float32_at(palette), float32_at(palette + 4 * 256)
    red, green, blue, one = behind[0], behind[1], behind[2], np.float32(1)
    shift, failures = 0.5 * pixel_centers, 0
    # Several short loops over a block, since the CPU overlaps more rays in each than it would in one long loop.
    for first in range(0, count, BLOCK):
        length = min(BLOCK, count - first)
        for i in range(length):
            pixel = int64_at(ids)[first + i]
            number = int64_at(buckets)[pixel >> bucket_bits]
            while pixel >= int64_at(views)[(number + 1) * VIEW_WORDS + FIRST_PIXEL]:
                number += 1
            numbers[i] = number
        for i in range(length):
            view, camera = int64_at(views + 8 * VIEW_WORDS * numbers[i]), float64_at(_camera(cameras, numbers[i]))
            pixel = int64_at(ids)[first + i] - view[FIRST_PIXEL]
            row = int((pixel + 0.5) * camera[PER_WIDTH])
            x = (pixel - row * view[WIDTH] + shift - camera[CX]) * camera[PER_FX]
            y = (row + shift - camera[CY]) * camera[PER_FY]
            xs[i], ys[i], sources[i] = x, y, pixels + view[FIRST_BYTE] + pixel * view[CHANNELS]
        for i in range(length if is_distorted else 0):
            xs[i], ys[i], found = _undistorted(xs[i], ys[i], _camera(cameras, numbers[i]))
            failures += not found
        for i in range(length):
            prefetch(sources[i])  # shuffled pixels miss the cache, and are read once the geometry is done
            camera, x, y = float64_at(_camera(cameras, numbers[i])), xs[i], ys[i]
            # So far y has pointed down the image. In OpenGL's axes it points up, and the camera looks along -z.
            dx = camera[0] * x - camera[1] * y - camera[2]
            dy = camera[4] * x - camera[5] * y - camera[6]
            dz = camera[8] * x - camera[9] * y - camera[10]
            if normalize:
                scale = 1 / math.sqrt(dx * dx + dy * dy + dz * dz)
                dx, dy, dz = dx * scale, dy * scale, dz * scale
            origin, direction = float32_at(origins + 12 * (first + i)), float32_at(directions + 12 * (first + i))
            origin[0], origin[1], origin[2] = camera[3], camera[7], camera[11]
            direction[0], direction[1], direction[2] = dx, dy, dz
        for i in range(length if colors else 0):
            source, color = uint8_at(sources[i]), float32_at(colors + 12 * (first + i))
            alpha = levels[source[3]] if int64_at(views)[numbers[i] * VIEW_WORDS + CHANNELS] == 4 else one
            color[0], color[1], color[2] = (
                levels[source[0]] * alpha + red * (one - alpha),
                levels[source[1]] * alpha + green * (one - alpha),
                levels[source[2]] * alpha + blue * (one - alpha),
            )
            if alphas:
                float32_at(alphas)[first + i] = alpha
        for i in range(length if view_numbers else 0):
            int64_at(view_numbers)[first + i] = numbers[i]
    return failures
