"""Decides which format a selection is in, by the same steps for a file, a list, a glob and a folder."""

import itertools
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

from imfeed.core.errors import DataError, warn
from imfeed.data.split_names import split_of_folder
from imfeed.formats.detect.precedence import ARCHIVE, FORMATS, IMAGES, PLUGIN_PRIORITY, TABLE
from imfeed.formats.detect.searches import (
    MANY_IMAGES,
    Claims,
    FileSearch,
    FolderSearch,
    are_companions,
    claims_among,
    several_formats,
    some_images,
)
from imfeed.formats.folder_tree import Folder
from imfeed.formats.format import Format, Selection, refusal
from imfeed.formats.matches import Matches, without_images
from imfeed.io.file_names import is_hidden, suffix_of

_Plugins: TypeAlias = Callable[[], dict[str, Format]]
"""What loads the formats of other packages."""


def detect(selection: Selection, chosen: Format | None, plugins: _Plugins = dict) -> tuple[Format, Selection]:
    """The format, and the selection narrowed to its files. `chosen` is the format that the user asked for."""
    top, files = selection.folder, selection.files
    if isinstance(files, Matches) and chosen in (None, IMAGES) and len(files) - len(files.others) > MANY_IMAGES:
        # There may be millions, and a few weigh as much as all.
        few = [*itertools.islice(files.image_paths(), MANY_IMAGES), *files.others]
        format, narrowed = detect(replace(selection, files=few), chosen, plugins)
        if format is IMAGES:
            return format, replace(selection, files=Matches(files.images, list(without_images(narrowed.files))))
    declared = chosen or _by_suffix(files)
    if declared and selection.is_named:
        return declared, selection
    # format="images" asks for a folder of images, packed or not.
    table = (IMAGES, ARCHIVE) if top and chosen is IMAGES else (chosen,) if chosen else TABLE
    priority, claims = _best_claims(selection, table, is_chosen=chosen is not None)
    if declared and not claims and not top:
        return declared, selection
    if not chosen and not claims:
        priority, claims = _best_claims(selection, list(plugins().values()))
    elif not chosen and not _is_surely_the_data(selection, priority, claims):
        _warn_of_plugins(selection, claims, plugins)
    if not claims and top and IMAGES in table and (wider := Folder(top.path, include_heif=True)).has_images():
        return IMAGES, replace(selection, folder=wider)
    if not claims or (selection.is_named and sum(map(len, claims.values())) < len(files)):
        raise _not_understood(selection, chosen, plugins)
    if len(claims) > 1:
        raise several_formats(claims)
    ((name, files),) = claims.items()
    format = FORMATS.get(name) or plugins()[name]
    if top and priority == PLUGIN_PRIORITY:
        files = _with_other_splits(format, files, top)
    elif top and format is not chosen:
        if format is ARCHIVE:
            files = _with_other_splits(format, files, top)
        elif priority > IMAGES.priority:  # nothing outranks it, so it gets the files that it would if it were chosen
            return detect(selection, format)
    return format, replace(selection, files=files)


def _by_suffix(files: Sequence[Path]) -> Format | None:
    return next((row for row in TABLE if files and all(suffix_of(file.name) == row.suffix for file in files)), None)


def _best_claims(selection: Selection, table: Sequence[Format], *, is_chosen: bool = False) -> tuple[int, Claims]:
    """The first priority at which there is data, and that data. It is empty if there is none."""
    if not (rows := [row for row in table if row.only_in in (None, selection.origin)]):
        return 0, {}
    top, keeps_all = selection.folder, is_chosen or selection.is_named
    search = FolderSearch(top, keeps_all=keeps_all) if top else FileSearch(selection.files, rows, keeps_all=keeps_all)
    for priority in sorted({row.priority for row in rows}):
        if claims := search.find([row for row in rows if row.priority == priority]):
            return priority, claims
    return 0, {}


def _with_other_splits(format: Format, files: list[Path], top: Folder) -> list[Path]:
    """One split may be a single file, and the next a folder of them, as ImageNet's archives are."""
    had = set(map(Selection([], "folder", top.path).split_of, files))
    lacking = [folder for name, folder in top.folders.items() if split_of_folder(name) not in (None, *had)]
    found = (FolderSearch(folder, keeps_all=False).find([format]) for folder in lacking)
    return sorted([*files, *(file for claims in found for file in claims.get(format.name, ()))], key=str)


def _is_surely_the_data(selection: Selection, priority: int, claims: Claims) -> bool:
    """Whether it is not worth importing plug-ins to see if they would read something else here."""
    if selection.is_named:
        return True
    if IMAGES.name in claims:
        return (some_images(selection.folder)[0] if selection.folder else len(claims[IMAGES.name])) >= MANY_IMAGES
    return priority < IMAGES.priority and not are_companions(claims)


def _warn_of_plugins(selection: Selection, claims: Claims, plugins: _Plugins) -> None:
    read, reading = set(itertools.chain(*claims.values())), f"{selection.root} is read as {', '.join(claims)}"
    with suppress(DataError):
        for name, files in _best_claims(selection, list(plugins().values()), is_chosen=True)[1].items():
            if unread := next((file for file in files if file not in read), None):
                warn(f'{reading}, without {unread}. To read that, pass format="{name}".')
                selection.account.leave_out([file for file in files if file not in read], f"in the format {name}")


def _not_understood(selection: Selection, chosen: Format | None, plugins: _Plugins) -> DataError:
    formats = FORMATS if chosen else FORMATS | plugins()
    known = f"in a format that imfeed reads ({', '.join(formats)})"
    if selection.folder:
        held = sorted(name for name in os.listdir(selection.root) if not is_hidden(name))
        contents = f"It holds {', '.join(held[:5])}{', ...' * (len(held) > 5)}" if held else "It is empty"
        wanted = f"in the format {chosen.name}" if chosen else known
        return DataError(f"{selection.root} holds no data {wanted}. {contents}.")
    claims = claims_among(selection.files, formats.values())
    claimed = {file for files in claims.values() for file in files}
    unclaimed = next((file for file in selection.files if file not in claimed), None)
    return refusal(unclaimed, f"{known}. If it is, pass format=") if unclaimed else several_formats(claims)
