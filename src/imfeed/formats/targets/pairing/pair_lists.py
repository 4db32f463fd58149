"""Lists and tables that name an image and its partner in each line. They outrank the names of the files."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import TypeAlias

from imfeed.core.errors import DataError
from imfeed.formats.descriptions.candidate_files import candidates_in
from imfeed.formats.folder_tree import Folder
from imfeed.formats.tables.delimited import lines_of
from imfeed.formats.targets.pairing.file_series import FileSeries, NamePairs
from imfeed.io.file_names import IMAGE_SUFFIXES
from imfeed.io.storage.mapped import FileBytes

ListedPairs: TypeAlias = dict[tuple[FileSeries, FileSeries], NamePairs]

_PATH = re.compile(rf"""[^\s,;|"][^\t,;|"]*?\.(?:{"|".join(sorted(IMAGE_SUFFIXES))})(?![^\s,;|"])""", re.IGNORECASE)
_FIRST_LINES = 8


def listed_pairs(top: Folder, series: Sequence[FileSeries], encoding: str) -> ListedPairs:
    """Under both orders of each two series. A list that cannot be read is warned of when it is read for its splits."""
    rows: list[list[str]] = []
    for candidate in (each for each in candidates_in(top)[0] if each.is_declared):
        with suppress(DataError, OSError):
            rows += _rows(candidate.path, encoding)
    holders: dict[str, list[FileSeries]] = {}
    for each in series if rows else ():
        for name in each.names:
            holders.setdefault(name, []).append(each)
    pairs: dict[tuple[FileSeries, FileSeries], dict[tuple[str, str], None]] = {}
    for paths in rows:
        files = [found for path in paths if (found := _located(path, holders))]
        for (one, name), (other, partner) in ((a, b) for a in files for b in files if a[0] is not b[0]):
            pairs.setdefault((one, other), {})[name, partner] = None
    return {key: list(own) for key, own in pairs.items()}


def _rows(path: Path, encoding: str) -> Iterator[list[str]]:
    has_pairs = False
    for count, (_, line) in enumerate(lines_of(path, FileBytes(path).data, encoding)):
        if len(paths := _PATH.findall(line)) > 1 and not line.startswith("#"):
            has_pairs = True
            yield paths
        elif count > _FIRST_LINES and not has_pairs:
            return


def _located(path: str, holders: dict[str, list[FileSeries]]) -> tuple[FileSeries, str] | None:
    """The one file whose path ends most like this one, which may be that of another machine."""
    *folders, name = re.split(r"[/\\]+", path)

    def shared(series: FileSeries) -> int:
        both = zip(reversed(folders), reversed(series.files.folder.split(os.sep)), strict=False)
        return len(list(takewhile(lambda pair: pair[0] == pair[1], both)))

    is_bare = set(folders) <= {"", ".", ".."}
    ranked = sorted(holders.get(name, ()), key=shared, reverse=True)
    if not ranked or (len(ranked) > 1 and shared(ranked[0]) == shared(ranked[1])) or not (is_bare or shared(ranked[0])):
        return None
    return ranked[0], name
