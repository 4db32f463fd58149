"""Labels in the names of image files, as in `cat.0.jpg`."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

from imfeed.core.errors import DataError
from imfeed.data.annotations import Annotations
from imfeed.data.labels import LabelReader, RawLabels, TextPolicy, object_array
from imfeed.data.sources.blobs import Blobs
from imfeed.data.sources.encoded import SplitOpeners
from imfeed.data.sources.file_blobs import FileGroup
from imfeed.data.split_names import split_in, words
from imfeed.formats.format import Selection
from imfeed.formats.tables.delimited import typed

_POLICY = TextPolicy(parses_numbers=True, is_table=True, warns_of_gaps=True, follows_other_splits=True)
_LIKELY = r"^(\D+?)[._ -]+\(?\d+\)?\.\w+$"
# What cameras and programs put before a number.
_NO_CLASSES = re.compile(
    r"i?mg|im|image|images|dsc\w?|dcim|pxl|dji|gopr|mvimg|pano|vid|pic|picture|photo|foto|bild|scan|screenshot|screen"
    r"|frame|file|sample|page|slice|tile|patch|crop|copy|untitled|download|output|mask|depth|rgb|left|right|\w"
)
_WINDOWS, _WINDOW = 32, 1024


def checked_pattern(pattern: object) -> re.Pattern[str]:
    if not isinstance(pattern, str | re.Pattern):
        raise TypeError(f"label_pattern must be a regular expression, but is {pattern!r}.")
    try:
        compiled = re.compile(pattern)
    except re.error as error:
        raise ValueError(f"label_pattern={pattern!r} is not a regular expression: {error}.") from None
    if compiled.groups != 1:
        raise ValueError(
            f"label_pattern={pattern!r} has {compiled.groups} groups, but needs one, around the label, as in "
            'r"^([a-z]+)". Write any other as (?:...).'
        )
    return compiled


def labelled_by_name(
    splits: SplitOpeners,
    pattern: re.Pattern[str],
    selection: Selection,
    classes: Sequence[str] | None,
    label_type: str | None,
) -> SplitOpeners:
    """A split in which no name fits has no labels, as a test set of numbered files."""
    opened = cache(lambda split: splits[split]())

    @cache
    def raw_labels(split: str) -> RawLabels | None:
        blobs = opened(split)[0]
        matches = (pattern.search(os.path.basename(blobs.path(sample))) for sample in range(len(blobs)))
        texts = [(match and match[1]) or "" for match in matches]
        gaps = object_array(texts) == ""
        where = lambda sample: f"the name of {blobs.describe(sample)}"  # noqa: E731
        return None if gaps.all() else RawLabels(typed(texts), where, texts=lambda: texts, gaps=gaps, policy=_POLICY)

    def all_splits() -> list[partial[RawLabels | None]]:
        selection.require_all_splits()
        return [partial(raw_labels, split) for split in splits]

    def open_split(split: str) -> tuple[Blobs, Annotations]:
        blobs, annotations = opened(split)
        if raw_labels(split) is None and all(read() is None for read in all_splits()):
            name = os.path.basename(blobs.path(0))
            raise DataError(f"label_pattern={pattern.pattern!r} fits no file's name, such as {name!r}. Change it.")
        return blobs, replace(reader.read(raw_labels(split)), columns=annotations.columns)

    reader = LabelReader(classes, label_type, all_splits)
    selection.account.field_from("label", f"the names of the files, by the pattern {pattern.pattern}")
    return {split: partial(open_split, split) for split in splits}


def hint_of_labels(group: FileGroup) -> str | None:
    """The warning for a folder whose names are a few words, each before many numbers. It looks at a few of them."""
    names = group.names.split("\0") if len(group.names) <= _WINDOWS * _WINDOW else _some_names(group.names)
    counts = Counter(match[1] for name in names if (match := re.match(_LIKELY, name)))
    if len(counts) < 2 or counts.total() < max(0.9 * len(names), 3 * len(counts), 8):
        return None
    if any(split_in(start) or all(map(_NO_CLASSES.fullmatch, words(start)[-1:])) for start in counts):
        return None
    return (
        f"The images in {group.folder} have no labels, but their names begin with words such as "
        f'{" and ".join(map(repr, sorted(counts)[:2]))}. If these are the classes, pass label_pattern=r"{_LIKELY}".'
    )


def _some_names(joined: str) -> list[str]:
    starts = range(0, len(joined) - _WINDOW, len(joined) // _WINDOWS)
    return [name for start in starts for name in joined[start : start + _WINDOW].split("\0")[1:-1]]
