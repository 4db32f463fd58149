"""An image file's format, size and orientation, as its first bytes give them."""

import re
from typing import NamedTuple, TypeAlias

Encoded: TypeAlias = bytes | memoryview

MAX_PIXELS = 16384 * 8192
"""A file of a few kilobytes can claim gigabytes of pixels. This admits a 16K panorama."""

HEIF_KINDS = ("AVIF", "HEIC")

_SIGNATURES = re.compile(
    rb"(?P<JPEG>\xff\xd8\xff)|(?P<PNG>\x89PNG\r\n\x1a\n)|(?P<WebP>RIFF....WEBP)|(?P<TIFF>II[*+]\0|MM\0[*+])"
    rb"|(?P<BMP>BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0)|(?P<GIF>GIF8[79]a)|(?P<PPM>P[1-6]\s+[#\d])"
    rb"|(?P<AVIF>.{4}ftyp(?:m[is]f1(?:.{4}){1,4})?avi[fs])"
    rb"|(?P<HEIC>.{4}ftyp(?:m[is]f1(?:.{4}){1,4})?he(?:i[cxms]|v[cx]))",
    re.DOTALL,
)


class ImageError(ValueError):
    """The bytes cannot be decoded. The message begins with "It", and the caller puts the file's name before it."""


class TooLarge(ImageError):
    """It claims more pixels than the limit."""


class Header(NamedTuple):
    height: int
    width: int
    """The height and width are as stored, before any rotation."""
    grey: bool
    orientation: int = 1
    """The EXIF orientation, from 1 to 8."""

    def size(self, exif_rotate: bool = True) -> tuple[int, int]:
        """The height and width of the decoded image."""
        return (self.width, self.height) if exif_rotate and self.orientation > 4 else (self.height, self.width)


def kind_of(start: Encoded) -> str | None:
    """The name of the image format that begins with these bytes. The first 32 are enough."""
    match = _SIGNATURES.match(start)
    return match.lastgroup if match else None


def within_limit(header: Header) -> Header:
    if header.height * header.width > MAX_PIXELS:
        raise TooLarge(
            f"It has {header.height:,}×{header.width:,} pixels, which is above the limit of {MAX_PIXELS:,}. "
            "Shrink it or cut it into tiles."
        )
    return header


def damaged(kind: str, cause: object) -> ImageError:
    return ImageError(
        f"It is a damaged or truncated {kind} image ({str(cause).strip().rstrip('.')}). Download or copy it again."
    )
