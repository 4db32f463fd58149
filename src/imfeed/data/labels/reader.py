"""Reads the labels of one data set, so that each means the same in all of its splits."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from imfeed.core.arguments import one_of
from imfeed.core.errors import DataError
from imfeed.core.ndarrays import Flags, to_numpy
from imfeed.data.annotations import Annotations
from imfeed.data.labels.class_labels import from_names, from_numbers, is_one_hot, sorted_names
from imfeed.data.labels.raw_labels import RawLabels, object_array
from imfeed.data.labels.tag_labels import TagLists, is_matrix, read_matrix
from imfeed.data.labels.value_labels import read_values

AllSplits: TypeAlias = Callable[[], Iterable[Callable[[], RawLabels | None]]]
"""Gives what reads the labels of each split, or of each of its files."""


class LabelReader:
    """`classes` and `label_type` are the user's. `all_splits` is called only if one split cannot settle its labels."""

    def __init__(self, classes: Iterable[object] | None, label_type: str | None, all_splits: AllSplits = tuple) -> None:
        self.classes, self._all_splits = class_names(classes), all_splits
        self.label_type = None if label_type is None else one_of("label_type", label_type, ("class", "tags", "value"))
        if label_type == "value" and self.classes:
            raise ValueError('Values have no classes. Leave out classes=, or label_type="value".')

    def read(self, raw: RawLabels | None) -> Annotations:
        if raw is None:
            return Annotations(classes=self.classes)
        classes = self.classes or raw.classes
        if self.label_type == "value":
            return read_values(raw)
        if self.label_type == "tags":
            return read_matrix(raw, classes) if is_matrix(raw) else TagLists([raw], classes).read(raw)
        return self._one_class(raw, classes)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The class names that occur in any split, sorted as text."""
        return sorted_names(self._splits)

    @cached_property
    def _splits(self) -> list[RawLabels]:
        found = []
        for read in self._all_splits():
            with suppress(DataError, FileNotFoundError):  # a broken split must not block the others
                found.append(read())
        return [raw for raw in found if raw is not None and len(raw.values)]

    def _one_class(self, raw: RawLabels, classes: tuple[str, ...] | None) -> Annotations:
        if raw.values.shape[1:] == (1,):
            raw = replace(raw, values=raw.values[:, 0])
        elif raw.values.ndim > 1:
            if not is_one_hot(raw):
                return Annotations(classes=classes, columns={"targets": raw.values.copy()})
            raw = replace(raw, values=raw.values.argmax(axis=1))
        if raw.is_text or (raw.policy.follows_other_splits and any(other.is_text for other in self._splits)):
            classes = classes or self.names
            labels = from_names(raw, classes)
            gaps: Flags | None = labels < 0
        else:
            labels, gaps = from_numbers(raw, classes), raw.gaps
        if raw.policy.warns_of_gaps and gaps is not None and not gaps.all():
            raw.warn_of_gaps(gaps, "-1")
        return Annotations(labels, classes)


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
    reader = LabelReader(classes, label_type, lambda: [lambda: raw])
    if labels is None:
        return reader.read(None)
    has_cells = label_type in ("tags", "value") and isinstance(labels, list | tuple)
    has_cells = has_cells and not all(isinstance(cell, int | float | np.number | np.bool_) for cell in labels)
    values = object_array(labels) if has_cells else to_numpy(labels)
    if values.ndim == 0 or len(values) != count:
        raise ValueError(
            f"There are {count} images, but labels of shape {values.shape}. Give one label for each image."
        )
    raw = RawLabels(values, keys=tuple(map(str, getattr(labels, "columns", ()))), error_type=ValueError)
    return reader.read(raw)
