"""From arrays that a format has found in files to a source."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from imfeed.core.errors import DataError
from imfeed.core.ndarrays import Array, Bytes, as_text
from imfeed.data.annotations import Annotations, joined_labels
from imfeed.data.conversion import as_nhwc, batch_layout, to_eight_bit
from imfeed.data.labels import annotate
from imfeed.data.sources.stored import StoredSource
from imfeed.formats.arrays import lookalikes
from imfeed.formats.format import errors_from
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


def check_no_copies(parts: Sequence[Part]) -> None:
    """A backup, a second download or a packed twin beside a file would make each of its samples occur twice."""
    first_of: dict[object, Part] = {}
    for part in parts:
        first = first_of.setdefault((part.images.shape, part.images[:1].tobytes()), part)
        are_shards = series_of(first.origin) == series_of(part.origin)
        if not are_shards and np.array_equal(first.images, part.images):
            raise DataError(
                f"{part.origin} holds the same images as {first.origin}, so each would occur twice. "
                "Move one away, or list the files to read."
            )


def source_of(parts: Sequence[Part], classes: Iterable[str] | None = None, quantize: bool = False) -> StoredSource:
    pixels: list[Bytes | StoredArray] = []
    annotations = []
    named = [part.labels.ravel() for part in parts if part.labels is not None and part.labels.dtype.kind in "US"]
    if classes is None and named:
        classes = np.unique(np.concatenate([as_text(names) for names in named])).tolist()
    for part in parts:
        with errors_from(part.origin):
            images = to_eight_bit(as_nhwc(part.images, batch_layout(part.images.shape, part.layout)), quantize=quantize)
            pixels.append(
                StoredArray.of(part.store, images)
                if part.store and np.may_share_memory(images, part.store.data)
                else images
            )
            own = annotate(len(images), part.labels, classes)
            known = lookalikes.known_classes(images, own.labels)
            annotations.append(replace(own, classes=own.classes or known, columns={**own.columns, **part.columns}))
    with errors_from(", ".join(part.origin for part in parts)):
        return StoredSource(pixels, _joined(annotations, [len(part.images) for part in parts]))


def _joined(annotations: list[Annotations], counts: list[int]) -> Annotations:
    labels = joined_labels([own.labels for own in annotations], counts)
    names = {own.classes for own in annotations} - {None}
    if len(names) > 1:
        raise ValueError("These files are from different data sets, so a label would mean two things.")
    shared = [name for name in annotations[0].columns if all(name in own.columns for own in annotations)]
    columns = {name: np.concatenate([own.columns[name] for own in annotations]) for name in shared}
    return Annotations(labels, names.pop() if names else None, columns)
