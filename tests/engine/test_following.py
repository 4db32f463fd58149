"""Every target is found on its own pixels, under random lists of transforms."""

import random

import numpy as np
import pytest

import imfeed
from imfeed import fields
from imfeed import transforms as T

from painted import FIELDS, OUTSIDE, delivered, depth_of, hull, painted, random_moves, traced_back
from support import extra, noise


def cases(count, **options):
    for seed in range(count):
        dataset, transforms = painted(4, seed), random_moves(random.Random(seed), **options)
        yield dataset, transforms, f"seed {seed}: {transforms}"


def test_masks_and_depths_show_exactly_what_a_nearest_image_shows():
    for dataset, transforms, case in cases(150, repeating=True):
        for sample in delivered(dataset, transforms, ("image", "segmentation", "depth")):
            image = sample["image"]
            assert (sample["segmentation"].dtype, sample["depth"].dtype) == (np.int64, np.float32)
            np.testing.assert_array_equal(sample["segmentation"], image[..., 0], case)
            np.testing.assert_array_equal(sample["depth"], np.where(image[..., 0] == OUTSIDE, 0, depth_of(image)), case)


def test_moves_of_whole_pixels_give_exact_boxes_keypoints_and_second_images():
    found = 0
    for dataset, transforms, case in cases(100, exact=True):
        for sample in delivered(dataset, transforms, (*FIELDS, "target")):
            image, objects, stored = sample["image"], sample["objects"], dataset.sample(sample["id"])["objects"]
            np.testing.assert_array_equal(sample["target"], image.repeat(2, 0).repeat(2, 1), case)
            assert objects["labels"].tolist() == [each for each in stored["labels"] if each + 1 in image[..., 0]], case
            is_mirrored = np.linalg.det(sample["geometry"]) < 0
            for box, label, keypoints, mask in zip(*objects.values(), strict=True):
                np.testing.assert_array_equal(mask, image[..., 0] == label + 1, case)
                np.testing.assert_allclose(box, hull(mask), atol=1e-4, err_msg=case)
                originals = stored["keypoints"][stored["labels"] == label][0][[1, 0, 2] if is_mirrored else [0, 1, 2]]
                for (x, y, visibility), original in zip(keypoints, originals, strict=True):
                    at = np.argwhere((image == (label + 1, int(original[0]), int(original[1]))).all(axis=2))
                    expected = (at[0, 1] + 0.5, at[0, 0] + 0.5, original[2]) if len(at) and original[2] else (0, 0, 0)
                    np.testing.assert_allclose((x, y, visibility), expected, atol=1e-4, err_msg=case)
                    found += visibility > 0
    assert found > 700


def test_boxes_and_keypoints_lie_on_their_pixels_under_resizing_and_warps():
    """Nearest filters move edges by up to half a pixel in each step, but by nothing on average."""
    offsets, errors = [], []
    for dataset, transforms, case in cases(200):
        for sample in delivered(dataset, transforms):
            image, objects = sample["image"], sample["objects"]
            slack = 1.5 + 1.5 * np.linalg.norm(sample["geometry"][:2, :2], 2)
            for label in set(range(4)) - set(objects["labels"].tolist()):
                assert (image[..., 0] == label + 1).sum() < 20 * slack, case
            for box, label, keypoints, mask in zip(*objects.values(), strict=True):
                np.testing.assert_array_equal(mask, image[..., 0] == label + 1, case)
                if mask.sum() > 40 * slack:
                    offsets.append(box - hull(mask))
                    assert (offsets[-1] * (1, 1, -1, -1)).max() < slack, case
                for x, y, _ in keypoints[keypoints[:, 2] > 0]:
                    shown = image[min(int(y), len(image) - 1), min(int(x), image.shape[1] - 1)]
                    if shown[0] != OUTSIDE:
                        errors.append(shown[1:] + 0.5 - traced_back(sample["geometry"], x, y))
    offsets, errors = np.array(offsets), np.array(errors)
    assert min(len(offsets), len(errors)) > 500
    assert np.quantile(np.abs(offsets), 0.99) < 2.5
    assert np.abs(offsets[:, :2] + offsets[:, 2:]).mean() < 1
    assert np.abs((offsets[:, :2] + offsets[:, 2:]).mean(axis=0)).max() < 0.1
    assert np.quantile(np.abs(errors), 0.99) < 2
    assert np.abs(errors).max() < 4
    assert np.abs(errors.mean(axis=0)).max() < 0.05


def test_geometry_depth_and_a_second_image_agree_with_a_bilinear_image():
    errors = {"geometry": [], "depth": [], "target": []}
    for dataset, transforms, _ in cases(60, interpolation="bilinear"):
        for sample in delivered(dataset, transforms, (*FIELDS, "target")):
            image, (height, width) = sample["image"], sample["depth"].shape
            outside = np.pad(sample["segmentation"] == OUTSIDE, 4, constant_values=True)
            rows, columns = np.nonzero(~np.lib.stride_tricks.sliding_window_view(outside, (9, 9)).any(axis=(2, 3)))
            shown, depth = image[rows, columns, 1:].astype(float), sample["depth"][rows, columns] - 1
            source = traced_back(sample["geometry"], columns + 0.5, rows + 0.5).T
            errors["geometry"].append(source - 0.5 - shown)
            errors["depth"].append(np.stack([depth // 256, depth % 256], axis=1) - shown)
            halved = sample["target"].reshape(height, 2, width, 2, 3).mean(axis=(1, 3))
            errors["target"].append(halved[rows, columns, 1:] - shown)
    for name, each in errors.items():
        each = np.concatenate(each)
        assert np.abs(each.mean(axis=0)).max() < 0.1, name
        assert np.quantile(np.abs(each), 0.999) <= 2, name


def test_targets_lie_on_their_pixels_in_every_bucket_and_on_every_rank():
    buckets, sizes = [(40, 60), (50, 50), (60, 40)], set()
    for seed in range(12):
        transforms = [*random_moves(random.Random(seed)), T.ToBucket(("random", "center")[seed % 2], "nearest")]
        options = {"ragged": None, "buckets": buckets, "shuffle": True, "rank": seed % 2, "world_size": 2}
        for sample in delivered(painted(12, seed), transforms, batch_size=2, **options):
            image, objects = sample["image"], sample["objects"]
            sizes.add(image.shape[:2])
            np.testing.assert_array_equal(sample["segmentation"], image[..., 0], f"seed {seed}")
            for box, label, _, mask in zip(*objects.values(), strict=True):
                np.testing.assert_array_equal(mask, image[..., 0] == label + 1, f"seed {seed}")
                assert mask.sum() < 100 or np.abs(box - hull(mask)).max() < 4, seed
    assert sizes == set(buckets)


def test_ssds_crop_leaves_exact_boxes_and_its_colours_no_trace_in_the_targets():
    for dataset, transforms, case in cases(30, exact=True):
        transforms += [T.RandomApply([T.RandomIoUCrop()], 0.8), T.SanitizeBoundingBoxes(3)]
        recoloured = delivered(dataset, [T.RandomPhotometricDistort(p=1), *transforms])
        for sample, other in zip(delivered(dataset, transforms), recoloured, strict=True):
            image = sample.pop("image")
            np.testing.assert_equal(sample | {"image": None}, other | {"image": None}, case)
            np.testing.assert_array_equal(sample["segmentation"], image[..., 0], case)
            for box, label in zip(sample["objects"]["boxes"], sample["objects"]["labels"], strict=True):
                np.testing.assert_allclose(box, hull(image[..., 0] == label + 1), atol=1e-4, err_msg=case)


@pytest.mark.parametrize(
    "policy", [T.RandAugment(3, 20), T.TrivialAugmentWide(), T.AutoAugment(), T.TimmAugment("rand", "nearest")]
)
def test_policies_move_the_targets_and_recolour_only_the_image(policy):
    dataset, moved, recoloured = painted(80, scale=1), 0, 0
    for sample in delivered(dataset, [policy], (*FIELDS, "target")):
        inside = sample["segmentation"] != OUTSIDE
        np.testing.assert_array_equal(sample["target"][inside, 0], sample["segmentation"][inside])
        np.testing.assert_array_equal(depth_of(sample["target"])[inside], sample["depth"][inside])
        if not np.array_equal(sample["depth"], depth_of(dataset[sample["id"]][0])):
            moved += 1
        else:
            np.testing.assert_array_equal(sample["target"], dataset[sample["id"]][0])
            recoloured += not np.array_equal(sample["image"], sample["target"])
    assert min(moved, recoloured) > 3


def test_naming_targets_changes_neither_draws_nor_pixels():
    for dataset, transforms, case in cases(25, interpolation="bilinear"):
        transforms += [T.ColorJitter(0.3), T.RandomResizedCrop(24), T.Normalize(0.4, 0.2), T.RandomErasing()]
        batches = [
            imfeed.Loader(dataset, 4, transforms=transforms, fields=names, shuffle=True, seed=3).batch(1, 0)
            for names in (("image",), (*FIELDS, "target"))
        ]
        np.testing.assert_array_equal(batches[0].image, batches[1].image, case)


@pytest.mark.parametrize("size", [(7, 9), (31, 64), (100, 101)])
def test_a_mask_is_resized_as_torch_does_with_nearest_exact(size):
    torch, masks = extra("torch"), noise(3, 37, 53)
    dataset = imfeed.from_arrays(noise(3, 37, 53, 3)).with_fields(segmentation=fields.Segmentation(masks))
    (ours,) = imfeed.Loader(dataset, 3, transforms=[T.Resize(size)], fields="segmentation").batch(0, 0)
    theirs = torch.nn.functional.interpolate(torch.from_numpy(masks)[None], size, mode="nearest-exact")
    np.testing.assert_array_equal(ours, theirs[0])


def one_box(box, transforms, side=100):
    dataset = imfeed.from_arrays(noise(1, side, side, 3))
    dataset = dataset.with_fields(objects=fields.Objects([{"boxes": [box], "labels": [0]}]))
    return next(delivered(dataset, transforms, ("objects",)))["objects"]["boxes"].tolist()


def test_a_box_is_the_hull_of_what_is_still_in_sight():
    turn, back, reach = T.RandomRotation((45, 45)), T.RandomRotation((-45, -45)), 10 * np.sqrt(2)
    np.testing.assert_allclose(one_box((40, 40, 60, 60), [turn, back]), [(40, 40, 60, 60)], atol=1e-4)
    # The crop leaves the diamond's left tip, which is far less high than the diamond.
    tip = one_box((40, 40, 60, 60), [turn, T.Crop(0, 0, 100, 40)])
    np.testing.assert_allclose(tip, [(50 - reach, 60 - reach, 40, 40 + reach)], atol=1e-4)
    assert one_box((40, 40, 60, 60), [turn, T.Crop(0, 0, 42, 42)]) == []
    assert one_box((40, 40, 60, 60), [T.Crop(0, 0, 50, 50), T.Pad((0, 0, 50, 50))]) == [[40, 40, 50, 50]]
    assert one_box((40, 40, 60, 60), [T.Crop(0, 0, 40, 100)]) == []
    assert one_box((-3, 10, 30, 104), [T.RandomHorizontalFlip(1)]) == [[70, 10, 100, 100]]
    assert one_box((10, 10, 10, 20), []) == []
    assert one_box((10, 10, 40.00001, 90), [T.Crop(0, 40, 100, 60)]) == []


@pytest.mark.parametrize(
    "transforms",
    [[T.Resize((77, 91))], [T.RandomRotation((90, 90), expand=True)], [T.RandomHorizontalFlip(), T.Letterbox(64)]],
    ids=str,
)
def test_rounding_loses_no_keypoint_on_the_edge(transforms):
    sizes = np.random.default_rng(0).integers(20, 300, (40, 2)).tolist()
    corners = [[(0, 0, 2), (width, 0, 2), (width, height, 2), (0, height, 2)] for height, width in sizes]
    rows = [{"boxes": [(0, 0, *each[2][:2])], "labels": [0], "keypoints": [each]} for each in corners]
    dataset = imfeed.from_sequence([noise(*size, 1) for size in sizes])
    dataset = dataset.with_fields(objects=fields.Objects(rows, flip_pairs=[]))
    names = ("image", "objects")
    for sample in (*delivered(dataset, transforms, names), *delivered(dataset.cache(50), transforms, names)):
        (keypoints,), (height, width, _) = sample["objects"]["keypoints"], sample["image"].shape
        assert (keypoints[:, 2] == 2).all()
        assert ((keypoints[:, :2] >= 0) & (keypoints[:, :2] <= (width, height))).all()


def test_a_second_image_gets_normalize_but_no_colour_or_erasing():
    dataset, mean = painted(4, size=(40, 50), scale=3), (0.1, 0.2, 0.3)
    transforms = [T.ColorJitter(0.9), T.GaussianBlur(3), T.Normalize(mean, 0.5), T.RandomErasing(1), T.Pad(1, 7)]
    batch = imfeed.Loader(dataset, 4, transforms=transforms, fields=("image", "target")).batch(0, 0)
    expected = (np.stack([dataset.sample(at)["target"] for at in range(4)]) / 255 - mean) / 0.5
    np.testing.assert_allclose(
        batch.target, np.pad(expected, [(0, 0), (3, 3), (3, 3), (0, 0)], constant_values=7), atol=1e-5
    )


def test_a_second_image_with_the_same_white_gets_the_intensity_window():
    stored, preview = noise(2, 8, 8, 1).astype(np.uint16) * 16, noise(2, 8, 8, 1, seed=1)
    scans = imfeed.from_arrays(stored, layout="NHWC", bit_depth="native")
    dataset = scans.with_fields(
        target=fields.Image(scans), preview=fields.Image(preview), own=fields.Image(scans, normalize=(0, 0.5))
    )
    transforms = [T.IntensityWindow(500, 3000), T.Pad(1, 0.25), T.Normalize(0.5, 0.5)]
    batch = imfeed.Loader(dataset, 2, transforms=transforms, fields=("image", "target", "preview", "own")).batch(0, 0)
    np.testing.assert_array_equal(batch.target, batch.image)
    for ours, expected in (
        (batch.target, np.clip((stored - 500.0) / 2500, 0, 1) * 2 - 1),
        (batch.preview, preview / 127.5 - 1),
        (batch.own, stored / 65535 * 2),
    ):
        np.testing.assert_allclose(ours[:, 1:-1, 1:-1], expected, atol=1e-5)


def test_a_second_image_with_other_channels_takes_its_own_normalize():
    grey, transforms = noise(2, 8, 8, 1), [T.Normalize((0.1, 0.2, 0.3), 0.5)]
    dataset = imfeed.from_arrays(noise(2, 8, 8, 3)).with_fields(target=fields.Image(grey))
    with pytest.raises(ValueError, match=r"3 channels, but the field 'target' has 1.*normalize="):
        imfeed.Loader(dataset, 2, transforms=transforms, fields=("image", "target"))
    own = dataset.with_fields(target=fields.Image(normalize=(0.25, 2)))
    batch = imfeed.Loader(own, 2, transforms=transforms, fields=("image", "target")).batch(0, 0)
    np.testing.assert_allclose(batch.target, (grey / 255 - 0.25) / 2, atol=1e-6)
