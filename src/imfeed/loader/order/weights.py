"""Weighted sampling: each place of an epoch draws its sample independently, with replacement."""

import hashlib
from typing import Any

import numpy as np

from imfeed.core.arguments import one_of
from imfeed.core.ndarrays import Array, Integers, to_numpy
from imfeed.data import Dataset
from imfeed.data.stratifying import Strata
from imfeed.runtime.draws import Draws, key, keys_for


class Weights:
    def __init__(self, weights: Any, dataset: Dataset) -> None:
        values = _balanced(weights, dataset) if isinstance(weights, str) else _checked(weights, len(dataset))
        self._ends = np.cumsum(values / values.max())
        self._ends /= self._ends[-1]
        self.fingerprint = hashlib.sha256(self._ends.astype("<f8").tobytes()).hexdigest()[:8]

    def drawable(self) -> Integers:
        """The positions that can be drawn at all."""
        return np.flatnonzero(np.diff(self._ends, prepend=0))

    def positions(self, places: Integers, seed: int, epoch: int) -> Integers:
        draws = Draws(keys_for(places, key("weights", seed, epoch)), "weights", 0)
        return np.searchsorted(self._ends, draws.uniform(0), side="right").astype(np.int64, copy=False)


def _balanced(name: str, dataset: Dataset) -> Array:
    one_of("weights, as a word,", name, ("balanced",))
    kind = dataset._fields.label.kind
    if dataset.labels is None or (kind == "class" and dataset.labels.min() < 0):
        raise ValueError('weights="balanced" needs a label for every sample. Drop those without, or give numbers.')
    # As if a class, tag or range of values were drawn first, and then one of its samples.
    strata = Strata.of(dataset.labels, kind, equal_widths=True)
    _, numbers, counts = np.unique(strata.numbers, return_inverse=True, return_counts=True)
    return np.bincount(strata.positions, 1 / counts[numbers])


def _checked(weights: Any, count: int) -> Array:
    try:
        values = to_numpy(weights)
    except ValueError:
        raise ValueError("weights holds lists of unequal lengths. Give one number for each position.") from None
    if values.dtype.kind not in "buif":
        raise TypeError(f'weights must be numbers or "balanced", but are {values.dtype}.')
    if values.shape != (count,):
        raise ValueError(
            f"weights has shape {values.shape}, but the data set has {count} samples. Give one weight for each "
            "position; from weights for each class, that is class_weights[dataset.labels]."
        )
    wrong = ~np.isfinite(values) | (values < 0)
    if wrong.any():
        raise ValueError(f"weights[{wrong.argmax()}] is {values[wrong.argmax()]}, but must be finite and not negative.")
    if not values.any():
        raise ValueError("All weights are 0, so no sample can be drawn.")
    return values.astype(np.float64)
