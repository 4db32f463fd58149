"""A faster `gather` for its commonest case: small 8-bit planes to float32, with a constant border or none.

Each output row is converted straight from an equally long run of the source. Where that run leaves the window, it
holds pixels of other rows, and a scale of 0 and a bias of their own turn those columns into the border.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils

from imfeed.runtime.kernels.codes import (
    CROP_PLANE_BYTES,
    DONE,
    NARROWEST_CROP,
    PATTERN_BYTES,
    PATTERN_VALUES,
    WIDEST_CROP,
)
from imfeed.runtime.kernels.lookahead import image_ahead
from imfeed.runtime.kernels.memory import (
    F32,
    I8,
    I32,
    I64,
    copy_bytes,
    emit_prefetch,
    float32_at,
    instructions,
    int64_at,
    load,
    offset,
    pick,
    smaller,
    stack_memory,
    store,
    uint8_at,
)
from imfeed.runtime.kernels.strided import AXIS_BYTES, axis_at, covered, fits

LANES = NARROWEST_CROP
STRIP = 4 * LANES
_FLOATS = ir.VectorType(F32, LANES)
_plane_memory, _border_memory = stack_memory(CROP_PLANE_BYTES + 2 * WIDEST_CROP), stack_memory(4)


@instructions
def _convert_strip(builder: Any, *arguments: Any) -> None:
    """Four vectors of columns from `start`, down all rows, with their factors in registers. They may overlap."""
    source, row_step, mirrored, target, rows, size, start, top, bottom, left, right = arguments[:11]
    affine, border, ahead, ahead_step = arguments[11:]

    def spread(value: Any) -> Any:
        return pick(builder, [builder.bitcast(value, ir.VectorType(value.type, 1))], [0] * LANES)

    scale, bias, outside = (
        spread(load(builder, address, F32)) for address in (affine, offset(builder, affine, PATTERN_VALUES, 4), border)
    )
    last, vectors = builder.sub(size, I64(LANES)), []
    for part in range(0, STRIP, LANES):
        column = smaller(builder, offset(builder, start, part), last)
        first = spread(builder.trunc(builder.sub(column, left), I32))
        places = builder.add(first, ir.Constant(first.type, list(range(LANES))))
        inside = builder.icmp_unsigned("<", places, spread(builder.trunc(builder.sub(right, left), I32)))
        own_scale = builder.select(inside, scale, ir.Constant(_FLOATS, [0.0] * LANES))
        vectors.append((column, own_scale, builder.select(inside, bias, outside)))

    def down(first: Any, end: Any, way: int) -> None:
        """Rows that are read forward (1) or backward (-1), or that are all border (0)."""
        with cgutils.for_range_slice(builder, first, end, I64(1)) as (row, _):
            emit_prefetch(builder, offset(builder, ahead, row, ahead_step))
            run, line = offset(builder, source, row, row_step), offset(builder, target, builder.mul(row, size), 4)
            for column, own_scale, own_bias in vectors:
                values = outside
                if way:
                    at = offset(builder, run, column if way > 0 else builder.sub(last, column))
                    levels = pick(builder, [load(builder, at, ir.VectorType(I8, LANES))], list(range(LANES))[::way])
                    values = builder.fadd(builder.fmul(builder.uitofp(levels, _FLOATS), own_scale), own_bias)
                store(builder, offset(builder, line, column, 4), values)

    down(I64(0), top, 0)
    with builder.if_else(builder.trunc(mirrored, ir.IntType(1))) as (backward, forward):
        with backward:
            down(top, bottom, -1)
        with forward:
            down(top, bottom, 1)
    down(bottom, rows, 0)


def crop(
    count: int,
    target: int,
    addresses: int,
    layout: int,
    columns: int,
    first: int,
    channels: int,
    affine: int,
    fill: int,
    fill_is_final: int,
) -> int:
    """The arguments and the result are those of `gather`. All images have one `layout`, whose planes have no gaps."""
    spare, border = _plane_memory() + WIDEST_CROP, _border_memory()
    height, width, plane_step = int64_at(layout)[0], int64_at(layout)[1], int64_at(layout)[4]
    area = height * width
    for sample in range(count):
        y, x = axis_at(columns, first + sample), axis_at(columns + AXIS_BYTES, first + sample)
        if not (fits(y, height) and fits(x, width) and LANES <= x.size <= WIDEST_CROP and area <= CROP_PLANE_BYTES):
            return sample
        ahead = image_ahead(addresses, sample, count, area * channels)
        (top, bottom), (left, right) = covered(y), covered(x)
        bottom = bottom if left < right else top
        row_step, mirrored = y.step * y.direction * width, x.step != x.direction
        corner = (y.start + y.step * y.shift) * width + x.start + x.step * x.shift - (x.size - 1) * mirrored
        upper, lower = corner + top * row_step, corner + (bottom - 1) * row_step
        for plane in range(channels):
            origin, own = int64_at(addresses)[sample] + plane * plane_step, affine + plane * 2 * PATTERN_BYTES
            # A run may reach into the next plane, but the memory beyond the image may not be mapped.
            before, after = (plane * area, (channels - 1 - plane) * area) if plane_step == area else (0, 0)
            if min(upper, lower) < -before or max(upper, lower) + x.size > area + after:
                copy_bytes(origin, spare, area)
                origin = spare
            level = uint8_at(fill + plane * PATTERN_BYTES)[0] * float32_at(own)[0] + float32_at(own)[PATTERN_VALUES]
            float32_at(border)[0] = float32_at(fill + plane * PATTERN_BYTES)[0] if fill_is_final else level
            for strip in range((x.size + STRIP - 1) // STRIP):
                _convert_strip(
                    origin + corner, row_step, mirrored, target, y.size, x.size, strip * STRIP,
                    top, bottom, left, right, own, border, ahead + plane * plane_step + strip * STRIP, width,
                )  # fmt: skip
            target += 4 * y.size * x.size
    return DONE
