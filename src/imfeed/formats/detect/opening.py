"""Opens local files in the format that they are found to be in."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from imfeed.core.arguments import flag, one_of, suggestion
from imfeed.core.errors import DataError, warn
from imfeed.data import Dataset
from imfeed.data.pixel_options import PIXEL_OPTIONS, PixelOptions
from imfeed.formats.archives import tars, webdataset
from imfeed.formats.cards.card_images import open_split_folders
from imfeed.formats.cards.card_selection import by_card
from imfeed.formats.detect.accounting import account_for
from imfeed.formats.detect.detection import detect
from imfeed.formats.detect.explaining import provenance_of
from imfeed.formats.detect.plugins import plugin_formats
from imfeed.formats.detect.precedence import ARCHIVE, FORMATS, IMAGES, TABLE, WEBDATASET
from imfeed.formats.detect.scene_files import IsAScene, is_scene
from imfeed.formats.detect.searches import claims_among, several_formats
from imfeed.formats.detect.selecting import select
from imfeed.formats.folder_tree import Folder, unread_images
from imfeed.formats.format import Format, Selection, check_honoured
from imfeed.formats.matches import Matches
from imfeed.formats.shards import warn_of_joined_series
from imfeed.io.file_names import has_heif_suffix, has_image_suffix
from imfeed.io.storage.compressed import head
from imfeed.io.text import checked_encoding

GENERAL_OPTIONS = ("text_encoding", "config_name", "include_heif", *PIXEL_OPTIONS)
"""The options that are no one format's."""


def open_path(
    source: Path | Iterable[Path] | Selection,
    format_name: str | None,
    options: dict[str, Any],
    *,
    skip_errors: bool = False,
    accounts: bool = False,
) -> dict[str, Callable[[], Any]]:
    """What opens each split. A built-in format gives a Source, and a plug-in a Dataset.

    `accounts` warns of unused files. It is for what the user pointed at, and not for where a named set was found.
    """
    chosen = None if format_name is None else _format_named(format_name)
    selection = source if isinstance(source, Selection) else select(source)
    options = dict(options)
    selection = replace(selection, text_encoding=checked_encoding(options.pop("text_encoding", None)))
    selection = replace(selection, pixel_options=(pixel_options := PixelOptions.taken_from(options)))
    include_heif = flag("include_heif", options.pop("include_heif", False))
    selection = _with_heif(selection) if include_heif else _without_heif(selection)
    if selection.origin in ("file", "folder") and not chosen and "image_key" not in options:
        path = selection.root if selection.folder else selection.files[0]
        if is_scene(path, selection.folder.others if selection.folder else None):
            raise IsAScene(path)
    given = replace(selection, skip_errors=skip_errors, is_format_chosen=bool(chosen))
    given, split_folders = by_card(given, options.pop("config_name", None), chosen)
    format, selection = (IMAGES, given) if split_folders else detect(given, chosen, plugin_formats)
    if selection.folder and selection.folder.includes_heif:  # also where they were found to be the only images
        given = replace(given, folder=selection.folder)
    format = _by_members(format, selection.files, chosen, options)
    if include_heif and not format.owns_images:
        raise TypeError(f"include_heif is for folders of image files, but {selection.root} is read as {format.name}.")
    check_options(options, format.options, f"the {format.name} format")
    open_splits = partial(open_split_folders, format, split_folders) if split_folders else format.open
    try:
        openers = open_splits(selection, **options)
    except DataError as error:
        # A plug-in's files may be zips or tables too, and then a built-in format gets them first.
        for name in () if chosen else claims_among(selection.files[:1], plugin_formats().values()):
            error.args = (f'{error} To read it with the plug-in, pass format="{name}".',)
        raise
    unused = account_for(given, selection, format) if accounts else []

    def opened(split: str) -> Any:
        data = openers[split]()  # first, since it may add to the account
        if pixel_options:
            check_honoured(pixel_options, data, f"The {format.name} format")
        if accounts:
            warn_of_joined_series(selection, format, openers, split)
        provenance = provenance_of(split, selection, format, unused)
        if isinstance(data, Dataset):
            return data._with_provenance(provenance)
        data.provenance = provenance
        return data

    return {split: partial(opened, split) for split in openers}


def _with_heif(selection: Selection) -> Selection:
    return replace(selection, folder=Folder(selection.root, include_heif=True)) if selection.folder else selection


def _without_heif(selection: Selection) -> Selection:
    """Where a glob matches other data too, AVIF and HEIC files are left out, as they are in a folder."""
    files = selection.files
    if not isinstance(files, Matches) or not (heif := [file for file in files.others if has_heif_suffix(file.name)]):
        return selection
    rest = replace(files, others=[file for file in files.others if not has_heif_suffix(file.name)])
    if not (rest.images or claims_among(rest.others, TABLE)):
        return selection
    if problem := unread_images((file.parent, file.name) for file in heif):
        warn(problem)
    return replace(selection, files=rest)


def _by_members(format: Format, files: Collection[Path], chosen: Format | None, options: Collection[str]) -> Format:
    """The format that reads these files, which is `format` unless they are archives: only members tell those apart."""
    if format is IMAGES and isinstance(files, Matches) and files.images:
        return format
    if format is IMAGES and files and all(not has_image_suffix(f.name) and ARCHIVE.claims(f, head(f)) for f in files):
        return ARCHIVE
    shards = [file for file in files if tars.claims(file, head(file))] if format is ARCHIVE and not chosen else []
    if not (shards and ("image_key" in options or "label_key" in options or webdataset.are_shards(shards))):
        return format
    if zips := sorted(set(files) - set(shards)):
        raise several_formats({WEBDATASET.name: shards, ARCHIVE.name: zips})
    return WEBDATASET


def _format_named(name: str) -> Format:
    formats = FORMATS if isinstance(name, str) and name in FORMATS else FORMATS | plugin_formats()
    return formats[one_of("format", name, formats)]


def format_at(path: Path) -> str | None:
    """The name of the built-in format that a file or folder would be opened as."""
    try:
        return detect(select(path), None)[0].name
    except (DataError, OSError, ValueError):
        return None


def check_options(options: dict[str, Any], known: list[str], owner: str) -> None:
    for option in options:
        if option not in known:
            close = suggestion(
                option,
                [
                    *known,
                    "split",
                    "root",
                    "download",
                    "format",
                    "on_error",
                    "stream",
                    "cache_size",
                    *GENERAL_OPTIONS,
                ],
            )
            raise TypeError(f"{option!r} is not an option of {owner}, which has {', '.join(known) or 'none'}.{close}")
