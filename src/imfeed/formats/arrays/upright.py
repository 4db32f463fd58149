"""Images stored column by column are turned once, into the cache, since the kernels are fastest along rows."""

from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

import numpy as np

from imfeed.core.ndarrays import Array
from imfeed.io.storage.cache import file_version
from imfeed.io.storage.derived import Kept, Metadata, kept

_CHUNK_BYTES = 1 << 22


def converted(path: Path, write: Callable[[BinaryIO], Metadata], member: str = "") -> Kept:
    """What `write` makes of a file, and the metadata that it returns. It stays in memory if there can be no cache."""
    subject = f"{member} in {path.resolve()}" if member else str(path.resolve())
    return kept("upright", subject, file_version(path), write)


def write_rows(images: Array, target: BinaryIO) -> None:
    """Write a view of any strides in C order, without a second copy of it all."""
    step = max(1, _CHUNK_BYTES // max(images[:1].nbytes, 1))
    for start in range(0, len(images), step):
        target.write(np.ascontiguousarray(images[start : start + step]).data)
