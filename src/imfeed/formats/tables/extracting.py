"""What is taken out of a table once and kept in the cache, a piece at a time."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from imfeed.core.errors import DataError
from imfeed.core.native_values import as_dtype, native_dtype
from imfeed.core.ndarrays import Array
from imfeed.data.conversion import KEEP_THEM, to_eight_bit
from imfeed.io.storage.derived import Kept, Metadata, kept

_VERSION = 3


def extracted(path: Path, version: object, part: str, settings: object, build: Callable[[BinaryIO], Metadata]) -> Kept:
    """`version` is that of the file which `build` reads. Another may have taken its path since it was opened."""
    return kept("rows", f"{path.resolve()} ({part})", (_VERSION, version, settings), build)


def write_native_pixels(
    file: BinaryIO, chunks: Iterator[Array], where: Callable[[int], str], stored: np.dtype[Any]
) -> Metadata:
    """Write rows of numbers in the type that the table's own is kept in. NaN is left for the reading of its sample."""
    count, shape, dtype = 0, (), native_dtype(stored)
    for chunk in (each for each in chunks if each.size):
        _check_shape(chunk, shape, count, where)
        file.write(np.ascontiguousarray(rows_as(dtype, chunk, where, count)).data)
        count, shape = count + len(chunk), chunk.shape[1:]
    return {"shape": [count, *(shape or [0])], "dtype": dtype.name}


def rows_as(dtype: np.dtype[Any], rows: Array, where: Callable[[int], str], first: int = 0) -> Array:
    """`as_dtype`, with an error that names the row."""
    try:
        return as_dtype(rows, dtype)
    except ValueError as error:
        if len(rows) == 1:
            raise DataError(f"The image in {where(first)} cannot be used. {error}") from None
    return np.concatenate([rows_as(dtype, rows[at : at + 1], where, first + at) for at in range(len(rows))])


def _check_shape(chunk: Array, shape: tuple[int, ...], count: int, where: Callable[[int], str]) -> None:
    if count and chunk.shape[1:] != shape:
        raise DataError(f"The pixels in {where(count)} have the shape {chunk.shape[1:]}, and not {shape}.")


def write_pixels(
    file: BinaryIO, chunks: Callable[[], Iterator[Array]], where: Callable[[int], str], quantize: bool
) -> Metadata:
    """Write rows of numbers as 8-bit levels. It starts over if a late chunk shows that 1 or 255 is not white."""
    floating, low, high, white = False, 255.0, 0.0, None
    while True:
        count, shape = 0, ()
        for chunk in chunks():
            if not chunk.size:
                continue
            _check_shape(chunk, shape, count, where)
            low = min(low, float(chunk.min()))
            floating, high = floating or chunk.dtype.kind in "fb", max(high, float(chunk.max()))
            if not (chunk.min() > -0.001 and high < 255.5):
                row, *place = np.argwhere(~((chunk > -0.001) & (chunk < 255.5)))[0].tolist()
                raise DataError(
                    f"A pixel in {where(count + row)} is {chunk[row, *place]:g}, but pixels must be on 0..255 or 0..1. "
                    f"Fix it, or save the pixels as they were before any normalisation. {KEEP_THEM}"
                )
            before, white = white, 1 if floating and high < 2 else 255
            if count and white != before:
                break
            if chunk.dtype.kind in "iu" and white == 255:
                levels = chunk.astype(np.uint8)
            else:
                try:
                    levels = to_eight_bit(chunk.astype(np.float64), quantize=quantize, white=white)
                except ValueError as error:  # `where` may have to read the file, so it is not asked ahead
                    raise DataError(f"From {where(count)} on: {error}") from error
            file.write(np.ascontiguousarray(levels).data)
            count, shape = count + len(chunk), chunk.shape[1:]
        else:
            return {"shape": [count, *(shape or [0])], "rounded": [low, high] if floating and quantize else []}
        file.seek(0)
        file.truncate()
