"""Groups of samples that show the same image. The work grows with the number of images, never with that of pairs.

Hashes find equal pixels. An approximate index of cosine coefficients then proposes pairs, which are read again and
compared pixel by pixel. Last, one image of each group is searched for altered copies.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from imfeed.core.ndarrays import Array, Flags, Integers, in_parts
from imfeed.core.progress import progress
from imfeed.runtime.threads import in_parallel
from imfeed.tools.audit.altered_copies import find_altered_copies
from imfeed.tools.audit.candidates import close_pairs
from imfeed.tools.audit.comparison import same_images
from imfeed.tools.audit.components import joined
from imfeed.tools.audit.findings import CERTAINTIES
from imfeed.tools.audit.survey import Survey

_TREES = 8
_FREE_TRIES = 2
_PIXELS_IN_A_TASK = 1 << 18


class Duplicates(NamedTuple):
    originals: Integers
    """For each sample, the first that has exactly its pixels."""
    pictures: Integers
    """For each sample, the first that a chain of `links` leads to."""
    groups: Integers
    """For each sample, the first that a chain of `links` and `altered` pairs leads to."""
    links: Integers
    """The pairs of originals that were compared and found to be the same image, pixel by pixel."""
    altered: Integers
    """The pairs of pictures of which one is an altered copy of the other."""
    is_probable: Flags
    """For each of those, whether it stands out by a wide margin."""

    def certainties(self, ones: Integers, others: Integers) -> Array:
        """How sure it is that these samples, which are duplicates of each other, show the same picture."""
        pairs, weights = np.sort(self.pictures[np.stack([ones, others], axis=1)]), [len(self.pictures), 1]
        is_probable = np.isin(pairs @ weights, np.sort(self.altered[self.is_probable]) @ weights)
        return np.select([pairs[:, 0] == pairs[:, 1], is_probable], CERTAINTIES[:2], CERTAINTIES[2])


def find_duplicates(survey: Survey) -> Duplicates:
    originals = np.arange(len(survey.readable))
    readable = np.flatnonzero(survey.readable)
    _, firsts, inverse = np.unique(survey.digests[readable], return_index=True, return_inverse=True)
    originals[readable] = readable[firsts][inverse]
    searched = np.flatnonzero((originals == np.arange(len(originals))) & survey.sketches.any(axis=1))
    search = _Search(survey.sketches[searched])
    links = [np.empty((0, 2), np.int64)]
    with progress("Looking for duplicates", _TREES, "rounds") as advance:
        for tree in range(_TREES if len(searched) > 1 else 0):
            pairs, similarity = search.proposals(tree)
            same = _compared(survey, searched[pairs])
            search.learn(pairs, similarity, same)
            links.append(searched[pairs[same]])
            advance(1)
    pictures = np.arange(len(originals))
    pictures[searched] = searched[search.groups]
    pictures = pictures[originals]
    altered, is_probable = find_altered_copies(survey, searched[pictures[searched] == searched])
    groups = joined(pictures, altered)
    return Duplicates(originals, pictures, groups, np.concatenate(links), altered, is_probable)


class _Search:
    """In each tree, each image proposes only its closest neighbour from another group."""

    def __init__(self, sketches: Array) -> None:
        self._sketches, self._count = sketches, len(sketches)
        self.groups = np.arange(self._count)
        self._rejected = np.array([self._count**2])  # sorted pairs, each as one number, and one beyond them all
        self._failures = np.zeros(self._count, np.int64)
        self._closest_failure = np.zeros(self._count, np.float32)

    def proposals(self, tree: int) -> tuple[Integers, Array]:
        codes, similarities = [], []
        for ones, others, similarity in close_pairs(self._sketches, tree):
            # An image among look-alikes soon stops proposing pairs, unless one is closer than all that have failed.
            may_propose = (self._failures[ones] < _FREE_TRIES) | (similarity > self._closest_failure[ones])
            kept = np.flatnonzero(may_propose & (self.groups[ones] != self.groups[others]))
            ones, others, similarity = ones[kept], others[kept], similarity[kept]
            code = np.minimum(ones, others) * self._count + np.maximum(ones, others)
            fresh = np.flatnonzero(self._rejected[np.searchsorted(self._rejected, code)] != code)
            ranked = fresh[np.argsort(-similarity[fresh], kind="stable")]
            best = ranked[np.unique(ones[ranked], return_index=True)[1]]
            codes.append(code[best])
            similarities.append(similarity[best])
        distinct, places = np.unique(np.concatenate(codes), return_index=True)
        return np.stack(np.divmod(distinct, self._count), axis=1), np.concatenate(similarities)[places]

    def learn(self, pairs: Integers, similarity: Array, same: Flags) -> None:
        self.groups = joined(self.groups, pairs[same])
        failed = pairs[~same]
        self._rejected = np.sort(np.concatenate([self._rejected, failed[:, 0] * self._count + failed[:, 1]]))
        self._failures += np.bincount(failed.ravel(), minlength=self._count)
        np.maximum.at(self._closest_failure, failed.ravel(), similarity[~same].repeat(2))


def _compared(survey: Survey, pairs: Integers) -> Flags:
    def compare(part: Integers) -> Flags:
        images = survey.reduced_images(part.ravel())
        return same_images(images[::2], images[1::2], survey.shapes[part, :2])

    if not len(pairs):
        return np.zeros(0, bool)
    largest = int(survey.shapes[pairs.ravel(), :2].prod(axis=1).max())
    largest *= -(-int(survey.shapes[:, 2].max()) // 4)
    parts = in_parts(pairs, max(1, _PIXELS_IN_A_TASK // largest))
    return np.concatenate(list(in_parallel(partial(compare, part) for part in parts)))
