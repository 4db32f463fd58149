"""Finds each image's own file of annotations: beside it, or at the same place in a folder such as `labels`."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np

from imfeed.core.errors import warn
from imfeed.core.ndarrays import Integers, spread
from imfeed.data.split_names import split_in, words
from imfeed.formats.account import Account
from imfeed.formats.clutter import is_clutter
from imfeed.formats.folder_tree import Folder
from imfeed.formats.targets.pairing.role_words import names_images
from imfeed.io.storage.compressed import head

FolderAt: TypeAlias = Callable[[Path], Folder | None]
"""The folder at a path, if it exists and may be read."""

_names_labels = re.compile(r"labels?|annot(ation)?s?|annos?|anns?|xmls?|txts?|b?boxes|voc|yolo").fullmatch
_PROBES, _MOST_PROBES = 8, 512


def within(folders: Iterable[Folder]) -> FolderAt:
    by_path = {os.path.abspath(folder.path): folder for folder in folders}
    return lambda path: by_path.get(os.path.abspath(path))


def has_files(folders: Iterable[Folder], suffix: str) -> bool:
    return any(name.lower().endswith(f".{suffix}") for folder in folders for name in folder.others)


def image_paths(folder: Folder) -> list[str]:
    return [f"{folder.images.folder}{os.sep}{name}" for name in folder.images.sorted_names()]


class LabelIndex:
    """The files with this suffix that are named as the images directly in these folders. False if there are none."""

    def __init__(self, images: Iterable[Folder], suffix: str, folder_at: FolderAt) -> None:
        self._suffix = suffix
        self.pairs: list[tuple[Folder, Folder]] = []
        """Each folder of images that has such files, with the folder that holds them."""
        self.files: list[str] = []
        self._numbers: dict[str, dict[str, int]] = {}
        self._unmatched: dict[Path, set[str]] = {}
        for folder in (each for each in images if each.images.count):
            for holder in _holders(folder, folder_at):
                if self._match(folder, holder):
                    break

    def __len__(self) -> int:
        return len(self.files)

    def numbers(self, paths: Sequence[str]) -> Integers:
        """For each image, its place in `files`, or their count if it has none."""
        parts = (path.rpartition(os.sep) for path in paths)
        found = (self._numbers.get(folder, {}).get(name, len(self)) for folder, _, name in parts)
        return np.fromiter(found, np.int64, len(paths))

    def covers(self, folder: str) -> bool:
        return folder in self._numbers

    def has_unmatched(self, holder: Path) -> bool:
        return any(not is_clutter(name) for name in self._unmatched[holder])

    def mostly(self, fits: Callable[[bytes], bool]) -> bool:
        """Whether the starts of some files fit. Empty ones have no say, and at least half of the others must."""
        for count in (_PROBES, _MOST_PROBES):
            if verdicts := list(map(fits, self.starts(count))):
                return 2 * sum(verdicts) >= len(verdicts)
        return False

    def starts(self, count: int) -> list[bytes]:
        """The first bytes of so many files, without those that are blank."""
        return [
            start for at in spread(len(self), count).tolist() if (start := head(Path(self.files[at]), 4096)).strip()
        ]

    def report(self, account: Account, known: Iterable[Path] = ()) -> None:
        """Accounts for the files, and warns of those beside them that have no image and are not `known`."""
        account.use([holder.path for _, holder in self.pairs], "objects", suffix=self._suffix)
        others = {folder / name for folder, names in self._unmatched.items() for name in names} - set(known)
        if orphans := sorted(path for path in others if not (is_clutter(path.name) or _is_list(path))):
            warn(
                f"Annotations without an image of the same name are not used: {orphans[0]} ({len(orphans):,} in all). "
                "Restore their images, or remove them."
            )

    def leave_out(self, account: Account) -> None:
        reason = "further annotations of images that have their objects from other files"
        account.leave_out([holder.path for _, holder in self.pairs], reason, suffix=self._suffix)

    def _match(self, images: Folder, holder: Folder) -> bool:
        end = f".{self._suffix}"
        by_stem = {name[: -len(end)]: name for name in holder.others if name.lower().endswith(end)}
        names = images.images.sorted_names() if by_stem else []
        own = {name: file for name in names if (file := by_stem.get(name.rpartition(".")[0]) or by_stem.get(name))}
        if len(own) < min(len(names), len(by_stem)):  # on Windows, a.txt serves A.JPG
            used = set(own.values())
            spare = {stem.casefold(): file for stem, file in by_stem.items() if file not in used}
            for name in (name for name in names if name not in own):
                if file := spare.pop(name.rpartition(".")[0].casefold(), None):
                    own[name] = file
        if own:
            self.pairs.append((images, holder))
            self._numbers[images.images.folder] = {name: at for at, name in enumerate(own, len(self))}
            self.files += [f"{holder.images.folder}{os.sep}{file}" for file in own.values()]
            self._unmatched.setdefault(holder.path, set(by_stem.values())).difference_update(own.values())
        return bool(own)


def _is_list(path: Path) -> bool:
    return path.suffix == ".txt" and path.stem.isalpha() and bool(split_in(path.stem) or path.stem == "trainval")


def _holders(images: Folder, folder_at: FolderAt) -> Iterator[Folder]:
    """`labels/train` for `images/train`, `Annotations` for `JPEGImages`, `train_labels` for `train`; then itself."""
    path = Path(os.path.abspath(images.path))
    for each in (path, *path.parents):
        own = words(each.name)
        rest = [word for word in own if not names_images(word)]
        parent = folder_at(each.parent) if own and (rest != own or split_in(each.name)) else None
        for name in sorted(parent.folders, key=lambda name: name != "labels") if parent else ():
            other = [word for word in words(name) if not names_images(word)]
            is_twin = other != rest == [word for word in other if not _names_labels(word)]
            if is_twin and (holder := folder_at(each.parent / name / path.relative_to(each))):
                yield holder
    yield images
