"""The columns of a table in memory, whichever library holds it. None of those libraries is imported here."""

import numbers
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from imfeed.core.ndarrays import Array, is_tensor, to_numpy
from imfeed.data.labels import object_array, plain_cell
from imfeed.formats.tables.arrow_table import described_classes, number_dtype
from imfeed.formats.tables.object_cells import holds_objects

_ROWS_AT_ONCE = 1024


class ArrowCells:
    """The only column of an Arrow table or a Hugging Face data set. It may be larger than memory."""

    def __init__(self, table: Any) -> None:
        self._table = table

    def __len__(self) -> int:
        return len(self._table)

    def __getitem__(self, row: int) -> Any:
        return self._table[row : row + 1].column(0).to_pylist()[0]

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def null_rows(self) -> list[int]:
        parts = (self._table[start : start + _ROWS_AT_ONCE].column(0) for start in range(0, len(self), _ROWS_AT_ONCE))
        return list(np.flatnonzero(np.concatenate([np.asarray(part.is_null()) for part in parts])).tolist())

    @property
    def type(self) -> Any:
        return self._table[:1].column(0).type

    def array(self) -> Array:
        column = self._table[:].column(0)
        values = np.asarray(column) if column.type.num_fields == 0 and not column.null_count else None
        return values if values is not None and values.dtype.kind in "buif" else object_array(column.to_pylist())


Cells: TypeAlias = Array | ArrowCells


def columns_of(table: Any) -> tuple[list[tuple[str, Cells]], dict[str, tuple[str, ...]]]:
    """Each column with its name, and the class names that the table gives for some."""
    if _is_a(table, "datasets", "Dataset"):
        rows, names = table.with_format("arrow"), table.column_names
        classes = described_classes(table.features.arrow_schema, names)
        return [(name, ArrowCells(rows.select_columns([name]))) for name in names], classes
    if _is_a(table, "pyarrow", "Table") or _is_a(table, "pyarrow", "RecordBatch"):
        names = table.schema.names
        classes = described_classes(table.schema, names)
        return [(name, ArrowCells(table.select([at]))) for at, name in enumerate(names)], classes
    if _is_a(table, "polars", "DataFrame"):
        table = {each.name: each.to_numpy() if each.dtype.is_numeric() else each.to_list() for each in table}
    if _is_a(table, "datasets", "DatasetDict"):
        raise TypeError("from_table takes one split of a DatasetDict, such as data['train'].")
    if not (isinstance(table, Mapping) or _is_a(table, "pandas", "DataFrame")):
        raise TypeError(
            "from_table takes a pandas or Polars DataFrame, an Arrow table, a Hugging Face Dataset or a dict of lists, "
            f"but got a {type(table).__name__}. For a file, use imfeed.load."
        )
    columns: list[tuple[str, Cells]] = [(str(name), _copied(name, cells)) for name, cells in table.items()]
    if len(lengths := {len(cells): name for name, cells in columns}) > 1:
        (one, first), (other, second), *_ = lengths.items()
        raise ValueError(f"The column {first!r} has {one} rows, but {second!r} has {other}. Give each as many.")
    return columns, {}


def kind_of(cells: Cells) -> str:
    """As `TypedTable` names it, judged by the first cell that is not a gap."""
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "buif":
        return "number" if cells.ndim == 1 else "image" if cells.ndim > 2 else "list"
    cell = first_cell(cells)
    if cell is None or isinstance(cell, numbers.Real | np.bool_):
        return "number"
    if isinstance(cell, str | os.PathLike):
        return "text"
    if isinstance(cell, bytes | bytearray | memoryview):
        return "bytes"
    if is_pillow_image(cell) or getattr(cell, "ndim", 0) > 1:
        return "image"
    if hasattr(cell, "__len__") and holds_objects(next(filter(_has_items, cells), None)):
        return "objects"
    if isinstance(cell, Mapping):
        return "image" if cell and set(cell) <= {"bytes", "path"} else "other"
    items = plain_cell(cell)
    if isinstance(items, int | float):  # a tensor without axes
        return "number"
    if not isinstance(items, tuple) or any(isinstance(item, Mapping) for item in items):
        return "other"
    return "names" if any(isinstance(item, str) for item in items) else "list"


def _has_items(cell: Any) -> bool:
    return hasattr(cell, "__len__") and getattr(cell, "ndim", 1) > 0 and len(cell) > 0


def schema_of(table: Any) -> Any:
    """Arrow's, in which Hugging Face describes the classes. None for other tables."""
    return table.features.arrow_schema if _is_a(table, "datasets", "Dataset") else getattr(table, "schema", None)


def declared_dtype(table: Any, name: str, cells: Cells) -> np.dtype[Any] | None:
    """That of the numbers in a column of lists, where the table knows it. Its cells are read as Python's own."""
    if isinstance(cells, ArrowCells):
        return number_dtype(cells.type)
    if not _is_a(table, "polars", "DataFrame"):
        return None
    inner = table.schema[name]
    while hasattr(inner, "inner"):
        inner = inner.inner
    return sys.modules["polars"].Series(dtype=inner).to_numpy().dtype if inner.is_numeric() else None


def first_cell(cells: Cells) -> Any:
    return next((cell for cell in cells if not is_gap(cell)), None)


def as_array(cells: Cells) -> Array:
    return cells.array() if isinstance(cells, ArrowCells) else cells


def table_column(cells: Cells) -> Array:
    """As `Table.column` gives it."""
    values = as_array(cells)
    if values.dtype.kind in "buif":
        return values if values.ndim == 1 else object_array(values.tolist())
    plain = list(map(plain_cell, values))
    if any(isinstance(cell, tuple) for cell in plain):
        return object_array(plain)
    if all(isinstance(cell, int | float | None) for cell in plain):
        return np.array(plain, np.float64 if None in plain else None)
    return object_array("" if cell is None else str(cell) for cell in plain)


def is_gap(cell: Any) -> bool:
    return not hasattr(cell, "__len__") and plain_cell(cell) is None


def is_pillow_image(cell: Any) -> bool:
    return _is_a(cell, "PIL.Image", "Image")


def _is_a(value: object, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _copied(name: object, cells: Any) -> Array:
    """So that a later change to the user's table does not reach the data set."""
    if is_tensor(cells) or hasattr(cells, "__array__"):
        values = to_numpy(cells)
        if values.ndim and values.dtype.kind in "buif":
            return values.copy()
        cells = values.tolist() if values.ndim else values.item()
    if not isinstance(cells, Sequence) or isinstance(cells, str | bytes):
        raise TypeError(
            f"The column {name!r} must be a list with a cell for each row, but is a {type(cells).__name__}."
        )
    return object_array(cells)
