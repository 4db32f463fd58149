"""Resampling in plain NumPy, as a product with a matrix of weights along each axis."""

from collections.abc import Sequence

import numpy as np

from imfeed.core.ndarrays import Array

_ONE = 1 << 22  # Pillow's fixed point


def resized(image: Array, kind: str, height: int, width: int, insets: Sequence[int] = (0, 0, 0, 0)) -> Array:
    height_first = image.shape[0] - height > max(2 * (image.shape[1] - width), 0)
    for axis, size in ((0, height), (1, width)) if height_first else ((1, width), (0, height)):
        weights = _weights(image.shape[axis], size, kind, insets[2 * axis] / 8, insets[2 * axis + 1] / 8)
        if image.dtype == np.uint8:
            weights = np.trunc(weights * _ONE + np.copysign(0.5, weights)) / _ONE
        values = np.moveaxis(np.tensordot(weights, image, (1, axis)), 0, axis)
        image = (np.clip(np.floor(values + 0.5), 0, 255) if image.dtype == np.uint8 else values).astype(image.dtype)
    return image


def _weights(length: int, size: int, kind: str, before: float, after: float) -> Array:
    step = (length - before - after) / size
    if kind == "nearest":
        centres = np.cumsum([step / 2] + [step] * (size - 1))
        chosen: Array = np.minimum(centres.astype(int), length - 1)[:, np.newaxis] == np.arange(length)
        return chosen.astype(np.float64)
    widening = max(step, 1) if kind in ("bilinear", "bicubic", "lanczos") else 1
    x = np.abs((np.arange(length) - (before + (np.arange(size)[:, np.newaxis] + 0.5) * step) + 0.5) * (1 / widening))
    weights: Array = np.maximum(1 - x, 0)
    if kind == "bicubic":
        weights = np.select([x < 1, x < 2], [(1.5 * x - 2.5) * x * x + 1, (((x - 5) * x + 8) * x - 4) * -0.5])
    elif kind == "lanczos":
        weights = np.sinc(x) * np.sinc(x / 3) * (x < 3)
    normalised: Array = weights / np.cumsum(weights, axis=1)[:, -1:]
    return normalised
