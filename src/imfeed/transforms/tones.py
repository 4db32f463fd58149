"""Transforms that map each colour channel's levels, for a share of the samples."""

from dataclasses import dataclass

import numpy as np

from imfeed.core.arguments import real_number, whole_number
from imfeed.core.ndarrays import Flags
from imfeed.engine.plan.builder import PlanBuilder
from imfeed.engine.plan.stages import Step
from imfeed.runtime.draws import Draws
from imfeed.runtime.kernels import operations
from imfeed.transforms.bases import WithProbability
from imfeed.transforms.parameters import bounded_number


def adjust(plan: PlanBuilder, where: Flags, operation: int, amount: float = 0) -> None:
    """An operation on levels from black to white, by the same amount for all the samples that get it."""
    plan.white()  # raises after Normalize
    plan.in_place(Step(np.where(where, operation, operations.NOTHING), np.array([[amount]])))


@dataclass(frozen=True, repr=False)
class RandomInvert(WithProbability):
    """Swap black and white, with probability `p`."""

    p: float = 0.5

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        adjust(plan, self._applies(draws), operations.INVERT)


@dataclass(frozen=True, repr=False)
class RandomSolarize(WithProbability):
    """Invert the levels from `threshold` up, with probability `p`. It is in stored units, as fills are."""

    threshold: float
    p: float = 0.5

    def __post_init__(self) -> None:
        self._check("threshold", bounded_number, 0)
        super().__post_init__()

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        white = plan.white()
        if self.threshold > white or (white >= 255 and 0 < self.threshold < 1):
            meant = self.threshold * white if self.threshold < 1 else self.threshold / 255 * white
            advice = f" Write threshold={meant:.5g}." * (meant <= white)
            raise ValueError(f"{self} works on pixels on 0..{white:g} here.{advice}")
        adjust(plan, self._applies(draws), operations.SOLARIZE, plan.as_pixel_value(self.threshold))


@dataclass(frozen=True, repr=False)
class RandomPosterize(WithProbability):
    """Keep the highest `bits` bits of each level, 0 to 8, with probability `p`."""

    bits: int
    p: float = 0.5

    def __post_init__(self) -> None:
        self._check("bits", whole_number)
        real_number("RandomPosterize's bits", self.bits, 0, 8)
        super().__post_init__()

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        plan.require_few_levels()
        adjust(plan, self._applies(draws), operations.POSTERIZE, self.bits)


@dataclass(frozen=True, repr=False)
class RandomAutocontrast(WithProbability):
    """Stretch each channel so that it runs from black to white, with probability `p`."""

    p: float = 0.5

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        adjust(plan, self._applies(draws), operations.AUTOCONTRAST)


@dataclass(frozen=True, repr=False)
class RandomEqualize(WithProbability):
    """Flatten each channel's histogram, with probability `p`."""

    p: float = 0.5

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        plan.require_few_levels()
        adjust(plan, self._applies(draws), operations.EQUALIZE)
