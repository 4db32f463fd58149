"""A source over arrays of any type of number and any count of channels, in memory or in a memory map."""

import copy
import hashlib
from collections.abc import Sequence

import numpy as np

from imfeed.core.ndarrays import Array, Integers
from imfeed.data.annotations import Annotations
from imfeed.data.pixel_options import PixelOptions
from imfeed.data.pixels import Pixels
from imfeed.data.sources.lazy_conversion import LazyConversion
from imfeed.data.sources.source import Source, even_task_size
from imfeed.data.sources.stored import StoredSource
from imfeed.io.storage.cache import Origin
from imfeed.io.storage.mapped import StoredArray

_VALUES_IN_A_TASK = 1 << 20
_MOST_IN_A_TASK = 1024


def array_source(
    parts: Sequence[Array | StoredArray], names: Sequence[str], annotations: Annotations, options: PixelOptions
) -> Source:
    """N×H×W×C arrays end to end, each with a name for errors. Raises ValueError or TypeError."""
    for part, name in zip(parts, names, strict=True):
        if part.dtype != parts[0].dtype:
            raise ValueError(f"{names[0]} holds {parts[0].dtype}, but {name} holds {part.dtype}. Give all one type.")
    stored = StoredSource(parts, annotations)
    if not options:
        return stored
    return NativeArrays(stored, [(name, part.shape[0]) for name, part in zip(names, parts, strict=True)], options)


class NativeArrays(Source):
    """`stored` gives the values as they lie and cannot fail. `parts` has the name and the length of each array."""

    def __init__(self, stored: Source, parts: Sequence[tuple[str, int]], options: PixelOptions) -> None:
        super().__init__(stored.annotations)
        self._stored, self._parts, self.pixel_options, self.white = stored, parts, options, options.white
        self._conversion = LazyConversion(len(stored), stored.dtype, stored.channels, options)
        if stored.stored_shape:
            self.stored_shape = *stored.stored_shape[:2], self.channels

    def __len__(self) -> int:
        return len(self._stored)

    @property
    def channels(self) -> int:
        return self._conversion.channels

    @property
    def channels_before_bands(self) -> int:
        return self._stored.channels

    @property
    def dtype(self) -> np.dtype[np.generic]:
        return self._conversion.dtype

    def read(self, ids: Integers, regions: Integers | None = None) -> Pixels:
        return self._conversion.applied(self._stored.read(ids), ids, self.describe)

    def sizes(self, ids: Integers, *, quick: bool = False) -> Integers:
        return self._stored.sizes(ids)

    def is_ready(self, ids: Integers) -> bool:
        return self._conversion.is_ready(ids)

    def task_size(self) -> int:
        if self.stored_shape is None:
            return super().task_size()
        return even_task_size(_VALUES_IN_A_TASK // int(np.prod(self.stored_shape)), _MOST_IN_A_TASK)

    def describe(self, sample: int) -> str:
        for name, count in self._parts:
            if sample < count:
                return f"sample {sample} of {name}"
            sample -= count
        raise IndexError(sample)

    def check_unchanged(self) -> None:
        self._stored.check_unchanged()

    def origin(self) -> Origin | None:
        if origin := self._stored.origin():
            return Origin(f"{origin.subject}, {self._stored.dtype} {self.pixel_options.cache_key}", origin.version)
        return None

    def fingerprint(self) -> bytes:
        """Of the values as they lie, so that a sample with NaN does not keep a state from being saved."""
        stored = copy.copy(self._stored)
        stored.annotations = self.annotations  # `earlier_fingerprint` replaces them
        plain = stored.fingerprint()
        return plain if self.dtype == np.uint8 else hashlib.sha256(plain + self._stored.dtype.str.encode()).digest()
