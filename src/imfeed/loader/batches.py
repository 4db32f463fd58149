"""Puts together the parts that turn a window of positions into batches."""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from imfeed.core.ndarrays import Array, Integers
from imfeed.data import Dataset
from imfeed.engine.chains import taken_apart
from imfeed.engine.plan.stages import largest_magnitude
from imfeed.engine.planning import NO_KEYS
from imfeed.engine.render.output import Output, check_fits_float16, check_no_overflow
from imfeed.engine.transform import Transforms, seen_by
from imfeed.loader.contents.carrying import Cargo
from imfeed.loader.contents.collation import Collator
from imfeed.loader.contents.field_choice import FieldChoice, warn_of_fields_left_behind
from imfeed.loader.contents.mixer import Mixer, check_can_mix
from imfeed.loader.contents.recipe import Recipe
from imfeed.loader.contents.stand_ins import Candidates
from imfeed.loader.frameworks.adapter import FrameworkAdapter
from imfeed.loader.jobs.host_jobs import CACHED_BATCH_BYTES, HostRenderer
from imfeed.loader.jobs.sample_jobs import SampleRenderer
from imfeed.loader.jobs.view_steps import StepForm
from imfeed.loader.windows import Jobs, Window
from imfeed.runtime.draws import sample_keys

if TYPE_CHECKING:
    from imfeed.loader.jobs.device_batches import DeviceShare


class BatchMaker:
    """Recipes plan the images, the host or a device renders them, and the collator adds the other fields."""

    def __init__(
        self,
        dataset: Dataset,
        transforms: Transforms,
        fields: FieldChoice,
        adapter: FrameworkAdapter,
        dtype: str,
        layout: str,
        batch_size: int,
        stand_ins: Candidates,
        ragged: str | None = None,
        bucket: tuple[int, int] | None = None,
    ) -> None:
        self.dataset, self.adapter, self.dtype, self.layout = dataset, adapter, dtype, layout
        chains, mixing = taken_apart(transforms)
        chains = [chain._replace(bucket=bucket) for chain in chains]
        seen = seen_by(transform for chain in chains for transform in chain.transforms)
        is_carrying = seen or set(fields.made.values()) - {"size", "pixel_mask"}
        self.ragged, self.cargo = ragged, Cargo(dataset, fields, seen) if is_carrying else None
        if mixing:
            check_can_mix(mixing, fields.made, ragged)
        self.recipes = [
            Recipe(dataset, chain, to_float=dtype != "uint8", cargo=self.cargo, is_ragged=bool(ragged))
            for chain in chains
        ]
        depths = [dataset._reader.bit_depth, *(self.cargo.reader.bit_depths.values() if self.cargo else ())]
        self._may_overflow = dtype == "float16" and any(depths)
        if dtype == "float16" and not depths[0]:
            check_fits_float16(max(largest_magnitude(recipe.outline, 255) for recipe in self.recipes))
        sizes = {recipe.shape[:2] for recipe in self.recipes}
        self.mixer = Mixer(mixing, dataset, sizes, labelled="label" in fields.names) if mixing else None
        warn_of_fields_left_behind(fields, dataset, chains, mixing)
        self.collator = Collator(dataset, fields, adapter, self.mixer, has_views=chains[0].view is not None)
        output = Output(dtype, planar=layout == "NCHW")
        self.device: DeviceShare | None = None
        self.host: HostRenderer | SampleRenderer
        if self.cargo or ragged:
            values = sum(math.prod(recipe.shape) for recipe in self.recipes) * batch_size
            output = replace(output, streams=not mixing and 4 * values > CACHED_BATCH_BYTES)
            kinds = {"image": "image"} if "image" in fields.names else {}
            form = StepForm(
                kinds | dict(fields.made), output, layout, ragged, bool(mixing), self._may_overflow, adapter
            )
            self.host = SampleRenderer(dataset, self.recipes, form, self.collator, stand_ins)
            return
        if adapter.is_for_accelerator and not depths[0]:
            from imfeed.loader.jobs import device_batches  # it needs torch

            self.device = device_batches.DeviceShare(dataset, self.recipes, output, layout, self.collator, adapter)
        recipes, output = self.device.left_to_the_host if self.device else (self.recipes, output)
        # Not a method, since a cycle would keep streamed shards mapped after their eviction.
        deliver = partial(_delivered, adapter, self.device, dtype, layout, self._may_overflow)
        self.host = HostRenderer(dataset, recipes, output, batch_size, self.collator, deliver, stand_ins)

    def jobs(self, window: Window, repeats: Integers | None) -> Jobs:
        ids = self.dataset._ids_at(window.positions)
        is_random = (
            self.mixer or isinstance(self.host, SampleRenderer) or any(recipe.is_random for recipe in self.recipes)
        )
        keys = sample_keys(window.seed, window.epoch, ids, repeats) if is_random else NO_KEYS
        if self.device and (job := self.device.resident_job(window, ids, keys)):
            return iter([job])
        return self.host.jobs(window._replace(pool=self.adapter.pool(window.pool)), ids, keys)


def _delivered(
    adapter: FrameworkAdapter,
    device: "DeviceShare | None",
    dtype: str,
    layout: str,
    may_overflow: bool,
    view: int,
    images: Array,
) -> Iterable[Any]:
    if may_overflow:
        check_no_overflow(images)
    if device and device.endings:
        return device.finished(view, images)
    if layout == "channels_last":
        images = images.transpose(0, 1, 4, 2, 3)
    return adapter.each(images, dtype)
