"""Numbers the images of a folder tree, and finds the image that each entry of a list names."""

import os
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TypeAlias

import numpy as np

from imfeed.core.ndarrays import Integers, spread
from imfeed.data.sources.file_blobs import FileGroup
from imfeed.data.split_names import split_in, split_of_folder, words
from imfeed.formats.folder_tree import Folder
from imfeed.formats.tables.locating import shared_folder
from imfeed.io.file_names import has_image_suffix

_Parts: TypeAlias = tuple[str, ...]

MISSING, AMBIGUOUS = -1, -2

_PROBES = 32
_MASK_WORDS = re.compile("mask|annot|trimap|seg|label|depth|^gt$")


class ImageIndex:
    """An image's id counts through the folders, and within each through the sorted names."""

    def __init__(self, top: Folder) -> None:
        self.groups, self.depth = top.all_images(), len(top.path.absolute().parts)
        self.starts = np.cumsum([0, *(group.count for group in self.groups)])
        self.parts = [Path(group.folder).parts for group in self.groups]
        self.splits: list[str | None] = [None] * len(self.groups)
        """The split that the name of each folder gives, if it gives one."""
        self._places = {group.folder: place for place, group in enumerate(self.groups)}
        self._lookups: dict[tuple[int, ...], _Lookup] = {}
        self._masks: dict[int, bool] = {}

    def __len__(self) -> int:
        return int(self.starts[-1])

    def folders_of(self, ids: Integers) -> Integers:
        return self.starts.searchsorted(ids, "right") - 1

    def count_beside(self, ids: Integers) -> int:
        """How many images the folders of these hold."""
        return int(np.diff(self.starts)[np.unique(self.folders_of(ids))].sum())

    def ids_of(self, groups: Sequence[FileGroup]) -> Integers:
        ids = []
        for group in groups:
            place = self._places[group.folder]
            own, whole = np.arange(*self.starts[place : place + 2]), self.groups[place]
            if group.count < whole.count:
                chosen = set(group.sorted_names())
                own = own[[name in chosen for name in whole.sorted_names()]]
            ids.append(own)
        return np.concatenate(ids)

    def paths(self, ids: Integers) -> Iterator[str]:
        folders = self.folders_of(ids)
        names = {place: self.groups[place].sorted_names() for place in np.unique(folders).tolist()}
        for place, at in zip(folders.tolist(), (ids - self.starts[folders]).tolist(), strict=True):
            yield f"{self.groups[place].folder}{os.sep}{names[place][at]}"

    def finds(self, entry: str) -> bool:
        """Whether any image has this name, whichever folder it is in. This builds no index."""
        name = _loose(entry.replace("\\", "/").rpartition("/")[2])
        return bool(name) and (f"\0{name}\0" in self._names if has_image_suffix(name) else f"\0{name}\1" in self._stems)

    def are_masks(self, place: int) -> bool:
        """Whether a folder is named as masks are, and its first image shares its stem with one elsewhere."""
        if place not in self._masks:
            is_named = any(_MASK_WORDS.search(word) for part in self.parts[place][self.depth :] for word in words(part))
            stem = _loose(self.groups[place].names[:512].partition("\0")[0].rpartition(".")[0])
            self._masks[place] = is_named and self._stems.count(f"\0{stem}\1") > 1
        return self._masks[place]

    def match(self, entries: Sequence[str], home: Path, split: str | None, *, may_borrow: bool) -> Integers:
        """The id for each entry, or MISSING or AMBIGUOUS.

        All entries are looked for in the same folders, so a file that `train/` lacks is never taken from `test/`. Paths
        from another machine lose as little of their shared start as it takes to find them.

        Args:
            home: The folder of the list.
            may_borrow: Whether bare names may be those of another split's folder, if `split` has none of its own.
        """
        probes = [entries[at] for at in spread(len(entries), _PROBES).tolist()]
        shared = _folders_in(shared_folder(entries))
        named = {split_of_folder(part) for entry in probes for part in re.split(r"[/\\]", entry)[:-1]} - {None}
        scopes: list[set[str | None]] = [{*self.splits}]
        if split and not named and (split in self.splits or not may_borrow):
            scopes = [{split}, {None}]
            if all("/" in entry for entry in probes):  # such as data_256 beside val_256, which is named for no split
                scopes.append({each for each in self.splits if each and not split_in(each)})
        elif split and not named:
            scopes = [{None}, {"train"}, *scopes]
        ways = [(0, scope) for scope in scopes]
        ways += [(cut, each) for cut in range(1, len(shared) + 1) for each in ([{None, *named}] if named else scopes)]
        origin = home.absolute().parts
        fitting = (way for way in ways if (self._ids(probes, origin, *way) != MISSING).any())
        return self._ids(entries, origin, *next(fitting, ways[0]))

    def forget_names(self) -> None:
        """Frees what only matching needs."""
        self._lookups.clear()
        for name in ("_names", "_stems"):
            vars(self).pop(name, None)

    def _ids(self, entries: Sequence[str], home: _Parts, cut: int, scope: set[str | None]) -> Integers:
        lookups: dict[str, list[_Lookup]] = {}

        def id_of(entry: str) -> int:
            inner, _, name = entry.replace("\\", "/").rpartition("/")
            if inner not in lookups:
                lookups[inner] = self._tiers(_folders_in(inner)[cut:], home, scope)
            for lookup in lookups[inner]:
                if (found := lookup.id_of(name)) != MISSING:
                    return found
            return MISSING

        return np.fromiter(map(id_of, entries), np.int64, len(entries))

    def _tiers(self, tail: _Parts, home: _Parts, scope: set[str | None]) -> list["_Lookup"]:
        """The folders that end in `tail`: the one that it leads to from `home`, those below `home`, and the rest."""
        tiers: dict[tuple[bool, ...], list[int]] = {}
        for place in self._by_tail.get(tuple(map(_loose, tail)), ()):
            parts = self.parts[place]
            if parts == home + tail and (tail or self.splits[place] in scope):
                tiers[()] = [place]
            elif self.splits[place] in scope and (tail or not self.are_masks(place)):
                tiers.setdefault((self.are_masks(place), parts[: len(home)] != home), []).append(place)
        ranks = sorted(tiers)
        # Only images that lie beside the list leave room for others, in the folders below it.
        ranks = ranks[: 2 if ranks[:2] == [(), (False, False)] and not tail else 1]
        return [self._lookup(tuple(tiers[rank])) for rank in ranks]

    def _lookup(self, places: tuple[int, ...]) -> "_Lookup":
        if places not in self._lookups:
            self._lookups[places] = _Lookup([(self.groups[place], int(self.starts[place])) for place in places])
        return self._lookups[places]

    @cached_property
    def _by_tail(self) -> dict[_Parts, list[int]]:
        places: dict[_Parts, list[int]] = {}
        for place, parts in enumerate(self.parts):
            loose = tuple(map(_loose, parts[1:]))
            for start in range(len(loose) + 1):
                places.setdefault(loose[start:], []).append(place)
        return places

    @cached_property
    def _names(self) -> str:
        return _loose("\0".join(["", *(group.names for group in self.groups), ""]))

    @cached_property
    def _stems(self) -> str:
        """Each name between NUL and \\1, without its suffix."""
        return re.sub(r"(?:\.[a-z]{3,4})?\0", "\1\0", self._names)


class _Lookup:
    """The images of some folders by name. The looser keys are made only if a name is not found as it is written."""

    def __init__(self, groups: list[tuple[FileGroup, int]]) -> None:
        self._groups = groups

    def id_of(self, name: str) -> int:
        if has_image_suffix(name):
            found = self._exact.get(name)
            return self._loose.get(_loose(name), MISSING) if found is None else found
        found = self._by_stem.get(name)
        # A spreadsheet turns the id 5 into 5.0.
        return self._by_stem.get(re.sub(r"(?<=\d)\.0$", "", _composed(name)), MISSING) if found is None else found

    @cached_property
    def _exact(self) -> dict[str, int]:
        return self._keyed(str)

    @cached_property
    def _loose(self) -> dict[str, int]:
        return self._keyed(_loose)

    @cached_property
    def _by_stem(self) -> dict[str, int]:
        return self._keyed(lambda name: _composed(name.rpartition(".")[0] if has_image_suffix(name) else name))

    def _keyed(self, key_of: Callable[[str], str]) -> dict[str, int]:
        ids: dict[str, int] = {}
        for group, start in self._groups:
            for number, key in enumerate(map(key_of, group.sorted_names()), start):
                ids[key] = AMBIGUOUS if key in ids else number
        return ids


def class_folders(folders: Sequence[_Parts]) -> list[str] | None:
    """For each folder, its first part that not all share. None if these are no classes."""
    depth = next((at for at, names in enumerate(zip(*folders, strict=False)) if len(set(names)) > 1), 1 << 16)
    names = [parts[depth] if len(parts) > depth else "" for parts in folders]
    return names if all(names) and not all(map(split_in, names)) else None


def _folders_in(inner: str) -> _Parts:
    return tuple(part for part in inner.split("/") if part not in ("", ".", ".."))


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def _loose(name: str) -> str:
    """macOS writes accents in another way, and Windows does not mind the case."""
    return _composed(name).lower()
