"""imfeed's own folder, and writing files so that no reader ever sees half of one."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import platformdirs


def home() -> Path:
    chosen = os.environ.get("IMFEED_HOME")
    return Path(chosen).expanduser().absolute() if chosen else platformdirs.user_cache_path("imfeed", appauthor=False)


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of `path` if the block ends well, and vanishes otherwise."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        with partial.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def remove_partials(path: Path) -> None:
    """Remove what killed writers of `path` left behind. Only the holder of its lock may."""
    if path.parent.is_dir():
        for entry in path.parent.iterdir():
            if entry.name.startswith(f".{path.name}.") and entry.suffix == ".partial":
                entry.unlink(missing_ok=True)


@contextmanager
def exclusive(lock_file: Path) -> Iterator[None]:
    """Keep other processes out. The system frees the lock when its holder dies, so none is ever stale."""
    import filelock  # it imports asyncio, which a start with warm caches need not pay for

    lock_file.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(lock_file):
        yield
