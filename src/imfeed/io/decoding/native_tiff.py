"""Reads every band of a TIFF file as it is stored, with tifffile."""

import io
import logging
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

import numpy as np

from imfeed.core.ndarrays import Array
from imfeed.io.decoding import decoders
from imfeed.io.decoding.header import Encoded, Header, ImageError, TooLarge, damaged
from imfeed.io.decoding.native_image import NativeImage, PixelFormat, check_size
from imfeed.io.decoding.orientation import TAG

_MIN_IS_WHITE, _MIN_IS_BLACK, _RGB = 0, 1, 2
_COLOUR_MODELS = (3, 5, 6, 8, 9, 10)  # palette, CMYK, YCbCr and three kinds of Lab
_ALPHA = ((1,), (2,))
_BAND_AXES = "CSE"  # tifffile's letters for channels, samples and wavelengths
_IMAGE_CODECS = (7, 33007, 34892, 34933, 50001)  # three numbers for JPEG, and PNG and WebP
_OME_COUNTS = re.compile(r"\b(Size[CZT]|PlaneCount)\s*=\s*[\"']\s*(\d+)")
_MOST_PLANES = 1 << 20
_MOST_UNNAMED_BANDS = 32

# Damage is reported with the file's name, which tifffile's log lacks. The user's own calls of it still log.
_is_reading = ContextVar("is_reading", default=False)
logging.getLogger("tifffile").addFilter(lambda _: not _is_reading.get())


@contextmanager
def opened(data: Encoded) -> Iterator[NativeImage | None]:
    """None where the values are no brightnesses, as with a palette or with one bit for each pixel."""
    try:
        import tifffile
    except ModuleNotFoundError as error:
        if error.name != "tifffile":
            raise
        # An ImageError, so that on_error="skip" passes over a stray TIFF file.
        raise ImageError(
            "It is a TIFF image, which needs tifffile to be read natively. Run: pip install tifffile"
        ) from error
    reading = _is_reading.set(True)
    try:
        # A microscope's metadata may name further files, which must not be looked for.
        with (
            io.BytesIO(data) as file,
            tifffile.TiffFile(file, _multifile=False, is_mmstack=False, is_ndtiff=False) as tiff,
        ):
            yield _image(tiff, data)
    except (ImageError, MemoryError):
        raise
    except Exception as error:  # damage raises nearly every type
        raise damaged("TIFF", str(error) or type(error).__name__) from error
    finally:
        _is_reading.reset(reading)


def _image(tiff: Any, data: Encoded) -> NativeImage | None:
    page = tiff.pages.first
    if page.bitspersample in (1, 2, 4) or (page.photometric in _COLOUR_MODELS and page.bitspersample == 8):
        if page.is_imagej and tiff.imagej_metadata.get("images", 1) > 1 and page.bitspersample == 8:
            return _of_series(_main_series(tiff), data)  # ImageJ keeps the colour to show a channel in
        return None
    is_stack = tiff.pages.is_multipage or page.is_imagej or page.is_stk or '"truncated"' in page.description
    return _of_series(_main_series(tiff) if is_stack else page, data)


def _main_series(tiff: Any) -> Any:
    """The first image at full resolution, without overviews, thumbnails and masks."""
    if tiff.is_ome:  # tifffile makes a list of all the planes that are claimed
        most = {name: int(count) for name, count in sorted(_OME_COUNTS.findall(tiff.ome_metadata), key=_count)}
        if most.pop("PlaneCount", 0) + math.prod(most.values()) > _MOST_PLANES:
            raise ValueError(f"it claims more than {_MOST_PLANES:,} planes")
    return tiff.series[0]


def _count(attribute: tuple[str, str]) -> int:
    return int(attribute[1])


def _of_series(series: Any, data: Encoded) -> NativeImage:
    """`series` may also be a single page."""
    page, axes, shape = series.keyframe, _axes(series), series.shape
    if page.dtype is None or page.dtype.kind not in "uif":
        raise ImageError(
            f"It is a TIFF image of {page.dtype or 'unknown'} values, which imfeed does not read. "
            "Save it with integers or floats."
        )
    height, width = (shape[axes.index(axis)] if axis in axes else 1 for axis in "YX")
    if any(size > 1 and axis not in f"YX{_BAND_AXES}" for axis, size in zip(axes, shape, strict=True)):
        raise ImageError(
            f"It is a stack of shape {tuple(shape)} with the axes {axes}, and does not say that its pages are "
            "channels. If they are, save it with tifffile.imwrite(..., metadata={'axes': 'CYX'}). "
            "If they are slices or frames, save each by itself."
        )
    if not math.prod(shape):
        raise ValueError("it has no pixels")
    bands = math.prod(shape) // (height * width)
    check_size(height, width, bands)
    if page.is_tiled:
        check_size(page.tilelength * page.tiledepth, page.tilewidth, page.samplesperpixel)
    orientation = page.tags.valueof(TAG)
    header = Header(height, width, bands == 1, int(orientation) if orientation in range(1, 9) else 1)
    is_inverted = page.tags.valueof(262) == _MIN_IS_WHITE
    colours = {_MIN_IS_BLACK: 1, _RGB: 3}.get(page.photometric, 0) + (tuple(page.extrasamples) in _ALPHA)
    is_ordinary = page.dtype == np.uint8 and bands == colours == page.samplesperpixel
    read = partial(_values, series, header, data)
    return NativeImage(header, PixelFormat(page.dtype.name, bands, is_inverted), read, is_ordinary)


def _axes(series: Any) -> str:
    """scikit-image and a plain `tifffile.imwrite` store only an array's shape. A short end axis holds its bands."""
    if series.axes == "QYX":
        first, middle, last = series.shape
        if last <= _MOST_UNNAMED_BANDS and last < min(first, middle):
            return "YXC"
        if first <= _MOST_UNNAMED_BANDS and first < min(middle, last):
            return "CYX"
    return str(series.axes)


def _values(series: Any, header: Header, data: Encoded) -> Array:
    is_page = not hasattr(series, "levels")
    for page in [series] if is_page else series:
        _check_segments(page, data)
    values: Array = series.asarray(maxworkers=1).reshape(series.shape)  # the loader has its own threads
    axes = _axes(series)
    first = [axes.index(axis) for axis in "YX" if axis in axes]
    return np.moveaxis(values, first, range(len(first))).reshape(header.height, header.width, -1)


def _check_segments(page: Any, data: Encoded) -> None:
    """tifffile would fill in zeros for what is missing. Tiles that the file itself calls empty are valid."""
    if page is None or len(page.dataoffsets) < math.prod(page.keyframe.chunked):
        raise ValueError("some of its pages, strips or tiles are missing")
    for offset, size in zip(page.dataoffsets, page.databytecounts, strict=True):
        if offset + size > len(data):
            raise ValueError("it ends too early")
        if bool(offset) != bool(size):
            raise ValueError("one of its strips or tiles has no place or no size")
        if page.keyframe.compression in _IMAGE_CODECS:
            _check_embedded(data[offset : offset + size])


def _check_embedded(segment: Encoded) -> None:
    """A strip that is an image file states a size of its own, which its decoder would allocate."""
    try:
        decoders.read_header(segment)
    except TooLarge:
        raise
    except ImageError:  # its tables may lie elsewhere, and damage shows in decoding
        pass
