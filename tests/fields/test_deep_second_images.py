import numpy as np
import pytest

import imfeed
from imfeed import fields

from support import write
from tiffs import tiff_of, values

TILES = np.stack([values(6, 8, 5, "uint16", seed) for seed in range(3)])
DARK = TILES % 200  # they would pass for 8-bit pixels


def deep(**options):
    return imfeed.from_arrays(TILES, bit_depth="native", layout="NHWC", **options)


def targets(data):
    return imfeed.Loader(data, 3, shuffle=False, layout="NHWC", fields=["target"]).batch(0, 0)[0]


@pytest.mark.parametrize("held", [DARK, list(DARK), DARK.transpose(0, 3, 1, 2), list(DARK.transpose(0, 3, 1, 2))])
def test_arrays_share_the_options_of_deep_images(held):
    data = deep(white=4095, bands=[4, 0, 1]).with_fields(target=fields.Image(held))
    for each in (data, data.cache()):
        np.testing.assert_allclose(targets(each), DARK[..., [4, 0, 1]] / 4095, rtol=1e-6)


def test_arrays_of_another_type_keep_their_own_white_and_bands():
    heights = DARK[..., 0].astype(np.float32) - 50
    heights[0, 0, 0] = np.nan
    data = deep(white=4095, bands=[4], nan=-1).with_fields(target=fields.Image(heights))
    np.testing.assert_allclose(targets(data)[..., 0], np.nan_to_num(heights, nan=-1))


def test_8_bit_arrays_share_the_order_of_channels():
    photos = DARK[..., :3].astype(np.uint8)
    data = imfeed.from_arrays(photos, bands=[2, 1, 0]).with_fields(target=fields.Image(photos))
    np.testing.assert_array_equal(data.sample(1)["target"], photos[1, ..., ::-1])


def test_second_images_share_a_packed_white(tmp_path):
    imfeed.pack(deep(white=4095), tmp_path / "tiles.tfrecords")
    data = imfeed.load(tmp_path / "tiles.tfrecords", "train").with_fields(target=fields.Image(DARK))
    np.testing.assert_allclose(targets(data), DARK / 4095, rtol=1e-6)


def test_deep_files_take_a_mean_above_one(tmp_path):
    heights = DARK[..., :1].astype(np.float32)
    files = [write(tmp_path / f"{at}.tif", tiff_of(each)) for at, each in enumerate(heights)]
    data = deep().with_fields(target=fields.Image(files, normalize=(100, 50)))
    np.testing.assert_allclose(targets(data), (heights - 100) / 50, atol=1e-5)


def test_a_table_does_not_take_dark_second_images_for_8_bit():
    table = {"image": list(TILES[..., :3]), "target_image": list(DARK[..., :3])}
    with pytest.warns(imfeed.DataWarning, match="left out: 'target_image'"):
        assert list(imfeed.from_table(table, bit_depth="native").fields) == ["image"]
