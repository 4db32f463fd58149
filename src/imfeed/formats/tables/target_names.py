"""What the name of a column, or of a shard's member, says of the images in it."""

import re
from collections.abc import Collection, Iterable
from functools import lru_cache

from imfeed.data.field import BUILT_IN
from imfeed.data.split_names import words

_MASK = re.compile(r"masks?|seg|segm|segmaps?|segmentations?|annotations?|labels?|labelmaps?|trimaps?|semantic")
_DEPTH = re.compile(r"depths?|depthmaps?|disparity")
_DRAWN = frozenset({"overlay", "vis", "visualization", "preview", "conditioning"})
_FILE_ENDING = re.compile(r"(?i)[-_ ]?(file_?name|file_?path|path|file)$")


@lru_cache(256)
def kind_named(name: str) -> str:
    """`segmentation`, `depth` or `image`."""
    own = words(name)
    if not _DRAWN.isdisjoint(own):
        return "image"
    return "segmentation" if any(map(_MASK.fullmatch, own)) else "depth" if any(map(_DEPTH.fullmatch, own)) else "image"


def may_name_files(column: str) -> bool:
    """Whether a column of text is worth looking at. Hugging Face's `imagefolder` has `*_file_name`."""
    return column.endswith("_file_name") or kind_named(column) != "image"


def field_names(kinds: Iterable[tuple[str, str]], taken: Collection[str]) -> dict[str, str]:
    """For columns with their kinds. The first of a kind gets the usual name, and others keep their own."""
    names: dict[str, str] = {}
    for column, kind in sorted(kinds, key=lambda each: each[0] != each[1]):
        own = _FILE_ENDING.sub("", column) or column
        choices = (*[kind] * (kind != "image"), own, f"table_{own}", f"{own}_{kind}")
        free = (name for name in choices if name not in (*taken, *BUILT_IN, "path", *names.values()))
        if name := next(free, None):
            names[column] = name
    return names
