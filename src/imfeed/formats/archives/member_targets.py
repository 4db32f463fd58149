"""The masks, depth maps, second images and objects among the members of WebDataset shards.

Objects lie under `objects` or `annotations` in the `json` member, or are the whole document. They are read once from
all samples, into the cache. A sample that lacks a target's member is a bad annotation.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from imfeed.core.errors import DataError, warn
from imfeed.core.ndarrays import spread
from imfeed.data.sources.source import Source
from imfeed.data.spatial_field import SpatialField
from imfeed.formats.archives.member_fields import MemberFields
from imfeed.formats.archives.member_index import Index
from imfeed.formats.archives.members import IN_TAR
from imfeed.formats.archives.shard_samples import FIXED_COLUMNS
from imfeed.formats.format import Selection
from imfeed.formats.tables.object_cells import BOX_KEYS, LABEL_KEYS, holds_objects, kept_objects, key_among
from imfeed.formats.tables.table_maps import MapFiles, MapMaker
from imfeed.formats.tables.table_objects import ObjectPart, object_classes, objects_field
from imfeed.formats.tables.target_names import field_names, kind_named
from imfeed.formats.targets.yolo.yolo_rows import is_yolo_rows
from imfeed.io.storage.cache import Origin

_PROBES = 32
_WHOLE = ""  # the key of objects that make up the whole document


class OpenedShards(NamedTuple):
    shard_index: Index
    members: MemberFields


class MemberTargets:
    """`splits` open each split, or raise DataError."""

    def __init__(
        self, splits: Mapping[str, Callable[[], OpenedShards]], selection: Selection, exif_rotate: bool
    ) -> None:
        self._splits, self._selection = splits, selection
        self._maker: Callable[[str], MapMaker] = cache(partial(_new_maker, splits, selection, exif_rotate))

    def fields(
        self,
        split: str,
        source: Source,
        taken: Collection[str],
        classes: tuple[str, ...] | None,
        box_format: str | None,
    ) -> dict[str, SpatialField]:
        index, members = self._splits[split]()
        kinds = {name: kind_named(name) for name in index.metadata["further_images"]}
        part, fields = _objects_in(members), {}
        if not (part or self._selection.is_format_chosen):
            _warn_of_label_files(index, members)
        if box_format and not part and split == next(iter(self._splits)):
            raise TypeError(f"box_format= is for shards with objects, but {members.images.describe(0)} has none.")
        for member, name in field_names([*kinds.items(), *[("objects", "objects")] * bool(part)], taken).items():
            text = f"each sample's {member} member"
            if part and member == "objects":
                classes = (classes if source.annotations.labels is None else None) or self._classes(part)
                fields[name], text = objects_field([part], classes, source, "the json member", box_format)
            elif field := self._maker(member).field(split, source):
                fields[name] = field
            self._selection.account.field_from(name, text, split=split)
        return fields

    def _classes(self, own: ObjectPart) -> tuple[str, ...] | None:
        if not own.rows.names:
            return None
        self._selection.require_all_splits()
        parts: list[ObjectPart] = []
        for opened in self._splits.values():
            with suppress(DataError):  # a broken split must not block the others
                parts += filter(None, [_objects_in(opened().members)])
        return object_classes(parts)


def _warn_of_label_files(index: Index, members: MemberFields) -> None:
    """A tar of images with VOC's or YOLO's files beside them looks like a shard."""
    holders = np.flatnonzero(members.text_spans[:, 0] >= 0)
    texts = list(filter(None, (members.text(at) for at in holders[:_PROBES].tolist())))
    are_rows = 2 * sum(map(is_yolo_rows, texts)) > len(texts)
    if are_rows or "xml" in index.metadata["fields"]:
        warn(
            f"The {'txt' if are_rows else 'xml'} members beside images such as {members.images.describe(0)} are not "
            'read as objects. For those, unpack it and load the folder. To do without them, pass format="webdataset".'
        )


def _files(opened: Callable[[], OpenedShards], member: str) -> MapFiles:
    index, members = opened()
    if member not in (names := index.metadata["further_images"]):
        raise DataError(f"No sample has a {member} member.")
    start = FIXED_COLUMNS + 2 * names.index(member)
    offsets, sizes = index.rows[:, start : start + 2].T
    images, holders = members.images, np.flatnonzero(offsets >= 0)
    rows = np.column_stack([images.rows[:, 0], np.full_like(sizes, IN_TAR), offsets, sizes, sizes, sizes * 0])
    problems = {
        at: f"{images.describe(at)} has no {member} member beside it." for at in np.flatnonzero(offsets < 0).tolist()
    }
    return MapFiles(images.beside(holders, rows[holders], member), problems, holders.searchsorted(np.arange(len(rows))))


def _objects_in(members: MemberFields) -> ObjectPart | None:
    """A few samples from all over the split tell whether there are any, and under which key."""
    images, holders = members.images, np.flatnonzero(members.json_spans[:, 0] >= 0)
    keys = []
    for sample in holders[spread(len(holders), _PROBES)].tolist() if len(holders) else ():
        with suppress(DataError):
            keys += _keys_of_objects(members.document(sample))
    if not keys:
        return None

    def cells() -> Iterator[Any]:
        for sample in range(len(images)):
            try:
                document = members.document(sample)
            except DataError:
                yield ValueError("is not JSON")
                continue
            if members.json_spans[sample, 0] < 0:
                yield ValueError("is missing")
            elif keys[0] == _WHOLE:
                yield document if isinstance(document, list) or holds_objects(document) else None
            else:
                yield document.get(keys[0]) if isinstance(document, dict) else document

    subject, version = images.origin()
    rows = kept_objects(Origin(subject, (version, keys[0])), cells)
    return ObjectPart(rows, lambda sample: f"the json member beside {images.describe(sample)}")


def _keys_of_objects(document: Any) -> list[str]:
    """A lone `bbox` among the entries may be that of a crop, so there it takes lists of boxes and of classes."""
    if not isinstance(document, dict):
        return [_WHOLE] * holds_objects(document)
    keys = [key for key in ("objects", "annotations") if holds_objects(document.get(key))]
    lists: list[Any] = [document.get(key_among(each, document)) for each in (BOX_KEYS, LABEL_KEYS)]
    are_parallel = all(isinstance(each, list) and each for each in lists) and isinstance(lists[0][0], list)
    return keys or [_WHOLE] * are_parallel


def _new_maker(
    splits: Mapping[str, Callable[[], OpenedShards]], selection: Selection, exif_rotate: bool, member: str
) -> MapMaker:
    files = {split: partial(_files, opened, member) for split, opened in splits.items()}
    return MapMaker(kind_named(member), files, selection, exif_rotate)
