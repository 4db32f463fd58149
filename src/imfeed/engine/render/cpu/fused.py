"""The renderer that runs the compiled kernels: one call, without the GIL, for each stage of a plan."""

from itertools import pairwise
from typing import cast

import numpy as np

from imfeed.core.ndarrays import Array
from imfeed.data.pixels import Pixels
from imfeed.engine.plan.stages import InPlace, Plan, Stage, normalises
from imfeed.engine.render.cpu.passes import Span, kernel_for, pass_for
from imfeed.engine.render.output import STORAGE, Output, Target, cut_up
from imfeed.runtime import native
from imfeed.runtime.work_queue import KernelCall


def kernels_of(plan: Plan, dtype: str) -> list[str]:
    """The kernel of each stage, for pixels that are stored as this type."""
    return [kernel_for(stage, "float32" if normalises(plan[:at]) else dtype) for at, stage in enumerate(plan)]


def load_kernels(plan: Plan, dtype: str) -> None:
    """Compile or load now, on the caller's thread, so that Ctrl-C works and no worker has to."""
    paints = any(isinstance(stage, Stage) and stage.holes for stage in plan)
    native.load("gather", "crop", *kernels_of(plan, dtype), *["paint"] * paints)


class PackedPlan:
    """A plan for `count` samples, packed for the kernels. Several threads may render parts of it at once."""

    def __init__(self, plan: Plan, count: int, dtype: str, output: Output) -> None:
        self._count, self._channels, self._passes = count, plan[0].channels, []
        for stage, following in pairwise(plan):
            planar = output.planar or isinstance(stage, InPlace) or isinstance(following, InPlace)
            between = Output("float32" if isinstance(stage, Stage) and stage.normalises else dtype, planar)
            self._passes.append(pass_for(stage, count, dtype, between))
            dtype = between.dtype
        self._last = pass_for(plan[-1], count, dtype, output)
        height, width = (size if isinstance(size, int) else int(size.max()) for size in plan[-1].size)
        self._sample_values = height * width * plan[-1].channels
        self._storage = np.dtype(STORAGE[output.dtype])

    def render_span(self, span: Span, target: Target, at: int) -> None:
        """Render these samples into the target, from its sample `at` on."""
        start, size = at * self._sample_values, span.count * self._sample_values
        room = target.array.reshape(-1)[start : start + size]
        if span.first + span.count > self._count or room.size < size or room.dtype != self._storage:
            raise RuntimeError(f"A plan does not fit a batch of shape {target.array.shape}. This is a fault in imfeed.")
        self._last.render_into(self._before_last(span), Target(room, target.address + start * room.itemsize))

    def _check_fits(self, pixels: Pixels) -> None:
        if pixels.channels != self._channels:
            raise RuntimeError(f"A plan does not fit images of {pixels.channels} channels. This is a fault in imfeed.")

    def _before_last(self, span: Span) -> Span:
        self._check_fits(span.pixels)
        for step in self._passes:
            span = step.render_intermediate(span)
        return span


class FusedRenderer(PackedPlan):
    """A plan together with the pixels of all its samples."""

    def __init__(self, plan: Plan, pixels: Pixels, output: Output) -> None:
        super().__init__(plan, len(pixels), pixels.dtype.name, output)
        self._check_fits(pixels)
        self._pixels = pixels

    def as_one_call(self) -> KernelCall | None:
        """One kernel call that renders any range of samples. None if the plan needs intermediate memory."""
        return None if self._passes else self._last.as_call(self._pixels, self._sample_values * self._storage.itemsize)

    def render(self, first: int, count: int, target: Target, at: int = 0) -> None:
        self.render_span(Span(self._pixels, first, first, count), target, at)

    def as_pixels(self) -> Pixels:
        """Render all the samples, whose sizes may differ, into new memory."""
        return self._last.render_intermediate(self._before_last(Span(self._pixels, 0, 0, self._count))).pixels

    def as_arrays(self) -> list[Array]:
        """Like `as_pixels`, but as contiguous and writable arrays in the output's layout."""
        pixels = self.as_pixels()
        sizes = pixels.size_rows().tolist()
        shapes = [self._last.output.memory_shape((height, width, pixels.channels)) for height, width in sizes]
        return cut_up(cast(Target, pixels.owner).array, shapes)
