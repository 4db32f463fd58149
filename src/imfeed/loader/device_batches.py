"""Batches for a torch device: rendered there from resident pixels, or else rendered on the host and sent."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, cast

import numpy as np
import torch

from imfeed.core.ndarrays import Array, Integers, Shape
from imfeed.engine.chains import Chain
from imfeed.engine.plan import Plan, PlanBuilder, Stage
from imfeed.engine.render.device.device_plan import is_gather
from imfeed.engine.render.device.device_renderer import DeviceRenderer, gatherer_for
from imfeed.engine.render.device.transfer import Arrival, Transfer
from imfeed.engine.transform import Transform, plan_transforms
from imfeed.loader.batches import BatchMaker, Jobs, Placement
from imfeed.loader.epochs import Window
from imfeed.loader.recipe import NO_KEYS, Recipe
from imfeed.loader.resident import Resident, room_for
from imfeed.runtime.draws import Keys
from imfeed.runtime.threads import Job
from imfeed.transforms.color import Normalize


class DeviceMaker(BatchMaker):
    """`recipes` and `output` are the host's share, which ends at 8-bit pixels where the device can do the rest."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._whole_recipes, self._final = self.recipes, self.output
        self._endings: list[Plan] = []
        """For each view, what the device does to the 8-bit pixels that it is sent."""
        # Holes are painted with values that are normalised beforehand, which rounds otherwise in the last bit.
        erases = any(isinstance(stage, Stage) and stage.holes for recipe in self.recipes for stage in recipe.outline)
        if self.output.dtype != "uint8" and not (self.mixer or erases):
            self._leave_floats_to_the_device()

    def _leave_floats_to_the_device(self) -> None:
        output = replace(self.output, dtype="uint8")
        heads, tails = zip(*(_without_ending(recipe.chain) for recipe in self.recipes), strict=True)
        try:
            recipes = [Recipe(self.dataset, head, output) for head in heads]
        except ValueError:  # the whole chains are valid, so the pixels become floats before their end
            return
        self.recipes, self.output = recipes, output
        self._endings = [
            plan_transforms(tail, PlanBuilder(*recipe.shape), NO_KEYS).finish(to_float=True)
            for tail, recipe in zip(tails, recipes, strict=True)
        ]

    @property
    def _transfer(self) -> Transfer:
        return self.adapter.transfer

    @property
    def _shape(self) -> Shape:
        return cast(Shape, self.source.stored_shape)

    @cached_property
    def _verdict(self) -> tuple[bool, str]:
        """Whether the data set stays on the device, and why."""
        if "image" not in self.fields:
            return False, "no images are asked for"
        if self._runs_user_code:
            return False, "your own function runs in Python"
        if self.mixer:
            return False, "samples are mixed on the CPU"
        for stage in (stage for recipe in self._whole_recipes for stage in recipe.outline):
            if self.source.stored_shape and not is_gather(stage):
                return False, f"the device does not run the stage of {', '.join(stage.names)}"
        if not self.source.stored_shape:
            return False, "the images are not stored as pixels of one size; if they have one, dataset.cache() does that"
        if self.source.skip_errors and not self.source.is_ready(self.dataset._ids):
            return False, "samples may yet have to be skipped"
        return room_for(self.dataset, self._shape, self._transfer)

    @cached_property
    def _resident(self) -> Resident | None:
        if not self._verdict[0]:
            return None
        try:
            return Resident(self.dataset, self._shape, self._final.planar, self._transfer)
        except torch.cuda.OutOfMemoryError:
            self._verdict = False, "the device ran out of memory for the data set"
            return None

    def placement(self) -> Placement:
        (resident, why), device = self._verdict, self._transfer.device
        without_triton = gatherer_for(device).without_triton
        return Placement(
            device=str(device),
            resident=resident,
            why=why,
            transfer=self._transfer.manner,
            renderer=f"torch operations on {device}, since {without_triton}"
            if without_triton
            else f"one fused Triton kernel on {device}",
            plans=[recipe.outline for recipe in self._whole_recipes] if resident else self._endings,
        )

    def jobs(self, window: Window, repeats: Integers | None) -> Jobs:
        if resident := self._resident:
            ids = self.dataset._ids_at(window.positions)
            plans = self._whole_plans(self._keys(window, ids, repeats))
            if all(is_gather(stage) for plan in plans for stage in plan):
                return iter([self._resident_job(resident, window, ids, plans)])
        return super().jobs(window._replace(pool=self._transfer.pool(window.pool)), repeats)

    def _whole_plans(self, keys: Keys) -> list[Plan]:
        builders = (recipe.chain.plan(PlanBuilder(*self._shape), keys) for recipe in self._whole_recipes)
        return [builder.finish(to_float=self._final.dtype != "uint8") for builder in builders]

    def _resident_job(self, resident: Resident, window: Window, ids: Integers, plans: list[Plan]) -> Job[Iterable[Any]]:
        """A window's plans and labels are sent once. Each batch is launched only when it is asked for."""
        samples, by_step = resident.rows[window.positions], ids.reshape(-1, window.size)
        renderers = [DeviceRenderer(plan, resident.shape, "uint8", self._final, samples) for plan in plans]
        views = [
            self._steps(renderer, resident.images, self._transfer.send(renderer.arrays), *by_step.shape)
            for renderer in renderers
        ]
        companions = self._companions(by_step, None if window.real is None else window.real.reshape(by_step.shape))
        return Job((), lambda _: self._joined(views, len(by_step), companions))

    def _handed_over(self, view: int, images: Array) -> Iterable[Any]:
        if not self._endings:
            return super()._handed_over(view, images)
        steps, size = images.shape[:2]
        flat = images.reshape(-1, *images.shape[2:])
        flat = np.moveaxis(flat, 1, 3) if self.output.planar else flat
        renderer = DeviceRenderer(self._endings[view], flat.shape, "uint8", self._final)
        return self._steps(renderer, self._transfer.send([flat]), self._transfer.send(renderer.arrays), steps, size)

    def _steps(self, renderer: DeviceRenderer, images: Arrival, plan: Arrival, steps: int, size: int) -> Iterator[Any]:
        for step in range(steps):
            batch = renderer.render(images.claim()[0], plan.claim(), step * size, size)
            yield batch.permute(0, 3, 1, 2) if self.layout == "channels_last" else batch

    def __getstate__(self) -> dict[str, Any]:
        """A copy decides and uploads anew, since it may be in another process."""
        return {name: value for name, value in vars(self).items() if name not in ("_verdict", "_resident")}


def _without_ending(chain: Chain) -> tuple[Chain, tuple[Transform, ...]]:
    """The chain up to the Normalizes that end it, and those."""
    listed, shared = chain.transforms, len(chain.shared)
    end = max((at for at, transform in enumerate(listed, 1) if not isinstance(transform, Normalize)), default=0)
    return chain._replace(shared=listed[: min(end, shared)], own=listed[shared:end]), listed[end:]
