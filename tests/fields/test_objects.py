import pickle

import numpy as np
import pytest

import imfeed
from imfeed import fields

from support import extra, noise

BOX = {"boxes": [(1, 2, 5, 6)], "labels": [0]}


def with_objects(rows, **options):
    return imfeed.from_arrays(noise(2, 8, 10, 3)).with_fields(objects=fields.Objects(rows, **options))


@pytest.mark.parametrize(
    ("box_format", "box"), [("xyxy", (1, 2, 5, 8)), ("xywh", (1, 2, 4, 6)), ("cxcywh", (3, 5, 4, 6))]
)
def test_boxes_become_corners_and_names_are_sorted(box_format, box):
    rows = [{}, {"boxes": [box, box], "labels": ["zebra", "ant"], "iscrowd": [True, False], "score": [0.5, 1.0]}]
    dataset = pickle.loads(pickle.dumps(with_objects(rows, box_format=box_format)))
    assert (dataset.fields["objects"].kind, dataset.fields["objects"].classes) == ("objects", ["ant", "zebra"])
    assert "objects" not in dataset.columns
    assert {name: each.tolist() for name, each in dataset.sample(1)["objects"].items()} == {
        "boxes": [[1, 2, 5, 8]] * 2,
        "labels": [1, 0],
        "iscrowd": [1, 0],
        "score": [0.5, 1],
    }
    empty = dataset.sample(0)["objects"]
    assert (empty["boxes"].shape, empty["boxes"].dtype, empty["labels"].dtype) == ((0, 4), np.float32, np.int64)


def test_tensors_serve_and_a_sample_is_a_copy():
    torch = extra("torch")
    masks = torch.ones(1, 8, 10, dtype=torch.bool)
    dataset = with_objects([{name: torch.tensor(each) for name, each in BOX.items()} | {"masks": masks}, {}])
    for _ in range(2):
        objects = dataset.sample(0)["objects"]
        assert (objects["boxes"].tolist(), objects["masks"].sum()) == ([[1, 2, 5, 6]], 80)
        objects["boxes"][:], objects["masks"][:] = 0, 0
    assert dataset.sample(1)["objects"]["masks"].shape == (0, 8, 10)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([BOX], {}, "2 samples, but objects has 1 rows"),
        ([BOX, None], {}, r"objects\[1\] must be a dict"),
        ([BOX, {"bbox": [(1, 2, 3, 4)]}], {}, r"objects\[1\] must have the keys boxes, labels, but has bbox"),
        ([BOX | {"boxes": (1, 2, 5, 6)}, {}], {}, "K×4 numbers as its boxes"),
        ([BOX | {"labels": [0, 1]}, {}], {}, "1 boxes, 2 labels"),
        ([BOX | {"labels": [0.5]}, {}], {}, "whole numbers as its labels"),
        ([BOX | {"labels": [2]}, {}], {"classes": ["a", "b"]}, "label 2, but labels count from 0, and there are 2"),
        ([BOX | {"labels": ["c"]}, {}], {"classes": ["a", "b"]}, r"objects\[0\] has the label 'c'"),
        ([BOX | {"keypoints": [[(1, 2)]]}, {}], {}, "K×1×3 numbers as its keypoints"),
        ([BOX | {"keypoints": [[(1, 2, 2)] * 2]}, {}], {"flip_pairs": [(0, 2)]}, "among the 2 keypoints"),
        (None, {"classes": ["a"]}, "no objects named 'objects' to amend"),
    ],
)
def test_wrong_rows_are_refused_by_position(rows, options, message):
    with pytest.raises(ValueError, match=message):
        with_objects(rows, **options)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (BOX | {"boxes": [(5, 2, 3, 3)]}, "is no rectangle"),
        (BOX | {"boxes": [(np.nan, 2, 3, 3)]}, "is no rectangle"),
        (BOX | {"boxes": [(1, 2, 30, 3)]}, "far outside"),
        (BOX | {"masks": np.ones((1, 10, 8))}, "masks of height 10 and width 8"),
    ],
)
def test_objects_that_do_not_fit_their_image_are_a_data_error(row, message):
    with pytest.raises(imfeed.DataError, match=rf"objects\[1\] .*{message}"):
        with_objects([{}, row]).sample(1)
