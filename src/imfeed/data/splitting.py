"""Which positions go to which part of a split."""

import numbers
from fractions import Fraction

import numpy as np

from imfeed.core.arguments import real_number, whole_number
from imfeed.core.errors import warn
from imfeed.core.ndarrays import Flags, Integers
from imfeed.data.grouping import whole_groups
from imfeed.runtime.draws import shuffled


def held_out_count(held_out: float, total: int) -> int:
    if isinstance(held_out, numbers.Integral):
        count = whole_number("held_out", held_out)
        if count > total:
            raise ValueError(f"held_out is {count}, but the data set has only {total} samples.")
        return count
    fraction = real_number("held_out, as a fraction,", held_out, 0, 1)
    # Rounded, not cut off: 1 - 0.8 is a hair below 0.2.
    count = round(Fraction(fraction) * total)
    if fraction and not count:
        raise ValueError(f"held_out={fraction} of {total} samples holds out none. Give a larger fraction, or a count.")
    return count


def split_positions(
    total: int, count: int, *, seed: int | None, labels: Integers | None, stratify: bool, groups: Integers | None
) -> tuple[Integers, Integers]:
    """The rest and the `count` held-out positions, or as many as whole groups allow. No seed keeps the order."""
    order = np.arange(total, dtype=np.int64) if seed is None else shuffled(total, "split", seed)
    strata = labels if stratify else None
    held = np.arange(total) >= total - count if strata is None else _tail_of_each_class(strata[order], count)
    if groups is not None and 0 < count < total:
        held = whole_groups(groups, strata, order, held, shuffled=seed is not None)
        count = int(held.sum())
    rest, chosen = order[~held], order[held]
    if (stratify or groups is not None) and seed is not None:
        # The held-out samples of a small class or a large group come from early in the order, which would bias `take`.
        chosen = chosen[shuffled(count, "split", "held", seed)]
        rest = rest[shuffled(total - count, "split", "rest", seed)]
    if labels is not None and 0 < count < total and (stratify or seed is None):
        _warn_of_missing_classes(labels[rest], labels[chosen], stratify, "samples" if groups is None else "groups")
    return rest, chosen


def _tail_of_each_class(labels: Integers, count: int) -> Flags:
    """Each class gives its share, rounded down; the largest remainders then make up the count."""
    _, classes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    shares, remainders = np.divmod(sizes * count, max(len(labels), 1))
    shares[np.argsort(-remainders, kind="stable")[: count - shares.sum()]] += 1
    by_class = np.argsort(classes, kind="stable")
    held = np.empty(len(labels), bool)
    held[by_class] = np.arange(len(labels)) >= (np.cumsum(sizes) - shares)[classes[by_class]]
    return held


def _warn_of_missing_classes(rest: Integers, held: Integers, stratify: bool, units: str) -> None:
    classes = np.union1d(rest, held)
    for name, part in (("held-out", held), ("remaining", rest)):
        missing = np.setdiff1d(classes[classes >= 0], part)
        # Unless asked to keep the classes, a part that is too small to hold them all is no surprise.
        if missing.size and (stratify or len(part) >= 2 * len(classes)):
            remedy = (
                f"They have too few {units}." if stratify else "If the data is sorted by class, pass stratify=True."
            )
            listed = ", ".join(map(str, missing[:8].tolist())) + ", ..." * (missing.size > 8)
            warn(f"The {name} part lacks {missing.size} of the classes ({listed}). {remedy}")
