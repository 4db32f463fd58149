"""Decides which format a selection is in, by the same steps for a file, a list, a glob and a folder."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from imfeed.core.errors import DataError, warn
from imfeed.formats.detect import archive_kinds
from imfeed.formats.detect.precedence import ARCHIVE, FORMATS, IMAGES, TABLE, WARNED_OF
from imfeed.formats.detect.searches import MANY_IMAGES, Claims, FileSearch, FolderSearch, claims_among, several_formats
from imfeed.formats.folder_tree import Folder
from imfeed.formats.format import Format, Selection, refusal
from imfeed.io.file_names import is_hidden, suffix_of


def detect(selection: Selection, chosen: Format | None) -> tuple[Format, Selection]:
    """The format, and the selection narrowed to its files. `chosen` is the format that the user asked for."""
    top, files = selection.folder, selection.files
    declared = chosen or _by_suffix(files)
    if declared and selection.is_named:
        return declared, selection
    # format="images" asks for a folder of images, packed or not.
    table = (IMAGES, ARCHIVE) if top and chosen is IMAGES else (chosen,) if chosen else TABLE
    rows = [row for row in table if row.only_in in (None, selection.origin)]
    keeps_all = chosen is not None or selection.is_named
    search = FolderSearch(top, keeps_all=keeps_all) if top else FileSearch(files, rows, keeps_all=keeps_all)
    priority, claims = _best_claims(search, rows)
    if declared and not claims and not top:
        return declared, selection
    if not claims or (selection.is_named and sum(map(len, claims.values())) < len(files)):
        raise _not_understood(selection, chosen)
    if len(claims) > 1:
        raise several_formats(claims)
    ((name, files),) = claims.items()
    format = FORMATS[name]
    if top and format is not chosen:
        if format is IMAGES:
            _warn_of_outranked(top)
        elif format is ARCHIVE:
            files = archive_kinds.with_other_splits(files, top)
        elif priority > IMAGES.priority:  # nothing outranks it, so it gets the files that it would if it were chosen
            return detect(selection, format)
    return format, replace(selection, files=files)


def _by_suffix(files: Sequence[Path]) -> Format | None:
    return next((row for row in TABLE if files and all(suffix_of(file.name) == row.suffix for file in files)), None)


def _best_claims(search: FileSearch | FolderSearch, rows: Sequence[Format]) -> tuple[int, Claims]:
    """The first priority at which there is data, and that data. It is empty if there is none."""
    for priority in sorted({row.priority for row in rows}):
        if claims := search.find([row for row in rows if row.priority == priority]):
            return priority, claims
    return 0, {}


def _warn_of_outranked(top: Folder) -> None:
    search = FolderSearch(top, keeps_all=False)
    if search.images()[0] >= MANY_IMAGES:
        return
    read = f"The few image files in {top.path} are read"
    if len(tars := archive_kinds.numbered_tars(top)) > 1:
        warn(f'{read}, and not its {len(tars):,} tars such as {tars[0]}. To read those, pass format="webdataset".')
    with suppress(DataError):
        for name, files in _best_claims(search, [row for row in TABLE if row.priority in WARNED_OF])[1].items():
            warn(f'{read}, and not {files[0]}. To read that, pass format="{name}".')


def _not_understood(selection: Selection, chosen: Format | None) -> DataError:
    known = f"in a format that imfeed reads ({', '.join(FORMATS)})"
    if selection.folder:
        held = sorted(name for name in os.listdir(selection.root) if not is_hidden(name))
        contents = f"It holds {', '.join(held[:5])}{', ...' * (len(held) > 5)}" if held else "It is empty"
        wanted = f"in the format {chosen.name}" if chosen else known
        return DataError(f"{selection.root} holds no data {wanted}. {contents}.")
    claims = claims_among(selection.files, FORMATS.values())
    claimed = {file for files in claims.values() for file in files}
    unclaimed = next((file for file in selection.files if file not in claimed), None)
    return refusal(unclaimed, f"{known}. If it is, pass format=") if unclaimed else several_formats(claims)
