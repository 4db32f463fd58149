"""Well-known data sets whose files no general rule can read. Each entry turns them into ordinary tables.

CUB-200's classes are named as its folders are. Flowers-102's have no names, and its `.mat` files need SciPy. Oxford
Pets are labelled by breed, and have the column `animal`. ImageNet's validation images get WordNet's ids, numbered as
the training folders are.
"""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np

from imfeed.core.errors import DataError
from imfeed.formats.arrays.mat import variables_in, whole_numbers
from imfeed.formats.folder_tree import Folder
from imfeed.formats.tables.delimited import bad_line, lines_of
from imfeed.formats.tables.image_list import NamedImages
from imfeed.formats.tables.table import Options
from imfeed.io.storage.mapped import FileBytes

_Tables: TypeAlias = dict[str | None, NamedImages]
"""By split, or under None if a column gives the splits."""


@dataclass(frozen=True)
class KnownLayout:
    name: str
    files: tuple[str, ...]
    """All must lie in one folder."""
    read: Callable[..., _Tables]
    """Takes the options and the files."""
    beside: tuple[str, ...] = ()
    """Further files and folders of the data set, which are rightly not read."""
    is_told_by_names: bool = True
    """False if other data sets give their files the same names. Then only the content tells."""


def _rows(path: Path, options: Options, width: int) -> list[list[str]]:
    """The last of a row's `width` cells takes the rest of its line."""
    rows = []
    for number, line in lines_of(path, FileBytes(path).data, options.selection.text_encoding):
        if not line.startswith("#"):
            rows.append(line.strip().split(None, width - 1))
            if len(rows[-1]) < width:
                raise bad_line(path, number, f"has {len(rows[-1])} fields, but should have {width}")
    return rows


def _table(path: Path, options: Options, files: Sequence[str], **cells: Sequence[object]) -> NamedImages:
    if not files:
        raise DataError(f"{path} has no rows. Download it again.")
    columns = {name: list(map(str, values)) for name, values in cells.items()}
    return NamedImages(path, list(files), columns, range(1, len(files) + 1), options)


def _matlab_numbers(path: Path, *names: str) -> list[list[int]]:
    found = variables_in(path, names)
    return [whole_numbers(found[name], name).tolist() for name in names]


def _cub(options: Options, images: Path, labels: Path, parts: Path) -> _Tables:
    files, numbers, flags = (dict(_rows(path, options, 2)) for path in (images, labels, parts))
    label = [int(numbers[key]) - 1 for key in files]
    split = [{"1": "train", "0": "test"}[flags[key]] for key in files]
    return {None: _table(images, options, list(files.values()), label=label, split=split)}


def _flowers(options: Options, labels: Path, parts: Path) -> _Tables:
    label = {at: number - 1 for at, number in enumerate(_matlab_numbers(labels, "labels")[0], 1)}
    chosen = zip(("train", "valid", "test"), _matlab_numbers(parts, "trnid", "valid", "tstid"), strict=True)
    return {
        split: _table(parts, options, [f"image_{at:05}" for at in ids], label=[label[at] for at in ids])
        for split, ids in chosen
    }


def _pets(options: Options, train: Path, test: Path) -> _Tables:
    tables: _Tables = {}
    rows = {"train": _rows(train, options, 4), "test": _rows(test, options, 4)}
    breeds = {int(row[1]) - 1: row[0].rpartition("_")[0] for each in rows.values() for row in each}
    for split, path in (("train", train), ("test", test)):
        files, label, species = ([row[at] for row in rows[split]] for at in range(3))
        animals = [{"1": "cat", "2": "dog"}[each] for each in species]
        tables[split] = table = _table(path, options, files, label=[int(each) - 1 for each in label], animal=animals)
        if sorted(breeds) == list(range(len(breeds))):
            table.classes = {"label": tuple(breeds[number] for number in sorted(breeds))}
    return tables


def _imagenet_validation(path: Path, options: Options, labels: Sequence[str]) -> _Tables:
    files = [f"ILSVRC2012_val_{at:08}" for at in range(1, len(labels) + 1)]
    return {"valid": _table(path, options, files, label=labels)}


def _imagenet_devkit(options: Options, truth: Path, meta: Path) -> _Tables:
    """The devkit numbers the classes in an order of its own, so its numbers are turned into WordNet's ids."""
    synsets = variables_in(meta, ("synsets",), squeezed=True)["synsets"].ravel()
    numbers = whole_numbers(np.array(synsets["ILSVRC2012_ID"].tolist()), "ILSVRC2012_ID")
    names = dict(zip(numbers.tolist(), map(str, synsets["WNID"]), strict=True))
    return _imagenet_validation(truth, options, [names[int(row[0])] for row in _rows(truth, options, 1)])


def _imagenet_synsets(options: Options, path: Path) -> _Tables:
    return _imagenet_validation(path, options, [row[0] for row in _rows(path, options, 1)])


def _imagenet_kaggle(options: Options, path: Path) -> _Tables:
    """Each row has a class and a box for every object, and all objects of an image are of its class."""
    rows = [row[0].replace('"', "").split(",") for row in _rows(path, options, 1)[1:]]
    return {"valid": _table(path, options, [row[0] for row in rows], label=[row[1].split()[0] for row in rows])}


_CUB_EXTRAS = ("classes.txt", "bounding_boxes.txt", "attributes", "parts")
_KAGGLE_EXTRAS = ("LOC_train_solution.csv", "LOC_synset_mapping.txt", "ILSVRC/ImageSets")
LAYOUTS = (
    KnownLayout("CUB-200", ("images.txt", "image_class_labels.txt", "train_test_split.txt"), _cub, _CUB_EXTRAS),
    KnownLayout("Flowers-102", ("imagelabels.mat", "setid.mat"), _flowers),
    KnownLayout("Oxford Pets", ("annotations/trainval.txt", "annotations/test.txt"), _pets, ("annotations",), False),
    KnownLayout("ImageNet", ("LOC_val_solution.csv",), _imagenet_kaggle, _KAGGLE_EXTRAS),
    KnownLayout("ImageNet", ("ILSVRC2012_validation_ground_truth.txt", "meta.mat"), _imagenet_devkit),
    KnownLayout("ImageNet", ("imagenet_2012_validation_synset_labels.txt",), _imagenet_synsets),
)


def layouts_in(top: Folder) -> Iterator[tuple[KnownLayout, Path]]:
    """Each with the folder that holds its files."""
    for folder in top.walk():
        for layout in LAYOUTS if folder.others or "annotations" in folder.folders else ():
            if all(_holds(folder, *name.split("/")) for name in layout.files):
                yield layout, folder.path


def _holds(folder: Folder, name: str, *below: str) -> bool:
    return name in folder.folders and _holds(folder.folders[name], *below) if below else name in folder.others


def read_layout(layout: KnownLayout, folder: Path, options: Options) -> Mapping[str | None, NamedImages]:
    files = [folder / name for name in layout.files]
    try:
        return layout.read(options, *files)
    except (KeyError, IndexError, ValueError, TypeError) as error:
        raise DataError(
            f"{' and '.join(map(os.fspath, files))} do not hold what those of {layout.name} do ({error!r}). "
            "If they are damaged, download them again."
        ) from None
