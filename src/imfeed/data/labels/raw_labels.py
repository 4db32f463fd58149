"""Labels as a format finds them, before they are checked or numbered."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from imfeed.core.errors import DataError, warn
from imfeed.core.ndarrays import Array, Flags


@dataclass(frozen=True)
class TextPolicy:
    """Where formats differ in how they number class labels. Saved models and loader states depend on each result."""

    parses_numbers: bool = False
    """Text that is all numbers gives those numbers. Otherwise "10" is a name, and sorts before "2"."""
    is_table: bool = False
    """Empty text is a gap, names are compared in Unicode's form NFC, and a name with two spellings is reported."""
    warns_of_gaps: bool = False
    refuses_stray_words: bool = False
    """A few words among numbers are taken for typing mistakes."""
    follows_other_splits: bool = False
    """Parsed numbers are names after all if another split has names."""


@dataclass(frozen=True)
class RawLabels:
    values: Array
    """One entry or row for each sample. An object array holds numbers, text, lists of those, and None for a gap."""
    where: Callable[[int], str] = "sample {}".format
    """How a message names a sample."""
    classes: tuple[str, ...] | None = None
    """The class names that the data itself gives."""
    keys: tuple[str, ...] = ()
    """The name of the column, or of each column of a row."""
    texts: Callable[[], Sequence[str | None]] | None = None
    """Gives the labels as they are written, where `values` may be numbers that were parsed from text."""
    gaps: Flags | None = None
    """Which samples have no label."""
    policy: TextPolicy = TextPolicy()
    label_type: str | None = None
    """What the data itself says that its labels are."""
    are_runs: bool = False
    """Whether each label stands for many samples, as the name of a folder does."""
    error_type: type[Exception] = DataError

    @property
    def is_text(self) -> bool:
        kind = self.values.dtype.kind
        return kind in "US" or (kind == "O" and all(isinstance(cell, str | None) for cell in self.values.flat))

    def error(self, row: int, value: object, problem: str, column: int = 0) -> Exception:
        shown = f"{value:.15g}" if isinstance(value, float) else repr(value)
        shown = "blank or NaN" if shown == "nan" else shown
        what = repr(self.keys[column]) if self.keys else "label"
        return self.error_type(f"The {what} in {self.where(row)} is {shown[:80]}, {problem}")

    def refuse(self, values: Array, wrong: Flags, problem: str) -> None:
        """Raise for the first of the values that is wrong."""
        if wrong.any():
            place = np.argwhere(wrong)[0].tolist()
            column = place[1] if len(self.keys) > 1 and wrong.ndim > 1 else 0
            raise self.error(place[0], values[tuple(place)].item(), problem, column)

    def warn_of_gaps(self, gaps: Flags | np.bool_, result: str) -> None:
        if gaps.any():
            warn(f"There is no label in {self.where(int(gaps.argmax()))} ({gaps.sum():,} in all). These get {result}.")


def object_array(cells: Iterable[Any]) -> Array:
    """One entry for each cell, even where the cells are lists of one length."""
    return np.fromiter(cells, object)


def plain_cell(cell: Any) -> Any:
    """Python's own numbers, text and tuples, with None for every kind of gap."""
    if hasattr(cell, "tolist"):
        cell = cell.tolist()
    if isinstance(cell, list | tuple | set | frozenset):
        return tuple(item if type(item) in (int, str) else plain_cell(item) for item in cell)
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    return None if type(cell).__name__ == "NAType" or (isinstance(cell, float) and cell != cell) else cell
