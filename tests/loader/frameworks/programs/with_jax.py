"""JAX on two CPU devices."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import PartitionSpec

import imfeed
from imfeed import nerf
from imfeed import transforms as T
from imfeed.loader.frameworks.adapter import FrameworkAdapter

import with_keras
from common import DATA, assert_same, make, run
from manual import run_example

MESH = jax.sharding.Mesh(jax.devices(), ("data",))


def batches_equal_numpys():
    fields = ("image", "label", "mask")
    for options in ({}, {"dtype": "bfloat16"}, {"dtype": "uint8", "layout": "NCHW"}, {"transforms": [T.MixUp()]}):
        batches = list(make(7, to="jax", fields=fields, **options))
        assert all(isinstance(value, jax.Array) for value in batches[0])
        assert batches[0].image.dtype == options.get("dtype", "float32")
        assert_same(batches, make(7, fields=fields, **options))
    poses = np.tile(np.eye(4), (50, 1, 1))
    np.savez("scene.npz", images=DATA.arrays()[0], poses=poses, focal=8.0)
    scene = nerf.load("scene.npz", "train")
    rays = list(nerf.RayLoader(scene, 333, shuffle=True, to="jax", device=jax.devices()[1]))
    assert (
        rays[0].colors.devices()
        == scene.view(0, to="jax", device=jax.devices()[1]).image.devices()
        == {jax.devices()[1]}
    )
    assert_same(rays, nerf.RayLoader(scene, 333, shuffle=True))
    with pytest.raises(ValueError, match="jax_enable_x64"):
        imfeed.Loader(imfeed.from_arrays(DATA.arrays()[0][:1], [2**33]), to="jax").batch(0, 0)


def batches_go_to_a_device_or_a_sharding():
    assert [value.devices() for value in make(8, to="jax", device=jax.devices()[1]).batch(0, 0)] == [
        {jax.devices()[1]}
    ] * 2
    sharding = jax.NamedSharding(MESH, PartitionSpec("data", None, None, None))
    batches = list(make(8, to="jax", device=sharding))
    assert_same(batches, make(8))
    assert batches[0].image.sharding == sharding
    assert [shard.data.shape for shard in batches[0].label.addressable_shards] == [(4,), (4,)]
    with pytest.raises(ValueError, match=r"batch of 1 .*drop_last"):
        next(iter(make(8, count=49, to="jax", device=sharding)))
    with pytest.raises(ValueError, match="Choose a batch_size"):
        next(iter(make(7, to="jax", device=sharding, drop_last=True)))
    assert len(list(make(8, count=49, to="jax", device=sharding, pad_last=True, fields=("image", "mask")))) == 7
    with pytest.raises(TypeError, match="local_devices"):
        make(8, to="jax", device="cpu")
    train = imfeed.concat([DATA] * 6)
    loader = run_example("distributed", "jax.NamedSharding", imfeed=imfeed, jax=jax, mesh=MESH, train=train)["loader"]
    assert [shard.data.shape for shard in loader.batch(0, 0).label.addressable_shards] == [(128,), (128,)]


def nothing_is_copied():
    addresses, each = [], FrameworkAdapter.each

    def noting(self, steps, dtype=None):
        addresses.append(steps.ctypes.data)
        return each(self, steps, dtype)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(FrameworkAdapter, "each", noting)
        assert make(8, to="jax", fields="image").batch(0, 0).image.unsafe_buffer_pointer() in addresses


def no_buffer_is_used_again_while_jax_reads_it():
    """The computations are dispatched and wait for a slow one, while the loader runs far ahead."""
    slow = jax.jit(lambda x: jax.lax.fori_loop(0, 60, lambda _, y: jnp.tanh(y @ y), x)[0, 0] * 0)
    late = jax.jit(lambda images, gate: images + gate)
    for batch_size, size in ((50, 8), (50, 64), (5, 7)):
        options = {"transforms": [T.RandomCrop(size, padding=30)], "fields": "image"}
        loader = make(batch_size, to="jax", **options)
        late(loader.batch(0, 0).image, slow(jnp.eye(400))).block_until_ready()
        gate = slow(jnp.eye(400))
        results = [(late(batch.image, gate),) for _, batch in zip(range(24), loader.forever(), strict=False)]
        expected = make(batch_size, **options).forever()
        assert_same(results, (next(expected) for _ in range(24)))


run(
    [
        batches_equal_numpys,
        batches_go_to_a_device_or_a_sharding,
        nothing_is_copied,
        no_buffer_is_used_again_while_jax_reads_it,
        *with_keras.CHECKS,
    ],
    "jax.json",
)
