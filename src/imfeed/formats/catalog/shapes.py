"""`shapes`: a generated, learnable set of 32×32 colour images, so that everything can be tried offline.

Only exactly rounded arithmetic is used, so the pixels are the same on every machine. No class changes when mirrored.
"""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from imfeed.core.ndarrays import Array, Bytes
from imfeed.data.labels import LabelReader, RawLabels
from imfeed.data.sources.source import Source
from imfeed.data.sources.stored import StoredSource
from imfeed.formats.format import Openers
from imfeed.runtime.draws import Draws, sample_keys

_SIDE = 32
_COUNTS = {"train": 10000, "test": 2000}
_CHUNK = 100


def _box(x: Array, y: Array, half_width: float, half_height: float) -> Array:
    return np.maximum(abs(x) - half_width, abs(y) - half_height)


def _plus(x: Array, y: Array) -> Array:
    return np.minimum(_box(x, y, 1, 0.26), _box(x, y, 0.26, 1))


# Roughly the distance from a shape's outline, negative inside, for a shape of radius 1.
DISTANCES: dict[str, Callable[[Array, Array], Array]] = {
    "disc": lambda x, y: np.sqrt(x * x + y * y) - 0.95,
    "ring": lambda x, y: abs(np.sqrt(x * x + y * y) - 0.8) - 0.2,
    "square": lambda x, y: _box(x, y, 0.85, 0.85),
    "frame": lambda x, y: abs(_box(x, y, 0.72, 0.72)) - 0.18,
    "diamond": lambda x, y: (abs(x) + abs(y) - 1.1) * 0.7,
    "triangle": lambda x, y: np.maximum(abs(x) * 0.87 - y * 0.5 - 0.5, y - 0.75),
    "plus": _plus,
    "cross": lambda x, y: _plus((x + y) * 0.65, (x - y) * 0.65),
    "rows": lambda x, y: _box(x, abs(y) - 0.55, 0.95, 0.24),
    "columns": lambda x, y: _box(abs(x) - 0.55, y, 0.24, 0.95),
}


def open_splits(*, classes: Iterable[str] | None = None, label_type: str | None = None) -> Openers:
    reader = LabelReader(classes, label_type)
    return {split: partial(_generate, index, count, reader) for index, (split, count) in enumerate(_COUNTS.items())}


def _generate(split: int, count: int, reader: LabelReader) -> Source:
    draws = Draws(sample_keys(0, split, np.arange(count, dtype=np.int64)), "shapes", 0)
    parameters = np.stack([draws.uniform(slot) for slot in range(12)], axis=1).astype(np.float32)[..., None, None]
    labels = np.arange(count, dtype=np.int64) % len(DISTANCES)
    planes = np.empty((count, 3, _SIDE, _SIDE), np.uint8)
    for label, distance in enumerate(DISTANCES.values()):
        for start in range(label, count, _CHUNK * len(DISTANCES)):
            chosen = slice(start, start + _CHUNK * len(DISTANCES), len(DISTANCES))
            planes[chosen] = _draw(distance, parameters[chosen])
    return StoredSource([planes.transpose(0, 2, 3, 1)], reader.read(RawLabels(labels, classes=tuple(DISTANCES))))


def _draw(distance: Callable[[Array, Array], Array], parameters: Array) -> Bytes:
    """`parameters` holds twelve numbers on 0..1 for each image."""
    across, down, size, tilt, shading, polarity = (parameters[:, slot : slot + 1] for slot in range(6))
    grid = np.arange(_SIDE, dtype=np.float32)
    radius = 7 + 4 * size
    x, y = (grid - (12.5 + 6 * across)) / radius, (grid[:, None] - (12.5 + 6 * down)) / radius
    slope = (tilt - 0.5) * 0.4
    cover = np.clip(0.5 - distance(x + slope * y, y - slope * x) * radius, 0, 1)
    dark, light = 15 + 85 * parameters[:, 6:9], 130 + 125 * parameters[:, 9:12]
    ink, paper = np.where(polarity < 0.7, light, dark), np.where(polarity < 0.7, dark, light)
    paper = np.clip(paper + (shading - 0.5) * 2 * (grid[:, None] - 15.5), 0, 255)
    pixels: Bytes = (paper + cover * (ink - paper)).astype(np.uint8)
    return pixels
