"""Pairs that share a file, as pix2pix stores them.

Nothing marks such a file, so `input_half=` is always needed. The file is cut at half its width before any transform,
and an odd width is an error.
"""

import hashlib

import numpy as np

from imfeed.core.errors import DataError
from imfeed.core.ndarrays import Integers
from imfeed.data.field import Fields
from imfeed.data.pixels import Pixels
from imfeed.data.sources.encoded import EncodedSource
from imfeed.data.sources.source import Source
from imfeed.data.spatial.map_columns import MapColumn
from imfeed.data.spatial_field import SpatialField
from imfeed.formats.targets.contract import FoundTargets, OpenedSplit, TargetFields, TargetSearch
from imfeed.io.storage.cache import Origin


def find(search: TargetSearch) -> FoundTargets | None:
    if (side := search.options.input_half) is None:
        return None
    other = "right" if side == "left" else "left"
    search.selection.account.field_from("image", f"the {side} half of each file")
    search.selection.account.field_from("target", f"the {other} half of each file")

    def attach(split: OpenedSplit) -> TargetFields:
        return {"target": SpatialField.of("image", MapColumn.of(HalfSource(split.source, other)))}

    return FoundTargets(["target"], attach, replace_source=lambda split: HalfSource(split.source, side))


class HalfSource(Source):
    """The left or the right half of each image. It is no `EncodedSource`, since its files are not its images."""

    def __init__(self, whole: EncodedSource, side: str) -> None:
        super().__init__(whole.annotations)
        self._whole, self._side, self.computed_columns = whole, side, whole.computed_columns
        self.pixel_options, self.white = whole.pixel_options, whole.white

    def __len__(self) -> int:
        return len(self._whole)

    @property
    def channels(self) -> int:
        return self._whole.channels

    @property
    def dtype(self) -> np.dtype[np.generic]:
        return self._whole.dtype

    def read(self, ids: Integers, regions: Integers | None = None) -> Pixels:
        """A JPEG is decoded only under the half, or under the region of it."""
        sizes = self._whole.sizes(ids, quick=True)
        boxes = self._in_whole(sizes, regions) if sizes.min() > 1 else None
        pixels = self._whole.read(ids, boxes)
        if boxes is not None and not np.array_equal(pixels.size_rows(), sizes):  # a file has changed
            boxes, pixels = None, self._whole.read(ids)
        sizes = pixels.size_rows()
        for at in np.flatnonzero(sizes[:, 1] % 2)[:1].tolist():
            raise DataError(
                f"{self.describe(int(ids[at]))} is {sizes[at, 1]} pixels wide, so it has no two equal halves. "
                "Remove it, or leave out input_half=."
            )
        if boxes is None or regions is None:
            return pixels.cropped(self._in_whole(sizes, None)[:, :4])
        part = pixels.cropped(boxes[:, :4])
        corners = boxes[:, :2] - self._in_whole(sizes, None)[:, :2]
        parts = np.column_stack([corners, boxes[:, 4], sizes // (1, 2)])
        return Pixels(part.addresses, part.layouts, part.channels, part.owner, part.dtype, parts=parts)

    def _in_whole(self, sizes: Integers, regions: Integers | None) -> Integers:
        halves, boxes = sizes // (1, 2), np.zeros((len(sizes), 5), np.int64)
        boxes[:, 2:4], boxes[:, 4] = halves, 1
        if regions is not None and (regions[:, 2:4] <= halves).all():
            boxes[:, :4] = regions[:, :4]
        if self._side == "right":
            boxes[:, [1, 3]] += halves[:, 1:]
        return boxes

    def known_sizes(self, ids: Integers) -> Integers:
        return self._whole.known_sizes(ids) // (1, 2)

    def sizes(self, ids: Integers, *, quick: bool = False) -> Integers:
        return self._whole.sizes(ids, quick=quick) // (1, 2)

    def task_size(self) -> int:
        return self._whole.task_size()

    def fields(self) -> Fields:
        return super().fields().with_paths(self._whole.blobs.path)

    def describe(self, sample: int) -> str:
        return self._whole.describe(sample)

    def origin(self) -> Origin:
        subject, version = self._whole.origin()
        return Origin(f"{subject}, {self._side} halves", version)

    def fingerprint(self) -> bytes:
        return hashlib.sha256(self._whole.fingerprint() + self._side.encode()).digest()
