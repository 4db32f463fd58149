"""One pass over streamed data. Between two changes of the shards at hand, it is an ordinary data set's."""

from collections.abc import Callable, Collection, Iterable
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np

from imfeed.core.errors import warn
from imfeed.core.printing import counted, size_text
from imfeed.data.streamed.held_shards import HeldShards
from imfeed.data.streamed.shard_feed import ShardFeed
from imfeed.data.streamed.streamed_dataset import StreamedDataset
from imfeed.loader.order.lane_order import LaneOrder, mixed_in_a_lane
from imfeed.loader.order.schedule import Schedule
from imfeed.loader.order.shard_needs import highest_cost, most_at_once, most_together, needs_of
from imfeed.loader.windows import Jobs, StepRange
from imfeed.runtime.cores import local_ranks
from imfeed.runtime.threads import Job

_MOST_COST = 1.35
_LEAST_AHEAD = 8  # shards, where the cache has room for them
_NO_BATCHES: Job[Iterable[Any]] = Job((), lambda _: ())

JobsOf: TypeAlias = Callable[[HeldShards, StepRange], Jobs]


class ShardPass:
    """Its owner calls `advance` for each batch that is finished, and `close` once no job is running."""

    def __init__(self, dataset: StreamedDataset, order: LaneOrder, steps: StepRange, *, shuffles: bool) -> None:
        self._dataset, self._steps, self._done = dataset, steps, steps.first
        schedule, store = steps.schedule, dataset._store
        own, machine = range(schedule.rank, schedule.rank + 1), _ranks_on_this_machine(schedule)
        mixed = mixed_in_a_lane(schedule.lanes, shuffles)
        self._held = most_at_once(schedule, own, dataset._counts, mixed)
        together = most_together(schedule, machine, dataset._counts, mixed)
        if (needed := store.size_needed(dataset._shards, together)) > store.cache_size:
            raise ValueError(
                f"cache_size is {size_text(store.cache_size)}, but this machine holds up to "
                f"{counted(together, 'shard')} of {store.subject} at once, which needs cache_size={needed} "
                f"({size_text(needed)}). Raise it{', or lower lanes=' * (schedule.lanes > 1)}."
            )
        self._needs = needs_of(order, dataset._starts, schedule, steps.first, steps.end)
        self._feed, self._next_change = ShardFeed(store, self._held / together), 0
        self._want()

    def jobs(self, names: Collection[str] | None, jobs_of: JobsOf) -> Jobs:
        """`names` are the fields that the jobs read."""
        shards, firsts, lasts = self._needs
        changes = np.unique([self._steps.first, self._steps.end, *firsts, *(lasts + 1)]).tolist()
        for first, end in pairwise(changes):
            places = np.unique(shards[(firsts <= first) & (first <= lasts)]).tolist()
            # The batches under way must not wait for a download, and they hold shards that have to make room for it.
            while self._done < first and not self._feed.are_ready(self._dataset._shards[places].tolist()):
                yield _NO_BATCHES
            held = self._dataset._held(self._feed, places, names)
            jobs = jobs_of(held, self._steps._replace(first=first, end=end))
            del held
            yield from jobs

    def advance(self) -> None:
        self._done += 1
        if self._done >= self._next_change:
            self._want()

    def close(self) -> None:
        self._feed.close()

    def _want(self) -> None:
        places, firsts, lasts = (column[self._needs.lasts >= self._done] for column in self._needs)
        self._next_change = int(np.min([*firsts[firsts > self._done][:1], lasts.min(initial=self._steps.end) + 1]))
        shards = self._dataset._shards[places[: 4 * self._held + _LEAST_AHEAD + np.count_nonzero(firsts <= self._done)]]
        upcoming = list(dict.fromkeys(shards.tolist()))
        held = max(self._held, len(np.unique(places[firsts <= self._done])))
        self._feed.want(upcoming[:held], upcoming[held : held + max(self._held, _LEAST_AHEAD)])


def _ranks_on_this_machine(schedule: Schedule) -> range:
    count = local_ranks()
    first = schedule.rank - schedule.rank % count
    return range(first, min(first + count, schedule.world_size))


def warn_of_the_cost(dataset: StreamedDataset, order: LaneOrder, schedule: Schedule) -> None:
    """Every rank comes to the same verdict."""
    machines, lanes = -(-schedule.world_size // local_ranks()), schedule.lanes
    if machines == 1:
        return
    sizes = dataset._store.sizes[dataset._shards]
    cost = highest_cost(order, sizes, schedule, local_ranks())
    if lanes % machines:
        cause = f"{machines} machines cannot share {counted(lanes, 'lane')} evenly. Pass a multiple as lanes=."
    elif schedule.global_size % lanes:
        cause = f"{lanes} lanes do not divide the global batch of {schedule.global_size}. Change one of the two."
    elif cost > _MOST_COST:
        cause = f"{counted(len(sizes), 'shard')} are few for {machines} machines. Write the data in smaller shards."
    else:
        return
    fetched = size_text(int(cost * sizes.sum() / machines))
    warn(
        f"A machine fetches up to {cost:.2f}× its share of {dataset._store.subject} ({fetched} an epoch), since {cause}"
    )
