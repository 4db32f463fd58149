"""The images that a `data.yaml` gives each split. Its paths are often those of another machine."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path

from imfeed.core.errors import warn
from imfeed.data.split_names import split_in
from imfeed.formats.folder_tree import Folder
from imfeed.formats.format import Selection
from imfeed.formats.targets.label_index import FolderAt, image_paths
from imfeed.formats.targets.split_lists import ListedSplits, lines_in
from imfeed.formats.targets.yolo.yolo_yaml import DataYaml
from imfeed.io.file_names import has_image_suffix, suffix_of


class YamlImages:
    def __init__(self, data: DataYaml, selection: Selection, folder_at: FolderAt) -> None:
        self._data, self._folder_at = data, folder_at
        self.splits = ListedSplits(selection)
        self.folders: dict[str, Folder] = {}
        """Those that hold the images, by their paths."""
        self.lists: list[Path] = []
        self._unfound: list[tuple[str, str]] = []
        home = data.path.parent
        # Ultralytics takes `path` from the working folder, or from a folder of data sets that only it knows.
        self._roots = list(dict.fromkeys([*self._readings(data.root, [home]), home, Path(data.root), home.parent]))
        for split, entries in data.splits.items():
            self._unfound += [(split, entry) for entry in entries if not self._add(split, entry)]

    def warn_of_unfound(self) -> None:
        """Roboflow writes all three splits, whether or not it exports them."""
        for split, entry in self._unfound:
            if not (self._data.is_roboflows and self.folders and split != "train"):
                warn(f"{self._data.path} gives {entry!r:.200} for the split {split!r}, but no images are found there.")

    def _add(self, split: str, entry: str) -> bool:
        if has_image_suffix(entry):
            found = self._finder(self._roots)(entry)
            self.splits.add(split, [found] if found else [])
            return bool(found)
        for path in self._readings(entry, self._roots):
            if suffix_of(entry) == "txt" and (parent := self._folder_at(path.parent)) and path.name in parent.others:
                self._add_list(split, parent.path / path.name)
                return True
            if (folder := self._folder_at(path)) and folder.has_images():
                # Masks and the like may lie beside `train/images`.
                inner = folder if folder.images.count else folder.folders.get("images", folder)
                for each in sorted(inner.walk(), key=lambda each: each.images.folder):
                    self.folders |= {each.images.folder: each} if each.images.count else {}
                    self.splits.add(split, image_paths(each))
                return True
        return False

    def _add_list(self, split: str, file: Path) -> None:
        find, lines = self._finder([file.parent, *self._roots]), lines_in(file, self.splits.selection.text_encoding)
        self.lists.append(file)
        self.splits.add_listed(split, file, {line: find(line) for line in lines if not line.startswith("#")})

    def _finder(self, roots: Sequence[Path]) -> Callable[[str], str | None]:
        """All entries of one folder are looked for in one place, so that none is taken from another split."""

        @cache
        def holder(written: str) -> tuple[str, set[str]]:
            for path in self._readings(written, roots):
                if (folder := self._folder_at(path)) and folder.images.count:
                    self.folders[folder.images.folder] = folder
                    return folder.images.folder, set(folder.images.sorted_names())
            return "", set()

        def find(entry: str) -> str | None:
            written, _, name = entry.replace("\\", "/").rpartition("/")
            folder, names = holder(written)
            return f"{folder}{os.sep}{name}" if name in names else None

        return find

    def _readings(self, written: str, roots: Sequence[Path]) -> Iterator[Path]:
        """What a path may mean, the likeliest first. It loses its start part by part, but never its split."""
        path = Path(written.replace("\\", "/"))
        parts = [part for part in path.parts if part not in (path.anchor, "..")]
        if path.is_absolute():
            yield path
        # Roboflow's ../train/images lies beside the file.
        yield from (root.joinpath(*parts) for root in roots)
        if ".." in path.parts and not self._data.is_roboflows:
            yield from (root / path for root in roots)
        last = max((at for at, part in enumerate(parts) if split_in(part)), default=len(parts) - 1)
        yield from (root.joinpath(*parts[cut:]) for cut in range(1, last + 1) for root in roots)


def anywhere() -> FolderAt:
    """For a file that the user named, whose paths may lead to any folder."""

    @cache
    def listed(path: str) -> Folder | None:
        return Folder(Path(path)) if os.path.isdir(path) and os.access(path, os.R_OK) else None

    return lambda path: listed(os.path.abspath(path))
