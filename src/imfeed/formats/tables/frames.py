"""`imfeed.from_table`: a data set from a data frame, or from any other table in memory.

File names may lack their suffix, and no folder but `root` is searched. Bytes in an Arrow table or a Hugging Face data
set are read where they lie, while Pillow images and arrays are copied.
"""

import hashlib
import inspect
import os
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from imfeed.core.arguments import one_of, suggestion
from imfeed.core.errors import DataError, warn
from imfeed.core.ndarrays import Array, Integers, spread, to_numpy
from imfeed.data import Dataset
from imfeed.data.conversion import as_nhwc, batch_layout, doubt_contrast, to_eight_bit, white_level
from imfeed.data.labels import object_array, plain_cell
from imfeed.data.pixel_options import PIXEL_OPTIONS, PixelOptions
from imfeed.data.sources.blobs import Blobs
from imfeed.data.sources.file_blobs import ListedFiles
from imfeed.data.spatial.held_images import held_images
from imfeed.formats.arrays.stored_arrays import Part
from imfeed.formats.format import Selection, check_honoured, errors_from
from imfeed.formats.options import keys_in
from imfeed.formats.tables import frame_columns
from imfeed.formats.tables.arrow_table import described_object_classes
from imfeed.formats.tables.cell_images import CellImages, as_map_file, as_png, content_of
from imfeed.formats.tables.frame_columns import ArrowCells, as_array, first_cell, is_pillow_image
from imfeed.formats.tables.locating import Locator
from imfeed.formats.tables.native_cells import native_images, needs_no_decoder
from imfeed.formats.tables.pixel_columns import as_images
from imfeed.formats.tables.pixel_strings import parsed_pixels
from imfeed.formats.tables.table import IMAGE_NAMES, LABEL_NAMES, Options, checked_options, column_named
from imfeed.formats.tables.table_splits import source_of_table
from imfeed.formats.tables.target_names import kind_named
from imfeed.formats.tables.typed_table import TypedTable, check_distinct
from imfeed.io.file_names import has_image_suffix

_NAME = Path("the table")
_LISTED_LABELS = ("tags", "value", "y", *LABEL_NAMES)
_FILES = (str, bytes, bytearray, memoryview, type(None))
_WHERE = "row {} of the table".format


def from_table(table: Any, *, root: str | os.PathLike[str] | None = None, **options: Any) -> Dataset:
    """Make a data set with a sample for each row, in order. A frame's index is ignored.

    Args:
        table: A pandas or Polars frame, an Arrow table, a Hugging Face `Dataset` or a dict of lists. Its images may
            be file names, paths, the bytes of image files, Pillow images or arrays.
        root: The folder that file names start from. By default it is the current one.
        options: Those of the table formats, such as `image_key`, `label_key`, `label_type`, `classes` and `on_error`,
            and `bit_depth`, `white`, `bands` and `nan` as in `from_arrays`.

    >>> import numpy as np
    >>> from_table({"image": np.zeros((2, 8, 6, 3), np.uint8), "label": ["dog", "cat"]}).labels
    array([1, 0])
    """
    skip_errors = one_of("on_error", options.pop("on_error", "raise"), ("raise", "skip")) == "skip"
    known = [*list(inspect.signature(checked_options).parameters)[1:], "on_error", "root", *PIXEL_OPTIONS]
    if unknown := [name for name in options if name not in known]:
        listed = ", ".join(known)
        raise TypeError(
            f"{unknown[0]!r} is not an option of from_table, which has {listed}.{suggestion(unknown[0], known)}"
        )
    folder, pixel_options = Path(root or "").expanduser().absolute(), PixelOptions.taken_from(options)
    checked = checked_options(Selection([], "list", folder, skip_errors, pixel_options=pixel_options), **options)
    frame = FrameTable(table, checked)
    source, used = source_of_table(frame, checked)
    if pixel_options:
        check_honoured(pixel_options, source, "from_table")
    if unread := [name for name in frame.unread_arrays() if name not in used]:
        warn(
            f"The table's columns of arrays are left out: {', '.join(map(repr, unread))}. Take them out of the table, "
            "and add those that you need with dataset.with_fields(...)."
        )
    source.skip_errors = skip_errors
    return Dataset(source)


class FrameTable(TypedTable):
    def __init__(self, table: Any, options: Options) -> None:
        columns, self.classes = frame_columns.columns_of(table)
        self._table, self._schema = table, frame_columns.schema_of(table)
        check_distinct(_NAME, [name for name, _ in columns])
        if not (columns and len(columns[0][1])):
            raise ValueError("The table has no rows.")
        self._cells, self._locator = dict(columns), Locator(options.selection.root, searches=False)
        kinds = {name: frame_columns.kind_of(cells) for name, cells in columns}
        if options.image_key and kinds.get(key := column_named([options.image_key], kinds) or "") == "number":
            kinds[key] = "text"  # the id 5 stands for 5.jpg
        super().__init__(_NAME, kinds, options)

    def unread_arrays(self) -> list[str]:
        """The columns of further images, masks or rows of numbers. Labels among them have warnings of their own."""
        arrays = [name for name, kind in self._kinds.items() if kind in ("image", "list") and name not in self._keys]
        labels = [column_named([key], self.lists) for key in keys_in(self._options.label_key) or _LISTED_LABELS]
        return [name for name in arrays if name not in labels]

    def column(self, name: str) -> Array:
        return frame_columns.table_column(self._cells[name])

    def where(self, row: int) -> str:
        return _WHERE(row)

    def images(self, split: str, rows: Integers | None) -> Blobs | Part:
        key, root = self._keys[0], self._options.selection.root
        if self._kinds[key] == "number":
            return self._pixels(np.stack(list(map(self.column, self._keys)), axis=1))
        if self._values_in_a_string:
            return self._pixels(parsed_pixels(self.texts(key), self._values_in_a_string, _WHERE))
        cells = self._cells[key]
        if isinstance(cells, ArrowCells) and isinstance(content_of(first_cell(cells)), bytes):
            return CellImages(cells, root, _WHERE)  # they stay where they are
        if (values := as_array(cells)).ndim > 1:
            return self._pixels(values)
        contents = list(map(content_of, values))
        if all(isinstance(each, str | Real | None) for each in contents):
            return self._files(["" if each is None else str(each) for each in contents], split)
        if self._options.is_native and any(map(needs_no_decoder, contents)):
            declared = frame_columns.declared_dtype(self._table, key, cells)
            arrow_type = cells.type if isinstance(cells, ArrowCells) else None
            return Part(str(_NAME), native_images(contents, declared, arrow_type, self._options, _WHERE), None)
        return self._in_memory(contents)

    def files_in(self, name: str, rows: Integers | None) -> tuple[Blobs, dict[int, str]]:
        cells, where = self._cells[name], partial("the {} of row {} of the table".format, name)
        if isinstance(cells, ArrowCells) and isinstance(content_of(first_cell(cells)), bytes):
            absent = cells.null_rows()  # the files stay where they are
        else:
            contents = list(map(content_of, as_array(cells)))
            absent = [row for row, cell in enumerate(contents) if cell is None]
            try:
                cells = object_array(self._as_files(contents, kind_named(name)))
            except (TypeError, ValueError, DataError):  # they are no 8-bit images, and a warning says they are left out
                absent = list(range(len(cells)))
        return CellImages(cells, self.home, where), {row: f"There is no image in {where(row)}." for row in absent}

    def _as_files(self, contents: list[Any], kind: str) -> list[Any]:
        held = [row for row, cell in enumerate(contents) if not isinstance(cell, _FILES)]
        if kind != "image":
            files = [as_map_file(contents[row]) for row in held]
        elif all(is_pillow_image(contents[row]) for row in held):
            files = [as_png(contents[row]) for row in held]
        elif self._options.is_native and any(to_numpy(contents[row]).dtype != np.uint8 for row in held):
            raise ValueError("Dark deep pixels would pass for 8-bit ones.")
        else:
            files = list(
                map(as_png, held_images([contents[row] for row in held], "").read(np.arange(len(held))).images())
            )
        encoded = dict(zip(held, files, strict=True))
        return [encoded.get(row, cell) for row, cell in enumerate(contents)]

    def cells(self, name: str) -> Array:
        return as_array(self._cells[name])

    def object_classes(self, name: str) -> tuple[str, ...]:
        return described_object_classes(self._schema, name)

    def _first_bytes(self, name: str) -> bytes:
        return bytes(first_cell(self._cells[name]))

    def _column_of_paths(self, names: list[str]) -> str | None:
        firsts = {name: str(first_cell(self._cells[name])) for name in names}
        paths = [name for name, cell in firsts.items() if has_image_suffix(cell)]
        ids = (
            name
            for name in IMAGE_NAMES
            if (found := column_named([name], names)) and self._locator.finds(firsts[found])
        )
        return column_named(IMAGE_NAMES, paths) or next(iter(paths), None) or column_named(ids, names)

    def _first_text(self, name: str) -> str:
        return str(first_cell(self._cells[name]))

    def _files(self, names: list[str], split: str) -> ListedFiles:
        paths = self._locator.paths(names, split, self.where, self._options.selection.skip_errors)
        digest = hashlib.sha256(ascii(paths).encode()).hexdigest()[:8]  # two tables must not evict each other's cache
        return ListedFiles(paths, f"{paths[0]} and other files ({digest})")

    def _pixels(self, values: Array) -> Part:
        with errors_from(_NAME):
            levels = values if self._options.is_native else to_eight_bit(values, quantize=self._options.quantize)
        if self._options.quantize:
            doubt_contrast(_NAME, values[spread(len(values), 16)])
        return Part(str(_NAME), as_images(_NAME, levels, self._sides, self._options), None)

    def _in_memory(self, contents: list[Any]) -> Blobs | Part:
        """Arrays of one shape are rendered as they lie. All else goes through the decoder, which heeds `channels`."""
        arrays: dict[int, Array] = {}
        for row, cell in enumerate(contents):
            with errors_from(self.where(row)):
                if is_pillow_image(cell):
                    contents[row] = as_png(cell)
                elif not isinstance(cell, _FILES):
                    arrays[row] = self._image_array(cell)
        forms = {(array.shape, array.dtype) for array in arrays.values()}
        is_flat = any(array.ndim == 1 for array in arrays.values())
        if len(arrays) == len(contents) and len(forms) == 1 and (is_flat or self._options.channels is None):
            return self._pixels(np.stack(list(arrays.values())))
        wide = [array for array in arrays.values() if array.dtype != np.uint8]
        white = white_level(wide) if wide else None  # one for all, since a dark image fits either scale
        doubt_contrast(_NAME, wide if self._options.quantize else ())
        for row, array in arrays.items():
            with errors_from(self.where(row)):
                levels = to_eight_bit(array[np.newaxis], quantize=self._options.quantize, white=white)
                contents[row] = as_png(as_nhwc(levels, batch_layout(levels.shape, self._options.layout))[0])
        return CellImages(object_array(contents), self._options.selection.root, _WHERE)

    def _image_array(self, cell: Any) -> Array:
        array = to_numpy(cell)
        if array.dtype == object:  # pandas gives nested lists as arrays of arrays
            array = np.array(plain_cell(cell))
        if array.dtype.kind not in "buif" or not array.ndim:
            raise ValueError(
                f"Its {type(cell).__name__} is not a file name, bytes, a Pillow image or an array of pixels."
            )
        return array
