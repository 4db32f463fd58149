"""Masks, depth maps and second images that the user holds."""

from typing import Any

import numpy as np

from imfeed.core.ndarrays import to_numpy
from imfeed.data.added_fields import StatedSpatialField
from imfeed.data.field import Fields
from imfeed.data.labels import class_names
from imfeed.data.spatial.map_columns import MAP_DTYPES, ArrayMaps, MapColumn
from imfeed.data.spatial_field import IGNORE, SpatialField


def _column(source: Any, name: str, count: int, wide: type[np.generic]) -> MapColumn:
    arrays = [np.atleast_3d(to_numpy(each)) for each in source]
    if len(arrays) != count:
        raise ValueError(f"The data set has {count:,} samples, but {name} has {len(arrays):,}.")
    dtype = arrays[0].dtype if arrays[0].dtype.name in MAP_DTYPES else wide
    return MapColumn.of(ArrayMaps([each.astype(dtype, copy=False) for each in arrays], name))


class Segmentation(StatedSpatialField):
    """A class for each pixel."""

    def __init__(self, source: Any, classes: Any = None, ignore: int = IGNORE) -> None:
        self._source, self._classes, self._ignore = source, class_names(classes), ignore

    def _as_field(self, name: str, fields: Fields, count: int) -> SpatialField:
        column = _column(self._source, name, count, np.int32)
        return SpatialField.of("segmentation", column, classes=self._classes, ignore=self._ignore)


class Depth(StatedSpatialField):
    """A distance for each pixel."""

    def __init__(self, source: Any) -> None:
        self._source = source

    def _as_field(self, name: str, fields: Fields, count: int) -> SpatialField:
        return SpatialField.of("depth", _column(self._source, name, count, np.float32))


class Image(StatedSpatialField):
    """A second image for each sample."""

    def __init__(self, source: Any) -> None:
        self._source = source

    def _as_field(self, name: str, fields: Fields, count: int) -> SpatialField:
        return SpatialField.of("image", _column(self._source, name, count, np.uint8))
