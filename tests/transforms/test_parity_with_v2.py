"""Signatures against torchvision v2's, and the transforms that take a reference of their own to check."""

import inspect
import re
from collections import Counter

import numpy as np
import pytest
from PIL import Image

import imfeed
from imfeed import transforms as T

from image_files import scenery
from manual import prose_of
from painted import FIELDS, delivered, hull, painted
from support import extra, noise


def ours(images, *transforms):
    return imfeed.augment(images, transforms, step=0, layout="NHWC")


def theirs(images, function):
    return function(extra("torch").from_numpy(images).permute(0, 3, 1, 2)).permute(0, 2, 3, 1).numpy()


def arguments(kind):
    """Each one's name, and its default. The place of one that can be given by place is its key's first part."""
    found = inspect.signature(kind).parameters.values()
    return {
        (None if each.kind is each.KEYWORD_ONLY else at, each.name): getattr(each.default, "value", each.default)
        for at, each in enumerate(found)
    }


def test_every_signature_is_torchvisions_or_the_manual_says_how_it_differs(v2):
    kinds = {name: kind for name, kind in vars(v2).items() if isinstance(kind, type) and issubclass(kind, v2.Transform)}
    del kinds["Transform"]
    text = prose_of("torchvision")
    left_out, differing = (text.split(f"# {title}\n")[1].split("\n#")[0] for title in ("Left out", "Other arguments"))
    first_cells = " ".join(re.findall(r"^\|([^|]*)", left_out, re.MULTILINE))
    assert set(re.findall(r"`(\w+)`", first_cells)) == kinds.keys() - set(T.__all__)
    differences = 0
    for name in kinds.keys() & set(T.__all__):
        rows = " ".join(line for line in differing.splitlines() if f"`{name}`" in line)
        for (_, argument), _ in arguments(kinds[name]).items() ^ arguments(getattr(T, name)).items():
            assert f"`{argument}`" in rows, (name, argument)
            differences += 1
    assert 0 < differences < 25


def test_lanczos_is_pillows():
    rng = np.random.default_rng(0)
    for _ in range(60):
        height, width, *size = rng.integers(1, 130, 4).tolist()
        image = rng.integers(0, 2, (height, width, 3), np.uint8) * 255
        expected = Image.fromarray(image).resize(size[::-1], Image.Resampling.LANCZOS)
        np.testing.assert_array_equal(ours(image[None], T.Resize(size, Image.Resampling.LANCZOS))[0], expected)


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric"])
@pytest.mark.parametrize("padding", [-3, (-1, 4), (2, -2, -7, 4)])
def test_negative_padding_cuts(v2, mode, padding):
    images = noise(2, 11, 23, 3)
    np.testing.assert_array_equal(ours(images, T.Pad(padding, None, mode)), theirs(images, v2.Pad(padding, None, mode)))


def test_padding_that_leaves_nothing_is_refused():
    with pytest.raises(ValueError, match="would cut off everything: the image is 6×23"):
        ours(noise(2, 6, 23, 3), T.Pad(-3))


def test_a_dict_fills_images_and_masks_as_in_torchvision(v2):
    kinds, data = extra("torchvision.tv_tensors"), painted(1, size=(40, 50))
    image, mask = data[0][0], data.sample(0)["segmentation"]
    for fill in ({kinds.Image: (9, 8, 7), kinds.Mask: 3}, {kinds.Image: 200, "others": 0}, {"others": 2}):
        expected = v2.Pad(3, dict(fill))(kinds.Image(image.transpose(2, 0, 1).copy()), kinds.Mask(np.array(mask)))
        (sample,) = delivered(data, [T.Pad(3, fill)])
        np.testing.assert_array_equal(sample["image"], expected[0].permute(1, 2, 0))
        np.testing.assert_array_equal(sample["segmentation"], expected[1])
        assert sample["depth"][0, 0] == sample["objects"]["masks"][:, 0, 0].sum() == 0
    (sample,) = delivered(data, [T.RandomRotation((45, 45), fill={"image": 5, "mask": -100})])
    assert (sample["image"][0, 0, 0], sample["segmentation"][0, 0]) == (5, -100)
    assert next(delivered(data, [T.Pad(1, {"image": 5})]))["segmentation"][0, 0] == 255
    with pytest.raises(ValueError, match=r"filled with 0 by Pad.* and 255 by RandomRotation"):
        imfeed.Loader(data, fields=FIELDS, transforms=[T.Pad(1, {"mask": 0}), T.RandomRotation(9)])


def perspectives(images, transform):
    data = imfeed.from_arrays(images)
    return imfeed.Loader(data, len(data), transforms=[transform], fields=("image", "geometry"), dtype="uint8").batch(
        0, 0
    )


def corners_of(matrices, height, width):
    moved = matrices @ np.array([[0, width - 1, width - 1, 0], [0, 0, height - 1, height - 1], [1, 1, 1, 1]])
    return np.rint(moved[:, :2] / moved[:, 2:]).astype(int).transpose(0, 2, 1)


@pytest.mark.parametrize("interpolation", ["nearest", "bilinear", "bicubic"])
@pytest.mark.parametrize("fill", [None, [9, 200, 70]])
def test_a_perspective_is_torchvisions_at_the_same_corners(v2, interpolation, fill):
    images, mode = scenery(6, 70)[:, :51], v2.InterpolationMode(interpolation)
    found, matrices = perspectives(images, T.RandomPerspective(0.6, 1, interpolation, fill))
    for image, result, corners in zip(images, found, corners_of(matrices, 51, 70).tolist(), strict=True):

        def moved(image, corners=corners):
            return v2.functional.perspective(image, [[0, 0], [69, 0], [69, 50], [0, 50]], corners, mode, fill)

        expected = moved(Image.fromarray(image)) if interpolation == "bicubic" else theirs(image[None], moved)[0]
        assert (np.abs(result.astype(int) - expected) > 2).mean() < 0.01 * (interpolation != "bilinear") + 1e-9


def test_each_corner_of_a_perspective_is_uniform_over_torchvisions_range():
    matrices = perspectives(noise(4000, 21, 30, 1), T.RandomPerspective(p=0.8)).geometry
    inwards = np.abs(corners_of(matrices, 21, 30) - corners_of(np.eye(3)[None], 21, 30)).reshape(-1, 8)
    inwards = inwards[inwards.any(axis=1)]
    assert len(inwards) == pytest.approx(3200, abs=100)
    for values, choices in zip(inwards.T, (8, 6) * 4, strict=True):
        np.testing.assert_allclose(np.bincount(values) / len(values), [1 / choices] * choices, atol=0.025)
    assert np.abs(np.corrcoef(inwards.T) - np.eye(8)).max() < 0.07


@pytest.mark.parametrize("size", [(1, 1), (2, 9), (3, 3), (40, 60)])
def test_no_perspective_folds_an_image_over(size):
    matrices = perspectives(noise(2000, *size, 1), T.RandomPerspective(1, 1)).geometry
    assert (matrices[:, 2] @ np.array([[0, 0, size[1], size[1]], [0, size[0], 0, size[0]], [1] * 4]) > 0).all()
    assert (np.linalg.det(matrices) > 0).all()
    if size == (40, 60):
        assert 0 < (matrices == np.eye(3)).all(axis=(1, 2)).mean() < 0.2


@pytest.mark.parametrize(
    ("channels", "dtype", "orders"), [(1, "uint8", 1), (3, "uint8", 6), (4, "uint8", 6), (4, "uint16", 24)]
)
def test_every_order_of_the_channels_is_equally_likely(channels, dtype, orders):
    images = np.tile(np.arange(channels, dtype=dtype) * (np.iinfo(dtype).max // 3), (2400, 2, 2, 1))
    data = imfeed.from_arrays(images, layout="NHWC", **{"bit_depth": "native"} if dtype == "uint16" else {})
    found = imfeed.Loader(data, 2400, transforms=[T.RandomChannelPermutation()]).batch(0, 0).image
    counts = Counter(map(tuple, np.rint(found[:, 1, 1] * 3).tolist()))
    assert {tuple(sorted(order)) for order in counts} == {tuple(range(channels))}
    np.testing.assert_allclose(list(counts.values()), [2400 / orders] * orders, atol=4 * (2400 / orders) ** 0.5)


@pytest.mark.parametrize(("name", "further"), [("FiveCrop", ()), ("TenCrop", ()), ("TenCrop", (True,))])
def test_five_and_ten_crops(v2, name, further):
    images = noise(2, 12, 15, 3)
    expected = getattr(v2, name)((7, 8), *further)(extra("torch").from_numpy(images).permute(0, 3, 1, 2))
    found = ours(images, getattr(T, name)((7, 8), *further))
    np.testing.assert_array_equal(found, np.stack(expected).transpose(0, 1, 3, 4, 2))
    with pytest.raises(ValueError, match=rf"{name}\(size=13.* is larger than the image"):
        ours(images, getattr(T, name)(13, *further))


@pytest.mark.parametrize("vertical", [False, True])
@pytest.mark.parametrize("is_from_files", [False, True])
def test_a_loader_makes_ten_crops_though_nothing_is_drawn(v2, tmp_path, is_from_files, vertical):
    images = [Image.fromarray(each) for each in noise(3, 12, 15, 3)]
    for number, image in enumerate(images):
        image.save(tmp_path / f"{number}.png")
    data = imfeed.load(tmp_path, "train") if is_from_files else imfeed.from_arrays(np.stack(images))
    for before, after in (([], []), ([v2.Resize(20), v2.Pad(2, 9)], []), ([], [v2.Pad((1, 2, 3, 4)), v2.Resize(5)])):
        crops = v2.TenCrop((7, 8), vertical)
        loader = imfeed.Loader(data, 3, transforms=[*before, crops, *after], fields=("image",), dtype="uint8")
        expected = np.array(list(map(v2.Compose([*before, crops, *after]), images)))
        np.testing.assert_array_equal(next(iter(loader)).image, expected.swapaxes(0, 1))


def test_targets_follow_each_of_ten_crops():
    loader = imfeed.Loader(painted(4), 4, transforms=[T.TenCrop(30)], fields=(*FIELDS, "target"), dtype="uint8")
    batch = loader.batch(0, 0)
    images = np.array(batch.image)
    assert images.shape == (10, 4, 30, 30, 3)
    np.testing.assert_array_equal(batch.segmentation, images[..., 0])
    np.testing.assert_array_equal(np.array(batch.target)[:, :, ::2, ::2], images)
    for image, objects in zip(
        images.reshape(40, 30, 30, 3), (each for view in batch.objects for each in view), strict=True
    ):
        assert objects["boxes"].tolist() == [hull(image[..., 0] == label + 1) for label in objects["labels"]]
    assert loader.show().width > 0
    assert "random_evaluation" not in [each.kind for each in imfeed.check({"valid": loader}).findings]
