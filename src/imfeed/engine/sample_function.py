"""Runs the user's own function on whole samples in the middle of planning, and goes on from what it returns."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from imfeed.core.ndarrays import Array, Bytes, to_numpy
from imfeed.data.pixels import Pixels
from imfeed.data.spatial.batch_targets import Targets
from imfeed.data.spatial.given_objects import checked_objects
from imfeed.data.spatial.object_table import ObjectTable
from imfeed.engine.following import followed_objects, map_renderer, second_image_plan, units_of
from imfeed.engine.plan.builder import PlanBuilder
from imfeed.engine.plan.geometry import Geometry
from imfeed.engine.user_code import as_stored

Sample = dict[str, Any]


def apply_to_samples(builder: PlanBuilder, function: Callable[[int, Sample], Any]) -> None:
    """Without a geometry, as in `augment` and `pack`, a sample is its image alone."""
    builder.require_pixels()
    geometry, builder.geometry = builder.geometry, None
    if geometry is None:
        builder.apply(lambda index, image: _returned(function(index, {"image": image}), ())["image"])
        return
    geometry.require_unformatted(builder.name)
    samples, targets = _samples(geometry), geometry.targets

    def on_image(index: int, image: Bytes) -> Any:
        given = samples[index]
        # The function may change its arrays in place.
        forms = {name: {key: each[:0] for key, each in given[name].items()} for name in targets.objects}
        result = _returned(function(index, {"image": image, **given}), targets.fields)
        size = np.shape(result["image"])[:2]
        for name in targets.fields if len(size) == 2 else ():
            try:
                result[name] = _checked(result[name], name, size, targets, forms.get(name))
            except ValueError as error:
                raise ValueError(f"The returned {name!r} {error}.") from None
        samples[index] = result
        return result.pop("image")

    builder.apply(on_image)
    geometry.without_matrix, builder.geometry = builder.name, geometry
    values = [{name: value for name, value in each.items() if name not in targets.fields} for each in samples]
    geometry.start_from(_targets_of(samples, targets, builder.true_sizes(len(samples))), values)


def _samples(geometry: Geometry) -> list[Sample]:
    samples, targets = [dict(values) for values in geometry.values or [{}] * len(geometry)], geometry.targets
    for name, field in targets.fields.items():
        each: list[Any]
        if field.kind == "objects":
            each = followed_objects(geometry, name)
        elif field.kind == "image":
            plan = second_image_plan(geometry, name, to_float=False)
            each = as_stored(plan, targets.maps[name], units_of(geometry, name))
        else:
            each = map_renderer(geometry, name).as_arrays()
        for sample, value in zip(samples, each, strict=True):
            sample[name] = value
    return samples


def _returned(result: Any, names: Any) -> Sample:
    if not isinstance(result, Mapping):
        raise TypeError(f"The function must return the sample's dict, but returned a {type(result).__name__}.")
    if missing := [name for name in ("image", *names) if name not in result]:
        raise ValueError(f"The function must return the whole sample, but left out {missing[0]!r}.")
    return dict(result)


def _checked(value: Any, name: str, size: tuple[int, ...], targets: Targets, form: dict[str, Array] | None) -> Any:
    if form is not None:
        objects = checked_objects(value, form)
        if not np.isfinite(objects["boxes"]).all() or (objects["boxes"][:, :2] > objects["boxes"][:, 2:]).any():
            raise ValueError("must have boxes of x1, y1, x2, y2 with x1 <= x2 and y1 <= y2")
        if len(objects.get("masks", ())) and objects["masks"].shape[1:] != size:
            raise ValueError(f"must have masks of the image's size {size}, but has {objects['masks'].shape[1:]}")
        return objects
    values, kind, scale = np.array(to_numpy(value)), targets.fields[name].kind, targets.scales.get(name, 1)
    values = values[..., np.newaxis] if values.ndim == 2 else values
    shape = size[0] * scale, size[1] * scale, targets.maps[name].channels
    stored = targets.maps[name].dtype
    wanted, kinds = {"segmentation": ("integers", "bui"), "depth": ("numbers", "uif")}.get(kind, (stored, stored.kind))
    if values.shape != shape or values.dtype.kind not in kinds or (kinds in "iu" and values.dtype != stored):
        raise ValueError(
            f"must be {wanted} of shape {shape if kind == 'image' else shape[:2]} to fit the image, but is "
            f"{values.dtype} of shape {np.shape(value)}"
        )
    if kind == "segmentation" and not np.array_equal(values, values.astype(np.int32)):
        raise ValueError("must hold numbers that fit 32 bits")
    return values


def _targets_of(samples: list[Sample], before: Targets, sizes: Array) -> Targets:
    def pixels(name: str) -> Pixels:
        dtype = {"segmentation": np.int32, "depth": np.float32}.get(before.fields[name].kind, before.maps[name].dtype)
        return Pixels.of_images([np.atleast_3d(sample[name]).astype(dtype, copy=False) for sample in samples])

    objects = {name: ObjectTable.of_dicts([sample[name] for sample in samples]) for name in before.objects}
    return replace(before, maps={name: pixels(name) for name in before.maps}, objects=objects, sizes=sizes)
