"""The file behind `Dataset.cache`.

It holds H×W×C pixels end to end, and then a row for each image: its id, offset, size and size before any shrinking.
"""

import hashlib
import secrets
from dataclasses import dataclass
from functools import partial
from typing import Any, BinaryIO

import numpy as np

from imfeed.core.home import NO_ACCESS, NO_ROOM
from imfeed.core.ndarrays import Array, Bytes, Integers, in_parts, spread
from imfeed.core.progress import progress
from imfeed.data.sources.encoded import EncodedSource
from imfeed.data.sources.shrinking import Shrinking
from imfeed.data.sources.skipping import read_valid
from imfeed.data.sources.source_reader import Reader
from imfeed.io.storage.cache import Entry, Origin, cache_folder, cached, existing, require_space
from imfeed.runtime.threads import in_parallel

_KIND = "decoded"
_ROW_BYTES = 48
_PROBES = 32


@dataclass(frozen=True)
class DecodedFile:
    entry: Entry
    origin: Origin
    ids: Integers
    """The samples that were asked for, in ascending order. Those that could not be read have no row."""
    shrinking: Shrinking

    @classmethod
    def find(cls, reader: Reader, origin: Origin, ids: Integers, shrinking: Shrinking) -> "DecodedFile | None":
        entry = existing(_KIND, *origin)
        return cls(entry, origin, ids, shrinking) if entry and _is_valid(reader, entry) else None

    @property
    def pixels(self) -> Bytes:
        return self.entry.content

    @property
    def rows(self) -> Integers:
        return _rows(self.entry)


def decoded_file(reader: Reader, ids: Integers, shrinking: Shrinking) -> DecodedFile:
    """Open the file for these samples, building it if need be. One that holds the whole source serves any part."""
    reader.check_unchanged()
    # Without a version there is no telling next time whether the data changed, so such a file is never used again.
    subject, version = reader.origin() or (
        f"data with no file to watch, from {reader.describe(0)} on",
        secrets.token_hex(),
    )
    is_deep = reader.dtype != np.uint8 or reader.bit_depth  # masks of int32 have no white
    form = f", {reader.channels} × {reader.dtype}" if is_deep else ""  # white changes no stored pixel
    whole = Origin(f"{subject}{form}{shrinking}", version)
    part = f", {len(ids):,} of its samples ({hashlib.sha256(ids.tobytes()).hexdigest()[:12]})"
    origin = whole if len(ids) == len(reader) else Origin(whole.subject + part, version)
    file = DecodedFile.find(reader, whole, ids, shrinking) or DecodedFile(
        _built(reader, ids, shrinking, origin), origin, ids, shrinking
    )
    # What an earlier run skipped is reported or raised, just as if the file had been built now.
    for sample in in_parts(np.setdiff1d(ids, file.rows[:, 0], assume_unique=True), 1):
        read_valid(reader, sample)
    return file


def _built(reader: Reader, ids: Integers, shrinking: Shrinking, origin: Origin) -> Entry:
    try:
        return cached(
            _KIND, *origin, partial(_write, reader, ids, shrinking), suffices=partial(_is_valid, reader), bulky=True
        )
    except OSError as error:
        if error.errno not in NO_ROOM | NO_ACCESS:
            raise
        less = ", pass max_side to cache(), free some with `imfeed cache clear`," * (error.errno in NO_ROOM)
        raise OSError(
            error.errno,
            f"The decoded images cannot be kept in {cache_folder()}: {error.strerror}. "
            f"Set IMFEED_HOME to a writable folder with enough space{less} or leave out cache().",
        ) from error


def _write(reader: Reader, ids: Integers, shrinking: Shrinking, file: BinaryIO) -> dict[str, Any]:
    require_space(_bytes_needed(reader, ids, shrinking))
    rows, count, offset = np.empty((len(ids), 6), np.int64), 0, 0
    parts = list(in_parts(ids, reader.task_size()))
    with progress("Decoding into the cache", len(ids)) as advance:
        tasks = (partial(_images, reader, part, shrinking) for part in parts)
        for part, images in zip(parts, in_parallel(tasks), strict=True):
            for sample, image, original in images:
                rows[count] = sample, offset, *image.shape[:2], *original
                count, offset = count + 1, offset + file.write(image.data)
            advance(len(part))
    reader.check_unchanged()
    file.write(bytes(-offset % 8) + rows[:count].tobytes())
    return {"images": count}


def _images(reader: Reader, ids: Integers, shrinking: Shrinking) -> list[tuple[int, Array, list[int]]]:
    pixels, valid = read_valid(reader, ids)
    if pixels is None:
        return []
    originals = reader.original_sizes(ids[valid], pixels.size_rows()).tolist()
    return list(zip(ids[valid].tolist(), map(shrinking.shrunk, pixels.images()), originals, strict=True))


def _bytes_needed(reader: Reader, ids: Integers, shrinking: Shrinking) -> int:
    """Exact where headers tell the sizes, and otherwise judged from some samples."""
    if all(isinstance(source, EncodedSource) for source in reader.serving.parts):
        return int(shrinking.sizes(reader.sizes(ids)).prod(axis=1).sum()) * reader.channels * reader.dtype.itemsize
    probes = ids[spread(len(ids), _PROBES)]
    return sum(image.nbytes for _, image, _ in _images(reader, probes, shrinking)) * len(ids) // len(probes)


def _rows(entry: Entry) -> Integers:
    return entry.content[len(entry.content) - _ROW_BYTES * entry.metadata["images"] :].view(np.int64).reshape(-1, 6)


def _is_valid(reader: Reader, entry: Entry) -> bool:
    """Kernels check no bounds, so the rows must describe exactly the bytes before them."""
    try:
        ids, offsets, heights, widths = _rows(entry).T[:4]
    except (KeyError, TypeError, ValueError):
        return False
    pixel_bytes = reader.channels * reader.dtype.itemsize
    ends = np.append(0, np.cumsum(heights.astype(np.float64) * widths * pixel_bytes))  # floats do not wrap round
    padding = len(entry.content) - _ROW_BYTES * len(ids) - ends[-1]
    bounded = np.concatenate([[-1], ids, [len(reader)]])
    ordered = (bounded[1:] > bounded[:-1]).all() and (_rows(entry)[:, 2:] > 0).all()
    return bool(ordered and 0 <= padding < 8 and (offsets == ends[:-1]).all())
