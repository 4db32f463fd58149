"""One label file of YOLO: a row of numbers for each object, with coordinates on 0..1.

Each row is read by itself, so a file may mix boxes and polygons. Without `kpt_shape`, pairs of x and y are a polygon. A
keypoint that has no visibility gets 2, or 0 if it was not labelled.
"""

import math
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np

from imfeed.core.errors import DataError
from imfeed.formats.targets.label_files import FileObjects, StoredObject
from imfeed.io.text import decoded

MOST_CLASSES = 100_000

_LOWEST, _HIGHEST = -0.25, 1.25  # polygons and oriented boxes often overhang
_ROW = re.compile(rb"(?:\xef\xbb\xbf|\xff\xfe|\xfe\xff)?\s*\d+(?:\.0*(?:e\+0\d)?)?(?:[ \t]+[-+]?[\d.,][\d.,eE+-]*){4}")
_VISIBLE = 2


def is_yolo_rows(start: bytes) -> bool:
    """Whether a text begins with a whole number and four more. Captions do not, nor do KITTI's and ICDAR's rows."""
    return _ROW.match(start.replace(b"\0", b"")) is not None


def count_of_bare_keypoints(starts: Iterable[bytes]) -> int:
    """How many keypoints of x and y follow a box in each row of these files. It is 0 if they seem to be polygons."""
    rows: list[tuple[float, ...]] = []
    for line in (line for start in starts for line in start.decode("utf-8-sig", "replace").splitlines()[:16]):
        with suppress(ValueError):
            rows += filter(None, [_numbers(line)])
    length = max(map(len, rows), default=0)
    alike = [row[1:] for row in rows if len(row) == length]
    if length < 7 or length % 2 == 0 or 10 * len(alike) < 8 * len(rows):  # a start may end within a row
        return 0
    pairs = np.reshape(alike, (len(alike), -1, 2)).clip(-9, 9)
    centres, halves, points = pairs[:, :1], pairs[:, 1:2] / 2, pairs[:, 2:]
    offsets = (points - centres) * (points > 0).any(axis=2, keepdims=True)
    fits = (abs(offsets) <= 1.2 * halves).all(axis=(1, 2)) & (abs(centres - 0.5) + halves <= 0.52).all(axis=(1, 2))
    # Points lie on all sides of a box's centre, but hardly of a polygon's first corner, and never of a rectangle's.
    is_central = ((offsets.min(axis=1) < 0) & (offsets.max(axis=1) > 0)).all(axis=1)
    is_too_regular = points.shape[1] > 2 and len(alike) >= 8
    return points.shape[1] if fits.mean() >= 0.8 and (is_too_regular or is_central.mean() >= 0.25) else 0


def parse_yolo_rows(
    content: bytes, path: str, encoding: str, *, kpt_shape: tuple[int, int] | None = None, outlines: bool = False
) -> FileObjects:
    """`outlines` keeps the polygons, of which otherwise only the hull is needed."""
    objects: dict[tuple[float, ...], StoredObject] = {}
    for number, line in enumerate(decoded(content, path, encoding).splitlines(), 1):
        try:
            row = _numbers(line)
            if row and row not in objects:
                objects[row] = _object(row, number, kpt_shape, outlines)
        except ValueError as error:
            raise DataError(f"Line {number} of {path} {error}") from None
    return FileObjects(list(objects.values()))


def _numbers(line: str) -> tuple[float, ...]:
    try:
        if math.isfinite(sum(row := tuple(map(float, line.split())))):
            return row
    except ValueError:
        pass
    raise ValueError(
        f"is {line.strip()!r:.60}, but must be numbers with decimal points and spaces between them, as in "
        "'0 0.5 0.5 0.2 0.1'. Fix the line."
    )


def _object(row: tuple[float, ...], line: int, kpt_shape: tuple[int, int] | None, outlines: bool) -> StoredObject:
    label, values = row[0], row[1:]
    if not (0 <= label < MOST_CLASSES and label.is_integer()):
        raise ValueError(f"begins with {label:g}, which is no class number. Fix the line.")
    if not kpt_shape and len(values) >= 6 and len(values) % 2 == 0:
        _check_range(values, " If the row holds keypoints, give their kpt_shape in a data.yaml.")
        across, down = values[::2], values[1::2]
        hull = min(across), min(down), max(across), max(down)
        return StoredObject(str(int(label)), line, hull, points=values if outlines else ())
    if len(values) != (4 + math.prod(kpt_shape) if kpt_shape else 4):
        raise ValueError(_wrong_length(len(row), kpt_shape))
    x, y, width, height = box = values[:4]
    _check_range(box)
    if width < 0 or height < 0:
        raise ValueError("has a box with a negative side. Fix the line.")
    points = _keypoints(values[4:], kpt_shape[1]) if kpt_shape else ()
    corners = x - width / 2, y - height / 2, x + width / 2, y + height / 2
    return StoredObject(str(int(label)), line, corners, points=points)


def _keypoints(values: Sequence[float], each: int) -> list[float]:
    """Without a visibility, a point that was not labelled is written as negative or as the origin."""
    points: list[float] = []
    for x, y, *rest in zip(*(values[at::each] for at in range(each)), strict=True):
        visibility = rest[0] if rest else _VISIBLE * (x >= 0 and y >= 0 and x + y > 0)
        if not 0 <= visibility <= _VISIBLE:
            raise ValueError(f"has the visibility {visibility:g}, but those are 0, 1 and 2. Check kpt_shape.")
        if visibility or max(abs(x), abs(y)) > _HIGHEST:
            _check_range((x, y))
        points += x, y, visibility
    return points


def _check_range(values: Sequence[float], hint: str = "") -> None:
    if min(values) < _LOWEST or max(values) > _HIGHEST:
        raise ValueError(
            f"has the coordinate {max(values) if max(values) > _HIGHEST else min(values):g}, but YOLO's are on 0..1. "
            f"If they are pixels, divide them by the image's width and height.{hint}"
        )


def _wrong_length(count: int, kpt_shape: tuple[int, int] | None) -> str:
    if kpt_shape:
        wanted = 5 + math.prod(kpt_shape)
        rule, has_one_more = f"kpt_shape {list(kpt_shape)} needs {wanted}", count == wanted + 1
    else:
        rule = "a box has 5, a polygon an odd number from 7, and keypoints need a kpt_shape in a data.yaml"
        has_one_more = count > 5
    advice = "If the last is a confidence, these are predictions and not labels." if has_one_more else "Fix the line."
    return f"has {count} number{'s' * (count > 1)}, but {rule}. {advice}"
