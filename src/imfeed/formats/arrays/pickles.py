"""Data sets in pickles of arrays, such as `mnist.pkl.gz`, and in files from `torch.save`. No code is run."""

import itertools
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from imfeed.core.errors import DataError
from imfeed.core.ndarrays import Array
from imfeed.formats.arrays import checkpoints
from imfeed.formats.arrays.named_arrays import open_arrays
from imfeed.formats.arrays.plain_pickle import Tensor, finished, first_pickle
from imfeed.formats.arrays.saved_array import Container, SavedArray
from imfeed.formats.arrays.torch_files import is_torch_file, read_torch
from imfeed.formats.format import diagnose, refusal
from imfeed.io.storage.compressed import head, unpacked
from imfeed.io.storage.mapped import Store

_SUFFIX = re.compile(r"\.(pkl|pickle|p|pth?)(\.gz)?$", re.IGNORECASE)
_PROTOCOL = re.compile(rb"\x80[\x02-\x05]")
_SPLITS_OF_PAIRS = {2: ("train", "test"), 3: ("train", "valid", "test")}
_DEEPEST = 4
_MOST_ITEMS = 10_000  # a short pickle can refer to one list again and again
_MOST_LISTED_BYTES = 1 << 29


def _is_pickle(path: Path, start: bytes) -> bool:
    has_arrays = _PROTOCOL.match(start) and b"numpy" in start
    return bool(has_arrays or is_torch_file(start) or _SUFFIX.search(path.name))


def claims_images(path: Path, start: bytes) -> bool:
    return _is_pickle(path, start) and checkpoints.holds_images(path, _PICKLE)


def claims(path: Path, start: bytes) -> bool:
    return _is_pickle(path, start) and checkpoints.may_be_data(path, _PICKLE, needs_telling_name=True)


def holds_other_than_rows(path: Path, key: str, width: int) -> bool:
    """Whether this is a model, or a pickle of images without rows of this width under this key, as CIFAR has."""
    if checkpoints.is_named_as_model(path):
        return True
    with suppress(DataError):
        has_rows = any((array.key, array.shape[1:]) == (key, (width,)) for array in _arrays_in(path))
        return not has_rows and checkpoints.holds_images(path, _PICKLE)
    return False


def _arrays_in(path: Path) -> list[SavedArray]:
    start = head(path)
    if not (is_torch_file(start) or _PROTOCOL.match(start)):
        if start[:1] in (b"(", b"c", b"]", b"}") and not diagnose(start, len(start)):
            raise DataError(f"{path} seems to be a pickle in protocol 0 or 1. Save it in protocol 2 or later.")
        raise refusal(path, "a pickle or a file from torch.save")
    store, data = unpacked(path)
    content, values_of = read_torch(path, data) if is_torch_file(start) else (first_pickle(path, data)[0], np.asarray)
    items = list(itertools.islice(_items(content, ()), _MOST_ITEMS + 1))
    if len(items) > _MOST_ITEMS:
        raise DataError(f"{path} holds over {_MOST_ITEMS:,} separate items. Stack the images into one array.")
    arrays, room = [], _MOST_LISTED_BYTES
    for keys, item in items:
        if isinstance(item, list | tuple) and (item := _as_array(item, room)) is not None:
            room -= max(item.nbytes, 16 * item.size)
        if isinstance(item, Tensor | np.ndarray):
            dtype, read = (item.storage.dtype, values_of) if isinstance(item, Tensor) else (item.dtype, np.asarray)
            arrays.append(SavedArray(path, "/".join(keys), item.shape, dtype, partial(_read, store, read, item)))
    return arrays


def _read(store: Store, values_of: Callable[[Any], Array], item: Tensor | Array) -> tuple[Store, Array]:
    store.check_unchanged()
    return store, values_of(item)


def _items(value: Any, keys: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Everything in nested dicts and sequences, with the keys that lead to it. Pairs get the names that they imply."""
    yield keys, (value := finished(value))
    if isinstance(value, dict):
        if keys == ("class_dict",) and (labels := _labels_of_rows(value)):
            yield (*keys, "labels"), labels
            return
        names: Any = value.keys()
    elif not isinstance(value, list | tuple) or not value or _is_plain(value[0]):
        return
    elif _is_pair(value):
        names = "xy"
    elif len(value) in _SPLITS_OF_PAIRS and all(map(_is_pair, value)):
        names = _SPLITS_OF_PAIRS[len(value)]
    else:
        names = map(str, range(len(value)))
    if len(keys) < _DEEPEST:
        for name, item in zip(names, value.values() if isinstance(value, dict) else value, strict=True):
            yield from _items(item, (*keys, name))


def _labels_of_rows(rows_by_class: dict[str, Any]) -> list[str] | None:
    """Each row's class, from a dict that lists the rows of each, as miniImageNet's does."""
    lists = rows_by_class.values()
    if not all(isinstance(rows, list) for rows in lists):
        return None
    if len(set(map(id, lists))) < len(lists) or not all(type(row) is int for rows in lists for row in rows):
        return None
    pairs = sorted((row, name) for name, rows in rows_by_class.items() for row in rows)
    return [name for _, name in pairs] if [row for row, _ in pairs] == list(range(len(pairs))) else None


def _is_plain(value: Any) -> bool:
    return isinstance(value, int | float | str | bytes)


def _is_pair(value: Any) -> bool:
    """Whether these are images and a label for each."""
    if not (isinstance(value, list | tuple) and len(value) == 2):
        return False
    images, labels = (
        (len(item),) if isinstance(item, list) else getattr(finished(item), "shape", ()) for item in value
    )
    return len(images) > 1 and 0 < len(labels) < 3


def _as_array(items: Any, room: int) -> Array | None:
    """For a list of numbers or of names, unless it would take more than `room` bytes."""
    if not items or 16 * len(items) > room:
        return None
    kinds = set(map(type, items))
    is_text = kinds in ({str}, {bytes}) and 4 * len(items) * max(map(len, items)) <= room
    values = np.array(items) if is_text or kinds <= {int, float, bool} else None
    return None if values is None or values.dtype.hasobject else values


_PICKLE = Container(_SUFFIX, _arrays_in)
open_splits = partial(open_arrays, _PICKLE)
