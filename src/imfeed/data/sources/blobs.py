"""What a container of image files provides, be it a folder, a database or a file of records."""

from abc import ABC, abstractmethod

from imfeed.core.ndarrays import Bytes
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

    def start(self, sample: int) -> bytes | memoryview | Bytes:
        """The first few kilobytes, where they cost less than the whole."""
        return self.read(sample)

    def check_unchanged(self) -> None:
        """Raise DataError if a memory-mapped file was rewritten."""
        return
