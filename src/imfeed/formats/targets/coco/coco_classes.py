"""One numbering of classes for all the COCO files of a data set, and the names of their keypoints.

Where the files of two splits give one name different ids, the field's `ids` differ from split to split.
"""

import re
from collections import Counter
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from imfeed.core.ndarrays import Integers
from imfeed.data.split_names import words
from imfeed.formats.targets.coco.coco_file import Category, CocoFile

_Key: TypeAlias = tuple[str, int]
"""A name, and how many categories of the same file had it before."""
_LEFT = re.compile(r"left|\bl|l\b")


class CocoClasses:
    """Classes are known by name, since each export may number them afresh. The training file comes first.

    `chosen` is the user's `classes=`. It is about the objects if it names any of their classes.
    """

    def __init__(self, files: Sequence[CocoFile], chosen: Sequence[str] | None) -> None:
        used = {(each.id, each.name) for file in files for each in file.categories if each.uses}
        self._categories = {file.path: _by_key(file.categories, used) for file in files}
        pairs = list(dict.fromkeys((each.id, key) for own in self._categories.values() for key, each in own.items()))
        agree = len(pairs) == len(dict(pairs)) == len({key for _, key in pairs})
        self._shared_ids = {key: id for id, key in pairs} if agree else {}
        self._keys = list(dict.fromkeys(key for _, key in (sorted(pairs) if agree else pairs)))
        if chosen and any((name, 0) in self._keys for name in chosen):
            self._keys = [(name, 0) for name in chosen]
        self.names = tuple(name for name, _ in self._keys)

    def ids(self, file: CocoFile) -> tuple[int, ...]:
        """The file's own id for each class, or -1 where it has none."""
        own = self._shared_ids | {key: each.id for key, each in self._categories[file.path].items()}
        return tuple(own.get(key, -1) for key in self._keys)

    def labels(self, file: CocoFile) -> Integers:
        """For each object of the file. It is -1 for one that has no class."""
        places = {
            id: label for label, id in enumerate(self.ids(file)) if self._keys[label] in self._categories[file.path]
        }
        table = np.array([*(places.get(each.id, -1) for each in file.categories), -1], np.int64)
        return table.take(file.arrays["labels"])


def _by_key(categories: Sequence[Category], used: set[tuple[int, str]]) -> dict[_Key, Category]:
    """Without the category that Roboflow puts above all others. No object has it, and it would shift every label."""
    seen, keyed = Counter[str](), {}
    for place, each in enumerate(categories):
        is_parent = not place and each.parent == "none" and {other.parent for other in categories[1:]} == {each.name}
        if not is_parent or (each.id, each.name) in used:
            keyed[each.name, seen[each.name]] = each
            seen[each.name] += 1
    return keyed


def keypoint_names(file: CocoFile) -> tuple[str, ...] | None:
    """None unless all classes that have keypoints have the same."""
    named = {tuple(each.keypoints) for each in file.categories if each.keypoints}
    return named.pop() if [len(each) for each in named] == [file.arrays["keypoints"].shape[1]] else None


def flip_pairs_of(names: Sequence[str]) -> tuple[tuple[int, int], ...] | None:
    """`left_eye` and `right_eye`, `L_Paw` and `R_Paw`, `LHip` and `RHip`. None if the names do not tell."""
    plain = [" ".join(words(name)) for name in names]
    pairs = []
    for place, name in enumerate(plain):
        sides = ((side.start(), "r" if side[0] == "l" else "right", side.end()) for side in _LEFT.finditer(name))
        mirrored = (name[:start] + right + name[end:] for start, right, end in sides)
        if partner := next(filter(plain.__contains__, mirrored), None):
            pairs.append((place, plain.index(partner)))
    paired = [place for pair in pairs for place in pair]
    rest = {word for place, name in enumerate(plain) if place not in paired for word in name.split()}
    are_numbered = not pairs and any(map(str.isdigit, rest))
    if len(set(paired)) < len(paired) or rest & {"left", "right", "l", "r"} or are_numbered:
        return None
    return tuple(sorted((min(pair), max(pair)) for pair in pairs))
