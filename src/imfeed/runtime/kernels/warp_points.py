"""Where the pixels of a warped image look in their source."""

from typing import Any

import numpy as np

from imfeed.runtime.kernels.memory import float32_at, helper


@helper
def row_of_points(parameters: int, row: int) -> tuple[Any, ...]:
    """The step and the start, along this row, of x, y and their divisor. Then whether the divisor is other than 1."""
    f, down = float32_at(parameters), np.float32(row)
    is_projective = (f[8] != 0) | (f[9] != 0)
    return f[0], f[1] * down + f[2], f[3], f[4] * down + f[5], f[8], f[9] * down + np.float32(1), is_projective


@helper
def point_at(points: tuple[Any, ...], column: int) -> tuple[Any, Any]:
    """On the horizon it is infinite or NaN, which callers must take as outside."""
    along = np.float32(np.int32(column))
    x, y = along * points[0] + points[1], along * points[2] + points[3]
    if points[6]:
        divisor = along * points[4] + points[5]
        return x / divisor, y / divisor
    return x, y
