"""Files derived from the user's data, kept under IMFEED_HOME. Any of them can be deleted at any time.

An entry is one file, whose name holds a hash of what it is for and a hash of the version it was made from. So an entry
is never rewritten, a changed source simply has another name, and a rename makes it appear whole or not at all. A
checksum tells whether it was damaged since. Machines that share the folder may each need another version at once.
"""

import errno
import hashlib
import itertools
import json
import os
import re
import shutil
import struct
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from imfeed.core.errors import DataError
from imfeed.core.home import atomic_write, exclusive, home
from imfeed.core.ndarrays import Bytes
from imfeed.io.storage.machines import forget_users, is_idle, is_used_elsewhere, mark_used
from imfeed.io.storage.mapped import FileBytes
from imfeed.io.storage.shard_cache import bounded, require_room, slot_of

ENTRY_NAME = re.compile(r"\.?(?P<kind>.+)-[0-9a-f]{16}-[0-9a-f]{16}(\.\w+\.partial)?")
"""IMFEED_HOME may be a folder with other things in it, so only files named as entries are ever touched."""

_VERSION = 4
# Bytes of content, bytes of the JSON after it, bytes checked at each end of the content, checksum, magic.
_SHORT_LISTING = 256
_FOOTER = struct.Struct("<QQQI8s")
_CHECKED_OF_BULK = 8 << 20
_MAGIC = b"imfeed\r\n"
_RESERVE = 64 << 20


@dataclass(frozen=True)
class Entry:
    file: FileBytes
    content: Bytes
    metadata: dict[str, Any]


class Origin(NamedTuple):
    """What an entry is made from."""

    subject: str
    """Where the data lies, in words for the user. It stays the same when the data changes."""
    version: object
    """Any value whose repr changes whenever the data does, such as a `file_version`."""


def cache_folder() -> Path:
    return home() / "cache"


def file_version(path: Path | bytes) -> tuple[int, int, int]:
    """The change time is included because copying tools restore the modification time."""
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def existing(kind: str, subject: str, version: object) -> Entry | None:
    """Returns None if the entry is absent or damaged."""
    builds = [*itertools.takewhile(os.path.exists, _build_paths(kind, subject, version))]
    try:
        path = max(reversed(builds), key=lambda each: each.stat().st_mtime_ns)
    except (ValueError, OSError):
        return None
    mark_used(path)
    return read_entry(path)


def _build_paths(kind: str, subject: str, version: object) -> Iterator[Path]:
    """A damaged or insufficient entry that cannot be removed keeps its name, and the next build takes the next."""
    yield (first := entry_path(kind, subject, version))
    yield from (entry_path(kind, subject, (first.name, number)) for number in itertools.count())


def cached(
    kind: str,
    subject: str,
    version: object,
    build: Callable[[BinaryIO], dict[str, Any] | None],
    *,
    suffices: Callable[[Entry], bool] = lambda _: True,
    bulky: bool = False,
) -> Entry:
    """Open the entry, building it first if need be. Of several processes, one builds while the others wait.

    `build` writes the content and may return the entry's metadata. An entry that fails `suffices` is built anew.
    Only the two ends of `bulky` content are checked, since reading all of it would delay the first batch.
    Raises OSError if the entry cannot be written.
    """
    if (entry := existing(kind, subject, version)) and suffices(entry):
        return entry
    if slot := slot_of(subject):
        require_room(slot)
    path = entry_path(kind, subject, version)
    with exclusive(lock_of(path)):
        if (entry := existing(kind, subject, version)) and suffices(entry):
            return entry
        del entry  # Windows cannot delete a file that is mapped
        _clear_way_for(path)
        path = next(itertools.filterfalse(os.path.exists, _build_paths(kind, subject, version)))
        with atomic_write(path) as file:
            metadata = build(bounded(file, slot)) or {}
            _seal(file, {"kind": kind, "subject": subject, **metadata}, bulky)
        mark_used(path)
        if entry := read_entry(path):
            return entry
    raise OSError(f"{path} vanished as soon as it was written")


def lock_of(path: Path) -> Path:
    """The entry's lock file. All its versions share it, finished or not."""
    return path.with_name(f".{_stem(path.name)}.lock")


def _stem(name: str) -> str:
    return name.removeprefix(".").rpartition("-")[0]


class _FolderScan:
    """Thousands of shards may each get an entry, so a long listing serves many times as long as it took to make."""

    def __init__(self, folder: Path) -> None:
        started, names = time.monotonic(), os.listdir(folder)
        self.partial_files = [
            folder / name for name in names if name.endswith(".partial") and ENTRY_NAME.fullmatch(name)
        ]
        self.by_stem: dict[str, list[str]] = {}
        for name in filter(ENTRY_NAME.fullmatch, names):
            self.by_stem.setdefault(_stem(name), []).append(name)
        self.rival_versions = [folder / name for group in self.by_stem.values() if group[1:] for name in group]
        self.expires = started + 20 * (time.monotonic() - started) * (len(names) > _SHORT_LISTING)


_listings: dict[Path, _FolderScan] = {}


def _clear_way_for(path: Path) -> None:
    """Remove this entry's other versions, idle versions of any entry, and the partial files of killed builds.

    The caller holds its lock.
    """
    listing = _listings.get(path.parent)
    if listing is None or time.monotonic() > listing.expires:
        listing = _listings[path.parent] = _FolderScan(path.parent)
        for partial in listing.partial_files:
            with suppress(OSError), exclusive(lock_of(partial), patience=0):
                partial.unlink()
        for spared in filter(is_idle, listing.rival_versions):
            with suppress(OSError), exclusive(lock_of(spared), patience=0):
                remove_entry(spared)
    for name in {path.name, *listing.by_stem.pop(_stem(path.name), ())}:
        if not is_used_elsewhere(other := path.with_name(name)):
            with suppress(OSError):  # on Windows, while a process has it mapped
                remove_entry(other)


def remove_entry(path: Path) -> None:
    path.unlink(missing_ok=True)
    forget_users(path)


def read_entry(path: Path) -> Entry | None:
    """Returns None if the entry is absent or damaged."""
    try:
        file = FileBytes(path)
        size, text_size, checked, checksum, magic = _FOOTER.unpack(file.data[-_FOOTER.size :].tobytes())
        if magic != _MAGIC or size + text_size + _FOOTER.size != len(file.data):
            return None
        content, text = file.data[:size], file.data[size : size + text_size].tobytes()
        return Entry(file, content, dict(json.loads(text))) if _checksum(content, text, checked) == checksum else None
    except (OSError, DataError, ValueError, TypeError, struct.error):
        return None


def _seal(file: BinaryIO, metadata: dict[str, Any], bulky: bool) -> None:
    """Append the metadata and the footer."""
    size, text = file.seek(0, 2), json.dumps(metadata).encode()
    checked = min(size, _CHECKED_OF_BULK) if bulky else size
    file.flush()
    checksum = _checksum(FileBytes(Path(file.name)).data, text, checked)
    file.write(text + _FOOTER.pack(size, len(text), checked, checksum, _MAGIC))


def _checksum(content: Bytes, text: bytes, checked: int) -> int:
    import google_crc32c

    checksum = google_crc32c.value(text)
    for end in (content[:checked], content[checked:][-checked:]):
        checksum = google_crc32c.extend(checksum, end)
    return int(checksum)


def require_space(size: int) -> None:
    free = shutil.disk_usage(cache_folder()).free
    if size + _RESERVE > free:
        raise OSError(errno.ENOSPC, f"{size / 1e6:,.0f} MB are needed and {free / 1e6:,.0f} MB are free")


def entry_path(kind: str, subject: str, version: object) -> Path:
    return (slot_of(subject) or cache_folder()) / f"{kind}-{_short_hash(subject)}-{_short_hash((_VERSION, version))}"


def _short_hash(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]
