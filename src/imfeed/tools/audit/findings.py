"""One thing that the audit found."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from imfeed.core.ndarrays import Array, Integers

TITLES = {
    "unopened": "Split cannot be opened",
    "unreadable": "Unreadable images",
    "bad_annotation": "Bad annotations",
    "leak": "Leak from train",
    "sampled": "Only a sample was checked",
    "shared": "Shared between splits",
    "duplicate": "Duplicates",
    "label_conflict": "Same image, different labels",
    "blank": "Blank images",
    "tiny_box": "Boxes without area",
    "duplicate_box": "Duplicated boxes",
    "stray_keypoint": "Keypoints outside the image",
    "ignored_mask": "Masks with nothing to learn from",
    "empty": "Empty split",
    "label_type": "Kinds of labels differ",
    "class_names": "Class names differ",
    "missing_classes": "Missing classes",
    "imbalance": "Imbalance",
    "odd_size": "Odd sizes",
    "odd_channels": "Odd channel counts",
    "constant_band": "Bands that never change",
    "odd_white": "White does not suit the data",
    "random_evaluation": "Random augmentation in evaluation",
    "normalization": "Normalisation differs",
}
"""Every kind, in the order of the report."""
CERTAINTIES = ("certain", "probable", "possible")
"""How sure a pair of duplicates is, the surest first."""
_ERRORS = ("unopened", "unreadable", "bad_annotation", "leak")
_MOST_LISTED = 5


class Remark(NamedTuple):
    """What is wrong with one sample's target, and which of its objects that concerns."""

    text: str
    objects: tuple[int, ...] = ()


@dataclass(frozen=True, eq=False)
class Finding:
    """A fault of one `kind` in one `split`, with the `positions` of the samples that have it.

    For a fault of pairs, `twins` holds each one's counterpart, as a position in `twin_split`, and `certainty` says
    whether each pair is "certain", "probable" or "possible". For a fault of targets, `field` names them.

    A `duplicate` lists all but the first of each group, `shared` lists the samples of the later split, and a
    `label_conflict` lists those whose label differs from that of their group's first. A fault of a whole split has
    no positions.
    """

    kind: str
    split: str
    message: str
    positions: Integers = dataclasses.field(default_factory=lambda: np.empty(0, np.int64), repr=False)
    twin_split: str | None = dataclasses.field(default=None, repr=False)
    twins: Integers = dataclasses.field(default_factory=lambda: np.empty(0, np.int64), repr=False)
    field: str | None = dataclasses.field(default=None, repr=False)
    remarks: Mapping[int, Remark] = dataclasses.field(default_factory=dict, repr=False)
    certainty: Array = dataclasses.field(default_factory=lambda: np.empty(0, str), repr=False)


def severity(finding: Finding) -> str:
    return "error" if finding.kind in _ERRORS else "warning"


def listed(items: Sequence[str]) -> str:
    more = len(items) - _MOST_LISTED
    return ", ".join(items[:_MOST_LISTED]) + f" and {more:,} more" * (more > 0)
