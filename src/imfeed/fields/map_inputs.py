"""The forms in which masks, depth maps and second images may be given: arrays, a data set, files or a folder."""

import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from imfeed.core.arguments import is_table
from imfeed.core.ndarrays import Integers, is_tensor, to_numpy
from imfeed.data.dataset import Dataset
from imfeed.data.field import Fields
from imfeed.data.sources.file_blobs import ListedFiles
from imfeed.data.spatial.stem_matching import matched_by_stem, named_alike
from imfeed.io.file_names import has_heif_suffix, has_image_suffix, is_hidden, suffix_of


class GivenFiles(NamedTuple):
    """`ids` and `problems` are those of a `MapColumn`."""

    blobs: ListedFiles
    ids: Integers
    problems: dict[int, str]


def checked_source(owner: str, source: Any) -> Any:
    """None, a folder as a Path, a Dataset, or something with a length whose items are all files or all arrays."""
    if source is None or isinstance(source, Dataset):
        return source
    if isinstance(source, str | os.PathLike):
        folder = Path(source).expanduser().absolute()
        if not folder.exists():
            raise FileNotFoundError(f"{owner} was given the folder {folder}, which does not exist.")
        if not folder.is_dir():
            raise ValueError(
                f"{owner} takes a folder, but {folder} is a file. If it holds all the arrays, pass "
                "numpy.load(path, mmap_mode='r')."
            )
        return folder
    if is_tensor(source) or hasattr(source, "iloc"):
        source = source if is_table(source) else to_numpy(source)
    if isinstance(source, Iterator | list):
        return list(source)
    is_sequence = hasattr(source, "__len__") and hasattr(source, "__getitem__") and getattr(source, "ndim", None) != 0
    if not is_sequence or isinstance(source, Mapping | bytes) or is_table(source):
        raise TypeError(
            f"{owner} takes arrays, a data set, a list of files or a folder, but got a {type(source).__name__}."
        )
    return source


def given_files(source: Any, name: str, kind: str, fields: Fields, count: int) -> GivenFiles | None:
    """None for arrays and data sets. Those are checked for their length."""
    if isinstance(source, Path):
        return _in_folder(source, name, kind, fields, count)
    if len(source) != count:
        raise ValueError(f"The data set has {count:,} samples, but {name} has {len(source):,}.")
    if isinstance(source, Dataset):
        return None
    first = next((source[at] for at in range(count) if not _is_gap(source[at])), "")
    return _listed(source, name) if isinstance(first, str | os.PathLike) else None


def _is_gap(item: Any) -> bool:
    return item is None or (isinstance(item, float) and item != item) or (isinstance(item, str) and not item)


def _listed(items: Any, name: str) -> GivenFiles:
    paths, problems = [], {}
    for at, item in enumerate(items):
        if not (_is_gap(item) or isinstance(item, str | os.PathLike)):
            raise TypeError(f"{name} lists files, but position {at} has a {type(item).__name__}.")
        paths.append("" if _is_gap(item) else os.path.abspath(os.path.expanduser(item)))
        if not os.path.isfile(paths[-1]):
            fault = f"is {paths[-1]}, which is not there" if paths[-1] else "names no file"
            problems[at] = f"{name}[{at}] {fault}. Correct it, or leave the sample out with drop."
    if paths and len(problems) == len(paths):
        raise FileNotFoundError(f"None of the files of {name} exists: {problems[0]} Paths start from {Path.cwd()}.")
    return GivenFiles(_blobs(paths, name), np.arange(len(paths)), problems)


def _blobs(paths: Sequence[str], name: str) -> ListedFiles:
    digest = hashlib.sha256(ascii(paths).encode()).hexdigest()[:8]  # two lists must not evict each other's cache
    return ListedFiles(paths, f"{next(iter(paths), name)} and other files ({digest})")


def _in_folder(folder: Path, name: str, kind: str, fields: Fields, count: int) -> GivenFiles:
    if fields.paths is None:
        raise ValueError(
            f"{name} is a folder, whose files are matched by name, but these images have no file names. "
            "Give a list with a file for each position."
        )
    images, real = fields.paths.take(np.arange(count)).tolist(), cache(os.path.realpath)

    def place(path: str) -> tuple[str, str]:
        return real(os.path.dirname(path)), os.path.basename(path)

    own = set(map(place, images))
    files = sorted(file for file in _files_in(folder, kind) if place(f"{folder}/{file}") not in own)
    matches, problems = matched_by_stem(images, files, kind), {}
    for at in np.flatnonzero(matches.ids < 0).tolist():
        doubt = matches.doubts.get(at, "has no file of its name")
        problems[at] = f"{images[at]} {doubt} in {folder}, so it has no {name}. Rename the files, or list them."
    if count and len(problems) == count:
        held = f"The folder holds {len(files):,} files such as {files[0]}." if files else "The folder has no images."
        raise ValueError(f"No image has a {name}: {problems[0]} {held}")
    # Files of other samples count too, so that each split and view of the images gets the same classes.
    used = np.unique(matches.ids[matches.ids >= 0])
    kept = used if kind == "image" else named_alike(files, used)
    return GivenFiles(_blobs([f"{folder}/{files[at]}" for at in kept], name), kept.searchsorted(matches.ids), problems)


def _files_in(top: Path, kind: str) -> Iterator[str]:
    seen = set()
    for folder, folders, names in os.walk(top, followlinks=True):
        seen.add(os.path.realpath(folder))
        folders[:] = [
            each for each in folders if not is_hidden(each) and os.path.realpath(f"{folder}/{each}") not in seen
        ]
        start = os.path.join(folder, "")[len(os.path.join(top, "")) :]
        for name in names:
            is_image = has_image_suffix(name) or has_heif_suffix(name)
            if not is_hidden(name) and (is_image or (kind != "image" and suffix_of(name) == "npy")):
                yield start + name
