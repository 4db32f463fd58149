"""Keeps content that is needed to read a file: in the cache, or in memory if the cache cannot be written."""

import io
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TypeAlias

import numpy as np

from imfeed.core.ndarrays import Array, Bytes
from imfeed.io.storage.cache import Origin, cache_folder, cached, file_version
from imfeed.io.storage.mapped import MemoryBytes, Store

Metadata: TypeAlias = dict[str, Any]

_MOST_IN_MEMORY = 3_000_000_000


class Kept(NamedTuple):
    store: Store
    content: Bytes
    metadata: Metadata


class _Memory(io.BytesIO):
    def __init__(self, refusal: str) -> None:
        super().__init__()
        self._refusal = refusal

    def write(self, data: Any) -> int:
        if self.tell() > _MOST_IN_MEMORY:
            raise OSError(self._refusal)
        return super().write(data)


def kept(
    kind: str, subject: str, version: object, build: Callable[[BinaryIO], Metadata], *, bulky: bool = True
) -> Kept:
    """The arguments are those of `cached`."""
    try:
        entry = cached(kind, subject, version, build, bulky=bulky)
        return Kept(entry.file, entry.content, entry.metadata)
    except OSError as error:
        memory = _Memory(
            f"{subject} is too large to hold in memory, and cannot be copied into {cache_folder()}: "
            f"{error.strerror or error}. Set IMFEED_HOME to a writable folder with enough space."
        )
    metadata = build(memory)
    data = np.frombuffer(memory.getbuffer().toreadonly(), np.uint8)
    return Kept(MemoryBytes(data), data, metadata)


def remembered(kind: str, path: Path, derive: Callable[[Path], bytes]) -> Bytes:
    """The result of `derive(path)`. It is computed once for each version of the file, if the cache can be written."""

    def write(file: BinaryIO) -> Metadata:
        file.write(derive(path))
        return {}

    return kept(kind, str(path.resolve()), file_version(path), write, bulky=False).content


def kept_arrays(
    kind: str, origin: Origin, make: Callable[[], tuple[Mapping[str, Array], Metadata]], *, bulky: bool = True
) -> tuple[dict[str, Array], Metadata]:
    """What `make` returns, with the arrays read-only and mapped from the cache."""

    def write(file: BinaryIO) -> Metadata:
        (arrays, metadata), places = make(), {}
        for name, array in arrays.items():
            places[name] = array.shape, array.dtype.str, file.tell()
            file.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
            file.write(bytes(-file.tell() % 8))
        return {**metadata, "arrays": places}

    _, content, metadata = kept(kind, *origin, write, bulky=bulky)
    places = metadata["arrays"].items()
    return {name: np.ndarray(shape, dtype, content, offset) for name, (shape, dtype, offset) in places}, metadata
