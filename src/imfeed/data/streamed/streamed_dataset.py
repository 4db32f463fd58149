"""The data set that `load(url, stream=True)` gives. It has no table with a row for each sample."""

import hashlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing
from functools import cached_property
from types import MappingProxyType
from typing import Any, NoReturn

import numpy as np

from imfeed.core.arguments import flag, whole_number
from imfeed.core.errors import warn
from imfeed.core.ndarrays import Array, Integers, Shape, read_only, spread
from imfeed.core.printing import counted, size_text
from imfeed.core.progress import progress
from imfeed.data.dataset import Dataset, assembled
from imfeed.data.field import BUILT_IN, FieldInfo
from imfeed.data.provenance import Provenance, explanation
from imfeed.data.splitting import checked_seed, held_out_count
from imfeed.data.statistics import ChannelStatistics, channel_statistics
from imfeed.data.streamed.held_shards import HeldShards, ShardForm, ShardJoiner
from imfeed.data.streamed.shard_feed import ShardFeed, one_by_one
from imfeed.data.streamed.shard_store import ShardStore
from imfeed.runtime.draws import shuffled

_SHARDS_IN_A_SAMPLE = 4


class StreamedDataset(Dataset):
    """Some shards of a split, in their stored order. Of each it has the first `counts` samples."""

    def __init__(self, joiner: ShardJoiner, provenance: Provenance, shards: Integers, counts: Integers) -> None:
        self._joiner, self._provenance = joiner, provenance
        self._shards, self._counts = shards[counts > 0], counts[counts > 0]
        self._starts = np.cumsum([0, *self._counts], dtype=np.int64)

    @classmethod
    def of(cls, store: ShardStore, counts: Integers, provenance: Provenance) -> "StreamedDataset":
        return cls(ShardJoiner(store, counts), provenance, np.arange(len(counts)), counts)

    def __len__(self) -> int:
        return int(self._starts[-1])

    def __getitem__(self, position: int) -> tuple[Array, Any]:
        held, own = self._at(position, ())
        return held[own]

    def __iter__(self) -> Iterator[tuple[Array, Any]]:
        for held in self._each_shard(()):
            yield from held

    def __repr__(self) -> str:
        return f"<imfeed.Dataset: {counted(len(self), 'image')}, streamed from {counted(len(self._shards), 'shard')}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return StreamedDataset, (self._joiner, self._provenance, self._shards, self._counts)

    def __getattr__(self, name: str) -> Any:
        if name in ("_reader", "_fields", "_ids"):  # whatever asks for these wants all samples at hand
            self._refuse("This")
        raise AttributeError(f"'Dataset' object has no attribute {name!r}")

    @property
    def shape(self) -> Shape | None:
        """Going by one shard."""
        return self._probe(()).shape

    @property
    def dtype(self) -> np.dtype[np.generic]:
        return self._form.dtype

    @property
    def classes(self) -> list[str] | None:
        if survey := self._store.survey:
            return None if survey.classes is None else list(survey.classes)
        return label.classes and list(label.classes) if (label := self._form.fields.get("label")) else None

    @property
    def num_classes(self) -> int | None:
        if classes := self.classes:
            return len(classes)
        if (survey := self._store.survey) and survey.highest_label >= 0:
            return survey.highest_label + 1
        if "label" not in self.fields or self.fields["label"].kind != "class":
            return self._probe(()).num_classes if "label" in self.fields else None
        if not survey:
            self._warn_of_a_pass("num_classes", " To spare that, pass classes=, or run `imfeed index`.")
        return self._store.make_survey().highest_label + 1 or None

    @cached_property
    def labels(self) -> Array | None:
        if "label" not in self.fields:
            return None
        return self._collected("labels", ["label"])["label"]

    @cached_property
    def columns(self) -> Mapping[str, Array]:
        names = {name: f"column_{name}" if name in BUILT_IN else name for name in self._probe(None)._fields.columns}
        values = self._collected("columns", list(names.values())) if names else {}
        return MappingProxyType({column: values[name] for column, name in names.items()})

    @property
    def fields(self) -> Mapping[str, FieldInfo]:
        return MappingProxyType(self._form.fields)

    @cached_property
    def paths(self) -> Array | None:
        return self._collected("paths", ["path"])["path"] if "path" in self.fields else None

    def sample(self, position: int) -> dict[str, Any]:
        held, own = self._at(position, None)
        return held.sample(own)

    def explain(self) -> str:
        size = size_text(int(self._store.sizes[self._shards].sum()))
        row = f"{counted(len(self._shards), 'shard')} of {size}, through a cache of {size_text(self._store.cache_size)}"
        origins = self._probe(None)._fields.provenances[0].fields
        kinds = {name: each.kind for name, each in self.fields.items()}
        return explanation([Provenance(self._provenance.rows, origins)], kinds, [("streamed", row)])

    def split(
        self, held_out: float, *, seed: int | None = 0, shuffle: bool = True, stratify: bool = False, groups: Any = None
    ) -> tuple[Dataset, Dataset]:
        count = held_out_count(held_out, len(self))
        order = self._shard_order(checked_seed(seed) if flag("shuffle", shuffle) else None, stratify, groups)
        tails = np.cumsum([0, *self._counts[order][::-1]])
        taken = int(np.abs(tails - count).argmin())
        if 0 < count < len(self):
            if len(order) < 2:
                raise ValueError(f"{self._store.subject} is streamed, and so is split by shard, but has only one.")
            taken = min(max(taken, 1), len(order) - 1)
        return self._of(order[: len(order) - taken]), self._of(order[len(order) - taken :])

    def folds(
        self, k: int, *, seed: int | None = 0, stratify: bool = False, groups: Any = None
    ) -> list[tuple[Dataset, Dataset]]:
        order = self._shard_order(checked_seed(seed), stratify, groups)
        if whole_number("k", k, 2) > len(order):
            raise ValueError(f"k is {k}, but streamed data is split by shard, and there are only {len(order)}.")
        return [(self._of(np.setdiff1d(order, held)), self._of(held)) for held in np.array_split(order, k)]

    def take(self, n: int) -> Dataset:
        counts = np.clip(min(whole_number("n", n), len(self)) - self._starts[:-1], 0, self._counts)
        return StreamedDataset(self._joiner, self._provenance, self._shards, counts)

    def with_fields(self, /, **fields: Any) -> NoReturn:
        self._refuse("with_fields")

    def subset(self, indices: Any) -> NoReturn:
        self._refuse("subset")

    def drop(self, indices: Any) -> NoReturn:
        self._refuse("drop")

    def arrays(self) -> NoReturn:
        self._refuse("arrays")

    def cache(self, max_side: int | None = None) -> NoReturn:
        self._refuse("cache")

    @property
    def _store(self) -> ShardStore:
        return self._joiner.store

    @property
    def _form(self) -> ShardForm:
        if self._joiner.form is None:
            self._probe(())
        assert self._joiner.form
        return self._joiner.form

    @cached_property
    def _statistics(self) -> ChannelStatistics:
        """The choice of shards does not depend on the cache, so that all machines normalise alike."""
        if not len(self):
            raise ValueError("An empty data set has no statistics.")
        part = self._of(spread(len(self._shards), _SHARDS_IN_A_SAMPLE))
        if len(part) < len(self):
            warn(f"The data is streamed, so its mean and std are those of a sample: {part._description(self)}.")
        return channel_statistics((held._reader, held._ids) for held in part._each_shard(()))

    @cached_property
    def _fingerprint(self) -> str:
        """Equal wherever the shards lie."""
        names = [self._store.names[shard].partition("?")[0].rpartition("/")[2] for shard in self._shards.tolist()]
        numbers = np.stack([self._store.sizes[self._shards], self._joiner.starts[self._shards], self._counts])
        return hashlib.sha256(ascii(names).encode() + numbers.astype("<i8").tobytes()).hexdigest()[:16]

    def _shard_counts(self) -> Integers:
        return self._counts

    def _ids_at(self, positions: Integers) -> Integers:
        places = self._starts.searchsorted(positions, "right") - 1
        return self._joiner.starts[self._shards[places]] + positions - self._starts[places]

    def _held(self, feed: ShardFeed, places: Sequence[int], names: Collection[str] | None) -> HeldShards:
        """The shards at these places among its own, in ascending order, which the feed must be holding."""
        shards = self._shards[list(places)].tolist()
        return self._joiner.joined(
            shards, self._joiner.opened(feed, shards, names), self._counts[list(places)].tolist(), names
        )

    def _excerpt(self, share: float) -> tuple[Dataset, str]:
        """A few shards from all over it that fit this share of the cache, and which they are. They stay on disk."""
        places = spread(len(self._shards), _SHARDS_IN_A_SAMPLE)
        sizes = np.cumsum(self._store.footprints[self._shards[places]])
        places = places[: max(int(sizes.searchsorted(self._store.cache_size * share)), 1)]
        shards = self._shards[places].tolist()
        with closing(ShardFeed(self._store)) as feed:
            feed.want(shards, ())
            held = self._held(feed, places.tolist(), None)
            held._reader.leases = feed.leases(shards)
        return assembled(held._reader, held._fields, held._ids), self._of(places)._description(self)

    def _description(self, whole: "StreamedDataset") -> str:
        names = ", ".join(self._store.names[shard] for shard in self._shards.tolist())
        return f"the {len(self):,} of {counted(len(whole), 'image')} in {names}"

    def _probe(self, names: Collection[str] | None) -> HeldShards:
        """One shard, to stand for all."""
        if not len(self):
            raise ValueError("The data set is empty, so it has no shard to look into.")
        recent = np.flatnonzero(self._shards == (self._store.recent or (-1,))[0])
        return self._at(int(self._starts[recent[0]]) if len(recent) else 0, names)[0]

    def _at(self, position: int, names: Collection[str] | None) -> tuple[HeldShards, int]:
        position = self._position(position)
        place = int(self._starts.searchsorted(position, "right")) - 1
        shard, recent = int(self._shards[place]), self._store.recent
        if (
            not recent
            or recent[0] != shard
            or not recent[2].folder.exists()
            or self._joiner.unsettled(recent[1], names)
        ):
            del recent
            with closing(ShardFeed(self._store)) as feed:
                feed.want([shard], ())
                (dataset,) = self._joiner.opened(feed, [shard], names)
                (lease,) = feed.leases([shard])
            lease.relax()  # or it could keep a loader of another split from the room that it needs
            recent = self._store.recent = shard, dataset, lease
        held = self._joiner.joined([shard], [recent[1]], [int(self._counts[place])], names)
        return held, position - int(self._starts[place])

    def _each_shard(self, names: Collection[str] | None) -> Iterator[HeldShards]:
        with closing(one_by_one(self._store, self._shards.tolist())) as feeds:
            for place, feed in enumerate(feeds):
                yield self._held(feed, [place], names)

    def _collected(self, what: str, names: Sequence[str]) -> dict[str, Array]:
        self._warn_of_a_pass(what)
        parts: dict[str, list[Array]] = {name: [] for name in names}
        with progress(f"Reading {what}", len(self._shards), "shards") as advance:
            for held in self._each_shard(names):
                for name, values in parts.items():
                    values.append(held._fields.by_name()[name].take(np.arange(len(held))))
                advance(1)
        return {name: read_only(np.concatenate(each)) for name, each in parts.items()}

    def _warn_of_a_pass(self, what: str, remedy: str = "") -> None:
        size = size_text(int(self._store.sizes[self._shards].sum()))
        shards = counted(len(self._shards), "shard")
        warn(f"{self._store.subject} is streamed, so reading its {what} fetches all {shards} ({size}).{remedy}")

    def _shard_order(self, seed: int | None, stratify: bool, groups: Any) -> Integers:
        if flag("stratify", stratify) or groups is not None:
            raise ValueError("Streamed data is split by shard, so stratify= and groups= cannot hold. Leave them out.")
        return np.arange(len(self._shards)) if seed is None else shuffled(len(self._shards), "split", seed)

    def _of(self, places: Integers) -> "StreamedDataset":
        places = np.sort(places)
        return StreamedDataset(self._joiner, self._provenance, self._shards[places], self._counts[places])

    def _refuse(self, what: str) -> NoReturn:
        raise ValueError(
            f"{what} needs all the samples at hand, but {self._store.subject} is streamed. Load it without "
            "stream=True, or only some of its shards. Of streamed data, split, folds and take choose parts."
        )


def at_hand(dataset: Dataset, share: float = 1) -> tuple[Dataset, str | None]:
    """For tools that read every sample: of streamed data, a few shards, and which they are unless they are all."""
    if not isinstance(dataset, StreamedDataset):
        return dataset, None
    excerpt, description = dataset._excerpt(share)
    if len(excerpt) == len(dataset):
        return excerpt, None
    return excerpt, f"The data is streamed, so only a sample is looked at: {description}."
