"""A file for each class, flat rows, and many shards."""

import numpy as np
import pytest

import imfeed
from imfeed.formats.arrays import named_arrays

from support import noise


def save_each(folder, names):
    for level, name in enumerate(names):
        (folder / name).parent.mkdir(exist_ok=True)
        np.save(folder / f"{name}.npy", np.full((2, 784), level, np.uint8))


def named(dataset):
    return {int(image[0, 0, 0]): dataset.classes[label] for image, label in dataset}


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (
            ["cat", "The Eiffel Tower", "train", "t-shirt"],
            {"train": {0: "cat", 1: "The Eiffel Tower", 2: "train", 3: "t-shirt"}},
        ),
        (["full_numpy_bitmap_owl", "full_numpy_bitmap_ant"], {"train": {0: "owl", 1: "ant"}}),
        (["train/ant", "train/owl", "test/owl"], {"train": {0: "ant", 1: "owl"}, "test": {2: "owl"}}),
        (
            ["ant_train_1", "ant_train_2", "owl_train", "owl_val"],
            {"train": {0: "ant", 1: "ant", 2: "owl"}, "valid": {3: "owl"}},
        ),
    ],
)
def test_a_file_for_each_class(tmp_path, names, expected):
    save_each(tmp_path, names)
    data = imfeed.load(tmp_path)
    assert {split: named(dataset) for split, dataset in data.items()} == expected
    assert all(dataset.classes == sorted(set(expected["train"].values())) for dataset in data.values())


@pytest.mark.parametrize("names", [["clean", "noisy"], ["photos", "masks"], ["set_part_a", "set_part_b"]])
def test_parts_and_versions_are_classes_only_on_request(tmp_path, names):
    save_each(tmp_path, names)
    with pytest.raises(imfeed.DataError, match='label_type="class"'):
        imfeed.load(tmp_path, "train")
    assert named(imfeed.load(tmp_path, "train", label_type="class")) == dict(enumerate(names))


def test_globs_stay_unlabelled_and_classes_can_be_ordered(tmp_path):
    save_each(tmp_path, ["ant", "owl"])
    assert imfeed.load(tmp_path / "*.npy", "train").labels is None
    assert imfeed.load(tmp_path, "train", classes=["owl", "ant"]).labels.tolist() == [1, 1, 0, 0]
    with pytest.raises(imfeed.DataError, match="'ant', which classes= lacks"):
        imfeed.load(tmp_path, "train", classes=["owl"])


def test_a_file_with_a_row_for_each_image_is_not_dropped_in_silence(tmp_path):
    np.save(tmp_path / "images.npy", noise(3, 8, 8))
    np.save(tmp_path / "mean.npy", np.zeros(3))
    np.save(tmp_path / "species.npy", [2, 0, 1])
    with pytest.warns(imfeed.DataWarning, match=r"species\.npy is not read.*label_key="):
        imfeed.load(tmp_path)
    assert imfeed.load(tmp_path, "train", label_key="species").labels.tolist() == [2, 0, 1]


@pytest.mark.parametrize("grey", [False, True])
def test_planes_are_never_read_as_pixels_unasked(tmp_path, grey):
    images = (noise(5, 16, 16, 1 if grey else 3) // 32).cumsum(axis=1).cumsum(axis=2) // 8 + np.zeros(3, int)
    np.savez(tmp_path / "planes.npz", data=images.transpose(0, 3, 1, 2).reshape(5, -1))
    np.savez(tmp_path / "pixels.npz", data=images.reshape(5, -1))
    with pytest.raises(imfeed.DataError, match=r'shape=\(16, 16, 3\).*layout="NCHW"'):
        imfeed.load(tmp_path / "planes.npz")
    with pytest.raises(imfeed.DataError, match=r'planes\.npz.*scramble.*layout="NCHW"'):
        imfeed.load(tmp_path / "planes.npz", "train", shape=(16, 16, 3))
    for name, options in (("planes.npz", {"layout": "NCHW"}), ("pixels.npz", {})):
        found = imfeed.load(tmp_path / name, "train", shape=(16, 16, 3), **options).arrays()[0]
        np.testing.assert_array_equal(found, images)


def test_the_work_on_names_grows_with_the_number_of_shards(tmp_path, monkeypatch):
    for shard in range(60):
        np.save(tmp_path / f"x_{shard:02}.npy", np.full((2, 6, 6), shard, np.uint8))
        np.save(tmp_path / f"y_{shard:02}.npy", [shard, shard])
    calls, family = [], named_arrays._family
    monkeypatch.setattr(named_arrays, "_family", lambda file: calls.append(file) or family(file))
    images, labels = imfeed.load(tmp_path / "x_*.npy", "train").arrays()
    assert images[:, 0, 0, 0].tolist() == labels.tolist() == np.arange(60).repeat(2).tolist()
    assert len(calls) < 10 * 60


def test_names_in_bytes_are_decoded_as_asked(tmp_path):
    np.savez(tmp_path / "a.npz", x=noise(2, 5, 6), y=["žába".encode("cp1250"), b"ant"])
    data = imfeed.load(tmp_path, "train", text_encoding="cp1250")
    assert (data.classes, data.labels.tolist()) == (["ant", "žába"], [1, 0])
    with pytest.raises(imfeed.DataError, match=r"item 0 of 'y' in .* is not ASCII"):
        imfeed.load(tmp_path, "train", text_encoding="ascii")
