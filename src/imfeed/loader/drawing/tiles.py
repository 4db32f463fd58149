"""Turns a batch back into images that can be looked at."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from imfeed.core.ndarrays import Array, Bytes
from imfeed.data import Dataset
from imfeed.data.bit_depth import DEFAULT_WHITES
from imfeed.engine.following import second_image_plan
from imfeed.engine.plan.stages import Plan, Stage
from imfeed.engine.transform import Transform, Transforms, checked_transforms
from imfeed.loader.batches import BatchMaker
from imfeed.loader.drawing.overlays import Painter
from imfeed.loader.drawing.stretching import Stretch, band_text, shown_bands, stored_in_eight_bits
from imfeed.runtime.kernels.operations import CLIP, GREY, NOISE, STANDARDIZE
from imfeed.transforms import FormatObjects, Views


def unformatted(transforms: Transforms) -> list[Transform]:
    """Without FormatObjects, so that objects come as corners and labels from 0. No draw changes."""
    kept = [each for each in checked_transforms(transforms) if not isinstance(each, FormatObjects)]
    return [Views(*map(unformatted, each._views())) if each._views() else each for each in kept]


def viewable(
    maker: BatchMaker, batches: Sequence[Mapping[str, Any]], count: int, painter: Painter, bands: Any = None
) -> list[list[Bytes | Image.Image]]:
    """A row for each of the first samples of NumPy NHWC batches: its views in each batch, with the painter's targets.

    Normalize is undone rather than left out, since it decides the colour of what later transforms fill in.
    """
    views = []
    for view, recipe in enumerate(maker.recipes):
        values = {
            name: [
                each
                for batch in batches
                for each in (batch[name][view] if maker.collator.has_views else batch[name])[:count]
            ]
            for name in ("image", *painter.fields)
        }
        for name, field in painter.fields.items():
            if field.kind == "image" and (geometry := recipe.outline_geometry) is not None:
                plan = second_image_plan(geometry, name, to_float=maker.dtype != "uint8")
                white = None if geometry.targets.bit_depths.get(name) else DEFAULT_WHITES["uint8"]
                values[name] = _in_eight_bits(values[name], plan, white, _shared(bands, values, name))
        white = None if recipe.units.is_deep else DEFAULT_WHITES[recipe.source_dtype]
        values["image"] = _in_eight_bits(values["image"], recipe.outline, white, bands)
        views.append(_painted(values, painter))
    return [
        [cell for at in range(index, len(views[0]), count) for view in views for cell in view[at]]
        for index in range(count)
    ]


def stored_cells(dataset: Dataset, painter: Painter, bands: Any = None) -> list[list[Bytes | Image.Image]]:
    """A row for each sample as it is stored. The data set has no targets but the painter's."""
    samples = list(map(dataset.sample, range(len(dataset))))
    values: dict[str, Sequence[Any]] = {name: [each[name] for each in samples] for name in ("image", *painter.fields)}
    for name, depth in dataset._targets.bit_depths.items():
        values[name] = stored_in_eight_bits(values[name], depth is not None, _shared(bands, values, name))
    values["image"] = stored_in_eight_bits(values["image"], dataset._reader.bit_depth is not None, bands)
    return _painted(values, painter)


def band_note(maker: BatchMaker, bands: Any) -> str:
    """What a subtitle says of the bands and the contrast of the loader's images."""
    recipe = maker.recipes[0]
    is_stretched = _black_and_white(recipe.outline, None if recipe.units.is_deep else 255) is None
    if not (is_stretched or recipe.units.is_deep) and bands is None:
        return ""
    return f"{band_text(shown_bands(recipe.shape[2], bands))}{', stretched' * is_stretched}. "


def _painted(values: Mapping[str, Sequence[Any]], painter: Painter) -> list[list[Bytes | Image.Image]]:
    samples = (dict(zip(values, row, strict=True)) for row in zip(*values.values(), strict=True))
    return [painter.cells(sample["image"], sample) for sample in samples]


def _shared(bands: Any, values: Mapping[str, Sequence[Any]], name: str) -> Any:
    """A second image shows the chosen bands if it has as many as the image."""
    return bands if values[name][0].shape[2] == values["image"][0].shape[2] else None


def _in_eight_bits(images: Sequence[Array], plan: Plan, white: float | None, bands: Any) -> list[Bytes]:
    """`white` is that of what the plan reads, or None for deep pixels, which seldom come near theirs."""
    ends, channels = _black_and_white(plan, white), images[0].shape[2]
    if ends is None:
        return list(map(Stretch.fitted(images, shown_bands(channels, bands)).applied, images))
    chosen = range(channels) if white and bands is None else shown_bands(channels, bands)  # a fourth may be alpha
    return list(map(Stretch.between(ends, chosen).applied, images))


def _black_and_white(plan: Plan, white: float | None) -> Array | None:
    """What the two become, with a column for each channel. None where only the results can tell."""
    ends = np.array([[0.0], [white or np.nan]])
    for stage in plan:
        if isinstance(stage, Stage):
            ends = ends[:, : stage.channels] * stage.scale + stage.bias
            continue
        is_noisy = False
        for step in stage.steps:
            if np.array_equal(step.operation, GREY):
                ends[:, :3] = ends[:, :3] @ [[0.299], [0.587], [0.114]]
            elif np.array_equal(step.operation, STANDARDIZE):
                return None
            elif np.array_equal(step.operation, CLIP) and not is_noisy:  # a window, which is the user's own stretch
                ends[:] = [[0], [1]]
            is_noisy = np.array_equal(step.operation, NOISE)
    return None if np.isnan(ends).any() else ends
