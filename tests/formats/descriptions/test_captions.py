import pickle
import warnings

import pytest

import imfeed

from image_files import write_images
from support import real, write


def test_captions_are_read_when_they_are_asked_for(tmp_path):
    write_images(tmp_path, ["a/1.5.png", "a/2.png", "b/1.png"])
    for name, caption in {
        "a/1.5.txt": "\ufeff2 cats, café\r\n",
        "a/2.png.txt": "two\r\nlines",
        "b/1.txt": "old",
    }.items():
        write(tmp_path / name, caption.encode())
    data = imfeed.load(tmp_path, "train")
    assert (data.fields["caption"].kind, data.labels.tolist()) == ("text", [0, 0, 1])
    write(tmp_path / "b/1.txt", b"new")
    loader = imfeed.Loader(pickle.loads(pickle.dumps(data.subset([2, 0, 1]))), 3, fields=("image", "caption"))
    assert next(iter(loader)).caption.tolist() == ["new", "2 cats, café", "two\nlines"]
    write(tmp_path / "b/1.txt", b"caf\xe9")
    with pytest.raises(imfeed.DataError, match=r"1\.txt is not UTF-8.*text_encoding="):
        data.sample(2)
    write(tmp_path / "a/1.5.txt", b"cats")
    assert imfeed.load(tmp_path, "train", text_encoding="cp1252").sample(2)["caption"] == "café"


def test_a_missing_caption_is_reported(tmp_path):
    write_images(tmp_path, ["1.png", "2.png"])
    write(tmp_path / "2.txt", b"a dog")
    with pytest.warns(imfeed.DataWarning, match=r"1\.png, get an empty caption"):
        assert imfeed.load(tmp_path, "train").columns["caption"].tolist() == ["", "a dog"]


@pytest.mark.parametrize("content", [b"1 0.5 0.5 0.2 1e-3\n", b"Car 0.00 0 -1.58 587.01 173.33\n", b"7", b""])
def test_boxes_are_no_captions(tmp_path, content):
    write_images(tmp_path, ["0.png", "1.png"])
    for name in ("0.txt", "1.txt"):
        write(tmp_path / name, content)
    with warnings.catch_warnings(action="ignore"):
        assert "caption" not in imfeed.load(tmp_path, "train").fields


def test_real_captions():
    folder = real("targets/caption-sidecars")
    expected = [(folder / name).read_text("utf-8").strip() for name in ("1.txt", "34.txt")]
    assert imfeed.load(folder, "train").columns["caption"].tolist() == expected
