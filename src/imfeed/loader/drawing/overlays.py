"""Draws a sample's targets: masks and objects over its image, and depth maps and second images beside it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from imfeed.core.ndarrays import Array, Bytes, Flags
from imfeed.data.sources.shrinking import nearest_exact
from imfeed.data.spatial_field import SpatialField
from imfeed.loader.drawing.grid import as_rgba, wrapped
from imfeed.loader.drawing.legend import Colour, Legend, stripes

_ENLARGED_TO, _SHRUNK_TO = 208, 320
_OPACITY = 0.45
_MOST_TAGS, _TAG_HEIGHT, _LONGEST_TAG = 20, 12, 110
_BLACK, _WHITE = (0, 0, 0), (255, 255, 255)
_SIDE_COLOURS = (0, 230, 255), (255, 60, 220)
_NEAR_TO_FAR = np.array([(253, 231, 37), (94, 201, 98), (33, 145, 140), (59, 82, 139), (68, 1, 84)])
_NO_READING = 0, 65535


class Painter:
    """It draws at the size that an image is shown at, so that lines and names stay sharp."""

    def __init__(self, fields: Mapping[str, SpatialField]) -> None:
        self.fields = fields
        self.legend = Legend(name for field in fields.values() for name in field.classes or ())
        self._font = ImageFont.load_default(10)

    def cells(self, image: Bytes, targets: Mapping[str, Any]) -> list[Bytes | Image.Image]:
        """The image with its first mask and its objects, and then all else. `targets` are as in `Dataset.sample`."""
        if not self.fields:
            return [image]
        longer = max(image.shape[:2])
        factor = min(max(_ENLARGED_TO // longer, 1), _SHRUNK_TO / longer)
        height, width = (max(round(side * factor), 1) for side in image.shape[:2])
        plain = _resized(image, height, width)
        masks = [self._with_mask(plain, targets[name], field) for name, field in self._of_kind("segmentation")]
        first = masks[0] if masks else plain
        for name, field in self._of_kind("objects"):
            first = self._with_objects(first, targets[name], field, factor, fills=not masks)
        depths = [self._depth(targets[name], height, width) for name, _ in self._of_kind("depth")]
        seconds = [_resized(targets[name], height, width) for name, _ in self._of_kind("image")]
        return [first, *masks[1:], *depths, *seconds]

    def _of_kind(self, kind: str) -> list[tuple[str, SpatialField]]:
        return [(name, field) for name, field in self.fields.items() if field.kind == kind]

    def _with_mask(self, cell: Image.Image, mask: Array, field: SpatialField) -> Image.Image:
        mask = _nearest(mask, cell.height, cell.width)
        labels, places = np.unique(mask, return_inverse=True)
        colours = np.zeros((len(labels), 4), np.uint8)
        for colour, label in zip(colours, labels.tolist(), strict=True):
            name = _class_name(field, label)
            if label == field.ignore:
                self.legend.add_ignored(label)
            elif label == 0 and (not field.classes or "background" in name.lower()):
                self.legend.add_clear(name)
            else:
                colour[:] = *self.legend.colour(name, label), round(255 * _OPACITY)
        layer = colours[places.reshape(mask.shape)]
        layer[_outlines(mask) & (layer[..., 3] > 0), 3] = 255
        is_ignored = mask == field.ignore
        layer[is_ignored, :3], layer[is_ignored, 3] = stripes(*mask.shape)[is_ignored], round(255 * _OPACITY)
        return Image.alpha_composite(cell, Image.fromarray(layer))

    def _with_objects(
        self, cell: Image.Image, objects: Mapping[str, Array], field: SpatialField, factor: float, *, fills: bool
    ) -> Image.Image:
        largest_first = np.argsort(-np.prod(objects["boxes"][:, 2:] - objects["boxes"][:, :2], axis=1), kind="stable")
        objects = {key: rows[largest_first] for key, rows in objects.items()}
        labels = objects["labels"].tolist()
        names = [_class_name(field, label) for label in labels]
        colours = list(map(self.legend.colour, names, labels))
        layer = np.zeros((cell.height, cell.width, 4), np.uint8)
        for colour, mask in zip(colours, objects.get("masks", ()), strict=False):
            inside = _nearest(mask, cell.height, cell.width) > 0
            layer[inside] = *colour, round(255 * _OPACITY) * fills
            layer[inside & _outlines(inside), 3] = 255
        cell = Image.alpha_composite(cell, Image.fromarray(layer))
        pen, ends = ImageDraw.Draw(cell), np.array(cell.size * 2) - 1
        # A box ends where the next pixel begins.
        boxes = np.clip(np.rint(objects["boxes"] * factor) - (0, 0, 1, 1), 0, ends).astype(int).tolist()
        for (left, top, right, bottom), colour in zip(boxes, colours, strict=True):
            pen.rectangle((left, top, max(left, right), max(top, bottom)), outline=colour)
        taken = np.zeros((cell.height, cell.width), bool)
        for row, (left, top, *_) in enumerate(boxes[:_MOST_TAGS]):
            is_crowd = "iscrowd" in objects and objects["iscrowd"][row]
            self._tag(cell, left, top - _TAG_HEIGHT, names[row] + " (crowd)" * bool(is_crowd), colours[row], taken)
        for points in objects.get("keypoints", ()):
            self._keypoints(pen, points * (factor, factor, 1), field)
        return cell

    def _keypoints(self, pen: ImageDraw.ImageDraw, points: Array, field: SpatialField) -> None:
        """The two sides have a colour each, which shows whether a flip exchanged them. Hidden points are hollow."""
        colours: dict[int, Colour] = {}
        for side, colour in zip(zip(*field.flip_pairs or (), strict=True), _SIDE_COLOURS, strict=False):
            colours |= dict.fromkeys(side, colour)
            names = [field.keypoints[at] if field.keypoints else str(at) for at in side]
            self.legend.add_dot(f"keypoint {', '.join(names)}", colour)
        for index, (x, y, visibility) in enumerate(points.tolist()):
            if visibility > 0 and np.isfinite(x + y):
                colour = colours.get(index, _WHITE)
                fill, outline = (None, colour) if visibility == 1 else (colour, _BLACK)
                pen.ellipse((int(x) - 3, int(y) - 3, int(x) + 3, int(y) + 3), fill, outline)

    def _depth(self, depth: Array, height: int, width: int) -> Image.Image:
        """Each has a scale of its own, which is written on it. Pixels without a reading are black."""
        depth = _nearest(depth, height, width).astype(np.float64)
        is_known = np.isfinite(depth) & ~np.isin(depth, _NO_READING)
        near, far = np.percentile(depth[is_known], (1, 99)) if is_known.any() else (0, 0)
        stops = np.linspace(near, far, len(_NEAR_TO_FAR))
        colours = np.dstack([np.interp(depth, stops, channel) for channel in _NEAR_TO_FAR.T])
        cell = as_rgba(np.where(is_known[..., np.newaxis], colours, 0).astype(np.uint8))
        self._tag(cell, 0, 0, f"{near:.5g} to {far:.5g}", _WHITE, np.zeros((height, width), bool))
        return cell

    def _tag(self, cell: Image.Image, x: int, y: int, text: str, colour: Colour, taken: Flags) -> None:
        """One that would cover another is left out. The legend still names its colour."""
        pen, text = ImageDraw.Draw(cell), "".join(wrapped(text, self._font, _LONGEST_TAG, 1))
        width = round(self._font.getlength(text)) + 3
        x, y = max(min(x, cell.width - width - 1), 0), max(y, 0)
        if (room := taken[y : y + _TAG_HEIGHT, x : x + width + 1]).any():
            return
        room[:] = True
        pen.rectangle((x, y, x + width, y + _TAG_HEIGHT - 1), colour)
        pen.text((x + 2, y - 1), text, _BLACK if np.dot(colour, (0.3, 0.59, 0.11)) > 120 else _WHITE, self._font)


def _class_name(field: SpatialField, label: int) -> str:
    return field.classes[label] if field.classes and 0 <= label < len(field.classes) else f"label {label}"


def _resized(image: Bytes, height: int, width: int) -> Image.Image:
    kind = Image.Resampling.NEAREST if height >= image.shape[0] else Image.Resampling.LANCZOS
    return as_rgba(image).resize((width, height), kind)


def _nearest(plane: Array, height: int, width: int) -> Array:
    return nearest_exact(plane[..., np.newaxis], height, width)[..., 0]


def _outlines(plane: Array) -> Flags:
    """The pixels that differ from one of their four neighbours."""
    around = np.pad(plane, 1, "edge")
    neighbours = around[:-2, 1:-1], around[2:, 1:-1], around[1:-1, :-2], around[1:-1, 2:]
    return np.asarray((np.array(neighbours) != plane).any(axis=0))
