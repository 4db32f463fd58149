"""Which of several formats is read. Detection sees only names and first bytes, so the files hold no more."""

from pathlib import Path

import pytest

import imfeed
from imfeed.formats.detect.detection import detect
from imfeed.formats.detect.precedence import FORMATS, TABLE
from imfeed.formats.detect.selecting import select

from support import write

PIXELS = b"1," + b",".join([b"7"] * 784) + b"\n"
EMNIST_ZIP = b"PK\x03\x04" + bytes(26) + b"gzip/emnist-digits-mapping.txt"
CONTENTS = {"pixels.csv": PIXELS * 2, "labels.csv": b"id,label\na,1\n", "gzip.zip": EMNIST_ZIP, "gzip": EMNIST_ZIP}
LOOSE_EMNIST = "emnist-digits-train-images-idx3-ubyte"
MANY = " ".join(f"{number}.png" for number in range(8))


def lay_out(names):
    return [write(Path("top", name), CONTENTS.get(Path(name).name, b"other")) for name in names.split()]


def found(source, format=None):
    format, selection = detect(select(Path(source) if isinstance(source, str) else source), FORMATS.get(format))
    return format.name, " ".join(file.relative_to("top").as_posix() for file in selection.files)


@pytest.mark.parametrize("source", ["top", "top/*"])
def test_each_file_outranks_all_that_follow_it(source):
    ranked = {
        "x.npy": "numpy",
        "gzip.zip": "emnist",
        "train_X.bin": "stl10",
        "train_32x32.mat": "mat",
        "x.parquet": "parquet",
        "x.arrow": "arrow",
        "x.zip": "archive",
        "labels.csv": "csv",
    }
    for file in lay_out(" ".join(ranked)):
        assert found(source) == (ranked[file.name], file.name)
        file.unlink()


@pytest.mark.parametrize(
    ("names", "in_folder", "in_glob"),
    [
        ("pixels.csv x.zip", ("csv", "pixels.csv"), ("archive", "x.zip")),
        ("labels.csv deep/pixels.csv", ("csv", "labels.csv"), ("csv", "deep/pixels.csv labels.csv")),
        (f"{LOOSE_EMNIST} gzip.zip", ("emnist", LOOSE_EMNIST), ("emnist", f"{LOOSE_EMNIST} gzip.zip")),
        ("00000.parquet 00000.tar", ("archive", "00000.tar"), ("archive", "00000.tar")),
        ("a.png mean.npy", ("images", ""), ("images", "a.png")),
        ("a.png x.npy", ("numpy", "x.npy"), ("numpy", "x.npy")),
        ("x.parquet a/b/c/x.npy", ("numpy", "a/b/c/x.npy"), ("numpy", "a/b/c/x.npy")),
        ("x.parquet a/b/c/d/x.npy", ("parquet", "x.parquet"), ("numpy", "a/b/c/d/x.npy")),
        ("val.tar train/a.tar", ("archive", "train/a.tar val.tar"), ("archive", "train/a.tar val.tar")),
        (f"{MANY} list_attr_celeba.txt", ("celeba", "list_attr_celeba.txt"), ("celeba", "list_attr_celeba.txt")),
    ],
)
def test_mixtures(names, in_folder, in_glob):
    lay_out(names)
    assert (found("top"), found("top/**/*")) == (in_folder, in_glob)


@pytest.mark.parametrize("source", ["top", "top/*"])
@pytest.mark.parametrize("names", ["x.npy x.tfrecord", f"{MANY} x.npy", f"{LOOSE_EMNIST} x.npy"])
def test_formats_of_equal_standing_are_refused_until_one_is_chosen(source, names):
    lay_out(names)
    with pytest.raises(imfeed.DataError, match=r"more than one format: .*numpy \(top.x\.npy\).*Pass format="):
        found(source)
    assert found(source, "numpy") == ("numpy", "x.npy")


def test_in_a_glob_the_emnist_archive_gives_way_only_when_named_as_a_zip():
    lay_out("a.png gzip gzip.zip")
    assert found("top/*.*") == ("images", "a.png")
    assert found("top/{*.png,gzip}") == ("emnist", "gzip")


def test_files_that_are_named_are_all_read_or_refused():
    arrays, table, text, *matrices = lay_out("x.npy x.parquet x.txt a.mat b.mat")
    assert found("top/x.*") == ("numpy", "x.npy")
    assert found(matrices[::-1]) == ("mat", "b.mat a.mat")
    for source in ([arrays, table], "top/x.{npy,parquet}"):
        with pytest.raises(imfeed.DataError, match="more than one format"):
            found(source)
    with pytest.raises(imfeed.DataError, match=r"x\.txt is not in a format"):
        found([arrays, table, text])
    assert found([arrays, text], "numpy") == ("numpy", "x.npy x.txt")


def test_the_data_is_in_more_folders_than_were_looked_at_to_tell_its_format():
    names = " ".join(f"{number:02}/x.npy" for number in range(70))
    lay_out(names)
    assert found("top") == ("numpy", names)


def test_the_rows_of_one_format_agree_and_the_last_counts_everywhere():
    assert all(row.open is FORMATS[row.name].open and row.priority <= FORMATS[row.name].priority for row in TABLE)
    assert not any(format.only_in for format in FORMATS.values())
