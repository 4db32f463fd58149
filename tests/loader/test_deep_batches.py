"""Deep pixels through a loader, against torchvision on floats."""

import pickle

import numpy as np
import pytest

import imfeed
from imfeed import fields
from imfeed import transforms as T

from painted import painted
from support import extra, noise

WHITES = {"uint8": 255, "uint16": 65535, "int16": 32767, "float32": 1}


def values_of(dtype, channels, count=3):
    shares = np.random.default_rng(channels).random((count, 30, 44, channels))
    return (shares * WHITES[dtype]).astype(dtype)


def deep(values, labels=None, **options):
    return imfeed.from_arrays(values, labels, bit_depth="native", layout="NHWC", **options)


def images_of(dataset, *transforms, **options):
    return imfeed.Loader(dataset, len(dataset), transforms=transforms, **options).batch(0, 0).image


def cases(v2, white):
    """Each of imfeed's transforms beside torchvision's, which has its fills on 0..1."""
    bilinear, bicubic = v2.InterpolationMode.BILINEAR, v2.InterpolationMode.BICUBIC
    for name, *arguments in [
        ("Resize", (17, 20)),
        ("Resize", (50, 61), bicubic),
        ("Resize", (17, 20), bicubic),
        ("Resize", (17, 20), bilinear, None, False),
        ("CenterCrop", (33, 20)),
        ("RandomHorizontalFlip", 1),
        ("GaussianBlur", (5, 7), (1.3, 1.3)),
        ("RandomAffine", (20, 20), None, (1.2, 1.2), (5, 5), bilinear, None),
    ]:
        yield getattr(T, name)(*arguments), getattr(v2, name)(*arguments)
    yield T.Pad((1, 2, 3, 4), white / 5), v2.Pad((1, 2, 3, 4), 0.2)
    yield T.RandomRotation((30, 30), bilinear, fill=white / 5), v2.RandomRotation((30, 30), bilinear, fill=0.2)


@pytest.mark.parametrize(("dtype", "channels"), [("uint16", 13), ("int16", 1), ("float32", 3), ("uint8", 6)])
def test_geometry_and_blur_are_within_two_hundred_thousandths_of_white_of_torchvision(dtype, channels):
    torch, v2, values = extra("torch"), extra("torchvision.transforms.v2"), values_of(dtype, channels)
    floats = torch.from_numpy(values / WHITES[dtype]).permute(0, 3, 1, 2)
    for ours, theirs in cases(v2, WHITES[dtype]):
        for layout in ("NCHW", "NHWC"):
            result = images_of(deep(values), ours, layout=layout)
            expected = theirs(floats) if layout == "NCHW" else theirs(floats).permute(0, 2, 3, 1)
            np.testing.assert_allclose(result, expected, atol=2e-5, rtol=0, err_msg=str(ours))


@pytest.mark.parametrize("channels", [1, 3])
def test_colours_work_between_black_and_white(channels):
    torch, v2, values = extra("torch"), extra("torchvision.transforms.v2"), values_of("uint16", channels) // 16
    floats, dataset = torch.from_numpy(values / 4095).permute(0, 3, 1, 2), deep(values, white=4095)
    jitters = [{name: (1.4, 1.4)} for name in ("brightness", "contrast", "saturation")] + [{"hue": (0.2, 0.2)}]
    pairs = [(T.ColorJitter(**each), v2.ColorJitter(**each)) for each in jitters]
    for name, *arguments in [("RandomInvert", 1), ("RandomAutocontrast", 1), ("RandomAdjustSharpness", 2, 1)]:
        pairs.append((getattr(T, name)(*arguments), getattr(v2, name)(*arguments)))
    pairs.append((T.RandomSolarize(2000, 1), v2.RandomSolarize(2000 / 4095, 1)))
    for ours, theirs in pairs:
        np.testing.assert_allclose(
            images_of(dataset, ours, layout="NCHW"), theirs(floats), atol=2e-5, err_msg=str(ours)
        )
    np.testing.assert_allclose(images_of(dataset, T.Grayscale(), layout="NCHW"), v2.Grayscale()(floats), atol=2e-4)


def test_every_band_is_brightened_and_has_its_own_contrast():
    values = values_of("float32", 4) * np.float32([1, 0.5, 0.2, 0.8])
    np.testing.assert_allclose(images_of(deep(values), T.ColorJitter((0.5, 0.5))), values / 2)
    flat = np.broadcast_to(values.mean((1, 2), keepdims=True), values.shape)
    np.testing.assert_allclose(images_of(deep(values), T.ColorJitter(contrast=(0, 0))), flat, atol=1e-5)


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (T.ColorJitter(hue=0.1), "red, green and blue, but the images have 13 bands"),
        (T.Grayscale(), "13 bands"),
        (T.RandomGrayscale(), "13 bands"),
        (T.RandomPhotometricDistort(), "13 bands"),
        (T.RandomEqualize(), "256 levels"),
        (T.RandomPosterize(4), "256 levels"),
        (T.RandAugment(), "256 levels"),
    ],
)
def test_what_has_no_meaning_is_refused_by_name(transform, message):
    with pytest.raises(ValueError, match=rf"{type(transform).__name__}\(.*{message}"):
        imfeed.Loader(deep(values_of("uint16", 13)), transforms=[T.RandomApply([transform])])


def test_stored_units_serve_for_white_fills_and_normalize():
    values = values_of("int16", 2) - 20000
    np.testing.assert_array_equal(images_of(deep(values, white=1)), values)
    padded = images_of(deep(values, white=1), T.Pad(1, (-1024, 7)), T.Cutout(99, fill=3, p=0), T.Normalize(-500, 2))
    assert padded[0, 0, 0].tolist() == [-262, 253.5]
    assert (images_of(deep(values, white=8), T.Resize(9), T.Cutout(99, fill=-4)) == -0.5).all()
    for dataset in (deep(values), deep(values * np.float32(1000))):
        result = images_of(dataset, T.Normalize(*dataset.stats())).astype(float)
        np.testing.assert_allclose([result.mean((0, 1, 2)), result.std((0, 1, 2))], [[0, 0], [1, 1]], atol=1e-5)
    with pytest.raises(ValueError, match="cannot hold deep pixels"):
        images_of(deep(values), dtype="uint8")


@pytest.mark.parametrize("ragged", [None, "list"])
@pytest.mark.parametrize("sign", [1, -1])
def test_float16_never_becomes_infinite_in_silence(ragged, sign):
    values = values_of("float32", 2) * sign
    assert np.isfinite(images_of(deep(values * 60000), dtype="float16", ragged=ragged)).all()
    with pytest.raises(ValueError, match="float16 turns into infinity"):
        images_of(deep(values * 70000), dtype="float16", ragged=ragged)


def test_colour_transforms_warn_of_levels_that_they_would_clip():
    scan = deep(values_of("int16", 1) - 9000)
    with pytest.warns(imfeed.DataWarning, match=r"ColorJitter.* run from -\d+ to \d+.*IntensityWindow"):
        images_of(scan, T.ColorJitter(0.1))
    assert images_of(scan, T.IntensityWindow(-9000, 9000), T.ColorJitter(0.1)).max() == 1


@pytest.mark.parametrize(("dtype", "channels"), [("int16", 2), ("uint8", 3)])
def test_a_window_maps_its_range_to_0_and_1(dtype, channels):
    values, low, high = values_of(dtype, channels) % 250, np.arange(channels) * 20, 200
    result = images_of(deep(values), T.IntensityWindow(low, high), T.Pad(1, 0.25))
    np.testing.assert_allclose(result[:, 1:-1, 1:-1], np.clip((values - low) / (high - low), 0, 1), atol=1e-6)
    assert (result[:, 0] == 0.25).all()


@pytest.mark.parametrize("per_channel", [False, True])
def test_each_image_is_standardised_by_itself(per_channel):
    values, axes = (
        values_of("uint16", 5) // 300 + np.uint16([0, 9, 99, 999, 40000]),
        (1, 2) if per_channel else (1, 2, 3),
    )
    values[0] = 77
    result = images_of(deep(values), T.Standardize(per_channel))
    expected = (values[1:] - values[1:].mean(axes, keepdims=True)) / values[1:].std(axes, keepdims=True)
    np.testing.assert_allclose(result[1:], expected, atol=1e-4)
    assert not result[0].any()


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_noise_is_normal_and_independent(dtype):
    dataset = deep(np.full((4, 100, 100, 3), WHITES[dtype] // 5, dtype))
    added = (images_of(dataset, T.GaussianNoise(0.3, 0.05, clip=False)) - 0.5) / 0.05
    np.testing.assert_allclose([added.mean(), added.std(), (added**4).mean()], [0, 1, 3], atol=0.05)
    for axis in range(4):
        assert abs((added * np.roll(added, 1, axis)).mean()) < 0.015
    clipped = images_of(dataset, T.RandomApply([T.GaussianNoise(sigma=1)]), seed=1)
    assert (clipped.min(), clipped.max()) == (0, 1)
    assert {bool(np.ptp(image)) for image in clipped} == {False, True}
    with pytest.raises(ValueError, match="clip=False"):
        images_of(dataset, T.Normalize(0.5, 0.5), T.GaussianNoise())


@pytest.mark.parametrize("dtype", WHITES)
def test_a_function_gets_and_returns_the_stored_type(dtype):
    values = values_of(dtype, 5)

    def last_two(image, rng):
        assert image.dtype == dtype
        return image[..., 3:]

    result = images_of(deep(values), T.RandomHorizontalFlip(1), T.Map(last_two))
    np.testing.assert_array_equal(result, images_of(deep(values[:, :, ::-1, 3:])))
    with pytest.raises(ValueError, match=f"must return an H×W×C {dtype} image"):
        images_of(deep(values), T.Map(lambda image, rng: image.astype(np.int64)))


def test_mixing_threads_pickling_and_a_device_give_the_same(monkeypatch):
    extra("torch")
    values, crop = values_of("uint16", 13, 12), T.RandomCrop(24, 2)
    loader = imfeed.Loader(deep(values, np.arange(12), white=9000), 12, transforms=[crop, T.MixUp()], to="torch")
    (images, shares), plain = loader.batch(0, 0), images_of(loader.dataset, crop, layout="NCHW")
    np.testing.assert_allclose(images, np.tensordot(shares, plain, 1), atol=1e-5)
    monkeypatch.setattr("imfeed.core.ndarrays._HOST_DEVICES", ())
    for other in (pickle.loads(pickle.dumps(loader)), loader.replace(threads=0), loader.replace(device="cpu")):
        np.testing.assert_array_equal(other.batch(0, 0).image, images)
    noisy = imfeed.Loader(imfeed.from_arrays(noise(4, 8, 8, 3)), 4, transforms=[T.GaussianNoise()], to="torch")
    np.testing.assert_array_equal(noisy.replace(device="cpu").batch(0, 0).image, noisy.batch(0, 0).image)


def test_targets_follow_deep_pixels_as_they_follow_eight_bits():
    shallow = painted(6, size=(50, 60), scale=1)
    samples = [shallow.sample(at) for at in range(6)]
    values = np.stack([np.tile(sample["image"], 2) for sample in samples]).astype(np.uint16) * 257
    dataset = deep(values).with_fields(
        segmentation=fields.Segmentation([sample["segmentation"] for sample in samples]),
        objects=fields.Objects([sample["objects"] for sample in samples], flip_pairs=[(0, 1)]),
        target=fields.Image(deep(values[..., :2].astype(np.float32), white=65535)),
        preview=fields.Image([sample["image"] for sample in samples]),
    )

    def batch_of(data, fill, *more):
        steps = [T.RandomRotation(40, fill=fill), T.RandomResizedCrop(32, interpolation="nearest"), T.Pad(2, fill)]
        return imfeed.Loader(data, 6, transforms=steps, fields=("image", "segmentation", "objects", *more)).batch(0, 0)

    ours, theirs = batch_of(dataset, 257 * 9, "target", "preview"), batch_of(shallow, 9)
    np.testing.assert_equal(ours[1:3], theirs[1:3])
    for result in (ours.image[..., 3:], ours.target, ours.preview):
        np.testing.assert_allclose(result, theirs.image[..., : result.shape[3]], atol=1e-6)
