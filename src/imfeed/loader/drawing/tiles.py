"""Turns a batch back into images that can be looked at."""

from typing import Any

import numpy as np

from imfeed.core.ndarrays import Array, Bytes
from imfeed.engine.plan.stages import Plan, Stage
from imfeed.loader.batches import BatchMaker
from imfeed.runtime.kernels.operations import GREY


def viewable(maker: BatchMaker, images: Any, index: int) -> list[Bytes]:
    """Each view of one sample of a NumPy NHWC batch, as 8-bit pixels.

    Normalize is undone rather than left out, since it decides the colour of what later transforms fill in.
    """
    views = []
    for recipe, view in zip(maker.recipes, images if maker.collator.has_views else [images], strict=True):
        black, white = _black_and_white(recipe.outline)
        views.append(np.rint(np.clip((view[index] - black) / (white - black), 0, 1) * 255).astype(np.uint8))
    return views


def _black_and_white(plan: Plan) -> Array:
    """What the levels 0 and 255 become, with a column for each channel."""
    ends = np.array([[0.0], [255.0]])
    for stage in plan:
        if isinstance(stage, Stage):
            ends = ends[:, : stage.channels] * stage.scale + stage.bias
        elif any(np.array_equal(step.operation, GREY) for step in stage.steps):
            ends[:, :3] = ends[:, :3] @ [[0.299], [0.587], [0.114]]
    return ends
