"""Several augmentations of each sample, and how a list that has them or mixes is taken apart."""

from dataclasses import dataclass
from typing import NamedTuple

from imfeed.draws import Draws, Keys, key, keys_for
from imfeed.plan import PlanBuilder
from imfeed.transforms._base import Transform, Transforms, checked_transforms, plan_transforms
from imfeed.transforms._color import Normalize
from imfeed.transforms._mixing import mixings_in


@dataclass(frozen=True, repr=False, init=False)
class Views(Transform):
    """Make `image` a tuple, with one independently drawn array for each list of transforms, from a single read.

    Transforms before it are drawn once and shared by all views. Those after it are drawn for each view.
    """

    views: tuple[tuple[Transform, ...], ...]

    def __init__(self, *views: Transforms) -> None:
        if not views:
            raise ValueError("Views needs at least one list of transforms, as in Views([...], [...]).")
        object.__setattr__(self, "views", tuple(map(checked_transforms, views)))

    def __repr__(self) -> str:
        return f"Views({', '.join(str(list(view)) for view in self.views)})"

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        raise ValueError("Views can stand only once, and directly in the list of transforms.")


class Chain(NamedTuple):
    """The transforms that make one view."""

    shared: tuple[Transform, ...]
    own: tuple[Transform, ...] = ()
    view: int | None = None
    """None where the list has no Views."""

    @property
    def transforms(self) -> tuple[Transform, ...]:
        return self.shared + self.own

    def plan(self, builder: PlanBuilder, keys: Keys) -> PlanBuilder:
        plan_transforms(self.shared, builder, keys)
        return plan_transforms(self.own, builder, keys_for(keys, key("view", self.view or 0))) if self.own else builder


def taken_apart(transforms: Transforms) -> tuple[list[Chain], Transform | None]:
    """A chain for each view, and the transform that mixes samples afterwards, if there is one."""
    listed, mixing = checked_transforms(transforms), None
    # Normalize may follow the mixing, since it gives the same before it.
    last = max((i for i, transform in enumerate(listed) if not isinstance(transform, Normalize)), default=None)
    if last is not None and mixings_in(listed[last]):
        listed, mixing = listed[:last] + listed[last + 1 :], listed[last]
    for at, transform in enumerate(listed):
        if isinstance(transform, Views):
            return [Chain(listed[:at], own + listed[at + 1 :], i) for i, own in enumerate(transform.views)], mixing
    return [Chain(listed)], mixing
