"""What names tell of files that make one split together."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from imfeed.core.errors import DataError, warn
from imfeed.data.split_names import canonical, words
from imfeed.formats.clutter import is_clutter
from imfeed.formats.format import Format, Selection

SHARD = re.compile(r"(.*)-(\d+)-of-(\d+)(\D*)")
_HASH = re.compile(r"(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{8,}")
_ARRAY_WORDS = ("x", "y", "image", "images", "imgs", "data", "label", "labels", "target", "targets")
"""The images and the labels of one series may be in files of their own."""
_JOINING_FORMATS = ("tfrecord", "webdataset", "parquet", "arrow", "numpy", "hdf5", "pickle")
"""Their files each hold whole samples, and all files of a split are joined."""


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
    for file in () if selection.origin == "list" or selection.declared else files:
        parts = file.parts[len(selection.root.parts) :]
        said = [word for part in parts for word in words(part) if canonical(word) == split]
        if said:
            spellings.setdefault(said[-1], file)
    if len(spellings) > 1:
        first, second, *_ = spellings.values()
        raise DataError(f"Both {first} and {second} stand for the split {split!r}. Open each by its path or a glob.")


def warn_of_joined_series(selection: Selection, format: Format, splits: Collection[str], split: str) -> None:
    """`holdout.tfrecords` names no split, so it would join `train.tfrecords` unnoticed."""
    account = selection.account
    if format.name not in _JOINING_FORMATS or selection.is_named or account.split_origin:
        return
    if ("label", None) in account.field_origins:  # a file for each class
        return
    if (by_split := selection.by_split()).keys() != set(splits):  # the format has told them apart by other means
        return
    explained = {path for path, _ in (*account.used, *account.left_out)}
    series: dict[tuple[str, ...], Path] = {}
    for file in by_split[split]:
        # A `.npy` file may hold the labels of another, or one image, and so may ProGAN's `.labels`.
        if not (
            file.name.endswith((".labels", ".npy", ".npy.gz")) or is_clutter(file.name) or file.absolute() in explained
        ):
            series.setdefault(_series_words(file.relative_to(selection.root)), file)
    if len(series) > 1:
        first, second, *_ = series.values()
        warn(
            f"{first} and {second} are named differently, but both are read as the split {split!r}. "
            "To keep them apart, load each by its path or a glob. To join them, pass a list of the files."
        )


def _series_words(path: Path) -> tuple[str, ...]:
    """What stays the same from shard to shard. Folders such as `label=cat` are the partitions of one table."""
    parts = [*(part for part in path.parts[:-1] if "=" not in part), path.name.partition(".")[0]]
    found = (word for part in parts for word in words(_HASH.sub("0", part)) if not word.isdigit())
    return tuple(dict.fromkeys(word for word in found if word not in _ARRAY_WORDS))
