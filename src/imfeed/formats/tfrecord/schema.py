"""Which features hold the image, its shape, the label and further columns, judged from a file's first valid record."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from imfeed.core.arguments import one_of, suggestion
from imfeed.core.errors import DataError
from imfeed.data.bit_depth import DEFAULT_WHITES, BitDepth
from imfeed.data.pixel_options import PixelOptions
from imfeed.formats.tfrecord.example import Feature

PACKED_VERSION = 3
"""The newest layout. Version 2 adds tags and values, and 3 deep pixels. A file gets the lowest that can hold it."""
DTYPE_KEY, WHITE_KEY = "imfeed/dtype", "imfeed/white"
LABEL_TYPE_KEY, LABEL_SHAPE_KEY = "imfeed/label_type", "imfeed/label_shape"
VERSION_KEY, ENCODING_KEY, CLASSES_KEY, COLUMNS_KEY = (
    f"imfeed/{name}" for name in ("version", "encoding", "classes", "columns")
)

_IMAGE_KEYS = ("img", "image", "image/encoded", "image_raw", "img_raw", "image_bytes", "data", "pixels", "images", "x")
_LABEL_KEYS = ("label", "image/class/label", "labels", "class", "target", "y")
_SHAPE_KEYS = ("shape", "image/shape", "image_shape", "img_shape")
_SIDE_KEYS = (
    ("height", "image/height", "rows", "img_height", "image_height"),
    ("width", "image/width", "cols", "img_width", "image_width"),
    ("depth", "channels", "image/channels", "image/depth", "channel"),
)
_MOST_COLUMN_VALUES = 64
_LEAST_IMAGE_BYTES = 64


@dataclass(frozen=True)
class Schema:
    image: str
    label: str | None
    shape: str | None
    sides: tuple[str | None, ...]
    """The keys of height, width and channels."""
    columns: Mapping[str, tuple[str, tuple[int, ...]]]
    """For each further key, the dtype and shape of one record's value."""
    widths: Mapping[str, int]
    """Every key that is read, with how many of its numbers the index keeps."""
    holds_numbers: bool
    """Whether pixels are a list of numbers, and not one string of bytes."""
    encoding: str | None = None
    classes: tuple[str, ...] | None = None
    possible_labels: tuple[str, ...] = ()
    """Where there is no label, the keys under which a later record may have one."""
    label_form: tuple[str, tuple[int, ...]] | None = None
    """For packed tags or values, the label type and the shape of one label."""
    bit_depth: BitDepth | None = None
    """For packed deep pixels."""

    def with_label(self, key: str, width: int) -> "Schema":
        return replace(self, label=key, widths={**self.widths, key: width}, possible_labels=())


def no_such_feature(path: Path, first: Mapping[str, Feature], option: str, key: str) -> DataError:
    return DataError(
        f"{path} has no feature {key!r} for {option}=. Its records hold {_listed(first)}.{suggestion(key, first)}"
    )


def schema_of(path: Path, first: Mapping[str, Feature], image_key: str | None, label_key: str | None) -> Schema:
    if image_key is not None and image_key not in first:
        raise no_such_feature(path, first, "image_key", image_key)
    image = _image_key(path, first) if image_key is None else image_key
    others = {key: values for key, values in first.items() if key != image}
    if label_key == image:
        raise ValueError(f"{image!r} cannot be the key of both the images and the labels.")
    usual = _LABEL_KEYS[:1] if VERSION_KEY in first else _LABEL_KEYS  # in a packed file, the others are columns
    wanted = usual if label_key is None else (label_key,)
    label = label_key if label_key in first else next((key for key in wanted if len(others.get(key, ()))), None)
    numbers = {key: values for key, values in others.items() if isinstance(values, np.ndarray) and key != label}
    counts = {key: len(values) for key, values in numbers.items() if values.dtype.kind == "i"}
    encoding, classes, columns, form, depth = _packed_metadata(path, first) if VERSION_KEY in first else _Packed()
    if form and label != "label":
        classes, form = None, None
    shape = next((key for key in _SHAPE_KEYS if counts.get(key) in (2, 3)), None)
    sides = tuple(next((key for key in keys if counts.get(key) == 1 and not encoding), None) for keys in _SIDE_KEYS)
    if columns is None:
        columns = {
            key: (values.dtype.name, () if len(values) == 1 else values.shape)
            for key, values in numbers.items()
            if 0 < len(values) <= _MOST_COLUMN_VALUES and key not in (shape, *sides, VERSION_KEY, LABEL_SHAPE_KEY)
        }
    columns = {key: columns[key] for key in sorted(columns) if key in numbers}
    widths = {image: 0} | {key: max(len(first[key]), 1) for key in (label, shape, *sides, *columns) if key is not None}
    holds_numbers = not isinstance(first[image], list)
    possible = () if label else tuple(key for key in wanted if key not in widths)
    return Schema(image, label, shape, sides, columns, widths, holds_numbers, encoding, classes, possible, form, depth)


def joined(schema: Schema, other: Schema, *, any_label: bool) -> Schema:
    """With the labels and classes that only a later file has. Raises ValueError with a difference between the two."""
    if schema.classes and other.classes and schema.classes != other.classes:
        raise ValueError(f"their classes differ (from {schema.classes[:3]} and from {other.classes[:3]} on)")
    if schema.encoding and other.encoding and (schema.encoding == "raw") != (other.encoding == "raw"):
        raise ValueError(f"one is packed as {schema.encoding} and the other as {other.encoding}")
    if schema.bit_depth != other.bit_depth:
        raise ValueError("their pixels differ in type or in white")
    for key, form in schema.columns.items():
        if schema.encoding and other.columns.get(key, form) != form:
            raise ValueError(f"their column {key!r} differs in type or shape")
    if schema.label and other.label and schema.label_form != other.label_form:
        raise ValueError("their labels differ in type or shape")
    if any_label and other.label and other.label != schema.label:
        if schema.label:
            raise ValueError(f"their labels are under {schema.label!r} and under {other.label!r}")
        schema = schema.with_label(other.label, other.widths[other.label])
    return replace(schema, classes=schema.classes or other.classes, label_form=schema.label_form or other.label_form)


def _image_key(path: Path, first: Mapping[str, Feature]) -> str:
    def is_one_string(values: Feature) -> bool:
        return isinstance(values, list) and len(values) == 1

    for key in _IMAGE_KEYS:
        values = first.get(key, [])
        if is_one_string(values) or (isinstance(values, np.ndarray) and len(values) > 1):
            return key
    sizes = {key: len(values[0] if is_one_string(values) else values) for key, values in first.items()}
    large = [key for key, size in sizes.items() if size >= _LEAST_IMAGE_BYTES]
    if len(large) == 1:
        return large[0]
    found = f"several features that could be images ({', '.join(sorted(large))})" if large else "no images"
    raise DataError(f"{path} holds {found}: its records have {_listed(first)}. To choose a feature, pass image_key=.")


def _listed(first: Mapping[str, Feature]) -> str:
    return ", ".join(sorted(first)[:30]) + ", ..." * (len(first) > 30) or "no features"


class _Packed(NamedTuple):
    """What `imfeed.pack` has written about a file."""

    encoding: str | None = None
    classes: tuple[str, ...] | None = None
    columns: dict[str, tuple[str, tuple[int, ...]]] | None = None
    label_form: tuple[str, tuple[int, ...]] | None = None
    bit_depth: BitDepth | None = None


def _packed_metadata(path: Path, first: Mapping[str, Feature]) -> _Packed:
    try:
        (version,) = map(int, first[VERSION_KEY])
        if version > PACKED_VERSION:
            raise DataError(
                f"{path} was packed in version {version} of imfeed's layout, and this release reads up to "
                f"{PACKED_VERSION}. Run: pip install --upgrade imfeed"
            )
        classes = tuple(name.decode() for name in first.get(CLASSES_KEY, ())) or None
        columns = None
        if COLUMNS_KEY in first:
            columns = {}
            for key, column in json.loads(first[COLUMNS_KEY][0]).items():
                dtype = np.dtype(column["dtype"])
                if dtype.kind not in "buif":
                    raise TypeError(f"a column of {dtype}")
                columns[key] = dtype.name, np.reshape(first[key], column["shape"]).shape
        form, depth = None, None
        if version == 2 or (version > 2 and LABEL_TYPE_KEY in first):
            label_type = one_of("label_type", first[LABEL_TYPE_KEY][0].decode(), ("tags", "value"))
            form = label_type, np.reshape(first["label"], list(map(int, first[LABEL_SHAPE_KEY]))).shape
        if version > 2:
            white = float(first[WHITE_KEY][0].decode())
            PixelOptions.of(white=white)  # which checks it
            depth = BitDepth(one_of("dtype", first[DTYPE_KEY][0].decode(), tuple(DEFAULT_WHITES)), white)
        return _Packed(first[ENCODING_KEY][0].decode(), classes, columns, form, depth)
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError, SyntaxError) as error:
        raise DataError(f"{path} has imfeed/ features that imfeed did not write ({error!r}). Pack it again.") from None
