"""An image file that has been opened to be read as it is stored."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from imfeed.core.native_values import native_dtype
from imfeed.core.ndarrays import Array
from imfeed.io.decoding.header import MAX_PIXELS, Header, TooLarge, within_limit

MAX_VALUES = 4 * MAX_PIXELS
"""As many as the largest RGBA image has."""


class PixelFormat(NamedTuple):
    dtype: str
    bands: int
    is_inverted: bool = False
    """Whether 0 stands for white."""

    def __str__(self) -> str:
        return f"{self.bands} band{'s' * (self.bands != 1)} of {self.dtype}{' with white at 0' * self.is_inverted}"

    @property
    def decoded_dtype(self) -> np.dtype[np.generic]:
        return native_dtype(np.dtype(self.dtype))


class NativeImage(NamedTuple):
    header: Header
    format: PixelFormat
    read: Callable[[], Array]
    """Decodes the H×W×C values, before any rotation."""
    is_ordinary: bool = False
    """Whether it is 8-bit grey or colour, perhaps with alpha, which `decode` turns into 1, 3 or 4 channels."""


def check_size(height: int, width: int, bands: int) -> None:
    within_limit(Header(height, width, False))
    if height * width * bands > MAX_VALUES:
        raise TooLarge(
            f"It has {height:,}×{width:,} pixels in {bands:,} bands, which is above the limit of {MAX_VALUES:,} "
            "values. Shrink it or cut it into tiles."
        )
