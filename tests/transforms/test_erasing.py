import numpy as np
import pytest

import imfeed
from imfeed import transforms as T

from support import assert_same_distribution, everything, extra, noise


def ours(images, *transforms):
    return imfeed.augment(images, transforms, step=0, layout="NHWC")


def boxes_of(transform, count, height, width):
    """The top, left, height and width of each hole, which must be a rectangle."""
    holes = ours(np.ones((count, height, width, 1), np.uint8), transform)[..., 0] == 0
    rows, columns = holes.any(axis=2), holes.any(axis=1)
    np.testing.assert_array_equal(holes, rows[:, :, None] & columns[:, None])
    return np.stack([rows.argmax(axis=1), columns.argmax(axis=1), rows.sum(axis=1), columns.sum(axis=1)], axis=1)


@pytest.mark.parametrize(("shape", "arguments"), [((32, 40), {}), ((40, 9), {"scale": (0.3, 0.6), "ratio": (0.2, 2)})])
def test_boxes_are_drawn_as_torchvision_draws_them(v2, shape, arguments):
    peer, image = v2.RandomErasing(**arguments), extra("torch").empty(1, *shape)
    drawn = [peer.make_params([image]) for _ in range(3000)]
    expected = np.array([[0 if box["v"] is None else box[name] for name in "ijhw"] for box in drawn])
    for found, theirs in zip(boxes_of(T.RandomErasing(1, **arguments), 3000, *shape).T, expected.T, strict=True):
        assert_same_distribution(found, theirs)


@pytest.mark.parametrize("transform", [T.RandomErasing(1, (0.2, 0.9)), T.RandomResizedCrop(9, (0.8, 1), (0.2, 5))])
def test_a_box_does_not_depend_on_how_many_are_drawn_together(transform):
    images = noise(600, 12, 20, 1)
    np.testing.assert_array_equal(ours(images, transform)[:200], ours(images[:200], transform))


def test_cutout_is_centred_on_any_pixel_and_cut_off_at_the_edges():
    boxes, counts = np.unique(boxes_of(T.Cutout((4, 3)), 8400, 6, 7), axis=0, return_counts=True)
    rows, columns = (
        {(max(at - half, 0), min(at - half + size, side) - max(at - half, 0)) for at in range(side)}
        for side, size, half in ((6, 4, 2), (7, 3, 1))
    )
    assert {((top, height), (left, width)) for top, left, height, width in boxes.tolist()} == {
        (y, x) for y in rows for x in columns
    }
    assert np.abs(counts - 200).max() < 55


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_the_value_is_a_level_before_normalize_and_normalised_after(layout, dtype):
    data, normalize = imfeed.from_arrays(np.full((5, 20, 20, 3), 51, np.uint8)), T.Normalize(0.5, 0.25)

    def colours(*transforms):
        images = everything(imfeed.Loader(data, 5, transforms=transforms, layout=layout, dtype=dtype))
        return np.unique(np.moveaxis(images, layout.index("C"), 3).reshape(-1, 3), axis=0)

    np.testing.assert_allclose(
        colours(T.RandomErasing(1, value=(255, 0, 255)), normalize), [[-1.2] * 3, [2, -2, 2]], 1e-3
    )
    np.testing.assert_allclose(
        colours(normalize, T.RandomErasing(1, value=(0.5, 0, 3))), [[-1.2] * 3, [0.5, 0, 3]], 1e-3
    )


def test_noise_is_standard_normal_after_normalize_and_uniform_before():
    images, cutout = np.zeros((30, 20, 20, 3), np.uint8), T.Cutout(99, fill="random")
    rng, normal = np.random.default_rng(0), ours(images, T.Normalize(0.5, 0.1), cutout)
    assert_same_distribution(normal.ravel(), rng.normal(size=normal.size))
    assert_same_distribution(ours(images, cutout).ravel(), rng.integers(0, 256, images.size))
    for axis in range(4):
        assert abs(np.mean(normal * np.roll(normal, 1, axis))) < 0.03


def test_a_hole_moves_with_the_image():
    images, erasing = noise(8, 9, 12, 3), T.RandomErasing(1, value="random")
    np.testing.assert_array_equal(ours(images, erasing, T.RandomHorizontalFlip(1)), ours(images, erasing)[:, :, ::-1])
