"""The release's behaviour, held against stored values. If one of these fails, fix the code and not the value."""

import pickle
import re

import pytest
from release import cases

from support import run_python

STORED = {group: cases.stored(group) for group in cases.CASES}
# What the release refused, and is now read on purpose. The new results have tests of their own.
NO_LONGER_REFUSED = [
    r"(csv|webdataset) \w+: (past nine|digits|digits and text)\['with classes'\]",  # digits are looked up by name
]
# Where the release was silent, and the same reading now comes with a warning.
NOW_WARNED_OF = [
    r"[\w ]+ (beside|above) [\w ]+\['data[/*]*'\]$",  # one of two data sets is left out
    r"\w+ with (labels\.npy|labels\.csv|preview\.png)\['data[/*]*'\]$",  # labels, or the data itself, are left out
    r"csv names\['data[/*]*'\]$",  # either the tables or the images are left out
]
# Where the release's reading was wrong. The new one has tests of its own, and format="images" gives the old.
READ_ANEW = [
    r"[\w ]*csv names[\w ]*\['data'\]$",  # train.csv and test.csv were ignored, which put test images into training
    r"[\w ]*csv names\['data/\*\*/\*'\]$",  # pictures/train0.png and pictures/test0.png were one split
]


def assert_same(found, stored, may_grow, where):
    if any(re.match(pattern, where) for pattern in READ_ANEW) and "'pictures'" in str(stored):
        return
    if any(re.match(pattern, where) for pattern in NOW_WARNED_OF) and stored[1:] == []:
        found = found[:1]
    if stored == "DataError" and any(re.match(pattern, where) for pattern in NO_LONGER_REFUSED):
        return
    if isinstance(stored, dict) and isinstance(found, dict):
        assert stored.keys() <= found.keys() if may_grow else stored.keys() == found.keys(), where
        for key, value in stored.items():
            assert_same(found[key], value, may_grow, f"{where}[{key!r}]")
    elif isinstance(stored, list) and isinstance(found, list) and len(stored) == len(found):
        for at, value in enumerate(stored):
            assert_same(found[at], value, may_grow, f"{where}[{at}]")
    else:
        assert found == (pytest.approx(stored, rel=1e-5, abs=2e-5) if isinstance(stored, float) else stored), where


@pytest.mark.parametrize(("group", "name"), [(group, name) for group, values in STORED.items() for name in values])
def test_as_released(group, name):
    stored = STORED[group][name]
    found = cases.run(group, name, *([stored["state"]] if group == "states" else []))
    assert_same(found, stored, may_grow=group == "signatures", where=name)


def test_every_case_is_stored():
    assert {group: set(names) for group, names in cases.CASES.items()} == {g: set(v) for g, v in STORED.items()}


def test_a_pickled_batch_opens_in_a_new_process():
    saved = b"cimfeed.loading.handover\n_rebuilt_batch\n((Vid\nVlabel\nt(I3\nI7\nttR."
    assert run_python(f"import pickle; print(pickle.loads({saved!r}))") == "Batch(id=3, label=7)\n"
    assert b"imfeed.loading.handover" in pickle.dumps(pickle.loads(saved))
