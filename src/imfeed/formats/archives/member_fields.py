"""A sample's `txt` and the entries of its `json` as fields. A member is read only when its value is asked for.

Booleans become 0 or 1, and missing text is empty. Beside a `txt` member, the entry `caption` is the field
`json.caption`.
"""

import json
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from imfeed.core.errors import DataError, warn
from imfeed.core.ndarrays import Array, Integers, spread
from imfeed.data.annotations import Annotations
from imfeed.data.columns import ComputedColumn
from imfeed.data.field import Field, Fields
from imfeed.data.sources.blobs import Blobs
from imfeed.data.sources.encoded import EncodedSource
from imfeed.formats.archives.members import MemberBlobs
from imfeed.io.text import decoded

_PROBES = 32
_MOST_ENTRIES = 256
_DEEPEST = 4
_LARGEST_EXACT = 2**53


@dataclass(frozen=True)
class MemberFields:
    """A span is the offset and the size of a sample's member in the shard of its image, or -1 where it has none."""

    images: MemberBlobs
    text_spans: Integers
    json_spans: Integers
    encoding: str
    skip_errors: bool

    def by_name(self, label_places: Collection[str]) -> dict[str, Field]:
        """A few samples from all over the split tell which entries there are. The label is not given twice."""
        fields = {}
        if (self.text_spans[:, 0] >= 0).any() and "txt" not in label_places:
            fields["caption"] = self._field(self._caption, "text")
        for key, kind in self._kinds().items():
            if f"json.{key}" not in label_places:
                fields[f"json.{key}" if key in fields else key] = self._field(partial(self._entry, key, kind), kind)
        return fields

    def texts_under(self, key: str, samples: Integers) -> list[str]:
        """What these samples have under a key, as far as they can be read."""
        texts = []
        for sample in samples.tolist():
            with suppress(DataError):
                texts.append(str(self._entries(sample).get(key)))
        return texts

    def _kinds(self) -> dict[str, str]:
        kinds: dict[str, str] = {}
        holders = np.flatnonzero(self.json_spans[:, 0] >= 0)
        for sample in holders[spread(len(holders), _PROBES)].tolist() if len(holders) else ():
            with suppress(DataError):  # it is reported when its own values are asked for
                for key, value in self._entries(sample).items():
                    if not isinstance(value, list | None) and (key in kinds or len(kinds) < _MOST_ENTRIES):
                        kinds[key] = kinds.get(key, "value") if _is_number(value) else "text"
        return kinds

    def _field(self, read: Callable[[int], Any], kind: str) -> Field:
        return Field.of(ComputedColumn(len(self.images), partial(self._values, read, kind)), kind)

    def _values(self, read: Callable[[int], Any], kind: str, ids: Integers) -> Array:
        values = np.full(len(ids), "", object) if kind == "text" else np.full(len(ids), np.nan)
        for archive in set(map(self.images.archive_of, ids.tolist())):
            archive.check_unchanged()
        for at, sample in enumerate(ids.tolist()):
            try:
                if (value := read(sample)) is not None:
                    values[at] = value
            except DataError as error:
                if not self.skip_errors:
                    raise DataError(f'{error} To leave such values blank, pass on_error="skip".') from None
                warn(f"{error} Its value is left blank.")
        return values

    def _caption(self, sample: int) -> str:
        name = f"the txt member beside {self.images.describe(sample)}"
        return decoded(self.text(sample), name, self.encoding).strip()

    def text(self, sample: int) -> bytes:
        return self._member(sample, self.text_spans) or b""

    def _entry(self, key: str, kind: str, sample: int) -> Any:
        value = self._entries(sample).get(key)
        if kind == "text" and not isinstance(value, str | None):
            return json.dumps(value)
        if kind == "value" and not (value is None or _is_number(value)):
            where = self.images.describe(sample)
            raise DataError(f"The json member beside {where} has {value!r:.60} under {key!r}, and others have numbers.")
        return value

    def _entries(self, sample: int) -> dict[str, Any]:
        return dict(_flattened(self.document(sample), ()))

    def document(self, sample: int) -> Any:
        content = self._member(sample, self.json_spans)
        try:
            return json.loads(b"{}" if content is None else content)
        except (ValueError, RecursionError) as error:
            raise DataError(f"The json member beside {self.images.describe(sample)} is not JSON ({error}).") from None

    def _member(self, sample: int, spans: Integers) -> bytes | None:
        offset, size = spans[sample].tolist()
        return None if offset < 0 else self.images.archive_of(sample).read(offset, size)


def _flattened(value: Any, keys: tuple[str, ...]) -> Iterable[tuple[str, Any]]:
    if isinstance(value, dict) and len(keys) < _DEEPEST:
        for key, item in value.items():
            yield from _flattened(item, (*keys, key))
    elif keys:
        yield ".".join(keys), value


def _is_number(value: Any) -> bool:
    """A hash that float64 would round is kept as text."""
    return isinstance(value, float) or (isinstance(value, int) and abs(value) <= _LARGEST_EXACT)


class ShardSource(EncodedSource):
    def __init__(self, blobs: Blobs, annotations: Annotations, members: dict[str, Field], **decoding: Any) -> None:
        super().__init__(blobs, annotations, **decoding)
        self._members = members

    def fields(self) -> Fields:
        own = super().fields()
        return replace(own, columns={**self._members, **own.columns})
