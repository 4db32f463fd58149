"""Pixels in one cell or in columns of any names, the label y, and decimal commas."""

import itertools
import pickle

import numpy as np
import pytest

import imfeed

from image_files import assert_images, encoded, write_images
from support import extra, noise, write

pa, pq = extra("pyarrow"), extra("pyarrow.parquet")

PIXELS, LABELS = noise(4, 6, 6, 1), [2, 0, 1, 1]
STRINGS = [" ".join(map(str, image.ravel())) for image in PIXELS]
WORDS = ["".join(letters) for letters in itertools.product("cdefgh", "aeiouw")]


def as_csv(folder, columns, mark=",", **options):
    rows = [columns, *zip(*columns.values(), strict=True)]
    content = "".join(mark.join(f'"{cell}"' if mark in str(cell) else str(cell) for cell in row) + "\n" for row in rows)
    return imfeed.load(write(folder / "data.csv", content.encode()), "train", **options)


def as_parquet(folder, columns, **options):
    pq.write_table(pa.table(columns), folder / "data.parquet")
    return imfeed.load(folder / "data.parquet", "train", **options)


def in_memory(folder, columns, **options):
    return imfeed.from_table(columns, root=folder, **options)


every_table = pytest.mark.parametrize("load", [as_csv, as_parquet, in_memory])


def by_column(names, pixels=PIXELS):
    return dict(zip(names, pixels.reshape(len(pixels), -1).T.tolist(), strict=True))


@every_table
@pytest.mark.parametrize(
    "cells",
    [STRINGS, [str(image.ravel().tolist()) for image in PIXELS], [" ".join(map(str, x.ravel() / 255)) for x in PIXELS]],
    ids=["spaces", "list", "fractions"],
)
def test_a_cell_lists_the_pixels(tmp_path, load, cells):
    data = load(tmp_path, {"img_name": ["gone.jpg"] * 4, "pixels": cells, "emotion": LABELS})
    assert_images(data, PIXELS)
    assert data.labels.tolist() == LABELS


@every_table
@pytest.mark.parametrize(
    ("cell", "cause"), [("1 2 3", "has 3 pixel values"), ("x " * 36, "'x'"), ("256 " * 36, "is 256|0..255")]
)
def test_a_bad_cell_of_pixels_is_refused(tmp_path, load, cell, cause):
    with pytest.raises(imfeed.DataError, match=cause):
        load(tmp_path, {"label": LABELS, "pixels": [*STRINGS[:3], cell]})


@every_table
def test_files_that_are_there_outrank_a_column_of_numbers(tmp_path, load):
    names = [f"{at}.png" for at in range(4)]
    images = write_images(tmp_path, names)
    assert_images(load(tmp_path, {"file": names, "pixels": STRINGS, "label": LABELS}), list(images.values()))


def test_usage_gives_the_splits_of_a_folder_with_a_few_previews(tmp_path):
    usage = ["PublicTest", "Training", "PrivateTest", "Training"]
    rows = "".join(f"{y}, {split},{cell}\r\n" for y, split, cell in zip(LABELS, usage, STRINGS, strict=True))
    write(tmp_path / "faces.csv", f"Faces, 2013\r\nemotion, Usage, pixels\r\n{rows}".encode())
    data = imfeed.load(tmp_path)
    assert {split: data[split].labels.tolist() for split in data} == {
        "train": [0, 1],
        "PublicTest": [2],
        "PrivateTest": [1],
    }
    assert_images(data["train"], PIXELS[[1, 3]])


@pytest.mark.parametrize("name", ["pixels", "drawing"])
def test_a_lone_column_of_pixels(tmp_path, name):
    data = as_csv(tmp_path, {name: STRINGS}, shape=(4, 9))
    assert_images(data, PIXELS.reshape(4, 4, 9, 1))
    assert data.labels is None


@every_table
@pytest.mark.parametrize(("label", "options"), [("Class", {}), ("y", {}), ("digit", {"label_key": "digit"})])
def test_with_shape_columns_of_any_names_are_the_pixels(tmp_path, load, label, options):
    columns = {"id": [7, 8, 9, 10], **by_column(WORDS), label: LABELS}
    with pytest.raises(imfeed.DataError, match="shape="):
        load(tmp_path, columns, **options)
    data = load(tmp_path, columns, shape=(6, 6), **options)
    assert_images(data, PIXELS)
    assert data.labels.tolist() == LABELS


@every_table
def test_the_label_never_stands_in_for_a_lost_pixel(tmp_path, load):
    with pytest.raises(imfeed.DataError):
        load(tmp_path, by_column([*WORDS[1:], "class"]), shape=(6, 6))


@every_table
def test_another_column_never_stands_in_for_a_lost_numbered_pixel(tmp_path, load):
    with pytest.raises(imfeed.DataError, match="lacks the column 'pixel5'"):
        load(tmp_path, by_column([f"pixel{at}" if at != 5 else "fold" for at in range(36)]), shape=(6, 6))


def test_a_bad_first_cell_among_columns_of_any_names_is_refused_by_its_line(tmp_path):
    columns = by_column(WORDS) | {WORDS[3]: ["", 1, 2, 3]}
    with pytest.raises(imfeed.DataError, match=f"Line 2 of .* for {WORDS[3]}"):
        as_csv(tmp_path, columns, shape=(6, 6))


@every_table
def test_columns_named_for_red_green_and_blue_are_planes(tmp_path, load):
    colour = noise(4, 2, 3, 3)
    columns = by_column([f"{c}{at}" for c in "RGB" for at in range(6)], colour.transpose(0, 3, 1, 2))
    assert_images(load(tmp_path, columns, shape=(2, 3, 3)), colour)


@every_table
def test_y_is_the_label_unless_it_is_a_coordinate(tmp_path, load):
    names = [f"{at}.png" for at in range(4)]
    write_images(tmp_path, names)
    assert load(tmp_path, {"file": names, "y": LABELS, "fold": [0] * 4}).labels.tolist() == LABELS
    with pytest.warns(imfeed.DataWarning, match="without labels"):
        assert load(tmp_path, {"file": names, "x": LABELS, "y": LABELS}).labels is None


def test_x_and_y(tmp_path):
    data = as_parquet(tmp_path, {"x": PIXELS.reshape(4, -1).tolist(), "y": LABELS})
    assert_images(data, PIXELS)
    assert data.labels.tolist() == LABELS


@every_table
def test_fractions_that_were_asked_for_as_labels_name_the_call(tmp_path, load):
    names = [f"{at}.png" for at in range(4)]
    write_images(tmp_path, names)
    columns = {"file": names, "age": [1.5, 2.25, 3.5, 4.0]}
    with pytest.warns(imfeed.DataWarning, match="'age' holds fractions.*label_type=\"value\""):
        load(tmp_path, columns, label_key="age")
    assert load(tmp_path, columns, label_key="age", label_type="value").labels.tolist() == columns["age"]


@pytest.mark.parametrize("mark", [";", "\t"])
def test_decimal_commas(tmp_path, mark):
    names = [f"{at}.png" for at in range(3)]
    write_images(tmp_path, names)
    columns = {
        "file": names,
        "label": ["0,5", "1,2", "2"],
        "drift": ["-0,25", "", "3"],
        "sold": ["1,250", "3,000", "7"],
    }
    data = as_csv(tmp_path, columns, mark, label_type="value")
    np.testing.assert_allclose(data.labels, [0.5, 1.2, 2])
    np.testing.assert_array_equal(data.columns["drift"], [-0.25, np.nan, 3])
    assert data.columns["sold"].tolist() == columns["sold"]
    tags = as_csv(tmp_path, columns, mark, label_type="tags").labels
    assert [row.nonzero()[0].tolist() for row in tags] == [[0, 5], [1, 2], [2]]
    assert list(as_csv(tmp_path, columns, mark, label_type="class").classes) == columns["label"]
    with pytest.warns(imfeed.DataWarning, match='label_type="value", or label_type="tags"'):
        as_csv(tmp_path, columns, mark)


def test_an_embedded_image_has_its_file_name_as_its_path(tmp_path):
    cells = [
        {"bytes": encoded(image[..., 0]), "path": name}
        for image, name in zip(PIXELS, ["a/b.png", None, "é.png"], strict=False)
    ]
    data, table = pickle.loads(pickle.dumps(as_parquet(tmp_path, {"image": cells}))), tmp_path / "data.parquet"
    assert list(data.paths) == [f"{table}/a/b.png", str(table), f"{table}/é.png"]
    assert imfeed.from_table(pa.table({"image": cells})).paths[2] == "é.png"
