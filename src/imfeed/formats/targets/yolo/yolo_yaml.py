"""YOLO's `data.yaml`. It is read as plain text, lists and maps, so nothing in it is ever run.

`train`, `val` and `test` are each a folder, a text list of images, an image or a list of those, and start from `path`.
`names` is a list or a map from numbers, and `nc` must agree with it. `kpt_shape`, `kpt_names` and `flip_idx` describe
the keypoints. Other keys are ignored, and the file may have any name.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from imfeed.core.errors import DataError
from imfeed.data.split_names import canonical
from imfeed.formats.targets.yolo.yolo_rows import MOST_CLASSES
from imfeed.io.file_names import suffix_of
from imfeed.io.storage.compressed import head
from imfeed.io.text import decoded

_LARGEST_FILE = 1 << 20
_MOST_KEYPOINTS = 10_000
_SPLIT_KEYS = ("train", "val", "valid", "validation", "test")
_KEYS = re.compile(rb"""(?:\A[\xef\xbb\xbf\xfe\xff]*|[\r\n]|[{,] *)["']?(names|nc|train|val)["']?[ \t]*:""")
_NULLS = ("", "~", "null", "Null", "NULL", "None")


@dataclass(frozen=True)
class DataYaml:
    """A plain list of classes gives one too."""

    path: Path
    names: Mapping[int, str] | None
    """In ascending order."""
    root: str = "."
    """Its entry `path`."""
    splits: Mapping[str, list[str]] = field(default_factory=dict)
    """For each split, folders, lists of images and images, as they are written."""
    kpt_shape: tuple[int, int] | None = None
    keypoints: tuple[str, ...] | None = None
    flip_pairs: tuple[tuple[int, int], ...] | None = None
    is_roboflows: bool = False


def is_data_yaml(path: Path) -> bool:
    """By its keys, so that one with a fault is still known for what it is."""
    if suffix_of(path.name) not in ("yaml", "yml"):
        return False
    text = head(path, _LARGEST_FILE).replace(b"\0", b"")
    keys = set(_KEYS.findall(text))
    return b"names" in keys or (b"nc" in keys and len(keys) > 1)  # the file of a model has nc too


def read_data_yaml(path: Path, encoding: str) -> DataYaml:
    entries = _parsed(path, encoding)
    try:
        splits = {canonical(key): _texts(entries[key], key) for key in _SPLIT_KEYS if key in entries}
        (root,) = _texts(entries.get("path", "."), "path")[:1] or ["."]
        shape = _kpt_shape(entries["kpt_shape"]) if "kpt_shape" in entries else None
        keypoints = _keypoint_names(entries.get("kpt_names"), shape[0]) if shape else None
        pairs = _flip_pairs(entries["flip_idx"], shape[0]) if shape and "flip_idx" in entries else None
        return DataYaml(path, _names(entries), root, splits, shape, keypoints, pairs, "roboflow" in entries)
    except ValueError as error:
        raise DataError(f"In {path}, {error}. Fix the file.") from None


def _parsed(path: Path, encoding: str) -> dict[str, Any]:
    import yaml

    text = decoded(head(path, _LARGEST_FILE + 1), path, encoding)
    try:
        # The base loader keeps all values as text, so that a class may be named 1 or `no`.
        entries = yaml.load(text, yaml.BaseLoader) if path.stat().st_size <= _LARGEST_FILE else None
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError) as error:
        line = getattr(getattr(error, "problem_mark", None), "line", 0) + 1
        problem = getattr(error, "problem", None) or "it cannot be parsed"
        raise DataError(f"Line {line} of {path} is not valid YAML: {problem}. Fix the file.") from None
    if not isinstance(entries, dict):
        raise DataError(f"{path} is not YOLO's data.yaml, which is a small map with the keys train, val and names.")
    return {key: value for key, value in entries.items() if value not in _NULLS}


def _texts(value: object, key: str) -> list[str]:
    texts: list[Any] = value if isinstance(value, list) else [value]
    if not all(isinstance(text, str) and "\0" not in text for text in texts):
        raise ValueError(f"{key} must be text or a list of texts")
    return texts


def _whole_numbers(value: object, key: str) -> list[int]:
    texts = _texts(value, key)
    if not all(re.fullmatch("[0-9]{1,9}", text) and int(text) < MOST_CLASSES for text in texts):
        raise ValueError(f"{key} must hold whole numbers below {MOST_CLASSES:,}, but holds {', '.join(texts):.60}")
    return list(map(int, texts))


def _names(entries: Mapping[str, Any]) -> dict[int, str] | None:
    counts, given = _whole_numbers(entries.get("nc", []), "nc"), entries.get("names")
    if not given:
        return {number: str(number) for number in range(counts[0])} if counts else None
    if isinstance(given, dict):
        numbers = _whole_numbers(list(given), "the keys of names")
        names = dict(sorted(zip(numbers, _texts(list(given.values()), "names"), strict=True)))
    elif isinstance(given, list):
        names = dict(enumerate(_texts(given, "names")))
    else:
        raise ValueError("names must be a list, as in [cat, dog], or a map from numbers to names")
    if counts and counts != [len(names)]:
        raise ValueError(f"nc is {counts[0]}, but there are {len(names)} names")
    return names


def _kpt_shape(value: object) -> tuple[int, int]:
    shape = _whole_numbers(value, "kpt_shape")
    if len(shape) != 2 or not 0 < shape[0] < _MOST_KEYPOINTS or shape[1] not in (2, 3):
        raise ValueError(f"kpt_shape must be the count of keypoints and 2 or 3, as in [17, 3], but is {shape!r:.60}")
    return shape[0], shape[1]


def _keypoint_names(value: object, count: int) -> tuple[str, ...] | None:
    """There may be a list for each class, and then they serve only if all agree."""
    lists = list(value.values()) if isinstance(value, dict) else [value] if value else []
    if not lists or len(_texts(lists[0], "kpt_names")) != count or any(each != lists[0] for each in lists):
        return None
    return tuple(_texts(lists[0], "kpt_names"))


def _flip_pairs(value: object, count: int) -> tuple[tuple[int, int], ...]:
    partners = _whole_numbers(value, "flip_idx")
    if len(partners) != count or any(other >= count or partners[other] != at for at, other in enumerate(partners)):
        raise ValueError(f"flip_idx must give each of the {count} keypoints its mirror image, as [0, 2, 1] does for 3")
    return tuple((at, other) for at, other in enumerate(partners) if at < other)
