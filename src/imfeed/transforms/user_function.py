"""The user's own functions as transforms."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from imfeed.core.ndarrays import Bytes
from imfeed.engine.plan.builder import PlanBuilder
from imfeed.engine.sample_function import apply_to_samples
from imfeed.engine.transform import Transform
from imfeed.runtime.draws import Draws
from imfeed.transforms.bases import RandomTransform

_CALLS = {"torchvision": "transform(PIL.Image.fromarray(image))", "albumentations": 'transform(image=image)["image"]'}


@dataclass(frozen=True, repr=False)
class Map(RandomTransform):
    """Run `fn(image, rng)` on each image.

    It gets an H×W×C uint8 array that it may change, and a NumPy generator keyed to the seed, the epoch and the sample.
    It returns a uint8 image of any size, with 1, 3 or 4 channels. Deep pixels come and go in their stored type, or as
    float32 after `IntensityWindow`. Several threads may call it at once, and a Loader tries it when it is made. Its
    exception keeps its type, and names the sample. Targets stay as they are, so with those it must not move pixels.
    """

    fn: Callable[[Bytes, np.random.Generator], Any]

    def __post_init__(self) -> None:
        if not callable(self.fn):
            raise TypeError(f"Map takes a function of (image, rng), but got {self.fn!r}.")
        library = type(self.fn).__module__.partition(".")[0]
        if isinstance(self.fn, Transform):
            raise TypeError(f"{self.fn!r} needs no Map. Put it in the list itself.")
        if library in _CALLS:
            raise TypeError(
                f"Map calls fn(image, rng), which {library}'s {type(self.fn).__name__} does not take. "
                f"Write Map(lambda image, rng: {_CALLS[library]}). Its draws are repeatable only if seeded from rng."
            )

    def __repr__(self) -> str:
        return f"Map({getattr(self.fn, '__name__', type(self.fn).__name__)})"

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        seeds = draws.seeds(0)
        plan.apply(lambda index, image: self.fn(image, np.random.Generator(np.random.PCG64(seeds[index]))))


@dataclass(frozen=True, repr=False)
class MapSample(RandomTransform):
    """Run `fn(sample, rng)` on each sample: a dict of all its fields, as the transforms before it have left them.

    It returns the dict, in which the targets must fit the image. It may add keys, which `fields` can then name.
    Later transforms do not move those, and with `Views` all views must agree on them. The returned objects count as
    fully visible, so put `SanitizeBoundingBoxes(min_visibility=)` before it. In all else it is like `Map`.
    """

    fn: Callable[[dict[str, Any], np.random.Generator], Any]

    _sees = "samples"

    def __post_init__(self) -> None:
        if not callable(self.fn) or isinstance(self.fn, Transform):
            raise TypeError(f"MapSample takes a function of (sample, rng), but got {self.fn!r}.")

    def __repr__(self) -> str:
        return f"MapSample({getattr(self.fn, '__name__', type(self.fn).__name__)})"

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        seeds = draws.seeds(0)
        apply_to_samples(
            plan, lambda index, sample: self.fn(sample, np.random.Generator(np.random.PCG64(seeds[index])))
        )
