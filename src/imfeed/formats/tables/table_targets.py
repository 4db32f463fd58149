"""The masks, depth maps, second images and objects that lie in the columns of tables.

File names start from the table's folder, or from `root`. A column keeps its own name if the usual one for its kind
belongs to an earlier column of that kind, or to a column of numbers or text.
"""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache, cached_property, partial
from pathlib import Path

import numpy as np

from imfeed.core.errors import DataError, warn
from imfeed.core.ndarrays import Integers
from imfeed.data.sources.blobs import Blobs
from imfeed.data.sources.file_blobs import ListedFiles
from imfeed.data.sources.source import Source
from imfeed.data.spatial_field import SpatialField
from imfeed.formats.joined_blobs import JoinedBlobs
from imfeed.formats.tables.object_cells import BOX_KEYS, ObjectRows, holds_objects, key_among
from imfeed.formats.tables.table import Options, Share, Table
from imfeed.formats.tables.table_maps import MapFiles, MapMaker
from imfeed.formats.tables.table_objects import ObjectPart, object_classes, objects_field
from imfeed.formats.tables.target_names import field_names, kind_named, may_name_files
from imfeed.io.file_names import has_image_suffix, suffix_of


def target_columns(table: Table) -> dict[str, str]:
    """The kind of each column that gives a field."""
    kinds = dict.fromkeys(table.object_columns, "objects") | {name: kind_named(name) for name in table.image_columns}
    for name in table.names:
        if (
            table.is_text
            and name.lower() in ("objects", "annotations")
            and any(map(holds_objects, table.first_texts(name)))
        ):
            kinds[name] = "objects"
        elif name not in kinds and may_name_files(name) and _names_files(table, name):
            kinds[name] = kind_named(name)
    return kinds


def _names_files(table: Table, name: str) -> bool:
    """A table may also keep the names that its embedded images once had."""
    files = (cell for cell in table.first_texts(name) if has_image_suffix(cell) or suffix_of(cell) == "npy")
    return any(os.path.isfile(path_in(table.home, cell)) for cell in files)


def path_in(home: Path, name: str) -> str:
    """No other folder is searched, since a mask often has the name of its image."""
    return os.path.abspath(os.path.join(home, name.replace("\\", "/").replace("\0", "")))


def named_files(table: Table, name: str, rows: Integers | None) -> tuple[ListedFiles, dict[int, str]]:
    """The files that a column of text names, and the problems by place among the rows."""
    cells, paths, problems = table.texts(name), [], {}
    for at, row in enumerate(range(len(cells)) if rows is None else rows.tolist()):
        paths.append(path_in(table.home, cells[row]))
        if not cells[row]:
            problems[at] = f"There is no {name} in {table.where(row)}."
        elif not os.path.isfile(paths[-1]):
            problems[at] = (
                f"The {name} of {table.where(row)} is {paths[-1]}, which is not there. Fix it, or restore it."
            )
    return ListedFiles(paths, f"{next(iter(paths), name)} and {len(paths):,} others in {table.path}"), problems


class TableTargets:
    """`shares` are the rows of each split."""

    def __init__(self, shares: Mapping[str, Sequence[Share]], options: Options) -> None:
        self._shares, self._options = shares, options
        self.kinds_in: Callable[[Table], dict[str, str]] = cache(target_columns)
        self._objects: Callable[[Table, str], ObjectRows] = cache(lambda table, name: table.objects(name))
        self._files: Callable[[str, str], MapFiles] = cache(partial(_read_files, shares))
        self.used: set[str] = set()
        """The columns that have given a field."""

    def fields(self, split: str, source: Source, columns: Collection[str]) -> dict[str, SpatialField]:
        """`columns` are the names that the split's other fields have."""
        kinds, account, fields = self._kinds[split], self._options.selection.account, {}
        first = self._shares[split][0].table.path
        if self._options.box_format and not any("objects" in each.values() for each in self._kinds.values()):
            raise TypeError(f"box_format= is for a table with a column of objects, but {first} has none. Leave it out.")
        if self._options.selection.files and "objects" not in kinds.values():  # `from_table` has its own warning
            self._warn_of_bare_boxes(self._shares[split][0].table)
        for column, name in field_names(kinds.items(), columns).items():
            text = f"the column {column!r} of {first.name}"
            if kinds[column] == "objects":
                origin = f"the column {column!r} of {first}{' and others' * (len(self._shares[split]) > 1)}"
                parts, classes = self._parts(split, column), self._classes(column, source)
                fields[name], text = objects_field(parts, classes, source, origin, self._options.box_format)
            elif field := self._makers[column].field(split, source):
                fields[name] = field
            else:
                continue
            account.field_from(name, text, split=split)
            self.used.add(column)
        return fields

    def _warn_of_bare_boxes(self, table: Table) -> None:
        if (name := key_among(BOX_KEYS, table.lists)) and not (self._options.label_key or self._options.label_type):
            warn(
                f"The column {name!r} of {table.path} is not read, since objects need their boxes and classes in one "
                "column of dicts. Add it with imfeed.fields.Objects, or choose labels with label_key=."
            )

    @cached_property
    def _kinds(self) -> dict[str, dict[str, str]]:
        """For each split, the columns that all its tables have."""
        kinds = {}
        for split, shares in self._shares.items():
            tables = [share.table for share in shares]
            shared = set.intersection(*({*table.names, *self.kinds_in(table)} for table in tables))
            kinds[split] = {
                name: kind for each in tables for name, kind in self.kinds_in(each).items() if name in shared
            }
        return kinds

    def _having(self, column: str) -> list[str]:
        return [split for split, kinds in self._kinds.items() if column in kinds]

    @cached_property
    def _makers(self) -> dict[str, MapMaker]:
        options, every = self._options, {name: kind for each in self._kinds.values() for name, kind in each.items()}
        files = {name: {split: partial(self._files, split, name) for split in self._having(name)} for name in every}
        return {name: MapMaker(every[name], files[name], options.selection, options.exif_rotate) for name in every}

    def _parts(self, split: str, column: str) -> list[ObjectPart]:
        parts = []
        for table, rows, _ in self._shares[split]:
            whole = self._objects(table, column)
            own = np.arange(len(whole.table)) if rows is None else rows
            parts.append(ObjectPart(whole.take(own), partial(_where, table, own), table.object_classes(column)))
        return parts

    def _classes(self, column: str, source: Source) -> tuple[str, ...] | None:
        """`classes=` names the labels where there are any."""
        if self._options.classes and source.annotations.labels is None:
            return self._options.classes
        self._options.selection.require_all_splits()
        every = []
        for split in self._having(column):
            try:
                every += self._parts(split, column)
            except DataError:  # a broken split must not block the others
                continue
        return object_classes(every)


def _where(table: Table, rows: Integers, at: int) -> str:
    return table.where(int(rows[at]))


def _read_files(shares: Mapping[str, Sequence[Share]], split: str, column: str) -> MapFiles:
    parts: list[Blobs] = []
    problems: dict[int, str] = {}
    for table, rows, _ in shares[split]:
        is_embedded = column in table.image_columns
        blobs, own = table.files_in(column, rows) if is_embedded else named_files(table, column, rows)
        start = sum(map(len, parts))
        problems |= {start + at: problem for at, problem in own.items()}
        parts.append(blobs)
    return MapFiles(parts[0] if len(parts) == 1 else JoinedBlobs(parts), problems)
