"""Checks on the options that several formats have."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

from imfeed.core.arguments import as_tuple, whole_number
from imfeed.core.errors import DataError
from imfeed.core.ndarrays import CHANNEL_COUNTS, Integers, shape_text

LabelKey: TypeAlias = str | Sequence[str] | None

MOST_SIDE = 1 << 24  # so that a record's own numbers cannot overflow when they are multiplied
MOST_CHANNELS = 1 << 14
_TO_THE_LOADER = "Transforms go to the loader: imfeed.Loader(dataset, batch_size, transforms=[...])."
MISPLACED_OPTIONS = {
    "train": 'Write the name of the split, as in imfeed.load(source, "train") or imfeed.load(source, "test").',
    "transform": _TO_THE_LOADER,
    "transforms": _TO_THE_LOADER,
    "target_transform": f"{_TO_THE_LOADER} To change the labels, use dataset.with_fields(label=...).",
}
"""What torchvision's data sets take, and what to write in its place."""


def checked_shape(shape: Any, *, any_channels: bool = False) -> tuple[int, ...]:
    sides = tuple(whole_number("Each side of shape", side, 1) for side in as_tuple(shape))
    counts = range(1, MOST_CHANNELS + 1) if any_channels else CHANNEL_COUNTS
    if len(sides) not in (2, 3) or (len(sides) == 3 and sides[2] not in counts) or max(sides) > MOST_SIDE:
        allowed = f"up to {MOST_CHANNELS:,}" if any_channels else "1, 3 or 4"
        advice = ' For other counts, pass bit_depth="native".' * (len(sides) == 3 and not any_channels)
        raise ValueError(f"shape must be (height, width, channels) with {allowed} channels, but is {shape!r}.{advice}")
    return sides


def check_encoded_sizes(sizes: Integers, shape: tuple[int, ...], path: Path) -> None:
    """`sizes` are those of a few of the images in a file, with zeros for any that cannot be read."""
    for size in sizes.tolist():
        if any(size) and tuple(size) != shape[:2]:
            raise DataError(
                f"{path} holds encoded images of {shape_text(size)}, which is not shape={shape}. "
                "Leave that out, and use transforms.Resize to change their size."
            )


def checked_keys(image_key: object, label_key: object, named: str) -> str | tuple[str, ...] | None:
    """Returns `label_key`, as a tuple if it is a list. `named` is what a key is the name of in this format."""
    if not (image_key is None or isinstance(image_key, str)):
        raise TypeError(f"image_key must be the name of {named}, but is {image_key!r}.")
    if label_key is None or isinstance(label_key, str):
        return label_key
    keys = as_tuple(label_key)
    if not (keys and all(isinstance(key, str) for key in keys)):
        raise TypeError(f"label_key must be the name of {named}, or a list of names, but is {label_key!r}.")
    if len(set(keys)) < len(keys):
        raise ValueError(f"label_key lists {max(keys, key=keys.count)!r} twice.")
    return keys


def label_type_for(label_key: LabelKey, label_type: str | None) -> str | None:
    """A list of keys gives tags, unless another type is asked for."""
    return "tags" if label_type is None and not isinstance(label_key, str | None) else label_type


def keys_in(label_key: LabelKey) -> tuple[str, ...]:
    return () if label_key is None else as_tuple(label_key)
