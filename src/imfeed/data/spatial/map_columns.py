"""One source's masks, depth maps or second images. They are read, and cached, as images are."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from imfeed.core.errors import DataError
from imfeed.core.ndarrays import Array, Integers
from imfeed.data.annotations import Annotations
from imfeed.data.pixels import Pixels
from imfeed.data.sources.cached import cached_reader
from imfeed.data.sources.shrinking import Shrinking
from imfeed.data.sources.source import Source
from imfeed.data.sources.source_reader import Reader
from imfeed.data.spatial_field import SpatialColumn
from imfeed.io.storage.cache import Origin

MAP_DTYPES = ("uint8", "uint16", "int32", "float32")
"""What the source of masks or depth maps may have as its `dtype`, with one channel."""


@dataclass(frozen=True)
class MapColumn(SpatialColumn):
    reader: Reader
    ids: Integers | None = None
    """The reader's id for each sample, where they are not the same. It is not read for a sample with a problem."""
    problems: Mapping[int, str] = field(default_factory=dict)

    @classmethod
    def of(cls, source: Source, ids: Integers | None = None, problems: Mapping[int, str] | None = None) -> "MapColumn":
        return cls(Reader.of(source), ids, problems or {})

    def __len__(self) -> int:
        return len(self.reader) if self.ids is None else len(self.ids)

    def own_ids(self, samples: Integers) -> Integers:
        for sample in samples.tolist() if self.problems else ():
            if sample in self.problems:
                raise DataError(self.problems[sample])
        return samples if self.ids is None else self.ids[samples]

    def cached(self, samples: Integers, shrinking: Shrinking) -> "MapColumn":
        ids = self.own_ids(np.setdiff1d(samples, list(self.problems)).astype(np.int64))
        return replace(self, reader=cached_reader(_LenientReader.like(self.reader), ids, shrinking))


class _LenientReader(Reader):
    """A bad map stays out of the cache, and fails only when a loader asks for it."""

    @classmethod
    def like(cls, reader: Reader) -> Reader:
        return cls(reader.opened.parts, reader.serving.parts, reader._lineage)

    def pass_over(self, sample: int, error: DataError) -> None:
        return


class ArrayMaps(Source):
    """H×W×C arrays in memory, of any sizes, with one dtype and channel count. `name` is the field's, for errors."""

    def __init__(self, arrays: Sequence[Array], name: str) -> None:
        super().__init__(Annotations())
        self._arrays, self._name = arrays, name

    def __len__(self) -> int:
        return len(self._arrays)

    @property
    def channels(self) -> int:
        return int(self._arrays[0].shape[2])

    @property
    def dtype(self) -> np.dtype[np.generic]:
        return self._arrays[0].dtype

    def read(self, ids: Integers, regions: Integers | None = None) -> Pixels:
        return Pixels.of_images([self._arrays[sample] for sample in ids.tolist()])

    def is_ready(self, ids: Integers) -> bool:
        return True

    def describe(self, sample: int) -> str:
        return f"{self._name}[{sample}]"

    def origin(self) -> Origin:
        digest = hashlib.sha256()
        for array in self._arrays:
            digest.update(repr(array.shape).encode() + array.tobytes())
        first = hashlib.sha256(self._arrays[0].tobytes()).hexdigest()[:8]
        return Origin(f"{len(self)} arrays of {self._name} in memory ({first})", digest.hexdigest())
