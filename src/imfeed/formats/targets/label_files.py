"""The objects of many small files, one for each image. They are parsed once, and then kept in the cache."""

import hashlib
import os
from array import array
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from imfeed.core.errors import DataError
from imfeed.core.ndarrays import Array, Integers
from imfeed.core.progress import progress
from imfeed.data.spatial.object_table import ObjectTable
from imfeed.io.storage.cache import Origin
from imfeed.io.storage.derived import Metadata, kept_arrays

_FEWEST_TO_KEEP = 200
_LAYOUT = 1
"""Raise it when a parser's result changes."""


class StoredObject(NamedTuple):
    name: str
    """Its class as the file gives it."""
    place: int
    """Its line or its number in the file, from 1."""
    box: tuple[float, float, float, float]
    is_difficult: bool = False
    points: Sequence[float] = ()
    """A polygon or keypoints."""


class FileObjects(NamedTuple):
    objects: Sequence[StoredObject]
    size: tuple[int, int] = (0, 0)
    """The height and width that the file declares."""


Parser: TypeAlias = Callable[[bytes, str], FileObjects]
"""Takes a file's content and its path, and raises DataError if it is bad."""


@dataclass(frozen=True)
class ParsedFiles:
    table: ObjectTable
    """A sample for each file. It has `boxes`, `labels` into `names`, `places`, `difficult`, and the `first_point` and
    `point_count` in `points`."""
    names: Sequence[str]
    points: Array
    sizes: Integers
    problems: Mapping[int, str]


def parsed_files(paths: Sequence[str], parse: Parser, subject: str) -> ParsedFiles:
    """An empty path stands for a file without objects. `subject` must tell parsers and their settings apart."""
    parse_all = partial(_parse_all, paths, parse)
    if len(paths) < _FEWEST_TO_KEEP:
        arrays, metadata = parse_all()
    else:
        arrays, metadata = kept_arrays("objects", Origin(subject, (_LAYOUT, _version(paths))), parse_all, bulky=False)
    files, rows, boxes, points = (arrays[name] for name in ("files", "rows", "boxes", "points"))
    labels, places, difficult, point_count = rows.T.astype(np.int64)
    columns = {"boxes": boxes, "labels": labels, "places": places, "difficult": difficult, "point_count": point_count}
    table = ObjectTable.of_counts(files[:, 0], {**columns, "first_point": np.cumsum(point_count) - point_count})
    return ParsedFiles(table, metadata["names"], points, files[:, 1:].astype(np.int64), dict(metadata["problems"]))


def _version(paths: Sequence[str]) -> str:
    versions = array("q")
    for path in filter(None, paths):
        try:
            status = os.stat(path)
            versions.extend((status.st_size, status.st_mtime_ns, status.st_ctime_ns))
        except OSError:
            versions.append(-1)
    return hashlib.sha256(os.fsencode("\0".join(paths)) + versions.tobytes()).hexdigest()


def _parse_all(paths: Sequence[str], parse: Parser) -> tuple[dict[str, Array], Metadata]:
    files, rows, boxes, points = array("i"), array("i"), array("f"), array("d")
    names: dict[str, int] = {}
    problems = []
    with progress("Reading annotations", len(paths), "files") as advance:
        for number, path in enumerate(paths):
            try:
                objects, size = parse(_content(path), path) if path else FileObjects(())
            except DataError as error:
                problems.append((number, str(error)))
                objects, size = FileObjects(())
            files.extend((len(objects), *size))
            for name, place, box, is_difficult, own in objects:
                rows.extend((names.setdefault(name, len(names)), place, is_difficult, len(own)))
                boxes.extend(box)
                points.extend(own)
            advance(1)
    arrays = {
        "files": np.reshape(files, (-1, 3)),
        "rows": np.reshape(rows, (-1, 4)),
        "boxes": np.reshape(boxes, (-1, 4)),
    }
    return {**arrays, "points": np.asarray(points)}, {"names": list(names), "problems": problems}


def _content(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror}. Restore it.") from error
