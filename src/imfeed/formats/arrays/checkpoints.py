"""Tells files of images from those of models, which have the same formats and often lie beside the data."""

import functools
from contextlib import suppress
from pathlib import Path

import numpy as np

from imfeed.core.errors import DataError
from imfeed.data.split_names import split_in, words
from imfeed.formats.arrays.flat_rows import square_shape
from imfeed.formats.arrays.saved_array import IMAGE_WORDS, LABEL_WORDS, Container, SavedArray, file_words
from imfeed.io.storage.cache import file_version

_MODEL_WORDS = frozenset({"model", "weights", "optimizer", "optim", "scheduler", "checkpoint", "ckpt", "epoch", "rng"})
_PARAMETER_WORDS = _MODEL_WORDS | {"weight", "bias", "kernel", "params", "state", "vars"}
_LEAST_ROW = 64


def holds_images(path: Path, container: Container) -> bool:
    """Whether the file can be read, and surely is data."""
    return _content(path, container) == "images"


def may_be_data(path: Path, container: Container, *, needs_telling_name: bool) -> bool:
    """Files of labels count too. One that cannot be read goes by its name, so that its fault is reported."""
    if (content := _content(path, container)) != "unreadable":
        return content != "other"
    return _is_named_as_data(path) or not needs_telling_name


def is_named_as_model(path: Path) -> bool:
    return not _MODEL_WORDS.isdisjoint(file_words(path)) and not _is_named_as_data(path)


def _is_named_as_data(path: Path) -> bool:
    return bool(split_in(path.name) or set(file_words(path)) & (IMAGE_WORDS | LABEL_WORDS | {"mnist", "dataset"}))


def _content(path: Path, container: Container) -> str:
    if is_named_as_model(path):
        return "other"
    with suppress(DataError, OSError, ModuleNotFoundError):
        return _looked_into(path.absolute(), file_version(path), container)
    return "unreadable"


@functools.lru_cache(maxsize=4096)
def _looked_into(path: Path, version: object, container: Container) -> str:
    """Detection asks several times about each file."""
    arrays = [array for array in container.arrays_in(path) if _PARAMETER_WORDS.isdisjoint(words(array.key))]
    if any(map(_is_images, arrays)):
        return "images"
    return "labels" if any(array.role_words & LABEL_WORDS for array in arrays) else "other"


def _is_images(array: SavedArray) -> bool:
    if array.role_words & LABEL_WORDS or not (array.role_words & IMAGE_WORDS or array.dtype == np.uint8):
        return False
    if len(array.shape) == 2:
        return array.shape[1] >= _LEAST_ROW and (array.dtype == np.uint8 or square_shape(array.shape[1]) is not None)
    return len(array.shape) in (3, 4)
