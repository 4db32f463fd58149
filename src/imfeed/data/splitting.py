"""Which positions go to which part of a split."""

import numbers
import secrets
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from imfeed.core.arguments import real_number, whole_number
from imfeed.core.errors import warn
from imfeed.core.ndarrays import Array, Flags, Integers
from imfeed.data.field import Field
from imfeed.data.grouping import whole_groups
from imfeed.data.stratifying import Strata, deal
from imfeed.runtime.draws import shuffled
from imfeed.runtime.ranks import detect_ranks

_MISS_WORTH_A_WARNING = 0.2


def checked_seed(seed: int | None) -> int:
    if seed is not None:
        return whole_number("seed", seed)
    if (world_size := detect_ranks()[1]) > 1:
        raise ValueError(f"With seed=None each of the {world_size} ranks would split differently. Give all one seed.")
    return secrets.randbits(31)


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


class Splitter(NamedTuple):
    total: int
    label: Field
    strata: Array | None
    """The labels, if each part is to get its share of them."""
    groups: Integers | None

    def split(self, count: int, seed: int | None) -> tuple[Integers, Integers]:
        """The rest and the `count` held-out positions, or as many as whole groups allow. No seed keeps the order."""
        total, label, strata, groups = self
        order = np.arange(total, dtype=np.int64) if seed is None else shuffled(total, "split", seed)
        if strata is not None and label.kind != "class" and 0 < count < total:
            held = deal(np.array([total - count, count]), order, Strata.of(strata, label.kind), groups)[order] == 1
        else:
            held = np.arange(total) >= total - count
            if strata is not None and label.kind == "class":
                held = _tail_of_each_class(strata[order], count)
            if groups is not None and 0 < count < total:
                held = whole_groups(groups, strata, order, held, shuffled=seed is not None)
        rest, chosen = order[~held], order[held]
        if groups is not None and abs(len(chosen) - count) > max(1, _MISS_WORTH_A_WARNING * min(count, total - count)):
            warn(
                f"{len(chosen):,} samples are held out instead of {count:,}, since groups stay whole and the largest "
                f"has {np.bincount(groups).max():,}."
            )
        if (strata is not None or groups is not None) and seed is not None:
            # Held-out samples of a small class or a large group come from early in the order, which would bias `take`.
            chosen = chosen[shuffled(len(chosen), "split", "held", seed)]
            rest = rest[shuffled(len(rest), "split", "rest", seed)]
        if (strata is not None or seed is None) and label.kind != "value" and label.has_labels() and 0 < count < total:
            self._warn_of_missing_classes(rest, chosen)
        return rest, chosen

    def folds(self, k: int, seed: int) -> list[tuple[Integers, Integers]]:
        """For each fold, the positions outside it and those in it."""
        total, label, labels, groups = self
        if whole_number("k", k, 2) > total:
            raise ValueError(f"k is {k}, but the data set has only {total} samples.")
        strata = Strata.of(np.zeros(total, np.int64), "class") if labels is None else Strata.of(labels, label.kind)
        folds = deal((total + np.arange(k)[::-1]) // k, shuffled(total, "folds", seed), strata, groups)
        classes, spans = np.unique(np.unique(strata.numbers * k + folds[strata.positions]) // k, return_counts=True)
        if labels is not None and label.kind != "value" and (missing := classes[(spans < k) & (classes >= 0)]).size:
            warn(f"Some of the {k} folds lack {self._lacking(missing)}")
        order = shuffled(total, "folds", "order", seed)
        return [(order[folds[order] != fold], order[folds[order] == fold]) for fold in range(k)]

    def _warn_of_missing_classes(self, rest: Integers, held: Integers) -> None:
        strata = Strata.of(self.label.take(np.arange(self.total)), self.label.kind)
        classes = np.unique(strata.numbers)
        for name, positions in (("held-out", held), ("remaining", rest)):
            part = strata.numbers[np.isin(strata.positions, positions)]
            missing = np.setdiff1d(classes[classes >= 0], part)
            # Unless asked to keep the classes, a part that is too small to hold them all is no surprise.
            if missing.size and (self.strata is not None or len(part) >= 2 * len(classes)):
                warn(f"The {name} part lacks {self._lacking(missing)}")

    def _lacking(self, numbers: Integers) -> str:
        """Names some classes, and says why a part has none of their samples."""
        names = [repr(self.label.classes[each] if self.label.classes else each) for each in numbers[:8].tolist()]
        unit = "tags" if self.label.kind == "tags" else "classes"
        too_few = f"They have too few {'samples' if self.groups is None else 'groups'}."
        remedy = "If the data is sorted by class, pass stratify=True." if self.strata is None else too_few
        return f"{numbers.size} of the {unit} ({', '.join(names)}{', ...' * (numbers.size > 8)}). {remedy}"


def _tail_of_each_class(labels: Integers, count: int) -> Flags:
    """Each class gives its share, rounded down; the largest remainders then make up the count."""
    _, classes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    shares, remainders = np.divmod(sizes * count, max(len(labels), 1))
    shares[np.argsort(-remainders, kind="stable")[: count - shares.sum()]] += 1
    by_class = np.argsort(classes, kind="stable")
    held = np.empty(len(labels), bool)
    held[by_class] = np.arange(len(labels)) >= (np.cumsum(sizes) - shares)[classes[by_class]]
    return held
