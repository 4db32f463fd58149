"""Decodes image files at their own bit depth and with all their bands.

Files with no deep values give uint8 grey or RGB, with alpha if they have any. So does a TIFF with a palette, with 8-bit
CMYK or YCbCr, or with 1 to 4 bits. The transparent colour of a 16-bit PNG is ignored. A TIFF with white at 0 is read as
stored.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import imagecodecs
import numpy as np

from imfeed.core.native_values import as_dtype
from imfeed.core.ndarrays import Array, Bytes
from imfeed.io.decoding import decoders, jpeg, native_tiff, pillow, png
from imfeed.io.decoding.header import Encoded, Header, ImageError, damaged, within_limit
from imfeed.io.decoding.native_image import NativeImage, PixelFormat
from imfeed.io.decoding.orientation import upright

_PNG_DEPTH, _PNG_COLOUR_TYPE = 24, 25
_PNG_BANDS = {0: 1, 2: 3, 4: 2, 6: 4}  # by colour type
_GAP = rb"(?:\s|#[^\r\n]*+)++"
_PPM_HEADER = re.compile(rb"P([2356])%b(\d{1,9})%b(\d{1,9})%b(\d{1,5})\s" % (_GAP, _GAP, _GAP))


@contextmanager
def opened(data: Encoded | Bytes) -> Iterator[NativeImage]:
    """No pixel is decoded yet. Raises ImageError with the cause."""
    view = decoders.as_buffer(data)
    kind = decoders.image_kind(view)
    if kind == "TIFF":
        with native_tiff.opened(view) as image:
            yield image or _ordinary(view, kind)
    elif kind == "PNG" and view[_PNG_DEPTH : _PNG_DEPTH + 1] == b"\x10":
        header = pillow.read_header(view, kind)
        bands = _PNG_BANDS[view[_PNG_COLOUR_TYPE]]
        yield NativeImage(header, PixelFormat("uint16", bands), partial(_png_values, view, header, bands))
    elif kind == "PPM" and (found := _PPM_HEADER.match(view)) and 255 < int(found[4]) <= 65535:
        bands = 1 if found[1] in b"25" else 3
        header = within_limit(Header(int(found[3]), int(found[2]), bands == 1))
        read = partial(_ppm_values, view[found.end() :], header, bands, is_text=found[1] in b"23")
        yield NativeImage(header, PixelFormat("uint16", bands), read)
    else:
        yield _ordinary(view, kind)


def read_header(data: Encoded | Bytes) -> Header:
    with opened(data) as image:
        return image.header


def stored_bands(data: Encoded | Bytes) -> int:
    with opened(data) as image:
        return image.format.bands


def decode(image: NativeImage, *, exif_rotate: bool = True) -> Array:
    """H×W×C values of the format's `decoded_dtype`, with any strides. Call it while the image is open."""
    stored = image.read()
    try:
        values = as_dtype(stored, image.format.decoded_dtype)
    except ValueError as error:
        raise ImageError(str(error)) from None
    if not exif_rotate or image.header.orientation == 1:
        return values
    return upright(np.ascontiguousarray(values).view(np.uint8), image.header.orientation).view(values.dtype)


def _ordinary(data: Encoded, kind: str) -> NativeImage:
    header = decoders.read_header(data)
    if kind == "PNG" and png.plain_header(data):
        bands = _PNG_BANDS[data[_PNG_COLOUR_TYPE]]
    elif kind == "JPEG" and jpeg.plain_header(data):
        bands = 1 if header.grey else 3
    else:
        with pillow.opened(data, kind) as image:
            bands = (1 if header.grey else 3) + bool(image.has_transparency_data)

    def read() -> Array:
        pixels = decoders.decode(data, 4 if bands == 2 else bands, exif_rotate=False)
        return pixels[..., ::3] if bands == 2 else pixels

    return NativeImage(header, PixelFormat("uint8", bands), read, is_ordinary=True)


def _png_values(data: Encoded, header: Header, bands: int) -> Array:
    if bands == 1 and (found := png.decode_one_channel(data)):
        return found[0][..., np.newaxis]
    png.check_pixel_chunks(data)
    try:
        values: Array = np.atleast_3d(imagecodecs.png_decode(bytes(png.without_texts(data))))
    except (RuntimeError, ValueError) as error:
        raise damaged("PNG", error) from error
    if values.shape[:2] != header[:2] or values.dtype != np.uint16:
        raise damaged("PNG", "it has two headers")
    return values[..., :bands]  # a transparent colour comes as one more


def _ppm_values(body: Encoded, header: Header, bands: int, *, is_text: bool) -> Array:
    if not (count := header.height * header.width * bands):
        raise damaged("PPM", "it has no pixels")
    try:
        if is_text:
            words = re.sub(rb"#[^\r\n]*", b"", body).split(None, count)[:count]
            values = np.array(list(map(int, words)), np.int64).astype(np.uint64)
        else:
            values = np.frombuffer(body, ">u2", min(count, len(body) // 2))
    except (ValueError, OverflowError) as error:
        raise damaged("PPM", "it holds more than numbers") from error
    if len(values) < count or (is_text and values.max() > 65535):
        raise damaged("PPM", "it ends too early" if len(values) < count else "its values do not fit 16 bits")
    return values.astype(np.uint16).reshape(header.height, header.width, bands)
