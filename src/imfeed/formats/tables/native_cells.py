"""The arrays in the cells of a table in memory, for `bit_depth="native"`."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from imfeed.core.errors import DataError
from imfeed.core.native_values import native_dtype
from imfeed.core.ndarrays import Array, to_numpy
from imfeed.data.labels import object_array
from imfeed.formats.format import errors_from
from imfeed.formats.tables.arrow_table import as_tensors
from imfeed.formats.tables.extracting import rows_as
from imfeed.formats.tables.frame_columns import is_pillow_image
from imfeed.formats.tables.pixel_columns import as_images
from imfeed.formats.tables.table import Options


def needs_no_decoder(cell: Any) -> bool:
    """Whether a cell is an array, or a Pillow image that no PNG can hold."""
    if is_pillow_image(cell):
        return bool(cell.mode != "I;16" and cell.mode.startswith(("F", "I")))
    return not isinstance(cell, str | bytes | bytearray | memoryview | None)


def native_images(
    cells: Sequence[Any],
    declared: np.dtype[Any] | None,
    arrow_type: Any,
    options: Options,
    where: Callable[[int], str],
) -> Array:
    """N×H×W×C, or where sizes differ an array that holds each H×W×C image. `declared` is the column's own type."""
    images, dtype = [], None
    for row, cell in enumerate(cells):
        with errors_from(where(row)):
            if not needs_no_decoder(cell):
                raise ValueError("It holds no array, unlike other rows. Give every row one, or leave the row out.")
            values = _numbers(cell)
            own = native_dtype(declared or values.dtype)
        if own != (dtype := dtype or own):
            raise DataError(f"The pixels in {where(row)} are {values.dtype}, unlike the first row's. Give one type.")
        values = as_tensors(rows_as(own, values[np.newaxis], where, row), arrow_type)
        images.append(as_images(Path(where(row)), values, None, options)[0])
        if (channels := images[-1].shape[2]) != images[0].shape[2]:
            raise DataError(f"The image in {where(row)} has {channels} channels, and the first {images[0].shape[2]}.")
    if len({image.shape for image in images}) == 1:
        return np.stack(images)
    return object_array(image.copy() for image in images)


def _numbers(cell: Any) -> Array:
    values = to_numpy(cell)
    if values.dtype != object or not values.ndim:
        return values
    if any(item is None for item in values.flat):
        return values.astype(np.float64)  # gaps become NaN
    return np.stack(list(map(_numbers, values)))  # pandas gives nested lists as arrays of arrays
