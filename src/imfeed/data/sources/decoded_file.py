"""The file behind `Dataset.cache`: H×W×C pixels end to end, then a row of id, offset, height and width for each."""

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
from imfeed.data.sources.skipping import read_valid
from imfeed.data.sources.source_reader import Reader
from imfeed.io.storage.cache import Entry, Origin, cache_folder, cached, existing, require_space
from imfeed.runtime.threads import in_parallel

_KIND = "decoded"
_ROW_BYTES = 32
_PROBES = 32


@dataclass(frozen=True)
class DecodedFile:
    entry: Entry
    origin: Origin
    ids: Integers
    """The samples that were asked for, in ascending order. Those that could not be read have no row."""
    max_side: int | None

    @classmethod
    def find(cls, reader: Reader, origin: Origin, ids: Integers, max_side: int | None) -> "DecodedFile | None":
        entry = existing(_KIND, *origin)
        return cls(entry, origin, ids, max_side) if entry and _is_valid(reader, entry) else None

    @property
    def pixels(self) -> Bytes:
        return self.entry.content

    @property
    def rows(self) -> Integers:
        return _rows(self.entry)


def decoded_file(reader: Reader, ids: Integers, max_side: int | None) -> DecodedFile:
    """Open the file for these samples, building it if need be. One that holds the whole source serves any part."""
    reader.check_unchanged()
    # Without a version there is no telling next time whether the data changed, so such a file is never used again.
    subject, version = reader.origin() or (
        f"data with no file to watch, from {reader.describe(0)} on",
        secrets.token_hex(),
    )
    whole = Origin(subject if max_side is None else f"{subject}, max_side={max_side}", version)
    part = f", {len(ids):,} of its samples ({hashlib.sha256(ids.tobytes()).hexdigest()[:12]})"
    origin = whole if len(ids) == len(reader) else Origin(whole.subject + part, version)
    file = DecodedFile.find(reader, whole, ids, max_side) or DecodedFile(
        _built(reader, ids, max_side, origin), origin, ids, max_side
    )
    # What an earlier run skipped is reported or raised, just as if the file had been built now.
    for sample in in_parts(np.setdiff1d(ids, file.rows[:, 0], assume_unique=True), 1):
        read_valid(reader, sample)
    return file


def shrunk(image: Array, max_side: int | None) -> Array:
    """A contiguous image with no side above `max_side`."""
    height, width = shrunk_sizes(np.array([image.shape[:2]]), max_side)[0].tolist()
    if (height, width) == image.shape[:2]:
        return np.ascontiguousarray(image)
    from PIL import Image

    if image.shape[2] == 4:  # Pillow would weigh the colours by alpha, which the transforms do not
        return np.dstack([shrunk(image[..., :3], max_side), shrunk(image[..., 3:], max_side)])
    pillow_image = Image.fromarray(image[..., 0] if image.shape[2] == 1 else image)
    return np.asarray(pillow_image.resize((width, height), Image.Resampling.BILINEAR)).reshape(height, width, -1)


def shrunk_sizes(sizes: Integers, max_side: int | None) -> Integers:
    longer = sizes.max(axis=1, keepdims=True)
    if max_side is None or longer.max() <= max_side:
        return sizes
    scaled = np.maximum((sizes * max_side + longer // 2) // np.maximum(longer, 1), 1)
    return np.where(longer > max_side, scaled, sizes)


def _built(reader: Reader, ids: Integers, max_side: int | None, origin: Origin) -> Entry:
    try:
        return cached(
            _KIND, *origin, partial(_write, reader, ids, max_side), suffices=partial(_is_valid, reader), bulky=True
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


def _write(reader: Reader, ids: Integers, max_side: int | None, file: BinaryIO) -> dict[str, Any]:
    require_space(_bytes_needed(reader, ids, max_side))
    rows, count, offset = np.empty((len(ids), 4), np.int64), 0, 0
    parts = list(in_parts(ids, reader.task_size()))
    with progress("Decoding into the cache", len(ids)) as advance:
        tasks = (partial(_images, reader, part, max_side) for part in parts)
        for part, images in zip(parts, in_parallel(tasks), strict=True):
            for sample, image in images:
                rows[count] = sample, offset, *image.shape[:2]
                count, offset = count + 1, offset + file.write(image.data)
            advance(len(part))
    reader.check_unchanged()
    file.write(bytes(-offset % 8) + rows[:count].tobytes())
    return {"images": count}


def _images(reader: Reader, ids: Integers, max_side: int | None) -> list[tuple[int, Array]]:
    pixels, valid = read_valid(reader, ids)
    images = [] if pixels is None else pixels.images()
    return [(sample, shrunk(image, max_side)) for sample, image in zip(ids[valid].tolist(), images, strict=True)]


def _bytes_needed(reader: Reader, ids: Integers, max_side: int | None) -> int:
    """Exact where headers tell the sizes, and otherwise judged from some samples."""
    if all(isinstance(source, EncodedSource) for source in reader.serving.parts):
        return int(shrunk_sizes(reader.sizes(ids), max_side).prod(axis=1).sum()) * reader.channels
    probes = ids[spread(len(ids), _PROBES)]
    return sum(image.size for _, image in _images(reader, probes, max_side)) * len(ids) // len(probes)


def _rows(entry: Entry) -> Integers:
    return entry.content[len(entry.content) - _ROW_BYTES * entry.metadata["images"] :].view(np.int64).reshape(-1, 4)


def _is_valid(reader: Reader, entry: Entry) -> bool:
    """Kernels check no bounds, so the rows must describe exactly the bytes before them."""
    try:
        ids, offsets, heights, widths = _rows(entry).T
    except (KeyError, TypeError, ValueError):
        return False
    ends = np.append(0, np.cumsum(heights.astype(np.float64) * widths * reader.channels))  # floats do not wrap round
    padding = len(entry.content) - _ROW_BYTES * len(ids) - ends[-1]
    bounded = np.concatenate([[-1], ids, [len(reader)]])
    ordered = (bounded[1:] > bounded[:-1]).all() and (heights > 0).all() and (widths > 0).all()
    return bool(ordered and 0 <= padding < 8 and (offsets == ends[:-1]).all())
