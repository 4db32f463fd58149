"""Compares an archive with the files that were unpacked from it.

Only the names and sizes of the first members are compared: those in a tar's first megabyte, and in a very large zip
just the first name. So a difference elsewhere goes unnoticed. Where the archive is what is read, as CIFAR's is, the
start of each file is compared too.
"""

import io
import tarfile
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from imfeed.core.errors import DataError
from imfeed.formats.archives import tars, zips
from imfeed.formats.archives.members import IN_TAR
from imfeed.io.file_names import is_hidden
from imfeed.io.storage.compressed import head, unpacked

_PROBED_BYTES = 1 << 20
_PROBED_MEMBERS = 64
_LARGEST_LISTED_ZIP = 1 << 28
_COMPARED_BYTES = 1 << 16


class Unpacked(NamedTuple):
    files: list[Path]
    """Those that were compared, and exist."""
    differing: Path | None
    """The first that is missing or is not as in the archive."""


class _ComparedMember(NamedTuple):
    name: str
    size: int | None = None
    start: bytes = b""


def is_archive(path: Path) -> bool:
    """By its name, since a `.npz` or a checkpoint is a zip file too."""
    return zips.claims(path, b"") or tars.claims(path, b"")


def unpacked_beside(archive: Path, *, is_read: bool) -> Unpacked | None:
    """None unless it has been unpacked here. Where the archive is not read anyway, only some members are compared."""
    entries: list[_ComparedMember] = []
    with suppress(DataError, OSError, ValueError, NotImplementedError, tarfile.TarError, zipfile.BadZipFile):
        for entry in (_of_zip if zips.claims(archive, b"") else _of_whole_tar if is_read else _of_tar_start)(archive):
            parts = Path(entry.name).parts
            if parts and not (Path(entry.name).is_absolute() or any(map(is_hidden, parts))):
                entries.append(entry)
            if len(entries) == _PROBED_MEMBERS:
                break
    for folder in (archive.parent / tars.stem_of(archive), archive.parent):
        files = {folder / entry.name: entry for entry in entries}
        if present := [file for file in files if file.is_file()]:
            return Unpacked(present, next((file for file, entry in files.items() if not _equals(file, entry)), None))
    return None


def _equals(file: Path, entry: _ComparedMember) -> bool:
    with suppress(OSError), file.open("rb") as opened:
        return entry.size in (None, file.stat().st_size) and opened.read(len(entry.start)) == entry.start
    return False


def _of_zip(archive: Path) -> Iterator[_ComparedMember]:
    if archive.stat().st_size > _LARGEST_LISTED_ZIP:  # listing a million members takes many seconds
        for header in head(archive, _COMPARED_BYTES).split(b"PK\x03\x04")[1:]:
            if not (name := header[26 : 26 + int.from_bytes(header[22:24], "little")].decode()).endswith("/"):
                yield _ComparedMember(name)
                return
        return
    with zipfile.ZipFile(archive) as opened:
        members = [member for member in opened.infolist() if not member.is_dir()]
    yield from (
        _ComparedMember(each.filename, each.file_size) for each in members[:: len(members) // _PROBED_MEMBERS + 1]
    )


def _of_tar_start(archive: Path) -> Iterator[_ComparedMember]:
    with tarfile.open(fileobj=io.BytesIO(head(archive, _PROBED_BYTES)), mode="r:") as opened:
        yield from (_ComparedMember(member.name, member.size) for member in opened if member.isfile())


def _of_whole_tar(archive: Path) -> Iterator[_ComparedMember]:
    _store, data = unpacked(archive)
    for member in tars.members(archive, data.data):
        if member.method == IN_TAR:
            start = data[member.offset : member.offset + min(member.size, _COMPARED_BYTES)]
            yield _ComparedMember(member.name, member.size, start.tobytes())
