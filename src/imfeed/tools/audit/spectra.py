"""Images as cosine coefficients. Resizing truncates these, blurring scales them and mirroring changes their signs."""

from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np
from PIL import Image

from imfeed.core.ndarrays import Array, Bytes
from imfeed.data.sources.shrinking import Shrinking

LARGEST_SIDE = 128
_CONTRAST, _COARSE_SIDE, _LEAST_COARSE_SHARE = 40, 8, 0.25
_LEAST_STEPS = 8
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def reduced(image: Bytes) -> Bytes:
    """With 1 or 3 channels, and no side above LARGEST_SIDE. Transparent pixels are laid over white."""
    height, width, channels = image.shape
    if channels < 4 and max(height, width) <= LARGEST_SIDE:
        return image
    pillow_image = Image.fromarray(image[..., 0] if channels == 1 else image)
    if channels == 4:
        pillow_image = Image.alpha_composite(Image.new("RGBA", pillow_image.size, "white"), pillow_image).convert("RGB")
    size = min(width, LARGEST_SIDE), min(height, LARGEST_SIDE)
    return np.atleast_3d(np.asarray(pillow_image.resize(size, Image.Resampling.BILINEAR)))


def reduced_bands(image: Array) -> Array:
    """Deep pixels as float32, with no side above LARGEST_SIDE and each band on the scale of an 8-bit photo.

    A band's contrast is that of its coarse shapes, which resizing keeps. One that spans few steps stays faint.
    So a copy with another gain or offset is still a duplicate.
    """
    size = min(image.shape[0], LARGEST_SIDE), min(image.shape[1], LARGEST_SIDE)
    small = image if size == image.shape[:2] else Shrinking().resized(image, *size)
    planes = np.moveaxis(small, 2, 0).astype(np.float64, order="C")
    means = planes.mean(axis=(1, 2), keepdims=True)
    planes -= means
    coarse = np.linalg.norm(spectrum(planes, _COARSE_SIDE, _COARSE_SIDE), axis=(1, 2), keepdims=True)
    step = np.spacing(np.abs(means).astype(np.float32)) if image.dtype.kind == "f" else 1
    contrast = np.maximum(coarse, _LEAST_COARSE_SHARE * planes.std(axis=(1, 2), keepdims=True))
    scaled: Array = planes * (_CONTRAST / np.maximum(contrast, _LEAST_STEPS * np.float64(step)))
    return np.moveaxis(scaled.astype(np.float32), 0, 2)


def grouped(keys: Sequence[object]) -> Iterable[list[int]]:
    """The indices of equal keys, so that images of one shape can be stacked."""
    places: dict[object, list[int]] = {}
    for place, key in enumerate(keys):
        places.setdefault(key, []).append(place)
    return places.values()


def luma(images: Array) -> Array:
    """N×H×W floats from N×H×W×C."""
    if images.shape[3] == 1:
        return images[..., 0].astype(np.float32)
    if images.shape[3] != 3:  # unequal weights, so that a band and its opposite do not cancel
        weights = np.linspace(1, 3, images.shape[3], dtype=np.float32)
        return np.asarray(images @ (weights / weights.sum()))
    planes: Array = images[..., 0] * _LUMA[0] + images[..., 1] * _LUMA[1] + images[..., 2] * _LUMA[2]
    return planes


def chroma(images: Array) -> Array:
    """N×2×H×W floats from N×H×W×3: how much redder and bluer than grey each pixel is, on JPEG's scale."""
    grey = luma(images)
    return np.stack([(images[..., 0] - grey) * 0.713, (images[..., 2] - grey) * 0.564], axis=1)


def spectrum(planes: Array, rows: int, columns: int) -> Array:
    """The lowest frequencies of each plane. Their squares add up to the plane's mean square, whatever its size."""
    height, width = planes.shape[-2:]
    coefficients: Array = (waves(rows, height) / height) @ planes @ (waves(columns, width).T.copy() / width)
    return coefficients


def planes_of(spectra: Array) -> Array:
    rows, columns = spectra.shape[-2:]
    planes: Array = waves(rows, rows).T @ spectra @ waves(columns, columns)
    return planes


@lru_cache(maxsize=512)
def waves(count: int, side: int) -> Array:
    """A row for each frequency. It is zero for those that so few pixels cannot hold."""
    frequencies = np.arange(count)[:, np.newaxis]
    waves = np.cos(np.pi * frequencies * (np.arange(side) + 0.5) / side) * np.where(frequencies, np.sqrt(2), 1)
    return np.where(frequencies < side, waves, 0).astype(np.float32)
