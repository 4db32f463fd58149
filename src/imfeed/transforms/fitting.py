"""Transforms that bring an image to a size without distorting it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from imfeed.core.arguments import as_tuple, one_of
from imfeed.engine.plan.builder import PlanBuilder
from imfeed.engine.plan.stages import as_numbers
from imfeed.engine.transform import Transform
from imfeed.runtime.draws import Draws
from imfeed.transforms.crops import crop_at_random, crop_centre, pad_to
from imfeed.transforms.fills import Fill, checked_fill
from imfeed.transforms.parameters import size_pair
from imfeed.transforms.resizing import check_filter, filter_of


def _scale(plan: PlanBuilder, factor: Any, kind: str) -> None:
    height, width = (as_numbers(np.maximum(np.rint(side * factor), 1)) for side in (plan.height, plan.width))
    plan.resize(height, width, kind)


@dataclass(frozen=True, repr=False)
class Letterbox(Transform):
    """Scale the image to fit inside `size`, one number or (height, width), and pad the rest with `fill`.

    `pad` is `center` for equal borders, or `end` for borders at the right and the bottom.
    """

    size: int | Sequence[int]
    fill: Fill = 0
    pad: str = "center"
    interpolation: Any = "bilinear"
    antialias: bool | None = True

    def __post_init__(self) -> None:
        self._check("size", size_pair)
        self._check("fill", checked_fill)
        self._check("pad", one_of, ("center", "end"))
        check_filter(self)

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        height, width = as_tuple(self.size)
        _scale(plan, np.minimum(height / plan.height, width / plan.width), filter_of(self))
        top, left = ((height - plan.height) // 2, (width - plan.width) // 2) if self.pad == "center" else (0, 0)
        pad_to(plan, (height, width), top, left, self.fill)


@dataclass(frozen=True, repr=False)
class ToBucket(Transform):
    """Scale the image to cover the size that the loader's `buckets` give its batch, and cut off the rest.

    `crop` is `random` for a uniformly drawn place, or `center`.
    """

    crop: str = "random"
    interpolation: Any = "bilinear"
    antialias: bool | None = True

    def __post_init__(self) -> None:
        self._check("crop", one_of, ("random", "center"))
        check_filter(self)
        object.__setattr__(self, "_is_random", self.crop == "random")

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        if plan.bucket is None:
            raise ValueError(f"{self!r} takes its size from a loader. Pass Loader(buckets=[(height, width), ...]).")
        height, width = plan.bucket
        _scale(plan, np.maximum(height / plan.height, width / plan.width), filter_of(self))
        if self.crop == "random":
            crop_at_random(plan, draws, height, width)
        else:
            crop_centre(plan, height, width)
