"""The ways to write a box as four numbers. imfeed's own is `xyxy`: the corners."""

import numpy as np

from imfeed.core.ndarrays import Array

BOX_FORMATS = ("xyxy", "xywh", "cxcywh")
_LARGEST = 1e30  # within float32, also where two are added


def to_corners(boxes: Array, box_format: str) -> Array:
    """K×4 as float32 corners."""
    first, second = np.split(np.asarray(boxes, np.float64).clip(-_LARGEST, _LARGEST), 2, axis=1)
    low = first - second / 2 if box_format == "cxcywh" else first
    return np.hstack([low, second if box_format == "xyxy" else low + second]).astype(np.float32)


def from_corners(boxes: Array, box_format: str) -> Array:
    if box_format == "xyxy":
        return boxes
    low, high = np.split(boxes, 2, axis=1)
    return np.hstack([(low + high) / 2 if box_format == "cxcywh" else low, high - low])
