"""The last step for objects: the form that a model takes them in."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from imfeed.core.arguments import flag, one_of, whole_number
from imfeed.core.ndarrays import Array
from imfeed.data.spatial.box_formats import BOX_FORMATS, from_corners
from imfeed.engine.plan.builder import PlanBuilder
from imfeed.engine.transform import Transform
from imfeed.runtime.draws import Draws
from imfeed.transforms.parameters import optional


def _new_names(name: str, value: Any) -> dict[str, str]:
    if not isinstance(value, Mapping) or not all(isinstance(each, str) for each in (*value, *value.values())):
        raise TypeError(f'{name} must be a dict of old and new keys, such as {{"labels": "class_labels"}}.')
    return dict(value)


@dataclass(frozen=True, repr=False)
class FormatObjects(Transform):
    """Shape each sample's dict of objects for a model. No transform that moves or drops objects may follow it.

    Args:
        box_format: `xyxy`, `xywh` or `cxcywh`.
        normalized: Divide boxes and keypoints by the width and height of the image as it is delivered.
        first_label: What the first class counts as. torchvision's models need 1, since they take 0 as background.
        pad_to: Give every sample this many rows. The added ones hold zeros, and the label -1.
        rename: New keys, such as `{"labels": "class_labels"}`.
    """

    box_format: str = "xyxy"
    normalized: bool = False
    first_label: int = 0
    pad_to: int | None = None
    rename: Mapping[str, str] | None = field(default=None, hash=False)

    def __post_init__(self) -> None:
        self._check("box_format", one_of, BOX_FORMATS)
        self._check("normalized", flag)
        self._check("first_label", whole_number)
        self._check("pad_to", optional(whole_number), 1)
        self._check("rename", optional(_new_names))

    def _plan(self, plan: PlanBuilder, draws: Draws) -> None:
        plan.format_objects(self._formatted)

    def _formatted(self, objects: dict[str, Array], height: int, width: int) -> dict[str, Array]:
        objects = objects | {"boxes": from_corners(objects["boxes"], self.box_format)}
        objects["labels"] = objects["labels"] + self.first_label
        if self.normalized:
            objects["boxes"] = objects["boxes"] / np.array([width, height] * 2, np.float32)
            if "keypoints" in objects:
                objects["keypoints"] = objects["keypoints"] / np.array([width, height, 1], np.float32)
        if self.pad_to is not None:
            objects = self._padded(objects, self.pad_to)
        names = self.rename or {}
        renamed = {names.get(name, name): values for name, values in objects.items()}
        if names.keys() - objects.keys() or len(renamed) < len(objects):
            raise ValueError(f"{self!r} must rename some of {', '.join(objects)}, each to a key of its own.")
        return renamed

    def _padded(self, objects: dict[str, Array], rows: int) -> dict[str, Array]:
        if (count := len(objects["boxes"])) > rows:
            raise ValueError(f"{self!r} has no room for the {count} objects of one sample. Raise pad_to.")
        padded = {name: np.zeros((rows, *values.shape[1:]), values.dtype) for name, values in objects.items()}
        padded["labels"][:] = -1
        for name, values in objects.items():
            padded[name][:count] = values
        return padded
