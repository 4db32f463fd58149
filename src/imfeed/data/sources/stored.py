"""A source over pixels that lie ready in memory or in a memory map."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from imfeed.core.ndarrays import Array, Integers, Shape, address_of, shape_text
from imfeed.data.annotations import Annotations
from imfeed.data.pixels import Pixels
from imfeed.data.sources.source import Source
from imfeed.io.storage.cache import Origin
from imfeed.io.storage.mapped import FileBytes, StoredArray

_BYTES_HASHED_AT_ONCE = 1 << 20


class StoredSource(Source):
    """One or more N×H×W×C arrays of one type, end to end, with any strides. Nothing is copied."""

    def __init__(self, parts: Sequence[Array | StoredArray], annotations: Annotations) -> None:
        super().__init__(annotations)
        self._parts = parts
        arrays = [part.array() if isinstance(part, StoredArray) else part for part in parts]
        if len({array.shape[1:] for array in arrays}) != 1:
            raise ValueError(f"The parts of a data set have different shapes: {[array.shape for array in arrays]}.")
        height, width, channels = arrays[0].shape[1:]
        self.stored_shape: Shape = height, width, channels
        # Views of our own, since the user may reshape theirs in place.
        self._arrays = [array.view() for array in arrays]
        self._length = sum(map(len, arrays))
        self._layouts = np.array([(height, width, *array.strides[1:]) for array in arrays], np.int64)
        self._steps = np.array([array.strides[0] for array in arrays], np.int64)
        self._ends = np.cumsum([len(array) for array in arrays], dtype=np.int64)
        # Where sample 0 would lie if each part went back that far.
        starts = self._ends - [len(array) for array in arrays]
        self._origins = np.array([address_of(array) for array in arrays], np.int64) - starts * self._steps
        self._one_layout = bool((self._layouts == self._layouts[0]).all())
        self._one_step = bool((self._steps == self._steps[0]).all())
        self._even = all(len(array) == len(arrays[0]) for array in arrays[:-1]) and len(arrays[-1]) <= len(arrays[0])

    def __len__(self) -> int:
        return self._length

    @property
    def channels(self) -> int:
        return self.stored_shape[2]

    @property
    def dtype(self) -> np.dtype[np.generic]:
        return self._arrays[0].dtype

    def shard_counts(self) -> Sequence[int]:
        return list(map(len, self._arrays))

    def is_ready(self, ids: Integers) -> bool:
        return True

    def read(self, ids: Integers, regions: Integers | None = None) -> Pixels:
        part = self._part_of(ids)
        layouts = self._layouts[:1] if self._one_layout else self._layouts[part]
        addresses: Any = ids * (self._steps[0] if self._one_step else self._steps.take(part))
        addresses += self._origins.take(part)
        return Pixels(addresses, layouts, self.channels, self._arrays, self.dtype)

    def _part_of(self, ids: Integers) -> int | Integers:
        if len(self._arrays) == 1:
            return 0
        # Shards are mostly of one length, and dividing is ten times as fast as searching.
        return ids // self._ends[0] if self._even else np.searchsorted(self._ends, ids, side="right")

    def check_unchanged(self) -> None:
        for part in self._parts:
            if isinstance(part, StoredArray):
                part.store.check_unchanged()

    def origin(self) -> Origin:
        """A file is known by its version, and pixels in memory by their hash."""
        places: list[tuple[object, ...]] = []
        versions: list[object] = []
        for part, array in zip(self._parts, self._arrays, strict=True):
            if isinstance(part, StoredArray) and isinstance(part.store, FileBytes):
                places.append((str(part.store.path), part.offset, part.strides))
                versions.append((part.store.version, len(array)))
            else:
                places.append(("pixels in memory", len(array), _digest(array[:1])))
                versions.append(_digest(array))
        which = hashlib.sha256(ascii(places).encode()).hexdigest()[:8]
        return Origin(f"{places[0][0]}, {shape_text(self.stored_shape)} ({which})", versions)

    def __reduce__(self) -> tuple[Any, ...]:
        if self.dtype.isnative:
            return type(self), (self._parts, self.annotations), {"white": self.white}
        # NumPy would unpickle these in the machine's byte order, unlike the parts that are mapped.
        parts = [
            part if isinstance(part, StoredArray) else part.view(self.dtype.newbyteorder("=")) for part in self._parts
        ]
        return _with_dtype, (parts, self.dtype, self.annotations)


def _with_dtype(parts: Sequence[Array | StoredArray], dtype: np.dtype[Any], annotations: Annotations) -> StoredSource:
    return StoredSource([part if isinstance(part, StoredArray) else part.view(dtype) for part in parts], annotations)


def _digest(images: Array) -> str:
    digest, step = hashlib.sha256(), _BYTES_HASHED_AT_ONCE // max(images[:1].size, 1) + 1
    for start in range(0, len(images), step):
        digest.update(np.ascontiguousarray(images[start : start + step]).view(np.uint8).data)
    return digest.hexdigest()
