"""Order and draws: even, independent, and the same in every release."""

import hashlib
import itertools
import random

import numpy as np
import pytest

import imfeed
from imfeed import transforms as T
from imfeed.loader.order.shuffle import shuffled_positions
from imfeed.runtime.draws import Draws, sample_keys

from support import everything, extra, noise, numbered


def order(size, seed=0, epoch=0):
    return shuffled_positions(np.arange(size), size, seed, epoch)


def chi_square_is_plausible(counts):
    counts = np.ravel(counts)
    statistic = ((counts - counts.mean()) ** 2 / counts.mean()).sum()
    return statistic < len(counts) + 5 * np.sqrt(2 * len(counts))


def test_golden_values():
    """These are a promise to users. A change that alters them is wrong."""
    assert order(10).tolist() == [1, 9, 0, 4, 7, 2, 3, 6, 8, 5]
    assert order(50000, seed=7, epoch=3)[:6].tolist() == [4837, 43934, 26644, 40654, 19549, 47379]
    assert shuffled_positions(np.array([0, 10**11]), 10**12, 1, 2).tolist() == [762290475392, 293687250707]
    assert numbered(10).split(3, seed=1)[1].labels.tolist() == [0, 1, 4]
    pairs = imfeed.from_arrays(noise(12, 1, 1), np.arange(12) % 2).split(4, seed=1, stratify=True)[1]
    assert everything(imfeed.Loader(pairs, fields="id"), "id").tolist() == [10, 7, 1, 4]

    ramp = np.tile(np.arange(100, dtype=np.uint8).reshape(10, 10), (6, 1, 1))
    for transform, corners in [
        (T.RandomCrop(2), [52, 81, 45, 75, 27, 8, 58, 77]),
        (T.RandomHorizontalFlip(), [0, 0, 0, 0, 0, 9, 9, 0]),
        (T.RandomVerticalFlip(), [0, 0, 0, 0, 90, 0, 90, 0]),
        (T.RandomRoll(), [2, 5, 7, 6, 5, 8, 9, 4]),
        (T.RandomResizedCrop(10, interpolation="nearest"), [10, 31, 11, 41, 3, 0, 32, 0]),
    ]:
        data = imfeed.from_arrays(ramp).subset([0, 1, 2, 3, 4, 5, 0, 0])
        loader = imfeed.Loader(data, 8, transforms=[transform], seed=5, dtype="uint8")
        assert loader.batch(2, 0).image[:, 0, 0, 0].tolist() == corners
    assert imfeed.augment(ramp, [T.RandomCrop(2)], step=9, seed=1, rank=2)[:, 0, 0].tolist() == [77, 24, 34, 4, 18, 12]


@pytest.mark.parametrize(
    ("transform", "sums"),
    [
        (T.ColorJitter(0.4, 0.4, 0.4, 0.1), [1203, 2648, 7271, 6907, 3399, 7125, 5635, 6810]),
        (T.RandomGrayscale(0.5), [8954, 8954, 7648, 8954, 8954, 7648, 8954, 8954]),
        (T.RandomInvert(), [7648, 7648, 7648, 7648, 7982, 7648, 7648, 7982]),
        (T.RandomSolarize(128), [7648, 6584, 6584, 7648, 6584, 7648, 7648, 7648]),
        (T.RandomPosterize(3), [3641, 3641, 3641, 3641, 3641, 3641, 7648, 3641]),
        (T.RandomAutocontrast(), [7648, 3521, 3521, 7648, 7648, 3521, 7648, 3521]),
        (T.RandomEqualize(0.8), [7648, 7648, 6477, 7648, 7648, 6477, 7648, 6477]),
        (T.RandomAdjustSharpness(2), [7648, 7648, 3459, 7648, 3459, 7648, 7648, 3459]),
        (T.GaussianBlur(5), [244, 2749, 2385, 2728, 7773, 7648, 5235, 1186]),
        (T.RandomRotation(30), [9164, 7584, 8614, 7648, 7736, 8214, 1128, 8486]),
        (T.RandomAffine(30, (0.2, 0.2), (0.8, 1.2), (-9, 9, -9, 9)), [9873, 7071, 3170, 3097, 7141, 3132, 9393, 769]),
        (T.RandomErasing(), [7648, 7648, 7648, 7648, 3554, 7648, 7648, 2965]),
        (T.RandomErasing(1, value="random"), [649, 3626, 5282, 101, 806, 9867, 9486, 6632]),
        (T.Cutout(8, 0.7), [2913, 2237, 194, 7648, 4491, 7648, 7648, 7648]),
        (T.RandAugment(), [81, 631, 1787, 2453, 8879, 8941, 1609, 1483]),
        (T.TrivialAugmentWide(), [5650, 5458, 7531, 6056, 4438, 8967, 0, 3348]),
        (T.AutoAugment(), [848, 8260, 6477, 3521, 4982, 5599, 7982, 6573]),
        (T.RandomPerspective(p=0.8, interpolation="nearest"), [2740, 7648, 7648, 6957, 7648, 5191, 1947, 3711]),
        (T.RandomChannelPermutation(), [4029, 8060, 9559, 3205, 4029, 9147, 9147, 7648]),
        (T.RandomResizedCrop((20, 24), interpolation="random"), [1331, 5619, 9907, 3077, 4590, 6779, 6744, 781]),
        (T.RandomErasing(0.9, value="random_color", count=(1, 3)), [7515, 2924, 4408, 7648, 4554, 2053, 5286, 4228]),
        (T.TimmAugment("rand-m9-mstd0.5-inc1", "nearest"), [7648, 5628, 8612, 7648, 3492, 7982, 1326, 8855]),
        (T.TimmAugment("rand-tweights-mstd101", "nearest"), [7648, 5989, 9247, 7648, 7905, 5857, 2532, 9504]),
        (T.TimmAugment("v0", "nearest"), [1457, 1957, 6763, 7648, 1594, 3326, 5436, 6477]),
        (T.TimmAugment("3a", "nearest"), [2108, 6584, 2108, 6584, 118, 6584, 6752, 2108]),
        (T.TimmAugment("augmix", "nearest"), [8942, 2207, 6345, 3974, 9502, 2554, 6435, 4458]),
        (T.RandomApply([T.RandomInvert(1)]), [7648, 7648, 7982, 7982, 7648, 7648, 7648, 7648]),
        (
            T.RandomChoice([T.RandomInvert(), T.Cutout(5), T.RandomInvert()], [1, 2, 3]),
            [5362, 7648, 8251, 7982, 4313, 7982, 7648, 9311],
        ),
    ],
    ids=lambda value: type(value).__name__,
)
def test_golden_values_of_augmentations(transform, sums):
    """As much a promise as those above. The sums are weighted by place, so they show every draw."""
    image = (np.arange(1, 20 * 24 * 3 + 1).reshape(20, 24, 3) ** 2 % 181 + [10, 30, 60]).astype(np.uint8)
    loader = imfeed.Loader(imfeed.from_arrays(np.stack([image] * 8)), 8, transforms=[transform], seed=5, dtype="uint8")
    assert (loader.batch(2, 0).image.reshape(8, -1) @ np.arange(image.size) % 9973).tolist() == sums


@pytest.mark.parametrize(
    ("transform", "sums"),
    [
        (T.RandomResize(10, 40, "nearest"), [8106, 3645, 7122, 3600, 7522, 6975]),
        (T.RandomShortestSize([10, 15, 30], 33, "nearest"), [9477, 2306, 2306, 2306, 2306, 2306]),
        (T.ScaleJitter(30, interpolation="nearest"), [2665, 8261, 2426, 3680, 4794, 4959]),
        (T.RandomCrop((30, 12), pad_if_needed="end"), [216, 5729, 2029, 2029, 6867, 8888]),
        (T.RandomZoomOut(), [459, 7648, 6347, 2657, 1551, 7981]),
        (T.RandomIoUCrop(), [7706, 7764, 7648, 8536, 7648, 4221]),
        (T.RandomRotate90(0.9), [7648, 5577, 9946, 3279, 9946, 7648]),
        (T.RandomPhotometricDistort(), [9663, 388, 9172, 7904, 583, 9215]),
        (T.ToBucket(interpolation="nearest"), [7987, 2504, 4627, 472, 7609, 7663]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_golden_values_of_augmentations_for_detection(transform, sums):
    image = (np.arange(1, 20 * 24 * 3 + 1).reshape(20, 24, 3) ** 2 % 181 + [10, 30, 60]).astype(np.uint8)
    objects = imfeed.fields.Objects([{"boxes": [[3, 4, 17, 15]], "labels": [0]}] * 6)
    data = imfeed.from_arrays(np.stack([image] * 6)).with_fields(objects=objects)
    sizes = {"buckets": [(20, 9)]} if isinstance(transform, T.ToBucket) else {"ragged": "list"}
    images = imfeed.Loader(data, 6, transforms=[transform], seed=5, dtype="uint8", **sizes).batch(2, 0).image
    assert [int(each.ravel() @ np.arange(each.size) % 9973) for each in images] == sums


def test_the_kernel_is_splitmix64():
    def key(text):
        return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), "little")

    def mix(word):
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
            word %= 2**64
            word = (word ^ word >> shift) * factor
        return word

    keys = [mix(sample * 0x9E3779B97F4A7C15 + key("sample/3/4")) for sample in range(20)]
    expected = [(mix(one + key("draw/Name/1/2")) >> 32) * 1000 >> 32 for one in keys]
    assert Draws(sample_keys(3, 4, np.arange(20)), "Name", 1).below(2, 1000).tolist() == expected


@pytest.mark.parametrize("size", sorted({*range(1, 20), *(2**k + d for k in (8, 9, 15, 16) for d in (-1, 0, 1))}))
def test_the_shuffle_is_a_bijection(size):
    np.testing.assert_array_equal(np.sort(order(size, seed=size)), np.arange(size))


def test_every_order_of_a_tiny_set_is_equally_likely():
    counts = dict.fromkeys(itertools.permutations(range(4)), 0)
    for epoch in range(4800):
        counts[tuple(order(4, epoch=epoch).tolist())] += 1
    assert chi_square_is_plausible(list(counts.values()))


def test_the_shuffle_is_full_and_neighbours_are_unrelated():
    positions = order(200_000)
    for first, second in ((np.arange(200_000), positions), (positions[:-1], positions[1:])):
        assert chi_square_is_plausible(np.histogram2d(first, second, 25)[0])
        assert chi_square_is_plausible(np.bincount((second - first) % 448))


def test_seed_and_epoch_are_not_added():
    assert order(50, seed=0, epoch=1).tolist() != order(50, seed=1, epoch=0).tolist()
    assert not np.isin(sample_keys(0, 1, np.arange(99)), sample_keys(1, 0, np.arange(99))).any()


def test_every_sample_gets_its_own_even_and_independent_draws():
    ramp = np.tile(np.arange(25, dtype=np.uint8).reshape(5, 5), (20000, 1, 1))
    transforms = [T.RandomCrop(2), T.RandomHorizontalFlip(), T.RandomVerticalFlip()]
    crops = imfeed.augment(ramp, transforms, step=0).reshape(-1, 4)
    outcomes, counts = np.unique(crops, axis=0, return_counts=True)
    assert len(outcomes) == 4 * 4 * 2 * 2
    assert chi_square_is_plausible(counts)


@pytest.mark.parametrize("p", [0, 0.2, 1])
def test_a_flip_flips_as_often_as_it_is_told(p):
    flipped = imfeed.augment(np.tile(np.uint8([[0, 1]]), (9000, 1, 1)), [T.RandomHorizontalFlip(p)], step=1)
    assert flipped[:, 0, 0].mean() == pytest.approx(p, abs=0.015 if 0 < p < 1 else 0)


def test_two_transforms_of_a_kind_draw_apart_and_inserting_another_changes_nothing():
    images, flip, crop = noise(64, 9, 9, 3), T.RandomHorizontalFlip(), T.RandomCrop(4)
    assert (imfeed.augment(images, [flip, flip], step=0) != images).any()
    inserted = imfeed.augment(images, [T.RandomVerticalFlip(0), crop, T.CenterCrop(4), flip], step=0)
    np.testing.assert_array_equal(inserted, imfeed.augment(images, [crop, flip], step=0))


def test_a_sample_that_stands_twice_is_augmented_differently():
    loader = imfeed.Loader(numbered(1, size=30).subset([0] * 16), 16, transforms=[T.RandomCrop(4)])
    assert len(np.unique(everything(loader), axis=0)) > 12


def test_global_random_state_is_neither_read_nor_written():
    torch = extra("torch")

    def run(global_seed):
        for seed in (random.seed, np.random.seed, torch.manual_seed):
            seed(global_seed)
        before = (
            random.getstate(),
            np.random.get_state()[1].tolist(),
            np.random.get_state()[2],
            torch.get_rng_state().tolist(),
        )
        train, _ = numbered(40).split(0.25, stratify=False)
        images = everything(imfeed.Loader(train, 7, transforms=[T.RandomCrop(3)], shuffle=True, to="torch"))
        imfeed.Loader(train, seed=None)
        assert before == (
            random.getstate(),
            np.random.get_state()[1].tolist(),
            np.random.get_state()[2],
            torch.get_rng_state().tolist(),
        )
        return images

    np.testing.assert_array_equal(run(1), run(2))


def test_golden_values_of_noise():
    grey = imfeed.from_arrays(np.full((2, 1, 3), 128, np.uint8))
    images = imfeed.Loader(grey, 2, transforms=[T.GaussianNoise()], seed=5).batch(2, 0).image
    assert np.rint(images.ravel() * 1000).tolist() == [357, 515, 506, 464, 349, 480]
