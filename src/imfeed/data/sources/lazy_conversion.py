"""Applies `bit_depth`, `bands` and `nan` to pixels that lie in memory, as each sample is read.

Floats are searched for NaN at their first reading. A sample is copied at each reading if its type is converted, if NaN
is replaced in it, or if `bands` has uneven steps, as `[3, 2, 7]` has. `cache()` makes the copies for types and bands
once.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from imfeed.core.errors import DataError
from imfeed.core.native_values import as_dtype, is_measured, native_dtype
from imfeed.core.ndarrays import Array, Integers
from imfeed.data.pixel_options import PixelOptions
from imfeed.data.pixels import Pixels


class LazyConversion:
    """Where it can, it only changes addresses and strides. Floats are searched for NaN at their first reading.

    A race between threads only means that a sample is searched twice. Raises ValueError or TypeError when it is made.
    """

    def __init__(self, count: int, stored: np.dtype[Any], channels: int, options: PixelOptions) -> None:
        self._arguments = count, stored, channels, options
        self._bands, self._nan_rule = options.bands_among(channels), PixelOptions(nan=options.nan)
        self.dtype, self.channels = native_dtype(stored), len(self._bands)
        steps = set(np.diff(self._bands).tolist()) or {1}
        self._step = steps.pop() if len(steps) == 1 else None
        self._is_view = self._step is not None and stored == self.dtype
        self._finite = np.zeros(count, bool) if self.dtype.kind == "f" else None

    def is_ready(self, ids: Integers) -> bool:
        return self._is_view and (self._finite is None or bool(self._finite.take(ids).all()))

    def applied(self, stored: Pixels, ids: Integers, describe: Callable[[int], str]) -> Pixels:
        """`stored` are the samples `ids`, with all their channels. Raises DataError for the first that is refused."""
        if self._step is not None:
            stored = _channel_view(stored, self._bands[0], self._step, self.channels)
        if self.is_ready(ids):
            return stored
        if len(stored.layouts) == 1:
            try:
                return Pixels.of_batch(self._converted(self._stacked(stored), ids))
            except ValueError:
                pass  # one by one, to name the sample
        images = []
        for place, image in enumerate(stored.images()):
            try:
                chosen = image if self._step is not None else image[..., list(self._bands)]
                images.append(self._converted(chosen, ids[place : place + 1]))
            except ValueError as error:
                raise DataError(f"{describe(int(ids[place]))} cannot be used. {error}") from None
        return Pixels.of_images(images)

    def _stacked(self, stored: Pixels) -> Array:
        if self._step is not None:
            return stored.stacked()
        # Band by band, so that the pages of the others are not touched.
        planes = [_channel_view(stored, band, 1, 1).stacked()[..., 0] for band in self._bands]
        return np.stack(planes, axis=1).transpose(0, 2, 3, 1)

    def _converted(self, values: Array, ids: Integers) -> Array:
        values = as_dtype(values, self.dtype)
        if self._finite is None or self._finite.take(ids).all():
            return values
        finite = is_measured(values).reshape(len(ids), -1).all(axis=1)
        self._finite[ids] = finite
        return values if finite.all() else self._nan_rule.applied(values)

    def __reduce__(self) -> tuple[Any, ...]:
        return LazyConversion, self._arguments  # where it is unpickled, the file may be another copy


def _channel_view(pixels: Pixels, first: int, step: int, count: int) -> Pixels:
    if (first, step, count) == (0, 1, pixels.channels):
        return pixels
    addresses = pixels.addresses + first * pixels.layouts[:, 4]
    return replace(pixels, addresses=addresses, layouts=pixels.layouts * (1, 1, 1, 1, step), channels=count)
