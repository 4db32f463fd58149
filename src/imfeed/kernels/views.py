"""Images as kernels see them: an address with strides, and one axis of a plan's row."""

from typing import NamedTuple

from imfeed.kernels.memory import helper, int32_at, int64_at

AXIS_BYTES = 24
ROW_BYTES = 2 * AXIS_BYTES


class View(NamedTuple):
    """The first value of an image and the bytes from one row, column and channel to the next, of either sign."""

    address: int
    row: int
    column: int
    channel: int


class Axis(NamedTuple):
    """See `imfeed.plan.stages.Axis`."""

    start: int
    step: int
    length: int
    shift: int
    direction: int
    size: int


@helper
def axis_at(address: int) -> Axis:
    values = int32_at(address)
    # Adding 0 widens to 64 bits.
    return Axis(values[0] + 0, values[1] + 0, values[2] + 0, values[3] + 0, values[4] + 0, values[5] + 0)


@helper
def fits(axis: Axis, extent: int) -> bool:
    """Whether the axis's window lies within a source of that extent."""
    last = axis.start + axis.step * (axis.length - 1)
    return axis.length == 0 or (axis.length > 0 and 0 <= axis.start < extent and 0 <= last < extent)


@helper
def window_of(address: int, layout: int, y: Axis, x: Axis) -> View:
    """The view from the window's first pixel, running the window's way. `layout` is a row of Pixels.layouts."""
    values = int64_at(layout)
    row, column = values[2], values[3]
    return View(address + y.start * row + x.start * column, row * y.step, column * x.step, values[4])
