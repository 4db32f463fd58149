"""The fast path for ordinary PNG files: 8-bit grey, RGB or RGBA, not interlaced, with no chunk that affects pixels.

It never refuses a file. Whatever is unusual or damaged gives None and is left to Pillow.
"""

import re
import struct
import zlib
from collections.abc import Iterator

import imagecodecs  # which loads each codec on first use
import numpy as np

from imfeed.core.ndarrays import Array, Bytes
from imfeed.io.decoding.header import MAX_PIXELS, Encoded, Header, damaged

_SIGNATURE_SIZE, _AFTER_HEADER = 8, 33
_HEADER = struct.Struct(">8x8sIIBB3sI")
_CHUNK, _NUMBER = struct.Struct(">I4s"), struct.Struct(">I")
_COLOUR_TYPE = 25
_CHANNELS = {0: 1, 2: 3, 6: 4}  # by colour type
_DEPTHS = {0: (1, 2, 4, 8, 16), 3: (1, 2, 4, 8)}  # of grey and palette files
_WORTH_INFLATING = 8000  # bytes: below this, further calls cost threads more in passing the GIL than they save
_END = b"\0\0\0\0IEND\xaeB`\x82"
_IDAT_CHECKSUM = zlib.crc32(b"IDAT")
_EMPTY_TEXT = b"\0\0\0\0tEXt\x96B\xc5\x85"
# Pillow keeps texts among its own settings, so that a text under one of these keywords changes what it decodes.
_KEYWORD = rb"(?!(?:exif|transparency|interlace|bbox|default_image)(?:\0|\Z))"
_TEXT_OR_PROFILE = re.compile(rb"iCCP[^\0]*\0\0|(?:tEXt|iTXt)%s|zTXt%s[^\0]*\0\0" % (_KEYWORD, _KEYWORD))
_METADATA = re.compile(rb"gAMA.{4}|cHRM.{32}|sRGB.|pHYs.{9}|tIME|bKGD|sBIT|" + _TEXT_OR_PROFILE.pattern, re.DOTALL)


def plain_header(data: Encoded) -> Header | None:
    """The header of an ordinary PNG. The data may end where its pixels begin."""
    if len(data) < _AFTER_HEADER:
        return None
    start, width, height, depth, colour_type, methods, checksum = _HEADER.unpack_from(data)
    ordinary = start == b"\0\0\0\rIHDR" and depth == 8 and colour_type in _CHANNELS and methods == b"\0\0\0"
    if ordinary and width and height and zlib.crc32(data[12:29]) == checksum:
        at = _after_metadata(data, _AFTER_HEADER)
        if data[at + 4 : at + 8] == b"IDAT":
            return Header(height, width, colour_type == 0)
    return None


def decode(data: Encoded, header: Header) -> Bytes | None:
    """H×W×C with the stored channels, for a file that has a `plain_header`. The GIL is released meanwhile."""
    if (stream := _compressed_rows(data)) is None:
        return None
    channels = _CHANNELS[data[_COLOUR_TYPE]]
    try:
        if len(stream) > _WORTH_INFLATING:
            # libdeflate is twice as fast as the zlib in libspng, which is then left to undo the row filters.
            size = header.height * (1 + header.width * channels)
            if len(rows := imagecodecs.deflate_decode(stream, out=size)) != size:
                return None
            data = _with_stream(data, imagecodecs.deflate_encode(rows, level=0))
        elif len(data) != _AFTER_HEADER + len(stream) + 12 + len(_END):
            data = _with_stream(data, stream)
        pixels: Bytes = imagecodecs.spng_decode(data)
    except RuntimeError:  # the base of each codec's error
        return None
    return pixels if channels > 1 else pixels.reshape(header.height, header.width, 1)


def decode_one_channel(data: Encoded) -> tuple[Array, bytes | None] | None:
    """The H×W stored values of a grey or palette file of any depth, and its palette. The GIL is released meanwhile."""
    if len(data) < _AFTER_HEADER:
        return None
    start, width, height, depth, colour_type, methods, checksum = _HEADER.unpack_from(data)
    ordinary = start == b"\0\0\0\rIHDR" and depth in _DEPTHS.get(colour_type, ()) and methods == b"\0\0\0"
    if not (ordinary and 0 < width * height <= MAX_PIXELS and zlib.crc32(data[12:29]) == checksum):
        return None
    at, palette = _after_metadata(data, _AFTER_HEADER), None
    while (name := data[at + 4 : at + 8]) in (b"PLTE", b"tRNS"):
        if not _is_intact(data, at, end := at + _NUMBER.unpack_from(data, at)[0] + 12):
            return None
        if name == b"PLTE" and colour_type:
            palette = bytes(data[at + 8 : end - 4])
        at = _after_metadata(data, end)
    if (colour_type and (not palette or len(palette) % 3)) or not (stream := _compressed_rows(data, at)):
        return None
    try:
        rows = _unfiltered(stream, height, (width * depth + 7) // 8, depth)
    except (RuntimeError, ValueError):
        return None
    if depth < 8:
        shifts = np.arange(8 - depth, -1, -depth, dtype=np.uint8)
        bits = np.unpackbits(rows, axis=1) if depth == 1 else rows[..., np.newaxis] >> shifts & (1 << depth) - 1
        rows = bits.reshape(height, -1)[:, :width]
    return np.ascontiguousarray(rows), palette


def _unfiltered(stream: bytes, height: int, row_bytes: int, depth: int) -> Array:
    """Filters work on bytes, so indices and packed bits are unfiltered as if they were 8-bit grey."""
    filtered = imagecodecs.deflate_decode(stream, out=height * (1 + row_bytes))
    rows = np.frombuffer(filtered, np.uint8).reshape(height, 1 + row_bytes)
    if depth <= 8 and not rows[:, 0].any():  # as palette files are usually written
        return rows[:, 1:]
    header = b"IHDR" + struct.pack(">IIB4x", row_bytes // (1 + (depth > 8)), height, max(depth, 8))
    start = b"\x89PNG\r\n\x1a\n\0\0\0\r" + header + _NUMBER.pack(zlib.crc32(header))
    decode = imagecodecs.spng_decode if depth <= 8 else imagecodecs.png_decode
    values: Array = decode(_with_stream(start, imagecodecs.deflate_encode(filtered, level=0)))
    return values


def check_pixel_chunks(data: Encoded) -> None:
    """Verify the checksums of the pixel data, which Pillow skips."""
    for name, start, end in _chunks(data):
        if name == b"IDAT" and not _is_intact(data, start, end):
            raise damaged("PNG", "it ends too early" if end > len(data) else "its pixels fail their checksum")


def without_texts(data: Encoded) -> Encoded:
    """The file with its texts and colour profile emptied. They are not used, and Pillow refuses large ones."""
    parts, kept_from = [], 0
    for _, start, end in _chunks(data):
        if _TEXT_OR_PROFILE.match(data, start + 4, end - 4) and _is_intact(data, start, end):
            parts += [data[kept_from:start], _EMPTY_TEXT]
            kept_from = end
    return b"".join([*parts, data[kept_from:]]) if parts else data


def _chunks(data: Encoded) -> Iterator[tuple[bytes, int, int]]:
    """The name, start and end of each chunk. The last may end beyond the data."""
    at = _SIGNATURE_SIZE
    while at + _CHUNK.size <= len(data):
        length, name = _CHUNK.unpack_from(data, at)
        if name == b"IEND":
            return
        yield name, at, at + length + 12
        at += length + 12


def _is_intact(data: Encoded, start: int, end: int) -> bool:
    return end <= len(data) and data[end - 4 : end] == _NUMBER.pack(
        imagecodecs.deflate_crc32(data[start + 4 : end - 4])
    )


def _after_metadata(data: Encoded, at: int) -> int:
    """Where the first chunk from `at` on starts that is not valid metadata."""
    while data[at + 4 : at + 8] not in (b"IDAT", b"IEND") and at + _CHUNK.size <= len(data):
        end = at + _NUMBER.unpack_from(data, at)[0] + 12
        if not (_METADATA.match(data, at + 4, end - 4) and _is_intact(data, at, end)):
            break
        at = end
    return at


def _compressed_rows(data: Encoded, at: int = _AFTER_HEADER) -> bytes | None:
    """The contents of the pixel chunks, if they are intact and only metadata follows them."""
    at, parts = _after_metadata(data, at), []
    while data[at + 4 : at + 8] == b"IDAT":
        end = at + _NUMBER.unpack_from(data, at)[0] + 12
        if not _is_intact(data, at, end):
            return None
        parts.append(data[at + 8 : end - 4])
        at = end
    at = _after_metadata(data, at)
    return b"".join(parts) if data[at : at + len(_END)] == _END else None


def _with_stream(data: Encoded, stream: bytes) -> bytes:
    """A PNG with this one's header, one chunk of pixels and no metadata."""
    checksum = _NUMBER.pack(imagecodecs.deflate_crc32(stream, _IDAT_CHECKSUM))
    return b"".join((data[:_AFTER_HEADER], _CHUNK.pack(len(stream), b"IDAT"), stream, checksum, _END))
