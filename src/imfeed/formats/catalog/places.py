"""Where to look for a local copy of a named data set."""

import fnmatch
import os
from collections.abc import Iterator
from pathlib import Path

from imfeed.core.home import home
from imfeed.formats.catalog.entries import CatalogEntry, known_name

SYSTEM_FOLDERS = (Path("/usr/local/share/datasets"), Path("/usr/share/datasets"))
_CIFAR_MARKS = ("data_batch_1", "data_batch_1.bin", "test_batch", "test_batch.bin", "meta", "fine_label_names.txt")


def own_folder() -> Path:
    return home() / "data"


def download_folder(entry: CatalogEntry, root: Path | None) -> Path:
    return (root or own_folder()) / entry.folder


def places(entry: CatalogEntry, root: Path | None) -> Iterator[tuple[Path, bool]]:
    """Existing files and folders, best first, each with whether `root` or its name identifies it as this data set."""
    seen = set()
    for base in _bases(root):
        named = [base / name for name in names_in(base) if known_name(name) == entry.name]
        for folder in (*named, base):
            found = [(folder / place, True) for place in entry.other_places]
            if entry.format == "idx":
                is_identified = folder != base or base == root
                found = [
                    (folder / entry.folder, True),
                    (folder / "raw", is_identified),
                    (folder, is_identified),
                    *found,
                ]
            elif folder != base or (base == root and _is_cifar_folder(base, entry)):
                found.append((folder, False))
            for place, is_identified in found:
                if place not in seen and os.path.exists(place):
                    seen.add(place)
                    yield place, is_identified


def own_files(entry: CatalogEntry, split: str, root: Path | None) -> Iterator[Path]:
    """Existing files that match the split's patterns in `entry.own_files`, best first."""
    names = (entry.name, "emnist") if entry.variant else (entry.name,)
    for base in (*_bases(root), None):  # None: in the working directory, only a folder with the data set's name counts
        named = [Path(base or "", name) for name in names_in(base or Path()) if known_name(name) in names]
        tops = (*named, *filter(None, [base]))
        folders = dict.fromkeys(top / below for top in tops for below in (entry.folder, *entry.other_places, ""))
        for pattern in entry.own_files[split]:
            yield from (folder / name for folder in folders for name in fnmatch.filter(names_in(folder), pattern))


def _bases(root: Path | None) -> tuple[Path, ...]:
    keras = Path(os.environ.get("KERAS_HOME") or os.path.expanduser("~/.keras")) / "datasets"
    return (*filter(None, [root]), own_folder(), Path("data"), keras, *SYSTEM_FOLDERS)


def _is_cifar_folder(folder: Path, entry: CatalogEntry) -> bool:
    return folder.absolute().name in entry.other_places or any((folder / mark).is_file() for mark in _CIFAR_MARKS)


def names_in(folder: Path) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []
