"""Images that are unreadable, blank, or of an odd size or channel count.

A size is odd if two thirds of the split share another, or else if a side is off the median by more than 4 times. The
usual size and channel count of each split are also compared with those of the first split, which is train.
"""

from collections.abc import Iterator

import numpy as np

from imfeed.core.ndarrays import Array, shape_text
from imfeed.core.printing import counted
from imfeed.tools.audit.findings import Finding, listed
from imfeed.tools.audit.survey import Survey

_USUAL_SHARE = 2 / 3
_ODD_FACTOR = 4


def image_findings(survey: Survey) -> Iterator[Finding]:
    usual_sizes: dict[str, str] = {}
    usual_channels: dict[str, str] = {}
    for split, span in survey.spans.items():
        if span.start == span.stop:
            yield Finding("empty", split, "It has no samples.")
        if len(bad := np.flatnonzero(~survey.readable[span])):
            cause = survey.errors[span.start + int(bad[0])]
            message = f"{counted(len(bad))} cannot be read{'. The first' * (len(bad) > 1)}: {cause}"
            yield Finding("unreadable", split, message, bad)
        if len(blank := np.flatnonzero(survey.blank[span])):
            yield Finding("blank", split, f"{counted(len(blank))} of a single colour.", blank)
        positions = np.flatnonzero(survey.readable[span])
        if not len(positions):
            continue
        sizes, channels = np.split(survey.shapes[span][positions], [2], axis=1)
        is_usual = _is_commonest(sizes)
        if is_usual.mean() >= _USUAL_SHARE:
            usual = usual_sizes[split] = shape_text(sizes[is_usual][0])
        else:
            medians = np.median(sizes, axis=0)
            is_usual = ((sizes * _ODD_FACTOR >= medians) & (sizes <= medians * _ODD_FACTOR)).all(axis=1)
            usual = f"around {shape_text(medians.astype(int))}"
        if not is_usual.all():
            message = f"Most images are {usual}, but {_tally(sizes[~is_usual], 'is', 'are')}."
            yield Finding("odd_size", split, message, positions[~is_usual])
        is_usual = _is_commonest(channels)
        usual_channels[split] = counted(channels[is_usual][0, 0], "channel")
        if not is_usual.all():
            message = f"Most files have {usual_channels[split]}, but {_tally(channels[~is_usual], 'has', 'have')}."
            yield Finding("odd_channels", split, message, positions[~is_usual])
    for kind, verb, usuals in (("odd_size", "are", usual_sizes), ("odd_channels", "have", usual_channels)):
        first = next(iter(usuals), "")
        for split, usual in usuals.items():
            if usual != usuals[first]:
                yield Finding(kind, split, f"Its images {verb} {usual}, but those of {first} {verb} {usuals[first]}.")


def _distinct(rows: Array) -> tuple[Array, Array]:
    """The distinct rows and their counts, the commonest first."""
    codes = np.ravel_multi_index(tuple(rows.T), rows.max(axis=0) + 1)
    _, firsts, counts = np.unique(codes, return_index=True, return_counts=True)
    order = np.argsort(-counts, kind="stable")
    return rows[firsts[order]], counts[order]


def _is_commonest(rows: Array) -> Array:
    is_equal: Array = (rows == _distinct(rows)[0][0]).all(axis=1)
    return is_equal


def _tally(rows: Array, singular: str, plural: str) -> str:
    counts = zip(*_distinct(rows), strict=True)
    return listed([f"{count:,} {singular if count == 1 else plural} {shape_text(row)}" for row, count in counts])
