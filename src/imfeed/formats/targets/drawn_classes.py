"""Class masks that are drawn from the shapes of objects, for COCO and YOLO alike."""

from collections.abc import Iterable

import numpy as np

from imfeed.core.ndarrays import Array, Bytes
from imfeed.data.annotations import Annotations
from imfeed.data.sources.source import Source
from imfeed.data.spatial_field import IGNORE

MOST_PIXELS = 1 << 28


class DrawnClasses(Source):
    """0 for the background, a label plus 1 for an object, and `ignore` for crowds and where objects overlap."""

    def __init__(self, classes: int) -> None:
        super().__init__(Annotations())
        self.ignore = IGNORE if classes < IGNORE else max(classes + 1, np.iinfo(np.uint16).max)

    @property
    def channels(self) -> int:
        return 1

    @property
    def dtype(self) -> np.dtype[np.generic]:
        return np.min_scalar_type(self.ignore) if self.ignore < 1 << 16 else np.dtype(np.int32)

    def _painted(self, height: int, width: int, shapes: Iterable[tuple[int, Bytes]]) -> Array:
        """H×W×1, from the value and the mask of each object."""
        classes = np.zeros((width, height), self.dtype)  # by columns, as the library's masks are
        for value, mask in shapes:
            inside = mask.view(bool).T
            classes[inside] = np.where(classes[inside], self.ignore, value)
        return np.ascontiguousarray(classes.T)[..., np.newaxis]
