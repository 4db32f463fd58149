"""The exact mean and standard deviation of each channel."""

import math

import numpy as np

from imfeed.core.errors import DataError
from imfeed.core.ndarrays import Integers, address_of
from imfeed.data.pixels import Pixels
from imfeed.data.sources.scanning import scan
from imfeed.data.sources.source_reader import Reader
from imfeed.runtime import native


def channel_statistics(reader: Reader, ids: Integers) -> tuple[tuple[float, ...], tuple[float, ...]]:
    moments, channels = native.kernel("moments"), reader.channels

    def measure(_: Integers, pixels: Pixels) -> list[int]:
        totals = np.zeros(2 * channels, np.int64)
        return [moments(*pixels.kernel_arguments(), len(pixels), channels, address_of(totals)), *totals.tolist()]

    parts = list(scan(reader, ids, measure, "Measuring pixels"))
    if not parts:
        raise DataError(f"None of the {len(ids)} samples can be read. {reader.skipped[int(ids[0])]}")
    # Python's integers, since the products below pass 64 bits.
    count, *totals = map(sum, zip(*parts, strict=True))
    sums, squares = totals[:channels], totals[channels:]
    mean = tuple(total / (255 * count) for total in sums)
    std = tuple(math.sqrt((count * b - a * a) / (255 * count) ** 2) for a, b in zip(sums, squares, strict=True))
    return mean, std
