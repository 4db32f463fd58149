"""One pass over many samples, on all cores."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

from imfeed.arrays import Integers
from imfeed.pixels import Pixels
from imfeed.progress import progress
from imfeed.sources.base import Source
from imfeed.threads import in_parallel

_Result = TypeVar("_Result")
_STORED_PART_BYTES = 4 << 20


def scan(source: Source, ids: Integers, use: Callable[[slice, Pixels], _Result], description: str) -> Iterator[_Result]:
    """Read the samples part by part and yield, in order, what `use` makes of each part's place and pixels."""
    if not len(ids):
        return
    source.check_unchanged()
    shape = source.stored_shape
    size = (
        max(1, _STORED_PART_BYTES // (shape[0] * shape[1] * shape[2]))
        if shape and source.is_ready(ids)
        else source.samples_in_a_task
    )

    def read(start: int) -> _Result:
        part = slice(start, min(start + size, len(ids)))
        return use(part, source.read(ids[part]))

    starts = range(0, len(ids), size)
    with progress(description, len(ids)) as advance:
        for start, result in zip(starts, in_parallel(partial(read, start) for start in starts), strict=True):
            yield result
            advance(min(size, len(ids) - start))
