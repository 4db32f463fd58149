"""A source over the user's own object with `len` and `[i]`."""

import os
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any

import numpy as np

from imfeed.core.arguments import USE_FROM_TABLE, is_table
from imfeed.core.errors import DataError, warn
from imfeed.core.ndarrays import Array, Integers, is_tensor, spread, to_numpy
from imfeed.core.progress import progress
from imfeed.data.annotations import NO_LABEL, Annotations
from imfeed.data.columns import ComputedColumn
from imfeed.data.conversion import KEEP_THEM, as_nhwc, batch_layout
from imfeed.data.field import Field, Fields
from imfeed.data.labels import annotate, class_names
from imfeed.data.labels.raw_labels import plain_cell
from imfeed.data.pixel_options import PixelOptions
from imfeed.data.pixels import Pixels
from imfeed.data.sources.dict_rows import DictRows
from imfeed.data.sources.image_conversion import ImageConversion
from imfeed.data.sources.source import Source

_PROBES = 16


class SequenceSource(Source):
    """Labels come only from `[i]`: an attribute such as `targets` may not match what it returns."""

    def __init__(
        self,
        items: Any,
        classes: Iterable[str] | None,
        label_type: str | None,
        layout: str | None,
        options: PixelOptions,
        *,
        quantize: bool,
        thread_safe: bool,
    ) -> None:
        self._items, self._layout, self._thread_safe = items, layout, thread_safe
        self.pixel_options, self.white = options, options.white
        self._was_read = np.zeros(len(items), bool)
        self._locks: dict[int, threading.Lock] = {}
        names = getattr(items, "classes", None) if classes is None and label_type != "value" else None
        named = isinstance(names, list | tuple) and names and all(isinstance(name, str) for name in names)
        super().__init__(Annotations(classes=class_names(names if named else classes)))
        samples = spread(len(self), _PROBES).tolist()
        self._rows: DictRows | None = None
        if samples and isinstance(first := self._fetch(0), Mapping):
            rows = [first, *(row for row in map(self._fetch, samples[1:]) if isinstance(row, Mapping))]
            with self._unusable(0):
                self._rows = DictRows(rows, label_type)
            if label_type is None and any(isinstance(row.get(self._rows.label_key), str) for row in rows):
                label_type = "class"
        self._values = {key: np.empty(len(self), object) for key in (self._rows.forms if self._rows else ())}
        # Names and tags are numbered from all labels together, so they are kept as they come.
        self._labels: Array = np.empty(len(self), object if label_type else np.int64)
        probes = list(map(self._item, samples))
        # 8-bit items say nothing about the scale of the others.
        wide = [probe for probe in probes if probe.dtype != np.uint8]
        self._conversion = ImageConversion(probes, wide, options, quantize=quantize, name=f"the {type(items).__name__}")
        if probes:
            self.read(spread(len(self), 1))
        if label_type:
            labels = self._labels_of(np.arange(len(self))).tolist()
            given = None if all(label is None for label in labels) else labels
            self.annotations = annotate(len(self), given, self.annotations.classes, label_type)

    def __len__(self) -> int:
        return len(self._was_read)

    @property
    def channels(self) -> int:
        return self._conversion.channels

    @property
    def channels_before_bands(self) -> int:
        return self._conversion.stored_channels

    @property
    def dtype(self) -> np.dtype[np.generic]:
        return self._conversion.dtype

    def read(self, ids: Integers, regions: Integers | None = None) -> Pixels:
        return Pixels.of_images([self._image(sample) for sample in ids.tolist()])

    def fields(self) -> Fields:
        fields = super().fields()
        if self._labels.dtype != object:
            fields = Fields(Field.of(ComputedColumn(len(self), self._labels_of), "class", self.annotations.classes), {})
        columns = {key: Field.of(ComputedColumn(len(self), partial(self._values_of, key))) for key in self._values}
        return Fields(fields.label, {**fields.columns, **columns})

    def _labels_of(self, ids: Integers) -> Array:
        self._read_once(ids)
        return self._labels[ids]

    def _values_of(self, key: str, ids: Integers) -> Array:
        assert self._rows
        self._read_once(ids)
        form = self._rows.forms[key]
        return np.array(self._values[key][ids].tolist(), form.dtype).reshape(len(ids), *form.shape[1:])

    def _read_once(self, ids: Integers) -> None:
        if unread := ids[~self._was_read[ids]].tolist():
            with progress("Reading labels", len(unread)) as advance:
                for sample in unread:
                    self._item(sample)
                    advance(1)

    def describe(self, sample: int) -> str:
        return f"item {sample} of the {type(self._items).__name__}"

    @property
    def _advice(self) -> str:
        return f" {USE_FROM_TABLE}" if is_table(self._items) else ""

    def _turn(self) -> AbstractContextManager[object]:
        """One reader at a time, since the object may seek in a shared file. A forked child gets a fresh lock."""
        return nullcontext() if self._thread_safe else self._locks.setdefault(os.getpid(), threading.Lock())

    def _fetch(self, sample: int) -> Any:
        try:
            return self._items[sample]
        except Exception as error:
            error.add_note(f"imfeed was reading {self.describe(sample)}.{self._advice}")
            raise

    @contextmanager
    def _unusable(self, sample: int) -> Iterator[None]:
        try:
            yield
        except (TypeError, ValueError) as error:
            raise DataError(
                f"{self.describe(sample)} is not an (image, label) pair or a dict that can be used. "
                f"{error}{self._advice}"
            ) from error

    def _item(self, sample: int) -> Array:
        """Read a sample's H×W×C pixels, of any dtype, and keep its other values."""
        with self._turn():
            item = self._fetch(sample)
            with self._unusable(sample):
                if self._rows and isinstance(item, Mapping):
                    image, label = item.get(self._rows.image_key), item.get(self._rows.label_key)
                    for key, values in self._values.items():
                        values[sample] = self._rows.value(key, item.get(key))
                elif self._rows:
                    raise TypeError(f"It is a {type(item).__name__}, but item 0 is a dict.")
                else:
                    image, label = item if isinstance(item, tuple | list) else (item, None)
                is_raw = self._labels.dtype == object
                self._labels[sample] = plain_cell(label) if is_raw else _label_number(label, self.annotations.classes)
                self._was_read[sample] = True
                return image_array(image, self._layout, is_native=self.pixel_options.is_native)

    def _image(self, sample: int) -> Array:
        image = self._item(sample)
        if image.shape[2] != (channels := self._conversion.stored_channels):
            raise DataError(
                f"{self.describe(sample)} has {image.shape[2]} channels, but item 0 has {channels}. "
                'Give all images the same number, as with image.convert("RGB").'
            )
        try:
            return self._conversion(image)
        except (TypeError, ValueError) as error:
            raise DataError(f"{self.describe(sample)} cannot be used. {error}") from error

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_locks": {}}


def _label_number(label: Any, classes: tuple[str, ...] | None) -> int:
    if label is None:
        return NO_LABEL
    value = to_numpy(label)
    if value.size != 1 or value.dtype.kind not in "buif" or value.item() % 1 or value.item() < NO_LABEL:
        raise ValueError(
            f"Its label is {label!r}, but must be a whole number from 0, or None. For names, tags or values, "
            'pass label_type="class", "tags" or "value".'
        )
    if classes and value.item() >= len(classes):
        raise ValueError(
            f"Its label is {value.item()}, but the object's `classes` has {len(classes)} names, for 0.."
            f"{len(classes) - 1}. Correct the labels or the names, or set `classes` to None."
        )
    return int(value.item())


def _in_array_mode(image: Any, is_native: bool) -> Any:
    """A Pillow image in a mode whose array holds its pixels."""
    is_deep = image.mode.startswith("I;16")
    if image.mode in ("L", "RGB", "RGBA", "F", "I", "I;16") or (is_native and (is_deep or image.mode == "LA")):
        return image
    if is_deep:
        warn(f"Pillow images of the mode {image.mode} are clipped to 0..255. {KEEP_THEM}")
    return image.convert("L" if image.mode in ("1", "LA") else "RGB")


def image_array(image: Any, layout: str | None = None, *, is_native: bool = False) -> Array:
    """`layout` is that of a batch of such images, where they have an axis of channels."""
    pillow = sys.modules.get("PIL.Image")
    if pillow and isinstance(image, pillow.Image):
        image, layout = _in_array_mode(image, is_native), "NHWC"
    # A copy, since the object may fill the same buffer again for its next item.
    array = np.array(to_numpy(image))[np.newaxis]
    if array.ndim not in (3, 4):
        raise ValueError(f"Its image is a {type(image).__name__} of shape {array.shape[1:]}, not H×W, H×W×C or C×H×W.")
    layout = layout if array.ndim == 4 else None
    layout = batch_layout(array.shape, layout, channels_first=is_tensor(image), any_channels=is_native)
    pixels: Array = as_nhwc(array, layout)[0]
    return pixels
