"""The contents of many files, read in one call that releases the GIL."""

import ctypes
import functools
import os
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from imfeed.core.ndarrays import Array, Bytes, Integers, address_of, allocate
from imfeed.io.storage.name_table import Names
from imfeed.runtime import native
from imfeed.runtime.kernels import codes

HAS_C_LIBRARY = os.name == "posix" and ctypes.sizeof(ctypes.c_void_p) == 8
ALL = 1 << 62
_FIRST_BUFFER = 16 << 20  # pages that are never written cost nothing


class FileContents(NamedTuple):
    spans: Integers
    """Each file's address and size. The size is -1 for one that could not be read."""
    owner: object

    @classmethod
    def of(cls, files: list[bytes | memoryview | Bytes | None]) -> "FileContents":
        arrays = [None if data is None else np.frombuffer(data, np.uint8) for data in files]
        return cls(np.array([(0, -1) if each is None else (address_of(each), len(each)) for each in arrays]), arrays)

    def copies(self, slots: Integers) -> Iterator[bytes | None]:
        return (None if size < 0 else ctypes.string_at(address, size) for address, size in self.spans[slots].tolist())


@functools.cache
def c_library() -> tuple[int, Integers]:
    """The address of the table that `system_io` calls through, and the table."""
    functions = (ctypes.cast(getattr(ctypes.CDLL(None), name), ctypes.c_void_p).value for name in codes.C_FUNCTIONS)
    writing = os.O_WRONLY | os.O_CLOEXEC | os.O_NOFOLLOW
    table = np.array([*functions, os.O_RDONLY | os.O_CLOEXEC, writing, writing | os.O_APPEND], np.int64)
    return address_of(table), table


def read_files(folders: Names, in_folder: Integers, names: Names, ids: Integers, most: int) -> FileContents:
    """Up to `most` bytes of the files with these ids among `names`, each in the folder that `in_folder` numbers."""
    spans, buffers, done = np.empty((len(ids), 2), np.int64), list[Bytes](), 0
    while done < len(ids):
        buffers.append(allocate(min(_FIRST_BUFFER << len(buffers), most * len(ids))))
        own = np.ascontiguousarray(in_folder[done:], np.int64), np.ascontiguousarray(ids[done:], np.int64)
        tables: list[Array] = [folders.data, folders.bounds, own[0], names.data, names.bounds]
        paths = np.array(list(map(address_of, tables)))
        arguments = address_of(own[1]), address_of(spans) + 16 * done, address_of(buffers[-1]), len(buffers[-1]), most
        done += native.kernel("system_io")(codes.READ_FILES, c_library()[0], len(own[1]), *arguments, address_of(paths))
    return FileContents(spans, buffers)
