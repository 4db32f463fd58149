"""Instance masks and class masks, drawn from a COCO file when a sample is read."""

import hashlib
from collections.abc import Iterator

import numpy as np

from imfeed.core.errors import DataError
from imfeed.core.ndarrays import Array, Bytes, Integers
from imfeed.data.pixels import Pixels
from imfeed.formats.targets.coco.coco_file import CocoFile
from imfeed.formats.targets.coco.coco_shapes import drawn
from imfeed.formats.targets.drawn_classes import MOST_PIXELS, DrawnClasses
from imfeed.io.storage.cache import Origin


def instance_masks(file: CocoFile, row: int, height: int, width: int) -> Bytes:
    masks = np.empty((np.ptp(file.arrays["starts"][row : row + 2]), height, width), np.uint8)
    for place, (_, mask) in enumerate(_each_mask(file, row, height, width)):
        masks[place] = mask
    return masks


def _each_mask(file: CocoFile, row: int, height: int, width: int) -> Iterator[tuple[int, Bytes]]:
    shapes = file.texts("shapes")
    for at in range(*file.arrays["starts"][row : row + 2].tolist()):
        try:
            yield at, drawn(shapes[at], height, width)
        except ValueError as error:
            raise DataError(bad_entry(file, row, f"the annotation {file.arrays['object_ids'][at]} {error}")) from None


def bad_entry(file: CocoFile, row: int, fault: str) -> str:
    return f"{file.describe(row)} cannot be used: {fault}. Correct the file."


class ClassMasks(DrawnClasses):
    """By the file's rows."""

    def __init__(self, file: CocoFile, labels: Integers, sizes: Integers, classes: int) -> None:
        super().__init__(classes)
        self._file, self._labels, self._sizes = file, labels, sizes

    def __len__(self) -> int:
        return len(self._sizes)

    def read(self, ids: Integers, regions: Integers | None = None) -> Pixels:
        return Pixels.of_images(list(map(self._mask, ids.tolist())))

    def known_sizes(self, ids: Integers) -> Integers:
        return self._sizes[ids]

    def sizes(self, ids: Integers, *, quick: bool = False) -> Integers:
        return self._sizes[ids]

    def describe(self, sample: int) -> str:
        return self._file.describe(sample)

    def origin(self) -> Origin:
        subject, version = self._file.origin
        digest = hashlib.sha256(self._labels.tobytes() + self._sizes.tobytes()).hexdigest()
        return Origin(f"the class masks of {subject}", (version, digest, self.ignore))

    def _mask(self, row: int) -> Array:
        height, width = self._sizes[row].tolist()
        if not 0 < height * width <= MOST_PIXELS:
            raise DataError(bad_entry(self._file, row, f"no mask can be drawn at a size of {height}×{width}"))
        crowds, masks = self._file.arrays["iscrowd"], _each_mask(self._file, row, height, width)
        shapes = ((self.ignore if crowds[at] else int(self._labels[at]) + 1, mask) for at, mask in masks)
        return self._painted(height, width, shapes)
