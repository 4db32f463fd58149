"""One view's image and targets for one step, from the first rendered sample to the framework's types."""

from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from imfeed.core.ndarrays import Array, Flags
from imfeed.engine.following import MAP_OUTPUTS, followed_objects, map_renderer, second_image_plan
from imfeed.engine.plan.geometry import Formatter
from imfeed.engine.plan.stages import Blend
from imfeed.engine.planning import Planned
from imfeed.engine.render.buffers import BufferPool
from imfeed.engine.render.cpu.blending import blend_in_place, close_gaps
from imfeed.engine.render.cpu.fused import FusedRenderer
from imfeed.engine.render.output import Output, Target, check_no_overflow, stored_as
from imfeed.loader.contents.recipe import Recipe
from imfeed.loader.frameworks.adapter import FrameworkAdapter


@dataclass(frozen=True)
class StepForm:
    """What all steps of a loader have in common."""

    kinds: dict[str, str]
    """The kind of each field that is made here. `geometry`, `size` and `pixel_mask` are kinds of their own."""
    output: Output
    layout: str
    ragged: str | None
    is_mixed: bool
    may_overflow: bool
    adapter: FrameworkAdapter

    @property
    def rendered(self) -> Output:
        """Samples are blended at full precision, and cast afterwards."""
        return replace(self.output, dtype="float32") if self.is_mixed and self.output.dtype != "uint8" else self.output


class ViewStep:
    """Threads render different samples at once. Pixels of one size go straight into the batch's memory."""

    def __init__(self, form: StepForm, recipe: Recipe, size: int, pool: BufferPool) -> None:
        self._form, self._recipe, self._pool = form, recipe, pool
        self._buffers: dict[str, Target] = {}
        self._fields: dict[str, Any] = {name: [None] * size for name in form.kinds}
        """A list with an item for each sample, or one array for all."""
        self._sizes = np.empty((size, 2), np.int64)
        self._formatter: Formatter | None = None
        self.values: list[dict[str, Any]] | None = [{}] * size if recipe.cargo and recipe.cargo.sees_samples else None
        """Each sample's other fields, as a MapSample left them."""
        for name, kind in () if form.ragged else form.kinds.items():
            if kind == "image":
                shape = form.output.memory_shape(recipe.shape_of(name))
                self._buffers[name] = pool.take((size, *shape), form.rendered.dtype)
            elif kind in MAP_OUTPUTS:
                self._buffers[name] = pool.take((size, *recipe.shape[:2]), MAP_OUTPUTS[kind])

    def render(self, planned: Planned, at: int, count: int) -> None:
        form, run, geometry = self._form, slice(at, at + count), planned.geometry
        self._sizes[run, 0], self._sizes[run, 1] = planned.height, planned.width
        for name, kind in form.kinds.items():
            buffer = self._buffers.get(name)
            if kind == "image":
                renderer = self._image_renderer(planned, name)
                if buffer:
                    renderer.render(0, count, buffer, at)
                else:
                    self._fields[name][run] = renderer.as_arrays()
            elif geometry is None:
                continue
            elif kind in MAP_OUTPUTS and buffer:
                map_renderer(geometry, name).render(buffer, at, streams=form.output.streams)
            elif kind in MAP_OUTPUTS:
                self._fields[name][run] = map_renderer(geometry, name).as_arrays()
            elif kind in ("objects", "geometry"):
                self._fields[name][run] = followed_objects(geometry, name) if kind == "objects" else geometry.matrices()
        if geometry is not None:
            self._formatter = geometry.formatter
            if self.values is not None and geometry.values is not None:
                self.values[run] = geometry.values

    def complete(self, blend: Blend | None, partners: Flags | None) -> None:
        """The work that needs all the samples."""
        form, sizes = self._form, self._sizes
        canvases = np.broadcast_to(sizes.max(axis=0), sizes.shape) if form.ragged == "pad" else sizes
        for name, kind in form.kinds.items():
            value: Any = self._buffers[name].array if name in self._buffers else self._fields[name]
            if kind == "objects":
                each = zip(value, canvases.tolist(), strict=True)
                value = [_shaped_objects(objects, height, width, self._formatter) for objects, (height, width) in each]
            elif kind == "geometry":
                value = np.stack(value)
            elif kind == "size":
                value = sizes
            elif kind == "pixel_mask":
                value = _padded([np.broadcast_to(True, size) for size in sizes.tolist()], False)
            elif form.ragged == "pad":
                value = _padded(value, self._recipe.fill_of(name))
            elif blend:
                value = self._mixed(
                    value, kind, blend, partners, self._recipe.shape_of(name)[0] // self._recipe.shape[0]
                )
            for images in value if kind == "image" and form.may_overflow else ():
                check_no_overflow(images)
            if kind != "objects":
                value = list(map(self._pool.adopted, value)) if isinstance(value, list) else self._pool.adopted(value)
            self._fields[name] = value

    def delivered(self) -> dict[str, Any]:
        return {name: self._delivered(self._fields[name], kind) for name, kind in self._form.kinds.items()}

    def _image_renderer(self, planned: Planned, name: str) -> FusedRenderer:
        output = self._form.rendered
        if name == "image" or planned.geometry is None:
            return planned.renderer(output)
        plan = second_image_plan(planned.geometry, name, to_float=output.dtype != "uint8")
        return FusedRenderer(plan, planned.geometry.targets.maps[name], output)

    def _mixed(self, values: Array, kind: str, blend: Blend, partners: Flags | None, scale: int) -> Array:
        """Without the samples that are only partners."""
        form = self._form
        if kind == "image":
            blend_in_place(values, blend._replace(box=blend.box * scale), form.output.planar)
        else:
            for sample in range(len(values) - 1, 0, -1):
                top, left, bottom, right = blend.box[sample]
                values[sample, top:bottom, left:right] = values[sample - 1, top:bottom, left:right]
        close_gaps(values, partners)
        values = values[1 if partners is None else np.count_nonzero(partners) :]
        return stored_as(values, form.output.dtype) if kind == "image" and form.rendered != form.output else values

    def _delivered(self, value: Any, kind: str) -> Any:
        form = self._form
        dtype = form.output.dtype if kind == "image" else None
        if kind == "objects":
            arrays = iter(form.adapter.one_by_one([array for objects in value for array in objects.values()]))
            return [dict(zip(objects, islice(arrays, len(objects)), strict=True)) for objects in value]
        is_turned = kind == "image" and form.layout == "channels_last"
        if isinstance(value, list):
            return form.adapter.one_by_one([np.moveaxis(each, -1, 0) for each in value] if is_turned else value, dtype)
        return next(iter(form.adapter.each((np.moveaxis(value, -1, 1) if is_turned else value)[np.newaxis], dtype)))


def _padded(arrays: list[Array], fill: int) -> Array:
    """One array, in which each lies at the top left."""
    batch = np.full((len(arrays), *np.max([each.shape for each in arrays], axis=0)), fill, arrays[0].dtype)
    for room, each in zip(batch, arrays, strict=True):
        room[tuple(map(slice, each.shape))] = each
    return batch


def _shaped_objects(
    objects: dict[str, Array], height: int, width: int, formatter: Formatter | None
) -> dict[str, Array]:
    if "masks" in objects and (shape := objects["masks"].shape)[1:] != (height, width):
        objects["masks"] = np.pad(objects["masks"], ((0, 0), (0, height - shape[1]), (0, width - shape[2])))
    return formatter(objects, height, width) if formatter else objects
