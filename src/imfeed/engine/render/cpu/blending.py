"""Blends the samples of a rendered batch."""

from itertools import pairwise

import numpy as np

from imfeed.core.ndarrays import Array, Flags, address_of
from imfeed.data.pixels import Pixels
from imfeed.engine.plan.builder import PlanBuilder
from imfeed.engine.plan.stages import Blend
from imfeed.engine.plan.units import HELD_FLOATS
from imfeed.engine.render.cpu.fused import FusedRenderer
from imfeed.engine.render.output import Output, Target
from imfeed.runtime import native


def blend_in_place(images: Array, blend: Blend, planar: bool) -> None:
    """Blend each of some contiguous uint8 or float32 images with the one before it. The first is only a partner."""
    count, *sides = images.shape
    planes, height, width, depth = (*sides, 1) if planar else (1, *sides)
    shares, boxes = np.ascontiguousarray(blend.share, np.float32), np.ascontiguousarray(blend.box, np.int64)
    inside = (
        (boxes[:, :2] >= 0).all() and (boxes[:, :2] <= boxes[:, 2:]).all() and (boxes[:, 2:] <= (height, width)).all()
    )
    if not (inside and len(shares) == len(boxes) == count and images.flags.c_contiguous and images.itemsize != 2):
        raise RuntimeError("A blend does not fit its batch. This is a fault in imfeed.")
    addresses = map(address_of, (images, shares, boxes))
    native.kernel("blend")(count, *addresses, planes, height, width, depth, images.itemsize)


def close_gaps(values: Array, partners: Flags | None) -> None:
    """Move the samples that are delivered to the end, over those that were only partners. None stands for the first."""
    places = [] if partners is None else np.flatnonzero(partners).tolist()
    for shift, (before, partner) in enumerate(reversed(list(pairwise(places))), 1):
        for sample in range(partner - 1, before, -1):  # NumPy would copy an overlapping run twice
            values[sample + shift] = values[sample]


def cast_into(images: Array, output: Output, target: Target) -> None:
    """Store float32 images, which are already in the output's layout, in its dtype."""
    batch = images.transpose(0, 2, 3, 1) if output.planar else images
    plan = PlanBuilder(*batch.shape[1:], units=HELD_FLOATS).finish(to_float=True)
    FusedRenderer(plan, Pixels.of_batch(batch), output).render(0, len(batch), target)
