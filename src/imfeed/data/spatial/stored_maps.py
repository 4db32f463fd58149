"""The stored values of masks and depth maps, wherever they are kept."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from imfeed.core.errors import DataError
from imfeed.core.ndarrays import Integers, to_numpy
from imfeed.data.segments import Segments
from imfeed.data.sources.blobs import Blobs
from imfeed.data.sources.source_reader import Reader
from imfeed.io.decoding import ImageError
from imfeed.io.decoding.stored_values import StoredValues, decode_values
from imfeed.io.storage.cache import Origin


class StoredMaps(ABC):
    """Its methods are those of `Blobs`."""

    is_in_memory = False
    """Whether reading costs no more than its `origin`."""
    is_resident = False
    """Whether it is so small that converted copies may stay in memory."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def _read(self, sample: int) -> StoredValues: ...

    @abstractmethod
    def describe(self, sample: int) -> str: ...

    @abstractmethod
    def origin(self) -> Origin | None: ...

    def read(self, sample: int) -> StoredValues:
        try:
            return self._read(sample)
        except ImageError as error:
            raise DataError(
                f"{self.describe(sample)} cannot be {'used' if self.is_in_memory else 'decoded'}. {error}"
            ) from error

    def check_unchanged(self) -> None:
        return


class EncodedMaps(StoredMaps):
    def __init__(self, blobs: Blobs, exif_rotate: bool) -> None:
        self.blobs, self.exif_rotate = blobs, exif_rotate

    def __len__(self) -> int:
        return len(self.blobs)

    def _read(self, sample: int) -> StoredValues:
        return decode_values(self.blobs.read(sample), exif_rotate=self.exif_rotate)

    def describe(self, sample: int) -> str:
        return self.blobs.describe(sample)

    def origin(self) -> Origin:
        subject, version = self.blobs.origin()
        return Origin(subject + ", exif_rotate=False" * (not self.exif_rotate), version)

    def check_unchanged(self) -> None:
        self.blobs.check_unchanged()


class HeldMaps(StoredMaps):
    """Arrays, or anything that NumPy takes for one, by index. They are not copied. `name` is the field's."""

    is_in_memory = True

    def __init__(self, arrays: Any, name: str) -> None:
        self._arrays, self._name = arrays, name
        self.is_resident = isinstance(arrays, list | tuple) or type(arrays) is np.ndarray

    def __len__(self) -> int:
        return len(self._arrays)

    def _read(self, sample: int) -> StoredValues:
        item = self._arrays[sample]
        if getattr(item, "mode", None) == "P":  # a Pillow image
            return StoredValues.of_indices(np.asarray(item), bytes(item.getpalette()))
        try:
            array = to_numpy(item)
        except ValueError as error:
            raise ImageError(f"It is no array ({error}).") from error
        if array.ndim == 3 and array.shape[0] == 3 and array.shape[2] > 4:
            array = array.transpose(1, 2, 0)
        if array.ndim == 3 and array.shape[2] > 1 and array.dtype.kind in "buif" and (array.sum(axis=2) == 1).all():
            raise ImageError("It has a plane for each class. Take the argmax.")
        return StoredValues.of_array(array)

    def describe(self, sample: int) -> str:
        return f"{self._name}[{sample}]"

    def origin(self) -> Origin:
        digest, first = hashlib.sha256(), ""
        for sample in range(len(self)):
            array = to_numpy(self._arrays[sample])
            palette = self._arrays[sample].getpalette() if hasattr(self._arrays[sample], "getpalette") else None
            digest.update(repr((array.shape, array.dtype.str, palette)).encode() + array.tobytes())
            first = first or digest.hexdigest()[:8]
        return Origin(f"{len(self)} arrays of {self._name} in memory ({first})", digest.hexdigest())


class DecodedMaps(StoredMaps):
    """The pixels of any reader."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader

    def __len__(self) -> int:
        return len(self._reader)

    def _read(self, sample: int) -> StoredValues:
        return StoredValues.of_array(self._reader.read(np.array([sample])).image(0))

    def describe(self, sample: int) -> str:
        return self._reader.describe(sample)

    def origin(self) -> Origin | None:
        return self._reader.origin()

    def check_unchanged(self) -> None:
        self._reader.check_unchanged()


class ChosenMaps(StoredMaps):
    """Some of several, by ids that count through them all."""

    def __init__(self, parts: Sequence[StoredMaps], ids: Integers) -> None:
        self._parts, self._ids = Segments(parts), ids

    def __len__(self) -> int:
        return len(self._ids)

    def _read(self, sample: int) -> StoredValues:
        part, own = self._parts.locate(int(self._ids[sample]))
        return part.read(own)

    def describe(self, sample: int) -> str:
        part, own = self._parts.locate(int(self._ids[sample]))
        return part.describe(own)

    def origin(self) -> Origin | None:
        origins = [origin for part in self._parts.parts if (origin := part.origin())]
        if len(origins) < len(self._parts.parts):
            return None
        chosen = hashlib.sha256(self._ids.tobytes()).hexdigest()[:16]
        return Origin(f"{' + '.join(each.subject for each in origins)} ({chosen})", [each.version for each in origins])

    def check_unchanged(self) -> None:
        for part in self._parts.parts:
            part.check_unchanged()
