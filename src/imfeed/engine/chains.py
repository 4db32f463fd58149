"""A list of transforms, taken apart into a chain for each view and the mixing that follows them."""

from typing import NamedTuple

from imfeed.engine.plan.builder import PlanBuilder
from imfeed.engine.transform import Transform, Transforms, checked_transforms, plan_transforms
from imfeed.runtime.draws import Keys, key, keys_for


class Chain(NamedTuple):
    """The transforms that make one view."""

    shared: tuple[Transform, ...]
    own: tuple[Transform, ...] = ()
    view: int | None = None
    """None where the list has no Views."""
    bucket: tuple[int, int] | None = None
    """The size that the loader's `buckets` give these samples."""

    @property
    def transforms(self) -> tuple[Transform, ...]:
        return self.shared + self.own

    def plan(self, builder: PlanBuilder, keys: Keys) -> PlanBuilder:
        builder.bucket = self.bucket
        plan_transforms(self.shared, builder, keys)
        return plan_transforms(self.own, builder, keys_for(keys, key("view", self.view or 0))) if self.own else builder


def taken_apart(transforms: Transforms) -> tuple[list[Chain], Transform | None]:
    """A chain for each view, and the transform that mixes samples afterwards, if there is one."""
    listed, mixing = checked_transforms(transforms), None
    # Normalize may follow the mixing, since it gives the same before it.
    last = max((i for i, transform in enumerate(listed) if not transform._normalises), default=None)
    if last is not None and listed[last]._mixings():
        listed, mixing = listed[:last] + listed[last + 1 :], listed[last]
    for at, transform in enumerate(listed):
        if views := transform._views():
            return [Chain(listed[:at], own + listed[at + 1 :], i) for i, own in enumerate(views)], mixing
    return [Chain(listed)], mixing
