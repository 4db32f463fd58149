"""`Loader.show` draws each target where the batch has it."""

import numpy as np
import pytest
from PIL import ImageDraw

import imfeed
from imfeed import fields as F
from imfeed import transforms as T
from imfeed.loader.drawing import batch_image

from support import noise

SIDE, ZOOM, GREY = 52, 4, 90
PLAIN = imfeed.from_arrays(np.full((2, SIDE, SIDE, 3), GREY, np.uint8))
BOXES = F.Objects([{"boxes": [[10, 20, 30, 45]], "labels": [1]}, {}], classes=["ant", "bee"])


@pytest.fixture
def cells(monkeypatch):
    """Shows a loader, and gives each sample's cells as RGB arrays."""
    drawn, draw = [], batch_image.draw_grid
    monkeypatch.setattr(batch_image, "draw_grid", lambda *parts: drawn.append(parts[2]) or draw(*parts))
    return lambda loader: loader.show() and [[np.array(cell)[..., :3] for cell in tile.images] for tile in drawn.pop()]


@pytest.fixture
def written(monkeypatch):
    texts = []
    monkeypatch.setattr(ImageDraw.ImageDraw, "text", lambda _, place, text, *style: texts.append(text))
    return texts


def painted(cell):
    return (cell != GREY).any(axis=2)


def enlarged(array, factor=ZOOM):
    return array.repeat(factor, 0).repeat(factor, 1)


def test_a_mask_is_drawn_as_delivered_with_a_legend(cells, written):
    masks = np.zeros((2, SIDE, SIDE), np.uint8)
    masks[:, 5:20, 3:15], masks[:, 30:, 25:40] = 1, 3
    data = PLAIN.with_fields(outline=F.Segmentation(masks, classes=["background", "ant", "bee", "cat"]))
    transforms = [T.RandomCrop(SIDE, padding=9, fill=GREY), T.RandomHorizontalFlip(), T.Normalize(0.4, 0.2)]
    loader = imfeed.Loader(data, 2, transforms=transforms, fields={"pixel_values": "image", "labels": "outline"})
    for (cell,), mask in zip(cells(loader), map(enlarged, loader.batch(0, 0)["labels"]), strict=True):
        np.testing.assert_array_equal(painted(cell), mask > 0)
        ant, cat, ignored = ({*map(tuple, cell[mask == label].tolist())} for label in (1, 3, 255))
        assert not ant & cat
        assert [len(set(colour)) for colour in ignored] == [1, 1]  # stripes of two greys
    assert written[:4] == ["background", "ant", "cat", "ignored (255)"]


@pytest.mark.parametrize(
    "last", [[], [T.Compose([T.FormatObjects("cxcywh", True, 1, 5, {"labels": "class_labels", "boxes": "b"})])]]
)
def test_a_box_lies_on_its_pixels_in_any_format(cells, written, last):
    transforms = [T.RandomHorizontalFlip(1), *last]
    (cell,), (empty,) = cells(
        imfeed.Loader(PLAIN.with_fields(o=BOXES), 2, transforms=transforms, fields=("image", "o"))
    )
    expected = np.zeros((SIDE * ZOOM, SIDE * ZOOM), bool)
    expected[80:180, 88:168], expected[81:179, 89:167] = True, False
    np.testing.assert_array_equal(painted(cell)[80:], expected[80:])
    assert not painted(empty).any()
    assert written[:2] == ["bee", "bee"]


def test_keypoints_and_instance_masks(cells, written):
    mask = np.zeros((1, SIDE, SIDE), bool)
    mask[0, 35:45, 10:20] = True
    points = [[[10.5, 10.5, 2], [30.5, 10.5, 2], [20.5, 20.5, 0], [40.5, 20.5, 1]]]
    row = {"boxes": [[0, 0, SIDE, SIDE]], "labels": ["ant"], "iscrowd": [1], "keypoints": points, "masks": mask}
    data = PLAIN.with_fields(objects=F.Objects([row] * 2, flip_pairs=[(0, 1)]))
    views = T.Views([], [T.RandomHorizontalFlip(1), T.FormatObjects("xywh")])
    plain, flipped = cells(imfeed.Loader(data, 2, transforms=[views], fields=("image", "objects")))[0]
    np.testing.assert_array_equal(painted(plain)[100:-1, 1:-1], enlarged(mask[0])[100:-1, 1:-1])
    assert plain[42, 42].tolist() == flipped[42, 86].tolist() != plain[42, 122].tolist() == flipped[42, 166].tolist()
    assert (painted(plain)[78:87, 78:87].any(), painted(plain)[82, 162], painted(plain)[82, 165]) == (0, 0, 1)
    assert "ant (crowd)" in written


@pytest.mark.parametrize("ragged", ["list", "pad"])
def test_depth_and_second_images_stand_beside_images_of_differing_sizes(cells, written, ragged):
    seconds = [noise(2 * SIDE, 2 * SIDE, 3), noise(2 * SIDE, 40, 3)]
    images = [each[::2, ::2].copy() for each in seconds]
    depths = [np.tile(np.arange(each.shape[1], dtype=np.float32), (SIDE, 1)) for each in images]
    data = imfeed.from_sequence(images).with_fields(target=F.Image(seconds), depth=F.Depth(depths))
    normalize = T.Normalize((0.4, 0.5, 0.6), 0.2)
    loader = imfeed.Loader(data, 2, transforms=[normalize], ragged=ragged, fields=("image", "target", "depth"))
    for (first, depth, second), image, target in zip(cells(loader), images, seconds, strict=True):
        width = image.shape[1] * ZOOM
        np.testing.assert_array_equal(first[:, :width], enlarged(image))
        np.testing.assert_array_equal(second[:, :width], enlarged(target, 2))
        greens = depth[-1, :width:ZOOM, 1].astype(int)
        assert (greens[0], (np.diff(greens[1:]) < 0).all()) == (0, True)
    assert written[:2] == ["1 to 51", "1 to 19"]


def test_targets_that_are_not_delivered_are_not_drawn(cells):
    assert not painted(cells(imfeed.Loader(PLAIN.with_fields(objects=BOXES), 2))[0][0]).any()


def test_a_mask_of_many_values_keeps_a_small_legend(written):
    masks = np.arange(2 * SIDE * SIDE, dtype=np.int32).reshape(2, SIDE, SIDE) % 3000 - 1
    sheet = imfeed.Loader(PLAIN.with_fields(ids=F.Segmentation(masks, ignore=-1)), 2, fields=("image", "ids")).show()
    assert sheet.height < 600
    assert {"label 1", "and 2,941 more", "ignored (-1)"} <= set(written)


def test_each_bucket_is_drawn_at_its_size(cells, written):
    masks = [np.tri(*size, dtype=np.uint8) for size in ((60, 30), (30, 60)) for _ in range(2)]
    data = imfeed.from_sequence([np.full((*mask.shape, 3), GREY, np.uint8) for mask in masks])
    data = data.with_fields(masks=F.Segmentation(masks))
    for part, size in ((data, "52x26x3"), (data.subset([2, 3, 0, 1]), "26x52x3")):
        options = {"buckets": [(26, SIDE), (SIDE, 26)], "transforms": [T.ToBucket(), T.Normalize(0.5, 0.5)]}
        loader = imfeed.Loader(part, 2, fields=("image", "masks"), **options)
        np.testing.assert_array_equal(painted(cells(loader)[1][0]), enlarged(loader.batch(0, 0).masks[1]))
        assert written[-1].endswith(size)
