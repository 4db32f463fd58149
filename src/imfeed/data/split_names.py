"""The names of splits, and the split that a file's name implies."""

import re

USUAL_SPLITS = ("train", "valid", "test")

_SPELLINGS = {
    "train": ("train", "training"),
    "valid": ("valid", "val", "validation", "validate", "dev"),
    "test": ("test", "testing", "t10k", "eval", "evaluation"),
    "extra": ("extra",),
    "unlabeled": ("unlabeled", "unlabelled"),
}
_CANONICAL = {spelling: name for name, spellings in _SPELLINGS.items() for spelling in spellings}
_ONE_WORD = re.compile(rf"({'|'.join(_CANONICAL)})(?:sets?|data|dataset|split|images|imgs?|files|dir|folder)")


def canonical(name: str) -> str:
    return _CANONICAL.get(name.lower(), name)


def words(name: str) -> list[str]:
    """`trainImages_01` gives train, images, 01."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=^[XY])(?=t)", " ", name)
    return re.findall(r"t10k|[^\W\d_]+|\d+", spaced.lower())


def split_in(name: str) -> str | None:
    """The split that a word of a file's or a key's name stands for. Of several, the last counts."""
    return next((_CANONICAL[word] for word in reversed(words(name)) if word in _CANONICAL), None)


def split_of_folder(name: str) -> str | None:
    """A folder names a split with all of its name, a number aside: `train` and `val2017` do, `test_tube` does not."""
    named = [word for word in words(name) if not word.isdigit() and word not in ("set", "data", "images", "split")]
    return _CANONICAL.get(named[0]) if len(named) == 1 else None


def split_of_one_word(name: str) -> str | None:
    """`trainset` and `testimages` give one. Such a name counts only beside that of another split."""
    found = (_ONE_WORD.fullmatch(word) for word in reversed(words(name)))
    return next((_CANONICAL[match[1]] for match in found if match), None)


def in_usual_order(names: list[str]) -> list[str]:
    usual = list(_SPELLINGS)
    return sorted(names, key=lambda name: (usual.index(name) if name in usual else len(usual), name))
