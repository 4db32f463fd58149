"""timm's operations, recipes and mixing, against timm itself."""

import random
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import imfeed
from imfeed import transforms as T
from imfeed.transforms.timm_configs import PolicyOperation, TimmPolicy, policy_of
from imfeed.transforms.timm_operations import NUMBERS

from image_files import scenery
from painted import FIELDS, painted
from support import extra, noise

FILL = (124, 116, 104)
CONFIGS = [
    *("rand", "rand-m9-mstd0.5-inc1", "rand-m7-n3-p0.8-mstd101-mmax15-inc0", "rand-m15-mmax20-t3a", "rand-t3aw-n4"),
    *(
        "rand-m6-tweights-mstd1",
        "v0",
        "v0r",
        "original-mstd0.5",
        "originalr",
        "3a",
        "augmix",
        "augmix-m5-w4-d2-a0.5-b1",
    ),
]


def ours(images, *transforms):
    return imfeed.augment(images, transforms, step=0, layout="NHWC")


def photo(height=37, width=45):
    smooth = scenery(1, max(height, width))[0, :height, :width]
    return (smooth * 0.7 + noise(height, width, 3) * 0.2 + 10).astype(np.uint8)


def assert_same_distribution(found, expected, case=""):
    """Kolmogorov and Smirnov's test for each column, at a level that thousands of columns pass by chance."""
    found, expected = (np.reshape(each, (len(each), -1)) for each in (found, expected))
    distances = extra("scipy.stats").ks_2samp(found, expected, method="asymp").statistic
    assert distances.max() < 2.5 * (1 / len(found) + 1 / len(expected)) ** 0.5, (case, distances.argmax())


@pytest.mark.parametrize("name", NUMBERS)
def test_each_operation_gives_timms_pixels(timm, name, monkeypatch):
    image, warps = photo(), name.startswith(("Rotate", "Shear", "Translate"))
    monkeypatch.setattr(random, "uniform", lambda low, high: high)
    for interpolation in ("nearest", "bilinear", "bicubic")[: 3 if warps else 1]:
        for magnitude in (0, 1, 3.7, 5, 9, 10, 14):
            if name == "GaussianBlurRand" and magnitude:
                continue  # its radius is drawn: see the recipes
            settings = {"img_mean": FILL, "interpolation": Image.Resampling[interpolation.upper()], "magnitude_max": 20}
            operation, expected = timm.auto_augment.AugmentOp(name, 1, magnitude, settings), []
            for chance in (0, 1):  # both signs
                monkeypatch.setattr(random, "random", lambda chance=chance: chance)
                expected.append(operation(Image.fromarray(image)))
            policy = TimmPolicy(((PolicyOperation(name, 1, magnitude, 0, 20),),))
            found = ours(np.stack([image] * 12), T.TimmAugment(policy, interpolation, FILL))
            is_exact = name.startswith(("Equalize", "Invert", "Posterize", "Solarize"))
            wrong = np.abs(found[:, None].astype(int) - np.stack(expected)) > (0 if is_exact else 2 + ("Blur" in name))
            matches = wrong.mean(axis=(2, 3, 4)) <= (0.03 if warps and interpolation == "nearest" else 0.002 * warps)
            assert matches.any(axis=1).all(), (interpolation, magnitude)
            assert matches.any(axis=0).all(), (interpolation, magnitude)


@pytest.mark.parametrize("config", CONFIGS)
def test_a_string_means_what_it_means_to_timm(timm, config):
    (theirs,) = T.from_torchvision(
        timm.create_transform(32, True, auto_augment=config, separate=True, color_jitter=None)[1]
    )
    found = policy_of("", config)
    assert replace(found, weights=None) == replace(theirs.config, weights=None)
    assert len(repr(theirs)) < 130
    if found.weights or theirs.config.weights:
        np.testing.assert_allclose(np.divide(found.weights, sum(found.weights)), theirs.config.weights)
    images = noise(50, 9, 9, 3)
    np.testing.assert_array_equal(ours(images, T.TimmAugment(config, "bilinear", FILL)), ours(images, theirs))


def features(images):
    """Of N×H×W×C results: what tells the operations, their strengths and the places of crops and holes apart."""
    images = np.asarray(images, np.float64)
    count, height, width, _ = images.shape
    cells = images[:, : height // 2 * 2, : width // 2 * 2].reshape(count, 2, height // 2, 2, width // 2, -1)
    roughness = [np.abs(np.diff(images, axis=axis)).mean(axis=(1, 2, 3)) for axis in (1, 2, 3)]
    spread = [images.std(axis=(1, 2, 3)), images.min(axis=(1, 2, 3)), images.max(axis=(1, 2, 3))]
    return np.column_stack([cells.mean(axis=(2, 4)).reshape(count, -1), *roughness, *spread])


def blurred_by_a_level(values, level):
    """Or a result that many samples share would count as different where it is off by a rounding."""
    return values + np.random.default_rng(len(values)).normal(0, level, values.shape)


@pytest.mark.parametrize("config", [*(CONFIGS[at] for at in (1, 2, 3, 4, 5, 6, 8, 10, 11)), "augmix-m7-w2-d1-a0.5"])
def test_policies_give_timms_distribution(timm, config):
    image = photo(20, 24)
    arguments = {"auto_augment": config, "interpolation": "random", "separate": True, "color_jitter": None}
    theirs = timm.create_transform(32, True, **arguments)[1]
    expected = features([theirs(Image.fromarray(image)) for _ in range(2000)])
    rounded_down = config.startswith("augmix") * 1.0  # timm drops the fractions twice, where imfeed rounds
    found = features(ours(np.stack([image] * 6000), T.TimmAugment(config, fill=FILL)) - rounded_down)
    assert_same_distribution(blurred_by_a_level(found, 6), blurred_by_a_level(expected, 6))


def test_the_comparison_of_distributions_notices_a_wrong_policy():
    images = np.stack([photo(20, 24)] * 6000)
    right = blurred_by_a_level(features(ours(images[:2000], T.TimmAugment("rand-m9-inc1"))), 6)
    for config in ("rand-m9", "rand-m5-inc1", "rand-m9-inc1-p0.7", "rand-m9-inc1-n3"):
        with pytest.raises(AssertionError):
            assert_same_distribution(blurred_by_a_level(features(ours(images, T.TimmAugment(config))), 6), right)


@pytest.mark.parametrize(
    "arguments",
    [
        {"auto_augment": "rand-m9-mstd0.5-inc1", "interpolation": "bicubic", "re_prob": 0.25, "re_mode": "pixel"},
        {"auto_augment": "3a", "color_jitter": 0.3, "interpolation": "random", "vflip": 0.3},
        {"re_prob": 0.8, "re_mode": "rand", "re_count": 3, "grayscale_prob": 0.2, "color_jitter_prob": 0.5},
        {"train_crop_mode": "rkrc", "re_prob": 0.5, "interpolation": "lanczos"},
        {"train_crop_mode": "rkrr", "scale": (1.1, 1.5), "color_jitter": None, "interpolation": "random"},
    ],
    ids=["DeiT", "3-Augment", "erasing", "centre", "anywhere"],
)
def test_whole_recipes_give_timms_distribution(timm, arguments):
    image, theirs = photo(), timm.create_transform(24, True, **arguments)
    expected = features([theirs(Image.fromarray(image)).permute(1, 2, 0).numpy() for _ in range(1500)])
    found = features(
        imfeed.Loader(imfeed.from_arrays(np.stack([image] * 5000)), 5000, transforms=theirs).batch(0, 0)[0]
    )
    assert_same_distribution(blurred_by_a_level(found, 0.1), blurred_by_a_level(expected, 0.1))


def test_random_interpolation_is_one_of_two_filters_for_each_sample():
    images = noise(400, 20, 20, 3)
    found, *both = (
        ours(images, T.RandomResizedCrop(16, interpolation=each)) for each in ("random", "bilinear", "bicubic")
    )
    matches = (found == np.stack(both)).all(axis=(2, 3, 4))
    assert matches.any(axis=0).all()
    np.testing.assert_allclose(matches.mean(axis=1), 0.5, atol=0.08)
    found, *both = (
        ours(images, T.TimmAugment("rand-n1-p1-tweights", each)) for each in ("random", "bilinear", "bicubic")
    )
    matches = (found == np.stack(both)).all(axis=(2, 3, 4))
    assert matches.any(axis=0).all()
    assert matches[0, ~matches.all(axis=0)].mean() == pytest.approx(0.5, abs=0.08)


def test_erasing_with_one_normal_colour_for_each_rectangle():
    found = ours(np.full((3000, 16, 16, 3), 99, np.float32), T.RandomErasing(1, value="random_color", count=(1, 3)))
    colours = [np.unique(image[image[..., 0] != 99], axis=0) for image in found]
    counts = Counter(map(len, colours))
    np.testing.assert_allclose([counts[1], counts[2], counts[3]], 1000, atol=100)
    colours = np.concatenate(colours)
    np.testing.assert_allclose([colours.mean(axis=0), *np.cov(colours.T)], [[0] * 3, *np.eye(3)], atol=0.06)


@pytest.mark.parametrize(
    "arguments",
    [
        {"mixup_alpha": 0.8, "cutmix_alpha": 1},
        {"mixup_alpha": 0.2, "cutmix_alpha": 2, "prob": 0.7, "switch_prob": 0.2, "label_smoothing": 0.3},
        {"mixup_alpha": 0, "cutmix_minmax": (0.2, 0.8)},
        {"mixup_alpha": 0, "cutmix_alpha": 1, "correct_lam": False, "label_smoothing": 0},
    ],
)
def test_mixup_gives_timms_images_and_labels(timm, arguments):
    """Black images of class 0 and white ones of class 1 take turns, so each has the other as its partner in both."""
    torch, labels = extra("torch"), np.arange(2000) % 2
    images, mixup = np.tile(255 * labels.astype(np.uint8)[:, None, None, None], (1, 64, 80, 1)), timm.Mixup
    theirs = mixup(**arguments, mode="elem", num_classes=4)
    expected = theirs(torch.from_numpy(images / np.float32(255)).permute(0, 3, 1, 2), torch.from_numpy(labels))
    found = imfeed.Loader(imfeed.from_arrays(images, labels), 2000, transforms=theirs, to="torch").batch(0, 0)
    summaries = [
        torch.column_stack([pixels.mean((1, 2, 3)), pixels.std((1, 2, 3)), soft])[::2]
        for pixels, soft in (found, expected)
    ]
    assert_same_distribution(*(each.numpy().round(4) for each in summaries))
    torch.testing.assert_close(found.label.sum(1), torch.ones(2000))
    torch.testing.assert_close(found.label[:, 2:], expected[1][:, 2:])


def test_label_smoothing_of_tags_and_values():
    data = imfeed.from_arrays(noise(2, 4, 4, 3)).with_fields(label=imfeed.fields.Tags([["a"], ["a", "b"]]))
    unmixed = T.RandomApply([T.MixUp(label_smoothing=0.2)], 0)
    np.testing.assert_allclose(imfeed.Loader(data, 2, transforms=unmixed).batch(0, 0).label, [[0.9, 0.1], [0.9, 0.9]])
    with pytest.raises(ValueError, match="the labels are values"):
        imfeed.Loader(data.with_fields(label=imfeed.fields.Value([0.5, 2])), transforms=unmixed)
    with pytest.raises(ValueError, match="disagree about label_smoothing"):
        imfeed.Loader(data, transforms=T.RandomChoice([T.MixUp(label_smoothing=0.1), T.CutMix()]))


def test_augmix_refuses_targets():
    with pytest.raises(ValueError, match="the field 'segmentation' cannot follow"):
        imfeed.Loader(painted(), fields=FIELDS, ragged="list", transforms=T.TimmAugment("augmix"))


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("rnd-m9", "Did you mean 'rand'"),
        ("rand-mstdinf", "write mstd101"),
        ("rand-m9-m8", "each once"),
        pytest.param("rand-m" + "9" * 5000, "cannot have", id="more digits than int takes"),
        ("rand-w0", "cannot have 'w0'"),
        ("rand-m9.5", "whole number"),
        ("rand-p2", "within 0..1"),
        ("rand-tweight", "Did you mean 'weights'"),
        ("rand-t3aw-n15", "15 of 14"),
        ("augmix-w0", "within 1..100"),
        ("v0-m3", "Its keys are mstd"),
        (9, "must be a string"),
    ],
)
def test_a_mistake_in_a_string_is_refused(config, message):
    with pytest.raises((ValueError, TypeError), match=message):
        T.TimmAugment(config)
