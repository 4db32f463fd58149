"""The one way from a chain of transforms to pixels, which the loader, `augment`, `pack` and devices all take."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from imfeed.core.ndarrays import Array, Integers
from imfeed.data.pixels import Pixels
from imfeed.engine.chains import Chain
from imfeed.engine.plan.builder import NeedsPixels, PlanBuilder, SampleError
from imfeed.engine.plan.geometry import Geometry
from imfeed.engine.plan.regions import on_parts
from imfeed.engine.plan.stages import Axis, Numbers, Plan, Stage, sides_of
from imfeed.engine.plan.units import EIGHT_BIT, Units
from imfeed.engine.render.cpu.fused import FusedRenderer
from imfeed.engine.render.output import Output, Target
from imfeed.engine.render.reference import numpy_renderer
from imfeed.engine.user_code import Call, PlanningContext
from imfeed.runtime.draws import Keys, sample_keys
from imfeed.runtime.kernels.operations import WARP_NEAREST

NO_KEYS = np.empty(0, np.uint64)
_NO_SIZES = np.empty(0, np.int64)


class ImageForm(NamedTuple):
    """All that planning needs to know of images, unless a function of the user's has to see them."""

    height: Numbers
    width: Numbers
    channels: int

    @classmethod
    def of_unknown_size(cls, channels: int) -> "ImageForm":
        return cls(_NO_SIZES, _NO_SIZES, channels)

    @classmethod
    def of_sizes(cls, sizes: Integers, channels: int) -> "ImageForm":
        return cls(*sides_of(sizes), channels)


class Planned(NamedTuple):
    """A plan for some images, and the size of its results."""

    plan: Plan
    height: Numbers
    width: Numbers
    channels: int
    pixels: Pixels | None = None
    """What the plan starts from: the images, or what the user's last function made of them."""
    calls: Sequence[Call] = ()
    geometry: Geometry | None = None
    clipping: str | None = None

    def reading(self, pixels: Pixels) -> "Planned":
        """For a plan that was made from sizes: the images, or the parts of them that it reads."""
        return self._replace(
            plan=self.plan if pixels.parts is None else on_parts(self.plan, pixels.parts), pixels=pixels
        )

    def renderer(self, output: Output) -> FusedRenderer:
        assert self.pixels is not None
        return FusedRenderer(self.plan, self.pixels, output)

    def as_batch(self, output: Output) -> Array:
        """The results as one array. They must have one size."""
        assert self.pixels is not None
        heights, widths = np.unique(self.height), np.unique(self.width)
        if len(heights) > 1 or len(widths) > 1:
            raise ValueError("The transforms give images of different sizes. End them with one that evens the sizes.")
        if self.pixels.dtype == np.float64:  # the kernels would lose precision
            return numpy_renderer.render(self.plan, self.pixels.images(), output)
        count = len(self.pixels)
        target = Target.empty((count, *output.memory_shape((heights[0], widths[0], self.channels))), output.dtype)
        self.renderer(output).render(0, count, target)
        return target.array

    def as_images(self) -> list[Array]:
        """The results as 8-bit H×W×C images, whose sizes may differ."""
        return self.renderer(Output("uint8", planar=False)).as_pixels().images()


def planned(
    chain: Chain,
    images: Pixels | ImageForm,
    keys: Keys,
    describe: Callable[[int], str],
    *,
    to_float: bool = False,
    geometry: Geometry | None = None,
    units: Units = EIGHT_BIT,
) -> Planned:
    """Plan the images that have these keys. The user's functions run now, and need pixels rather than a form.

    `describe` names an image, by its index, in errors. `to_float` takes 8-bit levels to 0..1. `geometry` holds the
    images' targets, and records what they are to replay.
    """
    context = None
    if isinstance(images, Pixels):
        context = PlanningContext(images, describe)
        images = ImageForm(*sides_of(images.layouts), images.channels)
    builder = PlanBuilder(*images, units=units, run_now=context.run if context else None)
    builder.geometry = geometry
    try:
        chain.plan(builder, keys)
    except SampleError as error:
        raise ValueError(f"{describe(error.index)}: {error}" if len(keys) else str(error)) from None
    result = Planned(
        builder.finish(to_float=to_float),
        builder.height,
        builder.width,
        builder.channels,
        geometry=geometry,
        clipping=builder.clipping,
    )
    return result._replace(pixels=context.pixels, calls=context.calls) if context else result


def outlined(
    chain: Chain, form: ImageForm, *, to_float: bool = False, geometry: Geometry | None = None, units: Units = EIGHT_BIT
) -> Planned | None:
    """Planning no samples checks the transforms and finds the stages. None if a function of the user's needs pixels."""
    try:
        return planned(chain, form, NO_KEYS, str, to_float=to_float, geometry=geometry, units=units)
    except NeedsPixels:
        return None


def moves_pixels(chain: Chain, form: ImageForm, units: Units) -> bool:
    """Whether images of this one size are cropped, flipped, resized or warped. A function of the user's may do that."""
    if outlined(chain, form, units=units) is None:
        return True
    unmoved = (*Axis.whole(form.height), *Axis.whole(form.width))
    for stage in planned(chain, form, sample_keys(0, 0, np.arange(256)), str, units=units).plan:
        if isinstance(stage, Stage):
            if any(np.any(number != same) for number, same in zip((*stage.y, *stage.x), unmoved, strict=True)):
                return True
        elif any(np.any(step.operation >= WARP_NEAREST) for step in stage.steps):
            return True
    return False
