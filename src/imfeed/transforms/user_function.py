"""The user's own function as a transform."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from imfeed.core.ndarrays import Bytes
from imfeed.engine.plan.builder import PlanBuilder
from imfeed.engine.transform import Transform
from imfeed.runtime.draws import Draws
from imfeed.transforms.bases import RandomTransform

_CALLS = {"torchvision": "transform(PIL.Image.fromarray(image))", "albumentations": 'transform(image=image)["image"]'}


@dataclass(frozen=True, repr=False)
class Map(RandomTransform):
    """Run `fn(image, rng)` on each image.

    It gets an H×W×C uint8 array that it may change, and a NumPy generator keyed to the seed, the epoch and the sample.
    It returns a uint8 image of any size. Several threads may call it at once, and a Loader tries it when it is made.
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
