"""What `torch.save` writes, read without torch: a zip since version 1.6, and before that a series of pickles."""

import math
import re
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from imfeed.core.errors import DataError
from imfeed.core.ndarrays import Array, Bytes
from imfeed.formats.arrays.npy import ZIP_MAGIC, read_errors_named, stored_member
from imfeed.formats.arrays.plain_pickle import Tensor, TensorStorage, first_pickle, text_of
from imfeed.io.storage.mapped import MemoryFile

_OLD_START = re.compile(rb"\x80.(\x95.{8})?\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19", re.DOTALL)
_PICKLE_NAME = "/data.pkl"
_COUNT_BYTES = 8


def is_torch_file(start: bytes) -> bool:
    first_name = start[30 : 30 + int.from_bytes(start[26:28], "little")]
    is_zipped = start.startswith(ZIP_MAGIC) and first_name.endswith(_PICKLE_NAME.encode())
    return is_zipped or _OLD_START.match(start) is not None


def read_torch(path: Path, data: Bytes) -> tuple[Any, Callable[[Tensor], Array]]:
    """The saved object, and what gives the values of a tensor in it, as a view of `data`."""
    content, bytes_of = (_zipped if data[:4].tobytes() == ZIP_MAGIC else _in_series)(path, data)
    return content, partial(_values, path, bytes_of)


def _zipped(path: Path, data: Bytes) -> tuple[Any, Callable[[str], Bytes]]:
    def member(name: str) -> Bytes:
        entry = entries[name]
        if entry.compress_type != zipfile.ZIP_STORED:
            raise DataError(f"{path} was compressed after torch.save wrote it. Load it with torch, and save it again.")
        return stored_member(data, entry)

    with read_errors_named(path), zipfile.ZipFile(MemoryFile(data)) as archive:
        entries = {entry.filename.partition("/")[2]: entry for entry in archive.infolist()}
        if "byteorder" in entries and member("byteorder").tobytes() != b"little":
            raise DataError(f"{path} was saved on a big-endian machine. Load it with torch, and save it again.")
        pickled = member("data.pkl")
    return first_pickle(path, pickled, {})[0], lambda key: member(f"data/{key}")


def _in_series(path: Path, data: Bytes) -> tuple[Any, Callable[[str], Bytes]]:
    """A magic number, a version, the machine, the object and the keys of its storages. Then come those storages."""
    storages: dict[str, TensorStorage] = {}
    pickled = []
    for _ in range(5):
        value, data = first_pickle(path, data, storages)
        pickled.append(value)
    stored = {}
    with read_errors_named(path):
        for key in map(text_of, pickled[4]):
            size = int.from_bytes(data[:_COUNT_BYTES].tobytes(), "little") * storages[key].dtype.itemsize
            if _COUNT_BYTES + size > len(data):
                raise EOFError("a tensor ends too early")
            stored[key], data = data[_COUNT_BYTES:][:size], data[_COUNT_BYTES + size :]
    return pickled[3], stored.__getitem__


def _values(path: Path, bytes_of: Callable[[str], Bytes], tensor: Tensor) -> Array:
    dtype = tensor.storage.dtype
    with read_errors_named(path):
        stored = bytes_of(tensor.storage.key)
        if math.prod(tensor.shape) * dtype.itemsize > len(stored):  # a few bytes could stand for any number of images
            raise DataError(
                f"{path} holds a tensor with more values than are stored. If it came from expand, save its clone."
            )
        strides = [stride * dtype.itemsize for stride in tensor.strides]
        return np.ndarray(tensor.shape, dtype, stored, tensor.offset * dtype.itemsize, strides)
