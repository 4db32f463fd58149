"""WebDataset: tar shards in which `123.jpg` and `123.cls` make one sample.

Samples keep the order of the shards. A sample with no image, a repeated field or an unreadable label is an error, as is
a damaged shard, and `on_error="skip"` leaves them out. A sample that only lacks its label gets -1, with a warning.
"""

import hashlib
import itertools
import json
import re
import weakref
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from imfeed.core.arguments import suggestion
from imfeed.core.errors import DataError, warn
from imfeed.core.ndarrays import spread
from imfeed.data.annotations import Annotations
from imfeed.data.labels import LabelReader, RawLabels, TextPolicy, object_array
from imfeed.data.sources.encoded import check_decoding
from imfeed.data.sources.source import Source
from imfeed.data.split_names import split_in, split_of_folder
from imfeed.formats.archives import tars
from imfeed.formats.archives.archive_bytes import open_all
from imfeed.formats.archives.dotted_keys import LABEL_FIELDS
from imfeed.formats.archives.member_fields import MemberFields, ShardSource
from imfeed.formats.archives.member_index import Index, cached_index, subject_of
from imfeed.formats.archives.member_targets import MemberTargets, OpenedShards
from imfeed.formats.archives.members import FOLDER, Member, MemberBlobs, decoded_name
from imfeed.formats.archives.shard_samples import FIXED_COLUMNS, Indexer, image_fields, is_number, label_of, samples_of
from imfeed.formats.format import Openers, Selection
from imfeed.formats.options import LabelKey, checked_keys, keys_in, label_type_for
from imfeed.formats.tables.table_objects import checked_box_format
from imfeed.io.storage.cache import file_version
from imfeed.io.storage.compressed import unpacked
from imfeed.io.storage.derived import remembered
from imfeed.io.text import UTF8

_SHARD_NUMBER = re.compile(r"(?<!\d)0\d{2,}$|^\d+$|\d-of-\d+$")
_MEMBERS_SEEN = 2000
_SHARDS_TRIED = 3
_SPLIT_PROBES = 128
_POLICY = TextPolicy(parses_numbers=True, warns_of_gaps=True)


def is_numbered(path: Path) -> bool:
    stem = tars.stem_of(path)
    return bool(tars.SUFFIX.search(path.name) and _SHARD_NUMBER.search(stem) and not tars.WORDNET_ID.fullmatch(stem))


def are_shards(files: Sequence[Path]) -> bool:
    """Whether these tars hold samples, rather than a folder of images. The first with any image tells."""
    for file in files[:_SHARDS_TRIED]:
        with suppress(DataError):
            if verdict := remembered("tar-content", file, _verdict).tobytes():
                return verdict == b"shard"
    return any(map(is_numbered, files))


def _verdict(path: Path) -> bytes:
    data = unpacked(path)[1].data
    members: list[Member] = []
    with suppress(DataError):
        members.extend(itertools.islice(tars.members(path, data), _MEMBERS_SEEN))
    samples = samples_of(members)
    with_images = [sample for sample in samples if image_fields(sample)]
    if not with_images:
        return b""
    # Writers of shards make no entries for folders, and `tar` does.
    written = is_numbered(path) or not any(member.method == FOLDER for member in members)
    labelled = any("cls" in sample for sample in samples) or any(
        not sample.keys().isdisjoint(LABEL_FIELDS) for sample in with_images
    )
    with suppress(ValueError):
        labelled = labelled or (written and label_of(with_images[0], data, None) is not None)
    folders = {next(iter(sample.values())).name.rpartition("/")[0] for sample in with_images}
    paired, flat = len(with_images[0]) > 1, folders <= {"", "."}
    unlabelled = flat or (paired and len(folders) == 1) if is_numbered(path) else written and paired and flat
    return b"shard" if labelled or unlabelled else b"folder"


def open_splits(
    selection: Selection,
    *,
    image_key: str | None = None,
    label_key: LabelKey = None,
    classes: Iterable[str] | None = None,
    label_type: str | None = None,
    channels: int | None = None,
    exif_rotate: bool = True,
    box_format: str | None = None,
) -> Openers:
    checked_box_format(box_format)
    check_decoding(channels, exif_rotate)
    label_key = checked_keys(image_key, label_key, "a field, such as 'jpg' or 'cls'")
    if selection.origin != "list":
        _check_no_duplicates(selection.files)

    def all_splits() -> list[Callable[[], RawLabels | None]]:
        selection.require_all_splits()
        return [partial(opened.raw_labels, split) for split in opened.files]

    labels = LabelReader(classes, label_type_for(label_key, label_type), all_splits)
    shards = _Shards(selection.by_split(), image_key, label_key, labels, selection)
    opened = weakref.proxy(shards)  # a cycle would keep an evicted shard mapped
    targets = MemberTargets({split: partial(shards.opened, split) for split in shards.files}, selection, exif_rotate)

    def open_split(split: str) -> Source:
        source = shards.source(split, channels=channels, exif_rotate=exif_rotate, pixel_options=selection.pixel_options)
        source.extra_fields = targets.fields(split, source, source.fields().columns, labels.classes, box_format) or None
        return source

    return {split: partial(open_split, split) for split in shards.files}


def _check_no_duplicates(files: Sequence[Path]) -> None:
    first_of: dict[Path, Path] = {}
    for file in files:
        name = tars.SUFFIX.sub("", file.name)
        if (first := first_of.setdefault(file.parent / name, file)) != file:
            raise DataError(f"{first} and {file} seem to be one shard twice. Move one away, or choose with a glob.")


def _warn_of_inner_splits(first: Path, index: Index, members: MemberFields | None) -> None:
    """Only shards give splits. `members` is given if the samples have the entry `split`."""
    probes = spread(len(index.rows), _SPLIT_PROBES)
    folders = [name for at in probes.tolist() for name in decoded_name(index.names[at]).split("/")[:-1]]
    entries = members.texts_under("split", probes) if members else []
    for names, holder in ((folders, "paths"), (entries, "columns['split']")):
        if len(splits := sorted(set(filter(None, map(split_of_folder, set(names)))))) > 1:
            warn(
                f"The shards from {first} on hold samples of {' and '.join(splits)}, but are read as one split. "
                f"Part them with subset and {holder}."
            )
            return


@dataclass(frozen=True)
class _Shards:
    files: dict[str, list[Path]]
    image_key: str | None
    label_key: LabelKey
    labels: LabelReader
    selection: Selection
    _indexes: dict[object, Index] = field(default_factory=dict)
    _opened: dict[str, tuple[MemberBlobs, Annotations, Index]] = field(default_factory=dict)

    def opened(self, split: str) -> OpenedShards:
        blobs, _, index = self._open(split)
        spans, selection = (index.rows[:, 6:8], index.rows[:, 8:10]), self.selection
        return OpenedShards(index, MemberFields(blobs, *spans, selection.text_encoding, selection.skip_errors))

    def source(self, split: str, **decoding: Any) -> Source:
        blobs, annotations, index = self._open(split)
        members, places = self.opened(split).members, index.metadata["label_places"]
        fields, account = members.by_name(places), self.selection.account
        for name in fields:
            is_txt = name == "caption" and "txt" in index.metadata["fields"]
            account.field_from(name, f"each sample's {'txt' if is_txt else 'json'} member", split=split)
        for place in places:
            account.field_from("label", f"each sample's {place}", split=split)
        if len(self.files) == 1 and not split_in(self.files[split][0].name):
            _warn_of_inner_splits(self.files[split][0], index, members if "split" in fields else None)
        others = [partial(lambda other: self._open(other)[0], other) for other in self.files if other != split]
        return ShardSource(blobs, annotations, fields, other_splits=others, **decoding)

    def _open(self, split: str) -> tuple[MemberBlobs, Annotations, Index]:
        if split not in self._opened:
            index, files = self._index(split), self.files[split]
            self._check(index, files[0])
            used, rows = np.unique(index.rows[:, 0]), index.rows[:, :6].copy()
            rows[:, 0] = used.searchsorted(rows[:, 0])
            blobs = MemberBlobs(open_all([files[at] for at in used]), index.names, rows, self._subject(split))
            self._opened[split] = blobs, self.labels.read(self.raw_labels(split)), index
        return self._opened[split]

    def _subject(self, split: str) -> str:
        reading: tuple[object, ...] = (
            [str(file.resolve()) for file in self.files[split]],
            self.image_key,
            self.label_key,
        )
        reading += ("as JSON",) * self._as_json
        if self.selection.text_encoding != UTF8:
            reading += (self.selection.text_encoding,)
        return f"{subject_of(self.files[split])} ({hashlib.sha256(ascii(reading).encode()).hexdigest()[:8]})"

    def _index(self, split: str) -> Index:
        key = split, *map(file_version, self.files[split])  # a split may be opened long after it was indexed
        if key not in self._indexes:

            def build() -> Index:  # it runs again if the index cannot be kept, so each run needs its own Indexer
                indexer = Indexer(self.image_key, self.label_key, self._as_json, self.selection.text_encoding)
                return indexer.index(self.files[split])

            self._indexes[key] = cached_index("shard-index", self._subject(split), self.files[split], build)
        return self._indexes[key]

    def _check(self, index: Index, first: Path) -> None:
        fields, problems, places = (index.metadata[key] for key in ("fields", "problems", "label_places"))
        held = f"Its samples have the fields {', '.join(fields)}." if fields else "It holds no samples."
        if not len(index.rows):
            if problems and not (fields and " has no image" in problems[0]):
                raise DataError(problems[0])
            if self.image_key:
                close = suggestion(self.image_key, fields)
                raise DataError(f"{first} has no field {self.image_key!r} for image_key=. {held}{close}")
            raise DataError(f"{first} holds no image files. {held} Arrays and pickles in shards are not read.")
        if problems and not self.selection.skip_errors:
            raise DataError(f'{problems[0]} To read the rest, pass on_error="skip".')
        if problems:
            count = index.metadata["problem_count"]
            warn(f"Left out what cannot be read ({count:,} in all): {' '.join(problems)}")
        if self.label_key and not places:
            raise DataError(f"{first} has no field, nor key of a json field, {self.label_key!r} for label_key=. {held}")
        if self.labels.label_type and not places and first in self.files.get("train", ()):
            raise DataError(f"No field of {first} is named as labels are. {held} Choose one with label_key=.")
        if len(places) > 1:
            raise DataError(f"The labels of {first} lie under {' and under '.join(places)}. Choose with label_key=.")

    @property
    def _as_json(self) -> bool:
        """Whether the index keeps labels of any kind, and not just one number or name for each sample."""
        return self.labels.label_type in ("tags", "value") or not isinstance(self.label_key, str | None)

    def raw_labels(self, split: str) -> RawLabels | None:
        def where(row: int) -> str:
            return f"{decoded_name(index.names[row])} in {self.files[split][index.rows[row, 0]]}"

        index = self._index(split)
        if not (labels := index.metadata["labels"]):
            return None
        codes, keys = index.rows[:, FIXED_COLUMNS - 1], keys_in(self.label_key)
        labels = list(map(json.loads, labels)) if self._as_json else labels
        if not isinstance(self.label_key, str | None):
            rows = np.stack([object_array(row) for row in (*labels, [None] * len(keys))])
            return RawLabels(rows[codes], where, keys=keys, gaps=codes < 0)
        texts = object_array([*labels, None])[codes]
        are_numbers = all(
            is_number(label) if isinstance(label, str) else isinstance(label, int) and abs(label) < 2**53
            for label in labels
        )
        values = np.array([*map(int, labels), np.nan], np.float64)[codes] if are_numbers else texts
        return RawLabels(values, where, keys=keys, texts=texts.tolist, gaps=codes < 0, policy=_POLICY)
