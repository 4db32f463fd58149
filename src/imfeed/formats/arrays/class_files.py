"""A file of images for each class, as Quick, Draw! has."""

import re
from collections.abc import Sequence
from pathlib import Path

from imfeed.data.split_names import split_in, words
from imfeed.formats.arrays.saved_array import IMAGE_WORDS, stem_of
from imfeed.formats.folder_tree import is_companion
from imfeed.formats.format import Selection

_QUICK_DRAW_PREFIX = "full_numpy_bitmap_"
# Files with these words are parts or versions of one set of images.
_NO_CLASSES = frozenset(
    {"part", "shard", "batch", "chunk", "fold", "holdout", "seen", "unseen", "query", "gallery", "copy", "backup"}
    | {"mask", "masks", "seg", "segmentation", "segmentations", "depth", "depths", "gt", "input", "output", "outputs"}
    | {"noisy", "clean", "lr", "hr", "left", "right", "raw", "original", "augmented", "aug", "old", "new", "all"}
)


def classes_of(files: Sequence[Path], selection: Selection, *, is_asked: bool) -> dict[Path, tuple[str, str]]:
    """The split and the class of each file, or nothing if their names are not those of classes.

    `is_asked` says that the user wants labels, which only these names can give.
    """
    stems = {file: stem_of(file).removeprefix(_QUICK_DRAW_PREFIX) for file in files}
    # A train is among the things that people draw.
    has_trains = len(set(stems.values())) > 2 and {stem for stem in stems.values() if split_in(stem)} == {"train"}
    found = {}
    for file, stem in stems.items():
        if has_trains and stem == "train":
            found[file] = selection.split_of(file.with_name("_")), stem
        else:
            found[file] = selection.split_of(file), _class_in(stem)
    names = {name for _, name in found.values()}
    if "" in names or len(set(found.values())) == len({split for split, _ in found.values()}):
        return {}
    is_doubtful = any(is_companion(name) or _NO_CLASSES.intersection(words(name)) for name in names)
    is_doubtful = is_doubtful or any(len(name) == 1 and name != stems[file] for file, (_, name) in found.items())
    return {} if is_doubtful and not is_asked else found


def _class_in(stem: str) -> str:
    """`cat_train_images_01` gives cat."""
    parts = re.split(r"(?=[_.-])", stem)
    said = [part for part in parts if not all(w.isdigit() or w in IMAGE_WORDS or split_in(w) for w in words(part))]
    return "".join(said).lstrip("_.-")
