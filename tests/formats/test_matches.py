"""Globs, against the standard library's."""

import glob
import os
from pathlib import Path

import pytest

import imfeed
from imfeed.formats.detect.selecting import select

from image_files import assert_images, write_images
from support import write

NAMES = "a.png b.PNG a.txt .c.png a/1.png a/2.jpg a/b/3.png a/b/x a-b/1.png .git/4.png b/.d/5.png b/dir.png/6.png"


@pytest.mark.parametrize(
    "pattern", ["*", "**", "*/*", "**/*.png", "a/**", "*/b/*", "?/[12].*", "**/b/**/*", "*/1.png", "a*/**/x", "*.PNG"]
)
def test_the_files_and_their_order_are_those_of_the_standard_library(pattern):
    for name in NAMES.split():
        write(Path("top", name), b"")
    os.symlink("a", "top/link")
    os.symlink("gone", "top/broken.png")
    os.symlink("loop.png", "top/loop.png")
    expected = sorted(filter(os.path.isfile, glob.glob(f"top/{pattern}", recursive=True)))
    assert list(map(str, select(Path("top", pattern)).files)) == expected != []


@pytest.mark.parametrize("root", ["run [12]", "what?"])
def test_a_folder_that_exists_is_no_pattern(root):
    pixels = write_images(Path(root), ["ant/0.png", "bee/0.png"])
    write_images(Path("run 1"), ["other/0.png"])
    write_images(Path("whatX"), ["other/0.png"])
    assert_images(imfeed.load("*/*.png", "train", root=root), pixels.values())
    assert_images(imfeed.load(f"{root}/{{ant,bee}}/*.png", "train"), pixels.values())
    assert imfeed.load("*/*.png", "train", root="run [1]").paths[0].endswith("run 1/other/0.png")


def test_a_glob_of_many_images_gives_what_their_folder_gives():
    pixels = write_images(Path("top"), [f"{name}/{number}.png" for name in ("a", "a/b", "c") for number in range(5)])
    pixels |= write_images(Path("top"), ["c/no-suffix"], seed=50)
    data = imfeed.load("top/**/*", "train")
    assert_images(data, pixels.values())
    assert data.labels.tolist() == imfeed.load("top", "train").labels.tolist() == [0] * 10 + [1] * 6
