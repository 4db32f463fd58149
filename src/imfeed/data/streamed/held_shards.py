"""The shards that are at hand, joined into a data set once they are found to agree with those before them."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from imfeed.core.errors import DataError
from imfeed.core.ndarrays import Integers
from imfeed.data.dataset import Dataset
from imfeed.data.field import BUILT_IN, Field, FieldInfo, Fields
from imfeed.data.labels.class_labels import FoundNames
from imfeed.data.sources.encoded import EncodedSource
from imfeed.data.sources.source_reader import Reader
from imfeed.data.spatial.shared_rules import is_numbered_by_content, mask_numbering
from imfeed.data.spatial_field import SpatialField
from imfeed.data.streamed.shard_feed import ShardFeed
from imfeed.data.streamed.shard_store import ShardStore

_NEVER_STORED = (*BUILT_IN, "geometry", "size", "pixel_mask")


class HeldShards(Dataset):
    """Its samples have the ids that they have in the whole split, so they get the same draws."""

    _store: ShardStore

    @property
    def num_classes(self) -> int | None:
        label = self._fields.label
        if label.classes is not None or label.kind != "class":
            return super().num_classes
        if self._store.survey:
            return self._store.survey.highest_label + 1 or None
        raise ValueError(
            f"{self._store.subject} is streamed, and does not say how many classes it has. Pass num_classes= to the "
            "transform that mixes labels, or classes= to load, or write a manifest with `imfeed index`."
        )


@dataclass
class ShardForm:
    """What all shards must have in common, as the first that were opened have it."""

    first: str
    channels: int
    dtype: np.dtype[np.generic]
    fields: Mapping[str, FieldInfo]


class ShardJoiner:
    def __init__(self, store: ShardStore, counts: Integers) -> None:
        self.store, self.counts, self.starts = store, counts, np.cumsum(counts) - counts
        self.form: ShardForm | None = None
        self._meanings: dict[str, tuple[str, tuple[Any, ...]]] = {}
        """Of each field that was asked for: the shard that settled its meaning, and that meaning."""

    def opened(self, feed: ShardFeed, shards: Sequence[int], names: Collection[str] | None) -> list[Dataset]:
        """Labels that are names can be numbered only once those of all shards are known."""
        if self.form is None and any(isinstance(part._fields.label.classes, FoundNames) for part in feed.get(shards)):
            feed.start_over_after(self.store.make_survey)
        if unsettled := {name for part in feed.get(shards) for name in self.unsettled(part, names)}:
            feed.start_over_after(partial(self._settle, unsettled))
        return feed.get(shards)

    def unsettled(self, part: Dataset, names: Collection[str] | None) -> list[str]:
        """The fields whose numbers would depend on the shard that a rank, a split or a resumed run opens first."""
        new = (name for name in part._fields.spatial if name not in self._meanings and (names is None or name in names))
        return [name for name in new if is_numbered_by_content(part._fields.spatial[name])]

    def _settle(self, names: Collection[str]) -> None:
        store = self.store.reference()
        with closing(ShardFeed(store)) as feed:
            feed.want([0], ())
            fields = feed.get([0])[0]._fields.spatial
            self._meanings |= {name: (store.names[0], _meaning(fields[name])) for name in names if name in fields}

    def joined(
        self, shards: Sequence[int], parts: Sequence[Dataset], counts: Sequence[int], names: Collection[str] | None
    ) -> HeldShards:
        """The first `counts` samples of each shard. Of the fields it has these `names`, or else all that they share."""
        if self.form is None:
            channels = max(part._reader.channels for part in parts)
            self.form = ShardForm(self.store.names[shards[0]], channels, parts[0].dtype, dict(parts[0].fields))
        if names is not None and not all(name in self.form.fields or name in _NEVER_STORED for name in names):
            names = None  # so that the error about that name can list the others
        fields = [self._agreeing(self.store.names[at], part, names) for at, part in zip(shards, parts, strict=True)]
        held, starts = HeldShards.__new__(HeldShards), self.starts[list(shards)]
        held._reader = Reader.spaced([part._reader.opened.parts[0] for part in parts], starts)
        held._ids = np.concatenate([np.arange(at, at + count) for at, count in zip(starts, counts, strict=True)])
        held._fields = Fields.joined(
            [
                own if count == len(part) else own.at(np.arange(count))
                for own, part, count in zip(fields, parts, counts, strict=True)
            ]
        )
        held._store, held._is_whole = self.store, False
        return held

    def _agreeing(self, url: str, part: Dataset, names: Collection[str] | None) -> Fields:
        form, own, source = self.form, part._fields, part._reader.opened.parts[0]
        assert form
        if isinstance(source, EncodedSource) and form.channels == 3:
            source.assume_channels(3)
        if (source.channels, source.dtype) != (form.channels, form.dtype):
            raise DataError(
                f"{url} has images with {source.channels} channels of {source.dtype}, and {form.first} with "
                f"{form.channels} of {form.dtype}. If some are grey and some have colour, pass channels=3."
            )
        present: dict[str, Field | SpatialField] = {**own.by_name(), **own.spatial}
        wanted = {name: each for name, each in present.items() if names is None or name in names or name == "label"}
        if lacking := [name for name in names or () if name in form.fields and name not in (*present, "image")]:
            raise DataError(f"{url} has no field {lacking[0]!r}, unlike {form.first}.")
        for name, field in wanted.items():
            other, settled = self._meanings.setdefault(name, (url, meaning := _meaning(field)))
            if meaning != settled:
                raise DataError(
                    f"The field {name!r} means another thing in {url} than in {other}: "
                    f"{_difference(meaning, settled)}. Where the classes differ, list all in classes=."
                )
        kept = {id(field) for field in wanted.values()}
        columns = {name: field for name, field in own.columns.items() if id(field) in kept}
        return replace(
            own, columns=columns, spatial={name: own.spatial[name] for name in own.spatial if name in wanted}
        )


def _meaning(field: Field | SpatialField) -> tuple[Any, ...]:
    if isinstance(field, Field):
        return field.kind, field.classes, field.empty.shape[1:]
    return field.kind, field.classes, field.keypoints, mask_numbering(field)


def _difference(one: tuple[Any, ...], other: tuple[Any, ...]) -> str:
    own, theirs = next((own, theirs) for own, theirs in zip(one, other, strict=False) if own != theirs)
    return f"it has {own!r:.200}, and the other has {theirs!r:.200}"
