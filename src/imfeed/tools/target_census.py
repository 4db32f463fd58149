"""One pass over a data set's targets, which counts their classes and goes on past those that are bad."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import cast

import numpy as np

from imfeed.core.errors import DataError
from imfeed.core.ndarrays import Array, Integers, in_parts
from imfeed.core.progress import progress
from imfeed.data import Dataset
from imfeed.data.spatial.batch_targets import Targets
from imfeed.data.spatial.object_columns import ObjectColumn
from imfeed.data.spatial.object_table import ObjectTable
from imfeed.data.spatial.target_reader import TargetReader
from imfeed.data.spatial_field import SpatialField
from imfeed.runtime.threads import in_parallel

_MAPS_IN_A_TASK, _OBJECTS_IN_A_TASK = 8, 32


class Census:
    """One field of a data set, read as a loader reads it. `sizes` are the images', with 0 for those to pass over."""

    def __init__(self, dataset: Dataset, name: str, sizes: Integers | None = None) -> None:
        self.name, self.field = name, dataset._fields.spatial[name]
        self.errors = self.field.problems(np.arange(len(dataset)))
        """Why a sample's target cannot be used, by position."""
        self.pixels, self.images = Counter[int](), Counter[int]()
        """For a segmentation: the pixels that each value has, and the images that it occurs in."""
        self.all_ignored: list[int] = []
        self._sizes = dataset._reader.sizes(dataset._ids) if sizes is None else sizes
        self._positions = np.setdiff1d(np.flatnonzero(self._sizes[:, 0]), list(self.errors)).astype(np.int64)
        usable = dataset.subset(self._positions)
        self._reader = TargetReader(usable._reader, usable._ids, {name: usable._fields.spatial[name]})
        size = _OBJECTS_IN_A_TASK if self.field.kind == "objects" else _MAPS_IN_A_TASK
        parts = list(in_parts(np.argsort(usable._ids, kind="stable"), size))
        with progress(f"Reading {name!r}", len(usable)) as advance:
            for part, counts in zip(parts, in_parallel(partial(self._read, part) for part in parts), strict=True):
                for position, own in counts.items():
                    self.pixels.update(own)
                    self.images.update(own.keys())
                    self.all_ignored += [position] * (own.keys() == {self.field.ignore})
                advance(len(part))
        self.errors = dict(sorted(self.errors.items()))

    def _read(self, places: Integers) -> dict[int, dict[int, int]]:
        """The pixels of each value in each mask, by position."""
        positions = self._positions[places]
        try:
            targets = self._reader.read(places, self._sizes[positions])
        except (DataError, OSError) as error:
            if len(places) > 1:
                return {at: counts for one in in_parts(places, 1) for at, counts in self._read(one).items()}
            self.errors[int(positions[0])] = str(error)
            return {}
        return dict(zip(positions.tolist(), self._histograms(targets), strict=False))

    def _histograms(self, targets: Targets) -> list[dict[int, int]]:
        return list(map(_histogram, targets.maps[self.name].images())) if self.field.kind == "segmentation" else []


def stored_objects(field: SpatialField, positions: Integers) -> Iterator[tuple[Integers, ObjectTable, bool]]:
    """For each source: its share of the positions, their objects, and whether those are on 0..1. It reads no image."""
    for column, ids, places in field.columns.route(field.rows_at(positions)):
        objects = cast(ObjectColumn, column)
        yield positions[places], objects.table.take(ids), objects.is_relative


def _histogram(mask: Array) -> dict[int, int]:
    if mask.dtype.kind == "u":
        counts = np.bincount(mask.ravel())
        values, counts = np.flatnonzero(counts), counts[counts > 0]
    else:
        values, counts = np.unique(mask, return_counts=True)
    return dict(zip(values.astype(np.int64).tolist(), counts.tolist(), strict=True))
