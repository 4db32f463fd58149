import re

import pytest

import imfeed

from image_files import write_images


@pytest.mark.parametrize("form", ["{}.{}.png", "{}_{:03}.png", "{} ({}).png"])
def test_the_suggested_pattern_gives_the_labels(tmp_path, form):
    names = [form.format(name, at) for name in ("cat", "great_dane") for at in range(4)]
    write_images(tmp_path, [*(f"train/{name}" for name in names), f"val/{names[-1]}", "test/1.png"])
    with pytest.warns(imfeed.DataWarning, match="'cat' and 'great_dane'") as caught:
        assert imfeed.load(tmp_path, "train").labels is None
    data = imfeed.load(tmp_path, label_pattern=re.search('label_pattern=r"(.*)"', str(caught[0].message))[1])
    assert (data["train"].labels.tolist(), data["valid"].labels.tolist()) == ([0] * 4 + [1] * 4, [1])
    assert (data["valid"].classes, data["test"].labels) == (["cat", "great_dane"], None)


@pytest.mark.parametrize("starts", [("IMG_", "DSC_"), ("IMG_", "IMG_E"), ("frame_", "Screenshot "), ("cat.", "cat.1")])
def test_the_names_that_cameras_give_are_no_labels(tmp_path, starts):
    write_images(tmp_path, [f"{start}{at:04}.png" for start in starts for at in range(6)])
    assert imfeed.load(tmp_path, "train").labels is None


def test_numbers_values_and_gaps(tmp_path):
    write_images(tmp_path, ["25_1_a.png", "3_0_b.png", "x.png"])
    with pytest.warns(imfeed.DataWarning, match=r"no label in the name of .*x\.png"):
        assert imfeed.load(tmp_path, "train", label_pattern=r"_(\d)_").labels.tolist() == [1, 0, -1]
    ages = imfeed.load(tmp_path / "*_*", "train", label_pattern=r"^(\d+)", label_type="value")
    assert ages.labels.tolist() == [25, 3]
    with pytest.raises(imfeed.DataError, match="fits no file's name"):
        imfeed.load(tmp_path, "train", label_pattern="(dog)")
    for pattern, message in {"cat": "0 groups", "(a)(b)": "2 groups", "(": "not a regular expression"}.items():
        with pytest.raises(ValueError, match=message):
            imfeed.load(tmp_path, label_pattern=pattern)
