"""From the bytes of an image file to pixels. It knows nothing of paths or data sets."""

from imfeed.io.decoding.decoders import decode, header_within, read_header, stored_channels
from imfeed.io.decoding.header import HEIF_KINDS, MAX_PIXELS, Header, ImageError, kind_of

__all__ = [
    "HEIF_KINDS",
    "MAX_PIXELS",
    "Header",
    "ImageError",
    "decode",
    "header_within",
    "kind_of",
    "read_header",
    "stored_channels",
]
