"""A data set's fields other than the image: their kinds, and their values by position."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, TypeVar

import numpy as np

from imfeed.core.ndarrays import Array, Integers, as_text
from imfeed.data.annotations import Annotations
from imfeed.data.columns import Column, ComputedColumn, DrawnTexts, StoredColumn, no_labels
from imfeed.data.provenance import Provenance
from imfeed.data.segments import Segments
from imfeed.data.spatial_field import SpatialColumn, SpatialField

BUILT_IN = ("image", "label", "id", "mask")
"""A column with one of these names is the field `column_<name>`."""

_NO_ROWS = np.empty(0, np.int64)


@dataclass(frozen=True)
class FieldInfo:
    """What `Dataset.fields` tells of one field."""

    kind: str
    classes: list[str] | None = None
    ids: list[int] | None = dataclasses.field(default=None, repr=False)
    """For objects, the file's own number for each class."""
    keypoints: list[str] | None = dataclasses.field(default=None, repr=False)
    flip_pairs: list[tuple[int, int]] | None = dataclasses.field(default=None, repr=False)
    ignore: int | None = dataclasses.field(default=None, repr=False)

    @classmethod
    def of(cls, field: "Field | SpatialField") -> "FieldInfo":
        if isinstance(field, Field):
            return cls(field.kind, _listed(field.classes))
        classes, ids, keypoints, pairs = map(_listed, (field.classes, field.ids, field.keypoints, field.flip_pairs))
        return cls(field.kind, classes, ids, keypoints, pairs, field.ignore if field.kind == "segmentation" else None)


def _listed(values: tuple[Any, ...] | None) -> list[Any] | None:
    return None if values is None else list(values)


@dataclass(frozen=True)
class Field:
    """Views and joins change only `rows` and the list of columns, so they read nothing and never nest."""

    columns: Segments[Column]
    stated_kind: str | None = None
    """None leaves it to the dtype."""
    classes: tuple[str, ...] | None = None
    rows: Integers | None = None
    """For each position, its row among the columns. None where the two are the same."""
    given_by: Literal["data", "name", "kind"] = "data"
    """Whether it came with the data, or the user added it, or the user also stated its kind."""

    @classmethod
    def of(cls, column: Column, kind: str | None = None, classes: tuple[str, ...] | None = None) -> "Field":
        return cls(Segments([column]), kind, classes)

    @property
    def kind(self) -> str:
        return self.stated_kind or ("value" if self.empty.dtype.kind in "buif" else "text")

    @property
    def empty(self) -> Array:
        """No rows, which shows the dtype and the shape of one."""
        return self.columns.gather(_NO_ROWS, lambda column, ids: column.take(ids))

    def take(self, positions: Integers) -> Array:
        rows = positions if self.rows is None else self.rows.take(positions)
        if len(self.columns.parts) == 1:
            return self.columns.parts[0].take(rows)
        return self.columns.gather(rows, lambda column, ids: column.take(ids)).astype(self.empty.dtype, copy=False)

    @property
    def is_drawn(self) -> bool:
        return any(isinstance(column, DrawnTexts) for column in self.columns.parts)

    def drawn(self, positions: Integers, draws: Array) -> Array:
        """Like `take`, with a draw on 0..1 for each position, which chooses among several texts."""
        values = np.empty(len(positions), object)
        for column, ids, places in self.columns.route(positions if self.rows is None else self.rows.take(positions)):
            values[places] = column.drawn(ids, draws[places]) if isinstance(column, DrawnTexts) else column.take(ids)
        return values

    def item(self, position: int) -> Any:
        """One sample's value, as Python's own number or text unless it is an array."""
        values = self.take(np.array([position]))
        return values[0] if values.ndim > 1 else (as_text(values) if values.dtype.kind == "S" else values).item()

    def has_labels(self) -> bool:
        return any(column.has_labels() for column in self.columns.parts)

    def highest_label(self) -> int:
        """In all the data that was opened, so that every view of it agrees."""
        return max(int(column.whole().max(initial=-1)) for column in self.columns.parts)


_AnyField = TypeVar("_AnyField", Field, SpatialField)


@dataclass(frozen=True)
class Fields:
    label: Field
    columns: Mapping[str, Field]
    paths: Field | None = None
    provenances: tuple[Provenance, ...] = (Provenance(),)
    """One for each data set that was joined into this one."""
    spatial: Mapping[str, SpatialField] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(cls, annotations: Annotations, count: int, check: Callable[[Integers], None] | None = None) -> "Fields":
        labels, columns = annotations.labels, annotations.columns
        label = ComputedColumn(count, no_labels) if labels is None else StoredColumn(count, {"": labels}, "", check)
        return cls(
            Field.of(label, "class" if labels is None else annotations.label_type, annotations.classes),
            {name: Field.of(StoredColumn(count, columns, name, check)) for name in columns},
        )

    def with_paths(self, path_of: Callable[[int], str]) -> "Fields":
        column = ComputedColumn(len(self.label.columns), partial(_texts, path_of))
        return replace(self, paths=Field.of(column, "text"))

    def by_name(self) -> dict[str, Field]:
        """All that a batch can hold but the image and the spatial fields. A column wins over `path`."""
        columns = {f"column_{name}" if name in BUILT_IN else name: field for name, field in self.columns.items()}
        return {"label": self.label, **({"path": self.paths} if self.paths else {}), **columns}

    def object_columns(self) -> set[Segments[SpatialColumn]]:
        return {field.columns for field in self.spatial.values() if field.kind == "objects"}

    def at(self, positions: Integers) -> "Fields":
        """Fields that shared their rows go on sharing them."""
        chosen = {id(None): positions}

        def selected(field: _AnyField) -> _AnyField:
            if id(field.rows) not in chosen:
                chosen[id(field.rows)] = np.asarray(field.rows)[positions]
            return replace(field, rows=chosen[id(field.rows)])

        columns = {name: selected(field) for name, field in self.columns.items()}
        spatial = {name: selected(field) for name, field in self.spatial.items()}
        return Fields(selected(self.label), columns, self.paths and selected(self.paths), self.provenances, spatial)

    @classmethod
    def joined(cls, parts: Sequence["Fields"]) -> "Fields":
        """End to end, with the columns that all have in one shape."""
        for name in parts[0].columns:
            _check_one_kind(name, [part.columns[name] for part in parts if name in part.columns])
        shared = {
            name: _joined([part.columns[name] for part in parts])
            for name, field in parts[0].columns.items()
            if all(name in part.columns and part.columns[name].empty.shape == field.empty.shape for part in parts)
        }
        forms = list(dict.fromkeys(_label_form(part.label) for part in parts))
        if len(forms) > 1:
            raise ValueError(
                f"Data sets cannot be joined where one has {forms[0]} and another {forms[1]}. "
                "Open all with the same label_type= and classes=, or give them such labels through with_fields."
            )
        paths = [part.paths for part in parts if part.paths]
        return cls(
            _joined([part.label for part in parts]),
            shared,
            _joined(paths) if len(paths) == len(parts) else None,
            tuple(provenance for part in parts for provenance in part.provenances),
            {
                name: _joined_spatial(name, [part.spatial[name] for part in parts])
                for name in parts[0].spatial
                if all(name in part.spatial for part in parts)
            },
        )


def _texts(text_of: Callable[[int], str], ids: Integers) -> Array:
    return np.fromiter(map(text_of, ids.tolist()), object, len(ids))


def _label_form(label: Field) -> str:
    shape = label.empty.shape[1:]
    if label.kind == "value":
        return f"values of shape {shape}"
    return f"{shape[0]} tags" if label.kind == "tags" else "class labels or none"


def _check_one_kind(name: str, fields: Sequence[Field]) -> None:
    """Columns that came with the data are joined as they are, since most are never asked for."""
    kinds = sorted({field.kind for field in fields})
    if len(kinds) > 1 and any(field.given_by != "data" for field in fields):
        raise ValueError(
            f"Data sets cannot be joined where the field {name!r} is of the kinds {' and '.join(kinds)}. "
            "Give it one kind through with_fields, or remove it there with None."
        )


def _joined(fields: Sequence[Field]) -> Field:
    return replace(_end_to_end(fields), classes=_shared_classes(fields))


def _joined_spatial(name: str, fields: Sequence[SpatialField]) -> SpatialField:
    """A detail that only some have serves for all. The files' own ids may differ, and are then lost."""
    shared: dict[str, Any] = {}
    for detail in ("kind", "classes", "ignore", "keypoints", "flip_pairs", "normalize", "ids"):
        values = list(dict.fromkeys(getattr(field, detail) for field in fields if getattr(field, detail) is not None))
        if len(values) > 1 and detail != "ids":
            raise ValueError(
                f"Data sets cannot be joined where the field {name!r} differs in its {detail}: one has "
                f"{values[0]!r:.100} and another {values[1]!r:.100}. Make them agree, or remove the field with "
                f"with_fields({name}=None)."
            )
        shared[detail] = values[0] if len(values) == 1 else None
    return replace(_end_to_end(fields), **shared)


def _end_to_end(fields: Sequence[_AnyField]) -> _AnyField:
    rows, start = [], 0
    for field in fields:
        rows.append(start + (np.arange(len(field.columns)) if field.rows is None else field.rows))
        start += len(field.columns)
    columns = Segments(column for field in fields for column in field.columns.parts)
    return replace(fields[0], columns=columns, rows=np.concatenate(rows))


def _shared_classes(fields: Sequence[Field]) -> tuple[str, ...] | None:
    named = list(dict.fromkeys(field.classes for field in fields if field.classes is not None))
    if len(named) > 1:
        raise ValueError(
            f"Data sets with different classes cannot be joined, since a label would mean two things: one has "
            f"{len(named[0])} classes starting {named[0][:3]}, another {len(named[1])} starting {named[1][:3]}."
        )
    for field in fields if named else ():
        if field.classes is None and field.kind == "class" and field.highest_label() >= len(named[0]):
            raise ValueError(
                f"One data set has {len(named[0])} classes, but another has the label {field.highest_label()}."
            )
    return named[0] if named else None
