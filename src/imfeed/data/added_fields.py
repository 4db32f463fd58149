"""Fields from values that the user holds."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from imfeed.core.ndarrays import Array, to_numpy
from imfeed.data.annotations import Annotations
from imfeed.data.columns import StoredColumn
from imfeed.data.field import BUILT_IN, Field, Fields
from imfeed.data.labels import annotate, object_array
from imfeed.data.sources.source_reader import Reader
from imfeed.data.spatial_field import SpatialField


class StatedField(ABC):
    """The base of the members of `imfeed.fields`."""

    @abstractmethod
    def _as_label(self, count: int) -> Annotations: ...

    def _as_field(self, name: str, count: int) -> Field:
        return Fields.of(self._as_label(count), count).label


class StatedSpatialField(ABC):
    """The base of the members of `imfeed.fields` that follow the image."""

    @abstractmethod
    def _as_field(self, name: str, fields: Fields, count: int, images: Reader) -> SpatialField:
        """`fields` are those that the data set has so far, with its paths and perhaps a field of this name.

        `images` are its own. Files that go with them are opened with the same options.
        """


def label_annotations(count: int, labels: Any, classes: Any = None, label_type: str | None = None) -> Annotations:
    if isinstance(labels, StatedSpatialField):
        kind = type(labels).__name__
        raise TypeError(f"{kind} cannot be the label. Add it as a field: with_fields({kind.lower()}=...).")
    if not isinstance(labels, StatedField):
        return annotate(count, labels, classes, label_type)
    if classes is not None or label_type is not None:
        raise ValueError(f"The labels are a {type(labels).__name__} already, so leave out classes= and label_type=.")
    return labels._as_label(count)


def with_added(fields: Fields, added: Mapping[str, Any], count: int, images: Reader) -> Fields:
    label, columns, spatial = fields.label, dict(fields.columns), dict(fields.spatial)
    for name, values in added.items():
        if isinstance(values, str | bytes | Mapping | set | frozenset):
            raise TypeError(f"{name} must list a value for each position, but is a {type(values).__name__}.")
        if name == "label":
            given = Fields.of(label_annotations(count, values), count)
            label, columns = given.label, columns | dict(given.columns)
            continue
        if name in BUILT_IN:
            raise ValueError(f"{name!r} is a field of the loader's own. Choose another name, such as my_{name}.")
        if (bare := name.removeprefix("column_")) in BUILT_IN:
            columns.pop(bare, None)
        spatial.pop(name, None)
        if values is None:
            columns.pop(name, None)
        elif isinstance(values, StatedSpatialField):
            columns.pop(name, None)
            spatial[name] = values._as_field(name, fields, count, images)
        elif isinstance(values, StatedField):
            columns[name] = replace(values._as_field(name, count), given_by="kind")
        else:
            columns[name] = replace(plain_field(name, values, count), given_by="name")
    provenances = tuple(each.with_added(list(added)) for each in fields.provenances)
    return Fields(label, columns, fields.paths, provenances, spatial)


def plain_field(name: str, values: Any, count: int) -> Field:
    """Numbers keep their dtype, and text becomes an object array. Both are copied."""
    # NumPy would turn the numbers in a list of text into text.
    has_text = isinstance(values, list | tuple) and any(isinstance(value, str | os.PathLike) for value in values)
    try:
        array = object_array(values) if has_text else np.array(to_numpy(values))
        if array.dtype == object and array.ndim == 1 and not any(map(_is_text, array)):
            array = np.array(array.tolist())  # a frame's column of lists
    except ValueError:
        raise ValueError(
            f"The rows of {name} differ in length. Pad them, or for lists of tags write imfeed.fields.Tags(...)."
        ) from None
    if not array.ndim or len(array) != count:
        raise ValueError(f"The data set has {count:,} samples, but {name} has the shape {array.shape}.")
    if array.dtype.kind not in "buif":
        array = _texts(name, array)
    return Field.of(StoredColumn(count, {name: array}, name))


def _is_text(value: object) -> bool:
    return isinstance(value, str | bytes | os.PathLike)


def _texts(name: str, values: Array) -> Array:
    if strangers := [position for position, value in enumerate(values) if not _is_text(value)]:
        position = next((position for position in strangers if values[position] is None), strangers[0])
        raise TypeError(
            f"{name} must hold only numbers or only text, but position {position} has {values[position]!r:.80}. "
            'Fill gaps with NaN or "", or for lists of tags write imfeed.fields.Tags(...).'
        )
    return object_array(str(os.fsdecode(value)) for value in values)
