"""Cells that hold all of an image's pixels as text, as FER2013's `70 80 82 ...` do."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from imfeed.core.errors import DataError
from imfeed.core.ndarrays import Array
from imfeed.core.number_text import is_number

NOT_FINITE = re.compile(r"(?i)[+-]?(nan|inf(inity)?)")

_FEWEST_VALUES = 16
_SPACES = str.maketrans("[],\n\r", "     ")
_TOO_LARGE = re.compile(r"(?<![\d.])\d{4}")  # as in a mask's run lengths
_NUMBERS = re.compile(r"[\[\d][\d\s,.\[\]eE+-]*")


def values_in(cell: str, *, is_native: bool = False) -> int:
    """How many pixel values a cell lists, which is 0 if it is anything else. Native ones may be of any size."""
    if is_native:
        cell = NOT_FINITE.sub("0", cell).strip().removeprefix("-")
    count = len(cell.translate(_SPACES).split()) if _NUMBERS.fullmatch(cell.strip()) else 0
    return count if count >= _FEWEST_VALUES and (is_native or not _TOO_LARGE.search(cell)) else 0


def parsed_pixels(cells: Sequence[str], count: int, where: Callable[[int], str]) -> Array:
    """A row of `count` numbers for each cell."""
    lines = [cell.translate(_SPACES) for cell in cells]
    # Some releases of NumPy cut a fraction off where integers are asked for.
    kind = np.float64 if any("." in line or "e" in line or "E" in line for line in lines) else np.int64
    with suppress(ValueError):
        if all(map(str.strip, lines)) and (rows := np.loadtxt(lines, kind, None, ndmin=2)).shape == (len(lines), count):
            return rows
    for row, values in enumerate(map(str.split, lines)):
        if len(values) != count:
            problem = f"has {len(values):,} pixel values, but the first row has {count:,}"
        elif odd := [value for value in values if not (is_number(value) or NOT_FINITE.fullmatch(value))]:
            problem = f"has {odd[0][:40]!r} among its pixels, which is not a number"
        else:
            continue
        raise DataError(f"The image in {where(row)} {problem}. Fix the row, or download the file again.")
    return np.array([list(map(float, line.split())) for line in lines])
