"""The splits of a folder of images, with what the files that describe them add."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from imfeed.core.errors import DataError, warn
from imfeed.core.ndarrays import Array, Integers
from imfeed.data.annotations import Annotations
from imfeed.data.field import BUILT_IN
from imfeed.data.sources.blobs import Blobs
from imfeed.data.sources.encoded import SplitOpeners
from imfeed.data.sources.file_blobs import FileGroup, ListedFiles
from imfeed.data.split_names import split_of_folder
from imfeed.formats.clutter import PROGRAM_OUTPUT
from imfeed.formats.descriptions.candidate_files import PREDICTIONS, Candidate, candidates_in
from imfeed.formats.descriptions.choosing import Chooser, Description
from imfeed.formats.descriptions.described_labels import DescribedLabels, rows_for
from imfeed.formats.descriptions.folder_reading import FolderReading
from imfeed.formats.descriptions.image_index import ImageIndex
from imfeed.formats.descriptions.known_layouts import layouts_in
from imfeed.formats.folder_tree import Folder
from imfeed.formats.tables.delimited import plain
from imfeed.formats.tables.table import Options
from imfeed.io.storage.compressed import head
from imfeed.io.text import not_text

_LONGEST_NAME = 128


def described(top: Folder, by_names: Callable[[], SplitOpeners], options: Options) -> "DescribedSplits | None":
    """None if no file describes the images. `by_names` reads the folder by the names of its sub-folders alone."""
    (candidates, results), layouts = candidates_in(top), list(layouts_in(top))
    options.selection.account.leave_out(results, PREDICTIONS)
    if not (candidates or layouts):
        return None
    if layouts or any(each.is_declared for each in candidates):
        options.selection.require_all_splits()
    index = ImageIndex(top)
    folders = FolderReading(index, by_names)
    chooser = Chooser(index, folders.labels >= 0, options)
    chooser.choose(layouts, candidates)
    if not (chooser.for_splits or chooser.for_fields):
        return None
    options.selection.require_all_splits()
    _account_for_copies(chooser, candidates, folders.classes, options)
    splits = DescribedSplits(top, chooser, folders, index, options)
    index.forget_names()
    return splits


def _account_for_copies(
    chooser: Chooser, candidates: Sequence[Candidate], classes: Sequence[str], options: Options
) -> None:
    """`train.json` beside `train.txt`, and a list of the class folders' names, say nothing new."""
    account, names = options.selection.account, sorted(map(plain, classes))
    for each in chooser.for_splits:
        if (copy := each.path.with_suffix(".json")).is_file():
            account.leave_out(copy, f"{each.path.name} is used instead")
    for path in (each.path for each in candidates if each.path.suffix == ".txt" and not each.is_declared):
        lines = head(path, _LONGEST_NAME * len(names)).decode("latin-1").splitlines() if names else []
        if lines and sorted(filter(None, map(plain, lines))) == names:
            account.leave_out(path, "the names of the class folders")


class DescribedSplits:
    def __init__(
        self, top: Folder, chooser: Chooser, folders: FolderReading, index: ImageIndex, options: Options
    ) -> None:
        self._top, self._folders, self._index, self._options = top, folders, index, options
        self._lists, self._tables = chooser.for_splits, chooser.for_fields
        self._members = self._images_by_split()
        labelling = [each for each in self._tables if each.gives_labels]
        self._labels = DescribedLabels(labelling, self._members, folders, index, options)
        self.give_labels = bool(labelling)
        if not all(map(self.has_folders_images, self._members)) and self._lists:
            options.selection.account.splits_from(", ".join(dict.fromkeys(each.path.name for each in self._lists)))

    def openers(self) -> SplitOpeners:
        return {split: partial(self._open, split) for split in self._members}

    def groups_of(self, split: str) -> list[FileGroup]:
        """All images of the folders that the split has some from."""
        return [self._index.groups[at] for at in np.unique(self._index.folders_of(self._members[split])).tolist()]

    def has_folders_images(self, split: str) -> bool:
        """Whether the names of the folders alone give this split the same images."""
        return self._members[split] is self._folders.ids.get(split)

    def has_folder_labels(self, split: str) -> bool:
        """Whether no table labels any image of this split."""
        return not any(
            np.isin(self._members[split], each.images()).any()
            for each in self._tables
            if self._labels.columns_used(each)
        )

    def _images_by_split(self) -> dict[str, Integers]:
        parts: dict[str, list[Integers]] = {}
        for each in self._lists:
            for split in each.splits:
                parts.setdefault(split, []).append(each.images(split))
        members = {split: ids for split, own in parts.items() if len(ids := np.concatenate(own))}
        is_listed = _among(list(members.values()), len(self._index))
        is_used = is_listed.copy()
        for split, ids in self._folders.ids.items():
            if split not in members:
                if len(rest := ids[~is_listed[ids]]):
                    members[split] = ids if len(rest) == len(ids) else rest
            elif self._fills_folder(split, members[split], is_listed):
                members[split] = ids
            is_used[members.get(split, [])] = True
        # A table with no splits of its own may name images that the folders' names leave out.
        for each in () if self._lists else self._tables:
            for split, ids in self._by_folder_split(each.images()[~is_used[each.images()]]).items():
                members[split], is_used[ids] = np.union1d(members.get(split, ids), ids), True
        self._warn_of_unused(np.flatnonzero(~is_used))
        return members

    def _fills_folder(self, split: str, listed: Integers, is_listed: Array) -> bool:
        """Whether a split keeps its folder's images and their order. A table that only adds labels selects none."""
        ids = self._folders.ids[split]
        if not np.isin(listed, ids, kind="table").all() or is_listed[ids].sum() > len(listed):
            return False
        is_named = all(self._index.splits[place] == split for place in np.unique(self._index.folders_of(ids)).tolist())
        adds_labels = any(split in each.splits and each.gives_labels and not each.split_column for each in self._lists)
        return len(listed) == len(ids) or (is_named and adds_labels and bool((self._folders.labels[ids] < 0).all()))

    def _by_folder_split(self, ids: Integers) -> dict[str, Integers]:
        splits = np.array([split or "train" for split in self._index.splits], object)[self._index.folders_of(ids)]
        return {split: ids[splits == split] for split in set(splits)}

    def _warn_of_unused(self, ids: Integers) -> None:
        folders, left_out = self._index.folders_of(ids), self._options.selection.account.left_out
        paths = {place: Path(self._index.groups[place].folder) for place in np.unique(folders).tolist()}
        masks = list(filter(self._index.are_masks, paths))
        accounted = {path for path, _ in left_out}
        programs = {path for (path, _), reason in left_out.items() if reason == PROGRAM_OUTPUT}
        output = [place for place, path in paths.items() if programs.intersection((path, *path.parents))]
        if unknown := [place for place in masks if accounted.isdisjoint(paths[place].parents)]:
            warn(
                f"Masks are no samples, and are left out: {self._index.groups[unknown[0]].folder}. "
                'To read them as images, pass format="images".'
            )
        if len(ids := ids[~np.isin(folders, masks + output)]):
            names = " or ".join(dict.fromkeys(each.path.name for each in self._lists or self._tables))
            warn(
                f"Images that {names} does not name are left out: {next(self._index.paths(ids[:1]))} ({len(ids):,} in "
                'all). To read the folders without such files, pass format="images".'
            )

    def _warn_of_joined_splits(self, split: str) -> None:
        """A table that gives no splits does not settle the doubt that `train/` and `test/` among classes raise."""
        named: dict[str | None, str] = {}
        for place in np.unique(self._index.folders_of(self._members[split])).tolist():
            parts = self._index.parts[place][self._index.depth :]
            named.setdefault(next(filter(None, map(split_of_folder, parts)), None), self._index.groups[place].folder)
        named.pop(None, None)
        if len(named) > 1:
            first, second, *_ = named.values()
            warn(
                f"{first} and {second} look like different splits, but are both read into {split!r}. "
                "To keep them apart, load each by its path or with a glob."
            )

    def _open(self, split: str) -> tuple[Blobs, Annotations]:
        ids = self._members[split]
        if not self._lists:
            self._warn_of_joined_splits(split)
        try:
            annotations = self._labels.of(split)
        except DataError as error:
            options = self._options
            is_asked = options.label_key or options.image_key or options.label_type or options.classes
            if (
                is_asked
                or any(each.candidate.is_declared for each in self._tables)
                or (self._folders.labels[ids] >= 0).any()
            ):
                error.args = (
                    f'{error} To read the folders without the files that describe them, pass format="images".',
                )
                raise
            warn(f"The split {split!r} is read without labels. {error}")  # the table may never have been meant for that
            annotations = Annotations()
        columns = self._columns(rows_for(self._tables, ids, len(self._index)), ids, split)
        annotations = Annotations(annotations.labels, annotations.classes, columns, annotations.label_type)
        if self.has_folders_images(split):
            return self._folders.blobs[split], annotations
        return ListedFiles(self._index.paths(ids), f"{self._top.path.absolute()} ({split}, as listed)"), annotations

    def _columns(
        self, parts: Sequence[tuple[Description, Integers, Integers]], ids: Integers, split: str
    ) -> Mapping[str, Array]:
        """Those that all of the split's tables have. An image without a row gets NaN or empty text."""
        columns = {}
        unnamed = np.flatnonzero(~_among([places for _, places, _ in parts], len(ids)))
        for name in parts[0][0].table.names if parts else ():
            if any(name not in each.columns or name in self._labels.columns_used(each) for each, *_ in parts):
                continue
            if where := next(filter(None, (each.table.undecoded(name) for each, *_ in parts)), None):
                warn(f"The column {name!r} is left out. {not_text(where, self._options.selection.text_encoding)}")
                continue
            values = [each.table.column(name)[rows] for each, _, rows in parts]
            if any(each.dtype == object for each in values):
                values = [np.array(each.table.texts(name), object)[rows] for each, _, rows in parts]
            gaps = [
                np.full(
                    len(unnamed),
                    "" if values[0].dtype == object else np.nan,
                    object if values[0].dtype == object else None,
                )
            ]
            order = np.concatenate([*(places for _, places, _ in parts), unnamed]).argsort()
            field = f"table_{name}" if name in BUILT_IN else name
            columns[field] = np.concatenate(values + gaps * bool(len(unnamed)))[order]
            self._options.selection.account.field_from(field, parts[0][0].path.name, split=split)
        if columns and len(unnamed) and not any(self._labels.columns_used(each) for each, *_ in parts):
            warn(
                f"{parts[0][0].path} has no row for {next(self._index.paths(ids[unnamed[:1]]))} ({len(unnamed):,} in "
                f"all). Their columns are empty. For only the images that it names, load {str(parts[0][0].path)!r}."
            )
        return columns


def _among(parts: Sequence[Integers], count: int) -> Array:
    flags = np.zeros(count, bool)
    for each in parts:
        flags[each] = True
    return flags
