"""The same label cases, written in every format that can hold them."""

import csv
import json
from functools import partial

import numpy as np
import pytest

import imfeed

from archives import write_archive
from image_files import encoded
from support import extra, idx_bytes, noise, write
from tfrecords import write_records

SIDE = 8


def rows_of(columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _npz(folder, split, images, columns):
    np.savez(folder / f"{split}.npz", images=images, **columns)


def _idx(folder, split, images, columns):
    write(folder / f"{split}-images-idx3-ubyte", idx_bytes(images))
    write(folder / f"{split}-labels-idx1-ubyte", idx_bytes(np.array(columns["label"], np.uint8)))


def _records(folder, split, images, columns):
    rows = [{"image": encoded(image), **row} for image, row in zip(images, rows_of(columns), strict=True)]
    write_records(folder / f"{split}.tfrecords", rows)


def _shards(folder, split, images, columns):
    members = []
    for at, row in enumerate(rows_of(columns)):
        members += [(f"{at}.png", encoded(images[at])), (f"{at}.json", json.dumps(row).encode())]
    write_archive(folder / f"{split}-000.tar", members)


def _parquet(folder, split, images, columns):
    table = extra("pyarrow").table({"image": list(map(encoded, images)), **columns})
    extra("pyarrow.parquet").write_table(table, folder / f"{split}.parquet")


def _csv(folder, split, images, columns, pixels=False):
    if pixels:
        own = {f"pixel{at}": column for at, column in enumerate(images.reshape(len(images), -1).T)}
    else:
        own = {"file": [write(folder / f"{split}{at}.png", encoded(each)).name for at, each in enumerate(images)]}
    with (folder / f"{split}.csv").open("w", newline="") as file:
        csv.writer(file).writerows([[*columns, *own], *zip(*columns.values(), *own.values(), strict=True)])


def _folders(folder, split, images, columns):
    for at, name in enumerate(columns["label"]):
        write(folder / f"{split}/{name}/{at}.png", encoded(images[at]))


def _zip(folder, split, images, columns):
    members = [(f"{name}/{at}.png", encoded(images[at])) for at, name in enumerate(columns["label"])]
    write_archive(folder / f"{split}.zip", members)


EVERYTHING = {"numbers", "names", "columns", "rows", "lists"}
FORMATS = {
    "npz": (_npz, EVERYTHING - {"lists"} | {"stored rows"}),
    "idx": (_idx, {"numbers"}),
    "tfrecord": (_records, EVERYTHING | {"stored rows"}),
    "webdataset": (_shards, EVERYTHING),
    "parquet": (_parquet, EVERYTHING | {"stored rows"}),
    "image list": (_csv, EVERYTHING),
    "pixel csv": (partial(_csv, pixels=True), EVERYTHING),
    "folders": (_folders, {"folder names"}),
    "zip": (_zip, {"folder names"}),
}
TAGS, VALUE, ABC = {"label_type": "tags"}, {"label_type": "value"}, ("a", "b", "c")
FLAGS = {"b": [1, 0, 1], "a": [1, 0, 0], "c": [0, 1, 0]}, {"b": [0, 1], "a": [1, 0], "c": [0, 0]}
CBA, BA, AB = ("c", "b", "a"), ["b", "a"], ["a", "b"]
CLASS, DIGITS = {"label_type": "class"}, ("2", "1", "10")
CITIES = ("Lima", "New York", "Paris")
# What the format must hold, the labels of train and of test, the options, and the labels and classes of test.
CASES = {
    "numbers": ("numbers", [0, 2, 1], [2, 0], {}, [2, 0], None),
    "named numbers": ("numbers", [0, 2, 1], [2, 0], {"classes": ABC}, [2, 0], ABC),
    "numbers as tags": ("numbers", [0, 2, 1], [1, 0], TAGS, [[0, 1, 0], [1, 0, 0]], ("0", "1", "2")),
    "numbers as values": ("numbers", [0, 2, 1], [2, 0], VALUE, [2, 0], None),
    "names": ("folder names", list("abc"), list("bc"), {}, [1, 2], ABC),
    "chosen order": ("folder names", list("abc"), list("bc"), {"classes": list("cxba")}, [2, 0], tuple("cxba")),
    "digits": ("folder names", ["1", "10", "2"], ["1", "2"], {**CLASS, "classes": DIGITS}, [1, 0], DIGITS),
    "names as tags": ("folder names", list("abc"), list("bc"), TAGS, [[0, 1, 0], [0, 0, 1]], ABC),
    "names as values": ("folder names", ["1", "2.5", "3"], ["2.5", "40"], VALUE, [2.5, 40], None),
    "spaces": ("names", ["c a", "b", "a"], ["c b", ""], TAGS, [[0, 1, 1], [0, 0, 0]], ABC),
    "bars": ("names", ["c|a", "b", "a"], ["c", "b"], TAGS, [[0, 0, 1], [0, 1, 0]], ABC),
    "one separator": ("names", ["Paris, Lima"] * 3, ["New York", "Lima"], TAGS, [[0, 1, 0], [1, 0, 0]], CITIES),
    "chosen tags": ("names", ["a", "b"], ["a;b", "b"], {**TAGS, "classes": CBA}, [[0, 1, 1], [0, 1, 0]], CBA),
    "lists of names": ("lists", [["Paris", "Lima"], []], [["New York"]], TAGS, [[0, 1, 0]], CITIES),
    "lists of numbers": ("lists", [[], [1], [0, 2]], [[0, 1], [1, 0]], {**TAGS, "classes": ABC}, [[1, 1, 0]] * 2, ABC),
    "rows of flags": ("rows", [[1, 0, 1]] * 3, [[0, 0, 0], [1, 1, 0]], TAGS, [[0, 0, 0], [1, 1, 0]], None),
    "columns of flags": ("columns", *FLAGS, {**TAGS, "label_key": ["c", "a"]}, [[0, 1], [0, 0]], ("c", "a")),
    "reordered columns": ("columns", *FLAGS, {"label_key": BA, "classes": AB}, [[1, 0], [0, 1]], ("a", "b")),
    "one column": ("columns", *FLAGS, {**TAGS, "label_key": ["a"]}, [[1], [0]], ("a",)),
    "one-hot columns": ("columns", *FLAGS, {"label_type": "class", "label_key": ["b", "a"]}, [1, 0], ("b", "a")),
    "one-hot rows": ("stored rows", [[1, 0, 0]] * 3, [[0, 0, 1], [0, 1, 0]], CLASS, [2, 1], None),
    "values": ("names", [0.5, 1.5, 2.5], [-0.25, 7.5], VALUE, [-0.25, 7.5], None),
    "rows of values": ("rows", [[0.5, 1.0]] * 3, [[1.5, 2.0], [3.0, -4.0]], VALUE, [[1.5, 2], [3, -4]], None),
    "columns of values": ("columns", *FLAGS, {**VALUE, "label_key": ["a", "b"]}, [[1, 0], [0, 1]], None),
}  # fmt: skip
REFUSALS = {
    "range": ("numbers", [0, 3], {"classes": ABC}, r"is 3, but labels must be on 0\.\.2"),
    "unknown name": ("folder names", ["a", "x"], {"classes": ABC}, "is 'x', which is not among the classes"),
    "unknown tag": ("folder names", ["a", "x"], {**TAGS, "classes": ABC}, "is 'x', which is not among the classes"),
    "no number": ("folder names", ["1", "old"], VALUE, "is 'old', which is neither a number"),
    "no flag": ("columns", {"a": [0, 1], "b": [1, -1]}, {"label_key": AB}, "'b' in .* is -1, but must be 0 or 1"),
    "not one-hot": ("columns", {"a": [0, 1], "b": [1, 1]}, {"label_key": AB, "label_type": "class"}, "a single 1"),
    "ragged values": ("lists", [[1.0, 2.0], [1.0, 2.0, 3.0]], VALUE, "others have the shape"),
}  # fmt: skip


def fitting(cases):
    return [
        (format, name)
        for format, (_, holds) in FORMATS.items()
        for name, (needs, *_) in cases.items()
        if needs in holds or (needs == "folder names" and "names" in holds)
    ]


def stored(format, folder, **splits):
    """Writes each split, and returns the images of the last."""
    for seed, (split, labels) in enumerate(splits.items()):
        columns = labels if isinstance(labels, dict) else {"label": labels}
        images = noise(len(rows_of(columns)), SIDE, SIDE, seed=seed)
        FORMATS[format][0](folder, split, images, columns)
    return images


def load(format, folder, split, **options):
    named = {"webdataset": "webdataset", "image list": "csv", "pixel csv": "csv"}
    return imfeed.load(folder, split, format=named.get(format), **options)


@pytest.mark.parametrize(("format", "case"), fitting(CASES))
def test_every_format_reads_labels_alike(format, case, tmp_path):
    _, train, test, options, labels, classes = CASES[case]
    images = stored(format, tmp_path, train=train, test=test)
    found = load(format, tmp_path, "test", **options)
    is_class = options.get("label_type", "tags" if "label_key" in options else "class") == "class"
    assert (found.labels.tolist(), found.classes) == (labels, classes and list(classes))
    assert found.labels.dtype == (np.int64 if is_class else np.float32)
    np.testing.assert_array_equal(found.arrays()[0][..., 0], images)


@pytest.mark.parametrize(("format", "case"), fitting(REFUSALS))
def test_every_format_refuses_labels_alike(format, case, tmp_path):
    _, labels, options, message = REFUSALS[case]
    stored(format, tmp_path, train=labels)
    with pytest.raises(imfeed.DataError, match=message) as caught:
        load(format, tmp_path, "train", **options)
    assert str(tmp_path) in str(caught.value)


@pytest.mark.parametrize("format", [name for name in FORMATS if name != "idx"])
@pytest.mark.filterwarnings("ignore:The folders in .* sorted as text")
def test_digits_are_numbers_or_names_as_each_format_has_it(format, tmp_path):
    stored(format, tmp_path, train=["1", "10", "2"])
    found = load(format, tmp_path, "train")
    are_numbers = format in ("webdataset", "image list", "pixel csv")
    assert (found.labels.tolist(), found.classes) == (
        ([1, 10, 2], None) if are_numbers else ([0, 1, 2], ["1", "10", "2"])
    )


@pytest.mark.parametrize("format", ["webdataset", "parquet", "image list", "pixel csv"])
def test_a_missing_value_is_reported_and_a_split_without_any_has_no_labels(format, tmp_path):
    stored(format, tmp_path, train=[0.5, None, 2.0], test={"other": [1, 2]} if format == "parquet" else [None, None])
    with pytest.warns(imfeed.DataWarning, match="no label in .* NaN"):
        np.testing.assert_equal(load(format, tmp_path, "train", **VALUE).labels, [0.5, np.nan, 2])
    assert load(format, tmp_path, "test", **VALUE).labels is None


def test_labels_that_may_be_misread_are_reported(tmp_path):
    stored("image list", tmp_path, train={"label": ["a", "a,b"], "digit": [1, 0]})
    with pytest.warns(imfeed.DataWarning, match="'a,b' counts as one class.*label_type=\"tags\""):
        load("image list", tmp_path, "train")
    assert load("image list", tmp_path, "train", label_type="class").classes == ["a", "a,b"]
    with pytest.warns(imfeed.DataWarning, match="read as positions in classes="):
        assert load("image list", tmp_path, "train", label_key="digit", classes=["1", "0"]).labels.tolist() == [1, 0]
    stored("image list", tmp_path, train=[1, 10])
    assert load("image list", tmp_path, "train", classes=DIGITS).labels.tolist() == [
        DIGITS.index("1"),
        DIGITS.index("10"),
    ]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"label_type": "tag"}, ValueError, "Did you mean 'tags'"),
        ({**VALUE, "classes": ABC}, ValueError, "Values have no classes"),
        ({"label_key": []}, TypeError, "or a list of names"),
        ({"label_key": ["a", "a"]}, ValueError, "'a' twice"),
        ({"label_key": ["a", "x"]}, (imfeed.DataError, ValueError), "'x'"),
        (TAGS, imfeed.DataError, "label_key="),
    ],
)
@pytest.mark.parametrize("format", ["npz", "tfrecord", "webdataset", "parquet", "image list"])
def test_wrong_options_are_refused(format, options, error, message, tmp_path):
    stored(format, tmp_path, train=FLAGS[0])
    with pytest.raises(error, match=message):
        load(format, tmp_path, "train", **options)
