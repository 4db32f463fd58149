import os
import pickle
import shutil
import sys

import pytest

import imfeed

from image_files import assert_images, by_pillow, encoded
from support import extra, noise, real, run_python

lmdb = extra("lmdb")


def write_lmdb(folder, count, seed=0):
    images = [noise(40, 50 + number, 3, seed=seed + number) for number in range(count)]
    with lmdb.open(str(folder), map_size=1 << 22) as database, database.begin(write=True) as transaction:
        for number, image in enumerate(images):
            transaction.put(b"key%d" % number, encoded(image, "WEBP" if number % 2 else "PNG", lossless=True))
    (folder / "lock.mdb").unlink()
    return images


def test_the_real_layout(tmp_path):
    shutil.copytree(real("other/lsun"), tmp_path / "copy")
    data = imfeed.load(real("other/lsun"), channels=3)
    assert list(data) == ["train", "valid"]
    with lmdb.open(str(tmp_path / "copy/classroom_train_lmdb"), readonly=True, lock=False) as database:
        assert_images(data["train"], [by_pillow(value) for _, value in database.begin().cursor()])


def test_categories_are_classes_across_splits(tmp_path):
    bedrooms, towers = write_lmdb(tmp_path / "bedroom_train_lmdb", 2), write_lmdb(tmp_path / "tower_train_lmdb", 3, 9)
    write_lmdb(tmp_path / "tower_val_lmdb", 1)
    write_lmdb(tmp_path / "test_lmdb", 1)
    data = imfeed.load(tmp_path)
    assert_images(data["train"], bedrooms + towers)
    assert (data["train"].classes, data["train"].labels.tolist()) == (["bedroom", "tower"], [0, 0, 1, 1, 1])
    assert (data["valid"].labels.tolist(), data["test"].labels) == ([1], None)
    tagged = imfeed.load(tmp_path, "valid", classes=["tower", "bedroom"], label_type="tags")
    assert tagged.labels.tolist() == [[1, 0]]
    assert_images(imfeed.load(tmp_path / "tower_train_lmdb", "train"), towers)
    assert list(imfeed.load(tmp_path / "tower_val_lmdb")) == ["valid"]
    assert os.listdir(tmp_path / "tower_train_lmdb") == ["data.mdb"]


def test_it_pickles_and_survives_a_fork(tmp_path):
    images = write_lmdb(tmp_path / "tower_train_lmdb", 3)
    dataset = imfeed.load(tmp_path, "train")
    assert_images(pickle.loads(pickle.dumps(dataset)), images)
    (tmp_path / "pickled").write_bytes(pickle.dumps(dataset))
    code = """
        import os, pickle, sys
        pickled = open(sys.argv[1], "rb").read()
        dataset = pickle.loads(pickled)
        dataset[0]
        if os.fork() == 0:
            print(dataset[1][0].sum(), pickle.loads(pickled)[1][0].sum(), flush=True)
            sys.exit()
        os.wait()
        print(dataset[2][0].sum())
    """
    assert run_python(code, tmp_path / "pickled").split() == [str(images[number].sum()) for number in (1, 1, 2)]


def test_a_bad_value_is_named(tmp_path):
    with lmdb.open(str(tmp_path / "scenes")) as database, database.begin(write=True) as transaction:
        transaction.put(b"abc", b"not an image")
    with pytest.raises(imfeed.DataError, match=r"record 0 \(key abc\) of .*data\.mdb cannot be decoded"):
        imfeed.load(tmp_path, "train")[0]


@pytest.mark.parametrize(("size", "cause"), [(0, "is empty"), (12288, "is truncated")])
def test_a_cut_database_is_refused(tmp_path, size, cause):
    write_lmdb(tmp_path / "tower_train_lmdb", 9)
    os.truncate(tmp_path / "tower_train_lmdb/data.mdb", size)
    with pytest.raises(imfeed.DataError, match=rf"data\.mdb {cause}"):
        imfeed.load(tmp_path, "train")


def test_the_missing_extra_is_named(tmp_path, monkeypatch):
    write_lmdb(tmp_path / "tower_train_lmdb", 1)
    monkeypatch.setitem(sys.modules, "lmdb", None)
    with pytest.raises(ModuleNotFoundError, match="pip install lmdb"):
        imfeed.load(tmp_path, "train")


def test_a_database_from_lmdb_1(tmp_path, monkeypatch):
    with lmdb.open(str(tmp_path), lib_version=1) as database, database.begin(write=True) as transaction:
        transaction.put(b"a", encoded(noise(9, 9, 3)))
    content = (tmp_path / "data.mdb").read_bytes()
    for name in ("other.db", "old.db"):
        (tmp_path / name).write_bytes(content)
    assert_images(imfeed.load([tmp_path / "other.db"], "train"), [noise(9, 9, 3)])
    (tmp_path / "data.mdb").write_bytes(content[:28] + b"\2" + content[29:])
    with pytest.raises(imfeed.DataError, match="version 2 of LMDB's data format"):
        imfeed.load([tmp_path / "data.mdb"], "train")
    monkeypatch.setattr(lmdb, "__version__", "2.3.0")
    with pytest.raises(imfeed.DataError, match=r"LMDB 1\.0.*lmdb>=3"):
        imfeed.load([tmp_path / "old.db"], "train")
