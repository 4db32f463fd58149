"""The mean and standard deviation of each channel, from sums that lose nothing when they are added up."""

import math
from collections.abc import Iterable, Iterator
from fractions import Fraction
from functools import reduce
from typing import NamedTuple

import numpy as np

from imfeed.core.errors import DataError
from imfeed.core.ndarrays import Array, Integers, address_of
from imfeed.data.pixels import Pixels
from imfeed.data.sources.scanning import scan
from imfeed.data.sources.source_reader import Reader
from imfeed.runtime import native

_VALUES_AT_ONCE = 1 << 18  # float64 holds the sum of up to 2**21 squares of 16-bit numbers exactly


class ChannelStatistics(NamedTuple):
    mean: tuple[float, ...]
    std: tuple[float, ...]
    ranges: list[list[float]] | None
    """The lowest and highest stored level of each channel. Only deep pixels have them measured."""


class _Sums(NamedTuple):
    """The sums are Python's integers or fractions, since their products pass 64 bits."""

    pixels: int
    values: Array
    squares: Array
    ranges: Array | None = None

    def plus(self, other: "_Sums") -> "_Sums":
        ranges = None
        if self.ranges is not None and other.ranges is not None:
            ranges = np.array(
                [np.minimum(self.ranges[0], other.ranges[0]), np.maximum(self.ranges[1], other.ranges[1])]
            )
        return _Sums(self.pixels + other.pixels, self.values + other.values, self.squares + other.squares, ranges)


def _measured(reader: Reader, ids: Integers) -> _Sums:
    moments, channels = None if reader.bit_depth else native.kernel("moments"), reader.channels

    def measure(_: Integers, pixels: Pixels) -> _Sums:
        if moments is None:
            return reduce(_Sums.plus, map(_sums_of, _blocks(pixels)))
        totals = np.zeros((2, channels), np.int64)
        count = moments(*pixels.kernel_arguments(), len(pixels), channels, address_of(totals))
        return _Sums(count, totals[0].astype(object), totals[1].astype(object))

    parts = scan(reader, ids, measure, "Measuring pixels")
    if (first := next(parts, None)) is None:
        raise DataError(f"None of the {len(ids)} samples can be read. {reader.skipped[int(ids[0])]}")
    return reduce(_Sums.plus, parts, first)


def channel_statistics(parts: Iterable[tuple[Reader, Integers]]) -> ChannelStatistics:
    """Of these ids of each reader. The readers agree in their channels and their white."""
    measured, depths = zip(*((_measured(reader, ids), reader.bit_depth) for reader, ids in parts), strict=True)
    count, sums, squares, ranges = reduce(_Sums.plus, measured)
    whole = Fraction(depths[0].white if depths[0] else 255) * count
    return ChannelStatistics(
        tuple(float(total / whole) for total in sums),
        tuple(math.sqrt(max(count * b - a * a, 0) / whole**2) for a, b in zip(sums, squares, strict=True)),
        None if ranges is None else ranges.T.tolist(),
    )


def _blocks(pixels: Pixels) -> Iterator[Array]:
    """All pixels, a bounded number at a time, with a column for each channel."""
    layouts, most = pixels.layouts, max(_VALUES_AT_ONCE // pixels.channels, 1)
    are_small = (layouts == layouts[0]).all() and layouts[0, :2].prod() < most
    for images in [pixels.stacked()] if are_small else pixels.images():
        step = max(most // math.prod(images.shape[1:-1]), 1)
        for start in range(0, len(images), step):
            yield images[start : start + step].reshape(-1, pixels.channels)


def _sums_of(block: Array) -> _Sums:
    """They are taken about the first pixel, so that a large offset costs floats no precision."""
    planes = np.ascontiguousarray(block.T)
    rest = np.subtract(planes, planes[:, :1], dtype=np.float64)
    first, sums, squares = (
        np.array([Fraction(number) for number in each.tolist()])
        for each in (planes[:, 0], rest.sum(axis=1), np.einsum("cp,cp->c", rest, rest))
    )
    count, ranges = len(block), np.array([planes.min(axis=1), planes.max(axis=1)])
    return _Sums(count, sums + count * first, squares + first * (2 * sums + count * first), ranges)
