"""Turns a format's account into what `Dataset.explain` shows."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from imfeed.data.provenance import Provenance
from imfeed.formats.detect.accounting import UnusedFiles, listed, some_of
from imfeed.formats.detect.precedence import IMAGES
from imfeed.formats.format import Format, Selection
from imfeed.formats.matches import without_images

_SOURCES = {
    "file": "a file in",
    "list": "a list of files, the first in",
    "glob": "a pattern in",
    "folder": "the folder",
}


def provenance_of(split: str, selection: Selection, format: Format, unused: Sequence[UnusedFiles]) -> Provenance:
    account, root = selection.account, selection.root
    if selection.is_format_chosen:
        why = "as format= asks"
    elif format is IMAGES:
        why = "since it holds image files"
    else:
        why = f"by the names and first bytes of {some_of(selection.files, root)}"
    usual = "the list, which is one split" if selection.origin == "list" else "the names of folders, files and keys"
    rows = (
        ("source", f"{_SOURCES['folder' if selection.declared else selection.origin]} {root.absolute()}"),
        ("format", f"{format.name}, {why}"),
        ("split", f"{split}; the splits come from {account.split_origin or usual}"),
    )
    fields = {"image": "the image files" if format.owns_images else f"the {format.name} files"}
    fields["*"] = f"the {format.name} files"
    if format.name in ("images", "archive"):
        fields["label"] = "the names of the class folders"
    for own in (None, split):
        fields |= {name: origin for (name, its), origin in account.field_origins.items() if its == own}
    data = without_images(selection.files) if format is IMAGES else selection.files
    files = (
        *([("read", some_of(data, root))] if data else []),
        *(("used", text) for text in _by_purpose(account.used, root)),
        *(("not used", text) for text in _by_purpose(account.left_out, root)),
        *([("not used", listed(unused, root))] if unused else []),
    )
    return Provenance(rows, fields, files, account.earlier_call)


def _by_purpose(entries: Mapping[tuple[Path, str | None], str], root: Path) -> Iterator[str]:
    paths: dict[str, list[Path]] = {}
    for (path, suffix), purpose in entries.items():
        paths.setdefault(purpose, []).append(path / f"*.{suffix}" if suffix else path)
    return (f"{some_of(each, root)}: {purpose}" for purpose, each in paths.items())
