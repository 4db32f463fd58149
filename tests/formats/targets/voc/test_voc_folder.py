import pickle
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

import imfeed
from imfeed import transforms as T
from imfeed.formats.targets import label_files

from image_files import encoded
from labelled_images import block, objects_of, palette_png, photo, stems, stems_by_split, voc_xml, write_voc
from support import real, write

TOP = Path("top")
BOX = (3, 5, 12, 10)


def assert_as_in_xml(dataset):
    classes = dataset.fields["objects"].classes
    for at, path in enumerate(map(Path, dataset.paths)):
        stored = ElementTree.parse(path.parents[1] / "Annotations" / f"{path.stem}.xml").findall("object")
        corners = [[int(each.findtext(f"bndbox/{tag}")) for tag in ("xmin", "ymin", "xmax", "ymax")] for each in stored]
        objects = objects_of(dataset, at)
        assert objects["boxes"] == (np.array(corners) - [1, 1, 0, 0]).tolist()
        assert [classes[label] for label in objects["labels"]] == [each.findtext("name") for each in stored]


def test_bccd_matches_its_files():
    root = real("targets/voc-bccd")
    data = imfeed.load(root)
    lists = {"train": "train", "valid": "val", "test": "test"}
    listed = {split: (root / f"ImageSets/Main/{name}.txt").read_text().split() for split, name in lists.items()}
    assert stems_by_split(data) == {split: " ".join(own) for split, own in listed.items()}
    for dataset in data.values():
        assert dataset.fields["objects"].classes == ["Platelets", "RBC", "WBC"]
        assert_as_in_xml(dataset)


def test_real_masks_match_pillow_and_lie_in_their_boxes():
    root = real("targets/voc-masks")
    dataset = imfeed.load(root, "train", instance_masks=True)
    assert_as_in_xml(dataset)
    sample, classes = dataset.sample(0), dataset.fields["segmentation"].classes
    stored = (np.asarray(Image.open(root / f"Segmentation{kind}/2007_000063.png")) for kind in ("Class", "Object"))
    np.testing.assert_array_equal(sample["segmentation"], next(stored))
    np.testing.assert_array_equal(sample["objects"]["masks"], next(stored) == [[[1]], [[2]]])
    assert (len(classes), classes[1:], dataset.classes) == (21, dataset.fields["objects"].classes, None)
    for label, mask in zip(sample["objects"]["labels"], sample["objects"]["masks"], strict=True):
        assert set(sample["segmentation"][mask == 1]) == {label + 1}


def write_devkit():
    lists = {"Main_train": "c b a", "Main_val": "d e", "Main_trainval": "a b c d e", "Action_train": "g"}
    lists |= {"Main_dog_train": "a 1", "Main_train_val": "d -1", "Main_train_train": "a -1"}
    lists |= {"Segmentation_train": "a f", "Segmentation_val": "d", "Segmentation_trainval": "a d f"}
    return write_voc(TOP / "VOCdevkit/VOC2012", "abcdefg", "adf", **lists)


def test_the_whole_tree_serves_segmentation_and_says_what_that_leaves_out():
    write_devkit()
    with pytest.warns(imfeed.DataWarning, match=r'b\.jpg \(4 in all\).*task="detection"'):
        data = imfeed.load(TOP)
    assert stems_by_split(data) == {"train": "a f", "valid": "d"}
    loader = imfeed.Loader(data["train"], 2, fields=("image", "segmentation"), transforms=[T.RandomHorizontalFlip(1)])
    np.testing.assert_array_equal(next(iter(loader)).segmentation, [block(12)[:, ::-1]] * 2)
    assert stems_by_split(imfeed.load(TOP, task="segmentation")) == stems_by_split(data)


def test_detection_gets_all_of_main():
    write_devkit()
    data = imfeed.load(TOP, task="detection")
    assert stems_by_split(data) == {"train": "c b a", "valid": "d e"}
    assert "segmentation" not in data["train"].fields
    assert objects_of(data["train"]) == {"boxes": [[2, 4, 12, 10]], "labels": [11], "difficult": [0]}
    assert 'one of 2 images that task="detection" leaves out' in data["train"].explain()
    with pytest.raises(ValueError, match="task must be"):
        imfeed.load(TOP, task="Main")


def test_years_are_joined_and_an_image_of_both_counts_once():
    write_voc(
        TOP / "VOC2007", ["01", "02", "03"], ["01", "02", "03"], Segmentation_train="01", Segmentation_test="02 03"
    )
    write_voc(TOP / "VOC2012", ["2007_02", "2008_01"], ["2007_02", "2008_01"], Segmentation_train="2007_02 2008_01")
    data = imfeed.load(TOP, task="segmentation")
    assert stems_by_split(data) == {"train": "01 2007_02 2008_01", "test": "03"}
    np.testing.assert_array_equal(data["train"].sample(2)["segmentation"], block(12))


@pytest.mark.parametrize(
    ("lists", "expected"),
    [
        ({"Main_trainval": "b a", "Main_test": "c"}, {"train": "b a", "test": "c"}),
        ({"Main_trainval": "a b c", "Main_val": "b", "Main_test": ""}, {"train": "a c", "valid": "b"}),
        ({"Main_trainval": "a b c", "Main_train": "b"}, {"train": "b", "valid": "a c"}),
        ({"Main_Train": "a.jpg JPEGImages/b.jpg a", "Main_Validation": "c"}, {"train": "a b", "valid": "c"}),
        ({"Main_trainval": "c a b"}, {"train": "a b c"}),
        ({"Main_default": "c a b"}, {"train": "a b c"}),
    ],
)
def test_lists_give_splits_that_never_overlap(lists, expected):
    assert stems_by_split(imfeed.load(write_voc(TOP, "abc", **lists))) == expected


@pytest.mark.parametrize(
    ("lists", "message"),
    [
        ({"Main_train": "a b c", "Main_val": "c"}, r"'train' and 'valid' share images, such as .*c\.jpg"),
        ({"Main_train": "a", "Main_val": "c"}, r"do not name are left out: .*b\.jpg \(1 in all\)"),
        ({"Main_train": "a b c", "Main_test": "x y"}, r"None of the images that .*test\.txt names"),
    ],
)
def test_doubtful_lists_are_warned_of(lists, message):
    with pytest.warns(imfeed.DataWarning, match=message):
        imfeed.load(write_voc(TOP, "abc", **lists))


def test_a_listed_image_that_is_gone_stops_only_its_split():
    data = imfeed.load(write_voc(TOP, "abc", Main_train="a x b", Main_val="c"))
    assert stems(data["valid"]) == "c"
    with pytest.raises(imfeed.DataError, match=r"train\.txt names images that are not found: 'x'"):
        data["train"]
    with pytest.warns(imfeed.DataWarning, match="'x'"):
        assert stems(imfeed.load(TOP, "train", on_error="skip")) == "a b"


def test_images_and_annotations_that_are_not_used_are_warned_of():
    write_voc(TOP, "ab", Main_train="a", Main_val="b")
    write(TOP / "Annotations/gone.xml", voc_xml())
    photo(TOP / "more/z.jpg")
    with pytest.warns(imfeed.DataWarning, match=r"without an image.*gone\.xml"):
        data = imfeed.load(TOP)
    with pytest.warns(imfeed.DataWarning, match=r"no split.*z\.jpg"):
        data["train"]


def test_without_lists_a_few_masks_choose_the_images_and_one_lost_mask_is_a_problem():
    with pytest.warns(imfeed.DataWarning, match=r"the images that have masks.*3 in all"):
        assert stems(imfeed.load(write_voc(TOP, "abcd", "b"), "train")) == "b"
    dataset = imfeed.load(write_voc(TOP, "abcd", "abd"), "train")
    with pytest.raises(imfeed.DataError, match=r"c\.jpg has no mask in SegmentationClass"):
        imfeed.Loader(dataset, 1, fields=("image", "segmentation"))
    assert len(list(imfeed.Loader(dataset, 1))) == 4


def test_a_test_split_without_annotations_has_no_fields():
    write_voc(TOP, "ab", "ab", Segmentation_train="a b", Segmentation_test="c")
    photo(TOP / "JPEGImages/c.jpg")
    data = imfeed.load(TOP)
    assert [{"objects", "segmentation"} <= set(each.fields) for each in data.values()] == [True, False]


@pytest.mark.parametrize(
    ("image", "xml"),
    [
        ("{}", "{}"),
        ("images/{}", "annotations/{}"),
        ("train/{}", "train/{}"),
        ("images/train/{}", "xmls/train/{}"),
        ("train_images/{}", "train_annotations/{}"),
    ],
)
def test_xml_outside_of_vocs_layout_has_only_the_classes_that_occur(image, xml):
    for stem, objects in {"a.rf.1": [("dog", BOX), ("cat", BOX)], "b": []}.items():
        photo(TOP / f"{image.format(stem)}.jpg")
        write(TOP / f"{xml.format(stem)}.XML", voc_xml(*objects))
    dataset = imfeed.load(TOP, "train")
    assert (dataset.fields["objects"].classes, objects_of(dataset)["labels"]) == (["cat", "dog"], [1, 0])
    assert dataset.sample(1)["objects"]["boxes"].shape == (0, 4)


def test_splits_share_classes_though_not_stems():
    for split, name in (("train", "pear"), ("valid", "apple")):
        photo(TOP / split / "1.jpg")
        write(TOP / split / "1.xml", voc_xml((name, BOX)))
    assert [objects_of(each)["labels"] for each in imfeed.load(TOP).values()] == [[1], [0]]
    data = imfeed.load(TOP, classes=["pear", "fig"])
    assert objects_of(data["train"])["labels"] == [0]
    with pytest.raises(imfeed.DataError, match=r"Object 1 of .*valid/1\.xml has the class 'apple'"):
        data["valid"].sample(0)


def test_class_folders_with_boxes_for_some_images_stay_as_they_were():
    for name in ("ant/0", "ant/1", "bee/2", "bee/3"):
        photo(TOP / "Data" / f"{name}.jpg")
    for name in ("ant/0", "ant/1", "bee/2"):
        write(TOP / "Annotations" / f"{name}.xml", voc_xml((name[:3], BOX)))
    with pytest.warns(imfeed.DataWarning, match="without Annotations"):
        dataset = imfeed.load(TOP, "train")
    assert (dataset.labels.tolist(), "objects" in dataset.fields) == ([0, 0, 1, 1], False)
    write(TOP / "Annotations/bee/3.xml", voc_xml(("bee", BOX)))
    dataset = imfeed.load(TOP, "train")
    assert (dataset.labels.tolist(), objects_of(dataset, 3)["labels"]) == ([0, 0, 1, 1], [1])


def test_parts_floats_and_difficult_objects():
    hand = "<part><name>hand</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>2</xmax><ymax>2</ymax></bndbox></part>"
    xml = voc_xml(
        ("person", (0, 0.5, 9.5, 20), hand), (" cat\n", (7, 7, 7, 7), "<difficult>1</difficult>"), size=(0, 0)
    )
    write(write_voc(TOP, "a") / "Annotations/a.xml", xml)
    expected = {"boxes": [[0, 0, 9.5, 20], [6, 6, 7, 7]], "labels": [14, 7], "difficult": [0, 1]}
    assert objects_of(imfeed.load(TOP, "train")) == expected


ENTITIES = '<!DOCTYPE a [<!ENTITY e SYSTEM "other.txt">]><annotation>&e;</annotation>'


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, r"b\.jpg has no XML file"),
        (b"", r"b\.xml is empty"),
        (voc_xml(("dog", BOX))[:-20], r"b\.xml is not valid XML.*line 3"),
        (ENTITIES.encode(), r"b\.xml defines XML entities"),
        (ENTITIES.encode("utf-16"), r"b\.xml defines XML entities"),
        (b"<html/>", r"b\.xml holds <html>"),
        (b"<annotation><object><name>dog</name></object></annotation>", r"Object 1 of .*b\.xml has no <bndbox>"),
        (voc_xml(("dog", BOX), ("dog", (1, "2,5", 3, 4))), r"Object 2 of .*b\.xml has '2,5' as its <ymin>"),
        (voc_xml(("dog", (9, 1, 8, 4))), r"b\.xml has a minimum above its maximum"),
        (voc_xml(("dog", BOX)).replace(b"dog", b"caf\xe9"), r"line 3 of .*b\.xml is not UTF-8.*text_encoding"),
        (voc_xml(("dog", (100, 1, 200, 4))), r"b\.xml has a box .* far outside"),
        (voc_xml(size=(200, 400)), r"b\.xml declares an image of height 200"),
    ],
)
def test_a_bad_file_is_named_or_skipped(content, message):
    file = write_voc(TOP, "abc") / "Annotations/b.xml"
    file.unlink() if content is None else write(file, content)
    with pytest.raises(imfeed.DataError, match=message):
        list(imfeed.Loader(imfeed.load(TOP, "train"), 3, fields=("image", "objects")))
    with pytest.warns(imfeed.DataWarning, match=message):
        (batch,) = imfeed.Loader(imfeed.load(TOP, "train", on_error="skip"), 3, fields=("image", "objects"))
    assert [each["boxes"].tolist() for each in batch.objects] == [[[2, 4, 12, 10]]] * 3


@pytest.mark.parametrize(
    ("codec", "start", "option"),
    [("utf-16", "", None), ("utf-8-sig", "", None), ("utf-8", '\n<?xml version="1.0"?>', None), ("gbk", "", "gbk")],
)
def test_encodings(codec, start, option):
    write(write_voc(TOP, "a") / "Annotations/a.xml", (start + voc_xml(("狗", BOX)).decode()).encode(codec))
    assert imfeed.load(TOP, "train", text_encoding=option).fields["objects"].classes == ["狗"]


def test_a_size_that_contradicts_exif_is_refused_with_the_cure():
    exif = Image.Exif()
    exif[0x112] = 6
    photo(write_voc(TOP, "a", "a") / "JPEGImages/a.jpg", exif=exif)
    with pytest.raises(imfeed.DataError, match="exif_rotate=False"):
        imfeed.load(TOP, "train").sample(0)
    assert objects_of(imfeed.load(TOP, "train", exif_rotate=False))["boxes"] == [[2, 4, 12, 10]]


def test_instance_masks_are_checked_and_pickle():
    write(write_voc(TOP, "ab", "ab") / "SegmentationObject/b.png", palette_png(block(2)))
    dataset = pickle.loads(pickle.dumps(imfeed.load(TOP, "train", instance_masks=True)))
    np.testing.assert_array_equal(dataset.sample(0)["objects"]["masks"], [block(1) == 1])
    with pytest.raises(imfeed.DataError, match=r"b\.png has an object 2, but the XML file lists 1"):
        dataset.sample(1)
    with pytest.raises(imfeed.DataError, match="no masks in SegmentationObject"):
        imfeed.load(write_voc(Path("boxes"), "a"), instance_masks=True)


def test_masks_of_other_classes_are_named_only_by_a_list():
    write(write_voc(TOP, "a", name="zebra") / "SegmentationClass/a.png", palette_png(block(1)))
    assert imfeed.load(TOP, "train").fields["segmentation"].classes is None
    assert imfeed.load(TOP, "train", classes=["zebra"]).fields["segmentation"].classes == ["background", "zebra"]
    write(TOP / "labelmap.txt", b"# label:color_rgb:parts:actions\nbackground:0,0,0::\nzebra:9,0,0::\nant:1,0,0::\n")
    write(TOP / "SegmentationClass/a.png", encoded(np.uint8([[0, 0, 0], [9, 0, 0], [1, 0, 0]])[block(1).clip(0, 2)]))
    dataset = imfeed.load(TOP, "train")
    assert (dataset.fields["objects"].classes, objects_of(dataset)["labels"]) == (["zebra", "ant"], [0])
    np.testing.assert_array_equal(dataset.sample(0)["segmentation"], block(1).clip(0, 2))


def test_the_options_of_masks():
    write(write_voc(TOP, "a", "a") / "SegmentationClassAug/a.png", encoded(block(7)))
    with pytest.warns(imfeed.DataWarning, match="SegmentationClassAug is not read"):
        imfeed.load(TOP)
    dataset = imfeed.load(TOP, "train", pairs={"segmentation": "SegmentationClassAug"})
    np.testing.assert_array_equal(dataset.sample(0)["segmentation"], block(7))
    options = {"mapping": {0: 0, 12: 1, 255: 9}, "ignore": 9, "segmentation_classes": ["rest", "dog"]}
    dataset = imfeed.load(TOP, "train", task="segmentation", **options)
    assert (dataset.fields["segmentation"].classes, dataset.sample(0)["segmentation"][3:5, 2].tolist()) == (
        ["rest", "dog"],
        [9, 1],
    )


def test_another_order_of_vocs_classes_does_not_rename_its_masks():
    usual = imfeed.load(write_voc(TOP, "a", "a"), "train").fields["objects"].classes
    dataset = imfeed.load(TOP, "train", classes=usual[::-1])
    assert (objects_of(dataset)["labels"], dataset.fields["segmentation"].classes[12]) == ([8], "dog")


def test_masks_without_xml():
    write_voc(TOP, [], ["2007_000001", "2007_000002"], Segmentation_train="2007_000001", Segmentation_val="2007_000002")
    for stem in ("2007_000001", "2007_000002"):
        photo(TOP / f"JPEGImages/{stem}.jpg")
    dataset = imfeed.load(TOP, "valid")
    assert (dataset.fields["segmentation"].classes[12], "objects" in dataset.fields) == ("dog", False)
    np.testing.assert_array_equal(dataset.sample(0)["segmentation"], block(12))


def test_many_files_are_parsed_once_until_one_changes(monkeypatch):
    monkeypatch.setattr(label_files, "_FEWEST_TO_KEEP", 2)
    write(write_voc(TOP, "abc") / "Annotations/c.xml", b"<annotation><size>")
    first = objects_of(imfeed.load(TOP, "train"))
    with monkeypatch.context() as patch:
        patch.setattr(label_files, "_content", None)
        dataset = imfeed.load(TOP, "train")
    assert objects_of(dataset) == first
    with pytest.raises(imfeed.DataError, match=r"c\.xml is not valid"):
        dataset.sample(2)
    write(TOP / "Annotations/a.xml", voc_xml(("cat", (1, 1, 22, 10))))
    assert objects_of(imfeed.load(TOP, "train"))["boxes"] == [[0, 0, 22, 10]]
