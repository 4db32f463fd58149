"""What tarfile needs in order to fail cleanly on a damaged archive."""

import errno
import lzma
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from imfeed.core.errors import DataError


def valid_entries(archive: tarfile.TarFile) -> Iterator[tarfile.TarInfo]:
    for entry in archive:
        if entry.size < 0 or archive.offset <= entry.offset:  # tarfile would go round for ever
            raise ValueError("a member has a negative size")
        yield entry


@contextmanager
def damage_named(path: Path) -> Iterator[None]:
    try:
        yield
    except (
        *(tarfile.TarError, zlib.error, lzma.LZMAError),
        *(EOFError, ValueError, OSError, IndexError, OverflowError, RecursionError),
    ) as error:
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):  # such as a full disk
            raise
        raise DataError(f"{path} is truncated or damaged ({error}). Download it again.") from None
