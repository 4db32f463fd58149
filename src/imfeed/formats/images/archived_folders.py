"""Folders of images inside zip and tar archives, read as if they had been unpacked.

A single top folder is no class. Where no folder names a split, the archive's name does, so `ILSVRC2012_img_val.tar` is
`valid`. Archives without folders inside are classes by their own names, or by those of the folders that they lie in. A
name that occurs in two archives of one split is an error.
"""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from imfeed.core.errors import DataError, warn
from imfeed.data.annotations import Annotations, joined
from imfeed.data.labels import LabelReader
from imfeed.data.sources.blobs import Blobs
from imfeed.data.sources.encoded import SplitOpeners, check_decoding, encoded_splits
from imfeed.data.sources.file_blobs import FileGroup
from imfeed.data.split_names import split_in, split_of_folder
from imfeed.formats.archives import tars, zips
from imfeed.formats.archives.archive_bytes import open_all
from imfeed.formats.archives.image_members import contents_of
from imfeed.formats.archives.member_index import subject_of
from imfeed.formats.archives.members import MemberBlobs, encoded_name
from imfeed.formats.folder_tree import Folder
from imfeed.formats.format import Openers, Selection
from imfeed.formats.images import celeba
from imfeed.formats.images.folder_layout import only_child, unwrapped
from imfeed.formats.images.image_folders import splits_of
from imfeed.formats.shards import series_of
from imfeed.io.storage.name_table import Names


def claims(path: Path, start: bytes) -> bool:
    return zips.claims(path, start) or tars.claims(path, start)


def open_splits(
    selection: Selection,
    *,
    classes: Iterable[str] | None = None,
    label_type: str | None = None,
    channels: int | None = None,
    exif_rotate: bool = True,
) -> Openers:
    check_decoding(channels, exif_rotate)
    labels = LabelReader(classes, label_type)
    contents = _ArchivedImages(selection.files)
    if unread := sorted(set(selection.files) - set(contents.files)):
        selection.account.leave_out(unread, "an archive without images")
    if contents.annotations and not selection.is_format_chosen:
        warn(
            f"Annotations inside an archive are not read, such as {contents.annotations[0]}. For those, unpack it and "
            'load the folder. To do without them, pass format="archive".'
        )
    by_split: dict[str, list[Path]] = {}
    for file in contents.files:
        named = split_in(file.name) if selection.origin == "list" else selection.split_of(file)
        by_split.setdefault(named or "train", []).append(file)
    roots = {split: contents.tree(files, by_folder=selection.origin != "list") for split, files in by_split.items()}
    if len(contents.files) == 1:
        ((split, root),) = roots.items()
        split = split_of_folder(root.name) or split
        if (child := only_child(root)) and child.images.count and not split_in(child.name):
            selection.require_all_splits()  # beside the archives of other splits, it may be a class
        roots = {split: only_child(root) or root}  # it is the folder that was packed, and no class
    elif all(len(files) == 1 and _wraps_images(roots[split]) for split, files in by_split.items()):
        roots = {split: only_child(root) or root for split, root in roots.items()}
    roots = {split: unwrapped(root) for split, root in roots.items()}
    official = celeba.splits_of_bare_copy(next(iter(roots.values())), contents.blobs) if len(roots) == 1 else {}
    splits = official or splits_of(roots, selection, labels, contents.blobs)
    if selection.origin == "list":
        splits = {"train": partial(contents.in_order, splits)}
    if "train" in splits and contents.tables:
        splits = {**splits, "train": partial(_warning_of_table, splits["train"], contents.tables[0])}
    if "valid" in splits and (devkit := next((file for file in unread if "devkit" in file.name.lower()), None)):
        splits = {**splits, "valid": partial(_warning_of_devkit, splits["valid"], devkit)}
    return encoded_splits(splits, channels, exif_rotate, selection.pixel_options)


def _warning_of_table(open_split: Callable[[], tuple[Blobs, Annotations]], table: str) -> tuple[Blobs, Annotations]:
    blobs, annotations = open_split()
    if annotations.labels is None:
        warn(f"The images have no labels, since {table} is not read. Unpack the archive, and load that table.")
    return blobs, annotations


def _warning_of_devkit(open_split: Callable[[], tuple[Blobs, Annotations]], devkit: Path) -> tuple[Blobs, Annotations]:
    blobs, annotations = open_split()
    if annotations.labels is None:
        warn(f"The validation images have no labels, since {devkit} is not read. Unpack it and the images.")
    return blobs, annotations


def _wraps_images(root: Folder) -> bool:
    return bool((only_child(root) or root).images.count)


class _ArchivedImages:
    """The images of some archives, each under the path that it has in a tree."""

    def __init__(self, files: Sequence[Path]) -> None:
        if len(set(files)) < len(files):
            raise ValueError("An archive is named twice. To repeat its samples, use imfeed.concat.")
        contents = {file: contents_of(file) for file in files}
        self._images = {file: each for file, each in contents.items() if each.names}
        if not self._images:
            others = contents[files[0]].others
            held = f"It holds {', '.join(others)}{', ...' * (len(others) > 4)}" if others else "It is empty"
            raise DataError(f"{files[0]} holds no image files. {held}. To read data of another kind, unpack it.")
        self.files = list(self._images)
        self.tables = [f"{name} in {file}" for file in files for name in contents[file].tables]
        self.annotations = [f"{name} in {file}" for file in files for name in contents[file].annotations]
        if nested := [f"{name} in {file}" for file in files for name in contents[file].archives]:
            warn(f"Archives inside an archive are left out, such as {nested[0]}. Unpack it.")
        self._archives = open_all(self.files)
        counts = [len(each.names) for each in self._images.values()]
        self._names = [name for each in self._images.values() for name in each.names]
        self._rows = np.concatenate([each.rows for each in self._images.values()])
        self._rows[:, 0] = np.repeat(np.arange(len(counts)), counts)
        self._firsts = dict(zip(self.files, np.cumsum([0, *counts]).tolist(), strict=False))
        self._places: dict[str, int] = {}

    def tree(self, files: Sequence[Path], *, by_folder: bool) -> Folder:
        """As if all were unpacked into one folder. Loose images go into one named as their archive or its folder."""
        root = files[0].absolute() if len(files) == 1 else Path(subject_of(files))
        stems = [tars.stem_of(file) for file in files]
        are_parts = len({series_of(stem) for stem in stems}) == 1 and not tars.WORDNET_ID.fullmatch(stems[0])
        homes: list[tuple[str, ...]] = [() if are_parts else (stem,) for stem in stems]
        if by_folder and len({file.parent for file in files}) > 1:
            shared = os.path.commonpath(files)
            homes = [file.parent.relative_to(shared).parts or home for file, home in zip(files, homes, strict=True)]
        paths, top = [], str(root)
        for file, home in zip(files, homes, strict=True):
            names = self._images[file].names
            own = () if len(files) == 1 or any("/" in name for name in names) else home
            for place, name in enumerate(names, self._firsts[file]):
                paths.append((*own, *name.split("/")))
                if (first := self._places.setdefault(os.sep.join((top, *paths[-1])), place)) != place:
                    raise DataError(
                        f"Both {self.files[self._rows[first, 0]]} and {file} hold {name}. Open one of them, "
                        'or pass format="webdataset" if they are shards.'
                    )
        return Folder.of_images(root, paths, name=stems[0] if len(files) == 1 else None)

    def blobs(self, groups: Sequence[FileGroup], subject: str) -> MemberBlobs:
        places = [self._places[f"{group.folder}{os.sep}{name}"] for group in groups for name in group.sorted_names()]
        names = Names.of(encoded_name(self._names[place]) for place in places)
        return MemberBlobs(self._archives, names, self._rows[places], subject)

    def in_order(self, splits: SplitOpeners) -> tuple[Blobs, Annotations]:
        """All as one split, archive after archive."""
        names: list[bytes] = []
        rows, parts, seen = [], [], set[int]()
        for blobs, annotations in (open_split() for open_split in splits.values()):
            assert isinstance(blobs, MemberBlobs)
            holders = set(blobs.rows[:, 0].tolist())
            if shared := holders & seen:
                raise DataError(
                    f"{self.files[min(shared)]} holds several splits ({', '.join(splits)}), and a list of files is "
                    "one. Open it by its path."
                )
            seen |= holders
            names += map(blobs.name, range(len(blobs)))
            rows.append(blobs.rows)
            parts.append(annotations)
        order = np.concatenate(rows)[:, 0].argsort(kind="stable")
        ordered = Names.of(names[at] for at in order.tolist())
        blobs = MemberBlobs(self._archives, ordered, np.concatenate(rows)[order], subject_of(self.files))
        whole = joined(parts, list(map(len, rows)))
        return blobs, whole if whole.labels is None else replace(whole, labels=whole.labels[order])
