"""From labels as people store them to numbers and class names."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from imfeed.core.arguments import one_of
from imfeed.core.ndarrays import Array, Integers, as_text, to_numpy
from imfeed.data.annotations import NO_LABEL, Annotations
from imfeed.data.labels.raw_labels import RawLabels, object_array
from imfeed.data.labels.tag_labels import TagLists, is_matrix, read_matrix
from imfeed.data.labels.value_labels import read_values


def class_names(classes: Iterable[object] | None) -> tuple[str, ...] | None:
    if isinstance(classes, str):
        raise TypeError(f"classes must be a list of names, but is the string {classes!r}.")
    if isinstance(classes, set | frozenset | Mapping):
        raise TypeError(
            f"classes must be a list of names in the order of their labels, but is a {type(classes).__name__}."
        )
    return None if classes is None else tuple(map(str, classes))


def annotate(
    count: int, labels: Any, classes: Iterable[object] | None = None, label_type: str | None = None
) -> Annotations:
    """For labels in memory. Without a type, rows that are not one-hot become the column `targets`."""
    names = class_names(classes)
    if label_type is not None and one_of("label_type", label_type, ("class", "tags", "value")) == "value" and names:
        raise ValueError('Values have no classes. Leave out classes=, or label_type="value".')
    if labels is None:
        return Annotations(classes=names)
    has_cells = label_type in ("tags", "value") and isinstance(labels, list | tuple)
    has_cells = has_cells and not all(isinstance(cell, int | float | np.number | np.bool_) for cell in labels)
    values = object_array(labels) if has_cells else to_numpy(labels)
    if values.ndim == 0 or len(values) != count:
        raise ValueError(
            f"There are {count} images, but labels of shape {values.shape}. Give one label for each image."
        )
    raw = RawLabels(values, keys=tuple(map(str, getattr(labels, "columns", ()))), error_type=ValueError)
    if label_type == "value":
        return read_values(raw)
    if label_type == "tags":
        return read_matrix(raw, names) if is_matrix(raw) else TagLists([raw], names).read(raw)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim > 1:
        if not (values.ndim == 2 and values.size and np.isin(values, (0, 1)).all() and (values.sum(axis=1) == 1).all()):
            return Annotations(classes=names, columns={"targets": values.copy()})
        values = values.argmax(axis=1)
    if values.dtype.kind in "US" or (values.dtype == object and all(isinstance(value, str) for value in values)):
        return _from_names(as_text(values), names)
    return Annotations(_class_numbers(values, names), names)


def _from_names(values: Array, names: tuple[str, ...] | None) -> Annotations:
    found, inverse = np.unique(values, return_inverse=True)
    names = names or tuple(found.tolist())
    numbers = {name: number for number, name in enumerate(names)}
    if unknown := [name for name in found.tolist() if name not in numbers]:
        raise ValueError(f"The label {unknown[0]!r} is not among the classes.")
    return Annotations(np.array([numbers[name] for name in found.tolist()], np.int64)[inverse], names)


def _class_numbers(values: Array, names: tuple[str, ...] | None) -> Integers:
    if values.dtype.kind not in "buif":
        raise TypeError(f"Labels must be whole numbers or class names, but are {values.dtype}.")
    limit = 2**53 if names is None else len(names)
    with np.errstate(all="ignore"):
        wrong = ~((values >= NO_LABEL) & (values < limit) & (values == np.floor(values.astype(np.float64))))
    if wrong.any():
        sample = int(wrong.argmax())
        allowed = "whole numbers from 0" if names is None else f"on 0..{limit - 1} for {limit} classes"
        raise ValueError(
            f"Sample {sample} has the label {values[sample]}, but labels must be {allowed}, or -1 for none."
        )
    return values.astype(np.int64)
