import os
import pickle
import random
import shutil
import tarfile

import numpy as np
import pytest

import imfeed
from imfeed.formats.arrays.plain_pickle import read_pickle

from support import assert_matches_expected, noise, real, write, write_cifar_batch


@pytest.mark.parametrize(
    "path", ["cifar/cifar-10-python-subset.tar.gz", "cifar/cifar-10-batches-bin", "cifar/cifar-100-binary"]
)
def test_real_files(path):
    assert_matches_expected(path)


def test_real_class_names_and_coarse_labels():
    assert imfeed.load(real("cifar/cifar-10-python-subset.tar.gz"), "test").classes[:3] == [
        "airplane",
        "automobile",
        "bird",
    ]
    folder = real("cifar/cifar-100-binary")
    fine, coarse = imfeed.load(folder, "train"), imfeed.load(folder, "train", label_key="coarse_label")
    assert (fine.num_classes, coarse.num_classes, fine.classes[0]) == (100, 20, "apple")
    assert (
        fine.columns["coarse_label"].tolist()
        == coarse.labels.tolist()
        == list((folder / "train.bin").read_bytes()[::3074])
    )


def test_batches_one_to_four_train_and_five_validates(tmp_path):
    made = [write_cifar_batch(tmp_path / f"data_batch_{number}", 3, seed=number) for number in range(1, 6)]
    train = imfeed.load([tmp_path / f"data_batch_{number}" for number in (4, 3, 2, 1)], "train")
    np.testing.assert_array_equal(train.arrays()[0], np.concatenate([images for images, _ in made[3::-1]]))
    assert imfeed.load(tmp_path / "data_batch_5", "train").labels.tolist() == made[4][1]
    assert len(imfeed.load(tmp_path / "data_batch_[1-4]", "train")) == 12
    (tmp_path / "data_batch_3").unlink()
    with pytest.warns(imfeed.DataWarning, match="data_batch_3 is missing"):
        imfeed.load(tmp_path, "train")


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_cifar_100_pickles_in_every_protocol_loose_and_packed(tmp_path, protocol):
    folder = tmp_path / "loose" / "cifar-100-python"
    images, labels = write_cifar_batch(folder / "test", 4, protocol=protocol, hundred=True)
    write(folder / "meta", pickle.dumps({"fine_label_names": [f"n{i}" for i in range(100)]}, protocol))
    (folder / "file.txt~").touch()
    with tarfile.open(tmp_path / "anything.tgz", "w:gz") as archive:
        archive.add(folder, folder.name)
    shutil.copy(tmp_path / "anything.tgz", folder.parent / "cifar-100-python.tar.gz")
    for source in (folder, folder.parent, folder / "test", tmp_path / "anything.tgz"):
        data = imfeed.load(source, "test")
        np.testing.assert_array_equal(data.arrays()[0], images)
        assert (data.labels.tolist(), data.classes[7]) == (labels, "n7")
        assert data.columns["coarse_label"].tolist() == [label // 5 for label in labels]


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_the_pickle_reader_agrees_with_pythons(protocol):
    arrays = {"c": noise(3, 700), "fortran": np.asfortranarray(noise(3, 700)), "big": np.arange(5, dtype=">i4")}
    plain = {"list": [1, -2, 70000, 2**40, 0.5, None, True, "é", b"x", (1, 2, 3, 4)], "scalars": [np.int64(3)]}
    found = read_pickle(np.frombuffer(pickle.dumps(arrays | plain, protocol), np.uint8))
    assert {key: found[key] for key in plain} == plain
    for key, array in arrays.items():
        np.testing.assert_array_equal(found[key], array)


@pytest.mark.parametrize("protocol", [0, 2, 5])
def test_a_pickle_can_run_no_code(tmp_path, protocol):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    for data in (Trap(), np.array([Trap()], object)):
        with pytest.raises(imfeed.DataError, match="data_batch_1" + ".*could run code" * (protocol > 0)):
            imfeed.load(
                write(tmp_path / "data_batch_1", pickle.dumps({"data": data, "labels": [0]}, protocol)), "train"
            )
    assert not (tmp_path / "ran").exists()


def test_any_damage_to_a_pickle_gives_data_or_a_value_error():
    rng, valid = random.Random(0), pickle.dumps({"data": noise(2, 3), "labels": [1, 2], "name": "x"}, 2)
    refused = 0
    for _ in range(3000):
        damaged = bytearray(valid)
        for _ in range(rng.randint(1, 3)):
            damaged[rng.randrange(len(valid))] = rng.choice([rng.randrange(256), rng.choice(valid)])
        try:
            assert isinstance(read_pickle(np.frombuffer(damaged, np.uint8)), dict)
        except ValueError:
            refused += 1
    assert refused > 2000


VALID = pickle.dumps({"data": noise(2, 3072), "labels": [0, 1]}, 2)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("data_batch_1", b"", "is empty"),
        ("data_batch_1", VALID[:-500], "truncated"),
        ("data_batch_1", b"\x80\x04\x8e" + (2**42).to_bytes(8, "little"), "truncated"),
        ("data_batch_1", pickle.dumps({"data": noise(2, 3072), "labels": [0]}), "2 images but 1 labels"),
        ("data_batch_1", pickle.dumps({"weights": 1}), r"not a CIFAR batch.*\['weights'\]"),
        ("data_batch_1.bin", bytes(3073 * 2 + 5), "record 2 has 5 of its 3073 bytes"),
        ("data_batch_1.bin", bytes(3073) + b"\x4d" * 3073, r"record 1 has the label \[77\]"),
        ("cifar-10-python.tar.gz", b"\n<html><body>Quota exceeded", "HTML page"),
    ],
    ids=range(8),
)
def test_broken_files(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(imfeed.DataError, match=f"{name}.*{message}"):
        imfeed.load(tmp_path, "train")


def test_a_truncated_archive(tmp_path):
    (tmp_path / "cifar-10-python.tar.gz").write_bytes(
        real("cifar/cifar-10-python-subset.tar.gz").read_bytes()[:3_000_000]
    )
    with pytest.raises(imfeed.DataError, match=r"cifar-10-python\.tar\.gz ends too early"):
        imfeed.load(tmp_path)


def test_a_real_names_file_spoiled_by_an_editor(tmp_path):
    write_cifar_batch(tmp_path / "data_batch_1", 2)
    for source in (shutil.copy(real("broken/batches.meta"), tmp_path), tmp_path):
        with pytest.raises(imfeed.DataError, match=r"batches\.meta .*text editor"):
            imfeed.load(source, "train")


@pytest.mark.parametrize("copy", ["data_batch_1.gz", "data_batch_1.bak", "data_batch_1 (1)"])
def test_a_copy_of_a_batch_does_not_double_it(tmp_path, copy):
    for name in ("data_batch_1", copy):
        write_cifar_batch(tmp_path / name, 3)
    with pytest.raises(imfeed.DataError, match="holds the same images as"):
        imfeed.load(tmp_path, "train")


def test_fractional_labels_are_not_cut_off(tmp_path):
    file = write(tmp_path / "data_batch_1", pickle.dumps({"data": noise(2, 3072), "labels": np.array([1.0, 2.5])}))
    with pytest.raises(imfeed.DataError, match="not whole numbers"):
        imfeed.load(file, "train")


def test_a_pickle_cannot_multiply_its_strings():
    def copies(count):
        remembered = b"\x80\2c_codecs\nencode\nq\0X\xe8\3\0\0" + b"a" * 1000 + b"\x85q\1"
        return np.frombuffer(remembered + b"}U\1k](" + b"h\0h\1R" * count + b"es.", np.uint8)

    assert read_pickle(copies(1)) == {"k": [b"a" * 1000]}
    with pytest.raises(ValueError, match="not a valid pickle"):
        read_pickle(copies(100))
