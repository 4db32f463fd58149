"""The format `csv`: a row of pixels or the name of an image file in each line."""

import itertools
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from imfeed.core.errors import DataError
from imfeed.core.ndarrays import Bytes
from imfeed.data.split_names import split_in, words
from imfeed.formats.format import Openers
from imfeed.formats.options import keys_in
from imfeed.formats.shards import series_of
from imfeed.formats.tables.delimited import Line, delimiter_of, lines_of
from imfeed.formats.tables.image_list import ImageList
from imfeed.formats.tables.pixel_csv import Heading, PixelCsv, heading_of
from imfeed.formats.tables.table import NoImages, Options, Table, with_table_options
from imfeed.formats.tables.table_splits import open_tables
from imfeed.io.storage.cache import file_version
from imfeed.io.storage.compressed import head, unpacked
from imfeed.io.text import UTF8

_NAME = re.compile(r"\.[ct]sv(\.(gz|bz2|xz))?$", re.IGNORECASE)
_DECIMAL_COMMAS = re.compile(r"(?=(?:[^,]*\d,\d[^,;\t]*[;\t]){16})[\d,;\seE+-]+")
_FIRST_LINES = 64
_FIRST_BYTES = 1 << 18


def claims(path: Path, start: bytes) -> bool:
    return _NAME.search(path.name) is not None


def claims_pixels(path: Path, start: bytes) -> bool:
    """Unlike any other CSV, one of pixels is sure to be data."""
    with suppress(DataError):
        data = np.frombuffer(head(path, _FIRST_BYTES) if claims(path, start) else b"", np.uint8)
        return len(data) > 0 and heading_of(*_first_lines(path, data)) is not None
    return False


@with_table_options
def open_splits(options: Options) -> Openers:
    selection = options.selection

    @cache
    def read(path: Path) -> Table:
        return _table(path, options)

    def is_data(path: Path) -> bool:
        """Kaggle's sample submission lists the test images with made-up labels."""
        if {"submission", "submissions"} & set(words(path.name)):
            return False
        try:
            read(path)
        except DataError as error:
            return bool(split_in(path.name)) or not isinstance(error, NoImages)
        return True

    if selection.origin in ("folder", "glob"):
        selection = replace(selection, files=list(filter(is_data, selection.files)) or selection.files)
    files = selection.by_split()
    return open_tables(
        files,
        read,
        options,
        check=lambda split: _check_one_series(files[split], split) if selection.origin == "folder" else None,
        heeds_split_column=lambda _: selection.origin != "list",
    )


def _table(path: Path, options: Options) -> Table:
    version = file_version(path)
    store, data = unpacked(path)
    first, delimiter = _first_lines(path, data, options.selection.text_encoding)
    if options.image_key is None and _DECIMAL_COMMAS.fullmatch(first[-1][1]):
        raise DataError(f"{path} has numbers with decimal commas, such as 0,5. Save it with decimal points.")
    heading = heading_of(first, delimiter) if options.image_key is None else None
    if heading and not _are_labels(heading, keys_in(options.label_key)):
        return PixelCsv(path, version, store, data, delimiter, heading, options)
    return ImageList(path, data, delimiter, options)


def _are_labels(heading: Heading, keys: Sequence[str]) -> bool:
    """Columns such as tag1 and tag2 are numbered as pixels are."""
    return heading.pixels is not None and sum(heading.names[at] in keys for at in heading.pixels.places) > 1


def _first_lines(path: Path, data: Bytes, encoding: str = UTF8) -> tuple[list[Line], str | None]:
    first = list(itertools.islice(lines_of(path, data, encoding), _FIRST_LINES))
    if not first:
        raise DataError(f"{path} has no rows. Export or download it again.")
    return first, delimiter_of([line for _, line in first])


def _check_one_series(files: Sequence[Path], split: str) -> None:
    """One folder often holds several data sets, or one in several forms."""
    series = {series_of(str(file)): file for file in files}
    if len(series) > 1:
        first, second, *_ = series.values()
        raise DataError(
            f"Both {first} and {second} would go into the split {split!r}, but they do not look like parts of one "
            "table. Open one, or name the files to read with a glob or a list."
        )
