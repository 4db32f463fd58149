"""Columns that are costly to read, and often never used."""

from collections.abc import Callable, Collection, Iterator, Mapping

from imfeed.core.ndarrays import Array


class LazyColumns(Mapping[str, Array]):
    """`read` is called once for each name, when its column is first needed."""

    def __init__(self, names: Collection[str], read: Callable[[str], Array]) -> None:
        self._names, self._read = names, read
        self._values: dict[str, Array] = {}

    def __getitem__(self, name: str) -> Array:
        if name not in self._values:
            self._values[name] = self._read(name)
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)
