import json

import numpy as np
import pytest

import imfeed

from image_files import scenery

IMAGES = scenery(30)


def data(label_type, labels, images=None, **options):
    chosen = IMAGES[: len(labels)] if images is None else IMAGES[images]
    return imfeed.from_arrays(chosen, labels, label_type=label_type, **options)


def messages(splits):
    return {(finding.kind, finding.split): finding.message for finding in imfeed.check(splits).findings}


def conflicts(report):
    found = [finding for finding in report.findings if finding.kind == "label_conflict"]
    return [(one.split, one.positions.tolist(), one.twin_split, one.twins.tolist()) for one in found]


@pytest.mark.parametrize(
    ("label_type", "labels"),
    [("tags", ["a b", "b", ""]), ("tags", np.eye(3)), ("value", [0.5, -3, 1e9]), ("value", np.ones((3, 2, 2)))],
)
def test_clean_data_has_no_finding(label_type, labels):
    splits = {"train": data(label_type, labels), "test": data(label_type, labels, [5, 6, 7])}
    assert messages(splits | {"extra": imfeed.from_arrays(IMAGES[9:12])}) == {}


def test_missing_and_rare_tags():
    classes = ["fog", "sea", "sky"]
    train = data("tags", ["sea"] * 9 + ["sea sky", "fog sky"], classes=classes)
    assert messages({"train": train, "test": data("tags", ["sky"], [20], classes=classes)}) == {
        ("missing_classes", "test"): "It lacks 2 of 3 tags: fog, sea.",
        ("imbalance", "train"): "Tag sea has 10 images, and tag fog only 1.",
    }


def test_tags_are_compared_by_name():
    train, test = data("tags", ["a b", "b c", "c"]), data("tags", ["c b", "b", "d"], [1, 2, 9])
    report = imfeed.check({"train": train, "test": test})
    assert conflicts(report) == [("test", [1], "train", [2])]
    assert "It lacks 1 of 4 tags: d." in str(report)
    (sample,) = next(each for each in report.to_dict()["findings"] if each["kind"] == "label_conflict")["samples"]
    assert (sample["label"], sample["class"], sample["tags"], sample["twin"]["tags"]) == (None, None, ["b"], ["c"])
    assert "<br>b, c<small>" in report.to_html()


def test_having_no_tags_is_a_label_unless_the_whole_split_has_none():
    train = data("tags", [[1, 0], [0, 1], [0, 0]], [0, 1, 0])
    report = imfeed.check({"train": train, "test": data("tags", [[0, 0], [0, 0]])})
    assert conflicts(report) == [("train", [2], "train", [0])]


def test_values_that_disagree_and_values_that_are_missing():
    with pytest.warns(imfeed.DataWarning):
        ages = data("value", [np.nan, 1.25, 1.25, 1.5, -7, -7], [0, 0, 0, 0, 1, 1])
    report = imfeed.check(ages)
    assert conflicts(report) == [("train", [3], "train", [1])]
    first = json.loads(json.dumps(report.to_dict(), allow_nan=False))["findings"][0]["samples"][0]
    assert (first["value"], first["twin"]["value"]) == (1.25, None)
    assert "<br>1.5<small>" in report.to_html()


def test_splits_with_different_kinds_of_labels():
    found = messages({"train": data("tags", ["a", "b"]), "test": data("value", [1, 2], [5, 6])})
    assert found == {("label_type", "test"): "Its labels are values, but those of train are tags."}
