"""Warns of image files that lose bands or most of their levels in the 8-bit reading."""

from contextlib import suppress

from imfeed.core.errors import DataError, warn
from imfeed.core.ndarrays import spread
from imfeed.data.sources.blobs import Blobs
from imfeed.io.decoding import losses

_PROBES = 4


def possibly_deep(blobs: Blobs) -> list[int]:
    """Those of a few files that may hold more than 8-bit colours, going by their first bytes."""
    found = []
    for sample in spread(len(blobs), _PROBES).tolist():
        with suppress(DataError):  # it is reported when the sample is read
            if losses.may_lose(bytes(blobs.start(sample)[:32])):
                found.append(sample)
    return found


def warn_of_losses(blobs: Blobs, samples: list[int], channels: int | None) -> None:
    """`samples` are few, since each may have to be decoded."""
    bands: list[str] = []
    levels: list[str] = []
    for sample in samples:
        with suppress(DataError):
            data = bytes(blobs.read(sample))
            if loss := losses.dropped_bands(data, channels):
                bands.append(f"{blobs.describe(sample)} {loss}")
            if loss := losses.few_levels(data):
                levels.append(f"{blobs.describe(sample)} {loss}")
    is_usual = 2 * len(levels) >= len(samples)  # one dark frame says nothing of the others
    if found := bands[:1] + levels[:1] * is_usual:
        warn(f'{". ".join(found)}. Pass bit_depth="native" to keep what is stored, or bit_depth=8 to accept this.')
