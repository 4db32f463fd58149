"""CIFAR-10 and CIFAR-100: Python pickles or binary rows, loose or still in their archive."""

import re
import tarfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from imfeed.core.arguments import one_of
from imfeed.core.errors import DataError, warn
from imfeed.core.ndarrays import Bytes
from imfeed.data.split_names import split_in
from imfeed.formats.arrays import pickles
from imfeed.formats.arrays.plain_pickle import read_pickle, text_of
from imfeed.formats.arrays.stored_arrays import Part, array_splits, check_no_copies
from imfeed.formats.arrays.tar_damage import damage_named, valid_entries
from imfeed.formats.format import Openers, Selection, diagnose, errors_from, is_tar, refusal
from imfeed.io.storage.compressed import head, unpacked
from imfeed.io.storage.mapped import MemoryFile, Store
from imfeed.io.text import decoded

CIFAR10_CLASSES = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")

_PIXELS = 3 * 32 * 32
_OFFICIAL_BATCH = 10000
_CIFAR10_BATCH = re.compile(r"(data_batch_(\d+)|test_batch)(\.bin|\.pkl)?(\.gz)?")
_CIFAR100_BATCH = re.compile(r"(train|test)(\.bin)?")
_ARCHIVED = re.compile(rb"cifar-10(-batches|0-python|0-binary)|data_batch_\d|test_batch")
_NAMES_FILES = ("batches.meta", "batches.meta.txt", "meta", "fine_label_names.txt", "coarse_label_names.txt")


@dataclass(frozen=True)
class _CifarFile:
    """A loose file, or one within an archive."""

    file: Path
    inner: str = ""
    content: tuple[Store, Bytes] | None = None

    @property
    def name(self) -> str:
        return PurePosixPath(self.inner).name or self.file.name

    def stored(self) -> tuple[Store, Bytes]:
        store, data = self.content or unpacked(self.file)
        store.check_unchanged()  # an archive's splits are read long after it was mapped
        return store, data

    def read(self) -> tuple[Store, Bytes]:
        store, data = self.stored()
        # Binary rows can begin with any bytes after the label, but no label is this high.
        if (not len(data) or data[0] >= 20) and (cause := diagnose(data[:512].tobytes(), len(data))):
            raise DataError(f"{self} {cause}")
        return store, data

    def __str__(self) -> str:
        return f"{self.inner} in {self.file}" if self.inner else str(self.file)


def claims(path: Path, start: bytes) -> bool:
    if _CIFAR10_BATCH.fullmatch(path.name) or path.name == "batches.meta":
        return True
    if is_tar(start):
        first_members = head(path, 4096)
        return _is_named_archive(path) or _ARCHIVED.search(first_members) is not None
    if _CIFAR100_BATCH.fullmatch(path.name) and any((path.parent / name).is_file() for name in _NAMES_FILES):
        return True
    if start[:1] == b"\x80" and re.search(rb"batch_label|filenames|\x04(\0\0\0)?data|labels", start):
        return b"batch_label" in start or not pickles.holds_other_than_rows(path, "data", _PIXELS)
    size = path.stat().st_size
    rows = path.suffix == ".bin" and size > 0 and 0 in (size % (_PIXELS + 1), size % (_PIXELS + 2))
    return rows or _is_named_archive(path)


def _is_named_archive(path: Path) -> bool:
    return (
        re.fullmatch(r"cifar-?100?-(python|binary|batches).*(\.tar|\.tar\.gz|\.tgz|_archive)", path.name.lower())
        is not None
    )


def open_splits(
    selection: Selection,
    *,
    label_key: str = "label",
    classes: Iterable[str] | None = None,
    label_type: str | None = None,
) -> Openers:
    """`label_key="coarse_label"` labels CIFAR-100 by its 20 superclasses."""
    coarse = one_of("label_key", label_key, ("label", "fine_label", "coarse_label")) == "coarse_label"
    loose = [file for file in selection.files if not (is_tar(head(file)) or _is_named_archive(file))]
    # An archive that lies beside its own contents adds nothing.
    files = loose if loose and selection.origin in ("folder", "glob") else selection.files
    splits: dict[str, list[tuple[_CifarFile, list[_CifarFile]]]] = {}
    for file in files:
        members = _loose_members(file) if file in loose else _archive_members(file)
        names = [member for member in members if member.name in _NAMES_FILES]
        for batch in (member for member in members if member.name not in _NAMES_FILES):
            split = split_in(batch.name) if batch.inner and selection.origin != "list" else selection.split_of(file)
            splits.setdefault("train" if batch.name.startswith("data_batch") else split or "train", []).append(
                (batch, names)
            )
    if not splits:
        if files[0].name in _NAMES_FILES:
            _names_in(_CifarFile(files[0]), selection.text_encoding)
        raise DataError(f"{files[0]} holds no CIFAR batches, and none lie beside it. Open data_batch_1 or its folder.")
    readers = {name: partial(_parts_of, batches, selection, coarse) for name, batches in splits.items()}
    return array_splits(selection, readers, classes, label_type)


def _loose_members(file: Path) -> list[_CifarFile]:
    return [_CifarFile(file), *(_CifarFile(path) for name in _NAMES_FILES if (path := file.parent / name).is_file())]


def _archive_members(file: Path) -> list[_CifarFile]:
    if not is_tar(head(file)):
        raise refusal(file, "a tar archive. Download it again")
    store, data = unpacked(file)
    with damage_named(file), tarfile.open(fileobj=MemoryFile(data), mode="r:") as archive:
        entries = [entry for entry in valid_entries(archive) if entry.isreg()]
    members = [_CifarFile(file, entry.name, (store, data[entry.offset_data :][: entry.size])) for entry in entries]
    wanted = [
        member
        for member in members
        if member.name in _NAMES_FILES
        or _CIFAR10_BATCH.fullmatch(member.name)
        or _CIFAR100_BATCH.fullmatch(member.name)
    ]
    return sorted(wanted, key=lambda member: member.inner)


def _parts_of(batches: Sequence[tuple[_CifarFile, list[_CifarFile]]], selection: Selection, coarse: bool) -> list[Part]:
    members = [member for member, _ in batches]
    if selection.origin in ("folder", "glob"):
        _check_one_data_set(members)
    parts = [_part_of(member) for member in members]
    if selection.origin != "list":
        check_no_copies(parts)
    if len({"coarse_label" in part.columns for part in parts}) > 1:
        raise DataError(
            f"{', '.join(map(str, members))} mix CIFAR-10 with CIFAR-100, so a label would mean two things."
        )
    if selection.origin == "folder" or members[0].inner:
        _check_complete(members, parts)
    hundred = "coarse_label" in parts[0].columns
    if coarse and not hundred:
        raise ValueError(f"{members[0]} has no coarse labels. Only CIFAR-100 does.")
    if coarse:
        parts = [
            replace(p, labels=p.columns["coarse_label"], columns={"fine_label": np.asarray(p.labels, np.int64)})
            for p in parts
        ]
    key = "coarse_label_names" if coarse else "fine_label_names" if hundred else "label_names"
    named = (_names_in(member, selection.text_encoding) for member in batches[0][1])
    classes = next((found[key] for found in named if key in found), None)
    if classes is None and not hundred and all(_CIFAR10_BATCH.fullmatch(member.name) for member in members):
        classes = CIFAR10_CLASSES
    return [replace(part, classes=classes) for part in parts]


def _check_one_data_set(members: list[_CifarFile]) -> None:
    places = {
        (member.file if member.inner else member.file.parent, ".bin" in member.name): member for member in members
    }
    if len(places) > 1:
        first, second, *_ = places.values()
        raise DataError(
            f"{first} and {second} belong to different copies of CIFAR. Open the folder or the archive of one."
        )


def _check_complete(members: list[_CifarFile], parts: list[Part]) -> None:
    numbers = {int(named[2]) for member in members if (named := _CIFAR10_BATCH.fullmatch(member.name)) and named[2]}
    official = all(len(part.images) == _OFFICIAL_BATCH for part in parts)
    missing = [number for number in range(1, 6) if number not in numbers]
    if numbers and missing and (official or missing[0] < max(numbers)):
        warn(
            f"data_batch_{missing[0]} is missing beside {members[0]}, so the training set is incomplete. "
            "Restore it, or list the batches that you mean."
        )


def _part_of(member: _CifarFile) -> Part:
    store, data = member.read()
    return _pickled_part(member, store, data) if data[0] == 0x80 else _binary_part(member, store, data)


def _binary_part(member: _CifarFile, store: Store, data: Bytes) -> Part:
    hundred = not _CIFAR10_BATCH.fullmatch(member.name) and (
        len(data) % (_PIXELS + 2) == 0 or (len(data) % (_PIXELS + 1) != 0 and _CIFAR100_BATCH.fullmatch(member.name))
    )
    width = _PIXELS + (2 if hundred else 1)
    if len(data) % width:
        raise DataError(
            f"{member} is truncated or not a CIFAR batch: record {len(data) // width} has {len(data) % width} of "
            f"its {width} bytes. Download or copy it again."
        )
    rows = data.reshape(-1, width)
    labels = rows[:, :-_PIXELS].astype(np.int64)
    wrong = (labels >= ((20, 100) if hundred else 10)).any(axis=1)
    if wrong.any():
        record = int(wrong.argmax())
        raise DataError(
            f"{member} is damaged or not a CIFAR batch: record {record} has the label {labels[record].tolist()}."
        )
    images = rows[:, -_PIXELS:].reshape(-1, 3, 32, 32)
    return Part(str(member), images, labels[:, -1], store, "NCHW", {"coarse_label": labels[:, 0]} if hundred else {})


def _pickled_part(member: _CifarFile, store: Store, data: Bytes) -> Part:
    batch = _unpickled(member, data)
    rows = batch.get("data")
    labels = batch.get("fine_labels", batch.get("labels"))
    if not isinstance(rows, np.ndarray) or rows.shape[1:] != (_PIXELS,) or labels is None:
        raise DataError(
            f"{member} is not a CIFAR batch, with labels and {_PIXELS} values a row under 'data'. It has {list(batch)}."
        )
    with errors_from(member):
        columns = {"coarse_label": _numbers(batch["coarse_labels"], len(rows))} if "coarse_labels" in batch else {}
        images = np.ascontiguousarray(rows).reshape(-1, 3, 32, 32)
        return Part(str(member), images, _numbers(labels, len(rows)), store, "NCHW", columns)


def _numbers(values: Any, count: int) -> Any:
    plain = values.ravel().tolist() if isinstance(values, np.ndarray) else values
    if not all(type(value) in (int, float) and abs(value) < 2**31 and value % 1 == 0 for value in plain):
        raise ValueError("Its labels are not whole numbers.")
    if len(values) != count:
        raise ValueError(f"It holds {count} images but {len(values)} labels. Download or copy it again.")
    return np.asarray(values).astype(np.int64).reshape(count)


def _unpickled(member: _CifarFile, data: Bytes) -> dict[str, Any]:
    try:
        return read_pickle(data)
    except ValueError as error:
        raise DataError(f"{member} {error}") from None


def _names_in(member: _CifarFile, encoding: str) -> dict[str, tuple[str, ...]]:
    with errors_from(member):
        if member.name.endswith(".txt"):
            text = decoded(member.stored()[1].tobytes(), member, encoding)
            names = tuple(line.strip() for line in text.splitlines() if line.strip())
            return {member.name.removesuffix(".txt").replace("batches.meta", "label_names"): names}
        meta = _unpickled(member, member.read()[1])
        return {key: tuple(map(text_of, names)) for key, names in meta.items() if key.endswith("label_names")}
