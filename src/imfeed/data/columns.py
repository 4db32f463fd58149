"""One field's values in one source, by id. They are read when they are first needed."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from imfeed.core.ndarrays import Array, Integers, spread
from imfeed.data.annotations import NO_LABEL


@dataclass(frozen=True)
class Column(ABC):
    count: int

    def __len__(self) -> int:
        return self.count

    @abstractmethod
    def take(self, ids: Integers) -> Array:
        """A new array with a row for each id. Without ids, it still has the dtype and the shape of a row."""

    def whole(self) -> Array:
        return self.take(np.arange(self.count))

    def has_labels(self) -> bool:
        """For a column of labels: false where the data has none at all."""
        return True


@dataclass(frozen=True)
class StoredColumn(Column):
    table: Mapping[str, Array]
    name: str
    check: Callable[[Integers], None] | None = None
    """Raises DataError if the values of some of these ids are unknown."""

    def take(self, ids: Integers) -> Array:
        if self.check:
            self.check(ids)
        values = self.table[self.name].take(ids, axis=0)
        return values if values.dtype.isnative else values.astype(values.dtype.newbyteorder())


@dataclass(frozen=True)
class ComputedColumn(Column):
    compute: Callable[[Integers], Array]

    def take(self, ids: Integers) -> Array:
        return self.compute(ids)

    def has_labels(self) -> bool:
        return bool((self.take(spread(self.count, 16)) != NO_LABEL).any() or (self.whole() != NO_LABEL).any())


@dataclass(frozen=True)
class DrawnTexts(Column):
    """One of each sample's several texts, such as captions. A loader draws it, and otherwise it is the first."""

    texts: Callable[[Integers], Array]
    """Gives an object array with a list of str for each id."""

    def take(self, ids: Integers) -> Array:
        return self.drawn(ids, np.zeros(len(ids)))

    def drawn(self, ids: Integers, draws: Array) -> Array:
        """`draws` are uniform on 0..1. A sample with no text gives an empty one."""
        each = zip(self.texts(ids), draws.tolist(), strict=True)
        return np.fromiter((own[int(draw * len(own))] if own else "" for own, draw in each), object, len(ids))


def no_labels(ids: Integers) -> Integers:
    return np.full(len(ids), NO_LABEL, np.int64)
