import pickle
from pathlib import Path

import numpy as np
import pytest

import imfeed
from imfeed import fields
from imfeed import transforms as T

from image_files import encoded
from support import extra, noise, numbered, write


def test_any_column_name_is_delivered_with_its_own_sample():
    names = ["age in years", "class", "_hidden", "2", "path", "id"]
    for number in range(9):
        write(Path(f"{number}.png"), encoded(np.full((2, 2), number, np.uint8)))
    rows = [f"{number}.png,{number}," + ",".join([str(number * 10)] * len(names)) for number in range(9)]
    write(Path("rows.csv"), "\n".join([",".join(["file", "label", *names]), *rows]).encode())
    data, wanted = imfeed.load("rows.csv", "train", image_key="file").split(3)[0], [*names[:5], "table_id"]
    ((images, *columns),) = imfeed.Loader(data, 6, shuffle=True, dtype="uint8", fields=["image", *wanted])
    (batch,) = imfeed.Loader(data, 6, shuffle=True, fields={name: name for name in wanted})
    for values in (*columns, *batch.values()):
        assert values.tolist() == (images[:, 0, 0, 0] * 10).tolist()
    assert [path[-5:] for path in data.paths] == [f"{label}.png" for label in data.labels]


def test_a_column_named_as_the_loaders_own_field_leaves_both_within_reach():
    data = imfeed.from_sequence([{"image": noise(2, 2), "id": 7 + number} for number in range(3)])
    with pytest.raises(ValueError, match=r"'column_id'.*column_id=None"):
        imfeed.Loader(data, fields="id")
    assert imfeed.Loader(data, 3, fields="column_id").batch(0, 0).column_id.tolist() == [7, 8, 9]
    assert imfeed.Loader(data.with_fields(column_id=None), 3, fields="id").batch(0, 0).id.tolist() == [0, 1, 2]


@pytest.mark.parametrize("to", ["numpy", "torch"])
def test_text_and_dicts(to):
    extra(to)
    data = numbered(5).with_fields(caption=list("abcde"))
    wanted = {"x": "image", "same": "image", "y": "label", "text": "caption", "real": "mask"}
    loader = imfeed.Loader(data, 3, fields=wanted, to=to, layout="NHWC", dtype="uint8", pad_last=True, shuffle=True)
    batches = list(pickle.loads(pickle.dumps(loader)))
    assert [batch["real"].tolist() for batch in batches] == [[True] * 3, [True, True, False]]
    for batch in batches:
        assert (type(batch), list(batch)) == (dict, list(wanted))
        assert type(batch["text"]) is (np.ndarray if to == "numpy" else list)
        assert list(batch["text"]) == ["abcde"[label] for label in batch["y"]]
        for key in ("x", "same"):
            np.testing.assert_array_equal(batch[key], noise(5, 6, 6, 3)[np.asarray(batch["y"])])


def test_a_stand_in_brings_its_own_fields(tmp_path):
    for number in range(6):
        write(tmp_path / f"{number}.png", encoded(np.full((2, 2), number, np.uint8)) if number != 2 else b"broken")
    data = imfeed.load(tmp_path, "train", on_error="skip").subset([5, 2, 0, 3]).with_fields(level=[5, 2, 0, 3])
    loader = imfeed.Loader(data, 4, dtype="uint8", fields=("image", "level", "path", "mask"))
    with pytest.warns(imfeed.DataWarning, match="Skipped"):
        ((images, levels, paths, real),) = loader
    assert real.tolist() == [True, False, True, True]
    assert images[:, 0, 0, 0].tolist() == levels.tolist() == [int(path[-5]) for path in paths]


@pytest.mark.parametrize("mixing", [T.MixUp(), T.CutMix(), T.RandomApply([T.MixUp()])], ids=repr)
def test_tags_and_values_are_mixed_as_their_images_are(mixing):
    levels = np.arange(12) % 2 * 255
    images = np.broadcast_to(levels[:, None, None], (12, 8, 8)).astype(np.uint8)
    tags = fields.Tags(np.column_stack([levels > 0, levels == 0, np.ones(12)]))
    data = imfeed.from_arrays(images, fields.Value(levels)).with_fields(tags=tags, age=levels)
    for batch in imfeed.Loader(
        data, 6, shuffle=True, transforms=[mixing], fields=("image", "label", "tags", "age", "id")
    ):
        white = batch.image.mean(axis=(1, 2, 3))
        assert (batch.label.dtype, batch.age.tolist()) == (np.float32, levels[batch.id].tolist())
        np.testing.assert_allclose(batch.label, white * 255, atol=1e-3)
        np.testing.assert_allclose(batch.tags, np.column_stack([white, 1 - white, np.ones(6)]), atol=1e-5)
    assert ((white > 0) & (white < 1)).any()


def test_a_target_that_is_left_unmixed_is_warned_of():
    data, options = (
        imfeed.from_arrays(noise(4, 6, 6), noise(4, 2)),
        {"transforms": [T.MixUp()], "fields": ("image", "targets")},
    )
    with pytest.warns(imfeed.DataWarning, match=r"not the field 'targets'.*with_fields\(label="):
        np.testing.assert_array_equal(imfeed.Loader(data, 4, **options).batch(0, 0).targets, noise(4, 2))
    imfeed.Loader(data.with_fields(targets=fields.Value(data.columns["targets"])), **options)
    with pytest.warns(imfeed.DataWarning, match="Every label will be -1"):
        imfeed.Loader(data)


@pytest.mark.parametrize(
    "moving", [T.RandomHorizontalFlip(), T.RandomRotation(9), T.Resize(4), T.RandAugment()], ids=repr
)
def test_masks_that_do_not_follow_their_images_are_warned_of(moving):
    masks, names = noise(4, 6, 8, seed=1) % 3, ("image", "targets")
    data = imfeed.from_arrays(noise(4, 6, 8, 3), masks)
    with pytest.warns(imfeed.DataWarning, match=r"no longer match.*with_fields"):
        np.testing.assert_array_equal(
            imfeed.Loader(data, 4, transforms=[moving], fields=names).batch(0, 0).targets, masks
        )
    imfeed.Loader(data, transforms=[T.ColorJitter(0.2), T.Normalize(0.5, 0.5)], fields=names)
    imfeed.Loader(data, transforms=[moving], fields="image")


@pytest.mark.parametrize("shape", [(32, 48), (16, 24), (1, 21, 32), (64, 96, 2)])
def test_masks_at_any_scale_are_warned_of_as_labels_and_in_records(shape):
    data = imfeed.from_arrays(noise(4, 32, 48, 3), noise(4, *shape), label_type="value")
    with pytest.warns(imfeed.DataWarning, match="'label' .*no longer match"):
        imfeed.Loader(data, transforms=[T.RandomHorizontalFlip()])
    with pytest.warns(imfeed.DataWarning, match="'label' .*no longer match"):
        imfeed.pack(data, "small.tfrecords", size=8)
    advised = data.with_fields(target=fields.Value(data.labels))
    imfeed.Loader(advised, transforms=[T.RandomHorizontalFlip()], fields=("image", "target"))


@pytest.mark.parametrize("shape", [(4, 6), (32, 32), (17, 2)])
def test_other_matrices_are_not_taken_for_masks(shape):
    data = imfeed.from_arrays(noise(4, 32, 48, 3), noise(4, *shape), label_type="value")
    batch = imfeed.Loader(data, 4, transforms=[T.RandomHorizontalFlip()]).batch(0, 0)
    np.testing.assert_array_equal(batch.label, noise(4, *shape))
