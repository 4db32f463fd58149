"""Every file is a sample, an annotation that was used, known clutter, or named in a warning."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import imfeed

from image_files import assert_images, write_images
from support import noise, write, write_cifar_batch, write_idx_split

TOP = Path("top")
CLUTTER = (
    "README.md Readme.txt LICENSE LICENSE-MIT docs/paper.pdf train.py notebooks/look.ipynb requirements.txt "
    "config.yaml logs/run.log out/epoch=3.ckpt out/best.pth model_best.h5 md5sums.txt sample_submission.csv "
    "wandb/run-1/files/anything.xyz env/pyvenv.cfg env/lib/table.csv classes.txt"
)


def photos(count=3):
    return write_images(TOP, [f"{name}/{number}.png" for name in ("ant", "bee") for number in range(count)])


def records(name, count, seed=0):
    imfeed.pack(imfeed.from_arrays(images := noise(count, 4, 4, 3, seed=seed)), TOP / name)
    return images


def test_clutter_beside_images_or_arrays_is_quiet():
    for name in CLUTTER.split():
        write(TOP / name, b"text")
    pixels = photos()
    assert_images(imfeed.load(TOP, "train"), pixels.values())
    images, _ = write_idx_split(TOP / "raw", "train", 3)
    assert_images(imfeed.load(TOP, "train"), images)


def test_an_event_log_is_no_data_though_it_is_a_record_file():
    records("log.tfrecords", 2)
    (TOP / "log.tfrecords").rename(TOP / "events.out.tfevents.17.gpu1")
    pixels = photos(9)
    for source in (TOP, TOP / "**" / "*"):
        assert_images(imfeed.load(source, "train"), pixels.values())


@pytest.mark.parametrize("source", ["top", "top/**/*"])
@pytest.mark.parametrize("name", ["boxes.json", "meta/deep/er/still/down/ages.xlsx", "ant/0.xml"])
def test_an_unused_annotation_is_named_until_the_format_is_chosen(source, name):
    pixels = photos(9)
    write(TOP / name, b"{}")
    with pytest.warns(imfeed.DataWarning, match=f'without {name}.*format="images"'):
        assert f"not used {name}" in imfeed.load(source, "train").explain()
    assert_images(data := imfeed.load(source, "train", format="images"), pixels.values())
    assert f"not used {name}" in data.explain()


def test_many_files_of_one_kind_do_not_hide_another():
    for name in photos(20):
        write((TOP / name).with_suffix(".xml"), b"<a/>")
    write(TOP / "bee" / "z.json", b"{}")
    with pytest.warns(imfeed.DataWarning, match=r"ant/0\.xml, bee/z\.json, ant/1\.xml and 38 more"):
        imfeed.load(TOP)


@pytest.mark.parametrize("format", [None, "numpy"])
def test_data_at_another_depth_is_named_with_the_call_that_reads_it(format):
    (TOP / "test").mkdir(parents=True)
    np.save(TOP / "train.npy", noise(5, 4, 4, 3))
    np.save(TOP / "test" / "x.npy", held := noise(2, 4, 4, 3, seed=1))
    with pytest.warns(imfeed.DataWarning, match=r"without test/x\.npy.* load '(.*)'") as caught:
        assert list(imfeed.load(TOP, format=format)) == ["train"]
    (advised,) = imfeed.load(str(caught[0].message).split("'")[1]).values()
    assert_images(advised, held)


def test_many_images_that_are_left_out_are_named_and_a_few_are_previews():
    write_idx_split(TOP, "train", 3)
    write_images(TOP / "a/b/c/d/e", ["0.png"])
    imfeed.load(TOP)
    write_images(TOP / "a/b/c/d/e", [f"{number}.png" for number in range(9)])
    with pytest.warns(imfeed.DataWarning, match=r'a/b/c/d/e/0\.png.*format="images"'):
        imfeed.load(TOP)


@pytest.mark.parametrize("kind", ["zip", "gztar", "tar"])
@pytest.mark.parametrize("has_folder", [True, False])
def test_the_archive_that_images_came_from_is_quiet_until_they_differ(kind, has_folder):
    write_images(TOP / "pets", ["ant/0.png", "ant/1.png", "bee/0.png"])
    archive = shutil.make_archive(TOP / "pets", kind, *((TOP, "pets") if has_folder else (TOP / "pets",)))
    assert "matches the unpacked files" in imfeed.load(TOP, "train").explain()
    os.remove(TOP / "pets/ant/1.png")
    with pytest.warns(imfeed.DataWarning, match=rf"differ from .*{Path(archive).name}, at .*ant/1\.png"):
        assert len(imfeed.load(TOP, "train")) == 2


@pytest.mark.parametrize("count", [4, 7])
def test_a_folder_that_differs_from_the_archive_that_is_read_is_named(count):
    folder = TOP / "cifar-10-batches-py"
    write_cifar_batch(folder / "data_batch_1", 4)
    write_cifar_batch(folder / "test_batch", 4, seed=1)
    shutil.make_archive(TOP / "cifar-10-python", "gztar", TOP, folder.name)
    before = imfeed.load(TOP, "test").arrays()[0]
    write_cifar_batch(folder / "test_batch", count, seed=2)
    with pytest.warns(imfeed.DataWarning, match=rf"tar\.gz is read.*test_batch.*load '{folder}'"):
        assert_images(imfeed.load(TOP, "test"), before)
    assert len(imfeed.load(folder, "test")) == count


@pytest.mark.parametrize("other", ["holdout.tfrecords", "gallery-00.tfrecords", "trainval.tfrecords"])
def test_differently_named_series_do_not_merge_in_silence(other):
    records("train.tfrecords", 3)
    records(other, 2)
    with pytest.warns(imfeed.DataWarning, match="named differently"):
        imfeed.load(TOP, "train")
    assert len(imfeed.load([TOP / "train.tfrecords", TOP / other], "train")) == 5


def test_the_shards_of_one_series_are_quiet():
    for name in ("train-0-3fa9c2d1e07b", "train-1-bb01d7e2c9aa", "test-0-0c1d2e3f4a5b"):
        records(f"{name}.tfrecords", 2)
    assert {split: len(data) for split, data in imfeed.load(TOP).items()} == {"train": 4, "test": 2}


@pytest.mark.parametrize("form", ["{}.tfrecords", "{}/part.tfrecords"])
def test_splits_spelt_as_one_word_count_beside_each_other(form):
    held = records(form.format("testset"), 2)
    assert list(imfeed.load(TOP)) == ["train"]
    trained = records(form.format("trainset"), 3, seed=1)
    data = imfeed.load(TOP)
    assert_images(data["train"], trained)
    assert_images(data["test"], held)


def test_objects_in_a_metadata_file_are_not_dropped_in_silence():
    write_images(TOP, ["0.png"])
    write(TOP / "metadata.jsonl", b'{"file_name": "0.png", "camera": {"focal": 35}, "text": "a"}')
    with pytest.warns(imfeed.DataWarning, match="JSON objects under 'camera'"):
        assert list(imfeed.load(TOP, "train").columns) == ["text"]
