"""A keyed permutation of 0..n-1 that can be evaluated anywhere, with no table.

It is a Feistel network over a grid of rows × columns cells, the smallest near-square one that holds n. A result
beyond n is sent through again, which keeps the map a bijection for every n.
"""

import numpy as np

from imfeed.runtime.kernels.memory import helper, int64_at, uint32_at

ROUND_PAIRS = 4
BLOCK = 256


@helper
def _stir(value: np.uint32, other: np.uint32, key: np.uint32, radix: np.uint32) -> np.uint32:
    """`value` plus a hash of `other`, modulo `radix`. Every step stays within 32 bits, so that it vectorises."""
    mixed = np.uint32(np.uint32(other ^ key) * np.uint32(0x9E3779B1))
    mixed = np.uint32(np.uint32(mixed ^ (mixed >> np.uint32(15))) * np.uint32(0x85EBCA6B))
    mixed = np.uint32(mixed ^ (mixed >> np.uint32(13)))
    total = np.uint32(value + np.uint32((np.uint64(mixed) * np.uint64(radix)) >> np.uint64(32)))
    return min(total, np.uint32(total - radix))


def permute(places: int, count: int, size: int, rows: int, columns: int, keys: int, scratch: int) -> int:
    """Replace `count` int64 indices by their permuted values.

    `keys` holds 2 × ROUND_PAIRS uint32 values, and `scratch` 2 × BLOCK.
    """
    key, ys, xs = uint32_at(keys), uint32_at(scratch), uint32_at(scratch + 4 * BLOCK)
    height, width = np.uint32(rows), np.uint32(columns)
    for first in range(0, count, BLOCK):
        block, length = int64_at(places + 8 * first), min(BLOCK, count - first)
        for i in range(length):
            ys[i], xs[i] = divmod(np.uint64(block[i]), np.uint64(columns))
        for pair in range(ROUND_PAIRS):
            y_key, x_key = key[2 * pair], key[2 * pair + 1]
            for i in range(length):
                ys[i] = _stir(ys[i], xs[i], y_key, height)
                xs[i] = _stir(xs[i], ys[i], x_key, width)
        for i in range(length):
            y, x = ys[i], xs[i]
            while np.int64(y) * columns + np.int64(x) >= size:
                for pair in range(ROUND_PAIRS):
                    y = _stir(y, x, key[2 * pair], height)
                    x = _stir(x, y, key[2 * pair + 1], width)
            block[i] = np.int64(y) * columns + np.int64(x)
    return 0
