"""Copies that are shifted, cropped, recoloured or overprinted, and look-alikes that are none."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont, ImageOps

import imfeed
from imfeed.tools.audit.thumbnails import INNER, aligned, thumbnails

from support import noise, real

CIFAR = "cifar/cifar-10-python-subset.tar.gz"


def landscape(height, width, seed=0, channels=3):
    """Shapes of 12 pixels with detail of 4."""
    layers = (noise(height // step + 1, width // step + 1, channels, seed=2 * seed + step) for step in (12, 5))
    return sum(np.dstack([resized(band, height, width) // 2 for band in np.moveaxis(each, 2, 0)]) for each in layers)


def resized(image, height, width, box=None):
    return np.asarray(Image.fromarray(image).resize((width, height), Image.Resampling.BICUBIC, box))


def overprinted(image):
    ImageDraw.Draw(marked := Image.fromarray(image)).text((4, 48), "imfeed", "white")
    return np.asarray(marked)


def check(**splits):
    return imfeed.check({name: imfeed.from_sequence(list(images)) for name, images in splits.items()})


SCENES = [landscape(64, 64, seed) for seed in range(0, 120, 4)]
ALTERATIONS = {
    "shifted": lambda image: np.pad(image, [(5, 0), (0, 4), (0, 0)])[:64, 4:],
    "cropped to a corner": lambda image: image[19:, :45],
    "cropped to a strip and mirrored": lambda image: image[:, 56:8:-1],
    "framed": lambda image: np.pad(image, [(6, 6), (6, 6), (0, 0)], constant_values=255),
    "recoloured": lambda image: (255 * (image / 255) ** [0.6, 1, 1.5]).astype(np.uint8),
    "overprinted": overprinted,
}


@pytest.mark.parametrize("alter", ALTERATIONS.values(), ids=ALTERATIONS)
def test_an_altered_copy_leaks_whichever_side_holds_it(alter):
    copies = [alter(image) for image in SCENES[:4]] + SCENES[25:]
    for report in (check(train=SCENES[:25], test=copies), check(train=copies, test=SCENES[:25])):
        (leak,) = (finding for finding in report.findings if finding.kind == "leak")
        assert leak.positions.tolist() == leak.twins.tolist() == [0, 1, 2, 3]
        assert "certain" not in leak.certainty
        assert report.groups["test"][:4].tolist() == [0, 1, 2, 3]


def test_alignment_recovers_the_window_of_a_crop():
    image = landscape(96, 96, channels=1)[..., 0]
    planes = np.concatenate([thumbnails(each[np.newaxis].astype(np.float32)) for each in (image, image[12:84, 6:90])])
    truth = np.array([12 + 72 * INNER, 6 + 84 * INNER]) / 96
    windows, scores = aligned(planes, np.array([[0, 1], [0, 1]]), np.array([False, True]), [truth + 0.02] * 2)
    np.testing.assert_allclose(windows[0], truth, atol=0.004)
    assert scores[0] > 0.9 > 0.4 > scores[1]


def test_each_pair_says_how_sure_it_is():
    image = SCENES[0]
    half_replaced = SCENES[2].copy()
    half_replaced[:12] = SCENES[29][:12]
    report = check(train=SCENES[:20], test=[image, image ^ 1, SCENES[1][4:, 4:], half_replaced])
    leak = report.to_dict()["findings"][0]
    assert [sample["certainty"] for sample in leak["samples"]] == ["certain", "certain", "probable", "possible"]
    assert leak["message"].endswith("(1 exact, 3 near). 2 are certain, 1 is probable, 1 is possible.")
    assert "Near duplicates (possible)" in report.to_html()


def test_several_copies_of_one_image_do_not_hide_each_other():
    crops = [SCENES[0][top : top + 56, left : left + 56] for top in (0, 4, 8) for left in (0, 4, 8)]
    assert check(train=SCENES, test=crops).leaks["test"].tolist() == list(range(9))


def test_images_of_one_template_are_no_duplicates():
    forms = np.tile(SCENES[0], (60, 1, 1, 1))
    forms[:, 24:40, 24:40] = np.stack([landscape(16, 16, seed) for seed in range(60)])
    assert check(train=[*forms[:50], *SCENES[1:]], test=forms[50:]).ok


def test_a_chain_of_overlapping_crops_makes_no_giant_group():
    panorama = landscape(64, 64 + 6 * 150)
    frames = [panorama[:, left : left + 64] for left in range(0, 6 * 150, 6)]
    assert np.bincount(check(train=frames).groups["train"]).max() <= 2
    assert check(train=frames[:10]).groups["train"].tolist() == [0] * 10


def test_a_crop_of_deep_bands_is_found_unless_a_band_shows_something_else():
    tiles = np.stack([landscape(64, 64, seed, channels=6) for seed in range(0, 40, 4)]).astype(np.uint16) * 9 + 500
    tiles[..., 2] = 700
    crops = tiles[:3, 6:60, :9:-1].copy()
    crops[1, ..., 0] = tiles[9, :54, :54, 0].T
    data = {"train": tiles, "test": crops}
    report = imfeed.check(
        {name: imfeed.from_arrays(each, bit_depth="native", layout="NHWC") for name, each in data.items()}
    )
    assert report.leaks["test"].tolist() == [0, 2]


@pytest.mark.parametrize("has_labels", [False, True])
def test_the_real_near_duplicates_of_cifar_are_found(has_labels):
    data = imfeed.load(real(CIFAR))
    with np.load(real("other/cifar10-near-duplicates.npz")) as pairs:
        images = {name: np.concatenate([pairs[f"x_{name}"], data[name].arrays()[0]]) for name in data}
        labels = {name: np.concatenate([pairs[f"y_{name}"], data[name].labels]) for name in data}
    report = imfeed.check(
        {name: imfeed.from_arrays(images[name], labels[name] if has_labels else None) for name in data}
    )
    assert (report.groups["train"][:60] == report.groups["test"][:60]).sum() >= 54
    assert np.isin(np.arange(60), report.leaks["test"]).sum() >= 54
    across = [labels[each.split][each.positions] != labels[each.twin_split][each.twins] for each in report.findings]
    assert np.concatenate(across).mean() <= 0.02


@pytest.mark.parametrize("side", [32, 300])
def test_photos_are_found_after_a_crop_to_seven_tenths(side):
    photos, rng = [image for image, _ in imfeed.load(real("photos"), "train").take(30)], np.random.default_rng(0)
    corners = rng.uniform(0, 0.3, (len(photos), 2))
    boxes = np.hstack([corners, corners + 0.7]) * [photo.shape[1::-1] * 2 for photo in photos]
    crops = [resized(photo, side, side, tuple(box)) for photo, box in zip(photos, boxes, strict=True)]
    groups = check(train=photos, test=crops).groups
    assert groups["train"].tolist() == list(range(30))
    assert (groups["test"] == groups["train"]).sum() >= 29


def watermarked(photo):
    font = ImageFont.load_default(photo.width // 5)
    ImageDraw.Draw(photo, "RGBA").text((photo.width / 10, photo.height * 0.4), "STOCK", (255, 255, 255, 150), font)
    return photo


@pytest.mark.parametrize("mark", [watermarked, lambda photo: ImageOps.expand(photo, 8, "white")], ids=["word", "frame"])
def test_a_mark_neither_hides_a_photo_nor_pairs_the_photos_that_share_it(mark):
    photos = [resized(image, 160, 160) for image, _ in imfeed.load(real("photos"), "train").take(40)]
    marked = [np.asarray(mark(Image.fromarray(photo))) for photo in photos]
    groups = check(train=photos[:20], test=marked).groups
    assert (groups["test"][:20] == groups["train"]).sum() >= 18
    for count in (2, 6, 40):
        assert check(train=marked[:count:2], test=marked[1:count:2]).ok


@pytest.mark.parametrize("count", [30, 150])
def test_flat_drawings_of_one_shape_are_no_duplicates(count):
    assert imfeed.check(imfeed.load("shapes", "test").take(count)).groups["train"].tolist() == list(range(count))


@pytest.mark.parametrize("count", [100, 2000])
def test_digits_that_look_alike_are_no_duplicates(count):
    assert not imfeed.check(imfeed.load(real("mnist"), "test").take(count)).findings
