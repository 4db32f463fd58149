"""CSV with a row of pixels in each line, as MNIST is passed around.

Columns named `pixel0`, `pixel1` or `1x1` and so on may come in any order. Without a header the label is the first
column, unless that looks like a pixel and the last does not, which gives a warning. Files named like
`emnist-letters-train.csv` are turned upright and get EMNIST's class names.
"""

import itertools
import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from imfeed.core.errors import DataError, warn
from imfeed.core.ndarrays import Array, Bytes, Integers
from imfeed.core.number_text import is_number, number_in
from imfeed.core.progress import progress
from imfeed.data.labels import TextPolicy
from imfeed.formats.arrays import emnist
from imfeed.formats.arrays.stored_arrays import Part
from imfeed.formats.tables.delimited import Line, bad_line, cells_of, first_undecoded, lines_of, typed
from imfeed.formats.tables.extracting import extracted, write_native_pixels, write_pixels
from imfeed.formats.tables.pixel_columns import (
    FEWEST_PIXELS,
    PixelColumns,
    counted_pixel_columns,
    fits,
    pixel_columns,
    pixel_part,
    pixels_name,
)
from imfeed.formats.tables.pixel_strings import NOT_FINITE, parsed_pixels, values_in
from imfeed.formats.tables.table import IMAGE_NAMES, LABEL_NAMES, Options, Table, column_named, is_row_index
from imfeed.io.file_names import has_image_suffix
from imfeed.io.storage.derived import Kept, Metadata
from imfeed.io.storage.mapped import Store

_EMNIST = re.compile(r"emnist[-_](byclass|bymerge|balanced|letters|digits|mnist)[-_](train|test)\.", re.IGNORECASE)
_VALUES_IN_A_CHUNK = 1 << 19
_DECIMAL_COMMA = re.compile(r"(?<=\d),(?=\d)")
_MOST_TITLE_LINES = 8
_LONGEST_RAMP = 17
_FEWEST_ROWS_TO_JUDGE = 8


class Heading(NamedTuple):
    names: list[str]
    """Empty where there is no header."""
    pixels: PixelColumns | None
    rows: list[Line]
    """The first lines of data."""
    has_decimal_commas: bool = False


def heading_of(first: Sequence[Line], delimiter: str | None) -> Heading | None:
    """None where these first lines are not those of a table of pixels."""
    heading = None
    for at, (_, line) in enumerate(first):
        cells = _cells(line, delimiter)
        pixels = pixel_columns(cells)
        numbers = sum(map(is_number, cells))
        if not (heading and heading.pixels and heading.pixels.is_certain) and any(map(has_image_suffix, cells)):
            return None
        if numbers < FEWEST_PIXELS or 2 * numbers < len(cells):
            heading = Heading(cells, pixels, list(first[at + 1 :])) if pixels else heading
        elif heading:
            break
        elif pixels and _counts_columns(cells, pixels):
            heading = Heading(cells, pixels, list(first[at + 1 :]))
        else:
            above = [_cells(text, delimiter) for _, text in first[:at]]
            if any(len(each) >= len(cells) - 1 and all(each[1:]) for each in above):
                return None
            # A line of numbers is no title, but a row that is cut short.
            start = next((row for row, each in enumerate(above) if all(map(is_number, each))), at)
            return Heading([], None, list(first[start:]))
    return heading


def heading_by_count(first: Sequence[Line], delimiter: str | None, options: Options) -> Heading | None:
    """With `shape`, a header of any names above as many numbers as an image has."""
    for at, (names, cells) in enumerate(_line_pairs(first, delimiter)):
        below = [cells_of(line, delimiter)[: len(names)] for _, line in first[at + 1 : at + 1 + _FEWEST_ROWS_TO_JUDGE]]
        numeric = sorted({place for row in below for place, cell in enumerate(row) if is_number(cell)})
        if any(map(has_image_suffix, cells)):
            break
        if 2 * sum(map(is_number, names)) < len(names) and (pixels := counted_pixel_columns(names, numeric, options)):
            return Heading(names, pixels, list(first[at + 1 :]))
    return None


def heading_of_strings(
    first: Sequence[Line], delimiter: str | None, key: str | None = None, *, is_native: bool = False
) -> Heading | None:
    """A header above a column whose cells each list an image's pixels. `key` is that column's name, if it is known."""
    for at, (names, cells) in enumerate(_line_pairs(first, delimiter)):
        pairs = zip(names, cells, strict=True)
        found = [name for name, cell in pairs if values_in(cell, is_native=is_native) and not values_in(name)]
        if found and (name := column_named([key] if key else [*IMAGE_NAMES, found[0]], found)) is not None:
            return Heading(names, PixelColumns([names.index(name)], None, True, None), list(first[at + 1 :]))
    return None


def _line_pairs(first: Sequence[Line], delimiter: str | None) -> Iterator[tuple[list[str], list[str]]]:
    """The cells of each line that may be the header, and as many of the next. Both are empty for a title."""
    for (_, above), (_, below) in itertools.pairwise(first[:_MOST_TITLE_LINES]):
        names, cells = _cells(above, delimiter), [cell.strip() for cell in cells_of(below, delimiter)]
        yield (names, cells[: len(names)]) if len(cells) >= len(names) and not any(cells[len(names) :]) else ([], [])


def with_points(lines: Iterable[Line]) -> Iterator[Line]:
    return ((number, _DECIMAL_COMMA.sub(".", line)) for number, line in lines)


def _cells(line: str, delimiter: str | None) -> list[str]:
    """Without the empty cells at the end."""
    cells = [cell.strip() for cell in cells_of(line, delimiter)]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _counts_columns(cells: list[str], pixels: PixelColumns) -> bool:
    """pandas heads unnamed columns 0, 1, 2 and so on. Only a tiny image could look like that."""
    in_order = pixels.places in (sorted(pixels.places), sorted(pixels.places, reverse=True))
    return in_order and not pixels.gap and (len(cells) > _LONGEST_RAMP or not all(map(is_number, cells)))


def _varies_on_background(column: Array, neighbour: Array) -> bool:
    usual = np.median(neighbour)
    is_varied = len(set(column)) > 2 and (column != usual).mean() > 0.5
    return bool(len(column) >= _FEWEST_ROWS_TO_JUDGE and is_varied and (neighbour == usual).mean() > 0.9)


class PixelCsv(Table):
    is_text, is_quick = True, False
    policy = TextPolicy(parses_numbers=True, is_table=True, warns_of_gaps=True, refuses_stray_words=True)

    def __init__(
        self,
        path: Path,
        version: object,
        store: Store,
        data: Bytes,
        delimiter: str | None,
        heading: Heading,
        options: Options,
    ) -> None:
        self._version, self._store = version, store
        self.path, self._data, self._delimiter, self._options = path, data, delimiter, options
        if not heading.rows:
            raise DataError(f"{path} has a header, but no rows. Export or download it again.")
        self._start, self._header = heading.rows[0][0], heading.names
        examples = [_cells(line, delimiter) for _, line in heading.rows]
        widths = list(map(len, examples))
        self._width = len(heading.names) or max(widths, key=lambda width: (widths.count(width), width))
        self._has_decimal_commas, pixels = heading.has_decimal_commas, heading.pixels
        if heading.names and set(widths) == {self._width + 1} and all(heading.names):  # R does not head its index
            self._header, self._width = ["", *heading.names], self._width + 1
            pixels = pixels and pixels._replace(places=[place + 1 for place in pixels.places])
        if pixels and pixels.gap:
            raise DataError(f"{path} {pixels.gap}. Restore it.")
        self._sides = pixels.sides if pixels else None
        self._pixels = list(pixels.places) if pixels else list(range(self._width))
        taken = set(self._pixels)
        self._places: dict[str, int] = {}
        for place, name in enumerate(self._header):
            if place not in taken and not is_row_index(name) and self._places.setdefault(name, place) != place:
                raise DataError(f"{path} has the column {name!r} twice. Rename one.")
        if isinstance(options.label_key, str) and options.label_key in (
            self._header[place] for place in self._pixels if pixels
        ):
            self._places[options.label_key] = self._header.index(options.label_key)
            self._pixels.remove(self._places[options.label_key])
        elif not (pixels and pixels.is_certain) and column_named(LABEL_NAMES, self._places) is None:
            self._find_label([cells for cells in examples if len(cells) == self._width])
        self.names = list(self._places)
        self._emnist = match[1].lower() if (match := _EMNIST.match(path.name)) else None
        if self._emnist and (side := math.isqrt(len(self._pixels))) ** 2 == len(self._pixels):
            self._pixels = np.reshape(self._pixels, (side, side)).T.ravel().tolist()  # they lie column by column
        if self._emnist and len(self.names) == 1:
            self.classes = {self.names[0]: tuple(emnist.CLASSES[self._emnist])}

    def column(self, name: str) -> Array:
        values = typed(self._others["cells"][self.names.index(name)], self._delimiter)
        if self._emnist == "letters" and name in self.classes and values.dtype != object:
            if not ((values >= 1) & (values <= 26)).all():
                raise DataError(
                    f"{self.path} is named as EMNIST's letters, but has labels outside 1..26. Restore its labels. "
                    "Under another name it is read as stored, and EMNIST's images are then not turned upright."
                )
            return values - 1
        return values

    def texts(self, name: str) -> list[str]:
        cells = self._others["cells"][self.names.index(name)]
        return cells if any("," in cell for cell in cells) else super().texts(name)

    def undecoded(self, name: str) -> str | None:
        row = first_undecoded(self._others["cells"][self.names.index(name)])
        return None if row is None else self.where(row)

    def images(self, split: str, rows: Integers | None) -> Part:
        return pixel_part(self.path, self._version, self._kept, self._sides, self._options, split, rows)

    def where(self, row: int) -> str:
        return f"line {next(itertools.islice(self._lines(), row, None))[0]} of {self.path}"

    def _find_label(self, examples: list[list[str]]) -> None:
        """Among columns without telling names, what is left over from an image is a row index and a label."""
        key, shape = self._options.label_key, self._options.shape
        if not examples or len(self._pixels) < 2:
            return
        if fits(len(self._pixels), shape):
            if not self._places and _varies_on_background(*self._ends(examples)[:2]):
                warn(
                    f"{self.path} has no column left over for a label, but its first looks like one. "
                    "It is read as a pixel. If a column is lost or empty, export the file again."
                )
            return
        counts = [number_in(cells[self._pixels[0]]) for cells in examples]
        if counts[0] in (0, 1) and (np.diff(counts) == 1).all() and key != "first":
            # Labels may count up as well, but not through a long file.
            last = max((number_in(cells[self._pixels[0]]) for cells in self._last_rows()), default=0)
            if last > 1000 if fits(len(self._pixels) - 1, shape) else fits(len(self._pixels) - 2, shape):
                del self._pixels[0]
        if fits(len(self._pixels) - 1, shape):
            is_last = key == "last" or (key != "first" and self._label_seems_last(examples))
            self._places[str(key) if key in ("first", "last") else "label"] = self._pixels.pop(-1 if is_last else 0)

    def _last_rows(self) -> list[list[str]]:
        """From the last one backwards. A file that is sorted by label shows only one class at its start."""
        end = self._data[-1 << 18 :].tobytes().replace(b"\0", b"")  # only digits matter, which UTF-16 pads with zeros
        lines = [line.decode("latin-1") for line in end.splitlines()[:0:-1][:64]]
        lines = [_DECIMAL_COMMA.sub(".", line) for line in lines] if self._has_decimal_commas else lines
        return [cells for line in lines if len(cells := _cells(line, self._delimiter)) == self._width]

    def _ends(self, examples: list[list[str]]) -> Array:
        """The first two and the last two of the supposed pixels, in rows from both ends of the file."""
        rows = dict.fromkeys(map(tuple, examples + self._last_rows()))
        return np.array([[number_in(cells[self._pixels[at]]) for cells in rows] for at in (0, 1, -2, -1)])

    def _label_seems_last(self, examples: list[list[str]]) -> bool:
        """A pixel is like its neighbour, and takes more values than a label does."""
        first, second, before_last, last = self._ends(examples)
        if np.isnan(first).all() or np.isnan(last).all():
            return not np.isnan(first).all()
        at_start, at_end = np.abs(first - second), np.abs(last - before_last)
        stands_out = at_end.mean() > 3 * at_start.mean() and (at_end > 0).mean() > 0.4
        is_narrow = first.max() > 4 * last.max() and len(set(first)) > 2 * len(set(last)) > 2 and second.max() > 0
        if len(first) < _FEWEST_ROWS_TO_JUDGE or not (stands_out or is_narrow):
            return False
        warn(
            f"{self.path} does not name its label column. The last is taken, since the first looks like a pixel. "
            'Pass label_key="last" to confirm that, or label_key="first".'
        )
        return True

    def _lines(self) -> Iterator[Line]:
        lines = lines_of(self.path, self._data, self._options.selection.text_encoding)
        lines = itertools.dropwhile(lambda line: line[0] < self._start, lines)
        return with_points(lines) if self._has_decimal_commas else lines

    @cached_property
    def _values_in_a_row(self) -> int:
        return self._width

    @cached_property
    def _kept(self) -> Kept:
        encoding = self._options.selection.text_encoding
        settings = self._pixels, list(self._places.values()), self._options.quantize, encoding, self._delimiter
        self._store.check_unchanged()
        return extracted(self.path, self._version, pixels_name(self._options), settings, self._parse)

    @cached_property
    def _others(self) -> dict[str, list[list[str]]]:
        return dict(json.loads(self._kept.content[self._kept.metadata["others"] :].tobytes()))

    def _parse(self, file: BinaryIO) -> Metadata:
        """The pixels, and then the cells of the other columns as JSON."""
        others: list[list[str]] = []

        def chunks() -> Iterator[Array]:
            others.clear()
            lines = self._lines()
            with progress(f"Reading {self.path.name}", len(self._data), "B") as advance:
                while chunk := list(itertools.islice(lines, max(_VALUES_IN_A_CHUNK // self._values_in_a_row, 1))):
                    others.extend(map(self._other_cells, chunk))
                    yield self._numbers(chunk)
                    advance(sum(len(line) for _, line in chunk))

        if self._options.is_native:  # text has no type
            metadata = write_native_pixels(file, chunks(), self.where, np.dtype(np.float32))
        else:
            metadata = write_pixels(file, chunks, self.where, self._options.quantize)
        metadata |= {"others": file.tell()}
        file.write(json.dumps({"cells": list(zip(*others, strict=True))}).encode())
        return metadata

    def _other_cells(self, numbered: Line) -> list[str]:
        """Cutting a whole line into cells would take longer than parsing its pixels."""
        (number, line), mark, width = numbered, self._delimiter, self._width
        if mark and '"' not in line and line.count(mark) == width - 1:
            return [
                (line.split(mark, at + 1)[at] if 2 * at < width else line.rsplit(mark, width - at)[1]).strip()
                for at in self._places.values()
            ]
        cells = cells_of(line, mark)
        if len(cells) < width or any(map(str.strip, cells[width:])):
            like = "the header has" if self._header else "other lines have"
            raise bad_line(self.path, number, f"has {len(cells):,} fields, but {like} {width:,}")
        return [cells[at].strip() for at in self._places.values()]

    def _numbers(self, chunk: list[Line]) -> Array:
        lines = [line for _, line in chunk]
        # Some releases of NumPy cut a fraction off where integers are asked for.
        is_whole = not any("." in line or "e" in line or "E" in line for line in lines)
        with suppress(ValueError):
            kind = np.int64 if is_whole else np.float64
            values = np.loadtxt(lines, kind, None, self._delimiter, usecols=self._pixels, ndmin=2, quotechar='"')
            if is_whole or np.isfinite(values).all():
                return self._as_written(values, chunk[0][1])
        rows = []
        for number, line in chunk:
            cells = cells_of(line, self._delimiter)
            rows.append(np.array([number_in(cells[at]) for at in self._pixels]))
            for at in (self._pixels[place] for place in np.flatnonzero(~np.isfinite(rows[-1]))):
                if self._options.is_native and NOT_FINITE.fullmatch(cells[at].strip() or "nan"):
                    continue
                column = self._header[at] if self._header else f"column {at + 1}"
                raise bad_line(self.path, number, f"has {cells[at][:40]!r} for {column}, which is not a number")
        return self._as_written(np.array(rows), chunk[0][1])

    def _as_written(self, values: Array, line: str) -> Array:
        """Pixels of 0 and 1 are black and white only as floats, whatever the other columns made of their type."""
        if values.dtype.kind == "f" and values.max() < 2 and np.isin(values, (0, 1)).all():
            cells = cells_of(line, self._delimiter)
            return values if any("." in cells[at] for at in self._pixels) else values.astype(np.int64)
        return values


class PixelStringCsv(PixelCsv):
    """One cell of each line lists all pixels."""

    @cached_property
    def _values_in_a_row(self) -> int:
        return max(values_in(self._pixel_cell(next(self._lines())), is_native=self._options.is_native), 1)

    def _pixel_cell(self, line: Line) -> str:
        return "".join(cells_of(line[1], self._delimiter)[self._pixels[0] :][:1])

    def _numbers(self, chunk: list[Line]) -> Array:
        cells = list(map(self._pixel_cell, chunk))
        return parsed_pixels(cells, self._values_in_a_row, lambda row: f"line {chunk[row][0]} of {self.path}")
