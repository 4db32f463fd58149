"""Which JSON files are found, which images they are matched with, and which classes they give."""

import json
from pathlib import Path

import pytest
from coco_files import box, document, lefts, write_coco

import imfeed
from imfeed import DataError, DataWarning
from imfeed.formats.targets.coco import coco_folder
from imfeed.formats.targets.coco.coco_classes import flip_pairs_of

from image_files import write_images
from support import write

TWO = ["a.png", "b.png"]


def names(dataset):
    return [Path(path).name for path in dataset.paths]


@pytest.mark.parametrize("inner", ["", "images/"])
def test_the_official_layout(tmp_path, inner):
    images = [f"{inner}{split}2017/{name}" for split in ("train", "val", "test") for name in TWO]
    panoptic = [{"image_id": 1, "file_name": "a.png", "segments_info": [{"id": 5, "bbox": [0, 0, 1, 1]}]}]
    listed = {"images": document(TWO)["images"], "categories": []}
    files = {
        "instances_train2017": document(TWO[::-1]),
        "instances_val2017": document(TWO, [box(2, 9, 7)]),
        "stuff_train2017": document(TWO, [box(1, 5), box(1, 6), box(2, 7)]),
        "panoptic_train2017": document(TWO, panoptic),
        "image_info_test2017": listed,
        "image_info_test-dev2017": listed | {"images": listed["images"][:1]},
    }
    images += ["annotations/panoptic_train2017/a.png", "stuff_train2017_pixelmaps/a.png"]
    data = imfeed.load(write_coco(tmp_path, images, {f"annotations/{name}.json": own for name, own in files.items()}))
    assert list(data) == ["train", "valid", "test"]
    assert (lefts(data["train"]), lefts(data["valid"])) == ([[2], [1]], [[], [9]])
    assert data["valid"].sample(1)["objects"]["labels"].tolist() == [1]
    assert ("objects" in data["test"].fields, data["test"].columns["image_id"].tolist()) == (False, [1, 2])
    assert "panoptic_train2017.json: panoptic segments" in data["train"].explain()


def test_roboflows_parent_category_is_no_class(tmp_path):
    categories = [{"id": 0, "name": "cat", "supercategory": "none"}]
    categories += [{"id": id, "name": name, "supercategory": "cat"} for id, name in ((1, "cat"), (2, "dog"))]
    contents = {"train": [box(1, 1, 1), box(2, 2, 2)], "valid": [box(1, 3, 2)], "test": []}
    files = {f"{split}/_annotations.coco.json": document(TWO, own, categories) for split, own in contents.items()}
    data = imfeed.load(write_coco(tmp_path, [f"{split}/{name}" for split in contents for name in TWO], files))
    assert [lefts(each) for each in data.values()] == [[[1], [2]], [[3], []], [[], []]]
    assert [(each.fields["objects"].classes, each.fields["objects"].ids) for each in data.values()] == [
        (["cat", "dog"], [1, 2])
    ] * 3
    assert data["valid"].sample(0)["objects"]["labels"].tolist() == [1]
    write_coco(tmp_path, [], {"test/_annotations.coco.json": document(TWO, [box(1, 1, 0)], categories)})
    assert imfeed.load(tmp_path, "train").fields["objects"].ids == [0, 1, 2]


@pytest.mark.parametrize(
    ("folder", "file", "written"),
    [
        ("", "whatever.JSON", TWO),
        ("data/", "labels.json", TWO),
        ("JPEGImages/", "output.json", TWO),
        ("images/default/", "annotations/instances_default.json", TWO),
        ("images/", "result.json", ["images\\a.png", "images\\b.png"]),
        ("images/", "result.json", ["C:\\Users\\me\\upload\\a.png", "C:\\Users\\me\\upload\\b.png"]),
        ("images/", "result.json", ["/data/upload/1/a.png", "/data/upload/2/b.png"]),
    ],
)
def test_exports_of_labelling_tools(tmp_path, folder, file, written):
    write_coco(tmp_path, [folder + name for name in TWO], {file: document(written)})
    for source in (tmp_path, tmp_path / file):
        dataset = imfeed.load(source, "train")
        assert (names(dataset), lefts(dataset), dataset.labels) == (TWO, [[1], [2]], None)


def test_a_state_resumes_though_the_folder_of_images_is_no_longer_a_class(tmp_path):
    write_coco(tmp_path, ["data/a.png", "data/b.png"], {"labels.json": document(TWO)})
    earlier = imfeed.load(tmp_path, "train", format="images")
    assert earlier.classes == ["data"]
    imfeed.Loader(imfeed.load(tmp_path, "train"), 1).load_state_dict(imfeed.Loader(earlier, 1).state_dict())


def test_files_named_for_splits_divide_one_folder(tmp_path):
    files = {"train.json": document(["c.png", "a.png"]), "val.json": document(["b.png"], [box(1, 5)])}
    files["all.json"] = document([*TWO, "c.png"])
    write_coco(tmp_path, ["images/a.png", "images/b.png", "images/c.png", "test/z.png"], files)
    data = imfeed.load(tmp_path)
    assert {split: names(each) for split, each in data.items()} == {
        "train": ["a.png", "c.png"],
        "valid": ["b.png"],
        "test": ["z.png"],
    }
    assert (lefts(data["train"]), lefts(data["valid"])) == ([[2], [1]], [[5]])
    write_images(tmp_path, ["images/d.png"])
    with pytest.warns(DataWarning, match=r"are left out: .*d\.png \(1 in all\)"):
        imfeed.load(tmp_path)


def test_a_validation_set_carved_out_of_the_training_folder(tmp_path):
    files = {"annotations/train.json": document(["a.png"]), "annotations/val.json": document(["b.png"], [box(1, 5)])}
    data = imfeed.load(write_coco(tmp_path, ["train/a.png", "train/b.png"], files))
    assert [(names(each), lefts(each)) for each in data.values()] == [(["a.png"], [[1]]), (["b.png"], [[5]])]


def test_a_split_without_its_images_never_takes_those_of_another(tmp_path):
    files = {"annotations/train.json": document(TWO), "annotations/val.json": document(TWO, [box(1, 5)])}
    with pytest.warns(DataWarning, match=r"val\.json lists images that are not there.*'a\.png' \(2 of 2\)"):
        data = imfeed.load(write_coco(tmp_path, ["train/a.png", "train/b.png"], files))
    assert (list(data), lefts(data["train"])) == (["train"], [[1], [2]])


def test_paths_into_a_split_that_is_missing_are_not_matched_by_name_alone(tmp_path):
    write_coco(tmp_path, ["train/a.png", "train/b.png"], {"coco.json": document(["val/1/a.png", "val/2/b.png"])})
    with pytest.warns(DataWarning, match="lists images that are not there"):
        assert "objects" not in imfeed.load(tmp_path, "train").fields


def test_files_for_parts_of_one_split(tmp_path):
    files = {"one.json": document(["b.png"], [box(1, 5)]), "two.json": document(["a.png"], [box(1, 6, 7)])}
    dataset = imfeed.load(write_coco(tmp_path, TWO, files), "train")
    assert lefts(dataset) == [[6], [5]]
    batch = imfeed.Loader(dataset.subset([1, 0]), 2, fields=("objects",)).batch(0, 0)
    assert [each["labels"].tolist() for each in batch.objects] == [[0], [1]]


def test_two_versions_of_the_annotations_are_not_mixed(tmp_path):
    posed = document(TWO, [box(1, 9, keypoints=[9, 3, 2])])
    write_coco(tmp_path, TWO, {"instances.json": document(TWO), "keypoints.json": posed})
    with pytest.warns(DataWarning, match=r"keypoints\.json and instances\.json annotate the same images"):
        dataset = imfeed.load(tmp_path, "train")
    assert lefts(dataset) == [[1], [2]]
    assert "keypoints" not in dataset.sample(0)["objects"]
    with pytest.raises(DataError, match="annotate the same images"):
        imfeed.load([tmp_path / "instances.json", tmp_path / "keypoints.json"])


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("predictions.json", document(TWO, [box(1, 9)])),
        ("preds/instances.json", document(TWO, [box(1, 9)])),
        ("a.json", document(TWO, [box(1, 9, score=0.4)])),
    ],
)
def test_predictions_count_only_when_they_are_named(tmp_path, file, content):
    write_coco(tmp_path, TWO, {file: content, "bbox.json": [box(1, score=0.5)]})
    dataset = imfeed.load(tmp_path, "train")
    assert "objects" not in dataset.fields
    assert "read only when they are named" in dataset.explain()
    assert lefts(imfeed.load(tmp_path / file, "train")) == [[9], []]
    with pytest.raises(DataError, match=r"bbox\.json is a list of results"):
        imfeed.load(tmp_path / "bbox.json")


def test_an_image_that_is_not_listed_is_not_taken_for_empty(tmp_path):
    write_coco(tmp_path, [*TWO, "c.png"], {"coco.json": document(["a.png", "c.png"])})
    with pytest.warns(DataWarning, match=r"coco\.json does not list .*b\.png \(1 in all\)"):
        dataset = imfeed.load(tmp_path, "train")
    assert dataset.columns["image_id"].tolist() == [1, -1, 2]
    assert len(imfeed.Loader(dataset, 3).batch(0, 0).image) == 3
    assert lefts(dataset.subset([0, 2])) == lefts(imfeed.load(tmp_path / "coco.json", "train")) == [[1], [2]]
    with pytest.raises(DataError, match=r"does not list .*b\.png.* load '.*coco\.json'"):
        imfeed.Loader(dataset, 3, fields=("image", "objects"))


def test_a_listed_image_that_is_missing(tmp_path):
    write_coco(tmp_path, TWO, {"coco.json": document(["a.png", "gone.png", "b.png"])})
    with pytest.warns(DataWarning, match=r"are not there.*'gone\.png' \(1 of 3\)"):
        assert lefts(imfeed.load(tmp_path, "train")) == [[1], [3]]
    with pytest.raises(DataError, match=r"'gone\.png' of .*coco\.json"):
        imfeed.load(tmp_path / "coco.json", "train")
    assert len(imfeed.load(tmp_path / "coco.json", "train", on_error="skip")) == 3


def test_images_that_lie_elsewhere(tmp_path):
    file = write_coco(tmp_path, ["far/a.png", "far/b.png"], {"x/y/coco.json": document(TWO)}) / "x/y/coco.json"
    with pytest.raises(DataError, match="image_folder="):
        imfeed.load(file)
    assert lefts(imfeed.load(file, "train", image_folder=tmp_path / "far")) == [[1], [2]]


def test_splits_that_number_their_classes_differently_agree_by_name(tmp_path):
    others = [{"id": 3, "name": "dog"}, {"id": 4, "name": "ant"}]
    files = {"train/x.json": document(["a.png"]), "val/x.json": document(["a.png"], [box(1), box(1, 2, 4)], others)}
    data = imfeed.load(write_coco(tmp_path, ["train/a.png", "val/a.png"], files))
    assert [each.fields["objects"].classes for each in data.values()] == [["cat", "dog", "ant"]] * 2
    assert [each.fields["objects"].ids for each in data.values()] == [[3, 7, -1], [-1, 3, 4]]
    assert data["valid"].sample(0)["objects"]["labels"].tolist() == [1, 2]


def test_classes_chooses_the_order(tmp_path):
    write_coco(tmp_path, TWO, {"coco.json": document(TWO, [box(1), box(2, 2, 7)])})
    dataset = imfeed.load(tmp_path, "train", classes=["ant", "cat"])
    assert (dataset.fields["objects"].classes, dataset.fields["objects"].ids) == (["ant", "cat"], [-1, 3])
    assert dataset.sample(0)["objects"]["labels"].tolist() == [1]
    with pytest.raises(DataError, match=r"'b\.png' in .*coco\.json has an object of the class 'dog'"):
        dataset.sample(1)


def test_an_option_that_nothing_uses_is_refused(tmp_path):
    write_images(tmp_path, TWO)
    with pytest.raises(TypeError, match="class_masks= is for a folder with COCO annotations"):
        imfeed.load(tmp_path, class_masks=True)


def test_a_json_file_for_each_image_is_not_opened(tmp_path, monkeypatch):
    write_images(tmp_path, [f"{number}.png" for number in range(40)])
    for number in range(40):
        write(tmp_path / f"{number}.json", json.dumps({"shapes": []}).encode())
    monkeypatch.setattr(coco_folder, "look_at", None)
    with pytest.warns(DataWarning, match=r"without 0\.json"):
        assert len(imfeed.load(tmp_path, "train")) == 40


@pytest.mark.parametrize(
    ("keypoints", "pairs"),
    [
        ("nose rightEye leftEye", ((1, 2),)),
        ("LHip RHip lankle rankle neck", ((0, 1), (2, 3))),
        ("paw_l paw_r tail left_toe1 left_toe2 right_toe2 right_toe1", ((0, 1), (3, 6), (4, 5))),
        ("top-left top-right bottom-right bottom-left", ((0, 1), (2, 3))),
        ("head tail", ()),
        ("left_eye nose", None),
        ("kp1 kp2", None),
    ],
)
def test_flip_pairs(keypoints, pairs):
    assert flip_pairs_of(keypoints.split()) == pairs
