"""What a streamed split provides: its shards, by number."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from imfeed.core.ndarrays import Integers
from imfeed.data.dataset import Dataset
from imfeed.io.storage.shard_cache import OVERHEAD, Lease


class OpenShard(NamedTuple):
    dataset: Dataset
    lease: Lease


class ShardSurvey(NamedTuple):
    """What only a look into every shard tells."""

    classes: tuple[str, ...] | None
    highest_label: int
    channels: int | None


class ShardStore(ABC):
    """It must pickle, and work after a fork. Any thread may fetch and open."""

    subject: str
    names: Sequence[str]
    """The URL of each shard, without its secrets."""
    sizes: Integers
    footprints: Integers
    """The bytes that each takes in the cache."""
    cache_size: int
    survey: ShardSurvey | None
    recent: tuple[int, Dataset, Lease] | None = None
    """The shard that was last read outside a loader. It stays open, since its neighbours are likely to be next."""

    @abstractmethod
    def fetched(self, shard: int, stop: threading.Event, is_needed: threading.Event) -> Lease:
        """Wait for room and fetch the shard, unless it is here. Once `stop` is set, it raises."""

    @abstractmethod
    def opened(self, shard: int, stop: threading.Event) -> OpenShard:
        """It fetches the shard if need be."""

    @abstractmethod
    def make_survey(self) -> ShardSurvey:
        """Go through all the shards, unless that was done before, and set `survey`."""

    @abstractmethod
    def reference(self) -> "ShardStore":
        """A store of one shard, which is the same for all splits of the source and on all ranks."""

    def size_needed(self, shards: Integers, at_once: int) -> int:
        """The cache that holds any so many of these shards."""
        return OVERHEAD + sum(sorted(self.footprints[shards].tolist())[-at_once:])
