"""One COCO file as flat arrays. It is parsed once for each version, and then mapped from the cache.

The arrays take about 40 bytes for each object, and 12 more for each keypoint. Masks add a copy of the segmentations'
text.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from imfeed.core.ndarrays import Array, Integers
from imfeed.data.split_names import split_in
from imfeed.io.file_names import suffix_of
from imfeed.io.storage.cache import Origin, file_version
from imfeed.io.storage.derived import Metadata, kept_arrays
from imfeed.io.storage.mapped import changed_since_pickling
from imfeed.io.storage.name_table import Names

_LOOKED_AT = 1 << 18
_FORM = 1
"""Raise it whenever the parser's result changes."""


def look_at(path: Path) -> Literal["annotations", "images", "results"] | None:
    """What a file seems to hold, by the keys near its two ends. None if it is no COCO file."""
    text = b""
    with suppress(OSError), path.open("rb") as file:
        text = file.read(_LOOKED_AT)
        file.seek(max(file.seek(0, 2) - _LOOKED_AT, len(text)))
        text += file.read()
    return kind_by_keys(text)


def kind_by_keys(text: bytes) -> Literal["annotations", "images", "results"] | None:
    text = text.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")

    def has(keys: bytes, value: bytes = b"") -> bool:
        return re.search(rb'"(?:%b)"\s*:\s*%b' % (keys, value), text) is not None

    if text.startswith(b"["):
        return "results" if has(b"image_id") and has(b"score|caption") else None
    if has(b"images|annotations|categories", rb"\[") and has(b"file_name|coco_url|image_id"):
        return (
            "annotations"
            if has(b"bbox|segmentation|keypoints|caption") or has(b"annotations", rb"\[\s*]")
            else "images"
        )
    return None


def is_json(name: str) -> bool:
    return suffix_of(name) == "json"


class Category(NamedTuple):
    id: int
    name: str
    parent: str
    keypoints: list[str]
    uses: int


class CocoFile:
    """Images are in the file's order, and are called by their row. Objects and captions are grouped by image.

    `arrays` has `image_ids`, `sizes`, `starts` and `caption_starts` for the images, and `boxes`, `labels` (places in
    `categories`), `iscrowd`, `keypoints` and `object_ids` for the objects. Raises DataError if the file is unusable.
    """

    def __init__(self, path: Path, encoding: str, with_shapes: bool) -> None:
        self.path, self._encoding, self._with_shapes = path.absolute(), encoding, with_shapes
        self._version = file_version(path)
        self.origin = Origin(str(path.resolve()), (self._version, encoding, _FORM))
        kind = "coco-masks" if with_shapes else "coco"
        self.arrays, metadata = kept_arrays(kind, self.origin, self._parsed, bulky=with_shapes)
        self.categories = [Category(*each) for each in metadata["categories"]]
        self.faults: dict[int, str] = dict(metadata["faults"])
        """What is wrong with the annotations of some images."""
        self.strays: list[int] = metadata["strays"]
        """How many annotations belong to no image, and then the place of the first."""
        self.has_objects: bool = metadata["has_objects"] and not path.name.startswith("image_info")
        self.has_shapes: bool = metadata["has_shapes"]
        self.has_scores: bool = metadata["has_scores"]
        self.is_panoptic: bool = metadata["is_panoptic"]
        self.has_captions = bool(self.arrays["caption_starts"][-1])
        self.has_keypoints = bool(self.arrays["keypoints"].shape[1])

    def __len__(self) -> int:
        return len(self.arrays["sizes"])

    @property
    def object_count(self) -> int:
        return len(self.arrays["labels"])

    def texts(self, name: Literal["names", "captions", "shapes"]) -> Names:
        """`shapes` has the JSON text of each object's segmentation, if the file was opened with them."""
        return Names(self.arrays[name], self.arrays[f"{name}_bounds"])

    def file_names(self) -> list[str]:
        data = self.arrays["names"].tobytes()
        return [data[start:end].decode() for start, end in pairwise(self.arrays["names_bounds"].tolist())]

    def spellings(self) -> Iterator[list[str]]:
        """The names of the images, and then those names without their folders, if these tell no images apart.

        Label Studio writes the folders of its own uploads, which differ from image to image.
        """
        yield (names := self.file_names())
        folders, _, bare = zip(*(name.replace("\\", "/").rpartition("/") for name in names or [""]), strict=True)
        parts = {part for folder in set(folders) for part in folder.split("/")}
        if any(folders) and len(set(bare)) == len(bare) and not any(map(split_in, parts)):
            yield list(bare)

    def captions(self, row: int) -> list[str]:
        texts, (start, end) = self.texts("captions"), self.arrays["caption_starts"][row : row + 2].tolist()
        return [text.decode() for at in range(start, end) if (text := texts[at])]

    def owners(self) -> Integers:
        """The row of each object's image."""
        return np.repeat(np.arange(len(self)), np.diff(self.arrays["starts"]))

    def describe(self, row: int) -> str:
        return f"The entry for {self.texts('names')[row].decode()!r} in {self.path}"

    def _parsed(self) -> tuple[dict[str, Array], Metadata]:
        from imfeed.formats.targets.coco.coco_json import parsed

        return parsed(self.path, self._encoding, self._with_shapes)

    def __reduce__(self) -> tuple[Any, ...]:
        return _opened_again, (self.path, self._encoding, self._with_shapes, self._version)


def _opened_again(path: Path, encoding: str, with_shapes: bool, version: tuple[int, ...]) -> CocoFile:
    if file_version(path)[:2] != version[:2]:
        raise changed_since_pickling(path)
    return CocoFile(path, encoding, with_shapes)
