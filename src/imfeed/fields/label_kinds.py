"""Labels other than one class for each sample."""

from collections.abc import Iterable
from typing import Any

from imfeed.data.added_fields import StatedField, plain_field
from imfeed.data.annotations import Annotations
from imfeed.data.field import Field
from imfeed.data.labels import annotate, class_names


class Tags(StatedField):
    """Any number of classes for each sample, delivered as float32 rows of 0 and 1.

    Args:
        rows: For each sample a row of 0 and 1, a list of names or class numbers, or text such as `"sea, sunset"`.
        classes: The tags' names, in the order of their columns. By default, the names that occur, sorted as text.
    """

    def __init__(self, rows: Any, classes: Iterable[str] | None = None) -> None:
        self._rows, self._classes = rows, class_names(classes)

    def _as_label(self, count: int) -> Annotations:
        return annotate(count, self._rows, self._classes, "tags")


class Value(StatedField):
    """A number, or an array of numbers, for each sample. As the label it is float32, and otherwise keeps its dtype."""

    def __init__(self, numbers: Any) -> None:
        self._numbers = numbers

    def _as_label(self, count: int) -> Annotations:
        return annotate(count, self._numbers, None, "value")

    def _as_field(self, name: str, count: int) -> Field:
        field = plain_field(name, self._numbers, count)
        if field.kind != "value":
            raise TypeError(f"Value takes numbers, but {name} holds text. Give text as it is, without Value.")
        return field
