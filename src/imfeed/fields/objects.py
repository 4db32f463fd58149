"""Boxes, keypoints and instance masks that the user holds."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from imfeed.core.arguments import one_of
from imfeed.core.errors import warn
from imfeed.core.ndarrays import Array, to_numpy
from imfeed.data.added_fields import StatedSpatialField
from imfeed.data.field import Fields
from imfeed.data.labels import class_names
from imfeed.data.sources.source_reader import Reader
from imfeed.data.spatial.box_formats import BOX_FORMATS, to_corners
from imfeed.data.spatial.given_objects import checked_objects, checked_pairs
from imfeed.data.spatial.object_columns import ObjectColumn
from imfeed.data.spatial.object_table import ObjectTable
from imfeed.data.spatial_field import SpatialField

_HIGHEST_SHARE = 1.01  # of a side, since labelling tools overshoot
_USUAL: dict[str, Array] = {
    "boxes": np.empty((0, 4)),
    "labels": np.empty(0, np.int64),
    "iscrowd": np.empty(0, np.int64),
    "masks": np.empty((0, 0, 0), np.uint8),
}


class Objects(StatedSpatialField):
    """Boxes with their classes, and perhaps keypoints and masks, which follow the image through the transforms.

    Args:
        rows: A dict for each sample, with `boxes` (K×4, in pixels) and `labels` (K numbers from 0, or names). It may
            also have `iscrowd`, `keypoints` (K×J×3), `masks` (K×H×W) and further numbers for each object. An empty
            dict is an image without objects. Without `rows`, the field that the data has already is amended.
        classes: The class names, by label. By default, the names that occur, sorted as text.
        box_format: `xyxy`, `xywh` or `cxcywh`.
        flip_pairs: Pairs of keypoint indices that a flip exchanges.
    """

    def __init__(
        self,
        rows: Iterable[Mapping[str, Any]] | None = None,
        classes: Iterable[str] | None = None,
        box_format: str = "xyxy",
        flip_pairs: Iterable[Sequence[int]] | None = None,
    ) -> None:
        if isinstance(rows, Mapping | str):
            raise TypeError(f"Objects takes a list with a dict for each sample, but got a {type(rows).__name__}.")
        self._rows, self._classes = None if rows is None else list(rows), class_names(classes)
        self._box_format = one_of("box_format", box_format, BOX_FORMATS)
        self._flip_pairs = None if flip_pairs is None else list(flip_pairs)
        if rows is None and box_format != "xyxy":
            raise ValueError("box_format describes the rows, and there are none. For batches, use T.FormatObjects.")

    def _as_field(self, name: str, fields: Fields, count: int, images: Reader) -> SpatialField:
        field = self._amended(name, fields) if self._rows is None else self._of_rows(name, self._rows, count)
        if self._flip_pairs is None:
            return field
        column = field.columns.parts[0]
        assert isinstance(column, ObjectColumn)
        keypoints = column.table.arrays.get("keypoints", np.empty((0, 0)))
        return replace(field, flip_pairs=checked_pairs(self._flip_pairs, keypoints.shape[1]))

    def _amended(self, name: str, fields: Fields) -> SpatialField:
        if not (field := fields.spatial.get(name)) or field.kind != "objects":
            raise ValueError(f"The data has no objects named {name!r} to amend. Give Objects a dict for each sample.")
        if self._classes is None:
            return field
        labels = (each.table.arrays["labels"] for each in field.columns.parts if isinstance(each, ObjectColumn))
        _check_labels(name, np.concatenate(list(labels)), self._classes)
        return replace(field, classes=self._classes)

    def _of_rows(self, name: str, rows: list[Any], count: int) -> SpatialField:
        if len(rows) != count:
            raise ValueError(f"The data set has {count:,} samples, but {name} has {len(rows):,} rows.")
        rows, classes = _with_numbered_labels(name, rows, self._classes)
        like, checked = _form(rows), []
        for position, row in enumerate(rows):
            try:
                checked.append(checked_objects(like if _is_empty(row) else row, like))
            except ValueError as error:
                raise ValueError(f"{name}[{position}] {error}.") from None
        table = ObjectTable.of_dicts([*checked, like]).take(np.arange(count))
        table = replace(table, arrays={**table.arrays, "boxes": to_corners(table.arrays["boxes"], self._box_format)})
        _check_labels(name, table.arrays["labels"], classes)
        if ((boxes := table.arrays["boxes"]) <= _HIGHEST_SHARE).all() and (boxes % 1).any():
            warn(
                f"All boxes of {name} lie within the first pixel, so they seem to be on 0..1. Objects takes pixels: "
                "multiply them by each image's width and height."
            )
        return SpatialField.of("objects", ObjectColumn(table, partial("{}[{}]".format, name)), classes=classes)


def _is_empty(row: Any) -> bool:
    return isinstance(row, Mapping) and not any(np.size(to_numpy(values)) for values in row.values())


def _form(rows: list[Any]) -> dict[str, Array]:
    """No objects, with the keys, dtypes and shapes of the first sample that has some."""
    first = next((row for row in rows if isinstance(row, Mapping) and not _is_empty(row)), {})
    given = {key: np.atleast_1d(to_numpy(values))[:0] for key, values in first.items()}
    form = {key: _USUAL.get(key, given.get(key, np.empty(0))) for key in ("boxes", "labels", *given)}
    if "keypoints" in form:
        form["keypoints"] = np.empty((0, *form["keypoints"].shape[1:2], 3), np.float32)
    return form


def _with_numbered_labels(
    name: str, rows: list[Any], classes: tuple[str, ...] | None
) -> tuple[list[Any], tuple[str, ...] | None]:
    labels = list(map(_labels_of, rows))
    names = {label for each in labels for label in each if isinstance(label, str)}
    if not names:
        return rows, classes
    numbers = {each: number for number, each in enumerate(classes or sorted(names))}
    for position, each in enumerate(labels):
        if unknown := [label for label in each if label not in numbers]:
            raise ValueError(f"{name}[{position}] has the label {unknown[0]!r}, which is not among the classes.")
    each_row = zip(rows, labels, strict=True)
    return [{**row, "labels": list(map(numbers.get, own))} if own else row for row, own in each_row], tuple(numbers)


def _labels_of(row: Any) -> list[Any]:
    return list(np.ravel(to_numpy(row.get("labels", ()))).tolist()) if isinstance(row, Mapping) else []


def _check_labels(name: str, labels: Array, classes: tuple[str, ...] | None) -> None:
    wrong = labels[(labels < 0) | (labels >= (np.inf if classes is None else len(classes)))]
    if len(wrong):
        known = "" if classes is None else f", and there are {len(classes)} classes"
        raise ValueError(f"{name} has the label {wrong[0]}, but labels count from 0{known}.")
