"""Decides how a data set's masks are read, from as few of them as settle the matter.

A few masks of each split settle indices, and black and white ones take more. Colours, palettes that differ between
files, and masks that are nearly all empty take a pass over every mask. The outcome is kept in the cache. Masks that mix
0 and 1 with 0 and 255, or that have thin lines of one grey, are read as stored, with a warning.
"""

import json
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any, BinaryIO

import numpy as np

from imfeed.core.errors import DataError
from imfeed.core.ndarrays import Array, Integers, in_parts, spread
from imfeed.core.progress import progress
from imfeed.data.spatial.mask_pixels import (
    GREY,
    NOISE,
    colours_of,
    distinct,
    has_fringes,
    has_soft_edges,
    palette_colours,
    plane_of,
    stray_level,
    unpacked,
)
from imfeed.data.spatial.mask_rules import ADVICE, MaskRule
from imfeed.data.spatial.stored_maps import StoredMaps
from imfeed.io.decoding.stored_values import StoredValues
from imfeed.io.storage.derived import kept
from imfeed.runtime.threads import in_parallel

_FEW, _MANY = 16, 1024  # masks of each split
_MOST_COLOURS = 255
_WHITE = 255 * GREY
_VERSION = 1


@dataclass
class _Evidence:
    """What some masks hold."""

    forms: dict[str, str] = field(default_factory=dict)
    """A mask of each form that was seen."""
    counts: Counter[str] = field(default_factory=Counter)
    colours: set[int] = field(default_factory=set)
    entries: set[tuple[int, int]] = field(default_factory=set)
    """The palette indices that are used, each with its colour."""
    palettes: set[bytes] = field(default_factory=set)
    dtypes: set[str] = field(default_factory=set)

    def add(self, other: "_Evidence") -> None:
        self.forms = other.forms | self.forms
        self.counts += other.counts
        self.dtypes |= other.dtypes
        # Beyond these sizes nothing changes, so memory stays bounded.
        self.colours |= other.colours if len(self.colours) <= 2 * _MOST_COLOURS else set()
        self.entries |= other.entries if len(self.entries) <= 256 else set()
        self.palettes |= other.palettes if len(self.palettes) < 2 else set()

    @classmethod
    def of(cls, stored: StoredValues, name: str) -> "_Evidence":
        plane = plane_of(stored)
        present = distinct(plane)
        if plane.dtype.kind == "f" and not np.array_equal(present, np.rint(present.clip(-(2**31), 2**31))):
            return cls()  # it fails when it is read
        colours, found = colours_of(stored, present), cls()
        is_tinted = np.ptp(unpacked(colours), axis=1).max() > NOISE * stored.is_lossy
        levels = colours >> 8 & 255 if stored.palette or stored.values.ndim == 3 else present
        forms = ["channels"] * stored.may_have_colour
        if stored.palette:
            found.entries = set(zip(present.tolist(), colours.tolist(), strict=True))
            found.palettes = {palette_colours(stored.palette).tobytes()}
            forms += ["palette", *["tinted palette"] * bool(is_tinted), *["shades"] * _has_shades(levels)]
            forms += ["spare entries"] * (len(present) < len(set(palette_colours(stored.palette).tolist())) - 1)
        elif is_tinted:
            forms.append("lossy colours" if stored.is_lossy else "colours")
        elif stored.values.dtype == bool:
            forms.append("bits")
        elif not _has_shades(levels):
            forms += ["black and white"] * bool(levels.any())
        elif stored.is_lossy or has_soft_edges(plane, levels, present):
            forms.append("soft")
        else:
            is_edge = 64 <= levels.max() <= 255 and len(levels) > 2 and _is_thin(plane, levels, present)
            forms.append("thin" if is_edge else "zero and one" if set(levels.tolist()) <= {0, 1} else "indices")
            is_fringed = is_edge and ((levels >= 32) & (levels < 255)).any() and has_fringes(plane, levels, present)
            forms += ["fringed"] * bool(is_fringed)
        if stored.values.ndim == 2:
            is_plain = plane.dtype in (np.uint8, np.uint16)
            found.dtypes = {plane.dtype.name if is_plain else "int32"}
        if not stored.is_lossy:
            found.colours = set(colours[: 2 * _MOST_COLOURS].tolist()) - {-1}
        found.forms, found.counts = dict.fromkeys(forms, name), Counter(forms)
        return found

    def rule(self) -> tuple[MaskRule, int | None]:
        """The rule, and how many masks of each split must have been seen to trust it. None means all."""
        forms = self.forms
        if "lossy colours" in forms:
            reason = (
                f"{forms['lossy colours']} has colours and is compressed with loss, so that they cannot be counted."
            )
            return MaskRule("refused", remark=f"{reason} {ADVICE} Each pixel then takes the nearest colour."), _FEW
        has_indices = "indices" in forms or "zero and one" in forms
        has_greys = has_indices or bool({"black and white", "soft", "thin"} & forms.keys())
        others_agree = "colours" not in forms and (not has_greys or (has_indices and "tinted palette" in forms))
        if "palette" in forms and others_agree and self._palettes_agree():
            is_fixed = len(self.palettes) == 1 and "spare entries" in forms
            entries = enumerate(np.frombuffer(min(self.palettes), np.int64).tolist()) if is_fixed else self.entries
            return MaskRule("indices", self.dtype, tuple(sorted(entries))), _FEW if is_fixed else _MANY
        if "colours" in forms or "tinted palette" in forms:
            return self._by_colour()
        if "soft" in forms and not has_indices:
            return MaskRule("threshold"), _MANY
        if has_indices or "thin" in forms or "shades" in forms:
            rule = MaskRule("levels" if "palette" in forms else "indices", self.dtype, remark=self._doubt())
            is_plain = has_indices and not {"channels", "palette", "soft"} & forms.keys()
            return rule, _FEW if is_plain else _MANY
        if "black and white" in forms or ("palette" in forms and _WHITE in self.colours):
            return MaskRule("binary"), _MANY
        return MaskRule("levels" if "palette" in forms else "indices", self.dtype), _MANY if "bits" in forms else None

    @property
    def dtype(self) -> str:
        return max(self.dtypes, key=["uint8", "uint16", "int32"].index, default="uint8")

    def _palettes_agree(self) -> bool:
        indices, colours = ({entry[at] for entry in self.entries} for at in (0, 1))
        return len(self.palettes) == 1 or len(indices) == len(colours) == len(self.entries)

    def _by_colour(self) -> tuple[MaskRule, int | None]:
        if len(self.colours) > _MOST_COLOURS:
            example = self.forms.get("colours") or self.forms["tinted palette"]
            reason = f"The masks, such as {example}, have more than {_MOST_COLOURS} colours, too many for classes."
            return MaskRule("refused", remark=f"{reason} If they are images, use imfeed.fields.Image. {ADVICE}"), _FEW
        return MaskRule("colours", table=tuple((each, at) for at, each in enumerate(sorted(self.colours)))), None

    def _doubt(self) -> str:
        if "soft" in self.forms and self.counts["soft"] > self.counts["indices"] + self.counts["zero and one"]:
            usual, odd = self.forms["soft"], self.forms.get("indices") or self.forms["zero and one"]
            return f"{usual} is black and white with soft edges, but {odd} holds classes, so all are read as stored."
        if "fringed" in self.forms and not {"indices", "zero and one"} & self.forms.keys():
            return f"{self.forms['fringed']} is black and white with thin grey lines, which are read as classes."
        if "indices" not in self.forms and min(self.counts["zero and one"], self.counts["black and white"]) > 1:
            white, one = self.forms["black and white"], self.forms["zero and one"]
            return f"{white} holds only 0 and 255, but {one} only 0 and 1, so 255 is not read as class 1."
        return ""


def _has_shades(levels: Array) -> bool:
    return bool(((levels != 0) & (levels != 255)).any())


def _is_thin(plane: Array, levels: Array, present: Array) -> bool:
    """Whether its greys could be the soft edge of a small shape."""
    return bool(levels.min() >= 0) and stray_level(plane, levels, present) is None


def decided_rule(splits: Sequence[StoredMaps]) -> MaskRule:
    evidence = _surveyed(splits, _FEW)
    rule, needed = evidence.rule()
    if needed == _FEW or all(len(maps) <= _FEW for maps in splits):
        return rule

    def look_further() -> MaskRule:
        rule, needed = _surveyed(splits, _MANY).rule()
        is_settled = needed or all(len(maps) <= _MANY for maps in splits)
        return rule if is_settled else _surveyed(splits, None).rule()[0]

    def write(file: BinaryIO) -> dict[str, Any]:
        file.write(json.dumps(asdict(look_further())).encode())
        return {}

    origins = [origin for maps in splits if not maps.is_in_memory and (origin := maps.origin())]
    if len(origins) < len(splits):
        return look_further()
    subject, versions = " + ".join(each.subject for each in origins), [each.version for each in origins]
    rule = MaskRule(
        **json.loads(kept("mask-rule", subject, (_VERSION, versions), write, bulky=False).content.tobytes())
    )
    return replace(rule, table=tuple((key, number) for key, number in rule.table))


def stored_dtype(splits: Sequence[StoredMaps]) -> str:
    """The one that holds the values of a few masks."""
    return _surveyed(splits, _FEW).dtype


def _surveyed(splits: Sequence[StoredMaps], most: int | None) -> _Evidence:
    """Masks that cannot be decoded have no say. They fail when they are read."""

    def look(maps: StoredMaps, ids: Integers) -> tuple[int, _Evidence]:
        found = _Evidence()
        for sample in ids.tolist():
            with suppress(DataError):
                found.add(_Evidence.of(maps.read(sample), maps.describe(sample)))
        return len(ids), found

    chosen = [(maps, spread(len(maps), most or len(maps))) for maps in splits if len(maps)]
    tasks, evidence = [partial(look, maps, part) for maps, ids in chosen for part in in_parts(ids, 16)], _Evidence()
    with progress("Looking at the masks", sum(len(ids) for _, ids in chosen)) as advance:
        # The few that settle most data sets do not start threads.
        for count, found in (task() for task in tasks) if most == _FEW else in_parallel(tasks):
            evidence.add(found)
            advance(count)
    return evidence
