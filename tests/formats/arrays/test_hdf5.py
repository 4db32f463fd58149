import pickle
import sys
import tracemalloc
import warnings

import numpy as np
import pytest

import imfeed
from imfeed.formats.arrays import hdf5
from imfeed.io.storage.inventory import items

from support import extra, noise

IMAGES, OTHERS, LABELS = noise(4, 5, 6, 3), noise(4, 5, 6, 3, seed=1), [2, 0, 1, 0]


def save(path, arrays, userblock_size=0, **storage):
    with extra("h5py").File(path, "w", userblock_size=userblock_size) as file:
        for key, values in arrays.items():
            file.create_dataset(key, data=values, **(storage if np.ndim(values) > 2 else {}))
    return path


def check(dataset, images=IMAGES, labels=LABELS):
    np.testing.assert_array_equal(dataset.arrays()[0], images)
    assert dataset.labels.tolist() == labels


@pytest.mark.parametrize("storage", [{}, {"userblock_size": 512}, {"chunks": (3, 2, 2, 1)}, {"compression": "lzf"}])
@pytest.mark.parametrize("dtype", ["u1", ">i2", "<f4"])
def test_groups_give_splits_labels_classes_and_columns(tmp_path, storage, dtype):
    arrays = {"train/images": IMAGES.astype(dtype), "train/labels": LABELS, "train/age": [5, 6, 7, 8]}
    arrays |= {"val/images": OTHERS.transpose(0, 3, 1, 2), "val/labels": LABELS[::-1], "classes": ["a", "b", "é"]}
    data = imfeed.load(save(tmp_path / "pets.hdf5", arrays, **storage))
    check(data["train"])
    check(pickle.loads(pickle.dumps(data["valid"])), OTHERS, LABELS[::-1])
    assert (data["valid"].classes, data["train"].columns["age"].tolist()) == (["a", "b", "é"], [5, 6, 7, 8])


def test_images_and_labels_in_files_of_their_own_beside_a_table_and_a_model(tmp_path):
    save(tmp_path / "patches_test_x.h5", {"x": IMAGES})
    save(tmp_path / "patches_test_y.h5", {"y": np.reshape(LABELS, (4, 1, 1, 1)).astype(np.uint8)})
    save(tmp_path / "net.h5", {"layers/features/kernel": np.zeros((3, 3, 3, 4), np.float32)})
    (tmp_path / "patches_test_meta.csv").write_text("slide,place\na,1\n")
    assert list(imfeed.load(tmp_path / "patches_test_x.h5")) == ["test"]
    check(imfeed.load(tmp_path / "patches_test_x.h5", "test"))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*patches_test_meta.csv")
        check(imfeed.load(tmp_path, "test"))


@pytest.mark.parametrize("storage", [{}, {"chunks": (7, 64, 32), "compression": "gzip"}])
def test_a_large_array_is_never_held_in_memory(tmp_path, monkeypatch, storage):
    monkeypatch.setattr(hdf5, "_USUAL_SLAB", 100_000)
    images = noise(1000, 64, 64) // 64
    path = save(tmp_path / "a.h5", {"x": images}, **storage)
    tracemalloc.start()
    dataset = imfeed.load(path, "train")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < images.nbytes / 4
    assert len(list(items())) == bool(storage)
    np.testing.assert_array_equal(dataset.arrays()[0][..., 0], images)


def test_what_cannot_be_read_is_named(tmp_path):
    h5py, whole = extra("h5py"), save(tmp_path / "whole.h5", {"x": IMAGES}).read_bytes()
    (tmp_path / "cut.h5").write_bytes(whole[:-9])
    (tmp_path / "page.h5").write_bytes(b"<html>")
    with h5py.File(tmp_path / "unfilled.h5", "w") as file:
        file.create_dataset("x", (10**9, 32, 32), "u1", chunks=(1, 32, 32))
    with h5py.File(tmp_path / "outside.h5", "w") as file:
        file.create_dataset("x", (2, 8, 8), "u1", external=[("whole.h5", 0, 128)])
    with h5py.File(tmp_path / "filtered.h5", "w") as file:
        file.create_dataset("x", (2, 8, 8), "u1", compression=32001, allow_unknown_filter=True)
    save(tmp_path / "singles.h5", {"cat": noise(9, 9, 3), "dog": noise(8, 9, 3)})
    causes = {"cut": "truncated", "page": "HTML", "unfilled": "never filled", "outside": "other files"}
    for name, cause in (causes | {"filtered": "hdf5plugin", "singles": "one image each"}).items():
        with pytest.raises(imfeed.DataError, match=f"{name}.h5.*{cause}"):
            imfeed.load(tmp_path / f"{name}.h5", "train")


def test_a_missing_h5py_is_named(tmp_path, monkeypatch):
    save(tmp_path / "pets.h5", {"x": IMAGES})
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(ModuleNotFoundError, match="pip install h5py"):
        imfeed.load(tmp_path)


@pytest.mark.parametrize("shape", [(3, 64, 80), (20, 30, 3)])
def test_a_file_for_each_sample_is_not_read_as_grey_images(tmp_path, shape):
    for number in range(2):
        save(tmp_path / f"0{number}.h5", {"rgb": noise(*shape, seed=number), "depth": np.ones((64, 80))})
    with pytest.raises(imfeed.DataError, match=r'one image each.*layout="NHW"'):
        imfeed.load(tmp_path, "train")
    np.testing.assert_array_equal(imfeed.load(tmp_path, "train", layout="NHW")[0][0][..., 0], noise(*shape)[0])


def test_labels_under_an_unusual_name_are_pointed_out(tmp_path):
    others = {"redshift": [0.5, 0.5, 0.1, 0.2], "number": [7, 8, 9, 10], "survey": [1, 1, 1, 1]}
    assert imfeed.load(save(tmp_path / "a.h5", {"images": IMAGES, **others}), "train").labels is None
    path = save(tmp_path / "b.h5", {"images": IMAGES, "answer": LABELS, **others})
    with pytest.warns(imfeed.DataWarning, match="If they are in 'answer', pass label_key="):
        imfeed.load(path, "train")
    check(imfeed.load(path, "train", label_key="answer"))


@pytest.mark.parametrize(("key", "values"), [("usage", ["Train", "Test"] * 2), ("split", [0, 0, 0, 1])])
def test_an_array_of_splits_is_pointed_out(tmp_path, key, values):
    with pytest.warns(imfeed.DataWarning, match=f"{key!r} beside .* all images are read as one split"):
        check(imfeed.load(save(tmp_path / "a.h5", {"images": IMAGES, "labels": LABELS, key: values}), "train"))


def test_depth_maps_beside_the_images_are_not_dropped_in_silence(tmp_path):
    path = save(tmp_path / "a.h5", {"images": IMAGES, "labels": LABELS, "depths": np.ones((4, 5, 6))})
    with pytest.warns(imfeed.DataWarning, match="'depths' in .* is not read"):
        check(imfeed.load(path, "train"))
    check(imfeed.load(path, "train", image_key="images"))


def test_splits_in_an_attribute_and_links_to_other_files_are_pointed_out(tmp_path):
    h5py = extra("h5py")
    with h5py.File(save(tmp_path / "a.h5", {"features": IMAGES, "targets": LABELS}), "a") as file:
        file.attrs["split"] = np.array([(b"train", 3), (b"test", 4)], [("split", "S5"), ("stop", "i8")])
    with pytest.warns(imfeed.DataWarning, match="lists splits in its attribute"):
        check(imfeed.load(tmp_path / "a.h5", "train"))
    with h5py.File(save(tmp_path / "b.h5", {"images": IMAGES}), "a") as file:
        file["labels"] = h5py.ExternalLink("a.h5", "targets")
    with pytest.warns(imfeed.DataWarning, match="'labels' in .* is a link to another file"):
        assert imfeed.load(tmp_path / "b.h5", "train").labels is None
