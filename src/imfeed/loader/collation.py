"""Puts each step's images and its other fields together as a batch."""

import functools
from collections import namedtuple
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, TypeAlias, cast

import numpy as np

from imfeed.core.ndarrays import Array
from imfeed.data import Dataset
from imfeed.engine.plan.stages import Blend
from imfeed.loader.field_choice import FieldChoice, is_mixed
from imfeed.loader.frameworks.adapter import FrameworkAdapter
from imfeed.loader.mixer import Mixer
from imfeed.loader.windows import Window

Values: TypeAlias = list[Iterator[Any] | None]
"""For each field, its values step by step. The image has None."""


@functools.cache
def batch_type(fields: tuple[str, ...]) -> Any:
    """The named tuple of these fields. It pickles by its fields, since it has no place in any module."""
    kind = cast(Any, namedtuple)("Batch", fields, rename=True)  # a name that is no identifier leaves only its index
    kind.__reduce__ = lambda batch: (_rebuilt_batch, (fields, tuple(batch)))
    return kind


def _rebuilt_batch(fields: tuple[str, ...], values: tuple[Any, ...]) -> Any:
    return batch_type(fields)(*values)


class Collator:
    def __init__(
        self, dataset: Dataset, choice: FieldChoice, adapter: FrameworkAdapter, mixer: Mixer | None, has_views: bool
    ) -> None:
        self.choice, self.names, self.mixer, self.has_views = choice, choice.names, mixer, has_views
        self._ids, self._fields, self._adapter = dataset._ids, choice.of(dataset), adapter
        self._kinds = {name: field.kind for name, field in self._fields.items()}

    def values_of(self, window: Window, blend: Blend | None = None) -> Values:
        """With a blend, the window is one step, which begins with the partner of its first sample."""
        first = 1 if blend else 0

        def by_step(name: str) -> Iterator[Any]:
            values, kind = self._values(name, window), self._kinds.get(name)
            if blend and self.mixer and kind and is_mixed(name, kind):
                values = self.mixer.mixed(kind, self._values("id", window), values, blend.label_share)
            else:
                values = values[first:]
            steps = values.reshape(len(window.positions) // window.size, window.size - first, *values.shape[1:])
            return iter(self._adapter.each_text(steps) if kind == "text" else self._adapter.each(steps))

        return [None if name == "image" else by_step(name) for name in self.names]

    def batches(self, views: Sequence[Iterable[Any]], steps: int, values: Values) -> Iterable[Any]:
        """The next so many steps, from each view's images for them."""
        images = zip(*views, strict=True) if self.has_views else views[0]
        make = batch_type(self.names) if self.choice.keys is None else self.choice.as_dict
        return map(make, *(images if each is None else islice(each, steps) for each in values))

    def _values(self, name: str, window: Window) -> Array:
        if name == "mask":
            return np.ones(len(window.positions), bool) if window.real is None else window.real.copy()
        return (self._ids if name == "id" else self._fields[name]).take(window.positions)
