"""What is taken out of a table once and kept in the cache, a piece at a time."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

from imfeed.core.errors import DataError
from imfeed.core.ndarrays import Array
from imfeed.data.conversion import to_eight_bit
from imfeed.io.storage.derived import Kept, Metadata, kept

_VERSION = 3


def extracted(path: Path, version: object, part: str, settings: object, build: Callable[[BinaryIO], Metadata]) -> Kept:
    """`version` is that of the file which `build` reads. Another may have taken its path since it was opened."""
    return kept("rows", f"{path.resolve()} ({part})", (_VERSION, version, settings), build)


def write_pixels(
    file: BinaryIO, chunks: Callable[[], Iterator[Array]], where: Callable[[int], str], quantize: bool
) -> Metadata:
    """Write rows of numbers as 8-bit levels. It starts over if a late chunk shows that 1 or 255 is not white."""
    floating, high, white = False, 0.0, None
    while True:
        count, shape = 0, ()
        for chunk in chunks():
            if not chunk.size:
                continue
            if count and chunk.shape[1:] != shape:
                raise DataError(f"The pixels in {where(count)} have the shape {chunk.shape[1:]}, and not {shape}.")
            floating, high = floating or chunk.dtype.kind in "fb", max(high, float(chunk.max()))
            if not (chunk.min() > -0.001 and high < 255.5):
                row, *place = np.argwhere(~((chunk > -0.001) & (chunk < 255.5)))[0].tolist()
                raise DataError(
                    f"A pixel in {where(count + row)} is {chunk[row, *place]:g}, but pixels must be on 0..255 or 0..1. "
                    "Fix it, or save the pixels as they were before any normalisation."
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
            return {"shape": [count, *(shape or [0])]}
        file.seek(0)
        file.truncate()
