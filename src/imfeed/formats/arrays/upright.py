"""Images stored column by column are turned once, into the cache, since the kernels are fastest along rows."""

from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

import numpy as np

from imfeed.core.ndarrays import Array
from imfeed.data.conversion import row_chunks
from imfeed.io.storage.cache import file_version
from imfeed.io.storage.derived import Kept, Metadata, kept


def converted(path: Path, write: Callable[[BinaryIO], Metadata], member: str = "") -> Kept:
    """What `write` makes of a file, and the metadata that it returns. It stays in memory if there can be no cache."""
    subject = f"{member} in {path.resolve()}" if member else str(path.resolve())
    return kept("upright", subject, file_version(path), write)


def write_rows(images: Array, target: BinaryIO) -> None:
    """Write a view of any strides in C order, without a second copy of it all."""
    for _, chunk in row_chunks(images):
        target.write(np.ascontiguousarray(chunk).data)
