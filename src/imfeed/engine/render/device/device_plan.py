"""Which stages a device can run, and their numbers in the form that its renderers read."""

from dataclasses import fields
from typing import NamedTuple, TypeGuard

import numpy as np

from imfeed.core.ndarrays import Array, Integers
from imfeed.engine.plan.stages import AnyStage, Axis, Numbers, Stage

BORDERS = ("none", "constant", "edge", "wrap", "reflect", "symmetric")
_SUPPORTED_FIELDS = ("y", "x", "channels", "scale", "bias", "border", "fill", "fill_is_final", "normalises", "names")
_OUT_OF_BOUNDS = "A plan reaches outside its image. This is a fault in imfeed."


def is_gather(stage: AnyStage) -> TypeGuard[Stage]:
    """Whether the stage only moves and scales pixels, to one size. Any other field that is set rules it out."""
    if type(stage) is not Stage or stage.border not in BORDERS or not all(isinstance(side, int) for side in stage.size):
        return False
    others = (getattr(stage, field.name) for field in fields(stage) if field.name not in _SUPPORTED_FIELDS)
    return all(value is None or value is False or (isinstance(value, tuple) and not value) for value in others)


class Gather(NamedTuple):
    """What all samples of a stage share."""

    height: int
    width: int
    channels: int
    border: str
    fill_is_final: bool
    dtype: str
    moves_nothing: bool
    """Each output is the image of the same number, whole."""


def packed(
    stage: Stage, shape: tuple[int, ...], samples: Integers | None, count: int, dtype: str
) -> tuple[Gather, Array, Array]:
    """The settings, table and parameters of a stage that reads `samples`, or else the first, of N×H×W×C images.

    The table has a column for each sample: its image's number, then the first five numbers of the y and the x axis.
    The parameters are a row each for scale, bias and fill. The kernel checks no bounds, so they are checked here.
    """
    chosen = np.arange(count) if samples is None else samples
    fits = _fits(stage.y, shape[1], stage.border) and _fits(stage.x, shape[2], stage.border)
    if not (fits and chosen.min() >= 0 and chosen.max() < shape[0] and max(shape) < 1 << 31):
        raise RuntimeError(_OUT_OF_BOUNDS)
    if 1 < shape[3] < stage.channels:
        raise RuntimeError(f"A plan does not fit images of {shape[3]} channels. This is a fault in imfeed.")
    table = np.empty((11, count), np.int32)
    numbers: tuple[Numbers, ...] = (chosen, *stage.y[:5], *stage.x[:5])
    for row, number in zip(table, numbers, strict=True):
        row[:] = number
    precision = np.float64 if dtype == "float64" else np.float32
    parameters = np.array([stage.scale, stage.bias, stage.fill or (0,) * stage.channels], precision)
    whole = samples is None and _is_whole(stage.y, shape[1]) and _is_whole(stage.x, shape[2])
    height, width = map(int, stage.size)
    return Gather(height, width, stage.channels, stage.border, stage.fill_is_final, dtype, whole), table, parameters


def _fits(axis: Axis, side: int, border: str) -> bool:
    def spans(first: Numbers, step: Numbers, length: Numbers, limit: Numbers) -> Array:
        last = first + step * (length - 1)
        return np.asarray((length > 0) & (first >= 0) & (first < limit) & (last >= 0) & (last < limit))

    valid = spans(axis.start, axis.step, axis.length, side)
    if border == "constant":  # an empty window shows nothing but fill
        valid = valid | (axis.length == 0)
    if border == "none":
        valid = valid & spans(axis.shift, axis.direction, axis.size, axis.length)
    return bool(valid.all())


def _is_whole(axis: Axis, side: int) -> bool:
    return all(isinstance(number, int) for number in axis) and axis == Axis.whole(side)
