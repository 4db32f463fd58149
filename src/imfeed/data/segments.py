"""Several sequences end to end, numbered as one."""

from collections.abc import Callable, Iterable, Iterator, Sized
from typing import Generic, TypeVar

import numpy as np

from imfeed.core.ndarrays import Array, Integers

_Part = TypeVar("_Part", bound=Sized, covariant=True)


class Segments(Generic[_Part]):
    """With `starts`, the parts begin at those ascending numbers, and the numbers between parts are never used."""

    def __init__(self, parts: Iterable[_Part], starts: Integers | None = None) -> None:
        self.parts = tuple(parts)
        self._starts = np.cumsum([0, *map(len, self.parts)], dtype=np.int64)
        if starts is not None:
            self._starts = np.append(starts, starts[-1] + len(self.parts[-1]))
        self.is_one_part = len(self.parts) == 1 and not self._starts[0]
        """Whether one part has all the items, under its own numbers."""

    @property
    def starts(self) -> Integers:
        return self._starts[:-1]

    def __len__(self) -> int:
        return int(self._starts[-1])

    def locate(self, number: int) -> tuple[_Part, int]:
        """The part that holds one item, and its own number for it."""
        owner = int(self._starts.searchsorted(number, "right")) - 1
        return self.parts[owner], number - int(self._starts[owner])

    def route(self, numbers: Integers) -> Iterator[tuple[_Part, Integers, Integers]]:
        """Each part that holds some of the items, with its own numbers for them and their places among `numbers`."""
        owners = self._starts.searchsorted(numbers, "right") - 1
        # NumPy sorts narrow integers in linear time.
        order, end = np.argsort(owners.astype(np.min_scalar_type(len(self.parts))), kind="stable"), 0
        for owner, count in enumerate(np.bincount(owners).tolist()):
            if count:
                places, end = order[end : end + count], end + count
                yield self.parts[owner], numbers[places] - self._starts[owner], places

    def gather(self, numbers: Integers, read: Callable[[_Part, Integers], Array]) -> Array:
        """The rows that `read` gives for each part's share of the items, in the order of `numbers`."""
        if self.is_one_part:
            return read(self.parts[0], numbers)
        if not len(numbers):
            return np.concatenate([read(part, numbers) for part in self.parts])
        rows, places = zip(*((read(part, own), places) for part, own, places in self.route(numbers)), strict=True)
        joined = np.concatenate(rows)
        result = np.empty_like(joined)
        result[np.concatenate(places)] = joined
        return result
