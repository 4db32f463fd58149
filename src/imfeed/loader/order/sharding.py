"""A loader's lanes: how many, and the order that they give in each epoch."""

import hashlib
from dataclasses import dataclass, field

from imfeed.core.arguments import whole_number
from imfeed.core.ndarrays import Integers
from imfeed.data import Dataset
from imfeed.data.streamed.streamed_dataset import StreamedDataset
from imfeed.loader.order.lane_order import LaneOrder, default_lanes


@dataclass
class Sharding:
    counts: Integers
    lanes: int
    shuffles: bool
    _last: dict[tuple[int, int], LaneOrder] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, dataset: Dataset, shuffle: bool | str, lanes: object, refused: dict[str, object]) -> "Sharding | None":
        """None for a loader whose order has nothing to do with shards. `refused` are arguments that cannot go along."""
        is_streamed = isinstance(dataset, StreamedDataset)
        if not (is_streamed or shuffle == "shards"):
            if lanes is not None:
                raise ValueError('lanes= is for shuffle="shards" and for streamed data. Leave it out.')
            return None
        for name in (name for name, value in refused.items() if value is not None):
            way, remedy = ("streamed data", "stream=True") if is_streamed else ('shuffle="shards"', "that")
            raise ValueError(f"{name} choose among all samples, which {way} cannot. Leave out {name}= or {remedy}.")
        if shuffle == "blocks":
            raise ValueError('shuffle="blocks" reads all over the data, which is streamed. Pass shuffle="shards".')
        counts = dataset._shard_counts()
        if lanes is None:
            return cls(counts, default_lanes(len(counts)) if shuffle else 1, bool(shuffle))
        if (count := whole_number("lanes", lanes, 1)) > len(dataset):
            raise ValueError(f"lanes is {count}, but the data set has only {len(dataset)} samples.")
        return cls(counts, count, bool(shuffle))

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.counts.astype("<i8").tobytes()).hexdigest()[:16]

    def order(self, seed: int, epoch: int) -> LaneOrder:
        if (order := self._last.get((seed, epoch))) is None:
            order = LaneOrder(self.counts, self.lanes, seed, epoch, shuffles=self.shuffles)
            self._last = {(seed, epoch): order}
        return order

    def __str__(self) -> str:
        dealt = f"{len(self.counts):,} shards {'shuffled and ' * self.shuffles}dealt to lanes={self.lanes}"
        if self.shuffles:
            return f"{dealt}, with samples mixed within and across them"
        return dealt if self.lanes > 1 else "as in the data set"
