import pickle
import shutil
import zipfile

import numpy as np
import pytest

import imfeed
from imfeed.formats.images import celeba
from imfeed.formats.images.celeba import ATTRIBUTES

from image_files import assert_images, by_pillow, write_images
from support import everything, noise, real, write

NAMES = [f"{number:06}.jpg" for number in range(1, 7)]
PARTS = {"train": [0, 1, 3], "valid": [2, 4], "test": [5]}
SIGNS = noise(6, 40).astype(int) % 2 * 2 - 1
POINTS, BOXES = noise(6, 10, seed=1), noise(6, 4, seed=2)
POINT_NAMES = [f"{name}_{axis}" for name in ("lefteye", "righteye", "nose", "leftmouth", "rightmouth") for axis in "xy"]
TABLES = {
    "list_eval_partition": (["partition"], [[0], [0], [1], [0], [1], [2]]),
    "identity_CelebA": (["identity"], [[7], [8], [7], [9], [3], [1]]),
    "list_attr_celeba": (ATTRIBUTES, SIGNS),
    "list_landmarks_align_celeba": (POINT_NAMES, POINTS),
    "list_bbox_celeba": (["x_1", "y_1", "width", "height"], BOXES),
}


def as_text(table):
    header, rows = TABLES[table]
    top = [] if len(header) == 1 else ["6", "image_id " * ("bbox" in table) + " ".join(header) + " "]
    lines = [f"{name} " + " ".join(f"{value:2}" for value in row) for name, row in zip(NAMES, rows, strict=True)]
    return "\r\n".join([*top, *lines, ""])


def as_csv(table):
    header, rows = TABLES[table]
    lines = [["image_id", *header], *([name, *row] for name, row in zip(NAMES, rows, strict=True))]
    return "".join(",".join(map(str, line)) + "\n" for line in lines)


def write_celeba(root, faces="img_align_celeba/{}.jpg", tables="{}.txt", partition=None):
    for table in TABLES:
        name = (partition if partition and "partition" in table else tables).format(table)
        write(root / name, (as_csv if name.endswith("csv") else as_text)(table).encode())
    return list(write_images(root, [faces.format(name[:6]) for name in NAMES]).values())


def assert_official(data, pixels):
    assert list(data) == list(PARTS)
    for split, rows in PARTS.items():
        assert_images(data[split], [pixels[row] for row in rows])
        assert data[split].labels is None
        assert set(data[split].columns) == {"attributes", "identity", "landmarks"}
        np.testing.assert_array_equal(data[split].columns["attributes"], SIGNS[rows] > 0)
        np.testing.assert_array_equal(data[split].columns["landmarks"], POINTS[rows])
    assert data["train"].columns["identity"].tolist() == [7, 8, 9]


@pytest.mark.parametrize(
    "layout",
    [
        ("Img/img_align_celeba/{}.jpg", "Anno/{}.txt", "Eval/{}.txt"),
        ("Img/img_align_celeba_png/{}.png", "Anno/{}.txt", "Eval/{}.txt"),
        ("celeba/img_align_celeba/{}.jpg", "celeba/{}.txt"),
        ("img_align_celeba/img_align_celeba/{}.jpg", "{}.csv"),
        ("{}.jpg", "{}.txt"),
    ],
    ids=["original", "png", "torchvision", "kaggle", "one folder"],
)
def test_layouts(tmp_path, layout):
    pixels = write_celeba(tmp_path, *layout)
    assert_official(imfeed.load(tmp_path), pixels)


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_the_zip_is_read_in_place_and_checked(tmp_path, method):
    pixels = write_celeba(tmp_path)
    path = tmp_path / "img_align_celeba.zip"
    with zipfile.ZipFile(path, "w", method) as archive:
        for name in reversed(NAMES):
            archive.write(tmp_path / "img_align_celeba" / name, f"img_align_celeba/{name}")
        archive.writestr("__MACOSX/._000001.jpg", "junk")
    shutil.rmtree(tmp_path / "img_align_celeba")
    assert_official(pickle.loads(pickle.dumps(dict(imfeed.load(tmp_path)))), pixels)
    content = bytearray(path.read_bytes())
    content[120] ^= 1
    path.write_bytes(content)
    with pytest.raises(imfeed.DataError, match=r"000006\.jpg in .*\.zip fails its checksum"):
        imfeed.load(tmp_path, "test")[0]
    path.write_bytes(content[:300])
    with pytest.raises(imfeed.DataError, match=r"\.zip is not a whole zip archive"):
        imfeed.load(tmp_path)


def test_the_real_layout():
    folder = real("celeba/annotated-layout")
    data = imfeed.load(folder)
    assert {split: len(each) for split, each in data.items()} == {"train": 3, "valid": 2, "test": 1}
    with zipfile.ZipFile(folder / "img_align_celeba.zip") as archive:
        assert_images(data["test"], [by_pillow(archive.read("img_align_celeba/000006.jpg"))])
    assert data["train"].columns["landmarks"][0].tolist() == [69, 109, 106, 113, 77, 142, 73, 152, 108, 154]
    signs = np.loadtxt(folder / "list_attr_celeba.txt", skiprows=2, usecols=range(1, 41))
    loader = imfeed.Loader(data["valid"], 2, fields=("image", "attributes"))
    np.testing.assert_array_equal(everything(loader, "attributes"), signs[3:5] > 0)


def test_boxes_come_only_with_the_uncropped_photos(tmp_path):
    write_celeba(tmp_path, "img_celeba/{}.jpg")
    columns = imfeed.load(tmp_path, "valid").columns
    assert set(columns) == {"attributes", "identity", "bbox"}
    np.testing.assert_array_equal(columns["bbox"], BOXES[[2, 4]])


def test_a_complete_copy_without_annotations_is_split_by_number(tmp_path, monkeypatch):
    monkeypatch.setattr(celeba, "_LAST_NUMBERS", (3, 5, 6))
    pixels = list(write_images(tmp_path / "CelebA", NAMES).values())
    assert [len(each) for each in imfeed.load(tmp_path).values()] == [3, 2, 1]
    assert_images(imfeed.load(tmp_path / "CelebA", "valid"), pixels[3:5])
    (tmp_path / "CelebA" / NAMES[0]).rename(tmp_path / "CelebA" / "other.jpg")
    assert list(imfeed.load(tmp_path / "CelebA")) == ["train"]


def test_missing_and_unlisted_images(tmp_path):
    write_celeba(tmp_path)
    (tmp_path / "img_align_celeba" / NAMES[0]).unlink()
    with pytest.warns(imfeed.DataWarning, match="only 5 of the 6 images"):
        assert imfeed.load(tmp_path, "train").columns["identity"].tolist() == [8, 9]
    write_images(tmp_path, ["img_align_celeba/000007.jpg"])
    with pytest.raises(imfeed.DataError, match=r"gives no split for 000007\.jpg"):
        imfeed.load(tmp_path)
    shutil.rmtree(tmp_path / "img_align_celeba")
    with pytest.raises(imfeed.DataError, match="neither the folder img_align_celeba"):
        imfeed.load(tmp_path)


def each_line(change):
    return lambda text: "".join(change(line.split(",")) + "\n" for line in text.splitlines())


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "sep=;\nCelebA\n\n" + text.replace(",", ";") + ";;;\n",
        lambda text: text.replace(",", "\t"),
        lambda text: text.partition("\n")[2],
        each_line(lambda cells: ",".join(f'"{cell}"' for cell in cells)),
        each_line(lambda cells: ", ".join(reversed(cells))),
        each_line(lambda cells: ",".join(["" if cells[0] == "image_id" else "5", *cells, ""])),
    ],
    ids=["bom and crlf", "semicolons and title", "tabs", "no header", "quoted", "reordered", "index column"],
)
def test_tables_as_people_save_them(tmp_path, change):
    pixels = write_celeba(tmp_path, tables="{}.csv")
    for table in TABLES:
        write(tmp_path / f"{table}.csv", change(as_csv(table)).encode())
    assert_official(imfeed.load(tmp_path), pixels)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:-20].encode(), r"Line 7 of .* fields, but line 2 has 41"),
        (lambda text: text.replace("3.jpg,", "3.jpg,x").encode(), r"Line 4 of .* for 5_o_Clock_Shadow"),
        (lambda text: text.replace("000003", "000002").encode(), r"000002\.jpg a second time"),
        (lambda text: text.replace("000003", "000009").encode(), "no row for the image 000003"),
        (lambda text: text.replace("Bald", "Bold").encode(), "one column 'Bald'"),
        (lambda text: text.encode("utf-16"), "UTF-16"),
        (lambda text: b"<!DOCTYPE html><html>Quota exceeded", "HTML page"),
        (lambda text: b"", "is empty"),
    ],
)
def test_a_spoiled_table_is_refused_with_its_cause(tmp_path, change, message):
    write_celeba(tmp_path, tables="{}.csv")
    write(tmp_path / "list_attr_celeba.csv", change(as_csv("list_attr_celeba")))
    with pytest.raises(imfeed.DataError, match=message) as refusal:
        imfeed.load(tmp_path, "train").columns["attributes"]
    assert "list_attr_celeba.csv" in str(refusal.value)


def test_identities_stay_on_one_side(tmp_path, monkeypatch):
    monkeypatch.setitem(TABLES, "list_eval_partition", (["partition"], [[2], [0], [0], [0], [0], [0]]))
    monkeypatch.setitem(TABLES, "identity_CelebA", (["identity"], [[8], [7], [8], [9], [7], [8]]))
    pixels = write_celeba(tmp_path)
    view = imfeed.load(tmp_path, "train").subset([4, 0, 1, 3])
    for seed in range(4):
        parts = {part.columns["identity"][0]: part for part in view.split(2, seed=seed, groups="identity")}
        for identity, rows in ((7, [1, 4]), (8, [2, 5])):
            assert {image.tobytes() for image, _ in parts[identity]} == {pixels[row].tobytes() for row in rows}


def test_annotations_serve_as_labels(tmp_path):
    write_celeba(tmp_path)
    flags, smiling = SIGNS[PARTS["train"]] > 0, ATTRIBUTES.index("Smiling")
    for options, labels, classes in (
        ({"label_type": "tags"}, flags, list(ATTRIBUTES)),
        ({"label_key": ["Young", "Smiling"]}, flags[:, [39, smiling]], ["Young", "Smiling"]),
        ({"label_key": "Smiling", "classes": ["no", "yes"]}, flags[:, smiling], ["no", "yes"]),
        ({"label_key": "identity"}, [7, 8, 9], None),
        ({"label_key": "landmarks", "label_type": "value"}, POINTS[PARTS["train"]], None),
    ):
        train = imfeed.load(tmp_path, "train", **options)
        assert (train.labels.tolist(), train.classes) == (np.asarray(labels).tolist(), classes)
    with pytest.raises(ValueError, match="Did you mean 'Smiling'"):
        imfeed.load(tmp_path, label_key="smiling")
    with pytest.raises(imfeed.DataError, match=r"need list_bbox_celeba\.txt"):
        imfeed.load(tmp_path, "train", label_key="bbox", label_type="value")
