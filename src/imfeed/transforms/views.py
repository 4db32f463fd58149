"""Several augmentations of each sample."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from imfeed.core.arguments import as_tuple, flag
from imfeed.engine.plan.builder import PlanBuilder
from imfeed.engine.transform import Transform, Transforms, checked_transforms
from imfeed.runtime.draws import Draws
from imfeed.transforms.crops import crop_centre
from imfeed.transforms.parameters import size_pair

_CORNERS = ((0, 0), (0, 1), (1, 0), (1, 1), None)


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


@dataclass(frozen=True, repr=False)
class FiveCrop(Transform):
    """Make five views of `size`: the top left, top right, bottom left and bottom right corners, and the centre."""

    size: int | Sequence[int]

    def __post_init__(self) -> None:
        self._check("size", size_pair)

    def _views(self) -> tuple[tuple[Transform, ...], ...]:
        return tuple((_OneCrop(self, corner),) for corner in _CORNERS)

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        raise ValueError(f"{self!r} makes views, so it must stand directly in the list, with no others that do.")


@dataclass(frozen=True, repr=False)
class TenCrop(FiveCrop):
    """Make the views of `FiveCrop`, and then those of the mirrored image."""

    vertical_flip: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("vertical_flip", flag)

    def _views(self) -> tuple[tuple[Transform, ...], ...]:
        axes = None, "y" if self.vertical_flip else "x"
        return tuple((_OneCrop(self, corner, axis),) for axis in axes for corner in _CORNERS)


@dataclass(frozen=True, repr=False)
class _OneCrop(Transform):
    whole: FiveCrop
    corner: tuple[int, int] | None
    """Whether it lies at the bottom, and at the right. None is the centre."""
    flipped_axis: str | None = None

    def __repr__(self) -> str:
        return repr(self.whole)

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        height, width = as_tuple(self.whole.size)
        fits = (plan.height >= height) & (plan.width >= width)
        plan.require(fits, "is larger than the image", "Choose a smaller size, or put Resize before it.")
        if self.flipped_axis:
            plan.flip(self.flipped_axis, np.array(True))
        if self.corner is None:
            crop_centre(plan, height, width)
        else:
            plan.crop((plan.height - height) * self.corner[0], (plan.width - width) * self.corner[1], height, width)
