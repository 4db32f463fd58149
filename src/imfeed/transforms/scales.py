"""Transforms that resize to a drawn scale, and keep the aspect ratio."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from imfeed.core.arguments import as_tuple
from imfeed.core.ndarrays import Array
from imfeed.engine.plan.builder import MAX_SIDE, PlanBuilder
from imfeed.engine.plan.stages import as_numbers
from imfeed.runtime.draws import Draws
from imfeed.transforms.bases import RandomTransform
from imfeed.transforms.parameters import optional, pixel_count, positive_range, size_pair
from imfeed.transforms.resizing import check_filter, filter_of


def _scale(plan: PlanBuilder, factors: Array, kind: str) -> None:
    """Sides are rounded down, but not to 0."""
    height, width = (as_numbers(np.clip(side * factors, 1, MAX_SIDE + 1)) for side in (plan.height, plan.width))
    plan.resize(height, width, kind)


def _lengths(name: str, value: Any) -> tuple[int, ...]:
    lengths = tuple(pixel_count(name, each, 1) for each in (value if isinstance(value, range) else as_tuple(value)))
    if not lengths:
        raise ValueError(f"{name} is empty. Give one number, or a list to draw from.")
    return lengths


@dataclass(frozen=True, repr=False)
class RandomResize(RandomTransform):
    """Scale the shorter side to a length that is uniform from `min_size` up to, but without, `max_size`."""

    min_size: int
    max_size: int
    interpolation: Any = "bilinear"
    antialias: bool | None = True

    def __post_init__(self) -> None:
        self._check("min_size", pixel_count, 1)
        self._check("max_size", pixel_count, self.min_size + 1)
        check_filter(self)

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        drawn, short = (
            self.min_size + draws.below(0, self.max_size - self.min_size),
            np.minimum(plan.height, plan.width),
        )
        plan.resize(drawn * plan.height // short, drawn * plan.width // short, filter_of(self))


@dataclass(frozen=True, repr=False)
class RandomShortestSize(RandomTransform):
    """Scale the shorter side to one of the lengths in `min_size`, or less where the longer would exceed `max_size`."""

    min_size: int | Sequence[int]
    max_size: int | None = None
    interpolation: Any = "bilinear"
    antialias: bool | None = True

    def __post_init__(self) -> None:
        self._check("min_size", _lengths)
        self._check("max_size", optional(pixel_count), 1)
        check_filter(self)

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        lengths = np.array(self.min_size)
        factors = lengths[draws.below(0, len(lengths))] / np.minimum(plan.height, plan.width)
        if self.max_size is not None:
            factors = np.minimum(factors, self.max_size / np.maximum(plan.height, plan.width))
        _scale(plan, factors, filter_of(self))


@dataclass(frozen=True, repr=False)
class ScaleJitter(RandomTransform):
    """Scale by the factor that fits the image inside `target_size`, times one that is uniform on `scale_range`.

    `target_size` is one number or, as in torchvision, (width, height).
    """

    target_size: int | Sequence[int]
    scale_range: tuple[float, float] = (0.1, 2.0)
    interpolation: Any = "bilinear"
    antialias: bool | None = True

    def __post_init__(self) -> None:
        self._check("target_size", size_pair)
        self._check("scale_range", positive_range)
        check_filter(self)

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        width, height = as_tuple(self.target_size)
        fitting = np.minimum(height / plan.height, width / plan.width)
        _scale(plan, fitting * draws.uniform(0, *self.scale_range), filter_of(self))
