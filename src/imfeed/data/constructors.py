"""Data sets from what is already in Python."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from imfeed.core.arguments import flag, one_of, with_hints
from imfeed.core.ndarrays import to_numpy
from imfeed.data.added_fields import label_annotations
from imfeed.data.conversion import image_batch
from imfeed.data.dataset import Dataset, assembled
from imfeed.data.field import Fields
from imfeed.data.pixel_options import PixelOptions
from imfeed.data.sources.native_arrays import array_source
from imfeed.data.sources.sequence import SequenceSource
from imfeed.data.sources.source_reader import Reader

_HINTS = {
    **dict.fromkeys(
        ("transform", "transforms"), "A data set holds none: write imfeed.Loader(dataset, transforms=[...])."
    ),
    "target_transform": "Change the labels with dataset.with_fields(label=...).",
}


@with_hints(_HINTS)
def from_arrays(
    images: Any,
    labels: Any = None,
    *,
    classes: Iterable[str] | None = None,
    layout: str | None = None,
    quantize: bool = False,
    label_type: str | None = None,
    bit_depth: str | int | None = None,
    white: float | None = None,
    bands: Iterable[int] | None = None,
    nan: float | None = None,
) -> Dataset:
    """Wrap NumPy arrays or torch tensors. uint8 and deep images are not copied, so leave them unchanged from then on.

    Args:
        images: N×H×W, N×H×W×C or N×C×H×W. Floats must be exact 8-bit levels, on 0..1 or 0..255.
        labels: Whole numbers, one-hot rows or class names, or else the tags or values that `label_type` announces.
        classes: The class names, by label.
        layout: `NHWC` or `NCHW`. By default NHWC whenever the last axis is 1, 3 or 4 long.
        quantize: Round floats that are not exact 8-bit levels.
        label_type: `class`, `tags` or `value`.
        bit_depth: `native` keeps uint16, int16 and float32 values and any number of channels. It needs `layout` unless
            an end axis is 1, 3 or 4 long.
        white: The stored level that becomes 1. By default 65535, 32767 or 1.0, by type.
        bands: The channels to keep, in order.
        nan: What NaN and infinity become, in stored units. Otherwise a sample that has any is refused when it is read.

    >>> import numpy as np
    >>> from_arrays(np.zeros((5, 3, 8, 6), np.uint8), [0, 1, 0, 1, 1], classes=["cat", "dog"])
    <imfeed.Dataset: 5 images of 8×6×3, 2 classes>
    """
    if isinstance(images, list | tuple) and len({np.shape(image) for image in images}) > 1:
        raise ValueError("The images differ in size, so they make no single array. Use imfeed.from_sequence.")
    options = PixelOptions.of(bit_depth, white, bands, nan)
    options.check_quantize(quantize)
    is_listed = options.is_native and isinstance(images, list | tuple)
    if is_listed and len(types := {to_numpy(image).dtype.name for image in images}) > 1:
        raise ValueError(f"The images are {' and '.join(sorted(types))}, whose whites differ. Give all one type.")
    pixels = image_batch(to_numpy(images), layout, options, quantize=flag("quantize", quantize), name="the array")
    source = array_source([pixels], ["the array"], label_annotations(len(pixels), labels, classes, label_type), options)
    options.check_used(source.dtype, source.channels)
    return Dataset(source)


@with_hints(_HINTS)
def from_sequence(
    obj: Any,
    *,
    quantize: bool = False,
    thread_safe: bool = False,
    classes: Iterable[str] | None = None,
    label_type: str | None = None,
    layout: str | None = None,
    bit_depth: str | int | None = None,
    white: float | None = None,
    bands: Iterable[int] | None = None,
    nan: float | None = None,
) -> Dataset:
    """Wrap anything with `len` and `[i]`, such as a torchvision data set without transforms.

    Args:
        obj: Each item is an image, a pair `(image, label)`, or a dict with `image`, `label` and further fields. Images
            may be Pillow images, arrays or tensors, of any sizes. An item must be the same at every read.
        quantize: Round floats that are not exact 8-bit levels.
        thread_safe: Let several threads read items at once. Otherwise they take turns.
        classes: The class names, by label. By default, those of `obj.classes`.
        label_type: `class`, `tags` or `value`. With it, every item is read once now, and labels may also be names.
        layout: `HWC` or `CHW`, for arrays and tensors. `NHWC` and `NCHW` mean the same.
        bit_depth: As in `from_arrays`. All images must then have one type.
        white: As in `from_arrays`.
        bands: As in `from_arrays`.
        nan: As in `from_arrays`.
    """
    if not (hasattr(obj, "__len__") and hasattr(obj, "__getitem__")) or isinstance(obj, str):
        raise TypeError(f"from_sequence needs an object with len and [i], but got a {type(obj).__name__}.")
    if layout is not None:
        layout = "N" + one_of("layout", layout, ("HWC", "CHW", "NHWC", "NCHW")).removeprefix("N")
    options = PixelOptions.of(bit_depth, white, bands, nan)
    rounds, is_safe = flag("quantize", quantize), flag("thread_safe", thread_safe)
    source = SequenceSource(obj, classes, label_type, layout, options, quantize=rounds, thread_safe=is_safe)
    options.check_used(source.dtype, source.channels)
    return Dataset(source)


def concat(datasets: Iterable[Dataset]) -> Dataset:
    """Join data sets end to end. Channels, type, white and class names must agree. Columns that all have are kept."""
    parts = [datasets] if isinstance(datasets, Dataset) else list(datasets)
    if not parts:
        raise ValueError("concat needs at least one data set.")
    for part in parts:
        if not isinstance(part, Dataset):
            hint = " For all splits, pass data.values()." if isinstance(part, str) else ""
            raise TypeError(f"concat takes imfeed data sets, but got a {type(part).__name__}.{hint}")
    starts = np.cumsum([0, *(len(part._reader) for part in parts)])
    ids = np.concatenate([part._ids + start for part, start in zip(parts, starts, strict=False)])
    reader = Reader.joined([part._reader for part in parts])
    return assembled(reader, Fields.joined([part._fields for part in parts]), ids)
