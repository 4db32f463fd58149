"""From what the user wrote (a file, a folder, a glob, braces or a list) to the files of one format."""

import glob
import inspect
import itertools
import os
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from imfeed.arguments import one_of, suggestion
from imfeed.errors import DataError
from imfeed.formats import braces
from imfeed.formats.archives import tars, webdataset
from imfeed.formats.base import Format, Openers, Selection, refusal
from imfeed.formats.listing import Folder, has_picture_suffix, is_companion, is_hidden, suffix_of
from imfeed.formats.registry import FORMATS, LEADING, YIELDING
from imfeed.formats.scenes import IsAScene, is_scene
from imfeed.formats.splits import split_of_folder
from imfeed.storage.compressed import head

_DEPTH = 3
_MOST_FOLDERS = 64
_IMAGES, _ARCHIVE, _SHARDS = "images", "archive", "webdataset"
_MANY_PICTURES = 8
_MOST_COMPANIONS = 64
_KNOWN = f"in a format that imfeed reads ({', '.join(FORMATS)})"


def is_pattern(text: str) -> bool:
    return _is_glob(text) or "{" in text


def _is_glob(text: str) -> bool:
    return any(character in text for character in "*?[")


def open_path(source: Any, format_name: str | None, options: dict[str, Any], *, skip_errors: bool = False) -> Openers:
    format, selection = _find(source, format_name, refuse_scenes=format_name is None and "image_key" not in options)
    if format_name in (None, _IMAGES) and format.name in (_ARCHIVE, _IMAGES) and selection.files:
        format, selection = _of_archives(format, selection, format_name, options)
    check_options(options, list(inspect.signature(format.open).parameters)[1:], f"the {format.name} format")
    return format.open(replace(selection, skip_errors=skip_errors), **options)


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
            return _in_folder(top, chosen)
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
    claims = _claims(selection.files, list(FORMATS.values()))
    claimed = {file for files in claims.values() for file in files}
    for file in selection.files:
        if file not in claimed:
            raise refusal(file, f"{_KNOWN}. If it is, pass format=")
    return _only_format(claims, selection)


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
    claims = _claims(_without_shard_notes(selection.files, chosen), [chosen] if chosen else list(FORMATS.values()))
    # Beside other data, these are its notes or its source.
    for name in ("csv", _ARCHIVE, "arrow", "parquet", "mat", "stl10"):
        if len(claims) > 1:
            claims.pop(name, None)
    if len(claims) > 1 and all(suffix_of(file.name) == "zip" for file in claims.get("emnist", ())):
        claims.pop("emnist", None)
    if _IMAGES in claims and len(claims) > 1:
        pictures = claims.pop(_IMAGES)
        if _pictures_prevail(claims, len(pictures), pictures[0]):
            claims = {_IMAGES: pictures}
    return _only_format(claims, selection) if claims else _of_files(selection, chosen)


def _in_folder(top: Folder, chosen: Format | None) -> tuple[Format, Selection]:
    """The files nearest the top decide: those of `MNIST/raw` or `cifar-10-batches-py` are found from above."""
    path = top.path
    selection = Selection([], "folder", path, folder=top)
    if chosen is not FORMATS[_IMAGES] and (claims := _nearest(top, [chosen] if chosen else LEADING, chosen)):
        return _only_format(claims, selection)
    if chosen in (None, FORMATS[_IMAGES]) and top.has_pictures():
        if not chosen:
            _warn_of_shards(top)
            _warn_of_yielding(top)
        return FORMATS[_IMAGES], selection
    if not chosen and (found := _first_yielding(top)):
        return _in_folder(top, FORMATS[found[0]])
    # An archive beside other data is what that was unpacked from, so archives come last.
    if chosen in (None, FORMATS[_IMAGES]) and (claims := _nearest(top, [FORMATS[_ARCHIVE]], None)):
        return _only_format({_ARCHIVE: _with_other_splits(claims[_ARCHIVE], top)}, selection)
    if not chosen and (claims := _nearest(top, [FORMATS["csv"]], None)):
        return _only_format(claims, selection)
    held = sorted(name for name in os.listdir(path) if not is_hidden(name))
    contents = f"It holds {', '.join(held[:5])}{', ...' * (len(held) > 5)}" if held else "It is empty"
    raise DataError(f"{path} holds no data {f'in the format {chosen.name}' if chosen else _KNOWN}. {contents}.")


def _nearest(top: Folder, formats: list[Format], chosen: Format | None) -> dict[str, list[Path]]:
    def claims_in(folders: list[Folder], most: int | None) -> dict[str, list[Path]]:
        files = _candidates(folders, every_file=chosen is not None, most=most)
        return _claims(_without_shard_notes(files, chosen), formats)

    for depth, folders in enumerate(_levels(top)):
        if claims := claims_in(folders, _MOST_FOLDERS):
            count, example = (0, top.path) if chosen else _some_pictures(top)
            if not _pictures_prevail(claims, count, example):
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
    more = (file for folder in lacking for file in _nearest(folder, [FORMATS[_ARCHIVE]], None).get(_ARCHIVE, ()))
    return sorted([*archives, *more], key=str)


def _without_shard_notes(files: Sequence[Path], chosen: Format | None) -> Sequence[Path]:
    """img2dataset writes a table of addresses and captions, `00000.parquet`, beside `00000.tar`."""
    noted = set() if chosen else {file.with_suffix(".parquet") for file in files if file.name.endswith(".tar")}
    return [file for file in files if file not in noted] if noted else files


def _warn_of_shards(top: Folder) -> None:
    shards = [name for name in top.others if tars.SUFFIX.search(name) and webdataset.is_numbered(Path(name))]
    if len(shards) > 1 and _some_pictures(top)[0] < _MANY_PICTURES:
        warnings.warn(
            f"The few image files in {top.path} are read, and not its {len(shards):,} tars such as {shards[0]}. "
            'To read those, pass format="webdataset".',
            stacklevel=2,
        )


def _first_yielding(top: Folder) -> tuple[str, Path] | None:
    found = ((name, files[0]) for format in YIELDING.values() for name, files in _nearest(top, [format], None).items())
    return next(found, None)


def _warn_of_yielding(top: Folder) -> None:
    with suppress(DataError):
        if _some_pictures(top)[0] < _MANY_PICTURES and (found := _first_yielding(top)):
            warnings.warn(
                f"The few image files in {top.path} are read, and not {found[1]}. "
                f'To read that, pass format="{found[0]}".',
                stacklevel=2,
            )


def _of_archives(
    format: Format, selection: Selection, format_name: str | None, options: dict[str, Any]
) -> tuple[Format, Selection]:
    """Only their members tell shards from packed folders. format="images" asks for a folder, packed or not."""
    if format.name == _IMAGES:
        packed = all(not has_picture_suffix(f.name) and FORMATS[_ARCHIVE].claims(f, head(f)) for f in selection.files)
        return FORMATS[_ARCHIVE] if packed else format, selection
    shards = [] if format_name else [file for file in selection.files if tars.claims(file, head(file))]
    if not (shards and (options.keys() & {"image_key", "label_key"} or webdataset.are_shards(shards))):
        return format, selection
    if zips := sorted(set(selection.files) - set(shards)):
        raise _several_formats({_SHARDS: shards, _ARCHIVE: zips})
    return FORMATS[_SHARDS], selection


def _levels(top: Folder, most: int | None = _MOST_FOLDERS) -> Iterator[list[Folder]]:
    folders = [top]
    for _ in range(_DEPTH + 1):
        yield folders[:most]
        folders = sorted(_below(folders[:most]), key=lambda folder: str(folder.path))


def _below(folders: list[Folder]) -> list[Folder]:
    return [below for folder in folders for below in folder.folders.values()]


def _candidates(folders: list[Folder], *, every_file: bool, most: int | None = _MOST_FOLDERS) -> list[Path]:
    """The files to look into. Among many pictures, each may have a caption, so a few must do."""
    files = [
        folder.path / name
        for folder in folders
        for name in (folder.others if every_file or folder.pictures.count < _MANY_PICTURES else _rarest(folder.others))
    ]
    # Kaggle wraps each file in a folder of the same name.
    files += [inner for each in _below(folders)[:most] if os.path.isfile(inner := each.path / each.name)]
    return sorted(files, key=str)


def _rarest(names: list[str]) -> list[str]:
    """Those with the rarest suffixes, and among equals the last, since numbered captions sort before words."""
    counts = Counter(map(suffix_of, names))
    return sorted(names, key=lambda name: -counts[suffix_of(name)])[-_MOST_COMPANIONS:]


def _some_pictures(top: Folder) -> tuple[int, Path]:
    """How many pictures lie near the top, counted only until they are many, and a folder that holds some."""
    count, holder = 0, top.path
    with suppress(DataError):  # a folder that cannot be listed must not block the data beside it
        for folder in itertools.chain.from_iterable(_levels(top)):
            if folder.pictures.count:
                count, holder = count + folder.pictures.count, folder.path
            if count >= _MANY_PICTURES:
                break
    return count, holder


def _pictures_prevail(claims: dict[str, list[Path]], count: int, example: Path) -> bool:
    """Whether the claimed files only accompany the pictures, as `mean.npy` does. A few pictures are mere previews."""
    if not count or any(FORMATS[name].owns_pictures for name in claims):
        return False
    if all(is_companion(file.name) for files in claims.values() for file in files):
        return True
    if count >= _MANY_PICTURES:
        raise _several_formats({**claims, _IMAGES: [example]})
    return False


def _claims(files: Sequence[Path], formats: list[Format]) -> dict[str, list[Path]]:
    claims: dict[str, list[Path]] = {}
    unclaimed: list[Path] = []
    with_images = FORMATS[_IMAGES] in formats
    for file in files:
        if with_images and has_picture_suffix(file.name):  # there may be millions, and the decoder goes by content
            claims.setdefault(_IMAGES, []).append(file)
            continue
        start = head(file)
        if owner := next((format.name for format in formats if format.claims(file, start)), None):
            claims.setdefault(owner, []).append(file)
        else:
            unclaimed.append(file)
    return _with_damaged_shards(claims, unclaimed, files) if claims and unclaimed else claims


def _with_damaged_shards(
    claims: dict[str, list[Path]], unclaimed: list[Path], order: Sequence[Path]
) -> dict[str, list[Path]]:
    """A file that differs from a format's files only in its number is one of them, whatever has become of its start."""

    def series(file: Path) -> tuple[Path, str]:
        return file.parent, re.sub(r"\d+", "0", file.name)

    for name in claims.keys() - {_IMAGES}:
        known = set(map(series, claims[name]))
        members = {*claims[name], *(file for file in unclaimed if series(file) in known)}
        claims[name] = [file for file in order if file in members]
    return claims


def _several_formats(claims: dict[str, list[Path]]) -> DataError:
    found = " and ".join(f"{name} ({files[0]})" for name, files in claims.items())
    return DataError(f"There is data in more than one format: {found}. Pass format=, or name the files to read.")


def _only_format(claims: dict[str, list[Path]], selection: Selection) -> tuple[Format, Selection]:
    if len(claims) > 1:
        raise _several_formats(claims)
    ((name, files),) = claims.items()
    return FORMATS[name], replace(selection, files=files)
