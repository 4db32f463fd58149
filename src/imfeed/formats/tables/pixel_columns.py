"""Tables with a column for each pixel: which columns those are, and the images that they make."""

import itertools
import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from imfeed.core.errors import DataError
from imfeed.core.ndarrays import Array, Integers, shape_text
from imfeed.data.conversion import as_nhwc, batch_layout, doubt_contrast
from imfeed.formats.arrays.flat_rows import square_shape
from imfeed.formats.arrays.stored_arrays import Part
from imfeed.formats.format import errors_from
from imfeed.formats.options import keys_in
from imfeed.formats.tables.delimited import plain
from imfeed.formats.tables.extracting import extracted
from imfeed.formats.tables.split_column import SPLIT_NAMES
from imfeed.formats.tables.table import LABEL_NAMES, Options, is_row_index
from imfeed.io.storage.derived import Kept, Metadata

FEWEST_PIXELS = 4

_NUMBERED = re.compile(r"(\D*)(\d{1,9})(?:([x_,])(\d{1,9}))?")
_BYTES_IN_A_CHUNK = 1 << 24


class PixelColumns(NamedTuple):
    places: list[int]
    """In the order of the pixels."""
    sides: tuple[int, ...] | None
    """Height and width, where the names give them, as `28x28` does."""
    is_certain: bool
    """Whether the names speak of pixels. Those such as `V1` or `17` may number a label as well."""
    gap: str | None
    """What is wrong with the numbering."""

    @property
    def is_settled(self) -> bool:
        """Whether no other column may stand in for one of these."""
        return self.is_certain or not self.gap


def pixel_columns(names: Sequence[str]) -> PixelColumns | None:
    """The columns that differ only in a number, if they are most of the columns."""
    families: dict[tuple[str, str], list[tuple[tuple[int, ...], int]]] = {}
    for place, name in enumerate(names):
        if match := _NUMBERED.fullmatch(name.strip().lower()):
            numbers = tuple(int(number) for number in match.group(2, 4) if number)
            families.setdefault((match[1], match[3] or ""), []).append((numbers, place))
    if not families:
        return None
    (prefix, joint), members = max(families.items(), key=lambda family: len(family[1]))
    if len(members) < FEWEST_PIXELS or 2 * len(members) < len(names):
        return None
    numbered, places = zip(*sorted(members), strict=True)
    ranges = [range(min(*axis, 1), max(axis) + 1) for axis in zip(*numbered, strict=True)]
    gap = None
    due = itertools.product(*(axis[: len(members) + 1] for axis in ranges))
    for found, wanted in itertools.zip_longest(numbered, due):
        if found != wanted:
            twice = wanted is None or (found is not None and found < wanted)
            name = prefix + joint.join(map(str, found if twice else wanted))
            gap = f"has the column {name!r} twice" if twice else f"lacks the column {name!r}"
            break
    sides = tuple(map(len, ranges)) if joint else None
    return PixelColumns(list(places), sides, joint == "x" or "pix" in prefix or "px" in prefix, gap)


def counted_pixel_columns(names: Sequence[str], numeric: Iterable[int], options: Options) -> PixelColumns | None:
    """The numeric columns of any names, if they are as many as `shape` needs once the label and the like are gone."""
    others = {*LABEL_NAMES, *SPLIT_NAMES, "id", "imageid", "y", *map(plain, keys_in(options.label_key))}
    places = [at for at in numeric if plain(names[at]) not in others and not is_row_index(names[at])]
    if not (options.shape and fits(len(places), options.shape)):
        return None
    initials = "".join(names[at][0].lower() for at in places)
    if options.layout is None and initials == "".join(letter * (len(places) // 3) for letter in "rgb"):
        places = np.reshape(places, (3, -1)).T.ravel().tolist()  # the names say that all red values come first
    return PixelColumns(places, None, True, None)


def fits(count: int, shape: tuple[int, ...] | None) -> bool:
    """Whether so many values make an image: of this shape, or else a square one, grey or RGB."""
    if shape:
        return count in ([math.prod(shape)] if len(shape) == 3 else [math.prod(shape) * each for each in (1, 3, 4)])
    return count > 0 and square_shape(count) is not None


def pixels_name(options: Options) -> str:
    """In the cache, where the two readings must not evict each other."""
    return "native pixels" if options.is_native else "pixels"


def pixel_part(
    path: Path,
    version: object,
    pixels: Kept,
    sides: tuple[int, ...] | None,
    options: Options,
    split: str,
    rows: Integers | None,
) -> Part:
    """The images in what `write_pixels` has written."""
    count, *stored = pixels.metadata["shape"]
    dtype, store = np.dtype(pixels.metadata.get("dtype", "uint8")), pixels.store
    images = pixels.content[: count * math.prod(stored) * dtype.itemsize].view(dtype).reshape(count, *stored)
    doubt_contrast(path, map(np.array, pixels.metadata.get("rounded", ())))
    if not count:
        return Part(str(path), images, None)
    if rows is not None:

        def copy(file: BinaryIO) -> Metadata:
            step = max(_BYTES_IN_A_CHUNK // images[0].size, 1)
            for start in range(0, len(rows), step):
                file.write(images[rows[start : start + step]].data)
            return {}

        store, content, _ = extracted(path, version, f"{pixels_name(options)} of {split}", options, copy)
        images = content.view(dtype).reshape(len(rows), *stored)
    return Part(str(path), as_images(path, images, sides, options), None, store)


def as_images(path: Path, images: Array, sides: tuple[int, ...] | None, options: Options) -> Array:
    """An N×H×W×C view of pixels that may lie in flat rows."""
    layout, stored = options.layout, images.shape[1:]
    if len(stored) == 1:
        height, width, channels = _shape(path, stored[0], options.shape or sides)
        layout = "NCHW" if layout == "NCHW" else "NHWC"
        images = images.reshape(-1, *((channels, height, width) if layout == "NCHW" else (height, width, channels)))
    with errors_from(path):
        images = as_nhwc(images, batch_layout(images.shape, layout, any_channels=options.is_native))
    if options.shape and images.shape[1 : 1 + len(options.shape)] != options.shape:
        raise DataError(f"{path} holds images of {shape_text(images.shape[1:])}, not shape={options.shape}.")
    if options.channels not in (None, images.shape[3]):
        raise DataError(f"{path} holds pixels with {images.shape[3]} channels. channels= is for image files only.")
    return images


def _shape(path: Path, count: int, shape: tuple[int, ...] | None) -> tuple[int, int, int]:
    if shape and fits(count, shape):
        return shape[0], shape[1], count // (shape[0] * shape[1])
    if shape:
        raise DataError(
            f"{path} has {count:,} pixel values in a row, which is not {shape_text(shape)}. "
            "Fix shape=. If one of them is the label, name it with label_key=."
        )
    if (side := math.isqrt(count)) ** 2 == count:
        return side, side, 1
    if fits(count, None):
        side = math.isqrt(count // 3)
        raise DataError(
            f"{path} has {count:,} pixel values in a row, and does not say how they are ordered. For RGB, pass "
            f'shape=({side}, {side}, 3), with layout="NCHW" if all red values come first, as in CIFAR.'
        )
    raise DataError(
        f"{path} has {count:,} pixel values in a row, which make no square. "
        "If one is a label, name it with label_key=. Otherwise, unless a column is lost, pass shape=(H, W, C)."
    )
