"""The connected components of a graph that is given as pairs."""

import numpy as np

from imfeed.core.ndarrays import Integers


def joined(groups: Integers, pairs: Integers) -> Integers:
    """Merge the groups of each pair. A group is known by its lowest member."""
    groups = groups.copy()
    while len(pairs := pairs[groups[pairs[:, 0]] != groups[pairs[:, 1]]]):
        ends = groups[pairs]
        np.minimum.at(groups, ends.max(axis=1), ends.min(axis=1))
        while not np.array_equal(groups, shortened := groups[groups]):
            groups = shortened
    return groups
