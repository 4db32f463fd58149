"""Finds the files that a card's patterns name, in a tree that is listed only as far as they reach."""

import fnmatch
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from imfeed.data.sources.file_blobs import FileGroup
from imfeed.formats.folder_tree import Folder
from imfeed.formats.matches import is_glob

_NEVER_DATA = frozenset({"README.md", "config.json", "dataset_info.json", "dataset_infos.json", "dataset_dict.json"})


@dataclass
class CardFiles:
    """What the patterns of one split match."""

    images: dict[Folder, FileGroup] = field(default_factory=dict)
    others: list[Path] = field(default_factory=list)
    """In the order of the patterns, and sorted within each."""
    unmatched: list[str] = field(default_factory=list)
    """The patterns that match nothing."""
    starts: list[Folder] = field(default_factory=list)
    """For each pattern that matches images, its last folder before any wildcard."""

    def __bool__(self) -> bool:
        return bool(self.images or self.others)

    @property
    def image_count(self) -> int:
        return sum(group.count for group in self.images.values())


def files_of(top: Folder, patterns: Iterable[str]) -> CardFiles:
    """Nothing outside `top` is ever matched."""
    found = CardFiles()
    for pattern in patterns:
        parts = _parts(pattern)
        *folders, last = [*parts, "*"] if parts[-1:] in ([], ["**"]) else parts
        others: list[Path] = []
        has_images = False
        for folder in _folders(top, folders):
            others += [folder.path / name for name in _matching(folder.others, last) if name not in _NEVER_DATA]
            if (images := _images(folder, last)).count:
                has_images = True
                if folder in found.images:
                    images = FileGroup.of(
                        folder.path, list({*images.sorted_names(), *found.images[folder].sorted_names()})
                    )
                found.images[folder] = images
        found.others += sorted(others, key=str)
        if has_images:
            fixed = next((at for at, part in enumerate(folders) if is_glob(part)), len(folders))
            found.starts += _folders(top, folders[:fixed])
        elif not others:
            found.unmatched.append(pattern)
    found.others = list(dict.fromkeys(found.others))
    return found


def folder_at(top: Folder, relative: str) -> Folder | None:
    folder: Folder | None = top
    for part in _parts(relative):
        folder = folder and folder.folders.get(part)
    return folder


def _parts(pattern: str) -> list[str]:
    parts = [part for part in pattern.split("/") if part not in ("", ".")]
    if parts and parts[-1].startswith("**") and parts[-1] != "**":  # `**.png` stands for `**/*.png`
        parts[-1:] = ["**", parts[-1][1:]]
    return ["/"] if pattern.startswith("/") else parts


def _matching(names: list[str], part: str) -> list[str]:
    return [name for name in names if fnmatch.fnmatchcase(name, part)] if is_glob(part) else [part] * (part in names)


def _images(folder: Folder, part: str) -> FileGroup:
    return folder.images if part == "*" else FileGroup.of(folder.path, _matching(folder.images.sorted_names(), part))


def _folders(top: Folder, parts: list[str]) -> list[Folder]:
    def below(folder: Folder, part: str) -> Iterator[Folder]:
        if part == "**":
            yield folder
            yield from (each for child in below(folder, "*") for each in below(child, part))
            return
        names = _matching(list(folder.folders), part)
        # Hugging Face passes over folders such as `__pycache__`, unless they are asked for.
        yield from (folder.folders[name] for name in names if part.startswith("__") or not name.startswith("__"))

    level = [top]
    for part in parts:
        level = list(dict.fromkeys(each for folder in level for each in below(folder, part)))
    return level


class PrunedFolder(Folder):
    """A folder with only some of its images. Its other files stay, since they may describe those."""

    def __init__(self, whole: Folder, images: Mapping[Folder, FileGroup]) -> None:
        super().__init__(whole.path)
        self._whole, self._chosen = whole, images

    @property
    def images(self) -> FileGroup:
        return self._chosen.get(self._whole) or FileGroup.of(self.path, [])

    @property
    def others(self) -> list[str]:
        return self._whole.others

    @cached_property
    def folders(self) -> dict[str, Folder]:
        below = {name: PrunedFolder(folder, self._chosen) for name, folder in self._whole.folders.items()}
        return {name: folder for name, folder in below.items() if folder.has_images()}
