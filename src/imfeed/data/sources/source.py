"""What every source provides."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from imfeed.core.errors import DataError, warn
from imfeed.core.ndarrays import Array, Integers, Shape
from imfeed.data.annotations import NO_LABEL, Annotations
from imfeed.data.pixels import Pixels
from imfeed.io.storage.cache import Origin


class Begun(NamedTuple):
    """Pixels whose sizes are known, but whose memory may not be filled yet."""

    pixels: Pixels
    finish: Callable[[Sequence[int]], None]
    """Fills each image from the top, with at least the given number of rows."""


class Source(ABC):
    """Samples by id, from 0. Callers pass only ids in range, as non-empty int64 arrays. Any thread may read."""

    skip_errors = False
    """Whether a sample whose `read` raises DataError may be passed over. See `imfeed.data.sources.skipping`."""

    def __init__(self, annotations: Annotations) -> None:
        self._annotations = annotations
        self.skipped: dict[int, str] = {}
        """Why each sample that was passed over could not be read."""

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    @abstractmethod
    def channels(self) -> int: ...

    @property
    def labels(self) -> Integers | None:
        return self._annotations.labels

    @property
    def classes(self) -> tuple[str, ...] | None:
        return self._annotations.classes

    @property
    def columns(self) -> Mapping[str, Array]:
        return self._annotations.columns

    @property
    def stored_shape(self) -> Shape | None:
        """The shape of every sample, where that is known without reading any."""
        return None

    def is_ready(self, ids: Integers) -> bool:
        """Whether reading these samples is mere arithmetic, with nothing to decode or verify. If so it cannot fail."""
        return False

    @property
    def samples_in_a_task(self) -> int:
        """How many samples that are not ready a thread should read in one go: some milliseconds' worth."""
        return 8

    @abstractmethod
    def read(self, ids: Integers) -> Pixels: ...

    def begin_reading(self, ids: Integers) -> Begun | None:
        """For a source that gains from knowing the crops. None if it does not, or if a sample is bad: then `read`."""
        return None

    def common_shape(self, ids: Integers) -> Shape | None:
        """The shape that these samples share, or None. It may take reading them all."""
        if self.stored_shape or not len(ids):
            return self.stored_shape
        sizes: set[tuple[int, int]] = set()
        for part in in_parts(ids, 16):
            sizes.update((height, width) for height, width, *_ in self.read(part).layouts.tolist())
            if len(sizes) > 1:
                return None
        return (*sizes.pop(), self.channels)

    def expected_shape(self, ids: Integers) -> Shape | None:
        """Like `common_shape`, but it may be a guess where certainty costs a pass over all pixels."""
        return self.common_shape(ids)

    def stored_channels(self, ids: Integers) -> Integers:
        """How many channels each of these readable samples has in its file, before decoding evens them."""
        return np.full(len(ids), self.channels, np.int64)

    def labels_of(self, ids: Integers) -> Integers:
        labels = self.labels
        return np.full(len(ids), NO_LABEL, np.int64) if labels is None else labels.take(ids)

    def describe(self, sample: int) -> str:
        """How an error message names a sample."""
        return f"sample {sample}"

    def pass_over(self, sample: int, error: DataError) -> None:
        """Report a bad sample, once, or raise its error if skipping was not asked for."""
        if not self.skip_errors:
            raise error
        if sample not in self.skipped:
            self.skipped[sample] = str(error)
            warn(f"Skipped a sample ({len(self.skipped)} so far): {error}")

    def check_unchanged(self) -> None:
        """Raise DataError if a file was rewritten beneath the source."""
        return

    def origin(self) -> Origin | None:
        """What a cache knows the samples by, from one run to the next. None where a change could not be noticed."""
        return None

    def fingerprint(self) -> bytes:
        """Equal for the same samples in the same order, wherever the files lie. Saved loader states hold it."""
        digest = hashlib.sha256(str(len(self)).encode())
        if len(self):
            probes = spread(len(self), 16)
            for image in self.read(probes).images():
                digest.update(repr(image.shape).encode() + image.tobytes())
            digest.update(self.labels_of(probes).astype("<i8").tobytes())
        return digest.digest()


def spread(count: int, most: int) -> Integers:
    """Up to `most` numbers, evenly spaced over 0..count-1."""
    taken = min(count, most)
    return np.arange(taken, dtype=np.int64) * (count - 1) // max(taken - 1, 1)


def in_parts(ids: Integers, size: int) -> Iterator[Integers]:
    return (ids[start : start + size] for start in range(0, len(ids), size))


def task_size(fitting: int, most: int) -> int:
    """A power of two, so that the usual batch sizes divide into equal tasks."""
    return 1 << min(max(fitting, 1), most).bit_length() - 1
