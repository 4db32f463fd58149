"""What a plan holds. Each number is one value for all samples, or an array with one for each."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from imfeed.core.ndarrays import Array, Flags, Integers

Numbers: TypeAlias = int | Integers


class Axis(NamedTuple):
    """How one axis of the output reads the source.

    The window is `length` source pixels from `start`, in steps of `step` (1 or -1). Output `i`, of `size`, shows the
    window's position `shift + direction * i`. For a position outside the window, the stage's border decides. In a stage
    that resamples, positions count in the window as it is after scaling.
    """

    start: Numbers
    step: Numbers
    length: Numbers
    shift: Numbers
    direction: Numbers
    size: Numbers

    @classmethod
    def whole(cls, size: Numbers) -> "Axis":
        return cls(0, 1, size, 0, 1, size)

    def cropped(self, offset: Numbers, size: Numbers) -> "Axis":
        """Keep `size` outputs from `offset`. Beyond either end lies the border."""
        return self._replace(shift=self.shift + _times(self.direction, offset), size=size)

    def flipped(self, where: Flags) -> "Axis":
        turn = _times(self.direction, as_numbers(where))
        return self._replace(shift=self.shift + turn * (self.size - 1), direction=self.direction - 2 * turn)

    def as_window(self) -> "Axis":
        """An equivalent axis whose window is exactly the output. The output must show no border."""
        return Axis(self.start + self.step * self.shift, self.step * self.direction, self.size, 0, 1, self.size)

    def tightened(self) -> "Axis":
        """An equivalent axis whose window holds only the pixels that the output shows."""
        lowest: Any = self.shift + (self.direction - 1) // 2 * (self.size - 1)
        first, end = clamp(lowest, self.length), clamp(lowest + self.size, self.length)
        return self._replace(start=self.start + self.step * first, length=end - first, shift=self.shift - first)


def _times(sign: Numbers, values: Numbers) -> Numbers:
    """`sign * values`, without a pass over the samples while nothing is flipped."""
    return values if isinstance(sign, int) and sign == 1 else sign * values


def clamp(values: Numbers, limit: Numbers) -> Numbers:
    if isinstance(values, int) and isinstance(limit, int):
        return min(max(values, 0), limit)
    clamped: Integers = np.minimum(np.maximum(values, 0), limit)
    return clamped


def shortfall(wanted: Numbers, size: Numbers) -> Numbers:
    """How much `size` is below `wanted`, or 0."""
    return clamp(wanted - size, wanted)


def as_numbers(values: Any) -> Numbers:
    """A NumPy result as an int if it is a scalar, and otherwise as an int64 array."""
    return np.asarray(values, np.int64) if np.ndim(values) else int(values)


class Resampling(NamedTuple):
    """The filter, and the size that the window is scaled to."""

    kind: Numbers
    """Its index in `codes.FILTERS`."""
    height: Numbers
    width: Numbers
    insets: tuple[Numbers, ...] = (0, 0, 0, 0)
    """The eighths of a pixel that do not count at the start and the end of the window, down and then across."""


class Hole(NamedTuple):
    """A rectangle inside a stage's output, which may be empty, painted with values from a palette."""

    top: Numbers
    left: Numbers
    height: Numbers
    width: Numbers
    palette: Array
    """A row for each channel, in the units of the output. Its length is a power of two, up to 2**16."""
    pattern: Numbers = 0
    """Hashed with a pixel's place in the hole, it picks that pixel's entries of the palette."""
    is_plain: bool = False
    """All of the hole gets the entries that a hole of one pixel would."""


@dataclass(frozen=True)
class Stage:
    """One pass over the pixels: geometry, then `value * scale + bias` for each channel, then holes."""

    y: Axis
    x: Axis
    channels: int
    """The output has this many: the input's first channels, or copies of its only one."""
    scale: tuple[float, ...]
    bias: tuple[float, ...]
    border: str = "none"
    """`none` where no position falls outside the window, else a padding mode or `wrap`."""
    fill: tuple[float, ...] = ()
    """The constant border, in the units of the stage's input."""
    fill_is_final: bool = False
    """The fill is in the units of the output instead, because it came after a Normalize."""
    resampling: Resampling | None = None
    """A stage that resamples has no border."""
    holes: tuple[Hole, ...] = ()
    normalises: bool = False
    """The output is floating-point whatever the input is."""
    filters_floats: bool = False
    """The resize comes after the step to floats, so it does not round to 8 bits."""
    names: tuple[str, ...] = ()
    """The transforms that this stage carries out."""

    @property
    def size(self) -> tuple[Numbers, Numbers]:
        return self.y.size, self.x.size

    def rescaled(self, scale: tuple[float, ...], bias: tuple[float, ...]) -> "Stage":
        def mapped(values: tuple[float, ...]) -> tuple[float, ...]:
            return tuple(value * a + b for value, a, b in zip(values, scale, bias, strict=True))

        return replace(
            self,
            scale=tuple(old * new for old, new in zip(self.scale, scale, strict=True)),
            bias=mapped(self.bias),
            fill=mapped(self.fill) if self.fill_is_final else self.fill,
            holes=tuple(hole._replace(palette=(hole.palette.T * scale + bias).T) for hole in self.holes),
        )


class Step(NamedTuple):
    """One operation for each sample."""

    operation: Numbers
    """One of `imfeed.runtime.kernels.operations`."""
    parameters: Array = np.zeros((1, 1))
    """A row for each sample, or one for all."""
    fill: tuple[float, ...] = ()
    """What a warp shows beyond the image. A bilinear one fades into it; without any, it samples zeros there."""
    reach: tuple[int, int] = (0, 0)
    """The rows and the columns that a blur reads to either side."""
    table: Array | None = None
    """The quantiles that noise is drawn from."""


@dataclass(frozen=True)
class InPlace:
    """Operations that need the whole image and keep its size, one after another. A Stage comes before and after."""

    size: tuple[Numbers, Numbers]
    channels: int
    steps: tuple[Step, ...]
    colours: int
    """The first so many channels get the operations on levels. Any after them is alpha."""
    names: tuple[str, ...] = ()


class Blend(NamedTuple):
    """How MixUp or CutMix blends each sample of a rendered batch with its partner."""

    share: Array
    """The weight of the sample's own pixels."""
    box: Integers
    """The top, left, bottom and right of the rectangle that is copied from the partner."""
    label_share: Array


AnyStage: TypeAlias = Stage | InPlace
Plan: TypeAlias = tuple[AnyStage, ...]


def normalises(plan: Plan) -> bool:
    return any(isinstance(stage, Stage) and stage.normalises for stage in plan)


def largest_magnitude(plan: Plan, white: float) -> float:
    """How far from 0 the result can lie, for pixels on 0..white. Fills and holes count too."""
    extremes = np.array([[0.0], [white]])
    for stage in plan:
        if isinstance(stage, Stage):
            fill = np.reshape(stage.fill, (-1, stage.channels))
            before, after = (fill[:0], fill) if stage.fill_is_final else (fill, fill[:0])
            own = extremes[:, np.minimum(np.arange(stage.channels), extremes.shape[1] - 1)]
            scaled = np.vstack([own, before]) * stage.scale + stage.bias
            extremes = np.vstack([scaled, after, *(hole.palette.T for hole in stage.holes)])
    return float(np.abs(extremes).max())


def sides_of(sizes: Integers) -> tuple[Numbers, Numbers]:
    """The first two columns, height and width: as ints if all rows agree, and otherwise as arrays."""
    if len(sizes) == 1 or (len(sizes) and (sizes[:, :2] == sizes[0, :2]).all()):
        return int(sizes[0, 0]), int(sizes[0, 1])
    return sizes[:, 0].copy(), sizes[:, 1].copy()
