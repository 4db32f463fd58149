import numpy as np
import pytest

import imfeed
from imfeed import transforms as T

from painted import OUTSIDE, delivered, hull, painted
from support import noise

NAMES = ("image", "segmentation", "depth", "target", "objects", "label", "id")


def transposed(sample, rng):
    objects = sample["objects"]
    objects["boxes"], objects["masks"] = objects["boxes"][:, [1, 0, 3, 2]], objects["masks"].swapaxes(1, 2)
    maps = {name: sample[name].swapaxes(0, 1) for name in ("image", "segmentation", "depth", "target")}
    return sample | maps | {"label": sample["label"] + 10}


def test_the_function_gets_the_sample_as_it_is_by_then_and_the_transforms_go_on_from_its_result():
    dataset, before = painted(12), [T.RandomCrop((30, 38)), T.RandomHorizontalFlip()]
    after = [T.Pad((1, 2, 3, 4), OUTSIDE), T.RandomVerticalFlip()]
    samples = list(delivered(dataset, [*before, T.RandomApply([T.MapSample(transposed)]), *after], NAMES))
    for sample in samples:
        image, objects = sample["image"], sample["objects"]
        assert image.shape[:2] == ((44, 34) if sample["label"] >= 10 else (36, 42))
        assert sample["label"] % 10 == sample["id"] % 3
        np.testing.assert_array_equal(sample["segmentation"], image[..., 0])
        np.testing.assert_array_equal(sample["target"][::2, ::2], image)
        for box, label, _, mask in zip(*objects.values(), strict=True):
            np.testing.assert_array_equal(mask, image[..., 0] == label + 1)
            assert box.tolist() == hull(mask)
    assert {sample["label"] >= 10 for sample in samples} == {False, True}


def test_it_sees_every_field_whether_or_not_they_are_named_and_may_add_some():
    def described(sample, rng):
        assert sample.keys() == {"image", "label", "caption", "segmentation", "depth", "target", "objects"}
        sample["image"][:] = len(sample["objects"]["boxes"])
        return sample | {"caption": list(map(ord, sample["caption"])), "draw": rng.random(), "word": "new"}

    dataset = painted(4).with_fields(caption=["ab", "cd", "ef", "gh"])
    names, transforms = ("image", "caption", "draw", "word"), [T.MapSample(described), T.Resize((5, 5))]
    loader = imfeed.Loader(dataset, 4, transforms=transforms, fields=names, dtype="uint8")
    batch = loader.batch(0, 0)
    assert batch.image[:, 0, 0, 0].tolist() == [len(dataset.sample(at)["objects"]["boxes"]) for at in range(4)]
    assert (batch.caption[1].tolist(), batch.word.tolist(), batch.draw.dtype) == ([99, 100], ["new"] * 4, np.float32)
    assert batch.draw.tolist() == loader.replace(threads=0, batch_size=4).batch(0, 0).draw.tolist()
    assert len({*batch.draw, *loader.batch(1, 0).draw}) == 8
    with pytest.raises(ValueError, match="'drew', which MapSample's function did not return"):
        loader.replace(fields=("image", "drew")).batch(0, 0)


def test_views_must_agree_on_the_fields_that_a_batch_holds_once():
    def measured(name):
        return T.MapSample(lambda sample, rng: sample | {name: len(sample["image"]), "unknown": np.nan})

    def batch_of(transforms, *names):
        return imfeed.Loader(painted(), 2, transforms=transforms, fields=("unknown", *names)).batch(0, 0)

    small, large = T.Resize((4, 4)), T.Resize((9, 9))
    batch = batch_of([T.Views([small, measured("one")], [large, measured("other")])], "one", "other")
    assert (batch.one.tolist(), batch.other.tolist()) == ([4, 4], [9, 9])
    assert batch_of([large, measured("label"), T.Views([small], [])], "label").label.tolist() == [9, 9]
    with pytest.raises(ValueError, match="different values for 'height'"):
        batch_of([T.Views([small], [large]), measured("height")], "height")
    with pytest.raises(ValueError, match="different values for 'label'"):
        batch_of([T.Views([small], [large, measured("label")])], "label")


def test_an_added_map_that_later_transforms_leave_behind_warns():
    crop, names = T.RandomCrop(32), ("image", "heat")
    heat = T.MapSample(lambda sample, rng: sample | {"heat": np.zeros((5, 16, 16))})
    with pytest.warns(imfeed.DataWarning, match=r"'heat' .* RandomHorizontalFlip\(\) then moves only the image"):
        imfeed.Loader(painted(), 2, transforms=[crop, heat, T.RandomHorizontalFlip()], fields=names)
    loader = imfeed.Loader(painted(), 2, transforms=[crop, heat, T.ColorJitter(0.1), T.Normalize(0, 1)], fields=names)
    assert loader.batch(0, 0).heat.shape == (2, 5, 16, 16)


def test_changed_labels_are_mixed():
    dataset = imfeed.from_arrays(noise(4, 6, 6, 3), [0, 0, 0, 1], classes=["a", "b"])
    transforms = [T.MapSample(lambda sample, rng: sample | {"label": 1}), T.MixUp()]
    np.testing.assert_allclose(imfeed.Loader(dataset, 4, transforms=transforms).batch(0, 0).label, [[0, 1]] * 4, 1e-6)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda sample: sample["image"], "must return the sample's dict"),
        (lambda sample: {"image": sample["image"]}, "left out 'segmentation'"),
        (lambda sample: sample | {"image": sample["image"][1:]}, "'segmentation' must be integers of shape"),
        (lambda sample: sample | {"segmentation": sample["depth"]}, "'segmentation' must be integers"),
        (lambda sample: sample | {"segmentation": sample["segmentation"] + 2**32}, "fit 32 bits"),
        (lambda sample: sample | {"target": sample["image"]}, "'target' must be uint8 of shape"),
        (lambda sample: sample | {"objects": {"boxes": []}}, "'objects' must have the keys boxes, labels"),
        (lambda sample: sample | {"objects": sample["objects"] | {"labels": [0] * 9}}, "one of each for every object"),
    ],
)
def test_a_result_that_does_not_fit_is_refused_by_name(function, message):
    transforms = [T.MapSample(lambda sample, rng: function(sample)), T.Resize((8, 8))]
    with pytest.raises((TypeError, ValueError), match=rf"{message}.*in MapSample\(<lambda>\), on item 0"):
        imfeed.Loader(painted(), 2, transforms=transforms)


def test_in_augment_a_sample_is_its_image():
    images = noise(2, 5, 5, 3)
    result = imfeed.augment(images, [T.MapSample(lambda sample, rng: {"image": ~sample["image"]})], step=0)
    np.testing.assert_array_equal(result, ~images)
