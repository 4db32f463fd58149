"""A source whose samples, or some of them, were decoded once and lie in a memory-mapped file."""

import hashlib
from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np

from imfeed.core.errors import DataError
from imfeed.core.ndarrays import Array, Integers, Shape, address_of
from imfeed.data.annotations import Annotations
from imfeed.data.pixels import Pixels
from imfeed.data.sources.decoded_file import DecodedFile, decoded_file, shrunk, shrunk_sizes
from imfeed.data.sources.scanning import scan
from imfeed.data.sources.skipping import read_valid
from imfeed.data.sources.source import Source, spread
from imfeed.io.storage.cache import Origin


def cached_source(source: Source, ids: Integers, max_side: int | None) -> Source:
    """The source itself where there is nothing to decode or shrink."""
    if not len(ids):
        return source
    source.check_unchanged()
    shape = source.stored_shape
    if shape and max_side and max(shape[:2]) <= max_side:
        max_side = None
    if max_side is None and (isinstance(source, CachedSource) or source.is_ready(ids)):
        return source
    if max_side is None and _only_verifies(source, ids):
        deque(scan(source, ids, lambda *_: None, "Checking records"), maxlen=0)
        return source
    return CachedSource(source, decoded_file(source, np.unique(ids), max_side))


def _only_verifies(source: Source, ids: Integers) -> bool:
    """Raw records are ready once their checksums have been seen, so a copy of them would gain nothing."""
    if source.stored_shape is None:
        return False
    probes = ids[spread(len(ids), 16)]
    valid = probes[read_valid(source, probes)[1]]
    return len(valid) > 0 and source.is_ready(valid)


class CachedSource(Source):
    """It keeps the ids of the source beneath it, which still serves the samples that the file lacks."""

    def __init__(self, inner: Source, file: DecodedFile) -> None:
        super().__init__(Annotations())
        self._inner, self._file, self._channels = inner, file, inner.channels
        self.skip_errors, self.skipped = inner.skip_errors, inner.skipped
        ids, offsets, heights, widths = file.rows.T
        self._slots = np.full(len(inner), -1, np.int64)
        self._slots[ids] = np.arange(len(ids))
        self._addresses = offsets + address_of(file.pixels)
        ones = np.ones_like(widths)
        self._layouts = np.stack([heights, widths, widths * self._channels, ones * self._channels, ones], axis=1)
        self._one_size = bool(len(ids) and (self._layouts == self._layouts[0]).all())

    def __len__(self) -> int:
        return len(self._slots)

    @property
    def channels(self) -> int:
        return self._channels

    @property
    def labels(self) -> Integers | None:
        return self._inner.labels

    @property
    def classes(self) -> tuple[str, ...] | None:
        return self._inner.classes

    @property
    def columns(self) -> Mapping[str, Array]:
        return self._inner.columns

    @property
    def stored_shape(self) -> Shape | None:
        """Of the samples that were cached: no data set that uses this source holds any other."""
        return (int(self._layouts[0, 0]), int(self._layouts[0, 1]), self._channels) if self._one_size else None

    def is_ready(self, ids: Integers) -> bool:
        return bool((self._slots[ids] >= 0).all())

    @property
    def samples_in_a_task(self) -> int:
        return 32

    def read(self, ids: Integers) -> Pixels:
        slots = self._slots[ids]
        if slots.min() >= 0:
            layouts = self._layouts[:1] if self._one_size else self._layouts[slots]
            return Pixels(self._addresses[slots], layouts, self._channels, self._file)
        kept, lacking = np.flatnonzero(slots >= 0), np.flatnonzero(slots < 0)
        fresh = Pixels.of_images(
            [shrunk(each, self._file.max_side) for each in self._inner.read(ids[lacking]).images()]
        )
        return Pixels.merged([(fresh, lacking), (self.read(ids[kept]), kept)]) if len(kept) else fresh

    def common_shape(self, ids: Integers) -> Shape | None:
        slots = self._slots[ids]
        sizes = self._layouts[slots[slots >= 0], :2]
        if not len(sizes):
            shape = self._inner.common_shape(ids)
            if shape is None:
                return None
            sizes = shrunk_sizes(np.array([shape[:2]]), self._file.max_side)
        return (int(sizes[0, 0]), int(sizes[0, 1]), self._channels) if (sizes == sizes[0]).all() else None

    def labels_of(self, ids: Integers) -> Integers:
        return self._inner.labels_of(ids)

    def describe(self, sample: int) -> str:
        return self._inner.describe(sample)

    def pass_over(self, sample: int, error: DataError) -> None:
        self._inner.pass_over(sample, error)

    def check_unchanged(self) -> None:
        self._file.entry.file.check_unchanged()
        if len(self._file.rows) < len(self._file.ids):  # the samples that were skipped are tried again
            self._inner.check_unchanged()

    def origin(self) -> Origin | None:
        return self._file.origin

    def fingerprint(self) -> bytes:
        self._inner.check_unchanged()
        inner, max_side = self._inner.fingerprint(), self._file.max_side
        return inner if max_side is None else hashlib.sha256(b"%b%d" % (inner, max_side)).digest()

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self._inner, self._file.ids, self._file.max_side, self._file.origin)


def _reopen(inner: Source, ids: Integers, max_side: int | None, origin: Origin) -> CachedSource:
    """The file may have been cleared away in the meantime, and is then made again."""
    return CachedSource(inner, DecodedFile.find(inner, origin, ids, max_side) or decoded_file(inner, ids, max_side))
