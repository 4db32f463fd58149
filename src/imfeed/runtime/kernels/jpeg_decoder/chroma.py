"""Step 7: interpolate subsampled colours and convert to RGB, a row at a time, in libjpeg's arithmetic."""

from typing import Any

from imfeed.runtime.kernels.jpeg_decoder.vectors import (
    HALF_BYTES,
    INTS,
    SHORTS,
    multiply_high,
    multiply_pairs,
    pack_bytes,
    pack_shorts,
    widened_bytes,
)
from imfeed.runtime.kernels.jpeg_decoder.words import set16, u16
from imfeed.runtime.kernels.memory import I16, helper, instructions, load, offset, pick, store


def _all(builder: Any, value: Any) -> Any:
    return pick(builder, [builder.insert_element(SHORTS(0), builder.trunc(value, I16), I16(0))], [0] * 16)


@instructions
def _blend_rows(builder: Any, near: Any, far: Any, line: Any) -> None:
    store(builder, line, builder.add(builder.mul(widened_bytes(builder, near), SHORTS(3)), widened_bytes(builder, far)))


@instructions
def _round_line(builder: Any, line: Any, target: Any, bias: Any) -> None:
    values = builder.add(load(builder, line, SHORTS), _all(builder, bias))
    store(builder, target, builder.trunc(builder.lshr(values, SHORTS(2)), HALF_BYTES))


@instructions
def _double_line(builder: Any, line: Any, target: Any, left_bias: Any, right_bias: Any) -> None:
    middle = builder.mul(load(builder, line, SHORTS), SHORTS(3))
    left, right = (
        builder.lshr(
            builder.add(builder.add(middle, load(builder, offset(builder, line, at), SHORTS)), _all(builder, bias)),
            SHORTS(4),
        )
        for at, bias in ((-2, left_bias), (2, right_bias))
    )
    store(builder, target, builder.or_(left, builder.shl(right, SHORTS(8))))


@helper
def upsample_row(
    source: int, pitch: int, rows: int, columns: int, y: int, tall: int, wide: int, line: int, target: int
) -> None:
    """Row `y` of the result, from a plane of this many rows and columns: the triangle filter, rounding by turns."""
    near = source + (y >> tall - 1) * pitch
    far = near if tall == 1 else source + min(max((y >> 1) + (y & 1) * 2 - 1, 0), rows - 1) * pitch
    for x in range(0, columns, 16):
        _blend_rows(near + x, far + x, line + 2 * x)
    set16(line, -2, u16(line, 0))
    set16(line, 2 * columns, u16(line, 2 * columns - 2))
    for x in range(0, columns, 16):
        if wide == 1:
            _round_line(line + 2 * x, target + x, 1 + (y & 1))
        else:
            _double_line(line + 2 * x, target + 2 * x, 4 * tall, 9 - tall)


@instructions
def to_rgb(builder: Any, first: Any, plane: Any) -> None:
    """Sixteen pixels of three planes, in place."""
    planes = [offset(builder, first, number, plane) for number in range(3)]
    y, cb, cr = (widened_bytes(builder, each) for each in planes)
    cb, cr = (builder.sub(each, SHORTS(128)) for each in (cb, cr))

    def times(value: Any, fraction: int) -> Any:
        doubled = multiply_high(builder, builder.add(value, value), SHORTS(fraction))
        return builder.ashr(builder.add(doubled, SHORTS(1)), SHORTS(1))

    halves = []
    for start in (0, 4):
        pairs = pick(builder, [cb, cr], [start + i + j + k for i in (0, 8) for j in range(4) for k in (0, 16)])
        half = multiply_pairs(builder, pairs, SHORTS([-22554, 18734] * 8))
        halves.append(builder.ashr(builder.add(half, INTS(1 << 15)), INTS(16)))
    red = builder.add(builder.add(y, cr), times(cr, 26345))
    green = builder.add(builder.sub(y, cr), pack_shorts(builder, *halves))
    blue = builder.add(builder.add(y, builder.add(cb, cb)), times(cb, -14942))
    for address, values in zip(planes, (red, green, blue), strict=True):
        store(builder, address, pick(builder, [pack_bytes(builder, values, values)], [*range(8), *range(16, 24)]))
