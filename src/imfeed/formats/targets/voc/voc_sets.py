"""VOC's own layout: which images each split has, by `ImageSets` and the task.

`trainval.txt` supplies `train` or `valid` where that list is missing, without the images of the other lists.
"""

import os
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from imfeed.core.errors import warn
from imfeed.data.split_names import canonical, split_in, split_of_folder
from imfeed.formats.folder_tree import Folder
from imfeed.formats.format import Selection
from imfeed.formats.targets.label_index import image_paths
from imfeed.formats.targets.pairing.role_words import names_images
from imfeed.formats.targets.split_lists import ListedSplits, lines_in
from imfeed.io.file_names import has_image_suffix

_JOINED = "trainval"


def child_of(folder: Folder | None, *names: str) -> Folder | None:
    """The first of these that it has, in any case."""
    children = {name.lower(): each for name, each in folder.folders.items()} if folder else {}
    return next((children[name.lower()] for name in names if name.lower() in children), None)


def by_stem(folder: Folder | None) -> dict[str, str]:
    """The path of each image in or below it, by its path from there without the suffix."""
    if not folder:
        return {}
    paths, start = (path for each in folder.walk() for path in image_paths(each)), len(folder.images.folder) + 1
    return {os.path.splitext(path[start:])[0].replace(os.sep, "/"): path for path in paths}


class VocRoot:
    """A folder such as `VOC2012`."""

    def __init__(self, folder: Folder, images: Folder) -> None:
        self.folder, self.images, self.sets = folder, images, child_of(folder, "ImageSets")
        self.masks, self.instances = self._masks("SegmentationClass"), self._masks("SegmentationObject")
        year = re.search(r"(?i)voc[-_ ]?(20\d\d)", folder.name)
        self.year = year[1] if year else ""

    @classmethod
    def at(cls, folder: Folder) -> "VocRoot | None":
        images = child_of(folder, "JPEGImages")
        if not images and child_of(child_of(folder, "ImageSets"), "Main", "Segmentation"):
            images = next((each for name, each in folder.folders.items() if names_images(name)), None)
        return cls(folder, images) if images and images.images.count else None

    @cached_property
    def paths(self) -> dict[str, str]:
        return by_stem(self.images)

    def lists(self, task: str) -> dict[str, Path]:
        """By split. Those of the other task serve if it has none, and those of single classes never do."""
        for name in ("Segmentation", "Main") if task == "segmentation" else ("Main", "Segmentation"):
            folder = child_of(self.sets, name)
            files = [folder.path / name for name in folder.others] if folder else []
            named = {canonical(file.stem.lower()): file for file in files if file.suffix.lower() == ".txt"}
            own = {split: named[split] for split in ("train", "valid", "test", _JOINED) if split in named}
            if own := {split: file for split, file in own.items() if _has_content(file)}:
                return own
        return {}

    def stem_of(self, line: str) -> str:
        """Some lists have paths, or a second column."""
        for entry in (line, line.split()[0]):
            path = entry.replace("\\", "/")
            stem = os.path.splitext(path)[0] if has_image_suffix(path) else path
            if found := next(filter(self.paths.__contains__, (path, stem, stem.rpartition("/")[2])), None):
                return found
        return line

    def _masks(self, name: str) -> Folder | None:
        """labelme keeps arrays in `SegmentationClass`, and the same as images in `SegmentationClassPNG`."""
        folders = (child_of(self.folder, name), child_of(self.folder, f"{name}PNG"))
        return next((each for each in folders if each and each.has_images()), None)


def _has_content(file: Path) -> bool:
    try:
        return file.stat().st_size > 64 or bool(file.read_bytes().strip(b" \t\r\n\0\xef\xbb\xbf\xfe\xff"))
    except OSError:
        return True  # reading it gives the error


class VocSplits:
    """Several years are joined, split by split."""

    def __init__(self, roots: Sequence[VocRoot], task: str, selection: Selection) -> None:
        self._roots, self._task, self._selection = roots, task, selection
        self.splits, self.lists = ListedSplits(selection), list[Path]()
        self._later: dict[str, str] = {}
        members = [(root, self._members(root)) for root in sorted(roots, key=lambda root: root.year, reverse=True)]
        # A later year holds many images of an earlier one, also from its test split. They count once, as the later's.
        for root, own in members:
            for stems in (stems for _, stems in own.values() if root.year):
                self._later |= {
                    key: root.year for key in (_key(root, stem) for stem in stems) if key not in self._later
                }
        for root, own in sorted(members, key=lambda member: member[0].folder.path):
            for split, (file, stems) in own.items():
                kept = [stem for stem in stems if not root.year or self._later[_key(root, stem)] == root.year]
                self.splits.add_listed(split, file, {stem: root.paths.get(stem) for stem in kept})
        self.left_out = self.splits.unlisted(each for root in roots for each in root.images.walk())
        if len(self.splits.images) == 1 and not self.left_out:  # the order that the folder alone would give
            self.splits.images = {split: dict.fromkeys(sorted(paths)) for split, paths in self.splits.images.items()}

    @property
    def origin(self) -> str:
        folders = dict.fromkeys("/".join(file.parts[-4 if len(self._roots) > 1 else -3 : -1]) for file in self.lists)
        return f"the lists in {' and '.join(folders)}" if folders else "the images that have masks"

    def report(self, *, is_task_chosen: bool) -> None:
        account, left_out = self._selection.account, self.left_out
        account.use(self.lists, "splits")
        for root in self._roots:
            if root.sets:
                account.leave_out(root.sets.path, "lists of single classes and of other tasks", suffix="txt")
        if not left_out:
            return
        count = f"{left_out[0]} ({len(left_out):,} in all)"
        account.leave_out(Path(left_out[0]), f'one of {len(left_out):,} images that task="{self._task}" leaves out')
        if is_task_chosen:
            return
        if self._task == "segmentation":
            warn(
                f"{self._selection.root} is read for segmentation, from {self.origin}, so other images are left out: "
                f'{count}. To confirm that, pass task="segmentation". For all of ImageSets/Main, with boxes and '
                'without masks, pass task="detection".'
            )
        else:
            warn(
                f"Images that {self.origin} do not name are left out: {count}. Add them to a list, or pass "
                'task="detection" to confirm that.'
            )

    def _members(self, root: VocRoot) -> dict[str, tuple[Path, list[str]]]:
        """For each split, its list and the stems of its images."""
        files, encoding = root.lists(self._task), self._selection.text_encoding
        members = {split: (file, list(map(root.stem_of, lines_in(file, encoding)))) for split, file in files.items()}
        if _JOINED in members:
            file, stems = members.pop(_JOINED)
            if rest := next((split for split in ("train", "valid") if split not in members), None):
                others = {stem for _, own in members.values() for stem in own}
                members[rest] = file, [stem for stem in stems if stem not in others]
        self.lists += [file for file, _ in members.values()]
        if not members:
            members[self._split_by_names(root)] = root.images.path, list(root.paths)
        # Among many images without masks, one more is no fault.
        if self._task == "segmentation" and not any(file.parent.name.lower() == self._task for file in files.values()):
            masked = by_stem(root.masks or root.instances)
            for split, (file, stems) in members.items():
                if 0 < 2 * len(own := [stem for stem in stems if stem in masked]) < len(stems):
                    members[split] = file, own
        return members

    def _split_by_names(self, root: VocRoot) -> str:
        """Such as `valid/` or `VOCtest_06-Nov-2007/`."""
        for name in reversed(root.folder.path.parts[len(self._selection.root.parts) :]):
            if split := split_in(name) if "voc" in name.lower() else split_of_folder(name):
                return "train" if "train" in name.lower() else split
        return "train"


def _key(root: VocRoot, stem: str) -> str:
    """VOC2012 has VOC2007's 000027 as 2007_000027."""
    return f"2007_{stem}" if root.year == "2007" else stem
