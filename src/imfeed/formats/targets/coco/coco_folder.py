"""The annotated layout COCO: the JSON files of a folder, and the images that they list."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from imfeed.core.errors import warn
from imfeed.core.ndarrays import Integers
from imfeed.data.annotations import Annotations
from imfeed.data.sources.blobs import Blobs
from imfeed.data.sources.file_blobs import ListedFiles
from imfeed.data.split_names import split_in, split_of_folder
from imfeed.formats.clutter import OUTPUT_FOLDERS
from imfeed.formats.descriptions.image_index import AMBIGUOUS, ImageIndex
from imfeed.formats.targets.coco.coco_choice import CocoChoice, MatchedFile, opened_files
from imfeed.formats.targets.coco.coco_fields import CocoFields
from imfeed.formats.targets.coco.coco_file import CocoFile, is_json, look_at
from imfeed.formats.targets.contract import FoundTargets, OpenedSplit, TargetFields, TargetSearch
from imfeed.formats.targets.pruning import without

_USUAL_NAME = re.compile(r"(?i)coco|instances|annotations|captions|keypoints|^(train|val|test|labels|result)\D*\.json")
_HAS_PNGS = re.compile("panoptic_|^stuff_")
_MOST_LOOKED_AT = 32
"""More JSON files of other kinds than this belong to single images or classes."""


def find(search: TargetSearch) -> FoundTargets | None:
    if not (paths := list(_coco_files(search))):
        return None
    selection = search.selection
    files = opened_files(paths, selection, search.options)
    stems = tuple(path.stem for path in paths if _HAS_PNGS.search(path.name))
    hidden = [folder.path for folder in search.folders[1:] if folder.name.startswith(stems)]
    selection.account.leave_out(hidden, "the PNG files of COCO's panoptic or stuff annotations")
    # Their colours number segments and not classes, so no later layout may take them for masks.
    only_hidden = FoundTargets((), lambda _: {}, hidden) if hidden else None
    if not any(file.has_objects or file.has_captions for file in files):
        return only_hidden
    selection.require_all_splits()
    index = ImageIndex(without(search.top, hidden))
    choice = CocoChoice(_listings(files, index, search), selection)
    if not (choice.objects or choice.captions):
        return only_hidden
    fields = CocoFields(choice, search.options, search.classes, selection.account)

    def attach(split: OpenedSplit) -> TargetFields:
        images = index.ids_of(split.blobs.groups) if split.blobs.groups else _numbers_of(split.paths, index)
        serving = [each for each in choice.used if (each.rows_of(images) >= 0).any()]
        if lacking := next((each for each in serving if len(each.found) < len(each.images)), None):
            _warn_of_missing(lacking)
        return fields.of(split.name, split.source, images)

    members = _splits_by_files(choice.objects + choice.captions, index, search)
    splits = {split: partial(_listed, index, images, search.top.path, split) for split, images in members.items()}
    return FoundTargets(fields.names, attach, hidden, splits or None)


def _coco_files(search: TargetSearch) -> Iterator[Path]:
    """Those with usual names and near the top are looked at first."""
    depth, misses, named = len(search.top.path.parts), 0, []
    for folder in search.folders:
        if folder.others and OUTPUT_FOLDERS.isdisjoint(folder.path.parts[depth:]):
            names = [name for name in folder.others if name.endswith(("json", "JSON", "Json")) and is_json(name)]
            if len(names) > _MOST_LOOKED_AT:
                names = list(filter(_USUAL_NAME.search, names))
            named += [(not _USUAL_NAME.search(name), len(folder.path.parts), folder.path / name) for name in names]
    for *_, path in sorted(named):
        if look_at(path):
            yield path
        elif (misses := misses + 1) > _MOST_LOOKED_AT:
            return


def _split_of(parts: Sequence[str]) -> str | None:
    """From the name of the top folder and of those below it. `coco_val` counts, but not as the top's name."""
    return next(filter(None, map(split_in, reversed(parts[1:]))), None) or split_of_folder(parts[0])


def _listings(files: Sequence[CocoFile], index: ImageIndex, search: TargetSearch) -> list[MatchedFile]:
    """Files that find none of their images are left out, with a warning."""
    index.splits = [_split_of(parts[index.depth - 1 :] or [""]) for parts in index.parts]

    def matched(file: CocoFile, may_borrow: bool) -> MatchedFile:
        home = file.path.parent
        by_name, by_folder = split_in(file.path.stem), _split_of(home.parts[index.depth - 1 :] or [""])
        images = np.empty(0, np.int64)
        for names in filter(None, file.spellings()):
            if (images := index.match(names, home, by_folder or by_name, may_borrow=may_borrow)).max() >= 0:
                break
        return MatchedFile(file, images, by_name or by_folder)

    listings = [matched(file, False) for file in files]
    for place, listing in enumerate(listings):
        if not len(listing.found):
            # A validation set may be carved out of train/, but it does not consist of the training images.
            borrowing = matched(listing.file, True)
            others = (replace(each, split=None) for each in listings if each.split not in (None, listing.split))
            listings[place] = listing if any(map(borrowing.overlaps, others)) else borrowing
    index.forget_names()
    lost = [each for each in listings if not len(each.found)]
    search.selection.account.leave_out([each.file.path for each in lost], "none of its images are here")
    if lost := [each for each in lost if len(each.images) and (each.file.has_objects or each.file.has_captions)]:
        _warn_of_missing(lost[0])
    return [each for each in listings if len(each.found)]


def _warn_of_missing(listing: MatchedFile) -> None:
    rows = np.flatnonzero(listing.images < 0)
    name = listing.file.texts("names")[int(rows[0])].decode()
    fault = "fit several files" if listing.images[rows[0]] == AMBIGUOUS else "are not there"
    warn(
        f"{listing.file.path} lists images that {fault}, and their annotations are left out: {name!r} ({len(rows):,} "
        f"of {len(listing.images):,}). If they lie elsewhere, load that file by its path, with image_folder=."
    )


def _splits_by_files(listings: Sequence[MatchedFile], index: ImageIndex, search: TargetSearch) -> dict[str, Integers]:
    """Empty unless the files of several splits list images that the names of folders would put into one."""
    listed: dict[str, Integers] = {}
    for each in listings:
        if each.split:
            listed[each.split] = np.concatenate([listed.get(each.split, each.found[:0]), each.found])
    by_folder = [
        next(filter(None, map(split_of_folder, reversed(parts[index.depth :]))), None) for parts in index.parts
    ]
    homes = [{by_folder[at] for at in np.unique(index.folders_of(own)).tolist()} for own in listed.values()]
    if sum(map(len, homes)) == len(set().union(*homes)):
        return {}
    search.selection.account.splits_from(", ".join(each.file.path.name for each in listings if each.split))
    members = {split: np.unique(images) for split, images in listed.items()}
    rest = np.setdiff1d(np.arange(len(index)), np.concatenate(list(members.values())))
    splits = np.array([split or "" for split in index.splits])[index.folders_of(rest)]
    members |= {split: rest[splits == split] for split in sorted({*splits.tolist()} - {"", *members})}
    if len(rest := rest[np.isin(splits, ["", *listed])]):
        warn(
            f"Images that no split's COCO file lists are left out: {next(index.paths(rest[:1]))} ({len(rest):,} in "
            'all). To read the folders without such files, pass format="images".'
        )
    return members


def _listed(index: ImageIndex, images: Integers, top: Path, split: str) -> tuple[Blobs, Annotations]:
    return ListedFiles(index.paths(images), f"{top.absolute()} ({split}, as listed)"), Annotations()


def _numbers_of(paths: Sequence[str], index: ImageIndex) -> Integers:
    numbers = {path: number for number, path in enumerate(index.paths(np.arange(len(index))))}
    return np.array([numbers.get(path, -1) for path in paths], np.int64)
