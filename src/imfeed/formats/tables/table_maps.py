"""From the further images in tables or shards to fields: masks, depth maps and second images.

A second image must be a whole number of times as large as the image. A column that fails this in most of a few rows is
left out.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from imfeed.core.errors import DataError
from imfeed.core.ndarrays import Integers, spread
from imfeed.data.annotations import Annotations
from imfeed.data.sources.blobs import Blobs
from imfeed.data.sources.encoded import EncodedSource
from imfeed.data.sources.source import Source
from imfeed.data.spatial.map_columns import MapColumn
from imfeed.data.spatial.map_sources import MaskSet, depth_field
from imfeed.data.spatial_field import SpatialField
from imfeed.formats.format import Selection
from imfeed.io.decoding import ImageError, losses, native_decoding, read_header

_PROBES = 16


class MapFiles(NamedTuple):
    """A file for each sample of a split. `ids` and `problems` are those of a `MapColumn`."""

    blobs: Blobs
    problems: Mapping[int, str]
    ids: Integers | None = None


class MapMaker:
    """Makes one column's field. `splits` give their files or raise DataError, and `reading` is for masks."""

    def __init__(
        self,
        kind: str,
        splits: Mapping[str, Callable[[], MapFiles]],
        selection: Selection,
        exif_rotate: bool,
        **reading: Any,
    ) -> None:
        self.kind, self._splits, self._selection, self._exif_rotate = kind, splits, selection, exif_rotate
        self._blobs = {split: partial(_blobs_of, files) for split, files in splits.items()}
        self._masks = MaskSet.of_files(self._blobs, exif_rotate=exif_rotate, **reading)

    def field(self, split: str, source: Source) -> SpatialField | None:
        """None where no sample has a file, as in many test splits, and for images that are no pairs by their sizes."""
        blobs, problems, ids = files = self._splits[split]()
        if len(problems) == len(source):
            return None
        if self.kind == "depth":
            return depth_field(blobs, ids, problems, exif_rotate=self._exif_rotate)
        if self.kind == "segmentation":
            self._selection.require_all_splits()
            return self._masks.field(split, ids, problems)
        if not self._are_pairs(files, source):
            return None
        others = [blobs for other, blobs in self._blobs.items() if other != split]
        images = EncodedSource(blobs, Annotations(), exif_rotate=self._exif_rotate, other_splits=others, beside=source)
        return SpatialField.of("image", MapColumn.of(images, ids, problems))

    def _are_pairs(self, files: MapFiles, source: Source) -> bool:
        holders = np.delete(np.arange(len(source)), list(files.problems))
        probes, fitting = holders[spread(len(holders), _PROBES)], 0
        for sample, (height, width) in zip(probes.tolist(), source.sizes(probes).tolist(), strict=True):
            with suppress(DataError, ImageError):
                content = files.blobs.read(sample if files.ids is None else int(files.ids[sample]))
                read = native_decoding.read_header if losses.lacks_eight_bit_reading(bytes(content)) else read_header
                size = read(content).size(self._exif_rotate)
                fitting += size == (height * (scale := size[0] // max(height, 1)), width * scale)
        return 2 * fitting >= len(probes)


def _blobs_of(files: Callable[[], MapFiles]) -> Blobs:
    return files().blobs
