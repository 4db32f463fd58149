"""Filters and warps in plain NumPy, on one H×W×C image of floats."""

from typing import Any, Literal

import numpy as np

from imfeed.core.ndarrays import Array


def smoothed(values: Array) -> Array:
    """All but the outermost pixels, each weighted five times as much as each of its eight neighbours."""
    windows = np.lib.stride_tricks.sliding_window_view(values, (3, 3), (0, 1))  # type: ignore[call-overload,unused-ignore]
    smooth: Array = (windows.sum(axis=(3, 4)) + 4 * values[1:-1, 1:-1]) / 13
    return smooth


def blurred(values: Array, parameters: Array, reach: tuple[int, int], edges: Literal["reflect", "edge"]) -> Array:
    for axis, weights in enumerate(np.split(parameters, [reach[0] + 1])):
        length = values.shape[axis]
        positions = np.pad(np.arange(length), reach[axis], edges)
        total = values * weights[0]
        for tap in range(1, reach[axis] + 1):
            before, after = (values.take(positions[reach[axis] + by :][:length], axis) for by in (-tap, tap))
            total += (before + after) * weights[tap]
        values = total
    return values


def _points(values: Array, parameters: Array) -> Array:
    """The x and the y that each pixel shows."""
    a, b, c, d, e, f, _, _, g, h = parameters
    rows, columns = np.indices(values.shape[:2], values.dtype)
    with np.errstate(all="ignore"):  # on the horizon
        points = np.array([columns * a + (rows * b + c), columns * d + (rows * e + f)]) / (columns * g + (rows * h + 1))
    return np.asarray(np.where(np.isfinite(points), points, -9))


def warped(values: Array, parameters: Array, fill: tuple[float, ...], *, bilinear: bool) -> Array:
    (x, y), (height, width) = _points(values, parameters), parameters[6:8]
    colour = np.array(fill or 0, values.dtype)
    # Positions count in the source with a margin of two pixels, and anything farther out shows that margin.
    source = np.full((int(height) + 5, int(width) + 5, values.shape[2]), 0 if bilinear else colour, values.dtype)
    source[2:-3, 2:-3] = values[: int(height), : int(width)]
    nudge = 2 if bilinear else 2.5
    x, y = np.clip(x + nudge, 0, width + 3), np.clip(y + nudge, 0, height + 3)
    top, left = y.astype(int), x.astype(int)
    if not bilinear:
        return np.asarray(source[top, left])
    x, y = x[..., np.newaxis], y[..., np.newaxis]
    upper, lower = (source[at, left] + (source[at, left + 1] - source[at, left]) * (x % 1) for at in (top, top + 1))
    result: Array = upper + (lower - upper) * (y % 1)
    if fill:
        cover = np.clip(np.minimum(x - 1, width + 2 - x), 0, 1) * np.clip(np.minimum(y - 1, height + 2 - y), 0, 1)
        result = (result - colour) * cover + colour
    return result


def warped_hard(values: Array, parameters: Array, fill: tuple[float, ...], *, cubic: bool) -> Array:
    (x, y), (height, width) = _points(values, parameters), parameters[6:8]

    def taps(points: Array, size: Any) -> list[tuple[Array, Array]]:
        first = np.floor(np.clip(points, -1, size))
        t = np.clip(points - first, 0, 1)
        weights = -t * (1 - t) * (1 - t), (1 - t) + t * (1 - t) * (1 - t), t + t * t * (1 - t), -t * t * (1 - t)
        weights = weights if cubic else (0 * t, 1 - t, t, 0 * t)
        return [(np.clip(first + i - 1, 0, size - 1).astype(int), weight) for i, weight in enumerate(weights)]

    total = sum(
        (down * across)[..., np.newaxis] * values[top, left]
        for top, down in taps(y, height)
        for left, across in taps(x, width)
    )
    inside = (x >= -0.5) & (x < width - 0.5) & (y >= -0.5) & (y < height - 0.5)
    return np.where(inside[..., np.newaxis], total, np.array(fill or 0, values.dtype))
