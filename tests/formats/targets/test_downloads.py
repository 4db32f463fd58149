"""Trees as they are downloaded, which would be misread in silence."""

import json
import shutil

import numpy as np
import pytest
from coco_files import box, document, write_coco
from paired_files import TOP, assert_samples, index_mask, lay_out, names_in, photo, save

import imfeed
from imfeed import DataWarning

from archives import write_tar
from image_files import encoded
from labelled_images import objects_of, stems_by_split, voc_xml, write_yolo
from support import extra, write


def test_drive_gives_the_vessels_and_not_the_field_of_view():
    vessels = {}
    for split, stems in (("training", "21 22"), ("test", "01 02")):
        for stem in stems.split():
            save(f"{split}/images/{stem}_{split}.tif", photo(int(stem)))
            save(f"{split}/mask/{stem}_{split}_mask.gif", np.full((16, 16), 255, np.uint8))
    for stem in (21, 22):
        vessels[stem] = index_mask(stem, 2)
        save(f"training/1st_manual/{stem}_manual1.gif", vessels[stem] * 255)
    data = imfeed.load(TOP)
    np.testing.assert_array_equal([data["train"].sample(at)["segmentation"] for at in (0, 1)], list(vessels.values()))
    assert (len(data["test"]), "segmentation" in data["test"].fields) == (2, False)
    assert imfeed.load(TOP, "train", pairs={"segmentation": "mask"}).sample(0)["segmentation"].all()


def test_a_folder_beside_the_one_with_the_splits_does_not_join_them():
    train = lay_out("set/images/training/{}.jpg", segmentation="set/annotations/training/{}.png")
    valid = lay_out("set/images/validation/{}.jpg", segmentation="set/annotations/validation/{}.png", seed=3)
    lay_out("release_test/testing/{}.jpg", seed=6)
    with pytest.warns(DataWarning, match="release_test"):
        data = imfeed.load(TOP)
    assert_samples(data["train"], train)
    assert_samples(data["valid"], valid)


def test_splits_deep_within_classes_are_warned_of():
    for place in ("a/{}/train", "a/{}/test", "b/{}/train"):
        lay_out(place.format("images") + "/{}.png", segmentation=place.format("masks") + "/{}.png")
    with pytest.warns(DataWarning, match="test and .*train look like splits, but are read together"):
        imfeed.load(TOP, "train")


def test_a_second_copy_of_the_patients_is_left_out():
    expected = {}
    for seed, patient in enumerate(("TCGA_CS_4941", "TCGA_DU_5849")):
        expected |= lay_out(
            f"kaggle_3m/{patient}/{{}}.tif", segmentation=f"kaggle_3m/{patient}/{{}}_mask.tif", seed=seed
        )
    shutil.copytree(TOP / "kaggle_3m", TOP / "lgg-mri-segmentation/kaggle_3m")
    with pytest.warns(DataWarning, match="second copy"):
        data = imfeed.load(TOP, "train")
    assert_samples(data, expected)
    assert data.classes is None


@pytest.mark.parametrize(("mask", "word"), [("{}.png", ".png"), ("{}_1stHO.png", "1stHO")])
def test_masks_without_a_role_word_are_warned_of(mask, word):
    expected = lay_out("{}.jpg", segmentation=mask)
    with pytest.warns(DataWarning, match=f'pairs={{"segmentation": "{word}"}}'):
        assert len(imfeed.load(TOP, "train")) == 6
    assert_samples(imfeed.load(TOP, "train", pairs={"segmentation": word}), expected)


def test_photos_in_two_formats_are_no_masks():
    lay_out("{}.jpg", target="{}.png")
    assert len(imfeed.load(TOP, "train")) == 6


def test_the_column_of_a_list_of_pairs_and_a_tools_colours_are_no_fields():
    lay_out("train/{}.png", segmentation="trainannot/{}.png")
    write(TOP / "train.txt", "".join(f"/x/train/{n}.png /x/trainannot/{n}.png\n" for n in "123").encode())
    write(TOP / "classes.json", json.dumps({"classes": [{"title": "Water", "color": "#50E3C2"}]}).encode())
    assert set(imfeed.load(TOP, "train").fields) == {"image", "path", "segmentation"}


def test_panoptic_pngs_are_no_class_masks():
    segments = [{"image_id": 1, "file_name": "a.png", "segments_info": [{"id": 5, "bbox": [0, 0, 1, 1]}]}]
    files = {"annotations/panoptic_train2017.json": document(["a.png"], segments)}
    write_coco(TOP, ["train2017/a.png"], files)
    save("annotations/panoptic_train2017/a.png", index_mask(0))
    with pytest.warns(DataWarning, match="panoptic segments, which imfeed does not read"):
        data = imfeed.load(TOP)
    assert (list(data), names_in(data["train"])) == (["train"], ["train2017/a.png"])
    assert set(data["train"].fields) == {"image", "path"}


@pytest.mark.parametrize("kind", ["zip", "tar"])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("annotations/any.json", json.dumps(document(["a.png"], [box(1)])).encode()),
        ("Annotations/a.xml", voc_xml()),
        ("labels/a.txt", b"0 0.5 0.5 0.2 0.2"),
        ("metadata.jsonl", b'{"file_name": "images/a.png", "text": "A cat."}'),
    ],
    ids=["coco", "voc", "yolo", "metadata"],
)
def test_annotations_in_an_archive_are_warned_of(kind, name, content):
    save("images/a.png", photo(0))
    write(TOP / "notes.json", b"{}")
    imfeed.load(shutil.make_archive("plain", kind, TOP), "train")
    write(TOP / name, content)
    archive = shutil.make_archive("annotated", kind, TOP)
    with pytest.warns(DataWarning, match=f"inside an archive are not read, such as {name}"):
        imfeed.load(archive, "train")
    assert len(imfeed.load(archive, "train", format="archive")) == 1


@pytest.mark.parametrize(("suffix", "content"), [("txt", b"0 0.5 0.5 0.2 0.2"), ("xml", b"<annotation/>")])
def test_a_tar_of_label_files_that_looks_like_a_shard_is_warned_of(tmp_path, suffix, content):
    path = tmp_path / "set.tar"
    write_tar(path, [("a.png", encoded(photo(0))), (f"a.{suffix}", content)])
    with pytest.warns(DataWarning, match=f"The {suffix} members .* are not read as objects"):
        imfeed.load(path, "train")
    assert len(imfeed.load(path, "train", format="webdataset")) == 1


def test_a_tables_column_of_bare_boxes_is_warned_of():
    arrow, parquet = extra("pyarrow"), extra("pyarrow.parquet")
    parquet.write_table(arrow.table({"image": [encoded(photo(0))], "bboxes": [[[2, 2, 9, 9]]]}), "train.parquet")
    with pytest.warns(DataWarning, match="The column 'bboxes' of .* is not read"):
        imfeed.load("train.parquet", "train")


def test_a_split_within_its_own_folder_is_no_class():
    for split in ("train", "test"):
        save(f"{split}_zip/{split}/{split}.png", photo(0))
        write(TOP / f"{split}_zip/{split}/{split}.xml", voc_xml(("dog", (3, 5, 12, 10)), size=(16, 16)))
    data = imfeed.load(TOP)
    assert stems_by_split(data) == {"train": "train", "test": "test"}
    assert (data["train"].classes, objects_of(data["test"])["boxes"]) == (None, [[2, 4, 12, 10]])


def test_a_label_file_may_differ_in_case_unless_another_image_has_it():
    write_yolo(TOP, {"images/A": None, "images/B": None, "images/b": "1 0.5 0.5 0.2 0.2"})
    write(TOP / "labels/a.txt", b"0 0.5 0.5 0.2 0.2")
    data = imfeed.load(TOP, "train")
    assert [objects_of(data, at)["labels"] for at in range(3)] == [[0], [], [1]]


def yolo_rows(rows):
    return write_yolo(TOP, {"images/a": "\n".join("0 " + " ".join(f"{x:.4f}" for x in row) for row in rows)})


@pytest.mark.parametrize("count", [2, 4, 17])
def test_keypoints_without_their_shape_are_warned_of(count):
    random = np.random.default_rng(count)
    centres, sizes = random.uniform(0.3, 0.7, (12, 1, 2)), random.uniform(0.1, 0.5, (12, 1, 2))
    points = centres + sizes * random.uniform(-0.5, 0.5, (12, count, 2))
    points[:, 1] = 2 * centres[:, 0] - points[:, 0]
    points[0, 0] = 0  # not labelled
    yolo_rows(np.hstack([centres, sizes, points]).reshape(12, -1))
    with pytest.warns(DataWarning, match=rf"kpt_shape: \[{count}, 2\]"):
        imfeed.load(TOP, "train")


@pytest.mark.parametrize(("corners", "low", "high"), [(4, 0.45, 0.55), (4, 0.2, 0.8), (6, 0.2, 0.8), (30, 0.2, 0.8)])
def test_oriented_boxes_and_polygons_are_not(corners, low, high):
    random = np.random.default_rng(corners)
    turns = np.exp(2j * np.pi * (np.arange(corners) / corners + random.random((12, 1))))
    points = random.uniform(low, high, (12, 1, 2)) + 0.08 * np.dstack([turns.real, turns.imag])
    assert len(objects_of(imfeed.load(yolo_rows(points.reshape(12, -1)), "train"))["boxes"]) == 12
