"""The bytes of archives, for any thread and however many archives there are."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from imfeed.core.errors import DataError
from imfeed.core.ndarrays import Bytes
from imfeed.io.storage.cache import file_version
from imfeed.io.storage.compressed import unpacked
from imfeed.io.storage.file_pool import UnmappedFile
from imfeed.io.storage.mapped import FileBytes, Store, changed, changed_since_pickling

_MOST_MAPPED = 16
"""More are read in pieces, which notices at once when a shard changes, and spares the process's 65,530 maps."""


class Archive:
    """A file's bytes, unpacked into the cache if it is compressed as a whole."""

    def __init__(self, path: Path, mapped: bool = True) -> None:
        self.path, self._mapped = path.absolute(), mapped
        self.version = file_version(path)
        self._bytes = self._opened()

    def _opened(self) -> Store | UnmappedFile:
        store, _ = unpacked(self.path, small_in_memory=self._mapped)
        return UnmappedFile(store.path) if isinstance(store, FileBytes) and not self._mapped else store

    @property
    def data(self) -> Bytes:
        """All its bytes if they are mapped or in memory, and otherwise none."""
        return np.empty(0, np.uint8) if isinstance(self._bytes, UnmappedFile) else self._bytes.data

    def read(self, offset: int, size: int) -> bytes:
        try:
            try:
                return self._read(offset, size)
            except FileNotFoundError:  # the cache may have been cleared
                self.check_unchanged()
                self._bytes = self._opened()
                return self._read(offset, size)
        except OSError as error:
            raise DataError(f"{self.path} cannot be read: {error.strerror}. Restore it, and load again.") from error

    def _read(self, offset: int, size: int) -> bytes:
        file = self._bytes
        if not isinstance(file, UnmappedFile):
            return file.data[offset : offset + size].tobytes()
        data, status = file.read(offset, size)
        if file.path == self.path:
            self._check(status)
        return data

    def check_unchanged(self) -> None:
        if not isinstance(self._bytes, UnmappedFile):
            self._bytes.check_unchanged()
        elif self.path.exists():
            self._check(self.path.stat())

    def _check(self, status: os.stat_result) -> None:
        if (status.st_size, status.st_mtime_ns) != self.version[:2]:
            raise changed(self.path)

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self.path, self._mapped, self.version)


def _reopen(path: Path, mapped: bool, version: tuple[int, int, int]) -> Archive:
    if file_version(path)[:2] != version[:2]:
        raise changed_since_pickling(path)
    return Archive(path, mapped)


def open_all(paths: Sequence[Path]) -> list[Archive]:
    return [Archive(path, len(paths) <= _MOST_MAPPED) for path in paths]
