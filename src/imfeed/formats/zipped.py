"""Image files inside a zip archive, read in place from any thread."""

import struct
import zipfile
import zlib
from pathlib import Path

import numpy as np

from imfeed.arrays import Integers
from imfeed.errors import DataError
from imfeed.formats.base import refusal
from imfeed.formats.listing import has_picture_suffix, is_hidden
from imfeed.sources.blobs import Blobs
from imfeed.sources.files import FileGroup
from imfeed.storage.cache import Origin, file_version, remembered
from imfeed.storage.mapped import FileBytes
from imfeed.storage.names import Names

_LOCAL_HEADER = struct.Struct("<26xHH")  # the lengths of the name and of the extra field
_COLUMNS = 5  # offset, packed size, size, method, CRC


def pictures_in(path: Path) -> tuple[list[str], Integers]:
    """The names of the archive's pictures, sorted, and for each the row that ZipBlobs needs."""
    content = remembered("zip-index", path, _index)
    end = 8 + 8 * _COLUMNS * int(content[:8].view(np.int64)[0])
    names = content[end:].tobytes().decode().split("\0")[:-1]
    return names, content[8:end].view(np.int64).reshape(-1, _COLUMNS)


def _index(path: Path) -> bytes:
    try:
        with zipfile.ZipFile(path) as archive:
            members = sorted(archive.infolist(), key=lambda member: member.filename)
    except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError):
        raise refusal(path, "a whole zip archive: it may be cut short. Download or copy it again") from None
    members = [m for m in members if has_picture_suffix(m.filename) and not any(map(is_hidden, m.filename.split("/")))]
    if any(m.flag_bits & 1 or m.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for m in members):
        raise DataError(f"{path} is encrypted, or packed with a method other than deflate. Unpack it.")
    rows = np.array([(m.header_offset, m.compress_size, m.file_size, m.compress_type, m.CRC) for m in members], "i8")
    return np.int64(len(members)).tobytes() + rows.tobytes() + "".join(f"{m.filename}\0" for m in members).encode()


class ZipBlobs(Blobs):
    def __init__(self, path: Path, members: FileGroup, rows: Integers, subject: str) -> None:
        self._file, self._version = FileBytes(path), file_version(path)
        self._names, self._rows, self._subject = Names.of(map(str.encode, members.sorted_names())), rows, subject

    def __len__(self) -> int:
        return len(self._rows)

    def read(self, sample: int) -> bytes:
        offset, packed_size, size, method, crc = self._rows[sample].tolist()
        try:
            start = offset + _LOCAL_HEADER.size + sum(_LOCAL_HEADER.unpack_from(self._file.data.data, offset))
            data = self._file.data[start : start + packed_size].tobytes()
            if method == zipfile.ZIP_DEFLATED:
                data = zlib.decompressobj(-zlib.MAX_WBITS).decompress(data, size + 1)
            if zlib.crc32(data) == crc:
                return data
        except (struct.error, zlib.error):
            pass
        raise DataError(f"{self.describe(sample)} fails its checksum. Download or copy the archive again.")

    def describe(self, sample: int) -> str:
        return f"{self._names[sample].decode()} in {self._file.path}"

    def origin(self) -> Origin:
        return Origin(self._subject, (self._version, zlib.crc32(self._rows.tobytes())))

    def check_unchanged(self) -> None:
        self._file.check_unchanged()
