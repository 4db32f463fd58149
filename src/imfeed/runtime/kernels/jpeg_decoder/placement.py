"""Which MCUs lie under a box, and where their pixels go."""

from typing import NamedTuple

from imfeed.runtime.kernels.jpeg_decoder.inverse_dct import PITCH, SIZES, STEP_ACROSS, STEP_DOWN, TARGET
from imfeed.runtime.kernels.jpeg_decoder.lanes import Tiles
from imfeed.runtime.kernels.jpeg_decoder.markers import COMPONENT, ScanHeader
from imfeed.runtime.kernels.jpeg_decoder.words import i64, set64
from imfeed.runtime.kernels.jpeg_layout import BLOCKS
from imfeed.runtime.kernels.memory import helper, widened


class Extent(NamedTuple):
    """One stored axis of a box."""

    first_mcu: int
    end_mcu: int
    start: int
    length: int
    """These two count decoded pixels, from the first MCU on."""
    decoded: int
    """The pixels of the MCUs, and `valid` those of them that lie in the image."""
    valid: int
    mirrored: int
    upright_start: int
    """Where the box begins in the upright image, once it is widened to whole reduced pixels."""


@helper
def extent_of(start: int, end: int, side: int, sampling: int, mirrored: bool, reduction: int) -> Extent:
    if mirrored:
        start, end = side - end, side - start
    mcu, margin = 8 * sampling, sampling > 1 and reduction == 1  # interpolated colours need their neighbours
    first_mcu, end_mcu = max(start - margin, 0) // mcu, -(-min(end + margin, side) // mcu)
    first, last, origin = start // reduction, -(-end // reduction), first_mcu * mcu // reduction
    decoded, valid = (end_mcu - first_mcu) * mcu // reduction, min(end_mcu * mcu, side) - first_mcu * mcu
    upright_start = side - last * reduction if mirrored else first * reduction
    return Extent(first_mcu, end_mcu, first - origin, last - first, decoded, valid, widened(mirrored), upright_start)


@helper
def tiles_of(y: Extent, x: Extent) -> Tiles:
    return Tiles(y.first_mcu, x.first_mcu, y.end_mcu, x.end_mcu)


@helper
def pitch_of(pixels: int) -> int:
    """Vectors of up to 32 bytes may start at any pixel of a row."""
    return pixels + 47 & -16


@helper
def aim_blocks(work: int, header: ScanHeader, luma: int, chroma: int, pitch: int, plane: int, reduction: int) -> None:
    """Tell each block of an MCU where its pixels go. Reduced colours come out at the size of the luma."""
    side = 8 // reduction
    for number in range(header.blocks):
        block = work + BLOCKS + 64 * number
        component, rows, columns = i64(block, COMPONENT), side * header.tall, side * header.wide
        if component and reduction == 1:
            rows, columns = side, side
        set64(block, PITCH, pitch)
        set64(block, STEP_DOWN, rows * pitch)
        set64(block, STEP_ACROSS, columns)
        set64(block, SIZES, rows << 8 | columns if component else side << 8 | side)
        inside = side * (number // header.wide * pitch + number % header.wide)
        set64(block, TARGET, chroma + (component - 1) * plane if component else luma + inside)
