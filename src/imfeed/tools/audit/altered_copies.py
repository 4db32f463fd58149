"""Copies that are shifted, rescaled, cropped, recoloured or overprinted.

No similarity is high enough by itself: two handwritten 1s agree better than a photo and its retouched copy. So a pair
counts only if it stands out from the other neighbours of both its images.

1. Windows of each thumbnail, down to 70% of each side, find the images that are most like them.
2. The closest of these neighbours are aligned by a shift and a scale along each axis. Their similarity is the
   correlation of their fine detail, with local contrast evened out so that texture counts as much as outlines.
3. A pair counts if its similarity is at least 0.7 and lies 0.45 above that of both images' other neighbours. Among
   close look-alikes it must instead be 25 times closer to 1 than theirs is. It is probable if it falls short of 1 by at
   most half of what these rules allow.

The thresholds were set on synthetic copies and on look-alikes. The real pairs from CIFAR-10 measure recall, so they
must not be used for tuning.
"""

from functools import partial

import numpy as np

from imfeed.core.ndarrays import Array, Bytes, Flags, Integers, in_parts
from imfeed.core.progress import progress
from imfeed.runtime.threads import in_parallel
from imfeed.tools.audit.components import joined
from imfeed.tools.audit.survey import Survey
from imfeed.tools.audit.thumbnails import aligned, plain_shares, thumbnails
from imfeed.tools.audit.window_search import NEIGHBOURS, find_neighbours, windows

_LEAST_SIDE = 16
_CLOSEST, _FARTHEST = 3, 2  # the neighbours that are aligned in the first round, and in the second
_LEAST_SIMILARITY, _LEAST_LEAD = 0.7, 0.45
_SHARE_OF_DISTANCE = 0.04
_PROBABLE_SHARE = 0.5
_MOST_COPIES, _UNDECIDED = 12, 2
_LARGEST_FAMILY, _LARGEST_FAMILY_SHARE = 16, 1 / 400
_LEAST_BAND_SIMILARITY = 0.4
_SAMPLED = 256
_PAIRS_IN_A_TASK = 1024


def find_altered_copies(survey: Survey, samples: Integers) -> tuple[Integers, Flags]:
    """Pairs among these samples, and whether each is probable rather than just possible."""
    samples = samples[survey.shapes[samples, :2].min(axis=1) >= _LEAST_SIDE]
    if len(samples) < 2:
        return np.empty((0, 2), np.int64), np.empty(0, bool)
    matches = _NeighbourScores(survey.thumbnails, samples)
    # Each round aligns more neighbours, but only of the images that may still have a copy.
    matches.score(np.arange(len(samples)), slice(_CLOSEST))
    farthest = np.zeros(len(samples), np.float32)
    suspects = matches.suspects(farthest)
    matches.score(suspects, slice(-_FARTHEST, None))
    farthest[suspects] = matches.scores[suspects, -_FARTHEST:].min(axis=1)
    suspects = matches.suspects(farthest)
    matches.score(suspects, slice(_CLOSEST, -_FARTHEST))

    slots, pairs, scores = matches.among(suspects)
    backgrounds = np.ones(len(samples), np.float32)
    ranked = _ranked(suspects, pairs, scores)
    # In a crowd, such as scans of one form or frames of a video, only the closest neighbour can be a copy.
    in_crowd = np.maximum(ranked[:, 1], _LEAST_SIMILARITY) * matches.in_crowds()[suspects]
    # Where most images are outlines on a backdrop, look-alikes are likely, even if too few are there to show it.
    usual = np.median(plain_shares(survey.thumbnails[samples[:: len(samples) // _SAMPLED + 1]]))
    own = [plain_shares(survey.thumbnails[part]) for part in in_parts(samples[suspects], _SAMPLED)]
    plain = np.minimum(np.concatenate([[], *own]), usual)
    backgrounds[suspects] = np.max([_below_copies(ranked), farthest[suspects], in_crowd, plain], axis=0)
    shares = (1 - scores) / _allowed_distance(backgrounds[pairs].max(axis=1))
    kept = np.flatnonzero(shares <= 1)
    kept = kept[matches.agree_in_every_band(survey, slots[kept])]
    return samples[pairs[kept]], shares[kept] <= _PROBABLE_SHARE


def _allowed_distance(backgrounds: Array) -> Array:
    """How far below 1 a copy's similarity may be, for an image whose other neighbours reach `backgrounds`."""
    by_lead = np.minimum(1 - _LEAST_SIMILARITY, 1 - _LEAST_LEAD - backgrounds)
    allowed: Array = np.maximum(by_lead, _SHARE_OF_DISTANCE * (1 - backgrounds))
    return np.where(backgrounds < 1, allowed, 1e-9)


def _ranked(images: Integers, pairs: Integers, scores: Array) -> Array:
    """For each image, the highest scores of its pairs in falling order, and then zeros."""
    ends, scores = pairs.ravel(), scores.repeat(2)
    order = np.lexsort((-scores, ends))
    ends, scores = ends[order], scores[order]
    places = ends.searchsorted(images)[:, np.newaxis] + np.arange(_MOST_COPIES + _UNDECIDED + 1)
    is_own = places < ends.searchsorted(images, "right")[:, np.newaxis]
    return np.where(is_own, scores.take(places, mode="clip"), 0)


def _below_copies(ranked: Array) -> Array:
    """How similar each image is to neighbours that are no copies of it.

    Its copies are those above the last wide drop in similarity. The few just below them may be either, and are skipped.
    """
    below = ranked[:, _UNDECIDED + 1 :]
    stands_out = 1 - ranked[:, :_MOST_COPIES] <= _allowed_distance(below)
    backgrounds: Array = np.where(stands_out, below, 1).min(axis=1)
    return backgrounds


class _NeighbourScores:
    """The similarity of each image to each of its neighbours. A slot is a place in that table, row by row."""

    def __init__(self, thumbnails: Bytes, samples: Integers) -> None:
        self._thumbnails, self._samples = thumbnails, samples
        self._neighbours = find_neighbours(thumbnails, samples)
        self.scores = np.zeros((len(samples), NEIGHBOURS), np.float32)

    def score(self, images: Integers, ranks: slice) -> None:
        def score_part(part: Integers) -> int:
            self.scores.flat[part] = self._aligned(part)[1]
            return len(part)

        slots = (images[:, np.newaxis] * NEIGHBOURS + np.arange(NEIGHBOURS)[ranks]).ravel()
        slots = slots[self._neighbours.images.flat[slots] >= 0]
        with progress("Aligning similar images", len(slots), "pairs") as advance:
            for count in in_parallel(partial(score_part, part) for part in in_parts(slots, _PAIRS_IN_A_TASK)):
                advance(count)

    def suspects(self, backgrounds: Array) -> Integers:
        """The images of the pairs that would be copies, if their backgrounds were no higher than these."""
        slots = np.flatnonzero(self.scores >= _LEAST_SIMILARITY)
        pairs = self._pairs(slots)
        return np.unique(pairs[1 - self.scores.flat[slots] <= _allowed_distance(backgrounds[pairs].max(axis=1))])

    def in_crowds(self) -> Flags:
        """Whether chains of similar images lead from each image to more than could all be copies of one picture."""
        count = len(self.scores)
        families = joined(np.arange(count), self._pairs(np.flatnonzero(self.scores >= _LEAST_SIMILARITY)))
        return np.bincount(families)[families] > max(_LARGEST_FAMILY, _LARGEST_FAMILY_SHARE * count)

    def among(self, images: Integers) -> tuple[Integers, Integers, Array]:
        """The slot, images and score of each pair that has one of these images, in its better direction."""
        slots = np.flatnonzero(self.scores > 0)
        slots = slots[np.isin(self._pairs(slots), images).any(axis=1)]
        slots = slots[np.argsort(-self.scores.flat[slots], kind="stable")]
        slots = slots[np.unique(np.sort(self._pairs(slots)) @ [len(self.scores), 1], return_index=True)[1]]
        return slots, self._pairs(slots), self.scores.flat[slots]

    def agree_in_every_band(self, survey: Survey, slots: Integers) -> Flags:
        """Deep bands are separate measurements, so a band that shows something else makes another image."""

        def agrees(slot: Integers, pair: Integers) -> bool:
            one, other = (thumbnails(np.moveaxis(image, 2, 0)) for image in survey.reduced_images(pair))
            if len(one) != len(other):
                return True
            varies = one.any(axis=(1, 2)) | other.any(axis=(1, 2))
            bands, slots = np.arange(2 * len(one)).reshape(2, -1).T, slot.repeat(len(one))
            mirrored, found = self._neighbours.mirrored.flat[slots], self._aligned(slots)[0]
            scores = aligned(np.concatenate([one, other]), bands, mirrored, found, steps=0)[1]
            return bool((scores[varies] >= _LEAST_BAND_SIMILARITY).all())

        pairs, agree = self._samples[self._pairs(slots)], np.ones(len(slots), bool)
        deep = np.flatnonzero(survey.has_bands[pairs].all(axis=1))
        agree[deep] = list(in_parallel(partial(agrees, slots[at : at + 1], pairs[at]) for at in deep))
        return agree

    def _pairs(self, slots: Integers) -> Integers:
        return np.stack([slots // NEIGHBOURS, self._neighbours.images.flat[slots]], axis=1)

    def _aligned(self, slots: Integers) -> tuple[Array, Array]:
        pairs, mirrored = self._samples[self._pairs(slots)], self._neighbours.mirrored.flat[slots]
        return aligned(self._thumbnails, pairs, mirrored, windows()[self._neighbours.windows.flat[slots]])
