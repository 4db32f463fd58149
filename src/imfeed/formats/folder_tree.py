"""A tree of folders, each listed at most once, with its images told from its other files."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path

from imfeed.core.errors import DataError
from imfeed.data.sources.file_blobs import FileGroup
from imfeed.data.split_names import words
from imfeed.io.decoding import HEIF_KINDS, kind_of
from imfeed.io.file_names import IMAGE_SUFFIXES, has_heif_suffix, has_image_suffix, is_hidden, suffix_of

# There may be one of these beside every image, so they are not opened to see whether they are images themselves.
_COMPANION_SUFFIXES = frozenset(
    {"txt", "json", "xml", "csv", "yaml", "yml", "md", "xmp", "caption", "cls", "npy", "npz", "mat", "pt", "mdb"}
)
_COMPANION_WORDS = frozenset(
    {"mean", "means", "std", "stats", "statistics", "label", "labels", "targets", "classes", "annotations", "metadata"}
)
_UNREAD_SUFFIXES = frozenset({"jxl", "jp2", "exr", "dng", "cr2", "cr3", "nef", "arw", "dcm"})


def is_companion(name: str) -> bool:
    """Whether a data file beside images only accompanies them, as `mean.npy` does."""
    named = set(words(name))
    return bool(named & _COMPANION_WORDS) and not named & {"and", "with"}


def is_image(name: str, start: Callable[[], bytes], *, include_heif: bool = False) -> bool:
    """By its suffix, or else by the first bytes that `start` reads."""
    suffix = suffix_of(name)
    if suffix in IMAGE_SUFFIXES or suffix in _COMPANION_SUFFIXES:
        return suffix in IMAGE_SUFFIXES
    if include_heif:
        return has_heif_suffix(name) or kind_of(start()) is not None
    return kind_of(start()) not in (None, *HEIF_KINDS)


def unread_images(files: Iterable[tuple[Path, str]]) -> str | None:
    """The warning about images that are left out, among files that are each given as a folder or archive and a name."""
    left = [(folder, name) for folder, name in files if suffix_of(name) in _UNREAD_SUFFIXES or has_heif_suffix(name)]
    sentences = []
    if heif := [(folder, name) for folder, name in left if has_heif_suffix(name)]:
        sentences.append(
            f"AVIF and HEIC images are left out: {Path(*heif[0])} ({len(heif):,} in all). To read them too, "
            f"{'unpack the archive and ' * heif[0][0].is_file()}pass include_heif=True."
        )
    if unread := [folder / name for folder, name in left if not has_heif_suffix(name)]:
        sentences.append(
            f"Images in a format that imfeed does not read are left out: {unread[0]} ({len(unread):,} in all). "
            "Save them as JPEG or PNG."
        )
    return " ".join(sentences) or None


@dataclass
class _Contents:
    images: FileGroup
    others: list[str] = field(default_factory=list)
    folders: dict[str, "Folder"] = field(default_factory=dict)


class Folder:
    """Hidden and system entries are left out at every depth."""

    def __init__(self, path: Path, parent: "Folder | None" = None, *, include_heif: bool = False) -> None:
        self.path, self._parent = path, parent
        self.includes_heif: bool = parent.includes_heif if parent else include_heif
        self.holds_splits = False
        """Set where the sub-folders are known to be splits, whatever their names."""
        self.holds_parts = False
        """Set where the sub-folders are known to be no classes, but tiles, patients or the like."""
        self._name: str | None = None

    @classmethod
    def of_images(cls, path: Path, files: Iterable[tuple[str, ...]], name: str | None = None) -> "Folder":
        """A tree that holds only these files, each given as the parts of its path below `path`."""
        names: list[str] = []
        below: dict[str, list[tuple[str, ...]]] = {}
        for parts in files:
            if len(parts) == 1:
                names.append(parts[0])
            else:
                below.setdefault(parts[0], []).append(parts[1:])
        folder = cls(path)
        folder._name = name
        folders = {inner: cls.of_images(path / inner, below[inner]) for inner in sorted(below)}
        folder._contents = _Contents(FileGroup.of(path, names), folders=folders)
        return folder

    @classmethod
    def of_groups(cls, path: Path, groups: Mapping[Path, FileGroup]) -> "Folder":
        """A tree that holds only these images, each group under its folder, which lies below `path`."""
        below: dict[str, dict[Path, FileGroup]] = {}
        for holder in groups.keys() - {path}:
            below.setdefault(holder.parts[len(path.parts)], {})[holder] = groups[holder]
        folder = cls(path)
        folders = {inner: cls.of_groups(path / inner, below[inner]) for inner in sorted(below)}
        folder._contents = _Contents(groups.get(path) or FileGroup.of(path, []), folders=folders)
        return folder

    @property
    def name(self) -> str:
        return self._name or os.path.basename(os.path.abspath(self.path))

    @property
    def images(self) -> FileGroup:
        """The images directly in this folder."""
        return self._contents.images

    @property
    def others(self) -> list[str]:
        """The names of the other files directly in it, sorted."""
        return self._contents.others

    @property
    def folders(self) -> dict[str, "Folder"]:
        """By name, sorted."""
        return self._contents.folders

    def add(self, images: "Folder") -> None:
        """Take in the images of another tree at the same path, whether or not their files exist."""
        contents = self._contents
        contents.images = FileGroup.of(self.path, list({*self.images.sorted_names(), *images.images.sorted_names()}))
        for name in images.folders.keys() & contents.folders.keys():
            contents.folders[name].add(images.folders[name])
        contents.folders = dict(sorted((images.folders | contents.folders).items()))

    def holding(self, images: FileGroup, folders: dict[str, "Folder"], others: list[str] | None = None) -> "Folder":
        """A copy with other contents. The keys of `folders` name the classes or splits."""
        copy = self.renamed(self.name)
        copy._contents = _Contents(images, self.others if others is None else others, folders)
        return copy

    def renamed(self, name: str) -> "Folder":
        copy = Folder(self.path, self._parent)
        copy._name, copy._contents, copy.holds_parts = name, self._contents, self.holds_parts
        return copy

    def walk(self) -> Iterator["Folder"]:
        yield self
        for folder in self.folders.values():
            yield from folder.walk()

    def has_images(self) -> bool:
        return any(folder.images.count for folder in self.walk())

    def all_images(self) -> list[FileGroup]:
        """Those at any depth, in torchvision's order."""
        return sorted((each.images for each in self.walk() if each.images.count), key=lambda group: group.folder)

    @cached_property
    def _contents(self) -> _Contents:
        try:
            return self._list()
        except OSError as error:
            raise DataError(f"{self.path} cannot be listed: {error.strerror}.") from error

    def _list(self) -> _Contents:
        rest: list[os.DirEntry[str]] = []
        with os.scandir(self.path) as entries:
            names = [entry.name for entry in entries if entry.is_file() or rest.append(entry)]  # type: ignore[func-returns-value]
        # A link to an image that is gone stays, so that it is reported by name when it is read.
        names += [entry.name for entry in rest if has_image_suffix(entry.name) and not os.path.exists(entry)]
        contents = _Contents(FileGroup.of(self.path, names))
        if not plainly_images(contents.images):
            images: list[str] = []
            for name in filter(self._is_visible, names):
                counts = is_image(name, partial(self._start, name), include_heif=self.includes_heif)
                (images if counts else contents.others).append(name)
            contents = _Contents(FileGroup.of(self.path, images), sorted(contents.others))
        for entry in sorted(rest, key=lambda entry: entry.name):
            if self._is_visible(entry.name) and entry.is_dir() and not (entry.is_symlink() and self._lies_in(entry)):
                contents.folders[entry.name] = Folder(self.path / entry.name, self)
        return contents

    def _is_visible(self, name: str) -> bool:
        if hidden := is_hidden(name):
            logging.getLogger("imfeed").info("Ignored, as a hidden or system entry: %s", self.path / name)
        return not hidden

    def _start(self, name: str) -> bytes:
        try:
            with open(os.path.join(self.path, name), "rb", buffering=0) as file:
                return file.read(32)
        except OSError:
            return b""

    def _lies_in(self, link: os.DirEntry[str]) -> bool:
        """Whether following the link would go round in a circle."""
        inside = self.path.resolve().is_relative_to(os.path.realpath(link))
        return inside or (self._parent is not None and self._parent._lies_in(link))


def plainly_images(group: FileGroup) -> bool:
    """Whether all share one image suffix and none is hidden. This usual case takes no Python for each file."""
    suffix = group.names[-8:].rpartition(".")[2]
    return (
        suffix.lower() in IMAGE_SUFFIXES
        and group.names.count(f".{suffix}\0") == group.count - 1
        and not group.names.startswith(".")
        and "\0." not in group.names
    )
