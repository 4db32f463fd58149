import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import imfeed
from imfeed import transforms as T
from imfeed.formats.detect import searches

from labelled_images import block, objects_of, palette_png, photo, stems, stems_by_split, voc_xml, write_yolo
from support import extra, real, write

TOP = Path("top")
BOX, CORNERS = "0.25 0.5 0.25 0.5", [5, 5, 15, 15]
SPLITS = {"images/train/a": f"0 {BOX}", "images/train/b": f"1 {BOX}", "images/val/a": f"1 {BOX}"}
NAMES = "names: [cat, dog]\n"
YAML = f"train: images/train\nval: images/val\n{NAMES}"


def rows_of(path):
    text = Path(path.replace("/images/", "/labels/")).with_suffix(".txt").read_text()
    return [np.array(line.split(), float) for line in text.splitlines()]


@pytest.mark.parametrize("source", ["", "data.yaml"])
def test_cracks_match_their_text(source):
    data = imfeed.load(real("targets/yolo-cracks") / source)
    assert {split: len(each) for split, each in data.items()} == {"train": 5, "valid": 2, "test": 1}
    for dataset in data.values():
        assert dataset.fields["objects"].classes == ["minor crack", "moderate crack", "severe crack"]
        for at, path in enumerate(dataset.paths):
            sample, boxes = dataset.sample(at), []
            for row in rows_of(path):
                points = row[1:].reshape(-1, 2)
                points = points[0] + [[-0.5], [0.5]] * points[1] if len(row) == 5 else points
                boxes.append(
                    np.append(points.min(axis=0), points.max(axis=0)) * np.tile(sample["image"].shape[1::-1], 2)
                )
            np.testing.assert_allclose(sample["objects"]["boxes"], np.reshape(boxes, (-1, 4)), atol=1e-3)
            assert sample["objects"]["labels"].tolist() == [row[0] for row in rows_of(path)]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_real_polygons_match_pycocotools():
    library = extra("pycocotools.mask")
    with pytest.warns(imfeed.DataWarning, match=r"Line 1 of .* is a box among polygons"):
        dataset = imfeed.load(real("targets/yolo-cracks"), "valid", instance_masks=True)
    sample = dataset.sample(1)
    (row,), (height, width, _) = rows_of(dataset.paths[1]), sample["image"].shape
    polygon = (row[1:].reshape(-1, 2) * [width, height]).ravel().tolist()
    expected = library.decode(library.frPyObjects([polygon], height, width))[..., 0]
    np.testing.assert_array_equal(sample["objects"]["masks"], [expected])


def test_captions_stay_captions():
    assert {"caption", "objects"} & set(imfeed.load(real("targets/caption-sidecars"), "train").fields) == {"caption"}
    write_yolo(TOP, {"a": "2 dogs, 1 cat", "b": "1 2 3 go"})
    assert imfeed.load(TOP, "train").sample(0)["caption"] == "2 dogs, 1 cat"


@pytest.mark.parametrize("source", ["", "data.yaml"])
@pytest.mark.parametrize(
    "paths",
    [
        "train: images/train\nval: images/val\ntest:  # optional",
        "path: ../datasets/pets\ntrain: images/train\nval: [images/val]",
        "path: /content/pets\ntrain: ./images/train/\nval: images/val",
        "train: /home/me/pets/images/train\nval: D:\\pets\\images\\val",
        "train: ../images/train\nval: ../images/val\ntest: ../images/test\nroboflow: {version: 4}",
        "train: [images/train/a.jpg, images/train/b.jpg]\nval: val.txt",
    ],
)
def test_the_ways_to_write_paths(paths, source):
    write_yolo(TOP, SPLITS, f"{paths}\n{NAMES}download: |\n  open('ran', 'w')")
    if "val.txt" in paths:
        write(TOP / "val.txt", b"\xef\xbb\xbf/mnt/pets/images/val/a.jpg\r\n\r\n")
    data = imfeed.load(TOP / source)
    assert stems_by_split(data) == {"train": "a b", "valid": "a"}
    assert [objects_of(each) for each in data.values()] == [{"boxes": [CORNERS], "labels": [at]} for at in (0, 1)]
    assert not Path("ran").exists()


def test_a_copy_reads_its_own_images_and_a_named_file_leads_anywhere():
    write_yolo(TOP, SPLITS, f"path: {TOP.absolute()}\n{YAML}")
    shutil.copytree(TOP, "copy")
    assert "/copy/" in imfeed.load("./copy", "train").paths[0]
    file = write(Path("configs/pets.yml"), f"path: ../top\n{YAML}".encode())
    assert objects_of(imfeed.load(file, "valid"))["labels"] == [1]


def test_a_lost_split_is_never_taken_from_another_folder():
    write_yolo(TOP, {"images/a": f"0 {BOX}"}, f"train: images\nval: /data/valid/images\n{NAMES}")
    with pytest.warns(imfeed.DataWarning, match="'/data/valid/images' for the split 'valid', but no images"):
        assert list(imfeed.load(TOP)) == ["train"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"data.yaml": f"train: images\nval: images/val\n{NAMES}"}, "'train' and 'valid' share images"),
        ({"data.yaml": f"train: images/train\n{NAMES}"}, r"no split are left out: .*val/a\.jpg"),
        ({"small.yaml": YAML}, r"data\.yaml is read, and not .*small\.yaml"),
        ({"labels/train/gone.txt": ""}, r"without an image.*gone\.txt"),
    ],
)
def test_doubts_are_warned_of(files, message):
    write_yolo(TOP, SPLITS, YAML)
    for name, text in files.items():
        write(TOP / name, text.encode())
    with pytest.warns(imfeed.DataWarning, match=message):
        imfeed.load(TOP, "train")


def test_backgrounds_are_ordinary_but_a_split_without_labels_is_not():
    labels = {"images/train/a": f"0 {BOX}\n\n0.0 {BOX} \r\n", "images/train/b": None, "images/train/c": ""}
    data = imfeed.load(write_yolo(TOP, labels | {"images/val/d": None}, YAML))
    assert [objects_of(data["train"], at)["boxes"] for at in range(3)] == [[CORNERS], [], []]
    with pytest.warns(imfeed.DataWarning, match=r"No label file is found for the images in .*images/val"):
        assert objects_of(data["valid"])["boxes"] == []
    shutil.rmtree(TOP / "labels")
    with pytest.warns(imfeed.DataWarning, match="no label file is found"):
        assert "objects" not in imfeed.load(TOP, "train").fields
    with pytest.raises(imfeed.DataError, match="No label file"):
        imfeed.load(TOP / "data.yaml")


@pytest.mark.parametrize(
    ("names", "options", "classes", "ids", "label"),
    [
        ("names: {7: ant, 0: no, 1: 2}", {}, ["no", "2", "ant"], [0, 1, 7], 1),
        ("names: {1: ant, 4: bee}", {}, ["ant", "bee"], [1, 4], 0),
        ("nc: 3", {}, ["0", "1", "2"], [0, 1, 2], 1),
        (NAMES, {"classes": ["dog", "fox", "cat"]}, ["dog", "fox", "cat"], [1, -1, 0], 0),
        ("nc: 2", {"classes": ["x", "y"]}, ["x", "y"], [0, 1], 1),
    ],
)
def test_classes(names, options, classes, ids, label):
    dataset = imfeed.load(write_yolo(TOP, SPLITS, YAML.replace(NAMES, names)), "valid", **options)
    field = dataset.fields["objects"]
    assert (field.classes, field.ids, objects_of(dataset)["labels"]) == (classes, ids, [label])


@pytest.mark.parametrize(
    ("folder", "names", "classes"),
    [
        ("images/", None, ["0", "1", "2"]),
        ("train/images/", "train/labels/classes.txt", ["a b", "c", "d"]),
        ("", "classes.txt", ["a b", "c", "d"]),
        ("data/", "obj.names", ["a b", "c", "d"]),
        ("train/", "train/_darknet.labels", ["a b", "c", "d"]),
    ],
)
def test_without_a_yaml(folder, names, classes):
    write_yolo(TOP, {f"{folder}a": f"2 {BOX}", f"{folder}b": ""})
    if names:
        write(TOP / names, b"a b\r\nc\r\nd\r\n")
    dataset = imfeed.load(TOP, "train")
    assert (dataset.fields["objects"].classes, objects_of(dataset)) == (classes, {"boxes": [CORNERS], "labels": [2]})
    assert (dataset.classes, "caption" in dataset.fields) == (None, False)


def test_darknets_lists_give_splits():
    write_yolo(TOP, {"obj/a": f"0 {BOX}", "obj/b": f"1 {BOX}"})
    for name, text in {"train.txt": "data/obj/b.jpg", "test.txt": "data/obj/a.jpg", "obj.data": "classes = 2"}.items():
        write(TOP / name, text.encode())
    assert [objects_of(each)["labels"] for each in imfeed.load(TOP).values()] == [[1], [0]]


def test_lists_of_classes_that_disagree_are_warned_of():
    write_yolo(TOP, {"train/a": f"0 {BOX}", "val/b": f"0 {BOX}"})
    write(TOP / "train/classes.txt", b"cat\ndog")
    write(TOP / "val/classes.txt", b"dog")
    with pytest.warns(imfeed.DataWarning, match="number the classes differently"):
        imfeed.load(TOP)


def test_a_yaml_outranks_xml_and_xml_outranks_bare_labels():
    write_yolo(TOP, {"images/a": f"1 {BOX}"})
    write(TOP / "annotations/a.xml", voc_xml(("fox", (1, 1, 2, 2))))
    assert imfeed.load(TOP, "train").fields["objects"].classes == ["fox"]
    write(TOP / "data.yaml", NAMES.encode())
    assert imfeed.load(TOP, "train").fields["objects"].classes == ["cat", "dog"]


def test_masks_beside_the_labels_are_paired_too():
    for image in SPLITS:
        write(TOP / f"{image.replace('images', 'masks')}.png", palette_png(block(1)))
    sample = imfeed.load(write_yolo(TOP, SPLITS, YAML), "valid").sample(0)
    assert (sample["segmentation"].tolist(), sample["objects"]["labels"].tolist()) == (block(1).tolist(), [1])


def test_many_labels_are_not_opened_to_find_the_format(monkeypatch):
    write_yolo(TOP, {f"images/{at}": f"0 {BOX}" for at in range(70)})
    opened = []
    monkeypatch.setattr(searches, "head", lambda path: opened.append(path) or b"")
    assert (len(imfeed.load(TOP, "train")), opened) == (70, [])


@pytest.mark.parametrize("count", [2, 9])
@pytest.mark.parametrize("yaml", [None, YAML])
def test_what_ultralytics_leaves_is_not_warned_of(count, yaml):
    write_yolo(TOP, {f"images/{split}/{at}": f"0 {BOX}" for split in ("train", "val") for at in range(count)}, yaml)
    with (TOP / "labels/train.cache").open("wb") as file:
        np.save(file, {"labels": []})
    photo(TOP / "runs/detect/train/labels.jpg")
    write(TOP / "runs/detect/train/results.csv", b"epoch,loss\n1,0.5")
    write(TOP / "runs/detect/predict/labels/0.txt", f"0 {BOX} 0.9".encode())
    assert {split: len(each) for split, each in imfeed.load(TOP).items()} == {"train": count, "valid": count}


def test_earlier_states_still_resume():
    write_yolo(TOP, {"images/a": f"0 {BOX}", "images/b": f"0 {BOX}"}, f"train: images\n{NAMES}")
    earlier = imfeed.Loader(imfeed.load(TOP, "train", format="images"), 1, shuffle=True)
    batches = iter(earlier)
    next(batches)
    loader = imfeed.Loader(imfeed.load(TOP, "train"), 1, shuffle=True)
    loader.load_state_dict(earlier.state_dict())
    np.testing.assert_array_equal(next(iter(loader)).image, next(batches).image)


def test_polygons_and_oriented_boxes_give_hulls_and_masks():
    extra("pycocotools")
    rows = "1 0.1 0.1 0.5 0.1 0.5 0.5 0.1 0.5\n0 0.25 0.25 1.1 0.25 1.1 1 0.25 1"
    write_yolo(TOP, {"images/a": rows, "images/b": None})
    dataset = imfeed.load(TOP, "train", instance_masks=True, class_masks=True)
    masks = np.zeros((2, 20, 40), np.uint8)
    masks[0, 2:10, 4:20] = masks[1, 5:, 10:] = 1
    for each in (dataset, pickle.loads(pickle.dumps(dataset)), dataset.cache()):
        sample = each.sample(0)
        np.testing.assert_allclose(sample["objects"]["boxes"], [[4, 2, 20, 10], [10, 5, 44, 20]], atol=1e-4)
        np.testing.assert_array_equal(sample["objects"]["masks"], masks)
        np.testing.assert_array_equal(sample["segmentation"], np.where(masks.all(axis=0), 255, 2 * masks[0] + masks[1]))
        assert each.sample(1)["objects"]["masks"].shape == (0, 20, 40)
    with pytest.raises(imfeed.DataError, match="no polygons to draw"):
        imfeed.load(write_yolo(Path("boxes"), SPLITS), "train", instance_masks=True)


@pytest.mark.parametrize(
    ("each", "points", "visible"), [(3, "0.5 0.5 1 0.25 0.75 2 0 0 0", 1), (2, "0.5 0.5 0.25 0.75 0 0", 2)]
)
def test_keypoints_change_sides_in_a_flip(each, points, visible):
    yaml = f"train: images\n{NAMES}kpt_shape: [3, {each}]\nflip_idx: [0, 2, 1]\nkpt_names: {{0: [nose, left, right]}}"
    dataset = imfeed.load(write_yolo(TOP, {"images/a": "", "images/b": f"0 {BOX} {points}"}, yaml), "train")
    assert dataset.fields["objects"].keypoints == ["nose", "left", "right"]
    assert objects_of(dataset, 1)["keypoints"] == [[[20, 10, visible], [10, 15, 2], [0, 0, 0]]]
    (batch,) = imfeed.Loader(dataset, 2, fields=("image", "objects"), transforms=[T.RandomHorizontalFlip(1)])
    assert batch.objects[1]["keypoints"][0, ::2].tolist() == [[20, 10, visible], [30, 15, 2]]
    assert batch.objects[0]["keypoints"].shape == (0, 3, 3)


def test_coordinates_follow_the_upright_image():
    exif = Image.Exif()
    exif[0x112] = 6
    photo(write_yolo(TOP, {"images/a": f"0 {BOX}"}) / "images/a.jpg", exif=exif)
    assert objects_of(imfeed.load(TOP, "train"))["boxes"] == [[2.5, 10, 7.5, 30]]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (f"0 {BOX} 0.93", "has 6 numbers.*predictions"),
        ("0 10 10 8 6", "coordinate 10.*pixels"),
        (f"2 {BOX}", r"class 2, which is not among the 2 of data\.yaml"),
        (f"-1 {BOX}", "no class number"),
        (f"0.5 {BOX}", "no class number"),
        (f"cat {BOX}", "must be numbers"),
        ("0 0,5 0,5 0,1 0,1", "decimal points"),
        ("0 nan 0.5 0.1 0.1", "must be numbers"),
        ("0 0.5 0.5", "has 3 numbers"),
        ("0 0.5 0.5 -0.1 0.1", "negative side"),
        (f"0 {BOX} 0.1 0.1 2 0.2 0.2 2", "kpt_shape"),
    ],
)
def test_a_bad_row_is_named_or_skipped(row, message):
    write_yolo(TOP, SPLITS | {"images/train/b": f"1 {BOX}\n{row}"}, YAML)
    message, dataset = rf"Line 2 of .*labels/train/b\.txt .*{message}", imfeed.load(TOP, "train")
    assert len(list(imfeed.Loader(dataset, 1))) == 2
    with pytest.raises(imfeed.DataError, match=message):
        imfeed.Loader(dataset, 2, fields=("image", "objects"))
    with pytest.warns(imfeed.DataWarning, match=message):
        (batch,) = imfeed.Loader(imfeed.load(TOP, "train", on_error="skip"), 2, fields=("image", "objects"))
    assert [each["labels"].tolist() for each in batch.objects] == [[0], [0]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{YAML}nc: 3", "nc is 3, but there are 2 names"),
        (f"{YAML}kpt_shape: [17]", "kpt_shape must be"),
        (f"{YAML}kpt_shape: [3, 3]\nflip_idx: [1, 2, 0]", "flip_idx must"),
        ("train: images\nnames: [cat, [dog]]", "names must be"),
        ("train: images\nnames: [cat\nval: x: y", r"Line 3 of .*not valid YAML"),
    ],
)
def test_a_bad_yaml_is_an_error_only_if_it_was_named(text, message):
    write_yolo(TOP, SPLITS, text)
    with pytest.raises(imfeed.DataError, match=message):
        imfeed.load(TOP / "data.yaml")
    with pytest.warns(imfeed.DataWarning, match=message):
        assert stems(imfeed.load(TOP, "train")) == "a b"
