"""Pairs in one file are cut at half the width before anything else."""

import pickle

import numpy as np
import pytest
from paired_files import TOP, opened

import imfeed
from imfeed import transforms as T

from image_files import encoded, scenery
from support import everything, real, write


@pytest.mark.parametrize("side", ["left", "right"])
def test_real_pairs(side):
    for data in imfeed.load(real("targets/pairs-side-by-side"), input_half=side).values():
        assert (len(data), data.shape) == (2, (256, 256, 3))
        for at, path in enumerate(data.paths):
            halves = np.hsplit(opened(path, "RGB"), 2)[:: 1 if side == "left" else -1]
            np.testing.assert_array_equal([data.sample(at)["image"], data.sample(at)["target"]], halves)


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_crops_are_those_of_the_halves(side, kind):
    for number, pair in enumerate(scenery(12, 100).reshape(6, 2, 100, 100, 3)):
        write(TOP / f"{number}.jpg", encoded(np.hstack(pair), kind))
    data = imfeed.load(TOP, "train", input_half=side)
    image, target = np.split(np.stack([opened(path) for path in data.paths]), 2, axis=2)[:: 1 if side == "left" else -1]
    reference = imfeed.from_arrays(image).with_fields(target=imfeed.fields.Image(target))
    recipe = {"transforms": [T.RandomResizedCrop(24), T.RandomHorizontalFlip()], "dtype": "uint8", "seed": 1}
    for fields in (("image",), ("image", "target")):
        for own in (data, pickle.loads(pickle.dumps(data)), data.cache()):
            ours, theirs = (imfeed.Loader(each, 3, fields=fields, **recipe) for each in (own, reference))
            for _ in range(2):  # the second epoch is planned from the sizes of the first
                np.testing.assert_array_equal(everything(ours, fields[-1]), everything(theirs, fields[-1]))


def test_a_state_belongs_to_one_half():
    write(TOP / "0.png", encoded(scenery(1)[0]))
    state = imfeed.Loader(imfeed.load(TOP, "train", input_half="left"), 1).state_dict()
    with pytest.raises(ValueError, match="data"):
        imfeed.Loader(imfeed.load(TOP, "train", input_half="right"), 1).load_state_dict(state)


def test_an_odd_width_is_refused():
    write(TOP / "0.png", encoded(scenery(1, 33)[0]))
    with pytest.raises(imfeed.DataError, match=r"0\.png is 33 pixels wide"):
        imfeed.load(TOP, "train", input_half="left").sample(0)
