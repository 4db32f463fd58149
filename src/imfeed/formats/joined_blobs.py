"""The images of several containers, end to end."""

from collections.abc import Sequence

import numpy as np

from imfeed.core.ndarrays import Bytes, Integers
from imfeed.data.segments import Segments
from imfeed.data.sources.blobs import Blobs
from imfeed.io.storage.bulk_reads import FileContents
from imfeed.io.storage.cache import Origin


class JoinedBlobs(Blobs):
    def __init__(self, parts: Sequence[Blobs]) -> None:
        self._segments = Segments(parts)

    def __len__(self) -> int:
        return len(self._segments)

    def read(self, sample: int) -> bytes | memoryview | Bytes:
        part, own = self._segments.locate(sample)
        return part.read(own)

    def start(self, sample: int) -> bytes | memoryview | Bytes:
        part, own = self._segments.locate(sample)
        return part.start(own)

    def read_many(self, ids: Integers, *, only_start: bool = False) -> FileContents:
        spans, owners = np.empty((len(ids), 2), np.int64), []
        for part, own, places in self._segments.route(ids):
            spans[places], owner = part.read_many(own, only_start=only_start)
            owners.append(owner)
        return FileContents(spans, owners)

    def shard_counts(self) -> Sequence[int]:
        return [count for part in self._segments.parts for count in part.shard_counts()]

    def path(self, sample: int) -> str:
        part, own = self._segments.locate(sample)
        return part.path(own)

    def describe(self, sample: int) -> str:
        part, own = self._segments.locate(sample)
        return part.describe(own)

    def origin(self) -> Origin:
        subjects, versions = zip(*(part.origin() for part in self._segments.parts), strict=True)
        return Origin(", ".join(subjects), versions)

    def check_unchanged(self) -> None:
        for part in self._segments.parts:
            part.check_unchanged()
