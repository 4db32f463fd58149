"""What one mask holds. Masks are mostly long runs of one value, which makes these questions cheap."""

import numpy as np

from imfeed.core.ndarrays import Array, Integers
from imfeed.io.decoding.stored_values import StoredValues

GREY = 0x010101
"""A colour is the number 0xRRGGBB, so that numbers sort as colours do. A grey is its level times this."""
NOISE = 8
"""How far JPEG moves the level of an even area."""


def packed(colours: Array) -> Array:
    """From …×3 bytes."""
    numbers: Array = colours[..., 0].astype(np.int32) << 16
    numbers |= colours[..., 1].astype(np.int32) << 8
    numbers |= colours[..., 2]
    return numbers


def unpacked(colours: Array) -> Array:
    channels: Array = colours[..., np.newaxis] >> np.array([16, 8, 0]) & 255
    return channels


def colour_name(colour: int) -> str:
    return str((colour >> 16, colour >> 8 & 255, colour & 255))


def palette_colours(palette: bytes) -> Integers:
    """All 256. An index beyond the palette shows as black."""
    return packed(np.frombuffer(palette[:768].ljust(768, b"\0"), np.uint8).reshape(256, 3)).astype(np.int64)


def plane_of(stored: StoredValues) -> Array:
    """One number for each pixel: its value, or its colour."""
    values = stored.values
    return packed(values) if values.ndim == 3 else values.view(np.uint8) if values.dtype == bool else values


def colours_of(stored: StoredValues, present: Array) -> Integers:
    """How these numbers of its plane look. -1 for one that is no 8-bit grey."""
    if stored.values.ndim == 3:
        return present.astype(np.int64)
    if stored.palette:
        return palette_colours(stored.palette)[present]
    levels = present.astype(np.int64) * (255 if stored.values.dtype == bool else 1)
    return np.where((levels >= 0) & (levels < 256), levels * GREY, -1)


def _run_starts(flat: Array) -> Integers:
    changes = np.ones(len(flat), bool)
    np.not_equal(flat[1:], flat[:-1], out=changes[1:])
    return np.flatnonzero(changes)


def distinct(plane: Array) -> Array:
    flat = plane.ravel()
    runs = flat[_run_starts(flat)]
    return np.flatnonzero(np.bincount(runs)) if plane.dtype == np.uint8 else np.unique(runs)


def replaced(plane: Array, present: Array, numbers: Array) -> Array:
    """The plane with each of its `distinct` values replaced by a number."""
    flat = plane.ravel()
    starts = _run_starts(flat)
    if plane.dtype == np.uint8 and len(starts) > len(flat) // 32:  # long runs are five times as fast as a table
        table = np.zeros(256, numbers.dtype)
        table[present] = numbers
        return table.take(plane, mode="wrap")  # which needs no check of bounds
    return numbers[present.searchsorted(flat[starts])].repeat(np.diff(starts, append=len(flat))).reshape(plane.shape)


def area_values(plane: Array) -> Array:
    """The values that fill 5×5 pixels somewhere. Those of blurred edges and of JPEG's ringing do not."""
    corner = plane[:-1, :-1]
    even = (corner == plane[1:, :-1]) & (corner == plane[:-1, 1:]) & (corner == plane[1:, 1:])
    for step in (1, 2):
        even = even[step:] & even[:-step]
        even = even[:, step:] & even[:, :-step]
    return distinct(plane[: even.shape[0], : even.shape[1]][even])


def stray_level(plane: Array, levels: Array, present: Array) -> int | None:
    """A level of an area that is neither black nor white. `levels` are those of the `present` values."""
    areas = levels[present.searchsorted(area_values(plane))]
    lowest = NOISE if levels.max() >= 128 else 0  # without any white, a faint level is no noise
    return next(iter(areas[(areas > lowest) & (areas < 255 - NOISE)].tolist()), None)


def has_fringes(plane: Array, levels: Array, present: Array) -> bool:
    """Whether all its areas are black or white, and most of its pixels."""
    if not 128 <= levels.max() <= 255 or levels.min() < 0 or not len(area_values(plane)):
        return False
    between = replaced(plane, present, (levels > 2 * NOISE) & (levels < 255 - 2 * NOISE))
    return int(np.count_nonzero(between)) < plane.size / 2 and stray_level(plane, levels, present) is None


def has_soft_edges(plane: Array, levels: Array, present: Array) -> bool:
    """Whether it is black and white but for anti-aliasing, or for having once been a JPEG."""
    greys = levels[(levels > 0) & (levels < 255)]
    return len(greys) >= 3 and bool(greys.max() >= 128) and has_fringes(plane, levels, present)
