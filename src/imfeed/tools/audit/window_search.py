"""For each image, the others that most resemble some window of it, mirrored or not."""

from functools import cache, partial
from itertools import product
from typing import NamedTuple

import numpy as np

from imfeed.core.ndarrays import Array, Bytes, Integers, in_parts
from imfeed.core.progress import progress
from imfeed.runtime.threads import in_parallel
from imfeed.tools.audit.spectra import waves
from imfeed.tools.audit.thumbnails import INNER, SIDE, interpolation
from imfeed.tools.audit.vector_index import LENGTH, VectorIndex, quantised

NEIGHBOURS = 16
_FREQUENCIES = 9
_WHITENING = 0.5  # low frequencies would otherwise decide alone
_IMAGES_AT_ONCE = 32
_IMAGES_IN_A_TASK, _TASKS = (128, 2048), 64  # a large index is read less often if tasks are large too

_Axis = tuple[float, int, float]
"""The length of the windows, their number, and how far the outer ones reach beyond the image."""
_Grids = tuple[tuple[_Axis, _Axis], ...]
_WHOLE: _Axis = (1, 1, 0)
_SQUARE: tuple[_Axis, ...] = ((1, 3, 0.065), (0.84, 2, -0.03), (0.71, 5, -0.015))
_OBLONG: _Grids = (((0.95, 1, 0), (0.76, 3, -0.02)), ((1.04, 1, 0), (0.89, 1, 0)))
_GRIDS: _Grids = (*((axis, axis) for axis in _SQUARE), *_OBLONG, *((across, down) for down, across in _OBLONG))


class Neighbours(NamedTuple):
    """Each is images × NEIGHBOURS, with the closest first."""

    images: Array
    """It is -1 where no more were found."""
    mirrored: Array
    windows: Array
    """Indices into `windows()`."""


@cache
def windows() -> Array:
    """Where the inner part of a copy may lie. Any crop down to 70% of each side is near one of these."""
    return np.array([window for grid in _GRIDS for window in product(*map(_intervals, grid))])


def find_neighbours(thumbnails: Bytes, samples: Integers) -> Neighbours:
    """Among these samples, which are known by their places in `samples`."""
    places = np.arange(len(samples))
    wholes = _descriptors(thumbnails, samples, ((_WHOLE, _WHOLE),))
    signs = np.where(_lowest_frequencies()[1] % 2, -1, 1).astype(np.int8)
    index = VectorIndex(np.concatenate([wholes, wholes * signs], axis=1).reshape(-1, LENGTH), places.repeat(2))
    found = Neighbours(*(np.empty((len(samples), NEIGHBOURS), dtype) for dtype in (np.int32, bool, np.uint8)))

    def search(part: Integers) -> int:
        queries = _descriptors(thumbnails, samples[part], _GRIDS).reshape(-1, LENGTH)
        hits = index.search(queries, owners=part.repeat(len(windows())))
        for column, values in zip(found, _closest(*(each.reshape(len(part), -1) for each in hits)), strict=True):
            column[part] = values
        return len(part)

    parts = in_parts(places, int(np.clip(len(places) // _TASKS, *_IMAGES_IN_A_TASK)))
    with progress("Looking for altered copies", len(places)) as advance:
        for count in in_parallel(partial(search, part) for part in parts):
            advance(count)
    return found


def _closest(rows: Integers, products: Integers) -> Neighbours:
    """Of the hits of each image's windows, the best of each neighbour. The closest neighbour gets a second try."""
    order = np.argsort((rows // 2).astype(np.int64) * (1 << 16) - products, axis=1, kind="stable")
    images, products = (np.take_along_axis(each, order, axis=1) for each in (rows // 2, products))
    is_repeat = np.diff(images, prepend=-1) == 0
    is_repeat[np.arange(len(rows)), (products.argmax(axis=1) + 1) % rows.shape[1]] = False
    products[is_repeat] = 0
    best = np.argsort(-products.astype(np.int16), axis=1, kind="stable")[:, :NEIGHBOURS]
    images, products, order = (np.take_along_axis(each, best, axis=1) for each in (images, products, order))
    return Neighbours(np.where(products > 0, images, -1), np.take_along_axis(rows, order, axis=1) % 2, order)


def _descriptors(thumbnails: Bytes, samples: Integers, grids: _Grids) -> Array:
    """Samples × windows × LENGTH: the lowest cosine coefficients of each window."""
    matrices, picked = _transforms(grids)
    weights = (np.hypot(*_lowest_frequencies()) ** _WHITENING).astype(np.float32)
    parts = []
    for part in in_parts(samples, _IMAGES_AT_ONCE):
        planes = thumbnails[part].astype(np.float32)
        spectra = np.concatenate([(down @ planes @ across).reshape(len(part), -1) for down, across in matrices], axis=1)
        parts.append(quantised(spectra.take(picked, axis=1) * weights, least_norm=1))
    return np.concatenate(parts)


@cache
def _transforms(grids: _Grids) -> tuple[list[tuple[Array, Array]], Integers]:
    """Two matrices for each grid that transform all its windows, and where each coefficient lies in the results."""
    matrices, picked, start = [], [], 0
    rows, columns = _lowest_frequencies()
    for grid in grids:
        samplers = (interpolation(_spread(_intervals(axis), (np.arange(SIDE) + 0.5) / SIDE)) for axis in grid)
        down, across = ((waves(_FREQUENCIES, SIDE) / SIDE @ each).reshape(-1, SIDE) for each in samplers)
        matrices.append((down, across.T.copy()))
        for top, left in product(range(0, len(down), _FREQUENCIES), range(0, len(across), _FREQUENCIES)):
            picked.append(start + (top + rows) * len(across) + left + columns)
        start += len(down) * len(across)
    return matrices, np.array(picked)


def _intervals(axis: _Axis) -> Array:
    length, count, reach = axis
    starts = np.linspace(-reach, 1 - length + reach, count) if count > 1 else np.array([(1 - length) / 2])
    return _spread(starts[:, np.newaxis] + [0, length], INNER)


def _spread(intervals: Array, shares: Array) -> Array:
    """The points at these shares of the way through each interval."""
    points: Array = intervals[:, :1] + np.diff(intervals) * shares
    return points


@cache
def _lowest_frequencies() -> Integers:
    """Their rows and their columns, without the mean's."""
    frequencies = np.mgrid[:_FREQUENCIES, :_FREQUENCIES].reshape(2, -1)
    return frequencies[:, np.argsort((frequencies**2).sum(axis=0), kind="stable")[1 : LENGTH + 1]]
