"""The index of some TFRecord files: where each record and its features lie. It is built once and kept in the cache.

Labels and columns are served from the index, so files that have them are checked in full while they are indexed. Floats
are on 0..1 if none in the split reaches 2. With `on_error="skip"`, a file with a cut-off tail or a corrupt length gives
its earlier records. A damaged gzip or zlib stream is always an error.
"""

import hashlib
import io
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from imfeed.core.errors import DataError
from imfeed.core.ndarrays import Bytes, Integers, address_of
from imfeed.core.progress import progress
from imfeed.formats.tfrecord.example import parse
from imfeed.formats.tfrecord.framing import FRAME_BYTES, HEADER_BYTES, are_valid
from imfeed.formats.tfrecord.schema import Schema
from imfeed.io.storage.cache import Origin, cached, file_version
from imfeed.runtime.kernels import codes
from imfeed.runtime.native import kernel

DAMAGED = -1
"""In place of RECORD_IS_EXAMPLE, for a record that failed its CRC check when it was indexed."""

_VERSION = 1
_MOST_ROWS = 4096
_STEP_BYTES = 32 << 20
# Every row has room for as many values as the first record holds, so a small file could ask for a vast index.
_MOST_GROWTH, _SPARE_BYTES = 100, 256 << 20


def places(schema: Schema) -> tuple[dict[str, int], int]:
    """Where each key's words start in a row, and the words in a row."""
    starts = np.cumsum([codes.RECORD_WORDS, *(codes.FEATURE_WORDS + width for width in schema.widths.values())])
    return dict(zip(schema.widths, starts[:-1].tolist(), strict=True)), int(starts[-1])


def origin_of(paths: Sequence[Path], schema: Schema) -> Origin:
    names = [str(path.resolve()) for path in paths]
    reading = hashlib.sha256(repr((names, schema.image, schema.label)).encode()).hexdigest()[:8]
    subject = f"{names[0]}{f' and {len(names) - 1} more' * (len(names) > 1)} ({reading})"
    return Origin(subject, (_VERSION, dict(schema.widths), schema.possible_labels, list(map(file_version, paths))))


def index_of(
    paths: Sequence[Path], files: Sequence[Bytes], schema: Schema, origin: Origin
) -> tuple[Integers, list[int], int, tuple[str, int] | None]:
    """A row for each whole record, the count of them in each file, the value that means white, and the key and width
    of the first label that the schema did not know of.
    """
    build = partial(_build, paths, files, schema)
    try:
        entry = cached("index", *origin, build)
        table, counts = entry.content.view(np.int64).reshape(-1, places(schema)[1]), entry.metadata["counts"]
        if _fits(table, counts, files):
            return table, counts, entry.metadata["white"], entry.metadata["late_label"]
    except (OSError, ValueError, KeyError):
        pass  # the cache only saves time here
    memory = io.BytesIO()
    metadata = build(memory)
    table = np.frombuffer(memory.getvalue(), np.int64).reshape(-1, places(schema)[1])
    return table, metadata["counts"], metadata["white"], metadata["late_label"]


def _fits(table: Integers, counts: list[int], files: Sequence[Bytes]) -> bool:
    """Kernels will trust these offsets, and a cache entry can be damaged like any file."""
    if len(counts) != len(files) or sum(counts) != len(table):
        return False
    sizes = np.repeat([len(file) for file in files], counts)
    offsets, lengths = table[:, codes.RECORD_OFFSET], table[:, codes.RECORD_LENGTH]
    starts, spans = (table[:, codes.RECORD_WORDS + word] for word in (codes.FEATURE_START, codes.FEATURE_SIZE))
    return all(
        ((first >= 0) & (size >= 0) & (first <= sizes) & (size <= sizes - first - margin)).all()
        for first, size, margin in ((offsets, lengths, FRAME_BYTES), (starts, spans, 0))
    )


def _build(paths: Sequence[Path], files: Sequence[Bytes], schema: Schema, target: BinaryIO) -> dict[str, Any]:
    counts, brightest, late_label = [], 0.0, None
    watchful = replace(schema, widths={**schema.widths, **dict.fromkeys(schema.possible_labels, 0)})
    room, widest = _SPARE_BYTES + _MOST_GROWTH * sum(map(len, files)), max(schema.widths, key=schema.widths.__getitem__)
    with progress(f"Indexing {paths[0].name}", sum(map(len, files)), "B") as advance:
        for data in files:
            counts.append(0)
            for rows in _walk(data, watchful):
                offsets, lengths = rows[:, codes.RECORD_OFFSET], rows[:, codes.RECORD_LENGTH]
                # What is handed out without reading its record has to be checked now. Pixels alone can wait.
                if schema.label or schema.columns or schema.holds_numbers:
                    rows[~are_valid(data, offsets, lengths), codes.RECORD_IS_EXAMPLE] = DAMAGED
                if schema.holds_numbers and brightest < 2:
                    brightest = _brightest(data, rows, schema.image)
                late_label = late_label or _first_label(data, rows, watchful)
                target.write(np.ascontiguousarray(rows[:, : places(schema)[1]]).data)
                if target.tell() > room:
                    raise DataError(
                        f"{paths[0]} has {schema.widths[widest]:,} values under {widest!r} in one record, and most "
                        "records lack them. Write as many in each, or pass another label_key=."
                    )
                counts[-1] += len(rows)
                advance(int(lengths.sum()) + FRAME_BYTES * len(rows))
    return {"counts": counts, "white": 1 if brightest < 2 else 255, "late_label": late_label}


def _first_label(data: Bytes, rows: Integers, schema: Schema) -> tuple[str, int] | None:
    """The key and the width of the first possible label that a valid record has."""
    if not schema.possible_labels:
        return None
    starts = places(schema)[0]
    counts = rows[:, [starts[key] + codes.FEATURE_COUNT for key in schema.possible_labels]]
    holders = np.flatnonzero(counts.any(axis=1) & (rows[:, codes.RECORD_IS_EXAMPLE] == 1))
    if len(holders):
        holders = holders[are_valid(data, rows[holders, codes.RECORD_OFFSET], rows[holders, codes.RECORD_LENGTH])]
    for row in counts[holders[:1]].tolist():
        return next((key, count) for key, count in zip(schema.possible_labels, row, strict=True) if count)
    return None


def _walk(data: Bytes, schema: Schema) -> Iterator[Integers]:
    """Rows, some megabytes of the file at a time, up to its end or the first record that is not whole."""
    starts, words = places(schema)
    names = {key: np.frombuffer(key.encode(), np.uint8) for key in starts}
    keys = np.array(
        [(address_of(name), len(name), starts[key], schema.widths[key]) for key, name in names.items()], np.int64
    )
    at, most = 0, 16
    while at < len(data):
        rows = np.zeros((most, words), np.int64)
        count = kernel("scan_records")(
            address_of(data), len(data), at, address_of(keys), len(keys), address_of(rows), rows.strides[0], most
        )
        if not count:
            return
        end = int(rows[count - 1, codes.RECORD_OFFSET] + rows[count - 1, codes.RECORD_LENGTH]) + FRAME_BYTES
        at, most = end, min(_STEP_BYTES * count // (end - at) + 1, _STEP_BYTES // (8 * words) + 1, _MOST_ROWS)
        yield rows[:count]


def _brightest(data: Bytes, rows: Integers, key: str) -> float:
    """The whole set decides whether floats are on 0..1 or 0..255, since one dark image fits either scale."""
    brightest = 0.0
    floats = rows[:, codes.RECORD_WORDS + codes.FEATURE_KIND] == codes.FLOAT_LIST
    for offset, length in rows[floats & (rows[:, codes.RECORD_IS_EXAMPLE] == 1), :2].tolist():
        try:
            values = np.asarray(parse(data[offset + HEADER_BYTES :][:length])[key])
        except ValueError:
            continue  # reported when the record is read
        brightest = max(brightest, float(values.max(initial=0, where=np.isfinite(values))))
    return brightest
