"""Transforms that resample the image. On 8-bit pixels they give what Pillow gives."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from imfeed.core.arguments import as_tuple, flag
from imfeed.engine.plan.builder import PlanBuilder
from imfeed.engine.plan.stages import Numbers, as_numbers
from imfeed.engine.transform import Transform, Unabridged
from imfeed.runtime.draws import Draws
from imfeed.runtime.kernels import codes
from imfeed.transforms.bases import RandomTransform
from imfeed.transforms.boxes import random_boxes
from imfeed.transforms.parameters import interpolation_name, pair, pixel_count, positive_range, size_pair

_INTERPOLATIONS = ("bilinear", "bicubic", "nearest", "lanczos")


def _shorter_side_or_pair(name: str, value: Any) -> int | Unabridged:
    sides = size_pair(name, value)
    return sides[0] if len(as_tuple(value)) == 1 else Unabridged(sides)


def check_filter(transform: Transform, *further: str) -> None:
    transform._check("interpolation", interpolation_name, (*_INTERPOLATIONS, *further))
    filter_of(transform)


def filter_of(transform: Any) -> str:
    """For a transform with the fields `interpolation` and `antialias`."""
    name, kind = type(transform).__name__, str(transform.interpolation)
    if transform.antialias is None or flag(f"{name}'s antialias", transform.antialias) or kind == "nearest":
        return kind
    if kind != "bilinear":
        raise ValueError(f"{name} has no {kind} filter without antialiasing. Leave out antialias.")
    return "bilinear without antialiasing"


def drawn_filter(kind: str, draws: Draws, slot: int) -> str | Numbers:
    return np.where(draws.chance(slot, 0.5), codes.BICUBIC, codes.BILINEAR) if kind == "random" else kind


@dataclass(frozen=True, repr=False)
class Resize(Transform):
    """Scale the image, with antialiasing.

    Args:
        size: (height, width), or one number for the shorter side, which keeps the aspect ratio.
        interpolation: `bilinear`, `bicubic`, `lanczos` or `nearest`, or torchvision's or Pillow's constant.
        max_size: A limit for the longer side, when `size` is one number or None.
    """

    size: int | Sequence[int] | None
    interpolation: Any = "bilinear"
    max_size: int | None = None
    antialias: bool | None = True

    def __post_init__(self) -> None:
        check_filter(self)
        if self.size is not None or self.max_size is None:
            self._check("size", _shorter_side_or_pair)
        if self.max_size is not None:
            if isinstance(self.size, tuple):
                raise ValueError("Resize's max_size needs a size that is one number, for the shorter side.")
            self._check("max_size", pixel_count, 1 + (self.size if isinstance(self.size, int) else 0))

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        height, width = self.size if isinstance(self.size, tuple) else self._keeping_aspect(plan.height, plan.width)
        plan.resize(height, width, filter_of(self))

    def _keeping_aspect(self, height: Numbers, width: Numbers) -> tuple[Numbers, Numbers]:
        short, long = np.minimum(height, width), np.maximum(height, width)
        if isinstance(self.size, int):
            short, long = np.full_like(short, self.size), self.size * long // short
        if self.max_size is not None:
            limited = (long > self.max_size) | (self.size is None)
            short = np.where(limited, np.maximum(self.max_size * short // long, 1), short)
            long = np.where(limited, self.max_size, long)
        portrait = width <= height
        return as_numbers(np.where(portrait, long, short)), as_numbers(np.where(portrait, short, long))


@dataclass(frozen=True, repr=False)
class RandomResizedCrop(RandomTransform):
    """Cut out a random part and scale it to `size`, one number or (height, width).

    The part's share of the area is uniform on `scale`, and the logarithm of its aspect ratio is uniform on `ratio`.
    If ten tries do not fit the image, the largest central part with an allowed ratio is taken.
    `interpolation` may also be `random`, which draws `bilinear` or `bicubic` for each sample, as timm does.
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
        check_filter(self, "random")
        if self.scale[0] > min(self.scale[1], 1) or not self.scale[1]:
            raise ValueError(
                "RandomResizedCrop's scale must be shares of the area with low <= high, low <= 1 and high > 0, "
                f"but is {self.scale}."
            )

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        image = plan.height, plan.width
        rows, columns, found = random_boxes(draws, np.arange(len(draws)), image, self.scale, self.ratio, shortest=1)
        box = [draws.below(0, plan.height - rows + 1), draws.below(1, plan.width - columns + 1), rows, columns]
        if not found.all():
            central = self._central_box(*image)
            box = [np.where(found, drawn, fallback) for drawn, fallback in zip(box, central, strict=True)]
        plan.crop(*box)
        height, width = as_tuple(self.size)
        plan.resize(height, width, drawn_filter(filter_of(self), draws, 4))

    def _central_box(self, height: Numbers, width: Numbers) -> tuple[Numbers, ...]:
        narrowest, widest = self.ratio
        rows = np.where(width / height < narrowest, _rounded(width / narrowest), height)
        columns = np.where(width / height > widest, _rounded(height * widest), width)
        return (height - rows) // 2, (width - columns) // 2, rows, columns


def _rounded(sides: Any) -> Numbers:
    return as_numbers(np.maximum(np.rint(sides), 1))
