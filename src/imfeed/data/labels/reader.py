"""Reads the labels of one data set, so that each means the same in all of its splits.

Where text is all digits and `classes=` has those texts, it is looked up by name. CSV and WebDataset take it as a
position instead if every number could be one, with a warning unless `label_type="class"` is given.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from imfeed.core.arguments import one_of
from imfeed.core.errors import DataError, warn
from imfeed.core.ndarrays import Array, Flags, to_numpy
from imfeed.core.number_text import is_number
from imfeed.data.annotations import Annotations
from imfeed.data.labels.class_labels import from_names, from_numbers, is_one_hot, names_in, sorted_names
from imfeed.data.labels.doubts import doubt_names, doubt_numbers
from imfeed.data.labels.raw_labels import RawLabels, object_array, plain_cell
from imfeed.data.labels.tag_labels import TagLists, as_tag_lists, in_columns, is_matrix, read_matrix
from imfeed.data.labels.value_labels import read_values, stacked

AllSplits: TypeAlias = Callable[[], Iterable[Callable[[], RawLabels | None]]]
"""Gives what reads the labels of each split, or of each of its files."""


class LabelReader:
    """`classes` and `label_type` are the user's. `all_splits` is called only if one split cannot settle its labels."""

    def __init__(self, classes: Iterable[object] | None, label_type: str | None, all_splits: AllSplits = tuple) -> None:
        self.classes, self._all_splits = class_names(classes), all_splits
        self.label_type = None if label_type is None else one_of("label_type", label_type, ("class", "tags", "value"))
        if label_type == "value" and self.classes:
            raise ValueError('Values have no classes. Leave out classes=, or label_type="value".')
        self._tag_lists: dict[tuple[str, ...] | None, TagLists] = {}
        self._may_doubt = label_type is None and self.classes is None

    def read(self, raw: RawLabels | None) -> Annotations:
        if raw is None:
            return Annotations(classes=self.classes)
        classes, label_type = self.classes or raw.classes, self.label_type or raw.label_type
        if self.classes and raw.classes and not raw.is_text:
            _warn_of_renaming(raw, self.classes, raw.classes)
        if label_type in (None, "class"):
            return self._one_class(raw, classes)
        if raw.gaps is not None and raw.gaps.all():  # a split that is still to be predicted
            return Annotations(classes=self.classes)
        if label_type == "value":
            return read_values(raw)
        if is_matrix(raw := as_tag_lists(raw), classes):
            return read_matrix(raw, classes)
        if classes not in self._tag_lists:
            are_class_numbers = (
                len(classes or ()) > 1 and raw.values.dtype.kind in "iu" and not raw.policy.parses_numbers
            )
            splits = [raw] if are_class_numbers else list(map(as_tag_lists, self._splits)) or [raw]
            self._tag_lists[classes] = TagLists(splits, classes)
        return self._tag_lists[classes].read(raw)

    def read_runs(self, raw: RawLabels, counts: Sequence[int]) -> Annotations:
        """Where each label stands for a run of samples, as the name of a folder does."""
        own = self.read(replace(raw, are_runs=True))
        return own if own.labels is None else replace(own, labels=np.repeat(own.labels, counts, axis=0))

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
        if self.label_type == "class" and (rows := stacked(raw)) is not None:
            raw = replace(raw, values=rows)
        if raw.values.shape[1:] == (1,):
            raw = replace(raw, values=raw.values[:, 0])
        elif raw.values.ndim > 1 and self.label_type == "class":
            rows, classes = in_columns(raw, classes)
            counts = rows.sum(axis=1)
            if (odd := (counts == 0) | (counts > 1)).any():
                problem = 'but a one-hot row has a single 1. Fix it, or use label_type="tags".'
                raise replace(raw, keys=()).error(int(odd.argmax()), rows[odd.argmax()].tolist(), problem)
            raw = replace(raw, values=rows.argmax(axis=1), gaps=np.isnan(counts), texts=None)
        elif raw.values.ndim > 1:
            if not is_one_hot(raw):
                return Annotations(classes=classes, columns={"targets": raw.values.copy()})
            raw = replace(raw, values=raw.values.argmax(axis=1))
        if raw.is_text or (raw.texts and raw.policy.parses_numbers and self._numbers_are_names(raw)):
            classes = classes or self.names
            labels = from_names(raw, classes)
            gaps: Flags | None = labels < 0
            if self._may_doubt and classes and raw.label_type is None:
                self._may_doubt = False  # the names are those of all splits, so once is enough
                doubt_names([raw] if raw.classes or raw.are_runs else self._splits, classes)
        else:
            labels, gaps = from_numbers(raw, classes), raw.gaps
            if self.label_type is None and not classes and raw.label_type is None:
                doubt_numbers(raw, labels)
        if raw.policy.warns_of_gaps and gaps is not None and not gaps.all():
            raw.warn_of_gaps(gaps, "-1")
        return Annotations(labels, classes)

    def _numbers_are_names(self, raw: RawLabels) -> bool:
        """Numbers in text that are all names in `classes` mean those, unless they can be positions in it too."""
        if raw.policy.follows_other_splits and any(other.is_text for other in self._splits):
            return True
        if not self.classes or all(not is_number(name) or float(name) == at for at, name in enumerate(self.classes)):
            return False
        written = {name for other in (raw, *self._splits) for name in names_in(other) if name is not None}
        if not written <= set(self.classes):
            return False
        if self.label_type or not all(
            is_number(name) and float(name) in range(-1, len(self.classes)) for name in written
        ):
            return True
        remedy = 'To look the labels up in classes= by name, pass label_type="class" as well.'
        warn(f"The labels from {raw.where(0)} on are read as positions in classes=, but are names in it too. {remedy}")
        return False


def _warn_of_renaming(raw: RawLabels, classes: tuple[str, ...], own: tuple[str, ...]) -> None:
    numbers = {name: number for number, name in enumerate(own)}
    moved = (at for at, name in enumerate(classes) if name in numbers and own[at : at + 1] != (name,))
    if (at := next(moved, None)) is not None:
        warn(
            f"classes= makes {classes[at]!r} the name of label {at}, but from {raw.where(0)} on it is that of label "
            f"{numbers[classes[at]]}. Stored numbers are not changed, so list the names in their order."
        )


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
    if label_type in (None, "class") and values.dtype == object and values.ndim == 1:
        values = _with_plain_gaps(values)
    keys = getattr(labels, "column_names", None) or getattr(labels, "columns", ())  # Arrow's columns are the values
    raw = RawLabels(values, keys=tuple(map(str, keys)), error_type=ValueError)
    return reader.read(raw)


def _with_plain_gaps(values: Array) -> Array:
    """A gap becomes None among names and NaN among numbers, whichever way pandas wrote it."""
    cells = list(map(plain_cell, values))
    if not any(cell is None for cell in cells):
        return values
    are_numbers = any(cell is not None for cell in cells) and all(
        isinstance(cell, int | float | None) for cell in cells
    )
    return np.array(cells, np.float64) if are_numbers else object_array(cells)
