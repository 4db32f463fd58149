"""The ways in which stored values become class numbers. Each refuses a mask that contradicts it.

With a mapping, each pixel of a JPEG takes the nearest key. Without one, a JPEG of several classes is an error.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from imfeed.core.ndarrays import Array
from imfeed.data.spatial.mask_pixels import (
    GREY,
    NOISE,
    area_values,
    colour_name,
    colours_of,
    distinct,
    has_soft_edges,
    palette_colours,
    plane_of,
    replaced,
    stray_level,
    unpacked,
)
from imfeed.io.decoding.stored_values import StoredValues

ADVICE = "State the classes with ds.with_fields(segmentation=imfeed.fields.Segmentation(mapping={stored: class, ...}))."
_SHOWN = 24


class MaskError(ValueError):
    """The message follows the mask's name."""


@dataclass(frozen=True)
class MaskRule:
    """It is plain data, which the cache keeps as JSON."""

    kind: str
    """`indices`, `levels` (greys, also behind a palette), `binary`, `threshold`, `colours`, `values` or `refused`."""
    dtype: str = "uint8"
    table: tuple[tuple[int, int], ...] = ()
    """The class of each colour or value. For `indices`, the colour of each palette index that was seen."""
    is_given: bool = False
    """Whether the user or the format stated it."""
    remark: str = ""
    """Why it is `refused`, or else a doubt to warn of."""

    def __str__(self) -> str:
        if self.kind in ("colours", "values"):
            pairs = [f"{self._name(key)} → {number}" for key, number in self.table[:_SHOWN]]
            pairs += [f"and {len(self.table) - _SHOWN:,} more"] * (len(self.table) > _SHOWN)
            how = "follow the mapping" if self.is_given else "are numbered in sorted order"
            return f"{self.kind} {how}: {', '.join(pairs)}"
        return {
            "indices": f"{'palette indices' if self.table else 'values'} are read as stored",
            "levels": "grey levels are read as stored, through the palette where a file has one",
            "binary": "the masks hold only 0 and 255, which become 0 and 1",
            "threshold": "the masks are black and white with soft edges: 0 to 127 become 0, and 128 to 255 become 1",
            "refused": self.remark,
        }[self.kind]

    def apply(self, stored: StoredValues) -> Array:
        """H×W class numbers of this rule's dtype."""
        values = stored.values
        if values.dtype == np.uint8 and values.ndim == 2 and not stored.is_lossy:  # the usual cases need no table
            if self.kind == "indices" and (self.is_given or not stored.palette or self._is_usual(stored.palette)):
                return values.astype(self.dtype, copy=False)
            if self.kind in ("binary", "threshold") and not stored.palette and (values + np.uint8(1)).max() <= 1:
                return values & np.uint8(1)
        plane, limits = plane_of(stored), np.iinfo(self.dtype)
        is_wide = self.kind == "indices" and values.dtype.kind in "iu" and values.itemsize > 1
        if is_wide and limits.min <= values.min() and values.max() <= limits.max:
            return values.astype(self.dtype, copy=False)
        present = distinct(plane)
        if plane.dtype.kind == "f" and len(odd := present[~np.isfinite(present) | (present != np.rint(present))]):
            raise MaskError(f"holds {odd[0]:g}, but classes are whole numbers. Round the masks, or threshold them.")
        numbers = self._numbers(stored, plane, present)
        if limits.min > numbers.min() or numbers.max() > limits.max:
            odd = numbers.max() if numbers.max() > limits.max else numbers.min()
            raise MaskError(f"holds {odd}, but the masks are read as {self.dtype}. Save them all with one dtype.")
        if np.array_equal(numbers, present):
            return plane.astype(self.dtype, copy=False)
        return replaced(plane, present, numbers.astype(self.dtype))

    def _numbers(self, stored: StoredValues, plane: Array, present: Array) -> Array:
        if self.kind == "colours":
            return self._looked_up(stored, plane, present, colours_of(stored, present))
        keys = present
        if stored.values.ndim == 3 or (stored.palette and self.kind not in ("indices", "values")):
            keys = self._levels(stored, colours_of(stored, present))
        if self.kind == "values":
            return self._looked_up(stored, plane, present, keys.astype(np.int64))
        if self.kind in ("binary", "threshold"):
            return keys if stored.values.dtype == bool else self._halved(stored, plane, present, keys)
        if stored.is_lossy and keys.any():
            raise MaskError("is compressed with loss, as a JPEG is, so its values are not exact. Use the PNG masks.")
        if self.kind == "indices" and stored.palette and not self.is_given:
            self._check_palette(present.tolist(), colours_of(stored, present).tolist())
        return keys

    def _levels(self, stored: StoredValues, colours: Array) -> Array:
        channels = unpacked(colours)
        tints = np.ptp(channels, axis=1)
        if tints.max() > NOISE * stored.is_lossy:
            raise MaskError(f"has the colour {colour_name(int(colours[tints.argmax()]))}, but {self}. {ADVICE}")
        return channels[:, 1]

    def _halved(self, stored: StoredValues, plane: Array, present: Array, levels: Array) -> Array:
        odd = levels[(levels != 0) & (levels != 255)]
        stray = odd[0] if len(odd) else None
        has_greys = len(odd) and odd.min() >= 0 and odd.max() < 256
        if has_greys and (self.kind == "threshold" or stored.is_lossy or has_soft_edges(plane, levels, present)):
            stray = stray_level(plane, levels, present)
        if stray is not None:
            raise MaskError(f"holds the value {int(stray)}, but to judge by the others, {self}. {ADVICE}")
        return (levels >= 128).astype(np.uint8)

    def _looked_up(self, stored: StoredValues, plane: Array, present: Array, keys: Array) -> Array:
        known, numbers = self._columns
        places = known.searchsorted(keys).clip(max=len(known) - 1)
        unknown = known[places] != keys
        if stored.is_lossy and self.is_given and unknown.any():  # the nearest, unless a whole area is far from all
            own, theirs = (unpacked(each) if self.kind == "colours" else each[:, np.newaxis] for each in (keys, known))
            distances = np.array([((own - each) ** 2).sum(axis=1) for each in theirs])
            places = distances.argmin(axis=0)
            unknown = (distances.min(axis=0) > own.shape[1] * NOISE**2) & np.isin(present, area_values(plane))
        if unknown.any():
            key = int(keys[at := unknown.argmax()])
            what = f"the {self.kind[:-1]} {self._name(key)}" if key >= 0 else f"the value {int(present[at])}"
            if self.is_given:
                raise MaskError(f"holds {what}, which the mapping lacks. Add it, with a class or the value of ignore.")
            raise MaskError(f"holds {what}, which no mask had when the colours were numbered. Load the data again.")
        found: Array = numbers[places]
        return found

    def _check_palette(self, indices: list[int], colours: list[int]) -> None:
        usual = dict(self.table)
        for index, colour in zip(indices, colours, strict=True):
            is_hidden_grey = not usual and colour % GREY == 0 and colour != index * GREY and index != 255
            if is_hidden_grey or (usual[index] != colour if index in usual else colour in usual.values()):
                raise MaskError(
                    f"has a palette that shows index {index} as {colour_name(colour)}, unlike the other masks, whose "
                    f"{self}. {ADVICE} Its keys may be colours."
                )

    def _is_usual(self, palette: bytes) -> bool:
        if palette not in self._palettes and len(self._palettes) < 16:
            indices, colours = self._columns
            self._palettes[palette] = len(indices) == 256 and np.array_equal(palette_colours(palette), colours)
        return self._palettes.get(palette, False)

    def _name(self, key: int) -> str:
        return colour_name(key) if self.kind == "colours" else str(key)

    @cached_property
    def _palettes(self) -> dict[bytes, bool]:
        return {}

    @cached_property
    def _columns(self) -> Array:
        return np.array(sorted(self.table), np.int64).reshape(-1, 2).T.copy()


def dtype_for(lowest: float, highest: float) -> str:
    return "int32" if lowest < 0 or highest > 65535 else "uint16" if highest > 255 else "uint8"


def mapping_rule(mapping: Any) -> MaskRule:
    """From stored values, or from colours as (r, g, b) or "#rrggbb", to class numbers."""
    if not isinstance(mapping, Mapping) or not mapping:
        raise TypeError(
            "mapping must be a dict from stored values or colours to class numbers, such as {0: 0, 255: 1} or "
            f"{{(0, 0, 0): 0, '#ff0000': 1}}, but is {mapping!r:.80}."
        )
    has_colours, table = any(isinstance(key, str | tuple) for key in mapping), dict[int, int]()
    for key, number in mapping.items():
        if not isinstance(number, Integral) or not -(2**31) <= int(number) < 2**31:
            raise ValueError(
                f"mapping must give class numbers, but gives {number!r} for {key!r}. Names go in classes=."
            )
        if table.setdefault(_key(key, has_colours), int(number)) != int(number):
            raise ValueError(f"mapping gives the colour {key!r} two classes.")
    dtype = dtype_for(min(table.values()), max(table.values()))
    return MaskRule("colours" if has_colours else "values", dtype, tuple(sorted(table.items())), is_given=True)


def _key(key: Any, is_colour: bool) -> int:
    if not is_colour and isinstance(key, Integral) and abs(int(key)) < 2**63:
        return int(key)
    if isinstance(key, str) and re.fullmatch(r"#[0-9a-fA-F]{6}", key):
        return int(key[1:], 16)
    if isinstance(key, tuple) and len(key) == 3 and all(isinstance(at, Integral) and 0 <= int(at) < 256 for at in key):
        return int.from_bytes(bytes(map(int, key)))
    raise ValueError(
        f"The keys of mapping must be all whole numbers, or all colours as (r, g, b) on 0..255 or '#rrggbb', but one "
        f"is {key!r}."
    )
