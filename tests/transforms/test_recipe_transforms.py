"""The transforms of recipes for detection and segmentation, against torchvision, Pillow and NumPy."""

import itertools
import pickle

import numpy as np
import pytest
from PIL import Image

import imfeed
from imfeed import fields
from imfeed import transforms as T

from support import assert_same_distribution, extra, noise

BOXES = np.float32([[4, 3, 20, 17], [30, 20, 58, 38], [44, 2, 50, 9]])


def ramp(height, width):
    """Each pixel tells its row and column, and is not 0 in the third channel."""
    return np.dstack([*np.indices((height, width)), np.full((height, width), 255)]).astype(np.uint8)


def copies(image, count, **targets):
    return imfeed.from_arrays(image[np.newaxis]).with_fields(**targets).subset([0] * count)


def boxed(boxes, **more):
    return fields.Objects([{"boxes": boxes, "labels": range(len(boxes)), **more}])


def results(data, transforms, names=("image",)):
    loader = imfeed.Loader(data, len(data), transforms=transforms, fields=names, ragged="list", dtype="uint8")
    return loader.batch(0, 0)


def tensor(image):
    return extra("torch").from_numpy(image).permute(2, 0, 1)


def extent(image):
    """The size, the corner of the original within it, and the original's pixel at that corner."""
    top, left = np.argwhere(image[..., 2])[0]
    return *image.shape[:2], top, left, *image[top, left, :2]


@pytest.mark.parametrize("size", [(40, 60), (33, 14)])
@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("RandomResize", (10, 14)),
        ("RandomShortestSize", ([12, 20, 21, 50], 70)),
        ("ScaleJitter", ((30, 80), (0.3, 2))),
        ("RandomZoomOut", ()),
        ("RandomZoomOut", (0, (1, 1.2), 0.9)),
    ],
    ids=str,
)
def test_sizes_and_places_are_distributed_as_torchvisions(v2, name, arguments, size):
    peer, image = getattr(v2, name)(*arguments), ramp(*size)
    theirs = np.array([extent(peer(tensor(image)).permute(1, 2, 0).numpy())[:4] for _ in range(500)])
    ours = np.array([extent(each)[:4] for each in results(copies(image, 1000), getattr(T, name)(*arguments)).image])
    for found, expected in zip(ours.T, theirs.T, strict=True):
        assert_same_distribution(found, expected)
    if name in ("RandomResize", "RandomShortestSize"):
        np.testing.assert_array_equal(np.unique(ours, axis=0), np.unique(theirs, axis=0))


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("RandomResize", (17, 18)),
        ("RandomShortestSize", (23,)),
        ("RandomShortestSize", ([40], 50)),
        ("ScaleJitter", ((31, 47), (1.3, 1.3))),
    ],
    ids=str,
)
def test_fixed_scales_give_torchvisions_pixels(v2, name, arguments):
    images = [noise(*size, 3) for size in ((20, 33), (41, 19), (30, 30))]
    found = results(imfeed.from_sequence(images), getattr(T, name)(*arguments)).image
    for ours, image in zip(found, images, strict=True):
        theirs = np.asarray(getattr(v2, name)(*arguments)(Image.fromarray(image)))
        np.testing.assert_allclose(ours.astype(int), theirs, atol=1)


def test_a_side_never_shrinks_to_nothing():
    data = copies(noise(1, 90, 3), 4)
    for transform in (T.ScaleJitter(9, (1, 1)), T.RandomShortestSize(5, 9)):
        assert {each.shape for each in results(data, transform).image} == {(1, 9, 3)}
    assert results(data, T.Letterbox(9)).image[0].any(axis=(1, 2)).tolist() == [False] * 4 + [True] + [False] * 4


@pytest.mark.parametrize("mode", ["constant", "edge"])
def test_a_crop_can_pad_at_the_end(mode):
    image = ramp(12, 5)
    data = copies(image, 200, segmentation=fields.Segmentation([image[..., 0]]))
    transform = T.RandomCrop((8, 9), pad_if_needed="end", fill=7, padding_mode=mode)
    loader = imfeed.Loader(data, 200, transforms=transform, fields=("image", "segmentation"), dtype="uint8")
    images, masks = loader.batch(0, 0)
    padded = np.pad(image, ((0, 0), (0, 4), (0, 0)), mode, **({"constant_values": 7} if mode == "constant" else {}))
    assert set(images[:, 0, 0, 0]) == set(range(5))
    np.testing.assert_array_equal(images, [padded[top : top + 8] for top in images[:, 0, 0, 0]])
    np.testing.assert_array_equal(masks[..., :5], images[:, :, :5, 0])
    assert mode == "edge" or (masks[..., 5:] == 255).all()


@pytest.mark.parametrize(("pad", "corners"), [("center", [(5, 0), (0, 10)]), ("end", [(0, 0), (0, 0)])])
def test_letterbox(pad, corners):
    images, sizes = [noise(20, 60, 3), noise(10, 5, 3)], [(10, 30), (21, 10)]
    whole = fields.Objects([{"boxes": [[0, 0, *image.shape[1::-1]]], "labels": [0]} for image in images])
    data = imfeed.from_sequence(images).with_fields(objects=whole)
    transform = T.Letterbox((21, 30), (1, 2, 3), pad)
    batch = imfeed.Loader(data, 2, transforms=transform, fields=("image", "objects"), dtype="uint8").batch(0, 0)
    for at, ((height, width), (top, left)) in enumerate(zip(sizes, corners, strict=True)):
        expected = Image.new("RGB", (30, 21), (1, 2, 3))
        expected.paste(Image.fromarray(images[at]).resize((width, height), Image.Resampling.BILINEAR), (left, top))
        np.testing.assert_allclose(batch.image[at].astype(int), expected, atol=1)
        np.testing.assert_allclose(batch.objects[at]["boxes"], [[left, top, left + width, top + height]], atol=1e-4)


@pytest.mark.parametrize("size", [(8, 8), (7, 7), (6, 11), (12, 8), (3, 2051)])
def test_quarter_turns_are_exact(size):
    image, second, instance = noise(*size, 3), noise(2 * size[0], 2 * size[1], 3, seed=1), np.zeros(size, np.uint8)
    instance[1:3, 2:7] = 1
    instance[1, 2] = 0
    data = copies(
        image,
        40,
        segmentation=fields.Segmentation([image[..., 0]]),
        target=fields.Image([second]),
        objects=boxed([[2, 1, 7, 3]], masks=instance[np.newaxis], keypoints=[[[4.5, 0.5, 2], [0, 0, 2]]]),
    )
    seen = set()
    for turned, mask, target, objects in zip(
        *results(data, T.RandomRotate90(), ("image", "segmentation", "target", "objects")), strict=True
    ):
        (turns,) = (k for k in range(4) if np.array_equal(np.rot90(image, k), turned))
        seen.add(turns)
        np.testing.assert_array_equal(mask, turned[..., 0])
        np.testing.assert_array_equal(target, np.rot90(second, turns))
        np.testing.assert_array_equal(objects["masks"], [np.rot90(instance, turns)])
        places = np.argwhere(objects["masks"][0])[:, ::-1]
        assert objects["boxes"].tolist() == [[*places.min(axis=0), *places.max(axis=0) + 1]]
        (x, y, visible), corner = objects["keypoints"][0]
        assert (x % 1, y % 1, visible) == (0.5, 0.5, 2)
        np.testing.assert_array_equal(turned[int(y), int(x)], image[0, 4])
        assert corner.tolist() == [turned.shape[1] * (turns > 1), turned.shape[0] * (turns in (1, 2)), 2]
    assert seen == {0, 1, 2, 3}


@pytest.mark.parametrize("p", [0, 0.4, 1])
def test_quarter_turns_are_equally_likely_and_keep_a_square(p):
    corners = imfeed.augment(np.tile(np.uint8([[0, 1], [3, 2]]), (4000, 1, 1)), T.RandomRotate90(p), step=0)[:, 0, 0]
    np.testing.assert_allclose(np.bincount(corners, minlength=4) / 4000, [1 - 0.75 * p, *[p / 4] * 3], atol=0.025)


def test_photometric_changes_of_fixed_amounts_are_torchvisions(v2):
    image, amounts = noise(9, 11, 3), (1.2, 1.5, 0.4, 0.1)
    arguments = [(amount, amount) for amount in amounts]
    peer = v2.RandomPhotometricDistort(*arguments, p=1)
    theirs = np.unique([peer(tensor(image)).permute(1, 2, 0).numpy() for _ in range(150)], axis=0).astype(int)
    ours = np.unique(results(copies(image, 200), T.RandomPhotometricDistort(*arguments, p=1)).image, axis=0)
    differences = np.abs(ours[:, np.newaxis] - theirs).max(axis=(2, 3, 4))
    assert len(ours) == len(theirs) == 2 * 6  # two places for the contrast, and six orders of the colours
    assert max(differences.min(axis=0).max(), differences.min(axis=1).max()) <= 3


def test_colours_are_shuffled_evenly_and_other_channels_stay():
    neutral = T.RandomPhotometricDistort(0, 0, 0, 0, p=0.6)
    pixels = imfeed.augment(np.tile(np.uint8([0, 128, 255, 9]), (6000, 1, 1, 1)), neutral, step=0)[:, 0, 0]
    orders, counts = np.unique(pixels // 100, axis=0, return_counts=True)
    assert orders[:, :3].tolist() == list(map(list, itertools.permutations(range(3))))
    np.testing.assert_allclose(counts / 6000, [0.5, *[0.1] * 5], atol=0.02)
    assert (pixels[:, 3] == 9).all()
    np.testing.assert_array_equal(imfeed.augment(noise(9, 4, 4, 1), neutral, step=0), noise(9, 4, 4, 1))


@pytest.mark.parametrize("arguments", [{}, {"sampler_options": [0.2, 0.6], "trials": 5, "min_aspect_ratio": 1.2}])
def test_iou_crops_are_distributed_as_torchvisions(v2, arguments):
    image, peer = (
        ramp(40, 60),
        v2.Compose([v2.RandomIoUCrop(**arguments), v2.SanitizeBoundingBoxes(labels_getter=None)]),
    )
    boxes = extra("torchvision.tv_tensors").BoundingBoxes(BOXES, format="XYXY", canvas_size=(40, 60))
    crops = (peer(tensor(image), boxes) for _ in range(300))
    theirs = [(*extent(crop.permute(1, 2, 0).numpy()), len(kept), float(kept.sum())) for crop, kept in crops]
    batch = results(copies(image, 1000, objects=boxed(BOXES)), T.RandomIoUCrop(**arguments), ("image", "objects"))
    ours = [(*extent(crop), len(kept["boxes"]), kept["boxes"].sum()) for crop, kept in zip(*batch, strict=True)]
    for found, expected in zip(np.transpose(ours), np.transpose(theirs), strict=True):
        assert_same_distribution(found, expected)


def test_an_iou_crop_keeps_the_objects_centred_in_it_and_overlaps_one_enough():
    data = copies(ramp(40, 60), 300, objects=boxed(BOXES))
    batch = results(data, T.RandomIoUCrop(sampler_options=[0.4]), ("image", "objects"))
    for crop, objects in zip(*batch, strict=True):
        corner, size = crop[0, 0, 1::-1], crop.shape[1::-1]
        centres = (BOXES[:, :2] + BOXES[:, 2:]) / 2 - corner
        inside = np.flatnonzero(((centres > 0) & (centres < size)).all(axis=1))
        assert objects["labels"].tolist() == inside.tolist()
        shared, whole = (np.prod(each[:, 2:] - each[:, :2], axis=1) for each in (objects["boxes"], BOXES[inside]))
        assert (shared / (whole + np.prod(size) - shared)).max() >= 0.4
    alone = results(data, T.RandomIoUCrop(sampler_options=[0.4])).image  # it sees objects that are not asked for
    assert list(map(extent, alone)) == list(map(extent, batch.image))


def test_an_image_that_no_iou_crop_suits_stays_whole():
    images = [noise(30, 30, 3), noise(1, 1, 3), noise(2, 200, 3), noise(30, 30, 3)]
    rows = [{}, *[{"boxes": [[0, 0, 1, 1]], "labels": [0]}] * 3]
    data = imfeed.from_sequence(images).with_fields(objects=fields.Objects(rows))
    batch = results(data, T.RandomIoUCrop(sampler_options=[0.9]), ("image", "objects"))
    assert [each.shape for each in batch.image] == [each.shape for each in images]
    assert [len(each["boxes"]) for each in batch.objects] == [0, 1, 1, 1]
    with pytest.raises(ValueError, match="needs the samples' objects"):
        imfeed.Loader(imfeed.from_sequence(images), transforms=[T.RandomIoUCrop(), T.Resize((4, 4))])


@pytest.mark.parametrize("limits", [(), (3,), (1, 12), (2.5, 20)])
def test_sanitising_drops_what_torchvision_drops(v2, limits):
    corners = np.random.default_rng(0).integers(0, 60, (300, 2)) / 2
    boxes = np.float32(np.hstack([corners, corners + np.random.default_rng(1).integers(1, 14, (300, 2)) / 2]))
    given = extra("torchvision.tv_tensors").BoundingBoxes(boxes, format="XYXY", canvas_size=(40, 40))
    peer = v2.Compose([v2.CenterCrop((30, 30)), v2.SanitizeBoundingBoxes(*limits)])
    theirs = peer({"image": tensor(noise(40, 40, 3)), "boxes": given, "labels": extra("torch").arange(300)})
    data = copies(noise(40, 40, 3), 1, objects=boxed(boxes))
    (ours,) = results(data, [T.CenterCrop(30), T.SanitizeBoundingBoxes(*limits)], ("objects",)).objects
    assert ours["labels"].tolist() == theirs["labels"].tolist()
    assert ours["boxes"].tolist() == theirs["boxes"].tolist()


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({}, [0, 1, 2]),
        ({"min_visibility": 0.5}, [0, 1]),
        ({"min_visibility": 1}, [0]),
        ({"drop_crowds": True, "labels_getter": lambda sample: sample[1]}, [1, 2]),
    ],
)
def test_sanitising_by_visibility_and_crowds(options, kept):
    objects = boxed([[1, 1, 5, 5], [6, 0, 14, 4], [9, 2, 19, 8]], iscrowd=[1, 0, 0])
    sanitize = pickle.loads(pickle.dumps(T.SanitizeBoundingBoxes(**options)))
    transforms = [T.Crop(0, 0, 10, 10), T.Resize(33), T.Pad(20), sanitize]
    (found,) = results(copies(noise(10, 20, 3), 1, objects=objects), transforms, ("objects",)).objects
    assert found["labels"].tolist() == kept
    assert results(copies(noise(10, 20, 3), 1), transforms).image[0].shape == (73, 73, 3)


ALL = [
    T.RandomResize(8, 30),
    T.RandomShortestSize([8, 20], 25),
    T.ScaleJitter(20),
    T.RandomCrop(22, pad_if_needed="end"),
    T.RandomZoomOut(p=1),
    T.RandomIoUCrop(),
    T.RandomPhotometricDistort(),
    T.SanitizeBoundingBoxes(7),
    T.Letterbox((15, 18)),
    T.RandomRotate90(),
]


def varied():
    images = [noise(14 + at, 32 - at, 3, seed=at) for at in range(16)]
    rows = [{"boxes": [[2, 3, 12, 13], [9, 1, 15, 6]], "labels": [0, 1]} if at % 4 else {} for at in range(16)]
    masks = fields.Segmentation([image[..., 0] for image in images])
    return imfeed.from_sequence(images).with_fields(objects=fields.Objects(rows), segmentation=masks)


def samples(transforms, batch_size=16):
    names = ("image", "segmentation", "objects")
    loader = imfeed.Loader(varied(), batch_size, transforms=transforms, fields=names, ragged="list", dtype="uint8")
    return [(a.tolist(), b.tolist(), c["boxes"].tolist()) for batch in loader for a, b, c in zip(*batch, strict=True)]


@pytest.mark.parametrize("transform", ALL, ids=repr)
def test_a_samples_result_depends_on_no_neighbour_and_no_container(transform):
    plain, whole = samples([]), samples([transform])
    assert whole == samples([transform], 1) != plain
    for container in (T.RandomApply([transform]), T.RandomChoice([T.RandomInvert(0), transform])):
        found = samples([container])
        assert found == samples([container], 1)
        assert all(each in pair for each, *pair in zip(found, plain, whole, strict=True))
        assert found not in (plain, whole)


@pytest.mark.parametrize("transform", ALL, ids=repr)
@pytest.mark.parametrize("data", [varied, lambda: copies(noise(12, 12, 3), 16, objects=boxed([[2, 2, 9, 9]]))])
def test_views_of_one_size(transform, data):
    views = T.Views([transform, T.Resize((9, 9))], [T.RandomApply([transform]), T.CenterCrop(7)])
    loader = imfeed.Loader(data(), 16, transforms=views, fields=("image", "objects"))
    assert [each.shape for each in loader.batch(0, 0).image] == [(16, 9, 9, 3), (16, 7, 7, 3)]
    assert type(transform).__name__ in loader.explain() or isinstance(transform, T.SanitizeBoundingBoxes)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: T.RandomCrop(8, pad_if_needed="right"), 'True, False or "end"'),
        (lambda: T.RandomResize(8, 8), "max_size must be at least 9"),
        (lambda: T.RandomShortestSize([]), "min_size is empty"),
        (lambda: T.ScaleJitter(8, (2, 1)), "low <= high"),
        (lambda: T.RandomZoomOut(side_range=(0.5, 2)), "side_range must be within 1"),
        (lambda: T.RandomIoUCrop(0.8, 0.5), "max_scale must be within 0.8"),
        (lambda: T.RandomIoUCrop(sampler_options=[]), "is empty"),
        (lambda: T.RandomPhotometricDistort(hue=(0, 0.7)), "hue"),
        (lambda: T.SanitizeBoundingBoxes(1, 1, 0.3), "min_visibility="),
        (lambda: T.Letterbox(8, pad="centre"), "Did you mean 'center'"),
        (lambda: T.ToBucket("middle"), "'random', 'center'"),
        (lambda: results(varied(), T.ScaleJitter(1 << 20, (1e9, 1e9))), "longer than"),
        (lambda: results(varied(), T.RandomZoomOut(0, (1e9, 1e9), 1)), "longer than"),
        (lambda: results(varied(), T.RandomZoomOut(0.5)), "whole numbers"),
    ],
)
def test_refusals(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()
