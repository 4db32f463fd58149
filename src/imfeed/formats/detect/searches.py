"""Finds the files that some formats claim: among given files, or in a folder and the few levels below it."""

import itertools
import os
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

from imfeed.core.errors import DataError
from imfeed.formats.clutter import is_event_log
from imfeed.formats.detect.precedence import IMAGES
from imfeed.formats.folder_tree import Folder, is_companion
from imfeed.formats.format import Format
from imfeed.formats.shards import series_of
from imfeed.io.file_names import has_image_suffix, suffix_of
from imfeed.io.storage.compressed import head

Claims: TypeAlias = dict[str, list[Path]]
"""The files of each format, by its name."""

MANY_IMAGES = 8
"""Fewer may be mere previews of other data."""
_DEPTH = 3
_MOST_FOLDERS = 64
_MOST_COMPANIONS = 64


class FileSearch:
    """`keeps_all` is for when the user has chosen the format or named each file: then no metadata is left out."""

    def __init__(self, files: Sequence[Path], rows: Sequence[Format], *, keeps_all: bool) -> None:
        self._formats = {row.name: row for row in rows}
        if not keeps_all:
            files = [file for file in _without_shard_metadata(files) if not is_event_log(file.name)]
        self._claims = claims_among(files, self._formats.values())

    def find(self, rows: Sequence[Format]) -> Claims:
        names = {row.name for row in rows if self._has_files_of(row)}
        claims = {name: files for name, files in self._claims.items() if name in names}
        images = self._claims.get(IMAGES.name)
        return {} if claims and images and _accompany_images(claims, rows, len(images), images[0]) else claims

    def _has_files_of(self, row: Format) -> bool:
        return any(row is self._formats[row.name] or row.claims(f, head(f)) for f in self._claims.get(row.name, ()))


class FolderSearch:
    """The same for a folder, of which it lists no more than it needs."""

    def __init__(self, top: Folder, *, keeps_all: bool) -> None:
        self._top, self._keeps_all = top, keeps_all

    def find(self, rows: Sequence[Format]) -> Claims:
        """The files nearest the top decide: those of `MNIST/raw` or `cifar-10-batches-py` are found from above."""
        if IMAGES in rows:  # they count at any depth, and stay in the Folder, since there may be millions
            return {IMAGES.name: []} if self._top.has_images() else {}
        for depth, folders in enumerate(_levels(self._top, _MOST_FOLDERS)):
            claims = claims_among(self._files(folders, _MOST_FOLDERS), rows)
            if claims and (self._keeps_all or not _accompany_images(claims, rows, *some_images(self._top))):
                # A few folders tell the format, but the data is in all that lie as deep.
                level = next(itertools.islice(_levels(self._top, None), depth, None))
                is_whole = len(level) == len(folders) and len(_below(folders)) <= _MOST_FOLDERS
                return claims if is_whole else claims_among(self._files(level, None), rows)
        return {}

    def _files(self, folders: list[Folder], most: int | None) -> Sequence[Path]:
        """The files to look into."""
        files = [each.path / name for each in folders for name in self._names(each) if not is_event_log(name)]
        # Kaggle wraps each file in a folder of the same name.
        files += [inner for each in _below(folders)[:most] if os.path.isfile(inner := each.path / each.name)]
        return sorted(files if self._keeps_all else _without_shard_metadata(files), key=str)

    def _names(self, folder: Folder) -> list[str]:
        """Each image may have a caption or annotations, beside it or in a folder of their own, so a few must do."""
        if self._keeps_all:
            return folder.others
        names = [name for name in folder.others if not name.endswith(".cache")]  # Ultralytics leaves arrays so named
        if len(names) <= _MOST_COMPANIONS:
            return names
        if folder.images.count >= MANY_IMAGES:
            return _rarest(names)
        rest = [name for name in names if not name.endswith((".txt", ".xml"))]
        return rest if len(names) - len(rest) > _MOST_COMPANIONS and self._top.has_images() else names


def claims_among(files: Sequence[Path], formats: Collection[Format]) -> Claims:
    """Each file goes to the first format that claims it."""
    claims: Claims = {}
    unclaimed: list[Path] = []
    with_images = IMAGES in formats
    for file in files:
        if with_images and has_image_suffix(file.name):  # there may be millions, and the decoder goes by content
            claims.setdefault(IMAGES.name, []).append(file)
            continue
        start = head(file)
        owner = next((format.name for format in formats if format.claims(file, start)), None)
        (claims.setdefault(owner, []) if owner else unclaimed).append(file)
    # A file that differs from a format's files only in its number is one of them, whatever has become of its start.
    for name in claims.keys() - {IMAGES.name} if unclaimed else ():
        known = set(map(_series, claims[name]))
        members = {*claims[name], *(file for file in unclaimed if _series(file) in known)}
        claims[name] = [file for file in files if file in members]
    return claims


def some_images(top: Folder) -> tuple[int, Path]:
    """How many images lie near the top, counted only until they are many, and a folder that holds some."""
    count, holder = 0, top.path
    with suppress(DataError):  # a folder that cannot be listed must not block the data beside it
        for folder in itertools.chain.from_iterable(_levels(top, _MOST_FOLDERS)):
            if folder.images.count:
                count, holder = count + folder.images.count, folder.path
            if count >= MANY_IMAGES:
                break
    return count, holder


def are_companions(claims: Claims) -> bool:
    return all(is_companion(file.name) for files in claims.values() for file in files)


def several_formats(claims: Claims) -> DataError:
    found = " and ".join(f"{name} ({files[0]})" for name, files in claims.items())
    return DataError(f"There is data in more than one format: {found}. Pass format=, or name the files to read.")


def _accompany_images(claims: Claims, rows: Sequence[Format], count: int, example: Path) -> bool:
    """Whether the claimed files only accompany `count` images, as `mean.npy` does. Beside many, they must."""
    if not count or any(row.owns_images for row in rows if row.name in claims):
        return False
    if are_companions(claims):
        return True
    if count >= MANY_IMAGES:
        raise several_formats({**claims, IMAGES.name: [example]})
    return False


def _series(file: Path) -> tuple[Path, str]:
    return file.parent, series_of(file.name)


def _without_shard_metadata(files: Sequence[Path]) -> Sequence[Path]:
    """img2dataset writes a table of addresses and captions, `00000.parquet`, beside `00000.tar`."""
    tables = {file.with_suffix(".parquet") for file in files if file.name.endswith(".tar")}
    return [file for file in files if file not in tables] if tables else files


def _levels(top: Folder, most: int | None) -> Iterator[list[Folder]]:
    folders = [top]
    for _ in range(_DEPTH + 1):
        yield folders[:most]
        folders = sorted(_below(folders[:most]), key=lambda folder: str(folder.path))


def _below(folders: list[Folder]) -> list[Folder]:
    return [below for folder in folders for below in folder.folders.values()]


def _rarest(names: list[str]) -> list[str]:
    """Those with the rarest suffixes, and among equals the last, since numbered captions sort before words."""
    counts = Counter(map(suffix_of, names))
    return sorted(names, key=lambda name: -counts[suffix_of(name)])[-_MOST_COMPANIONS:]
