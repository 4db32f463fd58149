import numpy as np
import pytest

import imfeed
from imfeed import transforms as T

from support import extra, noise

GEOMETRY = [T.RandomCrop((18, 20), padding=3), T.RandomHorizontalFlip(), T.Pad(1, padding_mode="edge")]


def test_it_draws_as_a_loader_does_in_the_epoch_of_that_number():
    images = noise(9, 18, 20, 3)
    loader = imfeed.Loader(imfeed.from_arrays(images), 9, transforms=GEOMETRY, seed=3, dtype="uint8")
    np.testing.assert_array_equal(imfeed.augment(images, GEOMETRY, step=5, seed=3), loader.batch(5, 0).image)


def test_step_seed_and_rank_each_change_the_draws(monkeypatch):
    images = noise(9, 18, 20)
    results = [
        imfeed.augment(images, GEOMETRY, **{"step": 0, **keys}) for keys in ({}, {"step": 1}, {"seed": 1}, {"rank": 1})
    ]
    assert len({result.tobytes() for result in results}) == 4
    assert results[0].shape == (9, 20, 22)
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    np.testing.assert_array_equal(imfeed.augment(images, GEOMETRY, step=0), results[3])


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "float64"])
@pytest.mark.parametrize("planar", [False, True])
def test_arrays_keep_dtype_and_layout_and_are_not_rescaled(dtype, planar):
    images = noise(5, 18, 20, 3)
    expected = imfeed.augment(images, GEOMETRY, step=0)
    axes = (0, 3, 1, 2) if planar else (0, 1, 2, 3)
    given = images.transpose(axes).astype(dtype, order="C")
    result = imfeed.augment(given, GEOMETRY, step=0)
    assert result.dtype == dtype
    np.testing.assert_array_equal(result, expected.transpose(axes))
    np.testing.assert_array_equal(given, images.transpose(axes))


@pytest.mark.parametrize("dtype", ["uint8", "bfloat16", "float16", "float32"])
@pytest.mark.parametrize("memory", ["contiguous_format", "channels_last"])
def test_tensors_keep_dtype_and_memory_format(dtype, memory):
    torch = extra("torch")
    images, memory_format = noise(5, 3, 18, 20), getattr(torch, memory)
    given = torch.from_numpy(images).to(getattr(torch, dtype), memory_format=memory_format)
    result = imfeed.augment(given, GEOMETRY, step=0)
    assert result.dtype == given.dtype
    assert result.is_contiguous(memory_format=memory_format)
    np.testing.assert_array_equal(result.float(), imfeed.augment(images, GEOMETRY, step=0))


def test_floats_are_filled_and_normalised_in_their_own_units():
    result = imfeed.augment(
        np.full((1, 1, 1), 3.0, np.float32), [T.Pad(1, fill=-0.5), T.Normalize(0.5, 0.5)], step=0, layout="NHW"
    )
    assert result[0].tolist() == [[-2, -2, -2], [-2, 5, -2], [-2, -2, -2]]


def test_the_result_is_never_the_input():
    images = noise(2, 4, 4, 3)
    assert not np.shares_memory(imfeed.augment(images, [], step=0), images)
    assert imfeed.augment(images[:0], [T.RandomCrop(2)], step=0).shape == (0, 2, 2, 3)


def test_bad_input():
    with pytest.raises(TypeError, match="step"):
        imfeed.augment(noise(1, 5, 5), [])
    with pytest.raises(TypeError, match="uint8 or floating-point, but are int64"):
        imfeed.augment(noise(1, 5, 5).astype(np.int64), [], step=0)
    with pytest.raises(ValueError, match="1, 3 or 4 channels"):
        imfeed.augment(noise(1, 5, 5, 5), [], step=0)
    with pytest.raises(ValueError, match="detach"):
        imfeed.augment(extra("torch").zeros(1, 3, 5, 5, requires_grad=True), [], step=0)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_floats_on_0_to_255_are_not_multiplied_by_255_again(dtype):
    images, normalize = np.array([[[0, 51, 255, 0, 0]]], dtype), T.Normalize(51, 102, scale=255)
    for transforms in ([normalize], [T.Compose([normalize])], [T.Views([], [T.RandomRoll(), normalize])]):
        with pytest.raises(ValueError, match=r"reach 255\. Divide the images by 255 first"):
            imfeed.augment(images, transforms, step=0)
    for valid in (images / 255, images.astype(np.uint8)):
        np.testing.assert_allclose(imfeed.augment(valid, [normalize], step=0), [[[-0.5, 0, 2, -0.5, -0.5]]], atol=2e-3)
    assert imfeed.augment(images, [T.Normalize(0, 0.5)], step=0).tolist() == [[[0, 102, 510, 0, 0]]]


@pytest.mark.parametrize(("layout", "shape", "axis"), [("HWC", (4, 6, 3), 1), ("CHW", (3, 4, 6), 2), ("HW", (4, 3), 1)])
def test_one_image(layout, shape, axis):
    image, flip = noise(*shape), T.RandomHorizontalFlip(p=1)
    np.testing.assert_array_equal(imfeed.augment(image, [flip], step=0, layout=layout), np.flip(image, axis))
    flipped, plain = imfeed.augment(image, [T.Views([flip], [])], step=0, layout=layout)
    np.testing.assert_array_equal(np.flip(flipped, axis), plain)


@pytest.mark.parametrize("layout", [None, "NHWC"])
def test_what_may_be_one_image_is_not_taken_for_a_batch(layout):
    with pytest.raises(ValueError, match='layout="HWC"'):
        imfeed.augment(noise(4, 6, 3), [], step=0, layout=layout)
    assert imfeed.augment(noise(4, 6, 3), [], step=0, layout="NHW").shape == (4, 6, 3)


def test_what_may_be_one_planar_image_stays_a_batch_with_a_warning():
    with pytest.warns(imfeed.DataWarning, match='layout="CHW"'):
        flipped = imfeed.augment(noise(3, 6, 8), [T.RandomHorizontalFlip()], step=0)
    np.testing.assert_array_equal(
        flipped, imfeed.augment(noise(3, 6, 8), [T.RandomHorizontalFlip()], step=0, layout="NHW")
    )


@pytest.mark.parametrize("bands", [2, 13])
def test_floats_may_have_any_number_of_bands(bands):
    torch, images = extra("torch"), np.random.default_rng(0).normal(0, 500, (2, bands, 8, 10)).astype(np.float32)
    result = imfeed.augment(images, [T.RandomHorizontalFlip(1), T.Resize((4, 5))], step=0, layout="NCHW")
    expected = torch.nn.functional.interpolate(torch.tensor(images).flip(3), (4, 5), mode="bilinear", antialias=True)
    np.testing.assert_allclose(result, expected, atol=1e-3)
