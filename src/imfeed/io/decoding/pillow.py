"""Decodes every format and colour mode with Pillow. The conversions that Pillow gets wrong are done here."""

import functools
import io
import pkgutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from imfeed.core.ndarrays import Bytes
from imfeed.io.decoding import png
from imfeed.io.decoding.header import Encoded, Header, ImageError, damaged, within_limit
from imfeed.io.decoding.orientation import TAG, as_stored, orientation_in, upright

_READERS = {
    "JPEG": "PIL.JpegImagePlugin:JpegImageFile",
    "PNG": "PIL.PngImagePlugin:PngImageFile",
    "WebP": "PIL.WebPImagePlugin:WebPImageFile",
    "BMP": "PIL.BmpImagePlugin:BmpImageFile",
    "TIFF": "imfeed.io.decoding.tiff:TiffImageFile",
    "GIF": "PIL.GifImagePlugin:GifImageFile",
    "PPM": "PIL.PpmImagePlugin:PpmImageFile",
    "AVIF": "PIL.AvifImagePlugin:AvifImageFile",
    "HEIC": "pillow_heif:HeifImageFile",
}
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_PNG_DEPTH, _PNG_COLOUR_TYPE = 24, 25
_TIFF_WIDTH, _TIFF_HEIGHT, _TIFF_BITS, _TIFF_PHOTOMETRIC = 256, 257, 258, 262


def read_header(data: Encoded, kind: str) -> Header:
    with opened(data, kind) as image:
        return _header(image, data, kind)


def stored_channels(data: Encoded, kind: str) -> int:
    with opened(data, kind) as image:
        if image.mode == "CMYK":
            return 4
        return (1 if _header(image, data, kind).grey else 3) + bool(image.has_transparency_data)


def decode(data: Encoded, kind: str, channels: int, exif_rotate: bool) -> Bytes:
    with opened(data, kind) as image:
        header = _header(image, data, kind)
        if kind == "PNG":
            png.check_pixel_chunks(data)
        elif kind == "HEIC":
            _check_boxes(data)
        result = _with_channels(_eight_bit(image, data, kind), channels)
        pixels = np.asarray(result).reshape(result.height, result.width, channels)
    if kind == "TIFF":  # Pillow rotates these itself
        return pixels if exif_rotate else as_stored(pixels, header.orientation)
    return upright(pixels, header.orientation) if exif_rotate else pixels


def converted(pixels: Bytes, channels: int) -> Bytes:
    """Another decoder's H×W×C pixels with this many channels."""
    from PIL import Image

    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    return np.asarray(_with_channels(image, channels)).reshape(*pixels.shape[:2], channels)


@functools.cache
def _reader(kind: str) -> Any:
    """Pillow's class for one format. `Image.open` would try every format, and apply a pixel limit of its own."""
    try:
        return pkgutil.resolve_name(_READERS[kind])
    except ModuleNotFoundError as error:
        if error.name != "pillow_heif":
            raise
        # An ImageError, so that on_error="skip" passes over a stray HEIC file that is named as a JPEG.
        raise ImageError("It is a HEIC image, which needs pillow-heif. Run: pip install pillow-heif") from None


@contextmanager
def opened(data: Encoded, kind: str) -> Iterator[Any]:
    reader = _reader(kind)
    try:
        with reader(io.BytesIO(png.without_texts(data) if kind == "PNG" else data)) as image:
            yield image
    except (ImageError, MemoryError):
        raise
    except Exception as error:  # Pillow's readers raise nearly every type of exception on damaged input
        raise damaged(kind, str(error) or type(error).__name__) from error


def _header(image: Any, data: Encoded, kind: str) -> Header:
    if kind == "TIFF":
        tags = image.tag_v2
        height, width, orientation = tags[_TIFF_HEIGHT], tags[_TIFF_WIDTH], tags.get(TAG)
    else:
        height, width, orientation = image.height, image.width, orientation_in(image.info.get("exif") or b"")
    # Pillow opens 16-bit grey with alpha as RGBA.
    grey = image.mode[0] in "1IF" or image.mode in ("L", "LA") or (kind == "PNG" and data[_PNG_COLOUR_TYPE] == 4)
    return within_limit(Header(height, width, grey, orientation if orientation in range(1, 9) else 1))


def _check_boxes(data: Encoded) -> None:
    """Verify that a HEIC file is as long as its boxes say, since libheif passes over a missing end."""
    at = 0
    while at + 8 <= len(data):
        size = int.from_bytes(data[at : at + 4])
        size = int.from_bytes(data[at + 8 : at + 16]) if size == 1 else size
        if size < 8:  # 0 means that it runs to the end
            return
        if at + size > len(data) and data[at + 4 : at + 8] in (b"meta", b"mdat"):
            raise damaged("HEIC", "it ends too early")
        at += size


def _eight_bit(image: Any, data: Encoded, kind: str) -> Any:
    """The image with 8 bits a channel. Pillow would clip deeper grey, which turns nearly all of it white."""
    from PIL import Image

    key = image.info.get("transparency")
    if image.mode.startswith("I;16") or (image.mode == "I" and kind in ("PNG", "PPM")):
        values = np.asarray(image)
        bits = image.tag_v2[_TIFF_BITS][0] if kind == "TIFF" else 16
        grey = (values >> (bits - 8)).astype(np.uint8)
        if kind == "TIFF" and image.tag_v2.get(_TIFF_PHOTOMETRIC) == 0:  # white is zero; Pillow ignores that here
            grey = ~grey
        return Image.fromarray(grey if key is None else np.dstack([grey, (values != key) * np.uint8(255)]))
    if image.mode in ("I", "F"):
        raise image.unknown_pixels()  # only TIFF has these modes
    if kind == "PNG" and key is not None:
        # Pillow scales the pixels to 8 bits, but not the colour that stands for transparency.
        depth = data[_PNG_DEPTH]
        if image.mode == "L" and key < 1 << depth:
            image.info["transparency"] = key * 255 // ((1 << depth) - 1)
        elif image.mode == "RGB" and depth == 16:
            image.info["transparency"] = tuple(value >> 8 for value in key)
    return image


def _with_channels(image: Any, channels: int) -> Any:
    from PIL import Image

    if image.has_transparency_data:
        image = image.convert("RGBA")
        if channels != 4:
            # Dropping alpha would show whatever colour happens to be stored beneath it.
            backdrop = Image.new("RGB", image.size, "white")
            backdrop.paste(image, mask=image)
            image = backdrop
    elif image.mode not in ("1", "L", "RGB"):
        image = image.convert("RGB")
    return image if image.mode == _MODES[channels] else image.convert(_MODES[channels])
