"""Which column of the tables holds the labels.

`y` is the label unless it is a coordinate beside `x`. For tags, a column named `tags` or `labels` comes first.
"""

import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from imfeed.core.errors import DataError, warn
from imfeed.core.ndarrays import Array, Integers
from imfeed.data.annotations import Annotations
from imfeed.data.labels import LabelReader, RawLabels, object_array
from imfeed.formats.options import keys_in
from imfeed.formats.tables.delimited import plain
from imfeed.formats.tables.split_column import SPLIT_NAMES
from imfeed.formats.tables.table import IMAGE_NAMES, LABEL_NAMES, Options, Table, column_named, listed, no_such_column

NO_LABELS = frozenset({"id", "imageid", "caption", "text", "description", "prompt", "url", "width", "height"})
_USUAL_NAMES = {"tags": ("tags", "labels"), "value": ("value", "target")}


class LabelColumns:
    """The labels of one data set.

    Args:
        tables: The readable tables of all splits, those of `train` first.
        relatives: Gives the tables beside them that were not asked for, whose class names count too.
        targets_in: Gives a table's columns of masks, objects and the like. A table with such needs no label.
    """

    def __init__(
        self,
        tables: Sequence[Table],
        relatives: Callable[[], Iterable[Table]],
        options: Options,
        targets_in: Callable[[Table], Mapping[str, str]] = lambda _: {},
    ) -> None:
        self._tables, self._relatives, self._options, self._targets_in = tables, relatives, options, targets_in
        own = weakref.proxy(self)  # a cycle would keep an evicted shard mapped
        self._reader = LabelReader(options.classes, options.label_type, lambda: own._all_splits())

    def columns_in(self, table: Table) -> list[str]:
        """Empty for a table without labels."""
        found = [column_named([key], [*table.names, *table.lists]) for key in self._keys]
        if None in found and any(name is not None for name in found):
            raise no_such_column(table.path, "label_key", self._keys[found.index(None)], table.names)
        return [name for name in found if name is not None]

    def of(self, table: Table, rows: Integers | None) -> Annotations:
        return self._reader.read(self._raw(table, rows))

    def _all_splits(self) -> list[Callable[[], RawLabels | None]]:
        self._options.selection.require_all_splits()
        return [partial(self._raw, table, None) for table in (*self._tables, *self._relatives())]

    def _raw(self, table: Table, rows: Integers | None) -> RawLabels | None:
        if not (names := self.columns_in(table)):
            return None
        columns = [self._column(table, name) for name in names]
        chosen = np.arange(len(columns[0])) if rows is None else rows
        is_row = not isinstance(self._options.label_key, str | None)
        if self._options.label_type == "tags" and len(names) == 1 and names[0] in table.lists:
            is_row = False
        values = (np.stack(columns, axis=1) if is_row else columns[0])[chosen]
        is_gap = values != values
        if values.dtype == object:
            is_gap |= (values == "") | (values == np.array(None))
        raw = RawLabels(values, lambda row: table.where(int(chosen[row])), keys=tuple(names), policy=table.policy)
        if is_row:
            return replace(raw, gaps=is_gap.all(axis=1))
        if names[0] in table.lists:
            return replace(raw, classes=self._stated(table, names[0]), gaps=is_gap)
        classes = None if values.dtype == object else self._stated(table, names[0])
        return replace(
            raw, classes=classes, gaps=is_gap, texts=lambda: object_array(table.texts(names[0]))[chosen].tolist()
        )

    def _column(self, table: Table, name: str) -> Array:
        """Among classes and tags, 1,2 is text."""
        values = table.column(name)
        is_text = self._options.label_type != "value" and values.dtype != object and _has_commas(table, name)
        return object_array(table.texts(name)) if is_text else values

    @cached_property
    def _keys(self) -> list[str]:
        first, keys, label_type = self._tables[0], keys_in(self._options.label_key), self._options.label_type
        names = list(dict.fromkeys(name for table in self._tables for name in table.names))
        lists = [name for table in self._tables for name in table.lists]
        found = [column_named([key], names) or column_named([key], lists) for key in keys]
        if None in found:
            raise no_such_column(first.path, "label_key", keys[found.index(None)], [*names, *lists])
        if not keys:
            found = [self._usual_column([*names, *lists] if label_type else names)]
        chosen = [name for name in found if name is not None]
        if label_type is None and chosen and chosen[0] in first.names and self._are_measurements(chosen[0]):
            return []
        return chosen

    def _are_measurements(self, name: str) -> bool:
        """A target such as an age is no class, and stays a column."""
        first = self._tables[0]
        if not _has_fractions(first, name) or (self._options.classes and _has_commas(first, name)):
            return False
        if self._options.label_key is not None or plain(name) in (*LABEL_NAMES, "y"):
            tags = ', or label_type="tags" if its commas separate class numbers' * _has_commas(first, name)
            warn(
                f"{first.path} is read without labels, since the column {name!r} holds fractions, which are no "
                f'classes. Pass label_type="value"{tags}.'
            )
        return True

    def _usual_column(self, names: list[str]) -> str | None:
        first, label_type = self._tables[0], self._options.label_type
        targets = self._targets_in(first)
        names = [name for name in names if name not in targets]
        others = [name for name in first.names if plain(name) not in (*SPLIT_NAMES, *NO_LABELS) and name not in targets]
        stated = [name for name in LABEL_NAMES if name in first.classes]
        usual = [*LABEL_NAMES[:3], *stated, *first.classes, *LABEL_NAMES, "emotion"]
        if column_named(["x"], first.names) is None:  # beside x, it is a coordinate
            usual.append("y")
        found = column_named([*_USUAL_NAMES.get(label_type or "", ()), *usual], names)
        if not first.is_text:  # a file's name beside its bytes is usual, and no label
            others = [name for name in others if plain(name) not in IMAGE_NAMES]
        if found is not None or ((first.is_text or label_type) and len(others) == 1):
            return others[0] if found is None else found
        if label_type and (others := [*others, *first.lists]):
            raise DataError(
                f"No column of {first.path} is named as labels are. {listed(others)} "
                "Choose one with label_key=, or give it a list of columns."
            )
        if lists := column_named(["tags", *usual], first.lists):
            warn(
                f"{first.path} is read without labels, since {lists!r} holds lists. "
                'Pass label_type="tags" or "value", or "class" for one-hot rows.'
            )
        elif binary := column_named(usual, first.binary):
            warn(
                f"{first.path} is read without labels, since {binary!r} holds bytes. If they are class names, "
                "decode that column to text."
            )
        elif others and set(targets.values()) <= {"image"}:
            warn(
                f"{first.path} is read without labels, since no column is named as labels are. {listed(others)} "
                "To choose one, pass label_key=."
            )
        return None

    @cached_property
    def _first_to_state(self) -> dict[str, Table]:
        return {name: table for table in reversed(self._tables) for name in table.classes}

    def _stated(self, table: Table, name: str) -> tuple[str, ...] | None:
        first = self._first_to_state.get(name, table)
        if name in table.classes and table.classes[name] != first.classes[name] and not self._options.classes:
            raise DataError(
                f"{first.path} and {table.path} have different class names, so a label would mean two things. "
                "Load each by itself."
            )
        return first.classes.get(name)


def _has_commas(table: Table, name: str) -> bool:
    return table.is_text and any("," in cell for cell in table.texts(name))


def _has_fractions(table: Table, name: str) -> bool:
    with suppress(DataError):
        if table.is_quick and (values := table.column(name)).dtype.kind == "f":
            return bool(2 * (values > np.floor(values)).sum() > len(values))
    return False


def flag_columns(table: Table) -> list[str]:
    """The columns of a table that has one of 0 and 1 for each class, and nothing else."""
    names = [name for name in table.names if plain(name) not in SPLIT_NAMES]
    are_flags = len(names) > 1 and all(np.isin(table.column(name), (0, 1)).all() for name in names)
    return names if are_flags and column_named(["label"], names) is None else []


def with_flags_as_labels(tables: Sequence[Table], options: Options) -> Options:
    """Such columns give classes if each row of every table has a single 1, and otherwise tags."""
    if options.label_key is not None or not tables or not (keys := flag_columns(tables[0])):
        return options
    label_type = options.label_type
    if label_type is None:
        counts = (sum(map(table.column, flag_columns(table)), np.zeros(1)) for table in tables if flag_columns(table))
        label_type = "class" if all((each == 1).all() for each in counts) else "tags"
    return replace(options, label_key=tuple(keys), label_type=label_type)
