"""A torch device's share of the work: all of it, from resident pixels, or else the last step from 8-bit batches."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, cast

import numpy as np
import torch

from imfeed.core.ndarrays import Array, Integers, Shape
from imfeed.data import Dataset
from imfeed.data.streamed.held_shards import HeldShards
from imfeed.engine.chains import Chain
from imfeed.engine.plan.stages import Plan, Stage
from imfeed.engine.planning import NO_KEYS, ImageForm, planned
from imfeed.engine.render.device.device_plan import is_gather
from imfeed.engine.render.device.device_renderer import DeviceRenderer, gatherer_for
from imfeed.engine.render.device.transfer import Arrival
from imfeed.engine.render.output import Output
from imfeed.engine.transform import with_members
from imfeed.loader.contents.collation import Collator
from imfeed.loader.contents.recipe import Recipe
from imfeed.loader.frameworks.adapter import FrameworkAdapter
from imfeed.loader.jobs.resident import Resident, room_for
from imfeed.loader.windows import Window
from imfeed.runtime.draws import Keys
from imfeed.runtime.threads import Job


class DeviceShare:
    def __init__(
        self,
        dataset: Dataset,
        recipes: list[Recipe],
        output: Output,
        layout: str,
        collator: Collator,
        adapter: FrameworkAdapter,
    ) -> None:
        self._dataset, self._recipes, self._output, self._layout = dataset, recipes, output, layout
        self._collator, self._adapter = collator, adapter
        self.left_to_the_host = recipes, output
        """What the host renders when the data set is not resident."""
        self.endings: list[Plan] = []
        """For each view, what the device does to the 8-bit pixels that it is then sent. None are, if this is empty."""
        heads, tails = zip(*(_without_ending(recipe.chain) for recipe in recipes), strict=True)
        # Holes are painted with values that are normalised beforehand, which rounds otherwise in the last bit.
        erases = any(isinstance(stage, Stage) and stage.holes for recipe in recipes for stage in recipe.outline)
        normalises_early = any(
            each._normalises or each._makes_floats for head in heads for each in with_members(head.transforms)
        )
        if output.dtype != "uint8" and not (collator.mixer or erases or normalises_early):
            self.left_to_the_host = (
                [Recipe(dataset, head, to_float=False) for head in heads],
                replace(output, dtype="uint8"),
            )
            self.endings = [
                planned(tail, ImageForm(*recipe.shape), NO_KEYS, str, to_float=True).plan
                for tail, recipe in zip(tails, recipes, strict=True)
            ]

    @cached_property
    def residency(self) -> tuple[bool, str]:
        """Whether the data set stays on the device, and why."""
        reader = self._dataset._reader
        if "image" not in self._collator.names:
            return False, "no images are asked for"
        if isinstance(self._dataset, HeldShards):
            return False, "it is streamed"
        if any(recipe.runs_user_code for recipe in self._recipes):
            return False, "your own function runs in Python"
        if self._collator.mixer:
            return False, "samples are mixed on the CPU"
        if not reader.stored_shape:
            return False, "the images are not stored as pixels of one size; if they have one, dataset.cache() does that"
        for stage in (stage for recipe in self._recipes for stage in recipe.outline):
            if not is_gather(stage):
                return False, f"the device does not run the stage of {', '.join(stage.names)}"
        if reader.skips_errors and not reader.is_ready(self._dataset._ids):
            return False, "samples may yet have to be skipped"
        return room_for(self._dataset, reader.stored_shape, self._adapter.transfer, self._adapter.cache_size)

    @cached_property
    def _resident(self) -> Resident | None:
        if not self.residency[0]:
            return None
        shape = cast(Shape, self._dataset._reader.stored_shape)
        try:
            return Resident(self._dataset, shape, self._output.planar, self._adapter.transfer)
        except torch.cuda.OutOfMemoryError:
            self.residency = False, "the device ran out of memory for the data set"
            return None

    def renderer_text(self) -> str:
        device = self._adapter.transfer.device
        if without_triton := gatherer_for(device).without_triton:
            return f"torch operations on {device}, since {without_triton}"
        return f"one fused Triton kernel on {device}"

    def resident_job(self, window: Window, ids: Integers, keys: Keys) -> Job[Iterable[Any]] | None:
        """A window's plans and labels are sent once, and each batch is launched only when it is asked for."""
        if not (resident := self._resident):
            return None
        plans = [recipe.planned(ids, keys, ImageForm(*resident.shape[1:])).plan for recipe in self._recipes]
        if not all(is_gather(stage) for plan in plans for stage in plan):
            return None
        samples, steps = resident.rows[window.positions], len(ids) // window.size
        renderers = (DeviceRenderer(plan, resident.shape, "uint8", self._output, samples) for plan in plans)
        views = [self._steps(renderer, resident.images, steps, window.size) for renderer in renderers]
        values = self._collator.values_of(window)
        return Job((), lambda _: self._collator.batches(views, steps, values))

    def finished(self, view: int, images: Array) -> Iterator[Any]:
        """Send the host's 8-bit images of some steps, and run the view's ending on them."""
        flat = images.reshape(-1, *images.shape[2:])
        flat = np.moveaxis(flat, 1, 3) if self._output.planar else flat
        renderer = DeviceRenderer(self.endings[view], flat.shape, "uint8", self._output)
        return self._steps(renderer, self._adapter.transfer.send([flat]), *images.shape[:2])

    def _steps(self, renderer: DeviceRenderer, images: Arrival, steps: int, size: int) -> Iterator[Any]:
        plan = self._adapter.transfer.send(renderer.arrays)
        batches = (renderer.render(images.claim()[0], plan.claim(), step * size, size) for step in range(steps))
        return (batch.permute(0, 3, 1, 2) if self._layout == "channels_last" else batch for batch in batches)

    def __getstate__(self) -> dict[str, Any]:
        """A copy decides and uploads anew, since it may be in another process."""
        return {name: value for name, value in vars(self).items() if name not in ("residency", "_resident")}


def _without_ending(chain: Chain) -> tuple[Chain, Chain]:
    """The chain up to the Normalizes that end it, and those."""
    listed, shared = chain.transforms, len(chain.shared)
    end = max((at for at, transform in enumerate(listed, 1) if not transform._normalises), default=0)
    return chain._replace(shared=listed[: min(end, shared)], own=listed[shared:end]), Chain(listed[end:])
