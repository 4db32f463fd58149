from pathlib import Path

import numpy as np
import pytest

import imfeed

from image_files import encoded
from support import noise, write


def test_a_label_type_without_labels_is_warned_of_but_a_test_split_may_have_none():
    Path("set").mkdir()
    np.savez("set/train.npz", images=noise(3, 4, 4), labels=[0.5, 1.5, 2.0])
    np.savez("set/test.npz", images=noise(2, 4, 4))
    assert imfeed.load("set", "test", label_type="value").labels is None
    write(Path("set/a.png"), encoded(noise(4, 4))), write(Path("rows.csv"), b"file\nset/a.png\n")
    with pytest.warns(imfeed.DataWarning, match="label_type='value' has no effect"):
        imfeed.load("rows.csv", "train", label_type="value")


def test_splits_with_different_classes_are_warned_of():
    Path("set").mkdir()
    for split, classes in (("train", ["cat", "dog"]), ("test", ["dog", "cat"])):
        imfeed.pack(imfeed.from_arrays(noise(2, 4, 4), [0, 1], classes=classes), f"set/{split}.tfrecords")
    data = imfeed.load("set")
    assert data["train"].classes == ["cat", "dog"]
    with pytest.warns(imfeed.DataWarning, match="'train' and 'test' have different classes"):
        data["test"]


def test_paths_of_records_do_not_depend_on_the_working_folder():
    (file,) = imfeed.pack(imfeed.from_arrays(noise(1, 4, 4)), "train.tfrecords", encoding="png")
    assert imfeed.load(file, "train").paths.tolist() == [str(file.absolute())]
