"""What a few pairs of files show, where their names leave a doubt."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np

from imfeed.core.ndarrays import Array, spread
from imfeed.io.decoding import ImageError, decode, losses, native_decoding
from imfeed.io.decoding.stored_values import decode_values

_PROBES = 5
_CELLS = 8
_ALIKE = 0.7
MAP_LOOKS = ("map", "deep")
_MAPS_BESIDE: dict[str | None, tuple[str, ...]] = {"map": (), "deep": ("map",)}
"""What counts as a map beside an image of each look. Deep values beside a photo are depths."""


class PixelEvidence:
    """`pairs` are paths. Files that cannot be read have no say."""

    def __init__(self, pairs: Sequence[tuple[str, str]]) -> None:
        self._pairs = [pairs[at] for at in spread(len(pairs), _PROBES).tolist()] if pairs else []

    @cached_property
    def shows_photos(self) -> bool:
        """Whether the partners are colourful or JPEGs, and look like no masks."""
        return _most(look == "photo" for look in self._partners)

    @cached_property
    def shows_maps(self) -> bool:
        """Whether the partners look like masks or depth maps, and the images do not."""
        known = ((look, image) for look, (image, _) in zip(self._partners, self._pairs, strict=True) if look)
        return _most(look in _MAPS_BESIDE.get(look_of(image), MAP_LOOKS) for look, image in known)

    @cached_property
    def _partners(self) -> list[str | None]:
        return [look_of(partner) for _, partner in self._pairs]

    @cached_property
    def shows_one_scene(self) -> bool:
        """Whether each partner is bright where its image is, and more so than another image's partner."""
        cells = []
        for pair in self._pairs:
            with suppress(OSError, ImageError):
                cells.append([_cells(path) for path in pair])
        if not cells:
            return False
        images, partners = np.array(cells).swapaxes(0, 1)
        alike = images @ partners.T
        own = alike.diagonal()
        # Aligned faces are all alike, but a true partner is the likest. Frames of one video may tie.
        return 2 * int(((own > _ALIKE) & ((own >= alike.max(axis=1)) | (own > 0.98))).sum()) > len(own)


def _most(votes: Iterable[bool]) -> bool:
    return sum(1 if vote else -1 for vote in votes) > 0


def look_of(path: str) -> str | None:
    """`map`, `deep`, `photo`, `grey`, or None where that cannot be told."""
    try:
        stored = decode_values(Path(path).read_bytes())
    except (OSError, ImageError):
        return "photo" if path.lower().endswith(("jpg", "jpeg")) else None
    if _is_map(stored.values):
        return "map"
    if stored.values.dtype != np.uint8:
        return "deep"
    return "photo" if stored.is_lossy or stored.values.ndim == 3 else "grey"


def _is_map(values: Array) -> bool:
    rows = np.atleast_3d(values[:: max(len(values) // 64, 1)])
    colours = rows[..., 0] if values.ndim == 2 else rows.astype(np.int64) @ 256 ** np.arange(rows.shape[2])
    is_flat = 10 * (colours[:, 1:] == colours[:, :-1]).sum() > 9 * colours[:, 1:].size
    is_black_and_white = values.dtype == np.uint8 and values.ndim == 2 and ((rows < 32) | (rows > 223)).mean() > 0.95
    return bool(is_flat or is_black_and_white or len(np.unique(colours)) <= min(32, colours.size // 4))


def _brightness(data: bytes) -> Array:
    if not losses.may_lose(data[:32]) or not (losses.lacks_eight_bit_reading(data) or losses.few_levels(data)):
        return decode(data, 1)[..., 0].astype(np.float32)
    with native_decoding.opened(data) as image:
        grey = np.nan_to_num(native_decoding.decode(image), posinf=0, neginf=0).mean(axis=2, dtype=np.float64)
    levels: Array = grey * (255 / (np.ptp(grey) or 1))
    return levels


def _cells(path: str) -> Array:
    """The mean brightness on a coarse grid, as a centred vector of length 1."""
    grey = _brightness(Path(path).read_bytes())
    for _ in range(2):
        starts = np.arange(_CELLS) * len(grey) // _CELLS
        grey = (np.add.reduceat(grey, starts) / np.diff(starts, append=len(grey)).clip(1)[:, np.newaxis]).T
    centred: Array = (grey - grey.mean()).ravel()
    return centred / max(float(np.linalg.norm(centred)), 1.0)
