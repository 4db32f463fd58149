"""Where the pixels of a warped image look in their source."""

import numpy as np

from imfeed.runtime.kernels.memory import float32_at, helper


@helper
def write_points(parameters: int, row: int, count: int, target: int) -> None:
    """Write a row's x and then its y. On the horizon they are infinite or NaN, which callers must take as outside."""
    f, down, xs, ys = float32_at(parameters), np.float32(row), float32_at(target), float32_at(target + 4 * count)
    x_step, x_start, y_step, y_start = f[0], f[1] * down + f[2], f[3], f[4] * down + f[5]
    step, start, is_projective = f[8], f[9] * down + np.float32(1), f[8] != 0 or f[9] != 0
    for at in range(count):
        along = np.float32(np.int32(at))
        xs[at], ys[at] = along * x_step + x_start, along * y_step + y_start
    for at in range(count if is_projective else 0):
        divisor = np.float32(np.int32(at)) * step + start
        xs[at], ys[at] = xs[at] / divisor, ys[at] / divisor
