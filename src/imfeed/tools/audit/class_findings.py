"""Classes that are missing, rare, or named otherwise in another split."""

from collections.abc import Iterator
from itertools import zip_longest

import numpy as np

from imfeed.core.ndarrays import Integers
from imfeed.core.printing import counted
from imfeed.tools.audit.findings import Finding, listed
from imfeed.tools.audit.survey import Survey

_STRONG_IMBALANCE = 10


def comparable_labels(survey: Survey) -> tuple[Integers, dict[int, str]]:
    """Labels that mean the same in every split, and the names of those that have one.

    A split whose class names are not those of the first named split is renumbered by name.
    """
    labels, named = survey.labels.copy(), _named(survey)
    reference = next(iter(named.values()), [])
    names, numbers = dict(enumerate(reference)), {name: number for number, name in enumerate(reference)}
    unused = max(len(reference), int(labels.max(initial=-1)) + 1)
    for split, classes in named.items():
        if classes == reference:
            continue
        for name in classes:
            if name not in numbers:
                numbers[name], names[unused], unused = unused, name, unused + 1
        span = survey.span(split)
        labels[span] = np.array([*(numbers[name] for name in classes), -1])[labels[span]]
    return labels, names


def class_findings(survey: Survey) -> Iterator[Finding]:
    yield from _different_names(_named(survey))
    labels, names = comparable_labels(survey)
    names = {label: str(label) for label in np.unique(labels[labels >= 0]).tolist()} | names
    for split in survey.names:
        own = labels[survey.span(split)]
        present, sizes = np.unique(own[own >= 0], return_counts=True)
        if not len(present):
            continue
        if missing := sorted(names.keys() - set(present.tolist())):
            message = f"It lacks {len(missing):,} of {len(names):,} classes: {listed([names[n] for n in missing])}."
            yield Finding("missing_classes", split, message)
        if sizes.max() >= _STRONG_IMBALANCE * sizes.min():
            largest, smallest = (names[int(present[at])] for at in (sizes.argmax(), sizes.argmin()))
            message = f"Class {largest} has {counted(sizes.max())}, and class {smallest} only {sizes.min():,}."
            yield Finding("imbalance", split, message)


def _named(survey: Survey) -> dict[str, list[str]]:
    return {split: classes for split, dataset in survey.splits.items() if (classes := dataset.classes)}


def _different_names(named: dict[str, list[str]]) -> Iterator[Finding]:
    first = next(iter(named), "")
    for split, classes in named.items():
        for label, (own, other) in enumerate(zip_longest(classes, named[first], fillvalue="no class")):
            if own != other:
                yield Finding("class_names", split, f"Label {label} means {own} here, but {other} in {first}.")
                break
