"""The fast path for JPEG files: a header parser, and whole or partial decoding with simplejpeg."""

import re
import struct

from imfeed.core.ndarrays import Bytes
from imfeed.io.decoding.header import Encoded, Header, damaged
from imfeed.io.decoding.orientation import orientation_in

_FRAME_MARKERS = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_EXIF_MARKER, _SCAN_MARKER = 0xE1, 0xDA
_SEGMENT, _FRAME = struct.Struct(">BBH"), struct.Struct(">BHHB")
_COLOUR_SPACES = {1: "GRAY", 3: "RGB", 4: "RGBA"}
# libjpeg only warns of these and invents the missing pixels, and Pillow drops its warnings.
_LOST_PIXELS = re.compile(r"premature end|bad (huffman|arithmetic) code|instead of RST", re.IGNORECASE)


def plain_header(data: Encoded) -> Header | None:
    """The header of an ordinary 8-bit grey or colour JPEG. None for any other, CMYK included."""
    at, frame, orientation = 2, None, 0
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
                frame = _FRAME.unpack_from(data, at + 4)
            elif marker == _EXIF_MARKER and not orientation and data[at + 4 : at + 10] == b"Exif\0\0":
                orientation = orientation_in(data[at + 10 : at + 2 + length])
            at += 2 + length
    except struct.error:
        return None
    bits, height, width, components = frame or (0, 0, 0, 0)
    plain = bits == 8 and height and width and components in (1, 3)
    return Header(height, width, components == 1, orientation or 1) if plain else None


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
