"""The public way to write a transform. It is provisional, and may change in a later release."""

import itertools
from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from imfeed.core.arguments import one_of
from imfeed.core.ndarrays import Array, Bytes, Flags, Integers
from imfeed.engine.plan.builder import PlanBuilder
from imfeed.engine.plan.stages import Numbers
from imfeed.engine.transform import Transform
from imfeed.runtime.draws import Draws
from imfeed.transforms.parameters import PADDING_MODES, channel_values


class PlannedImages:
    """Many images at once. Each size or amount is one whole number for all, or an array with one for each."""

    def __init__(self, plan: PlanBuilder, draws: Draws) -> None:
        self._plan, self._draws, self._slots = plan, draws, itertools.count()

    @property
    def height(self) -> Numbers:
        return self._plan.height

    @property
    def width(self) -> Numbers:
        return self._plan.width

    def uniform(self, low: float = 0.0, high: float = 1.0) -> Array:
        """A draw for each image. Every call gives an independent one."""
        return self._draws.uniform(next(self._slots), low, high)

    def integers(self, bound: Numbers) -> Integers:
        """A draw from 0..bound-1 for each image."""
        bound = self._whole("bound", bound)
        self._plan.require((bound > 0) & (bound < 2**31), "draws from a range that is empty or too large")
        return self._draws.below(next(self._slots), bound)

    def crop(self, top: Numbers, left: Numbers, height: Numbers, width: Numbers) -> None:
        top, left, height, width = map(self._whole, ("top", "left", "height", "width"), (top, left, height, width))
        inside = (top >= 0) & (left >= 0) & (top + height <= self.height) & (left + width <= self.width)
        self._plan.require(inside & (height > 0) & (width > 0), "crops an empty box, or one outside the image")
        self._plan.crop(top, left, height, width)

    def pad(
        self, left: Numbers, top: Numbers, right: Numbers, bottom: Numbers, *, fill: Any = 0, mode: str = "constant"
    ) -> None:
        left, top, right, bottom = map(self._whole, ("left", "top", "right", "bottom"), (left, top, right, bottom))
        self._plan.require((left >= 0) & (top >= 0) & (right >= 0) & (bottom >= 0), "pads by a negative amount")
        self._plan.pad((left, top, right, bottom), one_of("mode", mode, PADDING_MODES), channel_values("fill", fill))

    def resize(self, height: Numbers, width: Numbers, interpolation: str = "bilinear") -> None:
        height, width = self._whole("height", height), self._whole("width", width)
        self._plan.require((height > 0) & (width > 0), "resizes to nothing")
        self._plan.resize(
            height, width, one_of("interpolation", interpolation, ("nearest", "bilinear", "bicubic", "lanczos"))
        )

    def flip(self, direction: str, where: bool | Flags = True) -> None:
        """Mirror the images for which `where` is true, `horizontal` or `vertical`."""
        axis = "x" if one_of("direction", direction, ("horizontal", "vertical")) == "horizontal" else "y"
        if np.asarray(where).dtype != bool or np.shape(where) not in ((), (len(self._draws),)):
            raise TypeError("where must be True, False or an array of those, such as images.uniform() < 0.5.")
        self._plan.flip(axis, np.broadcast_to(where, len(self._draws)))

    def map(self, fn: Callable[[Bytes, np.random.Generator], Any]) -> None:
        """Run `fn(image, rng)` on each image, as `Map` does."""
        seeds = self._draws.words(next(self._slots)).tolist()
        self._plan.apply(lambda index, image: fn(image, np.random.Generator(np.random.PCG64(seeds[index]))))

    def _whole(self, name: str, value: Any) -> Numbers:
        values = np.asarray(value)
        if values.dtype.kind not in "iu" or values.shape not in ((), (len(self._draws),)):
            raise TypeError(
                f"{name} must be a whole number, or an array with one for each image, but is {values.dtype} of shape "
                f"{values.shape}. Round it, as in np.rint({name}).astype(int)."
            )
        return values.astype(np.int64) if values.ndim else int(values)


class CustomTransform(Transform):
    """Subclass it and write `plan`. Its operations are fused with those of the other transforms. Provisional.

    Draws are keyed by the subclass's name and the order of the calls, so changing either changes them.
    """

    _is_random = True

    @abstractmethod
    def plan(self, images: PlannedImages) -> None:
        """Say what happens to the images. It may be called for none, and must make the same calls every time."""

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        self.plan(PlannedImages(plan, draws))
