import os

import numpy as np
import pytest
from click.testing import CliRunner

import imfeed
from imfeed.tools.cli import main

from support import noise

TRAIN, TEST = noise(3, 8, 8, 3), noise(2, 8, 8, 3, seed=1)


def run(line, status=0):
    np.savez("a.npz", x_train=TRAIN, x_test=TEST)
    result = CliRunner().invoke(main, line.split())
    assert result.exit_code == status, result.output
    return result.output


@pytest.mark.parametrize(
    ("options", "images", "note"),
    [
        ("", TRAIN, "Not packed: test"),
        ("--split test --encoding png", TEST, "Packed 2 images of test"),
        ("--all-splits --shards 2", np.concatenate([TRAIN, TEST]), "into 2 shards"),
    ],
)
def test_it_says_which_splits_it_packs(options, images, note):
    assert note in run(f"pack a.npz out/b.tfrecords {options}")
    np.testing.assert_array_equal(imfeed.load("./out", "train").arrays()[0], images)


def test_a_preset_names_the_file_in_a_folder():
    assert "is a folder" in run("pack a.npz out/", 1)
    run("pack a.npz out/ --preset lsun --size 4")
    assert os.listdir("out") == ["lsun_4x4.tfrecords"]


def test_it_overwrites_only_when_asked():
    run("pack a.npz b.tfrecords")
    assert "--overwrite" in run("pack a.npz b.tfrecords --size 4x6", 1)
    assert imfeed.load("b.tfrecords", "train").shape == (8, 8, 3)
    run("pack a.npz b.tfrecords --size 4x6 --overwrite")
    assert imfeed.load("b.tfrecords", "train").shape == (4, 6, 3)


def test_a_set_that_cannot_be_downloaded_says_where_it_belongs():
    assert "cannot download mp3d" in run("download mp3d", 1)
