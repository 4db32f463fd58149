"""Transforms that rearrange the image without changing its size."""

from dataclasses import dataclass

from imfeed.core.arguments import real_number
from imfeed.engine.plan.builder import PlanBuilder
from imfeed.engine.transform import Transform
from imfeed.runtime.draws import Draws


@dataclass(frozen=True, repr=False)
class RandomHorizontalFlip(Transform):
    """Swap left and right, with probability `p`."""

    p: float = 0.5

    _is_random = True

    def __post_init__(self) -> None:
        self._check("p", real_number, 0, 1)

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        plan.flip("x", draws.chance(0, self.p))


@dataclass(frozen=True, repr=False)
class RandomVerticalFlip(Transform):
    """Swap top and bottom, with probability `p`."""

    p: float = 0.5

    _is_random = True

    def __post_init__(self) -> None:
        self._check("p", real_number, 0, 1)

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        plan.flip("y", draws.chance(0, self.p))


@dataclass(frozen=True, repr=False)
class RandomRoll(Transform):
    """Turn a cylindrical panorama: a circular shift along the width, uniform over the width."""

    _is_random = True

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        plan.roll(draws.below(0, plan.width))
