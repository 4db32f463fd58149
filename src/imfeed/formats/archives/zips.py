"""The members of a zip archive."""

import stat
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from imfeed.core.errors import DataError
from imfeed.formats.archives.archive_bytes import Archive
from imfeed.formats.archives.members import DEFLATED, FOLDER, LINK, STORED, UNSUPPORTED, Member, content, decoded_name
from imfeed.formats.arrays.npy import ZIP_MAGIC
from imfeed.formats.format import is_tar, refusal
from imfeed.io.file_names import suffix_of

# These are zip archives too, and the images in them are no data set.
_DOCUMENTS = frozenset(
    {"docx", "xlsx", "xlsm", "pptx", "odt", "ods", "odp", "jar", "whl", "pt", "pth", "ckpt", "keras"}
)
_LONGEST_TARGET = 4096


def claims(path: Path, start: bytes) -> bool:
    suffix = suffix_of(path.name)
    if start.startswith(ZIP_MAGIC):
        return suffix not in _DOCUMENTS
    return suffix == "zip" and not is_tar(start)


def members(archive: Archive) -> Iterator[Member]:
    entries = _entries(archive.path)
    size = archive.version[0]
    if sum(entry.compress_size for entry in entries) > size or not all(
        0 <= entry.header_offset < size and entry.file_size < 1 << 63 for entry in entries
    ):
        raise DataError(f"{archive.path} lists more than it holds, so it is damaged. Download or copy it again.")
    for entry in entries:
        name = entry.filename.replace("\\", "/")
        member = Member(name, entry.compress_type, entry.header_offset, entry.compress_size, entry.file_size, entry.CRC)
        if name.endswith("/"):
            yield Member(name, FOLDER)
        elif entry.flag_bits & 1 or entry.compress_type not in (STORED, DEFLATED):
            yield Member(name, UNSUPPORTED)
        elif stat.S_ISLNK(entry.external_attr >> 16) and entry.file_size <= _LONGEST_TARGET:
            try:
                yield Member(name, LINK, target=decoded_name(content(archive, member.row)))
            except ValueError as cause:
                raise DataError(f"{name} in {archive.path} {cause}") from None
        else:
            yield member


def _entries(path: Path) -> list[zipfile.ZipInfo]:
    """Names that are not marked as UTF-8 should be in code page 437, but macOS writes UTF-8 without the mark."""
    for encoding in ("utf-8", "cp437"):
        with (
            suppress(zipfile.BadZipFile, NotImplementedError, ValueError, OSError),
            zipfile.ZipFile(path, metadata_encoding=encoding) as archive,
        ):
            return archive.infolist()
    raise refusal(path, "a whole zip archive: it may be cut short. Download or copy it again")
