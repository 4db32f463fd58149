"""Instance masks and class masks, drawn from YOLO's polygons when a sample is read."""

import hashlib
import json
from dataclasses import dataclass

import numpy as np

from imfeed.core.errors import DataError
from imfeed.core.ndarrays import Array, Bytes, Integers
from imfeed.data.annotations import Annotations
from imfeed.data.pixels import Pixels
from imfeed.data.sources.source import Source
from imfeed.data.spatial.object_table import ObjectTable
from imfeed.data.spatial_field import IGNORE
from imfeed.formats.targets.coco.coco_shapes import drawn
from imfeed.io.storage.cache import Origin

_MOST_PIXELS = 1 << 28


@dataclass(frozen=True)
class Outlines:
    """`table` and `points` are as in `ParsedFiles`."""

    table: ObjectTable
    points: Array

    def masks(self, sample: int, height: int, width: int) -> Bytes:
        """A row that is only a box fills that box."""
        own = self.table.take(np.array([sample])).arrays
        masks = np.empty((len(own["boxes"]), height, width), np.uint8)
        for mask, box, first, count in zip(masks, own["boxes"], own["first_point"], own["point_count"], strict=True):
            outline = self.points[first : first + count] if count else box[[0, 1, 2, 1, 2, 3, 0, 3]]
            polygon = (outline.reshape(-1, 2) * np.array([width, height], float)).ravel()
            mask[:] = drawn(json.dumps(polygon.tolist()).encode(), height, width)
        return masks


class OutlineClasses(Source):
    """0 for the background, a label plus 1 for an object, and `ignore` where objects overlap, as for COCO."""

    def __init__(self, outlines: Outlines, images: Source, classes: int) -> None:
        super().__init__(Annotations())
        self._outlines, self._images = outlines, images
        self.ignore = IGNORE if classes < IGNORE else max(classes + 1, np.iinfo(np.uint16).max)

    def __len__(self) -> int:
        return len(self._images)

    @property
    def channels(self) -> int:
        return 1

    @property
    def dtype(self) -> np.dtype[np.generic]:
        return np.min_scalar_type(self.ignore) if self.ignore < 1 << 16 else np.dtype(np.int32)

    def read(self, ids: Integers, regions: Integers | None = None) -> Pixels:
        return Pixels.of_images(list(map(self._mask, ids.tolist(), *self.sizes(ids).T.tolist())))

    def sizes(self, ids: Integers, *, quick: bool = False) -> Integers:
        return self._images.sizes(ids, quick=quick)

    def describe(self, sample: int) -> str:
        return f"the class mask of {self._images.describe(sample)}"

    def origin(self) -> Origin | None:
        table, images = self._outlines.table, self._images.origin()
        digest = hashlib.sha256()
        for values in (table.starts, *table.arrays.values(), self._outlines.points):
            digest.update(values.tobytes())
        return images and Origin(f"the class masks of {images.subject}", (images.version, digest.digest(), self.ignore))

    def _mask(self, sample: int, height: int, width: int) -> Array:
        if not 0 < height * width <= _MOST_PIXELS:
            raise DataError(f"{self._images.describe(sample)} has no size at which a mask can be drawn. Restore it.")
        table, classes = self._outlines.table, np.zeros((height, width), self.dtype)
        labels = table.arrays["labels"][table.starts[sample] : table.starts[sample + 1]]
        for label, inside in zip(labels.tolist(), self._outlines.masks(sample, height, width).view(bool), strict=True):
            classes[inside] = np.where(classes[inside], self.ignore, label + 1)
        return classes[..., np.newaxis]
