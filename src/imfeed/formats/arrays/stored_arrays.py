"""From arrays that a format has found in files to a source."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from imfeed.arrays import Array, Bytes, as_text
from imfeed.errors import DataError
from imfeed.formats.arrays import lookalikes
from imfeed.formats.base import blaming
from imfeed.formats.shards import series_of
from imfeed.sources.base import Annotations, joined_labels
from imfeed.sources.conversion import annotate, as_nhwc, batch_layout, to_eight_bit
from imfeed.sources.stored import StoredSource
from imfeed.storage.mapped import Store, StoredArray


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
    notes = []
    named = [part.labels.ravel() for part in parts if part.labels is not None and part.labels.dtype.kind in "US"]
    if classes is None and named:
        classes = np.unique(np.concatenate([as_text(names) for names in named])).tolist()
    for part in parts:
        with blaming(part.origin):
            images = to_eight_bit(as_nhwc(part.images, batch_layout(part.images.shape, part.layout)), quantize=quantize)
            pixels.append(
                StoredArray.of(part.store, images)
                if part.store and np.may_share_memory(images, part.store.data)
                else images
            )
            note = annotate(len(images), part.labels, classes)
            known = lookalikes.known_classes(images, note.labels)
            notes.append(replace(note, classes=note.classes or known, columns={**note.columns, **part.columns}))
    with blaming(", ".join(part.origin for part in parts)):
        return StoredSource(pixels, _joined(notes, [len(part.images) for part in parts]))


def _joined(notes: list[Annotations], counts: list[int]) -> Annotations:
    labels = joined_labels([note.labels for note in notes], counts)
    names = {note.classes for note in notes} - {None}
    if len(names) > 1:
        raise ValueError("These files are from different data sets, so a label would mean two things.")
    shared = [name for name in notes[0].columns if all(name in note.columns for note in notes)]
    columns = {name: np.concatenate([note.columns[name] for note in notes]) for name in shared}
    return Annotations(labels, names.pop() if names else None, columns)
