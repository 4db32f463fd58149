"""What a format is given and what it provides, and how it tells of a bad file."""

import inspect
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, TypeAlias

from imfeed.core.errors import DataError, warn
from imfeed.data.pixel_options import NO_PIXEL_OPTIONS, PixelOptions
from imfeed.data.sources.source import Source
from imfeed.data.split_names import split_in, split_of_folder, split_of_one_word
from imfeed.formats.account import Account
from imfeed.formats.folder_tree import Folder
from imfeed.formats.matches import Matches
from imfeed.io.storage.compressed import head
from imfeed.io.text import UTF8

Openers: TypeAlias = dict[str, Callable[[], Source]]
"""For each split, what opens it. Reading is left to these, so that a broken split does not block the others."""


class AllSplitsNeeded(Exception):
    """The split would come out differently with the files of the others."""


@dataclass(frozen=True)
class Selection:
    """The files that the user pointed at, in order."""

    files: Sequence[Path]
    origin: Literal["file", "list", "glob", "folder"]
    root: Path
    """The folder, or the part of a glob before its first wildcard."""
    skip_errors: bool = False
    folder: Folder | None = None
    """What has been listed of the root, where the origin is a folder. Its images are not among `files`."""
    is_named: bool = False
    """Whether the user named each file, so that none may be left out."""
    is_partial: bool = False
    """Whether the files of other splits may be missing."""
    text_encoding: str = UTF8
    """The codec of text files, for the functions of `io.text`."""
    pixel_options: PixelOptions = NO_PIXEL_OPTIONS
    """A source that honours them keeps them as its own `pixel_options`. `open_path` refuses any other."""
    is_format_chosen: bool = False
    """Whether the user passed `format=`. With "images", that asks for the reading by folder names alone."""
    declared: Mapping[str, Sequence[Path]] | None = field(default=None, compare=False)
    """The files of each split, in order, where a card says so. Names then decide nothing."""
    is_pruned: bool = False
    """Whether `folder` shows only the images that a card names, so that a table may rightly name others."""
    account: Account = field(default_factory=Account, compare=False)
    """Where the format reports what it read. Copies of the selection share it."""

    def require_all_splits(self) -> None:
        """Call this before looking into other splits, whether or not any are to be seen."""
        if self.is_partial:
            raise AllSplitsNeeded

    def image_tree(self) -> Folder:
        """The folder, or a tree of the files of a glob, all of which are taken for images."""
        if self.folder:
            return self.folder
        groups, files = (self.files.images, self.files.others) if isinstance(self.files, Matches) else ({}, self.files)
        tree = Folder.of_groups(self.root, groups)
        if files:
            tree.add(Folder.of_images(self.root, (file.parts[len(self.root.parts) :] for file in files)))
        return tree

    def raise_or_warn(self, problem: str, remedy: str) -> None:
        """For a problem that the user can choose to skip."""
        if not self.skip_errors:
            raise DataError(f"{problem} {remedy}")
        warn(problem)

    def split_of(self, file: Path, key: str = "") -> str:
        """From the key within the file, else the file's name, else its folders up to the root."""
        if self.origin == "list":
            return "train"
        if self.declared:
            return next((split for split, files in self.declared.items() if file in files), "train")
        folders = (
            [] if self.origin == "file" else [self.root.absolute().name, *file.parent.relative_to(self.root).parts]
        )
        named = (split_in(key), split_in(file.name), *map(split_of_folder, reversed(folders)))
        return next(filter(None, named), None) or self._one_word_splits.get(file, "train")

    @cached_property
    def _one_word_splits(self) -> dict[Path, str]:
        """The files that `trainset` and `testset` tell apart. `testset` alone stays `train`."""
        splits, spelt = set(), {}
        for file in () if self.origin == "file" else self.files:
            parts = file.parts[len(self.root.parts) :]
            if split := next(filter(None, map(split_of_one_word, reversed(parts))), None):
                spelt[file] = split
            splits.add(split or next(filter(None, map(split_in, reversed(parts))), "train"))
        if len(splits) < 2 or set(spelt.values()) <= {"train"}:
            return {}
        self.account.earlier_call = "a list of the files as the source"
        return spelt

    def by_split(self) -> dict[str, list[Path]]:
        if self.declared:
            kept = set(self.files)
            every = {split: [file for file in files if file in kept] for split, files in self.declared.items()}
            return {split: files for split, files in every.items() if files}
        splits: dict[str, list[Path]] = {}
        for file in self.files:
            splits.setdefault(self.split_of(file), []).append(file)
        return splits


@dataclass(frozen=True)
class Format:
    """A row of the table in `detect.precedence`."""

    name: str
    priority: int
    claims: Callable[[Path, bytes], bool]
    """Whether a file is this format's, given its first unpacked bytes. A broken file is claimed by its name."""
    open: Callable[..., dict[str, Callable[[], Any]]]
    """Takes a Selection, and gives what opens each split as a Source or a Dataset. Its keywords are the options."""
    owns_images: bool = False
    """Whether images beside its files are a part of it, rather than another data set."""
    only_in: Literal["folder", "glob"] | None = None
    """The one origin of a selection for which the row counts."""
    suffix: str | None = None
    """Files that all have this suffix are its own when the user points at them, though `claims` may not know them."""

    @property
    def options(self) -> list[str]:
        return list(inspect.signature(self.open).parameters)[1:]


def check_honoured(options: PixelOptions, data: object, reader: str) -> None:
    """Refuse options that what was opened has not taken up, and give it its white."""
    if not isinstance(data, Source) or data.pixel_options != options:
        raise TypeError(f"{reader} cannot read this data with {options}. Leave that out.")
    options.check_used(data.dtype, data.channels)
    if options.white is not None:
        data.white = options.white


def is_tar(start: bytes) -> bool:
    return start[257:262] == b"ustar"


def refusal(path: Path, expected: str) -> DataError:
    """The error for a file that does not begin as it should, with the likeliest cause."""
    return DataError(f"{path} {diagnose(head(path), path.stat().st_size) or f'is not {expected}.'}")


def diagnose(start: bytes, size: int) -> str | None:
    """What has happened to a file that begins with these bytes, if it is one of the usual accidents."""
    if not size:
        return "is empty, as an interrupted download or a full disk leaves a file. Download or copy it again."
    if not start:
        return "is damaged or cut short, so that not even its start can be read. Download or copy it again."
    if start.removeprefix(b"\xef\xbb\xbf").lstrip().lower().startswith((b"<!doctype", b"<html", b"<head", b"<?xml")):
        return "is an HTML page, not data: the server sent an error or a login page. Download it again."
    if start.startswith(b"version https://git-lfs"):
        return "is a Git LFS pointer, not data. Run `git lfs pull`."
    if start.startswith((b"\xff\xfe", b"\xfe\xff", b"\xef\xbb\xbf", b"\xef\xbf\xbd")):
        return "was saved as text (UTF-16 or UTF-8) by a text editor, which spoiled it. Restore it from the original."
    return None


@contextmanager
def errors_from(what: object) -> Iterator[None]:
    """Turn complaints about arrays into errors that name their file."""
    try:
        yield
    except (ValueError, TypeError) as error:
        raise DataError(f"{what}: {error}") from error


def json_in(path: Path) -> Any:
    with suppress(OSError, ValueError, RecursionError):
        return json.loads(path.read_bytes())
    return {}
