from pathlib import Path

import numpy as np
import pytest

import imfeed

from support import noise


def save_each(arrays):
    Path("hq").mkdir()
    for number, array in enumerate(arrays):
        np.save(f"hq/imgHQ{number:05}.npy", array)


@pytest.mark.parametrize(
    "store",
    [lambda x: x, lambda x: x[None], lambda x: x.transpose(2, 0, 1), lambda x: x.transpose(2, 0, 1)[None] / 255],
)
def test_each_file_is_one_image(store):
    images = noise(3, 64, 72, 3)
    save_each(map(store, images))
    np.testing.assert_array_equal(imfeed.load("hq", "train").arrays()[0], images)


def test_numbered_batches_stay_batches():
    batches = noise(2, 3, 8, 8)
    save_each(batches)
    np.testing.assert_array_equal(imfeed.load("hq", "train").arrays()[0], batches.reshape(6, 8, 8, 1))


def test_an_odd_or_broken_file_is_named_when_it_is_read():
    save_each([noise(8, 8, 3), noise(8, 9, 3), noise(8, 8, 3)])
    Path("hq/imgHQ00002.npy").write_bytes(Path("hq/imgHQ00002.npy").read_bytes()[:-9])
    dataset = imfeed.load("hq", "train")
    with pytest.raises(imfeed.DataError, match=r"imgHQ00001\.npy holds an image of 8×9×3"):
        dataset[1]
    with pytest.raises(imfeed.DataError, match=r"imgHQ00002\.npy is truncated"):
        dataset[2]
