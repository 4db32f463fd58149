"""What a format provides for one split."""

import copy
import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from imfeed.core.ndarrays import Array, Integers, Shape, in_parts, spread
from imfeed.data.annotations import Annotations
from imfeed.data.columns import ComputedColumn
from imfeed.data.field import Field, Fields
from imfeed.data.pixel_options import NO_PIXEL_OPTIONS, PixelOptions
from imfeed.data.pixels import Pixels
from imfeed.data.provenance import Provenance
from imfeed.data.spatial_field import SpatialField
from imfeed.io.storage.cache import Origin

PIXELS_AT_ONCE = 16_000_000
"""A thread reads images that are not ready in runs of at most this many pixels, or one by one."""


class Source(ABC):
    """Images by id, from 0. It takes `__len__`, `channels` and `read`; the rest has defaults.

    Nothing wraps a source: `Reader` routes each request to the sources of a data set, however it was joined or cached.
    Callers pass only ids in range, as non-empty int64 arrays. Any thread may read.
    """

    skip_errors = False
    """Whether a sample whose `read` raises DataError may be passed over."""
    reduced_decoding = False
    """Whether an image that is about to be shrunk may be decoded at a reduced scale."""
    provenance = Provenance()
    """What `load` found out about its files."""
    earlier_annotations: Annotations | None = None
    """Those that earlier releases gave the same images, where they differ. States saved with them still resume."""
    computed_columns: Mapping[str, Callable[[Integers], Array]] | None = None
    """Columns that are read sample by sample, when they are asked for."""
    extra_fields: Mapping[str, Field | SpatialField] | None = None
    """Masks, objects and the like. A column of the same name wins over one of these."""
    pixel_options: PixelOptions = NO_PIXEL_OPTIONS
    """Those that it has honoured."""
    white: float | None = None
    """The stored level that counts as 1, where the user chose one."""
    stored_shape: Shape | None = None
    """The shape of every image, where that is known without reading any."""

    def __init__(self, annotations: Annotations) -> None:
        self.annotations = annotations
        self.reported: set[int] = set()
        """The bad samples that the user has been warned of."""

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    @abstractmethod
    def channels(self) -> int: ...

    @property
    def dtype(self) -> np.dtype[np.generic]:
        """One of `DEFAULT_WHITES`, in the machine's byte order. Masks and depth maps may also be int32."""
        return np.dtype(np.uint8)

    @property
    def channels_before_bands(self) -> int | None:
        """How many `bands` chooses among, where that is known."""
        return None if self.pixel_options.bands else self.channels

    def options_beside(self, dtype: np.dtype[np.generic], channels: int) -> PixelOptions:
        """Those of its second images. They share `white` if they have its dtype, and `bands` if its channels too."""
        options = self.pixel_options
        if self.white is None and options.bands is None:
            return options
        if dtype != self.dtype:
            return replace(options, white=None, bands=None)
        is_alike = channels == self.channels_before_bands
        return replace(options, white=self.white, bands=options.bands if is_alike else None)

    @abstractmethod
    def read(self, ids: Integers, regions: Integers | None = None) -> Pixels:
        """The images. With `regions`, it may give just a part that covers each box, and say so in `Pixels.parts`.

        A box is a row of top, left, bottom, right and the most that it may be reduced by, planned on what `sizes` gave.
        """

    def known_sizes(self, ids: Integers) -> Integers:
        """Each height and width as last seen, or 0. It reads nothing."""
        return np.tile((self.stored_shape or (0, 0))[:2], (len(ids), 1))

    def sizes(self, ids: Integers, *, quick: bool = False) -> Integers:
        """A row of height and width for each image, with 0 where they cannot be had.

        A `quick` answer is for a few images that are about to be read. It may be 0 or out of date.
        """
        if self.stored_shape or quick:
            return self.known_sizes(ids)
        return np.concatenate([self.read(part).size_rows() for part in in_parts(ids, 16)])

    def original_sizes(self, ids: Integers, sizes: Integers) -> Integers:
        """The sizes before any `cache(max_side=)`, for images that have these now."""
        return sizes

    def is_ready(self, ids: Integers) -> bool:
        """Whether reading these samples is mere arithmetic, with nothing to decode or verify. If so it cannot fail."""
        return False

    def task_size(self) -> int:
        """How many samples that are not ready a thread should read in one go: some milliseconds' worth."""
        return 8

    def shard_counts(self) -> Sequence[int]:
        """The samples in each of its shards, in order. Data that has no shards is one."""
        return [len(self)]

    def fields(self) -> Fields:
        fields, computed = Fields.of(self.annotations, len(self)), self.computed_columns or {}
        columns = {name: Field.of(ComputedColumn(len(self), read)) for name, read in computed.items()}
        extra = {name: each for name, each in (self.extra_fields or {}).items() if name not in fields.columns}
        spatial = {name: each for name, each in extra.items() if isinstance(each, SpatialField) and name not in columns}
        plain = {name: each for name, each in extra.items() if isinstance(each, Field)}
        return replace(fields, columns={**fields.columns, **plain, **columns}, spatial=spatial)

    def describe(self, sample: int) -> str:
        """How an error message names a sample."""
        return f"sample {sample}"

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
            digest.update(label_bytes(self.fields().label.take(probes)))
        return digest.digest()

    def earlier_fingerprint(self) -> bytes:
        earlier = copy.copy(self)
        earlier.annotations = self.earlier_annotations or self.annotations
        return earlier.fingerprint()


def label_bytes(labels: Array) -> bytes:
    return labels.astype("<f4" if labels.dtype.kind == "f" else "<i8").tobytes()


def even_task_size(fitting: int, most: int) -> int:
    """A power of two, so that the usual batch sizes divide into equal tasks."""
    return 1 << min(max(fitting, 1), most).bit_length() - 1
