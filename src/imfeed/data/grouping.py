"""Holding out whole groups of samples."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from imfeed.core.ndarrays import Flags, Integers, to_numpy


def group_numbers(groups: Any, total: int) -> Integers:
    """Numbers from 0, equal where the user's values are."""
    if isinstance(groups, Mapping):
        raise TypeError("groups is a mapping, but must hold a value for each sample. Pass report.groups['train'].")
    values = to_numpy(groups)
    if values.shape not in ((total,), (total, 1)):
        raise ValueError(f"groups must hold one value for each of the {total} samples, but has shape {values.shape}.")
    values = values.ravel()
    if (unknown := np.flatnonzero(values != values)).size:
        raise ValueError(f"groups has no value at position {unknown[0]}. Give such a sample a group of its own.")
    try:
        return np.unique(values, return_inverse=True)[1].astype(np.int64)
    except TypeError:
        kinds = " and ".join(sorted({type(value).__name__ for value in values}))
        raise TypeError(f"groups must hold only numbers or only names, but holds {kinds}.") from None


def whole_groups(groups: Integers, strata: Integers | None, order: Integers, ideal: Flags, *, shuffled: bool) -> Flags:
    """Which places of `order` to hold out, so that each stratum gives about as many samples as it does in `ideal`."""
    if not groups.any():
        raise ValueError("All samples are in one group, so none can be held out. Give finer groups.")
    # A group stands where its last member does. Its members' best place in a shuffle would favour large groups.
    last = np.zeros(groups.max() + 1, np.int64)
    np.maximum.at(last, groups, np.arange(len(groups)))
    turns = np.argsort(np.argsort(-np.argsort(order)[last]))[groups[order]]
    sizes, count = np.bincount(turns), int(ideal.sum())
    if shuffled or strata is not None:
        classes = np.zeros_like(turns) if strata is None else np.unique(strata[order], return_inverse=True)[1]
        taken = _to_quotas(turns, classes, np.bincount(classes[ideal], minlength=classes.max() + 1).tolist())
    else:
        taken = np.cumsum(sizes) - sizes / 2 < count
    if not taken.any():
        taken[sizes.argmin() if shuffled else 0] = True
    if taken.all():
        taken[sizes.argmin() if shuffled else -1] = False
    held: Flags = taken[turns]
    return held


def _to_quotas(groups: Integers, classes: Integers, wanted: list[int]) -> Flags:
    """First the groups that fit, then those that bring classes and total closer, then those that help the total."""
    taken, left = np.zeros(groups.max() + 1, bool), sum(wanted)
    for step in ("fits", "closer", "total"):
        for group, members in _classes_by_group(groups, classes):
            if left <= 0:
                return taken
            size = sum(number for _, number in members)
            if taken[group] or size >= 2 * left:
                continue
            if step == "fits" and any(number > wanted[label] for label, number in members):
                continue
            if step == "closer" and sum(number * (2 * wanted[label] - number) for label, number in members) <= 0:
                continue
            taken[group], left = True, left - size
            for label, number in members:
                wanted[label] -= number
    return taken


def _classes_by_group(groups: Integers, classes: Integers) -> Iterator[tuple[int, list[tuple[int, int]]]]:
    """Each group, with each of its classes and the number of its samples in that class."""
    width = int(classes.max()) + 1
    cells, numbers = np.unique(groups * width + classes, return_counts=True)
    labels, counts, start = (cells % width).tolist(), numbers.tolist(), 0
    for group, end in enumerate(np.cumsum(np.bincount(cells // width)).tolist()):
        yield group, list(zip(labels[start:end], counts[start:end], strict=True))
        start = end
