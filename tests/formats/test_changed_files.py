"""Files that change while they are open. A read of a map that was cut short would kill this process."""

import os
import pickle

import numpy as np
import pytest

import imfeed
from imfeed import transforms as T
from imfeed.io.storage.inventory import items

from archives import write_tar
from image_files import encoded, write_images
from kinds import KINDS, epoch_of, joined, same, splits_in, store
from support import noise, write

COPIED = {"gzipped idx", "compressed npz", "compressed hdf5", "gzipped shards", "csv"}
DECODED = {"png records", "folder", "zip", "tar", "2 shards", "20 shards", "gzipped shards", "parquet", "arrow"}
ONE_OF_EACH = ("idx", "raw records", "folder", "tar", "20 shards", "arrow")
NOT_MAPPED = {"folder", "20 shards"}


def files_in(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def rename_over(path, content):
    write(path.with_name("next"), content).replace(path)


CHANGES = {
    "renamed over": rename_over,
    "rewritten": lambda path, content: path.write_bytes(content),
    "truncated": lambda path, _: os.truncate(path, 0),
    "deleted": lambda path, _: path.unlink(),
}


def stored_long_ago(kind, folder):
    """File times are coarse, so a change within a millisecond could go unseen."""
    expected = store(kind, folder)
    for path in files_in(folder):
        os.utime(path, (1e9, 1e9))
    return expected


@pytest.mark.parametrize(
    ("kind", "change"),
    [(kind, change) for kind in KINDS for change in ("renamed over", "truncated")]
    + [(kind, change) for kind in ONE_OF_EACH for change in ("rewritten", "deleted")],
)
def test_every_use_gives_one_version_or_an_error_and_the_next_run_the_new_one(tmp_path, kind, change):
    folder = tmp_path / "data"
    versions = {"old": stored_long_ago(kind, folder), "new": store(kind, tmp_path / "new", seed=1)}
    unopened, unread = splits_in(folder), splits_in(folder)["train"]
    plain = imfeed.Loader(splits_in(folder)["train"], 8, dtype="uint8")
    cached = imfeed.Loader(splits_in(folder)["train"].cache(), 8, dtype="uint8")
    assert same(joined(plain), versions["old"])
    for path in files_in(folder):
        CHANGES[change](path, (tmp_path / "new" / path.relative_to(folder)).read_bytes())

    def outcome(use):
        try:
            found = use()
        except (imfeed.DataError, FileNotFoundError) as error:
            return "error" if str(folder) in str(error) or "imfeed.load" in str(error) else error
        return next((name for name, version in versions.items() if same(found, version)), "wrong")

    keeps_its_bytes = change in ("renamed over", "deleted") and kind not in NOT_MAPPED
    expected = "old" if keeps_its_bytes or kind in COPIED else "error"
    if kind == "folder" and change in ("renamed over", "rewritten"):
        expected = "new"
    assert outcome(lambda: joined(plain)) == expected
    assert outcome(lambda: joined(cached)) == ("old" if kind in DECODED else expected)
    for use in (
        lambda: unopened["train"].arrays(),
        lambda: epoch_of(unread),
        lambda: joined(imfeed.Loader(unread, 8, transforms=[T.Map(lambda image, _: image)], dtype="uint8")),
        lambda: pickle.loads(pickle.dumps(unread)).arrays(),
        lambda: (unread[23], unread.arrays())[1],
        lambda: (unread.stats(), unread.arrays())[1],
        lambda: unread.cache().arrays(),
        lambda: (plain.state_dict(), joined(plain))[1],
        lambda: (cached.state_dict(), joined(cached))[1],
    ):
        assert outcome(use) in ("old", "new", "error")
    if change in ("renamed over", "rewritten"):
        assert outcome(lambda: splits_in(folder)["train"].arrays()) == "new"
        assert outcome(lambda: splits_in(folder)["train"].cache().arrays()) == "new"


@pytest.mark.parametrize("kind", ["parquet", "arrow", "csv"])
def test_a_table_that_is_replaced_before_its_split_is_opened_does_not_spoil_the_cache(tmp_path, kind):
    old = store(kind, tmp_path / "data")
    splits = splits_in(tmp_path / "data")
    new = store(kind, tmp_path / "new", seed=1)
    (path,) = files_in(tmp_path / "new")
    path.replace(tmp_path / "data" / path.name)
    assert same(splits["train"].cache().arrays(), old)
    assert same(splits_in(tmp_path / "data")["train"].cache().arrays(), new)


@pytest.mark.parametrize("kind", ["npy", "npz"])
def test_an_array_is_not_read_by_the_header_of_the_file_before_it(tmp_path, kind):
    stored_long_ago(kind, tmp_path)
    splits = splits_in(tmp_path)
    store(kind, tmp_path, count=30)
    with pytest.raises(imfeed.DataError, match="was changed after"):
        splits["train"]


def test_a_shard_is_not_read_by_the_index_of_the_file_before_it(tmp_path):
    def shard(split, image, label):
        write_tar(tmp_path / f"{split}-000.tar", [("0.png", encoded(image)), ("0.label", label)])

    shard("train", noise(4, 4, 3), b"cat"), shard("test", noise(4, 4, 3), b"dog")
    splits = imfeed.load(tmp_path)
    assert splits["train"].classes == ["cat", "dog"]
    shard("test", new := noise(80, 80, 3), b"cat")
    assert same(splits["test"][0], (new, 0))


def test_a_file_that_is_cut_short_under_another_name(tmp_path):
    store("npy", tmp_path)
    dataset = splits_in(tmp_path)["train"]
    os.truncate((tmp_path / "x_train.npy").rename(tmp_path / "moved"), 0)
    with pytest.raises(imfeed.DataError, match=r"x_train\.npy was changed"):
        dataset[23]


def test_a_image_that_became_one_pixel_is_not_spread_over_its_place(tmp_path):
    write_images(tmp_path, ["1.png", "2.png"])
    dataset = imfeed.load(tmp_path, "train")
    assert dataset.shape == (6, 5, 3)
    write_images(tmp_path, ["2.png"], shape=(1, 1, 3))
    with pytest.raises(imfeed.DataError, match=r"2.png has the shape 1×1×3"):
        dataset.arrays()


def test_a_file_that_is_rewritten_while_it_is_packed_gives_no_file(tmp_path):
    stored_long_ago("npy", tmp_path)
    dataset = splits_in(tmp_path)["train"]

    def rewrite(image, _):
        with (tmp_path / "x_train.npy").open("r+b") as file:
            file.seek(-1, os.SEEK_END), file.write(b"\0")
        return image

    with pytest.raises(imfeed.DataError, match=r"x_train\.npy was changed"):
        imfeed.pack(dataset, "out.tfrecords", transforms=[imfeed.transforms.Map(rewrite)])
    assert not os.listdir()


def test_a_cache_entry_that_is_cut_short_is_refused_and_then_made_again(tmp_path):
    images, _ = store("folder", tmp_path)
    cached = splits_in(tmp_path)["train"].cache()
    for item in items():
        os.truncate(item.path, 100)
    with pytest.raises(imfeed.DataError, match="was changed after"):
        epoch_of(cached)
    np.testing.assert_array_equal(splits_in(tmp_path)["train"].cache().arrays()[0], images)
