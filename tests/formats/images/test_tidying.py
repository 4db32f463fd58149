"""Folders that would be misread as classes or samples are read rightly, or warned of."""

import pickle
import shutil
from pathlib import Path

import pytest

import imfeed

from image_files import assert_images, write_images

TOP = Path("top")


def lay_out(names):
    return write_images(TOP, [name if "." in name else f"{name}/0.png" for name in names.split()])


def stored(dataset):
    return " ".join(Path(path).relative_to(TOP.absolute()).as_posix() for path in dataset.paths)


@pytest.mark.parametrize(
    ("first", "second", "split"),
    [("trainset", "testset", "test"), ("Trainingdata", "valset", "valid"), ("pets_trainimgs", "pets_testimgs", "test")],
)
def test_splits_spelt_as_one_word(first, second, split):
    pixels = list(lay_out(f"{first}/a {first}/b {second}/b").values())
    for source in (TOP, "top/*/*/*.png", shutil.make_archive("packed", "zip", TOP)):
        data = imfeed.load(source)
        assert_images(data["train"], pixels[:2])
        assert_images(data[split], pixels[2:])
        assert data[split].labels.tolist() == [1]
    assert imfeed.load(TOP, "train", format="images").classes == sorted([first, second])
    assert list(imfeed.load(TOP / second)) == ["train"]


@pytest.mark.parametrize(
    "names",
    [
        "mask no_mask",
        "with_mask without_mask",
        "face face_mask",
        "a/with_mask_1.png a/without_mask_1.png b/label_3.png",
        "0 1 2 3",
        "01 02 10",
        "c0 c1 c2",
        "n01440764/images n01443537/images",
        "A/A1 B/B1",
        "cat/indoor cat/outdoor dog/park dog/outdoor",
        "cats",
    ],
)
def test_look_alikes_are_read_as_they_are_named_and_quietly(names):
    pixels = lay_out(names)
    data = imfeed.load(TOP, "train")
    assert data.classes == sorted({name.partition("/")[0] for name in pixels})
    assert_images(data, [pixels[name] for name in sorted(pixels)])


@pytest.mark.parametrize("copy", ["top", "backup/old"])
@pytest.mark.parametrize("names", ["a b", "train/a train/b test/a"])
def test_a_copy_of_the_set_inside_itself_is_left_out(names, copy):
    lay_out(names)
    before = {split: (stored(data), data.classes) for split, data in imfeed.load(TOP).items()}
    shutil.copytree(shutil.copytree(TOP, "spare"), TOP / copy)
    with pytest.warns(imfeed.DataWarning, match="second copy"):
        assert {split: (stored(data), data.classes) for split, data in imfeed.load(TOP).items()} == before


def test_letter_folders_are_passed_through():
    pixels = lay_out("a/abbey a/arena/hockey a/arena/rodeo b/barn")
    data = imfeed.load(TOP, "train")
    assert (data.classes, data.labels.tolist()) == (["abbey", "arena/hockey", "arena/rodeo", "barn"], [0, 1, 2, 3])
    assert_images(data, pixels.values())
    assert imfeed.load(TOP, "train", format="images").classes == ["a", "b"]


@pytest.mark.parametrize(
    ("names", "doubt"),
    [
        ("query/a query/b gallery/a gallery/b gallery/c", r"same sub-folders \(a, b\)"),
        ("web/images/a web/images/b lab/images/a lab/images/b", r"same sub-folders \(a, b\)"),
        ("skin_part_1 skin_part_2", "named like patients"),
        ("a/train_1.png a/test_1.png b/train_1.png", r"begin with test and train.*\*\*/train\*"),
        ("a b more/a/1.png more/b/2.png", "more holds folders named as the other classes"),
        ("ant bee assets", "assets does not look like one"),
        ("train holdout", "holdout does not look like one"),
        ("patient_001 patient_002", "named like patients"),
        ("TCGA_CS_4941 TCGA_DU_5849", "named like patients"),
        ("2021-03-04 2021-03-05", "named like patients"),
        ("png", "only class"),
        ("left/1.png gtFine/2.png", "gtFine seems to hold masks"),
        ("1 2 10", "10 gets the label 1"),
    ],
)
def test_a_doubt_is_told_and_changes_nothing(names, doubt):
    lay_out(names)
    with pytest.warns(imfeed.DataWarning, match=doubt):
        data = imfeed.load(TOP, "train")
    settled = imfeed.load(TOP, "train", format="images")
    assert (stored(data), data.classes) == (stored(settled), settled.classes)


def test_the_advice_on_numbered_folders_gives_their_numbers():
    lay_out(" ".join(map(str, range(11))))
    classes = sorted(imfeed.load(TOP, "train", format="images").classes, key=int)
    data = imfeed.load(TOP, "train", classes=classes)
    assert data.labels.tolist() == [int(Path(path).parent.name) for path in data.paths]


def test_a_state_of_the_reading_by_names_is_refused_with_the_call_that_resumes_it():
    lay_out("trainset/a trainset/b testset/a testset/b")
    state = imfeed.Loader(imfeed.load(TOP, "train", format="images"), 2).state_dict()
    with pytest.raises(ValueError, match='pass format="images" to load'):
        imfeed.Loader(imfeed.load(TOP, "train").cache(), 2).load_state_dict(state)


def test_no_advice_brings_the_masks_back():
    lay_out("1/images 1/masks 10/images 10/masks 2/images 2/masks")
    with pytest.warns(imfeed.DataWarning) as caught:
        imfeed.load(TOP, "train")
    assert str(caught[-1].message).endswith("To keep these classes, name them in classes=.")


def test_folders_are_not_doubted_when_the_labels_come_from_file_names():
    lay_out("jpg/cat.1.png jpg/dog.1.png")
    assert imfeed.load(TOP, "train", label_pattern=r"^(\w+)").classes == ["cat", "dog"]


@pytest.mark.parametrize(
    "folders",
    [
        {"train": "train_mini/a train_mini/b", "valid": "val/b", "test": "public_test"},
        {"train": "train/a train/b", "test_a": "test_a/a", "test_b": "test_b/b"},
        {"train": "train", "public_test": "public_test", "private_test": "private_test"},
        {"train": "train_v2", "test": "test_v1"},
        {"train": "big_train/a big_train/b", "test": "final_test/a"},
        {"train": "x/photos/train_1.png x/photos/train_2.png", "test": "x/photos/test_1.png"},
    ],
)
def test_splits_named_with_further_words(folders):
    names = {split: list(lay_out(own)) for split, own in folders.items()}
    for source in (TOP, "top/**/*.png", shutil.make_archive("packed", "zip", TOP)):
        assert {split: len(data) for split, data in imfeed.load(source).items()} == {
            split: len(own) for split, own in names.items()
        }
    assert {split: stored(data).split() for split, data in imfeed.load(TOP).items()} == names
    assert list(imfeed.load(TOP, format="images")) == ["train"]


@pytest.mark.parametrize("data", ["", "data/"])
@pytest.mark.parametrize("has_table", [False, True])
def test_what_training_left_beside_the_splits_is_passed_over(data, has_table):
    lay_out(f"{data}train/a {data}train/b {data}val/b runs/exp/curve.png wandb/run/media/7.png")
    (TOP / "optimizer.pkl").write_bytes(pickle.dumps({"step": 1}))
    (TOP / "runs" / "opt.json").write_text("{}")
    if has_table:
        (TOP / data / "train.csv").write_text("path,label\ntrain/a/0.png,a\ntrain/b/0.png,b\n")
    splits = imfeed.load(TOP)
    assert {split: each.labels.tolist() for split, each in splits.items()} == {"train": [0, 1], "valid": [1]}
    assert "the output of a program" in splits["train"].explain()


def test_the_advice_on_splits_a_level_down_opens_them():
    lay_out("data/train/a data/train/b data/val/b samples")
    with pytest.raises(imfeed.DataError, match=r"holds the splits, such as '.*top/data'"):
        imfeed.load(TOP, "train")
    assert imfeed.load(TOP / "data", "valid").labels.tolist() == [1]
