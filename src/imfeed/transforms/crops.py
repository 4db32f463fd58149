"""Transforms that cut or extend the image."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from imfeed.core.arguments import as_tuple, flag, one_of
from imfeed.engine.plan.builder import PlanBuilder
from imfeed.engine.plan.stages import Numbers, shortfall
from imfeed.engine.transform import Transform
from imfeed.runtime.draws import Draws
from imfeed.transforms.bases import RandomTransform
from imfeed.transforms.parameters import PADDING_MODES, channel_values, four_sides, optional, pixel_count, size_pair


def _pad(plan: PlanBuilder, sides: Sequence[Numbers], mode: str = "constant", fill: Any = 0) -> None:
    if any(np.any(side) for side in sides):
        plan.pad(sides, mode, as_tuple(fill))


@dataclass(frozen=True, repr=False)
class Pad(Transform):
    """Extend the image on each side.

    Args:
        padding: One number, (left and right, top and bottom), or (left, top, right, bottom).
        fill: The colour of a constant border: on 0..255, or in normalised units after `Normalize`.
        padding_mode: `constant`, `edge`, `reflect` or `symmetric`.
    """

    padding: int | Sequence[int]
    fill: float | Sequence[float] = 0
    padding_mode: str = "constant"

    def __post_init__(self) -> None:
        self._check("padding", four_sides)
        self._check("fill", channel_values)
        self._check("padding_mode", one_of, PADDING_MODES)

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        _pad(plan, as_tuple(self.padding), self.padding_mode, self.fill)


@dataclass(frozen=True, repr=False)
class RandomCrop(RandomTransform):
    """Pad as `Pad` does, then cut out `size`, one number or (height, width), at a uniformly drawn place.

    With `pad_if_needed`, an image that is still too small gets the missing amount on both sides.
    """

    size: int | Sequence[int]
    padding: int | Sequence[int] | None = None
    pad_if_needed: bool = False
    fill: float | Sequence[float] = 0
    padding_mode: str = "constant"

    def __post_init__(self) -> None:
        self._check("size", size_pair)
        self._check("padding", optional(four_sides))
        self._check("pad_if_needed", flag)
        self._check("fill", channel_values)
        self._check("padding_mode", one_of, PADDING_MODES)

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        height, width = as_tuple(self.size)
        left, top, right, bottom = as_tuple(self.padding or (0, 0, 0, 0))
        if self.pad_if_needed:
            rows, columns = shortfall(height, plan.height + top + bottom), shortfall(width, plan.width + left + right)
            left, top, right, bottom = left + columns, top + rows, right + columns, bottom + rows
        _pad(plan, (left, top, right, bottom), self.padding_mode, self.fill)
        plan.require(
            (plan.height >= height) & (plan.width >= width),
            "is larger than the image, padding included",
            "Choose a smaller size, add padding, or set pad_if_needed=True.",
        )
        plan.crop(draws.below(0, plan.height - height + 1), draws.below(1, plan.width - width + 1), height, width)


@dataclass(frozen=True, repr=False)
class CenterCrop(Transform):
    """Cut out `size`, one number or (height, width), from the middle. A smaller image is padded with zeros."""

    size: int | Sequence[int]

    def __post_init__(self) -> None:
        self._check("size", size_pair)

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        height, width = as_tuple(self.size)
        rows, columns = shortfall(height, plan.height), shortfall(width, plan.width)
        _pad(plan, (columns // 2, rows // 2, (columns + 1) // 2, (rows + 1) // 2))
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
