import pickle
from inspect import signature

import numpy as np
import pytest

import imfeed
from imfeed import transforms as T

from support import extra, numbered

ONLY_OURS = (
    "Crop",
    "Cutout",
    "FormatObjects",
    "IntensityWindow",
    "Letterbox",
    "Map",
    "MapSample",
    "RandomRoll",
    "RandomRotate90",
    "Standardize",
    "ToBucket",
    "Views",
)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: T.Normalize(0.5, 0.25, scale=255), "Leave out scale"),
        (lambda: T.Normalize(0.5, (0.2, 0, 0.2)), "never changes"),
        (lambda: T.Normalize((0.5, 0.5), (1, 1, 1)), "2 means but 3 stds"),
        (lambda: T.Normalize(float("nan"), 1), "finite"),
        (lambda: T.Normalize(0.5, 0.5, True), "inplace"),
        (lambda: T.RandomCrop(0), "size must be at least 1"),
        (lambda: T.RandomCrop(2.5), "whole number"),
        (lambda: T.RandomCrop((1, 2, 3)), r"\(height, width\)"),
        (lambda: T.Pad(-(2**21)), "padding must be at least"),
        (lambda: T.RandomCrop(8, padding_mode="reflection"), "Did you mean 'reflect'"),
        (lambda: T.Pad((1, 2, 3)), "left, top, right, bottom"),
        (lambda: T.RandomHorizontalFlip(50), "within 0..1"),
        (lambda: T.Resize(10, "hamming"), "'bilinear', 'bicubic', 'nearest'"),
        (lambda: T.Resize((10, 10), max_size=20), "one number"),
        (lambda: T.Resize(10, max_size=10), "at least 11"),
        (lambda: T.RandomResizedCrop(8, scale=(0.9, 0.1)), "low <= high"),
        (lambda: T.RandomResizedCrop(8, scale=(0, 0)), "high > 0"),
        (lambda: T.RandomResizedCrop(8, scale=(8, 100)), "low <= 1"),
        (lambda: T.Grayscale(2), "1 or 3"),
        (lambda: T.Crop(-1, 0, 4, 4), "top must be at least 0"),
        (lambda: T.ColorJitter(-0.1), "brightness must be within 0"),
        (lambda: T.ColorJitter(contrast=(1.2, 0.8)), "contrast.*0 <= low <= high"),
        (lambda: T.ColorJitter(saturation=(-1, 1)), "saturation.*0 <= low"),
        (lambda: T.ColorJitter(hue=0.6), r"hue must be within 0\.\.0\.5"),
        (lambda: T.ColorJitter(hue=(-0.6, 0)), "-0.5 <= low <= high <= 0.5"),
        (lambda: T.RandomGrayscale(2), "within 0..1"),
        (lambda: T.RandomInvert(-1), "within 0..1"),
        (lambda: T.RandomEqualize(1.1), "within 0..1"),
        (lambda: T.RandomAutocontrast("often"), "must be a number"),
        (lambda: T.RandomSolarize(-1), "threshold must be"),
        (lambda: T.IntensityWindow((0, 5), 5), "a high above each low"),
        (lambda: T.GaussianNoise(sigma=-1), "sigma must be"),
        (lambda: T.RandomPosterize(9), "bits must be within 0..8"),
        (lambda: T.RandomPosterize(2.5), "whole number"),
        (lambda: T.RandomAdjustSharpness(-1), "sharpness_factor must be within 0"),
        (lambda: T.GaussianBlur(4), "odd"),
        (lambda: T.GaussianBlur(3, 0), "sigma.*0 < low"),
        (lambda: T.RandomRotation(-10), "degrees must be within 0"),
        (lambda: T.RandomRotation(10, "lanczos"), "interpolation must be one of 'nearest', 'bilinear'"),
        (lambda: T.RandomRotation(10, expand=True, center=(0, 0)), "Leave out center"),
        (lambda: T.RandomRotation(10, fill={"masks": 0}), "Did you mean 'mask'"),
        (lambda: T.Pad(1, {"mask": (1, 2, 3)}), "fill for masks must be one whole number"),
        (lambda: T.Pad(1, {"image": 1, "Image": 2}), "two values for the image"),
        (lambda: T.Resize(9, "lanczos", antialias=False), "no lanczos filter without antialiasing"),
        (lambda: T.RandomPerspective(1.5), "distortion_scale must be within 0..1"),
        (lambda: T.RandomAffine(0, (0.1, 1.5)), "translate must be within 0..1"),
        (lambda: T.RandomAffine(0, 0.1), "translate must be two numbers"),
        (lambda: T.RandomAffine(0, scale=(0, 1)), "scale.*0 < low"),
        (lambda: T.RandomAffine(0, shear=(1, 2, 3)), "shear must be one number"),
        (lambda: T.RandomErasing(scale=(0.1, 2)), "scale must be within 0..1"),
        (lambda: T.RandomErasing(scale=(0.3, 0.1)), "low <= high"),
        (lambda: T.RandomErasing(ratio=(0, 1)), "ratio.*0 < low"),
        (lambda: T.RandomErasing(value="noise"), "'random'"),
        (lambda: T.Cutout(0), "size must be at least 1"),
        (lambda: T.RandAugment(-1), "num_ops must be at least 0"),
        (lambda: T.RandAugment(magnitude=31), "below num_magnitude_bins"),
        (lambda: T.TrivialAugmentWide(1), "num_magnitude_bins must be at least 2"),
        (lambda: T.AutoAugment("cifar"), "Did you mean 'cifar10'"),
        (lambda: T.Compose([]), "empty"),
        (lambda: T.RandomApply(T.RandomInvert()), "must be a list"),
        (lambda: T.RandomApply([abs]), "not an imfeed transform"),
        (lambda: T.RandomApply([T.RandomInvert()], 2), "within 0..1"),
        (lambda: T.RandomChoice([T.RandomInvert()], [1, 1]), "a weight for each of its 1"),
        (lambda: T.RandomChoice([T.RandomInvert()], [0]), "not all 0"),
        (lambda: T.RandomChoice([T.RandomInvert()] * 2, [1e308] * 2), "p must be no farther"),
        (lambda: T.ColorJitter(1e39), "brightness must be no farther"),
        (lambda: T.RandomAdjustSharpness(1e39), "sharpness_factor must be no farther"),
        (lambda: T.RandomRotation(9, center=(1e39, 0)), "center must be no farther"),
        (lambda: T.Pad(1, -1e39), "fill must be no farther"),
        (lambda: T.GaussianBlur(3, 1e308), "sigma must be no farther"),
        (lambda: T.RandomAffine(0, scale=(1e-39, 1)), "scale must be above 0, by at least"),
        (lambda: T.Normalize(0.5, 1e-39), "std must be above 0, by at least"),
        (lambda: T.MixUp(1e-320), "alpha must be above 0, by at least"),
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
        ([T.RandomRotation(9, fill=300)], "whole numbers on 0..255"),
        ([T.RandomErasing(value=0.5)], "value must be whole numbers on 0..255"),
        ([T.Cutout(2, fill=(1, 2))], "2 channels, but the images have 3"),
        ([T.RandomSolarize(0.5)], "threshold=127.5"),
        ([T.Normalize(0.5, 0.5), T.ColorJitter(0.4)], "ColorJitter.*Move it before Normalize"),
        ([T.Normalize(0.5, 0.5), T.RandAugment()], "RandAugment.*Move it before Normalize"),
        ([T.Normalize(0.5, 0.5), T.RandomApply([T.RandomEqualize()])], "RandomEqualize.*Move it before Normalize"),
        ([T.RandomApply([T.Normalize(0.5, 0.5)])], "Move it out of RandomApply"),
        ([T.RandomApply([T.Grayscale()])], "number of channels"),
        ([T.RandomRotation(30, expand=True)], "draws decide each image's size"),
        ([T.RandomHorizontalFlip], r"Call it: RandomHorizontalFlip\("),
    ],
)
def test_transforms_that_do_not_suit_are_refused_before_the_first_batch(transforms, message):
    with pytest.raises((ValueError, TypeError), match=message):
        imfeed.Loader(numbered(4), transforms=transforms)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("before", [[], [T.Normalize(0.5, 0.5)]], ids=["bytes", "floats"])
@pytest.mark.parametrize(
    "transform",
    [
        T.RandomAffine(1e9, (1, 1), (1e-9, 1e-9), (90,) * 4, "bilinear", center=(1e9, -1e9)),
        T.RandomResizedCrop(4, (0, 1e9), (1e-9, 1e9)),
        T.GaussianBlur(3, (1e-9, 1e9)),
        T.Normalize(1e9, 1e-9, 1e9),
    ],
    ids=lambda transform: type(transform).__name__,
)
def test_the_most_extreme_parameters_do_not_overflow(before, transform):
    assert np.isfinite(imfeed.augment(numbered(4).arrays()[0], [*before, transform], step=0)).all()


@pytest.mark.parametrize(
    "transforms",
    [
        [T.Normalize(0, 1 / 65530)],
        [T.Normalize(1, (1, 1, 1e-5)), T.Resize(4), T.MixUp()],
        [T.Normalize(0, 1e-3), T.RandomRotation(9), T.Normalize(0, 1e-2)],
        [T.Views([], [T.Grayscale(), T.Normalize(0.5, 1e-6)])],
        [T.Normalize(0.5, 0.5), T.Pad(1, fill=1e5)],
        [T.Normalize(0.5, 0.5), T.Cutout(2, fill=-1e3), T.Normalize(0, 0.01)],
    ],
    ids=str,
)
def test_a_loader_refuses_what_would_overflow_float16(transforms):
    imfeed.Loader(numbered(4), transforms=transforms, dtype="float32")
    with pytest.raises(ValueError, match="float16 would turn into infinity"):
        imfeed.Loader(numbered(4), transforms=transforms, dtype="float16")


def test_float16_is_used_to_its_end():
    white, normalize = np.full((1, 1, 1), 255, np.uint8), T.Normalize(0, 1 / 65510)
    assert imfeed.Loader(imfeed.from_arrays(white), transforms=normalize, dtype="float16").batch(0, 0).image == 65504
    faint = np.float16([[[2**-10, np.nan, np.inf]]])
    scaled = imfeed.augment(faint, T.Normalize(0, 2**-20), step=0, layout="NHW")
    np.testing.assert_array_equal(scaled, [[[1024, np.nan, np.inf]]])
    with pytest.raises(ValueError, match="float16 would turn into infinity"):
        imfeed.augment(faint * 64, T.Normalize(0, 2**-20), step=0, layout="NHW")


def test_torchvisions_transforms_are_told_what_to_write():
    v1 = extra("torchvision.transforms")
    with pytest.raises(TypeError, match=r"imfeed\.transforms\.RandomCrop"):
        T.Compose([v1.RandomCrop(4)])
    with pytest.raises(TypeError, match=r"imfeed\.transforms\.MixUp"):
        T.RandomChoice([extra("torchvision.transforms.v2").MixUp()])
    with pytest.raises(TypeError, match="Leave it out"):
        T.Compose([v1.ToTensor()])
    with pytest.raises(TypeError, match="from_torchvision"):
        imfeed.augment(np.zeros((1, 4, 4, 3)), v1.Lambda(abs), step=0)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("ToTensor", "Leave it out"),
        ("InterpolationMode", '"bilinear"'),
        ("Lambda", "Map"),
        ("Greyscale", "'Grayscale'"),
    ],
)
def test_a_name_that_is_missing_says_what_to_write(name, message):
    with pytest.raises(AttributeError, match=message):
        getattr(T, name)


def test_other_code_is_pointed_to_map():
    namesake = type("RandomCrop", (), {})()
    for stranger in (abs, namesake):
        with pytest.raises(TypeError, match=r"Map\(fn\)"):
            T.Compose([stranger])
    with pytest.raises(TypeError, match="needs no Map"):
        T.Map(T.RandomInvert())
    with pytest.raises(ValueError, match="the image alone"):
        imfeed.Loader(numbered(4), transforms=[T.Map(lambda image, rng: (image, 1))])
    with pytest.raises(TypeError, match="lambda image, rng"):
        T.Map(extra("torchvision.transforms.v2").RandomPerspective())


@pytest.mark.parametrize(
    "name",
    sorted(
        set(T.__all__)
        - {"Transform", "CustomTransform", "Normalize", "MixUp", "CutMix", "TimmAugment", "from_torchvision"}
    ),
)
def test_arguments_and_defaults_are_torchvisions(name):
    def arguments(kind):
        return [
            (each.name, getattr(each.default, "value", each.default)) for each in signature(kind).parameters.values()
        ]

    v2 = extra("torchvision.transforms.v2")
    if name in ONLY_OURS:
        assert not hasattr(v2, name)
    else:
        added = [("min_visibility", 0), ("drop_crowds", False)] * (name == "SanitizeBoundingBoxes")
        added += [("count", 1)] * (name == "RandomErasing")
        assert arguments(getattr(T, name)) == arguments(getattr(v2, name)) + added


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (T.Normalize((125.3, 123.0, 113.9), (63.0, 62.1, 66.7)), "scale=255"),
        (T.Normalize(0, 255), "scale=255"),
        (T.RandomSolarize(256), r"pixels on 0\.\.255"),
    ],
)
def test_levels_beyond_white_are_refused_once_the_data_is_known_to_have_8_bits(transform, message):
    with pytest.raises(ValueError, match=message):
        imfeed.Loader(numbered(2), transforms=[transform])


def test_transforms_are_values():
    crop = T.RandomCrop(np.int64(32), padding=[4])
    assert crop == T.RandomCrop((32, 32), 4) == pickle.loads(pickle.dumps(crop))
    assert len({crop, T.RandomCrop(32, 4)}) == 1
    assert repr(crop) == "RandomCrop(size=32, padding=4)"
    assert [repr(T.Resize(size)) for size in (8, (8, 8))] == ["Resize(size=8)", "Resize(size=(8, 8))"]
    with pytest.raises(AttributeError):
        crop.size = 3


def test_normalize_takes_torchvisions_inplace_and_ignores_it():
    pasted, plain = T.Normalize(128, 64, 255, inplace=True), T.Normalize(128, 64, scale=255)
    assert (pasted, repr(pasted), hash(pasted)) == (plain, "Normalize(mean=128, std=64, scale=255)", hash(plain))
    images = np.ones((1, 2, 2, 3), np.float32)
    np.testing.assert_allclose(imfeed.augment(images, pasted, step=0), 127 / 64)
    assert (images == 1).all()
    with pytest.raises(TypeError, match="inplace must be True or False"):
        T.Normalize(0.5, 0.5, inplace="yes")
