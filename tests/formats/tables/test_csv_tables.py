import pickle

import numpy as np
import pytest

import imfeed
from imfeed.formats.tables import pixel_csv

from image_files import assert_images, write_images
from support import assert_matches_expected, noise, real, write, write_idx_split

PIXELS, LABELS = noise(5, 6, 6, 1), [3, 0, 9, 1, 1]
FROM_0 = [f"pixel{number}" for number in range(36)]


def text(rows):
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


def digits(names=FROM_0, label="first", pixels=PIXELS, labels=LABELS):
    rows = [(names, "label")] * bool(names) + list(zip(pixels.reshape(len(pixels), -1).tolist(), labels, strict=True))
    return text([*[own] * (label == "first"), *row, *[own] * (label == "last")] for row, own in rows)


def load(folder, content, name="data.csv", **options):
    path = write(folder / name, content if isinstance(content, bytes) else content.encode())
    return next(iter(imfeed.load(path, **options).values()))


def each_line(change):
    return lambda content: "".join(
        change(line.split(","), number) + "\n" for number, line in enumerate(content.splitlines(), -1)
    )


SAVINGS = {
    "bom and crlf": lambda content: "\ufeff" + content.replace("\n", "\r\n"),
    "cr": lambda content: content.replace("\n", "\r"),
    "semicolons": lambda content: "sep=;\n" + content.replace(",", ";") + ";;;\n",
    "tabs": lambda content: content.replace(",", "\t"),
    "spaces": lambda content: content.replace(",", " "),
    "blank rows": lambda content: content.replace("\n", "\n \n,,\n"),
    "title": lambda content: "Export 3, by the lab\n\n" + content,
    "quoted": each_line(lambda cells, _: ",".join(f'"{cell}"' for cell in cells)),
    "padded": each_line(lambda cells, _: ", ".join(cells) + " ,"),
    "points": each_line(lambda cells, _: ",".join(f"{cell}.0" if cell.isdigit() else cell for cell in cells)),
}
HEADED = {
    "reversed": each_line(lambda cells, _: ",".join(reversed(cells))),
    "pandas index": each_line(lambda cells, row: ",".join([str(row) if row >= 0 else "", *cells])),
    "r index": each_line(lambda cells, row: ",".join([*[str(row + 1)] * (row >= 0), *cells])),
    "upper case": each_line(lambda cells, row: ",".join(cells) if row >= 0 else ",".join(cells).upper()),
}
VARIANTS = [(name, headed) for name in SAVINGS for headed in (True, False)] + [(name, True) for name in HEADED]


def test_real_file():
    assert_matches_expected("other/mnist_train_100.csv")


@pytest.mark.parametrize(
    ("names", "label"),
    [
        (FROM_0, "first"),
        (FROM_0, "last"),
        (FROM_0, None),
        ([f"pixel{number}" for number in range(1, 37)], "first"),
        ([f"{row}x{column}" for row in range(1, 7) for column in range(1, 7)], "first"),
        (list(range(36)), "last"),
        (list(range(36)), None),
        ([], "first"),
        ([], None),
    ],
)
@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz"])
def test_pixel_variants(tmp_path, names, label, name):
    data = load(tmp_path, digits(names, label), name)
    for copy in (data, pickle.loads(pickle.dumps(data))):
        assert_images(copy, PIXELS)
        assert copy.labels.tolist() == LABELS if label else copy.labels is None


@pytest.mark.parametrize(("saving", "headed"), VARIANTS)
def test_pixels_as_people_save_them(tmp_path, saving, headed):
    data = load(tmp_path, (SAVINGS | HEADED)[saving](digits(FROM_0 * headed)))
    assert_images(data, PIXELS)
    assert (data.labels.tolist(), dict(data.columns)) == (LABELS, {})


def test_a_frame_without_names_and_with_its_index(tmp_path):
    rows = digits([]).splitlines()
    for header in ("", text([["", *range(37)]])):
        data = load(tmp_path, header + "".join(f"{number},{row}\n" for number, row in enumerate(rows)))
        assert_images(data, PIXELS)
        assert data.labels.tolist() == LABELS


def test_an_unnamed_label_at_the_end(tmp_path):
    rows = np.loadtxt(real("other/mnist_train_100.csv"), np.uint8, delimiter=",")
    rows = rows[rows[:, 0].argsort()]
    content = text(np.roll(rows, -1, axis=1).tolist())
    with pytest.warns(imfeed.DataWarning, match='label_key="last"'):
        guessed = load(tmp_path, content)
    for data in (guessed, load(tmp_path, content, label_key="last"), load(tmp_path, text(rows.tolist()), "b.csv")):
        assert_images(data, rows[:, 1:].reshape(-1, 28, 28, 1))
        assert data.labels.tolist() == rows[:, 0].tolist()


def test_a_label_that_takes_the_place_of_a_lost_pixel_warns(tmp_path):
    rows = np.loadtxt(real("other/mnist_train_100.csv"), np.uint8, delimiter=",")
    with pytest.warns(imfeed.DataWarning, match="If a column is lost"):
        load(tmp_path, text(rows[:, :-1].tolist()))
    assert_images(load(tmp_path, text(rows[:, 1:].tolist())), rows[:, 1:].reshape(-1, 28, 28, 1))


def test_a_label_that_is_numbered_like_the_pixels(tmp_path):
    data = load(tmp_path, text([[f"V{number}" for number in range(1, 38)]]) + digits([], "last"), label_key="V37")
    assert_images(data, PIXELS)
    assert data.labels.tolist() == LABELS


def test_shapes(tmp_path):
    colour = noise(5, 3, 3, 3)
    assert_images(load(tmp_path, digits(), shape=(4, 9)), PIXELS.reshape(5, 4, 9, 1))
    assert_images(load(tmp_path, digits([], pixels=colour), shape=(3, 3, 3)), colour)
    planar = digits([], pixels=colour.transpose(0, 3, 1, 2))
    assert_images(load(tmp_path, planar, shape=(3, 3, 3), layout="NCHW"), colour)
    with pytest.raises(imfeed.DataError, match=r"shape=\(3, 3, 3\)"):
        load(tmp_path, planar)
    names = [f"{row}x{column}" for row in range(1, 4) for column in range(1, 13)]
    assert_images(load(tmp_path, digits(names)), PIXELS.reshape(5, 3, 12, 1))


def test_floats_whose_scale_shows_late(tmp_path, monkeypatch):
    monkeypatch.setattr(pixel_csv, "_VALUES_IN_A_CHUNK", 1)
    pixels = PIXELS.copy()
    pixels[0] = (pixels[0] > 128) * 255
    rows = [[1, *(f"{value:g}" for value in row)] for row in pixels.reshape(5, -1) / 255]
    assert_images(load(tmp_path, text(rows)), pixels)
    pixels[0] //= 255
    assert_images(load(tmp_path, digits(pixels=pixels * 1.0)), pixels)


def test_emnist_is_upright_and_its_letters_count_from_zero(tmp_path):
    data = load(tmp_path, digits([], labels=[1, 26, 2, 3, 3]), "emnist-letters-test.csv")
    assert_images(data, PIXELS.swapaxes(1, 2))
    assert "".join(data.classes[label] for label in data.labels) == "azbcc"


def test_a_file_is_parsed_once_for_each_version(tmp_path, monkeypatch):
    load(tmp_path, digits(pixels=255 - PIXELS))
    load(tmp_path, digits())
    monkeypatch.delattr(np, "loadtxt")
    assert_images(imfeed.load(tmp_path, "train"), PIXELS)


def test_kaggles_folder(tmp_path):
    write(tmp_path / "train.csv", digits().encode())
    write(tmp_path / "test.csv", digits(label=None, pixels=255 - PIXELS).encode())
    write(tmp_path / "sample_submission.csv", b"ImageId,Label\n1,0\n")
    write(tmp_path / "notes.csv", b"a,b\nc,d\n")
    for source in (tmp_path, tmp_path / "*.csv"):
        data = imfeed.load(source)
        assert (list(data), data["train"].labels.tolist(), data["test"].labels) == (["train", "test"], LABELS, None)
        assert_images(data["test"], 255 - PIXELS)
    assert_images(imfeed.load([tmp_path / "test.csv", tmp_path / "train.csv"], "train"), [*255 - PIXELS, *PIXELS])
    write(tmp_path / "other.csv", digits().encode())
    with pytest.raises(imfeed.DataError, match=r"other\.csv and .*train\.csv"):
        imfeed.load(tmp_path, "train")
    images, _ = write_idx_split(tmp_path / "raw", "train", 2)
    with pytest.warns(imfeed.DataWarning, match="read as idx, without"):
        assert_images(imfeed.load(tmp_path, "train"), images)


def test_pixels_with_a_split_column(tmp_path):
    splits = ["Usage", "Training", "test", "Training", "val", "test"]
    path = write(tmp_path / "a.csv", text(zip(digits().splitlines(), splits, strict=True)).encode())
    for split, rows in (("train", [0, 2]), ("valid", [3]), ("test", [1, 4])):
        assert_images(data := imfeed.load(path, split), PIXELS[rows])
        assert data.labels.tolist() == [LABELS[row] for row in rows]


def with_cell(row, column, cell):
    return each_line(lambda cells, at: ",".join([*cells[:column], cell, *cells[column + 1 :]] if at == row else cells))(
        digits()
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (digits()[:-30], r"Line 6 of .* fields, but the header has 37"),
        ("5,0,0\n" + digits([]), r"Line 1 of .* 3 fields, but other lines have 37"),
        (with_cell(2, 4, ""), r"Line 4 of .* '' for pixel3"),
        (with_cell(2, 4, "nan"), r"Line 4 of .* 'nan' for pixel3"),
        (with_cell(2, 4, "1,1"), r"Line 4 of .* 38 fields"),
        (with_cell(2, 4, "256"), r"line 4 of .* is 256"),
        (with_cell(2, 4, "-1"), r"line 4 of .* is -1"),
        (with_cell(2, 4, "1.5"), "quantize=True"),
        (with_cell(2, 0, "2.5"), r"line 4 of .* is 2\.5"),
        (with_cell(2, 0, "#REF!"), r"line 4 of .* '#REF!', but most labels are numbers"),
        (with_cell(-1, 4, "other"), "lacks the column 'pixel3'"),
        (with_cell(-1, 4, "pixel2"), "'pixel2' twice"),
        (digits().partition("\n")[0], "no rows"),
        (digits([], pixels=noise(5, 30)), "make no square"),
        (digits().encode("utf-16"), "UTF-16"),
        ("", "is empty"),
        ("<!DOCTYPE html>", "HTML page"),
    ],
    ids=lambda value: value if len(value) < 60 else "",
)
def test_spoiled_pixels_are_refused_with_the_cause(tmp_path, content, message):
    with pytest.raises(imfeed.DataError, match=message) as refusal:
        load(tmp_path, content)
    assert "data.csv" in str(refusal.value)


FILES = ["c.png", "a.png", "b.png"]


@pytest.mark.parametrize(("saving", "headed"), VARIANTS)
@pytest.mark.parametrize("labels", [["dog", "cat", "dog"], [1, 0, 1]])
def test_lists_as_people_save_them(tmp_path, saving, headed, labels):
    pixels = write_images(tmp_path, FILES)
    content = "file,label\n" * headed + text(zip(FILES, labels, strict=True))
    data = load(tmp_path, (SAVINGS | HEADED)[saving](content))
    assert_images(data, pixels.values())
    assert (data.labels.tolist(), dict(data.columns)) == ([1, 0, 1], {})
    assert (data.classes and list(data.classes)) == (None if labels[0] == 1 else ["cat", "dog"])


@pytest.mark.parametrize(
    ("place", "written"),
    [
        ("set/images/{}.png", "{}.png"),
        ("set/images/{}.png", "{}"),
        ("set/train/train/{}.jpeg", "{}.0"),
        ("set/images/x/{}.png", "images\\x\\{}.png"),
        ("set/images/x/{}.png", "x/{}.png"),
        ("set/images/{}.png", "./images/{}.png"),
        ("set/images/{}.png", "set/images/{}.png"),
        ("set/part_{0}/{0}.PNG", "{}.png"),
        ("images/{}.png", "{}.png"),
        ("elsewhere/{}.png", "ROOT/elsewhere/{}.png"),
    ],
)
def test_where_the_files_lie(tmp_path, place, written):
    pixels = write_images(tmp_path, [place.format(number) for number in (2, 0, 1)])
    names = [written.format(number).replace("ROOT", str(tmp_path)) for number in (2, 0, 1)]
    data = load(tmp_path, text([["id", "has_cactus"], *zip(names, [1, 1, 0], strict=True)]), "set/train.csv")
    for copy in (data, pickle.loads(pickle.dumps(data)), data.cache()):
        assert_images(copy, pixels.values())
        assert copy.labels.tolist() == [1, 1, 0]


def test_each_split_takes_its_own_folder_and_all_share_a_numbering(tmp_path):
    names = [f"{folder}/{number}.png" for folder in ("train_images", "test", "train_masks") for number in range(3)]
    pixels = list(write_images(tmp_path, names).values())
    write(tmp_path / "train.csv", b"id,label\n0,A\0\n1,07\n2,B\n")
    write(tmp_path / "test.csv", b"id,label\n2,07\n")
    write(tmp_path / "sample_submission.csv", b"id,label\n0,A\n")
    for data in (imfeed.load(tmp_path, format="csv"), imfeed.load(tmp_path / "*.csv")):
        assert_images(data["train"], pixels[:3])
        assert_images(data["test"], pixels[5:6])
        assert (data["train"].labels.tolist(), data["test"].labels.tolist()) == ([1, 0, 2], [0])
    assert list(imfeed.load(tmp_path / "test.csv", "test").classes) == ["07", "A", "B"]
    (tmp_path / "train_images/1.png").unlink()
    with pytest.raises(imfeed.DataError, match=r"'1' of line 3 of .* is not in .*train_images .*on_error"):
        imfeed.load(tmp_path / "train.csv", "train")
    skipping = imfeed.load(tmp_path / "train.csv", "train", on_error="skip")
    with pytest.warns(imfeed.DataWarning, match="Skipped"):
        assert next(iter(imfeed.Loader(skipping, 3, fields=("image", "mask")))).mask.tolist() == [True, False, True]


def test_a_list_without_labels_whose_ids_only_its_own_folder_has(tmp_path):
    pixels = write_images(tmp_path, ["test/b.png", "train/a.png"])
    data = load(tmp_path, "id\nb\n", "test.csv")
    assert_images(data, [pixels["test/b.png"]])
    assert data.labels is None


def test_images_that_are_chosen_by_format_or_glob_are_not_labelled_by_a_list(tmp_path):
    pixels = write_images(tmp_path, sorted(FILES))
    write(tmp_path / "train.csv", b"file,label\nb.png,4\n")
    for source in (tmp_path, tmp_path / "*"):
        assert_images(data := imfeed.load(source, "train", format="images"), pixels.values())
        assert data.labels is None
        assert imfeed.load(source, "train", format="csv").labels.tolist() == [4]


@pytest.mark.parametrize(
    ("column", "cells"), [("split", ["train", "Validation", "train"]), ("is_valid", [False, True, False])]
)
def test_a_split_column_and_further_columns(tmp_path, column, cells):
    pixels = list(write_images(tmp_path / "train", FILES).values())
    rows = zip(FILES, ["dog", "dog", '"cat, wild"'], cells, [1.5, 2, 3], ['"two\nlines"', "b", "c"], strict=True)
    path = write(tmp_path / "train.csv", text([["path", "class", column, "age", "note"], *rows]).encode())
    data = imfeed.load(path)
    assert_images(data["train"], pixels[::2])
    assert_images(data["valid"], pixels[1:2])
    assert (data["train"].labels.tolist(), data["valid"].labels.tolist()) == ([1, 0], [1])
    columns = {name: values.tolist() for name, values in data["train"].columns.items()}
    assert columns == {"age": [1.5, 3], "note": ["two\nlines", "c"]}
    assert_images(imfeed.load([path], "train"), pixels)


@pytest.mark.parametrize(
    ("content", "message", "labels"),
    [
        ("file,label\na.png,3\nb.png,\n", "no label in line 3", [3, -1]),
        ("file,label\na.png,cat\nb.png,Cat\n", "count as two classes", [1, 0]),
        ("file,label\na.png,1\na.png,2\n", "more than once", [1, 2]),
        ("file,label,split\na.png,1,0\nb.png,2,1\n", "read as one split", [1, 2]),
        ("file,colour,owner\na.png,x,y\n", "label_key=", None),
    ],
)
def test_doubtful_lists_warn(tmp_path, content, message, labels):
    write_images(tmp_path, FILES)
    with pytest.warns(imfeed.DataWarning, match=message):
        data = load(tmp_path, content)
    assert (None if data.labels is None else data.labels.tolist()) == labels


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("file,label\na.png,1\nz.png,1\n", r"'z\.png' of line 3"),
        ("z,cat\na,cat\n", "'z' of line 1"),
        ("file,label\na.png,1\nb.png\n", r"Line 3 of .* 1 fields"),
        ('file,label\na.png,"cat\nb.png,dog\n', r"Line 2 of .* quotation mark"),
        ("file,label,split\na.png,1,train\nb.png,1,\n", r"line 3 of .* is no split"),
        ("file,label\ntwin.png,1\n", r"fits both .*x/twin\.png and .*y/twin\.png"),
        ("file,label\na.png,caf\xe9\n".encode("latin-1"), "not UTF-8"),
        ("file,label\na.png,1\n".encode("utf-16"), "UTF-16"),
        ("file,label\n", "no rows"),
        ("city,people\nOslo,7\n", "neither a column for each pixel"),
    ],
)
def test_spoiled_lists_are_refused_with_the_cause(tmp_path, content, message):
    write_images(tmp_path, [*FILES, "x/twin.png", "y/twin.png"])
    with pytest.raises(imfeed.DataError, match=message):
        load(tmp_path, content)


@pytest.mark.parametrize("names", [FROM_0, None])
def test_pixels_with_decimal_commas(tmp_path, names):
    content = digits(names, pixels=PIXELS / 255).replace(",", ";")
    assert_images(load(tmp_path, content), PIXELS)
    commas = load(tmp_path, content.replace(".", ","), "other.csv")
    assert_images(commas, PIXELS)
    assert commas.labels.tolist() == LABELS


def test_a_very_long_quoted_cell_is_read(tmp_path):
    pixels, caption = noise(4, 4, 1), "a, b" * 40000
    names, row = (",".join(cells) for cells in ([f"pixel{at}" for at in range(16)], map(str, pixels.ravel())))
    path = write(tmp_path / "a.csv", f'label,{names},caption\n0,{row},"{caption}"\n'.encode())
    dataset = imfeed.load(path, "train")
    assert_images(dataset, [pixels])
    assert dataset.columns["caption"][0] == caption


def test_rows_of_a_single_cell_after_a_row_of_pixels(tmp_path):
    with pytest.raises(imfeed.DataError, match=r"data\.csv"):
        load(tmp_path, text([range(50, 66), [1], [2], [3]]))
