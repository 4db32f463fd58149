"""Transforms of intensities, as medical, satellite and microscope images need them. They give floats."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from imfeed.core.arguments import as_tuple, flag
from imfeed.engine.plan.builder import PlanBuilder
from imfeed.engine.plan.stages import Step
from imfeed.engine.transform import Transform
from imfeed.runtime.draws import Draws
from imfeed.runtime.kernels import operations
from imfeed.transforms.bases import RandomTransform
from imfeed.transforms.erasing import normal_quantiles
from imfeed.transforms.parameters import bounded_number, channel_values


@dataclass(frozen=True, repr=False)
class IntensityWindow(Transform):
    """Map the stored levels `low`..`high` to 0..1, and clip the rest. Each is one number, or one for each channel.

    Afterwards white is 1, so later fills and thresholds are on 0..1.
    """

    low: float | Sequence[float]
    high: float | Sequence[float]

    _makes_floats = True

    def __post_init__(self) -> None:
        self._check("low", channel_values)
        self._check("high", channel_values)
        low, high = as_tuple(self.low), as_tuple(self.high)
        if (len(low) != len(high) and 1 not in (len(low), len(high))) or np.greater_equal(low, high).any():
            raise ValueError(f"IntensityWindow needs a high above each low, but has low {low} and high {high}.")

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        plan.window(plan.per_channel("low", as_tuple(self.low)), plan.per_channel("high", as_tuple(self.high)))


@dataclass(frozen=True, repr=False)
class Standardize(Transform):
    """Give each image mean 0 and standard deviation 1, or with `per_channel` each of its channels.

    One that is all of one value becomes 0. Afterwards fills are in these units, as they are after `Normalize`.
    """

    per_channel: bool = False

    _makes_floats = True

    def __post_init__(self) -> None:
        self._check("per_channel", flag)

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        plan.standardize(per_channel=self.per_channel)


@dataclass(frozen=True, repr=False)
class GaussianNoise(RandomTransform):
    """Add normal noise to every value. `mean` and `sigma` are shares of white, or normalised units after `Normalize`.

    `clip` keeps the result between black and white, so it must be false after `Normalize`.
    """

    mean: float = 0.0
    sigma: float = 0.1
    clip: bool = True

    _makes_floats = True

    def __post_init__(self) -> None:
        self._check("mean", bounded_number)
        self._check("sigma", bounded_number, 0)
        self._check("clip", flag)

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        if self.clip and plan.units.white is None:
            raise ValueError(
                f"{self!r} clips to black and white, which normalising has done away with. Pass clip=False."
            )
        seeds = [draws.below(slot, 1 << 24) for slot in range(2)]  # float32 holds 24 bits
        parameters = np.stack(np.broadcast_arrays(self.mean, self.sigma, *seeds), axis=1)
        plan.to_floats()
        plan.in_place(Step(operations.NOISE, parameters, table=normal_quantiles(1 << 16)))
        if self.clip:
            plan.white()
            plan.clip()
