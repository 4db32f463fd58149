"""Memory-mapped files, with a check for changes to the file after it was mapped."""

import io
import mmap
import os
import weakref
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from imfeed.core.errors import DataError
from imfeed.core.ndarrays import Array, Bytes
from imfeed.io.storage.bus_errors import explain_bus_errors
from imfeed.io.storage.machines import renew_marks
from imfeed.io.storage.mapping import BareMap, bytes_of, map_file


@dataclass(frozen=True)
class Stamp:
    """What tells one version of a file from the next."""

    size: int
    modified: int
    inode: int

    @classmethod
    def of(cls, status: os.stat_result) -> "Stamp":
        return cls(status.st_size, status.st_mtime_ns, status.st_ino)


class FileBytes:
    """All of a file's bytes, mapped read-only. There may be more of these than descriptors. It pickles as its path."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        try:
            with path.open("rb") as file:
                status = os.fstat(file.fileno())
                self._stamp = Stamp.of(status)
                self._map = map_file(file.fileno(), status.st_size) if status.st_size else None
        except FileNotFoundError:
            raise
        except OSError as error:
            raise DataError(f"{path} cannot be read: {error.strerror}.") from error
        if self._map is not None:
            _maps[self._map] = self.path, self._stamp
        self.data: Bytes = np.frombuffer(b"", np.uint8) if self._map is None else bytes_of(self._map)
        self.version = status.st_size, status.st_mtime_ns, status.st_ctime_ns
        """The version of the mapped file. Another file may have replaced it under its path since."""

    def check_unchanged(self) -> None:
        """Raise if the file was rewritten in place. A deleted or replaced file is still readable through the map."""
        renew_marks()
        if not _is_unchanged(self._map, self.path, self._stamp):
            raise changed(self.path)

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self.path, self._stamp)


_maps: "weakref.WeakKeyDictionary[mmap.mmap | BareMap, tuple[Path, Stamp]]" = weakref.WeakKeyDictionary()


def _is_unchanged(memory: mmap.mmap | BareMap | None, path: Path, stamp: Stamp) -> bool:
    with suppress(OSError):
        if (now := Stamp.of(path.stat())).inode == stamp.inode:
            return now == stamp
    try:  # it may have been truncated before it was deleted, or through another link
        return memory is None or memory.size() >= stamp.size
    except OSError:  # a network file system drops a file that another machine deletes
        return False


def watch_maps() -> None:
    """Have a fault in a map explained from now on. That takes llvmlite, which is too heavy for opening a file."""
    if _maps:
        explain_bus_errors(_changed_files)


def _changed_files() -> set[Path]:
    live = filter(None, (reference() for reference in _maps.keyrefs()))
    return {_maps[memory][0] for memory in live if not _is_unchanged(memory, *_maps[memory])}


def changed(path: Path) -> DataError:
    return DataError(f"{path} was changed after it was opened. Open it again with imfeed.load.")


def changed_since_pickling(path: Path) -> DataError:
    return DataError(f"{path} has changed since this data set was pickled. Open it again with imfeed.load.")


def _reopen(path: Path, stamp: Stamp) -> FileBytes:
    try:
        file = FileBytes(path)
    except FileNotFoundError:
        raise FileNotFoundError(
            f"{path} has gone since this data set was pickled. Open the data again with imfeed.load."
        ) from None
    if (file._stamp.size, file._stamp.modified) != (stamp.size, stamp.modified):
        raise changed_since_pickling(path)
    return file


@dataclass(frozen=True)
class MemoryBytes:
    """Bytes held in memory, for use wherever a FileBytes is."""

    data: Bytes

    def check_unchanged(self) -> None:
        """Bytes in memory never change."""


Store = FileBytes | MemoryBytes


@dataclass(frozen=True)
class StoredArray:
    """An array at some place in a store. NumPy refuses one that reaches outside."""

    store: Store
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[np.generic] = np.dtype(np.uint8)  # noqa: RUF009 (a dtype is immutable)

    @classmethod
    def of(cls, store: Store, view: Array) -> "StoredArray":
        """Describe a view of the store's data."""
        offset = view.ctypes.data - store.data.ctypes.data if view.size else 0
        return cls(store, offset, view.shape, view.strides, view.dtype)

    def array(self) -> Array:
        return np.ndarray(self.shape, self.dtype, self.store.data, self.offset, self.strides)


class MemoryFile(io.RawIOBase):
    """A file over bytes in memory. Unlike io.BytesIO, it does not copy them."""

    def __init__(self, data: Bytes) -> None:
        self._data, self._at = data, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        chunk = self._data[self._at : None if size < 0 else min(self._at + size, len(self._data))].tobytes()
        self._at += len(chunk)
        return chunk

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        at = offset + (0, self._at, len(self._data))[whence]
        if at < 0:
            raise OSError("A position before the start of the file.")
        self._at = at
        return at
