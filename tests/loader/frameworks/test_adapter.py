import pickle

import numpy as np
import pytest

import imfeed

from support import extra

PIXELS = np.random.default_rng(0).integers(0, 256, (24, 8, 8, 3), np.uint8)


def small():
    return imfeed.from_arrays(PIXELS, np.arange(len(PIXELS)) % 3)


def test_torch_batches_arrive_on_the_chosen_device():
    extra("torch")
    loader = imfeed.Loader(small(), 8, to="torch", dtype="uint8", layout="NHWC", device="cpu")
    assert np.array_equal(loader.batch(0, 1).image, PIXELS[8:16])
    elsewhere = pickle.loads(pickle.dumps(imfeed.Loader(small(), 8, to="torch", device="meta")))
    assert [value.device.type for value in elsewhere.batch(0, 0)] == ["meta", "meta"]


def test_a_device_that_cannot_be_is_refused():
    with pytest.raises(ValueError, match="NumPy arrays live on the host"):
        imfeed.Loader(small(), device="cuda")
    extra("torch")
    with pytest.raises(ValueError, match="device is 'gpu', which torch does not take"):
        imfeed.Loader(small(), to="torch", device="gpu")
