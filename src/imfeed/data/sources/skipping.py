"""Reading around bad samples, for data that was opened with `on_error="skip"`."""

from collections.abc import Callable, Iterator
from itertools import chain

import numpy as np

from imfeed.core.errors import DataError
from imfeed.core.ndarrays import Flags, Integers
from imfeed.data.pixels import Pixels
from imfeed.data.sources.source_reader import Reader
from imfeed.runtime.draws import key, keys_for

_RANDOM_TRIES = 32


def read_valid(reader: Reader, ids: Integers) -> tuple[Pixels | None, Flags]:
    """The pixels of the samples that can be read, if any can, and which those are. Without skipping, that is all."""
    try:
        return reader.read(ids), np.ones(len(ids), bool)
    except DataError:
        each = [_read_one(reader, sample) for sample in ids.tolist()]
    return _joined([pixels for pixels in each if pixels is not None]), np.array([one is not None for one in each])


def read_with_stand_ins(
    reader: Reader, ids: Integers, among: Callable[[int], Integers]
) -> tuple[Pixels, dict[int, int]]:
    """The samples' pixels, with one of the ids `among(slot)` for each bad one, and for those slots its index there."""
    pixels, valid = read_valid(reader, ids)
    if pixels is not None and valid.all():
        return pixels, {}
    replaced, parts = {}, [] if pixels is None else [(pixels, np.flatnonzero(valid))]
    for slot in np.flatnonzero(~valid).tolist():
        replaced[slot], stand_in = _stand_in(reader, int(ids[slot]), among(slot))
        parts.append((stand_in, np.array([slot])))
    return Pixels.merged(parts), replaced


def stand_in_order(sample: int, count: int) -> Iterator[int]:
    """The order in which so many candidates are tried. It is the same on any threads and ranks."""
    drawn = keys_for(np.arange(_RANDOM_TRIES), key("stand-in", sample)) % np.uint64(count)
    return chain(drawn.tolist(), range(count))


def _stand_in(reader: Reader, sample: int, among: Integers) -> tuple[int, Pixels]:
    for index in stand_in_order(sample, len(among)):
        if (pixels := _read_one(reader, int(among[index]))) is not None:
            return index, pixels
    raise DataError(f"None of the {len(among)} samples can be read. {reader.skipped[sample]}")


def _read_one(reader: Reader, sample: int) -> Pixels | None:
    try:
        return reader.read(np.array([sample], np.int64))
    except DataError as error:
        reader.pass_over(sample, error)
        return None


def _joined(singles: list[Pixels]) -> Pixels | None:
    return Pixels.merged([(one, np.array([slot])) for slot, one in enumerate(singles)]) if singles else None
