"""Labels in a form that means the same in every split."""

from collections.abc import Hashable

import numpy as np

from imfeed.data.labels.counting import class_counts
from imfeed.tools.audit.survey import Survey


class CommonLabels:
    """A class or tag is known by its number in the first split with names, or by its name if that split lacks it."""

    def __init__(self, survey: Survey) -> None:
        self._labels = survey.labels
        self.named = {split: classes for split, dataset in survey.splits.items() if (classes := dataset.classes)}
        reference = next(iter(self.named.values()), [])
        numbers = {name: number for number, name in enumerate(reference)}
        self._renumbered = {
            split: [numbers.get(name, name) for name in classes]
            for split, classes in self.named.items()
            if classes != reference
        }
        self.kinds: dict[str, str] = {}
        self.counts: dict[str, dict[int | str, int]] = {}
        """Both leave out the splits in which no sample has a label."""
        for split, labels in survey.labels.items():
            kind = survey.splits[split]._fields.label.kind
            if counts := class_counts(kind, labels):
                self.counts[split] = {self._key(split, label): count for label, count in counts.items()}
            if counts or (kind == "value" and not np.isnan(labels).all()):
                self.kinds[split] = kind
        keys = [key for each in (*self.counts.values(), *self._renumbered.values()) for key in each]
        self.names: dict[int | str, str] = dict(enumerate(reference))
        self.names |= {key: str(key) for key in keys if key not in self.names}

    def of(self, split: str, position: int) -> Hashable | None:
        """Equal for samples with the same label, and None for those without one."""
        kind, label = self.kinds.get(split), self._labels[split][position]
        if kind == "tags":
            return frozenset(self._key(split, tag) for tag in np.flatnonzero(label).tolist())
        if kind == "value" and not np.isnan(label).any():
            return tuple(np.ravel(label).tolist())
        return frozenset([self._key(split, int(label))]) if kind == "class" and label >= 0 else None

    def _key(self, split: str, label: int) -> int | str:
        return self._renumbered[split][label] if split in self._renumbered else label
