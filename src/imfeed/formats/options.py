"""Checks on the options that several formats have."""

from typing import Any

from imfeed.core.arguments import as_tuple, whole_number
from imfeed.core.ndarrays import CHANNEL_COUNTS

MOST_SIDE = 1 << 24  # so that a record's own numbers cannot overflow when they are multiplied
_TO_THE_LOADER = "Transforms go to the loader: imfeed.Loader(dataset, batch_size, transforms=[...])."
MISPLACED_OPTIONS = {
    "train": 'Write the name of the split, as in imfeed.load(source, "train") or imfeed.load(source, "test").',
    "transform": _TO_THE_LOADER,
    "transforms": _TO_THE_LOADER,
    "target_transform": f"{_TO_THE_LOADER} To change the labels, use dataset.with_fields(label=...).",
}
"""What torchvision's data sets take, and what to write in its place."""


def checked_shape(shape: Any) -> tuple[int, ...]:
    sides = tuple(whole_number("Each side of shape", side, 1) for side in as_tuple(shape))
    if len(sides) not in (2, 3) or (len(sides) == 3 and sides[2] not in CHANNEL_COUNTS) or max(sides) > MOST_SIDE:
        raise ValueError(f"shape must be (height, width, channels) with 1, 3 or 4 channels, but is {shape!r}.")
    return sides


def check_keys(image_key: object, label_key: object, named: str) -> None:
    """`named` is what a key is the name of in this format."""
    for option, key in (("image_key", image_key), ("label_key", label_key)):
        if not (key is None or isinstance(key, str)):
            raise TypeError(f"{option} must be the name of {named}, but is {key!r}.")
