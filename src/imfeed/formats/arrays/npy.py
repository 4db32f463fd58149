"""Finds the arrays in `.npy` and `.npz` files, and maps them where it can. It never unpickles."""

import lzma
import math
import struct
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, cast

import numpy as np

from imfeed.core.errors import DataError
from imfeed.core.ndarrays import Array, Bytes, shape_text, with_valid_text
from imfeed.formats.arrays.saved_array import SavedArray
from imfeed.formats.format import refusal
from imfeed.io.storage.cache import file_version
from imfeed.io.storage.compressed import MAX_EXPANSION, head, unpacked
from imfeed.io.storage.mapped import MemoryFile, Store, changed

NPY_MAGIC, ZIP_MAGIC = b"\x93NUMPY", b"PK\x03\x04"
_CHUNK = 1 << 22
# A larger array is mapped unchecked, since reading all of it would hold up the first batch.
_MOST_BYTES_CHECKED = 1 << 28


@dataclass(frozen=True)
class _NpyHeader:
    file: Path
    key: str
    """Its name within an `.npz`. Empty for an `.npy`."""
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    fortran: bool
    header_bytes: int
    version: object = field(compare=False)
    """Of the file, when the header was read."""

    def __str__(self) -> str:
        return f"{self.key!r} in {self.file}" if self.key else str(self.file)

    def read(self) -> tuple[Store | None, Array]:
        """The array, and the store that it is a view of, if it is one."""
        if self.dtype.hasobject:
            raise DataError(
                f"{self} holds pickled Python objects, which could run code. Save a plain array of numbers."
            )
        if file_version(self.file) != self.version and self not in _headers_in(self.file):
            raise changed(self.file)
        size = math.prod(self.shape) * self.dtype.itemsize
        with read_errors_named(self.file):
            store, data = self._member(size) if self.key else unpacked(self.file, self.header_bytes + size)
            self._check_size(len(data), size)
            if data[self.header_bytes + size :][: len(NPY_MAGIC)].tobytes() == NPY_MAGIC:
                raise DataError(
                    f"{self} holds several arrays, saved one after another. Give each a file, or use numpy.savez."
                )
            values = with_valid_text(data[self.header_bytes :][:size].view(self.dtype))
            return store, values.reshape(self.shape, order="F" if self.fortran else "C")

    def _check_size(self, available: int, size: int) -> None:
        if available - self.header_bytes < size:
            raise DataError(
                f"{self} is truncated or damaged: its header claims {shape_text(self.shape)} values, which is {size:,} "
                f"bytes, but only {available - self.header_bytes:,} follow. Download or copy it again."
            )

    def _member(self, size: int) -> tuple[Store | None, Bytes]:
        store, data = unpacked(self.file)
        with zipfile.ZipFile(MemoryFile(data)) as archive:
            entry = archive.getinfo(f"{self.key}.npy")
            if entry.compress_type == zipfile.ZIP_STORED:
                return store, stored_member(data, entry)
            self._check_size(min(entry.file_size, MAX_EXPANSION * len(data)), size)
            memory = np.empty(self.header_bytes + size, np.uint8)
            with cast(zipfile.ZipExtFile, archive.open(entry)) as stream:
                filled = sum(stream.readinto(memory[at : at + _CHUNK].data) for at in range(0, len(memory), _CHUNK))
            return None, memory[:filled]


def stored_member(data: Bytes, entry: zipfile.ZipInfo) -> Bytes:
    """A view of an uncompressed member of the zip that `data` holds."""
    start = entry.header_offset + 30 + sum(struct.unpack_from("<HH", data.data, entry.header_offset + 26))
    member = data[start : start + entry.file_size]
    if len(member) <= _MOST_BYTES_CHECKED and zlib.crc32(member.data) != entry.CRC:
        raise zipfile.BadZipFile(f"Bad CRC-32 for file {entry.filename!r}")
    return member


def arrays_in(path: Path) -> list[SavedArray]:
    return [SavedArray(path, each.key, each.shape, each.dtype, each.read) for each in _headers_in(path)]


def _headers_in(path: Path) -> list[_NpyHeader]:
    start = head(path)
    if not start.startswith((NPY_MAGIC, ZIP_MAGIC)):
        raise refusal(path, "a NumPy .npy or .npz file")
    with read_errors_named(path):
        file: Any = MemoryFile(unpacked(path)[1])
        if start.startswith(NPY_MAGIC):
            return [_described(path, "", file)]
        with zipfile.ZipFile(file) as archive:
            names = [name for name in archive.namelist() if name.endswith(".npy")]
            return [_described(path, name.removesuffix(".npy"), archive.open(name)) for name in names]


def _described(path: Path, key: str, stream: IO[bytes]) -> _NpyHeader:
    npy = np.lib.format
    read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    try:
        shape, fortran, dtype = read_header(stream)
    except MemoryError:  # how Python's parser gives up on deep nesting
        raise ValueError("its header cannot be parsed") from None
    if min(shape, default=0) < 0:
        raise ValueError(f"its header gives the shape {shape}")
    return _NpyHeader(path, key, shape, dtype, fortran, stream.tell(), file_version(path))


@contextmanager
def read_errors_named(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise
    except (
        *(ValueError, TypeError, LookupError, OverflowError, EOFError, OSError, SyntaxError, RuntimeError),
        *(zipfile.BadZipFile, zlib.error, lzma.LZMAError, struct.error, tokenize.TokenError),
    ) as error:
        raise DataError(f"{path} is truncated or damaged ({error}). Download or copy it again.") from None
