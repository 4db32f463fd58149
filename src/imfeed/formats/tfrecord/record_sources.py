"""Sources over records of raw bytes, of numbers and of encoded images. Each checks a record's CRC before using it."""

import hashlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from imfeed.core.errors import DataError
from imfeed.core.native_values import as_dtype
from imfeed.core.ndarrays import Array, Bytes, Flags, Integers
from imfeed.data.annotations import Annotations
from imfeed.data.conversion import to_eight_bit
from imfeed.data.field import Fields
from imfeed.data.pixel_options import PixelOptions
from imfeed.data.pixels import Pixels
from imfeed.data.sources.blobs import Blobs
from imfeed.data.sources.encoded import EncodedSource
from imfeed.data.sources.lazy_conversion import LazyConversion
from imfeed.data.sources.source import Source, even_task_size
from imfeed.formats.tfrecord.layouts import Layouts
from imfeed.formats.tfrecord.records import Records
from imfeed.io.storage.bulk_reads import FileContents
from imfeed.io.storage.cache import Origin

_BYTES_IN_A_TASK = 2 << 20
_NUMBERS_IN_A_TASK = 1 << 18
_MOST_IN_A_TASK = 1024


class _Checks:
    """Which records have passed. A race between threads only means that one is checked twice."""

    def __init__(self, records: Records, usable: Flags) -> None:
        self._records, self._usable = records, usable
        self.passed = np.zeros(len(records), bool)

    def require(self, ids: Integers) -> None:
        new = ids[~self.passed[ids]]
        if len(new):
            good = self._records.are_valid(new) & self._usable[new]
            self.passed[new] = good
            if not good.all():
                raise self._records.error(int(new[good.argmin()]), "its pixels do not fit the other records' shape.")

    def __reduce__(self) -> tuple[Any, ...]:
        return _Checks, (self._records, self._usable)  # where it is unpickled, the file may be another copy


class _RecordSource(Source):
    """A corrupt record's label and columns are unknown. They are refused, unless the user chose to skip errors."""

    _records: Records

    def fields(self) -> Fields:
        can_refuse = self._records.damaged.any() and not self._records.skip_errors
        fields = Fields.of(self.annotations, len(self), self._require_known if can_refuse else None)
        return fields.with_paths(self._records.path_of)

    def shard_counts(self) -> list[int]:
        return self._records.counts

    def _require_known(self, ids: Integers) -> None:
        if len(damaged := ids[self._records.damaged[ids]]):
            raise self._records.error(int(damaged[0]))

    def describe(self, sample: int) -> str:
        return self._records.describe(sample)

    def check_unchanged(self) -> None:
        self._records.check_unchanged()


class RawSource(_RecordSource):
    """Raw values of the type `stored`, which are rendered straight from the memory map where they can be."""

    def __init__(
        self, records: Records, layouts: Layouts, annotations: Annotations, stored: np.dtype[Any], options: PixelOptions
    ) -> None:
        super().__init__(annotations)
        self._records, self._stored, self.pixel_options = records, stored, options
        self._layouts = layouts._replace(rows=layouts.rows * (1, 1, *[stored.itemsize] * 3))
        self._conversion = LazyConversion(len(records), stored, layouts.channels, options)
        self._checks = _Checks(records, layouts.fitting)
        self._addresses = records.image_addresses()
        self._largest = int(layouts.rows[:, :2].prod(axis=1).max()) * layouts.channels
        if len(layouts.rows) == 1:
            self.stored_shape = int(layouts.rows[0, 0]), int(layouts.rows[0, 1]), self.channels

    def __len__(self) -> int:
        return len(self._records)

    @property
    def channels(self) -> int:
        return self._conversion.channels

    @property
    def channels_before_bands(self) -> int:
        return self._layouts.channels

    @property
    def dtype(self) -> np.dtype[np.generic]:
        return self._conversion.dtype

    def is_ready(self, ids: Integers) -> bool:
        return bool(self._checks.passed.take(ids).all()) and self._conversion.is_ready(ids)

    def task_size(self) -> int:
        return even_task_size(_BYTES_IN_A_TASK // self._largest, _MOST_IN_A_TASK)

    def read(self, ids: Integers, regions: Integers | None = None) -> Pixels:
        self._checks.require(ids)
        addresses, owner = self._values_at(ids)
        stored = Pixels(addresses, self._rows(ids), self._layouts.channels, owner, self._stored)
        return self._conversion.applied(stored, ids, self.describe) if self.pixel_options else stored

    def _values_at(self, ids: Integers) -> tuple[Integers, object]:
        """The address of each record's values, and what keeps them alive."""
        return self._addresses.take(ids), self._records

    def sizes(self, ids: Integers, *, quick: bool = False) -> Integers:
        return np.broadcast_to(self._rows(ids)[:, :2], (len(ids), 2))

    def _rows(self, ids: Integers) -> Integers:
        return self._layouts.rows if len(self._layouts.rows) == 1 else self._layouts.rows[ids]

    def origin(self) -> Origin:
        subject, version = self._records.origin
        shapes = hashlib.sha256(self._layouts.rows.tobytes() + self._layouts.fitting.tobytes()).hexdigest()
        choices = f", {self._stored} {self.pixel_options.cache_key}" if self.pixel_options else ""
        return Origin(subject + choices, (version, shapes, self.channels))

    def fingerprint(self) -> bytes:
        with suppress(DataError):  # a corrupt record is reported, or skipped, when its turn comes
            return super().fingerprint()
        return hashlib.sha256(self._records.image.sizes.astype("<i8").tobytes()).digest()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_addresses": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _addresses=state["_records"].image_addresses())


class NumberSource(RawSource):
    """Lists of floats or of integers, which become values of the type `kept` each time they are read."""

    def __init__(
        self,
        records: Records,
        layouts: Layouts,
        annotations: Annotations,
        kept: np.dtype[Any],
        options: PixelOptions,
        quantize: bool,
    ) -> None:
        super().__init__(records, layouts, annotations, kept, options)
        self._quantize = quantize

    def is_ready(self, ids: Integers) -> bool:
        return False

    def task_size(self) -> int:
        return even_task_size(_NUMBERS_IN_A_TASK // self._largest, _MOST_IN_A_TASK)

    def _values_at(self, ids: Integers) -> tuple[Integers, object]:
        images = [self._levels(record) for record in ids.tolist()]
        return np.array([image.ctypes.data for image in images]), images

    def _levels(self, record: int) -> Array:
        records = self._records
        try:
            values = records.numbers(record)
            if self.pixel_options.is_native:
                return np.ascontiguousarray(as_dtype(values, self._stored))
            white = records.white if values.dtype.kind == "f" else 255
            return to_eight_bit(values[np.newaxis], quantize=self._quantize, white=white)
        except ValueError as error:
            raise records.error(record, str(error)) from None

    def origin(self) -> Origin:
        subject, version = super().origin()
        return Origin(subject, (version, self._quantize))


class RecordBlobs(Blobs):
    def __init__(self, records: Records) -> None:
        self._records, self.checks = records, _Checks(records, records.has_image)

    def __len__(self) -> int:
        return len(self._records)

    def read(self, sample: int) -> Bytes:
        if not self.checks.passed[sample]:
            self.checks.require(np.array([sample]))
        return self._records.bytes_of(sample, self._records.image)

    def read_many(self, ids: Integers, *, only_start: bool = False) -> FileContents:
        """A header is read before its record's CRC is checked, since a wrong size does no harm."""
        usable = self._records.has_image[ids] if only_start else self.checks.passed[ids]
        sizes = np.where(usable, self._records.image.sizes[ids], -1)
        return FileContents(np.column_stack([self._records.image_addresses(ids), sizes]), self._records)

    def describe(self, sample: int) -> str:
        return self._records.describe(sample)

    def origin(self) -> Origin:
        return self._records.origin

    def check_unchanged(self) -> None:
        self._records.check_unchanged()


class ImageFileSource(_RecordSource, EncodedSource):
    """Records that each hold a whole JPEG, PNG or other image file."""

    def __init__(
        self,
        records: Records,
        annotations: Annotations,
        channels: int | None,
        exif_rotate: bool,
        pixel_options: PixelOptions,
        other_splits: Iterable[Callable[[], Blobs]],
    ) -> None:
        blobs = RecordBlobs(records)
        EncodedSource.__init__(
            self,
            blobs,
            annotations,
            channels=channels,
            exif_rotate=exif_rotate,
            pixel_options=pixel_options,
            other_splits=other_splits,
        )
        self._records, self._checks = records, blobs.checks

    def read(self, ids: Integers, regions: Integers | None = None) -> Pixels:
        self._checks.require(ids)  # together, which costs less than one by one
        return super().read(ids, regions)
