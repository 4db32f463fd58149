"""Decodes masks and depth maps: the numbers that a file stores, with no scaling and no conversion of colours.

Transparent pixels count as 0, and a mask that is drawn in black on transparency is its alpha. A GIF with only greys is
read by its grey levels.
"""

import io
import math
from typing import Any, NamedTuple

import imagecodecs
import numpy as np

from imfeed.core.ndarrays import Array, Bytes
from imfeed.io.decoding import decoders, pillow, png
from imfeed.io.decoding.header import HEIF_KINDS, MAX_PIXELS, Encoded, ImageError, damaged, within_limit
from imfeed.io.decoding.orientation import TAG, as_stored, upright

_GREY_RAMP = np.arange(256, dtype=np.uint8).repeat(3).tobytes()
_PNG_DEPTH, _PNG_COLOUR_TYPE = 24, 25
_TIFF_WIDTH, _TIFF_HEIGHT, _TIFF_BITS, _TIFF_BANDS, _TIFF_NUMBERS = 256, 257, 258, 277, 339


class StoredValues(NamedTuple):
    values: Array
    """H×W numbers, or H×W×3 uint8 where some pixel is not grey. A file of one bit for each pixel gives bool."""
    palette: bytes | None = None
    """Red, green and blue for each index."""
    is_lossy: bool = False
    may_have_colour: bool = False
    """Whether it has three channels, even if they are equal."""

    @classmethod
    def of_indices(cls, values: Array, palette: bytes) -> "StoredValues":
        """A palette that shows each index as that grey says nothing."""
        return cls(values, None if palette == _GREY_RAMP else palette)

    @classmethod
    def of_array(cls, array: Array, *, is_lossy: bool = False) -> "StoredValues":
        """From H×W or H×W×C, where a second or fourth channel is alpha. Raises ImageError for anything else."""
        if array.ndim == 3 and 1 in (array.shape[0], array.shape[2]) and array.shape[2] not in (2, 3, 4):
            array = array[..., 0] if array.shape[2] == 1 else array[0]
        is_image = array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (2, 3, 4))
        if not is_image or not array.size or array.dtype.kind not in "buif":
            raise ImageError(
                f"It holds {array.dtype} of shape {array.shape}, but must be H×W numbers or H×W×3 colours. "
                "If it has a plane for each class, take the argmax."
            )
        array = array.astype(array.dtype.newbyteorder("="), copy=False)
        if array.dtype == bool:
            array = array.view(np.uint8) > 0  # Pillow's True is the byte 255
        if array.ndim == 2:
            return cls(array, None, is_lossy)
        if array.shape[2] != 3:
            array = _without_alpha(array)
        first = array[..., 0]
        if array.shape[2] == 1 or all(np.array_equal(first, array[..., at], equal_nan=True) for at in (1, 2)):
            return cls(np.ascontiguousarray(first), None, is_lossy, array.shape[2] == 3)
        if array.dtype != np.uint8 and (array.dtype.kind not in "iu" or not 0 <= array.min() <= array.max() < 256):
            raise ImageError(f"It has three channels of {array.dtype}, but colours must be whole numbers on 0..255.")
        return cls(array.astype(np.uint8, copy=False), None, is_lossy, True)


def decode_values(data: Encoded | Bytes, *, exif_rotate: bool = True) -> StoredValues:
    """Of an image file or a .npy file. Raises ImageError with the cause."""
    view = decoders.as_buffer(data)
    if view[:6] == b"\x93NUMPY":
        return StoredValues.of_array(_saved_array(view))
    kind = decoders.image_kind(view)
    if kind == "PNG" and (found := png.decode_one_channel(view)):
        values, palette = found
        return (
            StoredValues.of_indices(values, palette)
            if palette
            else StoredValues(values > 0 if view[_PNG_DEPTH] == 1 else values)
        )
    header = png.plain_header(view) if kind == "PNG" else None
    if header and (pixels := png.decode(view, within_limit(header))) is not None:
        return StoredValues.of_array(pixels)
    if kind == "JPEG":
        pixels = decoders.decode(view, 1 if decoders.read_header(view).grey else 3, exif_rotate=exif_rotate)
        return StoredValues.of_array(pixels, is_lossy=True)
    stored, orientation = _by_libraries(view, kind)
    if orientation == 1 or not exif_rotate:
        return stored
    return stored._replace(values=_turned(stored.values, upright, orientation))


def _turned(values: Array, turn: Any, orientation: int) -> Array:
    turned: Array = turn(np.ascontiguousarray(np.atleast_3d(values)).view(np.uint8), orientation).view(values.dtype)
    return turned if values.ndim == 3 else turned[..., 0]


def _by_libraries(data: Encoded, kind: str) -> tuple[StoredValues, int]:
    """The values before any rotation, and the orientation."""
    if kind == "TIFF" and (deep := _deep_tiff(data)):
        return deep
    orientation = pillow.read_header(data, kind).orientation
    with pillow.opened(data, kind) as image:
        if kind == "PNG":
            png.check_pixel_chunks(data)
            if data[_PNG_DEPTH] == 16 and data[_PNG_COLOUR_TYPE]:  # Pillow would keep only the high bytes
                return StoredValues.of_array(imagecodecs.png_decode(bytes(data))), orientation
        top = _top_level(image, data, kind)
        values = np.asarray(image if image.mode not in ("CMYK", "YCbCr", "LAB", "PA") else image.convert("RGB"))
        palette = bytes(image.getpalette() or ()) if image.mode == "P" else None
    if top:  # undoes Pillow's stretching to the full range
        values = np.rint(values * (top / (255 if top < 256 else 65535))).astype(values.dtype)
    if values.dtype == np.int32 and kind in ("PNG", "PPM"):
        values = values.astype(np.uint16)
    if kind == "TIFF" and orientation != 1:  # Pillow rotates these itself
        values = _turned(values, as_stored, orientation)
    if palette and kind == "GIF" and palette[::3] == palette[1::3] == palette[2::3]:  # its only way to store grey
        return StoredValues(np.frombuffer(palette[::3].ljust(256, b"\0"), np.uint8)[values]), orientation
    is_lossy = kind in HEIF_KINDS or (kind == "WebP" and b"VP8L" not in bytes(data[:4096]))
    return StoredValues.of_indices(values, palette) if palette else StoredValues.of_array(
        values, is_lossy=is_lossy
    ), orientation


def _top_level(image: Any, data: Encoded, kind: str) -> int | None:
    """The highest value that a grey file can store, where Pillow scales its values."""
    if kind == "PPM" and image.mode in ("L", "I"):
        return int(image.tile[0].args[-1]) if image.tile[0].codec_name != "raw" else None
    bits = data[_PNG_DEPTH] if kind == "PNG" else image.tag_v2.get(_TIFF_BITS, (1,))[0] if kind == "TIFF" else 8
    return (1 << bits) - 1 if image.mode == "L" and bits < 8 else None


def _deep_tiff(data: Encoded) -> tuple[StoredValues, int] | None:
    """Pillow lacks 64 bits, and misreads signed bytes and unsigned 32-bit values. None for an ordinary 8-bit file."""
    from PIL import TiffImagePlugin

    try:
        tags = TiffImagePlugin.ImageFileDirectory_v2(bytes(data[: 16 if data[2] == 43 else 8]))
        (file := io.BytesIO(data)).seek(tags.next)
        tags.load(file)
        if tags.get(_TIFF_BITS, (1,))[0] <= 8 and tags.get(_TIFF_NUMBERS, (1,))[0] == 1:
            return None
        if tags[_TIFF_WIDTH] * tags[_TIFF_HEIGHT] * tags.get(_TIFF_BANDS, 1) > MAX_PIXELS:
            raise ValueError(f"it claims {tags[_TIFF_HEIGHT]:,}×{tags[_TIFF_WIDTH]:,} pixels")
        values, orientation = imagecodecs.tiff_decode(bytes(data)), tags.get(TAG, 1)
    except Exception as error:  # as in Pillow's readers, damage raises nearly every type
        raise damaged("TIFF", str(error) or type(error).__name__) from error
    return StoredValues.of_array(values), orientation if orientation in range(1, 9) else 1


def _without_alpha(pixels: Array) -> Array:
    """Transparent pixels count as 0. A mask that was drawn in black on transparency is its alpha."""
    colours, alpha = pixels[..., :-1], pixels[..., -1:]
    if pixels.dtype not in (np.uint8, np.uint16) or (alpha.max() == 1 and colours.max() <= 1):
        raise ImageError(
            f"It has {pixels.shape[2]} channels of {pixels.dtype}, which are not colours with transparency. "
            "If it has a plane for each class, take the argmax."
        )
    if alpha.min() == alpha.max():
        return colours
    visible: Array = colours * (alpha > 0)
    return visible if visible.any() else alpha


def _saved_array(data: Encoded) -> Array:
    file = io.BytesIO(data)
    try:
        is_first_version = np.lib.format.read_magic(file)[0] == 1
        read = np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
        shape, is_fortran, dtype = read(file)
        values = np.frombuffer(data, dtype, math.prod(shape), file.tell())
        return np.array(values.reshape(shape, order="F" if is_fortran else "C"), order="C")
    except Exception as error:  # the header is parsed as Python
        raise ImageError(f"It is not a whole .npy file of numbers ({error}). Save or copy it again.") from error
