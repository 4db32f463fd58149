"""The audit of 16-bit, float and many-band images."""

import base64
import io
import re

import numpy as np
import pytest
from PIL import Image

import imfeed
from imfeed import transforms as T

from image_files import scenery

PHOTOS = scenery(120)


def tiles(dtype="uint16", channels=13, count=20):
    """Levels on 1000..2020, which would all be black in 8 bits."""
    planes = np.concatenate([PHOTOS[start::6][:count] for start in range(5)], axis=3)
    return (planes[..., :channels] * 4.0 + 1000).astype(dtype)


def deep(values, white=4095, **options):
    return imfeed.from_arrays(values, bit_depth="native", layout="NHWC", white=white, **options)


def found(report):
    return [(finding.kind, finding.split, finding.positions.tolist()) for finding in report.findings]


@pytest.mark.parametrize(("dtype", "channels"), [("uint16", 13), ("int16", 1), ("float32", 3), ("uint16", 2)])
def test_exact_mirrored_rescaled_and_enlarged_copies_leak_and_other_images_do_not(dtype, channels):
    images = tiles(dtype, channels)
    assert found(imfeed.check({"train": deep(images[:14]), "test": deep(images[14:])})) == []
    test = np.stack(
        [images[14], images[3], images[5, :, ::-1], images[15], images[7] + (images[8] % 3), images[9] * 2 - 500]
    )
    report = imfeed.check({"train": deep(images[:14]), "test": deep(test)})
    assert found(report) == [("leak", "test", [1, 2, 4, 5])]
    assert report.findings[0].twins.tolist() == [3, 5, 7, 9]
    larger = images[[16, 2]].repeat(6, 1).repeat(6, 2)
    assert imfeed.check({"train": deep(images[:14]), "test": deep(larger)}).leaks["test"].tolist() == [1]


@pytest.mark.parametrize("channels", [3, 13])
def test_images_that_differ_in_one_band_are_no_duplicates(channels):
    images = tiles(channels=channels, count=3)
    images[1, ..., :-1] = images[0, ..., :-1]
    assert found(imfeed.check(deep(images))) == []


def test_blank_means_that_no_band_varies_at_all():
    images = tiles("float32", 5, 4) / 1e6
    images[1] = images[2] = np.arange(5) / 1e3
    images[2, 3, 3, 4] += 1e-6
    assert [each for each in found(imfeed.check(deep(images, 0.004))) if each[0] == "blank"] == [
        ("blank", "train", [1])
    ]


def test_nan_is_an_error_of_its_sample_unless_it_is_given_a_value():
    images = tiles("float32", 5, 6)
    images[2, 4, 4, 3], images[4, 0, 0, 0] = np.nan, np.inf
    report = imfeed.check(deep(images))
    assert found(report) == [("unreadable", "train", [2, 4])]
    assert "NaN" in report.findings[0].message
    assert found(imfeed.check(deep(images, nan=1000))) == []


def test_a_band_that_never_changes_is_named():
    images = tiles()
    images[..., 10] = 7
    (finding,) = imfeed.check(deep(images)).findings
    assert (finding.kind, finding.message.split(".")[0]) == ("constant_band", "In every image, band 10 is always 7")


@pytest.mark.parametrize(
    ("dtype", "white", "is_odd"),
    [("uint16", None, True), ("uint16", 10_000, False), ("float32", None, True), ("float32", 1, False)],
)
def test_a_white_far_from_the_levels_is_reported(dtype, white, is_odd):
    assert found(imfeed.check(deep(tiles(dtype), white))) == [("odd_white", "train", [])] * is_odd


def test_splits_on_different_scales_are_reported():
    train, test = tiles()[:10], tiles()[10:]
    assert found(imfeed.check({"train": deep(train), "test": deep(test, 10_000)})) == [("odd_white", "test", [])]
    for high, expected in ((2000, []), (2100, [("normalization", "test", [])])):
        loaders = {
            "train": imfeed.Loader(deep(train), transforms=[T.IntensityWindow(1000, 2000), T.GaussianNoise()]),
            "test": imfeed.Loader(deep(test), transforms=[T.IntensityWindow(1000, high)]),
        }
        assert found(imfeed.check(loaders)) == expected


def test_the_page_shows_them_stretched():
    images = tiles()
    page = imfeed.check({"train": deep(images), "test": deep(images[4:5])}).to_html()
    embedded = re.findall(r"base64,([^\"]+)", page)
    assert len(embedded) == 2
    shown = np.asarray(Image.open(io.BytesIO(base64.b64decode(embedded[0]))))
    for colour, band in enumerate((3, 2, 1)):
        assert np.ptp(shown[..., colour]) > 220
        assert np.corrcoef(shown[..., colour].ravel(), images[4, ..., band].ravel())[0, 1] > 0.99


def test_large_planar_images_and_chosen_bands_equal_their_interleaved_copies():
    images = tiles(count=4).repeat(5, 1).repeat(5, 2)
    planar = np.ascontiguousarray(images.transpose(0, 3, 1, 2))
    train = imfeed.from_arrays(planar, bit_depth="native", layout="NCHW", white=4095, bands=range(12, 0, -2))
    report = imfeed.check({"train": train, "test": deep(images[2:3, ..., 12:0:-2].copy())})
    assert found(report) == [("leak", "test", [0])]
    assert report.to_dict()["findings"][0]["samples"][0]["exact"]
