"""Captions that lie beside their images, each in a text file of the same name."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from imfeed.core.errors import DataError, warn
from imfeed.core.ndarrays import Array, Integers
from imfeed.data.sources.blobs import Blobs
from imfeed.data.sources.file_blobs import FileGroup
from imfeed.formats.folder_tree import Folder
from imfeed.formats.format import Selection
from imfeed.io.storage.compressed import head
from imfeed.io.text import decoded

_PROBES = 8
# The boxes of YOLO, KITTI and ICDAR are runs of numbers, and a lone number is a label.
_NUMBERS = re.compile(rb"\A[\d\s.,+-]*\Z|(?:-?\d+(?:\.\d+)?(?:e-?\d+)?[\s,]+){3}-?\d")


class Captions:
    """Finds the captions of a tree. Only a few are read until they are asked for."""

    def __init__(self, top: Folder, selection: Selection) -> None:
        self._encoding = selection.text_encoding
        self._lacking: dict[str, list[str]] = {}
        """For each folder with captions, its images that have none."""
        found = [each for folder in top.walk() if folder.others and folder.images.count for each in _sidecars(folder)]
        probes = [folder.path / name for folder, names, _ in found[:: len(found) // _PROBES + 1] for name in names]
        starts = [start for start in map(head, probes) if start.strip()]
        if 2 * sum(_NUMBERS.search(start) is None for start in starts) > len(starts):
            self._lacking = {folder.images.folder: lacking for folder, _, lacking in found}
            selection.account.use([folder.path for folder, *_ in found], "captions", suffix="txt")
            selection.account.field_from("caption", "the text file beside each image")

    def __bool__(self) -> bool:
        return bool(self._lacking)

    def reader(self, blobs: Blobs, groups: Sequence[FileGroup]) -> "CaptionReader | None":
        """For a split whose images lie in these folders. None if none of them has captions."""
        folders = {group.folder for group in groups}
        if folders.isdisjoint(self._lacking):
            return None
        lacking = [os.path.join(each, name) for each in sorted(folders) for name in self._lacking.get(each, ["*"])]
        if lacking:
            warn(f"Images without a text file beside them, such as {lacking[0]}, get an empty caption.")
        return CaptionReader(blobs, self._encoding)


def _sidecars(folder: Folder) -> Iterator[tuple[Folder, list[str], list[str]]]:
    """If at least half of the images have a text file: the folder, a few of those files, and the other images."""
    texts = {name for name in folder.others if name.endswith(".txt")}
    if 2 * len(texts) >= folder.images.count:
        own = {name: next(filter(texts.__contains__, _names_for(name)), None) for name in folder.images.sorted_names()}
        present = list(filter(None, own.values()))
        if 2 * len(present) >= len(own):
            yield folder, present[:: len(present) // _PROBES + 1], [name for name, text in own.items() if not text]


def _names_for(image: str) -> tuple[str, str]:
    return f"{os.path.splitext(image)[0]}.txt", f"{image}.txt"


class CaptionReader:
    def __init__(self, blobs: Blobs, encoding: str) -> None:
        self._blobs, self._encoding = blobs, encoding

    def __call__(self, ids: Integers) -> Array:
        return np.fromiter(map(self._caption, ids.tolist()), object, len(ids))

    def _caption(self, sample: int) -> str:
        for path in _names_for(self._blobs.path(sample)):
            try:
                return re.sub("\r\n?", "\n", decoded(Path(path).read_bytes(), path, self._encoding)).strip()
            except FileNotFoundError:
                continue
            except OSError as error:
                raise DataError(f"{path} cannot be read: {error.strerror}. Restore it, or remove it.") from error
        return ""
