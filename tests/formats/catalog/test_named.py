"""Finding copies that other tools hold."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import imfeed
from imfeed.formats.catalog import places

from support import lacking, real, write_cifar_batch, write_idx_split

SYSTEM_FOLDERS = places.SYSTEM_FOLDERS


@pytest.fixture
def fashion():
    folder = Path("/usr/share/datasets/fashion-mnist")
    if not folder.is_dir():
        lacking("Debian's dataset-fashion-mnist")
    return folder


def copy_test_split(source, folder, pattern="t10k-*"):
    folder.mkdir(parents=True, exist_ok=True)
    for file in source.glob(pattern):
        shutil.copy(file, folder)


@pytest.mark.parametrize("name", ["fashion-mnist", "FashionMNIST", "fashion_mnist", "Fashion MNIST", "fmnist"])
def test_debians_copy_under_any_spelling(fashion, monkeypatch, name):
    monkeypatch.setattr(places, "SYSTEM_FOLDERS", SYSTEM_FOLDERS)
    data = imfeed.load(name, "test", download=False)
    assert (len(data), data.classes[data[0][1]]) == (10000, "Ankle boot")


@pytest.mark.parametrize("place", ["root", "root/MNIST/raw", "root/mnist", "data/MNIST/raw", "data/mnist/MNIST/raw"])
def test_mnist_where_torchvision_and_scripts_keep_it(place):
    copy_test_split(real("mnist"), Path(place))
    data = imfeed.load("MNIST", root="root", download=False)
    assert data["test"].labels[:4].tolist() == [7, 2, 1, 0]
    with pytest.raises(FileNotFoundError, match="train split"):
        data["train"]


def test_keras_copies(tmp_path, monkeypatch, fashion):
    monkeypatch.setenv("KERAS_HOME", str(tmp_path))
    folder = tmp_path / "datasets"
    copy_test_split(fashion, folder / "fashion-mnist")
    images, labels = imfeed.load(real("mnist"), "test").arrays()
    np.savez(folder / "mnist.npz", x_test=images[..., 0], y_test=labels.astype(np.uint8))
    write_cifar_batch(folder / "cifar-100-python-target" / "cifar-100-python" / "test", 3, hundred=True)
    shutil.copy(real("cifar/cifar-10-python-subset.tar.gz"), folder / "cifar-10-batches-py-target_archive")
    names = ("mnist", "fashion-mnist", "CIFAR-10", "cifar100")
    with pytest.warns(imfeed.DataWarning, match="test images, not the official 10,000"):
        found = {name: imfeed.load(name, "test", download=False) for name in names}
    assert [len(data) for data in found.values()] == [10000, 10000, 1000, 3]
    assert (found["mnist"][0][1], found["fashion-mnist"][0][1]) == (7, 9)


@pytest.mark.parametrize("place", ["", "MNIST/raw", "FashionMNIST/raw", "KMNIST/raw"])
def test_the_look_alikes_are_never_taken_for_each_other(tmp_path, fashion, place):
    for held, source in (("mnist", real("mnist")), ("fashion-mnist", fashion)):
        copy_test_split(source, tmp_path / held / place)
        for asked in {"mnist", "fashion-mnist", "kmnist"} - {held}:
            with pytest.raises(FileNotFoundError):
                imfeed.load(asked, "test", root=tmp_path / held, download=False)


def test_one_look_alikes_images_with_anothers_labels_are_refused(tmp_path, fashion):
    copy_test_split(real("mnist"), tmp_path)
    copy_test_split(fashion, tmp_path, "t10k-images*")
    for source in ("mnist", tmp_path):
        with pytest.raises(imfeed.DataError, match="images are those of fashion-mnist, but the labels those of mnist"):
            imfeed.load(source, "test", root=tmp_path, download=False)


def test_unofficial_content_is_taken_only_from_a_folder_of_that_name_and_with_a_warning():
    write_idx_split(Path("data"), "train", 5)
    with pytest.raises(FileNotFoundError):
        imfeed.load("kmnist", download=False)
    write_idx_split(Path("data/KMNIST/raw"), "train", 6)
    with pytest.warns(imfeed.DataWarning, match="not the official ones"):
        data = imfeed.load("kmnist", "train", download=False)
    assert (len(data), data.classes[1]) == (6, "ki")


def test_cifar_10_is_not_cifar_100(tmp_path):
    write_cifar_batch(tmp_path / "cifar100" / "test_batch", 3)
    with pytest.raises(FileNotFoundError, match=r"cifar-100-python\.tar\.gz"):
        imfeed.load("cifar100", root=tmp_path, download=False)
    with pytest.warns(imfeed.DataWarning, match="has 10 train images, not the official 50,000"):
        assert len(imfeed.load("cifar10", "train", root=real("cifar"), download=False)) == 10


def test_a_broken_copy_is_named(tmp_path):
    with pytest.raises(imfeed.DataError, match=r"(?s)interrupted-mnist.*is empty.*download=False"):
        imfeed.load("mnist", root=real("broken/interrupted-mnist"), download=False)


def test_root_may_hold_cifars_batches_under_any_name(tmp_path):
    write_cifar_batch(tmp_path / "mine" / "test_batch", 3)
    with pytest.warns(imfeed.DataWarning, match="mine is taken for cifar10, though it has 3 test images"):
        assert len(imfeed.load("cifar10", "test", root=tmp_path / "mine", download=False)) == 3
    with pytest.raises(FileNotFoundError):
        imfeed.load("cifar100", "test", root=tmp_path / "mine", download=False)


def test_a_copy_is_recognised_whatever_labels_are_asked_for():
    copy_test_split(real("mnist"), Path("root"))
    tags = imfeed.load("mnist", "test", root="root", download=False, label_type="tags")
    assert (tags.labels[:2].nonzero()[1].tolist(), tags.classes) == ([7, 2], list("0123456789"))
    values = imfeed.load("mnist", "test", root="root", download=False, label_type="value")
    assert (values.labels[:2].tolist(), values.labels.dtype, values.classes) == ([7, 2], np.float32, None)
