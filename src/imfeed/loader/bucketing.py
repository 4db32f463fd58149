"""The loader's `buckets`: their checks, a batch maker for each, and the orders of the latest epochs."""

import warnings
from collections.abc import Callable
from functools import cached_property
from itertools import pairwise
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np

from imfeed.core.arguments import as_tuple
from imfeed.core.errors import DataWarning
from imfeed.core.ndarrays import Integers
from imfeed.data import Dataset
from imfeed.engine.chains import taken_apart
from imfeed.engine.transform import Transform, with_members
from imfeed.loader.batches import BatchMaker
from imfeed.loader.order.aspect_order import Aspects, EpochOrder
from imfeed.loader.order.schedule import Schedule
from imfeed.loader.order.state import BucketState
from imfeed.transforms.fitting import ToBucket
from imfeed.transforms.parameters import pixel_count

BucketSizes: TypeAlias = tuple[tuple[int, int], ...]

_KEPT_ORDERS = 2  # so that a look at another epoch does not cost a pass its order
_image_sizes: WeakKeyDictionary[Dataset, Integers] = WeakKeyDictionary()
"""Some sources read every image to tell its size, which `replace` and `show` must not repeat."""


def checked_buckets(buckets: Any, transforms: tuple[Transform, ...], ragged: str | None) -> BucketSizes:
    """The sizes, the narrowest first."""
    listed = [as_tuple(each) for each in (buckets if isinstance(buckets, set | frozenset) else as_tuple(buckets))]
    if not listed or any(len(each) != 2 for each in listed):
        raise ValueError(f"buckets must be a list of (height, width), as in [(48, 64), (64, 48)], but is {buckets!r}.")
    sides = [[pixel_count("Each side in buckets", side, 1) for side in each] for each in listed]
    sizes = sorted({(height, width) for height, width in sides}, key=lambda size: (size[1] / size[0], size))
    for one, other in pairwise(sizes):
        if one[1] * other[0] == other[1] * one[0]:
            raise ValueError(
                f"The buckets {one} and {other} have one aspect ratio, which is all that chooses. Keep one."
            )
    if ragged:
        raise ValueError("buckets give each batch one size, and ragged lets sizes differ within it. Choose one.")
    listed_transforms = with_members(each for chain in taken_apart(transforms)[0] for each in chain.transforms)
    if len(sizes) > 1 and not any(isinstance(each, ToBucket) for each in listed_transforms):
        raise ValueError("buckets need a transform that brings images to their sizes. Add T.ToBucket() to transforms.")
    return tuple(sizes)


class Buckets:
    """Makers are cheap, so all are made and checked now. Only one can put its data on a device: that takes images of
    one size, which all go to one bucket.
    """

    def __init__(self, dataset: Dataset, sizes: BucketSizes, make: Callable[[tuple[int, int]], BatchMaker]) -> None:
        self._dataset, self.sizes, self.makers = dataset, sizes, [make(sizes[0])]
        with warnings.catch_warnings(action="ignore", category=DataWarning):  # the first has given them
            self.makers += map(make, sizes[1:])
        for size, maker in zip(sizes, self.makers, strict=True):
            if size not in (ends := [recipe.shape[:2] for recipe in maker.recipes]):
                raise ValueError(
                    f"The transforms end at {ends[0][0]}×{ends[0][1]} in the bucket {size}. Make ToBucket the last "
                    "transform that changes the size."
                )
        self._orders: dict[tuple[int, ...], EpochOrder] = {}

    @cached_property
    def _aspects(self) -> Aspects:
        """Those of the originals, so that `cache(max_side=)` keeps the order."""
        if (sizes := _image_sizes.get(self._dataset)) is None:
            reader, ids = self._dataset._reader, self._dataset._ids
            sizes = _image_sizes[self._dataset] = reader.original_sizes(ids, reader.sizes(ids)).astype(np.int32)
        return Aspects(sizes, np.array(self.sizes))

    def order(
        self, seed: int, epoch: int, schedule: Schedule, positions: Callable[..., Integers], *, shuffles: bool
    ) -> EpochOrder:
        """`positions` gives the order without buckets. `drop_last` leaves out the same samples as it would there."""
        key, size = (seed, epoch, schedule.global_size), schedule.global_size
        if (order := self._orders.get(key)) is None:
            places = np.arange(schedule.total - schedule.total % size * schedule.drop_last, dtype=np.int64)
            order = self._aspects.order(positions(places, seed, epoch), size, (seed, epoch) if shuffles else None)
        others = [each for each in self._orders.items() if each[0] != key]
        self._orders = dict([*others, (key, order)][-_KEPT_ORDERS:])
        return order

    def state(self, global_size: int, drop_last: bool) -> BucketState:
        return BucketState(list(map(list, self.sizes)), global_size, drop_last, self._aspects.fingerprint)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_orders": {}}
