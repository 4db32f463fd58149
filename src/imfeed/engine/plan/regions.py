"""The part of each image that a plan reads, and the plan for pixels that hold only such parts."""

from dataclasses import replace
from typing import cast

import numpy as np

from imfeed.core.ndarrays import Integers
from imfeed.engine.plan.stages import Axis, Numbers, Plan, Stage
from imfeed.runtime.kernels.codes import BICUBIC, BILINEAR, LANCZOS

_LEAST_SHRINKING = 2  # what is left to the resize after a reduced decode, so that its filter still decides the result
_MOST_REDUCTION = 8


def _windows(stage: Stage) -> tuple[Axis, Axis]:
    """The other borders may show any pixel of the window."""
    is_partly_shown = not stage.resampling and stage.border in ("none", "constant")
    return (stage.y.tightened(), stage.x.tightened()) if is_partly_shown else (stage.y, stage.x)


def _lowest(axis: Axis) -> Numbers:
    if isinstance(axis.step, int) and axis.step == 1:
        return axis.start
    return axis.start + (axis.step - 1) // 2 * (axis.length - 1)


def regions_read(plans: list[Plan], sizes: Integers, *, may_reduce: bool) -> Integers:
    """For each image: the top, left, bottom and right of all that the plans read, and how far it may be reduced."""
    regions = np.empty((len(plans), len(sizes), 5), np.int64)
    for own, plan in zip(regions, plans, strict=True):
        stage = cast(Stage, plan[0])
        for column, axis in enumerate(_windows(stage)):
            if resampling := stage.resampling:
                scaled = resampling.width if column else resampling.height
                axis = _under_the_filter(axis, scaled, resampling.kind, may_reduce)
            own[:, column] = _lowest(axis)
            own[:, column + 2] = own[:, column] + axis.length
        own[:, 4] = _reduction(stage) if may_reduce else 1
    if len(plans) > 1:
        regions[0] = np.where([0, 0, 1, 1, 0], regions.max(axis=0), regions.min(axis=0))
    union: Integers = regions[0]
    if any(cast(Stage, plan[0]).border == "constant" for plan in plans):  # a window may be empty, and lie anywhere
        union[:, :2] = np.clip(union[:, :2], 0, sizes - 1)
        union[:, 2:4] = np.clip(union[:, 2:4], union[:, :2] + 1, sizes)
    return union


def _under_the_filter(axis: Axis, scaled: Numbers, kind: Numbers, may_reduce: bool) -> Axis:
    """The part of the window that a crop after the resize needs."""
    if isinstance(axis.size, int) and isinstance(scaled, int) and axis.size == scaled:
        return axis
    step, first = axis.length / np.asarray(scaled), axis.shift + (axis.direction - 1) // 2 * (axis.size - 1)
    # At the window's edge all of a filter's taps lie to one side, and reduced pixels round both ends outwards.
    margin = np.maximum(step, 1) * (2 + 2 * (kind == BICUBIC) + 4 * (kind == LANCZOS) + may_reduce) + 2
    low = np.maximum(first * step - margin, 0).astype(np.int64)
    high = np.minimum((first + axis.size) * step + margin + 1, axis.length).astype(np.int64)
    return axis._replace(start=axis.start + axis.step * low, length=high - low)


def _reduction(stage: Stage) -> Numbers:
    if not stage.resampling or not np.isin(stage.resampling.kind, (BILINEAR, BICUBIC, LANCZOS)).all():
        return 1
    ratio = np.minimum(stage.y.length // stage.resampling.height, stage.x.length // stage.resampling.width)
    reduction: Integers = 1 << np.log2(np.clip(ratio // _LEAST_SHRINKING, 1, _MOST_REDUCTION)).astype(np.int64)
    return reduction


def on_parts(plan: Plan, parts: Integers) -> Plan:
    """The plan that gives the same from these `Pixels.parts` as this one does from whole images."""
    stage, reduction = cast(Stage, plan[0]), parts[:, 2]
    y, x = (axis._replace(start=axis.start - parts[:, column]) for column, axis in enumerate(_windows(stage)))
    if stage.resampling and reduction.max() > 1:
        (y, *down), (x, *across) = _reduced(y, reduction), _reduced(x, reduction)
        stage = replace(stage, resampling=stage.resampling._replace(insets=(*down, *across)))
    return (replace(stage, y=y, x=x), *plan[1:])


def _reduced(axis: Axis, reduction: Integers) -> tuple[Axis, Integers, Integers]:
    """The window of whole reduced pixels, and the eighths of its first and last that lie outside the true one."""
    low = _lowest(axis)
    first, end, is_forward = low // reduction, -(-(low + axis.length) // reduction), np.greater(axis.step, 0)
    below, above = 8 * low // reduction - 8 * first, 8 * end - 8 * (low + axis.length) // reduction
    window = axis._replace(start=np.where(is_forward, first, end - 1), length=end - first)
    return window, np.where(is_forward, below, above), np.where(is_forward, above, below)
