"""Which files of a folder may describe its images, and what their names say of them."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from imfeed.data.split_names import split_in, words
from imfeed.formats.clutter import is_clutter
from imfeed.formats.descriptions.lists import SUFFIXES
from imfeed.formats.folder_tree import Folder
from imfeed.io.file_names import suffix_of

_CONVENTIONAL_NAMES = ("metadata.csv", "metadata.jsonl", "_classes.csv", "split.csv", "splits.csv")
_USUAL_WORDS = frozenset(
    {"set", "list", "lists", "data", "split", "files", "images", "image", "img", "ids", "names", "index", "cls"}
    | {"label", "labels", "classes", "annotation", "annotations", "meta", "metadata", "info", "ground", "truth", "gt"}
)
_RESULT_WORDS = frozenset(
    {"submission", "submissions", "submit", "prediction", "predictions", "predicted", "pred", "preds", "oof"}
    | {"result", "results", "output", "outputs", "scores", "errors", "log", "logs", "history"}
)
PREDICTIONS = "predictions or a submission, which are read only when they are named"
_JOINED_WORDS = {"trainval": "train val", "trainlist": "train", "vallist": "val", "testlist": "test"}
_JOINED_WORDS |= {"trainset": "train", "valset": "val", "validset": "val", "testset": "test"}
_SPLIT_LIST = re.compile(r"(train|val|test)[a-z_]*\.txt", re.IGNORECASE)
_MOST_IN_A_FOLDER = 64
_MOST_OTHERS = 256


@dataclass(frozen=True)
class Candidate:
    path: Path
    split: str | None
    """The split that its name gives."""
    is_declared: bool
    """Whether its name is a conventional one. Any other file supplies only labels that are missing."""
    family: tuple[str, ...] = ()
    """What its name has in common with the files of the other splits: `1` for `train1.txt` and `test1.txt`."""
    rank: tuple[object, ...] = ()
    """Of two files that name the same images, the one with the lower rank counts."""
    is_joined: bool = False
    """Whether it holds the training and the validation images, and so gives way to a list of either."""

    @property
    def series(self) -> list[str]:
        """What its name has in common with other folds or parts."""
        return [word for word in self.family if not word.isdigit()]

    @property
    def has_usual_name(self) -> bool:
        return not self.rank or not self.rank[0]


def candidates_in(top: Folder) -> tuple[list[Candidate], list[Path]]:
    """The files that may describe images, the likeliest first, and those that hold predictions."""
    files = [folder.path / name for folder in top.walk() if folder.others for name in _tables_in(folder)]
    results = [file for file in files if _RESULT_WORDS.intersection(words(file.stem))]
    named = {file: _split_and_family(file) for file in sorted(set(files).difference(results))}
    splits_of_family = Counter(family for _, family in {each for each in named.values() if each[0]})
    taken = {(split, family) for split, family in named.values() if split and splits_of_family[family] > 1}
    shared = {family for _, family in taken if _count_unusual(family)}
    found = []
    for file, (split, family) in named.items():
        unusual = _count_unusual(family)
        is_declared = file.name.lower() in _CONVENTIONAL_NAMES
        is_declared |= split is not None and (not unusual or splits_of_family[family] > 1)
        # `birds_train_small.txt` completes `birds_val.txt` and `birds_test.txt`.
        is_declared |= bool(split) and any(
            family[: len(each)] == each and (split, each) not in taken for each in shared
        )
        numbers = [int(word) for word in family if word.isdecimal()]
        is_joined = "trainval" in "".join(words(file.stem))
        fold = list(map(int, re.findall(r"\d+", str(file.parent))))
        rank = unusual, numbers, is_joined, len(file.parts), len(family), fold, split != "train"
        found.append(
            Candidate(file, split, is_declared, family, (*rank, SUFFIXES.index(suffix_of(file.name))), is_joined)
        )
    if sum(not each.is_declared for each in found) > _MOST_OTHERS:  # they annotate single images or classes
        found = [each for each in found if each.is_declared]
    return sorted(found, key=lambda each: each.rank), results


def _count_unusual(family: tuple[str, ...]) -> int:
    return sum(not (word.isdigit() or word in _USUAL_WORDS) for word in family)


def _tables_in(folder: Folder) -> list[str]:
    """Without the files that each belong to one image, such as captions and YOLO's labels."""
    names = [name for name in folder.others if suffix_of(name) in SUFFIXES]
    if len(names) > _MOST_IN_A_FOLDER:
        names = [name for name in names if not name.endswith(".txt") or _SPLIT_LIST.fullmatch(name)]
    images = f"\0{folder.images.names}" if names else ""
    return [
        name
        for name in names[: _MOST_OTHERS + 1]
        if not (is_clutter(name) or (name.endswith(".txt") and f"\0{name[:-3]}" in images))
    ]


def _split_and_family(file: Path) -> tuple[str | None, tuple[str, ...]]:
    said = [part for word in words(file.stem) for part in _JOINED_WORDS.get(word, word).split()]
    splits = {split_in(word) for word in said} - {None}
    split = (
        "train" if splits == {"train", "valid"} else None if {"train", "test"} <= splits else split_in(" ".join(said))
    )
    repeated = [word for word in dict.fromkeys(said) if said.count(word) > 1]  # VOC has a class named train
    return split, tuple(word for word in said if not split_in(word) or word in repeated)
