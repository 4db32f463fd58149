"""Notices annotations in an archive. Only a folder gives them as fields, so they are warned of."""

import posixpath
import re
from collections.abc import Callable, Collection

from imfeed.formats.targets.coco.coco_file import kind_by_keys
from imfeed.io.file_names import suffix_of

_OF_ONE_IMAGE = ("txt", "xml", "json", "mat", "caption")
_METADATA = re.compile(r"(?:^|/)(?:metadata\.jsonl|annotations\.xml)$")
_MOST_LOOKED_AT = 32


def annotation_among(images: Collection[str], others: Collection[str], start: Callable[[str], bytes]) -> str | None:
    """A COCO file, a file of metadata, or one of the files that most images have of their own name."""
    documents = sorted((name for name in others if suffix_of(name) == "json"), key=lambda name: name.count("/"))
    for name in documents[:_MOST_LOOKED_AT]:
        if "image_info" not in name and kind_by_keys(start(name)) in ("annotations", "images"):
            return name
    if metadata := next(filter(_METADATA.search, others), None):
        return metadata
    files = [name for name in others if suffix_of(name) in _OF_ONE_IMAGE]
    stems = set(map(_stem, images)) if files else set()
    own = [name for name in files if _stem(name) in stems]
    return own[0] if 2 * len(own) > len(images) else None


def _stem(name: str) -> str:
    return posixpath.splitext(posixpath.basename(name))[0]
