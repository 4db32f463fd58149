import warnings

import pytest

import imfeed

from support import numbered


def test_a_data_warning_points_at_the_users_line_and_one_filter_makes_it_an_error():
    with pytest.warns(UserWarning, match="lacks") as caught:
        numbered(4).split(1, stratify=True)
    assert {(warning.category, warning.filename) for warning in caught} == {(imfeed.DataWarning, __file__)}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        warnings.simplefilter("error", imfeed.DataWarning)
        with pytest.raises(imfeed.DataWarning, match="lacks"):
            numbered(4).split(1, stratify=True)
