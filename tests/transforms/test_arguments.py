import pickle

import numpy as np
import pytest

import imfeed
from imfeed import transforms as T

from support import extra, numbered


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: T.Normalize((125.3, 123.0, 113.9), (63.0, 62.1, 66.7)), "scale=255"),
        (lambda: T.Normalize(0, 255), "scale=255"),
        (lambda: T.Normalize(0.5, 0.25, scale=255), "Leave out scale"),
        (lambda: T.Normalize(0.5, (0.2, 0, 0.2)), "never changes"),
        (lambda: T.Normalize((0.5, 0.5), (1, 1, 1)), "2 means but 3 stds"),
        (lambda: T.Normalize(float("nan"), 1), "finite"),
        (lambda: T.Normalize(0.5, 0.5, True), "inplace"),
        (lambda: T.RandomCrop(0), "size must be at least 1"),
        (lambda: T.RandomCrop(2.5), "whole number"),
        (lambda: T.RandomCrop((1, 2, 3)), r"\(height, width\)"),
        (lambda: T.RandomCrop(8, padding=-1), "padding must be at least 0"),
        (lambda: T.RandomCrop(8, padding_mode="reflection"), "Did you mean 'reflect'"),
        (lambda: T.Pad((1, 2, 3)), "left, top, right, bottom"),
        (lambda: T.RandomHorizontalFlip(50), "within 0..1"),
        (lambda: T.Resize(10, "lanczos"), "'bilinear', 'bicubic', 'nearest'"),
        (lambda: T.Resize((10, 10), max_size=20), "one number"),
        (lambda: T.Resize(10, max_size=10), "at least 11"),
        (lambda: T.RandomResizedCrop(8, scale=(0.9, 0.1)), "low <= high"),
        (lambda: T.Grayscale(2), "1 or 3"),
        (lambda: T.Crop(-1, 0, 4, 4), "top must be at least 0"),
    ],
)
def test_bad_arguments_are_refused_at_construction(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make()


@pytest.mark.parametrize(
    ("transforms", "message"),
    [
        ([T.RandomCrop(9, padding=1)], "RandomCrop.*larger than the image.*8×8.*pad_if_needed"),
        ([T.Crop(4, 0, 4, 4)], "outside the image.*6×6"),
        ([T.Normalize((0.5,) * 4, 0.5)], "4 channels, but the images have 3"),
        ([T.Pad(1, fill=0.5)], "whole numbers on 0..255"),
        ([T.RandomHorizontalFlip], r"Call it: RandomHorizontalFlip\("),
    ],
)
def test_transforms_that_do_not_suit_are_refused_before_the_first_batch(transforms, message):
    with pytest.raises((ValueError, TypeError), match=message):
        imfeed.Loader(numbered(4), transforms=transforms)


def test_torchvisions_transforms_are_told_what_to_write():
    v1 = extra("torchvision.transforms")
    with pytest.raises(TypeError, match=r"imfeed\.transforms\.RandomCrop"):
        imfeed.Loader(numbered(4), transforms=[v1.RandomCrop(4)])
    with pytest.raises(TypeError, match="Leave it out"):
        imfeed.Loader(numbered(4), transforms=[v1.ToTensor()])


def test_transforms_are_values():
    crop = T.RandomCrop(np.int64(32), padding=[4])
    assert crop == T.RandomCrop((32, 32), 4) == pickle.loads(pickle.dumps(crop))
    assert len({crop, T.RandomCrop(32, 4)}) == 1
    assert repr(crop) == "RandomCrop(size=32, padding=4)"
    assert [repr(T.Resize(size)) for size in (8, (8, 8))] == ["Resize(size=8)", "Resize(size=(8, 8))"]
    with pytest.raises(AttributeError):
        crop.size = 3
