"""From a saved array to a batch of images: flat rows are unfolded, and 256ths become levels."""

import math

import numpy as np

from imfeed.core.errors import DataError
from imfeed.core.ndarrays import Array, shape_text, spread
from imfeed.data.conversion import as_nhwc, batch_layout, row_chunks
from imfeed.formats.arrays.flat_rows import PROBES, check_interleaved
from imfeed.formats.arrays.saved_array import SavedArray
from imfeed.formats.format import errors_from
from imfeed.io.storage.mapped import Store

_MNIST_SIDES = (28, 28)


def has_mnist_rows(array: SavedArray) -> bool:
    return array.shape[1:] == (math.prod(_MNIST_SIDES),)


def read_pixels(
    images: SavedArray, shape: tuple[int, ...] | None, layout: str | None, *, quantize: bool, is_native: bool
) -> tuple[Store | None, Array, str | None]:
    """The store that the images may be a view of, the images, and their layout if it is known."""
    store, pixels = images.read()
    shape = shape or (_MNIST_SIDES if has_mnist_rows(images) else None)
    if shape and sum(side > 1 for side in pixels.shape[1:]) == 1:
        pixels = pixels.reshape(len(pixels), math.prod(pixels.shape[1:]))  # N×784×1 is flat rows too
    settled = layout or ("NHWC" if shape and len(shape) == 3 and pixels.ndim == 2 else None)
    if is_native and pixels.ndim == 2 and shape and len(shape) == 2:
        settled = None  # grey rows have one order
    unfolded = _unfolded(images, pixels if quantize or is_native else _from_256ths(pixels), shape, settled, is_native)
    if shape and pixels.ndim == 2 and not layout:
        with errors_from(images):
            check_interleaved(pixels[spread(len(pixels), PROBES)], shape)
    return store, unfolded, settled


def _from_256ths(pixels: Array) -> Array:
    """The 8-bit levels of pixels that were divided by 256, as those of `mnist.pkl.gz` were. Others stay as they are."""
    if pixels.dtype.kind != "f" or pixels.dtype.itemsize < 4 or pixels.ndim < 2:
        return pixels
    levels, has_odd = np.empty(pixels.shape, np.uint8), False
    for part, chunk in row_chunks(pixels):
        if not ((chunk >= 0) & (chunk < 1)).all():
            return pixels
        levels[part] = chunk * 256
        if (levels[part] != chunk * 256).any():
            return pixels
        has_odd = has_odd or bool((levels[part] & 1).any())  # halves and quarters are no evidence
    return levels if has_odd else pixels


def _unfolded(
    images: SavedArray, pixels: Array, shape: tuple[int, ...] | None, layout: str | None, any_channels: bool
) -> Array:
    if shape is None or not pixels.ndim:
        return pixels
    if math.prod(pixels.shape[1:]) != math.prod(shape):
        raise DataError(
            f"{images} has {math.prod(pixels.shape[1:])} values for each sample, which is not {shape_text(shape)}."
        )
    planar = layout == "NCHW" and len(shape) == 3
    if pixels.ndim == 2:
        return pixels.reshape(len(pixels), *((shape[2], *shape[:2]) if planar else shape))
    with errors_from(images):
        found = as_nhwc(pixels, batch_layout(pixels.shape, layout, any_channels=any_channels)).shape[1:]
    if found[:2] != shape[:2]:
        raise DataError(f"{images} holds images of {shape_text(found)}, but shape is {shape}. Leave out shape.")
    return pixels
