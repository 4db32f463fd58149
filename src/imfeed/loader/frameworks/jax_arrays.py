"""Hands batches to JAX, on a device or spread by a sharding."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from imfeed.core.errors import import_extra
from imfeed.core.ndarrays import Array
from imfeed.loader.order.schedule import Schedule


class JaxArrays:
    """JAX refers to a host array until the last computation or transfer that reads it is over, whether or not the user
    still holds the result. That keeps the pool from using its memory again.
    """

    def __init__(self, device: Any) -> None:
        self._jax = jax = import_extra("jax", 'to="jax"')
        if device is not None and not isinstance(device, jax.Device | jax.sharding.Sharding):
            raise TypeError(
                f'With to="jax", device must be a device or a sharding, but is {device!r}. '
                "Pass one of jax.local_devices(), or a jax.NamedSharding."
            )
        self.device: Any = device
        self._along_the_batch: Any = device
        if isinstance(device, jax.NamedSharding):
            self._along_the_batch = device.update(spec=jax.sharding.PartitionSpec(*device.spec[:1]))
        self._is_sharding = isinstance(device, jax.sharding.Sharding)
        self._spans_processes = not getattr(device, "is_fully_addressable", True)
        self._world_size = 1

    def prepare(self, schedule: Schedule) -> None:
        """A batch that cannot be spread is refused now, and not at the end of the epoch."""
        self._world_size = schedule.world_size
        if not self._is_sharding:
            return
        for size in schedule.global_sizes():
            share, extra = divmod(size, schedule.world_size)
            sizes = {size} if self._spans_processes else {share, share + bool(extra)}
            if (self._spans_processes and extra) or not all(map(self._divides, sizes)):
                remedy = "Pass drop_last=True, or pad_last=True with 'mask' among the fields."
                if size == schedule.batch_size * schedule.world_size:
                    remedy = "Choose a batch_size that they divide."
                raise ValueError(
                    f"A batch of {size} cannot be spread evenly over the devices of {self.device}. {remedy}"
                )

    def _divides(self, size: int) -> bool:
        try:
            self._along_the_batch.shard_shape((size,))
        except ValueError:
            return False
        return True

    def each(self, steps: Array, dtype: str | None) -> Iterator[Any]:
        """Only images come with a `dtype`. Other fields lack their axes, and are spread along the batch alone."""
        device = self.device if dtype else self._along_the_batch
        steps = steps.view(self._jax.dtypes.bfloat16) if dtype == "bfloat16" else self._narrowed(steps)
        if not self._spans_processes:
            return (self._jax.device_put(step, device) for step in steps)
        shape = (steps.shape[1] * self._world_size, *steps.shape[2:])
        return (self._jax.make_array_from_process_local_data(device, step, shape) for step in steps)

    def one_by_one(self, arrays: list[Array], dtype: str | None) -> list[Any]:
        """A sharding spreads batches, so under one these go to the default device."""
        is_bfloat16 = dtype == "bfloat16"
        arrays = [each.view(self._jax.dtypes.bfloat16) if is_bfloat16 else self._narrowed(each) for each in arrays]
        return list(self._jax.device_put(arrays, None if self._is_sharding else self.device))

    def _narrowed(self, steps: Array) -> Array:
        """JAX would cut 64-bit integers to 32 bits in silence."""
        narrow = steps.astype(self._jax.dtypes.canonicalize_dtype(steps.dtype), copy=False)
        if narrow is not steps and steps.dtype.kind in "iu" and not np.array_equal(narrow, steps):
            raise ValueError(
                f"A batch holds the number {steps[narrow != steps][0]}, which does not fit JAX's {narrow.dtype}. "
                'Call jax.config.update("jax_enable_x64", True), or leave that field out.'
            )
        return narrow
