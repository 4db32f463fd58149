"""A small record for each sample, kept in the cache and filled in by any number of processes at once.

The file is a header, a table with each record's offset, and the records in the order in which they were appended. It
takes no lock and is never mapped, and a record may be missing, torn or stale: its reader has to check it.
"""

import os
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

from imfeed.core.ndarrays import Bytes, Integers, address_of
from imfeed.io.storage.bulk_reads import HAS_C_LIBRARY, c_library
from imfeed.io.storage.cache import entry_path
from imfeed.runtime import native
from imfeed.runtime.kernels import codes

_MAGIC = b"imfeed record log\n"
_HEADER_BYTES = 4096
_STALE_SECONDS = 24 * 3600


class RecordLog:
    def __init__(self, kind: str, subject: str, version: object, count: int) -> None:
        self._path, self._subject, self._count = entry_path(kind, subject, (version, count)), subject, count
        self._name = np.frombuffer(os.fsencode(self._path) + b"\0", np.uint8)
        self._is_writable, self._is_made = HAS_C_LIBRARY, False

    def read(self, ids: Integers, spans: Integers, buffer: Bytes) -> None:
        """Fill each span of the buffer, an offset and a length, with what is kept for its id, if anything."""
        if HAS_C_LIBRARY:
            self._call(codes.READ_RECORDS, ids, spans, buffer)

    def append(self, ids: Integers, spans: Integers, buffer: Bytes) -> None:
        """Keep these spans as the ids' records. If that fails, they are simply not kept."""
        if self._is_writable and not (self._is_made and self._call(codes.APPEND_RECORDS, ids, spans, buffer)):
            try:
                self._make()
                self._is_writable = self._is_made = self._call(codes.APPEND_RECORDS, ids, spans, buffer)
            except OSError:
                self._is_writable = False

    def _call(self, operation: int, ids: Integers, spans: Integers, buffer: Bytes) -> bool:
        tables = np.ascontiguousarray(ids, np.int64), np.ascontiguousarray(spans, np.int64)
        arguments = (*map(address_of, tables), address_of(buffer), _HEADER_BYTES, 0, address_of(self._name))
        return native.kernel("system_io")(operation, c_library()[0], len(ids), *arguments) == 0

    def _make(self) -> None:
        """Other processes may be doing the same, or appending already, so the file is never cut."""
        self._path.parent.mkdir(parents=True, exist_ok=True)
        file = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o666)
        try:
            os.pwrite(file, (_MAGIC + os.fsencode(self._subject) + b"\0")[:_HEADER_BYTES], 0)
            os.pwrite(file, b"\0", _HEADER_BYTES + 8 * self._count)
        finally:
            os.close(file)
        # Another version may still be in use, as when ranks open different shards, so only old ones go.
        for other in self._path.parent.glob(f"{self._path.name.rpartition('-')[0]}-*"):
            with suppress(OSError):
                if other.stat().st_mtime < time.time() - _STALE_SECONDS:
                    other.unlink()


def subject_of_log(path: Path) -> str | None:
    with suppress(OSError), path.open("rb") as file:
        if (header := file.read(_HEADER_BYTES)).startswith(_MAGIC):
            return os.fsdecode(header.removeprefix(_MAGIC).partition(b"\0")[0])
    return None
