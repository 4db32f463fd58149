"""Well-known layouts, and the files that name the classes of masks."""

import numpy as np
import pytest
from paired_files import TOP, index_mask, lay_out, photo, save

import imfeed
from imfeed import transforms as T

from support import write

EVERY_VALUE = np.arange(256, dtype=np.uint8).reshape(16, 16)


def mask_of(data):
    return data.sample(0)["segmentation"]


@pytest.mark.parametrize(("photos", "labels"), [("", ""), ("leftImg8bit_trainvaltest/", "gtFine_trainvaltest/")])
def test_cityscapes(photos, labels):
    for split, city in (("train", "aachen"), ("train", "bremen"), ("val", "lindau")):
        stem = f"{split}/{city}/{city}_000000_000019"
        save(f"{photos}leftImg8bit/{stem}_leftImg8bit.png", photo(0))
        save(f"{labels}gtFine/{stem}_gtFine_labelIds.png", EVERY_VALUE % 34)
        for kind in ("color", "instanceIds", "labelTrainIds"):
            save(f"{labels}gtFine/{stem}_gtFine_{kind}.png", index_mask(0))
        write(TOP / f"{labels}gtFine/{stem}_gtFine_polygons.json", b"{}")
    data = imfeed.load(TOP)
    assert {split: (len(each), each.classes) for split, each in data.items()} == {
        "train": (2, None),
        "valid": (1, None),
    }
    train_ids = np.full(34, 255)
    train_ids[[7, 8, 11, 12, 13, 17, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 31, 32, 33]] = range(19)
    np.testing.assert_array_equal(mask_of(data["valid"]), train_ids[EVERY_VALUE % 34])
    classes = data["train"].fields["segmentation"].classes
    assert (len(classes), classes[0], classes[13], classes[18]) == (19, "road", "car", "bicycle")
    assert all(text in data["train"].explain() for text in ("Cityscapes", "further masks", "polygons"))
    stored = imfeed.load(TOP, "valid", mapping={at: at for at in range(34)})
    np.testing.assert_array_equal(mask_of(stored), EVERY_VALUE % 34)
    np.testing.assert_array_equal(
        mask_of(imfeed.load(TOP, "valid", pairs={"segmentation": "instanceIds"})), index_mask(0)
    )


@pytest.mark.parametrize("has_names", [True, False])
def test_ade20k(has_names):
    for folder, word in (("training", "train"), ("validation", "val")):
        save(f"ADEChallengeData2016/images/{folder}/ADE_{word}_00000001.jpg", photo(0))
        save(f"ADEChallengeData2016/annotations/{folder}/ADE_{word}_00000001.png", stored := EVERY_VALUE % 151)
    names = [f"thing {at}, object" if has_names else str(at) for at in range(1, 151)]
    rows = "".join(f"{at}\t0.1\t9\t1\t{name}\n" for at, name in enumerate(names, 1))
    if has_names:
        write(TOP / "ADEChallengeData2016/objectInfo150.txt", f"Idx\tRatio\tTrain\tVal\tName\n{rows}".encode())
    data = imfeed.load(TOP, "valid")
    assert data.fields["segmentation"].classes == ["unlabelled", *names]
    (batch,) = imfeed.Loader(data, 1, fields=("segmentation",), transforms=[T.Pad(1)])
    np.testing.assert_array_equal(batch.segmentation[0], np.pad(stored, 1))
    usual = imfeed.load(TOP, "valid", mapping={0: 255, **{at: at - 1 for at in range(1, 151)}})
    assert usual.fields["segmentation"].classes == names
    (batch,) = imfeed.Loader(usual, 1, fields=("segmentation",), transforms=[T.Pad(1)])
    np.testing.assert_array_equal(batch.segmentation[0], np.pad(stored - np.uint8(1), 1, constant_values=255))


def test_oxford_pets():
    for number, stem in enumerate(("Bengal_1", "great_dane_1", "Bengal_2")):
        save(f"images/{stem}.jpg", photo(number))
        save(f"annotations/trimaps/{stem}.png", index_mask(number, 3) + 1)
        write(TOP / f"annotations/trimaps/._{stem}.png", b"\0\5\26\7")
    box = "<bndbox><xmin>1</xmin><ymin>1</ymin><xmax>9</xmax><ymax>9</ymax></bndbox>"
    head = f"<annotation><filename>Bengal_1.jpg</filename><object><name>cat</name>{box}</object></annotation>"
    write(TOP / "annotations/xmls/Bengal_1.xml", head.encode())
    write(TOP / "annotations/list.txt", b"#Image CLASS-ID SPECIES BREED ID\nBengal_1 1 1 1\n")
    write(TOP / "annotations/trainval.txt", b"great_dane_1 2 2 1\nBengal_1 1 1 1\n")
    write(TOP / "annotations/test.txt", b"Bengal_2 1 1 1\n")
    data = imfeed.load(TOP, "train")
    assert (data.classes, data.labels.tolist()) == (["Bengal", "great_dane"], [1, 0])
    assert data.fields["segmentation"].classes == ["unused", "pet", "background", "border"]
    np.testing.assert_array_equal(mask_of(data), index_mask(1, 3) + 1)
    usual = imfeed.load(TOP, "test", mapping={1: 1, 2: 0, 3: 255})
    assert usual.fields["segmentation"].classes == ["background", "pet"]
    np.testing.assert_array_equal(mask_of(usual), np.array([1, 0, 255])[index_mask(2, 3)])


def with_legend(name, text, mask):
    lay_out("train/{}.jpg", stems="1")
    save("train/1_mask.png", mask)
    write(TOP / name, text.encode())


def test_a_legend_of_colours():
    colours = np.array([(200, 0, 0), (0, 0, 0), (0, 90, 9)], np.uint8)
    with_legend("class_dict.csv", "name,r,g,b\nCar,200, 0, 0\nVoid,0,0,0\nTree,0,90,9\n", colours[index_mask(0, 3)])
    data = imfeed.load(TOP, "train")
    assert data.fields["segmentation"].classes == ["Car", "Void", "Tree"]
    np.testing.assert_array_equal(mask_of(data), index_mask(0, 3))


@pytest.mark.parametrize(
    ("rows", "factor", "classes", "expected"),
    [("0, no\n255, yes", 255, ["no", "yes"], 1), ("2.0, b\n0, a", 2, ["a", "1", "b"], 2)],
)
def test_a_legend_of_values(rows, factor, classes, expected):
    with_legend("train/_classes.csv", f"Pixel Value, Class\n{rows}", index_mask(0, 2) * np.uint8(factor))
    data = imfeed.load(TOP, "train")
    assert data.fields["segmentation"].classes == classes
    np.testing.assert_array_equal(mask_of(data), index_mask(0, 2) * expected)


@pytest.mark.parametrize(
    ("text", "cause"), [("0, a\nx, b", "Line 3 of .*_classes.csv"), ("0, a\n1, other", "different names")]
)
def test_a_bad_legend_is_told_of(text, cause):
    with_legend("train/_classes.csv", f"Pixel Value, Class\n{text}", index_mask(0, 2))
    write(TOP / "valid/_classes.csv", b"Pixel Value, Class\n0, a\n1, b")
    with pytest.warns(imfeed.DataWarning, match=cause):
        assert imfeed.load(TOP, "train").fields["segmentation"].classes is None
