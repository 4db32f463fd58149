"""Which column holds the labels, and one numbering of them for all splits."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TypeVar

import numpy as np

from imfeed.core.errors import DataError, warn
from imfeed.core.ndarrays import Array, Integers
from imfeed.data.annotations import NO_LABEL
from imfeed.formats.tables.delimited import is_number, plain
from imfeed.formats.tables.split_column import SPLIT_NAMES
from imfeed.formats.tables.table import IMAGE_NAMES, LABEL_NAMES, Options, Table, column_named, listed, no_such_column

_Read = TypeVar("_Read")

_NO_LABELS = frozenset({"id", "imageid", "caption", "text", "description", "prompt", "url", "width", "height"})


class Labels:
    """The labels of one data set.

    Args:
        tables: The readable tables of all splits, those of `train` first.
        relatives: Gives the tables beside them that were not asked for, whose class names count too.
    """

    def __init__(self, tables: Sequence[Table], relatives: Callable[[], Iterable[Table]], options: Options) -> None:
        self._tables, self._relatives, self._options = tables, relatives, options

    def column_in(self, table: Table) -> str | None:
        return None if self._key is None else column_named([self._key], table.names)

    def of(self, table: Table, rows: Integers | None) -> tuple[Integers | None, tuple[str, ...] | None]:
        """The labels of these rows, and the class names."""
        if (name := self.column_in(table)) is None:
            return None, self._options.classes
        values = table.column(name)
        is_named = values.dtype == object or (table.is_text and table.is_quick and self._has_names_elsewhere)
        if is_named:
            classes: tuple[str, ...] | None = self._options.classes or self._names
            labels = _numbered(table, _as_names(table, name), classes or ())
        else:
            classes = self._options.classes or self._stated(table, name)
            labels = _whole_numbers(table, name, values, classes)
        chosen = np.arange(len(labels)) if rows is None else rows
        gaps = chosen[(values[chosen] == "") | (values[chosen] != values[chosen])]
        if table.is_text and 0 < len(gaps) < len(chosen):
            warn(f"There is no label in {table.where(int(gaps[0]))} ({len(gaps):,} rows in all). These get -1.")
        return labels[chosen], classes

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

    def _columns(self, read: Callable[[Table, str], _Read]) -> Iterable[tuple[Table, _Read]]:
        self._options.selection.require_all_splits()
        for table in (*self._tables, *self._relatives()):
            with suppress(DataError):  # a broken split must not block the others
                if (name := self.column_in(table)) is not None:
                    yield table, read(table, name)

    @cached_property
    def _has_names_elsewhere(self) -> bool:
        """Among the classes 0..9 and A..Z, a small split may have only digits."""
        return any(values.dtype == object for _, values in self._columns(lambda table, name: table.column(name)))

    @cached_property
    def _names(self) -> tuple[str, ...]:
        columns = list(self._columns(_as_names))
        names = sorted({name for _, values in columns for name in set(values)} - {""})
        for table, values in columns:
            if table.is_text:
                _check_typing(table, values, names)
        spellings: dict[str, str] = {}
        for name in names:
            twin = spellings.setdefault(unicodedata.normalize("NFKC", name).casefold().strip(". "), name)
            if twin != name and len(name) > 1:
                warn(
                    f"The labels {twin!r} and {name!r} of {columns[0][0].path} count as two classes. "
                    "If they are one, spell them alike."
                )
                break
        return tuple(names)

    def _stated(self, table: Table, name: str) -> tuple[str, ...] | None:
        first = next((each for each in self._tables if name in each.classes), table)
        if name in table.classes and table.classes[name] != first.classes[name]:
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


def _as_names(table: Table, column: str) -> list[str]:
    texts = table.texts(column)
    names = {text: unicodedata.normalize("NFC", text) for text in set(texts)}
    return [names[text] for text in texts]


def _check_typing(table: Table, values: list[str], names: list[str]) -> None:
    """One stray word would turn numbers into names, and names are numbered anew."""
    words = {name for name in names if not is_number(name)}
    counts = Counter(values)
    if 2 * len(words) < len(names) and (stray := next((name for name in counts if name in words), None)):
        raise DataError(
            f"The label in {table.where(values.index(stray))} is {stray!r}, but most labels are numbers. "
            "Fix it. If they are all class names, list them in classes=."
        )
    if spoiled := next((name for name in counts if "\ufffd" in name), None):
        raise DataError(f"The label in {table.where(values.index(spoiled))} is not UTF-8. Save the file as UTF-8.")


def _numbered(table: Table, values: list[str], classes: Sequence[str]) -> Integers:
    numbers = {"": NO_LABEL} | {unicodedata.normalize("NFC", name): number for number, name in enumerate(classes)}
    try:
        return np.array([numbers[value] for value in values], np.int64)
    except KeyError as error:
        (name,) = error.args
        raise DataError(
            f"The label {name[:80]!r} in {table.where(values.index(name))} is not among the classes. Fix classes=."
        ) from None


def _whole_numbers(table: Table, name: str, values: Array, classes: Sequence[str] | None) -> Integers:
    labels = np.where(values == values, values.astype(np.float64), NO_LABEL)
    limit = 2**53 if classes is None else len(classes)
    if (wrong := ~((labels >= NO_LABEL) & (labels < limit) & (labels == np.floor(labels)))).any():
        allowed = "whole numbers from 0" if classes is None else f"on 0..{limit - 1} for {limit} classes"
        raise DataError(
            f"The {name!r} in {table.where(int(wrong.argmax()))} is {labels[wrong][0]:g}, but labels must be "
            f"{allowed}, or -1 for none. Fix it, or pass another label_key=."
        )
    return labels.astype(np.int64)
