import pickle

import numpy as np
import pytest

import imfeed
from imfeed.io.text import decoded

from image_files import write_images
from support import noise, write


def listing(folder, content):
    write_images(folder, ["a.png", "b.png"])
    return write(folder / "list.csv", content)


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_the_error_names_the_file_and_the_line(end):
    with pytest.raises(imfeed.DataError, match=r"line 3 of names\.txt is not UTF-8.*text_encoding="):
        decoded(f"a{end}{end}café{end}".encode("cp1252"), "names.txt")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-be", "utf-32", "mac_roman", "utf-8-sig"])
def test_lists_and_pixels_are_read_in_the_named_encoding(tmp_path, encoding):
    path = listing(tmp_path, "file,label\r\na.png,thé\r\nb.png,café\r\n".encode(encoding))
    listed = imfeed.load(path, "train", text_encoding=encoding)
    rows = [f"{name},{','.join(map(str, row))}\n" for name, row in zip(["thé", "café"], noise(2, 16), strict=True)]
    pixels = imfeed.load(write(tmp_path / "px.csv", "".join(rows).encode(encoding)), "train", text_encoding=encoding)
    for data in (listed, pixels):
        assert list(data.classes) == ["café", "thé"]
        assert data.labels.tolist() == [1, 0]
    np.testing.assert_array_equal(pixels.arrays()[0].reshape(2, 16), noise(2, 16))


@pytest.mark.parametrize("row", ["b.png,é,train", "é.png,x,train", "b.png,x,tést"], ids=["label", "image", "split"])
def test_bad_bytes_in_a_used_column_are_refused(tmp_path, row):
    path = listing(tmp_path, f"file,label,split\na.png,y,train\n{row}\n".encode("cp1252"))
    with pytest.raises(imfeed.DataError, match=r"line 3 of .*list\.csv is not UTF-8.*text_encoding="):
        imfeed.load(path, "train")


def test_bad_bytes_in_an_unused_column_cost_only_that_column(tmp_path):
    path = listing(tmp_path, "file,label,note,age\na.png,1,ok,4\nb.png,0,café,5\n".encode("cp1252"))
    with pytest.warns(imfeed.DataWarning, match="'note' is left out.*line 3"):
        data = pickle.loads(pickle.dumps(imfeed.load(path, "train")))
    assert data.labels.tolist() == [1, 0]
    assert list(data.columns) == ["age"]
    assert imfeed.load(path, "train", text_encoding="cp1252").columns["note"].tolist() == ["ok", "café"]


@pytest.mark.parametrize("label_type", [None, "tags"])
def test_bad_class_names_of_another_split_are_refused(tmp_path, label_type):
    write_images(tmp_path, ["a.png", "b.png"])
    write(tmp_path / "train.csv", "file,label\na.png,café\nb.png,tea\n".encode("cp1252"))
    with pytest.raises(imfeed.DataError, match=r"line 2 of .*train\.csv.*text_encoding="):
        imfeed.load(write(tmp_path / "test.csv", b"file,label\nb.png,tea\n"), "test", label_type=label_type)


def test_utf16_that_is_cut_short_is_refused_by_its_line(tmp_path):
    path = listing(tmp_path, "file,label\na.png,1\nb.png,0".encode("utf-16")[:-1])
    with pytest.raises(imfeed.DataError, match=r"line 3 of .* is not UTF-16"):
        imfeed.load(path, "train", text_encoding="utf-16")


@pytest.mark.parametrize(("encoding", "error"), [("klingon", ValueError), ("base64", ValueError), (8, TypeError)])
def test_only_text_codecs_are_accepted(tmp_path, encoding, error):
    with pytest.raises(error, match="text_encoding"):
        imfeed.load(listing(tmp_path, b"a.png,1\n"), text_encoding=encoding)
