"""The order of an epoch: which position of the data set stands at which place."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from imfeed.core.arguments import suggestion
from imfeed.core.ndarrays import Integers, address_of
from imfeed.runtime import native
from imfeed.runtime.draws import key, keys_for

_ROUNDS = 8
_SCRATCH_WORDS = 512
# A Feistel network on a tiny grid is visibly uneven, so tiny sets walk through a larger one.
_SMALLEST_SIDE = 16


class Blocks(NamedTuple):
    """The measures of `shuffle="blocks"`. They are part of the order, so they never change."""

    samples: int
    in_a_window: int


def checked_shuffle(shuffle: object, kinds: Sequence[str]) -> bool | str:
    if isinstance(shuffle, bool | np.bool_):
        return bool(shuffle)
    if isinstance(shuffle, str) and shuffle in kinds:
        return str(shuffle)
    kind = ValueError if isinstance(shuffle, str) else TypeError
    *others, last = map(repr, (True, False, *kinds))
    raise kind(f"shuffle must be {', '.join(others)} or {last}, but is {shuffle!r}.{suggestion(shuffle, kinds)}")


def shuffled_positions(places: Integers, size: int, seed: int, epoch: int) -> Integers:
    """The positions at these places of a full shuffle of 0..size-1. It needs no table, so any size costs the same."""
    return permuted(places, size, key("order", seed, epoch))


def block_positions(places: Integers, size: int, seed: int, epoch: int, blocks: Blocks) -> Integers:
    """The positions at these places when blocks of neighbours are shuffled, and then each window of such blocks.

    The last window takes in what is left over, so that none is poorly mixed. It needs no table either.
    """
    span = blocks.samples * blocks.in_a_window
    last = max(size // span - 1, 0)
    windows, slots = np.minimum(places // span, last), np.empty_like(places)
    for window in np.unique(windows).tolist():
        inside, start = windows == window, window * span
        length = size - start if window == last else span
        slots[inside] = start + permuted(places[inside] - start, length, key("window", seed, epoch, window))
    block, within = np.divmod(slots, blocks.samples)
    if whole := size // blocks.samples:
        moves = block < whole
        block[moves] = permuted(block[moves], whole, key("blocks", seed, epoch))
    # Cut elsewhere in each epoch, so that a sample's companions change, and the short block's samples too.
    positions: Integers = (block * blocks.samples + within + int(key("cut", seed, epoch)) % size) % size
    return positions


def permuted(places: Integers, size: int, base: np.uint64) -> Integers:
    columns = max(math.isqrt(size - 1) + 1, _SMALLEST_SIDE)
    rows = max(-(-size // columns), _SMALLEST_SIDE)
    keys = keys_for(np.arange(_ROUNDS, dtype=np.int64), base).astype(np.uint32)
    positions, scratch = np.array(places, np.int64), np.empty(_SCRATCH_WORDS, np.uint32)
    native.kernel("permute")(
        address_of(positions), len(positions), size, rows, columns, address_of(keys), address_of(scratch)
    )
    return positions
