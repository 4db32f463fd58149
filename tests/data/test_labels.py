import numpy as np
import pytest

from imfeed import DataWarning
from imfeed.data.labels import annotate

ABC = ("a", "b", "c")
ROWS = [[1, 0, 1], [0, 1, 0], [0, 0, 0]]


@pytest.mark.parametrize(
    ("labels", "classes", "names"),
    [
        (ROWS, None, None),
        (np.array(ROWS, bool), ABC, ABC),
        ([np.array(row) for row in ROWS], None, None),
        (["1 0 1", "0 1 0", "0 0 0"], None, None),
        ([["c", "a"], {"b"}, []], None, ABC),
        ([[0, 2], [1], []], None, ("0", "1", "2")),
        ([[2, 0], 1, ()], ABC, ABC),
        (["0 2", "1", ""], ABC, ABC),
        (["7 9", "8", ""], ("7", "8", "9"), ("7", "8", "9")),
        (["a c", "b", ""], None, ABC),
        (["a, c,", " b", " "], None, ABC),
        (["a;c", "b", ""], None, ABC),
        (np.array([b"c|a", b"b", b""]), None, ABC),
        (np.array([["a", "c"], ["b", ""], ["", ""]]), None, ABC),
        (["['a', 'c']", '["b"]', "[]"], None, ABC),
        (["['a' 'c']", "('b',)", "[]"], None, ABC),
        (["[a, c]", "[b]", "[]"], None, ABC),
        (["Lima, Paris", "New York", ""], None, ("Lima", "New York", "Paris")),
        (["a c", "New York", ""], ("a", "New York", "c"), ("a", "New York", "c")),
    ],
)
def test_tags_in_every_spelling(labels, classes, names):
    found = annotate(3, labels, classes, "tags")
    assert (found.labels.tolist(), found.labels.dtype, found.classes) == (ROWS, np.float32, names)


@pytest.mark.parametrize(
    ("labels", "classes", "message"),
    [
        (np.array([[1, 0], [2, 0]]), None, "sample 1 is 2, but must be 0 or 1"),
        ([[1, 0, 0], [2, 0, 0]], None, "sample 1 is 2, but must be 0 or 1"),
        ([[1, 0], [0.5, 0]], None, "sample 1 is 0.5"),
        (np.array([[1, 0], [np.nan, 0]]), None, "sample 1 is blank or NaN"),
        ([[1, 0, 0], [1, 1]], None, "sample 1 .* others have the shape"),
        (np.eye(2), ABC, "must be 3 numbers"),
        ([[0], [1]], None, "may be a class number"),
        ([[0], [3]], ABC, r"sample 1 is 3, .* 0\.\.2"),
        ([[0, 2], [-1]], None, "sample 1 is -1"),
        ([[0], [10**9]], None, "would make 1,000,000,001 tags"),
        ([[], []], None, "would make 0 tags"),
        (["a", "b d"], ABC, "sample 1 is 'd', which is not among the classes"),
        ([["a"], [1]], None, "sample 1 .* other tags are names"),
        (["['a']", "['a', 'b'"], None, "sample 1 .* not a list"),
        ([["a"], [["b"]]], None, "sample 1 .* not a list"),
        (["a"], None, "There are 2 images"),
    ],
)
def test_doubtful_tags_are_refused(labels, classes, message):
    with pytest.raises(ValueError, match=message):
        annotate(2, labels, classes, "tags")


def test_one_column_of_0_and_1_is_one_tag_unless_it_has_two_classes():
    assert annotate(2, [0, 1], None, "tags").labels.tolist() == [[0], [1]]
    assert annotate(2, [0, 1], ["no", "yes"], "tags").labels.tolist() == [[1, 0], [0, 1]]


def test_gaps_and_a_second_separator_are_reported():
    with pytest.warns(DataWarning, match=r"no label in sample 1 \(2 in all\). These get no tags"):
        assert annotate(3, ["a", None, float("nan")], None, "tags").labels.tolist() == [[1], [0], [0]]
    with pytest.warns(DataWarning, match="no label in sample 1 .* NaN"):
        np.testing.assert_equal(annotate(2, [[1, 2], None], None, "value").labels, [[1, 2], [np.nan, np.nan]])
    with pytest.warns(DataWarning, match="'a,b' in sample 1 counts as one tag"):
        annotate(2, ["a;b", "a,b"], None, "tags")


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ([1, -2.5], [1, -2.5]),
        (["1", " -2.5e0"], [1, -2.5]),
        (np.array([[1], [2]]), [[1], [2]]),
        ([np.eye(2), np.ones((2, 2))], [[[1, 0], [0, 1]], [[1, 1], [1, 1]]]),
        (["[1, 2]", "[3. -4.]"], [[1, 2], [3, -4]]),
    ],
)
def test_values_keep_their_shape(labels, expected):
    found = annotate(2, labels, None, "value")
    assert (found.labels.tolist(), found.labels.dtype, found.label_type) == (expected, np.float32, "value")


@pytest.mark.parametrize("odd", ["1,5", "1_0", "cat", 1e39, float("inf"), [1, 2], {"a": 1}])
def test_what_is_no_value_is_refused(odd):
    with pytest.raises(ValueError, match="in sample 1 is"):
        annotate(2, [1, odd], None, "value")
