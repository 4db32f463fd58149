"""Maps more files than a process may have open. Before Python 3.13, each `mmap.mmap` keeps a descriptor."""

import ctypes
import functools
import mmap
import os
import sys
import weakref

import numpy as np

from imfeed.core.ndarrays import Bytes
from imfeed.io.storage.file_pool import most_held

_with_descriptors: "weakref.WeakSet[mmap.mmap]" = weakref.WeakSet()


def map_file(descriptor: int, size: int) -> "mmap.mmap | BareMap":
    """The first maps keep a descriptor, since that tells more exactly what becomes of a file that loses its name."""
    if sys.platform != "win32" and len(_with_descriptors) >= most_held():
        return BareMap(descriptor, size)
    memory = mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ)
    _with_descriptors.add(memory)
    return memory


def is_open_elsewhere(error: OSError) -> bool:
    """Whether Windows refused to delete or rename a file because it is open or mapped."""
    return getattr(error, "winerror", None) in (32, 1224)


def bytes_of(memory: "mmap.mmap | BareMap") -> Bytes:
    return np.asarray(memory) if isinstance(memory, BareMap) else np.frombuffer(memory, np.uint8)


class BareMap:
    """A read-only map with no descriptor. It lasts as long as any array that views it."""

    def __init__(self, descriptor: int, size: int) -> None:
        address = _libc().mmap(None, size, mmap.PROT_READ, mmap.MAP_SHARED, descriptor, 0)
        if address == ctypes.c_void_p(-1).value:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        weakref.finalize(self, _libc().munmap, address, size).atexit = False  # daemon threads may read at exit
        self.__array_interface__ = {"version": 3, "data": (address, True), "typestr": "|u1", "shape": (size,)}

    def size(self) -> int:
        """Raises OSError if the file has lost its last page. The kernel reads that, and so no SIGBUS is sent."""
        data, (source, sink) = bytes_of(self), os.pipe()
        try:
            os.write(sink, data[-1:].data)
        finally:
            os.close(source)
            os.close(sink)
        return len(data)


@functools.cache
def _libc() -> ctypes.CDLL:
    libc = ctypes.CDLL(None, use_errno=True)
    libc.mmap.restype = ctypes.c_void_p
    libc.mmap.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long
    libc.munmap.argtypes = ctypes.c_void_p, ctypes.c_size_t
    return libc
