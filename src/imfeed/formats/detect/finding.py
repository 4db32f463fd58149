"""From what the user wrote (a file, a folder, a glob, braces or a list) to the files of one format."""

import glob
import inspect
import itertools
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from imfeed.core.arguments import one_of, suggestion
from imfeed.core.errors import DataError
from imfeed.formats.archives import tars, webdataset
from imfeed.formats.detect.claims import (
    ARCHIVE,
    IMAGES,
    KNOWN,
    SHARDS,
    claims_among,
    images_prevail,
    only_format,
    several_formats,
    without_shard_notes,
)
from imfeed.formats.detect.registry import FORMATS
from imfeed.formats.detect.scene_files import IsAScene, is_scene
from imfeed.formats.detect.searching import in_folder
from imfeed.formats.folder_tree import Folder
from imfeed.formats.format import Format, Openers, Selection, refusal
from imfeed.io import braces
from imfeed.io.file_names import has_image_suffix, is_hidden, suffix_of
from imfeed.io.storage.compressed import head


def is_pattern(text: str) -> bool:
    return _is_glob(text) or "{" in text


def _is_glob(text: str) -> bool:
    return any(character in text for character in "*?[")


def open_path(
    source: Any,
    format_name: str | None,
    options: dict[str, Any],
    *,
    skip_errors: bool = False,
    is_partial: bool = False,
) -> Openers:
    format, selection = _find(source, format_name, refuse_scenes=format_name is None and "image_key" not in options)
    if format_name in (None, IMAGES) and format.name in (ARCHIVE, IMAGES) and selection.files:
        format, selection = _of_archives(format, selection, format_name, options)
    check_options(options, list(inspect.signature(format.open).parameters)[1:], f"the {format.name} format")
    return format.open(replace(selection, skip_errors=skip_errors, is_partial=is_partial), **options)


def format_at(path: Path) -> str | None:
    """The name of the format that a file or folder would be opened as."""
    try:
        return _find(path, None, refuse_scenes=False)[0].name
    except (DataError, OSError, ValueError):
        return None


def check_options(options: dict[str, Any], known: list[str], owner: str) -> None:
    for option in options:
        if option not in known:
            close = suggestion(option, [*known, "split", "root", "download", "format", "on_error"])
            raise TypeError(f"{option!r} is not an option of {owner}, which has {', '.join(known) or 'none'}.{close}")


def _find(source: Any, format_name: str | None, *, refuse_scenes: bool) -> tuple[Format, Selection]:
    chosen = None if format_name is None else FORMATS[one_of("format", format_name, FORMATS)]
    if isinstance(source, Selection):
        return _of_files(source, chosen)
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        top = Folder(path) if path.is_dir() else None
        if refuse_scenes and is_scene(path, top.others if top else None):
            raise IsAScene(path)
        if top:
            return in_folder(top, chosen)
        if path.exists() or not is_pattern(str(path)):
            return _of_files(Selection([_existing(path)], "file", path.parent), chosen)
        return _in_pattern(path, chosen)
    files = [_existing(path) for file in source for path in _expanded(Path(file).expanduser())]
    if not files:
        raise ValueError("The list of files is empty.")
    return _of_files(Selection(files, "list", files[0].parent), chosen)


def _expanded(path: Path) -> list[Path]:
    """What the braces stand for. Those in the name of a file or folder that exists are a part of the name."""
    if "{" not in str(path) or path.exists():
        return [path]
    folder = next((parent for parent in path.parents if parent.is_dir()), Path(path.anchor))
    return [folder / name for name in braces.expand(str(path.relative_to(folder)))]


def _existing(path: Path) -> Path:
    if not path.exists():
        beside = os.listdir(path.parent) if os.access(path.parent, os.R_OK) and path.parent.is_dir() else []
        if any(re.fullmatch(rf"{re.escape(path.name)}-\d+-of-\d+", name) for name in beside):
            raise FileNotFoundError(f"There is no file {path}, but there are shards. Open them as '{path}-*'.")
        raise FileNotFoundError(f"There is no file or folder {path}.{suggestion(path.name, beside[:5000])}")
    if not path.is_file():
        raise ValueError(f"{path} is not a file. To join folders, load each and use imfeed.concat.")
    return path


def _of_files(selection: Selection, chosen: Format | None) -> tuple[Format, Selection]:
    """Files that were named one by one must all be read."""
    if chosen:
        return chosen, selection
    if all(suffix_of(file.name) == "mat" for file in selection.files):  # in a folder, only some names are claimed
        return FORMATS["mat"], selection
    claims = claims_among(selection.files, list(FORMATS.values()))
    claimed = {file for files in claims.values() for file in files}
    for file in selection.files:
        if file not in claimed:
            raise refusal(file, f"{KNOWN}. If it is, pass format=")
    return only_format(claims, selection)


def _in_pattern(pattern: Path, chosen: Format | None) -> tuple[Format, Selection]:
    if _is_glob(str(pattern)) and (files := _matches(pattern)):
        return _in_glob(Selection(files, "glob", _root_of(pattern)), chosen)
    paths = _expanded(pattern)
    parts = zip(*(_root_of(path).parts if _is_glob(str(path)) else path.parent.parts for path in paths), strict=False)
    root = Path(*(same[0] for same in itertools.takewhile(lambda names: len(set(names)) == 1, parts)))
    if not _is_glob(str(pattern)):
        return _of_files(Selection(list(map(_existing, paths)), "glob", root), chosen)
    files = []
    for path in paths:
        if not (found := [path] if path.is_file() else _matches(path)):
            raise FileNotFoundError(f"No file matches {path}.")
        files += found
    return _in_glob(Selection(list(dict.fromkeys(files)), "glob", root), chosen)


def _root_of(pattern: Path) -> Path:
    return Path(*itertools.takewhile(lambda part: not _is_glob(part), pattern.parts))


def _matches(pattern: Path) -> list[Path]:
    matches, depth = map(Path, sorted(glob.glob(str(pattern), recursive=True))), len(_root_of(pattern).parts)
    return [file for file in matches if file.is_file() and not any(map(is_hidden, file.parts[depth:]))]


def _in_glob(selection: Selection, chosen: Format | None) -> tuple[Format, Selection]:
    claims = claims_among(without_shard_notes(selection.files, chosen), [chosen] if chosen else list(FORMATS.values()))
    # Beside other data, these are its notes or its source.
    for name in ("csv", ARCHIVE, "arrow", "parquet", "mat", "stl10"):
        if len(claims) > 1:
            claims.pop(name, None)
    if len(claims) > 1 and all(suffix_of(file.name) == "zip" for file in claims.get("emnist", ())):
        claims.pop("emnist", None)
    if IMAGES in claims and len(claims) > 1:
        images = claims.pop(IMAGES)
        if images_prevail(claims, len(images), images[0]):
            claims = {IMAGES: images}
    return only_format(claims, selection) if claims else _of_files(selection, chosen)


def _of_archives(
    format: Format, selection: Selection, format_name: str | None, options: dict[str, Any]
) -> tuple[Format, Selection]:
    """Only their members tell shards from packed folders. format="images" asks for a folder, packed or not."""
    if format.name == IMAGES:
        packed = all(not has_image_suffix(f.name) and FORMATS[ARCHIVE].claims(f, head(f)) for f in selection.files)
        return FORMATS[ARCHIVE] if packed else format, selection
    shards = [] if format_name else [file for file in selection.files if tars.claims(file, head(file))]
    if not (shards and (options.keys() & {"image_key", "label_key"} or webdataset.are_shards(shards))):
        return format, selection
    if zips := sorted(set(selection.files) - set(shards)):
        raise several_formats({SHARDS: shards, ARCHIVE: zips})
    return FORMATS[SHARDS], selection
