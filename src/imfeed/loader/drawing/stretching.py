"""Chooses which bands of an image are shown, and which of their levels become black and white."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from imfeed.core.arguments import as_tuple, whole_number
from imfeed.core.ndarrays import Array, Bytes
from imfeed.core.printing import counted

_PERCENTILES = 0.5, 99.5
_ROOM_BELOW = 0.1  # of the range, so that the darkest levels still stand out from a fill
_MOST_PROBES_ALONG_A_SIDE = 128


class Stretch(NamedTuple):
    bands: list[int]
    ends: Array
    """A row of the levels that become black and one of those that become white, with a column for each band."""

    @classmethod
    def between(cls, ends: Array, bands: Sequence[int]) -> "Stretch":
        """`ends` has a column for each of the image's channels."""
        return cls(list(bands), ends[:, bands])

    @classmethod
    def fitted(cls, images: Sequence[Array], bands: Sequence[int]) -> "Stretch":
        """One for all the images, so that a darker one looks darker."""
        probes = []
        for image in images:
            down, across = (-(-side // _MOST_PROBES_ALONG_A_SIDE) for side in image.shape[:2])
            probes.append(image[::down, ::across, bands].reshape(-1, len(bands)))
        extremes = [
            (min(at[..., band].min() for at in images), max(at[..., band].max() for at in images)) for band in bands
        ]
        planes = np.concatenate(probes).T.astype(np.float64)
        return cls(list(bands), np.array(list(map(_usual_range, planes, np.array(extremes, np.float64)))).T)

    def applied(self, image: Array) -> Bytes:
        black, white = self.ends
        shares = (image[..., self.bands] - black) / np.where(white == black, 1, white - black)
        pixels: Bytes = np.rint(np.clip(shares, 0, 1) * 255).astype(np.uint8)
        return pixels


def _usual_range(levels: Array, extremes: Array) -> Array:
    """The lowest level has no say, since it is often a fill or the mark of missing data, and far from the rest."""
    above = levels[levels > extremes[0]]
    low, high = np.percentile(above, _PERCENTILES) if above.size else extremes
    return np.array([low - _ROOM_BELOW * (high - low), high]) if high > low else extremes


def shown_bands(channels: int, bands: Any = None) -> tuple[int, ...]:
    """One band for grey, or three for red, green and blue. Two are shown in green and magenta, as in microscopy."""
    if bands is None:
        bands = (0, 1, 2)[:channels] if channels <= 4 else (3, 2, 1)  # true colour for Sentinel-2 and Landsat 8
    chosen = tuple(whole_number("Each of the bands to show", band, -channels) for band in as_tuple(bands))
    if not 1 <= len(chosen) <= 3 or max(chosen) >= channels:
        raise ValueError(
            f"The images have {counted(channels, 'band')}, so the bands to show must be one, two or three numbers "
            f"from 0 to {channels - 1}, but they are {list(chosen)}."
        )
    chosen = tuple(band % channels for band in chosen)
    return (chosen[1], *chosen) if len(chosen) == 2 else chosen


def stored_in_eight_bits(images: Sequence[Array], is_deep: bool, bands: Any = None) -> Sequence[Bytes]:
    """Images as a data set gives them."""
    if not is_deep and bands is None:
        return images
    chosen = shown_bands(images[0].shape[2], bands)
    if not is_deep:
        return [image[..., chosen] for image in images]
    return list(map(Stretch.fitted(images, chosen).applied, images))


def band_text(bands: Sequence[int]) -> str:
    if len(bands) == 1:
        return f"Band {bands[0]}"
    if bands[0] == bands[2] != bands[1]:
        return f"Band {bands[1]} in green and band {bands[0]} in magenta"
    return "Bands {}, {} and {} as RGB".format(*bands)
