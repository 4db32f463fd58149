"""The records of some files, by number: where they lie, whether they are valid, and how an error names one."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from imfeed.core.errors import DataError, warn
from imfeed.core.ndarrays import Array, Bytes, Flags, Integers, address_of, spread
from imfeed.formats.format import refusal
from imfeed.formats.tfrecord.example import Feature, parse
from imfeed.formats.tfrecord.framing import FRAME_BYTES, HEADER_BYTES, are_valid, breakage, open_file, valid_payloads
from imfeed.formats.tfrecord.record_index import DAMAGED, index_of, origin_of, places
from imfeed.formats.tfrecord.schema import Schema, joined, no_such_feature, schema_of
from imfeed.io.storage.cache import Origin
from imfeed.io.storage.mapped import Store
from imfeed.runtime.kernels import codes

REMEDY = 'Restore the file, or pass on_error="skip".'
BAD_CRC = f"its data fails its CRC check, so it is corrupt. {REMEDY}"

_MOST_RECORDS_TRIED = 100
_PROBES = 16


class Found(NamedTuple):
    """What the index says of one key, record by record."""

    kinds: Integers
    counts: Integers
    starts: Integers
    """The offset in the file of the list's first piece."""
    sizes: Integers
    values: Integers


@dataclass(eq=False)
class Records:
    paths: Sequence[Path]
    _stores: Sequence[Store]
    schema: Schema
    origin: Origin
    skip_errors: bool
    _table: Integers
    counts: list[int]
    white: int

    def __post_init__(self) -> None:
        self._absolute_paths = [path.absolute() for path in self.paths]
        self._ends = np.cumsum(self.counts, dtype=np.int64)
        self._offsets, self._lengths = self._table[:, codes.RECORD_OFFSET], self._table[:, codes.RECORD_LENGTH]
        self._origins: Integers = np.array([address_of(store.data) for store in self._stores], np.int64)
        self.image = self.found(self.schema.image)
        self.damaged: Flags = self._table[:, codes.RECORD_IS_EXAMPLE] == DAMAGED
        self.parsed: Flags = self._table[:, codes.RECORD_IS_EXAMPLE] == 1
        self.has_image: Flags = self.parsed & np.where(
            self.schema.holds_numbers,
            self.image.kinds > codes.BYTES_LIST,
            (self.image.kinds == codes.BYTES_LIST) & (self.image.counts == 1),
        )

    def __len__(self) -> int:
        return len(self._table)

    def found(self, key: str) -> Found:
        start = places(self.schema)[0][key]
        words = self._table[:, start : start + codes.FEATURE_WORDS + self.schema.widths[key]]
        order = (codes.FEATURE_KIND, codes.FEATURE_COUNT, codes.FEATURE_START, codes.FEATURE_SIZE)
        kinds, counts, starts, sizes = (words[:, word] for word in order)
        return Found(kinds, counts, starts, sizes, words[:, codes.FEATURE_WORDS :])

    def image_addresses(self, ids: Integers | None = None) -> Integers:
        if ids is None:
            return np.repeat(self._origins, self.counts) + self.image.starts
        return self._origins[self._ends.searchsorted(ids, side="right")] + self.image.starts[ids]

    def _file_of(self, record: int) -> int:
        return int(self._ends.searchsorted(record, side="right"))

    def path_of(self, record: int) -> str:
        return str(self._absolute_paths[self._file_of(record)])

    def bytes_of(self, record: int, found: Found) -> Bytes:
        return self._stores[self._file_of(record)].data[found.starts[record] :][: found.sizes[record]]

    def numbers(self, record: int) -> Array:
        """The pixels of a record that holds them as a list of numbers."""
        image = self.image
        if image.kinds[record] == codes.FLOAT_LIST and image.sizes[record] == 4 * image.counts[record]:
            values: Array = self.bytes_of(record, image).view("<f4")
        else:
            values = np.asarray(self.features(record, [self.schema.image]).get(self.schema.image, ()))
        if values.shape != (image.counts[record],):
            raise ValueError("its list of numbers is malformed.")
        return values

    def features(self, record: int, keys: Collection[str]) -> dict[str, Feature]:
        """Those of these features that a record has. Raises ValueError if one is malformed."""
        data = self._stores[self._file_of(record)].data
        return parse(data[self._offsets[record] + HEADER_BYTES :][: self._lengths[record]], keys)

    def are_valid(self, ids: Integers) -> Flags:
        offsets, lengths = self._offsets[ids], self._lengths[ids]
        if len(self._stores) == 1:
            return are_valid(self._stores[0].data, offsets, lengths)
        files, valid = self._ends.searchsorted(ids, side="right"), np.empty(len(ids), bool)
        for file in set(files.tolist()):
            own = files == file
            valid[own] = are_valid(self._stores[file].data, offsets[own], lengths[own])
        return valid

    def describe(self, record: int) -> str:
        file = self._file_of(record)
        number = record - int(self._ends[file]) + self.counts[file]
        return _place(self.paths[file], number, int(self._offsets[record]))

    def error(self, record: int, cause: str = BAD_CRC) -> DataError:
        """Whatever else seems wrong with a corrupt record, the corruption is the cause."""
        if self.damaged[record] or not self.are_valid(np.array([record]))[0]:
            cause = BAD_CRC
        elif not self.parsed[record]:
            cause = f"it is not a tf.train.Example. {REMEDY}"
        elif not self.has_image[record]:
            cause = f"unlike the first record, it does not hold one image under {self.schema.image!r}. {REMEDY}"
        return DataError(f"{self.describe(record)}: {cause}")

    def probes(self) -> Integers:
        """A few valid records with images, from all over the files."""
        usable = np.flatnonzero(self.has_image)
        spaced = usable[spread(len(usable), _PROBES)]
        if not (len(spaced) and (valid := self.are_valid(spaced)).any()):
            raise self.error(int(spaced[0]) if len(spaced) else 0)
        return spaced[valid]

    def check_unchanged(self) -> None:
        for store in self._stores:
            store.check_unchanged()

    def __reduce__(self) -> tuple[Any, ...]:
        return Records, tuple(getattr(self, field.name) for field in fields(self))


def open_records(paths: Sequence[Path], image_key: str | None, label_key: str | None, skip_errors: bool) -> Records:
    stores, files = zip(*map(open_file, paths), strict=True)
    schema = _shared_schema(paths, files, image_key, label_key)
    origin = origin_of(paths, schema)
    table, counts, white, late_label = index_of(paths, files, schema, origin)
    if late_label:
        schema = schema.with_label(*late_label)
        origin = origin_of(paths, schema)
        table, counts, white, _ = index_of(paths, files, schema, origin)
    elif label_key is not None and schema.label is None:
        raise no_such_feature(*_first_example(paths, files), "label_key", label_key)
    for path, data, count, last in zip(paths, files, counts, np.cumsum(counts) - 1, strict=True):
        end = int(table[last, codes.RECORD_OFFSET] + table[last, codes.RECORD_LENGTH]) + FRAME_BYTES if count else 0
        if end < len(data):
            problem = f"{_place(path, count, end)}: {breakage(data, end)}."
            if not skip_errors:
                raise DataError(f"{problem} {REMEDY}")
            warn(f"{problem} Only the {count:,} records before it are used.")
    return Records(paths, stores, schema, origin, skip_errors, table, counts, white)


def _place(path: Path, record: int, offset: int) -> str:
    return f"{path}, record {record} at offset {offset}"


def _shared_schema(
    paths: Sequence[Path], files: Sequence[Bytes], image_key: str | None, label_key: str | None
) -> Schema:
    """That of the first valid record. The first record of each later file must not contradict it."""
    first, features = _first_example(paths, files)
    schema = schema_of(first, features, image_key, label_key)
    for path, data in zip(paths, files, strict=True):
        try:
            features = _first_example([path], [data])[1]
            other = schema_of(path, features, schema.image, schema.label if schema.label in features else None)
        except DataError:
            continue  # what is wrong with its records is reported one by one
        try:
            schema = joined(schema, other, any_label=label_key is None)
        except ValueError as difference:
            raise DataError(
                f"{first} and {path} seem to be different data sets: {difference}. Open each by itself."
            ) from None
    return schema


def _first_example(paths: Sequence[Path], files: Sequence[Bytes]) -> tuple[Path, dict[str, Feature]]:
    cause = None
    for path, data in zip(paths, files, strict=True):
        for payload in valid_payloads(data, _MOST_RECORDS_TRIED):
            with suppress(ValueError):
                return path, parse(payload)
            cause = cause or DataError(f"{path} holds no images: its records are not tf.train.Example messages.")
        if len(data) and not cause:
            whole = int.from_bytes(data[:8].tobytes(), "little") + FRAME_BYTES <= len(data)
            problem = "its data fails its CRC check, so it is corrupt" if whole else breakage(data, 0)
            cause = DataError(f"{_place(path, 0, 0)}: {problem}. Download or copy the file again.")
    raise cause or refusal(paths[0], "a file with any records")
