"""Rows of pixels whose file does not say how they fold into images."""

import math

import numpy as np

from imfeed.core.ndarrays import Array

PROBES = 32
"""How many rows are enough to judge by."""
_MOST_ROUGHNESS = 0.8  # noise gives 1, and photos that are stored as planes about 0.5
_LEAST_SIDE = 8
MOST_PROBED_VALUES = 1 << 19


def square_shape(count: int) -> tuple[int, int, int] | None:
    """The shape of square images with this many values."""
    sides = ((math.isqrt(count // channels), channels) for channels in (3, 1))
    return next(((side, side, channels) for side, channels in sides if side * side * channels == count > 0), None)


def square_advice(count: int) -> str:
    """Sentences to follow the request for shape=, for rows of this many values."""
    shape = square_shape(count)
    guess = f" Square images would be shape={shape}." if shape else ""
    planes = ' Add layout="NCHW" if all red values come first, as in CIFAR.' if not shape or shape[2] > 1 else ""
    return guess + planes


def check_interleaved(rows: Array, shape: tuple[int, ...]) -> None:
    """Raise ValueError if these rows give far smoother images when they are read as one plane after another."""
    if len(shape) < 3 or shape[2] == 1 or min(shape[:2]) < _LEAST_SIDE or rows.dtype.kind not in "uif" or not rows.size:
        return
    height, width, channels = shape
    with np.errstate(all="ignore"):  # values that are not finite are refused later
        values = rows[: MOST_PROBED_VALUES // rows[0].size + 1].astype(np.float32)
        as_planes = _roughness(values.reshape(-1, height, width))
        as_pixels = _roughness(values.reshape(-1, height, width, channels))
    if as_planes < _MOST_ROUGHNESS * as_pixels:
        raise ValueError(
            f"Its rows seem to hold all red values first, as CIFAR's do, and would be scrambled as pixels of {shape}. "
            'Add layout="NCHW", or layout="NHWC" if the values of each pixel do lie together.'
        )


def _roughness(images: Array) -> float:
    return sum(float(np.abs(np.diff(images, axis=axis)).mean()) for axis in (1, 2))
