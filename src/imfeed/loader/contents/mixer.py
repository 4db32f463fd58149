"""MixUp and CutMix for a loader: the blends of a step, and its soft labels."""

from collections.abc import Mapping

import numpy as np

from imfeed.core.ndarrays import Array, Integers
from imfeed.data import Dataset
from imfeed.engine.plan.stages import Blend
from imfeed.engine.transform import Transform
from imfeed.runtime.draws import Keys
from imfeed.transforms.mixing import CutMix, blend_of


def check_can_mix(transform: Transform, kinds: Mapping[str, str], ragged: str | None) -> None:
    """`kinds` are those of the targets. A second image is blended too, and CutMix pastes masks and depths."""
    if ragged:
        raise ValueError(f"{transform!r} needs images of one size, so it cannot be used with ragged=.")
    only_pastes = all(isinstance(mixing, CutMix) for mixing in transform._mixings())
    for name, kind in kinds.items():
        if kind in ("objects", "geometry") or (kind != "image" and not only_pastes):
            remedy = "Leave out one of the two." if kind in ("objects", "geometry") else "CutMix alone can."
            raise ValueError(f"{transform!r} mixes two images into one, and cannot carry the field {name!r}. {remedy}")


class Mixer:
    """A mixing step renders one more sample than it delivers: the partner of its first, which may be another rank's."""

    def __init__(self, transform: Transform, dataset: Dataset, sizes: set[tuple[int, int]], *, labelled: bool) -> None:
        self.transform = transform
        if len(sizes) > 1:
            raise ValueError(f"{transform!r} needs all views to have one size, but they have {sorted(sizes)}.")
        (self._size,) = sizes
        named = {mixing.num_classes for mixing in transform._mixings()} - {None}
        if len(named) > 1:
            raise ValueError(f"The members of {transform!r} disagree about num_classes.")
        kind, stated = dataset._fields.label.kind, named.pop() if named else None
        if labelled and kind != "class" and stated not in (None, dataset.num_classes):
            found = f"{dataset.num_classes} tags" if kind == "tags" else "values"
            raise ValueError(f"{transform!r} has num_classes={stated}, but the labels are {found}. Leave it out.")
        self._smoothing, *others = {mixing.label_smoothing for mixing in transform._mixings()}
        if others:
            raise ValueError(f"The members of {transform!r} disagree about label_smoothing. Give all the same.")
        if labelled and self._smoothing and kind not in ("class", "tags"):
            raise ValueError(f"{transform!r} has label_smoothing, but the labels are values. Leave it out.")
        self._classes = stated or (dataset.num_classes if labelled else None) or 0
        if labelled and kind == "class" and not self._classes:
            raise ValueError(f'{transform!r} mixes labels, and the data has none. Pass fields=("image",).')

    def blend(self, keys: Keys) -> Blend:
        return blend_of(self.transform, keys, *self._size)

    def mixed(self, kind: str, ids: Integers, labels: Array, shares: Array) -> Array:
        """For one step, whose arrays start with the extra partner."""
        if kind == "class":
            return self._smoothed(self._soft_labels(ids, labels, shares), self._classes)
        own, partners, share = labels[1:], labels[:-1], shares[1:].reshape(-1, *[1] * (labels.ndim - 1))
        # A partner that has no share must not bring in its NaN.
        mixed = np.where(share < 1, own * share + partners * (1 - share), own).astype(np.float32)
        return self._smoothed(mixed, 2) if kind == "tags" else mixed

    def _smoothed(self, shares: Array, outcomes: int) -> Array:
        """A tag has two outcomes, so it is drawn towards a half."""
        return shares * (1 - self._smoothing) + self._smoothing / outcomes if self._smoothing else shares

    def _soft_labels(self, ids: Integers, labels: Integers, shares: Array) -> Array:
        wrong = (labels < 0) | (labels >= self._classes)
        if wrong.any():
            raise ValueError(
                f"{self.transform!r} needs labels on 0..{self._classes - 1}, but the sample with id "
                f"{ids[wrong.argmax()]} has {labels[wrong.argmax()]}."
            )
        soft, rows = np.zeros((len(labels) - 1, self._classes), np.float32), np.arange(len(labels) - 1)
        soft[rows, labels[1:]] = shares[1:]
        soft[rows, labels[:-1]] += 1 - shares[1:]
        return soft
