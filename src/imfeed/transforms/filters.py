"""Convolution filters: blur and sharpness."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from imfeed.core.arguments import as_tuple
from imfeed.core.ndarrays import Array
from imfeed.engine.plan.builder import PlanBuilder
from imfeed.engine.plan.stages import Step
from imfeed.runtime.draws import Draws
from imfeed.runtime.kernels import operations
from imfeed.transforms.bases import RandomTransform, WithProbability
from imfeed.transforms.parameters import bounded_number, pixel_count, positive_range
from imfeed.transforms.tones import adjust

_CUTOFF_SIGMAS = 5  # farther out, all weights together are below a millionth


@dataclass(frozen=True, repr=False)
class GaussianBlur(RandomTransform):
    """Blur the image, reflected at its edges.

    Args:
        kernel_size: One odd number, or (width, height).
        sigma: The standard deviation in pixels: a range to draw it from uniformly, or one number.
    """

    kernel_size: int | Sequence[int]
    sigma: float | Sequence[float] = (0.1, 2.0)

    def __post_init__(self) -> None:
        self._check("kernel_size", _odd_sides)
        self._check("sigma", _sigma_range)

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        low, high = as_tuple(self.sigma)
        columns, rows = (min(side // 2, math.ceil(_CUTOFF_SIGMAS * high)) for side in as_tuple(self.kernel_size))
        sigma = draws.uniform(0, low, high)[:, np.newaxis]
        weights = np.hstack([_half_gaussian(sigma, rows), _half_gaussian(sigma, columns)])
        plan.in_place(Step(operations.BLUR, weights, reach=(rows, columns)))


def _sigma_range(name: str, value: object) -> tuple[float, ...]:
    ends = as_tuple(value)
    return positive_range(name, ends * 2 if len(ends) == 1 else value)


def _odd_sides(name: str, value: object) -> tuple[int, int]:
    sides = [pixel_count(name, side, 1) for side in as_tuple(value)]
    if len(sides) not in (1, 2) or not all(side % 2 for side in sides):
        raise ValueError(f"{name} must be one odd number, or (width, height), both odd, but is {value!r}.")
    return sides[0], sides[-1]


def _half_gaussian(sigma: Array, radius: int) -> Array:
    distances = np.minimum(np.arange(radius + 1), 2 * _CUTOFF_SIGMAS * sigma) / sigma
    weights = np.exp(-0.5 * distances**2) * (distances <= _CUTOFF_SIGMAS)
    normalised: Array = weights / (2 * weights.sum(axis=1, keepdims=True) - 1)
    return normalised


@dataclass(frozen=True, repr=False)
class RandomAdjustSharpness(WithProbability):
    """Change the sharpness, with probability `p`. A factor of 0 smooths, 1 changes nothing and 2 sharpens."""

    sharpness_factor: float
    p: float = 0.5

    def __post_init__(self) -> None:
        self._check("sharpness_factor", bounded_number, 0)
        super().__post_init__()

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        adjust(plan, self._applies(draws), operations.SHARPNESS, self.sharpness_factor)
