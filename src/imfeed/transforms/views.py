"""Several augmentations of each sample."""

from dataclasses import dataclass

from imfeed.engine.plan.builder import PlanBuilder
from imfeed.engine.transform import Transform, Transforms, checked_transforms
from imfeed.runtime.draws import Draws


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

    def _views(self) -> tuple[tuple[Transform, ...], ...]:
        return self.views

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        raise ValueError("Views can stand only once, and directly in the list of transforms.")
