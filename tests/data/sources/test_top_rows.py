"""From the second epoch on, a JPEG is decoded only as far as its crop reaches."""

import numpy as np
import pytest
from PIL import Image

import imfeed
from imfeed import transforms as T
from imfeed.io.decoding import decode, jpeg

from image_files import by_pillow, encoded
from support import noise, real, write

UPSIDE_DOWN = Image.Exif()
UPSIDE_DOWN[0x0112] = 3
KINDS = [{"subsampling": 0}, {"subsampling": 1}, {"subsampling": 2}, {"restart_marker_blocks": 3}, {"optimize": True}]
RECIPES = [
    [T.RandomResizedCrop(24)],
    [T.RandomVerticalFlip(), T.RandomCrop(20)],
    [T.RandomCrop(20, padding=60)],
    [T.RandomCrop(20, padding=60, padding_mode="reflect")],
    [T.Resize(40), T.RandomCrop(16)],
    [T.RandomRotation(30), T.RandomCrop(16)],
    [T.Views([T.Crop(0, 0, 8, 8)], [T.RandomResizedCrop(8)])],
]


def photo(seed, **options):
    return encoded(noise(99 + seed, 120, 3, seed=seed), "JPEG", quality=95, **options)


def assert_every_top_is_exact(data, channels=3):
    frame, whole = jpeg.stoppable(data, channels, True), decode(data, channels)
    for rows in (*range(1, 36), len(whole) - 2, len(whole)):
        image = np.zeros_like(whole)
        jpeg.decode_top(data, frame, rows, image)
        np.testing.assert_array_equal(image[:rows], whole[:rows])
        assert not image[rows + 2 :].any()


@pytest.mark.parametrize("options", KINDS)
@pytest.mark.parametrize("channels", [3, 4])
def test_top_rows_are_those_of_the_whole_image(options, channels):
    assert_every_top_is_exact(photo(0, **options), channels)


def test_top_rows_of_real_files_with_any_subsampling():
    files = [path.read_bytes() for path in sorted(real("images/jpeg").glob("*.jp*g"))]
    valid = [data for data in files if (frame := jpeg.stoppable(data, 3, True)) and is_valid(data, frame)]
    assert len(valid) >= 5
    for data in valid:
        assert_every_top_is_exact(data)


def is_valid(data, frame):
    return jpeg.decode_if_valid(data, frame, 3) is not None


@pytest.mark.parametrize("joined", [False, True])
@pytest.mark.parametrize("transforms", RECIPES, ids=str)
def test_batches_equal_those_of_whole_images(tmp_path, monkeypatch, transforms, joined):
    files = [photo(seed, **options) for seed, options in enumerate([*KINDS, {"progressive": True}])]
    files += [encoded(noise(150, 120), "JPEG", quality=95), encoded(noise(90, 90, 3)), photo(7, exif=UPSIDE_DOWN)]
    for number, content in enumerate(files):
        write(tmp_path / f"{number}.jpg", content)
    images = [by_pillow(content) for content in files]
    images[-1] = images[-1][::-1, ::-1]
    decode_top, stopped = jpeg.decode_top, []

    def spoiling_the_rest(data, frame, rows, image):
        decode_top(data, frame, rows, image)
        image[rows:] ^= 0x55
        stopped.append(rows)

    monkeypatch.setattr(jpeg, "decode_top", spoiling_the_rest)
    photos = imfeed.load(tmp_path, "train")
    if joined:  # so that the ids, and with them the draws, are those of the folder
        photos = imfeed.concat([imfeed.concat([photos]), imfeed.load(tmp_path, "train").take(0)])
    ours, whole = (
        imfeed.Loader(dataset, len(files), transforms=transforms, dtype="uint8")
        for dataset in (photos, imfeed.from_sequence([(image, 0) for image in images]))
    )
    for epoch in range(6):
        np.testing.assert_array_equal(ours.batch(epoch, 0).image, whole.batch(epoch, 0).image)
    assert len(stopped) == 5 * (len(KINDS) + 1)


@pytest.mark.parametrize("after_a_valid_epoch", [False, True])
def test_damage_below_the_crop_is_found_in_every_epoch(tmp_path, after_a_valid_epoch):
    content = photo(0)
    write(tmp_path / "a.jpg", content)
    loader = imfeed.Loader(imfeed.load(tmp_path, "train"), transforms=[T.Crop(0, 0, 8, 8)])
    if after_a_valid_epoch:
        list(loader)
    write(tmp_path / "a.jpg", content[:-3000] + b"\xff\xd9" + content[-2998:])
    for _ in range(2):
        with pytest.raises(imfeed.DataError, match=r"a\.jpg cannot be decoded"):
            list(loader)


def test_a_file_that_changes_its_size_is_planned_anew(tmp_path):
    write(tmp_path / "a.jpg", photo(0))
    loader = imfeed.Loader(imfeed.load(tmp_path, "train"), transforms=[T.CenterCrop(9)], dtype="uint8")
    list(loader)
    write(tmp_path / "a.jpg", photo(40))
    for _ in range(2):
        np.testing.assert_array_equal(next(iter(loader)).image[0], by_pillow(photo(40))[65:74, 56:65])
