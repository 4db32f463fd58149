"""Reads from more files than a process may have open. Some stay open, and the rest are opened for each read."""

import os
import sys
import weakref
from pathlib import Path

_MOST_HELD = 1024


class _Descriptor:
    """A file descriptor that closes with its last reference, so never during a read. It is lock-free."""

    def __init__(self, path: Path) -> None:
        self.number = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
        weakref.finalize(self, os.close, self.number).atexit = False  # daemon threads may still be reading at exit

    def read(self, offset: int, size: int) -> bytes:
        if sys.platform == "win32":
            os.lseek(self.number, offset, os.SEEK_SET)
            return os.read(self.number, size)
        return os.pread(self.number, size, offset)  # threads and forked children would share one position


_held: "weakref.WeakSet[_Descriptor]" = weakref.WeakSet()


def most_held() -> int:
    """How many files may stay open. Most of the process's limit is left to the rest of the program."""
    if sys.platform == "win32":  # it has no pread
        return 0
    allowed = os.sysconf("SC_OPEN_MAX")
    return _MOST_HELD if allowed < 0 else min(_MOST_HELD, allowed // 4)


class UnmappedFile:
    """A file that is read in pieces. The first files read stay open: under a shuffle, that is as good as LRU."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._descriptor: _Descriptor | None = None

    def read(self, offset: int, size: int) -> tuple[bytes, os.stat_result]:
        """The bytes, and the status of their file. A file that was deleted or replaced is opened again."""
        if held := self._descriptor:
            data, status = held.read(offset, size), os.fstat(held.number)
            if status.st_nlink:
                return data, status
            self._descriptor = None
        opened = _Descriptor(self.path)
        if len(_held) < most_held():
            _held.add(opened)
            self._descriptor = opened
        return opened.read(offset, size), os.fstat(opened.number)
