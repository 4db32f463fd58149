"""One pass that decodes every image, and keeps a few numbers and a thumbnail of each."""

import hashlib
from collections.abc import Mapping
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from imfeed.core.errors import DataError
from imfeed.core.ndarrays import Array, Bytes, Flags, Integers, in_parts
from imfeed.core.progress import progress
from imfeed.data import Dataset
from imfeed.data.annotations import NO_LABEL
from imfeed.data.field import Field
from imfeed.data.pixels import Pixels
from imfeed.data.sources.encoded import EncodedSource
from imfeed.data.sources.source import Source
from imfeed.runtime.threads import in_parallel
from imfeed.tools.audit.candidates import SKETCH_LENGTH, sketches
from imfeed.tools.audit.spectra import LARGEST_SIDE, grouped, luma, reduced, reduced_bands
from imfeed.tools.audit.thumbnails import SIDE, thumbnails

READ_ERRORS = (DataError, OSError)
"""The user's own sequence raises OSError where Pillow meets a broken file."""

_DIGEST_BYTES = 16
_BLANK_RANGE = 2
_READY_IN_A_TASK = 256


class Survey:
    """Samples are numbered through all the splits, one split after another."""

    def __init__(self, splits: Mapping[str, Dataset]) -> None:
        starts = [0, *accumulate(map(len, splits.values()))]
        self.splits, total = splits, starts[-1]
        self.spans = dict(zip(splits, map(slice, starts, starts[1:]), strict=True))
        self.errors: dict[int, str] = {}
        self.readable: Flags = np.zeros(total, bool)
        self.blank: Flags = np.zeros(total, bool)
        self.labels = {name: _without_labels(dataset._fields.label, len(dataset)) for name, dataset in splits.items()}
        self.shapes = np.zeros((total, 3), np.int32)
        """Height, width, and the channels in the file."""
        self.digests = np.zeros(total, f"S{_DIGEST_BYTES}")
        self.sketches = np.zeros((total, SKETCH_LENGTH), np.int16)
        self.thumbnails = np.zeros((total, SIDE, SIDE), np.uint8)
        self.has_bands: Flags = np.zeros(total, bool)
        """Whether it is deep, with more than one channel."""
        self.ranges: dict[str, Array] = {}
        """For each split of deep pixels, a row of each band's lowest level and one of its highest."""
        for name, dataset in splits.items():
            if len(dataset):
                self._read_split(name, dataset)

    def describe(self, split: str, position: int) -> dict[str, Any]:
        """One sample, as the JSON lists it."""
        dataset, sample = self.splits[split], self.spans[split].start + position
        name = dataset._reader.describe(int(dataset._ids[position]))
        # A sample without a file of its own is described by a bare number, which would be taken for its position.
        place = {"split": split, "position": position, "name": None if name.removeprefix("sample ").isdigit() else name}
        if sample in self.errors:
            return place | {"error": self.errors[sample]}
        label = _described_label(dataset._fields.label, self.labels[split][position])
        return place | {"label": None, "class": None, **label, "shape": self.shapes[sample].tolist()}

    def reduced_images(self, samples: Integers) -> list[Array]:
        """Read these readable samples again."""
        images: dict[int, Array] = {}
        for name, dataset in self.splits.items():
            span = self.spans[name]
            if len(own := np.unique(samples[(span.start <= samples) & (samples < span.stop)])):
                pixels = dataset._reader.read(dataset._ids[own - span.start])
                reduce = reduced_bands if dataset._reader.bit_depth else reduced
                images.update(zip(own.tolist(), map(reduce, _images(pixels)), strict=True))
        return [images[sample] for sample in samples.tolist()]

    def _read_split(self, name: str, dataset: Dataset) -> None:
        reader, ids = dataset._reader, dataset._ids
        stored = np.argsort(ids, kind="stable")  # the order on disk
        ready = max(_READY_IN_A_TASK // reader.channels, 1) if reader.bit_depth else _READY_IN_A_TASK
        parts = list(in_parts(stored, ready if reader.is_ready(ids) else reader.task_size()))
        tasks = (partial(self._read_part, name, part) for part in parts)
        with progress(f"Reading {name!r}", len(ids)) as advance:
            for part, ranges in zip(parts, in_parallel(tasks), strict=True):
                if ranges:
                    every = np.concatenate([self.ranges.get(name, ranges[0]), *ranges])
                    self.ranges[name] = np.array([every.min(axis=0), every.max(axis=0)])
                advance(len(part))

    def _read_part(self, name: str, positions: Integers) -> list[Array]:
        """Returns the range of each deep image's bands."""
        dataset, samples = self.splits[name], self.spans[name].start + positions
        reader, ids = dataset._reader, dataset._ids[positions]
        try:
            images = _images(reader.read(ids))
            self.labels[name][positions] = dataset._fields.label.take(positions)
        except READ_ERRORS as error:
            if len(ids) == 1:
                self.errors[int(samples[0])] = str(error)
                return []
            return [each for alone in in_parts(positions, 1) for each in self._read_part(name, alone)]
        is_deep = reader.bit_depth is not None
        self.readable[samples] = True
        self.shapes[samples, :2] = [image.shape[:2] for image in images]
        self.shapes[samples, 2] = reader.serving.gather(ids, _stored_channels)
        digests, small = [], []
        for image in map(np.ascontiguousarray, images):
            digest = hashlib.sha256(b"%d %d %d " % image.shape)
            digest.update(image.data)
            digests.append(digest.digest()[:_DIGEST_BYTES])
            small.append(reduced_bands(image) if is_deep else reduced(image))
        self.digests[samples] = digests
        for places in grouped([image.shape for image in small]):
            stack = np.array([small[place] for place in places])
            planes = luma(stack)
            self.sketches[samples[places]], self.thumbnails[samples[places]] = sketches(planes), thumbnails(planes)
            # Shrinking can hide a speck, so the whole image decides.
            for place in np.array(places)[_is_flat(stack)].tolist() if not is_deep else ():
                self.blank[samples[place]] = _is_blank(images[place])
        if not is_deep:
            return []
        self.has_bands[samples] = reader.channels > 1
        ranges = list(map(_band_ranges, images))
        self.blank[samples] = [np.array_equal(*each) for each in ranges]  # a single step may be all that is measured
        return ranges


def _without_labels(field: Field, count: int) -> Array:
    """Rows for a split's labels. Those of unreadable samples stay as they are here."""
    empty = field.empty
    return np.full((count, *empty.shape[1:]), {"class": NO_LABEL, "tags": 0, "value": np.nan}[field.kind], empty.dtype)


def _described_label(field: Field, label: Any) -> dict[str, Any]:
    classes = field.classes or ()
    if field.kind == "tags":
        return {"tags": [classes[tag] if classes else str(tag) for tag in np.flatnonzero(label).tolist()]}
    if field.kind == "value":
        return {"value": np.where(np.isnan(label), np.array(None), label).tolist()}  # JSON has no NaN
    return {} if label < 0 else {"label": int(label), "class": classes[label] if label < len(classes) else None}


def _stored_channels(source: Source, ids: Integers) -> Integers:
    return source.stored_channels(ids) if isinstance(source, EncodedSource) else np.full(len(ids), source.channels)


def _images(pixels: Pixels) -> list[Array]:
    """Copying small images together is quicker than making a view of each."""
    layouts = pixels.layouts
    is_uniform = (layouts == layouts[0]).all() and layouts[0, :2].max() <= LARGEST_SIDE
    return list(np.ascontiguousarray(pixels.stacked())) if is_uniform else pixels.images()


def _band_ranges(image: Array) -> Array:
    """NumPy is far quicker with one axis at a time."""
    return np.array([image.min(axis=0).min(axis=0), image.max(axis=0).max(axis=0)], np.float64)


def _is_flat(images: Bytes) -> Flags:
    ranges = [np.ptp(images[..., channel].reshape(len(images), -1), axis=1) for channel in range(images.shape[3])]
    flat: Flags = np.max(ranges, axis=0) <= _BLANK_RANGE
    return flat


def _is_blank(image: Bytes) -> bool:
    is_invisible = image.shape[2] == 4 and not image[..., 3].any()
    return bool(is_invisible or _is_flat(image[np.newaxis])[0])
