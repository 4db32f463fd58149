"""Whether two images are the same image, judged on their pixels.

Recompression leaves fine noise, which a slight smoothing removes, and resizing leaves a blur, which is fitted and taken
out. What then remains of a look-alike is a strong difference in at least one place: an edge, a fold, a logo.
"""

from collections.abc import Sequence

import numpy as np

from imfeed.core.ndarrays import Array, Flags
from imfeed.tools.audit.spectra import LARGEST_SIDE, chroma, grouped, luma, planes_of, spectrum

# In levels out of 255. JPEG at quality 75 leaves up to 11. Look-alikes begin at 16 in Fashion-MNIST and at 22 in MNIST.
_MOST_DIFFERENCE = 14
# A faint image has less room to differ: 2 levels, and this share of its standard deviation.
_ALWAYS_ALLOWED, _SHARE_OF_CONTRAST = 2, 0.5
_SMOOTHING = 3  # a Gaussian of 0.8 pixels
_COARSER_IF_RESIZED, _LEAST_COARSE_SIDE = 6, 28
_COLOUR_SIDE = 8
_GREY_CHROMA = 1


def same_images(firsts: Sequence[Array], seconds: Sequence[Array], sizes: Array) -> Flags:
    """Pairs of reduced images. `sizes` is N×2×2: the height and width that each had before."""
    grids, same = _grids(sizes).tolist(), np.zeros(len(firsts), bool)
    for places in grouped([(a.shape, b.shape, *grid) for a, b, grid in zip(firsts, seconds, grids, strict=True)]):
        ones, others = (np.array([images[at] for at in places]) for images in (firsts, seconds))
        same[places] = _same(ones, others, *grids[places[0]])
    return same


def _grids(sizes: Array) -> Array:
    """The rows and columns on which to compare. Resizing without antialiasing garbles the finest detail."""
    smaller = sizes.min(axis=1)
    coarse = np.minimum(smaller, np.maximum(smaller // _COARSER_IF_RESIZED, _LEAST_COARSE_SIDE))
    grids: Array = np.minimum(np.where(sizes[:, 0] == sizes[:, 1], smaller, coarse), LARGEST_SIDE)
    return grids


def _same(firsts: Array, seconds: Array, rows: int, columns: int) -> Flags:
    one, other = (spectrum(luma(images), rows, columns) for images in (firsts, seconds))
    # Mirroring an image negates its odd frequencies along the width.
    is_mirrored = (one * other)[:, :, 1::2].sum(axis=(1, 2)) < 0
    other[is_mirrored, :, 1::2] *= -1
    same = _same_luma(one, other)
    if firsts.shape[3] == seconds.shape[3] == 3 and same.any():
        same[same] = _same_colours(firsts[same], seconds[same])
    elif firsts.shape[3] == seconds.shape[3] > 1 and same.any():
        one, other = (spectrum(np.moveaxis(images[same], 3, 1), rows, columns) for images in (firsts, seconds))
        other[is_mirrored[same], ..., 1::2] *= -1
        each_band = _same_luma(one.reshape(-1, rows, columns), other.reshape(-1, rows, columns))
        same[same] = each_band.reshape(len(one), -1).all(axis=1)
    return same


def _same_luma(one: Array, other: Array) -> Flags:
    count, rows, columns = one.shape
    down, across = (np.mgrid[:rows, :columns].reshape(2, -1) / [[rows], [columns]]).astype(np.float32) ** 2
    weights = np.exp(-_SMOOTHING * (down + across))
    mean, difference = (part.reshape(count, 1, -1) * weights for part in ((one + other) / 2, one - other))
    # A blur scales each frequency, so the difference that it makes is the mean times a smooth curve through zero.
    blurs = mean * np.stack([down, across, (down + across) ** 2])
    normal = blurs @ blurs.transpose(0, 2, 1) + 1e-3 * np.eye(3)
    normal *= 1 + 1e-5 * np.eye(3)  # stripes of one frequency would make it singular
    shares = np.linalg.solve(normal, blurs @ difference.transpose(0, 2, 1))
    difference -= shares.astype(np.float32).transpose(0, 2, 1) @ blurs
    largest = np.abs(planes_of(difference.reshape(one.shape))).max(axis=(1, 2))
    contrast = np.linalg.norm(mean[:, 0, 1:], axis=1)
    same: Flags = largest <= np.minimum(_MOST_DIFFERENCE, _ALWAYS_ALLOWED + _SHARE_OF_CONTRAST * contrast)
    return same


def _same_colours(firsts: Array, seconds: Array) -> Flags:
    """Coarsely, since JPEG keeps little of colour. A grey copy of a colour image passes."""
    side = max(1, min(_COLOUR_SIDE, *(length // 6 for length in (*firsts.shape[1:3], *seconds.shape[1:3]))))
    one, other = (planes_of(spectrum(chroma(images), side, side)) for images in (firsts, seconds))
    parts = one, other, one - other, one - other[..., ::-1]
    first, second, straight, mirrored = (np.abs(part).max(axis=(1, 2, 3)) for part in parts)
    same: Flags = (np.minimum(straight, mirrored) <= _MOST_DIFFERENCE) | (np.minimum(first, second) <= _GREY_CHROMA)
    return same
