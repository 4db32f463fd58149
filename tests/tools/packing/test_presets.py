import numpy as np
import pytest
from PIL import Image

import imfeed

from support import noise, real


def packed(images, preset, name="out.tfrecords", **options):
    dataset = imfeed.from_sequence([(image, 0) for image in images])
    (file,) = imfeed.pack(dataset, name, preset=preset, overwrite=True, **options)
    return imfeed.load(file, "train").arrays()[0]


def scaled(image, height, width):
    return np.asarray(Image.fromarray(image).resize((width, height), Image.Resampling.BILINEAR))


def assert_close(found, expected):
    assert found.shape == np.shape(expected)
    assert abs(found.astype(int) - expected).max() <= 2


def images(*paths):
    return [np.asarray(Image.open(path).convert("RGB")) for path in paths]


def rulers(count):
    """Faces whose red is the row and whose green is the column."""
    rows, columns = np.mgrid[:218, :178].astype(np.uint8)
    return [np.dstack([rows, columns, rows * 0])] * count


def test_celeba_is_a_fixed_crop_without_a_contrast_stretch():
    faces = [face // 2 + 40 for face in images(*sorted(real("celeba/img_align_celeba").iterdir())[:4])]
    crops = [face[50:178, 25:153] for face in faces]
    np.testing.assert_array_equal(packed(faces, "celeba"), crops)
    assert_close(packed(faces, "celeba", "celeba_64x64.tfrecords"), [scaled(crop, 64, 64) for crop in crops])


@pytest.mark.parametrize(("preset", "side"), [("lsun", 256), ("celeba-hq", 1024)])
def test_whole_images_are_squashed_to_a_square(preset, side):
    images = [noise(90, 70, 3), noise(70, 120, 3)]
    assert_close(packed(images, preset), [scaled(image, side, side) for image in images])
    assert_close(packed(images, preset, size=64), [scaled(image, 64, 64) for image in images])


def test_a_preset_gives_grey_images_three_channels():
    grey = noise(8, 8, 1)
    np.testing.assert_array_equal(packed([grey], "lsun", size=8)[0], np.repeat(grey, 3, axis=2))


def test_panoramas_lose_their_poles():
    rooms = images(real("panorama/room.png"), real("panorama/world.png"))
    assert_close(packed(rooms, "mp3d"), [scaled(room, 384, 768)[64:320] for room in rooms])
    assert_close(packed(rooms, "mp3d", size=64), [scaled(room, 96, 192)[16:80] for room in rooms])


def test_inward_crops_cover_their_ranges_and_follow_the_seed():
    crops = packed(rulers(500), "celeba-syn-inward")
    tops, lefts = crops[:, 0, 0, 0].tolist(), crops[:, 0, 0, 1].tolist()
    assert (set(tops), set(lefts)) == (set(range(25, 76)), set(range(51)))
    np.testing.assert_array_equal(crops[7], rulers(1)[0][tops[7] :, lefts[7] :][:128, :128])
    assert list(zip(tops, lefts, strict=True))[:3] == [(55, 29), (54, 33), (48, 33)]  # the same in every release
    np.testing.assert_array_equal(packed(rulers(9), "celeba-syn-inward"), crops[:9])
    assert (packed(rulers(9), "celeba-syn-inward", seed=1) != crops[:9]).any()


def test_outward_crops_are_narrower_where_they_meet_the_edge():
    corners = packed(rulers(250), "celeba-syn-outward", size=150)[:, 0, 0, :2].tolist()
    assert tuple(map(set, zip(*corners, strict=True))) == (set(range(13, 42)), set(range(24, 38)))
    faces = noise(12, 218, 178, 3)
    crops = [face[top : top + 150, left : left + 150] for face, (top, left) in zip(faces, corners, strict=False)]
    assert min(crop.shape[1] for crop in crops) < 150
    expected = [scaled(crop, 128, 128) for crop in crops]
    assert_close(packed(faces, "celeba-syn-outward"), expected)
    assert_close(packed(crops, "celeba-syn-outward"), expected)


@pytest.mark.parametrize(
    ("preset", "size", "message"),
    [
        ("celeba", (300, 300), "aligned faces"),
        ("celeba", (128, 128), "aligned faces"),
        ("celeba-syn-inward", (128, 129), "aligned faces"),
        ("mp3d", (256, 768), "equirectangular"),
    ],
)
def test_images_that_a_preset_is_not_for_are_refused(preset, size, message):
    with pytest.raises(ValueError, match=f"item 0 of the list: .*{message}.*the image is {size[0]}×{size[1]}"):
        packed([noise(*size, 3)], preset)
