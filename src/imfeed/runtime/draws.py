"""Randomness as a pure function of names and counters.

Every number here is part of the promise that a seed gives the same order and draws in every release. Golden values in
the tests pin them.
"""

import hashlib
from collections import Counter
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from imfeed.core.ndarrays import Array, Flags, Integers, address_of
from imfeed.runtime import native

Keys: TypeAlias = NDArray[np.uint64]

_GOLDEN = 0x9E3779B97F4A7C15
_GAMMA_TRIES = 6


def key(*parts: int | str) -> np.uint64:
    """One key from a few names and numbers. They are hashed, not added, so (0, 1) and (1, 0) have nothing in common."""
    digest = hashlib.blake2b("/".join(map(str, parts)).encode(), digest_size=8).digest()
    return np.uint64(int.from_bytes(digest, "little"))


def _scrambled(values: Array, factor: int, addend: int, dropped: int = 0) -> Keys:
    """A kernel, since a dozen NumPy passes for each draw would cost a tenth as much as rendering a small image."""
    values = np.ascontiguousarray(values, np.uint64 if values.dtype == np.uint64 else np.int64)
    results = np.empty(values.shape, np.uint64)
    if values.size:
        native.kernel("scramble")(values.size, address_of(results), address_of(values), factor, addend, dropped)
    return results


def keys_for(counters: Integers | Keys, base: np.uint64) -> Keys:
    """A distinct key for each counter."""
    return _scrambled(counters, _GOLDEN, int(base))


def sample_keys(seed: int, epoch: int, ids: Integers, repeats: Integers | None = None) -> Keys:
    """A key for each sample. `repeats` tells apart the times that one sample occurs in the epoch."""
    keys = keys_for(ids, key("sample", seed, epoch))
    if repeats is not None:
        keys += _scrambled(repeats, _GOLDEN, 0)  # adds nothing for a first occurrence
    return keys


def shuffled(count: int, *parts: int | str) -> Integers:
    """A permutation of 0..count-1. The keys are distinct, so it does not depend on how NumPy sorts."""
    return np.argsort(keys_for(np.arange(count, dtype=np.int64), key(*parts))).astype(np.int64, copy=False)


class Draws:
    """One transform's random numbers, one for each sample. Each slot is an independent stream."""

    def __init__(self, keys: Keys, name: str, occurrence: int, seen: Counter[str] | None = None) -> None:
        self._keys = keys
        self._name = (name, occurrence)
        self._seen = Counter() if seen is None else seen

    def of_next(self, name: str) -> "Draws":
        """The draws of the next transform of this name, counted through the whole list and its containers."""
        self._seen[name] += 1
        return Draws(self._keys, name, self._seen[name] - 1, self._seen)

    def of_part(self, number: int) -> "Draws":
        """Independent draws, for one of the like parts of a transform."""
        return Draws(self._keys, f"{self._name[0]}/part {number}", self._name[1])

    def of_samples(self, places: Integers) -> "Draws":
        """The same draws, for only some of the samples."""
        return Draws(self._keys[places], *self._name)

    def __len__(self) -> int:
        return len(self._keys)

    def _bits(self, slot: int, count: int) -> Integers:
        return _scrambled(self._keys, 1, int(key("draw", *self._name, slot)), 64 - count).view(np.int64)

    def uniform(self, slot: int, low: float = 0.0, high: float = 1.0) -> NDArray[np.float64]:
        return low + self._bits(slot, 53) * (2.0**-53 * (high - low))

    def uniforms(self, slot: int, count: int, low: float = 0.0, high: float = 1.0) -> NDArray[np.float64]:
        """`count` rows of independent draws."""
        rows = keys_for(np.arange(count), key("draws", *self._name, slot))
        bits = _scrambled(self._keys + rows[:, np.newaxis], 1, 0, 11).view(np.int64)
        return low + bits * (2.0**-53 * (high - low))

    def below(self, slot: int, bound: int | Integers) -> Integers:
        """Whole numbers on 0..bound-1, for bounds below 2**31."""
        values = self._bits(slot, 32)
        values *= bound
        values >>= 32
        return values

    def seeds(self, slot: int) -> list[int]:
        """A seed for a generator of each sample's own."""
        seeds: list[int] = self.words(slot).tolist()
        return seeds

    def symmetric_beta(self, slot: int, alpha: float) -> NDArray[np.float64]:
        """Draws from Beta(alpha, alpha), as X / (X + Y) for two gamma variates."""
        difference = self._log_gamma(f"{slot}a", alpha) - self._log_gamma(f"{slot}b", alpha)
        return 0.5 + 0.5 * np.tanh(difference / 2)

    def symmetric_dirichlet(self, slot: int, alpha: float, count: int) -> NDArray[np.float64]:
        """`count` rows of shares that add up to 1 for each sample."""
        logs = np.array([self._log_gamma(f"{slot}/{row}", alpha) for row in range(count)])
        gammas: NDArray[np.float64] = np.exp(logs - logs.max(axis=0))
        gammas /= gammas.sum(axis=0)
        return gammas

    def normal(self, slot: int) -> NDArray[np.float64]:
        radius, angle = self.uniforms(slot, 2)
        values: NDArray[np.float64] = np.sqrt(-2 * np.log1p(-radius)) * np.cos(2 * np.pi * angle)
        return values

    def _log_gamma(self, slot: str, alpha: float) -> NDArray[np.float64]:
        """Marsaglia and Tsang's method for alpha + 1, scaled down to alpha. A try fails less than once in twenty."""
        own = Draws(self._keys, f"{self._name[0]}/{slot}", self._name[1])
        radius, angle, test = (own.uniforms(stream, _GAMMA_TRIES) for stream in range(3))
        normal, d = np.sqrt(-2 * np.log1p(-radius)) * np.cos(2 * np.pi * angle), alpha + 2 / 3
        log_cube = 3 * np.log(np.maximum(1 + normal / np.sqrt(9 * d), 1e-100))
        accepted = np.log1p(-test) < normal**2 / 2 + d * (1 - np.exp(log_cube) + log_cube)
        logs: NDArray[np.float64] = log_cube[accepted.argmax(axis=0), np.arange(len(self))]
        return logs + np.log1p(-own.uniform(3)) / alpha

    def words(self, slot: int) -> Integers:
        """Whole numbers of 63 bits."""
        return self._bits(slot, 63)

    def chance(self, slot: int, probability: float) -> Flags:
        return self._bits(slot, 53) < round(probability * 2**53)
