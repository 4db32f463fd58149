"""Small grey versions of images, and how well two of them agree once they are aligned.

A window is 2×2: its top and bottom, then its left and right, in shares of the image's sides.
"""

from functools import cache

import numpy as np

from imfeed.core.ndarrays import Array, Bytes, Flags, Integers, address_of
from imfeed.runtime import native
from imfeed.tools.audit.spectra import waves

# The kernel `align` is written for these sizes and this margin.
SIDE, _COARSE_SIDE, _TAP_STEPS = 32, 16, 512
INNER = np.array([0.06, 0.94])
"""The part of each side that is looked for in other images. A copy that is shifted a little still holds it."""
_SMOOTHINGS = 0.55 * np.array([1, 1.15, 1.3, 1.45])  # Gaussians, in the thumbnail's pixels
_COARSE_BAND, _FINE_BAND, _LOCAL_CONTRAST = 1.2, 1.15, 2.3  # and in those of the resampled window
_STEPS = 12
_LEAST_RANGE = 16
_FLAT_STEP, _FLAT_SHARE_OF_DRAWING = 4, 0.6


def thumbnails(planes: Array) -> Bytes:
    """Each is stretched over the levels from 0 to 255, unless it is very faint."""
    down, across = map(_resizing, planes.shape[1:])
    small = planes
    if planes.shape[1:] != (SIDE, SIDE):
        # A few rows at a time, since larger products wake BLAS's threads, which spin on the cores that ours need.
        small = (down.reshape(4, SIDE // 4, -1) @ planes[:, np.newaxis]).reshape(
            len(planes), SIDE, -1
        ) @ across.T.copy()
    small = small - small.min(axis=(1, 2), keepdims=True)
    small *= 255 / np.maximum(small.max(axis=(1, 2), keepdims=True), _LEAST_RANGE)
    levels: Bytes = np.rint(small).astype(np.uint8, order="C")
    return levels


def plain_shares(planes: Bytes) -> Array:
    """The share of each thumbnail that has nearly one level, as a backdrop has. A flat drawing is all plain."""
    histograms = np.array([np.bincount(plane.ravel() // 8, minlength=32) for plane in planes]).reshape(-1, 32)
    shares: Array = (histograms[:, :-2] + histograms[:, 1:-1] + histograms[:, 2:]).max(axis=1) / SIDE**2
    down, across = (np.abs(np.diff(planes.astype(np.int16), axis=axis)) for axis in (1, 2))
    is_flat = np.maximum(down[:, :, 1:], across[:, 1:]) <= _FLAT_STEP
    return np.where(is_flat.mean(axis=(1, 2)) >= _FLAT_SHARE_OF_DRAWING, 1, shares)


def aligned(
    planes: Bytes, pairs: Integers, mirrored: Flags, windows: Array, steps: int = _STEPS
) -> tuple[Array, Array]:
    """Refine the windows in which each pair's first thumbnail shows the inner part of its second.

    Returns them with the similarities: the correlations of fine detail, where the two overlap.
    """
    pairs, mirrored = np.ascontiguousarray(pairs, np.int64), np.ascontiguousarray(mirrored, bool)
    windows, similarities = np.array(windows, np.float64, order="C"), np.empty(len(pairs), np.float32)
    inputs: list[Array] = [planes, pairs, mirrored, windows]
    taps, blurs = map(address_of, _tables())
    native.kernel("align")(*map(address_of, inputs), len(pairs), steps, taps, blurs, address_of(similarities))
    return windows, similarities


def interpolation(places: Array, sigma: float = 0) -> Array:
    """For each place along a side, the weights of the pixels. Beyond the image, the edge is repeated."""
    frequencies, inside = np.arange(SIDE), np.clip(places, 0.5 / SIDE, 1 - 0.5 / SIDE)[..., np.newaxis]
    cosines = np.cos(np.pi * inside * frequencies) * np.where(frequencies, np.sqrt(2), 1) * _gaussian(SIDE, sigma)
    return np.asarray(np.einsum("...f,fp->...p", cosines, waves(SIDE, SIDE) / SIDE), np.float32)


@cache
def _resizing(length: int) -> Array:
    """The matrix that brings a side to SIDE. When it shrinks, the highest frequencies fade, since a sharp cut rings."""
    fade = np.cos(np.pi / 2 * (np.arange(SIDE) / SIDE) ** 2) if length > SIDE else 1
    return np.asarray(waves(SIDE, SIDE).T * fade @ waves(SIDE, length) / length, np.float32)


def _gaussian(side: int, sigma: float) -> Array:
    """What a blur leaves of each frequency."""
    return np.exp(-0.5 * (np.pi * np.arange(side) * sigma / side) ** 2)


@cache
def _tables() -> tuple[Array, Array]:
    taps = [interpolation(np.linspace(0, 1, _TAP_STEPS + 1), sigma) for sigma in _SMOOTHINGS]
    blurs = [
        waves(side, side).T * _gaussian(side, sigma) @ waves(side, side) / side
        for side, sigma in ((SIDE, _FINE_BAND), (SIDE, _LOCAL_CONTRAST), (_COARSE_SIDE, _COARSE_BAND))
    ]
    return np.stack(taps), np.concatenate(blurs, axis=None, dtype=np.float32)
