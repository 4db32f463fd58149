"""Transforms that rearrange the image without changing its size."""

from dataclasses import dataclass

from imfeed.engine.plan.builder import PlanBuilder
from imfeed.runtime.draws import Draws
from imfeed.transforms.bases import RandomTransform, WithProbability


@dataclass(frozen=True, repr=False)
class RandomHorizontalFlip(WithProbability):
    """Swap left and right, with probability `p`."""

    p: float = 0.5

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        plan.flip("x", self._applies(draws))


@dataclass(frozen=True, repr=False)
class RandomVerticalFlip(WithProbability):
    """Swap top and bottom, with probability `p`."""

    p: float = 0.5

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        plan.flip("y", self._applies(draws))


@dataclass(frozen=True, repr=False)
class RandomRoll(RandomTransform):
    """Turn a cylindrical panorama: a circular shift along the width, uniform over the width."""

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        plan.roll(draws.below(0, plan.width))
