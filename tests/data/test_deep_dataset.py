"""Statistics, copies and caches of deep pixels."""

import pickle
import statistics
import tracemalloc

import numpy as np
import pytest

import imfeed
from imfeed import fields

from support import extra

WHITES = {"uint8": 255, "uint16": 65535, "int16": 32767, "float32": 1}


def deep(values, **options):
    return imfeed.from_arrays(values, bit_depth="native", layout="NHWC", **options)


def values_of(dtype, *shape):
    rng = np.random.default_rng(0)
    if dtype == "float32":
        return rng.normal(0, 1000, shape).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


@pytest.mark.parametrize("dtype", WHITES)
@pytest.mark.parametrize("shape", [(700, 9, 7, 13), (2, 400, 500, 2)])
def test_statistics_are_those_of_stored_over_white(dtype, shape):
    values = values_of(dtype, *shape)[:, ::-1]
    for dataset, white in ((deep(values), WHITES[dtype]), (deep(values, white=0.3), 0.3)):
        planes = values.reshape(-1, shape[3]).T.astype(np.float64, order="C") / white
        np.testing.assert_allclose(dataset.stats(), [planes.mean(1), planes.std(1)], rtol=1e-11)
    assert dataset._statistics.ranges == np.stack([values.min((0, 1, 2)), values.max((0, 1, 2))], 1).tolist()


def test_a_large_offset_costs_no_precision_and_a_constant_band_has_no_deviation():
    values = np.full((30, 40, 40, 2), 1e9, np.float32)
    values[3, 5, 7, 0], values[..., 1] = 1e9 + 64, 0.1
    mean, std = deep(values).stats()
    assert std == (pytest.approx(statistics.pstdev(values[..., 0].ravel().tolist()), rel=1e-12), 0)
    assert mean[1] == float(np.float32(0.1))


def test_statistics_need_little_memory_for_a_large_image():
    dataset = deep(np.ones((1, 2000, 2000, 5), np.uint16))
    tracemalloc.start()
    dataset.stats()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8e6


@pytest.mark.parametrize("dtype", WHITES)
def test_copies_keep_the_stored_type(dtype):
    values = values_of(dtype, 3, 6, 8, 5)
    dataset = imfeed.concat([deep(values[:1], white=200), deep(values[1:], white=200)])
    for copy in (dataset.arrays()[0][2], dataset[2][0], dataset.sample(2)["image"]):
        np.testing.assert_array_equal(copy, values[2], strict=True)
    assert repr(dataset) == f"<imfeed.Dataset: 3 images of 6×8×5, {dtype}>"
    assert f"5 bands of {dtype}, with white at 200" in dataset.explain()
    with pytest.raises(ValueError, match="same bit_depth= and white="):
        imfeed.concat([dataset, deep(values)])


@pytest.mark.parametrize(("dtype", "channels"), [("uint8", 2), ("uint16", 13), ("int16", 1), ("float32", 4)])
def test_a_cache_shrinks_as_torch_does_and_keeps_dtype_and_white(dtype, channels):
    torch, values = extra("torch"), values_of(dtype, 3, 21, 33, channels)
    targets = values_of("uint16", 3, 21, 33, 2)
    dataset = deep(values, white=100).with_fields(target=fields.Image(deep(targets, white=7)))
    cached = pickle.loads(pickle.dumps(dataset.cache(max_side=11)))
    batch = imfeed.Loader(cached, 3, fields=("image", "target")).batch(0, 0)
    for name, stored, white in (("image", values, 100), ("target", targets, 7)):
        floats = torch.from_numpy(stored.astype(np.float64)).permute(0, 3, 1, 2)
        expected = torch.nn.functional.interpolate(floats, (7, 11), mode="bilinear", antialias=True)
        shrunk = np.stack([cached.sample(at)[name] for at in range(3)])
        assert shrunk.dtype == stored.dtype
        np.testing.assert_allclose(
            shrunk, expected.permute(0, 2, 3, 1), atol=0.51 if dtype != "float32" or white == 7 else 1e-3
        )
        np.testing.assert_allclose(getattr(batch, name), shrunk / white, rtol=1e-6)
