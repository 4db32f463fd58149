"""What NumPy files, HDF5 files and pickles have in common: arrays under names, which are read when they are needed."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from imfeed.core.ndarrays import Array
from imfeed.data.split_names import words
from imfeed.io.storage.mapped import Store
from imfeed.io.text import UTF8, decoded

IMAGE_WORDS = frozenset({"x", "image", "images", "img", "imgs", "data", "pixels", "features", "inputs"})
LABEL_WORDS = frozenset({"y", "label", "labels", "target", "targets", "lbl", "lbls"})
CLASS_KEYS = ("classes", "class_names", "label_names", "list_classes")

_SUFFIX = re.compile(r"\.(np[yz]|h5|hdf5?|pkl|pickle|p|pth?)(\.gz)?$", re.IGNORECASE)


@dataclass(frozen=True)
class SavedArray:
    file: Path
    key: str
    """Its name within the file. Empty where the file is one array."""
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[], tuple[Store | None, Array]] = field(compare=False)
    """Gives the store that the array may be a view of, and the array."""

    def __str__(self) -> str:
        return f"{self.key!r} in {self.file}" if self.key else str(self.file)

    @property
    def is_named_by_file(self) -> bool:
        return self.key in ("", "arr_0")

    @property
    def role_words(self) -> set[str]:
        """The words that say what the array is: its key's, or its file's if it has no telling key."""
        return set(file_words(self.file) if self.is_named_by_file else words(self.key))

    def in_encoding(self, encoding: str) -> "SavedArray":
        """Without an encoding, bytes are read as UTF-8, in which those that do not decode are shown as escapes."""

        def read() -> tuple[None, Array]:
            values = self.read()[1]
            texts = [decoded(item, f"item {at} of {self}", encoding) for at, item in enumerate(values.flat)]
            return None, np.array(texts, str).reshape(values.shape)

        return replace(self, read=read) if self.dtype.kind == "S" and encoding != UTF8 else self


@dataclass(frozen=True)
class Container:
    """A kind of file that holds arrays."""

    suffix: re.Pattern[str]
    arrays_in: Callable[[Path], list[SavedArray]]
    warn_of_unread: Callable[[Path], None] = lambda _: None
    """Warns of what a file of images says in other ways than by arrays."""


def stem_of(file: Path) -> str:
    return _SUFFIX.sub("", file.name)


def file_words(file: Path) -> list[str]:
    return words(stem_of(file))
