"""Transforms that resample the image. On 8-bit pixels they give what Pillow gives."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from imfeed.core.arguments import as_tuple, flag
from imfeed.core.ndarrays import Array, Flags
from imfeed.engine.plan.builder import PlanBuilder
from imfeed.engine.plan.stages import Numbers
from imfeed.engine.transform import Transform
from imfeed.runtime.draws import Draws
from imfeed.transforms.bases import RandomTransform
from imfeed.transforms.boxes import random_boxes
from imfeed.transforms.parameters import interpolation_name, pair, pixel_count, positive_range, size_pair

_INTERPOLATIONS = ("bilinear", "bicubic", "nearest")


def _filter(transform: "Resize | RandomResizedCrop") -> str:
    name, kind = type(transform).__name__, str(transform.interpolation)
    if transform.antialias is None or flag(f"{name}'s antialias", transform.antialias) or kind == "nearest":
        return kind
    if kind == "bicubic":
        raise ValueError(f"{name} has no bicubic filter without antialiasing. Leave out antialias.")
    return "bilinear without antialiasing"


@dataclass(frozen=True, repr=False)
class Resize(Transform):
    """Scale the image, with antialiasing.

    Args:
        size: (height, width), or one number for the shorter side, which keeps the aspect ratio.
        interpolation: `bilinear`, `bicubic` or `nearest`. torchvision's and Pillow's constants serve too.
        max_size: A limit for the longer side, when `size` is one number or None.
    """

    size: int | Sequence[int] | None
    interpolation: Any = "bilinear"
    max_size: int | None = None
    antialias: bool | None = True

    def __post_init__(self) -> None:
        self._check("interpolation", interpolation_name, _INTERPOLATIONS)
        _filter(self)
        if self.size is not None or self.max_size is None:
            one_side = len(as_tuple(self.size)) == 1
            self._check("size", lambda name, size: size_pair(name, size)[0] if one_side else size_pair(name, size))
        if self.max_size is not None:
            if isinstance(self.size, tuple):
                raise ValueError("Resize's max_size needs a size that is one number, for the shorter side.")
            self._check("max_size", pixel_count, 1 + (self.size if isinstance(self.size, int) else 0))

    def __repr__(self) -> str:
        square = isinstance(self.size, tuple) and self.size[0] == self.size[1]
        return self._text.replace(f"size={as_tuple(self.size)[0]}", f"size={self.size}", square)

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        height, width = self.size if isinstance(self.size, tuple) else self._in_proportion(plan.height, plan.width)
        plan.resize(height, width, _filter(self))

    def _in_proportion(self, height: Numbers, width: Numbers) -> tuple[Numbers, Numbers]:
        short, long = np.minimum(height, width), np.maximum(height, width)
        if isinstance(self.size, int):
            short, long = np.full_like(short, self.size), self.size * long // short
        if self.max_size is not None:
            limited = (long > self.max_size) | (self.size is None)
            short = np.where(limited, np.maximum(self.max_size * short // long, 1), short)
            long = np.where(limited, self.max_size, long)
        upright = np.less_equal(width, height)
        sides = np.where(upright, long, short), np.where(upright, short, long)
        return (int(sides[0]), int(sides[1])) if upright.ndim == 0 else sides


@dataclass(frozen=True, repr=False)
class RandomResizedCrop(RandomTransform):
    """Cut out a random part and scale it to `size`, one number or (height, width).

    The part's share of the area is uniform on `scale`, and the logarithm of its aspect ratio is uniform on `ratio`.
    If ten tries do not fit the image, the largest central part with an allowed ratio is taken.
    """

    size: int | Sequence[int]
    scale: tuple[float, float] = (0.08, 1.0)
    ratio: tuple[float, float] = (3 / 4, 4 / 3)
    interpolation: Any = "bilinear"
    antialias: bool | None = True

    def __post_init__(self) -> None:
        self._check("size", size_pair)
        self._check("scale", pair, 0)
        self._check("ratio", positive_range)
        self._check("interpolation", interpolation_name, _INTERPOLATIONS)
        _filter(self)
        if self.scale[0] > min(self.scale[1], 1) or not self.scale[1]:
            raise ValueError(
                "RandomResizedCrop's scale must be shares of the area with low <= high, low <= 1 and high > 0, "
                f"but is {self.scale}."
            )

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        rows, columns, found = random_boxes(plan, draws, np.arange(len(draws)), self.scale, self.ratio, _fits)
        spare_rows, spare_columns = plan.height - rows, plan.width - columns
        top, left = draws.below(0, spare_rows + 1), draws.below(1, spare_columns + 1)
        if not found.all():
            aspect = plan.width / plan.height
            rows = np.where(
                found, rows, np.where(aspect < self.ratio[0], _rounded(plan.width / self.ratio[0]), plan.height)
            )
            columns = np.where(
                found, columns, np.where(aspect > self.ratio[1], _rounded(plan.height * self.ratio[1]), plan.width)
            )
            top, left = (
                np.where(found, top, (plan.height - rows) // 2),
                np.where(found, left, (plan.width - columns) // 2),
            )
        plan.crop(top, left, rows, columns)
        height, width = as_tuple(self.size)
        plan.resize(height, width, _filter(self))


def _rounded(values: Any) -> Array:
    sides: Array = np.maximum(np.rint(values), 1).astype(np.int64)
    return sides


def _fits(rows: Array, columns: Array, height: Any, width: Any) -> Flags:
    fitting: Flags = (rows >= 1) & (rows <= height) & (columns >= 1) & (columns <= width)
    return fitting
