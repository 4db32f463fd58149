"""How the places of an epoch are dealt into steps and among ranks. It is arithmetic alone."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from imfeed.core.ndarrays import Flags, Integers


class Steps(NamedTuple):
    """Some consecutive steps of one rank, all of one size."""

    size: int
    places: Integers
    """The places in the epoch's order, step after step."""
    real: Flags | None
    """False for padding. None where there is none."""
    delivered: list[int]
    """After each step, how many samples of the epoch all ranks together have had."""
    starts: Integers
    """The same before each step."""
    partners: Flags | None = None
    """For one step in which more than the first place is only a partner: which are."""


@dataclass(frozen=True)
class Schedule:
    """What is dealt next depends only on how many samples remain, so an epoch resumes anywhere, on any world size.

    Rank r takes the r-th part of each global batch. A short last batch is dealt evenly. If that would leave a rank
    empty, it is evened out with the step before.
    """

    total: int
    batch_size: int
    drop_last: bool
    pad_last: bool
    rank: int = 0
    world_size: int = 1
    start: int = 0
    least_tail: int = 0
    """Unless it is 0, the last step has one size on all ranks, at least this. Repeats end its global batch."""
    with_partner: bool = False
    """Each step begins with an extra place: the one before its first in the global batch, cyclically."""
    lanes: int = 1
    """Places go round the lanes, and a global batch is sorted by lane before it is dealt. Partners share a lane."""

    @property
    def global_size(self) -> int:
        return self.batch_size * self.world_size

    def _layout(self) -> tuple[int, list[int]]:
        """The number of full global batches, and the sizes of the short ones after them."""
        full, tail = divmod(self.total - self.start, self.global_size)
        if self.drop_last or not tail:
            return full, []
        if self.pad_last or self.least_tail or tail >= self.world_size:
            return full, [tail]
        if full and self.batch_size > 1:
            both = self.global_size + tail
            return full - 1, [both - both // 2, both // 2]
        raise ValueError(
            f"{self.total - self.start} samples cannot be dealt to {self.world_size} ranks in batches of "
            f"{self.batch_size} without leaving a rank empty. Pass drop_last=True, or pad_last=True with 'mask' among "
            "the fields."
        )

    @property
    def real_in_even_tail(self) -> int:
        """The samples of a last step that `least_tail` has filled up, or 0."""
        return sum(self._layout()[1]) if self.least_tail else 0

    def delivered_after(self, steps: int) -> int:
        return self.steps(steps - 1, 1).delivered[0] if steps else self.start

    def __len__(self) -> int:
        full, short = self._layout()
        return full + len(short)

    @property
    def full_steps(self) -> int:
        return self._layout()[0]

    def by_lane(self, starts: Integers, size: int) -> Integers:
        """For global batches that start at these places, how far from the start each of their samples stands."""
        phases, rows = np.unique(starts % self.lanes, return_inverse=True)
        return np.argsort((phases[:, np.newaxis] + np.arange(size)) % self.lanes, kind="stable")[rows]

    def global_sizes(self) -> list[int]:
        """The sizes that global batches come in, padding included."""
        full, short = self._layout()
        return [self.global_size] if self.pad_last else [self.global_size] * bool(full) + short

    def steps(self, first: int, most: int) -> Steps:
        """Up to `most` steps from step `first`: as many as have the same size."""
        full, short = self._layout()
        most = 1 if self.with_partner and self.lanes > 1 else most  # steps may differ in their number of partners
        if first < full:
            size, count = self.global_size, self.batch_size
            own = self.rank * count
            starts = self.start + size * np.arange(first, min(first + most, full), dtype=np.int64)
        else:
            size = short[first - full]
            share, extra = divmod(size, self.world_size)
            own, count = self.rank * share + min(self.rank, extra), share + (self.rank < extra)
            if self.least_tail:
                count = max(share + (extra > 0), self.least_tail)
                own = self.rank * count
            starts = np.array([self.start + full * self.global_size + sum(short[: first - full])], np.int64)
        # Padding repeats real samples, so that a model sees nothing strange and every label is valid.
        slots = np.arange(-self.with_partner, self.batch_size if self.pad_last else count, dtype=np.int64)
        real = slots < count if self.pad_last and first >= full else None
        if self.least_tail and first >= full:
            real = own + slots < size
        if self.lanes > 1:  # and it keeps to the rank's own lanes
            return self._in_lanes(starts, size, (own + slots % max(count, 1)) % size, real)
        places = starts[:, np.newaxis] + (own + slots) % size
        return Steps(len(slots), places.ravel(), real, (starts + size).tolist(), starts)

    def _in_lanes(self, starts: Integers, size: int, slots: Integers, real: Flags | None) -> Steps:
        """`slots` count through a global batch once it is sorted."""
        places, delivered = starts[:, np.newaxis] + self.by_lane(starts, size)[:, slots], (starts + size).tolist()
        if not self.with_partner:
            return Steps(len(slots), places.ravel(), real, delivered, starts)
        own, end = places[0, 1:], delivered[0]
        before = np.where(own - self.lanes >= starts[0], own - self.lanes, end - 1 - (end - 1 - own) % self.lanes)
        gaps = np.flatnonzero(np.append(True, before[1:] != own[:-1]))
        partners = np.insert(np.zeros(len(own), bool), gaps, True)
        real = None if real is None else np.insert(real[1:], gaps, True)
        return Steps(len(partners), np.insert(own, gaps, before[gaps]), real, delivered, starts, partners)
