import pickle

import numpy as np
import pytest

import imfeed
from imfeed import transforms as T

from support import everything, noise

IMAGES = noise(400, 8, 10, 3)


def ours(*transforms):
    return imfeed.augment(IMAGES, transforms, step=0)


def equal(first, second):
    return (first == second).all(axis=(1, 2, 3))


def test_compose_changes_no_draws():
    flip, crop, jitter = T.RandomHorizontalFlip(), T.RandomCrop(5), T.ColorJitter(0.5)
    expected = ours(flip, crop, flip, jitter)
    np.testing.assert_array_equal(ours(flip, T.Compose([crop, T.Compose([flip])]), jitter), expected)
    np.testing.assert_array_equal(ours(flip, T.RandomChoice([T.Compose([crop, flip])]), jitter), expected)
    loaders = (
        imfeed.Loader(imfeed.from_arrays(IMAGES), 64, transforms=each)
        for each in (T.Compose([crop, flip]), [crop, flip])
    )
    np.testing.assert_array_equal(*map(everything, loaders))


@pytest.mark.parametrize(
    "members",
    [
        [T.ColorJitter(0.9, hue=0.4), T.RandomInvert(1)],
        [T.RandomCrop((8, 10), 30, padding_mode="edge")],
        [T.Resize((3, 3)), T.RandomRoll(), T.Resize((8, 10), "bicubic")],
        [T.Cutout(3, fill="random"), T.RandomVerticalFlip()],
        [T.Grayscale(3)],
        [T.Map(lambda image, rng: image[::2] ^ np.uint8(rng.integers(256))), T.Pad((0, 2))],
    ],
    ids=str,
)
def test_random_apply_gives_a_sample_all_or_nothing(members):
    result = ours(T.RandomApply(members, 0.7))
    applied = equal(result, ours(*members))
    assert (applied | equal(result, IMAGES)).all()
    assert applied.mean() == pytest.approx(0.7, abs=0.07)


@pytest.mark.parametrize(("p", "shares"), [(None, [1 / 3] * 3), ([6, 0, 2], [0.75, 0, 0.25])])
def test_random_choice_among_crops_that_end_on_one_size(p, shares):
    ways = [T.CenterCrop(4), T.Resize((4, 4)), T.Compose([T.RandomInvert(1), T.RandomResizedCrop(4)])]
    data = imfeed.from_arrays(IMAGES)

    def loaded(transform):
        return everything(imfeed.Loader(data, 50, transforms=[transform], dtype="uint8"))

    taken = np.array([equal(loaded(T.RandomChoice(ways, p)), loaded(way)) for way in ways])
    assert (taken.sum(axis=0) == 1).all()
    np.testing.assert_allclose(taken.mean(axis=1), shares, atol=0.07)


def test_ways_may_end_on_different_sizes_if_a_later_transform_evens_them():
    data, maybe = imfeed.from_arrays(IMAGES), T.RandomApply([T.CenterCrop(4)])
    with pytest.raises(ValueError, match=r"draws decide each image's size.*Resize"):
        imfeed.Loader(data, transforms=[maybe])
    result = everything(imfeed.Loader(data, 64, transforms=[maybe, T.Resize((6, 6))], dtype="uint8"))
    assert (equal(result, ours(T.Resize((6, 6)))) ^ equal(result, ours(T.CenterCrop(4), T.Resize((6, 6))))).all()


def test_a_member_must_suit_only_the_samples_that_take_it():
    shrunk_or_not = T.RandomApply([T.CenterCrop(4)])
    assert ours(shrunk_or_not, T.RandomApply([T.RandomCrop(6)], 0), T.CenterCrop(3)).shape == (400, 3, 3, 3)
    with pytest.raises(ValueError, match=r"RandomCrop.*4×4"):
        ours(shrunk_or_not, T.RandomApply([T.RandomCrop(6)]), T.CenterCrop(3))


def test_containers_are_values():
    choice = T.RandomChoice([T.RandomRotation((5, 5)), T.RandomApply([T.RandomInvert()] * 2, 0.1)], [1, 1])
    assert {choice} == {pickle.loads(pickle.dumps(choice))}
    assert repr(choice) == (
        "RandomChoice(transforms=[RandomRotation(degrees=(5, 5)), "
        "RandomApply(transforms=[RandomInvert(), RandomInvert()], p=0.1)], p=(1, 1))"
    )
