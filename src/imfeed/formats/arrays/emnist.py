"""EMNIST: six data sets in IDX files whose images lie transposed, loose or still in `gzip.zip`."""

import gzip
import lzma
import re
import string
import zipfile
import zlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO

import numpy as np

from imfeed.core.arguments import one_of
from imfeed.core.errors import DataError
from imfeed.core.ndarrays import Array
from imfeed.data.conversion import to_eight_bit
from imfeed.data.labels import class_names
from imfeed.formats.arrays import idx
from imfeed.formats.arrays.npy import ZIP_MAGIC
from imfeed.formats.arrays.stored_arrays import Part, array_splits
from imfeed.formats.arrays.upright import converted, write_rows
from imfeed.formats.format import Openers, Selection, errors_from, refusal
from imfeed.io.storage.compressed import MAX_EXPANSION
from imfeed.io.storage.mapped import FileBytes

_MERGED = string.digits + string.ascii_uppercase + "abdefghnqrt"
CLASSES = {
    "balanced": _MERGED,
    "byclass": string.digits + string.ascii_uppercase + string.ascii_lowercase,
    "bymerge": _MERGED,
    "digits": string.digits,
    "letters": string.ascii_lowercase,
    "mnist": string.digits,
}
_FILE = re.compile(rf"emnist-({'|'.join(CLASSES)})-(train|test)-(images|labels)[-.]idx[13]-ubyte(\.(gz|xz|bz2))?")
_ARCHIVED = re.compile(rb"gzip/emnist-|emnist-\w+-(mapping|\w+-(images|labels).idx)")
_CHUNK = 1 << 20


def claims(path: Path, start: bytes) -> bool:
    is_zip = start.startswith(ZIP_MAGIC)
    return bool(_FILE.fullmatch(path.name) or (_ARCHIVED.search(start) if is_zip else path.name == "gzip.zip"))


def claims_loose(path: Path, start: bytes) -> bool:
    return _FILE.fullmatch(path.name) is not None


def open_splits(
    selection: Selection,
    *,
    variant: str | None = None,
    classes: Iterable[str] | None = None,
    label_type: str | None = None,
    quantize: bool = False,
) -> Openers:
    """`variant` chooses among balanced, byclass, bymerge, digits, letters and mnist."""
    found = _sets_in(selection)
    _account_for_archives(selection)
    held = sorted({each for each, _ in found})
    if variant is not None and one_of("variant", variant, CLASSES) not in held:
        raise FileNotFoundError(f"{selection.root} has no EMNIST {variant}, only {', '.join(held)}.")
    listed = selection.origin == "list"
    if variant is None and len({CLASSES[each] for each in held} if listed else held) > 1:
        raise DataError(
            f"{selection.files[0] if len(selection.files) == 1 else selection.root} holds several of EMNIST's data "
            f"sets: {', '.join(held)}. Choose one, as in variant={held[0]!r}."
        )
    splits: dict[str, list[tuple[str, str, idx.Pair | Path]]] = {}
    for (each, split), copies in found.items():
        if variant in (None, each):
            splits.setdefault("train" if listed else split, []).extend((each, split, copy) for copy in copies)
    may_join = selection.origin != "folder"
    names = class_names(classes)
    readers = {name: partial(_parts_of, sets, may_join, names, quantize) for name, sets in splits.items()}
    return array_splits(selection, readers, names, label_type, quantize)


def _account_for_archives(selection: Selection) -> None:
    """torchvision leaves `gzip.zip` beside the files that it has unpacked from it, and then from their own gzip."""
    loose = {(file.parent, file.name.removesuffix(".gz")) for file in selection.files if _FILE.fullmatch(file.name)}
    for folder in {folder for folder, _ in loose} if selection.origin == "folder" else ():
        with suppress(DataError, OSError):
            packed = filter(_FILE.fullmatch, _members(archive := folder / "gzip.zip"))
            if all((folder, name.removesuffix(".gz")) in loose for name in packed):
                selection.account.leave_out(archive, "an archive whose files lie unpacked beside it")


def _sets_in(selection: Selection) -> dict[tuple[str, str], list[idx.Pair | Path]]:
    """By variant and split, the loose files, or else the archive."""
    found: dict[tuple[str, str], list[idx.Pair | Path]] = {}
    loose = [file for file in selection.files if _FILE.fullmatch(file.name)]
    for each in CLASSES:
        files = [file for file in loose if file.name.startswith(f"emnist-{each}-")]
        for pair in idx.pairs_among(files, complete=selection.origin != "folder"):
            found.setdefault((each, (pair.images + pair.labels)[0].name.split("-")[2]), []).append(pair)
    for archive in (file for file in selection.files if file not in loose):
        for named in filter(None, map(_FILE.fullmatch, _members(archive))):
            found.setdefault((named[1], named[2]), [archive])
    if not found:
        raise DataError(f"{selection.files[0]} holds no file named as EMNIST's are. For others, pass format='idx'.")
    return found


def _parts_of(
    sets: list[tuple[str, str, idx.Pair | Path]], may_join: bool, classes: tuple[str, ...] | None, quantize: bool
) -> list[Part]:
    parts = [
        _loose_part(copy, quantize) if isinstance(copy, idx.Pair) else _archived_part(copy, f"emnist-{each}-{split}")
        for each, split, copy in sets
    ]
    if len(parts) > 1 and not may_join:
        raise DataError(f"{parts[0].origin} and {parts[1].origin} are different copies. Open the folder of one.")
    variant, _, copy = sets[0]
    own = _classes(variant, copy)
    if variant == "letters":
        if classes and len(classes) != len(own):
            raise ValueError(f"EMNIST's letters count from 0, so classes must have {len(own)} names.")
        parts = list(map(_from_zero, parts))
    return [replace(part, classes=tuple(own)) for part in parts]


def _from_zero(part: Part) -> Part:
    if part.labels is None:
        return part
    if len(zeros := np.flatnonzero(part.labels == 0)):
        raise DataError(
            f"{part.origin}: record {zeros[0]} has the label 0, but EMNIST's letters run from 1. "
            "To read files that have been converted as they stand, pass format='idx'."
        )
    return replace(part, labels=part.labels.astype(np.int64) - 1)


def _loose_part(pair: idx.Pair, quantize: bool) -> Part:
    part = idx.part_of(pair)
    if part.images.dtype != np.uint8:
        with errors_from(part.origin):
            return replace(part, images=to_eight_bit(part.images, quantize=quantize).swapaxes(1, 2))
    file = idx.read_first_valid(pair.images)[0]
    store, data, metadata = converted(file, partial(_turn, part.images))
    return replace(part, images=data.reshape(metadata["shape"]), store=store)


def _archived_part(archive: Path, prefix: str) -> Part:
    name = f"{prefix}-images-idx3-ubyte"
    store, data, metadata = converted(archive, lambda target: _turn(_array(archive, name), target), name)
    labels = _array(archive, f"{prefix}-labels-idx1-ubyte")
    return Part(f"{name} in {archive}", data.reshape(metadata["shape"]), labels, store)


def _turn(images: Array, target: BinaryIO) -> dict[str, Any]:
    upright = images.swapaxes(1, 2)
    write_rows(upright, target)
    return {"shape": upright.shape}


def _classes(variant: str, copy: idx.Pair | Path) -> list[str]:
    """A line of a mapping file has a label and its character's code. Letters have two codes, the small one last."""
    name = f"emnist-{variant}-mapping.txt"
    if isinstance(copy, Path):
        content = bytes(_member(copy, name)) if name in _members(copy) else None
    else:
        file = copy.images[0].with_name(name)
        content = FileBytes(file).data.tobytes() if file.is_file() else None
    if content is None:
        return list(CLASSES[variant])
    try:
        rows = sorted([*map(int, line.split())] for line in content.decode("utf-8-sig").splitlines() if line.strip())
        if rows and all(len(row) > 1 and row[0] == label for label, row in enumerate(rows, variant == "letters")):
            return [chr(row[-1]) for row in rows]
    except (ValueError, OverflowError):
        pass
    place = copy if isinstance(copy, Path) else copy.images[0].parent
    raise DataError(f"{name} in {place} does not give each label a character code. Restore it, or remove it.")


def _members(archive: Path) -> dict[str, zipfile.ZipInfo]:
    try:
        with zipfile.ZipFile(archive) as opened:
            return {PurePosixPath(each.filename).name.removesuffix(".gz"): each for each in opened.infolist()}
    except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError):
        raise refusal(archive, "a whole zip archive: it may be cut short. Download or copy it again") from None


def _array(archive: Path, name: str) -> Array:
    if name not in _members(archive):
        raise DataError(f"{archive} lacks {name}.gz. Download it again.")
    array = idx.array_in(np.frombuffer(_member(archive, name), np.uint8), f"{name} in {archive}")
    if array.dtype != np.uint8 or array.ndim != (3 if "-images-" in name else 1):
        raise DataError(f"{name} in {archive} is not EMNIST's: it holds {array.dtype} of shape {array.shape}.")
    return array


def _member(archive: Path, name: str) -> bytearray:
    member, content = _members(archive)[name], bytearray()
    limit = max(MAX_EXPANSION * min(member.compress_size, archive.stat().st_size), _CHUNK)
    try:
        with zipfile.ZipFile(archive) as opened, opened.open(member) as packed:
            stream = gzip.GzipFile(fileobj=packed) if member.filename.endswith(".gz") else packed
            while chunk := stream.read(_CHUNK):
                content += chunk
                if len(content) > limit:
                    raise DataError(f"{name} in {archive} unpacks to over {MAX_EXPANSION} times its size.")
    except (zipfile.BadZipFile, OSError, EOFError, zlib.error, lzma.LZMAError, RuntimeError, ValueError) as error:
        raise DataError(f"{name} in {archive} is damaged ({error}). Download it again.") from None
    return content
