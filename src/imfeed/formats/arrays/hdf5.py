"""Data sets in HDF5 files. Contiguous arrays are mapped in place, and others are copied once into the cache."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from imfeed.core.errors import DataError, import_extra, warn
from imfeed.core.ndarrays import Array, shape_text
from imfeed.core.progress import progress
from imfeed.formats.arrays import checkpoints
from imfeed.formats.arrays.named_arrays import open_arrays
from imfeed.formats.arrays.npy import read_errors_named
from imfeed.formats.arrays.saved_array import Container, SavedArray
from imfeed.formats.format import refusal
from imfeed.io.storage.cache import file_version
from imfeed.io.storage.compressed import MAX_EXPANSION, head
from imfeed.io.storage.derived import Metadata, kept
from imfeed.io.storage.mapped import FileBytes, Store, changed

_MAGIC = b"\x89HDF\r\n\x1a\n"
_SUFFIX = re.compile(r"\.(h5|hdf5?)$", re.IGNORECASE)
_SMALL = 1 << 20
_USUAL_SLAB, _LARGEST_SLAB = 16 << 20, 256 << 20


def _is_hdf5(path: Path, start: bytes) -> bool:
    return start.startswith(_MAGIC) or _SUFFIX.search(path.name) is not None


def claims_images(path: Path, start: bytes) -> bool:
    return _is_hdf5(path, start) and checkpoints.holds_images(path, _HDF5)


def claims(path: Path, start: bytes) -> bool:
    return _is_hdf5(path, start) and checkpoints.may_be_data(path, _HDF5, needs_telling_name=False)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    h5py = import_extra("h5py", f"Reading {path}")
    if not h5py.is_hdf5(path):
        if head(path).startswith(_MAGIC):
            raise DataError(f"{path} is an HDF5 file that was compressed as a whole. Unpack it.")
        raise refusal(path, "an HDF5 file")
    with read_errors_named(path):
        try:
            file = h5py.File(path, "r")
        except BlockingIOError:
            raise DataError(f"{path} is open for writing in another program. Close it there.") from None
    with file:
        yield file


def _arrays_in(path: Path) -> list[SavedArray]:
    arrays, version = [], file_version(path)

    def add(key: str, item: Any) -> None:
        if isinstance(key, str) and getattr(item, "shape", None) is not None:
            dtype = np.dtype("S") if _is_text(item) else item.dtype
            arrays.append(SavedArray(path, key, item.shape, dtype, partial(_read, path, key, version)))

    with _opened(path) as file, read_errors_named(path):
        file.visititems(add)
    return arrays


def _is_text(dataset: Any) -> bool:
    import h5py

    return h5py.check_string_dtype(dataset.dtype) is not None


def _read(path: Path, key: str, version: tuple[int, int, int]) -> tuple[Store | None, Array]:
    store = FileBytes(path)
    if store.version[:2] != version[:2]:
        raise changed(path)
    with _opened(path) as file:
        with read_errors_named(path):
            dataset = file[key]
            _check_readable(dataset, f"{key!r} in {path}", len(store.data))
            if (offset := _offset_of(dataset)) is not None:
                return store, np.ndarray(dataset.shape, dataset.dtype, store.data, offset)
            if _is_text(dataset):
                return None, np.asarray(dataset[()]).astype("S")
            if dataset.nbytes <= _SMALL or not dataset.shape:
                return None, np.asarray(dataset[()])
        copy = kept("hdf5", f"{key} in {path.resolve()}", store.version, partial(_copy, path, dataset))
        return copy.store, np.ndarray(dataset.shape, dataset.dtype, copy.content)


def _check_readable(dataset: Any, name: str, file_size: int) -> None:
    import h5py

    remedy = "Read it with h5py, and use imfeed.from_sequence."
    if dataset.dtype.hasobject and not _is_text(dataset):
        raise DataError(f"{name} holds items of varying length, not an array of numbers. {remedy}")
    if dataset.is_virtual or dataset.external:
        raise DataError(f"{name} keeps its values in other files, which are not followed. {remedy}")
    if dataset.nbytes > max(MAX_EXPANSION * file_size, _SMALL):
        raise DataError(
            f"{name} claims {shape_text(dataset.shape)} values, which is over {MAX_EXPANSION} times the size of its "
            "file. If it was never filled, write it again."
        )
    settings = dataset.id.get_create_plist()
    for number, *_ in map(settings.get_filter, range(settings.get_nfilters())):
        if not h5py.h5z.filter_avail(number):
            raise DataError(
                f"{name} is compressed with HDF5's filter {number}, which h5py lacks. Run `pip install hdf5plugin`, "
                "and import that before loading."
            )


def _offset_of(dataset: Any) -> int | None:
    """Where the values lie, if they do so in one piece and just as NumPy would hold them."""
    import h5py

    is_plain = dataset.dtype.kind in "uif" and dataset.id.get_type() == h5py.h5t.py_create(dataset.dtype)
    is_whole = dataset.chunks is None and dataset.id.get_storage_size() == dataset.nbytes > 0
    return dataset.id.get_offset() if is_plain and is_whole else None


def _copy(path: Path, dataset: Any, target: BinaryIO) -> Metadata:
    """Slabs end where chunks do, so that each chunk is unpacked once, unless that would take too much memory."""
    row_bytes, chunk_rows = dataset.nbytes // len(dataset), (dataset.chunks or (1,))[0]
    step = min(chunk_rows * math.ceil(_USUAL_SLAB / (chunk_rows * row_bytes)), _LARGEST_SLAB // row_bytes + 1)
    with progress(f"Unpacking {path.name}", dataset.nbytes, "B") as advance:
        for start in range(0, len(dataset), step):
            with read_errors_named(path):
                slab = dataset[start : start + step]
            advance(target.write(slab.reshape(-1).view(np.uint8).data))
    return {}


def _warn_of_unread(path: Path) -> None:
    """Fuel's files keep their splits in an attribute, and links are not followed."""
    with _opened(path) as file, read_errors_named(path):
        import h5py

        links = [key for key in file if isinstance(file.get(key, getlink=True), h5py.ExternalLink)]
        has_splits = "split" in file.attrs and np.size(file.attrs["split"]) > 1
    if has_splits:
        warn(f"{path} lists splits in its attribute 'split', which is not read. Part the images with subset.")
    if links:
        warn(f"{links[0]!r} in {path} is a link to another file, which is not followed. Add it with with_fields.")


_HDF5 = Container(_SUFFIX, _arrays_in, _warn_of_unread)
open_splits = partial(open_arrays, _HDF5)
