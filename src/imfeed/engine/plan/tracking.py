"""Follows objects through the moves of their images."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from imfeed.core.ndarrays import Array, Flags, Integers
from imfeed.data.spatial.object_table import ObjectTable
from imfeed.engine.plan import polygons

_LEAST_AREA = 1e-6  # pixels: less is what rounding leaves of an object that is out of sight
_ROUNDING = 1e-3  # pixels: how far float32 may put a point from the edge that it lies on


@dataclass(frozen=True)
class TrackedObjects:
    """The objects that are still in sight, in the order of their samples.

    Each box is followed as a polygon, so that it does not grow from one rotation to the next, and what a crop has cut
    off stays lost when the frame grows again.
    """

    table: ObjectTable
    rows: Integers
    """Each object's row in the table."""
    owners: Integers
    """Each object's sample."""
    outlines: Array
    whole_areas: Array
    """The area that each would have if nothing of it had been cut off."""
    keypoints: Array
    is_mirrored: Flags
    is_upright: bool = True
    """Whether all outlines are still rectangles along the axes."""

    @classmethod
    def of(cls, table: ObjectTable, sizes: Integers) -> "TrackedObjects":
        owners = table.owners
        outlines = np.clip(polygons.of_boxes(table.arrays["boxes"]), 0, sizes[owners, np.newaxis, ::-1])
        keypoints = table.arrays.get("keypoints", np.empty((len(owners), 0, 3))).astype(np.float64)
        areas, unmirrored = polygons.areas(outlines), np.zeros(len(owners), bool)
        return cls(table, np.arange(len(owners)), owners, outlines, areas, keypoints, unmirrored)._within(sizes)

    @property
    def boxes(self) -> Array:
        return polygons.hulls(self.outlines)

    @property
    def visibility(self) -> Array:
        """The share of each that is still in sight."""
        shares: Array = np.minimum(polygons.areas(self.outlines) / self.whole_areas + 1e-9, 1)
        return shares

    @property
    def is_crowd(self) -> Flags:
        crowds = self.table.arrays.get("iscrowd")
        return np.zeros(len(self.rows), bool) if crowds is None else crowds[self.rows].astype(bool)

    def moved(self, matrices: Array, sizes: Integers) -> "TrackedObjects":
        """`matrices` and the new `sizes` have a row for each sample."""
        own = matrices[self.owners]
        linear, shifts = own[:, :2, :2].transpose(0, 2, 1), own[:, np.newaxis, :2, 2]
        determinants = own[:, 0, 0] * own[:, 1, 1] - own[:, 0, 1] * own[:, 1, 0]
        keypoints, outlines = self.keypoints.copy(), self.outlines @ linear + shifts
        keypoints[..., :2] = keypoints[..., :2] @ linear + shifts
        if is_projective := own[:, 2, :2].any():  # no horizon crosses an image, so all divisors are positive
            outlines /= self.outlines @ own[:, 2, :2, np.newaxis] + 1
            keypoints[..., :2] /= self.keypoints[..., :2] @ own[:, 2, :2, np.newaxis] + 1
            determinants = np.sign(np.linalg.det(own)) * polygons.areas(outlines) / polygons.areas(self.outlines)
        return replace(
            self,
            outlines=outlines,
            whole_areas=self.whole_areas * np.abs(determinants),
            keypoints=keypoints,
            is_mirrored=self.is_mirrored ^ (determinants < 0),
            is_upright=self.is_upright and not (is_projective or own[:, 0, 1].any() or own[:, 1, 0].any()),
        )._within(sizes)

    def kept(self, where: Flags) -> "TrackedObjects":
        if where.all():
            return self
        rows: dict[str, Any] = {name: each[where] for name, each in vars(self).items() if isinstance(each, np.ndarray)}
        return replace(self, **rows)

    def finished(self, flip_pairs: Sequence[tuple[int, int]]) -> tuple[ObjectTable, Integers]:
        """The objects as they are now, without masks, and their rows in the table that they came from."""
        boxes = self.boxes.astype(np.float32)
        has_extent = np.asarray((boxes[:, 2:] - boxes[:, :2] > _ROUNDING).all(axis=1))
        own = self.kept(has_extent)
        arrays = {name: values[own.rows] for name, values in self.table.arrays.items()} | {"boxes": boxes[has_extent]}
        if "keypoints" in arrays:
            partners = np.arange(own.keypoints.shape[1])
            for left, right in flip_pairs:
                partners[[left, right]] = right, left
            keypoints = np.where(own.is_mirrored[:, np.newaxis, np.newaxis], own.keypoints[:, partners], own.keypoints)
            arrays["keypoints"] = np.where(keypoints[..., 2:] > 0, keypoints, 0).astype(np.float32)
        return ObjectTable.of_counts(np.bincount(own.owners, minlength=len(self.table)), arrays), own.rows

    def _within(self, sizes: Integers) -> "TrackedObjects":
        ends = sizes[self.owners, ::-1]
        if self.is_upright:
            outlines = np.clip(self.outlines, 0, ends[:, np.newaxis])
        else:
            outlines = polygons.clipped(self.outlines, ends)
        keypoints = self.keypoints
        if keypoints.size:
            points = np.clip(keypoints[..., :2], 0, ends[:, np.newaxis])
            is_inside = (np.abs(points - keypoints[..., :2]) <= _ROUNDING).all(axis=2, keepdims=True)
            keypoints = np.where(is_inside, np.concatenate([points, keypoints[..., 2:]], axis=2), 0)
        return replace(self, outlines=outlines, keypoints=keypoints).kept(polygons.areas(outlines) > _LEAST_AREA)
