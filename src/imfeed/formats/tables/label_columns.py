"""Which column of the tables holds the labels."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property, partial

import numpy as np

from imfeed.core.errors import DataError, warn
from imfeed.core.ndarrays import Integers
from imfeed.data.annotations import Annotations
from imfeed.data.labels import LabelReader, RawLabels
from imfeed.formats.tables.delimited import plain
from imfeed.formats.tables.split_column import SPLIT_NAMES
from imfeed.formats.tables.table import IMAGE_NAMES, LABEL_NAMES, Options, Table, column_named, listed, no_such_column

_NO_LABELS = frozenset({"id", "imageid", "caption", "text", "description", "prompt", "url", "width", "height"})


class LabelColumns:
    """The labels of one data set.

    Args:
        tables: The readable tables of all splits, those of `train` first.
        relatives: Gives the tables beside them that were not asked for, whose class names count too.
    """

    def __init__(self, tables: Sequence[Table], relatives: Callable[[], Iterable[Table]], options: Options) -> None:
        self._tables, self._relatives, self._options = tables, relatives, options
        self._reader = LabelReader(options.classes, None, self._all_splits)

    def column_in(self, table: Table) -> str | None:
        return None if self._key is None else column_named([self._key], table.names)

    def of(self, table: Table, rows: Integers | None) -> Annotations:
        return self._reader.read(self._raw(table, rows))

    def _all_splits(self) -> list[Callable[[], RawLabels | None]]:
        self._options.selection.require_all_splits()
        return [partial(self._raw, table, None) for table in (*self._tables, *self._relatives())]

    def _raw(self, table: Table, rows: Integers | None) -> RawLabels | None:
        if (name := self.column_in(table)) is None:
            return None
        column = table.column(name)
        chosen = np.arange(len(column)) if rows is None else rows
        values = column[chosen]
        return RawLabels(
            values,
            lambda row: table.where(int(chosen[row])),
            None if values.dtype == object else self._stated(table, name),
            (name,),
            texts=lambda: np.array(table.texts(name), object)[chosen].tolist(),
            gaps=values != values,
            policy=table.policy,
        )

    @cached_property
    def _key(self) -> str | None:
        first, key = self._tables[0], self._options.label_key
        names = list(dict.fromkeys(name for table in self._tables for name in table.names))
        if key is not None:
            if (found := column_named([key], names)) is None:
                raise no_such_column(first.path, "label_key", key, names)
            return found
        others = [name for name in first.names if plain(name) not in (*SPLIT_NAMES, *_NO_LABELS)]
        stated = [name for name in LABEL_NAMES if name in first.classes]
        found = column_named([*LABEL_NAMES[:3], *stated, *first.classes, *LABEL_NAMES], names)
        if not first.is_text:  # a file's name beside its bytes is usual, and no label
            others = [name for name in others if plain(name) not in IMAGE_NAMES]
        if found is None and first.is_text and len(others) == 1:
            found = others[0]
        elif found is None and others:
            warn(
                f"{first.path} is read without labels, since no column is named as labels are. {listed(others)} "
                "To choose one, pass label_key=."
            )
        return None if found in first.names and _are_measurements(first, found) else found

    def _stated(self, table: Table, name: str) -> tuple[str, ...] | None:
        first = next((each for each in self._tables if name in each.classes), table)
        if name in table.classes and table.classes[name] != first.classes[name] and not self._options.classes:
            raise DataError(
                f"{first.path} and {table.path} have different class names, so a label would mean two things. "
                "Load each by itself."
            )
        return first.classes.get(name)


def _are_measurements(table: Table, name: str | None) -> bool:
    """A target such as an age is no class, and stays a column."""
    with suppress(DataError):
        if name is not None and table.is_quick and (values := table.column(name)).dtype.kind == "f":
            return bool(2 * (values > np.floor(values)).sum() > len(values))
    return False
