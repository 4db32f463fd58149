"""Everything that a format knows about its samples but their pixels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from imfeed.core.ndarrays import Array, Integers

NO_LABEL = -1


@dataclass(frozen=True)
class Annotations:
    labels: Array | None = None
    """int64 N with NO_LABEL for none, or float32 N×K of 0 and 1 for tags, or float32 N×... for values."""
    classes: tuple[str, ...] | None = None
    columns: Mapping[str, Array] = field(default_factory=dict)
    label_type: str = "class"
    """`class`, `tags` or `value`."""


def joined_labels(parts: Sequence[Integers | None], counts: Sequence[int]) -> Integers | None:
    """End to end, with NO_LABEL for the samples of a part that has none. None where no part has any."""
    if all(labels is None for labels in parts):
        return None
    each = zip(parts, counts, strict=True)
    return np.concatenate([np.full(count, NO_LABEL) if labels is None else labels for labels, count in each])
