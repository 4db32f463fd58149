"""Lines and cells of delimited text, for every format that reads CSV."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, TypeAlias, cast

import numpy as np

from imfeed.core.errors import DataError
from imfeed.core.ndarrays import Array, Bytes
from imfeed.core.number_text import GAP_WORDS, number_in
from imfeed.formats.format import diagnose
from imfeed.io.storage.mapped import MemoryFile

Line: TypeAlias = tuple[int, str]
"""A line's number, from 1, and its text."""


def lines_of(path: Path, data: Bytes) -> Iterator[Line]:
    """The lines that hold more than separators."""
    start = data[:64].tobytes()
    if start.count(0) > 2 or start.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise DataError(f"{path} is not UTF-8 text: it may be UTF-16, or a spreadsheet. Save it as UTF-8.")
    if cause := diagnose(start.removeprefix(b"\xef\xbb\xbf"), len(data)):
        raise DataError(f"{path} {cause}")
    with io.TextIOWrapper(cast(IO[bytes], MemoryFile(data)), "utf-8-sig", "replace") as text:
        for number, line in enumerate(text, 1):
            if line.strip(' \t,;|"\n'):
                yield number, line.removesuffix("\n")


def delimiter_of(lines: Sequence[str]) -> str | None:
    """The mark that cuts the most lines into equally many cells. None stands for runs of spaces."""
    bare = [re.sub(r'"[^"]*"', "_", line) for line in lines]

    def regularity(mark: str) -> tuple[int, int]:
        counts = Counter(line.count(mark) for line in bare if mark in line)
        return max(((times, count) for count, times in counts.items()), default=(0, 0))

    best = max("\t;|,", key=regularity)
    if 2 * regularity(best)[0] >= len(lines):
        return best
    words = {len(line.split()) for line in bare}
    return None if len(words) == 1 and words != {1} else best


def cells_of(line: str, delimiter: str | None) -> list[str]:
    if delimiter and '"' in line:
        try:
            return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        except csv.Error:  # a cell is above csv's limit, which can only be raised for the whole process
            return list(np.loadtxt([line], object, None, delimiter, ndmin=1, quotechar='"'))
    return line.split(delimiter)


def plain(name: str) -> str:
    """A column's name without what people spell in different ways."""
    return re.sub(r"[\W_]", "", name.lower())


def typed(cells: Sequence[str]) -> Array:
    """Integers, else floats with NaN for the gaps, else the text."""
    numbers = {cell: number_in(cell) for cell in set(cells)}
    if not all(abs(number) < 2**53 or cell.lower() in GAP_WORDS or not cell for cell, number in numbers.items()):
        return np.array(cells, object)
    values = np.array([numbers[cell] for cell in cells], np.float64)
    return values.astype(np.int64) if (values == np.floor(values)).all() else values


def bad_line(path: Path, number: int, problem: str) -> DataError:
    return DataError(f"Line {number} of {path} {problem}. Fix the line, or download the file again.")
