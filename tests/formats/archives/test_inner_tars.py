import pytest

import imfeed

from archives import write_tar
from image_files import assert_images, encoded
from support import noise

PIXELS = noise(5, 6, 5, 3)
FILES = list(map(encoded, PIXELS))


def nest(path, inner):
    scratch = path.parent / ".inner.tar"
    return write_tar(path, [(name, write_tar(scratch, members).read_bytes()) for name, members in inner.items()])


def test_a_tar_for_each_class_beside_a_validation_tar(tmp_path):
    inner = {"n00000002.tar": [("b.JPEG", FILES[3]), ("a.JPEG", FILES[2])], "n00000001.tar": [("a.JPEG", FILES[1])]}
    nest(tmp_path / "ILSVRC2012_img_train.tar", inner)
    write_tar(tmp_path / "ILSVRC2012_img_val.tar", [("1.JPEG", FILES[0])])
    data = imfeed.load(tmp_path)
    assert_images(data["train"], PIXELS[1:4])
    assert_images(data["valid"], PIXELS[:1])
    assert (data["train"].classes, data["train"].labels.tolist()) == (["n00000001", "n00000002"], [0, 1, 1])


def test_a_packed_devkit_is_not_passed_off_as_read(tmp_path):
    nest(tmp_path / "img_train.tar", {f"{name}.tar": [("a.JPEG", FILES[0])] for name in ("ant", "owl")})
    write_tar(tmp_path / "img_val.tar", [("1.JPEG", FILES[0])])
    write_tar(tmp_path / "devkit.tar", [("data/truth.txt", b"1")])
    with pytest.warns(imfeed.DataWarning, match=r"no labels, since .*devkit\.tar is not read"):
        valid = imfeed.load(tmp_path, "valid")
    assert "an archive without images" in valid.explain()


def test_numbered_inner_tars_are_parts_and_no_classes(tmp_path):
    inner = {f"part{at}.tar": [(f"{at}.png", FILES[at])] for at in range(2)}
    data = imfeed.load(nest(tmp_path / "all.tar", inner), "train")
    assert_images(data, PIXELS[:2])
    assert data.labels is None


def test_inner_tars_that_are_named_for_splits(tmp_path):
    inner = {"train_1.tar": [("cat/1.png", FILES[0])], "train_2.tar": [("dog/1.png", FILES[1])]}
    data = imfeed.load(nest(tmp_path / "all.tar", inner | {"val.tar": [("val/dog/1.png", FILES[2])]}))
    assert_images(data["valid"], PIXELS[2:3])
    assert (data["train"].labels.tolist(), data["valid"].labels.tolist()) == ([0, 1], [1])


def test_inner_shards_are_not_read_without_their_labels(tmp_path):
    with pytest.raises(imfeed.DataError, match="unpack it"):
        imfeed.load(nest(tmp_path / "all.tar", {"000.tar": [("1.png", FILES[0]), ("1.cls", b"3")]}))


def test_a_cut_inner_tar_is_named(tmp_path):
    inner = write_tar(tmp_path / "cat.tar", [("1.png", FILES[0])]).read_bytes()
    with pytest.raises(imfeed.DataError, match=r"all\.tar.cat\.tar ends too early"):
        imfeed.load(write_tar(tmp_path / "all.tar", [("cat.tar", inner[:600])]))
