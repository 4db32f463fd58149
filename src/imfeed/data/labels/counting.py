"""Counts the samples of each class or tag."""

import numpy as np

from imfeed.core.ndarrays import Array


def class_counts(kind: str, labels: Array) -> dict[int, int]:
    """By number, for those that occur. Values have none."""
    if kind == "value":
        return {}
    numbers, counts = np.unique(labels.nonzero()[1] if kind == "tags" else labels[labels >= 0], return_counts=True)
    return dict(zip(numbers.tolist(), counts.tolist(), strict=True))
