"""From the tables of each split to a source."""

import os
import warnings
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from imfeed.core.errors import DataError, DataWarning, warn
from imfeed.core.ndarrays import spread
from imfeed.core.printing import and_more
from imfeed.data.annotations import Annotations, joined
from imfeed.data.field import BUILT_IN
from imfeed.data.sources.blobs import Blobs
from imfeed.data.sources.encoded import EncodedSource
from imfeed.data.sources.native_arrays import NativeArrays, array_source
from imfeed.data.sources.source import Source
from imfeed.data.spatial.map_columns import ArrayMaps
from imfeed.data.split_names import in_usual_order, split_in, words
from imfeed.formats.arrays import lookalikes
from imfeed.formats.arrays.stored_arrays import Part, check_no_copies
from imfeed.formats.format import Openers, errors_from
from imfeed.formats.joined_blobs import JoinedBlobs
from imfeed.formats.lazy_columns import LazyColumns
from imfeed.formats.options import check_encoded_sizes
from imfeed.formats.tables.image_list import NamedImages
from imfeed.formats.tables.label_columns import LabelColumns
from imfeed.formats.tables.locating import training_classes
from imfeed.formats.tables.split_column import rows_by_split
from imfeed.formats.tables.table import Options, Share, Table
from imfeed.formats.tables.table_targets import TableTargets
from imfeed.io.storage.mapped import StoredArray
from imfeed.io.text import is_decoded, not_text


def open_tables(
    files: Mapping[str, Sequence[Path]],
    read: Callable[[Path], Table],
    options: Options,
    *,
    check: Callable[[str], None],
    heeds_split_column: Callable[[Path], bool],
) -> Openers:
    """`files` are by the split that their names give, and `check` raises DataError if a split's do not go together."""
    shares: dict[str, list[Share]] = {}
    broken: dict[str, DataError] = {}
    for split in in_usual_order(list(files)):
        try:
            check(split)
            for table in map(read, files[split]):
                parted = rows_by_split(table, options.label_key) if heeds_split_column(table.path) else None
                if parted is None:
                    shares.setdefault(split, []).append(Share(table))
                    continue
                _check_decoded(table, [parted[0]], options)
                options.selection.account.splits_from(f"the column {parted[0]!r} of {table.path.name}")
                for name, rows in parted[1].items():
                    shares.setdefault(name, []).append(Share(table, rows, parted[0]))
        except DataError as error:
            if len(files) == 1:
                raise
            broken[split] = error
    data = _TableSplits(shares, broken, read, options)
    return {split: partial(data.source, split) for split in (*shares, *broken)}


def source_of_table(table: Table, options: Options) -> tuple[Source, set[str]]:
    """All rows of a table that is no file, as one split, and the columns that gave it masks, objects or the like."""
    splits = _TableSplits({"train": [Share(table)]}, {}, lambda _: table, options)
    return splits.source("train"), splits.targets.used


class _TableSplits:
    def __init__(
        self,
        shares: Mapping[str, list[Share]],
        broken: Mapping[str, DataError],
        read: Callable[[Path], Table],
        options: Options,
    ) -> None:
        self._shares, self._broken, self._read, self._options = shares, broken, read, options
        self._tables = list(dict.fromkeys(share.table for each in shares.values() for share in each))
        self.targets = TableTargets(shares, options)
        own = weakref.proxy(self)  # a cycle would keep an evicted shard mapped
        self._labels = LabelColumns(self._tables, lambda: own._relatives, options, self.targets.kinds_in)

    def source(self, split: str) -> Source:
        source = self._without_targets(split)
        source.extra_fields = self.targets.fields(split, source, source.annotations.columns) or None
        if source.extra_fields and source.annotations.labels is None:
            source.earlier_annotations = self._earlier_annotations(split)
        return source

    def _earlier_annotations(self, split: str) -> Annotations | None:
        """A CSV's only other column was its label, even where it named masks."""
        shares, labels = self._shares[split], LabelColumns(self._tables, lambda: self._relatives, self._options)
        with warnings.catch_warnings(action="ignore", category=DataWarning), suppress(DataError, ValueError):
            if all(labels.columns_in(share.table) for share in shares):
                each = [labels.of(share.table, share.rows) for share in shares]
                return joined(each, [len(() if own.labels is None else own.labels) for own in each])
        return None

    def _without_targets(self, split: str) -> Source:
        images = self._images(split)
        counts = [len(each.images if isinstance(each, Part) else each) for each in images]
        first = self._shares[split][0].table.path
        if not sum(counts):
            raise DataError(f"{first} has no rows. Export or download it again.")
        annotations = self._annotations(split, counts)
        if annotations.classes and not self._options.classes and isinstance(self._tables[0], NamedImages):
            _warn_of_other_numbers(first, annotations.classes)
        filled = [each for each, count in zip(images, counts, strict=True) if count]
        parts = [each for each in filled if isinstance(each, Part)]
        if not parts:
            return self._encoded(split, _joined(filled), annotations)
        if len(parts) < len(filled):
            raise DataError(f"{parts[0].origin} holds pixels, but other tables hold image files. Load each by itself.")
        check_no_copies(parts)
        with errors_from(", ".join(part.origin for part in parts)):
            numbers = annotations.labels if annotations.label_type == "class" else None
            classes = annotations.classes or lookalikes.known_classes(parts[0].images, numbers)
            return self._arrays(split, parts, replace(annotations, classes=classes))

    def _arrays(self, split: str, parts: list[Part], annotations: Annotations) -> Source:
        options, is_parted = self._options.selection.pixel_options, self._shares[split][0].rows is not None
        names = [f"the split {split!r} of {part.origin}" if is_parted else part.origin for part in parts]
        if (images := parts[0].images).dtype == object:  # the cells of a table in memory, which differ in size
            held = ArrayMaps(list(images), names[0])
            held.annotations = annotations
            return NativeArrays(held, [(names[0], len(held))], options)
        pixels = [StoredArray.of(part.store, part.images) if part.store else part.images for part in parts]
        return array_source(pixels, names, annotations, options)

    def _images(self, split: str) -> list[Blobs | Part]:
        if split in self._broken:
            raise self._broken[split]
        return [share.table.images(split, share.rows) for share in self._shares[split]]

    def _encoded(self, split: str, blobs: Blobs, annotations: Annotations) -> Source:
        shape = self._options.shape or ()
        source = EncodedSource(
            blobs,
            annotations,
            channels=self._options.channels or (shape[2] if len(shape) == 3 else None),
            exif_rotate=self._options.exif_rotate,
            pixel_options=self._options.selection.pixel_options,
            other_splits=[partial(self._blobs, other) for other in self._shares if other != split],
        )
        if shape:
            check_encoded_sizes(source.sizes(spread(len(source), 16)), shape, self._shares[split][0].table.path)
        return source

    def _blobs(self, split: str) -> Blobs:
        return _joined(self._images(split))

    def _annotations(self, split: str, counts: list[int]) -> Annotations:
        shares = self._shares[split]
        for share in shares:
            _check_decoded(share.table, self._labels.columns_in(share.table), self._options)
        each = [self._labels.of(share.table, share.rows) for share in shares]
        if len({own.classes for own in each if own.labels is not None}) > 1:
            raise DataError(
                f"Some of the tables from {shares[0].table.path} on have class names as labels, and some have numbers. "
                "Pass the names in classes=, in the order of their numbers."
            )
        used = {name for share in shares for name in (*self._labels.columns_in(share.table), share.split_column)}
        names = [name for name in shares[0].table.names if all(name in share.table.names for share in shares)]
        columns = _TableColumns(shares, [name for name in names if name not in used and self._is_decoded(shares, name)])
        self._report(split, shares[0])
        bare = [share.table.path for share, own in zip(shares, each, strict=True) if own.labels is None]
        with errors_from(", ".join(str(share.table.path) for share in shares)):
            whole = joined(each, counts)
        if bare and whole.label_type != "class":
            warn(f"{bare[0]} has no labels, unlike other tables of its split, so its rows get no tags, or NaN.")
        return replace(whole, columns=columns)

    def _report(self, split: str, first: Share) -> None:
        account, name = self._options.selection.account, first.table.path.name
        others = len(self._shares[split]) - 1
        files = f"{name}{and_more(others)}"
        account.field_from("*", f"the columns of {files}", split=split)
        if keys := self._labels.columns_in(first.table):
            account.field_from(
                "label", f"the column{'s' * (len(keys) > 1)} {', '.join(map(repr, keys))} of {files}", split=split
            )

    def _is_decoded(self, shares: list[Share], name: str) -> bool:
        """Bytes that do not decode cost only the column that they lie in."""
        places = (
            share.table.undecoded(name) if is_decoded(name) else f"the header of {share.table.path}" for share in shares
        )
        if where := next(filter(None, places), None):
            warn(f"The column {name!r} is left out. {not_text(where, self._options.selection.text_encoding)}")
        return not where

    @cached_property
    def _relatives(self) -> list[Table]:
        """`train.csv` beside `test.csv`, so that a class has one number even where they are loaded one by one."""

        def family(name: str) -> list[str] | None:
            rest = [word for word in words(name) if not (word.isdigit() or split_in(word))]
            return rest if split_in(name) else None

        paths = {table.path for table in self._tables}
        relatives = []
        for folder in sorted({path.parent for path in paths}):
            families = [family(path.name) for path in paths if path.parent == folder]
            for name in sorted(os.listdir(folder)) if any(families) else ():
                if folder / name not in paths and family(name) and family(name) in families:
                    with suppress(DataError, OSError):
                        relatives.append(self._read(folder / name))
        return relatives


def _check_decoded(table: Table, names: list[str], options: Options) -> None:
    if where := next(filter(None, map(table.undecoded, names)), None):
        raise DataError(not_text(where, options.selection.text_encoding))


def _warn_of_other_numbers(table: Path, classes: tuple[str, ...]) -> None:
    if (
        (found := training_classes(table))
        and set(classes) < set(found[1])
        and tuple(found[1][: len(classes)]) != classes
    ):
        warn(
            f"{table} has {len(classes):,} of the {len(found[1]):,} classes in {found[0]}, so its labels get other "
            f"numbers. For the same ones, load {str(found[0].parent)!r}, or pass all the names in classes=."
        )


def _joined(images: list[Blobs | Part]) -> Blobs:
    blobs = [each for each in images if isinstance(each, Blobs)]
    return blobs[0] if len(blobs) == 1 else JoinedBlobs(blobs)


class _TableColumns(LazyColumns):
    """Captions can be large, so they are read late. Tables cannot be pickled, so this pickles as a dict."""

    def __init__(self, shares: list[Share], names: list[str]) -> None:
        stored = {f"table_{name}" if name in BUILT_IN else name: name for name in names}
        super().__init__(stored, lambda name: np.concatenate([share.column(stored[name]) for share in shares]))

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)
