"""Which samples may stand in for one that `on_error="skip"` passes over."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from imfeed.core.ndarrays import Integers
from imfeed.data import Dataset

Candidates: TypeAlias = Callable[[int], Integers] | None
"""From a bad sample's position to the positions of its possible stand-ins. With None, all may serve."""


@dataclass(frozen=True)
class FromAmong:
    positions: Integers

    def __call__(self, _: int) -> Integers:
        return self.positions


@dataclass(frozen=True)
class FromItsShard:
    """No other shard is sure to be at hand, on every world size."""

    dataset: Dataset

    def __call__(self, position: int) -> Integers:
        ids, order, starts = self.dataset._ids, self.dataset._stored_order, self.dataset._reader.shard_starts()
        shard = int(starts.searchsorted(ids[position], "right")) - 1
        first, end = ids.searchsorted(starts[shard : shard + 2], sorter=order)
        return np.arange(first, end) if order is None else order[first:end]
