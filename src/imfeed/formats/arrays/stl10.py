"""STL-10: files of 96×96 colour images without a header, loose or still in their archive."""

import re
import tarfile
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any, BinaryIO

import numpy as np

from imfeed.core.errors import DataError, warn
from imfeed.core.ndarrays import Bytes
from imfeed.core.progress import progress
from imfeed.formats.arrays.stored_arrays import Part, array_splits
from imfeed.formats.arrays.tar_damage import damage_named, valid_entries
from imfeed.formats.arrays.upright import converted, write_rows
from imfeed.formats.format import Openers, Selection, diagnose, is_tar, refusal
from imfeed.io.storage.compressed import MAX_EXPANSION, head
from imfeed.io.storage.mapped import FileBytes, Store
from imfeed.io.text import decoded

_CLASSES = ("airplane", "bird", "car", "cat", "deer", "dog", "horse", "monkey", "ship", "truck")
_SIDE = 96
_PIXELS = 3 * _SIDE * _SIDE
_CHUNK = 128 * _PIXELS
_FILE = re.compile(r"(train|test|unlabeled)_([Xy])\.bin")
_ARCHIVE = re.compile(r"(?i)stl-?10_binary.*\.(tar|tar\.gz|tgz)")
_NAMES_FILE = "class_names.txt"

_Content = tuple[Store, Bytes]


def claims(path: Path, start: bytes) -> bool:
    is_archive = is_tar(start) and start.removeprefix(b"./").startswith(b"stl10_binary")
    return is_archive or bool(_FILE.fullmatch(path.name) or _ARCHIVE.fullmatch(path.name))


def open_splits(
    selection: Selection, *, classes: Iterable[str] | None = None, label_type: str | None = None
) -> Openers:
    loose = dict.fromkeys((file.parent, named[1]) for file in selection.files if (named := _FILE.fullmatch(file.name)))
    archives = [file for file in selection.files if not _FILE.fullmatch(file.name)]
    # An archive that lies beside its own contents adds nothing.
    places = [*loose, *(() if loose and selection.origin != "list" else _splits_in(archives))]
    splits: dict[str, list[tuple[Path, str]]] = {}
    for place, split in places:
        splits.setdefault("train" if selection.origin == "list" else split, []).append((place, split))
    readers = {
        name: partial(_parts_of, found, selection.origin == "list", selection.text_encoding)
        for name, found in splits.items()
    }
    return array_splits(selection, readers, classes, label_type)


def _splits_in(archives: list[Path]) -> list[tuple[Path, str]]:
    return [(file, name[:-6]) for file in archives for name in sorted(_members(file)) if name.endswith("_X.bin")]


def _parts_of(places: list[tuple[Path, str]], listed: bool, encoding: str) -> list[Part]:
    if len(places) > 1 and not listed:
        raise DataError(f"{places[0][0]} and {places[1][0]} are different copies of STL-10. Open one of them.")
    contents = [_loose(place, split) if place.is_dir() else _members(place) for place, split in places]
    names = contents[0][_NAMES_FILE][1].tobytes() if _NAMES_FILE in contents[0] else b""
    text = decoded(names, f"{_NAMES_FILE} in {places[0][0]}", encoding)
    classes = tuple(line.strip() for line in text.splitlines() if line.strip()) or _CLASSES
    return [_part_of(*at, held, classes) for at, held in zip(places, contents, strict=True)]


def _part_of(place: Path, split: str, held: Mapping[str, _Content], classes: tuple[str, ...]) -> Part:
    images_name, labels_name = f"{split}_X.bin", f"{split}_y.bin"
    if images_name not in held:
        raise DataError(f"{place} has the labels {labels_name}, but not their images. Put {images_name} beside them.")
    store, data = held[images_name]
    images, labels = data.reshape(-1, 3, _SIDE, _SIDE), None
    if labels_name in held:
        labels = held[labels_name][1].astype(np.int64) - 1
        if len(labels) != len(images):
            raise DataError(
                f"{images_name} in {place} holds {len(images)} images, but {labels_name} holds {len(labels)} labels. "
                "Download or copy both again."
            )
        if len(wrong := np.flatnonzero((labels < 0) | (labels >= len(classes)))):
            raise DataError(
                f"{labels_name} in {place} is damaged or not STL-10's: record {wrong[0]} has the label "
                f"{labels[wrong[0]] + 1}, but they run from 1 to {len(classes)}."
            )
    elif split != "unlabeled":
        warn(f"{images_name} in {place} has no {labels_name} beside it, so no labels.")
    return Part(f"{images_name} in {place}", images, labels, store, "NCHW", classes=classes)


def _loose(folder: Path, split: str) -> dict[str, _Content]:
    small = [FileBytes(path) for name in (f"{split}_y.bin", _NAMES_FILE) if (path := folder / name).is_file()]
    held: dict[str, _Content] = {file.path.name: (file, file.data) for file in small}
    if (path := folder / f"{split}_X.bin").is_file():
        held[path.name] = converted(path, partial(_convert_file, path))[:2]
    return held


def _convert_file(path: Path, target: BinaryIO) -> dict[str, Any]:
    with path.open("rb") as file:
        _turn(file, path.stat().st_size, str(path), target)
    return {}


def _turn(images: IO[bytes], size: int, origin: str, target: BinaryIO) -> None:
    if not size or size % _PIXELS:
        cut = f"is truncated or not STL-10's: record {size // _PIXELS} has {size % _PIXELS} of its {_PIXELS} bytes."
        raise DataError(f"{origin} {diagnose(images.read(512), size) or f'{cut} Download or copy it again.'}")
    with progress("Turning STL-10 upright", size // _PIXELS) as advance:
        while chunk := images.read(_CHUNK):
            write_rows(np.frombuffer(chunk, np.uint8).reshape(-1, _SIDE, _SIDE).swapaxes(1, 2), target)
            advance(len(chunk) // _PIXELS)


def _members(archive: Path) -> dict[str, _Content]:
    store, data, metadata = converted(archive, partial(_convert_archive, archive))
    return {name: (store, data[start:end]) for name, (start, end) in metadata["members"].items()}


def _convert_archive(path: Path, target: BinaryIO) -> dict[str, Any]:
    """In one pass, so that the 3 GB are neither unpacked twice nor kept twice."""
    if not is_tar(head(path)):
        raise refusal(path, "a tar archive. Download it again")
    members: dict[str, tuple[int, int]] = {}
    with damage_named(path), tarfile.open(path) as archive:
        for member in valid_entries(archive):
            name, start = PurePosixPath(member.name).name, target.tell()
            if member.offset_data + start + member.size > MAX_EXPANSION * path.stat().st_size:
                raise DataError(f"{path} claims over {MAX_EXPANSION} times its size. Download it again.")
            if not (member.isreg() and (_FILE.fullmatch(name) or name == _NAMES_FILE)):
                continue
            if name in members:
                raise DataError(f"{path} holds {name} twice. Unpack it, and open one folder.")
            content = archive.extractfile(member)
            assert content
            if name.endswith("_X.bin"):
                _turn(content, member.size, f"{name} in {path}", target)
            else:
                target.writelines(iter(partial(content.read, _CHUNK), b""))
            members[name] = start, target.tell()
        while archive.fileobj.read(_CHUNK):  # the checksum comes at the very end
            pass
    if not any(name.endswith("_X.bin") for name in members):
        raise DataError(f"{path} holds none of STL-10's files of images, such as train_X.bin.")
    return {"members": members}
