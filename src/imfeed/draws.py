"""Randomness as a pure function of names and counters.

Every number here is part of the promise that a seed gives the same order and draws in every release. Golden values in
the tests pin them.
"""

import hashlib
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from imfeed.arrays import Flags, Integers

Keys: TypeAlias = NDArray[np.uint64]

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def key(*parts: int | str) -> np.uint64:
    """One key from a few names and numbers. They are hashed, not added, so (0, 1) and (1, 0) have nothing in common."""
    digest = hashlib.blake2b("/".join(map(str, parts)).encode(), digest_size=8).digest()
    return np.uint64(int.from_bytes(digest, "little"))


def _scramble(values: Keys) -> Keys:
    """SplitMix64's finaliser, in place: a bijection in which every bit affects every other."""
    values ^= values >> np.uint64(30)
    values *= np.uint64(0xBF58476D1CE4E5B9)
    values ^= values >> np.uint64(27)
    values *= np.uint64(0x94D049BB133111EB)
    values ^= values >> np.uint64(31)
    return values


def keys_for(counters: Integers, base: np.uint64) -> Keys:
    """A distinct key for each counter."""
    return _scramble(counters.view(np.uint64) * _GOLDEN + base)


def sample_keys(seed: int, epoch: int, ids: Integers, repeats: Integers | None = None) -> Keys:
    """A key for each sample. `repeats` tells apart the times that one sample occurs in the epoch."""
    keys = keys_for(ids, key("sample", seed, epoch))
    if repeats is not None:
        keys += _scramble(repeats.view(np.uint64) * _GOLDEN)  # adds nothing for a first occurrence
    return keys


def shuffled(count: int, *parts: int | str) -> Integers:
    """A permutation of 0..count-1. The keys are distinct, so it does not depend on how NumPy sorts."""
    return np.argsort(keys_for(np.arange(count, dtype=np.int64), key(*parts))).astype(np.int64, copy=False)


class Draws:
    """One transform's random numbers, one for each sample. Each slot is an independent stream."""

    def __init__(self, keys: Keys, name: str, occurrence: int) -> None:
        self._keys = keys
        self._name = (name, occurrence)

    def __len__(self) -> int:
        return len(self._keys)

    def _bits(self, slot: int) -> Keys:
        return _scramble(self._keys ^ key("draw", *self._name, slot))

    def uniform(self, slot: int, low: float = 0.0, high: float = 1.0) -> NDArray[np.float64]:
        unit = (self._bits(slot) >> np.uint64(11)).view(np.int64) * 2.0**-53
        return low + unit * (high - low)

    def below(self, slot: int, bound: int | Integers) -> Integers:
        """Whole numbers on 0..bound-1, for bounds below 2**31."""
        return ((self._bits(slot) >> np.uint64(32)).view(np.int64) * bound) >> 32

    def chance(self, slot: int, probability: float) -> Flags:
        return (self._bits(slot) >> np.uint64(11)).view(np.int64) < round(probability * 2**53)
