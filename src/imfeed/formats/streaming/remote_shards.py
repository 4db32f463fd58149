"""Fetches one split's shards into the cache, makes sure that each is what was listed, and opens it."""

import hashlib
import posixpath
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from imfeed.core.errors import DataError
from imfeed.core.home import atomic_write
from imfeed.core.printing import size_text
from imfeed.data.streamed.shard_store import OpenShard, ShardStore, ShardSurvey
from imfeed.formats.streaming.shard_listing import ShardClient
from imfeed.formats.streaming.shard_reading import ShardReading, checksum_of
from imfeed.io.file_names import suffix_of
from imfeed.io.remote.client import Remote
from imfeed.io.remote.failures import Cancelled
from imfeed.io.storage.shard_cache import OVERHEAD, Lease, ShardCache

PATIENCE_SECONDS = 120.0
"""How long a shard that is needed waits for other processes, while nothing in the cache changes."""

_RESTORE = "Restore the shard, or write a new manifest with `imfeed index`."
_POLL_SECONDS = 0.02
_UNPACKED_IN_MEMORY = 16 << 20
_COMPRESSED = ("gz", "gzip", "tgz", "xz", "txz", "bz2", "tbz", "tbz2", "z", "zz", "zlib")
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Shard:
    remote: Remote
    companions: Mapping[str, bytes] = field(default_factory=dict)
    """Small files that the format looks for beside it."""
    may_hold_splits: bool = False
    samples: int | None = None
    crc32c: int | None = None

    @property
    def name(self) -> str:
        return posixpath.basename(self.remote.address.local_name).lstrip(".") or "shard"

    @property
    def size(self) -> int:
        return self.remote.size or 0

    @property
    def key(self) -> str:
        version = self.remote.address.identity, self.size, self.remote.tag, self.crc32c, sorted(self.companions.items())
        return hashlib.sha256(ascii(version).encode()).hexdigest()[:24]

    def footprint(self, format: str) -> int:
        """With room for what is unpacked from it, unless it is small. What does not fit that room stays in memory."""
        growth = 2 if suffix_of(self.name) in _COMPRESSED else 1.25 if format == "parquet" else 0
        unpacked = int(growth * self.size) * (self.size > _UNPACKED_IN_MEMORY)
        return self.size + unpacked + sum(map(len, self.companions.values()))


class RemoteShards(ShardStore):
    """`surveying` gives the survey, by a pass if need be. `counted_by` says where the shards' counts are from."""

    def __init__(
        self,
        subject: str,
        shards: Sequence[Shard],
        reading: ShardReading,
        cache: ShardCache,
        client: ShardClient,
        surveying: Callable[[], ShardSurvey],
        reference: Callable[[], ShardStore],
        counted_by: str = "",
    ) -> None:
        self.subject, self.cache_size, self.survey = subject, cache.size, None
        self.names = [str(shard.remote.address) for shard in shards]
        self.sizes = np.array([shard.size for shard in shards], np.int64)
        self.footprints = np.array([shard.footprint(reading.format) for shard in shards], np.int64)
        self._shards, self._reading, self._cache, self._client = shards, reading, cache, client
        self._surveying, self._reference, self._counted_by = surveying, reference, counted_by

    def make_survey(self) -> ShardSurvey:
        self.recent = None
        self.survey = self.survey or self._surveying()
        return self.survey

    def reference(self) -> ShardStore:
        self.recent = None
        return self._reference()

    def fetched(self, shard: int, stop: threading.Event, is_needed: threading.Event) -> Lease:
        own, size = self._shards[shard], int(self.footprints[shard])

        if OVERHEAD + size > self.cache_size:
            needed = OVERHEAD + int(self.footprints.max())
            raise ValueError(
                f"cache_size is {size_text(self.cache_size)}, but to hold one shard of {self.subject} needs "
                f"cache_size={needed} ({size_text(needed)}), and a loader holds several. Raise it."
            )

        def leased() -> Lease | None:
            return self._cache.lease(own.key, size, is_needed=is_needed.is_set())

        def filled() -> bool | None:
            with suppress(BlockingIOError), lease.writing():
                return self._fill(own, lease.folder, stop)
            return None

        no_room = (
            f"{self.names[shard]} finds no room, since other loaders are using all of the cache's "
            f"{size_text(self.cache_size)}. Raise cache_size, so that it holds what they need together."
        )
        lease = self._awaited(leased, stop, is_needed, no_room)
        with _closed_on_error(lease):
            self._awaited(filled, stop, is_needed, f"Another process has stalled in fetching {self.names[shard]}.")
        return lease

    def opened(self, shard: int, stop: threading.Event) -> OpenShard:
        own, is_needed = self._shards[shard], threading.Event()
        is_needed.set()
        lease = self.fetched(shard, stop, is_needed)
        with _closed_on_error(lease):
            path, url = self.path_in(lease, shard), self.names[shard]
            try:
                dataset = self._reading.opened(path, url, self.survey, may_hold_splits=own.may_hold_splits)
            except DataError as error:
                raise DataError(str(error).replace(str(path), url)) from None
            if own.samples not in (None, len(dataset)):
                raise DataError(
                    f"{url} holds {len(dataset):,} samples that can be read, but {own.samples:,} are promised by "
                    f"{self._counted_by}. {_RESTORE}"
                )
            _ = dataset._reader.task_size(), dataset._reader.channels  # these read headers, which is best done ahead
        return OpenShard(dataset, lease)

    def path_in(self, lease: Lease, shard: int) -> Path:
        return lease.folder / self._shards[shard].name

    def _fill(self, shard: Shard, folder: Path, stop: threading.Event) -> bool:
        for name, content in shard.companions.items():
            if not (folder / name).exists():
                with atomic_write(folder / name) as file:
                    file.write(content)
        if (folder / shard.name).exists():
            return True
        address, received = shard.remote.address, 0

        def advance(amount: int) -> None:
            nonlocal received
            if (received := received + amount) > shard.size and amount > 0:  # it would outgrow its slot
                raise DataError(f"{address} was changed on the server: it had only {shard.size:,} bytes. {remedy}")

        remedy = "Open it again with imfeed.load." if shard.crc32c is None else _RESTORE
        arrival = folder / ".arrival.partial"  # it gets its name only once it is known to be right
        self._client.fetch(shard.remote, arrival, advance, stop)
        if stop.is_set() and not arrival.exists():
            raise Cancelled
        if shard.crc32c is not None and checksum_of(arrival) != shard.crc32c:
            raise DataError(f"{address} was changed or damaged: its checksum is not that in its manifest. {remedy}")
        arrival.replace(folder / shard.name)
        return True

    def _awaited(
        self, attempt: Callable[[], _Result | None], stop: threading.Event, is_needed: threading.Event, failure: str
    ) -> _Result:
        kept, since = -1, time.monotonic()
        while (result := attempt()) is None:
            if stop.wait(_POLL_SECONDS):
                raise Cancelled
            if time.monotonic() - since > PATIENCE_SECONDS / 2:
                if kept == (kept := self._cache.bytes_kept()) and is_needed.is_set():
                    raise TimeoutError(failure)
                since = time.monotonic()
        return result

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "recent": None}


@contextmanager
def _closed_on_error(lease: Lease) -> Iterator[None]:
    """An error's traceback would keep the lease alive."""
    with ExitStack() as stack:
        stack.enter_context(closing(lease))
        yield
        stack.pop_all()
