import pickle

import numpy as np
import pytest
from PIL import Image

import imfeed
from imfeed import fields

from image_files import encoded
from support import extra, noise, numbered, write

AGES, CAPTIONS = np.arange(8, dtype=np.int16) * 10, [f"image {number}" for number in range(8)]


def kinds(dataset):
    return {name: field.kind for name, field in dataset.fields.items()}


def test_added_fields_follow_their_samples_through_every_view():
    data = numbered(8).with_fields(age=AGES, caption=CAPTIONS)
    joined = imfeed.concat([data.subset([-1, 2, 2]), data.split(3)[1].cache(max_side=6)])
    for view in (data, data.take(3), data.drop([0]), data.folds(3)[1][0], joined, pickle.loads(pickle.dumps(joined))):
        assert kinds(view) == {"image": "image", "label": "class", "age": "value", "caption": "text"}
        assert view.columns["age"].dtype == np.int16
        for position in range(len(view)):
            sample = view.sample(position)
            number = sample["label"]
            np.testing.assert_array_equal(sample.pop("image"), noise(8, 6, 6, 3)[number])
            assert sample == {"label": number, "age": number * 10, "caption": f"image {number}"}


def test_fields_are_added_by_position_even_where_a_sample_stands_twice():
    view = numbered(8).subset([5, 2, 5])
    added = view.with_fields(label=["b", "a", "c"], weight=[0.5, 1.5, 2.5])
    assert (added.labels.tolist(), added.classes, added.num_classes) == ([1, 0, 2], ["a", "b", "c"], 3)
    assert added.subset([2, 0]).columns["weight"].tolist() == [2.5, 0.5]
    assert (view.labels.tolist(), list(view.fields)) == ([5, 2, 5], ["image", "label"])


def test_adding_fields_copies_them_reads_no_image_and_keeps_states(tmp_path):
    for name in "ab":
        write(tmp_path / f"{name}.png", encoded(noise(4, 4, 3)))
    data, ages = imfeed.load(tmp_path, "train"), np.array([1, 2])
    assert imfeed.Loader(data.with_fields(label=[0, 1])).state_dict() == imfeed.Loader(data).state_dict()
    (tmp_path / "a.png").unlink()
    added = data.with_fields(age=ages)
    ages[0] = 9
    assert (added.columns["age"].tolist(), kinds(added)) == ([1, 2], {"image": "image", "path": "text", "age": "value"})
    assert list(added.with_fields(age=None).fields) == ["image", "path"]


def test_a_series_is_taken_by_position():
    frame = extra("pandas").DataFrame({"age": [7, 8, 9], "name": list("abc"), "at": [[1, 2]] * 3}, index=[2, 0, 1])
    sample = numbered(3).with_fields(**frame).sample(0)
    assert (sample["age"], sample["name"], sample["at"].tolist()) == (7, "a", [1, 2])


def test_tags_and_values_as_labels():
    tagged = numbered(3).with_fields(label=fields.Tags([["sun", "sea"], [], ["sun"]]))
    assert (tagged.fields["label"].kind, tagged.fields["label"].classes, tagged.num_classes) == (
        "tags",
        ["sea", "sun"],
        2,
    )
    assert (tagged.labels.dtype, tagged.labels.tolist(), tagged[2][1].tolist()) == (
        "float32",
        [[1, 1], [0, 0], [0, 1]],
        [0, 1],
    )
    valued = imfeed.from_arrays(noise(3, 2, 2), fields.Value([1, 2.5, 4]))
    assert (kinds(valued)["label"], valued.labels.dtype, valued.sample(1)["label"], valued.num_classes) == (
        "value",
        "float32",
        2.5,
        None,
    )
    with pytest.raises(ValueError, match="one has 2 tags and another class labels"):
        imfeed.concat([tagged, numbered(3)])
    other = numbered(3).with_fields(label=fields.Tags(["sun", "snow", "sun"]))
    with pytest.raises(ValueError, match="different classes"):
        imfeed.concat([tagged, other])


@pytest.mark.parametrize(
    ("added", "message"),
    [
        ({"age": [1, 2]}, "has 3 samples, but age has the shape"),
        ({"age": 5}, "has 3 samples"),
        ({"caption": "abc"}, "is a str"),
        ({"caption": ["a", None, "c"]}, "position 1 has None"),
        ({"caption": ["a", 2, "c"]}, "position 1 has 2"),
        ({"age": [1, None, 3]}, "only numbers or only text"),
        ({"tags": [[1], [], [1, 2]]}, "fields.Tags"),
        ({"age": fields.Value(["a", "b", "c"])}, "Value takes numbers"),
        ({"mask": [1, 2, 3]}, "my_mask"),
        ({"label": [0.5, 1, 2]}, "whole numbers"),
    ],
)
def test_wrong_fields_are_refused(added, message):
    with pytest.raises((ValueError, TypeError), match=message):
        numbered(3).with_fields(**added)


@pytest.mark.parametrize(
    ("name", "advice"), [("transform", "replace"), ("transforms", "replace"), ("labels", "with_fields")]
)
def test_assigning_what_would_do_nothing_is_refused(name, advice):
    with pytest.raises(AttributeError, match=advice):
        setattr(numbered(3), name, None)
    with pytest.raises(TypeError, match=r"Loader\(dataset, transforms="):
        imfeed.from_arrays(noise(3, 2, 2), transform=None)


def test_dict_rows_give_fields():
    images = noise(40, 4, 4, 3)
    rows = [
        {
            "img": Image.fromarray(image),
            "label": number % 3,
            "caption": f"number {number}",
            "at": [number, 0.5],
            "id": number,
        }
        for number, image in enumerate(images)
    ]
    data = imfeed.from_sequence(rows).split(9)[0]
    assert kinds(data) == {"image": "image", "label": "class", "caption": "text", "at": "value", "column_id": "value"}
    names = ("image", "label", "caption", "at", "column_id")
    ((delivered, labels, captions, places, numbers),) = imfeed.Loader(
        data, 31, shuffle=True, fields=names, dtype="uint8"
    )
    np.testing.assert_array_equal(delivered, images[numbers])
    assert (labels.tolist(), captions.tolist()) == ((numbers % 3).tolist(), [f"number {number}" for number in numbers])
    assert places.tolist() == [[number, 0.5] for number in numbers]


@pytest.mark.parametrize(
    ("labels", "label_type", "expected", "classes"),
    [
        (["dog", "cat"], None, [1, 0], ["cat", "dog"]),
        ([["dog", "cat"], ["dog"]], "tags", [[1, 1], [0, 1]], ["cat", "dog"]),
        ([0.5, 2], "value", [0.5, 2], None),
    ],
)
def test_dict_rows_with_other_labels(labels, label_type, expected, classes):
    data = imfeed.from_sequence([{"image": noise(2, 2), "labels": label} for label in labels], label_type=label_type)
    assert (data.labels.tolist(), data.classes) == (expected, classes)


def test_a_dict_row_that_differs_is_named():
    rows = [{"image": noise(2, 2), "age": number} for number in range(100)]
    rows[50]["age"] = 0.5
    with pytest.raises(imfeed.DataError, match=r"item 50 .* 'age' is 0\.5"):
        imfeed.from_sequence(rows).columns  # noqa: B018
    with pytest.warns(imfeed.DataWarning, match=r"\['boxes'\] are left out"):
        imfeed.from_sequence([{"image": noise(2, 2), "boxes": {}}])
    with pytest.raises(imfeed.DataError, match="Name it 'image'"):
        imfeed.from_sequence([{"left": noise(2, 2), "right": noise(2, 2)}])


def test_the_label_of_dict_rows_is_found_though_the_first_has_none():
    rows = [{"image": noise(2, 2)}, {"image": noise(2, 2), "label": "dog"}, {"image": noise(2, 2), "label": "cat"}]
    assert imfeed.from_sequence(rows).labels.tolist() == [-1, 1, 0]


def test_label_type_finds_the_entry_of_its_name_or_says_that_there_is_no_label():
    rows = [{"image": noise(2, 2), "tags": ["sea"]}, {"image": noise(2, 2), "tags": ["sea", "sky"]}]
    assert imfeed.from_sequence(rows, label_type="tags").labels.tolist() == [[1, 0], [1, 1]]
    with pytest.raises(imfeed.DataError, match="Name one 'label'"):
        imfeed.from_sequence(rows, label_type="value")


def test_added_fields_of_different_kinds_are_not_joined():
    with pytest.raises(ValueError, match="'age' is of the kinds text and value"):
        imfeed.concat([numbered(1).with_fields(age=[3]), numbered(1).with_fields(age=["three"])])


def test_a_gap_is_named_by_its_own_position_and_any_name_serves():
    with pytest.raises(TypeError, match="position 2 has None"):
        numbered(3).with_fields(age=[1, 2, None])
    assert numbered(1).with_fields(self=[7]).sample(0)["self"] == 7


@pytest.mark.parametrize("taker", [imfeed.Loader, imfeed.from_sequence])
def test_a_frame_in_the_wrong_place_gets_from_table_named(taker):
    with pytest.raises(Exception, match="from_table"):
        taker(extra("pandas").DataFrame({"image": ["a.png"], "label": [0]}))
