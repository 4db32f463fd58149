"""The image files that tables hold or name."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from imfeed.core.errors import DataError
from imfeed.core.ndarrays import Bytes, Integers
from imfeed.data.sources.blobs import Blobs
from imfeed.data.sources.file_blobs import FileBlobs
from imfeed.io.storage.cache import Origin
from imfeed.io.storage.mapped import Store
from imfeed.io.storage.name_table import Names

IN_TABLE, IN_CACHE, NAMED, ABSENT = range(4)
"""Where a row's image is. The first two number the stores."""


class ListedFiles(FileBlobs):
    """Files of any folders, in the order given."""

    def __init__(self, paths: Sequence[str], subject: str) -> None:
        super().__init__([], subject)
        self._listed = Names.of(map(os.fsencode, paths))

    def __len__(self) -> int:
        return len(self._listed)

    def _path(self, sample: int) -> bytes:
        return self._listed[sample]

    def _paths(self) -> Iterator[bytes]:
        return map(self._path, range(len(self)))


class EmbeddedFiles(Blobs):
    """Some rows of one table.

    Args:
        spans: For each sample its row, its place, and its start and size there. A named one starts at its number
            in `named`.
    """

    def __init__(
        self, path: Path, origin: Origin, stores: Sequence[Store], spans: Integers, named: ListedFiles
    ) -> None:
        self._path, self._stores, self._spans, self._named = path, stores, spans, named
        self._origin = origin

    def __len__(self) -> int:
        return len(self._spans)

    def read(self, sample: int) -> bytes | Bytes:
        _, place, start, size = self._spans[sample].tolist()
        if place == ABSENT:
            raise DataError(f'There is no image in {self.describe(sample)}. Fix the table, or pass on_error="skip".')
        return self._named.read(start) if place == NAMED else self._stores[place].data[start : start + size]

    def path(self, sample: int) -> str:
        _, place, start, _ = self._spans[sample].tolist()
        return self._named.path(start) if place == NAMED else str(self._path)

    def describe(self, sample: int) -> str:
        row, place, start, _ = self._spans[sample].tolist()
        record = f"record {row} of {self._path}"
        return f"{self._named.describe(start)} ({record})" if place == NAMED else record

    def origin(self) -> Origin:
        return Origin(self._origin.subject, (self._origin.version, self._named.origin().version))

    def check_unchanged(self) -> None:
        for store in self._stores:
            store.check_unchanged()
