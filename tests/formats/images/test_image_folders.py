import logging
import os
import pickle
import sys
from collections import Counter

import numpy as np
import pytest

import imfeed
from imfeed import transforms as T
from imfeed.data.sources.file_blobs import FileBlobs

from image_files import assert_images, by_pillow, encoded, half_a_jpeg, write_images
from support import everything, extra, noise, real, run_python, write, write_idx_split


def test_real_photos_come_as_in_torchvision():
    theirs = extra("torchvision").datasets.ImageFolder(real("photos"))
    ours = imfeed.load(real("photos"), "train")
    assert (ours.classes, ours.labels.tolist(), ours.shape) == (theirs.classes, theirs.targets, None)
    assert_images(ours, (np.asarray(image) for image, _ in theirs))


def test_every_real_image_is_read_or_refused_by_name():
    files = sorted(real("images").glob("*/*"))
    dataset, refused = imfeed.load(real("images"), "train"), {}
    assert len(dataset) == len(files)
    for position, file in enumerate(files):
        try:
            assert dataset[position][0].shape[2] == 3
        except imfeed.DataError as error:
            refused[file] = str(error)
    assert list(refused) == sorted(real("images/pngsuite").glob("x*"))
    assert all(str(file) in message for file, message in refused.items())


def test_order_of_classes_and_nested_files_is_torchvisions(tmp_path):
    write_images(tmp_path, ["2/b.png", "2/a/z.png", "2/a-b/y.PNG", "2/a/b/x.png", "10/9.png", "10/10.png", "B/é.png"])
    ours, theirs = imfeed.load(tmp_path, "train"), extra("torchvision").datasets.ImageFolder(tmp_path)
    assert (ours.classes, ours.labels.tolist()) == (["10", "2", "B"], theirs.targets)
    assert_images(ours, (np.asarray(image) for image, _ in theirs))


def test_a_flat_folder_is_read_by_content(tmp_path):
    pixels = write_images(tmp_path, ["a.JPEG", "b", "bullet_train.jpg", "c.dat", "test_tube.webp"])
    write(tmp_path / "notes.txt", b"a remark")
    write(tmp_path / "LICENSE", b"text")
    data = imfeed.load(tmp_path)
    assert (list(data), data["train"].labels, data["train"].classes) == (["train"], None, None)
    assert_images(data["train"], pixels.values())


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("train/a/1 train/b/1 train/c/1 val/a/1 val/c/1", {"train": "abc", "valid": "ac"}),
        ("pets/Training/a/1 pets/Training/b/1 pets/Testing/b/1", {"train": "ab", "test": "b"}),
        ("train/a/1 train/b/1 test/1 test/2", {"train": "ab", "test": "--"}),
        ("train/a/images/1 train/b/images/1 val/images/1", {"train": "ab", "valid": "-"}),
        ("train/train/a/1 train/train/b/1 holdout/b/1", {"train": "ab", "holdout": "b"}),
        ("seg_train/a/1 seg_train/b/1 seg_test/b/1 seg_pred/1", {"train": "ab", "test": "b", "seg_pred": "-"}),
        ("trainA/1 trainB/1 testA/1 testB/1", dict.fromkeys(["testA", "testB", "trainA", "trainB"], "-")),
        ("images/train2017/1 images/val2017/1", {"train": "-", "valid": "-"}),
        ("val/b/1 test/a/1", {"valid": "b", "test": "a"}),
        ("flowers/a/1 flowers/b/1", {"train": "ab"}),
        ("bus/1 car/1 train/1", {"train": ["bus", "car", "train"]}),
        ("bullet_train/1 test_tube/1", {"train": ["bullet_train", "test_tube"]}),
        ("train_1 train_2 test_1", {"train": "--", "test": "-"}),
    ],
)
def test_layouts(tmp_path, names, expected):
    write_images(tmp_path, [f"{name}.png" for name in names.split()])
    data = imfeed.load(tmp_path)
    found = {split: ["-" if label < 0 else each.classes[label] for _, label in each] for split, each in data.items()}
    assert found == {split: list(classes) for split, classes in expected.items()}
    assert len({tuple(each.classes) for each in data.values() if each.classes}) <= 1


def test_a_class_that_training_lacks_blocks_only_its_split(tmp_path):
    write_images(tmp_path, ["train/a/1.png", "train/b/1.png", "val/a/1.png", "val/z/1.png"])
    data = imfeed.load(tmp_path)
    assert data["train"].classes == ["a", "b"]
    with pytest.raises(imfeed.DataError, match=r"val has 1 of its classes without images in .*train: 'z'"):
        data["valid"]


def test_two_folders_for_one_split_are_a_doubt(tmp_path):
    write_images(tmp_path, ["train/1.png", "eval/1.png", "test/1.png"])
    with pytest.raises(imfeed.DataError, match="stand for the split 'test'"):
        imfeed.load(tmp_path, "test")


def test_hidden_and_system_entries_are_ignored_and_listed(tmp_path, caplog):
    hidden = [".ipynb_checkpoints/1.jpg", "a/.ipynb_checkpoints/1.jpg", "__MACOSX/a/1.jpg"]
    pixels = write_images(tmp_path, ["a/1.jpg", *hidden])
    for junk in ("a/._1.jpg", ".DS_Store", "a/Thumbs.db", "notes/read me.txt"):
        write(tmp_path / junk, b"junk")
    with caplog.at_level(logging.INFO, "imfeed"):
        dataset = imfeed.load(tmp_path, "train")
    assert dataset.classes == ["a"]
    assert_images(dataset, [pixels["a/1.jpg"]])
    assert len(caplog.messages) == 6
    assert str(tmp_path / "a/._1.jpg") in caplog.text


@pytest.mark.parametrize(
    ("names", "count", "message"),
    [
        ("cover a/1 b/1", 2, r"belong to no class and are left out: cover\.png"),
        ("cover train/1 test/1", 1, "belong to no split"),
        ("1 2 3 thumbs/1", 3, r"1 images in its sub-folders \(thumbs\)"),
    ],
)
def test_images_that_are_left_out_are_reported(tmp_path, names, count, message):
    write_images(tmp_path, [f"{name}.png" for name in names.split()])
    with pytest.warns(imfeed.DataWarning, match=message):
        assert len(imfeed.load(tmp_path, "train")) == count


def test_images_in_an_unread_format_are_reported(tmp_path):
    write_images(tmp_path, ["1.png"])
    write(tmp_path / "2.HEIC", b"\0\0\0\x18ftypheic")
    with pytest.warns(imfeed.DataWarning, match=r"2\.HEIC"):
        assert len(imfeed.load(tmp_path, "train")) == 1


def test_links_are_followed_but_not_in_circles(tmp_path):
    pixels = write_images(tmp_path, ["set/a/1.png", "elsewhere/1.png"])
    (tmp_path / "set/b").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere/back").symlink_to(tmp_path / "set")
    (tmp_path / "elsewhere/2.png").symlink_to(tmp_path / "gone.png")
    dataset = imfeed.load(tmp_path / "set", "train")
    assert_images(dataset.take(2), pixels.values())
    assert len(dataset) == 3
    with pytest.raises(imfeed.DataError, match=r"b/2\.png cannot be read: No such file"):
        dataset[2]


def test_a_file_a_list_and_a_glob(tmp_path):
    pixels = write_images(tmp_path, ["train/a/1.png", "train/a/2.png", "train/b/1.png", "val/b/1.png"])
    write_images(tmp_path, ["train/a/3.jpg"])
    assert_images(imfeed.load(tmp_path / "val/b/1.png", "train"), [pixels["val/b/1.png"]])
    order = ["train/a/2.png", "train/a/1.png", "train/a/1.png", "val/b/1.png", "train/a/2.png"]
    assert_images(imfeed.load([tmp_path / name for name in order], "train"), map(pixels.get, order))
    data = imfeed.load(tmp_path / "*/*/*.png")
    assert (data["train"].labels.tolist(), data["valid"].labels.tolist()) == ([0, 0, 1], [1])
    assert_images(data["train"], list(pixels.values())[:3])
    assert list(imfeed.load(tmp_path / "val")) == list(imfeed.load(tmp_path / "val/**/*")) == ["valid"]


def test_a_glob_keeps_images_at_every_depth(tmp_path):
    pixels = write_images(tmp_path, ["1.png", "2.png", "more/1.png"])
    assert_images(imfeed.load(tmp_path / "**" / "*", "train"), pixels.values())


@pytest.mark.parametrize("source", ["", "**/*"])
@pytest.mark.parametrize("place", ["", "a/", "train/a/"])
def test_files_that_accompany_images_are_not_the_data(tmp_path, place, source):
    pixels = write_images(tmp_path, [f"{place}{number}.png" for number in range(3)])
    np.save(tmp_path / "mean.npy", noise(6, 5, 3))
    write(tmp_path / "labels.csv", b"patient,label\nann,1\n")
    with pytest.warns(imfeed.DataWarning, match=r"without labels\.csv\. "):
        assert_images(imfeed.load(tmp_path / source, "train"), pixels.values())


def test_other_data_beside_many_images_is_a_doubt(tmp_path):
    pixels = write_images(tmp_path, [f"a/{number}.png" for number in range(9)])
    np.save(tmp_path / "embedded.npy", noise(2, 4, 4))
    with pytest.raises(imfeed.DataError, match=r"more than one format: numpy .* and images .* Pass format="):
        imfeed.load(tmp_path)
    assert_images(imfeed.load(tmp_path, "train", format="images"), pixels.values())
    assert len(imfeed.load(tmp_path, "train", format="numpy")) == 2


def test_a_named_format_gets_all_its_files_from_among_images(tmp_path):
    write_images(tmp_path, [f"{number}.png" for number in range(9)])
    faces = real("tfrecord/celeba_64x64.tfrecords").read_bytes()
    for number in range(70):
        write(tmp_path / f"part-{number:02}.tfrecords", faces[: len(faces) // 32])
    assert len(imfeed.load(tmp_path, "train", format="tfrecord", shape=(64, 64, 3))) == 70


def test_a_preview_does_not_hide_the_data(tmp_path):
    write_images(tmp_path, ["preview.png"])
    images, _ = write_idx_split(tmp_path / "raw", "train", 3)
    assert_images(imfeed.load(tmp_path, "train"), images)


def test_length_and_labels_list_each_folder_once_and_open_no_file(tmp_path):
    write_images(tmp_path, [f"{split}/{name}/{n}.png" for split in ("train", "val") for name in "ab" for n in "123"])
    code = """
        import sys, imfeed
        root = sys.argv[1]
        watched = ("open", "os.scandir", "os.listdir")
        sys.addaudithook(lambda event, given: event in watched and root in str(given[0]) and print(event, given[0]))
        assert [len(each.labels) for each in imfeed.load(root).values()] == [6, 6]
        assert not {"PIL", "simplejpeg", "lmdb"} & set(sys.modules)
    """
    events = Counter(run_python(code, tmp_path).splitlines())
    assert list(events.values()) == [1] * 7
    assert all(event.startswith("os.scandir") for event in events)


def test_no_object_is_kept_for_each_file(tmp_path):
    write_images(tmp_path, ["a/first.png"])
    for number in range(5000):
        os.link(tmp_path / "a/first.png", tmp_path / f"a/{number}.png")
    imfeed.load(tmp_path, "train")[0]
    before = sys.getallocatedblocks()
    dataset = imfeed.load(tmp_path, "train")
    dataset[4000]
    assert sys.getallocatedblocks() - before < 1000


def test_grey_stays_grey_only_if_every_split_is(tmp_path):
    grey = write_images(tmp_path, [f"train/{n:02}.png" for n in range(40)] + ["val/1.png"], shape=(6, 5))
    assert [each.shape for each in imfeed.load(tmp_path).values()] == [(6, 5, 1)] * 2
    assert imfeed.load(tmp_path, "valid", channels=3).shape == (6, 5, 3)
    write_images(tmp_path, ["train/01.png"])
    assert [each.shape for each in imfeed.load(tmp_path).values()] == [(6, 5, 3)] * 2
    assert_images(imfeed.load(tmp_path, "valid"), [grey["val/1.png"].repeat(3, axis=2)])
    expected = by_pillow((tmp_path / "train/01.png").read_bytes(), "L")
    assert_images(imfeed.load(tmp_path, "train", channels=1).subset([1]), [expected])


def test_headers_are_read_only_when_needed_and_only_once(tmp_path, monkeypatch):
    write_images(tmp_path, [f"{number:03}.png" for number in range(100)])
    started, start = [], FileBlobs.start
    monkeypatch.setattr(FileBlobs, "start", lambda blobs, sample: started.append(sample) or start(blobs, sample))

    def headers_read(use):
        started.clear()
        use(imfeed.load(tmp_path, "train"))
        return len(started)

    probes = 4  # for files that lose bands or levels
    assert headers_read(lambda dataset: (len(dataset), dataset.labels)) == 0
    assert headers_read(lambda dataset: next(iter(imfeed.Loader(dataset, 4)))) == 16 + probes
    assert headers_read(lambda dataset: dataset.shape) == 100 + probes
    assert headers_read(lambda dataset: dataset.shape) == 16 + probes
    write_images(tmp_path, ["001.png"], shape=(7, 5, 3))
    assert imfeed.load(tmp_path, "train").shape is None
    assert imfeed.load(tmp_path, "train").drop([1]).shape == (6, 5, 3)


def test_exif_rotation_can_be_switched_off():
    assert imfeed.load(real("images/exif"), "train").shape == (1200, 1800, 3)
    assert imfeed.load(real("images/exif/Landscape_6.jpg"), "train", exif_rotate=False).shape == (1800, 1200, 3)


@pytest.mark.parametrize(("option", "error"), [({"channels": 2}, ValueError), ({"exif_rotate": "no"}, TypeError)])
def test_wrong_options_are_refused_at_once(tmp_path, option, error):
    write_images(tmp_path, ["1.png"])
    with pytest.raises(error, match=next(iter(option))):
        imfeed.load(tmp_path, **option)


@pytest.mark.parametrize("content", [half_a_jpeg(), b""], ids=["truncated", "empty"])
def test_a_bad_image_is_named_or_skipped(tmp_path, content):
    pixels = list(write_images(tmp_path, ["0.png", "2.png"], shape=(64, 64, 3)).values())
    bad = write(tmp_path / "1.jpg", content)
    dataset = imfeed.load(tmp_path, "train")
    assert dataset.shape == (64, 64, 3)
    with pytest.raises(imfeed.DataError, match=f"{bad} cannot be decoded"):
        list(imfeed.Loader(dataset, 3))
    skipping = imfeed.load(tmp_path, "train", on_error="skip")
    with pytest.warns(imfeed.DataWarning, match=str(bad)):
        (batch,) = imfeed.Loader(skipping, 3, dtype="uint8", fields=("image", "mask"))
    assert batch.mask.tolist() == [True, False, True]
    np.testing.assert_array_equal(batch.image[batch.mask], pixels)


def test_different_sizes_need_a_transform(tmp_path):
    for name, size in (("1.png", 4), ("2.png", 6)):
        write(tmp_path / name, encoded(noise(size, size, 3)))
    dataset = imfeed.load(tmp_path, "train")
    with pytest.raises(ValueError, match="differ in size"):
        imfeed.Loader(dataset, 2)
    images = everything(imfeed.Loader(dataset, 2, transforms=[T.CenterCrop(4)], dtype="uint8"))
    np.testing.assert_array_equal(images, [noise(4, 4, 3), noise(6, 6, 3)[1:5, 1:5]])


def test_a_pickle_works_from_any_folder(tmp_path, monkeypatch):
    pixels = write_images(tmp_path, ["train/a/1.png", "train/b/1.png", "val/a/1.png"], shape=(3, 3))
    monkeypatch.chdir(tmp_path)
    pickled = pickle.dumps(imfeed.load(".", "train"))
    monkeypatch.chdir(tmp_path / "val")
    assert_images(pickle.loads(pickled), list(pixels.values())[:2])


def test_the_fingerprint_goes_by_content_not_by_place(tmp_path):
    for name, seed in (("one", 0), ("copy", 0), ("other", 1)):
        write_images(tmp_path / name, ["a/1.png", "b/1.png"], seed=seed)
    one, copy, other = (imfeed.load(tmp_path / name, "train")._fingerprint for name in ("one", "copy", "other"))
    assert one == copy != other


def test_splits_of_classes_are_found_among_any_number_of_other_folders(tmp_path):
    write_images(tmp_path, ["train/a/1.png", "train/b/1.png", "test/1.png", "x/1.png", "y/1.png", "z/1.png"])
    data = imfeed.load(tmp_path)
    assert (list(data), data["train"].classes) == (["train", "test", "x", "y", "z"], ["a", "b"])


def test_splits_within_classes_are_refused_and_a_glob_reads_each(tmp_path):
    write_images(tmp_path, [f"{name}/{split}/1.png" for name in "ab" for split in ("train", "test")])
    with pytest.raises(imfeed.DataError, match=r"look like splits within a class.*glob"):
        imfeed.load(tmp_path, "train")
    (test,) = imfeed.load(tmp_path / "*" / "test" / "*").values()
    assert (test.classes, test.labels.tolist()) == (["a", "b"], [0, 1])


def test_classes_that_are_named_as_splits_get_a_warning(tmp_path):
    folders = ["a", "b", "c", "train", "test"]
    write_images(tmp_path, [f"{folder}/1.png" for folder in folders])
    with pytest.warns(imfeed.DataWarning, match="test and .*train look like splits"):
        assert len(imfeed.load(tmp_path, "train")) == len(folders)
