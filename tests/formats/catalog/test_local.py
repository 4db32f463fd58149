import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

import imfeed
from imfeed.tools.cli import main

from support import extra, noise, real

SETS = [
    ("celeba", "CelebA", (218, 178)),
    ("celeba-hq", "CelebA-HQ", (40, 40)),
    ("lsun", "lsun", (30, 40)),
    ("mp3d", "matterport3d_panorama", (32, 64)),
    ("celeba-syn-inward", "CelebA_syn_inward", (128, 128)),
    ("celeba-syn-outward", "CelebA_syn_outward", (150, 145)),
]


def write_images(folder, size):
    images = noise(2, *size, 3)
    Path(folder).mkdir(parents=True)
    for number, image in enumerate(images, 1):
        Image.fromarray(image).save(f"{folder}/{number:06}.png")
    return images


def suggested_command(name, **options):
    with pytest.raises(FileNotFoundError, match="run:\n  imfeed pack") as caught:
        imfeed.load(name, download=False, **options)
    return shlex.split(str(caught.value).splitlines()[-1])[1:]


def test_a_name_and_a_shape_find_real_records():
    folder = real("tfrecord")
    found = imfeed.load("CelebA", "train", root=folder, shape=(64, 64, 3))
    np.testing.assert_equal(found.arrays(), imfeed.load(folder / "celeba_64x64.tfrecords", "train").arrays())


@pytest.mark.parametrize(("name", "folder", "size"), SETS)
def test_without_a_shape_a_name_is_the_original_folder(name, folder, size):
    with pytest.raises(FileNotFoundError, match=f"There is no folder {folder} in .*cannot download {name}"):
        imfeed.load(name, download=False)
    images = write_images(f"sets/{folder}", size)
    for root in ("sets", f"sets/{folder}"):
        np.testing.assert_array_equal(imfeed.load(name, "train", root=root, download=False).arrays()[0], images)


@pytest.mark.parametrize(("name", "folder", "size"), [*SETS, ("celeba-syn-outward", "CelebA", (218, 178))])
def test_the_command_in_the_error_makes_the_missing_file(name, folder, size):
    write_images(f"data/{folder}", size)
    options = {"root": "my records", "shape": (16, 48, 3)}
    result = CliRunner().invoke(main, suggested_command(name, **options))
    assert result.exit_code == 0, result.output
    assert Path(f"my records/{name}_16x48.tfrecords").is_file()
    assert imfeed.load(name, "train", download=False, **options).arrays()[0].shape == (2, 16, 48, 3)


def test_the_command_is_exact_even_with_no_originals():
    command = "pack ./data/CelebA ./tfrecords/celeba_64x64.tfrecords --preset celeba --size 64x64 --all-splits"
    assert suggested_command("celeba", root="tfrecords", shape=(64, 64, 3)) == command.split()


def test_shards_are_found_and_must_be_complete():
    images = noise(4, 8, 8, 3)
    files = imfeed.pack(imfeed.from_arrays(images), "tfrecords/lsun_8x8.tfrecords", shards=2)
    np.testing.assert_array_equal(imfeed.load("lsun", "train", shape=(8, 8, 3), download=False).arrays()[0], images)
    with pytest.raises(FileNotFoundError, match=r"pass shape=\(8, 8, 3\)"):
        imfeed.load("lsun", download=False)
    files[0].unlink()
    with pytest.raises(imfeed.DataError, match="00000-of-00002 is missing"):
        imfeed.load("lsun", shape=(8, 8, 3), download=False)


@pytest.mark.filterwarnings("ignore:.*holds only")
@pytest.mark.parametrize(
    ("name", "data", "place"),
    [
        ("celeba", "celeba/annotated-layout", "celeba"),
        ("celeba", "celeba/annotated-layout", ""),
        ("lsun", "other/lsun", ""),
    ],
)
def test_torchvisions_layouts_are_found_under_a_root(name, data, place):
    if name == "lsun":
        extra("lmdb")
    shutil.copytree(real(data), Path("root", place), copy_function=shutil.copyfile)
    found, expected = imfeed.load(name, root="root", download=False), imfeed.load(real(data))
    assert list(found) == list(expected)
    np.testing.assert_equal(found["train"][0], expected["train"][0])
