"""Folds a sequence of operations into as few stages as give exactly the same pixels."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from imfeed.arrays import Bytes, Flags
from imfeed.plan.stages import AnyStage, Axis, Numbers, Plan, Resampling, Stage, Touch

MAX_SIDE = 1 << 20


class SampleError(ValueError):
    """A transform does not suit an image. `index` is the image's place among those planned."""

    def __init__(self, message: str, index: int = 0) -> None:
        super().__init__(message)
        self.index = index


class NeedsPixels(Exception):
    """The plan cannot go on without real images."""


ImageFunction: TypeAlias = Callable[[int, Bytes], Any]
RunNow: TypeAlias = Callable[[Plan, str, ImageFunction], tuple[Numbers, Numbers, int]]
"""Renders a plan, gives each image with its index to the named function, and returns the new sizes and channels."""


class PlanBuilder:
    """What transforms talk to. Sizes are those of the image as the transforms so far have left it."""

    def __init__(
        self, height: Numbers, width: Numbers, channels: int, *, eight_bit: bool = True, run_now: RunNow | None = None
    ) -> None:
        self._run_now = run_now
        self._done: list[AnyStage] = []
        self._stage = _blank(height, width, channels)
        self._eight_bit = eight_bit
        self._name = ""

    @property
    def height(self) -> Numbers:
        return self._stage.y.size

    @property
    def width(self) -> Numbers:
        return self._stage.x.size

    @property
    def channels(self) -> int:
        return self._stage.channels

    def begin(self, name: str) -> None:
        """Name the transform whose operations follow."""
        self._name = name

    def crop(self, top: Numbers, left: Numbers, height: Numbers, width: Numbers) -> None:
        """The rectangle must lie inside the image."""
        stage = self._stage
        self._update(replace(stage, y=stage.y.cropped(top, height), x=stage.x.cropped(left, width)))

    def flip(self, axis: str, where: Flags) -> None:
        self._update(self._stage.along(axis, getattr(self._stage, axis).flipped(where)))

    def pad(self, sides: tuple[Numbers, Numbers, Numbers, Numbers], mode: str, fill: tuple[float, ...]) -> None:
        """Add to the left, top, right and bottom."""
        left, top, right, bottom = sides
        fill = self._checked_fill(fill) if mode == "constant" else ()
        stage = self._with_border(mode, fill)
        y, x = stage.y.cropped(-top, self.height + top + bottom), stage.x.cropped(-left, self.width + left + right)
        self.require((y.size <= MAX_SIDE) & (x.size <= MAX_SIDE), f"would make a side longer than {MAX_SIDE} pixels")
        self._update(replace(stage, y=y, x=x))

    def roll(self, shift: Numbers) -> None:
        """Move the content `shift` columns to the left, around the seam."""
        stage = self._with_border("wrap", ())
        self._update(replace(stage, x=stage.x.cropped(shift, stage.x.size)))

    def resize(self, height: Numbers, width: Numbers, kind: str) -> None:
        self.require((height <= MAX_SIDE) & (width <= MAX_SIDE), f"would make a side longer than {MAX_SIDE} pixels")
        stage = self._stage
        if all(isinstance(side, int) for side in (height, width, *stage.size)) and (height, width) == stage.size:
            return
        if stage.border != "none" or stage.resampling or stage.normalises:
            stage = self._next_stage()
        y, x = stage.y.as_window()._replace(size=height), stage.x.as_window()._replace(size=width)
        self._update(replace(stage, y=y, x=x, resampling=Resampling(kind, height, width)))

    def touch(self, operation: Numbers) -> None:
        self._flush()
        self._done.append(Touch(self._stage.size, self.channels, operation, (self._name,)))

    def keep_channels(self, channels: int) -> None:
        """Keep the first so many channels, or repeat the only one."""
        if channels != self.channels:
            self._flush()
            self._update(_blank(self.height, self.width, channels))

    def normalize(self, scale: tuple[float, ...], bias: tuple[float, ...]) -> None:
        """Map each channel to `value * scale + bias`, where 8-bit values count on 0..1."""
        stage = self._on_unit_scale().rescaled(self.per_channel("mean", scale), self.per_channel("mean", bias))
        self._eight_bit = False
        self._update(replace(stage, normalises=True))

    def apply(self, function: ImageFunction) -> None:
        """Run a function on the images as they are now, and start a new plan from its results."""
        if not self._eight_bit:
            raise ValueError(f"{self._name} works on uint8 images, and these are floats. Put it before Normalize.")
        if self._run_now is None:
            raise NeedsPixels
        shape = self._run_now(self.finish(to_float=False), self._name, function)
        self._done, self._stage = [], _blank(*shape)

    def finish(self, *, to_float: bool) -> Plan:
        return (*self._done, self._on_unit_scale() if to_float else self._stage)

    def require(self, holds: bool | Flags, problem: str, remedy: str = "") -> None:
        """Refuse the first image for which the condition fails."""
        if not np.all(holds):
            index = int(np.argmin(holds))
            height, width = (size if isinstance(size, int) else size[index] for size in (self.height, self.width))
            raise SampleError(f"{self._name} {problem}: the image is {height}×{width} there. {remedy}".strip(), index)

    def per_channel(self, name: str, values: tuple[float, ...]) -> tuple[float, ...]:
        if len(values) not in (1, self.channels):
            raise ValueError(
                f"{self._name} has figures for {len(values)} channels, but the images have {self.channels}. "
                f"Give its {name} one number, or one for each channel."
            )
        return values * (self.channels // len(values))

    def _checked_fill(self, fill: tuple[float, ...]) -> tuple[float, ...]:
        if self._eight_bit and not all(value in range(256) for value in fill):
            raise ValueError(
                f"{self._name} pads 8-bit pixels, so its fill must be whole numbers on 0..255, but is {fill}. "
                "After Normalize, fill is in normalised units."
            )
        return self.per_channel("fill", fill)

    def _with_border(self, mode: str, fill: tuple[float, ...]) -> Stage:
        """The current stage, or a new one, made ready to show this border around the present image."""
        stage = self._stage
        same_fill = (mode, stage.border, stage.fill, stage.fill_is_final) == ("constant", mode, fill, stage.normalises)
        if stage.resampling or (stage.border != "none" and not same_fill):
            stage = self._next_stage()
        final = mode == "constant" and stage.normalises
        return replace(stage, y=stage.y.tightened(), x=stage.x.tightened(), border=mode, fill=fill, fill_is_final=final)

    def _flush(self) -> None:
        """See to it that the image as it is now lies in memory of the renderer's own."""
        if self._stage.names or not self._done:
            self._next_stage()

    def _next_stage(self) -> Stage:
        self._done.append(self._stage)
        self._stage = _blank(self.height, self.width, self.channels)
        return self._stage

    def _on_unit_scale(self) -> Stage:
        if not self._eight_bit:
            return self._stage
        return self._stage.rescaled((1 / 255,) * self.channels, (0.0,) * self.channels)

    def _update(self, stage: Stage) -> None:
        self._stage = stage if stage.names[-1:] == (self._name,) else replace(stage, names=(*stage.names, self._name))


def _blank(height: Numbers, width: Numbers, channels: int) -> Stage:
    return Stage(Axis.whole(height), Axis.whole(width), channels, (1.0,) * channels, (0.0,) * channels)
