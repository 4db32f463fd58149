"""The fast path for JPEG files: a header parser, and whole or partial decoding with simplejpeg."""

import re
import struct
from contextlib import suppress
from typing import NamedTuple

from imfeed.core.ndarrays import Bytes
from imfeed.io.decoding.header import Encoded, Header, ImageError, damaged, kind_of, within_limit
from imfeed.io.decoding.orientation import orientation_in

_FRAME_MARKERS = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_SEQUENTIAL_MARKERS = (0xC0, 0xC1)
_EXIF_MARKER, _SCAN_MARKER = 0xE1, 0xDA
_SEGMENT, _FRAME = struct.Struct(">BBH"), struct.Struct(">BHHB")
_COLOUR_SPACES = {1: "GRAY", 3: "RGB", 4: "RGBA"}
# libjpeg only warns of these and invents the missing pixels, and Pillow drops its warnings.
_LOST_PIXELS = re.compile(r"premature end|bad (huffman|arithmetic) code|instead of RST", re.IGNORECASE)


class FrameSegment(NamedTuple):
    header: Header
    offset: int
    """Of the segment that states the size."""


def plain_header(data: Encoded) -> Header | None:
    """The header of an ordinary 8-bit grey or colour JPEG. None for any other, CMYK included."""
    frame = _plain_frame(data)
    return frame.header if frame else None


def _plain_frame(data: Encoded) -> FrameSegment | None:
    at, frame, offset, orientation = 2, None, 0, 0
    try:
        while True:
            lead, marker, length = _SEGMENT.unpack_from(data, at)
            if lead != 0xFF or marker == 0xFF:
                return None
            if marker == _SCAN_MARKER:
                break
            if marker in _FRAME_MARKERS:
                if frame:
                    return None
                frame, offset = _FRAME.unpack_from(data, at + 4), at
            elif marker == _EXIF_MARKER and not orientation and data[at + 4 : at + 10] == b"Exif\0\0":
                orientation = orientation_in(data[at + 10 : at + 2 + length])
            at += 2 + length
    except struct.error:
        return None
    bits, height, width, components = frame or (0, 0, 0, 0)
    plain = bits == 8 and height and width and components in (1, 3)
    return FrameSegment(Header(height, width, components == 1, orientation or 1), offset) if plain else None


def decode(data: Encoded, channels: int) -> Bytes | None:
    """None where Pillow may do better, as with unusual subsampling or stray bytes between segments."""
    import simplejpeg

    try:
        image: Bytes = simplejpeg.decode_jpeg(data, _COLOUR_SPACES[channels], fastdct=False, fastupsample=False)
    except ValueError as error:
        if _LOST_PIXELS.search(str(error)):
            raise damaged("JPEG", error) from None
        return None
    return image


def stoppable(data: Encoded | Bytes, channels: int, exif_rotate: bool) -> FrameSegment | None:
    """The frame of a JPEG that `decode_top` can decode: sequential, and in need of no rotation or grey conversion."""
    view = memoryview(data)  # type: ignore[arg-type]
    frame = _plain_frame(view) if kind_of(view) == "JPEG" else None
    if frame is None or view[frame.offset + 1] not in _SEQUENTIAL_MARKERS:
        return None
    turned = exif_rotate and frame.header.orientation != 1
    return None if turned or (channels == 1 and not frame.header.grey) else frame


def decode_if_valid(data: Encoded, frame: FrameSegment, channels: int) -> Bytes | None:
    """None if the decoder reports any error or warning."""
    with suppress(ImageError):
        within_limit(frame.header)
        return decode(data, channels)
    return None


def decode_top(data: Encoded, frame: FrameSegment, rows: int, image: Bytes) -> None:
    """Fill at least the first `rows` of the image, from a file that is known to be valid.

    The decoder cannot be told to stop, so it is given a smaller height, and told to ignore the bytes left over.
    """
    import simplejpeg

    shortened = bytearray(data)
    # Colours are interpolated from the row below, so the last two rows may differ from the whole image's.
    struct.pack_into(">H", shortened, frame.offset + 5, min(rows + 2, frame.header.height))
    colours = _COLOUR_SPACES[image.shape[2]]
    simplejpeg.decode_jpeg(shortened, colours, fastdct=False, fastupsample=False, buffer=image, strict=False)
