"""One pass over many samples, on all cores."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

import numpy as np

from imfeed.core.ndarrays import Integers
from imfeed.core.progress import progress
from imfeed.data.pixels import Pixels
from imfeed.data.sources.skipping import read_valid
from imfeed.data.sources.source_reader import Reader
from imfeed.runtime.threads import in_parallel

_Result = TypeVar("_Result")
_STORED_PART_BYTES = 4 << 20


def scan(
    reader: Reader, ids: Integers, use: Callable[[Integers, Pixels], _Result], description: str
) -> Iterator[_Result]:
    """Read the samples part by part and yield, in order, what `use` makes of their places among `ids` and their pixels.

    Samples that may be skipped are left out.
    """
    if not len(ids):
        return
    reader.check_unchanged()
    shape = reader.stored_shape
    values = _STORED_PART_BYTES // reader.dtype.itemsize
    size = max(1, values // math.prod(shape)) if shape and reader.is_ready(ids) else reader.task_size()

    def read(start: int) -> list[_Result]:
        own = ids[start : start + size]
        return [result for run, _ in reader.in_runs(own) for result in read_run(own[run], start + run.start)]

    def read_run(run: Integers, start: int) -> list[_Result]:
        pixels, valid = read_valid(reader, run)
        return [] if pixels is None else [use(start + np.flatnonzero(valid), pixels)]

    starts = range(0, len(ids), size)
    with progress(description, len(ids)) as advance:
        for start, results in zip(starts, in_parallel(partial(read, start) for start in starts), strict=True):
            yield from results
            advance(min(size, len(ids) - start))
    reader.check_unchanged()  # or the results could be of two versions
