"""From arrays that a format has found in files to a source."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from imfeed.core.errors import DataError
from imfeed.core.ndarrays import Array, Bytes
from imfeed.data.annotations import joined
from imfeed.data.conversion import as_nhwc, batch_layout, to_eight_bit
from imfeed.data.labels import LabelReader, RawLabels
from imfeed.data.sources.stored import StoredSource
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
        if not are_shards and np.array_equal(first.images, part.images):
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

    reader = LabelReader(classes, label_type, all_splits)
    return {name: partial(lambda read: source_of(read(), reader, quantize), read) for name, read in splits.items()}


def source_of(parts: Sequence[Part], reader: LabelReader, quantize: bool) -> StoredSource:
    pixels: list[Bytes | StoredArray] = []
    annotations = []
    for part in parts:
        with errors_from(part.origin):
            images = to_eight_bit(as_nhwc(part.images, batch_layout(part.images.shape, part.layout)), quantize=quantize)
            is_mapped = part.store and np.may_share_memory(images, part.store.data)
            pixels.append(StoredArray.of(part.store, images) if part.store and is_mapped else images)
            own = reader.read(part.raw_labels())
            if own.label_type == "class":
                known = lookalikes.known_classes(images, own.labels)
                own = replace(
                    own, classes=own.classes or (None if reader.label_type == "value" else part.classes) or known
                )
        annotations.append(replace(own, columns={**own.columns, **part.columns}))
    with errors_from(", ".join(part.origin for part in parts)):
        return StoredSource(pixels, joined(annotations, [len(part.images) for part in parts]))
