"""The files that a glob matches, found without making an object for each image."""

import fnmatch
import itertools
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from imfeed.data.sources.file_blobs import FileGroup
from imfeed.formats.folder_tree import plainly_images
from imfeed.io.file_names import has_image_suffix, is_hidden


@dataclass(frozen=True)
class Matches(Sequence[Path]):
    """Sorted as text. Indexing makes a Path of every image, so code that expects millions reads `images` instead."""

    images: dict[Path, FileGroup]
    """The files with an image's suffix, by folder."""
    others: list[Path]

    def __len__(self) -> int:
        return len(self.others) + sum(group.count for group in self.images.values())

    def __getitem__(self, index: Any) -> Any:
        return self._sorted[index]

    def __iter__(self) -> Iterator[Path]:
        return iter(self._sorted)

    def image_paths(self) -> Iterator[Path]:
        return (folder / name for folder, group in self.images.items() for name in group.sorted_names())

    @cached_property
    def _sorted(self) -> list[Path]:
        return sorted([*self.image_paths(), *self.others], key=str)


def without_images(files: Sequence[Path]) -> Sequence[Path]:
    return files.others if isinstance(files, Matches) else [file for file in files if not has_image_suffix(file.name)]


def is_glob(text: str) -> bool:
    return any(character in text for character in "*?[")


def matches(root: Path, pattern: Sequence[str]) -> Matches:
    """As `glob.glob` with `recursive`, but without hidden and system entries. `pattern` is the parts below `root`."""
    images: dict[Path, FileGroup] = {}
    others: list[Path] = []
    listing = lru_cache(maxsize=1)(_listing)  # `**` asks for each folder twice in a row

    def visit(folder: Path, part: str, *rest: str) -> None:
        if not is_glob(part):
            if rest and not is_hidden(part):
                visit(folder / part, *rest)
            elif not rest and os.path.isfile(folder / part):
                keep(folder, [part])
            return
        files, folders = listing(folder)
        if part == "**":
            visit(folder, *(rest or "*"))
            for name in folders:
                visit(folder / name, part, *rest)
        elif rest:
            for name in fnmatch.filter(folders, part):
                visit(folder / name, *rest)
        elif os.name == "posix" and part[0] == "*" and not is_glob(ending := part[1:]):  # the usual case, made quick
            keep(folder, [name for name in files if name.endswith(ending)] if ending else files)
        else:
            keep(folder, fnmatch.filter(files, part))

    def keep(folder: Path, names: list[str]) -> None:
        group = FileGroup.of(folder, names)
        if not plainly_images(group):
            visible = list(itertools.filterfalse(is_hidden, names))
            group = FileGroup.of(folder, list(filter(has_image_suffix, visible)))
            others.extend(folder / name for name in itertools.filterfalse(has_image_suffix, visible))
        if group.count:
            images[folder] = group

    visit(root, *pattern)
    return Matches(dict(sorted(images.items())), sorted(set(others), key=str))


def _listing(folder: Path) -> tuple[list[str], list[str]]:
    """The names of its files, and of its visible folders."""
    rest: list[os.DirEntry[str]] = []
    with suppress(OSError), os.scandir(folder) as entries:
        try:
            files = [entry.name for entry in entries if entry.is_file() or rest.append(entry)]  # type: ignore[func-returns-value]
        except OSError:  # a link that leads to itself must not hide the files beside it
            names = os.listdir(folder)
            return [name for name in names if os.path.isfile(folder / name)], _visible_folders(folder, names)
        return files, _visible_folders(folder, [entry.name for entry in rest])
    return [], []


def _visible_folders(folder: Path, names: list[str]) -> list[str]:
    return [name for name in names if not is_hidden(name) and os.path.isdir(folder / name)]
