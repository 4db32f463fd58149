"""CelebA's annotation files: a row for each image, as spaced text or as CSV."""

import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from imfeed.core.errors import DataError
from imfeed.core.ndarrays import Array, Integers
from imfeed.core.number_text import number_in
from imfeed.formats.tables.delimited import bad_line, cells_of, lines_of, plain
from imfeed.io.storage.derived import remembered
from imfeed.io.storage.mapped import FileBytes

_IMAGE_NAME = re.compile(r"\w\.(jpe?g|png)\b", re.IGNORECASE)


@dataclass(frozen=True)
class AnnotationFile:
    path: Path
    stems: Array
    values: Integers

    def rows_of(self, stems: Array) -> Integers:
        """The row of each image, or -1 where it has none."""
        rows = np.searchsorted(self.stems, stems).clip(max=len(self.stems) - 1)
        return np.where(self.stems[rows] == stems, rows, -1)


def stems_of(names: Sequence[str]) -> Array:
    """Annotations say .jpg for the PNG copy too."""
    return np.array([name.rpartition("/")[2].partition(".")[0].encode(errors="replace") for name in names], np.bytes_)


def read_table(path: Path, encoding: str, columns: Sequence[str], allowed: Sequence[int] = ()) -> AnnotationFile:
    """A file is parsed once and then cached, since the attributes take seconds."""

    def parse(file: Path) -> bytes:
        content = io.BytesIO()
        for array in _parsed(file, encoding, columns, allowed):
            np.save(content, array)
        return content.getvalue()

    saved = io.BytesIO(remembered("table", path, parse).data)
    return AnnotationFile(path, np.load(saved), np.load(saved).astype(np.int64))


def _parsed(path: Path, encoding: str, columns: Sequence[str], allowed: Sequence[int]) -> tuple[Array, Array]:
    """Columns are found by name where a header has the names, and else by position. Rows come sorted by image."""
    numbered = list(lines_of(path, FileBytes(path).data, encoding))
    first = next((at for at, (_, line) in enumerate(numbered) if _IMAGE_NAME.search(line)), None)
    if first is None:
        raise DataError(f"{path} has no row with an image's name, such as 000001.jpg. Download or copy it again.")
    numbers, lines = zip(*numbered[first:], strict=True)
    delimiter = next((mark for mark in ";\t|," if mark in lines[0].strip()), None)
    example = cells_of(lines[0], delimiter)
    key = next(at for at, cell in enumerate(example) if _IMAGE_NAME.search(cell))
    headers = [cells_of(line, delimiter) for _, line in numbered[:first]]
    places = _places(path, columns, headers, example, key)

    names = []
    for number, line in zip(numbers, lines, strict=True):
        cells = cells_of(line, delimiter)
        if len(cells) != len(example):
            raise bad_line(path, number, f"has {len(cells)} fields, but line {numbers[0]} has {len(example)}")
        names.append(cells[key].strip())
    try:
        values = np.loadtxt(lines, np.float64, None, delimiter, usecols=places, ndmin=2, quotechar='"')
    except ValueError:
        values = np.array([[number_in(cells_of(line, delimiter)[place]) for place in places] for line in lines])
    valid = np.isin(values, allowed) if allowed else np.isfinite(values) & (values == np.floor(values))
    if not valid.all():
        row, column = np.argwhere(~valid)[0]
        found = cells_of(lines[row], delimiter)[places[column]]
        expected = f"one of {', '.join(map(str, allowed))}" if allowed else "a whole number"
        raise bad_line(path, numbers[row], f"has {found!r} for {columns[column]}, which is not {expected}")

    stems = stems_of(names)
    order = np.argsort(stems, kind="stable")
    if len(again := order[1:][stems[order][1:] == stems[order][:-1]]):
        raise bad_line(path, numbers[again[0]], f"names {names[again[0]]} a second time")
    return stems[order], values[order].astype(np.int8 if allowed else np.int64)


def _places(path: Path, columns: Sequence[str], headers: list[list[str]], example: list[str], key: int) -> list[int]:
    wanted = [plain(column) for column in columns]
    for header in ([plain(cell) for cell in cells] for cells in reversed(headers)):
        if set(header) & set(wanted) and len(header) in (len(example), len(example) - 1):
            if len(header) < len(example):  # the original files do not name the column of images
                header.insert(key, "")
            if odd := [column for column in columns if header.count(plain(column)) != 1]:
                raise DataError(f"{path} must have one column {odd[0]!r}, as CelebA's own file does. Restore it.")
            return [header.index(name) for name in wanted]
    places = [at for at, cell in enumerate(example) if at != key and cell.strip()]
    if len(places) != len(columns):
        raise DataError(
            f"{path} has {len(places)} values in its first row, where CelebA's own file has {len(columns)} "
            f"(from {columns[0]} on). Name the columns in a header, or restore the file."
        )
    return places
