"""`shape-scenes`: a generated data set with exact masks, boxes, keypoints and captions.

Like `shapes`, it uses only arithmetic that IEEE 754 rounds exactly, so every machine draws the same pixels.
"""

from functools import partial

import numpy as np

from imfeed.core.arguments import flag
from imfeed.core.ndarrays import Array, Bytes, Integers
from imfeed.data.annotations import Annotations
from imfeed.data.columns import StoredColumn
from imfeed.data.field import Field
from imfeed.data.labels import object_array
from imfeed.data.sources.source import Source
from imfeed.data.sources.stored import StoredSource
from imfeed.data.spatial.map_columns import MapColumn
from imfeed.data.spatial.object_columns import ObjectColumn
from imfeed.data.spatial.object_table import ObjectTable
from imfeed.data.spatial_field import SpatialField
from imfeed.formats.catalog.shapes import DISTANCES
from imfeed.formats.format import Openers
from imfeed.runtime.draws import Draws, sample_keys

_SIDE, _MOST_OBJECTS, _GRAIN = 64, 3, 4
_COUNTS = {"train": 2000, "test": 200}
_CHUNK = 50
# Each of these is its own mirror image, so that a flip gives a sample that could have been drawn.
_CLASSES = ("disc", "plus", "square", "triangle")
_COLOURS = {
    "red": (230, 60, 50),
    "orange": (245, 150, 40),
    "yellow": (240, 230, 70),
    "green": (70, 200, 80),
    "blue": (70, 140, 250),
    "white": (235, 235, 235),
}
_KEYPOINTS = {"top": (0, -1), "left": (-1, 0), "right": (1, 0), "bottom": (0, 1)}


def open_splits(*, instance_masks: bool = False) -> Openers:
    has_masks = flag("instance_masks", instance_masks)
    return {split: partial(_generate, index, count, has_masks) for index, (split, count) in enumerate(_COUNTS.items())}


def _generate(split: int, count: int, has_masks: bool) -> Source:
    draws = Draws(sample_keys(0, split, np.arange(count, dtype=np.int64)), "shape-scenes", 0)
    scenes = _Scenes(draws)
    parts = [slice(start, start + _CHUNK) for start in range(0, count, _CHUNK)]
    instances = np.concatenate([scenes.instances(part) for part in parts])
    images, classes = np.empty((count, _SIDE, _SIDE, 3), np.uint8), np.empty((count, _SIDE, _SIDE, 1), np.uint8)
    paper = draws.uniforms(6, 3, 25, 85).T.astype(np.uint8)
    inks = np.concatenate([paper[:, np.newaxis], np.array([*_COLOURS.values()], np.uint8)[scenes.colours]], axis=1)
    numbers = np.pad(scenes.labels + 1, [(0, 0), (1, 0)]).astype(np.uint8)
    texture = draws.uniforms(7, (_SIDE // _GRAIN) ** 2, 0, 40).T.astype(np.uint8).reshape(count, _SIDE // _GRAIN, -1, 1)
    for sample, shown in enumerate(instances):
        images[sample], classes[sample, ..., 0] = inks[sample].take(shown, axis=0), numbers[sample].take(shown)
    images += texture.repeat(_GRAIN, 1).repeat(_GRAIN, 2) * (classes == 0)
    table = scenes.objects(instances)
    draw_masks = partial(_instance_masks, instances) if has_masks else None
    source = StoredSource([images], Annotations())
    source.extra_fields = {
        "caption": Field.of(StoredColumn(count, {"": object_array(map(scenes.caption, range(count)))}, ""), "text"),
        "segmentation": SpatialField.of(
            "segmentation", MapColumn.of(StoredSource([classes], Annotations())), classes=("background", *_CLASSES)
        ),
        "objects": SpatialField.of(
            "objects",
            ObjectColumn(table, "sample {} of shape-scenes".format, draw_masks=draw_masks),
            classes=_CLASSES,
            ids=tuple(range(len(_CLASSES))),
            keypoints=tuple(_KEYPOINTS),
            flip_pairs=((1, 2),),
        ),
    }
    return source


class _Scenes:
    """The arrays have a row for each image and a column for each object that it could have, from back to front."""

    def __init__(self, draws: Draws) -> None:
        def below(slot: int, bound: int | Integers) -> Integers:
            return (draws.uniforms(slot, _MOST_OBJECTS).T * bound).astype(np.int64)

        self.counts = (draws.below(0, 1 + 3 * _MOST_OBJECTS) + 2) // 3  # a tenth of the images have no objects
        self.labels, self.colours = below(1, len(_CLASSES)), below(2, len(_COLOURS))
        self.radii = 8 + below(3, 7)
        # Each centre has a quarter of the image to itself, so objects touch and overlap but are never hidden.
        quarters = np.argsort(draws.uniforms(4, 4).T, axis=1, kind="stable")[:, :_MOST_OBJECTS]
        jitter = (draws.uniforms(5, 2 * _MOST_OBJECTS).T * 10).astype(np.int64).reshape(-1, _MOST_OBJECTS, 2)
        self.centres = 14 + 26 * np.stack([quarters % 2, quarters // 2], axis=2) + jitter

    def instances(self, part: slice) -> Bytes:
        """For each pixel, the object that is seen there, from 1, or 0."""
        counts, labels, radii, centres = self.counts[part], self.labels[part], self.radii[part], self.centres[part]
        instances, grid = np.zeros((len(counts), _SIDE, _SIDE), np.uint8), np.arange(_SIDE)
        for slot in range(_MOST_OBJECTS):
            for label, name in enumerate(_CLASSES):
                chosen = np.flatnonzero((slot < counts) & (labels[:, slot] == label))
                offsets = (grid - centres[chosen, slot, :, np.newaxis]) / radii[chosen, slot, np.newaxis, np.newaxis]
                x, y = offsets.astype(np.float32).transpose(1, 0, 2)
                inside = DISTANCES[name](x[:, np.newaxis], y[:, :, np.newaxis]) <= 0
                instances[chosen] = np.where(inside, slot + 1, instances[chosen])
        return instances

    def objects(self, instances: Bytes) -> ObjectTable:
        samples, slots = np.nonzero(np.arange(_MOST_OBJECTS) < self.counts[:, np.newaxis])
        masks = instances[samples] == (slots + 1).astype(np.uint8)[:, np.newaxis, np.newaxis]
        (left, right), (top, bottom) = _ends(masks.any(axis=1)), _ends(masks.any(axis=2))
        reach = (self.radii[samples, slots] // 2)[:, np.newaxis, np.newaxis] * np.array([*_KEYPOINTS.values()])
        points = self.centres[samples, slots, np.newaxis] + reach
        is_seen = masks[np.arange(len(masks))[:, np.newaxis], points[..., 1], points[..., 0]]
        arrays: dict[str, Array] = {
            "boxes": np.stack([left, top, right, bottom], axis=1).astype(np.float32),
            "labels": self.labels[samples, slots],
            "keypoints": np.dstack([points + 0.5, 1 + is_seen]).astype(np.float32),
        }
        return ObjectTable.of_counts(self.counts, arrays)

    def caption(self, sample: int) -> str:
        each = zip(self.colours[sample].tolist(), self.labels[sample].tolist(), strict=True)
        names = [f"{list(_COLOURS)[colour]} {_CLASSES[label]}" for colour, label in each][: self.counts[sample]]
        *others, last = [f"{'an' if name[0] == 'o' else 'a'} {name}" for name in names] or ["an empty background"]
        return f"{', '.join(others)} and {last}" if others else last


def _ends(is_covered: Array) -> tuple[Array, Array]:
    return is_covered.argmax(axis=1), _SIDE - is_covered[:, ::-1].argmax(axis=1)


def _instance_masks(instances: Bytes, sample: int, height: int, width: int) -> Bytes:
    numbers = np.arange(1, instances[sample].max() + 1)
    masks: Bytes = (instances[sample] == numbers[:, np.newaxis, np.newaxis]).astype(np.uint8)
    return masks
