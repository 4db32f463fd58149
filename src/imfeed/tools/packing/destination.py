"""Where packed files go. They are written in a hidden folder beside their place, and moved there once all are whole."""

import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from imfeed.core.home import NO_ACCESS, NO_ROOM, exclusive

_LOCK = ".lock"
_WHOLE = ".whole"
"""Marks a folder whose files were being moved into place. It may hold the only copy of those that were not."""


def shard_paths(path: Path, shards: int) -> list[Path]:
    return [path] if shards == 1 else [Path(f"{path}-{shard:05}-of-{shards:05}") for shard in range(shards)]


@contextmanager
def staged(path: Path, files: list[Path], overwrite: bool) -> Iterator[Path]:
    """Yield the folder in which to write files of these names."""
    _earlier_files(path, overwrite)
    _remove_abandoned(path, whole_too=False)
    folder = path.with_name(f".{path.name}.{secrets.token_hex(4)}.packing")
    try:
        with exclusive(folder / _LOCK):
            yield folder
            _move(folder, files, _earlier_files(path, overwrite))
    except OSError as error:
        is_ours = folder.name in str(error.filename) or error.filename in map(str, folder.parents)
        if (error.errno in NO_ACCESS and is_ours) or error.errno in NO_ROOM:
            kept = f" The finished files are in {folder}." * _is_whole(folder)
            raise OSError(
                error.errno,
                f"{path} cannot be written ({error.strerror}). Choose a writable folder with enough space.{kept}",
            ) from error
        raise
    finally:
        if not _is_whole(folder):
            shutil.rmtree(folder, ignore_errors=True)
    _remove_abandoned(path, whole_too=True)


def _move(folder: Path, files: list[Path], earlier: list[Path]) -> None:
    (folder / _WHOLE).touch()
    # Old shards go first. A kill then leaves a set that is plainly short, never one that mixes old and new.
    for file in earlier:
        if [file] != files:
            file.unlink(missing_ok=True)
    for file in files:
        (folder / file.name).replace(file)
    (folder / _WHOLE).unlink()


def _is_whole(folder: Path) -> bool:
    return os.path.exists(folder / _WHOLE)


def _remove_abandoned(path: Path, *, whole_too: bool) -> None:
    """A killed run leaves its folder behind, and the system frees its lock."""
    for folder in _beside(path, rf"\.{re.escape(path.name)}\.\w+\.packing"):
        with suppress(OSError), exclusive(folder / _LOCK, patience=0):
            if whole_too or not _is_whole(folder):
                shutil.rmtree(folder)


def _earlier_files(path: Path, overwrite: bool) -> list[Path]:
    """The file, and its shards of any count, which a glob would mix with the new ones."""
    found = _beside(path, rf"{re.escape(path.name)}(-\d{{5,}}-of-\d{{5,}})?")
    found += [path] if path not in found and os.path.lexists(path) else []  # some file systems ignore case
    if special := [file for file in found if file.exists() and not file.is_file()]:
        raise ValueError(f"{special[0]} is not a file. Give the name of the file to write, such as train.tfrecords.")
    if found and not overwrite:
        raise FileExistsError(f"{found[0]} exists. To replace it, pass overwrite=True, or --overwrite to the command.")
    return found


def _beside(path: Path, pattern: str) -> list[Path]:
    names = sorted(os.listdir(path.parent)) if path.parent.is_dir() else []
    return [path.with_name(name) for name in names if re.fullmatch(pattern, name)]
