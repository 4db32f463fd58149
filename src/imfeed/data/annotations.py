"""Everything that a format knows about its samples but their pixels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from imfeed.core.ndarrays import Array

NO_LABEL = -1


@dataclass(frozen=True)
class Annotations:
    labels: Array | None = None
    """int64 N with NO_LABEL for none, or float32 N×K of 0 and 1 for tags, or float32 N×... for values."""
    classes: tuple[str, ...] | None = None
    columns: Mapping[str, Array] = field(default_factory=dict)
    label_type: str = "class"
    """`class`, `tags` or `value`."""


def joined(parts: Sequence[Annotations], counts: Sequence[int]) -> Annotations:
    """End to end, with NO_LABEL for a part that has no labels, and with the columns that all have."""
    if len(classes := {part.classes for part in parts} - {None}) > 1:
        raise ValueError("These files are from different data sets, so a label would mean two things.")
    labels = None
    if any(part.labels is not None for part in parts):
        each = zip(parts, counts, strict=True)
        labels = np.concatenate([np.full(count, NO_LABEL) if own.labels is None else own.labels for own, count in each])
    shared = [name for name in parts[0].columns if all(name in part.columns for part in parts)]
    columns = {name: np.concatenate([part.columns[name] for part in parts]) for name in shared}
    return Annotations(labels, next(iter(classes), None), columns)
