"""Transforms that look at the objects."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from imfeed.core.arguments import as_tuple, flag, real_number, whole_number
from imfeed.core.ndarrays import Array, Flags, Integers
from imfeed.engine.plan.builder import PlanBuilder
from imfeed.engine.plan.moves import size_rows
from imfeed.engine.plan.tracking import TrackedObjects
from imfeed.engine.transform import Transform, Unabridged
from imfeed.runtime.draws import Draws
from imfeed.transforms.bases import RandomTransform
from imfeed.transforms.parameters import optional

_THRESHOLDS = (0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0)
_ROUNDS = 50  # torchvision goes on for ever. With its thresholds, fewer than 1 in 2,000 samples can get this far.


def _thresholds(name: str, value: Any) -> Unabridged:
    if not (thresholds := Unabridged(real_number(name, each, 0) for each in as_tuple(value))):
        raise ValueError(f"{name} is empty. Give at least one threshold.")
    return thresholds


@dataclass(frozen=True, repr=False)
class RandomIoUCrop(RandomTransform):
    """SSD's crop: cut out a part that overlaps some object well enough, and drop the objects centred outside it.

    An image stays whole if it has no objects, or if 50 thresholds in a row give no crop.

    Args:
        min_scale: The least share of each side that the part has.
        max_scale: The largest.
        min_aspect_ratio: The least ratio of the part's width to its height.
        max_aspect_ratio: The largest.
        sampler_options: The thresholds of intersection over union to draw from. 1 leaves the image whole.
        trials: How many parts are tried before another threshold is drawn.
    """

    min_scale: float = 0.3
    max_scale: float = 1.0
    min_aspect_ratio: float = 0.5
    max_aspect_ratio: float = 2.0
    sampler_options: Sequence[float] | None = None
    trials: int = 40

    _sees = "objects"

    def __post_init__(self) -> None:
        self._check("min_scale", real_number, 0, 1)
        self._check("max_scale", real_number, self.min_scale, 1)
        self._check("min_aspect_ratio", real_number, 0)
        self._check("max_aspect_ratio", real_number, self.min_aspect_ratio)
        self._check("sampler_options", optional(_thresholds))
        self._check("trials", whole_number, 1)

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        objects, options = plan.objects(), np.array(self.sampler_options or _THRESHOLDS)
        sides = size_rows((plan.height, plan.width), len(draws))[:, ::-1]
        crops = np.hstack([np.zeros_like(sides), sides])
        boxes, owners = objects.boxes, objects.owners
        is_open = np.bincount(owners, minlength=len(draws)) > 0
        for slot in range(_ROUNDS):
            thresholds = options[draws.below(slot, len(options))]
            is_open &= thresholds < 1
            if not len(wanted := np.flatnonzero(is_open)):
                break
            tries, fits = self._tries(draws.of_samples(wanted), slot, sides[wanted])
            own = is_open[owners]
            fits &= _best_overlaps(tries, boxes[own], np.searchsorted(wanted, owners[own])) >= thresholds[wanted]
            found = np.flatnonzero(fits.any(axis=0))
            crops[wanted[found]], is_open[wanted[found]] = tries[fits.argmax(axis=0)[found], found], False
        plan.keep_objects(lambda each: _is_centred_in(each.boxes, crops[each.owners]))
        left, top, right, bottom = crops.T.copy()
        plan.crop(top, left, bottom - top, right - left)

    def _tries(self, draws: Draws, slot: int, sides: Integers) -> tuple[Integers, Flags]:
        """For each trial and sample, the corners of a part, and whether its shape is allowed."""
        shares, places = draws.uniforms(slot, 4 * self.trials).reshape(2, self.trials, 2, -1).swapaxes(2, 3)
        parts = (sides * (self.min_scale + (self.max_scale - self.min_scale) * shares)).astype(np.int64)
        starts = ((sides - parts) * places).astype(np.int64)
        aspects = parts[..., 0] / np.maximum(parts[..., 1], 1)
        fits = (self.min_aspect_ratio <= aspects) & (aspects <= self.max_aspect_ratio)
        return np.concatenate([starts, starts + parts], axis=2), fits


def _best_overlaps(tries: Integers, boxes: Array, owners: Integers) -> Array:
    """For each trial and sample, the highest IoU with a box that is centred in the part, or -1 if none is."""
    parts = tries[:, owners]
    shared = _areas(np.maximum(parts[..., :2], boxes[:, :2]), np.minimum(parts[..., 2:], boxes[:, 2:]))
    united = _areas(parts[..., :2], parts[..., 2:]) + _areas(boxes[:, :2], boxes[:, 2:]) - shared
    overlaps = np.where(_is_centred_in(boxes, parts), shared / united, -1)
    return np.maximum.reduceat(overlaps, np.flatnonzero(np.diff(owners, prepend=-1)), axis=1)


def _areas(starts: Array, ends: Array) -> Any:
    sides = np.maximum(ends - starts, 0)
    return sides[..., 0] * sides[..., 1]


def _is_centred_in(boxes: Array, parts: Integers) -> Any:
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    is_between = (parts[..., :2] < centres) & (centres < parts[..., 2:])
    return is_between[..., 0] & is_between[..., 1]


@dataclass(frozen=True, repr=False)
class SanitizeBoundingBoxes(Transform):
    """Drop objects, with all that belongs to them. Those that are wholly out of sight go without it.

    Args:
        min_size: The least width and height of a box, in pixels as they are at this point.
        min_area: The least area of a box.
        labels_getter: It has no effect, since labels always follow their boxes.
        min_visibility: The least share of an object's box that crops and warps must have left in sight.
        drop_crowds: Drop the objects whose `iscrowd` is set.
    """

    min_size: float = 1.0
    min_area: float = 1.0
    labels_getter: Any = field(default="default", repr=False, compare=False)
    min_visibility: float = field(default=0.0, kw_only=True)
    drop_crowds: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        self._check("min_size", real_number, 0)
        self._check("min_area", real_number, 0)
        self._check("min_visibility", real_number, 0, 1)
        self._check("drop_crowds", flag)
        if not (self.labels_getter is None or isinstance(self.labels_getter, str) or callable(self.labels_getter)):
            raise TypeError(
                "SanitizeBoundingBoxes' third argument is torchvision's labels_getter. Name min_visibility=."
            )
        object.__setattr__(self, "labels_getter", "default")  # a lambda would keep the loader from being pickled

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        plan.keep_objects(self._are_kept)

    def _are_kept(self, objects: TrackedObjects) -> Flags:
        boxes = objects.boxes.astype(np.float32)  # as the batch has them
        sides = boxes[:, 2:] - boxes[:, :2]
        kept: Flags = (sides.min(axis=1) >= self.min_size) & (sides.prod(axis=1) >= self.min_area)
        if self.min_visibility:
            kept &= objects.visibility >= self.min_visibility
        return kept & ~objects.is_crowd if self.drop_crowds else kept
