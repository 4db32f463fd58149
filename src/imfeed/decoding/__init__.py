"""From the bytes of an image file to 8-bit pixels. It knows nothing of paths or data sets."""

from imfeed.decoding.header import MAX_PIXELS, Header, ImageError, kind_of
from imfeed.decoding.images import decode, header_within, read_header, stored_channels

__all__ = ["MAX_PIXELS", "Header", "ImageError", "decode", "header_within", "kind_of", "read_header", "stored_channels"]
