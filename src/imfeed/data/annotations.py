"""Everything that a format knows about its samples but their pixels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from imfeed.core.ndarrays import Array

NO_LABEL = -1
_GAPS = {"class": NO_LABEL, "tags": 0, "value": np.nan}


@dataclass(frozen=True)
class Annotations:
    labels: Array | None = None
    """int64 N with NO_LABEL for none, or float32 N×K of 0 and 1 for tags, or float32 N×... for values."""
    classes: tuple[str, ...] | None = None
    columns: Mapping[str, Array] = field(default_factory=dict)
    label_type: str = "class"
    """`class`, `tags` or `value`."""


def joined(parts: Sequence[Annotations], counts: Sequence[int]) -> Annotations:
    """End to end, with the columns that all parts have."""
    if len(classes := {part.classes for part in parts} - {None}) > 1:
        raise ValueError("These files are from different data sets, so a label would mean two things.")
    first, labels = next((part for part in parts if part.labels is not None), parts[0]), None
    if first.labels is not None:
        gap = np.full(first.labels.shape[1:], _GAPS[first.label_type], first.labels.dtype)
        each = zip(parts, counts, strict=True)
        rows = [np.broadcast_to(gap, (count, *gap.shape)) if own.labels is None else own.labels for own, count in each]
        if len(shapes := {each.shape[1:] for each in rows}) > 1:
            raise ValueError(f"The labels of these files differ in shape: {sorted(shapes)}.")
        labels = np.concatenate(rows)
    shared = [name for name in parts[0].columns if all(name in part.columns for part in parts)]
    columns = {name: np.concatenate([part.columns[name] for part in parts]) for name in shared}
    return Annotations(labels, next(iter(classes), None), columns, first.label_type)
