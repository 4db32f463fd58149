"""Where packed files go. They are written in a hidden folder beside their place, and moved there once all are whole."""

import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_LOCK = ".lock"


def shard_paths(path: Path, shards: int) -> list[Path]:
    return [path] if shards == 1 else [Path(f"{path}-{shard:05}-of-{shards:05}") for shard in range(shards)]


@contextmanager
def staged(path: Path, files: list[Path], overwrite: bool) -> Iterator[Path]:
    """Yield the folder in which to write files of these names."""
    import filelock

    _earlier_files(path, overwrite)
    for abandoned in _beside(path, rf"\.{re.escape(path.name)}\.\w+\.packing"):
        # A killed run leaves its folder behind, and the system frees its lock.
        with suppress(filelock.Timeout, OSError), filelock.FileLock(abandoned / _LOCK, timeout=0):
            shutil.rmtree(abandoned)
    folder = path.with_name(f".{path.name}.{secrets.token_hex(4)}.packing")
    folder.mkdir(parents=True)
    try:
        with filelock.FileLock(folder / _LOCK):
            yield folder
            # Old shards go first. A kill then leaves a set that is plainly short, never one that mixes old and new.
            for earlier in _earlier_files(path, overwrite):
                if [earlier] != files:
                    earlier.unlink()
            for file in files:
                (folder / file.name).replace(file)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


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
