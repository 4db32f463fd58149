"""CSV that names an image file in each line."""

import csv
import itertools
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TypeAlias

from imfeed.core.errors import DataError, warn
from imfeed.core.ndarrays import Array, Bytes, Integers
from imfeed.core.number_text import is_number
from imfeed.data.labels import TextPolicy
from imfeed.data.sources.file_blobs import ListedFiles
from imfeed.data.split_names import split_of_folder
from imfeed.formats.options import keys_in
from imfeed.formats.tables import table
from imfeed.formats.tables.delimited import bad_line, first_undecoded, lines_of, plain, typed
from imfeed.formats.tables.locating import Locator
from imfeed.formats.tables.table import IMAGE_NAMES, NoImages, Options, Table, column_named
from imfeed.io.file_names import has_image_suffix
from imfeed.io.text import UTF8, not_text

Finds: TypeAlias = Callable[[str], bool]

_FIRST_ROWS = 64
_MOST_SHARED = 1 << 16


class NamedImages(Table):
    """A table whose rows name image files.

    Args:
        files: The name in each row.
        cells: The other columns.
        numbers: The line of each row.
    """

    is_text = True
    has_header = False
    image_column = "file"
    _delimiter: str | None = None
    policy = TextPolicy(
        parses_numbers=True, is_table=True, warns_of_gaps=True, refuses_stray_words=True, follows_other_splits=True
    )

    def __init__(
        self, path: Path, files: list[str], cells: dict[str, list[str]], numbers: Sequence[int], options: Options
    ) -> None:
        self.path, self.files, self.names = path, files, list(cells)
        self._cells, self._numbers, self._options = cells, numbers, options

    @cached_property
    def _locator(self) -> Locator:
        return Locator(self.path.parent)

    def add(self, name: str, cells: list[str]) -> None:
        self._cells[name], self.names = cells, [*self.names, name]

    def rename(self, name: str, new: str) -> None:
        self._cells = {new if old == name else old: cells for old, cells in self._cells.items()}
        self.names = [new if old == name else old for old in self.names]

    def column(self, name: str) -> Array:
        return typed(self._cells[name], self._delimiter)

    def texts(self, name: str) -> list[str]:
        return self._cells[name]

    def first_texts(self, name: str) -> list[str]:
        return list(itertools.islice(filter(None, self.texts(name)), _FIRST_ROWS))

    def undecoded(self, name: str) -> str | None:
        return None if (row := first_undecoded(self.texts(name))) is None else self.where(row)

    def images(self, split: str, rows: Integers | None) -> ListedFiles:
        chosen = range(len(self.files)) if rows is None else rows.tolist()
        names = [self.files[row] for row in chosen]
        if not self._options.selection.skip_errors and (at := first_undecoded(names)) is not None:
            raise DataError(not_text(self.where(chosen[at]), self._options.selection.text_encoding))
        paths = self._locator.paths(
            names, split, lambda at: self.where(chosen[at]), self._options.selection.skip_errors
        )
        if repeats := len(paths) - len(set(paths)):
            warn(
                f"{self.path} names {Counter(paths).most_common(1)[0][0]} more than once ({repeats:,} repeats in all). "
                "Each row is a sample."
            )
        return ListedFiles(paths, f"{self.path.absolute()} ({split})")

    def where(self, row: int) -> str:
        return f"line {self._numbers[row]} of {self.path}"


class ImageList(NamedImages):
    """`finds` tells whether a cell names an image. By default, the images are looked for near the file."""

    def __init__(
        self, path: Path, data: Bytes, delimiter: str | None, options: Options, finds: Finds | None = None
    ) -> None:
        self.path, self._options, self._delimiter = path, options, delimiter
        self._finds = finds or self._locator.finds
        numbered = _rows(path, data, delimiter, options.selection.text_encoding)
        first = list(itertools.islice(numbered, _FIRST_ROWS + 1))
        header, start = self._heading([cells for _, cells in first[:_FIRST_ROWS]])
        if start == len(first):
            raise DataError(f"{path} has a header, but no rows. Export or download it again.")
        numbers, lengths, columns = _columns(itertools.chain(first[start:], numbered))
        usual = Counter(lengths).most_common(1)[0][0]
        if header and len(header) == usual - 1 and header[0]:
            lasts = (columns[length - 1][row] for row, length in enumerate(lengths))
            if all(lasts) and all(map(is_number, columns[0])):
                header = ["", *header]  # R does not head its index
        width = _filled_width(header) or usual
        for row, length in enumerate(lengths):
            if length < width or (length > width and any(cells[row] for cells in columns[width:])):
                like = "the header has" if header else "other lines have"
                raise bad_line(path, numbers[row], f"has {length} fields, but {like} {width}")
        self._cells = self._named(header, columns[:width]) if header else _unnamed(columns[:width])
        self.image_column, self.has_header = self._image_column(), bool(header)
        files = self._cells.pop(self.image_column)
        if not header and len(others := [name for name in self._cells if name != "split"]) == 1:
            name = str(options.label_key) if options.label_key in ("first", "last") else "label"
            self._cells[name] = self._cells.pop(others[0])
        super().__init__(path, files, self._cells, numbers, options)

    def _heading(self, rows: list[list[str]]) -> tuple[list[str], int]:
        """The header, which may be empty, and the first row of data."""
        key = self._options.image_key
        # A title may name an image too, but it is narrower than the table.
        usual = Counter(map(_filled_width, rows[len(rows) // 2 :])).most_common(1)[0][0]
        wide = [at for at, cells in enumerate(rows) if _filled_width(cells) >= min(usual, 2)]
        first = next((at for at in wide if any(map(has_image_suffix, rows[at]))), None)
        if first is None:
            first = next((at for at in wide if any(map(self._is_image, rows[at]))), None)
        known = [key] if key else IMAGE_NAMES
        headers = [at for at in wide if (first is None or at < first) and column_named(known, rows[at]) is not None]
        if first is None:
            if len(rows) > 1 and not (headers and key):
                raise NoImages(
                    f"{self.path} has neither a column for each pixel, nor one that names images in "
                    f"{self.path.absolute().parent} or the folders in it. {table.listed(rows[(headers or wide)[0]])} "
                    "Put the images there, or name their column with image_key=. "
                    "If its numbers are the pixels, pass shape=(H, W, C), and label_key= for the label."
                )
            headers = headers[:1] or [0]
        if headers:
            return rows[headers[-1]], headers[-1] + 1
        start = first or 0
        while start - 1 in wide and _is_like(rows[start - 1], rows[start:]):
            start -= 1
        is_header = start - 1 in wide and _filled_width(rows[start - 1]) >= usual - 1
        return rows[start - 1] if is_header else [], start

    def _is_image(self, cell: str) -> bool:
        return bool(cell) and self._finds(cell)

    def _named(self, header: list[str], columns: list[list[str]]) -> dict[str, list[str]]:
        named: dict[str, list[str]] = {}
        for place, (name, cells) in enumerate(zip(header, columns, strict=False)):
            # pandas heads its index with nothing, and the index may well be the file names.
            if (
                table.is_row_index(name)
                and name != self._options.image_key
                and all(map(is_number, filter(None, cells)))
            ):
                continue
            if named.setdefault(name or f"column_{place + 1}", cells) is not cells:
                raise DataError(f"{self.path} has the column {name!r} twice. Rename one.")
        return named

    def _image_column(self) -> str:
        if (key := self._options.image_key) is not None:
            if (found := column_named([key], self._cells)) is None:
                raise table.no_such_column(self.path, "image_key", key, list(self._cells))
            return found
        labels = {*table.LABEL_NAMES, *map(plain, keys_in(self._options.label_key) or [""])}
        starts = {name: cells[:_FIRST_ROWS] for name, cells in self._cells.items() if plain(name) not in labels}
        images = [name for name, cells in starts.items() if any(map(has_image_suffix, cells))]
        present = [name for name in images or starts if any(map(self._is_image, starts[name]))]
        if not (names := present or images):
            raise NoImages(f"{self.path} has no column of images. {table.listed(list(self._cells))} Pass image_key=.")
        # Where the files are 1.png and 2.png, a column of labels names some of them too.
        return column_named(IMAGE_NAMES, names) or max(names, key=lambda name: len(set(starts[name])))


def _rows(path: Path, data: Bytes, delimiter: str | None, encoding: str = UTF8) -> Iterator[tuple[int, list[str]]]:
    """Each row with the number of its first line. A quoted cell may span several."""
    numbers: list[int] = []

    def texts() -> Iterator[str]:
        for number, line in lines_of(path, data, encoding):
            numbers.append(number)
            yield f"{line.rstrip(' ') if delimiter else ' '.join(line.split())}\n"

    try:
        for cells in csv.reader(texts(), delimiter=delimiter or " ", skipinitialspace=True, strict=True):
            yield numbers[0], [cell.strip().rstrip("\0") for cell in cells]
            numbers.clear()
    except csv.Error as error:
        raise bad_line(path, numbers[0], f"has a quotation mark out of place ({error})") from None


def _columns(rows: Iterable[tuple[int, list[str]]]) -> tuple[Sequence[int], Sequence[int], list[list[str]]]:
    """The line and the length of each row, and the columns. A million rows share the few strings of their labels."""
    numbers, lengths = array("q"), array("q")
    columns: list[list[str]] = []
    shared: dict[str, str] = {}
    for number, cells in rows:
        while len(columns) < len(cells):
            columns.append([""] * len(numbers))
        if len(shared) > _MOST_SHARED:
            shared.clear()
        for column, cell in zip(columns, cells + [""] * (len(columns) - len(cells)), strict=True):
            column.append(shared.setdefault(cell, cell))
        numbers.append(number)
        lengths.append(len(cells))
    return numbers, lengths, columns


def _filled_width(cells: list[str]) -> int:
    return max((place + 1 for place, cell in enumerate(cells) if cell), default=0)


def _is_like(row: list[str], below: list[list[str]]) -> bool:
    """Whether a row is data whose image is missing, rather than a header with unknown names."""
    if len(row) != len(below[0]) or [cell for cell in row if cell] == list(map(str, range(len(row) - (not row[0])))):
        return False
    return any(map(is_number, row)) or any(
        cell and [cell] == each[at : at + 1] for each in below for at, cell in enumerate(row)
    )


def _unnamed(columns: list[list[str]]) -> dict[str, list[str]]:
    named = {}
    for place, cells in enumerate(columns):
        is_split = "split" not in named and all(map(split_of_folder, set(cells)))
        if any(cells):
            named["split" if is_split else f"column_{place + 1}"] = cells
    if len(named.keys() - {"split"}) > 2 and columns[0] == list(map(str, range(len(columns[0])))):
        del named["column_1"]
    return named
