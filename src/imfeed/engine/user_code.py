"""Runs the user's own function in the middle of planning, since what follows it depends on the sizes it returns."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from imfeed.core.ndarrays import CHANNEL_COUNTS, Array, Bytes, is_tensor
from imfeed.data.pixels import Pixels
from imfeed.engine.plan.stages import Numbers, Plan, sides_of
from imfeed.engine.plan.units import Units
from imfeed.engine.render.cpu.fused import FusedRenderer
from imfeed.engine.render.output import Output


class Call(NamedTuple):
    """A run of the user's function: the stages before it, its name, and its seconds for each image."""

    before: Plan
    name: str
    seconds: float


class PlanningContext:
    """Samples being planned. `pixels` are those that the builder's plan will start from."""

    def __init__(self, pixels: Pixels, describe: Callable[[int], str]) -> None:
        self.pixels, self._describe = pixels, describe
        self.calls: list[Call] = []

    def run(
        self, plan: Plan, units: Units, name: str, function: Callable[[int, Bytes], Any]
    ) -> tuple[Numbers, Numbers, int]:
        images = as_stored(plan, self.pixels, units)
        started = time.perf_counter()
        results = [self._result(name, function, index, image, units.is_deep) for index, image in enumerate(images)]
        self.calls.append(Call(plan, name, (time.perf_counter() - started) / len(images)))
        for index, result in enumerate(results):
            if result.shape[2] != results[0].shape[2]:
                raise ValueError(
                    f"{name} returned shape {result.shape} for {self._describe(index)}, but {results[0].shape} for "
                    f"{self._describe(0)}. All images must have the same number of channels."
                )
        self.pixels = Pixels.of_images(results)
        return *sides_of(self.pixels.layouts), self.pixels.channels

    def _result(
        self, name: str, function: Callable[[int, Bytes], Any], index: int, image: Array, is_deep: bool
    ) -> Array:
        try:
            returned = function(index, image)
        except Exception as error:
            _say_where(error, f"in {name}, on {self._describe(index)}")
            raise
        if isinstance(returned, tuple):
            raise ValueError(f"{name} returned a tuple for {self._describe(index)}, but must return the image alone.")
        # A copy, since the function may fill the same buffer again.
        result = np.array(returned.numpy(force=True) if is_tensor(returned) else returned)
        shaped = result[..., np.newaxis] if result.ndim == 2 else result
        shaped = shaped.astype(np.float32) if image.dtype == np.float32 and shaped.dtype.kind == "f" else shaped
        has_channels = shaped.ndim == 3 and (is_deep or shaped.shape[2] in CHANNEL_COUNTS)
        if not (shaped.dtype == image.dtype and has_channels and shaped.size):
            found = f"{result.dtype} of shape {result.shape}" if result.ndim else f"a {type(returned).__name__}"
            raise ValueError(
                f"{name} returned {found} for {self._describe(index)}, but must return an H×W×C {image.dtype} image"
                f"{' with 1, 3 or 4 channels' * (not is_deep)}. Leave ToTensor and Normalize to the loader."
            )
        return shaped


def as_stored(plan: Plan, pixels: Pixels, units: Units) -> list[Array]:
    """A plan's results as new H×W×C arrays, in the type and the units that a function of the user's gets."""
    images = FusedRenderer(plan, pixels, Output("uint8" if units.eight_bit else "float32", planar=False)).as_arrays()
    if units.eight_bit:
        return images
    scaled = (image * np.float32(units.divisor) for image in images)
    if units.dtype == "float32":
        return list(scaled)
    limits = np.iinfo(str(units.dtype))
    return [np.clip(np.rint(image), limits.min, limits.max).astype(limits.dtype) for image in scaled]


def _say_where(error: Exception, where: str) -> None:
    """Keep the error's type, and put the place where even a log that prints only its message shows it."""
    if len(error.args) == 1 and error.args[0] == str(error):
        error.args = (f"{error} ({where})",)
    if where not in str(error):
        error.add_note(f"Raised {where}.")
