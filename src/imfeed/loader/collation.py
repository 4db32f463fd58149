"""Puts each step's images and its other fields together as a batch."""

import functools
import keyword
from collections import namedtuple
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, TypeAlias, cast

import numpy as np

from imfeed.core.arguments import one_of
from imfeed.core.ndarrays import Array
from imfeed.data import Dataset
from imfeed.engine.plan.stages import Blend
from imfeed.loader.epochs import Window
from imfeed.loader.frameworks.adapter import FrameworkAdapter
from imfeed.loader.mixer import Mixer

Values: TypeAlias = list[Iterator[Any] | None]
"""For each field, its values step by step. The image has None."""


@functools.cache
def batch_type(fields: tuple[str, ...]) -> Any:
    """The named tuple of these fields. It pickles by its fields, since it has no place in any module."""
    kind = cast(Any, namedtuple)("Batch", fields)
    kind.__reduce__ = lambda batch: (_rebuilt_batch, (fields, tuple(batch)))
    return kind


def _rebuilt_batch(fields: tuple[str, ...], values: tuple[Any, ...]) -> Any:
    return batch_type(fields)(*values)


class Collator:
    def __init__(
        self, dataset: Dataset, names: tuple[str, ...], adapter: FrameworkAdapter, mixer: Mixer | None, has_views: bool
    ) -> None:
        self.names, self.mixer, self.has_views = names, mixer, has_views
        self._dataset, self._adapter = dataset, adapter

    def values_of(self, window: Window, blend: Blend | None = None) -> Values:
        """With a blend, the window is one step, which begins with the partner of its first sample."""
        first = 1 if blend else 0

        def by_step(name: str) -> Array:
            values = self._values(name, window)
            if blend and self.mixer and name == "label":
                values = self.mixer.soft_labels(self._values("id", window), values, blend.label_share)
            else:
                values = values[first:]
            return values.reshape(len(window.positions) // window.size, window.size - first, *values.shape[1:])

        return [None if name == "image" else iter(self._adapter.each(by_step(name))) for name in self.names]

    def batches(self, views: Sequence[Iterable[Any]], steps: int, values: Values) -> Iterable[Any]:
        """The next so many steps, from each view's images for them."""
        images = zip(*views, strict=True) if self.has_views else views[0]
        return map(batch_type(self.names), *(images if each is None else islice(each, steps) for each in values))

    def _values(self, name: str, window: Window) -> Array:
        if name == "mask":
            return np.ones(len(window.positions), bool) if window.real is None else window.real.copy()
        if name == "id":
            return self._dataset._ids.take(window.positions)
        fields = self._dataset._fields
        return (fields.label if name == "label" else fields.columns[name]).take(window.positions)


def checked_fields(fields: Sequence[str], dataset: Dataset, to: str) -> tuple[str, ...]:
    columns = dataset._fields.columns
    chosen = (fields,) if isinstance(fields, str) else tuple(fields)
    if isinstance(fields, set | frozenset):
        raise TypeError("fields is a set, which has no order. Give a tuple or a list.")
    for field in chosen:
        if field in ("image", "label", "id", "mask") and field in columns:
            raise ValueError(
                f"{field!r} is both a column of the data and a field of the loader's own. "
                f"Give the column another name in its file, or read dataset.columns[{field!r}]."
            )
        one_of("Each of fields", field, ("image", "label", "id", "mask", *columns))
        if not field.isidentifier() or keyword.iskeyword(field) or field.startswith("_"):
            raise ValueError(
                f"The column {field!r} cannot name a field of a tuple. Look it up by the field 'id' instead."
            )
        if field in columns and to != "numpy" and columns[field].empty.dtype.kind not in "buif":
            raise ValueError(f"The column {field!r} holds {columns[field].empty.dtype}, which {to} has no tensors of.")
    if not chosen or len(set(chosen)) < len(chosen):
        raise ValueError(f"fields must name at least one field, and each only once, but is {chosen}.")
    return chosen
