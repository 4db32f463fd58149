"""A source made of several, end to end."""

import hashlib
from collections.abc import Iterator, Sequence

import numpy as np

from imfeed.core.errors import DataError
from imfeed.core.ndarrays import Array, Integers, Shape
from imfeed.data.annotations import Annotations
from imfeed.data.pixels import Pixels
from imfeed.data.sources.source import Source
from imfeed.io.storage.cache import Origin


class JoinedSource(Source):
    def __init__(self, parts: Sequence[Source]) -> None:
        if len({part.channels for part in parts}) > 1:
            raise ValueError(f"Data sets with {[part.channels for part in parts]} channels cannot be joined.")
        super().__init__(Annotations(None, _shared_classes(parts), _shared_columns(parts)))
        self._parts = parts
        self.skip_errors = any(part.skip_errors for part in parts)  # `pass_over` leaves each sample to its own part
        self.starts: Integers = np.cumsum([0, *map(len, parts)], dtype=np.int64)
        self._stored_shape = _only({part.stored_shape for part in parts})

    def __len__(self) -> int:
        return int(self.starts[-1])

    @property
    def channels(self) -> int:
        return self._parts[0].channels

    @property
    def labels(self) -> Integers | None:
        return None if all(part.labels is None for part in self._parts) else self.labels_of(np.arange(len(self)))

    @property
    def stored_shape(self) -> Shape | None:
        return self._stored_shape

    def _grouped(self, ids: Integers) -> Iterator[tuple[Source, Integers, Integers]]:
        """Each part that holds some of the samples, with its own ids for them and their places among `ids`."""
        owners = np.searchsorted(self.starts, ids, side="right") - 1
        for owner in np.flatnonzero(np.bincount(owners)).tolist():
            places = np.flatnonzero(owners == owner)
            yield self._parts[owner], ids[places] - self.starts[owner], places

    def is_ready(self, ids: Integers) -> bool:
        return all(part.is_ready(own) for part, own, _ in self._grouped(ids))

    @property
    def samples_in_a_task(self) -> int:
        return min(part.samples_in_a_task for part in self._parts)

    def read(self, ids: Integers) -> Pixels:
        return Pixels.merged([(part.read(own), places) for part, own, places in self._grouped(ids)])

    def common_shape(self, ids: Integers) -> Shape | None:
        return self._stored_shape or _only({part.common_shape(own) for part, own, _ in self._grouped(ids)})

    def expected_shape(self, ids: Integers) -> Shape | None:
        return self._stored_shape or _only({part.expected_shape(own) for part, own, _ in self._grouped(ids)})

    def stored_channels(self, ids: Integers) -> Integers:
        counts = np.empty(len(ids), np.int64)
        for part, own, places in self._grouped(ids):
            counts[places] = part.stored_channels(own)
        return counts

    def labels_of(self, ids: Integers) -> Integers:
        labels = np.empty(len(ids), np.int64)
        for part, own, places in self._grouped(ids):
            labels[places] = part.labels_of(own)
        return labels

    def describe(self, sample: int) -> str:
        part, own, _ = next(self._grouped(np.array([sample])))
        return part.describe(int(own[0]))

    def pass_over(self, sample: int, error: DataError) -> None:
        part, own, _ = next(self._grouped(np.array([sample])))
        part.pass_over(int(own[0]), error)
        self.skipped[sample] = str(error)

    def check_unchanged(self) -> None:
        for part in self._parts:
            part.check_unchanged()

    def origin(self) -> Origin | None:
        origins = [origin for part in self._parts if (origin := part.origin())]
        subject = " + ".join(origin.subject for origin in origins)
        return Origin(subject, [origin.version for origin in origins]) if len(origins) == len(self._parts) else None

    def fingerprint(self) -> bytes:
        return hashlib.sha256(b"".join(part.fingerprint() for part in self._parts)).digest()


def _only(shapes: set[Shape | None]) -> Shape | None:
    return shapes.pop() if len(shapes) == 1 else None


def _shared_classes(parts: Sequence[Source]) -> tuple[str, ...] | None:
    named = list(dict.fromkeys(part.classes for part in parts if part.classes is not None))
    if len(named) > 1:
        raise ValueError(
            f"Data sets with different classes cannot be joined, since a label would mean two things: one has "
            f"{len(named[0])} classes starting {named[0][:3]}, another {len(named[1])} starting {named[1][:3]}."
        )
    if not named:
        return None
    for part in parts:
        labels = part.labels if part.classes is None else None
        if labels is not None and labels.max(initial=0) >= len(named[0]):
            raise ValueError(f"One data set has {len(named[0])} classes, but another has the label {labels.max()}.")
    return named[0]


def _shared_columns(parts: Sequence[Source]) -> dict[str, Array]:
    def matches(part: Source, name: str, column: Array) -> bool:
        return name in part.columns and part.columns[name].shape[1:] == column.shape[1:]

    return {
        name: np.concatenate([part.columns[name] for part in parts])
        for name, column in parts[0].columns.items()
        if all(matches(part, name, column) for part in parts)
    }
