"""Warnings and errors for files of arrays that hold more, or something else, than their names tell."""

from collections.abc import Sequence

import numpy as np

from imfeed.core.errors import DataError, warn
from imfeed.core.ndarrays import Array, as_text
from imfeed.data.split_names import split_of_folder, words
from imfeed.formats.arrays.npy_images import is_one_image
from imfeed.formats.arrays.saved_array import SavedArray
from imfeed.formats.arrays.stored_arrays import Part


def check_are_batches(images: Sequence[SavedArray], *, any_channels: bool) -> None:
    """For files without labels. A file for each sample would give its planes or its rows as grey images."""
    if len(images) > 1 and all(len(array.shape) == 3 and is_one_image(array.shape) for array in images):
        raise DataError(
            f"{images[0]} and {images[1]} seem to be one image each. Stack them, or use imfeed.from_sequence. "
            f'If each does hold {images[0].shape[0]} grey images, pass layout="NHW".'
        )
    shape = images[0].shape
    if any_channels and len(images) > 1 and len(shape) == 3 and min(shape[0], shape[2]) < shape[1]:
        raise DataError(
            f"{images[0]} has shape {shape}, which could be one image or {shape[0]} grey ones. For numbered .npy files "
            'of one image each, pass layout="NHWC" or "NCHW". For grey images, pass layout="NHW".'
        )
    if len(images) > 1 and len(shape) == 3 and shape[0] == shape[1] > shape[2]:
        warn(
            f"{images[0]} is read as {shape[0]} grey images of {shape[1]}×{shape[2]}. If it is one image with "
            f'{shape[2]} bands, pass bit_depth="native" and layout="NHWC". Otherwise, pass layout="NHW".'
        )


def doubt_columns(part: Part) -> None:
    """Warn of a column that looks like the splits, and of columns that could be the missing labels."""
    could_be_labels = []
    for name, values in part.columns.items():
        if not (levels := _levels(values)):
            continue
        if words(name) in (["split"], ["partition"]) or all(split_of_folder(level.lower()) for level in levels):
            warn(
                f"The array {name!r} beside {part.origin} holds {', '.join(levels[:4])}, but all images are read as "
                f"one split. Part them with subset and columns[{name!r}]."
            )
        elif len(levels) < len(values):
            could_be_labels.append(name)
    if could_be_labels and part.labels is None:
        warn(
            f"{part.origin} is read without labels, since no array beside it is named as labels are. If they are in "
            f"{' or '.join(map(repr, could_be_labels[:8]))}, pass label_key=, as in label_key={could_be_labels[0]!r}."
        )


def _levels(values: Array) -> list[str]:
    """The different whole numbers or names in a column, if there are several."""
    if values.dtype.kind not in "biuUS" or values.size != len(values):
        return []
    levels = np.unique(values)
    return as_text(levels).tolist() if len(levels) > 1 else []


def warn_of_unread(array: SavedArray) -> None:
    warn(
        f"{array} is not read, though it has a row for each image. If it holds the images or the labels, name it with "
        "image_key= or label_key=. Otherwise, name the images with image_key=, and add what you need with with_fields."
    )
