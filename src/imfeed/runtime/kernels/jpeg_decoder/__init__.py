"""Decodes the parts of baseline JPEG files that lie under some boxes, with exactly the pixels of libjpeg-turbo.

The steps have a module each: `markers`, `unstuffing`, `huffman`, `skimming` (only without a valid index), `lanes`,
`inverse_dct`, `chroma` and `arranging`. `engine/plan/regions.py` finds the box that a plan reads.

The inner loops check no bounds. These rules keep them inside their buffers:

- Every header field is checked against the file's end before it is read, and each buffer's size against what the
  headers ask for, in the same call that decodes.
- Codes are read from the unstuffed copy, which ends in 8 KB of padding. A position is checked after every block of a
  skim and before every 24 blocks of a lane, and 24 blocks cannot use that much.
- A lane's place only grows, and cannot pass the end of its block or its chunk. So every loop ends, and every
  coefficient lands in the lane's own memory.
- None of this relies on the index. One that is forged, checksum and all, can give wrong pixels but no other harm.

Where coefficients are so large that libjpeg's own variants disagree, the file goes to the library.
`python -m fuzz.jpeg_kernel` tries damaged headers, codes and indexes against libjpeg-turbo.
"""

from imfeed.runtime.kernels.jpeg_decoder.arranging import arrange
from imfeed.runtime.kernels.jpeg_decoder.chroma import to_rgb, upsample_row
from imfeed.runtime.kernels.jpeg_decoder.huffman import FOR_DECODING, FOR_SKIMMING, build_table
from imfeed.runtime.kernels.jpeg_decoder.inverse_dct import has_overflowed
from imfeed.runtime.kernels.jpeg_decoder.lanes import decode_tiles
from imfeed.runtime.kernels.jpeg_decoder.markers import (
    AC_TABLE,
    DC_TABLE,
    ScanHeader,
    mcu_columns,
    mcu_rows,
    read_markers,
)
from imfeed.runtime.kernels.jpeg_decoder.placement import Extent, aim_blocks, extent_of, pitch_of, tiles_of
from imfeed.runtime.kernels.jpeg_decoder.skimming import MOST_BYTES, checksum, marks_in_a_row, skim
from imfeed.runtime.kernels.jpeg_decoder.unstuffing import PADDING, unstuff
from imfeed.runtime.kernels.jpeg_decoder.words import clear, i64, set64
from imfeed.runtime.kernels.jpeg_layout import (
    ADDRESS,
    BLOCKS,
    BOTTOM,
    DATA,
    DECODABLE,
    DECODE,
    DECODED,
    DECODED_AND_INDEXED,
    FOR_THE_LIBRARY,
    HEIGHT,
    INDEX_AT,
    INDEX_BYTES,
    INDEXES,
    LAYOUT,
    LEFT,
    OUTPUT,
    OVERFLOW,
    REDUCTION,
    RIGHT,
    ROW_WORDS,
    SCRATCH,
    SIZE,
    STATUS,
    TOP,
    WIDTH,
)
from imfeed.runtime.kernels.memory import helper, int64_at, widened
from imfeed.runtime.kernels.strided import Strided

_INDEX_VERSION = 1  # it seeds the checksum, so that marks of another meaning never pass


@helper
def _restart_count(header: ScanHeader) -> int:
    return (mcu_rows(header) * mcu_columns(header) - 1) // header.interval if header.interval else 0


@helper
def _prepare(work: int, header: ScanHeader, data: int, size: int, scan: int, index: int, marks: int) -> tuple[int, int]:
    """Unstuff the data, and build the tables and, unless it is valid, the index. Returns the status and the bytes."""
    restarts, content = scan + size + PADDING, checksum(data, size, _INDEX_VERSION)
    length = unstuff(data + header.start, data + size, scan, restarts, _restart_count(header))
    is_indexed = i64(index, 0) == checksum(index + 8, 8 * marks, content)
    if length <= 0:
        return FOR_THE_LIBRARY, length
    built = widened(0)
    for use in range(2 * header.blocks):
        table = i64(work + BLOCKS + 64 * (use >> 1), AC_TABLE if use & 1 else DC_TABLE)
        purposes = FOR_DECODING if is_indexed else FOR_DECODING | FOR_SKIMMING
        if not (built >> table & 1 or build_table(work, table, purposes, data + size)):
            return FOR_THE_LIBRARY, length
        built |= 1 << table
    if is_indexed:
        return DECODED, length
    if not skim(work, header, scan, length, restarts, index + 8):
        return FOR_THE_LIBRARY, length
    set64(index, 0, checksum(index + 8, 8 * marks, content))
    return DECODED_AND_INDEXED, length


@helper
def _colour(header: ScanHeader, y: Extent, x: Extent, planes: Strided, chroma: int, line: int) -> None:
    """Turn the rows of the box into RGB. `chroma` holds the two subsampled planes, or is the second of `planes`."""
    rows, columns = -(-y.valid // header.tall), -(-x.valid // header.wide)
    for row in range(y.start, y.start + y.length):
        first = planes.address + row * planes.row
        for number in range(2 if chroma != planes.address + planes.channel else 0):
            source, target = chroma + number * planes.channel, first + (1 + number) * planes.channel
            upsample_row(source, planes.row, rows, columns, row, header.tall, header.wide, line, target)
        for at in range(x.start & -16, x.start + x.length, 16):
            to_rgb(first + at, planes.channel)


@helper
def _deliver(row: int, y: Extent, x: Extent, planes: Strided, count: int, turns: bool, band: int, target: int) -> None:
    """Describe the upright box in the file's row. With a target, it is first copied there with channels interleaved."""
    box = Strided(planes.address + y.start * planes.row + x.start, planes.row, widened(1), planes.channel)
    down, across = (x, y) if turns else (y, x)
    if turns and y.mirrored:  # this one is undone in transposing, so that rows run forward in memory
        box = Strided(box.address + (y.length - 1) * box.row, -box.row, box.column, box.channel)
    if target:
        pitch = count * pitch_of(across.length)
        arrange(box, down.length, across.length, count, turns, band, target, pitch)
        box = Strided(target, pitch, count, widened(1))
    flips_rows, flips_columns = down.mirrored, across.mirrored and not turns
    words = int64_at(row)
    words[TOP], words[LEFT] = down.upright_start, across.upright_start
    words[ADDRESS] = (
        box.address + flips_rows * (down.length - 1) * box.row + flips_columns * (across.length - 1) * box.column
    )
    words[LAYOUT], words[LAYOUT + 1] = down.length, across.length
    words[LAYOUT + 2], words[LAYOUT + 3] = (
        -box.row if flips_rows else box.row,
        -box.column if flips_columns else box.column,
    )
    words[LAYOUT + 4] = box.channel if count > 1 else 0


def jpeg_decoder(
    operation: int, count: int, rows: int, work: int, buffers: int, channels: int, exif_rotate: int, most_pixels: int
) -> int:
    """MEASURE or DECODE the files of `count` rows, as `jpeg_layout` describes. Returns how many it takes on.

    DECODE reads the headers again and checks every size against its buffer, so it trusts nothing that MEASURE wrote.
    """
    room, used, indexed, most_scratch, taken = int64_at(buffers), widened(0), widened(0), widened(0), widened(0)
    for address in range(rows, rows + 8 * ROW_WORDS * count, 8 * ROW_WORDS):
        row = int64_at(address)
        data, size, reduction = row[DATA], row[SIZE], row[REDUCTION]
        header = read_markers(work, data, size)
        orientation = header.orientation if exif_rotate else 1
        turns = orientation > 4
        height, width = (header.width, header.height) if turns else (header.height, header.width)
        row[HEIGHT], row[WIDTH], row[STATUS], row[INDEX_AT], row[INDEX_BYTES] = (
            height,
            width,
            FOR_THE_LIBRARY,
            indexed,
            0,
        )
        is_whole = row[BOTTOM] == 0
        top, left, bottom, right = (row[TOP], row[LEFT], row[BOTTOM], row[RIGHT])
        if is_whole:
            top, left, bottom, right = widened(0), widened(0), height, width
        planes = min(header.blocks, 3)
        if not (0 < planes <= channels <= 3 and 0 <= top < bottom <= height and 0 <= left < right <= width):
            continue
        # A block takes at least two bits, so a small file cannot ask for much memory.
        blocks = mcu_rows(header) * mcu_columns(header) * header.blocks
        if height * width > most_pixels or not blocks <= 4 * size < 4 * MOST_BYTES or reduction not in (1, 2, 4, 8):
            continue
        if turns:
            top, left, bottom, right = left, top, right, bottom
        y = extent_of(top, bottom, header.height, header.tall, orientation in (3, 4, 6, 7), reduction)
        x = extent_of(left, right, header.width, header.wide, orientation in (2, 3, 7, 8), reduction)

        # The scratch memory holds the unstuffed data, the restarts, a band of rows, and the planes that are not output.
        pitch, arranges, subsampled = pitch_of(x.decoded), is_whole or turns, header.blocks > 3 and reduction == 1
        plane, marks = y.decoded * pitch, mcu_rows(header) * marks_in_a_row(header)
        band = size + PADDING + 4 * _restart_count(header) + 128 & -64
        spare = band + 48 * pitch_of(max(y.decoded, x.decoded))
        scratch_bytes = spare + (2 * subsampled + planes * arranges) * plane
        arranged = x.length * pitch_of(y.length) if turns else y.length * pitch_of(x.length)
        output_bytes = planes * (arranged if arranges else plane) + 63 & -64
        output, index, scratch = room[OUTPUT] + used, room[INDEXES] + indexed, room[SCRATCH]
        used, indexed, most_scratch = used + output_bytes, indexed + 8 + 8 * marks, max(most_scratch, scratch_bytes)
        if operation != DECODE:
            row[STATUS], row[INDEX_BYTES], taken = DECODABLE, 8 + 8 * marks, taken + 1
            continue
        if used > room[OUTPUT + 1] or indexed > room[INDEXES + 1] or scratch_bytes > room[SCRATCH + 1]:
            continue

        status, length = _prepare(work, header, data, size, scratch, index, marks)
        luma = scratch + spare + 2 * subsampled * plane if arranges else output
        chroma = scratch + spare if subsampled else luma + plane
        aim_blocks(work, header, luma, chroma, pitch, plane, reduction)
        clear(work + OVERFLOW, 32)
        if status == FOR_THE_LIBRARY or not decode_tiles(
            work, header, scratch, length, index + 8, tiles_of(y, x), reduction
        ):
            continue
        if has_overflowed(work):
            continue
        decoded = Strided(luma, pitch, widened(1), plane)
        if planes > 1:
            _colour(header, y, x, decoded, chroma, scratch + band + 64)
        _deliver(address, y, x, decoded, planes, turns, scratch + band, output * arranges)
        row[STATUS], row[INDEX_BYTES], taken = status, 8 + 8 * marks, taken + 1
    if operation != DECODE:
        room[OUTPUT + 1], room[SCRATCH + 1], room[INDEXES + 1] = used, most_scratch, indexed
    return taken
