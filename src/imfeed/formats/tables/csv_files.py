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
from imfeed.formats.tables.delimited import Line, cells_of, delimiter_of, lines_of, plain
from imfeed.formats.tables.image_list import ImageList
from imfeed.formats.tables.label_columns import with_flags_as_labels
from imfeed.formats.tables.locating import Locator, training_classes
from imfeed.formats.tables.pixel_columns import fits
from imfeed.formats.tables.pixel_csv import (
    Heading,
    PixelCsv,
    PixelStringCsv,
    heading_by_count,
    heading_of,
    heading_of_strings,
    with_points,
)
from imfeed.formats.tables.pixel_strings import values_in
from imfeed.formats.tables.table import IMAGE_NAMES, NoImages, Options, Table, with_table_options
from imfeed.formats.tables.table_splits import open_tables
from imfeed.io.file_names import has_image_suffix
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
        if len(data):
            first, delimiter, _ = _without_decimal_commas(*_first_lines(path, data))
            if heading_of(first, delimiter):
                return True
            strings = heading_of_strings(first, delimiter)
            return strings is not None and _is_surely_pixels(path, strings, delimiter)
    return False


@with_table_options
def open_splits(options: Options) -> Openers:
    selection = options.selection

    @cache
    def read(path: Path) -> Table:
        return _table(path, options)

    def is_data(path: Path) -> bool:
        if _is_submission(path):
            return False
        try:
            read(path)
        except DataError as error:
            return bool(split_in(path.name)) or not isinstance(error, NoImages)
        return True

    if selection.origin in ("folder", "glob") and not selection.declared:
        kept = list(filter(is_data, selection.files)) or selection.files
        for file in set(selection.files) - set(kept):
            if _is_submission(file):
                selection.account.leave_out(file, "a submission, which is read only when it is named")
            else:
                selection.account.leave_out(file, "a table that has no pixels and names no images")
        selection = replace(selection, files=kept)
    files = selection.by_split()
    if selection.origin == "file" and _is_submission(first := selection.files[0]) and training_classes(first):
        files = {split_in(first.name) or "test": [first]}  # its names must not find the training images
    if all(file.name == "_classes.csv" for file in selection.files):  # Roboflow's, with a column for each class
        with suppress(DataError):
            options = with_flags_as_labels(list(map(read, selection.files)), options)
    return open_tables(
        files,
        read,
        options,
        check=lambda split: _check_one_series(files[split], split) if selection.origin == "folder" else None,
        heeds_split_column=lambda _: selection.origin != "list" and list(selection.declared or ["train"]) == ["train"],
    )


def _is_submission(path: Path) -> bool:
    """Kaggle's sample submission lists the test images with made-up labels."""
    return not {"submission", "submissions"}.isdisjoint(words(path.name))


def _table(path: Path, options: Options) -> Table:
    version = file_version(path)
    store, data = unpacked(path)
    first, delimiter = _first_lines(path, data, options.selection.text_encoding)
    heading = None
    if options.image_key is None:
        first, delimiter, has_commas = _without_decimal_commas(first, delimiter)
        heading = heading_of(first, delimiter)
        if options.shape and not (heading and heading.pixels and heading.pixels.is_settled):
            heading = heading_by_count(first, delimiter, options) or heading
        heading = heading and heading._replace(has_decimal_commas=has_commas)
    if heading and not _are_labels(heading, keys_in(options.label_key)):
        return PixelCsv(path, version, store, data, delimiter, heading, options)
    strings = heading_of_strings(first, delimiter, options.image_key, is_native=options.is_native)
    if strings and (options.image_key or _is_surely_pixels(path, strings, delimiter)):
        return PixelStringCsv(path, version, store, data, delimiter, strings, options)
    try:
        return ImageList(path, data, delimiter, options)
    except NoImages:
        if strings is None or not fits(_values_in_first_row(strings, delimiter, options), options.shape):
            raise
        return PixelStringCsv(path, version, store, data, delimiter, strings, options)


def _without_decimal_commas(first: list[Line], delimiter: str | None) -> tuple[list[Line], str | None, bool]:
    """The lines, their delimiter, and whether they were rows of numbers such as 0,5;0,25."""
    if not any(_DECIMAL_COMMAS.fullmatch(line) for _, line in first[-4:]):
        return first, delimiter, False
    first = list(with_points(first))
    return first, delimiter_of([line for _, line in first]), True


def _is_surely_pixels(path: Path, strings: Heading, delimiter: str | None) -> bool:
    """A list of image files may have a column of numbers too, such as run lengths or an embedding."""
    assert strings.pixels
    named = filter(has_image_suffix, map(str.strip, cells_of(strings.rows[0][1], delimiter)))
    is_named = plain(strings.names[strings.pixels.places[0]]) in IMAGE_NAMES
    return is_named and not any(map(Locator(path.parent).finds, named))


def _values_in_first_row(strings: Heading, delimiter: str | None, options: Options) -> int:
    assert strings.pixels
    return values_in(cells_of(strings.rows[0][1], delimiter)[strings.pixels.places[0]], is_native=options.is_native)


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
            "table. Open one, or name the files to read with a glob."
        )
