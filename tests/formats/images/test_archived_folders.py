import lzma
import multiprocessing
import pickle
import shutil
import struct
import tarfile
import zipfile

import numpy as np
import pytest

import imfeed
from imfeed.formats.archives import members
from imfeed.io.storage.cache import cache_folder

from archives import write_archive, write_tar, write_zip
from image_files import assert_images, encoded, half_a_jpeg, write_images
from support import everything, noise, real, write, write_idx_split

PIXELS = noise(6, 6, 5, 3)
A, B, C, D, *_ = FILES = [encoded(image) for image in PIXELS]
both = pytest.mark.parametrize("suffix", ["zip", "tar"])

LAYOUTS = {
    "flat": ["b.png", "10.png", "2.jpg", "no suffix"],
    "classes": ["b/2.png", "b/10.png", "a c/1.png", "a/deep/0.png", "a/z.png", "a/.hidden.png", "é/猫.png"],
    "splits": ["val/b/1.png", "train/a/1.png", "train/b/1.png", "test/1.png", "__MACOSX/train/a/._1.png"],
    "wrapped": ["x/y/seg_train/seg_train/a/1.png", "x/y/seg_train/seg_train/b/1.png", "x/y/seg_test/b/1.png"],
    "named": ["train_1.png", "test_1.png", "train_2.png"],
    "val": ["a/1.png", f"{'long' * 30}/{'name' * 30}.png"],
}


def assert_same(ours, theirs):
    assert list(ours) == list(theirs)
    for split, expected in theirs.items():
        assert_images(ours[split], [image for image, _ in expected])
        assert (ours[split].classes, ours[split].shape) == (expected.classes, expected.shape)
        np.testing.assert_equal(ours[split].labels, expected.labels)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_archive_gives_what_its_folder_gives(tmp_path, layout):
    folder = tmp_path / layout
    write_images(folder, LAYOUTS[layout])
    write(folder / "README.txt", b"About")
    write(folder / f"{LAYOUTS[layout][0].partition('.')[0]}.json", b"{}")
    for kind in ("zip", "tar", "gztar", "xztar", "bztar"):
        for place, top in (("within", (folder,)), ("above", (tmp_path, layout))):
            path = shutil.make_archive(tmp_path / place / layout, kind, *top)
            assert_same(imfeed.load(path), imfeed.load(folder, format="images"))


@pytest.mark.parametrize("kind", ["zip", "tar"])
def test_real_photos(tmp_path, kind):
    ours = imfeed.load(shutil.make_archive(tmp_path / "p", kind, real("photos")), "train")
    theirs = imfeed.load(real("photos"), "train")
    assert (ours.classes, ours.labels.tolist(), ours.shape) == (theirs.classes, theirs.labels.tolist(), None)
    assert_images(ours.subset(range(0, 99, 14)), [theirs[at][0] for at in range(0, 99, 14)])


@pytest.mark.parametrize("dialect", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_tar_dialects_with_long_and_odd_names(tmp_path, dialect):
    names = ["c" * 120, "caf\udce9"]
    path = write_tar(tmp_path / "x.tar", [(f"{names[0]}/1.png", A), (f"/{names[1]}/1.png", B)], format=dialect)
    data = imfeed.load(path, "train")
    assert data.classes == names[::-1]
    assert_images(data, PIXELS[[1, 0]])


def test_zip64_stored_and_with_backslashes(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(zipfile, "ZIP64_LIMIT", 10)
        path = write_zip(tmp_path / "x.zip", [("top\\b\\1.png", A), ("top\\a\\1.png", B)], zipfile.ZIP_STORED)
    assert b"PK\x06\x06" in path.read_bytes()
    data = imfeed.load(path, "train", format="images")
    assert data.classes == ["a", "b"]
    assert_images(data, PIXELS[[1, 0]])


@pytest.mark.parametrize(("raw", "name"), [("éé".encode(), "éé"), ("café".encode("cp437"), "café")])
def test_zip_names_with_no_mark_of_their_encoding(tmp_path, raw, name):
    path = write_zip(tmp_path / "x.zip", [("QQQQ/1.png", A), ("a/1.png", B)])
    path.write_bytes(path.read_bytes().replace(b"QQQQ", raw))
    assert imfeed.load(path, "train").classes == ["a", name]


@both
def test_links(tmp_path, suffix):
    outside = write(tmp_path / "outside.png", C)
    links = {"b/1.png": "../a/1.png", "b/2.png": "1.png", "b/3.png": str(outside), "b/4.png": "4.png", "b/up": ".."}
    listed = [("a/1.png", A), *((name, (tarfile.SYMTYPE, target)) for name, target in links.items())]
    data = imfeed.load(write_archive(tmp_path / f"x.{suffix}", listed), "train")
    assert data.labels.tolist() == [0, 1, 1, 1, 1]
    assert_images(data.take(3), PIXELS[[0, 0, 0]])
    for sample in (3, 4):
        with pytest.raises(imfeed.DataError, match=rf"b/{sample}\.png in .* is a link to a file that the archive"):
            data[sample]
    with pytest.raises(imfeed.DataError, match="link to a folder"):
        imfeed.load(write_archive(tmp_path / f"y.{suffix}", [("a/1.png", A), ("b", (tarfile.SYMTYPE, "a"))]))
    with pytest.warns(imfeed.DataWarning, match="b in .* is left out"):
        imfeed.load(write_archive(tmp_path / f"z.{suffix}", [("a/1.png", A), ("b", (tarfile.SYMTYPE, "../b"))]))


def test_hard_links_and_joined_tars(tmp_path):
    first = write_tar(tmp_path / "x.tar", [("./a/1.png", A), ("./b/1.png", (tarfile.LNKTYPE, "./a/1.png"))])
    second = write_tar(tmp_path / "y.tar", [("c/1.png", B)])
    assert_images(imfeed.load(write(first, first.read_bytes() + second.read_bytes()), "train"), PIXELS[[0, 0, 1]])


@both
def test_the_last_of_a_repeated_name_counts(tmp_path, suffix):
    path = write_archive(tmp_path / f"x.{suffix}", [("1.png", A), ("2.png", B), ("./1.png", C)])
    for _ in range(2):  # the second time from the cache
        with pytest.warns(imfeed.DataWarning, match=r"holds 1\.png more than once"):
            assert_images(imfeed.load(path, "train"), PIXELS[[2, 1]])


@both
def test_no_member_is_written_anywhere(tmp_path, suffix):
    place = tmp_path / "in"
    with pytest.raises(imfeed.DataError, match="leads out of the archive"):
        imfeed.load(write_archive(place / f"x.{suffix}", [("a/1.png", A), ("../../1.png", B)]))
    assert_images(imfeed.load(write_archive(place / f"y.{suffix}", [(f"{place}/1.png", A)]), "train"), PIXELS[:1])
    with pytest.raises(imfeed.DataError, match="folders deep"):
        imfeed.load(write_archive(place / f"z.{suffix}", [("a/" * 2000 + "1.png", A)]))
    assert not list(tmp_path.parent.glob("1.png")) + list(tmp_path.rglob("*.png")) + list(cache_folder().rglob("*.png"))


def test_nothing_expands_without_bound(tmp_path, monkeypatch):
    plain = write_tar(tmp_path / "x.tar", [("1.png", bytes(8 << 20))])
    with pytest.raises(imfeed.DataError, match="over 2000 times its size"):
        imfeed.load(write(tmp_path / "x.tar.xz", lzma.compress(plain.read_bytes(), preset=1)))

    path = write_zip(tmp_path / "x.zip", [("1.png", A + bytes(1 << 20))])
    whole = path.read_bytes()
    listing = whole.index(b"PK\x01\x02")
    write(tmp_path / "understated.zip", whole[: listing + 24] + struct.pack("<I", 100) + whole[listing + 28 :])
    with pytest.raises(imfeed.DataError, match="fails its checksum"):
        imfeed.load(tmp_path / "understated.zip", "train")[0]

    entry = whole[listing:-22]
    end = struct.pack("<4s4H2IH", b"PK\x05\x06", 0, 0, 9, 9, 9 * len(entry), listing, 0)
    overlapping = whole[:listing] + b"".join(entry.replace(b"1.png", b"%d.png" % at) for at in range(9)) + end
    with pytest.raises(imfeed.DataError, match="lists more than it holds"):
        imfeed.load(write(tmp_path / "overlapping.zip", overlapping))

    monkeypatch.setattr(members, "MOST_BYTES", 1 << 19)
    with pytest.raises(imfeed.DataError, match="too much for one image"):
        imfeed.load(path, "train")[0]


def test_archives_that_cannot_be_read(tmp_path):
    listed = [("a/1.png", A), ("b/1.png", B)]
    whole = {kind: write_archive(tmp_path / f"x.{kind}", listed).read_bytes() for kind in ("zip", "tar", "tgz")}
    flags = whole["zip"].index(b"PK\x01\x02") + 8
    for name, content, cause in [
        ("cut.zip", whole["zip"][:-30], "cut short"),
        ("cut.tar", whole["tar"][:1600], "ends too early"),
        ("between.tar", whole["tar"][:1024], "ends too early"),
        ("cut.tgz", whole["tgz"][:-30], "ends too early"),
        ("flipped.tar", whole["tar"].replace(b"b/1.png", b"c/1.png"), "damaged at offset 1024"),
        ("locked.zip", whole["zip"][:flags] + b"\1" + whole["zip"][flags + 1 :], "encrypted"),
        ("bzip2.zip", write_zip(tmp_path / "b.zip", listed, zipfile.ZIP_BZIP2).read_bytes(), "other than deflate"),
        ("page.zip", b"<html>Sign in", "HTML page"),
        ("empty.tar", b"", "is empty"),
        ("x.tar.zst", b"\x28\xb5\x2f\xfd" + bytes(600), "Zstandard"),
        ("nested.tar", write_tar(tmp_path / "n.tar", [("n01.zip", whole["zip"])]).read_bytes(), "It holds n01.zip"),
    ]:
        with pytest.raises(imfeed.DataError, match=f"{name} .*{cause}"):
            imfeed.load(write(tmp_path / name, content))


def test_what_is_left_out_is_named(tmp_path):
    with pytest.warns(imfeed.DataWarning, match=r"2\.heic"):
        imfeed.load(write_zip(tmp_path / "x.zip", [("1.png", A), ("2.heic", b"?")]))
    with pytest.warns(imfeed.DataWarning, match="without its cameras"):
        imfeed.load(write_zip(tmp_path / "lego.zip", [("train/r_0.png", A), ("transforms_train.json", b"{}")]))
    with pytest.warns(imfeed.DataWarning, match=r"no labels, since labels\.csv in .*z\.zip"):
        imfeed.load(write_zip(tmp_path / "z.zip", [("train/1.png", A), ("labels.csv", b"id,label")]), "train")
    classes = write_zip(tmp_path / "classes.zip", [("a/1.png", A), ("b/1.png", B), ("labels.csv", b"id,label")])
    assert imfeed.load(classes, "train").classes == ["a", "b"]
    write_tar(tmp_path / "imagenet" / "img_val.tar", [("1.png", A)])
    write_tar(tmp_path / "imagenet" / "img_train.tar", [("n01440764.tar", b"?")])
    with pytest.warns(imfeed.DataWarning, match=r"left out, such as n01440764\.tar in .*img_train\.tar"):
        assert list(imfeed.load(tmp_path / "imagenet")) == ["valid"]
    with pytest.warns(imfeed.DataWarning, match=r"To read train\.csv, unpack it"):
        imfeed.load(write_zip(tmp_path / "y.zip", [("preview.png", A), ("train.csv", bytes(2 << 20))]))


def test_several_archives(tmp_path):
    train = write_zip(tmp_path / "set" / "train.zip", [("data/a/1.png", A), ("data/b/1.png", B)])
    valid = write_tar(tmp_path / "set" / "val.tar.gz", [("val/b/1.png", C)])
    write_zip(tmp_path / "set" / "annotations.zip", [("boxes.json", b"{}")])
    for source in (tmp_path / "set", tmp_path / "set" / "*", tmp_path / "set" / "{train.zip,val.tar.gz}"):
        data = imfeed.load(source)
        assert {split: part.labels.tolist() for split, part in data.items()} == {"train": [0, 1], "valid": [1]}
        assert_images(data["valid"], PIXELS[2:3])
    (joined,) = imfeed.load([valid, train]).values()
    assert joined.labels.tolist() == [1, 0, 1]
    assert_images(joined, PIXELS[[2, 0, 1]])
    with pytest.raises(imfeed.DataError, match="holds several splits"):
        imfeed.load([write_zip(tmp_path / "all.zip", [("train/1.png", A), ("test/1.png", B)])], "train")


@pytest.mark.parametrize(
    ("names", "classes"),
    [
        ({"n01440764.tar": "1.png", "n01443537.tar": "1.png"}, ["n01440764", "n01443537"]),
        ({"cat.zip": "1.png", "dog.zip": "1.png"}, ["cat", "dog"]),
        ({"part1.zip": "top/cat/1.png", "part2.zip": "top/dog/1.png"}, ["cat", "dog"]),
        ({"cat/1.zip": "1.png", "dog/1.zip": "1.png"}, ["cat", "dog"]),
        ({"cat/pics.zip": "1.png", "dog/images.zip": "1.png"}, ["cat", "dog"]),
        ({"disk1/part1.zip": "cat/1.png", "disk2/part2.zip": "dog/1.png"}, ["cat", "dog"]),
        ({"part1.zip": "1.png", "part2.zip": "2.png"}, None),
    ],
)
def test_archives_as_classes_or_as_parts(tmp_path, names, classes):
    for (archive, name), content in zip(names.items(), FILES, strict=False):
        write_archive(tmp_path / archive, [(name, content)])
    data = imfeed.load(tmp_path, "train")
    assert data.classes == classes
    assert_images(data, PIXELS[:2])


def test_a_second_copy_is_refused(tmp_path):
    for name in ("photos.zip", "photos.tar"):
        write_archive(tmp_path / name, [("a/1.png", A)])
    with pytest.raises(imfeed.DataError, match=r"Both .* hold a/1\.png"):
        imfeed.load(tmp_path)


def test_an_archive_beside_other_data_is_left_alone(tmp_path):
    pixels = write_images(tmp_path / "photos", ["a/1.png", "b/1.png"], seed=50)
    images, _ = write_idx_split(tmp_path / "digits" / "raw", "train", 3)
    for folder, expected in (("photos", pixels.values()), ("digits", images)):
        write_zip(tmp_path / folder / "download.zip", [("c/1.png", A)])
        write_tar(tmp_path / folder / "shard-000.tar", [("1.cls", b"1"), ("1.png", A)])
        for source in (tmp_path / folder, tmp_path / folder / "**" / "*"):
            with pytest.warns(imfeed.DataWarning, match=r"without download\.zip, shard-000\.tar"):
                assert_images(imfeed.load(source, "train"), expected)
    assert_images(imfeed.load(tmp_path / "photos", "train", format="webdataset"), PIXELS[:1])


@both
def test_a_bad_image_is_named_or_skipped(tmp_path, suffix):
    path = write_archive(tmp_path / f"x.{suffix}", [("a/1.png", A), ("b/1.jpg", half_a_jpeg(6)), ("b/2.png", B)])
    with pytest.raises(imfeed.DataError, match=rf"b/1\.jpg in .*x\.{suffix} cannot be decoded"):
        imfeed.load(path, "train")[1]
    loader = imfeed.Loader(imfeed.load(path, "train", on_error="skip"), 3, fields=("image", "mask"))
    with pytest.warns(imfeed.DataWarning, match=r"b/1\.jpg"):
        assert everything(loader, "mask").tolist() == [True, False, True]


def _send(data, pipe):
    pipe.send(data.arrays()[0])


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("suffix", ["zip", "tar.gz"])
def test_threads_fork_pickle_and_cache(tmp_path, suffix):
    path = write_archive(tmp_path / f"x.{suffix}", [(f"{at}.png", file) for at, file in enumerate(FILES)])
    data = imfeed.load(path, "train")
    np.testing.assert_array_equal(everything(imfeed.Loader(data, 2, threads=3, dtype="uint8")), PIXELS)
    assert_images(pickle.loads(pickle.dumps(data)), PIXELS)
    ours, theirs = multiprocessing.Pipe()
    child = multiprocessing.get_context("fork").Process(target=_send, args=(data, theirs))
    child.start()
    assert ours.poll(60)
    np.testing.assert_array_equal(ours.recv(), PIXELS)
    child.join()
    assert_images(data.cache(), PIXELS)
    pickled = pickle.dumps(data)
    write_archive(path, [(f"{at}.png", file) for at, file in enumerate(FILES[::-1])])
    assert_images(imfeed.load(path, "train").cache(), PIXELS[::-1])
    with pytest.raises(imfeed.DataError, match="has changed"):
        pickle.loads(pickled)


@pytest.mark.parametrize(
    ("name", "member", "split"),
    [
        ("ILSVRC2012_img_val.tar", "1.png", "valid"),
        ("x-test.zip", "x/a/1.png", "test"),
        ("x_val.zip", "train/1.png", "train"),
    ],
)
def test_the_name_of_an_archive_gives_its_split_alone_as_in_a_folder(tmp_path, name, member, split):
    path = write_archive(tmp_path / "set" / name, [(member, A)])
    assert list(imfeed.load(path)) == list(imfeed.load(path.parent)) == [split]


@pytest.mark.parametrize("tops", [("photos", "photos"), ("all_train", "all_test")])
def test_the_top_folder_of_each_splits_archive_is_no_class(tmp_path, tops):
    for split, top, content in zip(("train", "test"), tops, FILES, strict=False):
        write_zip(tmp_path / f"{split}.zip", [(f"{top}/1.png", content)])
    data = imfeed.load(tmp_path)
    assert {split: part.classes for split, part in data.items()} == {"train": None, "test": None}
    assert_images(data["test"], PIXELS[1:2])


def test_arrays_at_the_start_of_a_zip_accompany_its_images_or_are_the_data(tmp_path):
    np.save(tmp_path / "array.npy", PIXELS)
    array, images = (tmp_path / "array.npy").read_bytes(), [("a/1.png", B), ("b/1.png", A)]
    assert_images(imfeed.load(write_zip(tmp_path / "1.zip", [("mean.npy", array), *images]), "train"), PIXELS[[1, 0]])
    assert_images(imfeed.load(write_zip(tmp_path / "2.zip", [("x.npy", array), *images]), "train"), PIXELS)


def test_one_splits_archives_may_lie_deeper_than_anothers(tmp_path):
    for name, content in zip(("train/n01440764.tar", "train/n01443537.tar", "img_val.tar"), FILES, strict=False):
        write_tar(tmp_path / name, [("1.png", content)])
    data = imfeed.load(tmp_path)
    assert data["train"].classes == ["n01440764", "n01443537"]
    assert_images(data["train"], PIXELS[:2])
    assert_images(data["valid"], PIXELS[2:3])


def test_a_zero_byte_in_a_long_name_is_damage(tmp_path):
    image = encoded(noise(2, 2))
    path = write_tar(tmp_path / "a.tar", [("cat/1.png", image), (f"cat/{'a' * 100}\0b.png", image)])
    with pytest.raises(imfeed.DataError, match="damaged at offset 1024"):
        imfeed.load(path, "train")
