"""One thing that the audit found."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from imfeed.core.ndarrays import Integers

TITLES = {
    "unopened": "Split cannot be opened",
    "unreadable": "Unreadable images",
    "leak": "Leak from train",
    "shared": "Shared between splits",
    "duplicate": "Duplicates",
    "label_conflict": "Same image, different labels",
    "blank": "Blank images",
    "empty": "Empty split",
    "label_type": "Kinds of labels differ",
    "class_names": "Class names differ",
    "missing_classes": "Missing classes",
    "imbalance": "Imbalance",
    "odd_size": "Odd sizes",
    "odd_channels": "Odd channel counts",
    "random_evaluation": "Random augmentation in evaluation",
    "normalization": "Normalisation differs",
}
"""Every kind, in the order of the report."""
_ERRORS = ("unopened", "unreadable", "leak")
_MOST_LISTED = 5


@dataclass(frozen=True, eq=False)
class Finding:
    """A fault of one `kind` in one `split`, with the `positions` of the samples that have it.

    For a fault of pairs, `twins` holds each one's counterpart, as a position in `twin_split`.
    """

    kind: str
    split: str
    message: str
    positions: Integers = field(default_factory=lambda: np.empty(0, np.int64), repr=False)
    twin_split: str | None = field(default=None, repr=False)
    twins: Integers = field(default_factory=lambda: np.empty(0, np.int64), repr=False)


def severity(finding: Finding) -> str:
    return "error" if finding.kind in _ERRORS else "warning"


def listed(items: Sequence[str]) -> str:
    more = len(items) - _MOST_LISTED
    return ", ".join(items[:_MOST_LISTED]) + f" and {more:,} more" * (more > 0)
