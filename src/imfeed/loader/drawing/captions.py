"""One sample's value of a field, in words."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from imfeed.core.ndarrays import as_text, shape_text

_Classes: TypeAlias = Sequence[str] | None

_MOST_SHARES, _MOST_NUMBERS = 3, 6


def caption_of(kind: str, value: Any, classes: _Classes = None) -> str:
    """It takes the value as a data set or a batch holds it, mixed or not. It is empty where there is no label."""
    return _BY_KIND[kind](value, classes)


def _class(label: Any, classes: _Classes) -> str:
    if np.ndim(label):
        return _shares(label, classes, _MOST_SHARES)
    return "" if label < 0 else classes[label] if classes and label < len(classes) else f"label {label}"


def _tags(row: Any, classes: _Classes) -> str:
    return _shares(row, classes, len(row)) or "no tags"


def _shares(row: Any, classes: _Classes, most: int) -> str:
    """The largest come first, and those that round to 0% are left out."""
    percents = np.rint(row * 100)
    labels = np.argsort(-row, kind="stable")[: min(np.count_nonzero(percents), most)].tolist()
    return ", ".join(_class(at, classes) + ("" if percents[at] == 100 else f" {percents[at]:.0f}%") for at in labels)


def _value(value: Any, _: _Classes) -> str:
    if np.size(value) > _MOST_NUMBERS:
        return f"{shape_text(np.shape(value))} values"
    numbers = np.ravel(value).tolist()
    return ", ".join(f"{number:.6g}" if isinstance(number, float) else str(number) for number in numbers)


def _text(value: Any, _: _Classes) -> str:
    return " | ".join(value) if isinstance(value, list) else str(as_text(np.asarray(value)))


_BY_KIND: dict[str, Callable[[Any, _Classes], str]] = {"class": _class, "tags": _tags, "value": _value, "text": _text}
