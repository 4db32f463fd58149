"""Step 8, where planes will not do: interleave the channels, and transpose for an EXIF orientation above 4."""

from typing import Any

from imfeed.runtime.kernels.jpeg_decoder.vectors import HALF_BYTES
from imfeed.runtime.kernels.memory import copy_bytes, helper, instructions, load, offset, pick, store
from imfeed.runtime.kernels.strided import Strided
from imfeed.runtime.kernels.strips import transpose


@instructions
def _interleave(builder: Any, source: Any, plane: Any, target: Any) -> None:
    planes = [load(builder, offset(builder, source, number, plane), HALF_BYTES) for number in range(3)]
    for start in range(0, 48, 16):
        lanes = [value % 3 * 16 + value // 3 for value in range(start, start + 16)]
        store(builder, offset(builder, target, start), pick(builder, planes, lanes))


@helper
def arrange(
    source: Strided, rows: int, columns: int, channels: int, transposes: bool, band: int, target: int, pitch: int
) -> None:
    """`rows` and `columns` are the target's. `band` has room for sixteen of its rows, which are padded to 16 pixels."""
    width = columns + 15 & -16
    for top in range(0, rows, 16):
        first, step, plane = source.address + top * source.row, source.row, source.channel
        if transposes:
            for channel in range(channels):
                for x in range(0, columns, 16):
                    corner = source.address + channel * source.channel + x * source.row + top
                    transpose(corner, source.row, columns - x - 1, band + 16 * channel * width + x, width)
            first, step, plane = band, width, 16 * width
        for y in range(min(16, rows - top)):
            if channels == 1:
                copy_bytes(first + y * step, target + (top + y) * pitch, columns)
            for x in range(0, columns if channels > 1 else 0, 16):
                _interleave(first + y * step + x, plane, target + (top + y) * pitch + 3 * x)
