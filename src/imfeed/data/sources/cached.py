"""Samples that were decoded once and lie in a memory-mapped file.

A view caches only its own samples, and a cache of the whole split serves every view. Each call of `cache` compares
every file's size and times, and decodes all again if one differs. Data that needs no decoding is copied only if
`max_side` shrinks it. Arrays in memory are recognised by a hash of their pixels, and the cache of `from_sequence` is
built anew at each call.
"""

from collections import deque
from typing import Any

import numpy as np

from imfeed.core.ndarrays import Integers, address_of, spread
from imfeed.data.annotations import Annotations
from imfeed.data.pixels import Pixels
from imfeed.data.sources.decoded_file import DecodedFile, decoded_file
from imfeed.data.sources.scanning import scan
from imfeed.data.sources.shrinking import Shrinking
from imfeed.data.sources.skipping import read_valid
from imfeed.data.sources.source import Source
from imfeed.data.sources.source_reader import Reader
from imfeed.io.storage.cache import Origin


def cached_reader(reader: Reader, ids: Integers, shrinking: Shrinking) -> Reader:
    """The reader itself where there is nothing to decode or shrink."""
    if not len(ids):
        return reader
    reader.check_unchanged()
    shape, max_side = reader.stored_shape, shrinking.max_side
    if shape and max_side and max(shape[:2]) <= max_side * shrinking.scale:
        shrinking, max_side = Shrinking(), None
    is_cached = all(isinstance(source, CachedSource) for source in reader.serving.parts)
    if max_side is None and (is_cached or reader.is_ready(ids)):
        return reader
    if max_side is None and _only_verifies(reader, ids):
        deque(scan(reader, ids, lambda *_: None, "Checking records"), maxlen=0)
        return reader
    return reader.served_by(CachedSource(reader, decoded_file(reader, np.unique(ids), shrinking)), max_side)


def _only_verifies(reader: Reader, ids: Integers) -> bool:
    """Raw records are ready once their checksums have been seen, so a copy of them would gain nothing."""
    if reader.stored_shape is None:
        return False
    probes = ids[spread(len(ids), 16)]
    valid = probes[read_valid(reader, probes)[1]]
    return len(valid) > 0 and reader.is_ready(valid)


class CachedSource(Source):
    """It has the ids of the reader that it was made from, which tries again the samples that had to be skipped."""

    def __init__(self, original: Reader, file: DecodedFile) -> None:
        super().__init__(Annotations())
        self._original, self._file, self._channels = original, file, original.channels
        ids, offsets, heights, widths = file.rows.T[:4]
        self._slots = np.full(len(original), -1, np.int64)
        self._slots[ids] = np.arange(len(ids))
        self._addresses = offsets + address_of(file.pixels)
        self._dtype = original.dtype
        value = np.full_like(widths, self._dtype.itemsize)
        pixel = value * self._channels
        self._layouts = np.stack([heights, widths, widths * pixel, pixel, value], axis=1)
        if len(ids) and (self._layouts == self._layouts[0]).all():  # no data set that uses it holds other samples
            self.stored_shape = int(heights[0]), int(widths[0]), self._channels

    def __len__(self) -> int:
        return len(self._slots)

    @property
    def channels(self) -> int:
        return self._channels

    @property
    def dtype(self) -> np.dtype[np.generic]:
        return self._dtype

    def read(self, ids: Integers, regions: Integers | None = None) -> Pixels:
        slots = self._slots[ids]
        if slots.min() >= 0:
            layouts = self._layouts[:1] if self.stored_shape else self._layouts[slots]
            return Pixels(self._addresses[slots], layouts, self._channels, self._file, self._dtype)
        kept, lacking = np.flatnonzero(slots >= 0), np.flatnonzero(slots < 0)
        images = self._original.read(ids[lacking]).images()
        fresh = Pixels.of_images(list(map(self._file.shrinking.shrunk, images)))
        return Pixels.merged([(fresh, lacking), (self.read(ids[kept]), kept)]) if len(kept) else fresh

    def sizes(self, ids: Integers, *, quick: bool = False) -> Integers:
        slots, sizes = self._slots[ids], np.zeros((len(ids), 2), np.int64)
        if slots.max() < 0 and not quick:  # skipped samples have a say only where there are no others
            return self._file.shrinking.sizes(self._original.sizes(ids))
        sizes[slots >= 0] = self._layouts[slots[slots >= 0], :2]
        return sizes

    def original_sizes(self, ids: Integers, sizes: Integers) -> Integers:
        slots, originals = self._slots[ids], np.empty_like(sizes)
        originals[slots >= 0] = self._file.rows[slots[slots >= 0], 4:]
        if len(lacking := ids[slots < 0]):
            originals[slots < 0] = self._original.original_sizes(lacking, self._original.sizes(lacking))
        return originals

    def is_ready(self, ids: Integers) -> bool:
        return bool((self._slots[ids] >= 0).all())

    def task_size(self) -> int:
        return 32

    def check_unchanged(self) -> None:
        self._file.entry.file.check_unchanged()
        if len(self._file.rows) < len(self._file.ids):
            self._original.check_unchanged()

    def origin(self) -> Origin:
        return self._file.origin

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self._original, self._file.ids, self._file.shrinking, self._file.origin)


def _reopen(original: Reader, ids: Integers, shrinking: Shrinking, origin: Origin) -> CachedSource:
    """The file may have been cleared away in the meantime, and is then made again."""
    file = DecodedFile.find(original, origin, ids, shrinking) or decoded_file(original, ids, shrinking)
    return CachedSource(original, file)
