"""Transforms that rotate, shear, scale and translate the image within its frame."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from imfeed.core.arguments import as_tuple, flag, real_number
from imfeed.core.ndarrays import Array
from imfeed.engine.plan.builder import PlanBuilder
from imfeed.engine.plan.stages import Numbers, Step, as_numbers, shortfall
from imfeed.engine.transform import Transform, Unabridged
from imfeed.runtime.draws import Draws
from imfeed.runtime.kernels import operations
from imfeed.transforms.bases import RandomTransform
from imfeed.transforms.fills import Fill, checked_fill, image_fill
from imfeed.transforms.parameters import interpolation_name, optional, pair, positive_range, span

WARPS = {"nearest": operations.WARP_NEAREST, "bilinear": operations.WARP_BILINEAR, "bicubic": operations.WARP_BICUBIC}


def check_warp(transform: Transform) -> None:
    transform._check("interpolation", interpolation_name, tuple(WARPS))
    transform._check("fill", checked_fill)


def warp_parameters(plan: PlanBuilder, inverse: Sequence[Any], centre: Sequence[Any], shift: Sequence[Any]) -> Array:
    """The parameters of a warp about `centre`, followed by `shift`. Both are (x, y) from the corner.

    `inverse` is the 2×2 matrix from the result to the source, row by row.
    """
    a, b, d, e = inverse
    x, y = 0.5 - centre[0] - shift[0], 0.5 - centre[1] - shift[1]
    c, f = a * x + b * y + (centre[0] - 0.5), d * x + e * y + (centre[1] - 0.5)
    return np.stack(np.broadcast_arrays(a, b, c, d, e, f, plan.height, plan.width, 0, 0), axis=1)


def warp(plan: PlanBuilder, operation: Numbers, parameters: Array, fill: Any, reach: int = 0) -> None:
    """`reach` is for the samples whose operation is a blur."""
    plan.require(plan.height * plan.width < 2**31, "takes images of fewer than 2**31 pixels")
    colour = image_fill(plan, fill)
    plan.warp(Step(operation, parameters, colour and plan.colour("fill", colour), (reach, reach)))


@dataclass(frozen=True, repr=False)
class RandomRotation(RandomTransform):
    """Rotate the image anticlockwise by a uniformly drawn angle.

    Args:
        degrees: (low, high), or one number `x` for (-x, x).
        interpolation: `nearest`, `bilinear` or `bicubic`. torchvision's and Pillow's constants serve too.
        expand: Enlarge the frame to hold the whole image. Sizes then differ, so a later transform must even them.
        center: The (x, y) to rotate about, from the top left corner. By default the middle.
        fill: The colour beyond the image: on 0..255, or in normalised units after `Normalize`.
    """

    degrees: float | Sequence[float]
    interpolation: Any = "nearest"
    expand: bool = False
    center: Sequence[float] | None = None
    fill: Fill = 0

    def __post_init__(self) -> None:
        self._check("degrees", span, 0)
        self._check("expand", flag)
        self._check("center", optional(pair))
        check_warp(self)
        if self.expand and self.center:
            raise ValueError("RandomRotation's expand=True needs a turn about the middle. Leave out center.")

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        low, high = as_tuple(self.degrees)
        degrees = draws.uniform(0, low, high)
        height, width = plan.height, plan.width
        rows, columns = (
            _rotated_size(height, width, low if low == high else degrees) if self.expand else (height, width)
        )
        cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
        centre, shift = self.center or (width / 2, height / 2), ((columns - width) / 2, (rows - height) / 2)
        parameters = warp_parameters(plan, (cos, -sin, sin, cos), centre, shift)
        if self.expand:  # a warp works in place, so its frame must hold both the source and the result
            plan.pad((0, 0, shortfall(columns, width), shortfall(rows, height)), "constant", (0,))
        warp(plan, WARPS[self.interpolation], parameters, self.fill)
        if self.expand:
            plan.crop(0, 0, rows, columns)


def _rotated_size(height: Numbers, width: Numbers, degrees: Any) -> tuple[Numbers, Numbers]:
    """Each side grows by whole pixels at both ends, unless the rotation is a multiple of 90 degrees."""
    cos, sin = np.abs(np.cos(np.radians(degrees))), np.abs(np.sin(np.radians(degrees)))

    def rotated(side: Numbers, other: Numbers) -> Numbers:
        extent = side * cos + other * sin
        grown = np.maximum(side + 2 * np.ceil((extent - side) / 2 - 1e-4), 1)
        return as_numbers(np.where(degrees % 90 == 0, np.rint(extent), grown))

    return rotated(height, width), rotated(width, height)


@dataclass(frozen=True, repr=False)
class RandomRotate90(RandomTransform):
    """With probability `p`, make 0, 1, 2 or 3 quarter turns, all equally likely. An odd number swaps the sides."""

    p: float = 1.0

    def __post_init__(self) -> None:
        self._check("p", real_number, 0, 1)

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        turns, height, width = draws.below(1, 4) * draws.chance(0, self.p), plan.height, plan.width
        is_square = isinstance(height, int) and isinstance(width, int) and height == width
        growth = 0 if is_square else (width - height) * (turns % 2)
        rows, columns = height + growth, width - growth
        cos, sin = np.array([[1, 0, -1, 0], [0, 1, 0, -1]])[:, turns]
        centre, shift = (width / 2, height / 2), (-growth / 2, growth / 2)
        parameters = warp_parameters(plan, (cos, -sin, sin, cos), centre, shift)
        if not is_square:  # as for RandomRotation's expand
            plan.pad((0, 0, shortfall(columns, width), shortfall(rows, height)), "constant", (0,))
        warp(plan, np.where(turns, operations.WARP_NEAREST, operations.NOTHING), parameters, None)
        if not is_square:
            plan.crop(0, 0, rows, columns)


@dataclass(frozen=True, repr=False)
class RandomAffine(RandomTransform):
    """Shear, rotate clockwise, scale and shift the image, each by a uniformly drawn amount.

    Args:
        degrees: (low, high), or one number `x` for (-x, x).
        translate: The largest shifts as shares of (width, height). Shifts are whole pixels.
        scale: (low, high).
        shear: Degrees along the width, as for `degrees`; or four numbers, with a range along the height as well.
        interpolation: `nearest`, `bilinear` or `bicubic`. torchvision's and Pillow's constants serve too.
        fill: The colour beyond the image: on 0..255, or in normalised units after `Normalize`.
        center: The (x, y) that stays in place before the shift, from the top left corner. By default the middle.
    """

    degrees: float | Sequence[float]
    translate: Sequence[float] | None = None
    scale: Sequence[float] | None = None
    shear: float | Sequence[float] | None = None
    interpolation: Any = "nearest"
    fill: Fill = 0
    center: Sequence[float] | None = None

    def __post_init__(self) -> None:
        self._check("degrees", span, 0)
        self._check("translate", optional(pair), 0, 1)
        self._check("scale", optional(positive_range))
        self._check("shear", optional(_shears))
        self._check("center", optional(pair))
        check_warp(self)

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        across, down = self.translate or (0, 0)
        shears = (*as_tuple(self.shear or (0, 0)), 0, 0)
        angle = np.radians(draws.uniform(0, *as_tuple(self.degrees)))
        shift = (
            np.rint(draws.uniform(1, -across, across) * plan.width),
            np.rint(draws.uniform(2, -down, down) * plan.height),
        )
        scale = draws.uniform(3, *(self.scale or (1, 1)))
        p, q = (_slope(draws.uniform(slot, *ends)) for slot, ends in ((4, shears[:2]), (5, shears[2:4])))
        # Undo the scale and the rotation, then the shear along the height, then the one along the width.
        cos, sin = np.cos(angle) / scale, np.sin(angle) / scale
        d, e = q * cos - sin, q * sin + cos
        centre = self.center or (plan.width / 2, plan.height / 2)
        parameters = warp_parameters(plan, (cos + p * d, sin + p * e, d, e), centre, shift)
        warp(plan, WARPS[self.interpolation], parameters, self.fill)


def _slope(degrees: Array) -> Array:
    """The tangent, clipped so that a right angle does not overflow float32."""
    slope: Array = np.clip(np.tan(np.radians(degrees)), -1e6, 1e6)
    return slope


def _shears(name: str, value: Any) -> Unabridged:
    ends = as_tuple(value)
    parts = (ends[:2], ends[2:]) if len(ends) == 4 else (value,)
    return Unabridged(end for part in parts for end in span(name, part, 0, -180, 180))
