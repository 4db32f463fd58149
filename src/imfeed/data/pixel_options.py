"""What the user asks of stored pixels: their depth, their white, their bands, and what NaN becomes.

A band may be repeated, and negative ones count from the end. Saved states and caches tell these options apart.
"""

from dataclasses import dataclass, fields
from itertools import pairwise
from typing import Any

import numpy as np

from imfeed.core.arguments import as_tuple, real_number, whole_number
from imfeed.core.native_values import is_measured
from imfeed.core.ndarrays import CHANNEL_COUNTS, Array

_LARGEST = float(np.finfo(np.float32).max)
_MOST_BANDS = 1 << 24


@dataclass(frozen=True)
class PixelOptions:
    """Make it with `of`, which checks the values. It is false where nothing is asked for."""

    bit_depth: str | int | None = None
    """`native`, 8, or None, with which image files that have no 8-bit reading are opened natively."""
    white: float | None = None
    bands: tuple[int, ...] | None = None
    """The channels to keep, in order. One may be repeated, and negative ones count from the end."""
    nan: float | None = None
    """What NaN and infinity become, in stored units."""

    @classmethod
    def of(cls, bit_depth: Any = None, white: Any = None, bands: Any = None, nan: Any = None) -> "PixelOptions":
        if not (bit_depth is None or (isinstance(bit_depth, str | int | np.integer) and bit_depth in ("native", 8))):
            raise ValueError(
                f'bit_depth must be "native" or 8, but is {bit_depth!r}. "native" keeps 16-bit and float pixels.'
            )
        bit_depth = int(bit_depth) if isinstance(bit_depth, np.integer) else bit_depth
        if white is not None and not np.float32(white := real_number("white", white, 0, _LARGEST)):
            raise ValueError(f"white must be above 0, but is {white:g}.")
        if bands is not None:
            listed = tuple(bands) if isinstance(bands, range) else as_tuple(bands)
            if not (bands := tuple(whole_number("Each of bands", band, -_MOST_BANDS) for band in listed)):
                raise ValueError("bands is empty. List the channels to keep, counted from 0, as in bands=[2, 1, 0].")
        return cls(bit_depth, white, bands, None if nan is None else real_number("nan", nan, -_LARGEST, _LARGEST))

    @classmethod
    def taken_from(cls, options: dict[str, Any]) -> "PixelOptions":
        """Removes them from the options of `load`."""
        return cls.of(**{name: options.pop(name, None) for name in PIXEL_OPTIONS})

    def __bool__(self) -> bool:
        return self.is_native or any(value is not None for value in (self.white, self.bands, self.nan))

    def __str__(self) -> str:
        return ", ".join(f"{name}={value!r}" for name, value in vars(self).items() if value is not None)

    @property
    def is_native(self) -> bool:
        return self.bit_depth == "native"

    @property
    def cache_key(self) -> tuple[object, ...]:
        """What changes the stored values, for an origin. It is empty by default, so that older caches serve."""
        return (self.is_native, self.bands, self.nan) if self else ()

    def bands_among(self, channels: int) -> tuple[int, ...]:
        """The chosen ones of so many channels, counted from 0. Raises ValueError."""
        for band in self.bands or ():
            if not -channels <= band < channels:
                raise ValueError(f"bands= has {band}, but the images have {channels} channels, 0 to {channels - 1}.")
        return tuple(band % channels for band in self.bands or range(channels))

    def band_view(self, pixels: Array) -> Array | None:
        """The chosen bands without a copy, which takes even steps from each to the next."""
        if self.bands is None:
            return pixels
        bands = self.bands_among(pixels.shape[-1])
        if len(steps := {second - first for first, second in pairwise(bands)} or {1}) > 1:
            return None
        if step := steps.pop():
            return pixels[..., bands[0] :: step][..., : len(bands)]
        return np.broadcast_to(pixels[..., bands[0], np.newaxis], (*pixels.shape[:-1], len(bands)))

    def applied(self, pixels: Array) -> Array:
        """H×W×C or N×H×W×C pixels with `bands` and then `nan` applied, as a view where that can be.

        Raises ValueError with the fault, to which the caller adds the file.
        """
        view = self.band_view(pixels)
        chosen = pixels[..., list(self.bands_among(pixels.shape[-1]))] if view is None else view
        if chosen.dtype.kind != "f" or (finite := is_measured(chosen)).all():
            return chosen
        if self.nan is None:
            raise ValueError(
                "The pixels hold NaN or infinity, or a mark for missing data beyond ±3e38. "
                "Say what they become with nan=, as in nan=0."
            )
        return np.where(finite, chosen, chosen.dtype.type(self.nan))

    def check_quantize(self, quantize: bool) -> None:
        if quantize and self.is_native:
            raise ValueError('quantize=True rounds pixels to 8 bits, and bit_depth="native" keeps them. Give one.')

    def check_used(self, dtype: np.dtype[Any], channels: int) -> None:
        """Refuse what means nothing for data that has been opened with this type and so many channels."""
        if self.is_native or dtype != np.uint8 or channels not in CHANNEL_COUNTS:
            return
        for name in ("white", "nan"):
            if getattr(self, name) is not None:
                raise ValueError(
                    f'{name}= is for deep pixels, but these images are read as 8-bit. Add bit_depth="native", '
                    f"or leave out {name}=."
                )


PIXEL_OPTIONS = tuple(field.name for field in fields(PixelOptions))
NO_PIXEL_OPTIONS = PixelOptions()
