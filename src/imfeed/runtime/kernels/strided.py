"""Images as kernels see them: an address with strides, and one axis of a plan's row."""

from typing import NamedTuple

from imfeed.runtime.kernels.memory import helper, int64_at

COLUMN_BYTES = 16
AXIS_BYTES = 6 * COLUMN_BYTES


class Strided(NamedTuple):
    """The first value of an image and the bytes from one row, column and channel to the next, of either sign."""

    address: int
    row: int
    column: int
    channel: int


class AxisRow(NamedTuple):
    """See `imfeed.engine.plan.stages.Axis`."""

    start: int
    step: int
    length: int
    shift: int
    direction: int
    size: int


@helper
def number_at(column: int, sample: int) -> int:
    """A sample's value in a plan. A column is an address and a mask: all ones for an array, 0 for a shared value."""
    entry = int64_at(column)
    value: int = int64_at(entry[0])[sample & entry[1]]
    return value


@helper
def axis_at(columns: int, sample: int) -> AxisRow:
    return AxisRow(
        number_at(columns, sample),
        number_at(columns + COLUMN_BYTES, sample),
        number_at(columns + 2 * COLUMN_BYTES, sample),
        number_at(columns + 3 * COLUMN_BYTES, sample),
        number_at(columns + 4 * COLUMN_BYTES, sample),
        number_at(columns + 5 * COLUMN_BYTES, sample),
    )


@helper
def fits(axis: AxisRow, extent: int) -> bool:
    """Whether the axis's window lies within a source of that extent."""
    last = axis.start + axis.step * (axis.length - 1)
    return axis.length == 0 or (axis.length > 0 and 0 <= axis.start < extent and 0 <= last < extent)


@helper
def covered(axis: AxisRow) -> tuple[int, int]:
    """The outputs that fall inside the window, as a range."""
    first = -axis.shift if axis.direction > 0 else axis.shift - axis.length + 1
    return min(max(first, 0), axis.size), min(max(first + axis.length, 0), axis.size)


@helper
def window_of(address: int, layout: int, y: AxisRow, x: AxisRow) -> Strided:
    """The view from the window's first pixel, running the window's way. `layout` is a row of Pixels.layouts."""
    values = int64_at(layout)
    row, column = values[2], values[3]
    return Strided(address + y.start * row + x.start * column, row * y.step, column * x.step, values[4])
