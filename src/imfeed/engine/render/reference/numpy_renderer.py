"""The renderer in plain NumPy, one image at a time. It defines what a plan means: the kernels must agree."""

from collections.abc import Sequence

import numpy as np

from imfeed.core.ndarrays import Array, Flags, Integers
from imfeed.engine.plan.stages import AnyStage, Axis, InPlace, Numbers, Plan, normalises
from imfeed.engine.render.output import Output, stored_as
from imfeed.engine.render.reference.numpy_in_place import random_bits, with_steps_applied
from imfeed.engine.render.reference.numpy_resize import resized
from imfeed.runtime.kernels.codes import FILTERS


def render(plan: Plan, images: Sequence[Array], output: Output) -> Array:
    """Render H×W×C images, whose rows in the plan are numbered from 0."""
    rendered = []
    for index, image in enumerate(images):
        for stage in plan[:-1]:
            image = render_stage(stage, index, image, to_float=normalises((stage,)))
        image = render_stage(plan[-1], index, image, to_float=output.dtype != "uint8")
        rendered.append(image.transpose(2, 0, 1) if output.planar else image)
    return np.ascontiguousarray(stored_as(np.stack(rendered), output.dtype))


def render_stage(stage: AnyStage, index: int, image: Array, to_float: bool) -> Array:
    if isinstance(stage, InPlace):
        own = (
            step._replace(
                operation=_of_sample(step.operation, index), parameters=step.parameters[index % len(step.parameters)]
            )
            for step in stage.steps
        )
        return with_steps_applied(image, own, stage.colours)
    image = image[..., np.minimum(np.arange(stage.channels), image.shape[2] - 1)]
    if image.dtype.kind != "f" and (stage.filters_floats or (to_float and not stage.resampling)):
        image = image.astype(np.float32)
    y, x = (Axis(*(_of_sample(value, index) for value in axis)) for axis in (stage.y, stage.x))
    if stage.resampling:
        height, width, *insets = (
            _of_sample(each, index) for each in (*stage.resampling[1:3], *stage.resampling.insets)
        )
        window = image[np.ix_(*(axis.start + axis.step * np.arange(int(axis.length)) for axis in (y, x)))]
        image = resized(window, FILTERS[_of_sample(stage.resampling.kind, index)], height, width, insets)
        y, x = y._replace(start=0, step=1, length=height), x._replace(start=0, step=1, length=width)
    rows, rows_inside = _source_positions(y, stage.border)
    columns, columns_inside = _source_positions(x, stage.border)
    result = np.zeros((len(rows_inside), len(columns_inside), stage.channels), image.dtype)
    result[np.ix_(rows_inside, columns_inside)] = image[np.ix_(rows, columns)]
    border = ~np.outer(rows_inside, columns_inside)
    if stage.border == "constant" and not stage.fill_is_final:
        result[border] = stage.fill
    if to_float:
        precision = np.float64 if image.dtype == np.float64 else np.float32
        result = result.astype(precision) * np.array(stage.scale, precision) + np.array(stage.bias, precision)
    if stage.fill_is_final:
        result[border] = stage.fill
    for hole in stage.holes:
        top, left, height, width, pattern = (_of_sample(value, index) for value in (*hole[:4], hole.pattern))
        sides = (1, 1) if hole.is_plain else (height, width)
        result[top : top + height, left : left + width] = _painted(*sides, hole.palette, pattern)
    return result


def _painted(height: int, width: int, palette: Array, pattern: int) -> Array:
    """Each pixel has a random word for every four channels, and each of those 16 bits of it."""
    channels, entries = palette.shape
    groups = -(-channels // 4)
    picks = np.dstack(list(random_bits(pattern, groups * height * width).reshape(groups, height, width, 4)))
    picks = picks[..., :channels] & entries - 1
    values: Array = palette[np.arange(channels), picks]
    return values


def _source_positions(axis: Axis, border: str) -> tuple[Integers, Flags]:
    """The source pixels that one sample's outputs show, and which outputs show one."""
    start, step, length, shift, direction, size = map(int, axis)
    positions = shift + direction * np.arange(size)
    inside = (positions >= 0) & (positions < length)
    if border in ("none", "constant"):
        return start + step * positions[inside], inside
    margin = int(np.abs(positions).max())
    extended = np.pad(np.arange(length), margin, mode=border)  # type: ignore[call-overload]
    return start + step * extended[positions + margin], np.ones(size, bool)


def _of_sample(value: Numbers, index: int) -> int:
    return value if isinstance(value, int) else int(value[index])
