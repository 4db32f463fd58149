"""The order of an epoch: which position of the data set stands at which place."""

import math

import numpy as np

from imfeed import native
from imfeed.arrays import Integers, address_of
from imfeed.draws import key, keys_for

_ROUNDS = 8
_SCRATCH_WORDS = 512
# A Feistel network on a tiny grid is visibly uneven, so tiny sets walk through a larger one.
_SMALLEST_SIDE = 16


def shuffled_positions(places: Integers, size: int, seed: int, epoch: int) -> Integers:
    """The positions at these places of a full shuffle of 0..size-1. It needs no table, so any size costs the same."""
    columns = max(math.isqrt(size - 1) + 1, _SMALLEST_SIDE)
    rows = max(-(-size // columns), _SMALLEST_SIDE)
    keys = keys_for(np.arange(_ROUNDS, dtype=np.int64), key("order", seed, epoch)).astype(np.uint32)
    positions, scratch = np.array(places, np.int64), np.empty(_SCRATCH_WORDS, np.uint32)
    native.kernel("permute")(
        address_of(positions), len(positions), size, rows, columns, address_of(keys), address_of(scratch)
    )
    return positions
