"""Labels that give each sample any number of classes: rows of 0 and 1, lists, or names in one piece of text.

Tags that are class numbers keep the data's own class names, or else are named "0", "1" and so on. One class for each
sample gives one-hot rows. An empty cell means no tags, and a single column of 0 and 1 is one tag. Among columns or rows
of 0 and 1, any other value is an error, and so is a blank beside filled cells.
"""

import ast
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from imfeed.core.arguments import suggestion
from imfeed.core.errors import DataError, warn
from imfeed.core.ndarrays import Array
from imfeed.core.number_text import GAP_WORDS, is_number
from imfeed.data.annotations import NO_LABEL, Annotations
from imfeed.data.labels.class_labels import FoundNames, spoiled_text, warn_of_spellings
from imfeed.data.labels.raw_labels import RawLabels, object_array, plain_cell
from imfeed.data.labels.value_labels import as_numbers, stacked

_Items: TypeAlias = tuple[str | float, ...]
_Cell: TypeAlias = str | _Items | None

SEPARATORS = "|;,"
"""The first that occurs anywhere in the data set separates its tags. Without any, spaces do."""

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_LIST = re.compile(rf"[\[({{]\s*(?:((?:(?:{_QUOTED})[,\s]*)+)|([^\[\](){{}}'\"]*))[\])}}]")
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]*)?")  # 007 is a name
_FLAG_WORDS = frozenset({"0", "1", "true", "false", "yes", "no"})
_MOST_TAGS = 1 << 16


def as_tag_lists(raw: RawLabels) -> RawLabels:
    """A list of one key means what the key alone does, where its cells name tags and do not say yes or no."""
    if len(raw.keys) != 1 or raw.values.shape[1:] != (1,) or raw.values.dtype.kind in "buif":
        return raw
    with suppress(DataError, ValueError):
        if as_numbers(raw).ndim == 2:
            return raw
    cells = [plain_cell(cell) for cell in raw.values[:, 0]]
    flags = sum(isinstance(cell, str) and cell.lower() in _FLAG_WORDS for cell in cells)
    return raw if 2 * flags > len(cells) and not _has_lists(cells) else replace(raw, values=raw.values[:, 0])


def _has_lists(cells: list[Any]) -> bool:
    return any(isinstance(cell, tuple) or re.search(r"\w[ |;,]+\w", str(cell)) for cell in cells)


def is_matrix(raw: RawLabels, classes: tuple[str, ...] | None) -> bool:
    """Whether there plainly is a column for each tag. Lists of three or more 0s and 1s are no class numbers."""
    if raw.values.ndim > 1:
        return bool(raw.keys) or raw.values.dtype.kind in "buif"
    if (rows := stacked(raw)) is None or rows.ndim != 2:
        return False
    return rows.shape[1] > 2 and len(classes or rows.T) == rows.shape[1] and bool(np.isin(rows, (0, 1)).all())


def in_columns(raw: RawLabels, classes: tuple[str, ...] | None) -> tuple[Array, tuple[str, ...] | None]:
    """The numbers, and the name of each column. Classes that are the columns' own names put them in their order."""
    rows = as_numbers(raw)
    if rows.ndim != 2 or (classes and len(classes) != rows.shape[1]):
        needed = f"{len(classes)} numbers, one for each class" if classes else "one row of numbers"
        raise raw.error_type(f"The label in {raw.where(0)} has the shape {rows.shape[1:]}, but must be {needed}.")
    is_gap = np.isnan(rows).all(axis=1, keepdims=True)
    problem = 'but must be 0 or 1. Fix it, or use label_type="value" for other numbers.'
    raw.refuse(rows, ~(is_gap | (rows == 0) | (rows == 1)), problem)
    keys = raw.keys if len(raw.keys) == rows.shape[1] else ()  # one column of lists does not name their items
    if classes and sorted(classes) == sorted(keys):
        rows = rows[:, list(map(keys.index, classes))]
    return rows, classes or keys or None


def read_matrix(raw: RawLabels, classes: tuple[str, ...] | None) -> Annotations:
    rows, names = in_columns(raw, classes)
    raw.warn_of_gaps(np.isnan(rows).any(axis=1), "no tags")
    return Annotations((rows == 1).astype(np.float32), names, label_type="tags")


class TagLists:
    """Reads cells that list their tags. What a cell means is decided once, from the cells of all splits."""

    def __init__(self, splits: Sequence[RawLabels], classes: tuple[str, ...] | None) -> None:
        self.classes, self._has_classes, self._has_lists = classes, bool(classes), False
        self._numbers = {_tidy(name): number for number, name in enumerate(classes or ())}
        self._places: dict[_Cell, tuple[RawLabels, int]] = {}
        for raw in splits:
            with suppress(DataError):  # a broken split must not block the others
                for row, cell in enumerate(self._cells(raw)):
                    self._places.setdefault(cell, (raw, row))
        text = "".join(cell for cell in self._places if isinstance(cell, str))
        self._separator = next((mark for mark in SEPARATORS if mark in text), None)
        lists = [self._items(cell) for cell in self._places if cell is not None]
        items = {item for each in lists for item in each}
        self._are_numbers = not items <= self._numbers.keys() and all(map(_is_class_number, items))
        self._is_column = len(classes or "1") == 1 and all(map(_is_flag_column, splits))
        self._are_rows = self._are_numbers and not self._is_column and self._look_like_rows(lists, splits[0])
        if not (classes or self._is_column or self._are_rows):
            self.classes = self._found_classes(items, splits[0])
            self._numbers = {name: number for number, name in enumerate(self.classes)}

    def read(self, raw: RawLabels) -> Annotations:
        if self._is_column:
            return read_matrix(replace(raw, values=raw.values[:, np.newaxis]), self.classes)
        cells = self._cells(raw)
        if self._are_rows:
            rows = object_array(None if cell is None else self._items(cell) for cell in cells)
            return read_matrix(replace(raw, values=rows, keys=()), self.classes)
        tags = np.zeros((len(cells), len(self.classes or ())), np.float32)
        columns: dict[_Cell, list[int]] = {None: []}
        for row, cell in enumerate(cells):
            if cell not in columns:
                columns[cell] = [self._column(item, raw, row) for item in self._items(cell)]
            tags[row, columns[cell]] = 1
        raw.warn_of_gaps(np.array([cell is None for cell in cells], bool), "no tags")
        return Annotations(tags, self.classes, label_type="tags")

    def _cells(self, raw: RawLabels) -> list[_Cell]:
        stored = raw.texts() if raw.texts and raw.policy.parses_numbers else raw.values.tolist()
        return [self._cell(plain_cell(cell), raw, row) for row, cell in enumerate(stored)]

    def _cell(self, cell: Any, raw: RawLabels, row: int) -> _Cell:
        """Text is left uncut, since the separator is not known yet."""
        items = cell if isinstance(cell, tuple) else (cell,)
        if isinstance(cell, str) and _tidy(cell) in self._numbers:
            return (_tidy(cell),)
        if cell is None or (cell in (NO_LABEL, str(NO_LABEL)) and self._has_classes):
            return None
        if isinstance(cell, str):
            with suppress(SyntaxError, ValueError):
                return _without_brackets(_tidy(cell))
        elif all(isinstance(item, str | int | float) for item in items):
            self._has_lists |= len(items) > 1 and isinstance(items[0], str)
            return tuple(_tidy(item) if isinstance(item, str) else item for item in items)
        raise raw.error(row, cell, "which is not a list of names or of class numbers. Fix it.")

    def _items(self, cell: _Cell) -> _Items:
        if isinstance(cell, str):  # beside lists of names, text is one name
            cell = (cell,) if self._has_lists else tuple(map(str.strip, cell.split(self._separator)))
        return tuple(item for item in cell or () if item != "")

    def _look_like_rows(self, lists: list[_Items], first: RawLabels) -> bool:
        """Whether lists of numbers are rows of 0 and 1, and not class numbers. Those would not repeat in a list."""
        rows = [tuple(map(float, each)) for each in lists]
        widths, are_flags = set(map(len, rows)), all(number in (0, 1) for row in rows for number in row)
        if any(len(set(row)) < len(row) for row in rows):
            fits = widths == {len(self.classes or ())} and are_flags
            return fits if first.classes else are_flags or len(widths) == 1
        if not are_flags or len(widths) > 1:
            return False
        if self.classes:
            return widths == {len(self.classes)} and not (first.classes and set(rows) == {(0, 1)})
        if widths == {1}:
            raise first.error_type(
                f"Each list of tags from {first.where(0)} on is [0] or [1], which may be a class number or say whether "
                "one tag is set. Pass classes= with two names for the first meaning, or with one for the second."
            )
        return True

    def _found_classes(self, items: set[str | float], first: RawLabels) -> tuple[str, ...]:
        count = max(map(float, items)) + 1 if self._are_numbers else len(items)
        if not 0 < count <= _MOST_TAGS:
            raise first.error_type(
                f"The labels from {first.where(0)} on would make {max(count, 0):,.0f} tags. "
                "Check that they are tags, and list their names in classes=."
            )
        if self._are_numbers:
            return FoundNames(map(str, range(int(count))))
        names = sorted(map(str, items))
        words = {name for name in names if not is_number(name)}
        for cell, (raw, row) in self._places.items():
            own = self._items(cell)
            if any(not isinstance(item, str) for item in own):
                raise raw.error(row, cell, "but other tags are names. Use names or class numbers throughout.")
            if problem := spoiled_text("".join(map(str, own))):
                raise raw.error(row, cell, problem)
            if 2 * len(words) < len(names) and not words.isdisjoint(own):
                raise raw.error(row, cell, "but most tags are numbers. Fix it, or list their names in classes=.")
        warn_of_spellings(names, first)
        self._warn_of_second_separator(set(names))
        return FoundNames(names)

    def _warn_of_second_separator(self, names: set[str]) -> None:
        for cell, (raw, row) in self._places.items():
            for name in map(str, self._items(cell) if isinstance(cell, str) else ()):
                if any(mark in name for mark in SEPARATORS) or (" " in name and names.issuperset(name.split())):
                    warn(
                        f"{name!r} in {raw.where(row)} counts as one tag, since other tags are separated in another "
                        "way. Write them all alike, or list the tags in classes=."
                    )
                    return

    def _column(self, item: str | float, raw: RawLabels, row: int) -> int:
        count = len(self.classes or ())
        if self._are_numbers:
            if not (0 <= (number := float(item)) < count and number.is_integer()):
                raise raw.error(row, number, f"but class numbers must be whole and on 0..{count - 1}. Fix it.")
            return int(number)
        if not isinstance(item, str) or item not in self._numbers:
            close = suggestion(item, self._numbers)
            raise raw.error(row, item, f"which is not among the classes. Fix it, or fix classes=.{close}")
        return self._numbers[item]


def _without_brackets(text: str) -> _Cell:
    """A list as Python, NumPy or JSON prints it gives its names, or the text inside if they are not quoted."""
    if match := _LIST.fullmatch(text):
        quoted = re.findall(_QUOTED, match[1] or "")
        return tuple(_tidy(ast.literal_eval(name)) for name in quoted) if quoted else match[2].strip()
    if text.startswith("["):
        raise ValueError(text)
    return None if text.lower() in GAP_WORDS else text


def _tidy(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip()


def _is_class_number(item: str | float) -> bool:
    return not isinstance(item, str) or _NUMBER.fullmatch(item) is not None


def _is_flag_column(raw: RawLabels) -> bool:
    values = raw.values
    return values.dtype.kind in "buif" and bool(((values == 0) | (values == 1) | (values != values)).all())
