"""A source over JPEG, PNG and other image files, wherever they are kept."""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np

from imfeed.core.arguments import flag, whole_number
from imfeed.core.errors import DataError
from imfeed.core.ndarrays import CHANNEL_COUNTS, Integers, keep_freed_pages, spread
from imfeed.data.annotations import Annotations
from imfeed.data.field import Fields
from imfeed.data.pixels import Pixels
from imfeed.data.sources.blob_decoding import KERNELS, BlobDecoder
from imfeed.data.sources.blobs import Blobs
from imfeed.data.sources.headers import Headers
from imfeed.data.sources.lossy_files import warn_of_losses
from imfeed.data.sources.source import PIXELS_AT_ONCE, Source, even_task_size, label_bytes
from imfeed.io.decoding import stored_channels
from imfeed.io.storage.cache import Origin
from imfeed.runtime import native

SplitOpeners: TypeAlias = Mapping[str, Callable[[], tuple[Blobs, Annotations]]]

_PROBES = 16


def check_decoding(channels: Any, exif_rotate: Any) -> None:
    """For formats to refuse a wrong option at once, rather than when a split is opened."""
    flag("exif_rotate", exif_rotate)
    if channels is not None and whole_number("channels", channels) not in CHANNEL_COUNTS:
        raise ValueError(f"channels must be 1 (grey), 3 (RGB) or 4 (RGBA), but is {channels}.")


def encoded_splits(splits: SplitOpeners, channels: int | None, exif_rotate: bool) -> dict[str, Callable[[], Source]]:
    """What opens each split of one data set, so that all get the same number of channels."""

    def blobs_of(split: str) -> Blobs:
        return splits[split]()[0]

    def open_split(split: str) -> Source:
        others = [partial(blobs_of, other) for other in splits if other != split]
        return EncodedSource(*splits[split](), channels=channels, exif_rotate=exif_rotate, other_splits=others)

    return {split: partial(open_split, split) for split in splits}


class EncodedSource(Source):
    """Without `channels`, images get 1 if all are stored as grey, in this split and in the others, and else 3.

    Args:
        other_splits: What opens each of the data set's other splits. They are called only if this one is all grey.
    """

    def __init__(
        self,
        blobs: Blobs,
        annotations: Annotations,
        *,
        channels: int | None = None,
        exif_rotate: bool = True,
        other_splits: Iterable[Callable[[], Blobs]] = (),
    ) -> None:
        check_decoding(channels, exif_rotate)
        super().__init__(annotations)
        self._blobs, self._exif_rotate, self._other_splits = blobs, bool(exif_rotate), tuple(other_splits)
        self._channels = self._chosen_channels = None if channels is None else int(channels)
        self._headers, self._decoder = Headers(blobs), BlobDecoder(blobs, self._exif_rotate)
        self._is_inspected = False
        keep_freed_pages()

    def __len__(self) -> int:
        return len(self._blobs)

    @property
    def blobs(self) -> Blobs:
        return self._blobs

    @property
    def exif_rotate(self) -> bool:
        return self._exif_rotate

    def over(self, blobs: Blobs) -> "EncodedSource":
        """Other files, without labels, that are decoded with the same options."""
        return EncodedSource(blobs, Annotations(), channels=self._chosen_channels, exif_rotate=self._exif_rotate)

    @property
    def channels(self) -> int:
        if not self._is_inspected:  # every use of pixels asks this first, and `len` and `labels` do not
            self.check_unchanged()
            warn_of_losses(self._blobs, self._chosen_channels)
            self._is_inspected = True
        if self._channels is None:
            self._channels = 1 if self._all_grey() else 3
        return self._channels

    def read(self, ids: Integers, regions: Integers | None = None) -> Pixels:
        return self._decoder.decode(ids, regions, self.channels)

    def known_sizes(self, ids: Integers) -> Integers:
        return self._decoder.known_sizes(ids)

    def sizes(self, ids: Integers, *, quick: bool = False) -> Integers:
        if quick and self.reduced_decoding:
            native.load(*KERNELS)  # the libraries cannot stand in, since they would give other pixels
        return self._decoder.sizes(ids) if quick else self._headers.sizes(ids, self._exif_rotate)

    def fast_count(self, ids: Integers) -> int | None:
        """How many of these the JPEG kernel takes on. None while it is being compiled."""
        return self._decoder.fast_count(ids, self.channels) if self._decoder.has_kernels else None

    def task_size(self) -> int:
        return self._task_size

    def stored_channels(self, ids: Integers) -> Integers:
        """How many channels each of these readable samples has in its file, before decoding evens them."""
        return np.array([stored_channels(self._blobs.read(sample)) for sample in ids.tolist()], np.int64)

    def fields(self) -> Fields:
        return super().fields().with_paths(self._blobs.path) if self._blobs.has_paths else super().fields()

    def describe(self, sample: int) -> str:
        return self._blobs.describe(sample)

    def check_unchanged(self) -> None:
        self._blobs.check_unchanged()

    def origin(self) -> Origin:
        subject, version = self._blobs.origin()
        return Origin(f"{subject}, channels={self.channels}{', exif_rotate=False' * (not self._exif_rotate)}", version)

    def fingerprint(self) -> bytes:
        """Of encoded bytes, since decoders may round differently from one release or machine to the next."""
        digest = hashlib.sha256(repr((len(self), self.channels, self._exif_rotate)).encode())
        for sample in spread(len(self), _PROBES).tolist():
            with suppress(DataError):
                digest.update(hashlib.sha256(bytes(self._blobs.read(sample))).digest())
        if self.annotations.labels is not None:
            digest.update(label_bytes(self.annotations.labels))
        return digest.digest()

    def depends_on_other_splits(self) -> bool:
        """Whether they decide its number of channels."""
        return self._chosen_channels is None and not self._headers.has_colour()

    def _all_grey(self) -> bool:
        if self._headers.has_colour():
            return False
        any_grey = self._headers.has_grey()
        for open_split in self._other_splits:
            with suppress(DataError, FileNotFoundError):  # a broken split must not block this one
                other = Headers(open_split())
                if other.has_colour():
                    return False
                any_grey = any_grey or other.has_grey()
        return any_grey

    @cached_property
    def _task_size(self) -> int:
        areas = self.sizes(spread(len(self), _PROBES)).prod(axis=1)
        fitting = PIXELS_AT_ONCE * len(areas) // max(int(areas.sum()), 1)
        return even_task_size(fitting, 128)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_channels": self.channels, "_is_inspected": True, "_other_splits": ()}
