"""The image files that tables hold or name.

The path of an embedded image is the table's path, followed by the image's stored file name.
"""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from imfeed.core.errors import DataError
from imfeed.core.ndarrays import Bytes, Integers, address_of
from imfeed.data.sources.blobs import Blobs
from imfeed.data.sources.file_blobs import ListedFiles
from imfeed.io.storage.bulk_reads import FileContents
from imfeed.io.storage.cache import Origin
from imfeed.io.storage.mapped import Store

IN_TABLE, IN_CACHE, NAMED, ABSENT = range(4)
"""Where a row's image is. The first two number the stores."""


class EmbeddedFiles(Blobs):
    """Some rows of one table.

    Args:
        spans: For each sample its row, its place, its start and size there, and the start and size of its file name
            in the cache. A named one starts at its number in `named`.
        column: Its name, unless it holds the table's main images.
    """

    def __init__(
        self,
        path: Path,
        origin: Origin,
        stores: Sequence[Store],
        spans: Integers,
        named: ListedFiles,
        column: str | None = None,
    ) -> None:
        self._prefix = f"the {column} of " if column else ""
        self._path, self._stores, self._spans, self._named = path, stores, spans, named
        self._origin, self._absolute_path = origin, path.absolute()

    def __len__(self) -> int:
        return len(self._spans)

    def read(self, sample: int) -> bytes | Bytes:
        _, place, start, size = self._spans[sample, :4].tolist()
        if place == ABSENT:
            raise DataError(f'There is no image in {self.describe(sample)}. Fix the table, or pass on_error="skip".')
        return self._named.read(start) if place == NAMED else self._stores[place].data[start : start + size]

    def read_many(self, ids: Integers, *, only_start: bool = False) -> FileContents:
        _, places, starts, sizes = self._spans[ids, :4].T
        if not np.isin(places, (IN_TABLE, IN_CACHE)[: len(self._stores)]).all():
            return super().read_many(ids, only_start=only_start)
        addresses, lengths = np.array([(address_of(store.data), len(store.data)) for store in self._stores])[places].T
        is_inside = (starts >= 0) & (sizes >= 0) & (sizes <= lengths - starts)
        return FileContents(np.column_stack([addresses + starts, np.where(is_inside, sizes, -1)]), self._stores)

    def path(self, sample: int) -> str:
        _, place, start, _, name_start, name_size = self._spans[sample].tolist()
        if place == NAMED:
            return self._named.path(start)
        name = os.fsdecode(self._stores[IN_CACHE].data[name_start : name_start + name_size].tobytes())
        return f"{self._absolute_path}/{name.lstrip('/')}" if name else str(self._absolute_path)

    def describe(self, sample: int) -> str:
        row, place, start = self._spans[sample, :3].tolist()
        record = f"{self._prefix}record {row} of {self._path}"
        return f"{self._named.describe(start)} ({record})" if place == NAMED else record

    def origin(self) -> Origin:
        return Origin(self._origin.subject, (self._origin.version, self._named.origin().version))

    def check_unchanged(self) -> None:
        for store in self._stores:
            store.check_unchanged()
