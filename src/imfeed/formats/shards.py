"""What names tell of files that make one split together."""

import re
from collections.abc import Sequence
from pathlib import Path

from imfeed.core.errors import DataError
from imfeed.data.split_names import canonical, words
from imfeed.formats.format import Selection

SHARD = re.compile(r"(.*)-(\d+)-of-(\d+)(\D*)")


def series_of(name: str) -> str:
    """The same for names that differ only in their numbers."""
    return re.sub(r"\d+", "0", name)


def missing_shards(files: Sequence[Path]) -> str | None:
    """Say which file of a set named like `train-00001-of-00004` is not here."""
    sets: dict[tuple[Path, str, str, str], set[int]] = {}
    for file in files:
        if match := SHARD.fullmatch(file.name):
            sets.setdefault((file.parent, match[1], match[3], match[4]), set()).add(int(match[2]))
    for (folder, stem, total, suffix), numbers in sets.items():
        if len(numbers) < int(total):
            first = next(
                number for number in range(int(int(total) in numbers), int(total) + 1) if number not in numbers
            )
            absent = folder / f"{stem}-{first:0{len(total)}}-of-{total}{suffix}"
            return f"{absent} is missing: only {len(numbers):,} of {int(total):,} shards are there."
    return None


def check_one_split(files: Sequence[Path], split: str, selection: Selection) -> None:
    """`eval` and `test` both mean the test split, but side by side they are two, and must not be joined."""
    spellings: dict[str, Path] = {}
    for file in () if selection.origin == "list" else files:
        parts = file.parts[len(selection.root.parts) :]
        said = [word for part in parts for word in words(part) if canonical(word) == split]
        if said:
            spellings.setdefault(said[-1], file)
    if len(spellings) > 1:
        first, second, *_ = spellings.values()
        raise DataError(f"Both {first} and {second} stand for the split {split!r}. Open each by its path or a glob.")
