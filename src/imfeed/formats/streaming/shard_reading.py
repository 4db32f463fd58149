"""Opens one shard that is on this machine, with its format's own reader, and finds what a manifest says of it."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from imfeed.core.errors import DataError, import_extra
from imfeed.core.ndarrays import Array, Integers
from imfeed.data import Dataset, from_arrays
from imfeed.data.columns import ComputedColumn
from imfeed.data.field import Field
from imfeed.data.labels import object_array
from imfeed.data.labels.class_labels import FoundNames
from imfeed.data.sources.encoded import EncodedSource
from imfeed.data.streamed.shard_store import ShardSurvey
from imfeed.formats.archives import webdataset
from imfeed.formats.detect.opening import open_path
from imfeed.formats.format import Selection
from imfeed.formats.streaming.manifest import Manifest, ShardEntry, label_options
from imfeed.io.storage.mapped import FileBytes

_TAR_RECORD = 10240


@dataclass(frozen=True)
class ShardReading:
    """The arguments of `load`."""

    format: str
    is_format_chosen: bool
    options: Mapping[str, Any]
    skip_errors: bool
    reduced_decoding: bool

    def opened(self, path: Path, url: str, survey: ShardSurvey | None, *, may_hold_splits: bool) -> Dataset:
        if self._is_empty(path):  # as writers leave one where they had more shards than samples
            return from_arrays(np.empty((0, 1, 1, 1), np.uint8))
        options = dict(self.options)
        if survey and survey.classes and options.get("classes") is None:
            options["classes"] = survey.classes
        selection = Selection([path], "file" if may_hold_splits else "list", path.parent, is_named=True)
        openers = open_path(selection, self.format, options, skip_errors=self.skip_errors)
        if list(openers) != ["train"]:
            raise DataError(
                f"A column of {url} puts its rows into {' and '.join(openers)}, but streamed data is split by shard. "
                "Write each split to files of its own, or give a list of URLs to read all rows as one split."
            )
        source = openers["train"]()
        source.skip_errors, source.reduced_decoding = self.skip_errors, self.reduced_decoding
        if survey and survey.channels and isinstance(source, EncodedSource):
            source.assume_channels(survey.channels)
        dataset = Dataset(source)
        may_be_a_folder = self.format == "webdataset" and not (self.is_format_chosen or "image_key" in options)
        if may_be_a_folder and source.annotations.labels is None and not webdataset.are_shards([path]):
            raise DataError(
                f"{url} is an archive of a folder, whose classes would be lost, and not a WebDataset shard. "
                'Leave out stream=True, or pass format="webdataset" to stream its images without labels.'
            )
        if paths := dataset._fields.paths:
            column = ComputedColumn(len(source), partial(_urls, paths, str(path), url))
            dataset._fields = replace(dataset._fields, paths=Field.of(column, "text"))
        return dataset

    def _is_empty(self, path: Path) -> bool:
        if self.format == "parquet":
            parquet = import_extra("pyarrow.parquet", f"Reading {path}")
            with suppress(OSError, ValueError):  # its reader says what is wrong
                return bool(parquet.read_metadata(path).num_rows == 0)
            return False
        size = path.stat().st_size
        return not size if self.format == "tfrecord" else 0 < size <= _TAR_RECORD and not any(path.read_bytes())


def _urls(paths: Field, local: str, url: str, ids: Integers) -> Array:
    return object_array(url + path.removeprefix(local) for path in paths.take(ids))


class ShardFindings(NamedTuple):
    entry: ShardEntry
    classes: tuple[str, ...] | None
    channels: int

    @classmethod
    def of(cls, dataset: Dataset, path: Path) -> "ShardFindings":
        label = dataset._fields.label
        highest = label.highest_label() if label.kind == "class" else -1
        entry = ShardEntry(path.stat().st_size, len(dataset), checksum_of(path), highest)
        return cls(entry, label.classes, dataset._reader.channels)


def checksum_of(path: Path) -> int:
    """In pieces, since the library keeps the GIL."""
    import google_crc32c

    data, checksum = FileBytes(path).data, 0
    for start in range(0, len(data), 1 << 20):
        checksum = google_crc32c.extend(checksum, data[start : start + (1 << 20)])
    return checksum


def manifest_of(findings: Iterable[tuple[str, ShardFindings]], reading: ShardReading) -> Manifest:
    """Its classes are `FoundNames` if the labels are names, and then its highest labels mean nothing."""
    entries, channels, holders = {}, 0, dict[tuple[str, ...] | None, str]()
    for name, found in findings:
        entries[name], channels = found.entry, max(channels, found.channels)
        if found.classes or found.entry.highest_label >= 0:
            holders.setdefault(found.classes, name)
    if len(holders) > 1 and not all(isinstance(classes, FoundNames) for classes in holders):
        first, *_, last = holders.values()
        raise DataError(
            f"{first} and {last} differ in their classes. List all in classes=, in the order of the numbers."
        )
    classes = next(iter(holders), None)
    if isinstance(classes, FoundNames):
        classes = all_names(list(filter(None, holders)))
    return Manifest(reading.format, label_options(reading.options), classes, channels, entries)


def all_names(found: Sequence[Sequence[str]]) -> FoundNames:
    """Tags that are given by number are named after it."""
    if all(list(names) == list(map(str, range(len(names)))) for names in found):
        return FoundNames(map(str, range(max(map(len, found)))))
    return FoundNames(sorted({name for names in found for name in names}))
