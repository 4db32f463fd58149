"""What a container of image files provides, be it a folder, a database or a file of records."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from imfeed.core.errors import DataError
from imfeed.core.ndarrays import Bytes, Integers
from imfeed.io.storage.bulk_reads import FileContents
from imfeed.io.storage.cache import Origin


class Blobs(ABC):
    """The bytes of one encoded image for each sample. Any thread may read. It must pickle, and work after a fork."""

    has_paths = True
    """False for bytes in memory."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def read(self, sample: int) -> bytes | memoryview | Bytes:
        """Raises DataError, naming the sample, where its bytes cannot be had."""

    @abstractmethod
    def describe(self, sample: int) -> str:
        """How an error message names a sample: a path, or a file and a record."""

    @abstractmethod
    def origin(self) -> Origin:
        """What caches know these bytes by. It is asked only where a cache is at stake, so it may take a moment."""

    def path(self, sample: int) -> str:
        """Where a sample is stored, ending in its file or member name."""
        return self.describe(sample)

    def shard_counts(self) -> Sequence[int]:
        return [len(self)]

    def start(self, sample: int) -> bytes | memoryview | Bytes:
        """The first few kilobytes, where they cost less than the whole."""
        return self.read(sample)

    def read_many(self, ids: Integers, *, only_start: bool = False) -> FileContents:
        """What `read` or `start` gives for each. A subclass overrides it to do without Python for each sample."""
        files: list[bytes | memoryview | Bytes | None] = []
        for sample in ids.tolist():
            try:
                files.append(self.start(sample) if only_start else self.read(sample))
            except DataError:
                files.append(None)
        return FileContents.of(files)

    def check_unchanged(self) -> None:
        """Raise DataError if a memory-mapped file was rewritten."""
        return
