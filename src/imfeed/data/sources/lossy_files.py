"""Warns of image files that lose bands or most of their levels in decoding."""

from contextlib import suppress

from imfeed.core.errors import DataError, warn
from imfeed.core.ndarrays import spread
from imfeed.data.sources.blobs import Blobs
from imfeed.io.decoding import losses

_PROBES = 4


def warn_of_losses(blobs: Blobs, channels: int | None) -> None:
    """Only a few files are looked at, since each may have to be decoded."""
    bands: list[str] = []
    levels: list[str] = []
    examined = 0
    for sample in spread(len(blobs), _PROBES).tolist():
        with suppress(DataError):  # it is reported when the sample is read
            if losses.may_lose(bytes(blobs.start(sample)[:32])):
                examined += 1
                data = bytes(blobs.read(sample))
                if loss := losses.dropped_bands(data, channels):
                    bands.append(f"{blobs.describe(sample)} {loss}")
                if loss := losses.few_levels(data):
                    levels.append(f"{blobs.describe(sample)} {loss}")
    if bands:
        warn(f"{bands[0]}. To choose bands, read the files with tifffile and use imfeed.from_arrays.")
    if levels and 2 * len(levels) >= examined:  # one dark frame says nothing of the others
        warn(
            f"{levels[0]}. Scale the images to fill 0..65535 or 0..255 and save them again, "
            "or scale them to uint8 yourself and use imfeed.from_arrays."
        )
