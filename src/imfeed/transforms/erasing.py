"""Transforms that paint over a rectangle."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from imfeed.core.arguments import as_tuple, flag, one_of, real_number, whole_number
from imfeed.core.ndarrays import Array
from imfeed.engine.plan.builder import PlanBuilder
from imfeed.engine.plan.stages import Hole, Numbers, clamp
from imfeed.engine.transform import Unabridged
from imfeed.runtime.draws import Draws
from imfeed.transforms.bases import RandomTransform
from imfeed.transforms.boxes import random_boxes
from imfeed.transforms.parameters import channel_values, pair, positive_range, size_pair

_NOISE_LEVELS = 4096
_MOST_RECTANGLES = 100


def _colour_or_random(name: str, value: Any) -> str | tuple[float, ...]:
    return one_of(name, value, ("random", "random_color")) if isinstance(value, str) else channel_values(name, value)


def _counts(name: str, value: Any) -> int | Unabridged:
    ends = [int(real_number(name, whole_number(name, end, 1), 1, _MOST_RECTANGLES)) for end in as_tuple(value)]
    if len(ends) not in (1, 2) or ends[0] > ends[-1]:
        raise ValueError(f"{name} must be one number, or (low, high) with low <= high, but is {value!r}.")
    return ends[0] if ends[0] == ends[-1] else Unabridged(ends)


@functools.cache
def normal_quantiles(count: int) -> Array:
    from statistics import NormalDist

    return np.array(list(map(NormalDist().inv_cdf, ((np.arange(count) + 0.5) / count).tolist())))


def _erase(plan: PlanBuilder, draws: Draws, box: Sequence[Numbers], name: str, value: Any) -> None:
    """`box` is the top, left, height and width. Uses slot 5."""
    top, left, height, width = box
    if isinstance(value, str):
        levels = np.arange(256.0) if plan.units.eight_bit else np.linspace(0, 1, _NOISE_LEVELS)
        levels = levels if plan.units.dtype else normal_quantiles(_NOISE_LEVELS)
        palette = np.tile(levels, (plan.channels, 1))
        plan.erase(Hole(top, left, height, width, palette, draws.words(5), is_plain=value == "random_color"))
    else:
        plan.erase(Hole(top, left, height, width, np.array(plan.colour(name, value))[:, np.newaxis]))


@dataclass(frozen=True, repr=False)
class RandomErasing(RandomTransform):
    """Paint over a random rectangle, with probability `p`. If ten tries find none that fits, the image stays.

    Args:
        scale: The range of the rectangle's share of the area.
        ratio: The range of its height over its width. The logarithm is uniform.
        value: Its colour: on 0..255, or in normalised units after `Normalize`. `"random"` gives noise, which is
            standard normal after `Normalize` and on `augment`'s floats, and otherwise uniform from black to white.
            `"random_color"` gives all of the rectangle one such value for each channel.
        inplace: Has no effect: the source is never written to.
        count: The number of rectangles, or (low, high) to draw it from. Their areas are divided by it.
    """

    p: float = 0.5
    scale: tuple[float, float] = (0.02, 0.33)
    ratio: tuple[float, float] = (0.3, 3.3)
    value: float | Sequence[float] | str = 0.0
    inplace: bool = False
    count: int | tuple[int, int] = field(default=1, kw_only=True)

    def __post_init__(self) -> None:
        self._check("p", real_number, 0, 1)
        self._check("scale", pair, 0, 1)
        self._check("ratio", positive_range)
        self._check("value", _colour_or_random)
        self._check("inplace", flag)
        self._check("count", _counts)
        if self.scale[0] > self.scale[1]:
            raise ValueError(f"RandomErasing's scale must be (low, high) with low <= high, but is {self.scale}.")

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        applies, image, ends = draws.chance(0, self.p), (plan.width, plan.height), as_tuple(self.count)
        counts = ends[0] + draws.below(6, ends[1] - ends[0] + 1) if len(ends) > 1 else ends[0]
        for number in range(ends[-1]):
            own, erased = draws.of_part(number) if number else draws, np.flatnonzero(applies & (number < counts))
            width, height, _ = random_boxes(own, erased, image, self.scale, self.ratio, margin=1, parts=counts)
            top, left = own.below(1, plan.height - height + 1), own.below(4, plan.width - width + 1)
            _erase(plan, own, (top, left, height, width), "value", self.value)


@dataclass(frozen=True, repr=False)
class Cutout(RandomTransform):
    """Paint over a rectangle of `size`, one number or (height, width), with probability `p`.

    As in DeVries and Taylor's paper, its centre is uniform over the pixels, so it may hang over the edge. `fill` is
    as `RandomErasing`'s value: after `Normalize`, 0 is the mean colour.
    """

    size: int | Sequence[int]
    p: float = 1.0
    fill: float | Sequence[float] | str = 0

    def __post_init__(self) -> None:
        self._check("size", size_pair)
        self._check("p", real_number, 0, 1)
        self._check("fill", _colour_or_random)

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        erased = draws.chance(0, self.p)

        def extent(slot: int, length: int, side: Numbers) -> tuple[Numbers, Numbers]:
            start = draws.below(slot, side) - length // 2
            return clamp(start, side), (clamp(start + length, side) - clamp(start, side)) * erased

        rows, columns = as_tuple(self.size)
        (top, height), (left, width) = extent(1, rows, plan.height), extent(2, columns, plan.width)
        _erase(plan, draws, (top, left, height, width), "fill", self.fill)
