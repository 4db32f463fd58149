"""From arrays that a format has found in files to a source.

Plain files are rendered from their memory map. Pixels that are not uint8 are converted in memory for the 8-bit reading.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from imfeed.core.errors import DataError
from imfeed.core.ndarrays import Array
from imfeed.data.annotations import joined
from imfeed.data.conversion import image_batch
from imfeed.data.labels import LabelReader, RawLabels
from imfeed.data.pixel_options import PixelOptions
from imfeed.data.sources.native_arrays import array_source
from imfeed.data.sources.source import Source
from imfeed.formats.arrays import lookalikes
from imfeed.formats.format import Openers, Selection, errors_from
from imfeed.formats.shards import series_of
from imfeed.io.storage.mapped import Store, StoredArray


@dataclass(frozen=True)
class Part:
    """One file's share of a split."""

    origin: str
    """The file or files, for error messages."""
    images: Array
    """A batch. From a table in memory, it may instead hold an H×W×C array in each cell."""
    labels: Array | None
    store: Store | None = None
    """The store that `images` may be a view of."""
    layout: str | None = None
    columns: Mapping[str, Array] = field(default_factory=dict)
    classes: tuple[str, ...] | None = None
    """The class names that come with the data."""
    label_keys: tuple[str, ...] = ()

    def raw_labels(self) -> RawLabels | None:
        if self.labels is None:
            return None
        if self.labels.shape[:1] != self.images.shape[:1]:
            raise DataError(
                f"{self.origin}: There are {len(self.images)} images, but labels of shape {self.labels.shape}. "
                "Give one label for each image."
            )
        return RawLabels(self.labels, lambda row: f"sample {row} of {self.origin}", self.classes, self.label_keys)


def check_no_copies(parts: Sequence[Part]) -> None:
    """A backup, a second download or a packed copy beside a file would make each of its samples occur twice."""
    first_of: dict[object, Part] = {}
    for part in parts:
        first = first_of.setdefault((part.images.shape, part.images[:1].tobytes()), part)
        are_shards = series_of(first.origin) == series_of(part.origin)
        if not are_shards and np.array_equal(first.images, part.images, equal_nan=part.images.dtype.kind == "f"):
            raise DataError(
                f"{part.origin} holds the same images as {first.origin}, so each would occur twice. "
                "Move one away, or list the files to read."
            )


def array_splits(
    selection: Selection,
    splits: Mapping[str, Callable[[], Sequence[Part]]],
    classes: Iterable[str] | None,
    label_type: str | None,
    quantize: bool = False,
) -> Openers:
    """`splits` has what reads the parts of each split."""

    def all_splits() -> Iterator[Callable[[], RawLabels | None]]:
        selection.require_all_splits()
        for read in splits.values():
            with suppress(DataError):  # it is reported when its own split is opened
                yield from [part.raw_labels for part in read()]

    def opened(split: str) -> Source:
        return source_of(splits[split](), reader, selection.pixel_options, quantize)

    selection.pixel_options.check_quantize(quantize)
    reader = LabelReader(classes, label_type, all_splits)
    return {name: partial(opened, name) for name in splits}


def source_of(parts: Sequence[Part], reader: LabelReader, options: PixelOptions, quantize: bool) -> Source:
    pixels: list[Array | StoredArray] = []
    annotations = []
    for part in parts:
        with errors_from(part.origin):
            images = image_batch(part.images, part.layout, options, quantize=quantize, name=part.origin)
            is_mapped = part.store and np.may_share_memory(images, part.store.data)
            pixels.append(StoredArray.of(part.store, images) if part.store and is_mapped else images)
            own = reader.read(part.raw_labels())
            if own.label_type == "class":
                known = lookalikes.known_classes(images, own.labels)
                own = replace(
                    own, classes=own.classes or (None if reader.label_type == "value" else part.classes) or known
                )
        annotations.append(replace(own, columns={**own.columns, **part.columns}))
    names = [part.origin for part in parts]
    with errors_from(", ".join(names)):
        return array_source(pixels, names, joined(annotations, [len(part.images) for part in parts]), options)
