"""The members of archives, read in place from any thread."""

import hashlib
import struct
import zlib
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from imfeed.core.errors import DataError
from imfeed.core.ndarrays import Integers, address_of
from imfeed.data.sources.blobs import Blobs
from imfeed.formats.archives.archive_bytes import Archive
from imfeed.io.storage.bulk_reads import FileContents
from imfeed.io.storage.cache import Origin
from imfeed.io.storage.name_table import Names

STORED, DEFLATED = 0, 8
"""Zip's numbers for its methods. The others are our own."""
IN_TAR, FOLDER, LINK, UNSUPPORTED = -1, -2, -3, -4

MOST_BYTES = 512 << 20
"""Of one member: the largest image that is decoded, with four channels and no compression."""

_START = 16 << 10
_LOCAL_HEADER = struct.Struct("<26xHH")  # the lengths of the name and of the extra field


class Member(NamedTuple):
    name: str
    method: int
    offset: int = 0
    """Of the content in a tar, and of the local header in a zip."""
    packed_size: int = 0
    size: int = 0
    crc: int = 0
    target: str = ""
    """Of a symbolic link."""

    @property
    def row(self) -> tuple[int, int, int, int, int]:
        return self[1:6]


def content(archive: Archive, row: Sequence[int], *, only_start: bool = False) -> bytes:
    """A member's bytes. Raises ValueError with the cause, to follow the member's name."""
    method, offset, packed_size, size, crc = row
    if method == LINK:
        raise ValueError("is a link to a file that the archive does not hold. Pack the file itself.")
    if max(size, packed_size) > MOST_BYTES:
        raise ValueError(f"unpacks to {size / 1e6:,.0f} MB, which is too much for one image. Remove or shrink it.")
    only_start = only_start and min(size, packed_size) > _START
    wanted = _START if only_start else packed_size
    if method == IN_TAR:
        return archive.read(offset, wanted)
    try:
        offset += _LOCAL_HEADER.size + sum(_LOCAL_HEADER.unpack(archive.read(offset, _LOCAL_HEADER.size)))
        data = archive.read(offset, wanted)
        if method == DEFLATED:
            data = zlib.decompressobj(-zlib.MAX_WBITS).decompress(data, _START if only_start else size + 1)
        if only_start or (len(data) == size and zlib.crc32(data) == crc):
            return data
    except (struct.error, zlib.error):
        pass
    raise ValueError("fails its checksum. Download or copy the archive again.")


def encoded_name(name: str) -> bytes:
    return name.encode(errors="surrogateescape")


def decoded_name(name: bytes) -> str:
    return name.decode(errors="surrogateescape")


class MemberBlobs(Blobs):
    """Each row is the number of an archive, followed by a member's `row`."""

    def __init__(self, archives: Sequence[Archive], names: Names, rows: Integers, subject: str) -> None:
        self._archives, self._names, self.rows, self._subject = archives, names, rows, subject

    def __len__(self) -> int:
        return len(self.rows)

    def read(self, sample: int) -> bytes:
        return self._content(sample, only_start=False)

    def start(self, sample: int) -> bytes:
        return self._content(sample, only_start=True)

    def read_many(self, ids: Integers, *, only_start: bool = False) -> FileContents:
        """A tar's members are used where they lie. A zip's each have a checksum to check."""
        numbers, methods, offsets, sizes = self.rows[ids, :4].T
        addresses, lengths = self._extents[numbers].T
        if (
            (methods == IN_TAR) & (offsets >= 0) & (sizes >= 0) & (sizes <= np.minimum(lengths - offsets, MOST_BYTES))
        ).all():
            return FileContents(np.column_stack([addresses + offsets, sizes]), self._archives)
        return super().read_many(ids, only_start=only_start)

    @cached_property
    def _extents(self) -> Integers:
        """The address and length of each archive."""
        return np.array([(address_of(each.data), len(each.data)) for each in self._archives], np.int64)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_extents"}

    def _content(self, sample: int, *, only_start: bool) -> bytes:
        number, *row = self.rows[sample].tolist()
        try:
            return content(self._archives[number], row, only_start=only_start)
        except ValueError as cause:
            raise DataError(f"{self.describe(sample)} {cause}") from None

    def beside(self, samples: Integers, rows: Integers, field: str) -> "MemberBlobs":
        """Other members of these samples, at `rows`. They are named after their images and their field."""
        names = Names.of(b"the %b beside %b" % (encoded_name(field), self._names[at]) for at in samples.tolist())
        return MemberBlobs(self._archives, names, rows, f"{self._subject}, {field}")

    def shard_counts(self) -> Sequence[int]:
        """Archives of folders are read class by class, and so their members may take turns."""
        numbers = self.rows[:, 0]
        return np.bincount(numbers).tolist() if len(self) and (np.diff(numbers) >= 0).all() else [len(self)]

    def archive_of(self, sample: int) -> Archive:
        archive: Archive = self._archives[self.rows[sample, 0]]
        return archive

    def name(self, sample: int) -> bytes:
        return self._names[sample]

    def path(self, sample: int) -> str:
        return f"{self._archives[self.rows[sample, 0]].path}/{decoded_name(self._names[sample])}"

    def describe(self, sample: int) -> str:
        return f"{decoded_name(self._names[sample])} in {self._archives[self.rows[sample, 0]].path}"

    def origin(self) -> Origin:
        files = [(str(archive.path), archive.version) for archive in self._archives]
        return Origin(self._subject, (files, hashlib.sha256(self.rows.tobytes()).hexdigest()))

    def check_unchanged(self) -> None:
        for archive in self._archives:
            archive.check_unchanged()
