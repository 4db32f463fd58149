"""Puts each step's images and its other fields together as a batch."""

import functools
import sys
from collections import namedtuple
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, TypeAlias, cast

import numpy as np

from imfeed.core.ndarrays import Array, Integers, to_numpy
from imfeed.data import Dataset
from imfeed.data.added_fields import plain_field
from imfeed.data.field import Field
from imfeed.data.labels import object_array
from imfeed.engine.plan.stages import Blend
from imfeed.loader.contents.field_choice import FieldChoice, is_mixed
from imfeed.loader.contents.mixer import Mixer
from imfeed.loader.frameworks.adapter import FrameworkAdapter
from imfeed.loader.windows import Window
from imfeed.runtime.draws import Draws, Keys, sample_keys

Values: TypeAlias = list[Iterator[Any] | None]
"""For each field, its values step by step. The image and the targets have None."""
_Mapped: TypeAlias = list[dict[str, Any]]


@functools.cache
def batch_type(fields: tuple[str, ...]) -> Any:
    """The named tuple of these fields. It pickles by its fields, since it has no place in any module."""
    kind = cast(Any, namedtuple)("Batch", fields, rename=True)  # a name that is no identifier leaves only its index
    kind.__reduce__ = lambda batch: (_rebuilt_batch, (fields, tuple(batch)))
    return kind


def _rebuilt_batch(fields: tuple[str, ...], values: tuple[Any, ...]) -> Any:
    return batch_type(fields)(*values)


# Users save batches, and a pickle names the module of this function. That name stays, wherever the code moves.
_rebuilt_batch.__module__ = "imfeed.loading.handover"
sys.modules["imfeed.loading"] = sys.modules[_rebuilt_batch.__module__] = sys.modules[__name__]


class Collator:
    def __init__(
        self, dataset: Dataset, choice: FieldChoice, adapter: FrameworkAdapter, mixer: Mixer | None, has_views: bool
    ) -> None:
        self.choice, self.names, self.mixer, self.has_views = choice, choice.names, mixer, has_views
        self._ids, self._fields, self._adapter = dataset._ids, choice.of(dataset), adapter
        self._kinds = {name: field.kind for name, field in self._fields.items()}
        self._drawn = {name for name, field in self._fields.items() if field.is_drawn}
        self._made = {"image", *choice.made}

    def values_of(self, window: Window, blend: Blend | None = None, mapped: _Mapped | None = None) -> Values:
        """With a blend, the window is one step, which begins with the partner of its first sample.

        `mapped` has each sample's fields as a MapSample left them.
        """
        first = 1 if blend else 0
        size = window.size - (window.partner_count if blend else 0)

        def by_step(name: str) -> Iterator[Any]:
            kind = self._kinds.get(name)
            if mapped is None or name in ("id", "mask") or (name == "label" and name not in mapped[0]):
                values = self._values(name, window)
            else:
                values = _stacked(name, mapped, self._fields.get(name))
                kind = "text" if values.dtype == object else None if kind == "text" else kind
            if blend and self.mixer and kind and is_mixed(name, kind):
                values = self.mixer.mixed(kind, self._values("id", window), values, blend.label_share)
            else:
                values = values[first:]
            values = values if window.partners is None else values[~window.partners[1:]]
            steps = values.reshape(len(window.positions) // window.size, size, *values.shape[1:])
            return iter(self._adapter.each_text(steps) if kind == "text" else self._adapter.each(steps))

        return [None if name in self._made else by_step(name) for name in self.names]

    def batches(self, views: Sequence[Iterable[Any]], steps: int, values: Values) -> Iterable[Any]:
        """The next so many steps, from each view's images for them."""
        images = zip(*views, strict=True) if self.has_views else views[0]
        make = batch_type(self.names) if self.choice.keys is None else self.choice.as_dict
        return map(make, *(images if each is None else islice(each, steps) for each in values))

    def batch(
        self, step: Window, blend: Blend | None, made: dict[str, tuple[Any, ...]], mapped: _Mapped | None
    ) -> Iterable[Any]:
        """One step. `made` has the image and the targets, each for every view."""
        views = {name: each if self.has_views else each[0] for name, each in made.items()}
        values = zip(self.names, self.values_of(step, blend, mapped), strict=True)
        make = batch_type(self.names) if self.choice.keys is None else self.choice.as_dict
        return [make(*(views[name] if each is None else next(each) for name, each in values))]

    def _values(self, name: str, window: Window) -> Array:
        if name == "mask":
            return np.ones(len(window.positions), bool) if window.real is None else window.real.copy()
        if name in self._drawn:
            keys = sample_keys(window.seed, window.epoch, self._ids.take(window.positions))
            return values_at(self._fields[name], window.positions, keys)
        return (self._ids if name == "id" else self._fields[name]).take(window.positions)


def values_at(field: Field, positions: Integers, keys: Keys) -> Array:
    """Where samples have several texts, their keys draw one."""
    return field.drawn(positions, Draws(keys, "caption", 0).uniform(0)) if field.is_drawn else field.take(positions)


def _stacked(name: str, samples: _Mapped, field: Field | None) -> Array:
    """Numbers keep the field's dtype where they are still of its sort."""
    if any(name not in sample for sample in samples):
        returned = ", ".join(map(str, next(sample for sample in samples if name not in sample))) or "none"
        raise ValueError(
            f"fields names {name!r}, which MapSample's function did not return. The others are: {returned}."
        )
    items = [sample[name] for sample in samples]
    if isinstance(items[0], str | bytes) or (
        isinstance(items[0], list)
        and field
        and field.kind == "text"
        and all(isinstance(each, str) for each in items[0])
    ):
        return object_array(items)
    values = plain_field(name, [to_numpy(item) for item in items], len(items)).take(np.arange(len(items)))
    if field and field.kind != "text" and np.can_cast(values.dtype, field.empty.dtype, "same_kind"):
        narrowed = values.astype(field.empty.dtype)
        return narrowed if values.dtype.kind == "f" or np.array_equal(narrowed, values) else values
    return values.astype(np.float32) if values.dtype == np.float64 else values
