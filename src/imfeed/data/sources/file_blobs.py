"""Encoded images that each have a file of their own."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np

from imfeed.core.errors import DataError
from imfeed.core.ndarrays import Integers
from imfeed.core.progress import progress
from imfeed.data.sources.blobs import Blobs
from imfeed.io.storage.bulk_reads import ALL, HAS_C_LIBRARY, FileContents, read_files
from imfeed.io.storage.cache import Origin, file_version
from imfeed.io.storage.name_table import Names

_START = 16 << 10


@dataclass(frozen=True)
class FileGroup:
    """Files of one folder, in no order."""

    folder: str
    names: str
    """Joined by NUL, so that no object is kept for each."""
    count: int

    @classmethod
    def of(cls, folder: Path, names: Sequence[str]) -> "FileGroup":
        return cls(str(folder.absolute()), "\0".join(names), len(names))

    def sorted_names(self) -> list[str]:
        return sorted(self.names.split("\0")) if self.count else []


BlobsOf: TypeAlias = Callable[[Sequence[FileGroup], str], Blobs]
"""FileBlobs, or what stands in for it where the files lie in an archive."""


class FileBlobs(Blobs):
    """The groups in the order given, and the files of each sorted as text. `subject` names them in the cache."""

    def __init__(self, groups: Sequence[FileGroup], subject: str) -> None:
        self._groups, self._subject = groups, subject
        self._folders = Names.of(os.path.join(os.fsencode(group.folder), b"") for group in groups)
        self._ends = np.cumsum([0, *(group.count for group in groups)])[1:]
        self._names: Names | None = None

    @property
    def groups(self) -> Sequence[FileGroup]:
        return self._groups

    def __len__(self) -> int:
        return int(self._ends[-1]) if len(self._ends) else 0

    def read(self, sample: int) -> bytes:
        return self._read(sample, -1)

    def start(self, sample: int) -> bytes:
        return self._read(sample, _START)

    def read_many(self, ids: Integers, *, only_start: bool = False) -> FileContents:
        if not HAS_C_LIBRARY:
            return super().read_many(ids, only_start=only_start)
        in_folder = self._ends.searchsorted(ids, "right")
        return read_files(self._folders, in_folder, self._sorted_names(), ids, _START if only_start else ALL)

    def describe(self, sample: int) -> str:
        return os.fsdecode(self._path(sample))

    def origin(self) -> Origin:
        digest = hashlib.sha256()
        with progress("Looking for changed files", len(self), "files") as advance:
            for path in self._paths():
                try:
                    version = file_version(path)
                except OSError:
                    version = -1, 0, 0
                digest.update(b"%b\0%d %d %d\0" % (path, *version))
                advance(1)
        return Origin(self._subject, digest.hexdigest())

    def _read(self, sample: int, size: int) -> bytes:
        try:
            with open(self._path(sample), "rb", buffering=0) as file:
                return file.read(size)
        except OSError as error:
            raise DataError(
                f"{self.describe(sample)} cannot be read: {error.strerror}. Restore it, or remove it and load again."
            ) from error

    def _sorted_names(self) -> Names:
        if self._names is None:  # counting and labelling the files need no order among them
            self._names = Names.of(os.fsencode(name) for group in self._groups for name in group.sorted_names())
        return self._names

    def _path(self, sample: int) -> bytes:
        return self._folders[int(self._ends.searchsorted(sample, "right"))] + self._sorted_names()[sample]

    def _paths(self) -> Iterator[bytes]:
        for number, group in enumerate(self._groups):
            folder = self._folders[number]
            yield from (folder + os.fsencode(name) for name in group.sorted_names())


class ListedFiles(FileBlobs):
    """Files of any folders, in the order given."""

    def __init__(self, paths: Iterable[str], subject: str) -> None:
        super().__init__([], subject)
        self._names = Names.of(map(os.fsencode, paths))
        self._folders, self._ends = Names.of([b""]), np.array([len(self._names)])

    def _paths(self) -> Iterator[bytes]:
        return map(self._path, range(len(self)))
