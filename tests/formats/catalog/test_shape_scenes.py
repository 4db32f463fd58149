"""The generated scenes have targets that lie exactly on their pixels."""

import hashlib
import pickle
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import imfeed


@pytest.fixture(scope="module")
def scenes() -> imfeed.Dataset:
    return imfeed.load("shape-scenes", "test", instance_masks=True)


def test_every_target_lies_on_its_pixels(scenes: imfeed.Dataset) -> None:
    names, counts = scenes.fields["objects"].classes, set()
    assert scenes.fields["segmentation"].classes == ["background", *names]
    for sample in map(scenes.sample, range(len(scenes))):
        image, objects = sample["image"], sample["objects"]
        counts.add(len(objects["boxes"]))
        assert np.array_equal(image.max(axis=2) >= 200, sample["segmentation"] > 0)
        assert np.array_equal(np.tensordot(objects["labels"] + 1, objects["masks"], 1), sample["segmentation"])
        for box, label, points, mask in zip(*map(objects.get, ("boxes", "labels", "keypoints", "masks")), strict=True):
            assert Image.fromarray(mask).getbbox() == tuple(box)
            assert len(np.unique(image[mask == 1], axis=0)) == 1
            assert names[label] in sample["caption"]
            assert [1 + mask[int(y), int(x)] for x, y, _ in points] == points[:, 2].tolist()
            assert points[1, 0] < points[2, 0]
    assert counts == {0, 1, 2, 3}


def test_every_machine_draws_the_same(scenes: imfeed.Dataset) -> None:
    digest = hashlib.sha256()
    for sample in map(pickle.loads(pickle.dumps(scenes)).sample, range(len(scenes))):
        arrays = sample["image"], sample["segmentation"], *sample["objects"].values()
        digest.update(b"".join(each.tobytes() for each in arrays) + sample["caption"].encode())
    assert digest.hexdigest()[:16] == "e9fba2a51f2a5148"


def test_the_splits_differ_and_have_instance_masks_only_on_request(scenes: imfeed.Dataset) -> None:
    train = imfeed.load("Shape_Scenes", "train")
    assert (len(train), len(scenes), train.shape) == (2000, 200, (64, 64, 3))
    assert not np.array_equal(train[0][0], scenes[0][0])
    assert list(train.sample(0)["objects"]) == ["boxes", "labels", "keypoints"]


def test_a_folder_of_that_name_is_still_read(tmp_path: Path) -> None:
    (tmp_path / "shape_scenes").mkdir()
    Image.new("RGB", (5, 4)).save(tmp_path / "shape_scenes" / "a.png")
    assert imfeed.load("shape_scenes", "train", root=tmp_path).shape == (4, 5, 3)
