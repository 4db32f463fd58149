"""A plan's numbers in the form that kernels read."""

import functools

import numpy as np

from imfeed.core.ndarrays import Array, Bytes, address_of
from imfeed.engine.plan.stages import Numbers
from imfeed.engine.render.output import stored_as
from imfeed.runtime.kernels import codes


class NumberTable:
    """The table that the kernels' `number_at` reads: an address and a mask for each number. Arrays are not copied."""

    def __init__(self, numbers: tuple[Numbers, ...], count: int) -> None:
        self._table = np.empty(len(numbers) * 3, np.int64)
        self.address = address_of(self._table)
        self._arrays = []
        entries: list[int] = []
        shared: list[int] = []
        for number in numbers:
            if isinstance(number, int):
                entries += [self.address + 8 * (2 * len(numbers) + len(shared)), 0]
                shared.append(number)
            else:
                self._arrays.append(np.ascontiguousarray(number, np.int64).reshape(count))
                entries += [address_of(self._arrays[-1]), -1]
        self._table[: len(entries) + len(shared)] = entries + shared


def _per_plane(values: Array, planes: int, length: int) -> Array:
    """Each plane's patterns, as planes × patterns × length. `values` have a row for each channel."""
    depth, rows = len(values) // planes, values.reshape(planes, -1)
    patterns = depth if codes.PATTERN_VALUES % depth else 1
    return np.tile(rows, (1, patterns * length // rows.shape[1])).reshape(planes, patterns, length)


@functools.lru_cache(maxsize=64)
def affine_patterns(scale: tuple[float, ...], bias: tuple[float, ...], planes: int) -> Array:
    return np.dstack([_per_plane(np.array(part, np.float32), planes, codes.PATTERN_VALUES) for part in (scale, bias)])


@functools.lru_cache(maxsize=64)
def fill_patterns(fill: tuple[float, ...], dtype: str, planes: int) -> Bytes:
    values = stored_as(np.array(fill, np.float32)[:, np.newaxis], dtype)
    return _per_plane(values.view(np.uint8), planes, codes.PATTERN_BYTES)
