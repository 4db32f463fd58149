"""Deep pixels to write, and the check that a data set gives them back."""

import numpy as np

import imfeed

NATIVE = {"bit_depth": "native"}
WHITES = {"uint8": 255, "uint16": 65535, "int16": 32767, "float32": 1}
KEPT = {name: name for name in WHITES} | {">u2": "uint16", ">i2": "int16", "int8": "int16"}
KEPT |= dict.fromkeys([">f4", "float16", "float64", "int32", "uint64"], "float32")


def values_of(dtype, shape=(6, 8, 9, 5)):
    random, dtype = np.random.default_rng(1), np.dtype(dtype)
    if dtype.kind not in "ui":
        return random.normal(0, 3, shape).astype(dtype)
    return random.integers(max(np.iinfo(dtype).min, -(2**24)), min(np.iinfo(dtype).max, 2**24), shape).astype(dtype)


def delivered(dataset):
    return np.asarray(imfeed.Loader(dataset, len(dataset), layout="NHWC").batch(0, 0).image)


def assert_holds(dataset, expected):
    """A loader goes both first and last, since floats are rendered in place only once they have been checked."""
    scaled = expected / WHITES[expected.dtype.name]
    np.testing.assert_allclose(delivered(dataset), scaled, rtol=1e-6)
    assert (dataset.dtype, dataset.shape) == (expected.dtype, expected.shape[1:])
    np.testing.assert_array_equal(dataset.arrays()[0], expected, strict=True)
    np.testing.assert_allclose(delivered(dataset), scaled, rtol=1e-6)
