"""From the files that the user pointed at to a source for each split."""

import re
import weakref
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from imfeed.core.arguments import flag, one_of
from imfeed.core.errors import DataError
from imfeed.core.native_values import native_dtype
from imfeed.core.ndarrays import spread
from imfeed.data.annotations import Annotations
from imfeed.data.bit_depth import BitDepth
from imfeed.data.conversion import doubt_contrast
from imfeed.data.labels import LabelReader, RawLabels
from imfeed.data.sources.encoded import check_decoding
from imfeed.data.sources.source import Source
from imfeed.formats.format import Openers, Selection, errors_from
from imfeed.formats.options import LabelKey, check_encoded_sizes, checked_keys, checked_shape, keys_in, label_type_for
from imfeed.formats.shards import check_one_split, missing_shards
from imfeed.formats.tfrecord import side_files
from imfeed.formats.tfrecord.described_tensors import described_tensor
from imfeed.formats.tfrecord.framing import begins_with_record
from imfeed.formats.tfrecord.layouts import Native, layouts_of
from imfeed.formats.tfrecord.record_labels import class_labels, columns_of, label_lists, label_rows, packed_labels
from imfeed.formats.tfrecord.record_sources import ImageFileSource, NumberSource, RawSource, RecordBlobs
from imfeed.formats.tfrecord.records import Records, open_records
from imfeed.io.decoding import kind_of

_NAME = re.compile(r"(\.(tfrecords?|tfrec)(-\d+-of-\d+)?|-\d{5}-of-\d{5})(\.(gz|gzip|z|zz|zlib))?$", re.IGNORECASE)


def claims(path: Path, start: bytes) -> bool:
    if path.name.endswith(side_files.PROGAN_LABELS):  # it is in NumPy's format, but belongs to the records
        return True
    named = _NAME.search(path.name)
    # A bare shard number is claimed only when nothing can be read, since other formats number their shards too.
    return begins_with_record(path, start) or bool(named and (named[2] or not start))


def open_splits(
    selection: Selection,
    *,
    shape: Sequence[int] | None = None,
    layout: str | None = None,
    image_key: str | None = None,
    label_key: LabelKey = None,
    channels: int | None = None,
    quantize: bool = False,
    classes: Iterable[str] | None = None,
    label_type: str | None = None,
    exif_rotate: bool = True,
    dtype: Any = None,
) -> Openers:
    check_decoding(channels, exif_rotate)
    selection.pixel_options.check_quantize(quantize)
    sides = None if shape is None else checked_shape(shape, any_channels=selection.pixel_options.is_native)
    if dtype is not None and not selection.pixel_options.is_native:
        raise ValueError('dtype= is the type of deep pixels in the records. Add bit_depth="native", or leave it out.')
    if sides and channels and sides[2:] not in ((), (channels,)):
        raise ValueError(f"shape={sides} and channels={channels} disagree. Give one of them.")
    label_key = checked_keys(image_key, label_key, "a feature")
    labels = LabelReader(classes, label_type_for(label_key, label_type), lambda: opened.all_labels())
    files = [file for file in selection.files if not file.name.endswith(side_files.PROGAN_LABELS)]
    if not files:
        raise DataError(f"{selection.files[0]} holds only labels. Open the .tfrecords files that belong beside it.")
    if selection.origin != "list":
        files = side_files.one_resolution(files, sides)
    tfds = None if selection.origin == "list" else side_files.tfds_splits(files)
    by_split = replace(selection, files=files).by_split()
    if tfds:
        by_split = {name: split.files for name, split in tfds.items() if split.files or selection.origin == "folder"}
    data = _RecordSplits(
        selection,
        by_split,
        {name: split.counts for name, split in (tfds or {}).items()},
        sides,
        None if layout is None else one_of("layout", layout, ("NHWC", "NCHW")),
        image_key,
        label_key,
        channels or (sides[2] if sides and len(sides) == 3 else None),
        flag("quantize", quantize),
        labels,
        exif_rotate,
        None if dtype is None else _checked_dtype(dtype),
    )
    opened: _RecordSplits = weakref.proxy(data)  # a cycle would keep an evicted shard mapped
    return {split: partial(data.source, split) for split in by_split}


def _checked_dtype(dtype: Any) -> np.dtype[Any]:
    with suppress(TypeError, ValueError, SyntaxError):
        found: np.dtype[Any] = np.dtype(dtype)
        if found.kind in "buif":
            return found
    raise ValueError(f'dtype must be a type of number, such as "uint16", ">i2" or "float32", but is {dtype!r}.')


@dataclass(frozen=True)
class _RecordSplits:
    selection: Selection
    files: dict[str, list[Path]]
    promised_counts: dict[str, list[int]]
    shape: tuple[int, ...] | None
    layout: str | None
    image_key: str | None
    label_key: LabelKey
    channels: int | None
    quantize: bool
    labels: LabelReader
    exif_rotate: bool
    dtype: np.dtype[Any] | None
    _opened: dict[str, Records] = field(default_factory=dict)

    def source(self, split: str) -> Source:
        records = self._records(split)
        if (self.layout or self.dtype) and (records.schema.encoding or _holds_image_files(records)):
            option = "layout" if self.layout else "dtype"
            raise DataError(f"{records.paths[0]} says itself how its pixels are stored. Leave out {option}=.")
        if _holds_image_files(records):
            return self._image_files(split, records)
        if records.schema.bit_depth:
            return self._packed_deep(records, records.schema.bit_depth)
        options = self.selection.pixel_options
        native = self._native(records) if options.is_native else None
        layouts = layouts_of(records, self.shape, self.channels, self.layout, native)
        annotations, dtype = self._annotations(records), (native and native.dtype) or np.dtype(np.uint8)
        with errors_from(records.paths[0]):
            if not records.schema.holds_numbers:
                return RawSource(records, layouts, annotations, dtype, options)
            kept = native_dtype(native.dtype or np.dtype(np.float32)) if native else dtype
            source = NumberSource(records, layouts, annotations, kept, options, self.quantize)
        if not native:
            probes = records.probes()
            probes = probes[layouts.fitting[probes]]
            source.read(probes[:1])  # to ask for quantize=True now, and not in the first epoch
            with suppress(ValueError):  # a malformed record is reported when it is read
                doubt_contrast(records.paths[0], map(records.numbers, probes.tolist()) if self.quantize else ())
        return source

    def _packed_deep(self, records: Records, depth: BitDepth) -> Source:
        """They have no 8-bit reading, so they need no `bit_depth="native"`."""
        options, dtype = self.selection.pixel_options, np.dtype(depth.dtype)
        if self.quantize or options.bit_depth == 8:
            option = "quantize" if self.quantize else "bit_depth"
            raise DataError(f"{records.paths[0]} holds deep pixels, which are read as they are. Leave out {option}=.")
        layouts = layouts_of(records, self.shape, self.channels, None, Native(dtype, None))
        annotations = self._annotations(records)
        with errors_from(records.paths[0]):
            source = RawSource(records, layouts, annotations, dtype, options)
        source.white = depth.white
        return source

    def _native(self, records: Records) -> Native:
        tensor = described_tensor(records.paths[0].parent, records.schema.image)
        with errors_from(records.paths[0].with_name("features.json")):
            dtype = self.dtype or (_checked_dtype(tensor.dtype) if tensor.dtype else None)
        return Native(dtype, None if self.shape else tensor.shape)

    def _records(self, split: str) -> Records:
        if split not in self._opened:
            files = self.files[split]
            if not files:
                raise FileNotFoundError(
                    f"The dataset_info.json in {self.selection.files[0].parent} lists a {split} split, but none of its "
                    "shards is there. Copy them into that folder, or open another split."
                )
            check_one_split(files, split, self.selection)
            if self.selection.origin == "folder":
                side_files.check_one_data_set(files)
                if gap := missing_shards(files):
                    self.selection.raise_or_warn(gap, "Copy the rest, or name the files to read with a glob or a list.")
            label_key = next(iter(keys_in(self.label_key)), None)
            records = open_records(files, self.image_key, label_key, self.selection.skip_errors)
            promised = self.promised_counts.get(split, [])
            for file, count, wanted in zip(files, records.counts, promised, strict=False):
                if len(promised) == len(files) and count != wanted:
                    problem = f"{file} holds {count:,} records, but dataset_info.json promises {wanted:,}."
                    self.selection.raise_or_warn(problem, "Copy it again.")
            self._opened[split] = records
        return self._opened[split]

    def _image_files(self, split: str, records: Records) -> Source:
        channels = self.channels or _packed_channels(records)
        channels = channels or side_files.described_channels(records.paths[0].parent, records.schema.image)
        others = [partial(self._blobs, other) for other in self.files if other != split]
        options = self.selection.pixel_options
        source = ImageFileSource(records, self._annotations(records), channels, self.exif_rotate, options, others)
        if self.shape:
            check_encoded_sizes(source.sizes(records.probes()), self.shape, records.paths[0])
        return source

    def _blobs(self, split: str) -> RecordBlobs:
        return RecordBlobs(self._records(split))

    def _annotations(self, records: Records) -> Annotations:
        if key := records.schema.label:
            self.selection.account.field_from(
                "label", f"the feature {', '.join(map(repr, keys_in(self.label_key or key)))}"
            )
        self.selection.account.field_from("*", "the feature of that name")
        columns = {name: each for name, each in columns_of(records).items() if name not in keys_in(self.label_key)}
        own = self.labels.read(self._raw_labels(records))
        classes = own.classes or (records.schema.classes if own.labels is None else None)
        return replace(own, classes=classes, columns={**columns, **own.columns})

    def all_labels(self) -> list[Callable[[], RawLabels | None]]:
        self.selection.require_all_splits()
        return [partial(lambda split: self._raw_labels(self._records(split)), split) for split in self.files]

    def _raw_labels(self, records: Records) -> RawLabels | None:
        key, classes = records.schema.label, records.schema.classes
        if not isinstance(self.label_key, str | None):
            return label_rows(records, tuple(self.label_key))
        if not key:
            raw = side_files.progan_labels(records.paths, records.counts)
            if raw is None and records.paths[0] in self.files.get("train", ()) and self.labels.label_type:
                raise DataError(f"No feature of {records.paths[0]} is named as labels are. Choose one with label_key=.")
            return raw
        if records.schema.label_form:
            return packed_labels(records, *records.schema.label_form)
        folder, root = records.paths[0].parent, self.selection.root
        folders = [folder, root] if root in folder.parents else [folder]
        encoding = self.selection.text_encoding
        classes = classes or side_files.listed_classes(folders, key, encoding)
        read = label_lists if self.labels.label_type in ("tags", "value") else class_labels
        return (raw := read(records, key, encoding)) and replace(raw, classes=classes)


def _holds_image_files(records: Records) -> bool:
    """Raw pixels can begin like an image file by chance, but not in most records."""
    if records.schema.holds_numbers or records.schema.encoding:
        return records.schema.encoding not in (None, "raw")
    probes = records.probes().tolist()
    signed = [kind_of(records.bytes_of(record, records.image)[:32].tobytes()) is not None for record in probes]
    return 2 * sum(signed) >= len(signed)


def _packed_channels(records: Records) -> int | None:
    if not (records.schema.encoding and records.schema.shape):
        return None
    stated = records.found(records.schema.shape).values[:, -1]
    for channels in (4, 3, 1):  # the most that any file has, so that none loses its colours
        holders = np.flatnonzero(records.has_image & (stated == channels))
        if len(holders) and records.are_valid(holders[spread(len(holders), 16)]).any():
            return channels
    return None
