"""One of two processes of JAX's distributed runtime."""

import sys

import jax
import numpy as np
import pytest

from common import assert_same, make

rank, address = int(sys.argv[1]), f"127.0.0.1:{sys.argv[2]}"
jax.config.update("jax_cpu_collectives_implementation", None)  # they would listen on the host's own address
jax.distributed.initialize(address, 2, rank, cluster_detection_method="deactivate", coordinator_bind_address=address)
assert_same(make(4, to="jax"), make(4, rank=rank, world_size=2))

sharding = jax.NamedSharding(jax.sharding.Mesh(jax.devices(), ("data",)), jax.sharding.PartitionSpec("data"))
for batch, whole in zip(make(4, to="jax", device=sharding), make(8, world_size=1), strict=True):
    for value, expected in zip(batch, whole, strict=True):
        assert value.shape == expected.shape
        (shard,) = value.addressable_shards
        np.testing.assert_array_equal(shard.data, expected[shard.index])
with pytest.raises(ValueError, match="drop_last"):
    next(iter(make(4, count=43, to="jax", device=sharding)))
jax.distributed.shutdown()
