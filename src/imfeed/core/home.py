"""imfeed's own folder, and writing files so that no reader ever sees half of one."""

import errno
import glob
import os
import secrets
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import platformdirs

NO_ROOM = frozenset({errno.ENOSPC, errno.EDQUOT, errno.EFBIG})
NO_ACCESS = frozenset({errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR, errno.EEXIST})
"""With the last two, a file stands where a folder should be."""
_NO_LOCKS = frozenset({errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP})
_LEASE_SECONDS = 60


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
    except OSError as error:
        if error.filename == str(partial) or (error.errno in NO_ROOM and error.filename is None):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        with suppress(OSError):
            partial.unlink()


def remove_partials(path: Path, untouched_seconds: float | None = None) -> None:
    """Remove what killed writers of `path` left behind. Without its lock, only age tells them from live ones."""
    for entry in path.parent.glob(f".{glob.escape(path.name)}.*.partial"):
        with suppress(OSError):
            if untouched_seconds is None or entry.stat().st_mtime < time.time() - untouched_seconds:
                entry.unlink()


@contextmanager
def exclusive(lock_file: Path, *, patience: float | None = None) -> Iterator[None]:
    """Keep other processes out. The system frees the lock when its holder dies, so none is ever stale.

    Where the file system has no locks, it is a lease, which lapses when its holder stops renewing it.
    A lock that is still held after `patience` seconds raises TimeoutError.
    """
    import filelock  # it imports asyncio, which a start with warm caches need not pay for

    lock_file.parent.mkdir(parents=True, exist_ok=True)
    timeout = -1 if patience is None else patience
    with ExitStack() as stack:
        try:
            # filelock's own fallback cannot tell that a holder on another machine has died.
            stack.enter_context(filelock.FileLock(lock_file, timeout=timeout, fallback_to_soft=False))
        except OSError as error:
            if error.errno not in _NO_LOCKS:
                raise
            lease = filelock.SoftFileLease(f"{lock_file}.lease", lease_duration=_LEASE_SECONDS, timeout=timeout)
            stack.enter_context(lease)
        yield
