"""Decodes a task's image files: baseline JPEGs in the kernel, and all others, or any in doubt, with the libraries."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np

from imfeed.core.errors import DataError
from imfeed.core.ndarrays import Array, Bytes, Integers
from imfeed.data.pixels import Pixels
from imfeed.data.sources.blobs import Blobs
from imfeed.data.sources.native_reading import NativeReading
from imfeed.io.decoding import ImageError, decode, header_within, read_header
from imfeed.io.decoding.jpeg_boxes import JpegBoxes
from imfeed.io.decoding.native_decoding import read_header as read_native_header
from imfeed.io.storage.bulk_reads import FileContents
from imfeed.io.storage.record_log import RecordLog
from imfeed.io.storage.shard_cache import slot_of
from imfeed.runtime import native
from imfeed.runtime.kernels import jpeg_layout as layout

KERNELS = ("jpeg_decoder", "system_io")
WORTH_COMPILING = 100  # images
_WORTH_AN_INDEX = 4 << 10  # bytes: a smaller file is skimmed as soon as its index is fetched
_WORTH_A_HEADER = 8 << 10
_PART_COLUMNS = [layout.TOP, layout.LEFT, layout.REDUCTION, layout.HEIGHT, layout.WIDTH]


class BlobDecoder:
    def __init__(self, blobs: Blobs, exif_rotate: bool, reading: NativeReading | None = None) -> None:
        self._blobs, self._exif_rotate, self._reading = blobs, exif_rotate, reading
        self.may_use_kernels = reading is None or reading.is_grey_or_colour
        """A JPEG among deep images must get to the libraries, which refuse it."""
        self._sizes = np.zeros((len(blobs), 2), np.int32)
        """As last seen. They only steer planning: `decode` says what each size really is."""
        self._log: RecordLog | None = None

    @cached_property
    def _keeps_indexes(self) -> bool:
        """A streamed shard is gone before its indexes would serve."""
        return self._blobs.has_paths and not slot_of(self._blobs.describe(0))

    @property
    def has_kernels(self) -> bool:
        """Until they are compiled, the libraries give the same pixels."""
        return self.may_use_kernels and native.are_ready(*KERNELS, may_start=len(self._sizes) >= WORTH_COMPILING)

    def known_sizes(self, ids: Integers) -> Integers:
        return self._sizes[ids].astype(np.int64)

    def sizes(self, ids: Integers) -> Integers:
        """Each upright height and width, or 0 where finding that out would not pay."""
        sizes = self.known_sizes(ids)
        if sizes.all():
            return sizes
        if self.has_kernels:
            starts = self._blobs.read_many(ids, only_start=True)
            sizes = JpegBoxes(starts.spans, None, 0, self._exif_rotate).sizes.copy()
        else:
            starts = Blobs.read_many(self._blobs, ids, only_start=True)  # the one that needs no kernel
        if not sizes.all() and (sizes.any() or starts.spans[:, 1].max() > _WORTH_A_HEADER):
            slots = np.flatnonzero(sizes.min(axis=1) == 0)
            read = read_native_header if self._reading else read_header
            for slot, start in zip(slots.tolist(), starts.copies(slots), strict=True):
                with suppress(DataError, ImageError):
                    header = header_within(start or b"") or read(self._blobs.read(int(ids[slot])))
                    sizes[slot] = header.size(self._exif_rotate)
        return sizes

    def decode(self, ids: Integers, regions: Integers | None, channels: int) -> Pixels:
        if self.has_kernels:
            pixels = self._with_kernel(ids, regions, channels)
        else:
            pixels = self._all_by_library(ids, [None] * len(ids), channels)
        self._sizes[ids] = pixels.size_rows()
        return pixels

    def fast_count(self, ids: Integers, channels: int) -> int:
        """How many of these the kernel takes on, going by their headers."""
        files = self._blobs.read_many(ids)
        return JpegBoxes(files.spans, None, channels, self._exif_rotate).decodable

    def _with_kernel(self, ids: Integers, regions: Integers | None, channels: int) -> Pixels:
        files = self._blobs.read_many(ids)
        boxes = JpegBoxes(files.spans, regions, channels, self._exif_rotate)
        if not boxes.decodable:
            return self._all_by_library(ids, files.copies(np.arange(len(ids))), channels)
        rows, owners = boxes.rows, list[object]([self._decoded(ids, files, boxes)])
        if len(slots := np.flatnonzero(boxes.statuses == layout.FOR_THE_LIBRARY)):
            others = self._all_by_library(ids[slots], files.copies(slots), channels)
            rows[slots, layout.ADDRESS], rows[slots, layout.LAYOUT :] = others.addresses, others.layouts
            rows[slots[:, np.newaxis], _PART_COLUMNS] = np.hstack([[(0, 0, 1)] * len(slots), others.size_rows()])
            owners.append(others)
        parts = None if regions is None else rows[:, _PART_COLUMNS]
        return Pixels(rows[:, layout.ADDRESS].copy(), rows[:, layout.LAYOUT :].copy(), channels, owners, parts=parts)

    def _decoded(self, ids: Integers, files: FileContents, boxes: JpegBoxes) -> Bytes:
        indexes, spans = boxes.blank_indexes(), boxes.index_spans * (files.spans[:, 1:] >= _WORTH_AN_INDEX)
        if self._log is None and self._keeps_indexes:
            last = len(self._blobs) - 1
            self._log = RecordLog("jpeg-index", self._blobs.describe(0), self._blobs.describe(last), last + 1)
        if self._log:
            self._log.read(ids, spans, indexes)
        pixels = boxes.decode(indexes)
        if self._log and (new := (boxes.statuses == layout.DECODED_AND_INDEXED) & (spans[:, 1] > 0)).any():
            self._log.append(ids[new], spans[new], indexes)
        return pixels

    def _all_by_library(self, ids: Integers, contents: Iterable[bytes | None], channels: int) -> Pixels:
        return Pixels.of_images(list(map(self._by_library, ids.tolist(), contents, repeat(channels))))

    def _by_library(self, sample: int, data: bytes | None, channels: int) -> Array:
        """Without data the file is read now, which also gives the cause if that failed before."""
        content = self._blobs.read(sample) if data is None else data
        try:
            if self._reading:
                return self._reading.decode(content, channels, exif_rotate=self._exif_rotate)
            return decode(content, channels, exif_rotate=self._exif_rotate)
        except ImageError as error:
            raise DataError(f"{self._blobs.describe(sample)} cannot be decoded. {error}") from error

    def __reduce__(self) -> tuple[Any, ...]:
        return BlobDecoder, (self._blobs, self._exif_rotate, self._reading)
