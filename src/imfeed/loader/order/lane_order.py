"""The order of `shuffle="shards"`. Its tables have a few rows for each shard, and none for a sample.

The shuffled shards are laid end to end and cut into lanes of equal length, and the epoch's places go round the lanes.
Each shard is shuffled and cut into parts. A lane is a row of blocks, each of which mixes parts of successive shards.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from imfeed.core.ndarrays import Integers
from imfeed.loader.order.shuffle import permuted
from imfeed.runtime.draws import key, shuffled

# These numbers are part of the order, so they never change.
_LANES_FROM = ((256, 8), (64, 4), (16, 2), (0, 1))
_LEAST_MIXED_IN_A_LANE, _LEAST_MIXED = 2, 4
_MANY_LANES = 8


def default_lanes(shards: int) -> int:
    return next(lanes for least, lanes in _LANES_FROM if shards >= least)


def mixed_in_a_lane(lanes: int, shuffles: bool) -> int:
    """How many shards each lane reads at once."""
    return max(_LEAST_MIXED_IN_A_LANE, _LEAST_MIXED // lanes) if shuffles else 1


class Stays(NamedTuple):
    """A row for each shard in each lane, with the first and the last place at which its samples may stand."""

    shards: Integers
    lanes: Integers
    firsts: Integers
    lasts: Integers


class LaneOrder:
    """`counts` are the samples of each shard, none of them 0. Without `shuffles`, each lane is in stored order."""

    def __init__(self, counts: Integers, lanes: int, seed: int, epoch: int, *, shuffles: bool) -> None:
        self._counts, self._lanes, self._key, self._shuffles = counts, lanes, (seed, epoch), shuffles
        self._shard_starts = np.cumsum(counts) - counts
        lengths = (int(counts.sum()) - np.arange(lanes) + lanes - 1) // lanes
        self._lane_starts = np.cumsum(lengths) - lengths

        # A piece is what one lane has of one shard.
        order = shuffled(len(counts), "shards", seed, epoch) if shuffles else np.arange(len(counts))
        edges = np.cumsum([0, *counts[order]])
        cuts = np.union1d(edges, self._lane_starts)
        slot, lane = (starts.searchsorted(cuts[:-1], "right") - 1 for starts in (edges, self._lane_starts))
        in_lane = np.bincount(lane, minlength=lanes)[lane]
        turn = np.arange(len(lane)) - lane.searchsorted(lane)
        if shuffles:  # every other lane runs backwards, so that two lanes need the shard that they share at one time
            turn = np.where(lane % 2, in_lane - 1 - turn, turn)

        # The first and the last block take in what would make blocks of fewer shards, unless that delays the start.
        width = mixed_in_a_lane(lanes, shuffles)
        lowest = width - 1 if lanes < _MANY_LANES else 0
        blocks = np.clip(turn[:, None] + np.arange(width), lowest, np.maximum(in_lane, width)[:, None] - 1).ravel()
        bounds = np.diff(cuts)[:, None] * np.arange(width + 1) // width
        sizes, pieces = np.diff(bounds).ravel(), np.repeat(np.arange(len(lane)), width)
        parts = np.lexsort((turn[pieces], blocks, lane[pieces]))
        parts = parts[sizes[parts] > 0]
        pieces, blocks = pieces[parts], blocks[parts]
        self._part_starts = np.cumsum([0, *sizes[parts]])
        self._part_shards = order[slot[pieces]]
        self._part_offsets = (cuts[:-1] - edges[slot])[pieces] + bounds[:, :-1].ravel()[parts]
        is_first = np.append(True, (np.diff(blocks) != 0) | (np.diff(lane[pieces]) != 0))
        self._block_starts = self._part_starts[np.append(is_first, True)]

        firsts, ends = np.full(len(lane), edges[-1]), np.zeros(len(lane), np.int64)
        np.minimum.at(firsts, pieces, self._block_starts[np.cumsum(is_first) - 1])
        np.maximum.at(ends, pieces, self._block_starts[np.cumsum(is_first)])
        places = ((each - self._lane_starts[lane]) * lanes + lane for each in (firsts, ends - 1))
        self.stays = Stays(order[slot], lane, *places)

    def positions(self, places: Integers) -> Integers:
        """Counted through the shards in their stored order."""
        along = self._lane_starts[places % self._lanes] + places // self._lanes
        if self._shuffles:
            blocks = self._block_starts.searchsorted(along, "right") - 1
            starts, sizes = self._block_starts[blocks], np.diff(self._block_starts)
            along = starts + _each(along - starts, blocks, lambda own, at: self._permuted(own, sizes[at], "lane", at))
        parts = self._part_starts.searchsorted(along, "right") - 1
        shards, within = self._part_shards[parts], self._part_offsets[parts] + along - self._part_starts[parts]
        if self._shuffles:
            within = _each(within, shards, lambda own, at: self._permuted(own, self._counts[at], "shard", at))
        positions: Integers = self._shard_starts[shards] + within
        return positions

    def _permuted(self, numbers: Integers, size: int, kind: str, number: int) -> Integers:
        return permuted(numbers, int(size), key(kind, *self._key, number))


def _each(numbers: Integers, groups: Integers, change: Callable[[Integers, int], Integers]) -> Integers:
    order, changed = np.argsort(groups, kind="stable"), np.empty_like(numbers)
    for places in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
        changed[places] = change(numbers[places], int(groups[places[0]]))
    return changed
