import itertools
import re

import numpy as np
import pytest

import imfeed

from image_files import write_images
from support import noise, write


def from_arrays(_, labels, **options):
    return imfeed.from_arrays(noise(len(labels), 4, 4, 3), np.array(labels), **options)


def from_table(_, labels, **options):
    return imfeed.from_table({"image": noise(len(labels), 4, 4, 3), "label": labels}, **options)


def from_npz(folder, labels, **options):
    np.savez(folder / "data.npz", images=noise(len(labels), 4, 4, 3), labels=labels)
    return imfeed.load(folder / "data.npz", "train", **options)


def from_csv(folder, labels, **options):
    write_images(folder, [f"i{at}.png" for at in range(len(labels))])
    rows = "".join(f'i{at}.png,"{label}"\n' for at, label in enumerate(labels))
    return imfeed.load(write(folder / "data.csv", f"file,label\n{rows}".encode()), "train", **options)


def from_folders(folder, labels, **options):
    write_images(folder, [f"{label}/{at}.png" for at, label in enumerate(labels)])
    return imfeed.load(folder, "train", **options)


CELLS = [from_arrays, from_table, from_npz, from_csv]


def tags_of(data):
    return [{data.classes[at] for at in row.nonzero()[0]} for row in data.labels]


@pytest.mark.parametrize("load", [*CELLS, from_folders])
@pytest.mark.parametrize("mark", ["|", ";", ", ", " ", "+", "_"])
@pytest.mark.parametrize(
    "lists",
    [
        [["fog"], ["fog", "rain"], ["rain"], ["sun"]],
        [["a1", "b2"], ["a1", "b2", "c3"], ["a1", "b2", "d4"], ["a1", "c3"], ["a1", "c3", "d4"], ["b2", "d4"]],
    ],
    ids=["with single tags", "never alone"],
)
def test_tag_lists_are_doubted_and_the_advice_gives_the_tags(tmp_path, load, mark, lists):
    labels = sorted(mark.join(tags) for tags in lists)
    with pytest.warns(imfeed.DataWarning, match="looks like several") as caught:
        ds = load(tmp_path, labels)
    (message,) = [str(each.message) for each in caught]
    call = re.search(r"Use (.*), or pass", message)
    fixed = eval(call[1], {"ds": ds, "imfeed": imfeed}) if call else load(tmp_path, labels, label_type="tags")
    assert tags_of(fixed) == [set(label.split(mark)) for label in labels]
    assert list(load(tmp_path, labels, label_type="class").classes) == labels


@pytest.mark.parametrize("load", CELLS)
@pytest.mark.parametrize(
    ("labels", "values"),
    [
        (["$9.99", "$1,250.00", "$3"], [9.99, 1250, 3]),
        (["$1,200", "$950", "$2,400"], [1200, 950, 2400]),
        (["2,5 kg", "10 kg", "0,75 kg"], [2.5, 10, 0.75]),
        (["12%", "-7.5%", "80%"], [12, -7.5, 80]),
        ([250000, 315000, 1200000], [250000, 315000, 1200000]),
    ],
)
def test_measurements_are_doubted_and_the_advice_gives_the_values(tmp_path, load, labels, values):
    with pytest.warns(imfeed.DataWarning, match='measurements?. Pass label_type="value"'):
        load(tmp_path, labels)
    np.testing.assert_allclose(load(tmp_path, labels, label_type="value").labels, values, rtol=1e-6)


@pytest.mark.parametrize(
    "labels", [["2 kg", "500 g", "3 kg"], ["1,250 €", "2,500 €", "3 €"], ["1.250 €", "2.500 €", "3 €"]]
)
def test_mixed_units_and_doubtful_separators_are_never_read_as_values(labels):
    with pytest.warns(imfeed.DataWarning, match="Write them as numbers"):
        from_table(None, labels)
    with pytest.raises(imfeed.DataError, match="neither a number"):
        from_table(None, labels, label_type="value")


@pytest.mark.parametrize("load", CELLS)
@pytest.mark.parametrize("form", ["masks/{}.png", "C:\\boxes\\{}.xml"])
def test_file_names_are_doubted(tmp_path, load, form):
    with pytest.warns(imfeed.DataWarning, match="looks like a file's name"):
        load(tmp_path, [form.format(at) for at in range(3)])


@pytest.mark.parametrize("load", [from_arrays, from_table])
@pytest.mark.parametrize(
    "labels",
    [
        ["hot dog", "dog", "hot pot", "sea lion", "lion", "pizza"],
        ["joker", *map(" of ".join, itertools.product(["ace", "two", "king", "queen"], ["spades", "hearts", "clubs"]))],
        ["tench, Tinca tinca", "goldfish, Carassius auratus", "hen"],
        ["Paris, France", "Lyon, France", "Rome, Italy"],
        ["/m/01g317", "/m/0k4j", "/a/abbey"],
        ["covid", "non_covid"],
        ["$1", "$5", "$10"] * 5,
        ["0-2", "3-9", "10-19"],
        [3, 999, 21840, 17],
    ],
)
def test_ordinary_classes_are_not_doubted(load, labels):
    assert len(set(load(None, labels).labels.tolist())) == len(set(labels))  # a warning would fail the test


@pytest.mark.parametrize(
    ("load", "cells"),
    [(from_csv, ["b a", "c", "a"]), (from_table, ["b|a", "c", "a"]), (from_table, [["b", "a"], ["c"], ["a"]])],
)
def test_a_list_of_one_key_reads_a_column_of_tag_names(tmp_path, load, cells):
    assert tags_of(load(tmp_path, cells, label_key=["label"])) == [{"a", "b"}, {"c"}, {"a"}]


def test_a_list_of_one_key_still_reads_a_column_of_flags(tmp_path):
    assert tags_of(from_csv(tmp_path, ["yes", "no", "true"], label_key=["label"])) == [{"label"}, set(), {"label"}]
    with pytest.raises(imfeed.DataError, match="'ture'"):
        from_csv(tmp_path, ["yes", "no", "ture"], label_key=["label"])
