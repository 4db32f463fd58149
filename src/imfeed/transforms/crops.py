"""Transforms that cut or extend the image."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from imfeed.core.arguments import as_tuple, flag, one_of, real_number
from imfeed.engine.plan.builder import PlanBuilder
from imfeed.engine.plan.moves import Size
from imfeed.engine.plan.stages import Numbers, as_numbers, clamp, shortfall
from imfeed.engine.transform import Transform
from imfeed.runtime.draws import Draws
from imfeed.transforms.bases import RandomTransform
from imfeed.transforms.fills import Fill, checked_fill, image_fill
from imfeed.transforms.parameters import (
    PADDING_MODES,
    four_sides,
    optional,
    pair,
    pixel_count,
    positive_range,
    size_pair,
)


def pad(plan: PlanBuilder, sides: Sequence[Numbers], mode: str = "constant", fill: Any = 0) -> None:
    """Negative sides are cut off first."""
    if any(np.any(side < 0) for side in sides):
        left, top, right, bottom = (as_numbers(np.maximum(-side, 0)) for side in sides)
        height, width = plan.height - top - bottom, plan.width - left - right
        plan.require((height > 0) & (width > 0), "would cut off everything", "Choose a less negative padding.")
        plan.crop(top, left, height, width)
        sides = [as_numbers(np.maximum(side, 0)) for side in sides]
    if any(np.any(side) for side in sides):
        plan.pad(sides, mode, image_fill(plan, fill) or (0,))


def pad_to(plan: PlanBuilder, size: Size, top: Numbers, left: Numbers, fill: Any, mode: str = "constant") -> None:
    """Put the image at `top` and `left` of a frame of this size."""
    sides = left, top, size[1] - plan.width - left, size[0] - plan.height - top
    if any(np.any(side) or not np.size(side) for side in sides):  # a plan for no samples is to show the padding
        plan.pad(sides, mode, image_fill(plan, fill) or (0,))
    plan.crop(0, 0, *size)  # cuts nothing, but a size that all samples share is one number again


def _flag_or_end(name: str, value: Any) -> bool | str:
    if isinstance(value, str) and value != "end":
        raise ValueError(f'{name} must be True, False or "end", but is {value!r}.')
    return value if isinstance(value, str) else flag(name, value)


@dataclass(frozen=True, repr=False)
class Pad(Transform):
    """Extend the image on each side.

    Args:
        padding: One number, (left and right, top and bottom), or (left, top, right, bottom). Negative ones cut.
        fill: The colour of a constant border: on 0..255, or in normalised units after `Normalize`.
        padding_mode: `constant`, `edge`, `reflect` or `symmetric`.
    """

    padding: int | Sequence[int]
    fill: Fill = 0
    padding_mode: str = "constant"

    def __post_init__(self) -> None:
        self._check("padding", four_sides)
        self._check("fill", checked_fill)
        self._check("padding_mode", one_of, PADDING_MODES)

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        pad(plan, as_tuple(self.padding), self.padding_mode, self.fill)


@dataclass(frozen=True, repr=False)
class RandomZoomOut(RandomTransform):
    """With probability `p`, put the image at a uniformly drawn place of a larger frame, whose colour is `fill`.

    Both sides grow by one factor, which is uniform on `side_range`.
    """

    fill: Fill = 0
    side_range: Sequence[float] = (1.0, 4.0)
    p: float = 0.5

    def __post_init__(self) -> None:
        self._check("fill", checked_fill)
        self._check("side_range", positive_range)
        self._check("side_range", pair, 1)
        self._check("p", real_number, 0, 1)

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        factors = np.where(draws.chance(0, self.p), draws.uniform(1, *self.side_range), 1)
        height, width = as_numbers(plan.height * factors), as_numbers(plan.width * factors)
        top, left = draws.below(2, height - plan.height), draws.below(3, width - plan.width)
        pad_to(plan, (height, width), top, left, self.fill)


@dataclass(frozen=True, repr=False)
class RandomCrop(RandomTransform):
    """Pad as `Pad` does, then cut out `size`, one number or (height, width), at a uniformly drawn place.

    With `pad_if_needed=True`, an image that is still too small gets the missing amount on both sides. With `"end"`, it
    gets that amount once, at the right and the bottom.
    """

    size: int | Sequence[int]
    padding: int | Sequence[int] | None = None
    pad_if_needed: bool | str = False
    fill: Fill = 0
    padding_mode: str = "constant"

    def __post_init__(self) -> None:
        self._check("size", size_pair)
        self._check("padding", optional(four_sides))
        self._check("pad_if_needed", _flag_or_end)
        self._check("fill", checked_fill)
        self._check("padding_mode", one_of, PADDING_MODES)

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        height, width = as_tuple(self.size)
        left, top, right, bottom = as_tuple(self.padding or (0, 0, 0, 0))
        if self.pad_if_needed is True:
            rows, columns = shortfall(height, plan.height + top + bottom), shortfall(width, plan.width + left + right)
            left, top, right, bottom = left + columns, top + rows, right + columns, bottom + rows
        pad(plan, (left, top, right, bottom), self.padding_mode, self.fill)
        if self.pad_if_needed == "end":  # cutting first spares a resize the pixels that are cut off
            crop_at_random(plan, draws, clamp(plan.height, height), clamp(plan.width, width))
            pad_to(plan, (height, width), 0, 0, self.fill, self.padding_mode)
            return
        plan.require(
            (plan.height >= height) & (plan.width >= width),
            "is larger than the image, padding included",
            "Choose a smaller size, add padding, or set pad_if_needed=True.",
        )
        crop_at_random(plan, draws, height, width)


def crop_at_random(plan: PlanBuilder, draws: Draws, height: Numbers, width: Numbers) -> None:
    plan.crop(draws.below(0, plan.height - height + 1), draws.below(1, plan.width - width + 1), height, width)


@dataclass(frozen=True, repr=False)
class CenterCrop(Transform):
    """Cut out `size`, one number or (height, width), from the middle. A smaller image is padded with zeros."""

    size: int | Sequence[int]

    def __post_init__(self) -> None:
        self._check("size", size_pair)

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        crop_or_pad_centre(plan, self.size)


def crop_or_pad_centre(plan: PlanBuilder, size: Any, mode: str = "constant", fill: Any = 0) -> None:
    height, width = size
    rows, columns = shortfall(height, plan.height), shortfall(width, plan.width)
    pad(plan, (columns // 2, rows // 2, (columns + 1) // 2, (rows + 1) // 2), mode, fill)
    crop_centre(plan, height, width)


def crop_centre(plan: PlanBuilder, height: int, width: int) -> None:
    plan.crop(_half(plan.height - height), _half(plan.width - width), height, width)


def _half(spare: Numbers) -> Numbers:
    """Half, with ties going to the even number, as torchvision's `round` has it."""
    return spare // 2 + (spare % 4 == 3)


@dataclass(frozen=True, repr=False)
class Crop(Transform):
    """Cut the same rectangle out of every image. It must lie inside the image."""

    top: int
    left: int
    height: int
    width: int

    def __post_init__(self) -> None:
        for field, least in (("top", 0), ("left", 0), ("height", 1), ("width", 1)):
            self._check(field, pixel_count, least)

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        inside = (self.top + self.height <= plan.height) & (self.left + self.width <= plan.width)
        plan.require(inside, "reaches outside the image", "Choose a smaller rectangle, or put Pad before it.")
        plan.crop(self.top, self.left, self.height, self.width)
