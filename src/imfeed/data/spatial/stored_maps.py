"""The stored values of masks and depth maps, wherever they are kept."""

import hashlib
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from imfeed.core.errors import DataError
from imfeed.core.ndarrays import to_numpy
from imfeed.data.sources.blobs import Blobs
from imfeed.data.sources.source_reader import Reader
from imfeed.io.decoding import ImageError
from imfeed.io.decoding.stored_values import StoredValues, decode_values
from imfeed.io.storage.cache import Origin


class StoredMaps(ABC):
    """Its methods are those of `Blobs`."""

    is_in_memory = False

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
            raise DataError(f"{self.describe(sample)} cannot be decoded. {error}") from error

    def check_unchanged(self) -> None:
        return


class EncodedMaps(StoredMaps):
    def __init__(self, blobs: Blobs, exif_rotate: bool) -> None:
        self._blobs, self._exif_rotate = blobs, exif_rotate

    def __len__(self) -> int:
        return len(self._blobs)

    def _read(self, sample: int) -> StoredValues:
        return decode_values(self._blobs.read(sample), exif_rotate=self._exif_rotate)

    def describe(self, sample: int) -> str:
        return self._blobs.describe(sample)

    def origin(self) -> Origin:
        subject, version = self._blobs.origin()
        return Origin(subject + ", exif_rotate=False" * (not self._exif_rotate), version)

    def check_unchanged(self) -> None:
        self._blobs.check_unchanged()


class HeldMaps(StoredMaps):
    """Arrays, or anything that NumPy takes for one, by index. They are not copied. `name` is the field's."""

    is_in_memory = True

    def __init__(self, arrays: Any, name: str) -> None:
        self._arrays, self._name = arrays, name

    def __len__(self) -> int:
        return len(self._arrays)

    def _read(self, sample: int) -> StoredValues:
        return StoredValues.of_array(np.asarray(to_numpy(self._arrays[sample])))

    def describe(self, sample: int) -> str:
        return f"{self._name}[{sample}]"

    def origin(self) -> Origin:
        digest, first = hashlib.sha256(), ""
        for sample in range(len(self)):
            array = to_numpy(self._arrays[sample])
            digest.update(repr((array.shape, array.dtype.str)).encode() + array.tobytes())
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
