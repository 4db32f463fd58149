"""Finds files that have no 8-bit reading, or that lose much of what they hold in it.

Only TIFF files can lack an 8-bit reading: those with floats, signed or 32-bit integers, bands that are not grey or RGB
with a few more, uncompressed planes of 16 bits, or a compression such as LERC, and big-endian BigTIFF.
"""

import re
from contextlib import suppress
from importlib.util import find_spec
from typing import Any

import numpy as np

from imfeed.io.decoding import native_decoding, pillow
from imfeed.io.decoding.header import Encoded, ImageError, kind_of

_FEW_LEVELS = 64  # what 14 bits in 16 keep
_PNG_DEPTH = 24
_TIFF_BITS, _TIFF_DESCRIPTION, _TIFF_BANDS, _TIFF_EXTRA_BANDS = 258, 270, 277, 338
_NAMES_CHANNELS = re.compile(r'^channels=|\bSizeC\s*=|"shape": ', re.MULTILINE)  # ImageJ, OME and tifffile


def may_lose(start: Encoded) -> bool:
    """Whether a file that begins so is worth showing to `dropped_bands` and `few_levels`."""
    kind = kind_of(start)
    return kind in ("TIFF", "PPM") or (kind == "PNG" and start[_PNG_DEPTH : _PNG_DEPTH + 1] == b"\x10")


def lacks_eight_bit_reading(data: Encoded) -> bool:
    """Whether it is a TIFF file that `decode` refuses on its header alone."""
    if kind_of(data) != "TIFF":
        return False
    with suppress(ImageError), pillow.opened(data, "TIFF") as image:
        return image.mode in ("I", "F")
    return True


def dropped_bands(data: Encoded, channels: int | None) -> str | None:
    """What becomes of a TIFF's further bands, in words that follow its name. None if all are read."""
    if kind_of(data) != "TIFF":
        return None
    with suppress(ImageError), pillow.opened(data, "TIFF") as image:
        stored, read = image.tag_v2.get(_TIFF_BANDS, 1), sum(band != "X" for band in image.getbands())
        if image.mode in ("I", "F"):  # those are refused
            return None
        if read < stored:
            return f"has {stored} bands, and all but the first {read if read > 1 else 'one'} are dropped"
        if image.mode == "RGBA" and _TIFF_EXTRA_BANDS not in image.tag_v2 and channels != 4:
            return "has a fourth band of unstated meaning, which is taken for transparency (channels=4 keeps it)"
        if image.mode in ("RGBA", "LA") and channels != 4 and _is_alpha_a_band(data):
            return "calls its last band transparency, but it looks like a measurement such as near-infrared"
        if image.is_animated and _NAMES_CHANNELS.search(str(image.tag_v2.get(_TIFF_DESCRIPTION))):
            return _dropped_pages(data, stored)
    return None


def _is_alpha_a_band(data: Encoded) -> bool:
    """GDAL calls the fourth of four 8-bit bands alpha unless told otherwise. Real alpha is mostly clear or opaque."""
    alpha = pillow.decode(data, "TIFF", 4, exif_rotate=False)[..., 3]
    return bool(alpha.min() < alpha.max() and np.mean((alpha > 0) & (alpha < 255)) > 0.5)


def _dropped_pages(data: Encoded, bands_in_a_page: int) -> str | None:
    if not find_spec("tifffile"):
        return "has several pages that may be channels, and all but the first are dropped"
    with native_decoding.opened(data) as image:
        if image.format.bands > bands_in_a_page:
            return f"has {image.format.bands} bands on several pages, and all but the first page are dropped"
    return None


def few_levels(data: Encoded) -> str | None:
    """What is left of a 16-bit file that uses little of its range, in words that follow its name. Otherwise None."""
    kind = kind_of(data) or ""
    with suppress(ImageError), pillow.opened(data, kind) as image:
        if not _has_sixteen_bits(image, data, kind):
            return None
        pixels = pillow.decode(data, kind, 4, exif_rotate=False)[..., :3]
        levels = np.count_nonzero(np.bincount(pixels.ravel()))
        # Of colour files Pillow gives only the high bytes, so their stored values cannot be counted.
        is_grey = image.mode.startswith("I")
        if levels <= _FEW_LEVELS and (len(np.unique(image)) > levels if is_grey else pixels.max() < _FEW_LEVELS):
            return f"has 16 bits but uses little of their range, so 8 bits keep only {levels} of 256 levels"
    return None


def _has_sixteen_bits(image: Any, data: Encoded, kind: str) -> bool:
    if kind == "TIFF":
        return bool(image.tag_v2.get(_TIFF_BITS, (1,))[0] == 16)
    return data[_PNG_DEPTH] == 16 if kind == "PNG" else bool(image.mode == "I")
