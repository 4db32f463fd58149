"""Which shards some ranks need and when, how many at once, and how much more than their share that is."""

from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np

from imfeed.core.ndarrays import Integers
from imfeed.loader.order.lane_order import LaneOrder
from imfeed.loader.order.schedule import Schedule

_SAMPLES_LOOKED_AT = 4096


class Needs(NamedTuple):
    """Shards, by the first step that needs each, with the last. One may have several rows."""

    shards: Integers
    firsts: Integers
    lasts: Integers


def lanes_of(schedule: Schedule, ranks: range) -> Integers:
    """Those that these ranks read from in the steps of full size."""
    size, lanes = schedule.global_size, schedule.lanes
    starts = np.unique((schedule.start + size * np.arange(min(schedule.full_steps, lanes))) % lanes)
    own = schedule.by_lane(starts, size)[:, ranks.start * schedule.batch_size : ranks.stop * schedule.batch_size]
    return np.unique((starts[:, np.newaxis] + own) % lanes)


def most_at_once(schedule: Schedule, ranks: range, counts: Integers, mixed: int) -> int:
    """The shards that these ranks must hold for one step, at most, in any epoch. Each lane reads `mixed` at once."""
    lanes, ascending = lanes_of(schedule, ranks), np.sort(counts)
    in_a_step = -(-schedule.global_size // schedule.lanes) - 1
    # A step may pass from one block to the next, and where shards are small, over whole blocks.
    smallest_block = max(int((ascending[:mixed] // mixed).sum()), 1)
    passed = min(in_a_step // smallest_block, int(np.cumsum(ascending).searchsorted(in_a_step)) + mixed - 1)
    # Short steps at the end are dealt a little differently.
    last = [
        replace(schedule, rank=rank, with_partner=False).steps(step, 1).places
        for step in range(schedule.full_steps, len(schedule))
        for rank in ranks
    ]
    others = np.setdiff1d(np.concatenate([lanes, *last]) % schedule.lanes, lanes)
    lagging = (1 + passed) * (len(ranks) > 1)  # one rank may still need what another has let go of
    return min(len(lanes) * (mixed + 1 + passed + lagging) + len(others) * (mixed + passed), len(counts))


def most_together(schedule: Schedule, ranks: range, counts: Integers, mixed: int) -> int:
    """The same for ranks that share a cache. Those that read the same lanes hold the same shards."""
    groups = (
        list(group) for _, group in groupby(ranks, lambda rank: lanes_of(schedule, range(rank, rank + 1)).tolist())
    )
    return min(sum(most_at_once(schedule, range(own[0], own[-1] + 1), counts, mixed) for own in groups), len(counts))


def needs_of(order: LaneOrder, starts: Integers, schedule: Schedule, first: int, end: int) -> Needs:
    """For the steps first..end-1 of the schedule's rank. `starts` has the position of each shard's first sample."""

    def shards_in(step: int, most: int = 1) -> tuple[Integers, int]:
        steps = schedule.steps(step, most)
        return np.unique(starts.searchsorted(order.positions(steps.places), "right") - 1), len(steps.delivered)

    stays, full = order.stays, min(schedule.full_steps, end)
    firsts, lasts = ((places - schedule.start) // schedule.global_size for places in (stays.firsts, stays.lasts))
    firsts, lasts = np.maximum(firsts, first), np.minimum(lasts, full - 1)
    is_needed = np.isin(stays.lanes, lanes_of(schedule, range(schedule.rank, schedule.rank + 1))) & (firsts <= lasts)

    # A shard whose stay is nearly over may have no sample left, and then it must not be fetched.
    step, soon, seen = first, min(first + _SAMPLES_LOOKED_AT // schedule.batch_size + 1, full), [starts[:0]]
    while step < soon:
        shards, count = shards_in(step, soon - step)
        step, seen = step + count, [*seen, shards]
    is_needed &= (lasts >= soon) | np.isin(stays.shards, np.concatenate(seen))

    rows = [np.column_stack([stays.shards, firsts, lasts])[is_needed]]
    rows += [np.array([(shard, step, step) for shard in shards_in(step)[0]]) for step in range(max(first, full), end)]
    table = np.concatenate(rows)
    return Needs(*table[np.argsort(table[:, 1], kind="stable")].T)


def highest_cost(order: LaneOrder, sizes: Integers, schedule: Schedule, ranks_on_a_machine: int) -> float:
    """How many times its share of the bytes a machine fetches in an epoch, for the one that fetches most."""
    world, whole = schedule.world_size, replace(schedule, start=0)
    machines = [range(rank, min(rank + ranks_on_a_machine, world)) for rank in range(0, world, ranks_on_a_machine)]
    costs = []
    for ranks in machines:
        shards = np.unique(order.stays.shards[np.isin(order.stays.lanes, lanes_of(whole, ranks))])
        costs.append(sizes[shards].sum() * world / len(ranks) / sizes.sum())
    return float(max(costs))
