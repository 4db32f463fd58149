"""One source's objects, checked against their images when they are read."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from imfeed.core.errors import DataError
from imfeed.core.ndarrays import Array, Bytes, Flags, Integers
from imfeed.data.spatial.object_table import ObjectTable
from imfeed.data.spatial_field import SpatialColumn

# Labelling tools let boxes overhang a little. Much more than that means another image size or box format.
_FAR_SHARE, _FAR_PIXELS = 0.25, 2


@dataclass(frozen=True)
class ObjectColumn(SpatialColumn):
    table: ObjectTable
    describe: Callable[[int], str]
    """Names the file, or the row of a file, that holds a sample's objects. Like the other functions, it must pickle."""
    problems: Mapping[int, str] = field(default_factory=dict)
    is_relative: bool = False
    """Whether coordinates are on 0..1, rather than in pixels."""
    declared_sizes: Integers | None = None
    """The height and width that the annotations give each image, or 0."""
    draw_masks: Callable[[int, int, int], Bytes] | None = None
    """From a sample and its image's height and width to its K×H×W instance masks. It may raise DataError."""

    def __len__(self) -> int:
        return len(self.table)

    def read(self, ids: Integers, sizes: Integers, describe_image: Callable[[int], str]) -> ObjectTable:
        """The objects in pixels, for upright images of these sizes. `describe_image` takes a place among the ids."""
        for sample in ids.tolist() if self.problems else ():
            if sample in self.problems:
                raise DataError(self.problems[sample])
        if self.declared_sizes is not None:
            self._check_declared_sizes(ids, sizes, describe_image)
        table = self.table.take(ids).scaled(sizes) if self.is_relative else self.table.take(ids)
        self._check_boxes(table, ids, sizes, describe_image)
        if self.draw_masks:
            table = replace(table, masks=list(map(self.draw_masks, ids.tolist(), *sizes.T.tolist())))
        if table.masks is None:
            return table
        sized = zip(table.masks, sizes.tolist(), strict=True)
        each_samples = [masks if len(masks) else np.zeros((0, *size), np.uint8) for masks, size in sized]
        for place, masks in enumerate(each_samples):
            if masks.shape[1:] != tuple(sizes[place]):
                raise DataError(
                    f"{self.describe(int(ids[place]))} has masks of {_size_text(masks.shape[1:])}, but "
                    f"{describe_image(place)} is {_size_text(sizes[place])}."
                )
        return replace(table, masks=each_samples)

    def _check_declared_sizes(self, ids: Integers, sizes: Integers, describe_image: Callable[[int], str]) -> None:
        declared = np.asarray(self.declared_sizes)[ids]
        for place in np.flatnonzero(declared.all(axis=1) & (declared != sizes).any(axis=1))[:1].tolist():
            remedy = "The image may have been resized after it was annotated. Restore it, or correct the annotations."
            if (declared[place] == sizes[place, ::-1]).all():
                remedy = (
                    "The annotations and the EXIF orientation disagree about which way is up. If the annotations "
                    "were made on the stored pixels, pass exif_rotate=False to load."
                )
            raise DataError(
                f"{self.describe(int(ids[place]))} declares an image of {_size_text(declared[place])}, but "
                f"{describe_image(place)} is {_size_text(sizes[place])}. {remedy}"
            )

    def _check_boxes(
        self, table: ObjectTable, ids: Integers, sizes: Integers, describe_image: Callable[[int], str]
    ) -> None:
        boxes, owners = table.arrays["boxes"], table.owners
        is_box = np.asarray(np.isfinite(boxes).all(axis=1) & (boxes[:, :2] <= boxes[:, 2:]).all(axis=1))
        for row in np.flatnonzero(~is_box | _are_far_outside(boxes, sizes[owners, ::-1]))[:1].tolist():
            place = int(owners[row])
            fault = "lies far outside" if is_box[row] else "is no rectangle in"
            raise DataError(
                f"{self.describe(int(ids[place]))} has a box from ({boxes[row, 0]:g}, {boxes[row, 1]:g}) to "
                f"({boxes[row, 2]:g}, {boxes[row, 3]:g}), which {fault} {describe_image(place)}, an image of "
                f"{_size_text(sizes[place])}. Check the box format, and that the image was not resized."
            )


def _are_far_outside(boxes: Array, ends: Integers) -> Flags:
    low, high, slack = boxes[:, :2], boxes[:, 2:], ends * _FAR_SHARE + _FAR_PIXELS
    misses = (low > ends + _FAR_PIXELS) | (high < -_FAR_PIXELS)
    return np.asarray((misses | (low < -slack) | (high > ends + slack)).any(axis=1))


def _size_text(size: Integers | tuple[int, ...]) -> str:
    return f"height {size[0]} and width {size[1]}"
