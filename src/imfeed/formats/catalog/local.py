"""Opens a named set that is never downloaded: its records if a shape is given, and else its original images.

It looks in `root`, imfeed's own data folder, `./data` and the current folder, and for records also in `tfrecords`
within each. The `imfeed pack` command in the error for missing CelebA records has `--all-splits`, since COCO-GAN's file
holds all faces.
"""

import glob
import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from imfeed.core.arguments import one_of
from imfeed.core.errors import DataError
from imfeed.formats.catalog.entries import known_name
from imfeed.formats.catalog.places import names_in, own_folder
from imfeed.formats.catalog.record_sets import RECORD_SETS, RecordSet
from imfeed.formats.detect.opening import open_path
from imfeed.formats.format import Openers
from imfeed.formats.options import checked_shape
from imfeed.formats.shards import missing_shards

_CELEBA_MARKS = re.compile(r"(?i)anno|list_(attr_celeba|eval_partition)\.(txt|csv)|img_align_celeba\.zip")


def open_local(
    entry: RecordSet, root: Path | None, format: str | None, options: dict[str, Any], skip_errors: bool
) -> Openers:
    if options.get("shape") is None:
        options = {name: value for name, value in options.items() if name != "shape"}
        return open_path(_required_originals(entry, root), format, options, skip_errors=skip_errors)
    one_of(f"With shape=, the format of {entry.name}", format or "tfrecord", ["tfrecord"])
    height, width = checked_shape(options["shape"])[:2]
    name = f"{entry.name}_{height}x{width}.tfrecords"
    for folder in _record_folders(root):
        if files := _copies(folder, name):
            if gap := missing_shards(files):
                raise DataError(f"{gap} Copy the rest, or pack them again.")
            return open_path(files, "tfrecord", options, skip_errors=skip_errors)
    raise FileNotFoundError(_how_to_pack(entry, root, name, f"{height}x{width}"))


def _bases(root: Path | None) -> list[Path]:
    return list(dict.fromkeys([*filter(None, [root]), own_folder(), Path("data"), Path()]))


def _record_folders(root: Path | None) -> list[Path]:
    return list(dict.fromkeys(folder for base in _bases(root) for folder in (base, base / "tfrecords")))


def _copies(folder: Path, name: str) -> list[Path]:
    """The file, else its gzipped copy, else its shards."""
    for pattern in ("", r"\.gz", r"-\d+-of-\d+"):
        if found := [folder / each for each in names_in(folder) if re.fullmatch(re.escape(name) + pattern, each)]:
            return found
    return []


def _originals(entry: RecordSet, root: Path | None) -> Iterator[Path]:
    """Folders, or globs, that may hold the original images, best first."""
    usual = {folder.lower() for folder in entry.folders}

    def is_its_name(name: str) -> bool:
        return known_name(name) == entry.name or name.lower() in usual

    for base in _bases(root):
        names = names_in(base)
        if (
            entry.name == "celeba"
            and "img_align_celeba" in " ".join(names)
            and any(map(_CELEBA_MARKS.fullmatch, names))
        ):
            yield base
        yield from (base / name for name in names if is_its_name(name) and names_in(base / name))
        if entry.name == "lsun" and any(name.endswith(("_train_lmdb", "_val_lmdb")) for name in names):
            yield Path(glob.escape(str(base)), "*_lmdb", "data.mdb")
        if base == root and names and is_its_name(base.absolute().name):
            yield base


def _required_originals(entry: RecordSet, root: Path | None) -> Path:
    if found := next(_originals(entry, root), None):
        return found
    packed = re.compile(rf"{re.escape(entry.name)}_(\d+)x(\d+)\.tfrecords")
    hints = (
        f" For the records in {folder / name}, pass shape=({match[1]}, {match[2]}, 3)."
        for folder in _record_folders(root)
        for name in names_in(folder)
        if (match := packed.match(name))
    )
    raise FileNotFoundError(
        f"There is no folder {entry.folders[0]} in {_listed(_bases(root))}, and imfeed cannot download {entry.name}. "
        f"Put {entry.contents} in {(root or Path('data')) / entry.folders[0]}, or pass root=.{next(hints, '')}"
    )


def _how_to_pack(entry: RecordSet, root: Path | None, name: str, size: str) -> str:
    whole = RECORD_SETS[entry.cut_from or entry.name]
    roots = [root, root.parent, root.parent / "data"] if root else [None]
    found = next((place for each in (entry, whole) for base in roots for place in _originals(each, base)), None)
    source = found or Path("data", whole.folders[0])
    # A bare word would be taken for a name, and a leading dash for an option.
    spelled = [
        str(path) if path.is_absolute() else os.path.join(os.curdir, path)
        for path in (source, (root or Path("tfrecords")) / name)
    ]
    command = ["imfeed", "pack", *spelled, "--preset", entry.name, "--size", size]
    if whole.name == "celeba":
        command.append("--all-splits")
    first = "" if found else f"put {whole.contents} in {source} and "
    return f"There is no {name} in {_listed(_record_folders(root))}. To make it, {first}run:\n  {shlex.join(command)}"


def _listed(folders: list[Path]) -> str:
    names = ["the current folder" if folder == Path() else str(folder) for folder in folders]
    return f"{', '.join(names[:-1])} or {names[-1]}"
