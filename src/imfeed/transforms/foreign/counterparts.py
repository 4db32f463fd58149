"""Transforms that only translations need, and that so have no public name."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from imfeed.core.ndarrays import Array
from imfeed.engine.plan.builder import PlanBuilder
from imfeed.engine.plan.stages import Blend, as_numbers, shortfall
from imfeed.engine.transform import Transform
from imfeed.runtime.draws import Draws
from imfeed.transforms.bases import RandomTransform
from imfeed.transforms.crops import crop_or_pad_centre, pad
from imfeed.transforms.mixing import CutMix
from imfeed.transforms.resizing import drawn_filter


@dataclass(frozen=True, repr=False)
class Identity(Transform):
    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        pass


@dataclass(frozen=True, repr=False)
class RGB(Transform):
    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        plan.require_colours()
        plan.keep_channels(3)


@dataclass(frozen=True, repr=False)
class ToFloats(Transform):
    """Afterwards fills and thresholds are in the floats' own units: on 0..1 with `scale`, and otherwise as stored."""

    scale: bool = True

    _makes_floats = True

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        if self.scale:
            plan.to_floats()
            plan.units = plan.units._replace(white=1, dtype=None)
        else:
            plan.normalize((plan.units.white or 1,), (0,))


@dataclass(frozen=True, repr=False)
class CenterCropOrPad(Transform):
    size: tuple[int, int]
    fill: Any
    padding_mode: str

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        crop_or_pad_centre(plan, self.size, self.padding_mode, self.fill)


@dataclass(frozen=True, repr=False)
class RandomCropOrPad(CenterCropOrPad, RandomTransform):
    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        height, width = self.size
        spare = plan.height - height, plan.width - width
        down, across = (draws.below(slot, as_numbers(np.abs(each) + 1)) for slot, each in enumerate(spare))
        rows, columns = shortfall(height, plan.height), shortfall(width, plan.width)
        top, left = np.minimum(down, rows), np.minimum(across, columns)
        pad(plan, (left, top, columns - left, rows - top), self.padding_mode, self.fill)
        plan.crop(down - top, across - left, height, width)


@dataclass(frozen=True, repr=False)
class ResizeKeepRatio(Transform):
    """Scale to cover `size`, or with `longest=1` to fit inside it, and maybe change the scale and the aspect."""

    size: tuple[int, int]
    interpolation: str
    longest: float = 0
    random_scale_prob: float = 0
    random_scale_range: tuple[float, float] = (0.85, 1.05)
    random_scale_area: bool = False
    random_aspect_prob: float = 0
    random_aspect_range: tuple[float, float] = (0.9, 1.11)

    def __post_init__(self) -> None:
        is_random = self.random_scale_prob or self.random_aspect_prob or self.interpolation == "random"
        object.__setattr__(self, "_is_random", bool(is_random))

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        ratios = plan.height / self.size[0], plan.width / self.size[1]
        ratio = np.maximum(*ratios) * self.longest + np.minimum(*ratios) * (1 - self.longest)
        scale: Any = 1
        aspect: Any = 1
        if self.random_scale_prob:
            scale = np.where(draws.chance(0, self.random_scale_prob), draws.uniform(1, *self.random_scale_range), 1)
            scale = scale**-0.5 if self.random_scale_area else scale
        if self.random_aspect_prob:
            logarithm = draws.uniform(3, *map(math.log, self.random_aspect_range))
            aspect = np.exp(logarithm * draws.chance(2, self.random_aspect_prob) / 2)
        sides = plan.height * (scale / aspect) / ratio, plan.width * (scale * aspect) / ratio
        height, width = (as_numbers(np.maximum(np.rint(side), 1)) for side in sides)
        plan.resize(height, width, drawn_filter(self.interpolation, draws, 4))


@dataclass(frozen=True, repr=False)
class TimmCutMix(CutMix):
    """With `minmax`, each side is a uniform share of the image's, and the rectangle lies inside it. Without, labels
    get the drawn share, however much of the rectangle hangs over the edge."""

    minmax: tuple[float, float] | None = None

    def _blend(self, share: Array, draws: Draws, height: int, width: int) -> Blend:
        if self.minmax is None:
            return super()._blend(share, draws, height, width)._replace(label_share=share)
        spans = []
        for slot, side in ((3, height), (5, width)):
            low, high = (int(side * end) for end in self.minmax)
            length = low + draws.below(slot, high - low)
            spans.append((start := draws.below(slot + 1, side - length + 1), start + length))
        (top, bottom), (left, right) = spans
        pasted = (bottom - top) * (right - left) / (height * width)
        return Blend(np.ones(len(share)), np.stack([top, left, bottom, right], axis=1), 1 - pasted)
