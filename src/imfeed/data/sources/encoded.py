"""A source over JPEG, PNG and other image files, wherever they are kept."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np

from imfeed.core.arguments import flag, whole_number
from imfeed.core.errors import DataError, warn
from imfeed.core.ndarrays import CHANNEL_COUNTS, Array, Integers, keep_freed_pages, spread
from imfeed.data.annotations import Annotations
from imfeed.data.field import Fields
from imfeed.data.pixel_options import NO_PIXEL_OPTIONS, PixelOptions
from imfeed.data.pixels import Pixels
from imfeed.data.sources.blob_decoding import KERNELS, BlobDecoder
from imfeed.data.sources.blobs import Blobs
from imfeed.data.sources.headers import Headers
from imfeed.data.sources.lossy_files import possibly_deep, warn_of_losses
from imfeed.data.sources.native_reading import NativeReading, has_deep_only_files, native_reading
from imfeed.data.sources.source import PIXELS_AT_ONCE, Source, even_task_size, label_bytes
from imfeed.io.decoding import stored_channels
from imfeed.io.decoding.native_decoding import stored_bands
from imfeed.io.decoding.native_image import PixelFormat
from imfeed.io.storage.cache import Origin
from imfeed.runtime import native

SplitOpeners: TypeAlias = Mapping[str, Callable[[], tuple[Blobs, Annotations]]]

_PROBES = 16


def check_decoding(channels: Any, exif_rotate: Any) -> None:
    """For formats to refuse a wrong option at once, rather than when a split is opened."""
    flag("exif_rotate", exif_rotate)
    if channels is not None and whole_number("channels", channels) not in CHANNEL_COUNTS:
        raise ValueError(f"channels must be 1 (grey), 3 (RGB) or 4 (RGBA), but is {channels}.")


def encoded_splits(
    splits: SplitOpeners, channels: int | None, exif_rotate: bool, pixel_options: PixelOptions
) -> dict[str, Callable[[], Source]]:
    """What opens each split of one data set, so that all get the same dtype and number of channels."""

    def blobs_of(split: str) -> Blobs:
        return splits[split]()[0]

    def open_split(split: str) -> Source:
        return EncodedSource(
            *splits[split](),
            channels=channels,
            exif_rotate=exif_rotate,
            pixel_options=pixel_options,
            other_splits=[partial(blobs_of, other) for other in splits if other != split],
        )

    return {split: partial(open_split, split) for split in splits}


class EncodedSource(Source):
    """Without `channels`, 8-bit images get 1 if all are stored as grey, in this split and in the others, and else 3.

    Args:
        other_splits: What opens each of the data set's other splits. They are called only if this one is all grey,
            or may be read natively.
        beside: The images that these are the second images of. It gives the `pixel_options`.
    """

    def __init__(
        self,
        blobs: Blobs,
        annotations: Annotations,
        *,
        channels: int | None = None,
        exif_rotate: bool = True,
        pixel_options: PixelOptions = NO_PIXEL_OPTIONS,
        other_splits: Iterable[Callable[[], Blobs]] = (),
        beside: Source | None = None,
    ) -> None:
        check_decoding(channels, exif_rotate)
        super().__init__(annotations)
        self._blobs, self._exif_rotate, self._other_splits = blobs, bool(exif_rotate), tuple(other_splits)
        self._chosen_channels = None if channels is None else int(channels)
        self.pixel_options, self._beside = beside.pixel_options if beside is not None else pixel_options, beside
        self._channels: int | None = None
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
        channels = self._chosen_channels
        return EncodedSource(blobs, Annotations(), channels=channels, exif_rotate=self._exif_rotate, beside=self)

    @property
    def channels(self) -> int:
        if not self._is_inspected:  # every use of pixels asks this first, and `len` and `labels` do not
            self.check_unchanged()
            self._warn()
            self._is_inspected = True
        if self._channels is None:
            self._channels = len(self._options.bands_among(self._decoded_channels))
        return self._channels

    @property
    def channels_before_bands(self) -> int:
        return self._decoded_channels

    @property
    def dtype(self) -> np.dtype[np.generic]:
        return self._reading.dtype if self._reading else super().dtype

    @cached_property
    def white(self) -> float | None:  # type: ignore[override]
        return self._options.white

    def read(self, ids: Integers, regions: Integers | None = None) -> Pixels:
        self.channels  # noqa: B018 (it warns, and refuses wrong bands)
        pixels = self._decoder.decode(ids, regions, self._decoded_channels)
        if self._options.bands is None and pixels.dtype.kind != "f":
            return pixels
        return replace(Pixels.of_images(list(map(self._chosen, ids.tolist(), pixels.images()))), parts=pixels.parts)

    def known_sizes(self, ids: Integers) -> Integers:
        return self._decoder.known_sizes(ids)

    def sizes(self, ids: Integers, *, quick: bool = False) -> Integers:
        if quick and self.reduced_decoding and self._decoder.may_use_kernels:
            native.load(*KERNELS)  # the libraries cannot stand in, since they would give other pixels
        return self._decoder.sizes(ids) if quick else self._headers.sizes(ids, self._exif_rotate)

    def fast_count(self, ids: Integers) -> int | None:
        """How many of these the JPEG kernel takes on. None while it is being compiled."""
        if not self._decoder.may_use_kernels:
            return 0
        return self._decoder.fast_count(ids, self._decoded_channels) if self._decoder.has_kernels else None

    def shard_counts(self) -> Sequence[int]:
        return self._blobs.shard_counts()

    def assume_channels(self, channels: int) -> None:
        """For one shard of a data set whose others have decided between grey and colour. The user's choice stands."""
        if channels in (1, 3) and not (self._chosen_channels or self._reading) and self._options.bands is None:
            self._channels = self._decoded_channels = channels

    def task_size(self) -> int:
        return self._task_size

    def stored_channels(self, ids: Integers) -> Integers:
        """How many channels each of these readable samples has in its file, before decoding evens them."""
        count = stored_bands if self._reading else stored_channels
        return np.array([count(self._blobs.read(sample)) for sample in ids.tolist()], np.int64)

    def fields(self) -> Fields:
        return super().fields().with_paths(self._blobs.path) if self._blobs.has_paths else super().fields()

    def describe(self, sample: int) -> str:
        return self._blobs.describe(sample)

    def check_unchanged(self) -> None:
        self._blobs.check_unchanged()

    def origin(self) -> Origin:
        subject, version = self._blobs.origin()
        turning = ", exif_rotate=False" * (not self._exif_rotate)
        return Origin(f"{subject}, channels={self.channels}{turning}{self._variant}", version)

    def fingerprint(self) -> bytes:
        """Of encoded bytes, since decoders may round differently from one release or machine to the next."""
        digest = hashlib.sha256(repr((len(self), self.channels, self._exif_rotate)).encode())
        digest.update(f"{self._variant}{'' if self.white is None else f', white={self.white!r}'}".encode())
        for sample in spread(len(self), _PROBES).tolist():
            with suppress(DataError):
                digest.update(hashlib.sha256(bytes(self._blobs.read(sample))).digest())
        if self.annotations.labels is not None:
            digest.update(label_bytes(self.annotations.labels))
        return digest.digest()

    def depends_on_other_splits(self) -> bool:
        """Whether they decide its dtype or its number of channels."""
        if self.pixel_options.is_native or (self._may_need_native and has_deep_only_files(self._blobs)):
            return True
        return self._chosen_channels is None and not self._headers.has_colour()

    @cached_property
    def _possibly_deep(self) -> list[int]:
        self.check_unchanged()
        return possibly_deep(self._blobs)

    @property
    def _may_need_native(self) -> bool:
        return self.pixel_options.bit_depth is None and bool(self._possibly_deep)

    @cached_property
    def _reading(self) -> NativeReading | None:
        """None for the 8-bit reading."""
        if not ((is_asked := self.pixel_options.is_native) or self._may_need_native):
            return None
        self.check_unchanged()
        return native_reading(self._blobs, self._other_splits, self._chosen_channels, is_asked=is_asked)

    @cached_property
    def _headers(self) -> Headers:
        return Headers(self._blobs, is_native=self._reading is not None)

    @cached_property
    def _decoder(self) -> BlobDecoder:
        return BlobDecoder(self._blobs, self._exif_rotate, self._reading)

    @cached_property
    def _decoded_channels(self) -> int:
        """Before `bands` chooses among them."""
        if self._chosen_channels:
            return self._chosen_channels
        if self._reading and self._reading.format != PixelFormat("uint8", 1):
            return self._reading.format.bands
        return 1 if self._all_grey() else 3

    @cached_property
    def _options(self) -> PixelOptions:
        if self._beside is None:
            return self.pixel_options
        return self._beside.options_beside(self.dtype, self._decoded_channels)

    @property
    def _variant(self) -> str:
        """What tells these pixels from the plain 8-bit reading of the same files."""
        options, is_float = self._options, self.dtype.kind == "f"
        bands = options.bands and f"bands {options.bands_among(self._decoded_channels)} of {self._decoded_channels}"
        nan = is_float and options.nan is not None and f"nan={options.nan!r}"
        parts = self._reading and f"natively as {tuple(self._reading.format)}", bands, nan
        return "".join(f", {part}" for part in parts if part)

    def _warn(self) -> None:
        if self._reading is None and self.pixel_options.bit_depth is None:
            warn_of_losses(self._blobs, self._possibly_deep, self._chosen_channels)
        elif self._reading and self._reading.format.is_inverted:
            warn(
                f"{self._reading.example} says that 0 is white. Its values are kept as they are stored, so it looks "
                "like a negative. T.RandomInvert(p=1) turns it round."
            )

    def _chosen(self, sample: int, image: Array) -> Array:
        try:
            return self._options.applied(image)
        except ValueError as error:
            raise DataError(f"{self.describe(sample)} cannot be used. {error}") from None

    def _all_grey(self) -> bool:
        if self._headers.has_colour():
            return False
        any_grey = self._headers.has_grey()
        for open_split in self._other_splits:
            with suppress(DataError, FileNotFoundError):  # a broken split must not block this one
                other = Headers(open_split(), is_native=self._reading is not None)
                if other.has_colour():
                    return False
                any_grey = any_grey or other.has_grey()
        return any_grey

    @cached_property
    def _task_size(self) -> int:
        areas = self.sizes(spread(len(self), _PROBES)).prod(axis=1)
        depth = max(self._reading.format.bands * self.dtype.itemsize // 3, 1) if self._reading else 1
        fitting = PIXELS_AT_ONCE * len(areas) // max(int(areas.sum()) * depth, 1)
        return even_task_size(fitting, 128)

    def __getstate__(self) -> dict[str, Any]:
        """What the other splits have a say in is settled first, since they stay behind."""
        settled = {"_channels": self.channels, "_reading": self._reading}
        return {**vars(self), **settled, "_other_splits": (), "_beside": None}
