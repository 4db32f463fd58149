"""The mapping from split name to data set, scene or loader that users are given."""

from collections.abc import Callable, Iterator, Mapping
from typing import TypeVar

from imfeed.core.errors import warn
from imfeed.data.split_names import canonical, in_usual_order

_Split = TypeVar("_Split")


class _NoSuchSplit(KeyError, ValueError):
    """A missing key to a mapping, and a wrong argument to `load`."""

    def __str__(self) -> str:
        return str(self.args[0])


class Splits(Mapping[str, _Split]):
    """Data sets, scenes or loaders by split name. Each is opened when it is first asked for."""

    def __init__(
        self, openers: Mapping[str, Callable[[], _Split]], how_to_split: str, unfetched: Callable[[], list[str]] = list
    ) -> None:
        self._openers = {name: openers[name] for name in in_usual_order(list(openers))}
        self._opened: dict[str, _Split] = {}
        self._how_to_split = how_to_split
        self._unfetched = unfetched

    def __getitem__(self, split: str) -> _Split:
        if split not in self:
            hint = f" To make one, {self._how_to_split}." if "train" in self else ""
            raise _NoSuchSplit(f"There is no split {split!r}. The data has {', '.join(map(repr, self))}.{hint}")
        name = canonical(split)
        if name not in self._opened:
            self._opened[name] = self._openers[name]()
        return self._opened[name]

    def __contains__(self, split: object) -> bool:
        return isinstance(split, str) and canonical(split) in self._openers

    def __iter__(self) -> Iterator[str]:
        return iter(self._openers)

    def __len__(self) -> int:
        return len(self._openers)

    def __repr__(self) -> str:
        return f"<imfeed splits: {', '.join(self)}>"


def unfetched_in(data: Mapping[str, object]) -> Callable[[], list[str]]:
    """What lists the large splits that are downloaded only when they are used, and have not been yet."""
    return data._unfetched if isinstance(data, Splits) else list


def splits_at_hand(data: Mapping[str, object]) -> list[str]:
    """Those to go through when none was named. That is no reason to download a gigabyte."""
    unfetched = unfetched_in(data)()
    for split in unfetched:
        warn(
            f"The split {split!r} has not been downloaded, and is left out. "
            f"To fetch it, run `imfeed download` with --split {split}."
        )
    return [split for split in data if split not in unfetched]
