"""Pixels against torchvision and Pillow. Draws are read back from images that show their own coordinates."""

import numpy as np
import pytest
from PIL import Image

import imfeed
from imfeed import transforms as T

from support import extra, noise, real


def ours(images, *transforms):
    return imfeed.augment(images, transforms, step=0, layout="NHWC")


def theirs(images, function):
    return function(extra("torch").from_numpy(images).permute(0, 3, 1, 2)).permute(0, 2, 3, 1).numpy()


def coordinates(count, height, width):
    """Each pixel holds its row and its column."""
    rows, columns = np.mgrid[:height, :width].astype(np.uint8)
    return np.tile(np.stack([rows, columns, rows], axis=-1), (count, 1, 1, 1))


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric"])
@pytest.mark.parametrize("padding", [3, (1, 5), (0, 2, 7, 4)])
def test_pad(v2, channels, mode, padding):
    images, fill = noise(2, 11, 23, channels), (9, 80, 200, 255)[:channels] if mode == "constant" else 0
    np.testing.assert_array_equal(ours(images, T.Pad(padding, fill, mode)), theirs(images, v2.Pad(padding, fill, mode)))


def test_center_crop_at_every_parity(v2):
    images = noise(1, 10, 13, 3)
    for size in ((height, width) for height in range(5, 15) for width in range(8, 18)):
        np.testing.assert_array_equal(ours(images, T.CenterCrop(size)), theirs(images, v2.CenterCrop(size)), str(size))


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect"])
def test_random_crop_and_flips_are_torchvisions_at_some_parameters(v2, mode):
    images, f = noise(40, 12, 20, 3), v2.functional
    transforms = T.RandomCrop((12, 20), 2, padding_mode=mode), T.RandomHorizontalFlip(), T.RandomVerticalFlip()
    padded = theirs(images, v2.Pad(2, padding_mode=mode))
    crops = [theirs(padded, lambda x, at=at: f.crop(x, *divmod(at, 5), 12, 20)) for at in range(25)]
    crops += [theirs(crop, f.horizontal_flip) for crop in crops]
    crops += [theirs(crop, f.vertical_flip) for crop in crops]
    matches = (np.stack(crops) == ours(images, *transforms)).all(axis=(2, 3, 4))
    assert (matches.sum(axis=0) == 1).all()
    assert len(set(matches.argmax(axis=0))) > 20


def test_pad_if_needed_adds_the_shortfall_on_both_sides():
    result = ours(np.full((300, 4, 9, 1), 255, np.uint8), T.RandomCrop((7, 9), pad_if_needed=True))
    assert (result.sum(axis=(1, 2, 3)) == 4 * 9 * 255).all()
    assert set(result[:, :, 0, 0].argmax(axis=1)) == {0, 1, 2, 3}


def test_normalize(v2):
    images, parameters = noise(2, 9, 9, 3), ((0.49, 0.48, 0.45), (0.25, 0.24, 0.26))
    expected = theirs(images, lambda x: v2.Normalize(*parameters)(x / 255))
    np.testing.assert_allclose(ours(images, T.Normalize(*parameters)), expected, atol=1e-6)
    np.testing.assert_allclose(ours(images, T.Normalize(*np.multiply(parameters, 255), scale=255)), expected, atol=1e-6)


def test_half_and_half_gives_exactly_minus_one_to_one():
    assert ours(np.uint8([[[[0], [255]]]]), T.Normalize(0.5, 0.5)).ravel().tolist() == [-1, 1]


def test_padding_is_black_before_normalize_and_the_mean_colour_after():
    images, normalize = noise(1, 4, 4, 3), T.Normalize((0.2, 0.4, 0.6), 0.5)
    np.testing.assert_allclose(ours(images, T.Pad(1), normalize)[0, 0, 0], [-0.4, -0.8, -1.2], atol=1e-6)
    assert ours(images, normalize, T.Pad(1))[0, 0, 0].tolist() == [0, 0, 0]


def test_crop(v2):
    images = noise(2, 30, 40, 3)
    np.testing.assert_array_equal(
        ours(images, T.Crop(3, 5, 20, 17)), theirs(images, lambda x: v2.functional.crop(x, 3, 5, 20, 17))
    )


@pytest.mark.parametrize("channels", [1, 3])
def test_grayscale(v2, channels):
    images = noise(2, 9, 30, 3)
    np.testing.assert_array_equal(
        ours(images, T.Grayscale(channels))[0, ..., -1], Image.fromarray(images[0]).convert("L")
    )
    np.testing.assert_allclose(ours(images, T.Grayscale(channels)), theirs(images, v2.Grayscale(channels)), atol=1)
    np.testing.assert_array_equal(ours(images[..., :1], T.Grayscale(channels)), images[..., [0] * channels])


def test_roll_is_a_shift_to_the_left_uniform_over_the_width():
    images = coordinates(4000, 2, 20)
    result = ours(images, T.RandomRoll())
    shifts = result[:, 0, 0, 1].astype(int)
    np.testing.assert_array_equal(result, [np.roll(images[0], -shift, axis=1) for shift in shifts])
    assert np.abs(np.bincount(shifts, minlength=20) - 200).max() < 60


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic", "nearest"])
def test_resize_is_within_two_levels_of_pillow_on_the_harshest_images(interpolation):
    rng = np.random.default_rng(0)
    for _ in range(120):
        height, width, *size = rng.integers(2, 130, 4).tolist()
        image = rng.integers(0, 2, (height, width, rng.choice([1, 3])), np.uint8) * 255
        pillow = Image.fromarray(image[..., 0] if image.shape[2] == 1 else image)
        expected = np.atleast_3d(pillow.resize(size[::-1], Image.Resampling[interpolation.upper()]))
        np.testing.assert_allclose(ours(image[None], T.Resize(size, interpolation))[0], expected, atol=2, rtol=0)


@pytest.mark.parametrize("interpolation", ["BILINEAR", "BICUBIC"])
def test_the_evaluation_recipe_on_real_photos(v2, interpolation):
    mode = v2.InterpolationMode[interpolation]
    for path in sorted(real("photos").glob("*/*"))[::12]:
        with Image.open(path) as file:
            photo = file.convert("RGB")
        expected = v2.Compose([v2.Resize(256, mode), v2.CenterCrop(224)])(photo)
        np.testing.assert_allclose(
            ours(np.asarray(photo)[None], T.Resize(256, mode), T.CenterCrop(224))[0], expected, atol=2, rtol=0
        )


@pytest.mark.parametrize(
    "arguments", [{"size": 10}, {"size": [10]}, {"size": 10, "max_size": 15}, {"size": None, "max_size": 20}]
)
@pytest.mark.parametrize("shape", [(31, 13), (13, 17), (12, 12)])
def test_resize_keeps_the_aspect_ratio_as_torchvision_does(v2, arguments, shape):
    images = noise(1, *shape, 3)
    assert ours(images, T.Resize(**arguments)).shape == theirs(images, v2.Resize(**arguments)).shape


def test_resize_antialiases_unless_told_not_to(v2):
    images = np.zeros((1, 64, 64, 1), np.uint8)
    images[:, :, ::4] = 255
    assert ours(images, T.Resize(8)).mean() / 255 == pytest.approx(0.25, abs=0.01)
    np.testing.assert_allclose(
        ours(images, T.Resize(8, antialias=False)), theirs(images, v2.Resize(8, antialias=False)), atol=1
    )


def test_resize_after_normalize_is_torchvisions_on_floats(v2):
    images = noise(2, 30, 41, 3)
    expected = theirs(images, lambda x: v2.Resize((17, 50), v2.InterpolationMode.BICUBIC)(x / 127.5 - 1))
    np.testing.assert_allclose(ours(images, T.Normalize(0.5, 0.5), T.Resize((17, 50), "bicubic")), expected, atol=1e-4)


def boxes_of(transform, count, height, width):
    """Top, left, height and width. Enlarged by nearest neighbours, a crop still shows its first and last pixels."""
    result = ours(coordinates(count, height, width), transform).astype(int)
    return np.hstack([result[:, 0, 0, :2], result[:, -1, -1, :2] - result[:, 0, 0, :2] + 1])


@pytest.mark.parametrize("shape", [(40, 60), (64, 9)])
def test_random_resized_crop_draws_boxes_as_torchvision_does(v2, shape):
    torch = extra("torch")
    torch.manual_seed(0)
    peer, image = v2.RandomResizedCrop(64), torch.empty(3, *shape)
    expected = np.array([list(peer.make_params([image]).values()) for _ in range(3000)])
    found = boxes_of(T.RandomResizedCrop(64, interpolation="nearest"), 3000, *shape)
    for column in range(4):
        shares = [np.cumsum(np.bincount(boxes[:, column], minlength=65)) / 3000 for boxes in (found, expected)]
        assert np.abs(shares[0] - shares[1]).max() < 0.05


def test_random_resized_crop_is_pillows_crop_and_resize():
    images = noise(20, 50, 60, 3)
    result = ours(images, T.RandomResizedCrop((24, 30)))
    boxes = boxes_of(T.RandomResizedCrop(64, interpolation="nearest"), 20, 50, 60)
    for image, ours_, (top, left, height, width) in zip(images, result, boxes, strict=True):
        expected = Image.fromarray(image[top : top + height, left : left + width]).resize(
            (30, 24), Image.Resampling.BILINEAR
        )
        np.testing.assert_allclose(ours_, expected, atol=2, rtol=0)


@pytest.mark.parametrize(("angle", "zoom", "shear"), [(23, 1, 0), (-100, 1.3, 11), (0, 0.6, -17)])
def test_a_bicubic_warp_is_torchvisions_on_pillow_images(v2, angle, zoom, shear):
    with Image.open(min(real("photos").glob("*/*"))) as file:
        photo, fill = file.convert("RGB").resize((91, 70)), (124, 116, 104)
    arguments = (angle, angle), None, (zoom, zoom), (shear, shear), v2.InterpolationMode.BICUBIC, fill
    found = ours(np.asarray(photo)[None], T.RandomAffine(*arguments))[0]
    np.testing.assert_allclose(found, v2.RandomAffine(*arguments)(photo), atol=2, rtol=0)
