"""IDX, the format of MNIST and its relatives: a file of images and a file of labels for each split."""

import math
import re
import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from imfeed.core.errors import DataError, warn
from imfeed.core.ndarrays import Array, Bytes, shape_text
from imfeed.data.split_names import split_in, words
from imfeed.formats.arrays import qmnist
from imfeed.formats.arrays.stored_arrays import Part, array_splits
from imfeed.formats.format import Openers, Selection, refusal
from imfeed.io.storage.compressed import head, unpacked
from imfeed.io.storage.mapped import Store

_DTYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_PACKED = r"(\.(gz|xz|bz2))?$"
_NAME = re.compile(r"[-._]idx(\d)?([-._](ubyte|byte|short|int|float|double))?" + _PACKED, re.IGNORECASE)
_ROLE = re.compile(r"(?i)images?|imgs?|labels?")


def claims(path: Path, start: bytes) -> bool:
    named = _NAME.search(path.name)
    # A bare `.idx` is as often an index beside a TFRecord.
    return _header(start) is not None or bool(named and named[1])


def open_splits(
    selection: Selection,
    *,
    layout: str | None = None,
    classes: Iterable[str] | None = None,
    label_type: str | None = None,
    quantize: bool = False,
) -> Openers:
    splits: dict[str, list[Pair]] = {}
    found = pairs_among(selection.files, complete=selection.origin != "folder")
    for pair in found:
        first = (pair.images + pair.labels)[0]
        # QMNIST's train and test are both drawn from these, so they must not join either.
        apart = qmnist.is_all_of_nist(first) and len(found) > 1 and selection.origin != "list"
        splits.setdefault("nist" if apart else selection.split_of(first), []).append(pair)
    labelled = any(pair.labels for pairs in splits.values() for pair in pairs)
    readers = {name: partial(_parts_of, pairs, selection, labelled, layout) for name, pairs in splits.items()}
    return array_splits(selection, readers, classes, label_type, quantize)


@dataclass
class Pair:
    """The copies of one file of images, and of its labels. torchvision keeps each both packed and unpacked."""

    images: list[Path] = field(default_factory=list)
    labels: list[Path] = field(default_factory=list)


def pairs_among(files: Sequence[Path], *, complete: bool) -> list[Pair]:
    """With `complete`, a file whose partner is not among the files gets it from its own folder."""
    pairs = _paired(files)
    for key, pair in pairs.items() if complete else ():
        if not (pair.images and pair.labels):
            beside = [file for file in sorted(key[0].iterdir()) if _pair_key(file) == key and file.is_file()]
            found = _paired([file for file in beside if claims(file, head(file))]).get(key, Pair())
            pair.images, pair.labels = pair.images or found.images, pair.labels or found.labels
    no_labels = [pair for pair in pairs.values() if not pair.labels]
    no_images = [pair for pair in pairs.values() if not pair.images]
    only_two_halves = len(pairs) == 2 and len(no_labels) == len(no_images) == 1
    if only_two_halves and split_in(no_labels[0].images[0].name) == split_in(no_images[0].labels[0].name):
        return [Pair(no_labels[0].images, no_images[0].labels)]
    return list(pairs.values())


def _paired(files: Sequence[Path]) -> dict[tuple[Path, str], Pair]:
    pairs: dict[tuple[Path, str], Pair] = {}
    for file in files:
        header = _header(head(file))
        holds_labels = len(header[1]) < 3 if header else "label" in file.name.lower()
        pair = pairs.setdefault(_pair_key(file), Pair())
        (pair.labels if holds_labels else pair.images).append(file)
    return pairs


def _pair_key(file: Path) -> tuple[Path, str]:
    folder = file.parent.parent if file.parent.name == file.name else file.parent
    stem = re.sub(_PACKED, "", _NAME.sub("", file.name))
    return folder, " ".join(words(_ROLE.sub("", stem)))


def _parts_of(pairs: list[Pair], selection: Selection, labelled: bool, layout: str | None) -> list[Part]:
    if selection.origin == "folder" and len(pairs) > 1:
        first, second = ((pair.images + pair.labels)[0] for pair in pairs[:2])
        raise DataError(
            f"{first} and {second} seem to be different data sets. Open one's folder, or list the files to join."
        )
    for pair in pairs:
        if labelled and not pair.labels:
            read_first_valid(pair.images)  # a broken file is the more useful thing to report
            warn(f"{pair.images[0]} has no file of labels beside it, so its samples have none.")
    is_qmnist = all(pair.labels and qmnist.is_its_file(pair.labels[0]) for pair in pairs)
    return [replace(part_of(pair), layout=layout, classes=qmnist.CLASSES if is_qmnist else None) for pair in pairs]


def part_of(pair: Pair) -> Part:
    labels_file, _, labels = read_first_valid(pair.labels) if pair.labels else (None, None, None)
    if not pair.images:
        raise DataError(f"{labels_file} holds labels, but their file of images is missing. Put it in the same folder.")
    images_file, store, images = read_first_valid(pair.images)
    if labels is not None and len(labels) != len(images):
        raise DataError(
            f"{images_file} holds {len(images)} images, but {labels_file} holds {len(labels)} labels. "
            "They are not a pair: take both from the same split of the same data set."
        )
    part = Part(f"{images_file} with {labels_file}" if labels_file else str(images_file), images, labels, store)
    return qmnist.with_columns(part) if labels_file and qmnist.is_its_file(labels_file) else part


def read_first_valid(copies: list[Path]) -> tuple[Path, Store, Array]:
    """An unpacked copy is preferred, since it can be mapped as it is. QMNIST's rows go before its bare labels."""
    problems = []
    for copy in sorted(copies, key=lambda path: (qmnist.is_its_file(path) and "idx1" in path.name, len(path.name))):
        try:
            return copy, *_read(copy)
        except DataError as error:
            problems.append(str(error))
    raise DataError(" ".join(problems))


def _header(start: bytes) -> tuple[np.dtype[np.generic], tuple[int, ...]] | None:
    rank = start[3] if len(start) >= 4 else 0
    if not (1 <= rank <= 4 and start[:2] == b"\0\0" and start[2] in _DTYPES and len(start) >= 4 + 4 * rank):
        return None
    return np.dtype(_DTYPES[start[2]]), struct.unpack_from(f">{rank}I", start, 4)


def _read(path: Path) -> tuple[Store, Array]:
    header = _header(head(path))
    if header is None:
        raise refusal(path, "an IDX file, or is cut short within its header. Download or copy it again")
    dtype, shape = header
    store, data = unpacked(path, limit=4 + 4 * len(shape) + math.prod(shape) * dtype.itemsize)
    return store, array_in(data, path)


def array_in(data: Bytes, path: Path | str) -> Array:
    header = _header(data[:20].tobytes())
    if header is None:
        raise DataError(f"{path} is not an IDX file. Download or copy it again.")
    dtype, shape = header
    offset = 4 + 4 * len(shape)
    size = math.prod(shape) * dtype.itemsize
    if len(data) != offset + size:
        found = f"only {len(data) - offset:,} follow" if len(data) < offset + size else "more follow"
        raise DataError(
            f"{path} is truncated or damaged: its header claims {shape_text(shape)} values, which is {size:,} bytes, "
            f"but {found}. Download or copy it again."
        )
    if not 0 < math.prod(shape[1:]) < 1 << 56:  # with no samples, the size above says nothing of the sides
        raise DataError(f"{path} is damaged: its header gives the shape {shape_text(shape)}.")
    return data[offset:].view(dtype).reshape(shape)
