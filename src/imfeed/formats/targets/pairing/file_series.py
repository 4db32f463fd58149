"""Groups the images of a tree into series: the files of one folder whose names carry the same role words."""

import os
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from typing import TypeAlias

from imfeed.data.sources.file_blobs import FileGroup
from imfeed.data.spatial.stem_matching import matched_by_stem
from imfeed.formats.clutter import OUTPUT_FOLDERS
from imfeed.formats.folder_tree import Folder
from imfeed.formats.targets.pairing.role_words import Mark, Vocabulary, Wording, is_suffix, spaced
from imfeed.io.file_names import without_suffix

NamePairs: TypeAlias = list[tuple[str, str]]
"""The name of an image, and that of its partner. Either may occur several times."""
_ByKey: TypeAlias = dict[object, list[str]]


class FileSeries:
    """`parts` are the names of the folders below the top. `own` are the role words in the names of the files."""

    def __init__(
        self,
        folder: Folder,
        files: FileGroup,
        parts: Sequence[tuple[str, Wording]],
        own: tuple[Mark, ...],
        vocabulary: Vocabulary,
    ) -> None:
        self.folder, self.files, self.own, self._vocabulary = folder, files, own, vocabulary
        self.parts, self.wordings = tuple(name for name, _ in parts), [wording for _, wording in parts]
        self.marks = Counter([*(mark for each in self.wordings for mark in each.marks), *own])
        self.place = tuple(sorted(word for each in self.wordings for word in each.rest))
        """What is left of the path without role words. It is the same for `train/images` and `masks/train`."""
        self.rough_place = frozenset(w for each in self.wordings for w in (each.splits if each.marks else each.rest))
        """Likewise, without the other words of a name such as `LR_bicubic`."""

    @cached_property
    def names(self) -> list[str]:
        return self.files.sorted_names()

    def path(self, name: str | None = None) -> str:
        return f"{self.files.folder}{os.sep}{name or self.names[0]}"

    def told_from(self, other: "FileSeries") -> str | None:
        """The folder or the word by which `pairs=` tells these files from the others."""
        own = [mark.word for mark in self.own if mark not in other.own]
        return next(reversed([part for part in self.parts if part not in other.parts] or own), None)

    def matched(self, partners: "FileSeries", *, loosely: bool) -> NamePairs:
        """By their stems, or else without role words, whichever pairs more."""
        pairs = _joined(self._by_stem, partners._by_stem)
        if len(pairs) < min(len(self.names), len(partners.names)) or partners.own != self.own:
            bare = _joined(self._by_words, partners._by_words)
            if len(bare) < len(partners.names):
                taken = {name for _, name in bare}
                bare += [pair for pair in _joined(self._by_words, partners._by_start) if pair[1] not in taken]
            pairs = max(pairs, bare, key=lambda each: (len({name for name, _ in each}), -len(each)))
        if loosely and not pairs and self.folder is not partners.folder:
            ids = matched_by_stem(self.names, partners.names, "segmentation").ids.tolist()
            pairs = [(name, partners.names[at]) for name, at in zip(self.names, ids, strict=True) if at >= 0]
        return pairs

    @cached_property
    def _by_stem(self) -> _ByKey:
        return self._keyed(str)

    @cached_property
    def _by_words(self) -> _ByKey:
        """A name such as `mask.png` has no other words, and then its folder must say whose it is."""
        return self._keyed(lambda stem: self._vocabulary.wording(stem).rest or (self.place,))

    @cached_property
    def _by_start(self) -> _ByKey:
        return self._keyed(self._vocabulary.before_mark)

    def _keyed(self, key_of: Callable[[str], object]) -> _ByKey:
        keyed: _ByKey = {}
        for name in self.names:
            keyed.setdefault(key_of(unicodedata.normalize("NFC", without_suffix(name))), []).append(name)
        return keyed


def _joined(images: _ByKey, partners: _ByKey) -> NamePairs:
    shared = (key for key in min(images, partners, key=len) if key in images and key in partners)
    return [(image, partner) for key in shared for image in images[key] for partner in partners[key]]


def series_in(top: Folder, stated: Mapping[str, str]) -> list[FileSeries]:
    """Empty, and quick, where no name hints at pairs. A stated name is a folder's if any folder has it."""
    holders = [(folder, parts) for folder, parts in _walked(top, ()) if folder.images.count]
    folder_names = {part for _, parts in holders for part in parts}
    texts = [f" {spaced(name)} " for name in folder_names] if stated else []
    of_folders = {k: name for k, name in stated.items() if any(f" {spaced(name)} " in text for text in texts)}
    of_folders = {key: name for key, name in of_folders.items() if not is_suffix(name)}
    in_folders = Vocabulary(of_folders)
    in_files = Vocabulary({key: name for key, name in stated.items() if key not in of_folders})
    are_marked = [in_files.files_hint_at_pairs(folder.images.names) for folder, _ in holders]
    if not (any(are_marked) or any(map(in_folders.folder_hints_at_pairs, folder_names))):
        return []
    wording, marks_of, vocabulary = cache(in_folders.folder_wording), cache(in_files.file_marks), Vocabulary(stated)
    found = []
    for (folder, parts), is_marked in zip(holders, are_marked, strict=True):
        worded, names = [(part, wording(part)) for part in parts], folder.images.names
        forms = in_files.without_numbers(names).split("\0") if is_marked else []
        kinds = {marks_of(form) for form in set(forms)} or {()}
        if len(kinds) == 1:
            found.append(FileSeries(folder, folder.images, worded, kinds.pop(), vocabulary))
            continue
        by_marks: dict[tuple[Mark, ...], list[str]] = {marks: [] for marks in sorted(kinds)}
        for name, form in zip(names.split("\0"), forms, strict=True):
            by_marks[marks_of(form)].append(name)
        groups = {marks: FileGroup.of(folder.path, own) for marks, own in by_marks.items()}
        found += [FileSeries(folder, group, worded, marks, vocabulary) for marks, group in groups.items()]
    return found


def _walked(folder: Folder, parts: tuple[str, ...]) -> Iterator[tuple[Folder, tuple[str, ...]]]:
    yield folder, parts
    for name, below in folder.folders.items():
        if parts or name not in OUTPUT_FOLDERS:
            yield from _walked(below, (*parts, name))
