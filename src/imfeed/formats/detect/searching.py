"""Searching a folder, and the few levels below it, for the files of one format."""

import itertools
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from imfeed.core.errors import DataError, warn
from imfeed.data.split_names import split_of_folder
from imfeed.formats.archives import tars, webdataset
from imfeed.formats.detect.claims import (
    ARCHIVE,
    IMAGES,
    KNOWN,
    MANY_IMAGES,
    claims_among,
    images_prevail,
    only_format,
    without_shard_notes,
)
from imfeed.formats.detect.registry import FORMATS, LEADING, YIELDING
from imfeed.formats.folder_tree import Folder
from imfeed.formats.format import Format, Selection
from imfeed.io.file_names import is_hidden, suffix_of

_DEPTH = 3
_MOST_FOLDERS = 64
_MOST_COMPANIONS = 64


def in_folder(top: Folder, chosen: Format | None) -> tuple[Format, Selection]:
    """The files nearest the top decide: those of `MNIST/raw` or `cifar-10-batches-py` are found from above."""
    path = top.path
    selection = Selection([], "folder", path, folder=top)
    if chosen is not FORMATS[IMAGES] and (claims := _nearest(top, [chosen] if chosen else LEADING, chosen)):
        return only_format(claims, selection)
    if chosen in (None, FORMATS[IMAGES]) and top.has_images():
        if not chosen:
            _warn_of_shards(top)
            _warn_of_yielding(top)
        return FORMATS[IMAGES], selection
    if not chosen and (found := _first_yielding(top)):
        return in_folder(top, FORMATS[found[0]])
    # An archive beside other data is what that was unpacked from, so archives come last.
    if chosen in (None, FORMATS[IMAGES]) and (claims := _nearest(top, [FORMATS[ARCHIVE]], None)):
        return only_format({ARCHIVE: _with_other_splits(claims[ARCHIVE], top)}, selection)
    if not chosen and (claims := _nearest(top, [FORMATS["csv"]], None)):
        return only_format(claims, selection)
    held = sorted(name for name in os.listdir(path) if not is_hidden(name))
    contents = f"It holds {', '.join(held[:5])}{', ...' * (len(held) > 5)}" if held else "It is empty"
    raise DataError(f"{path} holds no data {f'in the format {chosen.name}' if chosen else KNOWN}. {contents}.")


def _nearest(top: Folder, formats: list[Format], chosen: Format | None) -> dict[str, list[Path]]:
    def claims_in(folders: list[Folder], most: int | None) -> dict[str, list[Path]]:
        files = _candidates(folders, every_file=chosen is not None, most=most)
        return claims_among(without_shard_notes(files, chosen), formats)

    for depth, folders in enumerate(_levels(top)):
        if claims := claims_in(folders, _MOST_FOLDERS):
            count, example = (0, top.path) if chosen else _some_images(top)
            if not images_prevail(claims, count, example):
                # A few folders tell the format, but the data is in all that lie as deep.
                whole_level = next(itertools.islice(_levels(top, most=None), depth, None))
                if len(whole_level) > len(folders) or len(_below(folders)) > _MOST_FOLDERS:
                    return claims_in(whole_level, None)
                return claims
    return {}


def _with_other_splits(archives: list[Path], top: Folder) -> list[Path]:
    """One split may be a single archive, and the next a folder of them, as ImageNet's are."""
    had = set(map(Selection([], "folder", top.path).split_of, archives))
    lacking = [folder for name, folder in top.folders.items() if split_of_folder(name) not in (None, *had)]
    more = (file for folder in lacking for file in _nearest(folder, [FORMATS[ARCHIVE]], None).get(ARCHIVE, ()))
    return sorted([*archives, *more], key=str)


def _warn_of_shards(top: Folder) -> None:
    shards = [name for name in top.others if tars.SUFFIX.search(name) and webdataset.is_numbered(Path(name))]
    if len(shards) > 1 and _some_images(top)[0] < MANY_IMAGES:
        warn(
            f"The few image files in {top.path} are read, and not its {len(shards):,} tars such as {shards[0]}. "
            'To read those, pass format="webdataset".'
        )


def _first_yielding(top: Folder) -> tuple[str, Path] | None:
    found = ((name, files[0]) for format in YIELDING.values() for name, files in _nearest(top, [format], None).items())
    return next(found, None)


def _warn_of_yielding(top: Folder) -> None:
    with suppress(DataError):
        if _some_images(top)[0] < MANY_IMAGES and (found := _first_yielding(top)):
            warn(
                f"The few image files in {top.path} are read, and not {found[1]}. "
                f'To read that, pass format="{found[0]}".'
            )


def _levels(top: Folder, most: int | None = _MOST_FOLDERS) -> Iterator[list[Folder]]:
    folders = [top]
    for _ in range(_DEPTH + 1):
        yield folders[:most]
        folders = sorted(_below(folders[:most]), key=lambda folder: str(folder.path))


def _below(folders: list[Folder]) -> list[Folder]:
    return [below for folder in folders for below in folder.folders.values()]


def _candidates(folders: list[Folder], *, every_file: bool, most: int | None = _MOST_FOLDERS) -> list[Path]:
    """The files to look into. Among many images, each may have a caption, so a few must do."""
    files = [
        folder.path / name
        for folder in folders
        for name in (folder.others if every_file or folder.images.count < MANY_IMAGES else _rarest(folder.others))
    ]
    # Kaggle wraps each file in a folder of the same name.
    files += [inner for each in _below(folders)[:most] if os.path.isfile(inner := each.path / each.name)]
    return sorted(files, key=str)


def _rarest(names: list[str]) -> list[str]:
    """Those with the rarest suffixes, and among equals the last, since numbered captions sort before words."""
    counts = Counter(map(suffix_of, names))
    return sorted(names, key=lambda name: -counts[suffix_of(name)])[-_MOST_COMPANIONS:]


def _some_images(top: Folder) -> tuple[int, Path]:
    """How many images lie near the top, counted only until they are many, and a folder that holds some."""
    count, holder = 0, top.path
    with suppress(DataError):  # a folder that cannot be listed must not block the data beside it
        for folder in itertools.chain.from_iterable(_levels(top)):
            if folder.images.count:
                count, holder = count + folder.images.count, folder.path
            if count >= MANY_IMAGES:
                break
    return count, holder
