"""Folds a sequence of operations into as few stages as give exactly the same pixels."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from imfeed.core.ndarrays import Bytes, Flags, Integers
from imfeed.engine.plan.geometry import Formatter, Geometry
from imfeed.engine.plan.moves import Flip, Move, Normalization, Reframe, Scale, Warp, Windowing, size_rows
from imfeed.engine.plan.stages import AnyStage, Axis, Hole, InPlace, Numbers, Plan, Resampling, Stage, Step
from imfeed.engine.plan.tracking import TrackedObjects
from imfeed.engine.plan.units import EIGHT_BIT, Units
from imfeed.runtime.kernels import operations
from imfeed.runtime.kernels.codes import FILTERS
from imfeed.runtime.kernels.operations import NOTHING

MAX_SIDE = 1 << 20


class SampleError(ValueError):
    """A transform does not suit an image. `index` is the image's place among those planned."""

    def __init__(self, message: str, index: int = 0) -> None:
        super().__init__(message)
        self.index = index


class NeedsPixels(Exception):
    """The plan cannot go on without real images."""


ImageFunction: TypeAlias = Callable[[int, Bytes], Any]
RunNow: TypeAlias = Callable[[Plan, Units, str, ImageFunction], tuple[Numbers, Numbers, int]]
"""Renders a plan, gives each image with its index to the named function, and returns the new sizes and channels."""


class PlanBuilder:
    """Records the operations of transforms as a plan. Its sizes are the image's after the operations so far.

    Within `branch`, operations apply only to the samples that take that branch. A transform need not know this:
    it sees the sizes that there would be if all samples took its branch.
    """

    def __init__(
        self, height: Numbers, width: Numbers, channels: int, *, units: Units = EIGHT_BIT, run_now: RunNow | None = None
    ) -> None:
        self._run_now = run_now
        self.units, self._is_windowed = units, False
        self.height, self.width = height, width
        self._stage: Stage
        self._start(channels)
        self._chosen: Flags | None = None
        self.name = ""
        """The transform whose operations are being recorded."""
        self.clipping: str | None = None
        """The first transform that takes the stored pixels to lie between black and white."""
        self.bucket: tuple[int, int] | None = None
        self.geometry: Geometry | None = None
        """Where the samples have targets, the record that those replay."""

    @property
    def channels(self) -> int:
        return self._stage.channels

    def branch(self, taken: Numbers, branches: Sequence[Callable[[], object]]) -> None:
        """Plan each branch for the samples that take it. `taken` holds the index of each sample's branch."""
        outer, start, ends = self._chosen, (self.height, self.width), []
        for number, plan_branch in enumerate(branches):
            self._chosen = np.equal(taken, number) & (True if outer is None else outer)
            self.height, self.width = start
            plan_branch()
            ends.append((self.height, self.width))
        self.height, self.width = (_of_branch_taken(taken, sides) for sides in zip(*ends, strict=True))
        self._chosen = outer
        if outer is None:  # if all branches end on one size, the size is an int again
            stage = self._stage
            self._stage = replace(stage, y=stage.y._replace(size=self.height), x=stage.x._replace(size=self.width))

    def crop(self, top: Numbers, left: Numbers, height: Numbers, width: Numbers) -> None:
        """The rectangle must lie inside the image."""
        self._set_window(self._without_holes(), top, left, height, width, "none")

    def flip(self, axis: str, where: Flags) -> None:
        stage, where = self._without_holes(), where if self._chosen is None else where & self._chosen
        self._update(replace(stage, **{axis: getattr(stage, axis).flipped(where)}))
        self._record(Flip, axis, where)

    def pad(self, sides: Sequence[Numbers], mode: str, fill: tuple[float, ...]) -> None:
        """Add to the left, top, right and bottom."""
        left, top, right, bottom = sides
        fill = self.colour("fill", fill) if mode == "constant" else ()
        height, width = self.height + top + bottom, self.width + left + right
        self._require_size(height, width)
        self._set_window(self._with_border(mode, fill), -top, -left, height, width, mode, fill)

    def roll(self, shift: Numbers) -> None:
        """Move the content `shift` columns to the left, around the seam."""
        self._set_window(self._with_border("wrap", ()), 0, shift, self.height, self.width, "wrap")

    def resize(self, height: Numbers, width: Numbers, kind: str | Numbers) -> None:
        """`kind` is one of `codes.FILTERS`, or for each sample the index of one."""
        kind = FILTERS.index(kind) if isinstance(kind, str) else kind
        self._require_size(height, width)
        before = self.height, self.width
        if all(isinstance(side, int) for side in (height, width, *before)) and (height, width) == before:
            return
        stage = self._without_holes()
        if stage.border != "none" or stage.resampling:
            stage = self._next_stage()
        self.height, self.width = height, width
        # Every filter leaves an image as it is when it is scaled to its own size.
        height, width = self._if_chosen(height, stage.y.size), self._if_chosen(width, stage.x.size)
        y, x = stage.y.as_window()._replace(size=height), stage.x.as_window()._replace(size=width)
        # A filter's weights add up to 1, so scaling the values before it gives the same as after it.
        resampling = Resampling(kind, height, width)
        self._update(replace(stage, y=y, x=x, resampling=resampling, filters_floats=stage.normalises))
        self._record(Scale, kind)

    def in_place(self, step: Step) -> None:
        self._flush()
        last = self._done[-1]
        if not isinstance(last, InPlace):
            last = InPlace(
                self._stage.size, self.channels, (), self.channels if self.units.is_deep else min(self.channels, 3)
            )
            self._done.append(last)
        step = step._replace(operation=self._if_chosen(step.operation, NOTHING))
        self._done[-1] = replace(last, steps=(*last.steps, step), names=self._named(last.names))

    def warp(self, step: Step) -> None:
        """A step that moves the pixels of some samples at least. It has the parameters of a warp for those."""
        self.in_place(step)
        self._record(Warp, step._replace(operation=self._if_chosen(step.operation, NOTHING)), self.units)

    def erase(self, hole: Hole) -> None:
        """The hole must lie inside the image. Its palette is in the units that the image has now."""
        top, left, height, width = (self._if_chosen(number, 0) for number in hole[:4])
        hole = hole._replace(top=top, left=left, height=height, width=width)
        self._update(replace(self._stage, holes=(*self._stage.holes, hole)))

    def keep_channels(self, channels: int) -> None:
        """Keep the first `channels` channels, or repeat the only one."""
        if channels != self.channels:
            self._require_all_samples("changes the number of channels")
            self._flush()
            self._update(_identity_stage(self.height, self.width, channels))

    def normalize(self, scale: tuple[float, ...], bias: tuple[float, ...]) -> None:
        """Map each channel to `value * scale + bias`, where 8-bit values count on 0..1."""
        self._rescale(self.per_channel("mean", scale), self.per_channel("mean", bias))
        self.units = self.units._replace(white=None, dtype=None)
        self._record(Normalization, scale, bias)

    def window(self, low: tuple[float, ...], high: tuple[float, ...]) -> None:
        """Map each channel's levels from `low` to `high`, in the units of fills, to 0..1."""
        self._is_windowed, widths = True, np.subtract(high, low)
        self._record(Windowing, low, high, self.white())
        self._rescale(tuple((self.white() / widths).tolist()), tuple((-np.divide(low, widths)).tolist()))
        self.units = self.units._replace(white=1, dtype="float32")
        self.clip()

    def standardize(self, *, per_channel: bool) -> None:
        self._require_all_samples("changes the pixels' units")
        self.to_floats()
        self.in_place(Step(operations.STANDARDIZE, np.array([[per_channel]])))
        self.units = self.units._replace(white=None, dtype=None)

    def clip(self) -> None:
        self.in_place(Step(operations.CLIP))

    def to_floats(self) -> None:
        """Fills and thresholds keep their units. It changes no value, so it serves all samples, even in a branch."""
        if self.units.eight_bit:
            self._update(replace(self._on_unit_scale(), normalises=True))
            self.units = self.units._replace(eight_bit=False)

    def apply(self, function: ImageFunction) -> None:
        """Run a function on the images as they are now, and start a new plan from its results."""
        self.require_pixels()
        assert self._run_now
        chosen = self._chosen
        self.height, self.width, channels = self._run_now(
            self.finish(to_float=False),
            self.units,
            self.name,
            function if chosen is None else lambda index, image: function(index, image) if chosen[index] else image,
        )
        self._start(channels)
        if self.geometry is not None:
            self.require(
                (self.geometry.sizes == self.true_sizes(len(self.geometry))).all(axis=1),
                "changed an image's size, which its targets cannot follow",
                "Use built-in transforms for that, or MapSample, which gets the targets too.",
            )

    def require_pixels(self) -> None:
        """For a function of the user's."""
        if self.units.dtype is None:
            stored = "images as they are stored" if self.units.is_deep else "uint8 images"
            raise ValueError(f"{self.name} works on {stored}, and these are floats. Put it before Normalize.")
        if self._run_now is None:
            raise NeedsPixels

    def true_sizes(self, count: int) -> Integers:
        """A row of height and width for each of the samples, whichever branch it takes."""
        return size_rows(self._stage.size, count)

    def objects(self) -> TrackedObjects:
        """The objects as they are now, for a transform whose `_sees` is "objects". Only its branch's samples count."""
        if self.geometry is None or not (objects := self.geometry.objects):
            raise ValueError(f"{self.name} needs the samples' objects, and they have none. Leave it out.")
        return objects.get("objects") or next(iter(objects.values()))

    def keep_objects(self, which: Callable[[TrackedObjects], Flags]) -> None:
        """Drop the objects for which `which` is false. Without objects, it does nothing."""
        chosen = self._chosen
        if self.geometry is not None:
            self.geometry.keep_objects(
                self.name, which if chosen is None else lambda objects: which(objects) | ~chosen[objects.owners]
            )

    def format_objects(self, formatter: Formatter) -> None:
        self._require_all_samples("changes the form of the objects")
        if self.geometry is not None and self.geometry.objects:
            self.geometry.require_unformatted(self.name)
            self.geometry.formatter = formatter

    def finish(self, *, to_float: bool) -> Plan:
        return (*self._done, self._on_unit_scale() if to_float else self._stage)

    def require(self, holds: bool | Flags, problem: str, remedy: str = "") -> None:
        """Raise SampleError for the first image for which the condition is false."""
        if self._chosen is not None and np.ndim(holds):
            holds = holds | ~self._chosen
        if not np.all(holds):
            index = int(np.argmin(holds))
            height, width = (size if isinstance(size, int) else size[index] for size in (self.height, self.width))
            raise SampleError(f"{self.name} {problem}: the image is {height}×{width} there. {remedy}".strip(), index)

    def white(self) -> float:
        """The highest level, in the units of fills, for an operation that needs black and white."""
        if self.units.white is None:
            raise ValueError(
                f"{self.name} works on levels from black to white, which Normalize has done away with. "
                "Move it before Normalize."
            )
        if not self._is_windowed:
            self.clipping = self.clipping or self.name
        return self.units.white

    def require_colours(self) -> None:
        """For an operation that mixes red, green and blue."""
        if self.units.is_deep and self.channels not in (1, 3):
            raise ValueError(
                f"{self.name} works on red, green and blue, but the images have {self.channels} bands. Leave out "
                "what changes saturation, hue or greyness, or open the data with three bands=."
            )

    def require_few_levels(self) -> None:
        """For an operation that is defined on 256 levels."""
        if self.units.is_deep:
            raise ValueError(f"{self.name} works on the 256 levels of 8-bit images, and these are deep. Leave it out.")

    def per_channel(self, name: str, values: tuple[float, ...]) -> tuple[float, ...]:
        if len(values) not in (1, self.channels):
            raise ValueError(
                f"{self.name} has values for {len(values)} channels, but the images have {self.channels}. "
                f"Give its {name} one number, or one for each channel."
            )
        return values * (self.channels // len(values))

    def colour(self, name: str, values: tuple[float, ...]) -> tuple[float, ...]:
        """A colour as the user gives it, in the pixels' own numbers."""
        if self.units.eight_bit and not all(value in range(256) for value in values):
            raise ValueError(
                f"{self.name} works on 8-bit pixels, so its {name} must be whole numbers on 0..255, "
                f"but is {values}. After Normalize, {name} is in normalised units."
            )
        return self.per_channel(name, tuple(map(self.as_pixel_value, values)))

    def as_pixel_value(self, level: float) -> float:
        """Rounded as the first pass rounds a stored pixel of that level, so that the two are equal."""
        divisor = self.units.divisor
        return level if divisor == 1 else float(np.float32(level) * np.float32(1 / divisor))

    def _start(self, channels: int) -> None:
        """Begin a plan that reads stored pixels."""
        self._done: list[AnyStage] = []
        self._stage = _identity_stage(self.height, self.width, channels)
        if self.units.needs_scaling:
            self._stage = replace(self._stage, scale=(1 / self.units.divisor,) * channels, normalises=True)

    def _rescale(self, scale: tuple[float, ...], bias: tuple[float, ...]) -> None:
        self._require_all_samples("changes the pixels' units")
        self.to_floats()
        self._update(replace(self._stage.rescaled(scale, bias), normalises=True))

    def _require_size(self, height: Numbers, width: Numbers) -> None:
        self.require((height <= MAX_SIDE) & (width <= MAX_SIDE), f"would make a side longer than {MAX_SIDE} pixels")

    def _require_all_samples(self, reason: str) -> None:
        if self._chosen is not None:
            raise ValueError(
                f"{self.name} {reason}, which a whole batch shares. Move it out of RandomApply or RandomChoice."
            )

    def _if_chosen(self, value: Numbers, otherwise: Numbers) -> Numbers:
        if self._chosen is None or (isinstance(value, int) and isinstance(otherwise, int) and value == otherwise):
            return value
        return np.where(self._chosen, value, otherwise)

    def _set_window(
        self,
        stage: Stage,
        top: Numbers,
        left: Numbers,
        height: Numbers,
        width: Numbers,
        border: str,
        fill: tuple[float, ...] = (),
    ) -> None:
        self.height, self.width = height, width
        top, left = self._if_chosen(top, 0), self._if_chosen(left, 0)
        y = stage.y.cropped(top, self._if_chosen(height, stage.y.size))
        x = stage.x.cropped(left, self._if_chosen(width, stage.x.size))
        self._update(replace(stage, y=y, x=x))
        self._record(Reframe, top, left, border, fill, self.units)

    def _record(self, move: Callable[..., Move], *details: Any) -> None:
        if self.geometry is not None:
            self.geometry.add(move(self.name, self.geometry.size, self._stage.size, *details))

    def _without_holes(self) -> Stage:
        """A stage's holes are painted last, so any geometry after them starts a new one."""
        return self._next_stage() if self._stage.holes else self._stage

    def _with_border(self, mode: str, fill: tuple[float, ...]) -> Stage:
        """The current stage with this border around the image, or a new stage if the current one cannot take it."""
        stage = self._without_holes()
        same_fill = (mode, stage.border, stage.fill, stage.fill_is_final) == ("constant", mode, fill, stage.normalises)
        if stage.resampling or (stage.border != "none" and not same_fill):
            stage = self._next_stage()
        final = mode == "constant" and stage.normalises
        return replace(stage, y=stage.y.tightened(), x=stage.x.tightened(), border=mode, fill=fill, fill_is_final=final)

    def _flush(self) -> None:
        """End the current stage, so that in-place operations get a rendered copy and never the source."""
        if self._stage.names or not self._done:
            self._next_stage()

    def _next_stage(self) -> Stage:
        self._done.append(self._stage)
        self._stage = _identity_stage(*self._stage.size, self.channels)
        return self._stage

    def _on_unit_scale(self) -> Stage:
        if not self.units.eight_bit:
            return self._stage
        return self._stage.rescaled((1 / 255,) * self.channels, (0.0,) * self.channels)

    def _update(self, stage: Stage) -> None:
        self._stage = replace(stage, names=self._named(stage.names))

    def _named(self, names: tuple[str, ...]) -> tuple[str, ...]:
        return names if names[-1:] == (self.name,) else (*names, self.name)


def _of_branch_taken(taken: Numbers, sides: Sequence[Numbers]) -> Numbers:
    if all(isinstance(side, int) for side in sides) and len(set(sides)) == 1:
        return sides[0]
    return np.select([np.equal(taken, number) for number in range(len(sides))], sides)


def _identity_stage(height: Numbers, width: Numbers, channels: int) -> Stage:
    return Stage(Axis.whole(height), Axis.whole(width), channels, (1.0,) * channels, (0.0,) * channels)
