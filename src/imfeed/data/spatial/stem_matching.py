"""Pairs images with their masks, depth maps or second images by name, and never by position."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from imfeed.core.ndarrays import Integers
from imfeed.io.file_names import without_suffix

ROLES = {
    "segmentation": r"masks?|seg|segs|segm|segmentations?|labels?|label_?ids|annot|annotations?|gt|trimaps?|"
    r"ground_?truths?|gt(?:fine|coarse)_labelids",
    "depth": r"depths?|depth_?maps?|disp|disparity",
    "image": r"targets?|gt|hr|high|clean|sharp|outputs?|cond|conditioning",
}
"""The words by which a name says what its file is for, by kind of field."""
_INPUT = r"images?|imgs?|rgb|colou?r|sat|photos?|inputs?|lr|low|noisy|blur|leftimg8bit"
_SCALE = re.compile(r"(?<=\d)x[2348]$")


class StemMatches(NamedTuple):
    ids: Integers
    """For each image, its file's place among the candidates, or -1."""
    doubts: dict[int, str]
    """Why a name that matches does not settle it, for some of the images with -1. It follows the image's name."""


def matched_by_stem(images: Sequence[str], candidates: Sequence[str], kind: str) -> StemMatches:
    """`candidates` are relative to their top folder. Where stems repeat, their folders must end the image's.

    Equal stems come first. Then words such as `_mask` and `_rgb` are set aside, and last an ending that all share.
    """
    own, theirs = _without(_INPUT), _without(ROLES[kind])
    matcher = _Matcher(list(dict.fromkeys(images)), candidates, cache(lambda name: own(theirs(name))))
    matcher.match(str, str)
    matcher.match(str.lower, theirs)
    matcher.match(lambda stem: own(_SCALE.sub("", stem)), theirs)
    if len(matcher.found) < len(matcher.images):
        matcher.match(_without_shared_end(matcher.images), _without_shared_end(matcher.files))
    places = {name.path: at for at, name in enumerate(matcher.images)}
    doubts = {at: matcher.doubts[places[path]] for at, path in enumerate(images) if places[path] in matcher.doubts}
    return StemMatches(np.array([matcher.found.get(places[path], -1) for path in images], np.int64), doubts)


def named_alike(files: Sequence[str], chosen: Integers) -> Integers:
    """The places of the files that have the suffix, and the words such as `mask` or `rgb`, of a chosen one."""
    every = "|".join([*ROLES.values(), _INPUT, "instance_?ids"])
    words = re.compile(rf"(?<![a-z])(?:{every})(?![a-z])|\.\w+$")
    forms = [tuple(words.findall(file.lower())) for file in files]
    wanted = {forms[at] for at in chosen.tolist()}
    return np.flatnonzero([form in wanted for form in forms])


class _Name(NamedTuple):
    path: str
    folders: tuple[str, ...]
    stem: str


class _Matcher:
    def __init__(self, images: Sequence[str], files: Sequence[str], bare: Callable[[str], str]) -> None:
        @cache
        def folders(folder: str) -> tuple[str, ...]:
            return tuple(filter(None, map(bare, folder.split("/"))))

        def parsed(path: str) -> _Name:
            folder, _, name = unicodedata.normalize("NFC", path.replace(os.sep, "/")).rpartition("/")
            stem = re.sub(r"(?i)\.(?:jpe?g|png|tiff?)$", "", without_suffix(name))  # as in a.jpg.png
            return _Name(path, folders(folder), stem)

        self.images, self.files = list(map(parsed, images)), list(map(parsed, files))
        self._known_folders = {name for file in self.files for name in file.folders}
        self.found: dict[int, int] = {}
        self.doubts: dict[int, str] = {}

    def match(self, image_key: Callable[[str], str], file_key: Callable[[str], str]) -> None:
        """One round, among the images and files that earlier rounds have left."""
        waiting = [at for at in range(len(self.images)) if at not in self.found and at not in self.doubts]
        taken, by_key = set(self.found.values()), defaultdict[str, dict[tuple[str, ...], list[int]]](dict)
        for at, file in enumerate(self.files if waiting else ()):
            if at not in taken:
                by_key[file_key(file.stem)].setdefault(file.folders, []).append(at)
        claims = defaultdict[int, list[tuple[int, int]]](list)
        for at in waiting:
            if by_folders := by_key.get(image_key(self.images[at].stem)):
                depth, files = self._nearest(self.images[at], by_folders)
                if len(files) == 1:
                    claims[files[0]].append((depth, at))
                elif files:
                    self.doubts[at] = f"matches both {self.files[files[0]].path} and {self.files[files[1]].path}"
        for file_at, rivals in claims.items():
            deepest = max(rivals)[0]
            best = [at for depth, at in rivals if depth == deepest]
            if len(best) == 1:
                self.found[best[0]] = file_at
            for at in best if len(best) > 1 else ():
                other = self.images[best[at == best[0]]].path
                self.doubts[at] = f"matches {self.files[file_at].path}, but so does {other}"

    def _nearest(self, image: _Name, by_folders: dict[tuple[str, ...], list[int]]) -> tuple[int, list[int]]:
        """The files whose folders end the image's, and how many folders that is. Else those that could be meant."""
        for start in range(len(image.folders) + 1):
            if files := by_folders.get(image.folders[start:]):
                return len(image.folders) - start, files
        if image.folders and image.folders[-1] in self._known_folders:  # its own folder is there, and lacks the file
            return -1, [at for folders, files in by_folders.items() if image.folders[-1] in folders for at in files]
        return -1, [at for files in by_folders.values() for at in files]


def _without(words: str) -> Callable[[str], str]:
    pattern = re.compile(rf"(?:^|[-_. ]+|(?<=\d))(?:{words})$|^(?:{words})(?:[-_. ]+|(?=\d))")
    return lambda name: pattern.sub("", name.lower())


def _without_shared_end(names: Sequence[_Name]) -> Callable[[str], str]:
    """Such as `_training` and `_manual1`. That of a single name, or one of digits, may tell files apart."""
    stems = {name.stem[::-1] for name in names}
    end = os.path.commonprefix(list(stems))[::-1]  # noqa: RUF071  these are no paths
    shared = re.search(r"[-_. ]\d*[^\W\d_].*", end) if len(stems) > 1 else None
    return lambda stem: stem.removesuffix(shared[0] if shared else "").lower()
