"""LSUN: an LMDB database for each category and split, whose values are image files.

The keys are listed once and cached, and nothing is written beside the database. `test_lmdb` has no labels. A database
that LMDB 1.0 wrote needs version 3 of the package.
"""

import os
import re
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from imfeed.core.errors import DataError, import_extra
from imfeed.core.progress import progress
from imfeed.data.annotations import Annotations
from imfeed.data.labels import LabelReader, RawLabels, object_array
from imfeed.data.sources.blobs import Blobs
from imfeed.data.sources.encoded import check_decoding, encoded_splits
from imfeed.data.split_names import canonical, split_in
from imfeed.formats.format import Openers, Selection, refusal
from imfeed.formats.joined_blobs import JoinedBlobs
from imfeed.io.storage.cache import Origin, file_version
from imfeed.io.storage.compressed import head
from imfeed.io.storage.derived import remembered
from imfeed.io.storage.mapped import changed, changed_since_pickling
from imfeed.io.storage.name_table import Names

_MAGIC = b"\xde\xc0\xef\xbe"
_LMDB_0_9, _LMDB_1_0 = 1, 3  # their versions of the data format
_FOLDER_NAME = re.compile(r"(.+)_(train|val|test)_lmdb")


def _data_version(start: bytes) -> int | None:
    """The magic number follows a page's header, which has 16 bytes in LMDB 0.9 and 24 in LMDB 1.0."""
    at = next((at for at in (16, 24) if start[at : at + 4] == _MAGIC), None)
    return None if at is None else int.from_bytes(start[at + 4 : at + 8], "little")


def _check_version(path: Path, package_version: str) -> None:
    version = _data_version(head(path))
    if version is None:
        raise refusal(path, "an LMDB database. Download or copy it again")
    if version == _LMDB_1_0 and int(package_version.partition(".")[0]) < 3:
        raise DataError(
            f"{path} was written by LMDB 1.0, which the installed lmdb {package_version} cannot read. "
            'Run: pip install "lmdb>=3"'
        )
    if version not in (_LMDB_0_9, _LMDB_1_0):
        raise DataError(
            f"{path} is in version {version} of LMDB's data format, which is neither that of LMDB 0.9 nor that of 1.0. "
            "Export it with the program that wrote it."
        )


def claims(path: Path, start: bytes) -> bool:
    return _data_version(start) is not None or path.name == "data.mdb"


def open_splits(
    selection: Selection,
    *,
    classes: Iterable[str] | None = None,
    label_type: str | None = None,
    channels: int | None = None,
    exif_rotate: bool = True,
) -> Openers:
    check_decoding(channels, exif_rotate)
    splits: dict[str, list[tuple[Path, str | None]]] = {}
    for file in selection.files:
        name = file.absolute().parent.name
        match = _FOLDER_NAME.fullmatch(name)
        split = canonical(match[2]) if match else split_in(name) or selection.split_of(file)
        splits.setdefault("train" if selection.origin == "list" else split, []).append((file, match and match[1]))
    labels = LabelReader(classes, label_type)
    categories = tuple(sorted({category for parts in splits.values() for _, category in parts if category}))
    openers = {split: partial(_open_split, parts, categories, labels) for split, parts in splits.items()}
    return encoded_splits(openers, channels, exif_rotate, selection.pixel_options)


def _open_split(
    parts: list[tuple[Path, str | None]], categories: tuple[str, ...], labels: LabelReader
) -> tuple[Blobs, Annotations]:
    databases = [_Database(file) for file, _ in parts]
    if not any(category for _, category in parts):
        return JoinedBlobs(databases), labels.read(None)
    raw = RawLabels(
        object_array(name for _, name in parts), lambda at: f"the name of {parts[at][0].parent}", categories
    )
    return JoinedBlobs(databases), labels.read_runs(raw, list(map(len, databases)))


class _Environment:
    """An open database. The lmdb package allows one for each file in a process, so readers share it."""

    def __init__(self, path: Path) -> None:
        lmdb = import_extra("lmdb", f"Reading {path}")
        _check_version(path, lmdb.__version__)
        self.version = file_version(path)
        # Without a lock, nothing is written beside the data, and a forked child can go on reading.
        with _blamed(path):
            self.lmdb = lmdb.open(str(path), subdir=False, readonly=True, lock=False, readahead=False)
        needed = (self.lmdb.info()["last_pgno"] + 1) * self.lmdb.stat()["psize"]
        if self.version[0] < needed:  # reading past the end of a memory map would kill the process
            self.lmdb.close()
            raise DataError(
                f"{path} is truncated: it has {self.version[0]:,} of {needed:,} bytes. Download or unpack it again."
            )


_environments: "weakref.WeakValueDictionary[Path, _Environment]" = weakref.WeakValueDictionary()


@contextmanager
def _blamed(what: object) -> Iterator[None]:
    import lmdb

    try:
        yield
    except lmdb.Error as error:
        raise DataError(f"{what} cannot be read ({error}). Load it again, or restore it if it is damaged.") from error


class _Database(Blobs):
    """The values of one database, in the order of their keys."""

    def __init__(self, path: Path) -> None:
        self._file = path.resolve()
        self._environment = _shared_environment(self._file)
        self.version = self._environment.version
        self._keys = Names.from_bytes(remembered("lmdb-keys", self._file, self._list_keys))

    def __len__(self) -> int:
        return len(self._keys)

    def read(self, sample: int) -> bytes:
        with _blamed(self._file), self._environment.lmdb.begin() as transaction:
            value: bytes = transaction.get(self._keys[sample], b"")
        return value

    def path(self, sample: int) -> str:
        return f"{self._file}/{self._keys[sample].decode(errors='replace')}"

    def describe(self, sample: int) -> str:
        return f"record {sample} (key {self._keys[sample].decode(errors='replace')}) of {self._file}"

    def origin(self) -> Origin:
        return Origin(str(self._file), self.version)

    def check_unchanged(self) -> None:
        if os.path.exists(self._file) and file_version(self._file)[:2] != self.version[:2]:
            raise changed(self._file)

    def _list_keys(self, path: Path) -> bytes:
        def keys() -> Iterator[bytes]:
            for key in transaction.cursor().iternext(values=False):
                yield key
                advance(1)

        lmdb = self._environment.lmdb
        with _blamed(path), lmdb.begin() as transaction, progress("Listing keys", lmdb.stat()["entries"]) as advance:
            return Names.of(keys()).to_bytes()

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self._file, self.version)


def _shared_environment(path: Path) -> _Environment:
    environment = _environments.get(path)
    if environment and environment.version != file_version(path):
        environment.lmdb.close()
        environment = None
    if environment is None:
        environment = _environments[path] = _Environment(path)
    return environment


def _reopen(path: Path, version: tuple[int, int, int]) -> _Database:
    if file_version(path)[:2] != version[:2]:
        raise changed_since_pickling(path)
    return _Database(path)
