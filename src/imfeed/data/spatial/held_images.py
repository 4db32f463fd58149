"""Second images that are given as arrays, tensors or Pillow images."""

from dataclasses import replace
from typing import Any

import numpy as np

from imfeed.core.native_values import native_dtype
from imfeed.core.ndarrays import Array
from imfeed.data.annotations import Annotations
from imfeed.data.conversion import batch_layout, image_batch
from imfeed.data.pixel_options import NO_PIXEL_OPTIONS, PixelOptions
from imfeed.data.sources.image_conversion import ImageConversion
from imfeed.data.sources.native_arrays import array_source
from imfeed.data.sources.sequence import image_array
from imfeed.data.sources.source import Source
from imfeed.data.sources.source_reader import Reader
from imfeed.data.spatial.map_columns import ArrayMaps

_OWN_OPTIONS = {
    "Pass quantize=True": "Wrap them in imfeed.from_arrays(..., quantize=True)",
    'pass bit_depth="native"': 'wrap them in imfeed.from_arrays(..., bit_depth="native")',
    "Pass layout=": "Wrap them in imfeed.from_arrays with layout=",
}


def held_images(images: Any, name: str, beside: Reader | None = None) -> Source:
    """As `from_arrays` and `from_sequence` read them: natively if the images that they are `beside` are deep.

    `name` is the field's. Raises ValueError with the fault.
    """
    try:
        if isinstance(images, np.ndarray) and images.dtype != object:
            return _stacked(images, name, beside)
        return _listed([images[at] for at in range(len(images))], name, beside)
    except (TypeError, ValueError) as error:
        cause = str(error)
        for advice, wrapping in _OWN_OPTIONS.items():
            cause = cause.replace(advice, wrapping)
        raise ValueError(f"{name} cannot be used as second images. {cause}") from None


def _stacked(images: Array, name: str, beside: Reader | None) -> Source:
    layout = batch_layout(images.shape, _layout(images.shape[1:], beside), any_channels=_is_deep(beside))
    options = _options(images.dtype, images.shape[layout.index("C")] if "C" in layout else 1, beside)
    pixels = image_batch(images, layout, options, quantize=False, name=name)
    return array_source([pixels], [name], Annotations(), options)


def _listed(images: list[Any], name: str, beside: Reader | None) -> Source:
    arrays = [
        image_array(each, _layout(getattr(each, "shape", ()), beside), is_native=_is_deep(beside)) for each in images
    ]
    if len(counts := {array.shape[2] for array in arrays}) > 1:
        raise ValueError(f"The images have {' and '.join(map(str, sorted(counts)))} channels. Give all the same.")
    options = _options(arrays[0].dtype, arrays[0].shape[2], beside) if arrays else NO_PIXEL_OPTIONS
    wide = [array for array in arrays if array.dtype != np.uint8]  # one scale for all, since a dark image fits either
    source = ArrayMaps(list(map(ImageConversion(arrays, wide, options, quantize=False, name=name), arrays)), name)
    source.pixel_options, source.white = options, options.white
    return source


def _is_deep(beside: Reader | None) -> bool:
    return beside is not None and beside.bit_depth is not None


def _layout(shape: tuple[int, ...], beside: Reader | None) -> str | None:
    """For one image's shape: the end axis that is as long as the deep images have bands, if just one is."""
    if beside is None or not _is_deep(beside) or len(shape) != 3 or shape[0] == shape[2]:
        return None
    layouts: dict[int | None, str] = {shape[0]: "NCHW", shape[2]: "NHWC"}
    return layouts.get(beside.opened.parts[0].channels_before_bands)


def _options(stored: np.dtype[Any], channels: int, beside: Reader | None) -> PixelOptions:
    if beside is None:
        return NO_PIXEL_OPTIONS
    if _is_deep(beside):
        return replace(beside.opened.parts[0].options_beside(native_dtype(stored), channels), bit_depth="native")
    return PixelOptions(bands=beside.opened.parts[0].options_beside(np.dtype(np.uint8), channels).bands)
