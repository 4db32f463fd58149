"""Colour, filters, warps and policies against torchvision, on real images."""

import functools
import itertools

import numpy as np
import pytest
from PIL import Image

import imfeed
from imfeed import transforms as T
from imfeed.runtime.draws import Draws, sample_keys
from imfeed.transforms.policy_tables import INDEX, OPERATIONS, POLICIES

from support import extra, noise, real


@functools.cache
def photos():
    images = []
    for path in sorted(real("photos").glob("*/*"))[::17]:
        with Image.open(path) as file:
            images.append(np.asarray(file.convert("RGB").resize((74, 52))).transpose(2, 0, 1))
    return np.stack(images)


@pytest.fixture(params=["colour", "grey", "floats"])
def images(request):
    return {"colour": photos(), "grey": photos()[:, 1:2], "floats": photos() / np.float32(255)}[request.param]


def ours(images, *transforms):
    return imfeed.augment(images, transforms, step=0, layout="NCHW")


def theirs(images, function):
    return function(extra("torch").from_numpy(images.copy())).numpy()


def draws_of(name, count):
    """Those of `ours`."""
    return Draws(sample_keys(0, 0, np.arange(count)), name, 0)


def levels_apart(first, second):
    assert (first.shape, first.dtype) == (second.shape, second.dtype)
    return np.abs(first.astype(float) - second) * (1 if first.dtype == np.uint8 else 255)


FIXED = [
    *(("ColorJitter", {name: (f, f)}) for name in ("brightness", "contrast", "saturation") for f in (0, 0.6, 1.9)),
    *(("ColorJitter", {"hue": (turn, turn)}) for turn in (-0.5, -0.07, 0.2, 0.5)),
    *((name, {"p": 1}) for name in ("RandomGrayscale", "RandomInvert", "RandomEqualize", "RandomAutocontrast")),
    *(("RandomPosterize", {"bits": bits, "p": 1}) for bits in (0, 3, 8)),
    *(("RandomAdjustSharpness", {"sharpness_factor": factor, "p": 1}) for factor in (0, 0.4, 2, 7)),
    ("GaussianBlur", {"kernel_size": 3, "sigma": 0.1}),
    ("GaussianBlur", {"kernel_size": (5, 9), "sigma": 2.5}),
    ("GaussianBlur", {"kernel_size": 23, "sigma": 1.1}),
]


@pytest.mark.parametrize(("name", "arguments"), FIXED, ids=str)
def test_fixed_parameters(v2, images, name, arguments):
    apart = levels_apart(ours(images, getattr(T, name)(**arguments)), theirs(images, getattr(v2, name)(**arguments)))
    assert apart.max() <= (1 if images.dtype == np.uint8 else 0.05)


@pytest.mark.parametrize("threshold", [0, 99.5, 128, 255])
def test_solarize(v2, images, threshold):
    threshold = threshold if images.dtype == np.uint8 else threshold / 255
    expected = theirs(images, v2.RandomSolarize(threshold, 1))
    np.testing.assert_array_equal(ours(images, T.RandomSolarize(threshold, 1)), expected)


def test_color_jitter_takes_every_order_equally_often(v2):
    f, image = v2.functional, photos()[:1, :, ::2, ::2]
    steps = [(f.adjust_brightness, 1.4), (f.adjust_contrast, 1.4), (f.adjust_saturation, 1.5), (f.adjust_hue, 0.2)]
    expected = np.stack(
        [
            theirs(image, lambda x, order=order: functools.reduce(lambda x, step: step[0](x, step[1]), order, x))[0]
            for order in itertools.permutations(steps)
        ]
    )
    result = ours(image.repeat(2400, axis=0), T.ColorJitter(*((amount, amount) for _, amount in steps)))
    outcomes, counts = np.unique(result.reshape(2400, -1).view(f"V{image.size}"), return_counts=True)
    apart = np.abs(outcomes.view(np.uint8).reshape(-1, 1, image.size) - expected.reshape(24, -1).astype(int))
    nearest = apart.sum(axis=2).argmin(axis=1)
    assert sorted(nearest) == list(range(24))
    assert apart[range(24), nearest].max() <= 2
    assert np.abs(counts - 100).max() < 40


WARPS = [
    *(("RandomRotation", {"degrees": (angle, angle)}) for angle in (0, 17, -133, 180)),
    ("RandomRotation", {"degrees": (33, 33), "center": (10, 40), "fill": 1}),
    *(("RandomRotation", {"degrees": (angle, angle), "expand": True}) for angle in (28, 90, -100)),
    ("RandomAffine", {"degrees": (21, 21), "scale": (0.7, 0.7), "fill": None}),
    ("RandomAffine", {"degrees": (-8, -8), "scale": (1.3, 1.3), "shear": (12, 12, -25, -25), "center": (5, 9)}),
]


@pytest.mark.parametrize("interpolation", ["NEAREST", "BILINEAR"])
@pytest.mark.parametrize(("name", "arguments"), WARPS, ids=str)
def test_warps(v2, images, name, arguments, interpolation):
    arguments = {**arguments, "interpolation": v2.InterpolationMode[interpolation]}
    apart = levels_apart(ours(images, getattr(T, name)(**arguments)), theirs(images, getattr(v2, name)(**arguments)))
    assert (apart > 1).mean() <= (0.001 if interpolation == "NEAREST" else 0)


def test_an_affine_shift_comes_last_and_the_fill_has_a_level_for_each_channel(v2):
    images, draws, fill = photos(), draws_of("RandomAffine", len(photos())), [250, 0, 90]
    result = ours(images, T.RandomAffine((30, 30), (0.2, 0.4), interpolation="bilinear", fill=fill))
    shifts = np.rint([draws.uniform(1, -14.8, 14.8), draws.uniform(2, -20.8, 20.8)]).T.tolist()
    for image, found, shift in zip(images, result, shifts, strict=True):
        move = functools.partial(v2.functional.affine, angle=30, translate=shift, scale=1, shear=0, fill=fill)
        assert levels_apart(found, theirs(image, functools.partial(move, interpolation=2))).max() <= 1


def mismatches(peer, images, result, operations, bins):
    """For each image, the share of values that differ. Its `operations` are items, magnitudes and negations."""
    for image, found, own in zip(images, result, operations, strict=True):
        expected = extra("torch").from_numpy(image.copy())
        for item, level, negated in own:
            magnitudes, signed = peer._AUGMENTATION_SPACE.get(list(OPERATIONS)[item], (lambda *_: None, False))
            magnitudes = magnitudes(bins, *image.shape[1:])
            magnitude = 0 if magnitudes is None else float(magnitudes[level]) * (-1 if signed and negated else 1)
            expected = peer._apply_image_or_video_transform(
                expected, list(OPERATIONS)[item], magnitude, peer.interpolation, peer._fill
            )
        yield (levels_apart(found, expected.numpy()) > 2).mean(), [list(OPERATIONS)[item] for item, *_ in own]


@pytest.mark.parametrize("arguments", [{}, {"interpolation": 2}, {"interpolation": 2, "fill": 128}], ids=str)
def test_trivial_augment(v2, arguments):
    images = np.tile(photos()[:4], (150, 1, 1, 1))
    draws = draws_of("TrivialAugmentWide", len(images))
    operations = np.stack([draws.below(0, 14), draws.below(2, 31), draws.chance(1, 0.5)], axis=1)[:, np.newaxis]
    result, peer = ours(images, T.TrivialAugmentWide(**arguments)), v2.TrivialAugmentWide(**arguments)
    assert list(peer._AUGMENTATION_SPACE) == list(OPERATIONS)[:14]
    for share, (name,) in mismatches(peer, images, result, operations, 31):
        assert share <= (0.03 if not arguments and name in ("ShearX", "ShearY", "Rotate") else 0), name


@pytest.mark.parametrize("magnitude", [0, 9, 14, 30])
def test_rand_augment(v2, images, magnitude):
    images = np.tile(images[:2], (40, 1, 1, 1))
    draws = draws_of("RandAugment", len(images))
    operations = np.stack([draws.below(0, 14), np.full(80, magnitude), draws.chance(1, 0.5)], axis=1)[:, np.newaxis]
    result, peer = ours(images, T.RandAugment(1, magnitude, interpolation=2)), v2.RandAugment(interpolation=2)
    for share, names in mismatches(peer, images, result, operations, 31):
        assert share == 0, names


@pytest.mark.parametrize("name", ["IMAGENET", "CIFAR10", "SVHN"])
def test_auto_augment(v2, name):
    policy, images = v2.AutoAugmentPolicy[name], np.tile(photos()[:2], (100, 1, 1, 1))
    peer, draws = v2.AutoAugment(policy, 2), draws_of("AutoAugment", len(images))
    table = [[[INDEX[item], round(10 * p), level or 0] for item, p, level in pair] for pair in peer._policies]
    assert POLICIES[policy.value].tolist() == table
    operations = np.array(table)[draws.below(0, 25)][..., [0, 2, 1]]
    for turn in range(2):
        operations[:, turn, 0] *= draws.below(2 * turn + 1, 10) < operations[:, turn, 2]
        operations[:, turn, 2] = draws.chance(2 * turn + 2, 0.5)
    shares = [share for share, _ in mismatches(peer, images, ours(images, T.AutoAugment(policy, 2)), operations, 10)]
    # A second operation can widen the first one's rounding, at a threshold or in a histogram.
    assert np.mean(np.array(shares) == 0) > 0.85
    assert max(shares) < 0.05


@pytest.mark.parametrize(
    "transform",
    [T.ColorJitter(0.5, 0.5, 0.5, 0.3), T.RandomGrayscale(1), T.RandomEqualize(1), T.RandomAdjustSharpness(2, 1)],
    ids=repr,
)
def test_a_fourth_channel_keeps_its_levels(transform):
    images = noise(3, 4, 30, 31)
    result = ours(images, transform)
    np.testing.assert_array_equal(result[:, :3], ours(images[:, :3], transform))
    np.testing.assert_array_equal(result[:, 3], images[:, 3])


@pytest.mark.parametrize("transform", [T.RandomRotation(90, "bilinear"), T.GaussianBlur(5)], ids=repr)
def test_a_fourth_channel_moves_with_the_others(transform):
    images = noise(3, 4, 30, 31)
    np.testing.assert_array_equal(ours(images, transform)[:, 3:], ours(images[:, 3:], transform))


def test_a_blur_and_a_warp_after_normalize(v2):
    transforms = [("GaussianBlur", 5, 1.5), ("RandomRotation", (20, 20), 2)]
    result = ours(photos(), T.Normalize(0.5, 0.5), *(getattr(T, name)(*rest) for name, *rest in transforms))
    expected = v2.Compose([lambda x: x / 127.5 - 1, *(getattr(v2, name)(*rest) for name, *rest in transforms)])
    np.testing.assert_allclose(result, theirs(photos(), expected), atol=1e-4)


@pytest.mark.parametrize("transform", [T.RandomEqualize(1), T.RandomAutocontrast(1)], ids=repr)
def test_a_flat_image_stays_as_it_is(transform):
    assert (ours(np.full((1, 3, 40, 40), 77, np.uint8), transform) == 77).all()


def test_images_larger_than_the_scratch_memory(v2):
    image = noise(1, 1, 700, 600)
    assert levels_apart(ours(image, T.GaussianBlur(5, 1)), theirs(image, v2.GaussianBlur(5, 1))).max() <= 1
