"""From samples to the bytes that records hold: transformed, then encoded. Unlike a batch, they may differ in size."""

import io
from contextlib import suppress

import numpy as np

from imfeed.core.ndarrays import Bytes, Integers
from imfeed.data.pixels import Pixels
from imfeed.data.sources.source import Source
from imfeed.engine.plan import NeedsPixels, Plan, PlanBuilder, SampleError, normalises
from imfeed.engine.render.cpu.fused import FusedRenderer, load_kernels
from imfeed.engine.render.output import Output, Target
from imfeed.engine.transform import Transform, plan_transforms
from imfeed.engine.user_code import PlanningContext
from imfeed.runtime.draws import Keys
from imfeed.transforms.mixing import Mixing
from imfeed.transforms.views import Views

ENCODINGS = ("raw", "png", "jpeg")


def prepare(source: Source, transforms: tuple[Transform, ...]) -> None:
    """Check the transforms and load their kernels, by planning no samples."""
    _refuse_batch_transforms(transforms)
    no_sizes = np.empty(0, np.int64)
    with suppress(NeedsPixels):  # what follows the user's own function is checked when there are pixels
        builder = plan_transforms(transforms, PlanBuilder(no_sizes, no_sizes, source.channels), np.empty(0, np.uint64))
        load_kernels(_finished(builder))


def _refuse_batch_transforms(transforms: tuple[Transform, ...]) -> None:
    for transform in transforms:
        if isinstance(transform, Views | Mixing):
            raise ValueError(
                f"A record holds one image with one label, so pack cannot apply {type(transform).__name__}. "
                "Give it to the Loader that reads the records instead."
            )
        _refuse_batch_transforms(getattr(transform, "transforms", ()))


def _finished(builder: PlanBuilder) -> Plan:
    plan = builder.finish(to_float=False)
    if normalises(plan):
        raise ValueError("Records hold 8-bit pixels. Leave Normalize out here, and give it to the Loader instead.")
    return plan


def transformed(
    source: Source, ids: Integers, pixels: Pixels, transforms: tuple[Transform, ...], keys: Keys
) -> list[Bytes]:
    if not transforms:
        return pixels.images()
    context = PlanningContext(pixels, lambda index: source.describe(int(ids[index])))
    try:
        builder = plan_transforms(transforms, context.builder(), keys)
    except SampleError as error:
        raise ValueError(f"{source.describe(int(ids[error.index]))}: {error}") from None
    heights, widths = np.unique(builder.height), np.unique(builder.width)
    if len(heights) > 1 or len(widths) > 1:
        singles = (([slot], Pixels.of_images([image])) for slot, image in enumerate(pixels.images()))
        return [transformed(source, ids[slot], one, transforms, keys[slot])[0] for slot, one in singles]
    target = Target.empty((len(ids), int(heights[0]), int(widths[0]), builder.channels), "uint8")
    FusedRenderer(_finished(builder), context.pixels, Output("uint8", planar=False)).render(0, len(ids), target)
    return list(target.array)


def encoded(image: Bytes, encoding: str, quality: int) -> bytes:
    if encoding == "raw":
        return image.tobytes()
    from PIL import Image

    if encoding == "jpeg" and image.shape[2] == 4:
        raise ValueError("JPEG cannot hold the images' fourth channel. Choose the encoding png or raw.")
    file = io.BytesIO()
    options = {"quality": quality, "subsampling": 0} if encoding == "jpeg" else {}
    Image.fromarray(image[..., 0] if image.shape[2] == 1 else image).save(file, encoding, **options)
    return file.getvalue()
