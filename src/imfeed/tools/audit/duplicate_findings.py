"""Findings about duplicates: leaks, images that splits share or repeat, and labels that disagree."""

from collections.abc import Hashable, Iterator

import numpy as np

from imfeed.core.ndarrays import Array, Integers
from imfeed.core.printing import counted
from imfeed.tools.audit.common_labels import CommonLabels
from imfeed.tools.audit.duplicates import Duplicates
from imfeed.tools.audit.findings import CERTAINTIES, Finding
from imfeed.tools.audit.survey import Survey


def duplicate_findings(
    survey: Survey, duplicates: Duplicates, labels: CommonLabels, train: str | None
) -> Iterator[Finding]:
    """Train, if there is one, is the survey's first split."""
    spans = list(survey.spans.items())
    for index, (other, span) in enumerate(spans):
        partners = _partners(duplicates, span)
        for split, own in spans[index:]:
            samples = own.start + np.flatnonzero(partners[own] >= 0)
            if not len(samples):
                continue
            exact = int((duplicates.originals[samples] == duplicates.originals[partners[samples]]).sum())
            certainty = duplicates.certainties(samples, partners[samples])
            kind = "duplicate" if split == other else "leak" if other == train else "shared"
            place = "earlier in the split" if split == other else f"in {other}"
            message = (
                f"{len(samples):,} of {counted(own.stop - own.start)} {'has' if len(samples) == 1 else 'have'} "
                f"a duplicate {place} ({exact:,} exact, {len(samples) - exact:,} near).{_how_sure(certainty)}"
            )
            twins = partners[samples] - span.start
            yield Finding(kind, split, message, samples - own.start, other, twins, certainty=certainty)
    yield from _label_conflicts(survey, duplicates, labels)


def _how_sure(certainty: Array) -> str:
    """Nothing if every pair is certain."""
    counts = {word: count for word in CERTAINTIES if (count := int((certainty == word).sum()))}
    if counts.keys() == {"certain"}:
        return ""
    return " " + ", ".join(f"{count:,} {'is' if count == 1 else 'are'} {word}" for word, count in counts.items()) + "."


def _partners(duplicates: Duplicates, span: slice) -> Integers:
    """For each sample, an earlier duplicate within the span, or -1. The surest comes first."""
    total = len(duplicates.groups)
    samples = np.arange(total)
    copies = _lowest(duplicates.originals[span], samples[span], total)
    compared = _lowest(duplicates.links.ravel(), copies[duplicates.links[:, ::-1].ravel()], total)
    same = _lowest(duplicates.pictures[span], samples[span], total)
    choices = [copies[duplicates.originals], compared[duplicates.originals], same[duplicates.pictures]]
    for pairs in (duplicates.altered[duplicates.is_probable], duplicates.altered):
        choices.append(_lowest(pairs.ravel(), same[pairs[:, ::-1].ravel()], total)[duplicates.pictures])
    choices.append(_lowest(duplicates.groups[span], samples[span], total)[duplicates.groups])
    return np.select([choice < samples for choice in choices], choices, -1)


def _label_conflicts(survey: Survey, duplicates: Duplicates, labels: CommonLabels) -> Iterator[Finding]:
    """Each sample is compared with the first labelled one of its group."""
    groups = duplicates.groups
    has_duplicate = np.bincount(groups)[groups] > 1
    firsts: dict[int, tuple[Hashable, str, int]] = {}
    for split, span in survey.spans.items():
        pairs: dict[str, list[tuple[int, int]]] = {}
        for position in np.flatnonzero(has_duplicate[span]).tolist():
            if (label := labels.of(split, position)) is not None:
                expected, other, first = firsts.setdefault(int(groups[span.start + position]), (label, split, position))
                if label != expected:
                    pairs.setdefault(other, []).append((position, first))
        for other in filter(pairs.__contains__, survey.splits):
            positions, counterparts = np.array(pairs[other], np.int64).T
            subject = "1 image has" if len(positions) == 1 else f"{len(positions):,} images have"
            certainty = duplicates.certainties(span.start + positions, survey.spans[other].start + counterparts)
            message = f"{subject} a duplicate in {other} with another label.{_how_sure(certainty)}"
            yield Finding("label_conflict", split, message, positions, other, counterparts, certainty=certainty)


def _lowest(keys: Integers, values: Integers, total: int) -> Integers:
    """The lowest value under each key, and `total` where there is none."""
    lowest = np.full(total, total, np.int64)
    np.minimum.at(lowest, keys, values)
    return lowest
