"""The words by which a path says what its file is for."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from imfeed.data.split_names import canonical, split_in, words
from imfeed.io.file_names import IMAGE_SUFFIXES, without_suffix

_PATTERNS = {
    "depth": r"(?:sync )?depths?(?: ?maps?)?",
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
    *("high", "low", "sharp", "clean", "clear", "rain", "blur", "noisy", "hazy", "disparity"),
)
_GLUED = re.compile(r"\b(train|valid|val|test)(?=(?:annot|masks?|labels?|images|imgs?)\b)")
_SCALE = re.compile("[xX][2348]")
_ZEROS = str.maketrans("123456789", "0" * 9)
_LOOKED_AT = 512
names_images = re.compile(_PATTERNS["image"], re.IGNORECASE).fullmatch
"""Whether a folder's name says only that it holds images."""
names_maps = re.compile(
    rf"(?!mask$|ann$)(?:{_PATTERNS['mask']}|{_PATTERNS['truth']}|depth)(?:[-_ ]?(?:class|object|fine|coarse))?",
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
        self._hint = re.compile(rf"(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))(?i:{'|'.join(self._hints)})")
        self._has_numbers = any(map(str.isdigit, self._hints))
        self._suffixes = tuple(name.lower() for name in stated.values() if is_suffix(name))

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

    def file_marks(self, name: str) -> tuple[Mark, ...]:
        text = name if name.lower().endswith(self._suffixes) else without_suffix(name)
        marks = self.wording(text).marks if self._hint.search(text) else ()
        return tuple(mark for mark in marks if mark.role != "image")

    def folder_hints_at_pairs(self, name: str) -> bool:
        return any(map(name.lower().__contains__, self._hints)) and bool(roles_of(self.wording(name).marks) - {"image"})

    def files_hint_at_pairs(self, names: str) -> bool:
        """The names are joined by NUL. Where files come in pairs, the first and the last few show it."""
        ends = names if len(names) < 2 * _LOOKED_AT else f"{names[:_LOOKED_AT]}\0{names[-_LOOKED_AT:]}"
        if not (hints := list(filter(ends.lower().__contains__, self._hints))):
            return False
        forms, has_hint = self.without_numbers(ends).split("\0"), re.compile("|".join(hints)).search
        marks = {form: self.file_marks(form) for form in set(forms) if has_hint(form.lower())}
        if any(len(mark.word) > 2 for own in marks.values() for mark in own):
            return True
        return 8 * sum(map(bool, map(marks.get, forms))) >= len(forms)  # random names hold `gt` and `hr` by chance

    def without_numbers(self, names: str) -> str:
        """Names that differ only in numbers have the same role words, unless the user has stated a number."""
        return names if self._has_numbers else names.translate(_ZEROS)


def is_suffix(stated: str) -> bool:
    return stated.startswith(".") and stated[1:].lower() in IMAGE_SUFFIXES


def roles_of(marks: Iterable[Mark]) -> set[str]:
    return {mark.role for mark in marks}
