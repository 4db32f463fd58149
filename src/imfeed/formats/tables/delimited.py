"""Lines and cells of delimited text, for every format that reads CSV.

A BOM, any line ends and blank rows make no difference. A column in which every comma could also separate thousands, as
in `1,250`, stays text.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np

from imfeed.core.errors import DataError
from imfeed.core.ndarrays import Array, Bytes
from imfeed.core.number_text import GAP_WORDS, number_in, with_decimal_points
from imfeed.formats.format import diagnose
from imfeed.io.text import UTF8, decoded_lines, is_decoded

Line: TypeAlias = tuple[int, str]
"""A line's number, from 1, and its text."""


def lines_of(path: Path, data: Bytes, encoding: str = UTF8) -> Iterator[Line]:
    """The lines that hold more than separators. Call `io.text.check_decoded` on the cells that are used."""
    start = data[:64].tobytes()
    if not encoding.startswith(("utf-16", "utf-32")):
        if start.count(0) > 2 or start.startswith((b"\xff\xfe", b"\xfe\xff")):
            raise DataError(
                f"Line 1 of {path} is not {encoding.upper()} text. "
                'If it is UTF-16, pass text_encoding="utf-16". If it is a spreadsheet, export it as CSV.'
            )
        if cause := diagnose(start.removeprefix(b"\xef\xbb\xbf"), len(data)):
            raise DataError(f"{path} {cause}")
    for number, line in enumerate(decoded_lines(data, path, encoding), 1):
        if line.strip(' \t,;|"'):
            yield number, line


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


def typed(cells: Sequence[str], delimiter: str | None = ",") -> Array:
    """Integers, else floats with NaN for the gaps, else the text. Beside other delimiters, 0,5 is a number."""
    if delimiter != "," and (pointed := with_decimal_points(cells)):
        cells = pointed
    numbers = {cell: number_in(cell) for cell in set(cells)}
    if not all(abs(number) < 2**53 or cell.lower() in GAP_WORDS or not cell for cell, number in numbers.items()):
        return np.array(cells, object)
    values = np.array([numbers[cell] for cell in cells], np.float64)
    return values.astype(np.int64) if (values == np.floor(values)).all() else values


def first_undecoded(cells: Sequence[str]) -> int | None:
    return None if is_decoded("".join(cells)) else next(at for at, cell in enumerate(cells) if not is_decoded(cell))


def bad_line(path: Path, number: int, problem: str) -> DataError:
    return DataError(f"Line {number} of {path} {problem}. Fix the line, or download the file again.")
