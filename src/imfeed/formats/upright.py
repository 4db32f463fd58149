"""Images stored column by column are turned once, into the cache, since the kernels are fastest along rows."""

import io
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from imfeed.arrays import Array, Bytes
from imfeed.storage.cache import cached, file_version
from imfeed.storage.mapped import MemoryBytes, Store

_CHUNK_BYTES = 1 << 22


def converted(
    path: Path, write: Callable[[BinaryIO], dict[str, Any]], member: str = ""
) -> tuple[Store, Bytes, dict[str, Any]]:
    """What `write` makes of a file, and the facts that it returns. It stays in memory if there can be no cache."""
    subject = f"{member} in {path.resolve()}" if member else str(path.resolve())
    version = file_version(path)
    try:
        entry = cached("upright", subject, version, write)
    except OSError:
        memory = io.BytesIO()
        facts = write(memory)
        data = np.frombuffer(memory.getbuffer().toreadonly(), np.uint8)
        return MemoryBytes(data), data, facts
    return entry.file, entry.content, entry.note


def write_rows(images: Array, target: BinaryIO) -> None:
    """Write a view of any strides in C order, without a second copy of it all."""
    step = max(1, _CHUNK_BYTES // max(images[:1].nbytes, 1))
    for start in range(0, len(images), step):
        target.write(np.ascontiguousarray(images[start : start + step]).data)
