"""Classes and tags that are missing, rare, or named otherwise in another split."""

from collections.abc import Iterator
from itertools import zip_longest

from imfeed.core.printing import counted
from imfeed.tools.audit.common_labels import CommonLabels
from imfeed.tools.audit.findings import Finding, listed

_STRONG_IMBALANCE = 10
_PLURALS = {"class": "classes", "tags": "tags", "value": "values"}


def class_findings(labels: CommonLabels) -> Iterator[Finding]:
    first, names = next(iter(labels.kinds), ""), labels.names
    for split, kind in labels.kinds.items():
        if kind != labels.kinds[first]:
            message = f"Its labels are {_PLURALS[kind]}, but those of {first} are {_PLURALS[labels.kinds[first]]}."
            yield Finding("label_type", split, message)
    yield from different_names(labels.named, "Label")
    for split, counts in labels.counts.items():
        plural, noun = _PLURALS[labels.kinds[split]], "tag" if labels.kinds[split] == "tags" else "class"
        if missing := [name for key, name in names.items() if key not in counts]:
            message = f"It lacks {len(missing):,} of {len(names):,} {plural}: {listed(missing)}."
            yield Finding("missing_classes", split, message)
        largest, smallest = max(counts, key=counts.__getitem__), min(counts, key=counts.__getitem__)
        if counts[largest] >= _STRONG_IMBALANCE * counts[smallest]:
            most = f"{noun.title()} {names[largest]} has {counted(counts[largest])}"
            yield Finding("imbalance", split, f"{most}, and {noun} {names[smallest]} only {counts[smallest]:,}.")


def different_names(named: dict[str, list[str]], lead: str) -> Iterator[Finding]:
    first = next(iter(named), "")
    for split, classes in named.items():
        for label, (own, other) in enumerate(zip_longest(classes, named[first], fillvalue="no class")):
            if own != other:
                yield Finding("class_names", split, f"{lead} {label} means {own} here, but {other} in {first}.")
                break
