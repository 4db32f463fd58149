"""Draws COCO's polygons and run lengths. pycocotools fills the polygons. It trusts its input, so that is checked first.

A fault is a ValueError whose text completes "The annotation".
"""

import json
import re
from types import ModuleType
from typing import Any

import numpy as np

from imfeed.core.errors import import_extra
from imfeed.core.ndarrays import Array, Bytes, Integers

_PACKED = re.compile(r"(?:[P-o]{0,6}[0-O])+")
_MOST_PIXELS = 1 << 31


def mask_library() -> ModuleType:
    return import_extra("pycocotools.mask", "Drawing COCO's masks")


def drawn(text: bytes, height: int, width: int) -> Bytes:
    """H×W of 0 and 1, from the JSON text of one `segmentation`."""
    shape = json.loads(text)
    if height * width >= _MOST_PIXELS:
        raise ValueError(f"belongs to an image of {height}×{width}, which is too large to draw")
    if isinstance(shape, dict):
        size, runs = _runs(shape)
        if size != [height, width]:
            raise ValueError(f"has a mask of height {size[0]} and width {size[1]}, in an image of {height} and {width}")
    elif polygons := _polygons(shape):
        # The library visits every pixel of an outline.
        if max(np.abs(each).max() for each in polygons) > 4 * max(height, width) + 64:
            raise ValueError("has a polygon that lies far outside the image")
        library = mask_library()
        encoded = library.merge(library.frPyObjects([each.ravel().tolist() for each in polygons], height, width))
        runs = _unpacked(encoded["counts"].decode())
    else:
        runs = np.array([height * width])
    # The library's own `decode` gives a DeprecationWarning with NumPy 2, which a thread cannot silence.
    return np.repeat(np.arange(len(runs)).astype(np.uint8) & 1, runs).reshape(width, height).T


def box_around(text: bytes) -> tuple[float, ...]:
    """x, y, width and height."""
    if isinstance(shape := json.loads(text), dict):
        (height, _), runs = _runs(shape)
        ends = np.cumsum(runs)
        spans = np.column_stack([ends - runs, ends - 1])[1::2][runs[1::2] > 0]
        columns, rows = np.divmod(spans, height)
        rows[columns[:, 0] < columns[:, 1]] = 0, height - 1  # a run that goes on in the next column
        points = (np.stack([columns, rows], axis=2) + np.array([[0], [1]])).reshape(-1, 2)
    else:
        points = np.concatenate([np.empty((0, 2)), *_polygons(shape)])
    if not len(points):
        raise ValueError("has no bbox, and an empty segmentation")
    return (*points.min(axis=0), *np.ptp(points, axis=0))


def _polygons(shape: Any) -> list[Array]:
    """Each N×2. Those under three points have no inside, and the library would take two points for a box."""
    try:
        nested = shape if all(isinstance(each, list) for each in shape) else [shape]
        polygons = [np.array(each, np.float64).reshape(-1, 2) for each in nested]
    except (TypeError, ValueError, OverflowError):
        raise ValueError("has a segmentation that is neither polygons of x and y nor RLE") from None
    if not all(np.isfinite(each).all() for each in polygons):
        raise ValueError("has a polygon with a point that is no number")
    return [each for each in polygons if len(each) >= 3]


def _runs(shape: dict[str, Any]) -> tuple[list[int], Integers]:
    size, counts = shape.get("size"), shape.get("counts")
    if not (_are_counts(size) and len(size or ()) == 2 and size and 0 < size[0] * size[1] < _MOST_PIXELS):
        raise ValueError("has RLE whose size is not a height and a width")
    if isinstance(counts, str) and _PACKED.fullmatch(counts):
        runs = _unpacked(counts)
    elif _are_counts(counts):
        runs = np.array(counts, np.int64)
    else:
        raise ValueError("has RLE whose counts are neither whole numbers nor COCO's packed text")
    if (runs < 0).any() or runs.sum() != size[0] * size[1]:
        raise ValueError(f"has RLE whose runs do not add up to its size of {size[0]}×{size[1]}")
    return list(map(int, size)), runs


def _are_counts(values: Any) -> bool:
    return isinstance(values, list) and all(
        isinstance(each, int | float) and 0 <= each < _MOST_PIXELS and each == int(each) for each in values
    )


def _unpacked(text: str) -> Integers:
    """A signed number has five bits in each character. From the fourth on, it is the change from two runs before."""
    codes = np.frombuffer(text.encode(), np.uint8).astype(np.int64) - 48
    lasts = np.flatnonzero(codes < 32)
    firsts = np.append(0, lasts[:-1] + 1)
    digits = codes & 31
    digits[lasts] -= (codes[lasts] & 16) << 1
    runs: Integers = np.add.reduceat(
        digits << 5 * (np.arange(len(codes)) - np.repeat(firsts, lasts - firsts + 1)), firsts
    )
    runs[1::2], runs[2::2] = runs[1::2].cumsum(), runs[2::2].cumsum()
    return runs
