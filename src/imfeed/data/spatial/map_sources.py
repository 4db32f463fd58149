"""Masks and depth maps as fields. A format needs only `MaskSet.of_files` and `depth_field`."""

import hashlib
import os
import threading
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import numpy as np

from imfeed.core.errors import DataError, warn
from imfeed.core.ndarrays import Array, Integers, address_of, keep_freed_pages, spread
from imfeed.data.annotations import Annotations
from imfeed.data.pixels import Pixels
from imfeed.data.sources.blobs import Blobs
from imfeed.data.sources.encoded import EncodedSource
from imfeed.data.sources.source import Source
from imfeed.data.sources.source_reader import Reader
from imfeed.data.spatial.map_columns import MAP_DTYPES, MapColumn
from imfeed.data.spatial.mask_pixels import colours_of, distinct, plane_of, replaced, unpacked
from imfeed.data.spatial.mask_rules import ADVICE, MaskError, MaskRule, mapping_rule
from imfeed.data.spatial.mask_survey import decided_rule, stored_dtype
from imfeed.data.spatial.stored_maps import DecodedMaps, EncodedMaps, StoredMaps
from imfeed.data.spatial_field import IGNORE, SpatialField
from imfeed.io.storage.cache import Origin

Problems = Mapping[int, str]
_PROBES = 16
_locks: dict[int, Any] = {}
"""By process, so that a forked child gets a fresh one."""


class MaskSet:
    """The masks of all splits of a data set, which share one rule. Nothing is read until a mask is.

        masks = MaskSet.of_files({"train": blobs, "val": open_blobs}, classes=names, exif_rotate=exif_rotate)
        source.extra_fields = {"segmentation": masks.field("train", ids, problems)}

    `Dataset.explain` shows the rule by itself.

    Args:
        mapping: From stored values or colours to class numbers.
        as_stored: The format says that values and palette indices are classes, whatever they look like.
    """

    def __init__(
        self,
        splits: Mapping[str, StoredMaps | Callable[[], StoredMaps]],
        *,
        mapping: Any = None,
        classes: Sequence[str] | None = None,
        ignore: int = IGNORE,
        as_stored: bool = False,
    ) -> None:
        self.splits, self.mapping, self.as_stored = dict(splits), mapping, as_stored
        self.classes, self.ignore = None if classes is None else tuple(classes), ignore
        self._rule = None if mapping is None else mapping_rule(mapping)
        for _, number in self._rule.table if self._rule else ():
            if number != ignore and (number < 0 or (self.classes is not None and number >= len(self.classes))):
                raise ValueError(f"mapping gives the class {number}, but {self._range}.")

    @classmethod
    def of_files(
        cls, splits: Mapping[str, Blobs | Callable[[], Blobs]], *, exif_rotate: bool = True, **options: Any
    ) -> "MaskSet":
        """A split's files may be given as a function, which is called when they are first needed."""
        return cls({name: partial(_encoded, blobs, exif_rotate) for name, blobs in splits.items()}, **options)

    def field(self, split: str, ids: Integers | None = None, problems: Problems | None = None) -> SpatialField:
        """`ids` and `problems` are those of a `MapColumn`."""
        column = MapColumn.of(MaskSource(self, split), ids, problems)
        return SpatialField.of("segmentation", column, classes=self.classes, ignore=self.ignore)

    def also_consider(self, splits: Mapping[str, StoredMaps]) -> None:
        """Let the masks of splits that were opened apart have their say in the rule."""
        self.splits |= splits

    def maps(self, split: str) -> StoredMaps:
        maps = self.splits[split]
        if not isinstance(maps, StoredMaps):
            maps = self.splits[split] = maps()
        return maps

    @property
    def rule(self) -> MaskRule:
        if self._rule is None:
            with _locks.setdefault(os.getpid(), threading.RLock()):
                self._rule = self._rule or self._decided()
        return self._rule

    def classes_in(self, maps: StoredMaps, sample: int) -> Array:
        stored, rule = maps.read(sample), self.rule
        if rule.kind == "refused":
            raise DataError(f"{maps.describe(sample)} cannot be read as a mask. {rule}")
        try:
            numbers = rule.apply(stored)
        except MaskError as error:
            raise DataError(f"{maps.describe(sample)} {error}") from None
        if self.classes is not None and self.mapping is None and (stray := self._stray(numbers)) is not None:
            raise DataError(
                f"{maps.describe(sample)} holds the class {stray}, but {self._range} ({rule}). Pass other classes=, "
                "ignore= or mapping= to imfeed.fields.Segmentation, in ds.with_fields(segmentation=...). "
                "For a folder of masks, load takes these as segmentation_classes=, ignore= and mapping=."
            )
        return numbers

    def _stray(self, numbers: Array) -> int | None:
        count, shift = len(self.classes or ()), int(self.ignore == 255)
        if numbers.dtype == np.uint8 and int((numbers + np.uint8(shift)).max()) < count + shift:  # 255 wraps to 0
            return None
        return next((at for at in distinct(numbers).tolist() if at != self.ignore and not 0 <= at < count), None)

    @property
    def _range(self) -> str:
        classes = "count from 0" if self.classes is None else f"are 0 to {len(self.classes) - 1}"
        return f"the classes {classes} and ignore is {self.ignore}"

    def _opened(self) -> dict[str, StoredMaps]:
        opened = {}
        for split in sorted(self.splits):
            with suppress(DataError, FileNotFoundError):  # a broken split must not block the others
                opened[split] = self.maps(split)
        return opened

    def _decided(self) -> MaskRule:
        splits = list(self._opened().values())
        rule = MaskRule("indices", stored_dtype(splits), is_given=True) if self.as_stored else decided_rule(splits)
        if rule.remark and rule.kind != "refused":
            warn(f"{rule.remark} {ADVICE}")
        return rule

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "splits": self._opened()}


def _encoded(blobs: Blobs | Callable[[], Blobs], exif_rotate: bool) -> StoredMaps:
    return EncodedMaps(blobs if isinstance(blobs, Blobs) else blobs(), exif_rotate)


def depth_field(
    blobs: Blobs, ids: Integers | None = None, problems: Problems | None = None, *, exif_rotate: bool = True
) -> SpatialField:
    return SpatialField.of("depth", MapColumn.of(DepthSource(EncodedMaps(blobs, exif_rotate)), ids, problems))


def maps_of(source: Source) -> StoredMaps:
    """What lies behind a source: its files where it has any, since it would decode a palette to colours."""
    if isinstance(source, EncodedSource):
        return EncodedMaps(source.blobs, source.exif_rotate)
    return source.maps if isinstance(source, MapSource) else DecodedMaps(Reader.of(source))


class MapSource(Source):
    def __init__(self, maps: StoredMaps) -> None:
        super().__init__(Annotations())
        self.maps = maps
        self._kept: dict[int, Array] = {}
        self._rows = np.zeros((len(maps) * maps.is_resident, 6), np.int64)
        """The address and layout of each array in memory, once it has been checked and converted."""
        keep_freed_pages()

    @abstractmethod
    def _values(self, sample: int) -> Array: ...

    @abstractmethod
    def _reading(self) -> str:
        """All that decides the values, beside the files."""

    def __len__(self) -> int:
        return len(self.maps)

    @property
    def channels(self) -> int:
        return 1

    def read(self, ids: Integers, regions: Integers | None = None) -> Pixels:
        if not self.maps.is_resident:
            return Pixels.of_images(list(map(self._image, ids.tolist())))
        for sample in ids[self._rows[ids, 0] == 0].tolist():
            image = self._kept.setdefault(sample, self._image(sample))
            self._rows[sample, 1:] = *image.shape[:2], *image.strides
            self._rows[sample, 0] = address_of(image)  # last, since other threads go by it
        return Pixels(self._rows[ids, 0], self._rows[ids, 1:], 1, self._kept, self.dtype)

    def _image(self, sample: int) -> Array:
        return np.require(self._values(sample), None, ["C", "A"])[..., np.newaxis]

    def is_ready(self, ids: Integers) -> bool:
        return self.maps.is_resident and bool(self._rows[ids, 0].all())

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_kept": {}, "_rows": np.zeros_like(self._rows)}

    def sizes(self, ids: Integers, *, quick: bool = False) -> Integers:
        sizes = np.zeros((len(ids), 2), np.int64)
        for place, sample in enumerate(() if quick else ids.tolist()):
            with suppress(DataError):
                sizes[place] = self.maps.read(sample).values.shape[:2]
        return sizes

    def describe(self, sample: int) -> str:
        return self.maps.describe(sample)

    def check_unchanged(self) -> None:
        self.maps.check_unchanged()

    def origin(self) -> Origin | None:
        origin = self.maps.origin()
        return origin and Origin(f"{origin.subject}, as {self._reading()}", origin.version)


class MaskSource(MapSource):
    def __init__(self, masks: MaskSet, split: str) -> None:
        super().__init__(masks.maps(split))
        self.masks, self.split = masks, split

    @property
    def dtype(self) -> np.dtype[np.generic]:
        return np.dtype(self.masks.rule.dtype)

    def _values(self, sample: int) -> Array:
        return self.masks.classes_in(self.maps, sample)

    def _reading(self) -> str:
        rule = repr((self.masks.rule, self.masks.classes and len(self.masks.classes), self.masks.ignore))
        return f"masks ({hashlib.sha256(rule.encode()).hexdigest()[:8]})"


class DepthSource(MapSource):
    @cached_property
    def dtype(self) -> np.dtype[np.generic]:
        """That of a few maps, where kernels take it."""
        found = []
        for sample in spread(len(self), _PROBES).tolist():
            with suppress(DataError):
                found.append(self.maps.read(sample).values.dtype)
        dtype = np.result_type(*found or [np.dtype(np.float32)])
        return dtype if dtype.name in MAP_DTYPES else np.dtype(np.int32 if dtype in (np.int8, np.int16) else np.float32)

    def _values(self, sample: int) -> Array:
        stored = self.maps.read(sample)
        values = stored.values
        if stored.palette or values.ndim == 3:
            present = distinct(plane := plane_of(stored))
            channels = unpacked(colours_of(stored, present))
            if np.ptp(channels, axis=1).any():
                raise DataError(
                    f"{self.describe(sample)} has colours, but a depth map has one number for each pixel. "
                    "Use the files that it was drawn from, or read it with imfeed.fields.Image."
                )
            values = replaced(plane, present, channels[:, 0].astype(np.uint8))
        if values.dtype == self.dtype:
            return values
        with np.errstate(invalid="ignore", over="ignore"):
            cast = values.astype(self.dtype)
        if self.dtype.kind != "f" and not np.array_equal(cast, values):
            raise DataError(
                f"{self.describe(sample)} holds {values.dtype}, but the other depth maps hold {self.dtype}. "
                "Save them all with one dtype and in one unit."
            )
        return cast

    def _reading(self) -> str:
        return f"{self.dtype} depth"
