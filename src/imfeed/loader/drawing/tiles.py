"""Turns a batch back into images that can be looked at."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image

from imfeed.core.ndarrays import Array, Bytes
from imfeed.engine.following import second_image_plan
from imfeed.engine.plan.stages import Plan, Stage
from imfeed.engine.transform import Transform, Transforms, checked_transforms
from imfeed.loader.batches import BatchMaker
from imfeed.loader.drawing.overlays import Painter
from imfeed.runtime.kernels.operations import GREY
from imfeed.transforms import FormatObjects, Views


def unformatted(transforms: Transforms) -> list[Transform]:
    """Without FormatObjects, so that objects come as corners and labels from 0. No draw changes."""
    kept = [each for each in checked_transforms(transforms) if not isinstance(each, FormatObjects)]
    return [Views(*map(unformatted, each._views())) if each._views() else each for each in kept]


def viewable(maker: BatchMaker, batch: Mapping[str, Any], index: int, painter: Painter) -> list[Bytes | Image.Image]:
    """Each view of one sample of a NumPy NHWC batch, as 8-bit pixels, with the targets that the painter has.

    Normalize is undone rather than left out, since it decides the colour of what later transforms fill in.
    """
    cells = []
    for view, recipe in enumerate(maker.recipes):
        values = {
            name: batch[name][view] if maker.collator.has_views else batch[name] for name in ("image", *painter.fields)
        }
        targets = {name: values[name][index] for name in painter.fields}
        for name, field in painter.fields.items():
            if field.kind == "image" and recipe.outline_geometry is not None:
                plan = second_image_plan(recipe.outline_geometry, name, to_float=maker.dtype != "uint8")
                targets[name] = _in_eight_bits(targets[name], plan)
        cells += painter.cells(_in_eight_bits(values["image"][index], recipe.outline), targets)
    return cells


def _in_eight_bits(image: Array, plan: Plan) -> Bytes:
    black, white = _black_and_white(plan)
    pixels: Bytes = np.rint(np.clip((image - black) / (white - black), 0, 1) * 255).astype(np.uint8)
    return pixels


def _black_and_white(plan: Plan) -> Array:
    """What the levels 0 and 255 become, with a column for each channel."""
    ends = np.array([[0.0], [255.0]])
    for stage in plan:
        if isinstance(stage, Stage):
            ends = ends[:, : stage.channels] * stage.scale + stage.bias
        elif any(np.array_equal(step.operation, GREY) for step in stage.steps):
            ends[:, :3] = ends[:, :3] @ [[0.299], [0.587], [0.114]]
    return ends
