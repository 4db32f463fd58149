"""Numbered `.npy` files of one image each, as CelebA-HQ comes. There are too many to keep mapped, so each is opened
when it is read.

Numbered files of three axes are one image each with `layout="NHWC"` or `"NCHW"`, and grey batches with `layout="NHW"`.
"""

import hashlib
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from imfeed.core.errors import DataError
from imfeed.core.ndarrays import CHANNEL_COUNTS, Array, Integers, Shape, shape_text, spread
from imfeed.data.annotations import Annotations
from imfeed.data.field import Fields
from imfeed.data.pixel_options import PixelOptions
from imfeed.data.pixels import Pixels
from imfeed.data.sources.image_conversion import ImageConversion
from imfeed.data.sources.source import Source
from imfeed.formats.arrays.npy import arrays_in
from imfeed.formats.format import errors_from
from imfeed.io.storage.cache import Origin, file_version

_PROBES = 8
_LEAST_PLANAR_SIDE = 64  # smaller, and 3×H×W is as likely to be three grey images


def hold_one_image_each(files: Sequence[Path], layout: str | None) -> bool:
    """With a layout that has channels, any array of three axes is one image."""
    if len(files) < 2 or len({re.sub(r"\d+", "", file.name) for file in files}) > 1 or files[0].suffix != ".npy":
        return False
    verdicts = []
    for index in spread(len(files), _PROBES).tolist():
        with suppress(DataError):  # a broken file is reported when it is read
            verdicts += [
                not each.key and _is_planar(each.shape, layout) is not None for each in arrays_in(files[index])
            ]
    return bool(verdicts) and all(verdicts)


def is_one_image(shape: tuple[int, ...]) -> bool:
    return _is_planar(shape) is not None


def _is_planar(shape: tuple[int, ...], layout: str | None = None) -> bool | None:
    """Whether channels come first, or None if the array is not one image."""
    batch_of_one = len(shape) == 4 and shape[0] == 1
    if 0 in shape or not (batch_of_one or len(shape) == 3):
        return None
    if layout:
        return {"NHWC": False, "NCHW": True}.get(layout)
    first, second, last = shape[-3:]
    if last in CHANNEL_COUNTS and (batch_of_one or min(first, second) > max(CHANNEL_COUNTS)):
        return False
    planar = first in CHANNEL_COUNTS if batch_of_one else first == 3 and min(second, last) >= _LEAST_PLANAR_SIDE
    return planar or None


def _values(file: Path, layout: str | None) -> Array:
    """The file's H×W×C array, copied so that no map stays open."""
    try:
        saved = arrays_in(file)
    except FileNotFoundError:
        raise DataError(f"{file} has gone since the data set was opened. Open it again with imfeed.load.") from None
    planar = _is_planar(saved[0].shape, layout) if len(saved) == 1 else None
    if planar is None:
        raise DataError(f"{file} does not hold one image, as the files beside it do. Move it away.")
    values = saved[0].read()[1].reshape(saved[0].shape[-3:]).copy()
    return values.transpose(1, 2, 0) if planar else values


class NpyImages(Source):
    def __init__(self, files: Sequence[Path], layout: str | None, options: PixelOptions, quantize: bool) -> None:
        super().__init__(Annotations())
        self._files, self._quantize = [file.absolute() for file in files], quantize
        self._layout, self.pixel_options = layout, options
        probes = []
        for index in spread(len(files), _PROBES).tolist():
            with suppress(DataError):
                probes.append(_values(files[index], layout))
        self._shape = (probes or [_values(files[0], layout)])[0].shape
        with errors_from(folder := files[0].parent):
            self._conversion = ImageConversion(probes, probes, options, quantize=quantize, name=folder)
        self.stored_shape: Shape = self._shape[0], self._shape[1], self._conversion.channels

    def __len__(self) -> int:
        return len(self._files)

    @property
    def channels(self) -> int:
        return self.stored_shape[2]

    @property
    def dtype(self) -> np.dtype[np.generic]:
        return self._conversion.dtype

    def read(self, ids: Integers, regions: Integers | None = None) -> Pixels:
        return Pixels.of_images([self._image(self._files[sample]) for sample in ids.tolist()])

    def _image(self, file: Path) -> Array:
        values = _values(file, self._layout)
        if values.shape != self._shape:
            raise DataError(
                f"{file} holds an image of {shape_text(values.shape)}, but the files beside it hold "
                f"{shape_text(self._shape)}. Move it away."
            )
        with errors_from(file):
            return self._conversion(values)

    def fields(self) -> Fields:
        return super().fields().with_paths(self.describe)

    def describe(self, sample: int) -> str:
        return str(self._files[sample])

    def origin(self) -> Origin:
        versions = [(str(file), file_version(file)) for file in self._files]
        choices = f", {self._layout} {self.pixel_options.cache_key}" if self.pixel_options else ""
        return Origin(f"{self._files[0]} and {len(self) - 1} more{choices}", (versions, self._quantize))

    def fingerprint(self) -> bytes:
        with suppress(DataError):  # a bad file is reported, or skipped, when its turn comes
            return super().fingerprint()
        return hashlib.sha256(ascii([self.stored_shape, *(file.name for file in self._files)]).encode()).digest()
