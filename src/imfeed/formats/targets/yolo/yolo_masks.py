"""Instance masks and class masks, drawn from YOLO's polygons when a sample is read."""

import hashlib
import json
from dataclasses import dataclass

import numpy as np

from imfeed.core.errors import DataError
from imfeed.core.ndarrays import Array, Bytes, Integers
from imfeed.data.pixels import Pixels
from imfeed.data.sources.source import Source
from imfeed.data.spatial.object_table import ObjectTable
from imfeed.formats.targets.coco.coco_shapes import drawn
from imfeed.formats.targets.drawn_classes import MOST_PIXELS, DrawnClasses
from imfeed.io.storage.cache import Origin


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


class OutlineClasses(DrawnClasses):
    def __init__(self, outlines: Outlines, images: Source, classes: int) -> None:
        super().__init__(classes)
        self._outlines, self._images = outlines, images

    def __len__(self) -> int:
        return len(self._images)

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
        if not 0 < height * width <= MOST_PIXELS:
            raise DataError(f"{self._images.describe(sample)} has no size at which a mask can be drawn. Restore it.")
        table = self._outlines.table
        values = table.arrays["labels"][table.starts[sample] : table.starts[sample + 1]] + 1
        return self._painted(
            height, width, zip(values.tolist(), self._outlines.masks(sample, height, width), strict=True)
        )
