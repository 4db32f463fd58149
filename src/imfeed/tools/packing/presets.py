"""The geometry with which COCO-GAN's data sets are cut and scaled."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from imfeed.core.arguments import one_of
from imfeed.engine.plan.builder import PlanBuilder
from imfeed.formats.catalog.record_sets import RECORD_SETS
from imfeed.runtime.draws import Draws
from imfeed.transforms import CenterCrop, Resize, Transform
from imfeed.transforms.parameters import size_pair

_FACE_HEIGHT, _FACE_WIDTH = 218, 178


@dataclass(frozen=True, repr=False)
class FaceCrop(Transform):
    """A square of an aligned CelebA face, with its edges drawn from two inclusive ranges. Draws are keyed by this
    class's name, so renaming it would change what a seed packs."""

    side: int
    top: tuple[int, int]
    left: tuple[int, int]

    _is_random = True

    def __repr__(self) -> str:
        return "This preset"

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        aligned = np.logical_and(plan.height == _FACE_HEIGHT, plan.width == _FACE_WIDTH)
        # The drawn crops are also kept as folders of images, which must not be cut again.
        narrowest = min(self.side, _FACE_WIDTH - self.left[1])
        cut = (self.top[0] < self.top[1]) & (plan.height == self.side) & (plan.width >= narrowest)
        plan.require(
            aligned | cut & (plan.width <= self.side),
            f"cuts CelebA's aligned faces, which are {_FACE_HEIGHT}×{_FACE_WIDTH}",
            "Pack the folder img_align_celeba, or leave out the preset.",
        )
        top, left = (
            (low + draws.below(slot, high - low + 1)) * aligned
            for slot, (low, high) in enumerate((self.top, self.left))
        )
        plan.crop(top, left, self.side, np.minimum(self.side, plan.width - left))  # it may run off the right edge


@dataclass(frozen=True, repr=False)
class WholeSphere(Transform):
    """Refuses what is not equirectangular, such as a skybox's faces or a panorama that has lost its poles already."""

    def __repr__(self) -> str:
        return "This preset"

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        plan.require(
            100 * np.abs(plan.width - 2 * plan.height) <= 2 * plan.width,
            "takes equirectangular images, which are twice as wide as high",
            "To scale other images, leave out the preset and give only a size.",
        )


@dataclass(frozen=True, repr=False)
class InColour(Transform):
    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        plan.keep_channels(max(plan.channels, 3))


_FACE_CROPS = {
    "celeba": FaceCrop(128, top=(50, 50), left=(25, 25)),
    "celeba-syn-inward": FaceCrop(128, top=(25, 75), left=(0, 50)),
    "celeba-syn-outward": FaceCrop(150, top=(13, 41), left=(24, 37)),
}


def preset_size(preset: str, size: int | Sequence[int] | None) -> tuple[int, int]:
    """One number is the height, and the width follows in the preset's proportions."""
    height, width = RECORD_SETS[one_of("preset", preset, RECORD_SETS)].size
    if size is None:
        return height, width
    sides = size_pair("size", size)
    return sides if np.size(size) > 1 else (sides[0], sides[0] * width // height)


def preset_transforms(preset: str, size: tuple[int, int]) -> list[Transform]:
    height, width = size
    if preset == "mp3d":  # the 30 degrees around each pole come off: 64 rows of 384
        return [WholeSphere(), Resize((height + 2 * round(height / 4), width)), CenterCrop(size), InColour()]
    return [*([_FACE_CROPS[preset]] if preset in _FACE_CROPS else []), Resize(size), InColour()]
