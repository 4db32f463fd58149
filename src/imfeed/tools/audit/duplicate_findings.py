"""Findings about duplicates: leaks, images that splits share or repeat, and labels that disagree."""

from collections.abc import Iterator

import numpy as np

from imfeed.core.ndarrays import Integers
from imfeed.core.printing import counted
from imfeed.tools.audit.class_findings import comparable_labels
from imfeed.tools.audit.duplicates import Duplicates
from imfeed.tools.audit.findings import Finding
from imfeed.tools.audit.survey import Survey


def duplicate_findings(survey: Survey, duplicates: Duplicates, train: str | None) -> Iterator[Finding]:
    """Train, if there is one, is the survey's first split."""
    for index, other in enumerate(survey.names):
        span = survey.span(other)
        partners = _partners(duplicates, span)
        for split in survey.names[index:]:
            own = survey.span(split)
            samples = own.start + np.flatnonzero(partners[own] >= 0)
            if not len(samples):
                continue
            exact = int((duplicates.originals[samples] == duplicates.originals[partners[samples]]).sum())
            kind = "duplicate" if split == other else "leak" if other == train else "shared"
            place = "earlier in the split" if split == other else f"in {other}"
            message = (
                f"{len(samples):,} of {counted(own.stop - own.start)} {'has' if len(samples) == 1 else 'have'} "
                f"a duplicate {place} ({exact:,} exact, {len(samples) - exact:,} near)."
            )
            yield Finding(kind, split, message, samples - own.start, other, partners[samples] - span.start)
    yield from _label_conflicts(survey, duplicates)


def _partners(duplicates: Duplicates, span: slice) -> Integers:
    """For each sample, an earlier duplicate within the span, or -1. Exact ones come first, then compared ones."""
    total = len(duplicates.groups)
    samples = np.arange(total)
    copies = _lowest(duplicates.originals[span], samples[span], total)
    compared = _lowest(duplicates.links.ravel(), copies[duplicates.links[:, ::-1].ravel()], total)
    related = _lowest(duplicates.groups[span], samples[span], total)
    choices = [copies[duplicates.originals], compared[duplicates.originals], related[duplicates.groups]]
    return np.select([choice < samples for choice in choices], choices, -1)


def _label_conflicts(survey: Survey, duplicates: Duplicates) -> Iterator[Finding]:
    """Each sample is compared with the first labelled one of its group."""
    labels = comparable_labels(survey)[0]
    labelled = np.flatnonzero(labels >= 0)
    firsts = _lowest(duplicates.groups[labelled], labelled, len(labels))[duplicates.groups[labelled]]
    differs = labels[labelled] != labels[firsts]
    samples, firsts = labelled[differs], firsts[differs]
    owners = np.stack([survey.split_indices(samples), survey.split_indices(firsts)], axis=1)
    for own, other in np.unique(owners, axis=0).tolist():
        chosen = (owners == (own, other)).all(axis=1)
        subject = "1 image has" if chosen.sum() == 1 else f"{chosen.sum():,} images have"
        yield Finding(
            "label_conflict",
            survey.names[own],
            f"{subject} a duplicate in {survey.names[other]} with another label.",
            samples[chosen] - survey.starts[own],
            survey.names[other],
            firsts[chosen] - survey.starts[other],
        )


def _lowest(keys: Integers, values: Integers, total: int) -> Integers:
    """The lowest value under each key, and `total` where there is none."""
    lowest = np.full(total, total, np.int64)
    np.minimum.at(lowest, keys, values)
    return lowest
