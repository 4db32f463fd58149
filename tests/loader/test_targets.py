"""Targets in batches: their forms, views, caches, mixing, bad annotations, and what is refused."""

import pickle
import warnings

import numpy as np
import pytest
from PIL import Image

import imfeed
from imfeed import fields
from imfeed import transforms as T

from painted import FIELDS, OUTSIDE, delivered, hull, painted
from support import extra, noise

CROP = [T.RandomResizedCrop(32, (0.3, 1), interpolation="nearest"), T.RandomHorizontalFlip()]


def batch_of(dataset, transforms=(), names=FIELDS, size=4, **options):
    return imfeed.Loader(dataset, size, transforms=transforms, fields=names, **{"dtype": "uint8"} | options).batch(0, 0)


def assert_aligned(image, segmentation, objects):
    np.testing.assert_array_equal(segmentation, image[..., 0])
    for label, mask in zip(objects["labels"], objects["masks"], strict=True):
        np.testing.assert_array_equal(mask, image[..., 0] == label + 1)


def test_the_forms_of_a_batch():
    batch = batch_of(painted(), CROP, (*FIELDS, "target"), dtype="float32", layout="NCHW")
    forms = {name: (each.dtype.name, each.shape) for name, each in batch._asdict().items() if name != "objects"}
    assert forms == {
        "image": ("float32", (4, 3, 32, 32)),
        "segmentation": ("int64", (4, 32, 32)),
        "depth": ("float32", (4, 32, 32)),
        "geometry": ("float32", (4, 3, 3)),
        "id": ("int64", (4,)),
        "target": ("float32", (4, 3, 64, 64)),
    }
    for objects in batch_of(painted(12), CROP, size=12).objects:
        count = len(objects["labels"])
        assert {name: (each.dtype.name, each.shape) for name, each in objects.items()} == {
            "boxes": ("float32", (count, 4)),
            "labels": ("int64", (count,)),
            "keypoints": ("float32", (count, 3, 3)),
            "masks": ("uint8", (count, 32, 32)),
        }


def test_threads_ranks_resuming_and_pickling_give_the_same_targets():
    dataset, options = painted(24), {"transforms": CROP, "fields": FIELDS, "shuffle": True, "dtype": "uint8"}
    whole = list(imfeed.Loader(dataset, 6, threads=0, **options))
    for batch in whole:
        for each in zip(batch.image, batch.segmentation, batch.objects, strict=True):
            assert_aligned(*each)
    first = imfeed.Loader(dataset, 6, threads=3, **options)
    np.testing.assert_equal(tuple(next(iter(first))), tuple(whole[0]))
    for rank in range(2):
        loader = imfeed.Loader(dataset, 3, rank=rank, world_size=2, **options)
        loader.load_state_dict(first.state_dict())
        for batch, expected in zip(pickle.loads(pickle.dumps(loader)), whole[1:], strict=True):
            np.testing.assert_equal(tuple(batch), tuple(field[3 * rank :][:3] for field in expected))


def test_targets_stay_with_their_samples_in_views_and_joins():
    first, second = painted(6, 1), painted(5, 2)
    wide = [second.sample(at)["segmentation"].astype(np.uint16) for at in range(5)]
    second = second.with_fields(segmentation=fields.Segmentation(wide))
    joined = imfeed.concat([first.subset([4, 1, 1, 0]), second.split(2)[0], first.take(2)]).subset([8, 0, 5, 2, 6, 4])
    for dataset in (joined, joined.cache()):
        for at, sample in enumerate(delivered(dataset, CROP)):
            assert_aligned(sample["image"], sample["segmentation"], sample["objects"])
            assert_aligned(*map(dataset.sample(at).get, ("image", "segmentation", "objects")))
    assert "depth" not in imfeed.concat([first, second.with_fields(depth=None)]).fields
    with pytest.raises(ValueError, match="'objects' differs in its classes"):
        imfeed.concat([first, second.with_fields(objects=fields.Objects(classes=list("wxyz")))])


def test_joined_objects_keep_crowds_and_the_keys_that_all_have():
    def one(**more):
        objects = fields.Objects([{"boxes": [(1, 1, 4, 4)], "labels": [0], **more}])
        return imfeed.from_arrays(noise(1, 8, 8, 3)).with_fields(objects=objects)

    (objects,) = batch_of(imfeed.concat([one(difficult=[1]), one(iscrowd=[1])]), names="objects", size=2)
    assert [{name: each.tolist() for name, each in own.items()} for own in objects] == [
        {"boxes": [[1, 1, 4, 4]], "labels": [0], "iscrowd": [crowd]} for crowd in (0, 1)
    ]


def test_each_view_has_its_own_targets():
    views = T.Views(CROP, [T.RandomCrop(20)])
    batch = batch_of(painted(), [T.RandomRotation(30, fill=OUTSIDE), views])
    assert [each.shape for each in batch.segmentation] == [(4, 32, 32), (4, 20, 20)]
    for view in zip(batch.image, batch.segmentation, batch.objects, strict=True):
        for each in zip(*view, strict=True):
            assert_aligned(*each)


@pytest.mark.parametrize("sides", [(30,), (50, 30), (60,)])
def test_a_shrinking_cache_shrinks_the_targets_and_geometry_leads_to_the_original(sides):
    original = cached = painted(8)
    for side in sides:
        cached = pickle.loads(pickle.dumps(cached.cache(side)))
    for at, sample in enumerate(delivered(cached, [T.RandomHorizontalFlip(1)], (*FIELDS, "target"))):
        stored, (height, width) = original.sample(at), sample["image"].shape[:2]
        assert max(height, width) == min(sides[-1], max(stored["image"].shape))
        assert sample["target"].shape == (2 * height, 2 * width, 3)
        assert set(np.unique(sample["segmentation"])) == set(np.unique(stored["segmentation"]))
        corners = stored["objects"]["boxes"].reshape(-1, 2) @ sample["geometry"][:2, :2].T + sample["geometry"][:2, 2]
        np.testing.assert_allclose(sample["objects"]["boxes"], corners.reshape(-1, 4)[:, [2, 1, 0, 3]], atol=1e-4)
        for box, label, _, mask in zip(*sample["objects"].values(), strict=True):
            np.testing.assert_allclose(box, hull(sample["segmentation"] == label + 1), atol=0.51 * len(sides))
            np.testing.assert_allclose(box, hull(mask), atol=0.51)
        unflipped = cached.sample(at)
        np.testing.assert_array_equal(unflipped["segmentation"][:, ::-1], sample["segmentation"])
        np.testing.assert_allclose(unflipped["objects"]["boxes"][:, 1::2], sample["objects"]["boxes"][:, 1::2])


def test_after_shrinking_masks_of_either_size_fit_and_objects_are_refused():
    original, cached = painted(), painted().cache(30)
    for source in (original, cached):
        masks = fields.Segmentation([source.sample(at)["segmentation"] for at in range(6)])
        np.testing.assert_array_equal(cached.with_fields(m=masks).sample(2)["m"], cached.sample(2)["segmentation"])
    with pytest.raises(ValueError, match="Add the objects first"):
        cached.with_fields(objects=fields.Objects([{}] * 6))
    assert cached.with_fields(objects=fields.Objects(flip_pairs=[])).fields["objects"].flip_pairs == []


def test_masks_are_cached_with_their_images(tmp_path):
    for folder, shape in (("images", (9, 12, 3)), ("masks", (9, 12))):
        (tmp_path / folder).mkdir()
        for at in range(3):
            Image.fromarray(noise(*shape, seed=at) % 7).save(tmp_path / folder / f"{at}.png")
    dataset = imfeed.load(tmp_path / "images", "train").with_fields(
        segmentation=fields.Segmentation(tmp_path / "masks")
    )
    cached = dataset.cache()
    Image.fromarray(noise(9, 12, seed=9) % 7).save(tmp_path / "masks" / "1.png")
    np.testing.assert_array_equal(cached.sample(1)["segmentation"], noise(9, 12, seed=1) % 7)
    np.testing.assert_array_equal(dataset.cache().sample(1)["segmentation"], noise(9, 12, seed=9) % 7)


def test_ragged_batches_are_lists_or_padded_at_the_right_and_bottom():
    dataset, names = painted(), ("image", "segmentation", "depth", "target", "objects", "size")
    listed = batch_of(dataset, [T.Normalize(0.5, 0.5)], names, ragged="list", dtype="float32")
    padded = batch_of(dataset, [T.Normalize(0.5, 0.5)], (*names, "pixel_mask"), ragged="pad", dtype="float32")
    canvas = tuple(listed.size.max(axis=0))
    for at, (height, width) in enumerate(padded.size):
        np.testing.assert_allclose(listed.image[at], dataset[at][0] / 127.5 - 1, atol=1e-6)
        extra_rows, extra_columns = canvas[0] - height, canvas[1] - width
        for name, fill, scale in (("image", 0, 1), ("segmentation", 255, 1), ("depth", 0, 1), ("target", 0, 2)):
            own = getattr(listed, name)[at]
            widths = [(0, extra_rows * scale), (0, extra_columns * scale), (0, 0)][: own.ndim]
            np.testing.assert_array_equal(getattr(padded, name)[at], np.pad(own, widths, constant_values=fill))
        np.testing.assert_array_equal(padded.pixel_mask[at], padded.segmentation[at] != 255)
        assert padded.objects[at]["masks"].shape[1:] == canvas
        np.testing.assert_array_equal(padded.objects[at]["boxes"], listed.objects[at]["boxes"])


@pytest.mark.parametrize("ragged", [None, "list", "pad"])
@pytest.mark.parametrize(
    "options",
    [
        {"to": "torch", "layout": "channels_last", "dtype": "bfloat16"},
        {"to": "torch", "device": "cpu"},
        pytest.param({"to": "torch", "device": "cuda"}, marks=pytest.mark.cuda),
        {"to": "jax"},
        {"to": "tensorflow", "dtype": "float16"},
    ],
    ids=str,
)
def test_every_framework_and_device_gets_the_targets(options, ragged, monkeypatch):
    framework = extra(options["to"])
    kind = framework.Array if options["to"] == "jax" else framework.Tensor
    if options.get("device") == "cpu":
        monkeypatch.setattr("imfeed.core.ndarrays._HOST_DEVICES", ())
    options, transforms = {"layout": "NCHW", "dtype": "float32"} | options, [] if ragged else CROP
    names = (*FIELDS, "target")
    expected = batch_of(painted(), transforms, names, ragged=ragged, layout="NCHW", dtype="float32")

    def check(ours, theirs):
        if isinstance(theirs, list | dict):
            assert (type(ours), len(ours)) == (type(theirs), len(theirs))
            for key in theirs if isinstance(theirs, dict) else range(len(theirs)):
                check(ours[key], theirs[key])
            return
        assert isinstance(ours, kind)
        if options["to"] == "torch":
            assert ours.device.type == options.get("device", "cpu")
            ours = ours.cpu().double()
        np.testing.assert_allclose(np.asarray(ours), theirs, rtol=0.004)

    check(list(batch_of(painted(), transforms, names, ragged=ragged, **options)), list(expected))


def test_cutmix_pastes_masks_and_mixup_blends_second_images():
    dataset = painted(8)
    batch = batch_of(dataset, [*CROP, T.CutMix()], ("image", "label", "segmentation", "target"), 8)
    unmixed = batch_of(dataset, CROP, ("image", "target"), 8)
    np.testing.assert_array_equal(batch.segmentation, batch.image[..., 0])
    is_pasted = (batch.image != unmixed.image).any(axis=3).repeat(2, 1).repeat(2, 2)
    assert is_pasted.mean() > 0.1
    np.testing.assert_array_equal(batch.target[is_pasted], np.roll(unmixed.target, 1, 0)[is_pasted])
    mixed = batch_of(painted(scale=1), [*CROP, T.MixUp()], ("image", "target"), dtype="float16")
    np.testing.assert_array_equal(mixed.image, mixed.target)
    assert mixed.image.dtype == np.float16


def halved(image, rng):
    return image[::2, ::2]


@pytest.mark.parametrize(
    ("transforms", "name", "message"),
    [
        ([*CROP, T.MixUp()], "objects", r"MixUp\(\) mixes .* 'objects'"),
        ([*CROP, T.CutMix()], "objects", r"CutMix\(\) mixes .* 'objects'"),
        ([*CROP, T.RandomChoice([T.CutMix(), T.MixUp()])], "segmentation", "'segmentation'. CutMix alone can"),
        ([*CROP, T.MixUp()], "geometry", "'geometry'"),
        ([*CROP, T.Map(halved)], "segmentation", r"Map\(halved\) changed an image's size.*MapSample"),
        ([*CROP, T.RandomApply([T.RandomRoll()])], "objects", r"RandomRoll\(\) cuts through objects"),
        ([*CROP, T.Pad(2, padding_mode="reflect")], "objects", r"Pad\(.*\) mirrors objects"),
        ([*CROP, T.Pad(2, padding_mode="reflect")], "target", "symmetric"),
        ([*CROP, T.RandomRoll()], "geometry", r"none after RandomRoll"),
        ([*CROP, T.MapSample(lambda sample, rng: sample)], "geometry", r"none after MapSample"),
        ([T.FormatObjects(), *CROP], "objects", "follows FormatObjects"),
        ([*CROP, T.RandomApply([T.FormatObjects()])], "objects", "Move it out of RandomApply"),
        (CROP, "pixel_mask", 'ragged="pad"'),
    ],
)
def test_what_cannot_carry_a_target_is_refused_by_name_before_the_first_batch(transforms, name, message):
    with pytest.raises(ValueError, match=message):
        imfeed.Loader(painted(), 2, transforms=transforms, fields=("image", name))
    if "RandomApply" not in message:
        assert len(batch_of(painted(), transforms, ("image",)).image) == 4


def test_a_map_that_keeps_the_size_leaves_the_targets_in_place():
    batch = batch_of(painted(), [T.RandomCrop(36), T.Map(lambda image, rng: image + 1), *CROP])
    np.testing.assert_array_equal(batch.segmentation + 1, batch.image[..., 0])


def test_mask_warns_where_the_segmentation_is_meant():
    with pytest.warns(imfeed.DataWarning, match="ask for 'segmentation'"):
        batch_of(painted(), CROP, ("image", "mask"))
    assert batch_of(painted(), CROP, ("image", "mask"), pad_last=True).mask.all()


def test_flipping_keypoints_without_known_pairs_warns():
    objects = fields.Objects([{"boxes": [(1, 1, 4, 4)], "labels": [0], "keypoints": [[(1, 2, 2), (3, 3, 2)]]}])
    dataset = imfeed.from_arrays(noise(1, 8, 8, 3)).with_fields(objects=objects)
    for after in ([], [T.MapSample(lambda sample, rng: sample)]):
        with pytest.warns(imfeed.DataWarning, match=r"flip_pairs=\[\]"):
            batch_of(dataset, [T.RandomHorizontalFlip(), *after], "objects")
    settled = dataset.with_fields(objects=fields.Objects(flip_pairs=[]))
    (objects,) = batch_of(settled, [T.RandomHorizontalFlip(1)], "objects")
    assert objects[0]["keypoints"].tolist() == [[[7, 2, 2], [5, 3, 2]]]


@pytest.mark.parametrize(("highest", "classes"), [(300, None), (7, list(map(str, range(256))))])
def test_masks_that_count_past_their_ignore_warn(highest, classes):
    masks = np.full((2, 4, 4), highest, np.uint16)
    dataset = imfeed.from_arrays(noise(2, 4, 4, 3)).with_fields(parts=fields.Segmentation(masks, classes))
    with pytest.warns(imfeed.DataWarning, match=r"255 may be one of its classes.*Segmentation\(ignore=-1\)"):
        batch_of(dataset, [T.Pad(1)], "parts")
    (parts,) = batch_of(dataset.with_fields(parts=fields.Segmentation(ignore=-1)), [T.Pad(1)], "parts")
    assert np.unique(parts).tolist() == [-1, highest]


def test_boxes_on_the_unit_square_warn():
    rows = [{"boxes": [(0.5, 0.5, 1, 0.25)], "labels": [0]}, {}]
    with pytest.warns(imfeed.DataWarning, match="seem to be on 0..1"):
        imfeed.from_arrays(noise(2, 4, 4, 3)).with_fields(objects=fields.Objects(rows, box_format="cxcywh"))


def spoilt(tmp_path, on_error):
    """Eight files, of which 2 has a mask of another size and 5 a box far outside."""
    images = [np.full((10, 12, 3), at, np.uint8) for at in range(8)]
    for at, image in enumerate(images):
        Image.fromarray(image).save(tmp_path / f"{at}.png")
    return imfeed.load(tmp_path, "train", on_error=on_error).with_fields(
        segmentation=fields.Segmentation([image[: 9 if at == 2 else 10, :, 0] for at, image in enumerate(images)]),
        objects=fields.Objects([{"boxes": [(1, 1, 90 if at == 5 else 5, 5)], "labels": [at]} for at in range(8)]),
    )


def test_a_bad_target_is_an_error_that_names_the_image(tmp_path):
    dataset = spoilt(tmp_path, "raise")
    for each in (dataset, dataset.cache(), dataset.cache(6)):
        with pytest.raises(imfeed.DataError, match=r"segmentation\[2\] is 9×12, but .*2\.png is 10×12"):
            batch_of(each, names=("image", "segmentation"))
        with pytest.raises(imfeed.DataError, match=r"objects\[5\] has a box .* far outside .*5\.png"):
            each.sample(5)
        assert len(batch_of(each, names=("image",), size=8).image) == 8


@pytest.mark.parametrize("cached", [False, True])
def test_a_sample_with_a_bad_target_is_skipped_whole(tmp_path, cached):
    dataset = spoilt(tmp_path, "skip")
    names = ("image", "segmentation", "objects", "id", "mask")
    loader = imfeed.Loader(dataset.cache() if cached else dataset, 8, fields=names, dtype="uint8")
    with warnings.catch_warnings(record=True, action="always") as caught:
        (batch,) = loader
    assert (len(caught), sorted(loader.skipped), np.flatnonzero(~batch.mask).tolist()) == (2, [2, 5], [2, 5])
    assert not {2, 5} & set(batch.id)
    for values in (batch.image[:, 0, 0, 0], batch.segmentation[:, 0, 0], [each["labels"][0] for each in batch.objects]):
        np.testing.assert_array_equal(values, batch.id)


def test_format_objects_shapes_the_dicts_for_a_model():
    rows = [{"boxes": [(2, 4, 6, 4)], "labels": ["cat"], "keypoints": [[(5, 5, 2)]]}, {}]
    dataset = imfeed.from_sequence([noise(10, 20, 3), noise(40, 10, 3)])
    dataset = dataset.with_fields(objects=fields.Objects(rows, ["bird", "cat"], "xywh"))

    def formatted(*arguments, ragged="list", **options):
        (objects,) = batch_of(dataset, [T.FormatObjects(*arguments, **options)], "objects", 2, ragged=ragged)
        return [{name: each.astype(float).round(4).tolist() for name, each in own.items()} for own in objects]

    assert formatted(first_label=1)[0] == {"boxes": [[2, 4, 8, 8]], "labels": [2], "keypoints": [[[5, 5, 2]]]}
    assert formatted("xywh")[0]["boxes"] == [[2, 4, 6, 4]]
    assert formatted("cxcywh", True, rename={"labels": "class_labels"})[0] == {
        "boxes": [[0.25, 0.6, 0.3, 0.4]],
        "class_labels": [1],
        "keypoints": [[[0.25, 0.5, 2]]],
    }
    assert formatted("cxcywh", True, ragged="pad")[0]["boxes"] == [[0.25, 0.15, 0.3, 0.1]]
    assert [(each["labels"], each["boxes"][1]) for each in formatted(pad_to=2)] == [
        ([1, -1], [0, 0, 0, 0]),
        ([-1, -1], [0, 0, 0, 0]),
    ]
    with pytest.raises(ValueError, match="must rename some of boxes, labels, keypoints"):
        formatted(rename={"label": "class"})
    with pytest.raises(ValueError, match="no room for the"):
        batch_of(painted(), [*CROP, T.FormatObjects(pad_to=1)], size=6)
