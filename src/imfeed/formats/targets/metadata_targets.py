"""Hugging Face's `imagefolder`: a `metadata.jsonl` or `metadata.csv` with `objects`, or with `*_file_name` columns."""

import os
import re
import unicodedata
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from imfeed.core.errors import DataError, DataWarning
from imfeed.core.ndarrays import Integers
from imfeed.data.labels import class_names
from imfeed.data.sources.file_blobs import ListedFiles
from imfeed.data.spatial_field import IGNORE, SpatialField
from imfeed.formats.descriptions.choosing import METADATA_NAMES
from imfeed.formats.descriptions.image_index import ImageIndex
from imfeed.formats.descriptions.lists import read_list
from imfeed.formats.tables.image_list import NamedImages
from imfeed.formats.tables.object_cells import ObjectRows, read_objects
from imfeed.formats.tables.table import checked_options
from imfeed.formats.tables.table_maps import MapFiles, MapMaker
from imfeed.formats.tables.table_objects import ObjectPart, object_classes, objects_field
from imfeed.formats.tables.table_targets import named_files, path_in, target_columns
from imfeed.formats.tables.target_names import field_names
from imfeed.formats.targets.contract import FoundTargets, OpenedSplit, TargetSearch
from imfeed.io.storage.compressed import head

_HINTS = re.compile(rb"(?i)box|objects|_file_name|mask|seg|depth|annotation")
_START = 1 << 16


def find(search: TargetSearch) -> FoundTargets | None:
    """The ordinary reading goes on to take labels and columns from the same files, and says what is wrong with them."""
    tables, options = {}, checked_options(search.selection, image_key=search.image_key)
    for path in (each.path / name for each in search.folders for name in METADATA_NAMES if name in each.others):
        with warnings.catch_warnings(action="ignore", category=DataWarning), suppress(DataError, OSError):
            if _HINTS.search(head(path, _START).replace(b"\0", b"")):
                table = read_list(path, options, ImageIndex(search.top).finds)
                if kinds := target_columns(table):
                    tables[table] = kinds
    if not tables:
        return None
    search.selection.require_all_splits()
    found = _Metadata(tables, search)
    search.selection.account.use([table.path for table in tables], ", ".join(found.names.values()))
    hidden = found.hidden()
    search.selection.account.use(hidden, "the files that the metadata names beside each image")
    return FoundTargets(list(found.names.values()), found.attach, hidden)


def _key(path: str) -> str:
    return unicodedata.normalize("NFC", os.path.abspath(path))


def _images_of(table: NamedImages, index: ImageIndex) -> list[str]:
    """The image of each row, found as the ordinary reading finds it."""
    paths = [path_in(table.home, name) for name in table.files]
    ids = index.match(table.files, table.home, None, may_borrow=False)
    for row, path in zip(np.flatnonzero(ids >= 0).tolist(), index.paths(ids[ids >= 0]), strict=True):
        if path.startswith(os.path.join(table.home.absolute(), "")):  # another split may have the same names
            paths[row] = path
    return list(map(_key, paths))


class _Metadata:
    """Its rows count through all the tables."""

    def __init__(self, tables: dict[NamedImages, dict[str, str]], search: TargetSearch) -> None:
        self._tables, self._search = tables, search
        self._kinds = {name: kind for kinds in tables.values() for name, kind in kinds.items()}
        columns = {name for table in tables for name in table.names if self._kinds.get(name) != "objects"}
        self.names = field_names(self._kinds.items(), columns)
        self._rows = [(table, row) for table in tables for row in range(len(table.files))]
        index = ImageIndex(search.top)
        images = [path for table in tables for path in _images_of(table, index)]
        self._row_of: dict[str, int] = {}
        self._repeated: dict[int, str] = {}
        for at, (table, row) in enumerate(self._rows):
            if (first := self._row_of.setdefault(images[at], at)) != at:
                self._repeated[first] = f"{table.files[row]} is named again in {table.where(row)}. Join its rows."
        self._files = {name: self._files_of(name) for name, kind in self._kinds.items() if kind != "objects"}

    def hidden(self) -> list[Path]:
        """The files that are only ever named as a target, or their folder where it holds nothing else."""
        named = {_key(path) for paths, _ in self._files.values() for path in paths} - self._row_of.keys()
        hidden: list[Path] = []
        for folder in self._search.folders if named else ():
            names, start = [*folder.images.sorted_names(), *folder.others], _key(str(folder.path)) + os.sep
            own = [name for name in names if start + unicodedata.normalize("NFC", name) in named]
            hidden += [folder.path] if own == names != [] and not folder.folders else map(folder.path.joinpath, own)
        return hidden

    def attach(self, split: OpenedSplit) -> dict[str, SpatialField]:
        paths, fields = split.paths, {}
        rows = np.array([self._row_of.get(_key(path), -1) for path in paths], np.int64)
        tables = list(dict.fromkeys(self._rows[row][0] for row in rows.tolist() if row >= 0))
        for column, name in self.names.items():
            if not (first := next((table for table in tables if column in self._tables[table]), None)):
                continue
            problems = {
                at: self._repeated.get(row) or f"{first.path} has no row for {paths[at]}, so it has no {name}."
                for at, row in enumerate(rows.tolist())
                if row < 0 or row in self._repeated
            }
            text = f"the column {column!r} of {first.path}"
            if self._kinds[column] == "objects":
                fields[name], text = self._objects_field(column, rows, problems, split, text)
            elif field := self._map_field(column, rows, problems, split):
                fields[name] = field
            self._search.selection.account.field_from(name, text, split=split.name)
        return fields

    def _files_of(self, column: str) -> tuple[list[str], dict[int, str]]:
        paths, problems = list[str](), dict[int, str]()
        for table in self._tables:
            rows = range(len(table.files))
            if column in table.names:
                blobs, own = named_files(table, column, None)
            else:
                blobs, own = None, {row: f"There is no {column} in {table.where(row)}." for row in rows}
            problems |= {len(paths) + row: problem for row, problem in own.items()}
            paths += [blobs.path(row) if blobs else "" for row in rows]
        return paths, problems

    def _map_field(
        self, column: str, rows: Integers, problems: dict[int, str], split: OpenedSplit
    ) -> SpatialField | None:
        """Every split reads from one list of all the files, so that their masks get one rule."""
        paths, known = self._files[column]
        kept = np.delete(np.arange(len(paths)), list(known))
        blobs = ListedFiles([paths[at] for at in kept.tolist()], f"{column} in {self._search.top.path.absolute()}")
        problems = {at: known[row] for at, row in enumerate(rows.tolist()) if row in known} | problems
        files = partial(MapFiles, blobs, problems, kept.searchsorted(rows))
        options = self._search.options
        ignore = IGNORE if options.ignore is None else options.ignore
        reading = {"mapping": options.mapping, "classes": class_names(options.segmentation_classes), "ignore": ignore}
        maker = MapMaker(self._kinds[column], {"": files}, self._search.selection, split.source.exif_rotate, **reading)
        return maker.field("", split.source)

    def _objects_field(
        self, column: str, rows: Integers, problems: dict[int, str], split: OpenedSplit, origin: str
    ) -> tuple[SpatialField, str]:
        def where(at: int) -> str:
            table, row = self._rows[int(rows[at])]
            return table.where(row)

        whole, search = self._objects[column], self._search
        part = ObjectPart(whole.take(np.where(rows < 0, len(self._rows), rows)), where)
        given = search.classes if split.source.annotations.labels is None else None
        classes = given or object_classes([part])
        return objects_field([part], classes, split.source, origin, search.options.box_format, problems)

    @cached_property
    def _objects(self) -> dict[str, ObjectRows]:
        """With an empty row at the end, for the images that have none."""

        def cells(column: str) -> Iterator[Any]:
            for table, kinds in self._tables.items():
                yield from table.cells(column) if column in kinds else [None] * len(table.files)
            yield None

        return {name: read_objects(cells(name)) for name, kind in self._kinds.items() if kind == "objects"}
