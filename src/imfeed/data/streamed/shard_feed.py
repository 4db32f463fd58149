"""Fetches and opens shards ahead of their reader, several at once."""

import queue
import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future
from contextlib import closing
from typing import Any, TypeVar

import numpy as np

from imfeed.data.dataset import Dataset
from imfeed.data.streamed.shard_store import OpenShard, ShardStore
from imfeed.io.storage.shard_cache import OVERHEAD, Lease

_FETCHED_AT_ONCE, _OPENED_AT_ONCE = 8, 2
_POLL_SECONDS = 0.02
_Result = TypeVar("_Result")


class _Daemons:
    """Like a ThreadPoolExecutor, whose threads would hold up the exit for as long as a server is silent."""

    def __init__(self, most: int) -> None:
        self._most, self._started = most, 0
        self._waiting: queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = queue.SimpleQueue()

    def submit(self, work: Callable[[], _Result]) -> Future[_Result]:
        future: Future[_Result] = Future()
        self._waiting.put((future, work))
        if self._started < self._most:
            self._started += 1
            threading.Thread(target=self._serve, name="imfeed-shards", daemon=True).start()
        return future

    def close(self) -> None:
        self._waiting.put(None)

    def _serve(self) -> None:
        while task := self._waiting.get():
            self._run(*task)
            del task
        self._waiting.put(None)

    @staticmethod
    def _run(future: Future[Any], work: Callable[[], Any]) -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(work())
            except BaseException as error:
                future.set_exception(error)


class _Request:
    """Until it is needed, it waits for the requests that it is `after`."""

    def __init__(self, store: ShardStore, shard: int, fetchers: _Daemons, after: Sequence["_Request"]) -> None:
        self._store, self._shard, self._has_arrived = store, shard, threading.Event()
        self._awaited = [each._has_arrived for each in after]
        self._stop, self.is_needed = threading.Event(), threading.Event()
        self._fetched = fetchers.submit(self._fetch)
        self.opened: Future[OpenShard] | None = None

    def _fetch(self) -> Lease:
        for arrival in self._awaited:
            while not (self.is_needed.is_set() or self._stop.is_set() or arrival.wait(_POLL_SECONDS)):
                pass
        lease = self._store.fetched(self._shard, self._stop, self.is_needed)
        self._has_arrived.set()
        lease.relax()
        return lease

    def open(self, openers: _Daemons) -> None:
        self.is_needed.set()
        self.opened = self.opened or openers.submit(self._open)

    def _open(self) -> OpenShard:
        if not self._fetched.cancel():  # it must not queue behind later shards that are waiting for room
            self._fetched.result()
        opened = self._store.opened(self._shard, self._stop)
        self._has_arrived.set()
        return opened

    @property
    def has_failed(self) -> bool:
        return _has_failed(self._fetched) or (self.opened is not None and _has_failed(self.opened))

    def close(self) -> None:
        self._stop.set()
        self._has_arrived.set()
        futures: list[Future[Any] | None] = [self.opened, self._fetched]
        for future in filter(None, futures):
            future.cancel()
            future.add_done_callback(_give_back)


def _has_failed(future: Future[Any]) -> bool:
    return future.done() and not future.cancelled() and future.exception() is not None


def _give_back(future: Future[Any]) -> None:
    if not future.cancelled() and not future.exception():
        result = future.result()
        (result.lease if isinstance(result, OpenShard) else result).close()


class ShardFeed:
    """Its owner says which shards it wants, and closes it at the end.

    Args:
        share: The part of the cache that it may fill with shards that are fetched ahead. Other ranks have the rest.
    """

    def __init__(self, store: ShardStore, share: float = 1) -> None:
        self.store, store.recent = store, None
        self._budget = (store.cache_size - OVERHEAD) * share
        self._requests: dict[int, _Request] = {}
        self._wanted: tuple[Sequence[int], Sequence[int]] = (), ()
        self._fetchers, self._openers = _Daemons(_FETCHED_AT_ONCE), _Daemons(_OPENED_AT_ONCE)

    def want(self, held: Sequence[int], later: Sequence[int]) -> None:
        """Open the shards that are to be `held`, fetch as many `later` ones as fit, and let go of all others."""
        self._wanted = held, later
        shards, opened = list(dict.fromkeys((*held, *later))), set(held)
        fitting = int(np.cumsum(self.store.footprints[shards]).searchsorted(self._budget, "right"))
        shards = shards[: max(fitting, len(opened))]
        for shard, request in list(self._requests.items()):
            if shard not in (opened if request.opened else shards):
                self._requests.pop(shard).close()
        for shard in shards:
            if shard not in self._requests:
                # Transfers that end together would leave a full cache, and the network idle until a shard is used up.
                waits = shard not in opened and len(shards) - len(opened) < min(len(later), _FETCHED_AT_ONCE)
                after = [self._requests[each] for each in opened] if waits else []
                self._requests[shard] = _Request(self.store, shard, self._fetchers, after)
            if shard in opened:
                self._requests[shard].open(self._openers)

    def are_ready(self, shards: Sequence[int]) -> bool:
        requests = map(self._requests.get, shards)
        return all(each and each.opened and each.opened.done() and not each.has_failed for each in requests)

    def get(self, shards: Sequence[int]) -> list[Dataset]:
        """Wait for shards that are held. One that failed before it was due gets another try."""
        for shard in shards:
            if self._requests[shard].has_failed:
                self._requests.pop(shard).close()
                self.want(*self._wanted)
        return [future.result().dataset for future in filter(None, (self._requests[each].opened for each in shards))]

    def leases(self, shards: Sequence[int]) -> list[Lease]:
        """Leases of the caller's own on shards that it has got. They outlast the feed."""
        futures = filter(None, (self._requests[shard].opened for shard in shards))
        return [Lease(future.result().lease.folder) for future in futures]

    def start_over_after(self, action: Callable[[], object]) -> None:
        """For an action that needs the cache, or that changes how shards are opened."""
        wanted = self._wanted
        self.want((), ())
        action()
        self.want(*wanted)

    def close(self) -> None:
        self.want((), ())
        self._fetchers.close()
        self._openers.close()


def one_by_one(store: ShardStore, shards: Sequence[int]) -> Generator[ShardFeed, None, None]:
    """For each shard in turn, a feed that holds it."""
    with closing(ShardFeed(store)) as feed:
        for at, shard in enumerate(shards):
            feed.want([shard], shards[at + 1 : at + 1 + _FETCHED_AT_ONCE])
            yield feed
