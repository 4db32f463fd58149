"""Numbered `.npy` files of one image each, as CelebA-HQ comes. There are too many to keep mapped, so each is opened
when it is read."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from imfeed.core.errors import DataError
from imfeed.core.ndarrays import CHANNEL_COUNTS, Array, Bytes, Integers, Shape, shape_text, spread
from imfeed.data.annotations import Annotations
from imfeed.data.conversion import to_eight_bit, white_level
from imfeed.data.field import Fields
from imfeed.data.pixels import Pixels
from imfeed.data.sources.source import Source
from imfeed.formats.arrays.npy import arrays_in
from imfeed.formats.format import errors_from
from imfeed.io.storage.cache import Origin, file_version

_PROBES = 8
_LEAST_PLANAR_SIDE = 64  # smaller, and 3×H×W is as likely to be three grey images


def hold_one_image_each(files: Sequence[Path]) -> bool:
    if len(files) < 2 or len({re.sub(r"\d+", "", file.name) for file in files}) > 1 or files[0].suffix != ".npy":
        return False
    verdicts = []
    for index in spread(len(files), _PROBES).tolist():
        with suppress(DataError):  # a broken file is reported when it is read
            verdicts += [not array.key and is_one_image(array.shape) for array in arrays_in(files[index])]
    return bool(verdicts) and all(verdicts)


def is_one_image(shape: tuple[int, ...]) -> bool:
    return _is_planar(shape) is not None


def _is_planar(shape: tuple[int, ...]) -> bool | None:
    """Whether channels come first, or None if the array is not one image."""
    batch_of_one = len(shape) == 4 and shape[0] == 1
    if 0 in shape or not (batch_of_one or len(shape) == 3):
        return None
    first, second, last = shape[-3:]
    if last in CHANNEL_COUNTS and (batch_of_one or min(first, second) > max(CHANNEL_COUNTS)):
        return False
    planar = first in CHANNEL_COUNTS if batch_of_one else first == 3 and min(second, last) >= _LEAST_PLANAR_SIDE
    return planar or None


def _values(file: Path) -> Array:
    """The file's H×W×C array, copied so that no map stays open."""
    try:
        saved = arrays_in(file)
    except FileNotFoundError:
        raise DataError(f"{file} has gone since the data set was opened. Open it again with imfeed.load.") from None
    planar = _is_planar(saved[0].shape) if len(saved) == 1 else None
    if planar is None:
        raise DataError(f"{file} does not hold one image, as the files beside it do. Move it away.")
    values = saved[0].read()[1].reshape(saved[0].shape[-3:]).copy()
    return values.transpose(1, 2, 0) if planar else values


class NpyImages(Source):
    def __init__(self, files: Sequence[Path], quantize: bool) -> None:
        super().__init__(Annotations())
        self._files, self._quantize = [file.absolute() for file in files], quantize
        probes = []
        for index in spread(len(files), _PROBES).tolist():
            with suppress(DataError):
                probes.append(_values(files[index]))
        height, width, channels = (probes or [_values(files[0])])[0].shape
        self.stored_shape: Shape = height, width, channels
        with errors_from(files[0].parent):
            self._white = white_level(probes)

    def __len__(self) -> int:
        return len(self._files)

    @property
    def channels(self) -> int:
        return self.stored_shape[2]

    def read(self, ids: Integers, regions: Integers | None = None) -> Pixels:
        return Pixels.of_images([self._image(self._files[sample]) for sample in ids.tolist()])

    def _image(self, file: Path) -> Bytes:
        values = _values(file)
        if values.shape != self.stored_shape:
            raise DataError(
                f"{file} holds an image of {shape_text(values.shape)}, but the files beside it hold "
                f"{shape_text(self.stored_shape)}. Move it away."
            )
        with errors_from(file):
            return to_eight_bit(values, quantize=self._quantize, white=self._white)

    def fields(self) -> Fields:
        return super().fields().with_paths(self.describe)

    def describe(self, sample: int) -> str:
        return str(self._files[sample])

    def origin(self) -> Origin:
        versions = [(str(file), file_version(file)) for file in self._files]
        return Origin(f"{self._files[0]} and {len(self) - 1} more", (versions, self._quantize))
