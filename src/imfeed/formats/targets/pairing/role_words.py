"""The words by which a path says what its file is for."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from imfeed.data.split_names import canonical, split_in, words

_PATTERNS = {
    "depth": r"depths?(?: ?maps?)?",
    "mask": r"masks?|trimaps?|segm?s?|segmentations?(?: class)?|semantics?|anns?|annots?|annotations?",
    # These hold masks in some data sets, and second images in others.
    "truth": r"labels?|gt|(?:ground ?)?truths?",
    "target": r"targets?",
    "large": r"hr|hq|(?:high|hi) ?res(?:olution)?",
    "small": r"lr|lq|low ?res(?:olution)?",
    # These may as well be classes.
    "good": r"high|sharp|clean|clear|no ?rain",
    "degraded": r"low|blur|blurred|blurry|noisy|rainy?|hazy",
    "input": r"inputs?",
    "other": r"normals?|disparity",
    "image": r"images?|imgs?|(?:jpeg|png)images|jpe?gs?|pngs?|photos?|pictures?|pics|rgb|colou?r|originals?|frames|"
    r"scans|data|sat",
}
_HINTS = (
    *("depth", "mask", "trimap", "seg", "semantic", "ann", "label", "gt", "truth", "target", "hr", "hq", "lr", "lq"),
    *("high", "low", "sharp", "clean", "clear", "rain", "blur", "noisy", "hazy", "normal", "disparity"),
)
_GLUED = re.compile(r"\b(train|valid|val|test)(?=(?:annot|masks?|labels?|images|imgs?)\b)")
_SCALE = re.compile("[xX][2348]")
_LOOKED_AT = 512
names_images = re.compile(_PATTERNS["image"], re.IGNORECASE).fullmatch
"""Whether a folder's name says only that it holds images."""
names_maps = re.compile(
    rf"(?!mask$)(?:{_PATTERNS['mask']}|{_PATTERNS['truth']}|depth)(?:[-_ ]?(?:class|object|fine|coarse))?",
    re.IGNORECASE,
).fullmatch
"""`mask` alone may be a class, as in photos of faces with and without one."""
_GROUPS = (
    "patient|pat|subject|subj|sub|case|study|series|scan|slide|tile|visit|session|video|vid|clip|seq|sequence|scene|"
    "part|batch|shard|chunk|fold|folder|images?|tcga|lidc"
)
names_a_group = re.compile(
    rf"(?i)(?:{_GROUPS})(?:[-_ ]\w+)*?[-_ ]?\d[\w-]*|[0-9a-f-]{{16,}}|\d+(?:\.\d+){{4,}}|\d{{4}}[-_]\d\d[-_]\d\d.*"
    r"|.*[-_ ](?:part|batch|shard|chunk)[-_ ]?\d+"
).fullmatch
"""Patients, parts, hashes, DICOM identifiers and dates."""


class Mark(NamedTuple):
    role: str
    """A key of `_PATTERNS`, or `stated_` and the name of a field."""
    word: str


class Wording(NamedTuple):
    """The name of a folder, or the stem of a file."""

    marks: tuple[Mark, ...]
    rest: tuple[str, ...]
    """Its other words, with one spelling for each split."""

    @property
    def splits(self) -> tuple[str, ...]:
        return tuple(filter(split_in, self.rest))


def spaced(name: str) -> str:
    return _GLUED.sub(r"\1 ", " ".join(words(name)))


class Vocabulary:
    """The usual words, after those that the user has stated for some fields."""

    def __init__(self, stated: Mapping[str, str]) -> None:
        own = {f"stated_{field}": re.escape(spaced(name)) for field, name in stated.items()}
        patterns = dict(sorted(own.items(), key=lambda item: -len(item[1]))) | _PATTERNS
        named = "|".join(f"(?P<{role}>{pattern})" for role, pattern in patterns.items())
        self._marks = re.compile(rf"\b(?:{named})\b")
        self._hints = (*_HINTS, *(word for name in stated.values() for word in words(name)))

    def wording(self, name: str) -> Wording:
        text = spaced(name)
        marks = tuple(Mark(str(found.lastgroup), found[0]) for found in self._marks.finditer(text))
        return Wording(marks, tuple(map(canonical, self._marks.sub(" ", text).split())))

    def folder_wording(self, name: str) -> Wording:
        """`X4` holds small images. In the name of a file, it may as well be a place on a grid."""
        wording = self.wording(name)
        return Wording((Mark("small", name),), ()) if not wording.marks and _SCALE.fullmatch(name) else wording

    def before_mark(self, stem: str) -> tuple[str, ...]:
        """`7_mask_2` is a further mask of `7`."""
        text = spaced(stem)
        starts = [found.start() for found in self._marks.finditer(text) if found.lastgroup != "image"]
        return self.wording(text[: starts[0]]).rest if starts else ()

    def hints_at_pairs(self, names: str) -> bool:
        """A quick test of a folder's name, or of its files' joined by NUL. The first and the last few show it."""
        ends = names if len(names) < 2 * _LOOKED_AT else f"{names[:_LOOKED_AT]}\0{names[-_LOOKED_AT:]}"
        lower = ends.lower()
        if not any(hint in lower for hint in self._hints):
            return False
        hinting = (name for name in ends.split("\0") if any(hint in name.lower() for hint in self._hints))
        return any(mark.role != "image" for name in hinting for mark in self.wording(stem_of_file(name)).marks)


def stem_of_file(name: str) -> str:
    return name.rpartition(".")[0] or name


def roles_of(marks: Sequence[Mark]) -> set[str]:
    return {mark.role for mark in marks}
