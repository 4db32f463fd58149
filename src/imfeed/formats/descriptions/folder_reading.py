"""How a folder would be read by the names of its sub-folders alone, in the ids of an ImageIndex."""

import warnings
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from imfeed.core.errors import DataError, DataWarning
from imfeed.core.ndarrays import Integers
from imfeed.data.annotations import Annotations
from imfeed.data.sources.encoded import SplitOpeners
from imfeed.data.sources.file_blobs import FileBlobs
from imfeed.data.split_names import split_of_folder
from imfeed.formats.descriptions.image_index import ImageIndex


def quietly(by_names: Callable[[], SplitOpeners]) -> dict[str, tuple[FileBlobs, Annotations]]:
    """The splits that can be opened. Doubts about the folders' names are moot where a file describes the images."""
    opened = {}
    with warnings.catch_warnings(action="ignore", category=DataWarning), suppress(DataError):
        for split, open_split in by_names().items():
            with suppress(DataError):
                blobs, annotations = open_split()
                assert isinstance(blobs, FileBlobs)
                opened[split] = blobs, annotations
    return opened


class FolderReading:
    """Making it tells the index which split each folder is named for."""

    def __init__(self, index: ImageIndex, by_names: Callable[[], SplitOpeners]) -> None:
        opened = quietly(by_names)
        self.blobs = {split: blobs for split, (blobs, _) in opened.items()}
        self.ids: dict[str, Integers] = {split: index.ids_of(blobs.groups) for split, blobs in self.blobs.items()}
        self.classes = sorted({name for _, annotations in opened.values() for name in annotations.classes or ()})
        self.labels = np.full(len(index), -1)
        """For each image, the place of its folder's name in `classes`."""
        for split, (_, annotations) in opened.items():
            # A lone folder, such as jpg/, only holds the images.
            if annotations.labels is not None and annotations.classes and len(self.classes) > 1:
                places = np.searchsorted(np.array(self.classes, object), np.array(annotations.classes, object))
                self.labels[self.ids[split]] = places[annotations.labels]
        for place, parts in enumerate(index.parts):
            named = (split_of_folder(part) for part in parts[index.depth - 1 :] if part not in self.classes)
            index.splits[place] = next(filter(None, reversed(list(named))), None)
        for split in opened if len(opened) > 1 else ():
            for place, count in zip(*np.unique(index.folders_of(self.ids[split]), return_counts=True), strict=True):
                if count == index.groups[place].count:
                    index.splits[place] = split
