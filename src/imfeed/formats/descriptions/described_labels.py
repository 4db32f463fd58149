"""The labels of described images: from their tables, from their folders, or from both where those agree.

Where a list gives each class folder a number, the folders remain the class names and the numbers put them in order.
Images that a table does not label stay, without labels.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from imfeed.core.errors import DataError, warn
from imfeed.core.ndarrays import Array, Integers
from imfeed.core.number_text import is_number
from imfeed.data.annotations import NO_LABEL, Annotations, joined
from imfeed.data.labels import LabelReader, RawLabels, object_array
from imfeed.formats.descriptions.choosing import Description
from imfeed.formats.descriptions.folder_reading import FolderReading
from imfeed.formats.descriptions.image_index import ImageIndex, class_folders
from imfeed.formats.tables.label_columns import LabelColumns, with_flags_as_labels
from imfeed.formats.tables.table import LABEL_NAMES, Options, column_named
from imfeed.io.storage.mapped import FileBytes
from imfeed.io.text import decoded_lines, not_text

_CLASS_LISTS = ("classes.txt", "class_names.txt", "classnames.txt", "labels.txt", "wnids.txt", "synsets.txt")


def rows_for(
    descriptions: Sequence[Description], ids: Integers, count: int
) -> list[tuple[Description, Integers, Integers]]:
    """Each table that names some of these images, with their places among `ids` and its rows for them."""
    found, is_open = [], np.ones(len(ids), bool)
    for each in descriptions:
        row_of = np.full(count, -1)
        row_of[each.images()] = np.flatnonzero(each.ids >= 0)
        if len(places := np.flatnonzero((row_of[ids] >= 0) & is_open)):
            is_open[places] = False
            found.append((each, places, row_of[ids[places]]))
    return found


class DescribedLabels:
    """`members` are the images of each split."""

    def __init__(
        self,
        descriptions: Sequence[Description],
        members: Mapping[str, Integers],
        folders: FolderReading,
        index: ImageIndex,
        options: Options,
    ) -> None:
        self._descriptions = sorted(descriptions, key=lambda each: "train" not in each.splits)
        self._members, self._index = members, index
        tables = [each.table for each in self._descriptions]
        usual = [column_named(LABEL_NAMES, table.names) for table in tables]
        if options.label_key is None and len(set(usual) - {None}) > 1:  # val.csv need not be headed as train.txt is
            for table, name in zip(tables, usual, strict=True):
                if name is not None:
                    table.rename(name, "label")
        self._options = with_flags_as_labels(tables, options)
        self._columns = LabelColumns(tables, tuple, self._options)
        self._folder_classes, self._folder_labels = _folder_labels(members, folders, index)

    def columns_used(self, description: Description) -> list[str]:
        return self._columns.columns_in(description.table) if description in self._descriptions else []

    def of(self, split: str) -> Annotations:
        ids, account = self._members[split], self._options.selection.account
        labelling = [each for each in self._descriptions if self.columns_used(each)]
        parts = rows_for(sorted(labelling, key=lambda each: split not in each.splits), ids, len(self._index))
        for each, *_ in parts:
            if where := next(filter(None, map(each.table.undecoded, self.columns_used(each))), None):
                raise DataError(not_text(where, self._options.selection.text_encoding))
        if parts:
            names = ", ".join(map(repr, self.columns_used(parts[0][0])))
            account.field_from("label", f"{names} in {parts[0][0].path.name}", split=split)
        if self._folder_of_label is not None or not parts:
            return self._by_class_names(ids, parts)
        own = [self._in_tables.of(description.table, rows) for description, _, rows in parts]
        unnamed = np.setdiff1d(np.arange(len(ids)), np.concatenate([places for _, places, _ in parts]))
        whole = joined([*own, Annotations()], [*(len(rows) for *_, rows in parts), len(unnamed)])
        if whole.labels is None or (whole.label_type == "class" and (whole.labels == NO_LABEL).all()):
            return Annotations(classes=self._options.classes)
        self._warn_of_unnamed(ids[unnamed], parts[0][0])
        labels = np.empty_like(whole.labels)
        labels[np.concatenate([*(places for _, places, _ in parts), unnamed])] = whole.labels
        return replace(whole, labels=labels)

    def _by_class_names(self, ids: Integers, parts: list[tuple[Description, Integers, Integers]]) -> Annotations:
        reader = LabelReader(self._options.classes, self._options.label_type)
        names = object_array([*self._folder_classes, None])[self._folder_labels[ids]]
        known, classes = self._folder_of_label or {}, tuple(self._folder_classes)
        for each, places, rows in parts:
            names[places] = object_array(map(known.get, self._texts(each)))[rows]
        if (gaps := np.equal(names, np.array(None))).all():
            return reader.read(None)
        if not self._folders_count:
            first = next(self._index.paths(ids[:1]))
            warn(
                f"{first} and the other images of its split get no labels: no table names them, and their folders are "
                f'not the classes of {self._descriptions[0].path}. To label all by folder, pass format="images".'
            )
            return reader.read(None)
        if parts:
            self._warn_of_unnamed(ids[gaps], parts[0][0])
        if known and all(map(is_number, known)):
            classes = tuple(known[number] for number in sorted(known, key=float))
        where = lambda at: f"the folder name of {next(self._index.paths(ids[[at]]))}"  # noqa: E731
        return reader.read(RawLabels(names, where, None if reader.label_type == "value" else classes))

    def _warn_of_unnamed(self, ids: Integers, description: Description) -> None:
        if len(ids):
            warn(
                f"{description.path} has no label for {next(self._index.paths(ids[:1]))} ({len(ids):,} in all). They "
                f"stay in the split, without labels. For only the images that it names, load {str(description.path)!r}."
            )

    def _texts(self, description: Description) -> list[str]:
        return description.table.texts(self.columns_used(description)[0])

    @cached_property
    def _single(self) -> list[Description]:
        """The tables that have the label in one column."""
        return [each for each in self._descriptions if len(self.columns_used(each)) == 1]

    @cached_property
    def _written(self) -> set[str]:
        return {text for each in self._single for text in set(object_array(self._texts(each))[each.ids >= 0])} - {""}

    @cached_property
    def _pairs(self) -> set[tuple[str, str]]:
        """Each label that a table gives to an image in a class folder, with the name of that folder."""
        pairs: set[tuple[str, int]] = set()
        for each in self._single:
            folders = np.where(each.ids >= 0, self._folder_labels[each.ids], -1)
            pairs.update(zip(self._texts(each), folders.tolist(), strict=True))
        return {(text, self._folder_classes[folder]) for text, folder in pairs if text and folder >= 0}

    def _padded_numbers(self) -> set[tuple[str, str]]:
        """The label 7 stands for the folder `007`, and not for the eighth folder."""
        names = self._folder_classes
        are_padded = len(set(map(len, names))) == 1 and all(map(str.isdecimal, names))
        is_open = are_padded and not self._written <= set(names)
        return {(str(int(name)), name) for name in names} if is_open else set()

    @cached_property
    def _folder_of_label(self) -> dict[str, str] | None:
        """Where the tables only repeat or number the class folders, the folder that each label stands for."""
        pairs = self._pairs or self._padded_numbers()
        known = dict(pairs)
        is_one_to_one = len(pairs) == len(known) == len(set(known.values())) == len(self._folder_classes) > 1
        if not is_one_to_one or self._written - known.keys() or self._options.label_type == "value":
            return None
        if all(text == name for text, name in known.items()) and not all(map(is_number, known)):
            return known
        if not all(text.isdecimal() for text in known):
            return None
        # Numbers that the user asks for, or names with classes=, stay as they are written.
        is_asked = self._options.label_key is not None or not set(self._options.classes or known.values()) >= {
            *known.values()
        }
        return None if is_asked else known

    @cached_property
    def _folders_count(self) -> bool:
        """Whether the folders are classes, as far as the tables tell. `part0` and `part1` are not."""
        if self._folder_of_label is not None or not any(map(self.columns_used, self._descriptions)):
            return True
        return (
            bool(self._single)
            and (not self._pairs or self._written <= set(self._folder_classes))
            and not self._is_other_label
        )

    @property
    def _is_other_label(self) -> bool:
        return self._options.label_key is not None and not self._written <= set(self._folder_classes)

    @cached_property
    def _in_tables(self) -> LabelColumns:
        """Where some images are labelled by their folders, the tables' labels get the numbers of those."""
        options = self._options
        if not (self._folder_classes and self._folders_count) or options.classes or options.label_type == "value":
            return self._columns
        by_name = "class" if self._written <= set(self._folder_classes) else None
        if not by_name and not self._pairs:
            self._warn_of_other_order()
        options = replace(options, classes=tuple(self._folder_classes), label_type=options.label_type or by_name)
        return LabelColumns([each.table for each in self._descriptions], tuple, options)

    def _warn_of_other_order(self) -> None:
        """Nothing confirms that the numbers count the sorted folders, and a list of their names may contradict it."""
        table, classes = self._descriptions[0].path, self._folder_classes
        if self._written and all(map(str.isdecimal, self._written)) and min(map(int, self._written)) == 1:
            warn(
                f"The numbers in {table} are taken to count the sorted class folders from 0, but the lowest is 1. "
                "If they count from 1, correct the table. Otherwise pass the folders' names as classes=."
            )
        for path in filter(Path.is_file, map(table.with_name, _CLASS_LISTS)):
            text = decoded_lines(FileBytes(path).data, path, self._options.selection.text_encoding)
            lines = list(filter(None, map(str.strip, text)))
            if lines != classes and sorted(lines) == classes and all(map(is_number, self._written)):
                warn(
                    f"The numbers in {table} are taken to count the sorted class folders, but {path} has them in "
                    "another order. If that is the right one, pass its lines as classes=. Otherwise pass them sorted."
                )


def _folder_labels(
    members: Mapping[str, Integers], folders: FolderReading, index: ImageIndex
) -> tuple[list[str], Array]:
    """The class folders that the splits' images lie in, and each image's place among them, or -1."""
    names = object_array([None] * len(index.groups))
    for ids in members.values():
        names[index.folders_of(ids)] = object_array([*folders.classes, None])[folders.labels[ids]]
    places = [np.unique(index.folders_of(ids)).tolist() for ids in members.values()]
    is_listed = any(not np.array_equal(ids, folders.ids.get(split, ())) for split, ids in members.items())
    if is_listed and all(len(set(names[own])) == 1 for own in places):
        # Beside masks, or in splits with unusual names, the classes are a level further down.
        for own in places:
            names[own] = class_folders([index.parts[place] for place in own])
    classes = sorted(set(names) - {None})
    numbers = {name: number for number, name in enumerate(classes)}
    return classes, np.repeat([numbers.get(name, -1) for name in names], np.diff(index.starts))
