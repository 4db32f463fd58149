"""Labels that are measurements: a number, or an array of numbers, for each sample."""

import ast
import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from imfeed.core.ndarrays import Array
from imfeed.core.number_text import GAP_WORDS, as_plain_numbers
from imfeed.data.annotations import Annotations
from imfeed.data.labels.raw_labels import RawLabels, object_array, plain_cell

_WORDS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0} | dict.fromkeys(("", *GAP_WORDS), np.nan)
_MISSING_COMMA = re.compile(r"(?<=[\d.\]])\s+(?=[-\d\[])")  # NumPy prints none


def read_values(raw: RawLabels) -> Annotations:
    if raw.is_text and raw.values.ndim == 1:
        amounts = as_plain_numbers([plain_cell(cell) or "" for cell in raw.values.tolist()])
        raw = raw if amounts is None else replace(raw, values=object_array(amounts))
    numbers = as_numbers(raw)
    with np.errstate(over="ignore"):
        values = numbers.astype(np.float32)
    raw.refuse(numbers, np.isinf(values), "but values must be finite as float32. Fix it.")
    raw.warn_of_gaps(np.isnan(values).any(axis=tuple(range(1, values.ndim))), "NaN")
    return Annotations(values, label_type="value")


def stacked(raw: RawLabels) -> Array | None:
    """The labels as one array of numbers, if NumPy can make it without a look at each cell."""
    values = raw.values
    if values.dtype == object and values.size and isinstance(values.flat[0], list | tuple | np.ndarray):
        with suppress(ValueError, TypeError):
            values = np.array(values.tolist())
    return values if values.dtype.kind in "buif" else None


def as_numbers(raw: RawLabels) -> Array:
    """One array of numbers, with NaN for the gaps."""
    if (ready := stacked(raw)) is not None:
        return ready
    rows = [_numbers_in(plain_cell(cell), raw, row) for row, cell in enumerate(raw.values.tolist())]
    shape = next((row.shape for row in rows if row.ndim or not np.isnan(row)), ())
    numbers = np.empty((len(rows), *shape))
    for at, row in enumerate(rows):
        if row.shape != shape and (row.ndim or not np.isnan(row)):
            raise raw.error(at, row.tolist(), f"but others have the shape {shape}. Give each as many numbers.")
        numbers[at] = row
    return numbers


def _numbers_in(cell: Any, raw: RawLabels, row: int, column: int = 0) -> Array:
    if len(raw.keys) > 1 and isinstance(cell, tuple) and not any(isinstance(item, tuple) for item in cell):
        items = [_numbers_in(item, raw, row, at) for at, item in enumerate(cell)]  # so that an error names its column
        cell = tuple(item.tolist() for item in items)
    try:
        return np.array(_parsed(cell), np.float64)
    except (ValueError, TypeError, SyntaxError, OverflowError, MemoryError, RecursionError):
        problem = "which is neither a number such as 1234.5 nor a regular list of numbers. Fix it."
        raise raw.error(row, cell, problem, column) from None


def _parsed(cell: Any) -> Any:
    if not isinstance(cell, str):
        return list(map(_parsed, cell)) if isinstance(cell, tuple) else cell
    text = cell.strip().lower()
    if "_" in text:  # Python alone would read 1_2 as 12
        raise ValueError(text)
    if text.startswith("["):
        return ast.literal_eval(_MISSING_COMMA.sub(",", text))
    return _WORDS[text] if text in _WORDS else float(text)
