"""The operations that move pixels, as the targets of an image replay them.

Coordinates are continuous: an image spans 0..W and 0..H, and a pixel's centre lies at a half. A sample that did not
take a move's branch has numbers that leave it as it is.
"""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from imfeed.core.ndarrays import Array, Flags
from imfeed.engine.plan.stages import Numbers, Step
from imfeed.engine.plan.units import Units
from imfeed.runtime.kernels.operations import WARP_NEAREST

Size: TypeAlias = tuple[Numbers, Numbers]

TO_CONTINUOUS, TO_INDICES = (np.array([[1, 0, half], [0, 1, half], [0, 0, 1]]) for half in (0.5, -0.5))
_UNMOVED = (1, 0, 0, 0, 1, 0, 0, 0, 0, 0)


@dataclass(frozen=True)
class Move:
    name: str
    """Its transform."""
    before: Size
    after: Size

    def matrices(self, count: int) -> Array:
        """For each sample, the 3×3 matrix that takes (x, y, 1) from before the move to a multiple of that after it."""
        return _matrices(count, 1, 0, 0, 0, 1, 0)


@dataclass(frozen=True)
class Reframe(Move):
    """A crop, a pad or a roll: the new frame has its corner at `top` and `left` of the old one."""

    top: Numbers
    left: Numbers
    border: str
    fill: tuple[float, ...]
    units: Units

    def matrices(self, count: int) -> Array:
        return _matrices(count, 1, 0, -self.left, 0, 1, -self.top)


@dataclass(frozen=True)
class Flip(Move):
    axis: str
    where: Flags

    def matrices(self, count: int) -> Array:
        sign, (height, width) = np.where(self.where, -1, 1), self.before
        if self.axis == "x":
            return _matrices(count, sign, 0, width * self.where, 0, 1, 0)
        return _matrices(count, 1, 0, 0, 0, sign, height * self.where)


@dataclass(frozen=True)
class Scale(Move):
    kind: Numbers

    def matrices(self, count: int) -> Array:
        return _matrices(count, self.after[1] / self.before[1], 0, 0, 0, self.after[0] / self.before[0], 0)


@dataclass(frozen=True)
class Warp(Move):
    """A policy's step warps only some samples, and changes the colours of others."""

    step: Step
    units: Units

    @property
    def where(self) -> Flags:
        return np.asarray(self.step.operation >= WARP_NEAREST)

    def matrices(self, count: int) -> Array:
        a, b, c, d, e, f, _, _, g, h = np.where(self.where[..., np.newaxis], self.step.parameters, _UNMOVED).T
        # The step maps the centres of the result's pixels, at whole numbers, back to the source.
        if g.any() or h.any():
            backward = _matrices(count, a, b, c, d, e, f)
            backward[:, 2, 0], backward[:, 2, 1] = g, h
            forward = TO_CONTINUOUS @ np.linalg.inv(backward) @ TO_INDICES
            return np.asarray(forward / forward[:, 2:, 2:])
        c, f, determinant = c + (1 - a - b) / 2, f + (1 - d - e) / 2, a * e - b * d
        return _matrices(count, *(each / determinant for each in (e, -b, b * f - c * e, -d, a, c * d - a * f)))


@dataclass(frozen=True)
class ChangeOfUnits(Move):
    """It moves nothing, but a second image gets it at the same point, since later fills are in its units."""


@dataclass(frozen=True)
class Normalization(ChangeOfUnits):
    scale: tuple[float, ...]
    bias: tuple[float, ...]


@dataclass(frozen=True)
class Windowing(ChangeOfUnits):
    """`low` and `high` mean something only to pixels with this `white`."""

    low: tuple[float, ...]
    high: tuple[float, ...]
    white: float


def _matrices(count: int, *entries: Any) -> Array:
    matrices = np.empty((count, 9))
    for column, entry in enumerate((*entries, 0, 0, 1)):
        matrices[:, column] = entry
    return matrices.reshape(count, 3, 3)


def size_rows(size: Size, count: int) -> Array:
    """A row of height and width for each sample."""
    rows = np.empty((count, 2), np.int64)
    rows[:, 0], rows[:, 1] = size
    return rows
