"""The audit reports every bad or doubtful annotation."""

import json
from pathlib import Path

import numpy as np

import imfeed
from imfeed import fields as F

from image_files import encoded
from support import noise, real, write

IMAGES = noise(40, 20, 30, 3)
DATA = imfeed.from_arrays(IMAGES)
GOOD = {"boxes": [[1, 2, 9, 12], [1, 2, 9, 12]], "labels": [0, 1], "keypoints": [[[3, 4, 2]], [[99, 99, 0]]]}


def found(report):
    return {(each.kind, each.split, each.field): each.positions.tolist() for each in report.findings}


def test_the_generated_scenes_are_clean():
    assert not imfeed.check(imfeed.load("shape-scenes", "test", instance_masks=True)).findings


def test_every_bad_target_is_found_in_every_field():
    masks, rows, seconds = [np.eye(20, 30, dtype=np.uint8)] * 40, [GOOD] * 40, list(IMAGES.repeat(2, 1).repeat(2, 2))
    masks[3], masks[4], masks[20], masks[21] = masks[0].T, masks[0] * 7, masks[0][:9], masks[0] * 0 + 255
    rows[3] = rows[39] = GOOD | {"boxes": [[1, 2, 9, 12], [100, 2, 190, 12]]}
    seconds[8] = IMAGES[8]
    added = {"masks": F.Segmentation(masks, classes=["a", "b"]), "objects": F.Objects(rows), "big": F.Image(seconds)}
    report = imfeed.check(DATA.with_fields(**added).subset(np.arange(40)[::-1]))
    assert found(report) == {
        ("bad_annotation", "train", "masks"): [19, 35, 36],
        ("bad_annotation", "train", "objects"): [0, 36],
        ("bad_annotation", "train", "big"): [31],
        ("ignored_mask", "train", "masks"): [18],
    }
    assert not report.ok
    problems = [sample["problem"] for sample in json.loads(json.dumps(report.to_dict()))["findings"][0]["samples"]]
    for problem, cause in zip(problems, ["is 9×30", "masks[4] holds", "is 30×20"], strict=True):
        assert cause in problem
        assert cause in report.to_html()


def test_doubtful_boxes_are_warnings_and_are_drawn_on_the_page():
    rows = [GOOD] * 40
    rows[2] = GOOD | {"boxes": [[1, 2, 9, 12], [5, 5, 5, 9]]}
    rows[5], rows[6] = GOOD | {"labels": [1, 1]}, {}
    rows[7] = GOOD | {"keypoints": [[[25, 4, 2]], [[4, 25, 1]]]}
    data = DATA.with_fields(objects=F.Objects(rows, classes=["<b>", "c"]))
    report = imfeed.check(
        imfeed.concat([data.subset(range(4, 40)), DATA.take(4).with_fields(objects=F.Objects(rows[:4]))])
    )
    assert found(report) == {
        ("tiny_box", "train", "objects"): [38],
        ("duplicate_box", "train", "objects"): [1],
        ("stray_keypoint", "train", "objects"): [3],
    }
    page = report.to_html()
    assert report.ok
    assert page.count("<img") == 3
    assert "The box from (5, 5) to (5, 9) is at most one pixel" in page


def test_classes_are_compared_between_splits():
    def split(start, labels, classes):
        rows = [{"boxes": [[1, 2, 9, 12]], "labels": [label]} for label in labels]
        masks = F.Segmentation(np.ones((2, 20, 30), np.uint8) * np.uint8(labels)[:, None, None])
        return DATA.subset([start, start + 1]).with_fields(objects=F.Objects(rows, classes), masks=masks)

    report = imfeed.check({"train": split(0, [0, 1], ["ant", "bee"]), "test": split(2, [0, 0], ["bee", "ant"])})
    assert [(each.split, each.message) for each in report.findings] == [
        ("test", "In 'objects', label 0 means bee here, but ant in train."),
        ("test", "Its field 'objects' lacks 1 of 2 classes: ant."),
        ("test", "Its field 'masks' lacks 1 of 2 classes: 1."),
    ]


def test_real_boxes_whose_minimum_equals_their_maximum():
    findings = imfeed.check(imfeed.load(real("targets/voc-bccd"))).to_dict()["findings"]
    names = [sample["name"] for each in findings if each["kind"] == "tiny_box" for sample in each["samples"]]
    assert sorted(name[-9:] for name in names) == ["00338.jpg", "00343.jpg"]


def test_faults_in_files_are_all_reported_beside_an_unreadable_image():
    write(Path("data/data.yaml"), b"train: images\nnames: [ant]")
    rows = ["0 .5 .5 .2 .2", "7 .5 .5 .2 .2", "0 .5 x", "0 .5 .5 .01 .2", "0 .5 .5 .2 .2", ""]
    for at, row in enumerate(rows):
        write(Path(f"data/images/{at}.png"), encoded(IMAGES[at])[: 60 if at == 4 else None])
        write(Path(f"data/labels/{at}.txt"), row.encode())
    report = imfeed.check(imfeed.load("data", on_error="skip"))
    assert found(report) == {
        ("unreadable", "train", None): [4],
        ("bad_annotation", "train", "objects"): [1, 2],
        ("tiny_box", "train", "objects"): [3],
    }
    assert all(name in report.to_html() for name in ("1.txt", "2.txt"))
