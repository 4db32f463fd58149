"""Image files: in one folder, in a folder for each class, or in such folders for each split."""

import hashlib
import inspect
import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from imfeed.core.errors import DataError, warn
from imfeed.data.annotations import Annotations
from imfeed.data.labels import LabelReader, RawLabels, object_array
from imfeed.data.sources.blobs import Blobs
from imfeed.data.sources.encoded import EncodedSource, SplitOpeners, check_decoding, encoded_splits
from imfeed.data.sources.file_blobs import BlobsOf, FileBlobs, FileGroup
from imfeed.data.sources.source import Source
from imfeed.data.split_names import split_in, split_of_folder
from imfeed.formats.descriptions.caption_files import Captions
from imfeed.formats.descriptions.described_splits import described
from imfeed.formats.descriptions.folder_reading import quietly
from imfeed.formats.descriptions.name_labels import checked_pattern, hint_of_labels, labelled_by_name
from imfeed.formats.folder_tree import Folder, unread_images
from imfeed.formats.format import Openers, Selection
from imfeed.formats.images import celeba
from imfeed.formats.images.doubtful_classes import warn_of_class_names, warn_of_doubts
from imfeed.formats.images.folder_layout import Layout, innermost, layout_of, split_folders, unwrapped, warn_of_loose
from imfeed.formats.images.tidying import AS_NAMED, tidied, without_lone_class, without_partners
from imfeed.formats.options import LabelKey
from imfeed.formats.tables.table import checked_options
from imfeed.formats.targets.folder_targets import FolderTargets
from imfeed.formats.targets.target_options import TargetOptions
from imfeed.io.decoding import HEIF_KINDS, kind_of
from imfeed.io.file_names import has_heif_suffix, has_image_suffix


def claims(path: Path, start: bytes) -> bool:
    return kind_of(start) not in (None, *HEIF_KINDS) or has_image_suffix(path.name) or has_heif_suffix(path.name)


def open_splits(
    selection: Selection,
    *,
    image_key: str | None = None,
    label_key: LabelKey = None,
    label_pattern: str | None = None,
    classes: Iterable[str] | None = None,
    label_type: str | None = None,
    channels: int | None = None,
    exif_rotate: bool = True,
    **target_options: Any,
) -> Openers:
    check_decoding(channels, exif_rotate)
    options = checked_options(
        selection, image_key=image_key, label_key=label_key, classes=classes, label_type=label_type
    )
    pattern = None if label_pattern is None else checked_pattern(label_pattern)
    if pattern and label_key is not None:
        raise ValueError("label_key= and label_pattern= both say where the labels are. Leave one out.")
    whole, targets = selection, FolderTargets(selection, TargetOptions(**target_options), options.classes, image_key)
    if targets and targets.top:
        selection = replace(selection, folder=without_lone_class(targets.top))
        options = replace(options, selection=selection)
    top, has_keys = selection.folder, image_key is not None or label_key is not None
    labels = LabelReader(options.classes, label_type)
    plainly = partial(_by_names, selection, LabelReader(None, None))
    tables = None
    if top and (has_keys or not (selection.is_format_chosen or targets.splits)):
        tables = described(top, plainly, replace(options, classes=None, label_type=None) if pattern else options)
    if has_keys and not (tables and (label_key is None or tables.give_labels)):
        option = f"image_key={image_key!r}" if label_key is None else f"label_key={label_key!r}"
        raise TypeError(
            f"{option} chooses a column, but no table in {selection.root} both names the images and has that column. "
            "Check its spelling, or load the table by its path."
        )
    splits = tables.openers() if tables else targets.splits or (plainly() if pattern else _by_names(selection, labels))
    if tables or targets.splits or top is not whole.folder:
        selection.account.earlier_call = AS_NAMED
    if top and (tables or targets.splits):
        _warn_of_unread(top)
    if pattern:
        splits = labelled_by_name(splits, pattern, selection, options.classes, label_type)
    captions = Captions(top, selection) if top else None
    is_undescribed = top and not (tables or targets or pattern or selection.is_format_chosen)
    openers = encoded_splits(splits, channels, exif_rotate, selection.pixel_options)

    def open_split(split: str) -> Source:
        source = openers[split]()
        assert isinstance(source, EncodedSource)
        assert isinstance(source.blobs, FileBlobs)
        groups = tables.groups_of(split) if tables else source.blobs.groups
        if captions and "caption" not in source.annotations.columns and (read := captions.reader(source.blobs, groups)):
            source.computed_columns = {"caption": read}
        elif is_undescribed and source.annotations.labels is None and (hint := hint_of_labels(groups[0])):
            warn(hint)
        if tables and tables.has_folder_labels(split) and not (pattern or options.classes):
            warn_of_class_names(source.annotations.classes or (), selection.root)
        if targets or (tables and tables.has_folders_images(split)):
            source.earlier_annotations = _as_named(whole, labels, split)
        return targets.attached(split, source) if targets else source

    return {split: partial(open_split, split) for split in openers}


# A format's options are read from its signature.
open_splits.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
    [
        *list(inspect.signature(open_splits).parameters.values())[:-1],
        *(each.replace(kind=each.KEYWORD_ONLY) for each in inspect.signature(TargetOptions).parameters.values()),
    ]
)


def _warn_of_unread(folder: Folder) -> None:
    if problem := unread_images((each.path, name) for each in folder.walk() for name in each.others):
        warn(problem)


def _by_names(selection: Selection, labels: LabelReader) -> SplitOpeners:
    """The reading by the names of folders and files alone."""
    if selection.origin in ("file", "list"):
        return {"train": partial(_listed, selection.files)}
    root = unwrapped(selection.image_tree())
    if selection.folder and (official := celeba.splits_of_bare_copy(root)):
        return official
    return splits_of({"train": root}, selection, labels)


def _as_named(selection: Selection, labels: LabelReader, split: str) -> Annotations | None:
    """The labels that earlier releases gave a split. They went by the names of folders alone."""
    earlier = quietly(partial(_by_names, replace(selection, is_format_chosen=True), labels))
    return earlier[split][1] if split in earlier else None


def splits_of(
    roots: Mapping[str, Folder], selection: Selection, labels: LabelReader, blobs_of: BlobsOf = FileBlobs
) -> SplitOpeners:
    """`roots` are unwrapped folders, each under the split that it is if no name within it says otherwise."""
    splits: dict[str, list[Folder]] = {}
    for default, root in roots.items():
        alone = root if selection.folder and blobs_of is FileBlobs else without_partners(root, selection)
        if (tidy := tidied(alone, selection)) is not root:
            root = unwrapped(tidy)
        holder = root if selection.is_format_chosen else innermost(root)
        if inner := split_folders(root):
            warn_of_loose(root, "split")
        elif len(roots) == 1 and (by_name := _split_by_file_names(holder, blobs_of)):
            if holder is not root:
                selection.account.earlier_call = AS_NAMED
            return by_name
        for name, folders in (inner or {split_of_folder(root.name) or default: [root]}).items():
            splits.setdefault(name, []).extend(folders)
    tree = _Tree(splits, selection, labels, blobs_of)
    return {name: partial(tree.open, name) for name in splits}


class _Tree:
    """The splits of one folder, which share a numbering of classes."""

    def __init__(
        self, splits: Mapping[str, list[Folder]], selection: Selection, labels: LabelReader, blobs_of: BlobsOf
    ) -> None:
        self.splits, self._selection, self._labels, self._blobs_of = splits, selection, labels, blobs_of
        self._is_glob = selection.origin == "glob" and blobs_of is FileBlobs  # one that chose archives chose no images
        self._layouts: dict[str, Layout] = {}

    def open(self, split: str) -> tuple[Blobs, Annotations]:
        layout, folder = self._layout(split), self.splits[split][0]
        _warn_of_unread(folder)
        warn_of_doubts(layout, self._selection, self._labels)
        subject = _subject_of_chosen(layout.groups) if self._is_glob else str(folder.path.absolute())
        blobs = self._blobs_of(layout.groups, subject)
        if not layout.classes:
            return blobs, self._labels.read(None)
        names = list(layout.classes)
        known = None if self._labels.classes or self._labels.label_type == "value" else tuple(self._classes())
        if known and (unknown := sorted(set(names) - set(known))):
            raise DataError(
                f"{folder.path} has {len(unknown)} of its classes without images in {self.splits['train'][0].path}: "
                f"{', '.join(map(repr, unknown[:5]))}. Labels are numbered by the training classes. "
                "Rename or remove these folders, or list all classes in classes=."
            )
        counts = [sum(group.count for group in groups) for groups in layout.classes.values()]
        raw = RawLabels(object_array(names), lambda at: f"the folder name {names[at]!r} in {folder.path}", known)
        return blobs, self._labels.read_runs(raw, counts)

    def _layout(self, split: str) -> Layout:
        folder, *others = self.splits[split]
        if others:
            raise DataError(
                f"Both {folder.path} and {others[0].path} stand for the split {split!r}. Load each by path."
            )
        if split not in self._layouts:
            self._layouts[split] = layout_of(folder, keep_all=self._is_glob)
        return self._layouts[split]

    def _classes(self) -> list[str]:
        if "train" in self.splits and (trained := self._layout("train").classes):
            return list(trained)
        self._selection.require_all_splits()
        return sorted({name for split in self.splits for name in self._layout(split).classes})


def _listed(files: Sequence[Path]) -> tuple[Blobs, Annotations]:
    """A group is read in sorted order, so each run of the list that ascends within one folder makes one."""
    descents = itertools.accumulate((a.name > b.name for a, b in itertools.pairwise(files)), initial=0)
    runs = itertools.groupby(zip(files, descents, strict=True), key=lambda pair: (pair[0].parent, pair[1]))
    return _unlabelled([FileGroup.of(folder, [file.name for file, _ in run]) for (folder, _), run in runs])


def _split_by_file_names(folder: Folder, blobs_of: BlobsOf) -> SplitOpeners:
    """`train_1.png` beside `test_1.png` give splits, but only if every name does: a photo may show a bullet train."""
    group = folder.images
    if not split_in(group.names[:256].partition("\0")[0]) or any(map(Folder.has_images, folder.folders.values())):
        return {}
    splits: dict[str, list[str]] = {}
    for name in group.sorted_names():
        if (split := split_in(name)) is None:
            return {}
        splits.setdefault(split, []).append(name)
    groups = {split: FileGroup.of(folder.path, names) for split, names in splits.items() if len(splits) > 1}
    return {split: partial(_unlabelled, [group], blobs_of) for split, group in groups.items()}


def _unlabelled(groups: list[FileGroup], blobs_of: BlobsOf = FileBlobs) -> tuple[Blobs, Annotations]:
    return blobs_of(groups, _subject_of_chosen(groups)), Annotations()


def _subject_of_chosen(groups: list[FileGroup]) -> str:
    """Two choices of files from one folder must not evict each other from the cache."""
    digest = hashlib.sha256(ascii([(group.folder, group.sorted_names()) for group in groups]).encode()).hexdigest()
    return f"{Path(groups[0].folder, groups[0].sorted_names()[0])} and other files ({digest[:8]})"
