import gzip
import lzma
import pickle
import shutil
import struct

import numpy as np
import pytest

import imfeed
from imfeed.io.storage.cache import cache_folder

from support import assert_matches_expected, idx_bytes, noise, real, write, write_idx_split


def test_real_mnist():
    assert_matches_expected("mnist")
    assert imfeed.load(real("mnist"), "t10k").classes == list("0123456789")


@pytest.mark.parametrize(
    ("name", "pack"),
    [
        ("train-{}-idx{}-ubyte", bytes),
        ("train-{}.idx{}-ubyte", bytes),
        ("train-{}-idx{}-ubyte.gz", gzip.compress),
        ("train-{}-idx{}-ubyte.gz", bytes),
        ("train-{}-idx{}-ubyte", gzip.compress),
        ("train_{}_idx{}_ubyte.xz", lzma.compress),
        ("MNIST/raw/train-{}-idx{}-ubyte", bytes),
        ("train-{0}-idx{1}-ubyte/train-{0}-idx{1}-ubyte", bytes),
        ("{}", bytes),
    ],
)
def test_every_usual_spelling_by_folder_file_glob_and_list(tmp_path, name, pack):
    images, labels = noise(5, 6, 7), np.uint8([3, 1, 4, 1, 5])
    files = [tmp_path / name.format(*role) for role in (("images", 3), ("labels", 1))]
    for file, array in zip(files, (images, labels), strict=True):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(pack(idx_bytes(array)))
    for source in (tmp_path, files, f"{tmp_path}/**/*", *files[: files[0].parent == files[1].parent]):
        data = imfeed.load(source)
        assert list(data) == ["train"]
        np.testing.assert_array_equal(data["train"].arrays()[0][..., 0], images)
        np.testing.assert_array_equal(data["train"].labels, labels)


def test_packed_and_unpacked_copies_count_once_and_a_broken_one_is_passed_over(tmp_path):
    for suffix in ("", ".gz"):
        images, _ = write_idx_split(tmp_path, "t10k", 7, suffix=suffix)
    assert len(imfeed.load(tmp_path, "test")) == 7
    (tmp_path / "t10k-images-idx3-ubyte").write_bytes(b"")
    np.testing.assert_array_equal(imfeed.load(tmp_path, "test").arrays()[0], images)


def test_wider_types_are_big_endian(tmp_path):
    images = noise(2, 3, 3)
    write(tmp_path / "a-images-idx3-float", idx_bytes(images.astype(np.float32)))
    write(tmp_path / "a-labels-idx1-int", idx_bytes(np.int32([300, 2])))
    data = imfeed.load(tmp_path, "train")
    assert (data.labels.tolist(), data[1][0][..., 0].tolist()) == ([300, 2], images[1].tolist())


GOOD = idx_bytes(noise(9, 28, 28))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (GOOD[:10], "cut short within its header"),
        (GOOD[:-1], "truncated.*7,056 bytes, but only 7,055"),
        (GOOD + b"x", "more follow"),
        (gzip.compress(GOOD)[:3000], "ends too early"),
        (gzip.compress(GOOD)[:-8] + bytes(8), "is damaged"),
        (b"<!DOCTYPE html><title>404</title>", "HTML page"),
        (b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        (struct.pack(">4I", 0x803, 2**31, 2**12, 2**12), "header claims 2147483648×4096×4096"),
        (gzip.compress(struct.pack(">4I", 0x803, 2**31, 2**12, 2**12)), "header claims"),
        (idx_bytes(noise(8, 28, 28)), "8 images, but .*train-labels.* 9 labels"),
    ],
    ids=range(11),
)
def test_a_broken_split_names_its_file_and_does_not_block_the_others(tmp_path, content, message):
    write_idx_split(tmp_path, "train", 9, suffix="")
    write_idx_split(tmp_path, "t10k", 3)
    (tmp_path / "train-images-idx3-ubyte").write_bytes(content)
    data = imfeed.load(tmp_path)
    with pytest.raises(imfeed.DataError, match=f"train-images-idx3-ubyte .*{message}"):
        data["train"]
    assert len(data["test"]) == 3


def test_a_real_interrupted_download():
    data = imfeed.load(real("broken/interrupted-mnist"))
    for split, message in (("train", "is empty"), ("test", "ends too early")):
        with pytest.raises(imfeed.DataError, match=message):
            data[split]


def test_missing_partners_are_reported(tmp_path):
    write_idx_split(tmp_path, "train", 4)
    write_idx_split(tmp_path, "t10k", 4)
    (tmp_path / "train-labels-idx1-ubyte.gz").unlink()
    (tmp_path / "t10k-images-idx3-ubyte.gz").unlink()
    data = imfeed.load(tmp_path)
    with pytest.warns(imfeed.DataWarning, match="no file of labels"):
        assert data["train"].labels is None
    with pytest.raises(imfeed.DataError, match="images is missing"):
        data["test"]


def test_two_data_sets_under_one_folder_are_not_mixed(tmp_path):
    for name in ("MNIST", "FashionMNIST"):
        write_idx_split(tmp_path / name / "raw", "train", 4)
    with pytest.raises(imfeed.DataError, match="different data sets"):
        imfeed.load(tmp_path, "train")


def test_a_mapped_file_pickles_as_its_path_and_a_change_is_noticed(tmp_path):
    images, _ = write_idx_split(tmp_path, "train", 200, suffix="")
    data = imfeed.load(tmp_path, "train")
    pickled = pickle.dumps(data)
    assert len(pickled) < images.nbytes / 20
    np.testing.assert_array_equal(pickle.loads(pickled).arrays()[0], images)
    write_idx_split(tmp_path, "train", 2, suffix="")
    for use in (lambda: data[199], lambda: list(imfeed.Loader(data)), lambda: pickle.loads(pickled)):
        with pytest.raises(imfeed.DataError, match="changed"):
            use()


def test_a_large_packed_file_is_unpacked_once_and_again_when_it_changes(tmp_path):
    for seed in (0, 1):
        images, _ = write_idx_split(tmp_path / "data", "train", 1500, seed=seed)
        for _ in range(2):
            np.testing.assert_array_equal(imfeed.load(tmp_path / "data", "train").arrays()[0], images)
        (entry,) = cache_folder().glob("unpacked-*")
    assert len(list((tmp_path / "data").iterdir())) == 2
    entry.write_bytes(entry.read_bytes()[:-5000])
    np.testing.assert_array_equal(imfeed.load(tmp_path / "data", "train").arrays()[0], images)
    shutil.rmtree(cache_folder())
    cache_folder().touch()  # now nothing can be kept there
    np.testing.assert_array_equal(imfeed.load(tmp_path / "data", "train").arrays()[0], images)


def test_no_samples_of_a_vast_size_is_damage(tmp_path):
    with pytest.raises(imfeed.DataError, match="header gives the shape"):
        imfeed.load(write(tmp_path / "a.idx3-ubyte", b"\0\0\x08\3" + bytes(4) + b"\xff" * 8), "train")
