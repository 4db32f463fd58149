import os
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import imfeed
from imfeed import transforms as T

from support import noise, run_python, write

PLUGIN = b"""
from imfeed import transforms as T

class RandomCorner(T.CustomTransform):
    def __init__(self, side):
        self.side = side

    def plan(self, images):
        top, left = images.integers(2) * (images.height - self.side), images.integers(2) * (images.width - self.side)
        images.crop(top, left, self.side, self.side)
"""


class Steps(T.CustomTransform):
    def __init__(self, steps):
        self.steps = steps

    def plan(self, images):
        self.steps(images)


def test_an_installed_transform_is_fused_and_draws_for_each_sample():
    write(Path("site/corners/__init__.py"), PLUGIN)
    code = """
        import numpy as np, imfeed
        from corners import RandomCorner
        data = imfeed.from_arrays(np.tile(np.arange(36, dtype=np.uint8).reshape(6, 6), (400, 1, 1)))
        make = lambda threads: imfeed.Loader(data, 400, transforms=[RandomCorner(2)], dtype="uint8", threads=threads)
        images = make(0).batch(0, 0).image[..., 0]
        assert (images == images[:, :1, :1] + [[0, 1], [6, 7]]).all()
        assert (make(3).batch(0, 0).image[..., 0] == images).all()
        assert (make(0).batch(1, 0).image[..., 0] != images).any() and "stage 2" not in make(0).explain()
        corners, counts = np.unique(images[:, 0, 0], return_counts=True)
        print(corners.tolist(), counts.min() > 70)
    """
    found = run_python(code, PYTHONPATH=os.pathsep.join([str(Path("site").absolute()), *sys.path]))
    assert found == "[0, 4, 24, 28] True\n"


@pytest.mark.parametrize(
    ("steps", "same"),
    [
        (lambda images: images.flip("vertical"), T.RandomVerticalFlip(1)),
        (lambda images: images.flip("horizontal", images.uniform(1, 2) >= 1), T.RandomHorizontalFlip(1)),
        (lambda images: images.pad(1, 2, 3, 4, fill=9), T.Pad((1, 2, 3, 4), fill=9)),
        (lambda images: images.pad(2, 2, 2, 2, mode="reflect"), T.Pad(2, padding_mode="reflect")),
        (lambda images: images.resize(images.height // 2, 5, "bicubic"), T.Resize((3, 5), "bicubic")),
        (lambda images: images.map(lambda image, rng: 255 - image), T.RandomInvert(1)),
    ],
)
def test_each_operation_equals_the_built_in_one(steps, same):
    images = noise(5, 6, 8, 3)
    ((made, _),) = imfeed.Loader(imfeed.from_arrays(images), 5, transforms=[Steps(steps)], dtype="uint8")
    np.testing.assert_array_equal(made, imfeed.augment(images, [same], step=0))


def test_in_a_container_it_reaches_only_the_chosen():
    images = noise(50, 4, 4, 1)
    made = imfeed.augment(images, [T.RandomApply([Steps(lambda images: images.flip("vertical"))])], step=0)
    np.testing.assert_array_equal(made, imfeed.augment(images, [T.RandomApply([T.RandomVerticalFlip(1)])], step=0))


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (lambda images: images.crop(3, 0, 4, 4), "outside the image"),
        (lambda images: images.crop(images.uniform(), 0, 4, 4), "top must be a whole number"),
        (lambda images: images.pad(-1, 0, 0, 0), "negative"),
        (lambda images: images.resize(0, 4), "to nothing"),
        (lambda images: images.integers(0), "empty"),
        (lambda images: images.flip("horizontal", images.uniform()), "where must be"),
    ],
)
def test_a_wrong_plan_is_refused(steps, message):
    with pytest.raises((TypeError, ValueError), match=message):
        imfeed.augment(noise(5, 6, 8, 3), [Steps(steps)], step=0)


@pytest.mark.parametrize("frozen", [False, True])
def test_it_may_be_any_dataclass(frozen):
    @dataclass(frozen=frozen)
    class Corner(T.CustomTransform):
        side: int

        def plan(self, images):
            images.crop(0, 0, self.side, self.side)

    np.testing.assert_array_equal(imfeed.augment(noise(2, 6, 6, 3), [Corner(2)], step=0), noise(2, 6, 6, 3)[:, :2, :2])
