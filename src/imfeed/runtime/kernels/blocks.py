"""Copies a rectangle of pixels between any two layouts, mirrored or not, sixteen pixels at a time where it can."""

from functools import partial
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from imfeed.runtime.kernels.convert import bytes_in
from imfeed.runtime.kernels.memory import (
    I8,
    I64,
    branch_on,
    helper,
    instructions,
    large_helper,
    load,
    offset,
    pick,
    smaller,
    store,
    uint8_at,
    uint32_at,
)
from imfeed.runtime.kernels.strided import Strided

LANES = 16
# A variant's number is the sum of these flags and the number of bytes in a pixel.
FROM_PLANES, TO_PLANES, MIRRORED = 8, 16, 32
_VARIANTS = [
    size + layout + mirrored
    for size, layouts in ((1, (0,)), (3, (0, FROM_PLANES, TO_PLANES)), (4, (0, FROM_PLANES, TO_PLANES)))
    for layout in layouts
    for mirrored in (0, MIRRORED)
]


def _emit_rows(builder: Any, variant: int, source: Strided, target: Strided, rows: Any, columns: Any) -> None:
    size = variant % FROM_PLANES
    from_planes, to_planes, mirrored = (bool(variant & bit) for bit in (FROM_PLANES, TO_PLANES, MIRRORED))

    def lane(pixel: int, byte: int, planes: bool) -> int:
        return byte * LANES + pixel if planes else pixel * size + byte

    origins = {
        lane(pixel, byte, to_planes): lane(LANES - 1 - pixel if mirrored else pixel, byte, from_planes)
        for pixel in range(LANES)
        for byte in range(size)
    }

    def vector_addresses(view: Strided, y: Any, x: Any, planes: bool) -> list[Any]:
        first = offset(builder, offset(builder, view.address, y, view.row), x, 1 if planes else size)
        return [offset(builder, first, part, view.channel if planes else LANES) for part in range(size)]

    def move(y: Any, x: Any) -> None:
        lowest = builder.sub(I64(1 - LANES), x) if mirrored else x
        octets = ir.VectorType(I8, LANES)
        vectors = [load(builder, address, octets) for address in vector_addresses(source, y, lowest, from_planes)]
        for part, address in enumerate(vector_addresses(target, y, x, to_planes)):
            store(builder, address, pick(builder, vectors, [origins[part * LANES + i] for i in range(LANES)]))

    # The last vector overlaps the one before it, so nothing outside the rectangle is read or written.
    last = builder.sub(columns, I64(LANES))
    with builder.if_else(builder.icmp_signed("<=", last, I64(LANES))) as (narrow, wide):
        with narrow, cgutils.for_range(builder, rows) as y:
            move(y.index, I64(0))
            move(y.index, last)
        with (
            wide,
            cgutils.for_range(builder, rows) as y,
            cgutils.for_range_slice(builder, I64(0), columns, I64(LANES)) as (x, _),
        ):
            move(y.index, smaller(builder, x, last))


@instructions
def _move_vectors(builder: Any, variant: Any, rows: Any, columns: Any, *views: Any) -> None:
    source, target = Strided(*views[:4]), Strided(*views[4:])
    cases = {code: partial(_emit_rows, builder, code, source, target, rows, columns) for code in _VARIANTS}
    branch_on(builder, variant, dict(cases))


@helper
def _variant(source: Strided, target: Strided, channels: int, value_bytes: int) -> tuple[int, int]:
    """The vector routine for this pair of layouts, or 0, and the number of planes to call it on."""
    mirrored = MIRRORED if source.column < 0 else 0
    from_planes, to_planes = abs(source.column) == value_bytes, target.column == value_bytes
    if from_planes and to_planes:
        return value_bytes + mirrored, channels
    if value_bytes == 1 and (from_planes or (abs(source.column) == channels and source.channel == 1)):
        return channels + FROM_PLANES * from_planes + TO_PLANES * to_planes + mirrored, 1
    return 0, 0


@large_helper
def copy_block(source: Strided, target: Strided, rows: int, columns: int, channels: int, dtype: int) -> None:
    """The target is planar or interleaved and runs forward; the source may have any strides."""
    value_bytes = bytes_in(dtype)
    variant, planes = _variant(source, target, channels, value_bytes)
    if variant and columns >= LANES:
        for plane in range(planes):
            _move_vectors(
                variant, rows, columns,
                source.address + plane * source.channel, source.row, source.column, source.channel,
                target.address + plane * target.channel, target.row, target.column, target.channel,
            )  # fmt: skip
        return
    # The longer side goes innermost: a border is often a strip a few pixels wide.
    outer, inner = (rows, source.row, target.row), (columns, source.column, target.column)
    if rows > columns:
        outer, inner = inner, outer
    for channel in range(channels):
        for line in range(outer[0]):
            origin = source.address + channel * source.channel + line * outer[1]
            goal = target.address + channel * target.channel + line * outer[2]
            for _ in range(inner[0]):
                if value_bytes == 1:
                    uint8_at(goal)[0] = uint8_at(origin)[0]
                else:
                    uint32_at(goal)[0] = uint32_at(origin)[0]
                origin += inner[1]
                goal += inner[2]
