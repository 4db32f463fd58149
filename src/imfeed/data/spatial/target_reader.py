"""Reads the spatial fields of some samples, checked against their images and brought to those images' sizes."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np

from imfeed.core.errors import DataError
from imfeed.core.ndarrays import Array, Integers, spread
from imfeed.data.bit_depth import BitDepth
from imfeed.data.pixels import Pixels
from imfeed.data.segments import Segments
from imfeed.data.sources.shrinking import Shrinking, nearest_exact
from imfeed.data.sources.source_reader import Reader
from imfeed.data.spatial.batch_targets import Targets
from imfeed.data.spatial.map_columns import MapColumn
from imfeed.data.spatial.object_columns import ObjectColumn
from imfeed.data.spatial.object_table import ObjectTable
from imfeed.data.spatial.shared_rules import warn_of_other_numbers
from imfeed.data.spatial_field import SpatialField

_PROBES = 16
_MASK_PROBES = 4
_NONE = np.empty(0, np.int64)


class _Images(NamedTuple):
    """The images that targets are read for. Their two sizes differ after `cache(max_side=)`."""

    sizes: Integers
    originals: Integers
    describe: Callable[[int], str]

    def at(self, places: Integers) -> "_Images":
        return _Images(self.sizes[places], self.originals[places], lambda place: self.describe(int(places[place])))


class TargetReader:
    """`ids` are the images' for each position."""

    def __init__(self, images: Reader, ids: Integers, fields: Mapping[str, SpatialField]) -> None:
        self._images, self._ids, self.fields = images, ids, fields
        for name, field in fields.items():
            warn_of_other_numbers(name, field)
        self.scales = {name: self._scale(field) for name, field in fields.items() if field.kind == "image"}
        self.bit_depths = {name: _common_bit_depth(name, fields[name]) for name in self.scales}

    def read(self, positions: Integers, sizes: Integers) -> Targets:
        """`sizes` are those of the samples' images. Raises DataError for a target that is bad or does not fit."""
        ids = self._ids[positions]
        originals = self._images.original_sizes(ids, sizes) if len(ids) else sizes
        images = _Images(sizes, originals, lambda place: self._images.describe(int(ids[place])))
        maps, objects = {}, {}
        for name, field in self.fields.items():
            if field.kind == "objects":
                objects[name] = _objects(field, positions, images)
            else:
                maps[name] = _maps(field, positions, images, self.scales.get(name, 1))
        return Targets(self.fields, maps, objects, self.scales, sizes, sizes / originals, self.bit_depths)

    def sample(self, position: int, size: tuple[int, ...]) -> dict[str, Any]:
        targets = self.read(np.array([position]), np.array([size]))
        values: dict[str, Any] = {name: deepcopy(table.dicts()[0]) for name, table in targets.objects.items()}
        for name, pixels in targets.maps.items():
            values[name] = (pixels.image(0) if name in self.scales else pixels.image(0)[..., 0]).copy()
        return {name: values[name] for name in self.fields}

    def problems(self) -> dict[int, str]:
        """What is known to be wrong without reading anything, by position."""
        every = np.arange(len(self._ids))
        return {at: problem for field in self.fields.values() for at, problem in field.problems(every).items()}

    def highest_seen(self, name: str) -> int:
        """The highest number in a few of a field's masks. Those of 8 bits are not read."""
        highest = 0
        for position in spread(len(self._ids), _MASK_PROBES):
            with suppress(DataError):
                ((column, samples, _),) = _routed(self.fields[name], np.array([position]))
                if column.reader.dtype != np.uint8:
                    highest = max(highest, int(column.reader.read(column.own_ids(samples)).image(0).max()))
        return highest

    def check_unchanged(self) -> None:
        for column in (column for field in self.fields.values() for column in field.columns.parts):
            if isinstance(column, MapColumn):
                column.reader.check_unchanged()

    def cached(self, max_side: int | None) -> dict[str, SpatialField]:
        """The fields, with their maps decoded once and kept on disk."""
        fields = dict(self.fields)
        for name, field in fields.items():
            if field.kind != "objects":
                shrinking = Shrinking(max_side, self.scales.get(name, 1), is_nearest=field.kind != "image")
                used = {id(column): own for column, own, _ in _routed(field, np.arange(len(self._ids)))}
                parts = cast(tuple[MapColumn, ...], field.columns.parts)
                columns = Segments(column.cached(used.get(id(column), _NONE), shrinking) for column in parts)
                fields[name] = replace(field, columns=columns)
        return fields

    def _scale(self, field: SpatialField) -> int:
        """The commonest ratio in a few pairs, so that one bad pair does not condemn the others."""
        positions = spread(len(self._ids), _PROBES)
        positions = np.delete(positions, list(field.problems(positions)))
        ratios = Counter[int]()
        for column, samples, places in _routed(field, positions):
            pairs = (column.reader, column.own_ids(samples)), (self._images, self._ids[positions[places]])
            own, images = (reader.original_sizes(ids, reader.sizes(ids)) for reader, ids in pairs)
            ratio = own[:, 0] // np.maximum(images[:, 0], 1)
            ratios.update(ratio[(ratio > 0) & (own == images * ratio[:, np.newaxis]).all(axis=1)].tolist())
        return ratios.most_common(1)[0][0] if ratios else 1


def _common_bit_depth(name: str, field: SpatialField) -> BitDepth | None:
    readers = [column.reader for column in cast(tuple[MapColumn, ...], field.columns.parts)]
    if len(forms := {(reader.channels, reader.bit_depth) for reader in readers}) > 1:
        raise ValueError(f"The joined data sets differ in the channels, the dtype or the white of {name!r}.")
    return forms.pop()[1]


def _routed(field: SpatialField, positions: Integers) -> Iterator[tuple[Any, Integers, Integers]]:
    if len(field.columns.parts) == 1 and len(positions):
        return iter([(field.columns.parts[0], field.rows_at(positions), np.arange(len(positions)))])
    return field.columns.route(field.rows_at(positions))


def _maps(field: SpatialField, positions: Integers, images: _Images, scale: int) -> Pixels:
    pieces = [
        (_fitted(column, column.own_ids(samples), images.at(places), field.kind, scale), places)
        for column, samples, places in _routed(field, positions)
    ]
    if not pieces:
        return Pixels(_NONE, np.empty((0, 5), np.int64), cast(MapColumn, field.columns.parts[0]).reader.channels, None)
    dtypes = {pixels.dtype for pixels, _ in pieces}
    if len(dtypes) > 1:
        wide = np.float32 if field.kind == "depth" else np.int32
        pieces = [(Pixels.of_images([each.astype(wide) for each in own.images()]), at) for own, at in pieces]
    return pieces[0][0] if len(pieces) == 1 else Pixels.merged(pieces)


def _fitted(column: MapColumn, ids: Integers, images: _Images, kind: str, scale: int) -> Pixels:
    """A map may have the size of the original image, or the size that `cache(max_side=)` has given that image."""
    pixels = column.reader.read(ids)
    sizes, wanted = pixels.size_rows(), images.sizes * scale
    originals = column.reader.original_sizes(ids, sizes)
    fits = (originals == images.originals * scale).all(axis=1) | (originals == wanted).all(axis=1)
    for place in np.flatnonzero(~fits)[:1].tolist():
        (height, width), (rows, columns) = originals[place], images.originals[place]
        rule = "Both must have one size."
        if kind == "image":
            rule = f"A second image must be a whole number of times as large as its image, here {scale}."
        if height != width and (height, width) == (columns * scale, rows * scale):
            rule += " If only one of them has an EXIF orientation, pass exif_rotate=False to load."
        raise DataError(
            f"{column.reader.describe(int(ids[place]))} is {height}×{width}, but {images.describe(place)} is "
            f"{rows}×{columns}. {rule}"
        )
    if (sizes == wanted).all():
        return pixels
    resized = Shrinking(is_nearest=kind != "image").resized
    return Pixels.of_images(list(map(resized, pixels.images(), *wanted.T.tolist())))


def _objects(field: SpatialField, positions: Integers, images: _Images) -> ObjectTable:
    parts = cast(tuple[ObjectColumn, ...], field.columns.parts)
    if len(parts) == 1:
        table = parts[0].read(field.rows_at(positions), images.originals, images.describe)
    else:
        table = _joined_objects(field, positions, images)
    if (images.sizes == images.originals).all():
        return table
    if table.masks is not None:
        sized = zip(table.masks, images.sizes.tolist(), strict=True)
        table = replace(table, masks=[_resized_masks(masks, *size) for masks, size in sized])
    return table.scaled(images.sizes / images.originals)


def _resized_masks(masks: Array, height: int, width: int) -> Array:
    if not len(masks):
        return np.zeros((0, height, width), np.uint8)
    return np.ascontiguousarray(nearest_exact(masks.transpose(1, 2, 0), height, width).transpose(2, 0, 1))


def _joined_objects(field: SpatialField, positions: Integers, images: _Images) -> ObjectTable:
    """With the keys that all parts have. A part that knows no crowds has none."""
    empties = [column.read(_NONE, _NONE.reshape(0, 2), str) for column in cast(Any, field.columns.parts)]
    forms = Counter((name, each.shape[1:]) for table in empties for name, each in table.arrays.items())
    names = [name for (name, _), count in forms.items() if count == len(empties) or name == "iscrowd"]
    has_masks = all(table.masks is not None for table in empties)
    if not len(positions):
        arrays = {name: empties[0].arrays.get(name, _NONE) for name in names}
        return ObjectTable(empties[0].starts, arrays, [] if has_masks else None)
    rows: dict[int, dict[str, Array]] = {}
    for column, samples, places in _routed(field, positions):
        own = images.at(places)
        for place, row in zip(places.tolist(), column.read(samples, own.originals, own.describe).dicts(), strict=True):
            row.setdefault("iscrowd", np.zeros_like(row["labels"]))
            rows[place] = {name: row[name] for name in (*names, *["masks"] * has_masks)}
    return ObjectTable.of_dicts([rows[place] for place in range(len(positions))])
