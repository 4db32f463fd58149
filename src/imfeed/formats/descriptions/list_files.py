"""The format `list`: text lists and JSON Lines files that name images, when they are opened themselves."""

import re
from functools import cache
from pathlib import Path

from imfeed.core.errors import DataError
from imfeed.data.split_names import split_in
from imfeed.formats.descriptions.image_index import class_folders
from imfeed.formats.descriptions.lists import read_list
from imfeed.formats.format import Openers
from imfeed.formats.tables.image_list import NamedImages
from imfeed.formats.tables.locating import Locator
from imfeed.formats.tables.table import Options, with_table_options
from imfeed.formats.tables.table_splits import open_tables
from imfeed.io.file_names import IMAGE_SUFFIXES, suffix_of

_IMAGE_NAME = re.compile(rf"\w\.({'|'.join(sorted(IMAGE_SUFFIXES))})\b", re.IGNORECASE)


def claims(path: Path, start: bytes) -> bool:
    """A list of bare ids is known only by its name, and by the images that lie near it."""
    if suffix_of(path.name) not in ("txt", "jsonl") or path.stem.lower().startswith(("readme", "licen")):
        return False
    text = start.replace(b"\0", b"").decode("latin-1")
    if _IMAGE_NAME.search(text):
        return True
    if not re.fullmatch(r"\D*\d{0,2}", path.stem) or not (split_in(path.stem) or path.stem in ("trainval", "list")):
        return False
    lines = [line for line in text.removeprefix("\xef\xbb\xbf").splitlines() if line.strip() and line[0] != "#"]
    return any(
        map(Locator(path.parent).finds, [name for line in lines[:4] for name in (line.strip(), line.split()[0])])
    )


@with_table_options
def open_splits(options: Options) -> Openers:
    selection = options.selection

    @cache
    def read(path: Path) -> NamedImages:
        rows = read_list(path, options, Locator(path.parent).finds)
        if not rows.names and not rows.lists and suffix_of(path.name) == "txt":
            _label_by_folder(rows)
        return rows

    def check(split: str) -> None:
        first, *others = files[split]
        if others and not selection.is_named:
            raise DataError(f"Both {first} and {others[0]} would go into the split {split!r}. Open one, or list them.")

    files = selection.by_split()
    return open_tables(files, read, options, check=check, heeds_split_column=lambda _: selection.origin != "list")


def _label_by_folder(rows: NamedImages) -> None:
    """In a list of paths alone, such as `pie/1` and `soup/1`, the folders are the classes."""
    inners = [name.replace("\\", "/").rpartition("/")[0] for name in rows.files]
    distinct = sorted(set(inners))
    if names := class_folders([tuple(inner.split("/")) for inner in distinct]):
        name_of = dict(zip(distinct, names, strict=True))
        rows.add("label", [name_of[inner] for inner in inners])
