"""Masks, depth maps and second images that the user holds.

When a field is amended, whatever is left out stays, and a new `ignore` also applies to the values that the old mapping
ignored. Amended masks are read from their files again, and not from a cache.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Any, ClassVar, cast

import numpy as np

from imfeed.core.arguments import as_tuple, real_number, whole_number
from imfeed.core.errors import DataError
from imfeed.core.ndarrays import Array
from imfeed.data.added_fields import StatedSpatialField
from imfeed.data.annotations import Annotations
from imfeed.data.dataset import Dataset
from imfeed.data.field import Fields
from imfeed.data.labels import class_names
from imfeed.data.segments import Segments
from imfeed.data.sources.encoded import EncodedSource
from imfeed.data.sources.source import Source
from imfeed.data.sources.source_reader import Reader
from imfeed.data.spatial.held_images import held_images
from imfeed.data.spatial.map_columns import MapColumn
from imfeed.data.spatial.map_sources import DepthSource, MaskSet, MaskSource, maps_of
from imfeed.data.spatial.stored_maps import ChosenMaps, EncodedMaps, HeldMaps, StoredMaps
from imfeed.data.spatial_field import IGNORE, SpatialField
from imfeed.fields.map_inputs import checked_source, given_files


class _Default(int):
    """Tells an `ignore` that was left out from one that was given."""


_USUAL_IGNORE: int = _Default(IGNORE)


class _MapField(StatedSpatialField):
    _kind: ClassVar[str]

    def __init__(self, source: Any = None) -> None:
        self._source = checked_source(type(self).__name__, source)

    def _column(
        self, name: str, fields: Fields, count: int, images: Reader, source_of: Callable[[StoredMaps], Source]
    ) -> MapColumn:
        if files := given_files(self._source, name, self._kind, fields, count):
            return MapColumn.of(source_of(EncodedMaps(files.blobs, _exif_rotate(images))), files.ids, files.problems)
        return MapColumn.of(source_of(self._held(name)))

    def _held(self, name: str) -> StoredMaps:
        if isinstance(self._source, Dataset):
            return ChosenMaps(list(map(maps_of, self._source._reader.opened.parts)), self._source._ids)
        maps = HeldMaps(self._source, name)
        try:
            maps.read(0)  # the others are checked when they are read
        except DataError as error:
            raise ValueError(str(error)) from None
        return maps

    def _existing(self, name: str, fields: Fields) -> SpatialField:
        if not (field := fields.spatial.get(name)) or field.kind == "objects":
            others = ", ".join(each for each, field in fields.spatial.items() if field.kind != "objects")
            raise ValueError(
                f"The data has no masks, depth maps or second images named {name!r} to amend"
                f"{others and f', only {others}'}. Give {type(self).__name__} a source."
            )
        return field

    def _reread(self, field: SpatialField, source_of: Callable[[Source], Source], **details: Any) -> SpatialField:
        """The same files or arrays, read in another way."""
        columns = [
            MapColumn.of(source_of(column.reader.opened.parts[0]), column.ids, column.problems)
            for column in cast(Iterable[MapColumn], field.columns.parts)
        ]
        return SpatialField(self._kind, Segments(columns), rows=field.rows, **details)


class Segmentation(_MapField):
    """A class for each pixel.

    Indices are read as stored. Masks without a palette that hold only 0 and 255 become 0 and 1, and colours are
    numbered in sorted order. `Dataset.explain` shows which it is.

    Args:
        source: Arrays, a `Dataset` or a list of files, by position; or a folder, matched by file stem. Without it,
            the field that the data has already is amended.
        classes: The class names, by number. A mask with any other number than these and `ignore` is an error.
        mapping: From stored values, or from colours as `(r, g, b)` or `"#rrggbb"`, to class numbers.
        ignore: The number of pixels that have no class. Padding gets it too.

    >>> import imfeed
    >>> masks = np.array([[[0, 255]], [[0, 0]]], np.uint8)
    >>> imfeed.from_arrays(masks).with_fields(segmentation=Segmentation(masks)).sample(0)["segmentation"].tolist()
    [[0, 1]]
    """

    _kind = "segmentation"

    def __init__(
        self,
        source: Any = None,
        classes: Iterable[str] | None = None,
        mapping: Mapping[Any, int] | None = None,
        ignore: int = _USUAL_IGNORE,
    ) -> None:
        super().__init__(source)
        self._has_ignore = ignore is not _USUAL_IGNORE
        if abs(ignore := whole_number("ignore", ignore, -(2**31))) >= 2**31:
            raise ValueError(f"ignore must fit 32 bits, but is {ignore}.")
        self._classes, self._ignore = class_names(classes), ignore
        if self._classes == ():
            raise ValueError("classes is empty. List a name for each class number, or leave it out.")
        self._mapping = dict(mapping) if isinstance(mapping, Mapping) else mapping
        if source is not None:
            self._masks({})  # refuses a bad mapping now

    def _masks(self, splits: Mapping[str, StoredMaps]) -> MaskSet:
        return MaskSet(splits, mapping=self._mapping, classes=self._classes, ignore=self._ignore)

    def _as_field(self, name: str, fields: Fields, count: int, images: Reader) -> SpatialField:
        if self._source is None:
            return self._amended(self._existing(name, fields))
        column = self._column(name, fields, count, images, lambda maps: MaskSource(self._masks({"": maps}), ""))
        return SpatialField.of("segmentation", column, classes=self._classes, ignore=self._ignore)

    def _amended(self, field: SpatialField) -> SpatialField:
        """What is not given stays, but the names of the classes do not outlive their numbers."""
        ignore = self._ignore if self._has_ignore else field.ignore
        classes = self._classes or (field.classes if self._mapping is None else None)

        @cache
        def amended(masks: MaskSet) -> MaskSet:
            kept = masks.mapping and {key: ignore if at == masks.ignore else at for key, at in masks.mapping.items()}
            mapping = kept if self._mapping is None else self._mapping
            return MaskSet(masks.splits, mapping=mapping, classes=classes, ignore=ignore, as_stored=masks.as_stored)

        sources = [column.reader.opened.parts[0] for column in cast(Iterable[MapColumn], field.columns.parts)]
        others = {str(at): maps_of(each) for at, each in enumerate(sources) if not isinstance(each, MaskSource)}
        shared = MaskSet(others, as_stored=field.kind == "segmentation")

        def source_of(source: Source) -> Source:
            if isinstance(source, MaskSource):
                return MaskSource(amended(source.masks), source.split)
            return MaskSource(amended(shared), str(sources.index(source)))

        return self._reread(field, source_of, classes=classes, ignore=ignore)


class Depth(_MapField):
    """A distance for each pixel, in the units that it is stored in.

    Args:
        source: As for `Segmentation`. Without it, the masks or second images of the field's name are read as depth.
    """

    _kind = "depth"

    def _as_field(self, name: str, fields: Fields, count: int, images: Reader) -> SpatialField:
        if self._source is not None:
            return SpatialField.of("depth", self._column(name, fields, count, images, DepthSource))
        field = self._existing(name, fields)
        return field if field.kind == "depth" else self._reread(field, lambda source: DepthSource(maps_of(source)))


class Image(_MapField):
    """A second image for each sample, of the image's size or a whole number of times that.

    Args:
        source: As for `Segmentation`.
        normalize: `(mean, std)` for pixels on 0..1, or a `Normalize`. It takes the place of the image's `Normalize`.
    """

    _kind = "image"

    def __init__(self, source: Any = None, normalize: Any = None) -> None:
        super().__init__(source)
        self._normalize = None if normalize is None else _normalization(normalize)

    def _as_field(self, name: str, fields: Fields, count: int, images: Reader) -> SpatialField:
        field = self._images(name, fields, count, images)
        if self._normalize is None:
            return field
        mean, std, scale = self._normalize
        is_large = np.abs(mean).max() > scale or std.max() > 8 * scale
        if is_large and cast(MapColumn, field.columns.parts[0]).reader.bit_depth is None:
            raise ValueError(
                f"normalize has mean {mean.tolist()} and std {std.tolist()}, but pixels are on 0..1. "
                "For values on 0..255, pass Normalize(mean, std, scale=255)."
            )
        mean, std = np.broadcast_arrays(mean, std)
        return replace(field, normalize=(as_tuple(scale / std), as_tuple(-mean / std)))

    def _images(self, name: str, fields: Fields, count: int, images: Reader) -> SpatialField:
        source, first = self._source, images.opened.parts[0]
        if source is None:
            field = self._existing(name, fields)
            return field if field.kind == "image" else self._reread(field, partial(_as_images, beside=first))
        if files := given_files(source, name, self._kind, fields, count):
            second = EncodedSource(files.blobs, Annotations(), exif_rotate=_exif_rotate(images), beside=first)
            column = MapColumn.of(second, files.ids, files.problems)
        elif isinstance(source, Dataset):
            column = MapColumn(source._reader, source._ids)
        else:
            column = MapColumn.of(held_images(source, name, images))
        return SpatialField.of("image", column)


def _exif_rotate(images: Reader) -> bool:
    return all(getattr(source, "exif_rotate", True) for source in images.opened.parts)


def _as_images(source: Source, beside: Source) -> Source:
    if not isinstance(maps := maps_of(source), EncodedMaps):
        raise ValueError("Only masks and depth maps that lie in files can be read as images. Give Image a source.")
    return EncodedSource(maps.blobs, Annotations(), exif_rotate=maps.exif_rotate, beside=beside)


def _normalization(normalize: Any) -> tuple[Array, Array, float]:
    """The mean, the std and the scale."""
    if hasattr(normalize, "mean") and hasattr(normalize, "std") and not callable(normalize.std):
        given, scale = (normalize.mean, normalize.std), getattr(normalize, "scale", 1)
    elif len(as_tuple(normalize)) == 2:
        given, scale = as_tuple(normalize), 1
    else:
        raise TypeError(f"normalize must be (mean, std) or a Normalize, but is {normalize!r:.80}.")
    mean, std = (np.array([real_number("Each value of normalize", at) for at in as_tuple(each)]) for each in given)
    if not (len(mean) and len(std)) or (len(mean) != len(std) and 1 not in (len(mean), len(std))):
        raise ValueError(f"normalize has {len(mean)} means but {len(std)} stds. Give one of each for each channel.")
    if std.min() <= 0:
        raise ValueError(f"The std of normalize must be above 0, but is {std.tolist()}.")
    return mean, std, scale
