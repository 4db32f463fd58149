"""Transforms that hold others. A member's random draws are the same as if it were in the list itself."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from imfeed.core.arguments import as_tuple
from imfeed.core.ndarrays import Integers
from imfeed.engine.plan.builder import PlanBuilder
from imfeed.engine.transform import Transform, Unabridged, checked_transforms, plan_members
from imfeed.runtime.draws import Draws
from imfeed.transforms.bases import RandomTransform, WithProbability
from imfeed.transforms.parameters import bounded_number, optional


def _members(name: str, value: Any) -> tuple[Transform, ...]:
    if not isinstance(value, Sequence) or isinstance(value, str):
        raise TypeError(f"{name} must be a list of transforms, but is {value!r}.")
    if not value:
        raise ValueError(f"{name} is empty. Give at least one transform.")
    checked_transforms(value)
    return tuple(value)


@dataclass(frozen=True, repr=False)
class Compose(Transform):
    """The transforms, one after another. It means the same as listing them, and draws the same."""

    transforms: Sequence[Transform]

    def __post_init__(self) -> None:
        self._check("transforms", _members)
        object.__setattr__(self, "_is_random", any(member._is_random for member in self.transforms))

    def _flattened(self) -> tuple[Transform, ...]:
        return checked_transforms(self.transforms)

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        plan_members(self.transforms, plan, draws)


@dataclass(frozen=True, repr=False)
class RandomApply(WithProbability):
    """All of the transforms with probability `p`, and otherwise none."""

    transforms: Sequence[Transform]
    p: float = 0.5

    def __post_init__(self) -> None:
        self._check("transforms", _members)
        super().__post_init__()

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        branches = [partial(plan_members, members, plan, draws) for members in ((), self.transforms)]
        plan.branch(self._branches_taken(draws), branches)

    def _mixings(self) -> list[Any]:
        return self.transforms[0]._mixings() if len(self.transforms) == 1 else []

    def _branches_taken(self, draws: Draws) -> Integers:
        return self._applies(draws).astype(np.int64)


@dataclass(frozen=True, repr=False)
class RandomChoice(RandomTransform):
    """One of the transforms for each sample. `p` gives their weights, which are equal by default."""

    transforms: Sequence[Transform]
    p: Sequence[float] | None = None

    def __post_init__(self) -> None:
        self._check("transforms", _members)
        self._check("p", optional(lambda name, p: Unabridged(bounded_number(name, each, 0) for each in as_tuple(p))))
        if self.p is not None and (len(self.p) != len(self.transforms) or not sum(self.p)):
            raise ValueError(
                f"RandomChoice's p must hold a weight for each of its {len(self.transforms)} transforms, "
                f"not all 0, but is {self.p}."
            )

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        branches = [partial(plan_members, (member,), plan, draws) for member in self.transforms]
        plan.branch(self._branches_taken(draws), branches)

    def _mixings(self) -> list[Any]:
        found = [member._mixings() for member in self.transforms]
        return [mixing for each in found for mixing in each] if all(found) else []

    def _branches_taken(self, draws: Draws) -> Integers:
        ends = np.cumsum(self.p or [1] * len(self.transforms))
        return np.searchsorted(ends / ends[-1], draws.uniform(0), side="right")
