"""The format `coco`: the images that COCO files list, in their order, when those files are opened themselves."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

import numpy as np

from imfeed.core.errors import DataError
from imfeed.core.ndarrays import Integers
from imfeed.data.annotations import Annotations
from imfeed.data.labels import LabelReader
from imfeed.data.sources.blobs import Blobs
from imfeed.data.sources.encoded import check_decoding, encoded_splits
from imfeed.data.sources.file_blobs import ListedFiles
from imfeed.data.sources.source import Source
from imfeed.data.split_names import split_in, split_of_folder
from imfeed.formats.format import Openers, Selection
from imfeed.formats.tables.locating import Locator
from imfeed.formats.tables.table import NoImages, checked_options
from imfeed.formats.targets.coco.coco_choice import CocoChoice, MatchedFile, opened_files
from imfeed.formats.targets.coco.coco_fields import CocoFields
from imfeed.formats.targets.coco.coco_file import CocoFile, is_json, look_at
from imfeed.formats.targets.target_options import TargetOptions


def claims(path: Path, start: bytes) -> bool:
    kind = look_at(path) if is_json(path.name) else None
    return kind is not None and (kind != "images" or path.name.startswith("image_info"))


def open_splits(
    selection: Selection,
    *,
    image_folder: str | os.PathLike[str] | None = None,
    instance_masks: bool = False,
    class_masks: bool = False,
    classes: Iterable[str] | None = None,
    label_type: str | None = None,
    channels: int | None = None,
    exif_rotate: bool = True,
) -> Openers:
    check_decoding(channels, exif_rotate)
    if not (image_folder is None or isinstance(image_folder, str | os.PathLike)):
        raise TypeError(f"image_folder must be the path of a folder, but is {image_folder!r}.")
    home = None if image_folder is None else Path(image_folder).expanduser()
    if home and not home.is_dir():
        raise FileNotFoundError(f"There is no folder {home}, which image_folder= names.")
    labels = LabelReader(checked_options(selection, classes=classes, label_type=label_type).classes, label_type)
    options = TargetOptions(instance_masks=instance_masks, class_masks=class_masks)
    selection.require_all_splits()
    split_of = {path.absolute(): split for split, paths in selection.by_split().items() for path in paths}
    numbers: dict[str, int] = {}
    listings = []
    for file in opened_files(selection.files, selection, options):
        paths = _image_paths(file, home, selection.skip_errors)
        images = np.array([numbers.setdefault(path, len(numbers)) for path in paths], np.int64)
        listings.append(MatchedFile(file, images, split_of[file.path]))
    if not numbers:
        raise DataError(f"{selection.files[0]} gives no annotated images. Load another file, or a folder of images.")
    choice, every = CocoChoice(listings, selection), list(numbers)
    fields = CocoFields(choice, options, labels.classes, selection.account)

    @cache
    def members(split: str) -> Integers:
        listed = np.concatenate([each.images for each in listings if each.split == split and each in choice.used])
        return listed[np.sort(np.unique(listed, return_index=True)[1])]

    def blobs(split: str) -> tuple[Blobs, Annotations]:
        subject = " and ".join(str(each.file.path) for each in choice.used if each.split == split)
        return ListedFiles(map(every.__getitem__, members(split).tolist()), subject), labels.read(None)

    def open_split(split: str) -> Source:
        source = openers[split]()
        source.extra_fields = fields.of(split, source, members(split))
        return source

    splits = {each.split: partial(blobs, each.split) for each in choice.used if each.split and len(each.images)}
    openers = encoded_splits(splits, channels, exif_rotate, selection.pixel_options)
    return {split: partial(open_split, split) for split in splits}


def _image_paths(file: CocoFile, folder: Path | None, skip_errors: bool) -> Sequence[str]:
    """They lie in or below the file's folder, or else below the folder above, as they do for `annotations/`."""
    home = file.path.parent
    split = split_of_folder(home.name) or split_in(file.path.stem) or split_of_folder(home.parent.name) or "train"
    usual = file.path.stem.rpartition("_")[2]  # train2017
    for names in file.spellings():
        for each in [folder] if folder else [home, home.parent / usual, home.parent / "images" / usual]:
            with suppress(OSError):  # the usual case, which needs no search for each name
                if set(os.listdir(each)).issuperset(names):
                    start = os.path.join(os.path.abspath(each), "")
                    return [start + name for name in names]
        for each in [folder] if folder else [home, home.parent]:
            with suppress(NoImages):
                return Locator(each).paths(names, split, lambda _: str(file.path), skip_errors)
    raise DataError(
        f"None of the images that {file.path} lists, such as {names[0]!r}, are in or near {folder or home}. "
        "Pass the folder that holds them as image_folder=."
    )
