"""Decides from a few headers whether image files are read natively, and holds every file to one pixel format.

The format is the type, number of bands and polarity of most files in all splits, and values have no say in it. Only
grey among 8-bit RGB may differ, and is repeated. Without `bit_depth`, a split of 8-bit files is opened without a look
at the others, and a deep split beside it is refused.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from fractions import Fraction
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from imfeed.core.errors import DataError
from imfeed.core.ndarrays import Array, Bytes, spread
from imfeed.data.sources.blobs import Blobs
from imfeed.io.decoding import ImageError, decode, losses, native_decoding, read_header
from imfeed.io.decoding.header import Encoded
from imfeed.io.decoding.native_image import PixelFormat

_PROBES = 9
_MOST_TRIES = 64


class NativeReading(NamedTuple):
    format: PixelFormat = PixelFormat("uint8", 3)
    example: str = "the others"
    """A file that has this format."""
    chosen_channels: int | None = None

    @property
    def dtype(self) -> np.dtype[np.generic]:
        return self.format.decoded_dtype

    @property
    def is_grey_or_colour(self) -> bool:
        """Whether the files are plain 8-bit ones, whose channels are settled as in the 8-bit reading."""
        is_eight_bit = self.format.dtype == "uint8" and not self.format.is_inverted
        return is_eight_bit and (self.format.bands in (1, 3) or self.chosen_channels is not None)

    def decode(self, data: Encoded | Bytes, channels: int, *, exif_rotate: bool) -> Array:
        """Raises ImageError with the cause."""
        with native_decoding.opened(data) as image:
            own, is_chosen = image.format, self.chosen_channels is not None
            is_alike = own._replace(bands=self.format.bands) == self.format
            if is_alike and own.bands == channels:
                return native_decoding.decode(image, exif_rotate=exif_rotate)
            if is_alike and (own.bands, channels) == (1, 3) and (is_chosen or self.is_grey_or_colour):
                return native_decoding.decode(image, exif_rotate=exif_rotate).repeat(3, axis=2)
            if is_alike and is_chosen and image.is_ordinary:
                return decode(data, channels, exif_rotate=exif_rotate)
        if is_alike and is_chosen:
            raise ImageError(f"It has {own}, but channels={channels}. To choose among bands, use bands= instead.")
        advice = "Pass channels=3" if is_alike and image.is_ordinary and channels <= 4 else "Convert or remove it"
        raise ImageError(
            f"It has {own}, but most of the images have {self.format}, as {self.example} does. "
            f'{advice}, or pass on_error="skip".'
        )


class _Probe(NamedTuple):
    name: str
    format: PixelFormat
    needs_native: bool
    weight: Fraction
    """How many files it stands for."""


def native_reading(
    blobs: Blobs, other_splits: Iterable[Callable[[], Blobs]], channels: int | None, *, is_asked: bool
) -> NativeReading | None:
    """The format of most files in all splits. Unasked, it is None unless most of them have no 8-bit reading."""
    if not (is_asked or has_deep_only_files(blobs)):
        return None
    splits = [own := _probes(blobs, is_asked), *(_probes(other, is_asked) for other in opened_splits(other_splits))]
    probes = list(chain.from_iterable(splits))
    if not is_asked:
        if not own or sum(probe.weight * (1 if probe.needs_native else -1) for probe in probes) <= 0:
            return None
        _check_all_native(splits)
    weights: dict[PixelFormat, Fraction] = defaultdict(Fraction)
    for probe in probes:
        weights[probe.format] += probe.weight
    if not weights:
        return NativeReading(chosen_channels=channels)
    usual = max(weights, key=lambda format: (weights[format], format))  # a tie falls alike for every split
    return NativeReading(usual, next(probe.name for probe in probes if probe.format == usual), channels)


def has_deep_only_files(blobs: Blobs) -> bool:
    """Whether any of a few files has no 8-bit reading."""
    return any(losses.lacks_eight_bit_reading(data) for _, data in _contents(blobs, spread(len(blobs), _PROBES)))


def opened_splits(splits: Iterable[Callable[[], Blobs]]) -> Iterator[Blobs]:
    for open_split in splits:
        with suppress(DataError, FileNotFoundError):  # a broken split must not block the others
            yield open_split()


def _check_all_native(splits: list[list[_Probe]]) -> None:
    """A split of 8-bit files is opened without a look at the others, so here is where a difference shows."""
    deep = next(probe for probe in chain.from_iterable(splits) if probe.needs_native)
    for probes in splits:
        if probes and not any(probe.needs_native for probe in probes):
            raise DataError(
                f"{deep.name} has {deep.format} and is read natively, but {probes[0].name} in another split has "
                f'{probes[0].format} and is read as 8-bit. Pass bit_depth="native", or load each split by its own path.'
            )


def _probes(blobs: Blobs, is_asked: bool) -> list[_Probe]:
    """Files whose header cannot be read have no say."""

    def found_among(samples: Array) -> Iterator[_Probe]:
        for name, data in _contents(blobs, samples):
            needs_native = is_asked or losses.lacks_eight_bit_reading(data)
            with suppress(ImageError):
                yield _Probe(name, _format_of(data, needs_native), needs_native, Fraction(1))

    probes = list(found_among(spread(len(blobs), _PROBES)))
    probes = probes or list(islice(found_among(spread(len(blobs), _MOST_TRIES)), _PROBES))
    return [probe._replace(weight=Fraction(len(blobs), len(probes))) for probe in probes]


def _format_of(data: Encoded, needs_native: bool) -> PixelFormat:
    try:
        with native_decoding.opened(data) as image:
            return image.format
    except ImageError:
        if needs_native:
            raise
        return PixelFormat("uint8", 1 if read_header(data).grey else 3)  # a stack, of which the first page is read


def _contents(blobs: Blobs, samples: Array) -> Iterator[tuple[str, bytes]]:
    for sample in samples.tolist():
        try:
            data = bytes(blobs.read(sample))
        except DataError:  # it is reported when the sample is read
            continue
        yield blobs.describe(sample), data
