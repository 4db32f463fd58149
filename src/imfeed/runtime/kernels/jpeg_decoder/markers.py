"""Step 1: read the segments before the scan. Anything that is not plainly an ordinary baseline JPEG is declined."""

from typing import NamedTuple

from imfeed.runtime.kernels.jpeg_decoder.words import big_endian16, clear, i64, set16, set64, u8, u32
from imfeed.runtime.kernels.jpeg_layout import BLOCKS, QUANTISERS, SEGMENTS, ZIGZAG
from imfeed.runtime.kernels.memory import helper, widened

_BASELINE, _EXTENDED, _HUFFMAN, _SCAN, _QUANTISER, _RESTARTS, _COMMENT = 0xC0, 0xC1, 0xC4, 0xDA, 0xDB, 0xDD, 0xFE
_JFIF, _EXIF, _ADOBE = 0xE0, 0xE1, 0xEE
_JFIF_TAG, _EXIF_TAG, _ADOBE_TAG, _PNG_TAG = (
    int.from_bytes(tag, "little") for tag in (b"JFIF", b"Exif", b"Adob", b"\x89PNG")
)
_MOST_SIDE = 65500  # libjpeg's limit
# A row of BLOCKS begins with these.
COMPONENT, DC_TABLE, AC_TABLE = 0, 8, 16


class ScanHeader(NamedTuple):
    height: int
    width: int
    """Both as stored, and 0 if they are not known."""
    orientation: int
    blocks: int
    """In an MCU, the tile that is coded as one. It is 0 for a file that is left to the library."""
    tall: int
    wide: int
    """The luma blocks of an MCU, down and across."""
    interval: int
    """The MCUs between restart markers, or 0."""
    start: int
    """The offset of the entropy-coded data."""


@helper
def _number(address: int, size: int, little_endian: int) -> int:
    value = widened(0)
    for at in range(size):
        value = value << 8 | u8(address, size - 1 - at if little_endian else at)
    return value


@helper
def _orientation(exif: int, size: int) -> int:
    """As `imfeed.io.decoding.orientation.orientation_in`."""
    if size >= 6 and u32(exif, 0) == _EXIF_TAG:
        exif, size = exif + 6, size - 6
    if size < 8:
        return 1
    order = widened(big_endian16(exif, 0) == 0x4949)
    table = _number(exif + 4, 4, order)
    for entry in range(_number(exif + table, 2, order) if table + 2 <= size else 0):
        at = table + 2 + 12 * entry
        if at + 10 > size:
            break
        if _number(exif + at, 2, order) == 0x0112:
            length = 4 if _number(exif + at + 2, 2, order) == 4 else 2
            value = _number(exif + at + 8, length, order) if at + 8 + length <= size else 1
            return value if 1 <= value <= 8 else 1
    return 1


@helper
def _find_tables(work: int, body: int, size: int, is_huffman: bool) -> bool:
    """Keep the address of each table in a segment. Returns whether they fill it exactly."""
    at = widened(0)
    while at < size:
        kind, number = u8(body, at) >> 4, u8(body, at) & 15
        if kind > 1 or number > 3 or at + 17 > size:
            return False
        length = 17 if is_huffman else 65 + 64 * kind
        for bits in range(1, 17 if is_huffman else 0):
            length += u8(body, at + bits)
        if length > 17 + 256:
            return False
        set64(work, SEGMENTS + 8 * (number + (4 * kind if is_huffman else 8)), body + at)
        at += length
    return at == size


@helper
def _set_up_blocks(work: int, frame: int, scan: int, count: int, lumas: int, end: int) -> bool:
    """Fill BLOCKS and QUANTISERS from the frame's and the scan's components."""
    for component in range(count):
        described, tables = frame + 6 + 3 * component, u8(scan, 2 + 2 * component)
        if u8(described, 0) != u8(scan, 1 + 2 * component) or tables & 0xCC or u8(described, 2) > 3:
            return False
        if component and (u8(described, 1) != 0x11 or u8(described, 0) <= u8(described, -3)):
            return False  # which also declines components named R, G and B
        steps = i64(work, SEGMENTS + 8 * (8 + u8(described, 2)))
        if not (steps and i64(work, SEGMENTS + 8 * (tables >> 4)) and i64(work, SEGMENTS + 8 * (4 + (tables & 3)))):
            return False
        length = 1 + (u8(steps, 0) > 15)
        if steps + 1 + 64 * length > end:
            return False
        for at in range(64):
            step = u8(steps, 1 + at) if length == 1 else big_endian16(steps, 1 + 2 * at)
            set16(work, QUANTISERS + 128 * component + 2 * u8(work, ZIGZAG + at), step)
        for block in range(lumas - 1 + component if component else 0, lumas + component):
            set64(work + BLOCKS + 64 * block, COMPONENT, component)
            set64(work + BLOCKS + 64 * block, DC_TABLE, tables >> 4)
            set64(work + BLOCKS + 64 * block, AC_TABLE, 4 + (tables & 3))
    return True


@helper
def read_markers(work: int, data: int, size: int) -> ScanHeader:
    """The size of any JPEG or PNG, and for a file that can be decoded here all the rest."""
    zero = widened(0)
    height = width = orientation = interval = frame = count = length = marker = zero
    at, is_plain, is_ycc = widened(2), True, True
    if size >= 24 and u32(data, 0) == _PNG_TAG:
        height, width = _number(data + 20, 4, zero), _number(data + 16, 4, zero)
    clear(work + SEGMENTS, 12 * 8)
    while at + 4 <= size and big_endian16(data, 0) == 0xFFD8 and u8(data, at) == 0xFF and marker != _SCAN:
        marker, length, body = u8(data, at + 1), big_endian16(data, at + 2) - 2, data + at + 4
        at += 4 + length
        if length < 0 or at > size or marker == 0xFF:
            marker = zero
            break
        if 0xC0 <= marker <= 0xCF and marker not in (_HUFFMAN, 0xC8, 0xCC) and length >= 9:
            count = u8(body, 5)
            is_plain &= marker <= _EXTENDED and not frame and u8(body, 0) == 8 and length == 6 + 3 * count
            frame = body
        elif marker in (_HUFFMAN, _QUANTISER):
            is_plain &= _find_tables(work, body, length, marker == _HUFFMAN)
        elif marker == _RESTARTS and length == 2:
            interval = big_endian16(body, 0)
        elif marker == _JFIF and length >= 6 and u32(body, 0) == _JFIF_TAG:
            is_plain &= u8(body, 5) == 1  # libjpeg complains of other versions
        elif marker == _EXIF and length >= 6 and u32(body, 0) == _EXIF_TAG and not big_endian16(body, 4):
            orientation = orientation or _orientation(body + 6, length - 6)
        elif marker == _ADOBE and length >= 12 and u32(body, 0) == _ADOBE_TAG:
            is_ycc &= u8(body, 11) == 1
        else:
            is_plain &= 0xE0 <= marker <= 0xEF or marker in (_COMMENT, _SCAN)
    tall, wide, blocks = zero + 1, zero + 1, zero
    if marker == _SCAN and frame:
        height, width, scan = big_endian16(frame, 1), big_endian16(frame, 3), data + at - length
        wide, tall = u8(frame, 7) >> 4, u8(frame, 7) & 15
        is_plain &= 0 < wide <= 2 and 0 < tall <= 2 and min(height, width) > 0 and max(height, width) <= _MOST_SIDE
        if count == 1:
            tall, wide = zero + 1, zero + 1
        # libjpeg does not interpolate the colours of an image that is up to four pixels wide.
        is_plain &= count == 1 or (count == 3 and is_ycc and (wide == 1 or width > 4))
        is_plain = is_plain and length == 4 + 2 * count and u8(scan, 0) == count
        is_plain = is_plain and _number(scan + length - 3, 3, zero) == 63 << 8  # all coefficients, all their bits
        if is_plain and _set_up_blocks(work, frame, scan, count, tall * wide, data + size):
            blocks = tall * wide + count - 1
    return ScanHeader(height, width, max(orientation, 1), blocks, tall, wide, interval, at)


@helper
def mcu_rows(header: ScanHeader) -> int:
    return -(-header.height // (8 * header.tall))


@helper
def mcu_columns(header: ScanHeader) -> int:
    return -(-header.width // (8 * header.wide))
