"""Deals samples into parts that each get their share of every class, tag or range of values."""

from typing import NamedTuple

import numpy as np

from imfeed.core.ndarrays import Array, Integers

_BINS = 10
_MOST_VALUES = 64
_FULL = 1e12  # added to the cost of a part that has no room


class Strata(NamedTuple):
    """Pairs of a position and a stratum that it is in, sorted by position. Every position is in at least one."""

    positions: Integers
    numbers: Integers

    @classmethod
    def of(cls, labels: Array, kind: str, *, equal_widths: bool = False) -> "Strata":
        """A class or tag is its own stratum, and -1 that of samples without. Values fall into ten ranges."""
        if kind == "class":
            return cls(np.arange(len(labels)), labels)
        if kind == "tags":
            positions, tags = np.nonzero(np.column_stack([~labels.any(axis=1), labels > 0]))
            return cls(positions, tags - 1)
        columns = labels.reshape(len(labels), int(np.prod(labels.shape[1:]))).T
        if len(columns) > _MOST_VALUES:
            raise ValueError(f"Each label has {len(columns)} values, and at most {_MOST_VALUES} can be balanced.")
        bins = [_bins(column, equal_widths) + at * (_BINS + 1) for at, column in enumerate(columns)]
        return cls(np.repeat(np.arange(len(labels)), len(columns)), np.column_stack(bins).ravel())


def _bins(values: Array, equal_widths: bool) -> Integers:
    known = values[~np.isnan(values)].astype(np.float64)
    if not len(known):
        return np.full(len(values), _BINS)
    steps = np.linspace(0, 1, _BINS + 1)[1:-1]
    edges = known.min() + steps * np.ptp(known) if equal_widths else np.quantile(known, steps, method="lower")
    return np.where(np.isnan(values), _BINS, np.searchsorted(edges, values))


def deal(sizes: Integers, order: Integers, strata: Strata, groups: Integers | None) -> Integers:
    """The part of each position. The parts get these sizes, or as near as whole groups allow.

    Groups, and samples in several strata, are placed one by one. The others then fill each part up to its share of
    their stratum, the rarest first. `order` decides among equals.
    """
    total, shares, ranks = len(order), sizes / sizes.sum(), np.argsort(order)
    _, numbers, counts = np.unique(strata.numbers, return_inverse=True, return_counts=True)
    parts = np.full(total, -1)
    if groups is not None or len(numbers) > total:
        parts = _placed(np.arange(total) if groups is None else groups, ranks, Strata(strata.positions, numbers), sizes)
    room = np.maximum(sizes - np.bincount(parts[parts >= 0], minlength=len(sizes)), 0)
    members = np.split(strata.positions[np.lexsort((ranks[strata.positions], numbers))], np.cumsum(counts)[:-1])
    for own in sorted(members, key=len):
        dealt = parts[own]
        free = own[dealt < 0]
        wanted = len(own) * shares - np.bincount(dealt[dealt >= 0], minlength=len(sizes))
        # Rounding favours the parts that have fallen behind, or small strata would all go to the largest part.
        behind = room - shares * room.sum()
        wanted += np.clip(behind, -0.5, 0.5) + behind / (1e3 * total)
        quotas = np.minimum(room, len(free))
        owners = np.repeat(np.arange(len(sizes)), quotas)
        nth = np.arange(len(owners)) - np.repeat(np.cumsum(quotas) - quotas, quotas)
        parts[free] = np.sort(owners[np.argsort(nth - wanted[owners], kind="stable")[: len(free)]])
        room -= np.bincount(parts[free], minlength=len(sizes))
    if groups is not None:
        _fill_empty_parts(parts, groups, len(sizes))
    return parts


def _placed(groups: Integers, ranks: Integers, strata: Strata, wanted: Integers) -> Integers:
    """Each group goes to the part where it upsets the shares least. A lone sample in one stratum is left at -1."""
    sizes, totals, shares = np.bincount(groups), np.bincount(strata.numbers), wanted / len(groups)
    cells, counts = np.unique(groups[strata.positions] * len(totals) + strata.numbers, return_counts=True)
    owners, numbers = np.divmod(cells, len(totals))
    starts, turns = np.searchsorted(owners, np.arange(len(sizes) + 1)), ranks[np.unique(groups, return_index=True)[1]]
    # Large groups go first, with some chance, so that another seed gives other parts even where all sizes differ.
    queue = np.lexsort(
        (turns, np.minimum.reduceat(totals[numbers], starts[:-1]), -(sizes + sizes * turns // len(ranks)))
    )
    weights = counts / np.sqrt(totals[numbers])  # a rare stratum suffers more from the same miss
    held, filled, chosen = np.zeros((len(wanted), len(totals))), np.zeros(len(wanted)), np.full(len(sizes), -1)
    for group in queue[(sizes + np.diff(starts))[queue] > 2].tolist():
        size, own = sizes[group], slice(starts[group], starts[group + 1])
        cost = ((held[:, numbers[own]] + counts[own] / 2) * weights[own]).sum(axis=1)
        cost = (cost + (filled + size / 2) * size / np.sqrt(len(groups))) / shares
        chosen[group] = part = np.where(filled + size / 2 > wanted, cost + _FULL, cost).argmin()
        held[part, numbers[own]] += counts[own]
        filled[part] += size
    parts: Integers = chosen[groups]
    return parts


def _fill_empty_parts(parts: Integers, groups: Integers, count: int) -> None:
    sizes, firsts = np.bincount(groups), np.unique(groups, return_index=True)[1]
    if len(sizes) < count:
        raise ValueError(f"{len(sizes)} groups cannot fill {count} parts. Give finer groups.")
    for empty in np.setdiff1d(np.arange(count), parts):
        spare = np.flatnonzero(np.bincount(parts[firsts])[parts[firsts]] > 1)
        parts[groups == spare[sizes[spare].argmin()]] = empty
