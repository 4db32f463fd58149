import io
import os
import zipfile

import numpy as np
import pytest

import imfeed

from support import noise

IMAGES, OTHERS, LABELS = noise(4, 5, 6, 3), noise(4, 5, 6, 3, seed=1), np.array([2, 0, 1, 0])


def check(data, images=IMAGES, labels=LABELS):
    np.testing.assert_array_equal(data.arrays()[0], images)
    np.testing.assert_array_equal(data.labels, labels)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize(
    "keys", [("x_{}", "y_{}"), ("{}_images", "{}_labels"), ("X{}", "Y{}"), ("{}Data", "{}Targets")]
)
def test_splits_within_an_npz(tmp_path, save, keys):
    splits = {"train": (np.asfortranarray(IMAGES), LABELS[:, None]), "test": (OTHERS, LABELS[::-1])}
    save(
        tmp_path / "a.npz",
        **{key.format(split): array for split in splits for key, array in zip(keys, splits[split], strict=True)},
    )
    data = imfeed.load(tmp_path / "a.npz")
    check(data["train"])
    check(data["test"], OTHERS, LABELS[::-1])


@pytest.mark.parametrize(
    "names", [("x_{}.npy", "y_{}.npy"), ("k49-{}-imgs.npz", "k49-{}-labels.npz"), ("{}/photos.npy", "{}/labels.npy")]
)
def test_a_file_for_each_array(tmp_path, names):
    for split, arrays in {"train": (IMAGES, LABELS), "val": (OTHERS, LABELS[::-1])}.items():
        for name, array in zip(names, arrays, strict=True):
            path = tmp_path / name.format(split)
            path.parent.mkdir(exist_ok=True)
            (np.save if path.suffix == ".npy" else np.savez)(path, array)
    data = imfeed.load(tmp_path)
    assert list(data) == ["train", "valid"]
    check(data["train"])
    check(data["validation"], OTHERS, LABELS[::-1])


def test_a_file_of_images_brings_its_labels_and_shards_are_joined(tmp_path):
    for shard, (images, labels) in enumerate([(IMAGES, LABELS), (OTHERS, LABELS + 1)]):
        np.save(tmp_path / f"images_{shard}.npy", images)
        np.save(tmp_path / f"labels_{shard}.npy", labels)
    check(imfeed.load(tmp_path / "images_1.npy", "train"), OTHERS, LABELS + 1)
    check(imfeed.load(tmp_path, "train"), np.concatenate([IMAGES, OTHERS]), np.concatenate([LABELS, LABELS + 1]))


def test_keys_classes_and_columns(tmp_path):
    np.savez(tmp_path / "a.npz", left=OTHERS, right=IMAGES, digit=LABELS, writer=LABELS * 7, classes=["a", "b", "c"])
    with pytest.raises(imfeed.DataError, match="image_key="):
        imfeed.load(tmp_path, "train")
    data = imfeed.load(tmp_path, "train", image_key="right", label_key="digit")
    check(data)
    assert (data.classes, data.columns["writer"].tolist()) == (["a", "b", "c"], [14, 0, 7, 0])
    with pytest.raises(ValueError, match="Did you mean 'right'"):
        imfeed.load(tmp_path, image_key="rigth")


def test_flat_rows_need_a_shape_and_inexact_floats_need_quantize(tmp_path):
    np.savez(tmp_path / "a.npz", (IMAGES.reshape(4, -1) * 0.999 + 0.1) / 255, LABELS)
    with pytest.raises(imfeed.DataError, match="shape="):
        imfeed.load(tmp_path)
    with pytest.raises(imfeed.DataError, match="90 values for each sample, which is not 5×5×3"):
        imfeed.load(tmp_path, "train", shape=(5, 5, 3))
    with pytest.raises(imfeed.DataError, match=r"a\.npz.*quantize=True"):
        imfeed.load(tmp_path, "train", shape=(5, 6, 3))
    check(imfeed.load(tmp_path, "train", shape=(5, 6, 3), quantize=True))


def test_several_labels_for_each_image_become_a_column(tmp_path):
    np.savez(tmp_path / "chest.npz", train_images=IMAGES, train_labels=np.ones((4, 14), np.uint8))
    data = imfeed.load(tmp_path, "train")
    assert (data.labels, data.columns["targets"].shape) == (None, (4, 14))


def test_objects_are_never_unpickled(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    np.save(tmp_path / "a.npy", np.array([Trap()], object))
    with pytest.raises(imfeed.DataError, match="could run code"):
        imfeed.load(tmp_path, "train")
    assert not (tmp_path / "ran").exists()


def saved(save, *arrays):
    file = io.BytesIO()
    save(file, *arrays)
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.npy", b"", "is empty"),
        ("a.npy", saved(np.save, IMAGES)[:-1], "truncated"),
        ("a.npy", saved(np.save, IMAGES)[:30], "truncated"),
        (
            "a.npy",
            saved(np.save, IMAGES).replace(b"(4, 5, 6, 3), }" + b" " * 12, b"(4000000000000, 5, 6, 3), }"),
            "header claims",
        ),
        ("a.npz", saved(np.savez, IMAGES)[:-40], "truncated"),
        ("a.npz", saved(np.savez, IMAGES, LABELS[:3]), "4 images, but labels"),
        ("a.npz", saved(np.savez, noise(2, 8, 8, 8)), "Volumes"),
        ("a.npz", b"<html>", "HTML"),
    ],
    ids=range(8),
)
def test_broken_files(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(imfeed.DataError, match=f"{name}.*{message}"):
        imfeed.load(tmp_path / name, "train")


def test_a_class_has_one_number_in_all_splits(tmp_path):
    np.savez(tmp_path / "train.npz", x=IMAGES, y=list("abcc"))
    np.savez(tmp_path / "test.npz", x=OTHERS, y=list("acca"))
    test = imfeed.load(tmp_path, "test")
    assert (test.labels.tolist(), test.classes) == ([0, 2, 2, 0], ["a", "b", "c"])


def test_a_second_download_does_not_double_the_data(tmp_path):
    files = [tmp_path / "digits.npz", tmp_path / "digits (1).npz"]
    for file in files:
        np.savez(file, x=IMAGES, y=LABELS)
    with pytest.raises(imfeed.DataError, match="holds the same images as"):
        imfeed.load(tmp_path, "train")
    assert len(imfeed.load(files, "train")) == 8


def test_shape_is_never_ignored(tmp_path):
    np.savez(tmp_path / "flat.npz", x=IMAGES.reshape(4, -1, 1), y=LABELS)
    check(imfeed.load(tmp_path / "flat.npz", "train", shape=(5, 6, 3)))
    np.save(tmp_path / "x.npy", IMAGES)
    with pytest.raises(imfeed.DataError, match="holds images of 5×6×3"):
        imfeed.load(tmp_path / "x.npy", "train", shape=(6, 5, 3))


def test_a_flipped_bit_in_an_uncompressed_npz_is_noticed(tmp_path):
    np.savez(tmp_path / "a.npz", x=noise(50, 28, 28))
    content = bytearray((tmp_path / "a.npz").read_bytes())
    content[20000] ^= 1
    (tmp_path / "a.npz").write_bytes(content)
    with pytest.raises(imfeed.DataError, match="Bad CRC-32"):
        imfeed.load(tmp_path / "a.npz", "train")


def test_arrays_appended_to_an_npy_are_not_passed_over(tmp_path):
    with (tmp_path / "x.npy").open("wb") as file:
        np.save(file, IMAGES)
        np.save(file, OTHERS)
    with pytest.raises(imfeed.DataError, match="several arrays"):
        imfeed.load(tmp_path / "x.npy", "train")


def test_a_shard_whose_labels_are_missing_is_reported(tmp_path):
    for name, array in (("x_1", IMAGES), ("y_1", LABELS), ("x_2", OTHERS)):
        np.save(tmp_path / name, array)
    with pytest.warns(imfeed.DataWarning, match=r"x_2\.npy has no labels"):
        assert imfeed.load(tmp_path, "train").labels.tolist() == [*LABELS, -1, -1, -1, -1]


def test_labels_saved_as_bytes_are_utf8(tmp_path):
    np.savez(tmp_path / "a.npz", x=noise(3, 4, 4), y=np.array(["thé".encode(), b"\x80", "thé".encode()]))
    dataset = imfeed.load(tmp_path / "a.npz", "train")
    assert [dataset.classes[label] for _, label in dataset] == ["thé", "\\x80", "thé"]


def test_labels_that_are_not_unicode_are_damage(tmp_path):
    np.savez(tmp_path / "a.npz", x=noise(2, 4, 4), y=np.array([97, 0x110000], np.uint32).view("U1"))
    with pytest.raises(imfeed.DataError, match=r"a\.npz.*not Unicode"):
        imfeed.load(tmp_path / "a.npz", "train")


@pytest.mark.parametrize("header", [b"-" * 9000 + b"1", b"{'descr': (), 'fortran_order': False, 'shape': ()}"], ids=len)
def test_a_header_that_trips_numpy_is_damage(tmp_path, header):
    (tmp_path / "a.npy").write_bytes(b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little") + header)
    with pytest.raises(imfeed.DataError, match="damaged"):
        imfeed.load(tmp_path / "a.npy", "train")


def test_pixels_that_overflow_are_refused_without_a_warning(tmp_path):
    np.save(tmp_path / "a.npy", np.full((2, 5, 5), -3e38, np.float32))
    with pytest.raises(imfeed.DataError, match="pixels run from"):
        imfeed.load(tmp_path / "a.npy", "train")


def test_a_damaged_lzma_member_is_named(tmp_path):
    with (
        zipfile.ZipFile(path := tmp_path / "a.npz", "w", zipfile.ZIP_LZMA) as zipped,
        zipped.open("x.npy", "w") as file,
    ):
        np.save(file, IMAGES)
    check(imfeed.load(path, "train"), labels=None)
    path.write_bytes(path.read_bytes()[:44] + b"\xff" * 20 + path.read_bytes()[64:])
    with pytest.raises(imfeed.DataError, match=r"a\.npz is truncated or damaged \(Corrupt input"):
        imfeed.load(path, "train")
