"""An epoch's order with buckets: each global batch holds samples of one bucket, and only the last may be short.

It takes no logarithms, since their last bit differs between machines, and all ranks must find the same order.
"""

import hashlib
from typing import NamedTuple

import numpy as np

from imfeed.core.ndarrays import Array, Integers
from imfeed.runtime.draws import shuffled

_COST_UNITS = 64


class EpochOrder(NamedTuple):
    positions: Integers
    """The position in the data set for each place."""
    buckets: Integers
    """The bucket of each global batch."""


class Aspects:
    """`sizes` has a row of height and width for each position, and `buckets` for each bucket, the narrowest first."""

    def __init__(self, sizes: Integers, buckets: Integers) -> None:
        ratios, is_known = sizes[:, 1] / np.maximum(sizes[:, 0], 1), sizes[:, 0] > 0
        self._own = buckets[:, 1] / buckets[:, 0]
        if not is_known.all():  # these cannot be read, and so get stand-ins or raise
            ratios[~is_known] = np.median(ratios[is_known]) if is_known.any() else 1
        distinct, ranks = np.unique(ratios, return_inverse=True)
        self._ranks = ranks.astype(np.min_scalar_type(len(distinct)))  # NumPy sorts 16 bits in linear time
        self._ends = np.searchsorted(distinct, np.append(np.sqrt(self._own[:-1] * self._own[1:]), np.inf), "right")
        """The samples that are nearest to each bucket have ranks below its end."""
        digest = hashlib.sha256(ranks.astype("<i8").tobytes() + self._ends.astype("<i8").tobytes())
        self.fingerprint = digest.hexdigest()[:8]

    def order(self, positions: Integers, batch_size: int, shuffle_key: tuple[int, int] | None) -> EpochOrder:
        """Regroup an epoch's positions in global batches of this size. Within a bucket, they keep their order.

        Batches are shuffled by a seed and an epoch, or else come in the order of their first samples.
        """
        ranks, (full, tail) = self._ranks[positions], divmod(len(positions), batch_size)
        by_aspect = np.argsort(ranks, kind="stable")
        counts = np.diff(_cuts(np.searchsorted(ranks[by_aspect], self._ends), self._own, batch_size), prepend=0)
        numbers = np.arange(len(counts), dtype=np.min_scalar_type(len(counts)))
        assigned = np.empty(len(positions), numbers.dtype)
        assigned[by_aspect] = np.repeat(numbers, counts)
        places, last = np.argsort(assigned, kind="stable"), int((counts % batch_size).argmax())
        short = np.arange(-tail, 0) + counts[: last + 1].sum()
        batches = np.delete(places, short).reshape(full, batch_size)
        buckets = np.repeat(np.arange(len(counts)), counts // batch_size)
        turns = shuffled(full, "buckets", *shuffle_key) if shuffle_key else np.argsort(batches[:, 0])
        if tail and full:
            # Too few to go round the ranks, the tail joins the batch before it. That is of the nearest bucket there is.
            nearest = full - 1 - _distances(self._own, last)[buckets[turns[::-1]]].argmin()
            turns = np.append(np.delete(turns, nearest), turns[nearest])
        places = np.append(batches[turns], places[short])
        return EpochOrder(positions[places], np.append(buckets[turns], np.full(min(tail, 1), last)))


def _distances(aspects: Array, bucket: int) -> Integers:
    """How much more of an image is cut off in each bucket than in this one, as whole numbers."""
    ratios = np.maximum(aspects / aspects[bucket], aspects[bucket] / aspects)
    return np.asarray(np.ceil(np.minimum(ratios - 1, 1000) * _COST_UNITS), np.int64)


def _cuts(ends: Integers, aspects: Array, batch_size: int) -> Integers:
    """Where each bucket ends among the samples sorted by aspect, if those that are nearest to it end at `ends`.

    Each end moves down or up to a whole number of batches, and one bucket also takes the tail. Of all such choices,
    this finds the one that moves the fewest samples the least far.
    """
    counts, numbers = np.diff(ends, prepend=0), np.arange(len(ends))
    full, tail = divmod(int(ends[-1]), batch_size)
    tails = np.array([0, 0, tail, tail])  # whether a cut comes after the tail's bucket
    choices = np.clip((ends[:, np.newaxis] - tails) // batch_size + [0, 1, 0, 1], 0, full) * batch_size + tails
    choices[-1], costs, before, came_from = ends[-1], np.where(tails, np.inf, 0), np.zeros(4, np.int64), []
    for bucket, cuts in enumerate(choices):
        # Past a neighbour is the last resort.
        prices = _distances(aspects, bucket) * np.where(np.abs(numbers - bucket) > 1, batch_size, 1)
        up_to = np.clip(np.stack([before, cuts])[..., np.newaxis] - (ends - counts), 0, counts) @ prices
        is_possible = (before[:, np.newaxis] <= cuts) & (tails[:, np.newaxis] <= tails)
        totals = np.where(is_possible, costs[:, np.newaxis] + (up_to[1] - up_to[0][:, np.newaxis]), np.inf)
        came_from.append(totals.argmin(axis=0))
        costs, before = totals.min(axis=0), cuts
    chosen = [3]
    for earlier in came_from[:0:-1]:
        chosen.append(earlier[chosen[-1]])
    return np.asarray(choices[numbers, chosen[::-1]])
