"""SVHN, STL-10, EMNIST and QMNIST, by path and by name, against torchvision's readers."""

import gzip
import hashlib
import io
import lzma
import pickle
import shutil
import sys
import tarfile
import warnings
import zipfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

import imfeed
from imfeed.formats.catalog.entries import ENTRIES
from imfeed.tools.cli import main

from archives import write_zip
from loopback import loopback_server
from support import (
    assert_matches_expected,
    everything,
    extra,
    idx_bytes,
    noise,
    real,
    write,
    write_cifar_batch,
    write_idx_split,
)

smaller_copy = pytest.mark.filterwarnings("ignore:.*not the official")


def assert_holds(dataset, images, labels):
    np.testing.assert_array_equal(everything(imfeed.Loader(dataset, 3, dtype="uint8")), images)
    np.testing.assert_array_equal(dataset.labels, labels)


def write_svhn(path, count, labels=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    y = np.arange(count) % 10 + 1 if labels is None else np.array(labels)
    extra("scipy.io").savemat(path, {"X": noise(32, 32, 3, count, seed=count), "y": y[:, None]}, **options)
    return path


def write_stl10(folder):
    for split, count in (("train", 4), ("test", 3), ("unlabeled", 2)):
        write(folder / f"{split}_X.bin", noise(count, 3, 96, 96, seed=count).tobytes())
        if split != "unlabeled":
            write(folder / f"{split}_y.bin", bytes([10, 1, 2, 7][:count]))
    return folder


def tar_of(folder):
    memory = io.BytesIO()
    with tarfile.open(fileobj=memory, mode="w:gz") as tar:
        tar.add(folder, "stl10_binary")
    return memory.getvalue()


def write_emnist(folder, suffix=""):
    for seed, (variant, low, high) in enumerate((("letters", 1, 26), ("balanced", 0, 46), ("byclass", 0, 61))):
        for split, count in (("train", 5), ("test", 2)):
            labels = np.linspace(low, high, count).astype(np.uint8)
            prefix = f"emnist-{variant}-{split}"
            write(folder / f"{prefix}-images-idx3-ubyte{suffix}", idx_bytes(noise(count, 28, 28, seed=seed + count)))
            write(folder / f"{prefix}-labels-idx1-ubyte{suffix}", idx_bytes(labels))
    write(folder / "emnist-letters-mapping.txt", "".join(f"{n} {64 + n} {96 + n}\r\n" for n in range(1, 27)).encode())
    return folder


def zip_of(folder):
    memory = io.BytesIO()
    with zipfile.ZipFile(memory, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in sorted(folder.iterdir()):
            archive.write(file, f"gzip/{file.name}")
    return memory.getvalue()


def qmnist_files():
    files = {}
    for prefix, count in (("qmnist-train", 5), ("qmnist-test", 4), ("xnist", 9)):
        rows = noise(count, 8, seed=count).astype(np.int32) * 300
        rows[:, 0] = np.arange(count)[::-1]
        files[f"{prefix}-images-idx3-ubyte"] = idx_bytes(noise(count, 28, 28, seed=count))
        files[f"{prefix}-labels-idx2-int"] = idx_bytes(rows)
    return files


def packed(files):
    return dict(
        (f"{name}.xz", lzma.compress(data)) if "xnist" in name else (f"{name}.gz", gzip.compress(data))
        for name, data in files.items()
    )


@pytest.mark.parametrize("path", ["other/svhn", "other/stl10_binary"])
def test_real_files(path):
    extra("scipy")
    assert_matches_expected(path)


@smaller_copy
@pytest.mark.parametrize("compress", [False, True])
def test_svhn(tmp_path, monkeypatch, compress):
    reader = extra("torchvision.datasets").SVHN
    monkeypatch.setattr(reader, "_check_integrity", lambda _: True)
    for split, count in (("train", 12), ("test", 3), ("extra", 2)):
        write_svhn(tmp_path / f"{split}_32x32.mat", count, do_compression=compress)
    for data in (imfeed.load(tmp_path), imfeed.load("SVHN", root=tmp_path, download=False)):
        assert list(data) == ["train", "test", "extra"]
        for split, dataset in data.items():
            reference = reader(tmp_path, split)
            assert_holds(dataset, reference.data.transpose(0, 2, 3, 1), reference.labels)
        assert (data["train"].labels[9], data["train"].classes[0]) == (0, "0")
    assert_holds(pickle.loads(pickle.dumps(dataset)), *dataset.arrays())


def test_cifar_as_matlab_files(tmp_path):
    savemat, planes = extra("scipy.io").savemat, noise(4, 3, 32, 32)
    savemat(tmp_path / "data_batch_1.mat", {"data": planes.reshape(4, -1), "labels": np.uint8([[2], [0], [1], [1]])})
    savemat(tmp_path / "batches.meta.mat", {"label_names": np.array([["ant"], ["bee"], ["moth"]], object)})
    data = imfeed.load(tmp_path, "train")
    assert_holds(data, planes.transpose(0, 2, 3, 1), [2, 0, 1, 1])
    assert list(data.classes) == ["ant", "bee", "moth"]


def test_mat_files_that_cannot_be_read(tmp_path, monkeypatch):
    whole = write_svhn(tmp_path / "whole.mat", 3).read_bytes()
    extra("scipy.io").savemat(tmp_path / "other.mat", {"X": np.zeros((5, 7))})
    cases = {
        write(tmp_path / "half.mat", whole[:5000]): "truncated",
        write(tmp_path / "end.mat", whole[:-4]): "truncated",
        write(tmp_path / "page.mat", b"<html>"): "HTML",
        write(tmp_path / "new.mat", b"MATLAB 7.3 MAT-file".ljust(600)): "v7.3",
        write(tmp_path / "digitStruct.mat", b"MATLAB 7.3 MAT-file"): "whole house numbers",
        write_svhn(tmp_path / "eleven.mat", 3, [10, 0, 1]): "Record 1 has the label 0",
        write_svhn(tmp_path / "few.mat", 3, [1, 2]): "3 images, but y has 2",
        tmp_path / "other.mat": "X of 5×7",
    }
    for path, cause in cases.items():
        with pytest.raises(imfeed.DataError, match=f"{path.name}.*{cause}"):
            imfeed.load(path, "train")
    monkeypatch.delitem(sys.modules, "scipy.io")
    monkeypatch.delitem(sys.modules, "scipy")
    monkeypatch.setattr(sys, "path", [])
    with pytest.raises(ModuleNotFoundError, match="pip install scipy"):
        imfeed.load(tmp_path / "whole.mat", "train")


def test_images_beside_annotations_or_under_a_known_name_stay_images():
    write(Path("svhn/digitStruct.mat"), b"MATLAB 7.3 MAT-file")
    Image.fromarray(noise(5, 6, 3)).save("svhn/1.png")
    with pytest.warns(imfeed.DataWarning, match=r"without digitStruct\.mat"):
        assert imfeed.load("svhn", "train")[0][0].shape == (5, 6, 3)


def test_a_folder_under_a_known_name_is_read_as_what_it_holds():
    images, labels = write_idx_split(Path("qmnist"), "train", 3)
    assert_holds(imfeed.load("qmnist", "train"), images, labels)
    write_idx_split(Path("emnist"), "emnist-digits-train", 3)
    assert_holds(imfeed.load("emnist", "train"), images.swapaxes(1, 2), labels)
    assert_holds(imfeed.load("emnist", "train", format="idx"), images, labels)


def test_what_was_made_from_them_goes_first_in_a_folder(tmp_path):
    write_svhn(write_stl10(tmp_path / "both") / "train_32x32.mat", 3)
    np.save(tmp_path / "both" / "x_train.npy", noise(7, 8, 8))
    with pytest.warns(imfeed.DataWarning, match=r"read as numpy, without"):
        assert len(imfeed.load(tmp_path / "both", "train")) == 7
    assert [len(imfeed.load(tmp_path / "both", "train", format=name)) for name in ("mat", "stl10")] == [3, 4]
    with pytest.warns(imfeed.DataWarning, match=r"read as numpy, without"):
        assert len(imfeed.load(tmp_path / "both" / "*", "train")) == 7


@smaller_copy
def test_stl10(tmp_path, monkeypatch):
    reader = extra("torchvision.datasets").STL10
    monkeypatch.setattr(reader, "_check_integrity", lambda _: True)
    folder = write_stl10(tmp_path / "stl10_binary")
    shutil.copy(real("other/stl10_binary/class_names.txt"), folder)
    archive = write(tmp_path / "packed" / "stl10_binary.tar.gz", gzip.decompress(tar_of(folder)))
    named = [imfeed.load("STL-10", root=root, download=False) for root in (tmp_path, archive.parent)]
    for data in (imfeed.load(folder), imfeed.load(archive), *named):
        assert list(data) == ["train", "test", "unlabeled"]
        for split, dataset in data.items():
            reference = reader(tmp_path, split)
            labels = None if split == "unlabeled" else reference.labels
            assert_holds(dataset, reference.data.transpose(0, 2, 3, 1), labels)
            assert list(dataset.classes) == reference.classes
    assert imfeed.load(folder / "test_X.bin", "test").labels.tolist() == [9, 0, 1]


def test_stl10_that_cannot_be_read(tmp_path):
    folder = write_stl10(tmp_path / "loose")
    whole = tar_of(folder)
    for number, content in enumerate((whole[:-9000], whole[:-4], whole[:5000] + b"???" + whole[5003:])):
        with pytest.raises(imfeed.DataError, match="truncated or damaged"):
            imfeed.load(write(tmp_path / f"stl10_binary{number}.tgz", content))
    write(folder / "unlabeled_X.bin", bytes(30000))
    write(folder / "test_y.bin", bytes([1, 0, 1]))
    write(folder / "train_y.bin", bytes([1]))
    causes = {"unlabeled": "record 1 has 2352 of", "test": "record 1 has the label 0", "train": "4 images.* 1 labels"}
    for split, cause in causes.items():
        with pytest.raises(imfeed.DataError, match=cause):
            imfeed.load(folder, split)


@smaller_copy
@pytest.mark.parametrize("variant", ["letters", "balanced", "byclass"])
def test_emnist(tmp_path, variant):
    raw, loose = write_emnist(tmp_path / "EMNIST" / "raw"), write_emnist(tmp_path / "loose", ".gz")
    archive = write(tmp_path / "packed" / "gzip.zip", zip_of(loose))
    shutil.copy(archive, raw)
    opened = [imfeed.load(source, variant=variant) for source in (raw, loose, archive)]
    opened += [imfeed.load(f"emnist-{variant}", root=tmp_path), imfeed.load(loose / f"emnist-{variant}-*")]
    opened += [imfeed.load("EMNIST", root=archive.parent, variant=variant)]
    for split in ("train", "test"):
        reference = extra("torchvision.datasets").EMNIST(tmp_path, variant, train=split == "train")
        first = int(variant == "letters")
        for data in opened:
            assert_holds(data[split], reference.data.numpy().swapaxes(1, 2)[..., None], reference.targets - first)
            assert list(data[split].classes) == reference.classes[first:]
    stored = imfeed.load(raw / f"emnist-{variant}-test-images-idx3-ubyte", "test", format="idx")
    assert_holds(stored, reference.data.numpy()[..., None], reference.targets)


def test_emnists_archive_gives_way_to_other_data(tmp_path):
    archive = write(tmp_path / "set" / "gzip.zip", zip_of(write_emnist(tmp_path / "raw")))
    assert len(imfeed.load(archive.parent, "train", variant="letters")) == 5
    write(tmp_path / "set" / "MNIST" / "train-images-idx3-ubyte", idx_bytes(noise(7, 8, 8)))
    write(tmp_path / "set" / "MNIST" / "train-labels-idx1-ubyte", idx_bytes(noise(7)))
    with pytest.warns(imfeed.DataWarning, match=r"without gzip\.zip"):
        assert_holds(imfeed.load(archive.parent, "train"), noise(7, 8, 8, 1), noise(7))
    with pytest.warns(imfeed.DataWarning, match=r"without gzip\.zip"):
        assert_holds(imfeed.load(archive.parent / "**" / "*", "train"), noise(7, 8, 8, 1), noise(7))
    assert len(imfeed.load(archive.parent, "train", format="emnist", variant="letters")) == 5


def test_emnists_variants_are_never_mixed(tmp_path):
    folder = write_emnist(tmp_path / "raw")
    archive = write(tmp_path / "gzip.zip", zip_of(folder))
    for source in (folder, archive, folder / "*train*", sorted(folder.glob("*train-images*"))):
        with pytest.raises(imfeed.DataError, match=r"balanced, byclass, letters.*variant="):
            imfeed.load(source)
    with pytest.raises(ValueError, match="emnist-letters"):
        imfeed.load("emnist")
    with pytest.raises(ValueError, match="variant of emnist-letters"):
        imfeed.load("emnist-letters", variant="digits")
    with pytest.raises(FileNotFoundError, match="no EMNIST digits"):
        imfeed.load(archive, variant="digits")


def test_emnist_that_cannot_be_read(tmp_path):
    folder = write_emnist(tmp_path / "raw", ".gz")
    write(folder / "emnist-letters-test-labels-idx1-ubyte.gz", idx_bytes(np.uint8([3, 0])))
    write(folder / "emnist-balanced-mapping.txt", b"<html>")
    cut = folder / "emnist-byclass-test-images-idx3-ubyte.gz"
    cut.write_bytes(cut.read_bytes()[:999])
    archive = write(tmp_path / "gzip.zip", zip_of(folder))
    for variant, cause in (("letters", "record 1 has the label 0"), ("balanced", "mapping.txt"), ("byclass", "again")):
        for source in (folder, archive):
            with pytest.raises(imfeed.DataError, match=cause):
                imfeed.load(source, "test", variant=variant)
    with pytest.raises(imfeed.DataError, match="cut short"):
        imfeed.load(write(archive, archive.read_bytes()[:-99]))


@smaller_copy
def test_qmnist(tmp_path):
    for folder, files in (("QMNIST/raw", qmnist_files()), ("packed", packed(qmnist_files()))):
        for name, content in files.items():
            write(tmp_path / folder / "new", content).rename(tmp_path / folder / name)
    write(tmp_path / "packed" / "qmnist-test-labels-idx1-ubyte", idx_bytes(np.uint8([3, 2, 1, 0])))
    for data in (imfeed.load(tmp_path / "packed"), imfeed.load("qmnist", root=tmp_path, download=False)):
        assert list(data) == ["train", "test", "nist"]
        for split, dataset in data.items():
            reference = extra("torchvision.datasets").QMNIST(tmp_path, split)
            assert_holds(dataset, reference.data.numpy()[..., None], reference.targets[:, 0])
            np.testing.assert_array_equal(dataset.columns["writer"], reference.targets[:, 2])
            np.testing.assert_array_equal(dataset.columns["targets"], reference.targets)
            assert dataset.num_classes == 10


@smaller_copy
def test_downloads_leave_the_large_splits_until_they_are_used(tmp_path, monkeypatch):
    files = packed(qmnist_files())
    files["gzip.zip"] = zip_of(write_emnist(tmp_path / "emnist", ".gz"))
    files["stl10_binary.tar.gz"] = tar_of(write_stl10(tmp_path / "stl"))
    for split, count in (("train", 3), ("test", 2), ("extra", 7)):
        files[f"{split}_32x32.mat"] = write_svhn(tmp_path / "a.mat", count).read_bytes()

    def small(file):
        content = files[file.name]
        return replace(file, size=file.size and len(content), sha256=hashlib.sha256(content).hexdigest())

    names = ("svhn", "stl10", "emnist-letters", "emnist-balanced", "qmnist")
    for name in names:
        splits = {split: tuple(map(small, wanted)) for split, wanted in ENTRIES[name].splits.items()}
        monkeypatch.setitem(ENTRIES, name, replace(ENTRIES[name], splits=splits))
    with loopback_server(lambda handler: handler.reply(files[handler.path.split("/")[-1]])) as (address, asked):
        monkeypatch.setenv("IMFEED_MIRROR", address)
        result = CliRunner().invoke(main, ["download", *names])
        assert "emnist-balanced test: 2 images" in result.output
        assert [len(imfeed.load(name)["train"]) for name in names] == [3, 4, 5, 5, 5]
        config = write(tmp_path / "svhn.toml", b'version = 1\ndata = {source = "svhn"}\nsplit = {held_out = 1}')
        with pytest.warns(imfeed.DataWarning, match="'extra' has not been downloaded"):
            assert list(imfeed.check(imfeed.from_config(config)).leaks) == ["valid", "test"]
        for command in ("info", "check"):
            with warnings.catch_warnings(action="default"):
                assert "'nist' has not been downloaded" in CliRunner().invoke(main, [command, "qmnist"]).stderr
        assert len(asked) == len(set(asked)) == 8
        assert (len(imfeed.load("svhn")["extra"]), len(imfeed.load("qmnist", "nist"))) == (7, 9)
        assert len(asked) == len(set(asked)) == 11
        assert list(imfeed.check(imfeed.load("svhn")).leaks) == ["test", "extra"]


def test_without_a_cache(tmp_path, monkeypatch):
    folder = write_stl10(tmp_path / "stl")
    monkeypatch.setenv("IMFEED_HOME", str(write(tmp_path / "a-file", b"")))
    image, label = imfeed.load(folder, "test")[0]
    np.testing.assert_array_equal(image, noise(3, 3, 96, 96, seed=3)[0].transpose(2, 1, 0))
    assert label == 9


@pytest.mark.parametrize(("at", "cause"), [(30, "'utf-8' codec"), (79, "Corrupt input")], ids=["name", "stream"])
def test_a_damaged_member_of_emnists_zip_is_named(tmp_path, at, cause):
    member = "é/emnist-digits-test-images-idx3-ubyte"
    content = write_zip(tmp_path / "gzip.zip", [(member, idx_bytes(noise(2, 3, 4)))], zipfile.ZIP_LZMA).read_bytes()
    with pytest.raises(imfeed.DataError, match=rf"gzip\.zip is damaged \({cause}"):
        imfeed.load(write(tmp_path / "gzip.zip", content[:at] + b"\xff" * 9 + content[at + 9 :]), "test")


@pytest.mark.parametrize("format", ["mat", "stl10", "emnist", "cifar"])
def test_stored_classes_can_be_renamed_or_read_as_tags(format, tmp_path):
    writers = {
        "mat": lambda: write_svhn(tmp_path / "train_32x32.mat", 6),
        "stl10": lambda: write_stl10(tmp_path),
        "emnist": lambda: write_emnist(tmp_path),
        "cifar": lambda: write_cifar_batch(tmp_path / "data_batch_1", 6),
    }
    writers[format]()
    load = partial(imfeed.load, tmp_path, "train", **({"variant": "letters"} if format == "emnist" else {}))
    plain, tags = load(), load(label_type="tags")
    assert (tags.labels.tolist(), tags.classes) == (np.eye(len(plain.classes))[plain.labels].tolist(), plain.classes)
    names = [f"the {name}" for name in plain.classes]
    assert (load(classes=names).labels.tolist(), load(classes=names).classes) == (plain.labels.tolist(), names)
    with pytest.warns(imfeed.DataWarning, match="Stored numbers are not changed"):
        load(classes=plain.classes[::-1])
