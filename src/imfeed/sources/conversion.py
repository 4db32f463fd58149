"""From arrays as people hold them to 8-bit N×H×W×C pixels and int64 labels, losing nothing in silence."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from imfeed.arguments import one_of
from imfeed.arrays import CHANNEL_COUNTS, Array, Bytes, Integers, as_text, to_numpy
from imfeed.sources.base import NO_LABEL, Annotations

_CHUNK_VALUES = 1 << 21
_LEVEL_TOLERANCE = 1e-3
_HALF_LEVEL_TOLERANCE = 0.13  # float16 and bfloat16 cannot hold k/255 more closely


def batch_layout(shape: tuple[int, ...], layout: str | None, *, channels_first: bool = False) -> str:
    """The given layout, checked against the shape, or else the one that the shape implies."""
    if len(shape) not in (3, 4):
        hint = " Reshape flat rows first, as in images.reshape(-1, 28, 28)." if len(shape) == 2 else ""
        raise ValueError(f"The images have shape {shape}, but must be N×H×W, N×H×W×C or N×C×H×W.{hint}")
    if layout is not None:
        one_of("layout", layout, ("NHW", "NHWC", "NCHW"))
    if len(shape) == 3:
        layout = "NHW"
    elif layout is None:
        first = shape[3] not in CHANNEL_COUNTS or (channels_first and shape[1] in CHANNEL_COUNTS)
        layout = "NCHW" if first else "NHWC"
    if len(layout) != len(shape) or (layout != "NHW" and shape[layout.index("C")] not in CHANNEL_COUNTS):
        raise ValueError(
            f"The images have shape {shape}, which is not {layout} with 1, 3 or 4 channels. "
            "Volumes and other channel counts are not supported."
        )
    if 0 in shape[1:]:
        raise ValueError(f"The images have shape {shape}, so they hold no pixels.")
    return layout


def as_nhwc(images: Array, layout: str) -> Array:
    return images[..., np.newaxis] if layout == "NHW" else images.transpose(0, 2, 3, 1) if layout == "NCHW" else images


def white_level(parts: Iterable[Array]) -> int:
    """The value that means white in these pixels: 1 or 255."""
    high, floating = 0.0, False
    for part in parts:
        if part.dtype.kind not in "buif" and "float" not in part.dtype.name:
            raise TypeError(
                f"Pixels must be numbers, but are {part.dtype}. For images of different sizes, use from_sequence."
            )
        if part.dtype == np.bool_:
            return 1
        floating = part.dtype.kind not in "ui"
        if not np.isfinite(part).all():
            raise ValueError("The pixels hold NaN or infinity.")
        high = max(high, float(part.max()))
    # A value a little above 1 is overshoot on 0..1, not a very dark image on 0..255.
    return 1 if floating and high < 2 else 255


def to_eight_bit(images: Array, *, quantize: bool, white: int | None = None) -> Bytes:
    if images.dtype == np.uint8:
        return images
    white = white or white_level(chunk for _, chunk in _chunks(images))
    result = np.empty_like(images, np.uint8, subok=False)
    tolerance = _HALF_LEVEL_TOLERANCE if images.dtype.itemsize == 2 else _LEVEL_TOLERANCE
    for part, chunk in _chunks(images):
        with np.errstate(over="ignore", invalid="ignore"):  # such values are refused next
            scaled = chunk.astype(np.float64 if chunk.dtype.itemsize > 4 else np.float32) * (255 // white)
            levels = np.rint(scaled)
        if not (levels.min() >= 0 and levels.max() <= 255):
            raise ValueError(
                f"The pixels run from {images.min():g} to {images.max():g}, but must be on 0..1 or 0..255. "
                "Give them as they were before any normalisation, or scale and clip them first."
            )
        if not quantize and np.abs(scaled - levels).max() > tolerance:
            raise ValueError(
                f"The pixels are {images.dtype} values on 0..{white} that are not exact 8-bit levels. "
                "Pass quantize=True to round them."
            )
        result[part] = levels
    return result


def _chunks(images: Array) -> Iterator[tuple[slice, Array]]:
    step = max(1, _CHUNK_VALUES * len(images) // max(images.size, 1))
    for start in range(0, len(images), step):
        yield slice(start, start + step), images[start : start + step]


def class_names(classes: Iterable[object] | None) -> tuple[str, ...] | None:
    if isinstance(classes, str):
        raise TypeError(f"classes must be a list of names, but is the string {classes!r}.")
    if isinstance(classes, set | frozenset | Mapping):
        raise TypeError(
            f"classes must be a list of names in the order of their labels, but is a {type(classes).__name__}."
        )
    return None if classes is None else tuple(map(str, classes))


def annotate(count: int, labels: Any, classes: Iterable[object] | None = None) -> Annotations:
    """Labels may be whole numbers, one-hot rows or class names. Other rows become the column `targets`."""
    names = class_names(classes)
    if labels is None:
        return Annotations(classes=names)
    values = to_numpy(labels)
    if values.ndim == 0 or len(values) != count:
        raise ValueError(
            f"There are {count} images, but labels of shape {values.shape}. Give one label for each image."
        )
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim > 1:
        if not (values.ndim == 2 and values.size and np.isin(values, (0, 1)).all() and (values.sum(axis=1) == 1).all()):
            return Annotations(classes=names, columns={"targets": values.copy()})
        values = values.argmax(axis=1)
    if values.dtype.kind in "US" or (values.dtype == object and all(isinstance(value, str) for value in values)):
        return _from_names(as_text(values), names)
    return Annotations(_class_numbers(values, names), names)


def _from_names(values: Array, names: tuple[str, ...] | None) -> Annotations:
    found, inverse = np.unique(values, return_inverse=True)
    names = names or tuple(found.tolist())
    numbers = {name: number for number, name in enumerate(names)}
    if unknown := [name for name in found.tolist() if name not in numbers]:
        raise ValueError(f"The label {unknown[0]!r} is not among the classes.")
    return Annotations(np.array([numbers[name] for name in found.tolist()], np.int64)[inverse], names)


def _class_numbers(values: Array, names: tuple[str, ...] | None) -> Integers:
    if values.dtype.kind not in "buif":
        raise TypeError(f"Labels must be whole numbers or class names, but are {values.dtype}.")
    limit = 2**53 if names is None else len(names)
    with np.errstate(all="ignore"):
        wrong = ~((values >= NO_LABEL) & (values < limit) & (values == np.floor(values.astype(np.float64))))
    if wrong.any():
        sample = int(wrong.argmax())
        allowed = "whole numbers from 0" if names is None else f"on 0..{limit - 1} for {limit} classes"
        raise ValueError(
            f"Sample {sample} has the label {values[sample]}, but labels must be {allowed}, or -1 for none."
        )
    return values.astype(np.int64)
