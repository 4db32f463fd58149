import pickle
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import imfeed
from imfeed.formats.tables.frames import from_table

from image_files import assert_images, encoded, write_images
from support import extra, noise, run_python

NAMES = ["c.png", "a.png", "b.png"]
LIBRARIES = {
    "dict": dict,
    "pandas": lambda columns: extra("pandas").DataFrame(columns, index=[7, 7, 0]),
    "nullable pandas": lambda columns: extra("pandas").DataFrame(columns).convert_dtypes(),
    "polars": lambda columns: extra("polars").DataFrame(columns),
    "arrow": lambda columns: extra("pyarrow").table(columns),
    "hugging face": lambda columns: extra("datasets").Dataset.from_dict(columns),
}


@pytest.fixture
def images():
    return list(write_images(Path("images"), NAMES).values())


@pytest.mark.parametrize("library", LIBRARIES)
def test_every_library_gives_the_same_samples(library, images):
    columns = {"file": NAMES, "label": [2, None, 0], "kind": ["dog", "cat", None], "age": [1.5, 2.0, 3.0]}
    columns |= {"tags": [["b", "a"], [], ["b"]], "sea": [True, False, True], "sky": [0, 0, 1]}
    table = LIBRARIES[library](columns)
    for options, labels, classes in (
        ({}, [2, -1, 0], None),
        ({"label_key": "kind"}, [1, 0, -1], ["cat", "dog"]),
        ({"label_type": "tags"}, [[1, 1], [0, 0], [0, 1]], ["a", "b"]),
        ({"label_key": ["sky", "sea"]}, [[0, 1], [0, 0], [1, 1]], ["sky", "sea"]),
        ({"label_key": "age", "label_type": "value"}, [1.5, 2, 3], None),
    ):
        dataset = pickle.loads(pickle.dumps(from_table(table, root="images", **options)))
        assert (dataset.labels.tolist(), dataset.classes) == (labels, classes)
    assert_images(dataset, images)
    assert [Path(path).name for path in dataset.paths] == NAMES
    assert (dataset.columns["kind"].tolist(), dataset.columns["sky"].tolist()) == (["dog", "cat", ""], [0, 0, 1])


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("form", ["bytes", "dicts", "dicts of paths", "ids", "nested lists"])
def test_images_that_every_library_can_hold(library, form, images):
    cells = {
        "bytes": list(map(encoded, images)),
        "dicts": [{"bytes": encoded(images[0]), "path": "x"}, *({"bytes": None, "path": name} for name in NAMES[1:])],
        "dicts of paths": [{"bytes": None, "path": name} for name in NAMES],
        "ids": [name[0] for name in NAMES],
        "nested lists": [image.tolist() for image in images],
    }
    dataset = from_table(LIBRARIES[library]({"image": cells[form]}), root="images")
    assert_images(pickle.loads(pickle.dumps(dataset)), images)


def test_python_objects_of_any_size_may_be_mixed(images):
    small, grey = noise(2, 7, 3), noise(4, 4)
    cells = [
        Image.fromarray(small),
        Path("images/a.png").absolute(),
        small / 255,
        Image.fromarray(grey),
        encoded(small),
    ]
    dataset = from_table({"photo": cells})
    assert_images(dataset, [small, images[1], small, np.dstack([grey] * 3), small])
    assert_images(dataset.cache(), [image for image, _ in dataset])
    assert_images(from_table({"photo": [grey, grey.T]}, channels=3), [np.dstack([each] * 3) for each in (grey, grey.T)])


def test_pixels_in_columns_and_numbers_as_file_names():
    pixels = noise(3, 4)
    frame = extra("pandas").DataFrame(pixels, columns=[f"pixel{at}" for at in range(4)]).assign(label=[1, 0, 1])
    assert_images(from_table(frame), pixels.reshape(3, 2, 2, 1))
    images = write_images(Path(), ["5.png", "12.png"])
    assert_images(from_table({"id": np.array([12, 5])}, image_key="id"), [images["12.png"], images["5.png"]])


def test_labels_may_be_arrays():
    pixels = noise(2, 4, 4)
    assert from_table({"image": pixels, "label": [np.array(1), np.array(0)]}).labels.tolist() == [1, 0]
    assert from_table({"image": pixels, "label": np.eye(2)}, label_type="tags").labels.tolist() == [[1, 0], [0, 1]]


def test_a_later_change_to_the_table_changes_nothing(images):
    ages = np.array([1, 2, 3])
    dataset = from_table({"file": NAMES, "label": [0, 0, 0], "age": ages}, root="images")
    ages[:] = 0
    assert dataset.columns["age"].tolist() == [1, 2, 3]


def test_hugging_face_views_and_features():
    datasets, images = extra("datasets"), noise(4, 5, 6, 3)
    names = datasets.ClassLabel(names=["z", "y", "x"])
    features = datasets.Features({"image": datasets.Image(), "label": names, "tags": datasets.Sequence(names)})
    columns = {"image": list(map(Image.fromarray, images)), "label": [0, 1, 2, -1], "tags": [[0], [2, 1], [], [0, 2]]}
    view = datasets.Dataset.from_dict(columns, features).select([3, 0, 1, 2]).filter(lambda row: row["label"] != 0)
    dataset = from_table(view)
    assert_images(dataset, images[[3, 1, 2]])
    assert (dataset.labels.tolist(), dataset.classes) == ([-1, 1, 2], ["z", "y", "x"])
    tagged = from_table(view, label_type="tags")
    assert (tagged.labels.tolist(), tagged.classes) == ([[1, 0, 1], [0, 1, 1], [0, 0, 0]], ["z", "y", "x"])
    view.to_parquet("train.parquet")
    assert imfeed.load("train.parquet", "train", label_type="tags").classes == ["z", "y", "x"]


def test_a_missing_image_names_its_row_or_is_skipped(images):
    table = {"file": ["a.png", "gone.png"], "label": [0, 1]}
    with pytest.raises(imfeed.DataError, match=r"'gone\.png' of row 1 of the table is not in .*images"):
        from_table(table, root="images")
    with pytest.raises(imfeed.DataError, match="root="):
        from_table(table)  # the folders below are not searched, since train/ and test/ may hold the same names
    with pytest.warns(imfeed.DataWarning, match=r"gone\.png"):
        (batch,) = imfeed.Loader(from_table(table, root="images", on_error="skip"), 2)
    assert set(batch.label.tolist()) == {0}
    with pytest.raises(imfeed.DataError, match="no image in row 1 of the table"):
        from_table({"image": [encoded(images[0]), None]})[1]


@pytest.mark.parametrize(
    ("table", "options", "error", "message"),
    [
        ("labels.csv", {}, TypeError, r"use imfeed\.load"),
        ({"file": []}, {}, ValueError, "no rows"),
        ({"file": "a.png"}, {}, TypeError, "'file' must be a list"),
        ({"file": NAMES, "label": [1]}, {}, ValueError, "'file' has 3 rows, but 'label' has 1"),
        ({"file": NAMES}, {"label_typ": "tags"}, TypeError, "Did you mean 'label_type'"),
        ({"text": ["a"]}, {}, imfeed.DataError, "no column of images"),
        ({"image": [noise(2, 2), object()]}, {}, imfeed.DataError, "row 1 of the table: Its object is not"),
        ({"image": [Image.new("F", (2, 2))]}, {}, imfeed.DataError, "row 0 of the table: Its mode is F"),
    ],
)
def test_bad_tables(table, options, error, message):
    with pytest.raises(error, match=message):
        from_table(table, **options)


def test_a_dict_of_lists_needs_no_other_library(images):
    code = "import sys; sys.modules.update(pyarrow=None, pandas=None)\n"
    code += "from imfeed.formats.tables.frames import from_table\n"
    code += "print(from_table({'file': ['a.png'], 'label': [4]}, root='images')[0][1])"
    assert run_python(code).strip() == "4"


def test_columns_of_arrays_are_not_dropped_in_silence():
    table = {"image": noise(2, 5, 6, 3), "icon": noise(2, 4, 4), "box": [[1, 2], [3, 4]], "label": [1, 0]}
    with pytest.warns(imfeed.DataWarning, match="left out: 'icon', 'box'"):
        assert from_table(table).labels.tolist() == [1, 0]
    del table["icon"]
    assert from_table(table, label_key="box", label_type="value").labels.tolist() == table["box"]


def test_labels_in_bytes_are_pointed_out():
    with pytest.warns(imfeed.DataWarning, match="without labels, since 'label' holds bytes"):
        from_table({"image": noise(2, 5, 6, 3), "label": [b"cat", b"dog"]})
