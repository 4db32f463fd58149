"""Warns of labels that are read as classes, but look like lists of tags, measurements or file names.

Each warning gives the call that settles it, and `label_type="class"` or `classes=` silences them all.
"""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from imfeed.core.errors import warn
from imfeed.core.ndarrays import Integers
from imfeed.core.number_text import QUANTITY, as_plain_numbers
from imfeed.data.labels.raw_labels import RawLabels
from imfeed.data.labels.tag_labels import SEPARATORS
from imfeed.data.split_names import words
from imfeed.io.file_names import has_image_suffix, suffix_of

_OTHER_SEPARATORS = " +&/_"
_MANY_CLASSES = 20
_ANNOTATION_SUFFIXES = frozenset({"txt", "xml", "json", "npy", "npz", "mat", "nii", "gz", "csv", "dcm"})
_MEASURES = frozenset({"price", "cost", "salary", "age", "weight", "mass", "length", "area", "distance", "temperature"})
_OR_CLASSES = 'If they are classes, pass label_type="class".'


def doubt_names(splits: Sequence[RawLabels], names: Sequence[str]) -> None:
    first = splits[0]
    start = f"counts as one class among the labels from {first.where(0)} on, but looks like"
    files = [n for n in names if "." in n and (has_image_suffix(n) or suffix_of(n) in _ANNOTATION_SUFFIXES)]
    if 2 * len(files) > len(names):
        warn(f"{files[0]!r} {start} a file's name. Choose other labels with label_key= or with_fields. {_OR_CLASSES}")
    elif name := _measurement(splits, names):
        remedy = "Pass" if as_plain_numbers(names) else "Write them as numbers such as 1234.5, and pass"
        warn(f'{name!r} {start} a measurement. {remedy} label_type="value". {_OR_CLASSES}')
    elif found := _tag_list(names, first.policy.is_table):
        name, mark = found
        used = next((each for each in SEPARATORS if any(each in other for other in names)), " ")
        remedy = (
            'Pass label_type="tags"'
            if first.classes is None and (mark == used or name.startswith("["))
            else f'Use ds.with_fields(label=imfeed.fields.Tags([ds.classes[y].split("{mark}") for y in ds.labels]))'
        )
        warn(f'{name!r} {start} several. {remedy}, or pass label_type="class" if it is one.')


def doubt_numbers(raw: RawLabels, labels: Integers) -> None:
    """Class numbers lie close together, or at least repeat."""
    is_named = not _MEASURES.isdisjoint(words(" ".join(raw.keys)))
    largest = int(labels.max(initial=0))
    if largest < (_MANY_CLASSES if is_named else 100_000):
        return
    count = len(np.unique(labels))
    is_scattered = count > 2 and largest > 100 * count and (is_named or 2 * count > len(labels))
    if is_scattered or (is_named and count >= _MANY_CLASSES):
        warn(
            f"The labels from {raw.where(0)} on are read as class numbers, but {count:,} different ones up to "
            f'{largest:,} look like measurements. Pass label_type="value". {_OR_CLASSES}'
        )


def _measurement(splits: Sequence[RawLabels], names: Sequence[str]) -> str | None:
    """A few round amounts that repeat, such as the values of banknotes, are classes."""
    amounts = [name for name in names if QUANTITY.fullmatch(name)]
    marked = [name for name in amounts if not name.isdigit()]
    if 2 * len(amounts) <= len(names) or 4 * len(marked) < len(amounts) or len(names) < 3:
        return None
    is_rare = 3 * len(names) >= sum(len(raw.values) for raw in splits)
    has_fractions = 2 * sum(re.search(r"\d[.,]\d", name) is not None for name in amounts) > len(amounts)
    return marked[0] if len(names) > _MANY_CLASSES or (not splits[0].are_runs and (is_rare or has_fractions)) else None


def _tag_list(names: Sequence[str], is_table: bool) -> tuple[str, str] | None:
    """A name that joins several tags, and the mark between them. Tags recur in other names, as words seldom do."""
    known = set(names)
    for mark in SEPARATORS + _OTHER_SEPARATORS:
        if not any(mark in name for name in names):
            continue
        parts = {name: frozenset(filter(None, map(str.strip, name.split(mark)))) for name in names}
        counts = Counter(part for each in parts.values() for part in each)
        several = [name for name in names if len(parts[name]) > 1]
        recurring = [name for name in several if all(counts[part] > 1 for part in parts[name])]
        if 10 * len(found := [name for name in recurring if parts[name] <= known]) >= len(names):
            return found[0], mark
        if mark in SEPARATORS:
            is_plain_sign = is_table or mark != ","  # ImageNet's class names list synonyms with commas
            found = [n for n in several if n.startswith("[") or (is_plain_sign and not known.isdisjoint(parts[n]))]
            if found or 5 * len(recurring) >= len(names):
                return (found or recurring)[0], mark
        elif len(counts) < len(names):  # `ace of spades` recurs in parts too, but is not another name with one more
            sets = set(parts.values())
            found = [name for name in recurring if any(parts[name] - {part} in sets for part in parts[name])]
            if 5 * len(found) >= len(names):
                return found[0], mark
    return None
