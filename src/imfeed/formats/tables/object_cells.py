"""Reads the objects that Hugging Face's data sets keep in one cell: parallel lists, or a list of dicts."""

import ast
import io
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, BinaryIO

import numpy as np

from imfeed.core.ndarrays import Array, Integers
from imfeed.data.spatial.object_table import ObjectTable
from imfeed.io.storage.cache import Origin
from imfeed.io.storage.derived import Metadata, kept

BOX_KEYS = ("bbox", "bboxes", "boxes", "box")
LABEL_KEYS = (
    "category",
    "categories",
    "label",
    "labels",
    "category_id",
    "category_ids",
    "class",
    "classes",
    "class_id",
)
_CROWD_KEYS = ("iscrowd", "is_crowd")
_VERSION = 1


@dataclass(frozen=True)
class ObjectRows:
    table: ObjectTable
    """With the boxes as they are written."""
    names: tuple[str, ...]
    """Where the labels were text, the table's labels are places among these."""
    faults: Mapping[int, str]
    """By row. Each follows the words for where the row is."""

    def take(self, rows: Integers) -> "ObjectRows":
        places = np.flatnonzero(np.isin(rows, list(self.faults))).tolist()
        return replace(self, table=self.table.take(rows), faults={at: self.faults[int(rows[at])] for at in places})


def key_among(wanted: Sequence[str], keys: Iterable[str]) -> str | None:
    present = set(keys)
    return next((key for key in wanted if key in present), None)


def holds_objects(cell: Any) -> bool:
    with suppress(ValueError):
        cell = _plain(cell)
        first = cell[0] if isinstance(cell, list) and cell else cell
        return isinstance(first, Mapping) and key_among(BOX_KEYS, first) is not None
    return False


def _plain(cell: Any) -> Any:
    """A CSV has the cell as JSON, or as pandas prints it. pandas has arrays for lists, and NaN for a gap."""
    if isinstance(cell, str) and cell.lstrip().startswith(("{", "[")):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return parse(cell.strip())
        raise ValueError("has objects that are not JSON")
    if isinstance(cell, np.ndarray | tuple):
        return list(cell)
    return None if (isinstance(cell, str) and not cell.strip()) or (isinstance(cell, float) and cell != cell) else cell


def read_objects(cells: Iterable[Any]) -> ObjectRows:
    """An empty cell is an image without objects. A cell may be a ValueError, which says why it could not be had."""
    boxes, labels, crowds, counts, faults = [np.empty((0, 4))], list[int](), list[Any](), [], {}
    names, has_numbers = dict[str, int](), False
    for row, cell in enumerate(cells):
        try:
            own_boxes, own_labels, own_crowds = _lists(cell)
            are_names = [isinstance(label, str) for label in own_labels]
            if (any(are_names) and has_numbers) or (not all(are_names) and (names or any(are_names))):
                raise ValueError("has objects whose classes are names, beside others whose classes are numbers")
        except ValueError as error:
            faults[row] = str(error)
            counts.append(0)
            continue
        has_numbers |= not all(are_names)
        labels += [names.setdefault(each, len(names)) for each in own_labels] if names or any(are_names) else own_labels
        boxes.append(own_boxes)
        crowds += own_crowds
        counts.append(len(own_boxes))
    arrays = {"boxes": np.concatenate(boxes), "labels": np.array(labels, np.int64)}
    if any(each is not None for each in crowds):
        arrays["iscrowd"] = np.array([each in (1, "1") for each in crowds], np.int64)
    return ObjectRows(ObjectTable.of_counts(counts, arrays), tuple(names), faults)


def _lists(cell: Any) -> tuple[Array, list[Any], list[Any]]:
    if isinstance(cell, ValueError):
        raise cell
    cell = _plain(cell)
    if cell is None or (isinstance(cell, list | Mapping) and not cell):
        return np.empty((0, 4)), [], []
    if isinstance(cell, list) and all(isinstance(each, Mapping) for each in cell):
        cell = {key: [each.get(key) for each in cell] for key in {key for each in cell for key in each}}
    if not isinstance(cell, Mapping) or not (key := key_among(BOX_KEYS, cell)):
        raise ValueError(f"has {cell!r:.60} for its objects, and not a dict with the key bbox")
    boxes = _boxes(cell[key])
    labels, crowds = (_beside(cell, key_among(keys, cell), len(boxes)) for keys in (LABEL_KEYS, _CROWD_KEYS))
    if not key_among(LABEL_KEYS, cell):
        labels = [0] * len(boxes)
    for label in labels:
        if not (isinstance(label, str) or (isinstance(label, int | float) and 0 <= label < 2**53 and not label % 1)):
            raise ValueError(f"has an object of the class {label!r:.60}, but classes are names or numbers from 0")
    return boxes, labels, crowds


def _as_list(values: Any) -> Any:
    return [] if values is None else values.tolist() if hasattr(values, "tolist") else values


def _boxes(values: Any) -> Array:
    with suppress(ValueError, TypeError, OverflowError):
        boxes = np.array(_as_list(values), np.float64)
        if (boxes.shape in ((0,), (4,)) or boxes.shape[1:] == (4,)) and np.isfinite(boxes).all():
            return boxes.reshape(-1, 4)
    raise ValueError(f"has the boxes {values!r:.80}, but each must be four numbers")


def _beside(cell: Mapping[str, Any], key: str | None, count: int) -> list[Any]:
    if key is None or cell[key] is None:
        return [None] * count
    values = _as_list(cell[key])
    values = values if isinstance(values, list | tuple) else [values]
    if len(values) != count:
        raise ValueError(f"has {count} boxes, but {len(values)} under {key!r}")
    return [each.item() if isinstance(each, np.generic) else each for each in values]


def kept_objects(origin: Origin, cells: Callable[[], Iterable[Any]]) -> ObjectRows:
    """`read_objects`, done once for each version of the data."""

    def write(file: BinaryIO) -> Metadata:
        rows = read_objects(cells())
        for array in (rows.table.starts, *rows.table.arrays.values()):
            np.save(file, array)
        return {"keys": list(rows.table.arrays), "names": rows.names, "faults": list(rows.faults.items())}

    entry = kept("table-objects", origin.subject, (_VERSION, origin.version), write, bulky=False)
    file, metadata = io.BytesIO(entry.content.data), entry.metadata
    table = ObjectTable(np.load(file), {key: np.load(file) for key in metadata["keys"]})
    return ObjectRows(table, tuple(metadata["names"]), dict(metadata["faults"]))
