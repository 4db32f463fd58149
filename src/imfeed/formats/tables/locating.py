"""From the names that a table gives to the image files near it."""

import os
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TypeAlias

from imfeed.core.errors import DataError
from imfeed.core.ndarrays import spread
from imfeed.data.split_names import split_in, split_of_folder, words
from imfeed.formats.tables.table import NoImages
from imfeed.io.file_names import has_image_suffix, is_hidden

_Folders: TypeAlias = tuple[str, ...]

_IMAGE_WORDS = frozenset({"image", "images", "img", "imgs", "jpg", "jpeg", "png", "photos"})
_MASK_WORDS = frozenset({"masks", "trimaps"})
_DEPTH = 3
_MOST_FOLDERS = 4096
_PROBES = 32


class Locator:
    """All of a split's names are looked for in one group of like folders.

    So a file that `train/` lacks is reported, and never taken from `test/` or `masks/`.
    """

    def __init__(self, home: Path, *, searches: bool = True) -> None:
        """Without `searches`, names must lead from `home` itself to their files."""
        self._home, self._searches = os.path.abspath(home), searches
        self._indexes: dict[tuple[_Folders, str], dict[str, list[str]]] = {}

    def finds(self, name: str) -> bool:
        return any(self._matches(folders, name) for folders in self._groups("any"))

    def paths(self, names: Sequence[str], split: str, where: Callable[[int], str], skip_errors: bool) -> list[str]:
        """With `skip_errors`, a missing file gets a path too, and fails when it is read."""
        if not names:
            return []
        written, names = names, self._without_foreign_start(names, split)
        relative = [name for name in names if not os.path.isabs(name)]
        folders = self._best_group([relative[at] for at in spread(len(relative), _PROBES).tolist()], split)
        paths, missing = [], []
        for at, name in enumerate(names):
            found = self._matches(folders, name)
            if len(found) > 1:
                raise DataError(
                    f"The name {name!r} in {where(at)} fits both {found[0]} and {found[1]}. "
                    f"Write the whole paths, starting from {self._home}."
                )
            if not found:
                missing.append(at)
            paths.append(found[0] if found else os.path.join(folders[0], name.replace("\0", "")))
        if missing and not (skip_errors and len(missing) < len(names)):
            name = written[missing[0]]
            remedy = "Save the table as UTF-8" if "\ufffd" in name else "Fix the name, or put the images there"
            if not self._searches:
                remedy = "Fix the name, or pass the folder that the names start from as root="
            start = f"The image {name!r} of {where(missing[0])} is not in"
            end = f"({len(missing):,} of {len(names):,} are missing). {remedy}."
            if len(missing) == len(names):
                raise NoImages(f"{start} {self._home}{' or the folders in it' * self._searches} {end}")
            raise DataError(f'{start} {folders[0]} {end} To go on without them, pass on_error="skip".')
        return paths

    def _without_foreign_start(self, names: Sequence[str], split: str) -> Sequence[str]:
        """Paths that were written on another machine are found by their tails. All lose the same start."""
        probes = [names[at] for at in spread(len(names), _PROBES).tolist()]
        if not self._searches or not any("/" in name or "\\" in name for name in probes) or self._found(probes, split):
            return names
        shared = shared_folder(names)
        for cut in (slash.end() for slash in re.finditer("/+", shared)):
            tails = [name[cut:] for name in probes]
            # The tail of /old/test/1.png must not find train/1.png.
            lost = split_of_folder(shared[:cut].rstrip("/").rpartition("/")[2])
            found = self._found(tails, split)
            places = {_split_of(os.path.relpath(os.path.dirname(path), self._home)) for path in found}
            if 2 * len(found) >= len(probes) and (lost is None or places <= {lost, None}):
                return [name[cut:] for name in names]
        return names

    def _found(self, probes: list[str], split: str) -> list[str]:
        folders = self._best_group([name for name in probes if not os.path.isabs(name)], split)
        return [path for name in probes for path in self._matches(folders, name)[:1]]

    def _best_group(self, probes: list[str], split: str) -> _Folders:
        most = 0
        best: _Folders = (self._home,)
        for folders in self._groups(split):
            found = sum(bool(self._matches(folders, name)) for name in probes)
            if found > most:
                most, best = found, folders
            is_own = folders[0] != self._home and _split_of(os.path.relpath(folders[0], self._home)) == split
            if 2 * most >= len(probes) or (found and is_own):
                break
        return best

    def _groups(self, split: str) -> Iterator[_Folders]:
        """The likeliest first."""
        yield (self._home,)
        if not self._searches:
            return
        groups: dict[tuple[int, bool, int], list[str]] = {}
        masks: dict[tuple[int, bool, int], list[str]] = {}
        has_own = any(_split_of(relative) == split for relative in self._below)
        for relative in self._below:
            named = _split_of(relative)
            # Rows for validation are often carved out of the training folder, which has no counterpart then.
            if named in (split, None) or not has_own:
                said = {word for word in words(os.path.basename(relative)) if not (word.isdigit() or split_in(word))}
                kinship = 0 if named == split else 1 if named is None else 2 if named == "train" else 3
                rank = kinship, bool(said and not said & _IMAGE_WORDS), relative.count(os.sep)
                (masks if said and said <= _MASK_WORDS else groups).setdefault(rank, []).append(
                    os.path.join(self._home, relative)
                )
        yield from (tuple(groups[rank]) for rank in sorted(groups))
        above = os.path.dirname(self._home)
        yield (above,)
        yield from ((os.path.join(above, name),) for name in _sub_folders(above) if name.lower() in _IMAGE_WORDS)
        yield from (tuple(masks[rank]) for rank in sorted(masks))  # they share their names with the photos

    @cached_property
    def _below(self) -> list[str]:
        found: list[str] = []
        level = [""]
        for _ in range(_DEPTH):
            level = [os.path.join(each, name) for each in level for name in _sub_folders(f"{self._home}/{each}")]
            level = level[: _MOST_FOLDERS - len(found)]
            found += level
        return found

    def _matches(self, folders: _Folders, name: str) -> list[str]:
        inner, slash, base = unicodedata.normalize("NFC", name).replace("\\", "/").rpartition("/")
        inner += slash
        key = (folders[:1] if os.path.isabs(inner) else folders), inner
        if key not in self._indexes:
            self._indexes[key] = _index([os.path.join(folder, inner) for folder in key[0]])
        index = self._indexes[key]
        # A spreadsheet turns the id 5 into 5.0, and Windows does not mind the case.
        return index.get(base) or index.get(re.sub(r"(?<=\d)\.0$", "", base)) or index.get(f"/{base.lower()}", [])


def shared_folder(names: Sequence[str]) -> str:
    """The folders that all these paths begin with, up to the last slash."""
    start = os.path.commonprefix([min(names), max(names)]).replace("\\", "/")  # noqa: RUF071  they may not be local
    return start[: start.rfind("/") + 1]


def training_classes(table: Path) -> tuple[Path, list[str]] | None:
    """A folder of training images beside a table or beside its folder, and the class folders in it."""
    home = table.absolute().parent
    for parent in (home, home.parent) if split_of_folder(home.name) else (home,):
        for name in _sub_folders(str(parent)):
            if split_of_folder(name) == "train":
                return parent / name, _sub_folders(str(parent / name))
    return None


def _split_of(relative: str) -> str | None:
    return next(filter(None, map(split_in, relative.split(os.sep))), None)


def _entries(folder: str) -> list[os.DirEntry[str]]:
    for spelling in dict.fromkeys((folder, unicodedata.normalize("NFD", folder))):
        with suppress(OSError, ValueError), os.scandir(spelling) as entries:
            return list(entries)
    return []


def _sub_folders(folder: str) -> list[str]:
    return sorted(entry.name for entry in _entries(folder) if _is_folder(entry) and not is_hidden(entry.name))


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:
        return False


def _index(folders: list[str]) -> dict[str, list[str]]:
    """Files by name, images also by stem, and after a slash by their name in lower case."""
    index: dict[str, list[str]] = {}
    for folder in folders:
        for entry in _entries(folder):
            if not _is_folder(entry):
                name, path = unicodedata.normalize("NFC", entry.name), entry.path
                for key in (name, name.rpartition(".")[0], f"/{name.lower()}") if has_image_suffix(name) else (name,):
                    index.setdefault(key, []).append(path)
    return index
