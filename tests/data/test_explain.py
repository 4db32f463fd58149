"""`Dataset.explain`."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import imfeed
from imfeed.tools.cli import main

from image_files import write_images
from support import noise, write


def rows(dataset):
    return [line for line in dataset.explain().splitlines() if not line.startswith("decoding")]


@pytest.fixture
def photos():
    write_images(Path("top"), [f"val/{name}/{number}.png" for name in ("ant", "bee") for number in range(2)])
    write(Path("top/boxes\x1b.xml"), b"<a/>")
    return imfeed.load("top", "valid", format="images")


def test_it_tells_of_format_splits_fields_and_unused_files(photos):
    assert rows(photos) == [
        f"source   the folder {Path('top').absolute()}",
        "format   images, as format= asks",
        "split    valid; the splits come from the names of folders, files and keys",
        "field    image (image), from the image files",
        "field    label (class), from the names of the class folders",
        "field    path (text), from where each sample is stored",
        r"not used boxes\x1b.xml",
    ]
    assert photos.explain().splitlines()[-1].startswith("decoding ")


def test_it_survives_views_caches_and_pickling(photos):
    for derived in (photos.split(1)[0], photos.cache(), pickle.loads(pickle.dumps(photos.take(1)))):
        assert rows(derived) == rows(photos)
    assert rows(imfeed.concat([photos, photos.take(1)])) == rows(photos)


def test_added_fields_and_joined_parts_are_told_apart(photos):
    added = photos.with_fields(label=[0, 0, 0, 1], age=[1, 2, 3, 4]).take(2)
    assert {"field    label (class), from with_fields", "field    age (value), from with_fields"} < set(rows(added))
    np.savez("more.npz", x=noise(2, 6, 5, 3), y=[0, 1])
    joined = imfeed.concat([photos, imfeed.load("more.npz", "train"), imfeed.from_arrays(noise(1, 6, 5, 3))])
    told = [row for row in rows(joined) if row.startswith(("part", "format")) or "Python" in row]
    assert [row[9:15] for row in told] == ["1 of 3", "images", "2 of 3", "numpy,", "3 of 3", "data t"]


def test_info_prints_it(photos):
    printed = CliRunner().invoke(main, ["info", "top", "--format", "images"]).output
    assert all(f"  {row}\n" in printed for row in rows(photos))
