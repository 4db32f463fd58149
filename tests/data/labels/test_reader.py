import pytest

import imfeed

from support import extra, noise

IMAGES = noise(3, 5, 6, 3)


@pytest.mark.parametrize("dtype", [None, object, "string", "category"])
def test_a_gap_in_a_series_of_names_is_no_label(dtype):
    data = imfeed.from_arrays(IMAGES, extra("pandas").Series(["b", None, "a"], dtype=dtype))
    assert (data.labels.tolist(), data.classes) == ([1, -1, 0], ["a", "b"])


def test_a_gap_among_numbers_is_named():
    with pytest.raises(ValueError, match=r"sample 1 is blank or NaN.*-1 for none"):
        imfeed.from_arrays(IMAGES, [1, None, 0])


def test_tags_take_their_names_from_an_arrow_table():
    table = extra("pyarrow").table({"sky": [0, 1, 1], "sea": [1, 0, 1]})
    data = imfeed.from_arrays(IMAGES).with_fields(label=imfeed.fields.Tags(table))
    assert (data.labels.tolist(), data.classes) == ([[0, 1], [1, 0], [1, 1]], ["sky", "sea"])
