import os
import pickle
import zipfile

import numpy as np
import pytest

import imfeed
from imfeed.formats.detect.opening import format_at

from archives import torch_series, torch_zip
from kinds import store
from support import extra, noise, run_python, write

IMAGES, LABELS = noise(6, 9, 7, 3), np.array([2, 0, 1, 0, 1, 2])


def check(dataset, rows=slice(None), images=IMAGES):
    np.testing.assert_array_equal(dataset.arrays()[0], images[rows])
    np.testing.assert_array_equal(dataset.labels, LABELS[rows])


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
@pytest.mark.parametrize("splits", [("train", "test"), ("train", "valid", "test")])
def test_pairs_of_rows_in_256ths(tmp_path, protocol, splits):
    digits = noise(6, 28, 28, 1)
    pairs = [(digits[at::3].reshape(2, -1) / np.float32(256), LABELS[at::3]) for at in range(len(splits))]
    write(tmp_path / "digits.pkl.gz", pickle.dumps(pairs, protocol))
    data = imfeed.load(tmp_path)
    assert tuple(data) == splits
    for at, split in enumerate(splits):
        check(data[split], slice(at, None, 3), digits)


@pytest.mark.parametrize("key", ["features", "data"])
def test_a_dict_that_begins_like_cifar(tmp_path, key):
    content = {"labels": LABELS.tolist(), key: IMAGES, "sizes": LABELS * 2, "label_names": ["a", "b", "c"], 1: None}
    dataset = imfeed.load(write(tmp_path / "valid.p", pickle.dumps(content)), "valid")
    check(dataset)
    assert (dataset.classes, dataset.columns["sizes"].tolist()) == (["a", "b", "c"], (LABELS * 2).tolist())


@pytest.mark.parametrize("zipped", [True, False])
def test_what_torch_saves(tmp_path, zipped):
    torch = extra("torch")
    images, labels = torch.from_numpy(IMAGES), torch.from_numpy(LABELS)
    views = {"x_train": images[1::2].permute(0, 3, 1, 2), "y_train": labels[1::2].int()}
    for name, content in {
        "a.pt": views | {"test": (images[:2] / 255, labels[:2])},
        "val.pth": (images, labels),
    }.items():
        torch.save(content, tmp_path / name, _use_new_zipfile_serialization=zipped)
    network = torch.nn.Sequential()
    network.add_module("features", torch.nn.Conv2d(3, 3, 3))
    for name, content in {"net.pt": network.state_dict(), "whole.pt": network, "model.pt": {"x": images}}.items():
        torch.save(content, tmp_path / name, _use_new_zipfile_serialization=zipped)
    data = imfeed.load(tmp_path)
    check(data["train"], slice(1, None, 2))
    check(data["test"], slice(2))
    check(pickle.loads(pickle.dumps(data["valid"])))


def test_torch_is_not_imported(tmp_path):
    path = write(tmp_path / "training.pt", torch_zip(IMAGES, LABELS))
    code = f"import sys, imfeed; print(imfeed.load({str(path)!r}, 'train')[5][0].sum(), 'torch' in sys.modules)"
    assert run_python(code).split() == [str(IMAGES[5].sum()), "False"]


def test_no_code_is_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    trap, series = pickle.dumps((IMAGES, Trap()), 2), torch_series(IMAGES, LABELS)
    write(tmp_path / "train.pkl", trap)
    write(tmp_path / "train.pt", series[:15] + trap)
    with zipfile.ZipFile(tmp_path / "train.pth", "w") as archive:
        archive.writestr("a/data.pkl", trap)
    for name in ("train.pkl", "train.pt", "train.pth"):
        with pytest.raises(imfeed.DataError, match=f"{name}.*mkdir.*could run code"):
            imfeed.load(tmp_path / name, "train")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("save", [torch_zip, torch_series, lambda *pair: pickle.dumps(pair)])
def test_a_cut_file_spoils_only_its_split(tmp_path, save):
    write(tmp_path / "training.pt", save(IMAGES, LABELS))
    write(tmp_path / "test.pt", save(IMAGES, LABELS)[:-30])
    data = imfeed.load(tmp_path)
    check(data["train"])
    with pytest.raises(imfeed.DataError, match=r"test\.pt is truncated"):
        data["test"]


def test_a_tensor_cannot_reach_outside_its_storage(tmp_path):
    content = torch_series(IMAGES, LABELS).replace(b"QK\x00", b"QK\x09", 1)
    with pytest.raises(imfeed.DataError, match="damaged"):
        imfeed.load(write(tmp_path / "train.pt", content), "train")


def test_a_list_that_holds_itself_many_times_is_refused(tmp_path):
    content = []
    content += [content] * 1000
    with pytest.raises(imfeed.DataError, match="separate items"):
        imfeed.load(write(tmp_path / "train.pkl", pickle.dumps(content)))


@pytest.mark.parametrize("kind", ["npy", "zip", "folder", "csv", None])
def test_checkpoints_do_not_change_the_format_of_a_folder(tmp_path, kind):
    if kind:
        store(kind, tmp_path)
    before, weights = format_at(tmp_path), np.zeros((8, 3, 3, 3), np.float32)
    write(tmp_path / "model.pt", torch_zip(weights, np.zeros(8, np.float32)))
    write(tmp_path / "net.pkl", pickle.dumps({"features.0.weight": weights}))
    write(tmp_path / "optimizer.pkl", pickle.dumps({"data": weights, "labels": [1]}))
    write(tmp_path / "encoder.pkl", pickle.dumps(os.getcwd))
    with extra("h5py").File(tmp_path / "model.h5", "w") as file:
        file["conv/kernel"] = weights
    assert format_at(tmp_path) == before


def test_a_dict_of_the_rows_of_each_class(tmp_path):
    for split, rows in {"train": {"n7": [0, 2, 5], "n1": [4, 1, 3]}, "test": {"n3": list(range(6))}}.items():
        write(tmp_path / f"cache-{split}.pkl", pickle.dumps({"image_data": IMAGES, "class_dict": rows}))
    data = imfeed.load(tmp_path)
    assert data["train"].classes == data["test"].classes == ["n1", "n3", "n7"]
    assert (data["train"].labels.tolist(), data["test"].labels.tolist()) == ([2, 0, 2, 0, 0, 2], [1] * 6)
