"""A folder of fetched shards that never exceeds its size, shared by the processes of a machine.

Each shard has a slot: a folder whose name ends in the bytes that are reserved for it, so the listing is the ledger.
Users hold shared locks on files in the slot, which the system frees when they die. So a kill leaks nothing.
"""

import errno
import os
import re
import shutil
import sys
import weakref
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, cast

from imfeed.core.home import atomic_write, home

OVERHEAD = 1024
"""The bytes that a cache keeps besides its slots."""

_SLOT = re.compile(r"[0-9a-f]{24}-(\d+)")
_IN_A_SLOT = re.compile(rf"streams/[0-9a-f]{{24}}/{_SLOT.pattern}(?=/)")
_LEAST_ROOM = 1 << 16  # for the metadata at the end of a cache entry


class _FileLock:
    """filelock has no shared locks. It is freed with its last reference, and a forked child cannot free it."""

    def __init__(self, path: Path, *, shared: bool = False, waits: bool = False) -> None:
        """Raises BlockingIOError if it is held and `waits` is false."""
        if sys.platform == "win32":
            raise OSError("Streaming needs the shared file locks of Linux or macOS. Leave out stream=True.")
        import fcntl

        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        try:
            fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB * (not waits))
        except OSError as error:
            os.close(descriptor)
            if isinstance(error, BlockingIOError):
                raise
            raise OSError(error.errno, f"{path} cannot be locked. Set IMFEED_HOME to a local disk.") from error
        self.close = weakref.finalize(self, _unlock, descriptor, os.getpid())


def _unlock(descriptor: int, process: int) -> None:
    import fcntl

    if os.getpid() == process:  # closing alone would leave the lock with any forked children
        fcntl.flock(descriptor, fcntl.LOCK_UN)
    os.close(descriptor)


class Lease:
    """Keeps a slot from being evicted, until it is closed or freed."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._used, self._wanted = (_FileLock(folder / name, shared=True) for name in (".used", ".wanted"))
        (folder / ".used").touch()

    def relax(self) -> None:
        """From now on, the slot gives way to a shard that is needed at once."""
        self._used.close()

    def close(self) -> None:
        self._used.close()
        self._wanted.close()

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Raises BlockingIOError while another is filling the slot."""
        with closing(_FileLock(self.folder / ".writing")):
            for partial in self.folder.glob(".*.partial"):  # of a writer that was killed
                partial.unlink()
            yield


class ShardCache:
    """`key` is 24 hexadecimal digits. `subject` tells users whose shards these are."""

    def __init__(self, key: str, subject: str, size: int) -> None:
        self.key, self.subject, self.size = key, subject, size

    @property
    def folder(self) -> Path:
        return home() / "streams" / self.key

    @classmethod
    def existing(cls) -> list["ShardCache"]:
        caches = []
        for note in sorted(home().glob(f"streams/{'[0-9a-f]' * 24}/subject")):
            with suppress(OSError):
                caches.append(cls(note.parent.name, note.read_text("utf-8", "replace"), 0))
        return caches

    def lease(self, key: str, size: int, *, is_needed: bool) -> Lease | None:
        """The slot of this key and size, or None if there is no room. Only a needed one evicts those fetched ahead."""
        slot = self.folder / f"{key}-{size}"
        with self._ledger():
            others = {path: taken for path, taken in self._slots().items() if path != slot}
            excess = OVERHEAD + size + sum(others.values()) - self.size
            victims = _evictable(others, excess, even_wanted=is_needed) if excess > 0 else []
            # A slot that is there already serves even where others keep the cache above a size that was lowered.
            if sum(others[path] for path in victims) < excess and not slot.exists():
                return None
            for path in victims:  # without the ledger, nobody can lease them meanwhile
                shutil.rmtree(path)
            slot.mkdir(exist_ok=True)
            return Lease(slot)

    def clear(self) -> int:
        """Evict every shard that is not in use. Returns the bytes that are freed."""
        with self._ledger():
            before = self.bytes_kept()
            for path in _evictable(self._slots(), sys.maxsize, even_wanted=True):
                shutil.rmtree(path)
            return before - self.bytes_kept()

    def bytes_kept(self) -> int:
        return sum(map(_bytes_in, self._slots()))

    def _slots(self) -> dict[Path, int]:
        names = os.listdir(self.folder)
        return {self.folder / match[0]: int(match[1]) for match in map(_SLOT.fullmatch, names) if match}

    @contextmanager
    def _ledger(self) -> Iterator[None]:
        self.folder.mkdir(parents=True, exist_ok=True)
        with closing(_FileLock(self.folder / ".lock", waits=True)):
            if not (note := self.folder / "subject").exists():
                with atomic_write(note) as file:
                    file.write(self.subject.encode(errors="replace")[: OVERHEAD // 2])
            yield


def _evictable(slots: dict[Path, int], excess: int, *, even_wanted: bool) -> list[Path]:
    """Enough of them, if there are: first the idle ones, oldest first, and then those that were fetched ahead last."""
    idle, wanted = [], []
    for path in sorted(slots, key=_last_use):
        with suppress(BlockingIOError):
            _FileLock(path / ".used").close()
            wanted.append(path)
            _FileLock(path / ".wanted").close()
            idle.append(wanted.pop())
            excess -= slots[path]
        if excess <= 0:
            break
    while even_wanted and wanted and excess > 0:
        idle.append(wanted.pop())
        excess -= slots[idle[-1]]
    return idle


def _last_use(slot: Path) -> float:
    try:
        return (slot / ".used").stat().st_mtime
    except FileNotFoundError:
        return 0


def _bytes_in(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):
                total += os.stat(os.path.join(parent, name)).st_size
    return total


def slot_of(subject: str) -> Path | None:
    """Where a cache entry's subject is a streamed shard, its slot. The entry is kept and evicted there."""
    match = _IN_A_SLOT.search(subject)
    return home() / match[0] if match else None


def require_room(slot: Path, size: int = 0) -> int:
    """What is left of a slot's reservation. Raises OSError if that is too little, and so memory is used instead."""
    room = int(slot.name.rpartition("-")[2]) - _bytes_in(slot) - _LEAST_ROOM
    if room < size or not slot.is_dir():
        raise OSError(errno.ENOSPC, "it exceeds the room that its shard has in the cache")
    return room


class _Bounded:
    def __init__(self, file: BinaryIO, slot: Path) -> None:
        self._file, self._slot, self._end = file, slot, 0

    def write(self, data: Any) -> int:
        size = memoryview(data).nbytes
        if self._file.tell() + size > self._end:
            self._file.flush()
            self._end = self._file.tell() + require_room(self._slot, size)
        return self._file.write(data)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)


def bounded(file: BinaryIO, slot: Path | None) -> BinaryIO:
    """The file, made to refuse writes beyond the slot's reservation."""
    return file if slot is None else cast(BinaryIO, _Bounded(file, slot))
