"""From what the user wrote (a file, a folder, a glob or a list) to the files of one format."""

import glob
import inspect
import itertools
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from imfeed.arguments import one_of, suggestion
from imfeed.errors import DataError
from imfeed.formats.base import Format, Openers, Selection, refusal
from imfeed.formats.table import FORMATS
from imfeed.storage.compressed import head

_DEPTH = 3
_MOST_FOLDERS = 64
_SYSTEM_NAMES = frozenset(
    {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin", "lost+found", "__pycache__"}
)
_KNOWN = f"in a format that imfeed reads ({', '.join(FORMATS)})"


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name.lower() in _SYSTEM_NAMES


def is_pattern(text: str) -> bool:
    return any(character in text for character in "*?[")


def open_path(source: Any, format_name: str | None, options: dict[str, Any], *, skip_errors: bool = False) -> Openers:
    format, selection = _find(source, format_name)
    check_options(options, list(inspect.signature(format.open).parameters)[1:], f"the {format.name} format")
    return format.open(replace(selection, skip_errors=skip_errors), **options)


def check_options(options: dict[str, Any], known: list[str], owner: str) -> None:
    for option in options:
        if option not in known:
            close = suggestion(option, [*known, "split", "root", "download", "format", "on_error"])
            raise TypeError(f"{option!r} is not an option of {owner}, which has {', '.join(known) or 'none'}.{close}")


def _find(source: Any, format_name: str | None) -> tuple[Format, Selection]:
    chosen = None if format_name is None else FORMATS[one_of("format", format_name, FORMATS)]
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        if path.is_dir():
            return _in_folder(path, chosen)
        if not path.exists() and is_pattern(str(path)):
            return _in_glob(path, chosen)
        return _of_files(Selection([_existing(path)], "file", path.parent), chosen)
    files = [_existing(Path(file).expanduser()) for file in source]
    if not files:
        raise ValueError("The list of files is empty.")
    return _of_files(Selection(files, "list", files[0].parent), chosen)


def _existing(path: Path) -> Path:
    if not path.exists():
        beside = os.listdir(path.parent) if os.access(path.parent, os.R_OK) and path.parent.is_dir() else []
        raise FileNotFoundError(f"There is no file or folder {path}.{suggestion(path.name, beside[:5000])}")
    if not path.is_file():
        raise ValueError(f"{path} is not a file. To join folders, load each and use imfeed.concat.")
    return path


def _of_files(selection: Selection, chosen: Format | None) -> tuple[Format, Selection]:
    """Files that were named one by one must all be read."""
    if chosen:
        return chosen, selection
    claims = _claims(selection.files, list(FORMATS.values()))
    claimed = {file for files in claims.values() for file in files}
    for file in selection.files:
        if file not in claimed:
            raise refusal(file, f"{_KNOWN}. If it is, pass format=")
    return _only_format(claims, selection)


def _in_glob(pattern: Path, chosen: Format | None) -> tuple[Format, Selection]:
    root = Path(*itertools.takewhile(lambda part: not is_pattern(part), pattern.parts))
    matches = map(Path, sorted(glob.glob(str(pattern), recursive=True)))
    files = [file for file in matches if file.is_file() and not any(map(is_hidden, file.relative_to(root).parts))]
    if not files:
        raise FileNotFoundError(f"No file matches {pattern}.")
    selection = Selection(files, "glob", root)
    claims = _claims(files, [chosen] if chosen else list(FORMATS.values()))
    return _only_format(claims, selection) if claims else _of_files(selection, chosen)


def _in_folder(folder: Path, chosen: Format | None) -> tuple[Format, Selection]:
    """The files nearest the top decide: those of `MNIST/raw` or `cifar-10-batches-py` are found from above."""
    for files in _levels(folder):
        if claims := _claims(files, [chosen] if chosen else list(FORMATS.values())):
            return _only_format(claims, Selection(files, "folder", folder))
    held = sorted(name for name in os.listdir(folder) if not is_hidden(name))
    contents = f"It holds {', '.join(held[:5])}{', ...' * (len(held) > 5)}" if held else "It is empty"
    raise DataError(f"{folder} holds no data {f'in the format {chosen.name}' if chosen else _KNOWN}. {contents}.")


def _levels(folder: Path) -> Iterator[list[Path]]:
    folders = [folder]
    for _ in range(_DEPTH + 1):
        files: list[Path] = []
        below: list[Path] = []
        for parent in folders[:_MOST_FOLDERS]:
            for entry in _visible_entries(parent):
                if entry.is_file():
                    files.append(Path(entry.path))
                elif entry.is_dir():
                    below.append(Path(entry.path))
        # Kaggle wraps each file in a folder of the same name.
        files += [inner for wrapper in below[:_MOST_FOLDERS] if os.path.isfile(inner := wrapper / wrapper.name)]
        yield sorted(files, key=str)
        folders = sorted(below, key=str)


def _visible_entries(folder: Path) -> Iterator[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            yield from (entry for entry in entries if not is_hidden(entry.name))
    except OSError as error:
        raise DataError(f"{folder} cannot be listed: {error.strerror}.") from error


def _claims(files: Sequence[Path], formats: list[Format]) -> dict[str, list[Path]]:
    claims: dict[str, list[Path]] = {}
    for file in files:
        start = head(file)
        if owner := next((format.name for format in formats if format.claims(file, start)), None):
            claims.setdefault(owner, []).append(file)
    return claims


def _only_format(claims: dict[str, list[Path]], selection: Selection) -> tuple[Format, Selection]:
    if len(claims) > 1:
        found = " and ".join(f"{name} ({files[0]})" for name, files in claims.items())
        raise DataError(f"There is data in more than one format: {found}. Pass format=, or name the files to read.")
    ((name, files),) = claims.items()
    return FORMATS[name], replace(selection, files=files)
